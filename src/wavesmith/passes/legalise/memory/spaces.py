"""Casts between address spaces, and tests of which one a flat pointer is in."""

from wavesmith.analysis.known_bits import is_non_negative
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.typed import Final

_APERTURES: Final = {types.LOCAL: "shared.base", types.PRIVATE: "private.base"}


def widen_constant_pointer(context: Context, address: Value) -> Value:
    """A 32-bit pointer to constant memory takes its high half from an attribute."""
    text = context.function.attributes.words.get("amdgpu-32bit-address-high-bits", "0")
    try:
        return context.build.pair(address, int(text, 0))
    except ValueError:
        raise context.error(f"amdgpu-32bit-address-high-bits is not a number: {text!r}") from None


def lower_space_cast(context: Context, source: Value, args: list[Value]) -> Value:
    """Null is 0 as a flat pointer, but -1 in LDS and scratch, where 0 is an address."""
    build, value = context.build, args[0]
    given, wanted = source.args[0].type.scalar, source.type.scalar
    may_be_null = source.op == op.ADDRSPACECAST
    if given.space == types.FLAT and wanted.space in _APERTURES:
        is_null = build.compare(op.EQ, value, 0) if may_be_null else build.const(0, 1)
        return build.select(is_null, -1, build.extract(value, 0))
    if given.space in _APERTURES and wanted.space == types.FLAT:
        high = context.input(_APERTURES[given.space], 32)
        if not may_be_null or is_non_negative(value):
            return build.pair(value, high)
        is_null = build.compare(op.EQ, value, -1)
        return build.pair(build.select(is_null, 0, value), build.select(is_null, 0, high))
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
    aperture = context.input(source.symbol.removeprefix("llvm.amdgcn.is.") + ".base", 32)
    return context.build.compare(op.EQ, context.build.extract(args[0], 1), aperture)
