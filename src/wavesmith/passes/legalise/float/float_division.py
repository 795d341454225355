"""Float division and square root, as accurate as the IR asks and no more.

The hardware's reciprocal and square root of a float are good to one unit in the last place, but
neither takes or gives a denormal. So there are three grades: the bare instruction where flags or
the denormal mode allow it; the instruction with scaling where `!fpmath` allows its error; and
scaling with Newton steps, which rounds correctly. Where doubles are as quick as floats, they spare
an inverse its scaling, and let many divisions by one number share most of the work.
"""

import math

from wavesmith.ir import floats as formats
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import BFLOAT, DOUBLE, FLOAT, HALF, I1, Type, integer, struct
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import conversions, floats, rounding
from wavesmith.target.features import Feature
from wavesmith.target.timings import timings_of
from wavesmith.typed import Final

_FEWEST_HALVES: Final = 4  # each saves 4 slow instructions, and the divisor takes 18
_HUGE: Final = 2.0**64


def lower_float_division(context: Context, source: Value, args: list[Value]) -> Value:
    type, count = source.type.scalar, context.survey.quotients(source)
    is_exact = type is FLOAT and source.ulps < 1 and not source.flags & op.AFN
    if is_exact and context.keeps_denormals and not _has_quick_doubles(context):
        if count >= _FEWEST_HALVES and context.survey.only_becomes_half(source):
            if args[1].op != op.CONST:
                return _quotient_for_half(context, args[0], args[1])
    return divide(context, type, args[0], args[1], source.flags, source.ulps, count > 1)


def _has_quick_doubles(context: Context) -> bool:
    return timings_of(context.target).double_slowdown == 1


def lower_fast_division(context: Context, source: Value, args: list[Value]) -> Value:
    return divide(context, source.type.scalar, args[0], args[1], source.flags, 2.5)


def divide(
    context: Context,
    type: Type,
    top: Value,
    bottom: Value,
    flags: int,
    ulps: float,
    is_shared: bool = False,
) -> Value:
    """`is_shared` says that other numbers are divided by the same one."""
    inverse = _constant_inverse(context, type, bottom, flags & op.ARCP != 0 or ulps >= 1.5)
    if inverse is not None:
        return floats.arithmetic(context, op.FMUL, type, [top, inverse], flags & op.FAST)
    is_rough = flags & op.AFN != 0 or (type is HALF and flags & op.ARCP != 0)
    if floats.is_promoted(context, type) or (type is HALF and not is_rough):
        return _divide_short(context, type, top, bottom, flags)
    if type is DOUBLE:
        return (
            _rough_double(context, top, bottom) if is_rough else _scaled(context, type, top, bottom)
        )
    is_unit = top.op == op.CONST and abs(formats.to_number(type, top.imm & ones(type.bits))) == 1
    if is_rough or (ulps >= 1 and (is_unit or flags & op.ARCP)):
        if is_unit and top.imm >> (type.bits - 1) & 1:
            bottom = floats.negate(context, type, bottom)
        inverse = _reciprocal(context, type, bottom, is_rough or context.flushes_denormals, flags)
        if is_unit:
            return inverse
        return floats.arithmetic(context, op.FMUL, type, [top, inverse], flags & op.FAST)
    if ulps >= 2.5:
        return _divide_mantissas(context, top, bottom, False)
    if context.keeps_denormals and _has_quick_doubles(context):
        if is_unit:
            return _inverse_in_double(context, top, bottom)
        if is_shared or bottom.op == op.CONST:
            return _times_inverse(context, top, bottom)
    if context.keeps_denormals:
        return _scaled(context, type, top, bottom)
    if context.flushes_denormals:
        return _divide_mantissas(context, top, bottom, True)
    # The mode is unknown. A double has enough bits that rounding its quotient again is right.
    wide = [conversions.between_floats(context, arg, FLOAT, DOUBLE) for arg in (top, bottom)]
    quotient = _scaled(context, DOUBLE, wide[0], wide[1])
    return conversions.between_floats(context, quotient, DOUBLE, FLOAT)


def _inverse_in_double(context: Context, unit: Value, bottom: Value) -> Value:
    """The instruction gives 23 bits, and a step of the third order all that a double holds.

    That rounds to the right float, as an inverse is never within 2^-49 of a tie, let alone on one.
    """
    wide = conversions.between_floats(context, bottom, FLOAT, DOUBLE)
    seed = floats.instruction(context, "rcp", DOUBLE, [wide])
    error = floats.residual(context, wide, seed, context.number(DOUBLE, 1.0), DOUBLE)
    series = floats.fma(context, error, error, error, DOUBLE)
    inverse = floats.fma(context, seed, series, seed, DOUBLE)
    size = conversions.between_floats(context, inverse, DOUBLE, FLOAT)
    return context.machine("v_div_fixup_f32", [size, bottom, unit])


def _times_inverse(context: Context, top: Value, bottom: Value) -> Value:
    """Correctly rounded, in four instructions once the divisor's inverse is at hand.

    The inverse is held to about 64 bits, as two doubles. So the product is the double nearest the
    quotient or all but that, and exact if the quotient is a tie between two denormal floats.
    """
    large, small = _inverse_in_parts(context, bottom)
    wide = conversions.between_floats(context, top, FLOAT, DOUBLE)
    rest = floats.multiply(context, wide, small, DOUBLE)
    quotient = floats.fma(context, wide, large, rest, DOUBLE)
    return conversions.between_floats(context, quotient, DOUBLE, FLOAT)


def _inverse_in_parts(context: Context, bottom: Value) -> tuple[Value, Value]:
    """Both have the inverse's sign, and both are 0, infinite or a NaN if it is."""
    shortfall = 1 - 2.0**-20
    number = formats.to_number(FLOAT, bottom.imm) if bottom.op == op.CONST else 0.0
    if 0 < abs(number) < math.inf:
        # With 24 bits, its product with the divisor is exact.
        fraction, power = math.frexp(shortfall / number)
        leading = math.ldexp(round(fraction * 2**24), power - 24)
        trailing = (1 - leading * number) / number
        return context.number(DOUBLE, leading), context.number(DOUBLE, trailing)
    wide = conversions.between_floats(context, bottom, FLOAT, DOUBLE)
    one = context.number(DOUBLE, 1.0)
    seed = floats.instruction(context, "rcp", DOUBLE, [wide])
    inverse = _corrected(context, DOUBLE, one, wide, seed, seed)
    large = floats.multiply(context, inverse, context.number(DOUBLE, shortfall), DOUBLE)
    error = floats.residual(context, wide, large, one, DOUBLE)
    small = floats.multiply(context, error, inverse, DOUBLE)
    return (
        floats.instruction(context, "div_fixup", DOUBLE, [large, wide, one]),
        floats.instruction(context, "div_fixup", DOUBLE, [small, wide, one]),
    )


def _quotient_for_half(context: Context, top: Value, bottom: Value) -> Value:
    """Correctly rounded, unless it is so small that it is 0 as a half anyway.

    So one scale serves every dividend: that which brings the divisor near 1. A quotient within one
    unit, and a correctly rounded inverse, make one Newton step round correctly (Markstein).
    """
    build, one = context.build, context.single(1.0)
    biased = build.sub(build.const(127), rounding.exponent(context, FLOAT, bottom))
    scale = build.shl(build.binary(op.SMIN, build.binary(op.SMAX, biased, 1), 253), 23)
    divisor = floats.multiply(context, bottom, scale)
    inverse = _scaled(context, FLOAT, one, divisor)
    trailing = floats.multiply(context, floats.residual(context, divisor, inverse, one), inverse)
    # As bits, so that it stays in a register and the short forms serve.
    negated = build.xor(divisor, 1 << 31)
    # Anything larger is infinite as a half too, and the step could make a NaN of it.
    bounds = [context.single(-_HUGE), context.single(_HUGE)]
    dividend = context.machine("v_med3_f32", [floats.multiply(context, top, scale), *bounds])
    quotient = floats.fma(context, dividend, inverse, floats.multiply(context, dividend, trailing))
    error = floats.fma(context, negated, quotient, dividend)
    quotient = floats.fma(context, error, inverse, quotient)
    return context.machine("v_div_fixup_f32", [quotient, bottom, top])


def _constant_inverse(context: Context, type: Type, bottom: Value, may_round: bool) -> Value | None:
    """One over a constant, if that is a normal number. If it is rounded, a product with it is
    within 1.5 units of the quotient."""
    if bottom.op != op.CONST:
        return None
    number = formats.to_number(type, bottom.imm & ones(type.bits))
    fraction = ones(formats.fraction_bits(type))
    if number == 0 or (bottom.imm & fraction and not may_round):
        return None
    inverse = context.number(type, 1 / number)
    is_normal = fraction < inverse.imm & ones(type.bits - 1) < formats.infinity(type)
    return inverse if is_normal else None


def _reciprocal(context: Context, type: Type, value: Value, bare: bool, flags: int) -> Value:
    if not bare:
        mantissa, power = rounding.frexp(context, type, value)
        inverse = floats.instruction(context, "rcp", type, [mantissa])
        negated = context.build.sub(context.build.const(0), power)
        return floats.instruction(context, "ldexp", type, [inverse, negated])
    is_root = value.op == op.MACHINE and value.symbol == f"v_sqrt_{floats.suffix(type)}"
    if is_root and flags & op.CONTRACT:
        return floats.instruction(context, "rsq", type, value.args.copy())
    return floats.instruction(context, "rcp", type, [value])


def _divide_short(context: Context, type: Type, top: Value, bottom: Value, flags: int) -> Value:
    top, bottom = floats.widen(context, type, top), floats.widen(context, type, bottom)
    if type is BFLOAT or flags & op.AFN:
        return floats.narrow(context, type, divide(context, FLOAT, top, bottom, flags, 0.0))
    # Halves need no scaling as floats. One step makes a quotient that is a tie come out exact.
    inverse = context.machine("v_rcp_f32", [bottom])
    quotient = floats.multiply(context, top, inverse)
    quotient = _corrected(context, FLOAT, top, bottom, quotient, inverse)
    return floats.narrow(context, type, context.machine("v_div_fixup_f32", [quotient, bottom, top]))


def _corrected(
    context: Context, type: Type, top: Value, bottom: Value, quotient: Value, inverse: Value
) -> Value:
    """One Newton step towards top / bottom."""
    error = floats.residual(context, bottom, quotient, top, type)
    return floats.fma(context, error, inverse, quotient, type)


def _refined_inverse(context: Context, type: Type, bottom: Value) -> Value:
    inverse = floats.instruction(context, "rcp", type, [bottom])
    for _ in range(type.dwords):
        inverse = _corrected(context, type, context.number(type, 1.0), bottom, inverse, inverse)
    return inverse


def _rough_double(context: Context, top: Value, bottom: Value) -> Value:
    inverse = _refined_inverse(context, DOUBLE, bottom)
    quotient = floats.multiply(context, top, inverse, DOUBLE)
    return _corrected(context, DOUBLE, top, bottom, quotient, inverse)


def _scaled(context: Context, type: Type, top: Value, bottom: Value) -> Value:
    """Correctly rounded, by the hardware's own helpers. Its steps need denormals."""
    name, results = f"v_div_scale_{floats.suffix(type)}", struct([integer(type.bits), I1])
    divisor = context.result(context.machine(name, [bottom, bottom, top], results), 0)
    inverse = _refined_inverse(context, type, divisor)
    scaling = context.machine(name, [top, bottom, top], results)
    dividend, rescale = context.result(scaling, 0), context.result(scaling, 1)
    quotient = floats.multiply(context, dividend, inverse, type)
    if type is FLOAT:
        quotient = _corrected(context, type, dividend, divisor, quotient, inverse)
    elif context.target.has(Feature.DIV_SCALE_BUG):
        # The flag should say that just one was scaled.
        rescale = context.build.xor(
            _has_same_high_half(context, top, dividend),
            _has_same_high_half(context, bottom, divisor),
        )
    error = floats.residual(context, divisor, quotient, dividend, type)
    quotient = floats.instruction(context, "div_fmas", type, [error, inverse, quotient, rescale])
    return floats.instruction(context, "div_fixup", type, [quotient, bottom, top])


def _has_same_high_half(context: Context, first: Value, second: Value) -> Value:
    build = context.build
    return build.compare(op.EQ, build.extract(first, 1), build.extract(second, 1))


def _divide_mantissas(context: Context, top: Value, bottom: Value, exact: bool) -> Value:
    """No step on mantissas comes near a denormal, so this needs no change of mode."""
    divisor, bottom_power = rounding.frexp(context, FLOAT, bottom)
    dividend, top_power = rounding.frexp(context, FLOAT, top)
    if exact:
        inverse = _refined_inverse(context, FLOAT, divisor)
    else:
        inverse = context.machine("v_rcp_f32", [divisor])
    quotient = floats.multiply(context, dividend, inverse)
    for _ in range(2 if exact else 0):
        quotient = _corrected(context, FLOAT, dividend, divisor, quotient, inverse)
    power = context.build.sub(top_power, bottom_power)
    quotient = context.machine("v_ldexp_f32", [quotient, power])
    return context.machine("v_div_fixup_f32", [quotient, bottom, top]) if exact else quotient


def lower_rough_remainder(context: Context, source: Value, args: list[Value]) -> Value:
    """A `frem` that may be approximate. An exact one has become a loop by now."""
    type = source.type.scalar
    quotient = divide(context, type, args[0], args[1], source.flags, 0.0)
    whole = rounding.to_integral(context, "trunc", type, quotient)
    return floats.residual(context, whole, args[1], args[0], type)


def lower_square_root(context: Context, source: Value, args: list[Value]) -> Value:
    type, value = source.type.scalar, args[0]
    if type is DOUBLE:
        return _double_root(context, value)
    if type is HALF and context.has_halves:
        return context.machine("v_sqrt_f16", [value])
    if type is FLOAT:
        return _single_root(context, value, source.flags, source.ulps)
    flags = op.AFN if type is HALF else source.flags
    root = _single_root(context, floats.widen(context, type, value), flags, 1.0)
    return floats.narrow(context, type, root)


def _single_root(context: Context, value: Value, flags: int, ulps: float) -> Value:
    build = context.build
    if flags & op.AFN or (ulps >= 1 and context.flushes_denormals):
        return context.machine("v_sqrt_f32", [value])
    # Below 2^-96, the residuals of the correction would be denormal.
    is_tiny = floats.compare(context, op.LESS, FLOAT, value, context.single(2.0**-96))
    power = build.select(is_tiny, 32, 0)
    scaled = context.machine("v_ldexp_f32", [value, power])
    root = context.machine("v_sqrt_f32", [scaled])
    if ulps < 1:
        root = _best_neighbour(context, scaled, root)
    return context.machine("v_ldexp_f32", [root, build.select(is_tiny, -16, 0)])


def _best_neighbour(context: Context, square: Value, root: Value) -> Value:
    """The product of two neighbours is as good as the square of the tie between them."""
    build = context.build
    zero = context.single(0.0)
    below, above = build.add(root, -1), build.add(root, 1)
    too_high = floats.residual(context, below, root, square)
    too_low = floats.residual(context, above, root, square)
    best = build.select(floats.compare(context, op.ULE, FLOAT, too_high, zero), below, root)
    best = build.select(floats.compare(context, op.GREATER, FLOAT, too_low, zero), above, best)
    return _unless_own_root(context, FLOAT, square, best)


def _unless_own_root(context: Context, type: Type, square: Value, root: Value) -> Value:
    mask = context.build.const(rounding.ZEROS | rounding.POSITIVE_INFINITY)
    return context.build.select(rounding.in_class(context, type, square, mask), square, root)


def _double_root(context: Context, value: Value) -> Value:
    """Goldschmidt's iteration on the root and half its inverse, then two Newton steps."""
    build = context.build
    half = context.number(DOUBLE, 0.5)
    is_tiny = floats.compare(context, op.LESS, DOUBLE, value, context.number(DOUBLE, 2.0**-767))
    square = floats.instruction(context, "ldexp", DOUBLE, [value, build.select(is_tiny, 256, 0)])
    seed = floats.instruction(context, "rsq", DOUBLE, [square])
    root = floats.multiply(context, square, seed, DOUBLE)
    slope = floats.multiply(context, seed, half, DOUBLE)
    error = floats.residual(context, slope, root, half, DOUBLE)
    root = floats.fma(context, root, error, root, DOUBLE)
    slope = floats.fma(context, slope, error, slope, DOUBLE)
    for _ in range(2):
        root = _corrected(context, DOUBLE, square, root, root, slope)
    root = floats.instruction(context, "ldexp", DOUBLE, [root, build.select(is_tiny, -128, 0)])
    return _unless_own_root(context, DOUBLE, square, root)
