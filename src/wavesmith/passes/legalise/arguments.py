"""Where a kernel's arguments lie, and what else a wave is told when it starts."""

from math import prod

from wavesmith.abi.arguments import (
    PRELOADED_DWORD,
    READS_HIDDEN,
    ArgumentPlace,
    explicit_offset,
    hidden_offset,
    kernel_argument_layout,
)
from wavesmith.abi.budget import launched_size, required_shape
from wavesmith.abi.runtime import lds_kernel_id
from wavesmith.codeobject.identity import HSA
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import CONSTANT, Type, align_at
from wavesmith.ir.values import Access, Value
from wavesmith.lazy import IMPORTING
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.intrinsics.cross_lane import first_lane
from wavesmith.passes.legalise.memory import memory
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_SEGMENT_ALIGN: Final = 16
_MOST_READ_EARLY: Final = 256  # bytes of arguments, whose `byref` fields may then all wait in SGPRs
_FEWEST_HIDDEN_BYTES: Final = 56  # in any version of code object
POINTERS: Final = {
    "llvm.amdgcn.kernarg.segment.ptr": "kernarg.ptr",
    "llvm.amdgcn.implicitarg.ptr": "implicitarg.ptr",
    "llvm.amdgcn.dispatch.ptr": "dispatch.ptr",
    "llvm.amdgcn.queue.ptr": "queue.ptr",
    "llvm.amdgcn.dispatch.id": "dispatch.id",
}


def _preloaded_bytes(context: Context, places: list[ArgumentPlace]) -> int:
    """The leading `inreg` arguments arrive in SGPRs, as far as there can be room."""
    target, end = context.target, 0
    if target.preloads and context.system == HSA:
        room = 4 * (
            target.max_user_sgprs - (2 if target.has(Feature.ARCHITECTED_FLAT_SCRATCH) else 6)
        )
        function = context.function
        for argument, attributes, place in zip(
            function.arguments, function.parameters, places, strict=True
        ):
            is_plain = "byref" not in attributes.words and not parts.is_aggregate(argument.type)
            if "inreg" not in attributes.words or not is_plain or place.offset + place.size > room:
                break
            end = place.offset + place.size
    return end


def _from_preloaded(context: Context, type: Type, offset: int) -> list[Value]:
    """An argument of more than two bytes starts a dword."""
    first = offset // 4
    dwords = [context.input(f"{PRELOADED_DWORD}{first + n}", 32) for n in range(type.dwords)]
    if offset % 4:
        dwords[0] = context.build.lshr(dwords[0], 8 * (offset % 4))
    return parts.from_dwords(context.build, type, dwords)


def load_kernel_arguments(context: Context) -> None:
    function = context.function
    segment = context.input("kernarg.ptr", 64)
    places, end = kernel_argument_layout(function)
    start = explicit_offset(context.system)
    if end <= _MOST_READ_EARLY:
        context.readable["kernarg.ptr"] = start + end
    preloaded = _preloaded_bytes(context, places)
    for argument, attributes, place in zip(
        function.arguments, function.parameters, places, strict=True
    ):
        if not argument.uses:
            continue
        if place.offset < preloaded:
            context.parts[argument.id] = _from_preloaded(context, argument.type, place.offset)
            continue
        offset = start + place.offset
        address = context.build.binary(op.ADD, segment, offset, op.NUW | op.INBOUNDS)
        if "byref" in attributes.words:
            if argument.type.bits != 64:
                raise context.unsupported(f"byref argument of type {argument.type.text}")
            context.parts[argument.id] = [address]
            continue
        access = Access(CONSTANT, argument.type.bits, align_at(_SEGMENT_ALIGN, offset))
        access.invariant = True
        context.parts[argument.id] = memory.load(context, argument.type, address, access, op.READS)


def lower_workitem_id(context: Context, source: Value, args: list[Value]) -> Value:
    limits = required_shape(context.function) or [launched_size(context.function)] * 3
    axis = "xyz".index(source.symbol[-1])
    if limits[axis] == 1:
        return context.build.const(0)
    symbol = source.symbol.removeprefix("llvm.amdgcn.")
    own = context.input(symbol, 32, ones((limits[axis] - 1).bit_length()))
    if not _is_same_in_wave(context, axis):
        return own
    if symbol not in context.shared_ids:
        context.shared_ids[symbol] = context.at_entry(lambda: first_lane(context, own))
    return context.shared_ids[symbol]


def _is_same_in_wave(context: Context, axis: int) -> bool:
    """Whether the lower axes fill whole waves, in every work-group."""
    function = context.function
    required = required_shape(function)
    if not required or function.attributes.words.get("uniform-work-group-size") != "true":
        return False
    return function.is_kernel and prod(required[:axis]) % context.target.wave_size == 0


def lower_workgroup_id(context: Context, source: Value, args: list[Value]) -> Value:
    if not context.target.has(Feature.CLUSTERS):
        return context.input(source.symbol.removeprefix("llvm.amdgcn."), 32)
    with IMPORTING:
        from wavesmith.passes.legalise.intrinsics.clusters import group_id

    return context.at_entry(lambda: group_id(context, "xyz".index(source.symbol[-1])))


def lower_kernel_id(context: Context, source: Value, args: list[Value]) -> Value:
    """A kernel that has no id reads no table of LDS addresses, so any number will do."""
    if context.function.is_kernel:
        return context.build.const(max(lds_kernel_id(context.function), 0))
    return context.input("lds.kernel.id", 32)


def lower_wave_id(context: Context, source: Value, args: list[Value]) -> Value:
    target = context.options.target
    if not target.has(Feature.ARCHITECTED_SGPRS):
        raise context.unsupported(f"intrinsic {source.symbol} on {target.name}")
    return context.input("wave.id", 32)


def lower_pointer(context: Context, source: Value, args: list[Value]) -> Value:
    symbol = POINTERS[source.symbol]
    if source.type.bits != 64:
        raise context.unsupported(f"{source.symbol} of type {source.type.text}")
    if symbol == "kernarg.ptr" and not context.function.is_kernel:
        return context.build.const(0, 64)  # as the intrinsic is defined: only a kernel has one
    if symbol == "implicitarg.ptr" and context.function.is_kernel:
        context.function.attributes.words[READS_HIDDEN] = ""
        offset = hidden_offset(context.function, context.system)
        segment = context.input("kernarg.ptr", 64)
        if context.system == HSA:
            context.readable["kernarg.ptr"] = offset + _FEWEST_HIDDEN_BYTES
        flags = op.NUW | op.INBOUNDS
        return context.at_entry(lambda: context.build.binary(op.ADD, segment, offset, flags))
    return context.input(symbol, 64)
