"""Exponentials, logarithms and trigonometry, from the hardware's base-2 and turn-based ones.

Those neither take nor give denormal floats, so arguments are scaled where the mode keeps them.
16-bit types are computed as floats, whose error is far below their own rounding. There is nothing
to build doubles from.
"""

import math

from wavesmith.analysis.known_bits import possible
from wavesmith.ir import floats as formats
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import DOUBLE, FLOAT, HALF
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import float_division, floats, rounding
from wavesmith.passes.legalise.integer import integers
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_HALF_INSTRUCTIONS: Final = {"llvm.exp2": "v_exp_f16", "llvm.log2": "v_log_f16"}
_LOG2_OF_BASE: Final = {
    "llvm.exp": math.log2(math.e),
    "llvm.log": math.log2(math.e),
    "llvm.exp10": math.log2(10),
    "llvm.log10": math.log2(10),
}


def lower_elementary(context: Context, source: Value, args: list[Value]) -> Value:
    return _apply(context, source, source.symbol, args)


def lower_sine_and_cosine(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    names = ("llvm.sin", "llvm.cos")
    return [_apply(context, source, name, [value]) for name in names for value in args[0]]


def _apply(context: Context, source: Value, name: str, args: list[Value]) -> Value:
    type = source.args[0].type.scalar
    if type is DOUBLE:
        raise context.unsupported(f"{source.symbol} of a double: link a maths library")
    if type is HALF and context.has_halves and name in _HALF_INSTRUCTIONS:
        return context.machine(_HALF_INSTRUCTIONS[name], args)
    if type is FLOAT:
        return _single(context, name, args, source.flags & op.AFN != 0, context.flushes_denormals)
    singles = [floats.widen(context, type, arg) for arg in args]
    bare = type is HALF or context.flushes_denormals
    return floats.narrow(context, type, _single(context, name, singles, True, bare))


def _single(context: Context, name: str, args: list[Value], rough: bool, bare: bool) -> Value:
    """`bare` says that denormals need no care."""
    value = args[0]
    if name == "llvm.exp2":  # zero is a fair approximation of a denormal
        return _exp2(context, value, bare or rough)
    if name == "llvm.log2":
        return _log2(context, value, bare)
    if name == "llvm.pow":
        return _power(context, value, args[1], bare)
    if name == "llvm.sin" or name == "llvm.cos":
        turns = floats.multiply(context, value, context.single(0.5 / math.pi))
        if context.target.has(Feature.TRIG_REDUCED_RANGE):
            turns = context.machine("v_fract_f32", [turns])
        return context.machine(f"v_{name[5:]}_f32", [turns])
    factor = _LOG2_OF_BASE[name]
    if name.startswith("llvm.log"):
        return _scaled_logarithm(context, _log2(context, value, bare), 1 / factor, rough)
    if rough:
        return _exp2(context, floats.multiply(context, value, context.single(factor)), True)
    return _exponential(context, value, factor)


def _exp2(context: Context, value: Value, bare: bool) -> Value:
    if bare:
        return context.machine("v_exp_f32", [value])
    # Floats near -126 are 2 ** -17 apart, so `is_tiny` is exactly 1 below that, and otherwise 0.
    slope, height = context.single(-(2.0**17)), context.single(-126 * 2.0**17)
    is_tiny = context.machine("v_fma_f32", [value, slope, height], modifiers={"clamp": 1})
    raised = floats.fma(context, is_tiny, context.single(24.0), value)
    scale = floats.fma(context, is_tiny, context.single(2.0**-24 - 1), context.single(1.0))
    made = floats.multiply(context, context.machine("v_exp_f32", [raised]), scale)
    context.powers_of_two[made] = value
    return made


def as_addend(context: Context, value: Value, other: Value) -> Value:
    """A float that gives the same sum with `other`. Beside most constants, a denormal is as 0."""
    power = context.powers_of_two.get(value)
    if power is None or other.op != op.CONST:
        return value
    is_large = abs(formats.to_number(FLOAT, other.imm)) >= 2.0**-100
    return _exp2(context, power, True) if is_large else value


def _log2(context: Context, value: Value, bare: bool) -> Value:
    if bare:
        return context.machine("v_log_f32", [value])
    build = context.build
    is_tiny = floats.compare(context, op.LESS, FLOAT, value, context.single(2.0**-126))
    raised = context.machine("v_ldexp_f32", [value, build.select(is_tiny, 32, 0)])
    logarithm = context.machine("v_log_f32", [raised])
    return floats.subtract(context, logarithm, build.select(is_tiny, context.single(32.0), 0))


def _long_product(
    context: Context, value: Value, bounded: Value, factor: float
) -> tuple[Value, Value]:
    """`value * factor` as a float and the small rest, with the factor held in two positive floats.

    The larger of those multiplies `bounded`, which is the value wherever the sum must be right.
    """
    leading = context.single(factor)
    if formats.to_number(FLOAT, leading.imm) > factor:
        leading = context.build.const(leading.imm - 1)
    trailing = context.single(factor - formats.to_number(FLOAT, leading.imm))
    product = floats.multiply(context, bounded, leading)
    rest = floats.fma(context, bounded, leading, floats.negate(context, FLOAT, product))
    return product, floats.fma(context, value, trailing, rest)


def _scaled_logarithm(context: Context, log2: Value, factor: float, rough: bool) -> Value:
    if rough:
        return floats.multiply(context, log2, context.single(factor))
    product, rest = _long_product(context, log2, log2, factor)
    is_finite = rounding.in_class(context, FLOAT, log2, context.build.const(rounding.FINITE))
    return context.build.select(is_finite, floats.add(context, product, rest), log2)


def _exponential(context: Context, value: Value, factor: float) -> Value:
    """The whole part of the power goes to ldexp, so the fraction keeps all its bits.

    The product is bounded to where the result is 0 or infinite anyway. Its rest is not: that lets
    a NaN through, and has the value's sign when it is large.
    """
    limit = context.single(128.0)
    below = context.build.pure(op.FNEG, FLOAT, [limit])  # a modifier, and so one constant for both
    bounded = context.machine("v_med3_f32", [value, below, limit])
    product, rest = _long_product(context, value, bounded, factor)
    whole = context.machine("v_rndne_f32", [product])
    fraction = floats.add(context, floats.subtract(context, product, whole), rest)
    power = context.machine("v_cvt_i32_f32", [whole])
    return context.machine("v_ldexp_f32", [context.machine("v_exp_f32", [fraction]), power])


def _power(context: Context, base: Value, power: Value, bare: bool) -> Value:
    """The legacy product makes 0 of 0 times anything, which settles x^0 and 1^y."""
    build = context.build
    size = floats.absolute(context, FLOAT, base)
    scaled = context.machine("v_mul_legacy_f32", [power, _log2(context, size, bare)])
    made = _exp2(context, scaled, bare)
    is_whole = _is_whole(context, power)
    is_even = _is_whole(context, floats.multiply(context, power, context.single(0.5)))
    is_odd = build.and_(is_whole, build.not_(is_even))
    made = build.select(is_odd, floats.copy_sign(context, FLOAT, made, base), made)
    is_negative = rounding.in_class(context, FLOAT, base, build.const(rounding.NEGATIVE_FINITE))
    has_no_root = build.and_(is_negative, build.not_(is_whole))
    return build.select(has_no_root, context.single(math.nan), made)


def _is_whole(context: Context, value: Value) -> Value:
    return floats.compare(context, op.EQUAL, FLOAT, context.machine("v_trunc_f32", [value]), value)


def lower_integer_power(context: Context, source: Value, args: list[Value]) -> Value:
    """By squaring: for each bit of a constant power, or each bit that a variable one may have."""
    build, type, bits = context.build, source.type.scalar, source.args[1].type.scalar.bits
    if not 1 < bits <= 32:
        raise context.unsupported(f"llvm.powi with a power of {bits} bits")
    square, power = args[0], integers.extend(build, args[1], bits, True)
    size = integers.magnitude(build, power)
    one = made = context.number(type, 1.0)
    for place in range(possible(size).bit_length()):
        product = square if made is one else floats.multiply(context, made, square, type)
        made = build.select(build.compare(op.NE, build.and_(size, 1 << place), 0), product, made)
        square = floats.multiply(context, square, square, type)
    inverse = float_division.divide(context, type, one, made, source.flags, source.ulps)
    return build.select(build.compare(op.SLT, power, 0), inverse, made)
