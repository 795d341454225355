"""`fp128`, which is only data here: it moves as any 128 bits do, and its fields can be read."""

from wavesmith.ir import floats as formats
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import QUAD
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.rewrite.builder import Builder
from wavesmith.typed import Final

_SIGN: Final = 1 << 31


def lower_quad(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """An operation of which `looks_into_quads` holds."""
    build, name = context.build, source.symbol or op.NAMES[source.op]
    if name == "llvm.is.fpclass":
        return [_in_class(build, value, args[1][0].imm) for value in args[0]]
    if name not in ("fneg", "llvm.fabs", "llvm.copysign"):
        raise context.unsupported(f"arithmetic on fp128: {name}")
    made: list[Value] = []
    for index, value in enumerate(args[0]):
        dwords = build.dwords(value)
        top = build.xor(dwords[3], _SIGN) if name == "fneg" else build.and_(dwords[3], ~_SIGN)
        if name == "llvm.copysign":
            top = build.or_(top, build.and_(build.extract(args[1][index], 3), _SIGN))
        made.append(build.concat([*dwords[:3], top]))
    return made


def _in_class(build: Builder, value: Value, mask: int) -> Value:
    """Each class is a range of the bits without the sign. These go from zero to the quiet NaNs."""
    dwords = build.dwords(value)
    is_negative = build.compare(op.SLT, dwords[3], 0)
    size = build.concat([*dwords[:3], build.and_(dwords[3], ~_SIGN)])
    normal, infinity = 1 << formats.fraction_bits(QUAD), formats.infinity(QUAD)
    starts = [1, normal, infinity, infinity + 1, infinity + normal // 2]
    bit = build.select(is_negative, 1 << 5, 1 << 6)
    for start, negative, positive in zip(starts, (4, 3, 2, 0, 1), (7, 8, 9, 0, 1), strict=True):
        reaches = integers.compare(build, op.UGE, 128, size, integers.constant(build, start, 128))
        bit = build.select(reaches, build.select(is_negative, 1 << negative, 1 << positive), bit)
    return build.compare(op.NE, build.and_(bit, mask), 0)
