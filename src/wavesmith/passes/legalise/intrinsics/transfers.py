"""gfx1250's ways to move data: copies between memory and LDS by lane or by tile, loads that a
cluster shares or that are monitored, prefetches, and the barriers in LDS at which copies arrive.

An intrinsic's name spells its instruction. Only the program waits for a copy.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import signed
from wavesmith.ir.types import FLAT, GLOBAL, LOCAL, VOID, integer
from wavesmith.ir.values import ASYNC, Access, Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context, Handler
from wavesmith.passes.legalise.intrinsics.amdgpu import emit_for, short_name, whole_operands
from wavesmith.passes.legalise.intrinsics.buffers import cache_modifiers
from wavesmith.target.instructions import Instruction
from wavesmith.typed import Final


def _instruction(
    context: Context, source: Value, spaces: list[int], suffix: str = ""
) -> Instruction:
    """`spaces` are those that the first operands must point into."""
    name = short_name(source).removesuffix(".d2").replace(".", "_") + suffix
    found = context.target.instruction(name)
    if found is None:
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")
    if [arg.type.space for arg in source.args[: len(spaces)]] != spaces:
        raise context.unsupported(f"types for {source.symbol}")
    return found


def _own_space(source: Value) -> int:
    return FLAT if ".flat." in source.symbol else GLOBAL


def _bits(instruction: Instruction) -> int:
    return int(instruction.name.rpartition("_b")[2])


def _lower_copy(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The offset moves both addresses. A cluster's last operand says which groups take part."""
    instruction = _instruction(context, source, [GLOBAL, LOCAL])
    address, lds, offset, cache, *members = whole_operands(context, source, args)
    build, form, distance = context.build, instruction.general, signed(offset.imm, 32)
    modifiers = cache_modifiers(context, instruction.name, cache.imm) | {"offset": distance}
    if not 0 <= distance < 1 << 16:
        address, lds, modifiers["offset"] = (
            build.add(address, distance),
            build.add(lds, distance),
            0,
        )
    given = {"vaddr": address, "addr": lds, "saddr": build.absent}
    access = Access(FLAT, _bits(instruction), 1)
    access.notes = [ASYNC]
    operands = [given[slot.name] for slot in form.slots] + members
    context.machine(instruction.name, operands, VOID, modifiers, source.flags, access)
    return []


def _lower_tile(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The descriptor's later groups may be left out where they are zero. A fifth is not used."""
    name = _instruction(context, source, []).name
    shapes = [0 if parts.is_aggregate(arg.type) else arg.type.dwords for arg in source.args]
    is_known = shapes in ([4, 8, 1], [4, 8, 4, 4, 1], [4, 8, 4, 4, 8, 1])
    if not is_known or source.args[-1].op != op.CONST or source.type is not VOID:
        raise context.error(f"wrong operands for {source.symbol}")
    *groups, cache = whole_operands(context, source, args)
    later = [dword for group in groups[2:4] for dword in context.build.dwords(group)]
    count = 2 if all(dword.op == op.CONST and dword.imm == 0 for dword in later) else 4
    modifiers = cache_modifiers(context, name, cache.imm)
    context.machine(name, groups[:count], VOID, modifiers, op.EFFECTS)
    return []


def _lower_load(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    instruction = _instruction(context, source, [_own_space(source)])
    address, cache, *members = whole_operands(context, source, args)
    bits = _bits(instruction)
    if source.type.bits != bits or parts.is_aggregate(source.type):
        raise context.unsupported(f"types for {source.symbol}")
    made = context.machine(
        instruction.name,
        [address, context.build.absent, *members],
        integer(bits),
        cache_modifiers(context, instruction.name, cache.imm),
        source.flags & op.EFFECTS | op.DIVERGENT,
        Access(_own_space(source), bits, 1),
    )
    return parts.from_whole(context.build, source.type, made)


def _lower_prefetch(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    name = _instruction(context, source, [_own_space(source)], "_b8").name
    modifiers = cache_modifiers(context, name, args[1][0].imm)
    context.machine(name, [args[0][0], context.build.absent], VOID, modifiers, source.flags)
    return []


def _lower_arrival(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    name, operands = _instruction(context, source, [LOCAL]).name, [arg[0] for arg in args]
    return emit_for(context, source, name, operands, None, op.DIVERGENT)


_COPIES: Final = ("global.load.async.to", "global.store.async.from", "cluster.load.async.to")
_LOADS: Final = ("cluster.load", "global.load.monitor", "flat.load.monitor")
TRANSFERS: Final[dict[str, Handler]] = {
    **{f"{name}.lds.b{bits}": _lower_copy for name in _COPIES for bits in (8, 32, 64, 128)},
    **{f"{name}.b{bits}": _lower_load for name in _LOADS for bits in (32, 64, 128)},
    **{
        f"tensor.{way}.lds{d}": _lower_tile
        for way in ("load.to", "store.from")
        for d in ("", ".d2")
    },
    "global.prefetch": _lower_prefetch,
    "flat.prefetch": _lower_prefetch,
    "ds.atomic.async.barrier.arrive.b64": _lower_arrival,
    "ds.atomic.barrier.arrive.rtn.b64": _lower_arrival,
}
