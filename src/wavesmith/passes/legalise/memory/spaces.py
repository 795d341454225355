"""Casts between address spaces, and tests of which one a flat pointer is in."""

from wavesmith.analysis.known_bits import is_non_negative
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_APERTURES: Final = {types.LOCAL: "shared.base", types.PRIVATE: "private.base"}
# Where a flat address in scratch names its lane, and where all such addresses start to be alike.
_LANE_BIT: Final = 52
_APERTURE_BIT: Final = 58


def widen_constant_pointer(context: Context, address: Value) -> Value:
    """A 32-bit pointer to constant memory takes its high half from an attribute."""
    text = context.function.attributes.words.get("amdgpu-32bit-address-high-bits", "0")
    try:
        return context.build.pair(address, int(text, 0))
    except ValueError:
        raise context.error(f"amdgpu-32bit-address-high-bits is not a number: {text!r}") from None


def _is_global_scratch(context: Context, space: int) -> bool:
    return space == types.PRIVATE and context.target.has(Feature.GLOBAL_SCRATCH)


def flat_address(context: Context, space: int, offset: Value) -> list[Value]:
    build = context.build
    if not _is_global_scratch(context, space):
        return [offset, context.input(_APERTURES[space], 32)]
    count = [build.const(-1), build.const(0)]
    lane = context.machine("v_mbcnt_lo_u32_b32", count, types.I32, None, op.DIVERGENT)
    place = build.pair(offset, build.shl(lane, _LANE_BIT - 32))
    return build.dwords(build.add(context.input("private.base", 64), place))


def lower_space_cast(context: Context, source: Value, args: list[Value]) -> Value:
    """Null is 0 as a flat pointer, but -1 in LDS and scratch, where 0 is an address."""
    build, value = context.build, args[0]
    given, wanted = source.args[0].type.scalar, source.type.scalar
    may_be_null = source.op == op.ADDRSPACECAST
    if given.space == types.FLAT and wanted.space in _APERTURES:
        is_null = build.compare(op.EQ, value, 0) if may_be_null else build.const(0, 1)
        low = build.extract(value, 0)
        if _is_global_scratch(context, wanted.space):
            low = build.sub(low, build.extract(context.input("private.base", 64), 0))
        return build.select(is_null, -1, low)
    if given.space in _APERTURES and wanted.space == types.FLAT:
        low, high = flat_address(context, given.space, value)
        if not may_be_null or is_non_negative(value):
            return build.pair(low, high)
        is_null = build.compare(op.EQ, value, -1)
        return build.pair(build.select(is_null, 0, low), build.select(is_null, 0, high))
    if given.bits == 64 and wanted.bits == 64:
        return value
    if given.space == types.CONSTANT_32 and wanted.bits == 64:
        return widen_constant_pointer(context, value)
    if given.bits == 64 and wanted.space == types.CONSTANT_32:
        return build.extract(value, 0)
    if given.space == types.BUFFER_RESOURCE and wanted.space == types.BUFFER_FAT:
        return build.concat([build.const(0), *build.dwords(value)])
    if max(given.bits, wanted.bits) > 64:
        raise context.unsupported(f"addrspacecast from {given.text} to {wanted.text}")
    return build.undef(wanted.bits)  # no address is in both spaces, so the result is poison


def lower_space_test(context: Context, source: Value, args: list[Value]) -> Value:
    """is.shared and is.private."""
    build, high = context.build, context.build.extract(args[0], 1)
    space = types.LOCAL if source.symbol.endswith("shared") else types.PRIVATE
    if not _is_global_scratch(context, space):
        return build.compare(op.EQ, high, context.input(_APERTURES[space], 32))
    base = build.extract(context.input("private.base", 64), 1)
    return build.compare(op.ULT, build.binary(op.XOR, high, base), 1 << _APERTURE_BIT - 32)
