"""Exact integer division up to 64 bits. Wider divisions have become loops by now.

A constant divisor becomes a multiplication, after Granlund and Montgomery. Any other uses the
float reciprocal: directly if the dividend is small, and otherwise as the seed of Rodeheffer's
integer Newton iteration. Signed division works on magnitudes.
"""

from wavesmith.analysis.known_bits import declare, is_non_negative, possible, width_of
from wavesmith.ir import bit_patterns
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import FLOAT, I32
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import conversions, floats
from wavesmith.passes.legalise.integer import integers, wide_integers
from wavesmith.rewrite.builder import Builder
from wavesmith.typed import Final

# (x + 1/2) / y is at least 1 / (2x + 1) of itself from an integer. The reciprocal and the product
# together are off by at most 1.5 * 2^-23, which is less than that while x is below 2^21.
_FLOAT_QUOTIENT_BITS: Final = 21
# 2^32 and 2^64, lowered by more than the seed's error, as the iteration must start from below.
_BELOW_2_32: Final = 0x4F7FFFFE
_BELOW_2_64: Final = 0x5F7FFFF8


def lower_division(context: Context, source: Value, args: list[Value]) -> Value:
    build, bits = context.build, source.type.scalar.bits
    signed = source.op == op.SDIV or source.op == op.SREM
    remainder = source.op == op.UREM or source.op == op.SREM
    if bits == 1:
        return build.const(0, 1) if remainder else args[0]
    dividend = integers.extend(build, args[0], bits, signed)
    divisor = integers.extend(build, args[1], bits, signed)
    if source.flags & op.EXACT and divisor.op == op.CONST and divisor.imm:
        return _exact_quotient(build, dividend, divisor.imm, signed)
    if signed and not (is_non_negative(dividend) and is_non_negative(divisor)):
        return _divide_signed(context, dividend, divisor, remainder)
    return divide(context, dividend, divisor, possible(dividend).bit_length(), remainder)


def _exact_quotient(build: Builder, dividend: Value, divisor: int, signed: bool) -> Value:
    """With no remainder, dividing by an odd number is multiplying by its inverse."""
    width = width_of(dividend)
    twos = bit_patterns.trailing_zeros(divisor, width)
    odd = (bit_patterns.signed(divisor, width) if signed else divisor) >> twos
    shifted = build.binary(op.ASHR if signed else op.LSHR, dividend, twos)
    return integers.binary(build, op.MUL, width, shifted, pow(odd, -1, 1 << width))


def _remainder(build: Builder, dividend: Value, divisor: Value, quotient: Value) -> Value:
    product = integers.binary(build, op.MUL, width_of(dividend), quotient, divisor)
    return build.sub(dividend, product)


def divide(context: Context, dividend: Value, divisor: Value, bits: int, remainder: bool) -> Value:
    """Unsigned. The dividend is below 2^bits."""
    build = context.build
    if width_of(dividend) == 64 and bits <= 32:
        low = build.extract(dividend, 0)
        made = divide(context, low, build.extract(divisor, 0), bits, remainder)
        is_larger = build.compare(op.NE, build.extract(divisor, 1), 0)
        return build.pair(build.select(is_larger, low if remainder else 0, made), 0)
    if divisor.op == op.SHL and divisor.args[0].op == op.CONST and divisor.args[0].imm == 1:
        if remainder:
            return build.and_(dividend, build.add(divisor, -1))
        return build.lshr(dividend, divisor.args[1])
    if divisor.op == op.CONST:
        if remainder and divisor.imm.bit_count() <= 1:
            return build.and_(dividend, divisor.imm - 1)
        quotient = _constant_quotient(build, dividend, max(divisor.imm, 1), bits)
    elif bits <= _FLOAT_QUOTIENT_BITS and width_of(dividend) == 32:
        quotient = _float_quotient(context, dividend, divisor, bits)
    else:
        return _newton_division(context, dividend, divisor, remainder)
    return _remainder(build, dividend, divisor, quotient) if remainder else quotient


def _multiplier(divisor: int, bits: int, least_shift: int) -> tuple[int, int]:
    """The least shift s, and its m, for which x * m >> s is x // divisor for x below 2^bits."""
    shift = least_shift
    while (-(1 << shift) % divisor) << bits > 1 << shift:
        shift += 1
    return -(-(1 << shift) // divisor), shift


def _constant_quotient(build: Builder, dividend: Value, divisor: int, bits: int) -> Value:
    width = width_of(dividend)
    if divisor.bit_count() == 1:
        return build.lshr(dividend, divisor.bit_length() - 1)
    if divisor.bit_length() >= bits:
        return build.select(build.compare(op.UGE, dividend, divisor), build.const(1, width), 0)
    factor, shift = _multiplier(divisor, bits, 0)
    if width == 32 and factor << bits <= 1 << 32:
        return build.lshr(build.mul(dividend, factor), shift)
    factor, shift = _multiplier(divisor, bits, width)
    twos = bit_patterns.trailing_zeros(divisor, width)
    if factor >> width and twos:
        return _constant_quotient(build, build.lshr(dividend, twos), divisor >> twos, bits - twos)
    high = wide_integers.high_product(build, dividend, build.const(factor, width))
    if factor >> width == 0:
        return build.lshr(high, shift - width)
    # The factor has one bit too many, which adds the dividend. Halving first avoids the carry.
    mean = build.add(build.lshr(build.sub(dividend, high), 1), high)
    return build.lshr(mean, shift - width - 1)


def _to_scalar(context: Context, value: Value) -> Value:
    return context.build.pure(op.PREFER_SCALAR, I32, [value])


def _reciprocal(context: Context, divisor: Value) -> Value:
    return context.machine("v_rcp_iflag_f32", [context.machine("v_cvt_f32_u32", [divisor])])


def _float_quotient(context: Context, dividend: Value, divisor: Value, bits: int) -> Value:
    middle = floats.add(context, context.machine("v_cvt_f32_u32", [dividend]), context.single(0.5))
    estimate = floats.multiply(context, middle, _reciprocal(context, divisor))
    quotient = context.machine("v_cvt_u32_f32", [estimate])
    # Only a divisor of zero breaks this bound, and that is undefined behaviour.
    return _to_scalar(context, declare(quotient, bit_patterns.ones(bits)))


def _seed(context: Context, divisor: Value) -> Value:
    """A little less than 2^width / divisor, good to about 20 bits."""
    build = context.build
    if width_of(divisor) == 32:
        scaled = floats.multiply(context, _reciprocal(context, divisor), build.const(_BELOW_2_32))
        return _to_scalar(context, context.machine("v_cvt_u32_f32", [scaled]))
    low, high = [context.machine("v_cvt_f32_u32", [dword]) for dword in build.dwords(divisor)]
    whole = floats.fma(context, high, context.single(2.0**32), low)
    reciprocal = context.machine("v_rcp_f32", [whole])
    scaled = floats.multiply(context, reciprocal, build.const(_BELOW_2_64))
    halves = conversions.split_into_dwords(context, FLOAT, scaled, 2)
    return build.concat([_to_scalar(context, half) for half in halves])


def _newton_division(context: Context, dividend: Value, divisor: Value, remainder: bool) -> Value:
    """The inverse ends less than two too low, and so does the quotient made from it."""
    build, width = context.build, width_of(dividend)
    inverse = _seed(context, divisor)
    negated = build.sub(build.const(0, width), divisor)
    for _ in range(width // 32):
        error = integers.binary(build, op.MUL, width, negated, inverse)
        inverse = build.add(inverse, wide_integers.high_product(build, inverse, error))
    quotient = wide_integers.high_product(build, dividend, inverse)
    rest = _remainder(build, dividend, divisor, quotient)
    for _ in range(2):
        short = build.compare(op.UGE, rest, divisor)
        quotient = build.select(short, build.add(quotient, 1), quotient)
        less = build.sub(rest, divisor)
        # If the subtraction wraps, it gives more than there was.
        rest = build.binary(op.UMIN, rest, less) if width == 32 else build.select(short, less, rest)
    return rest if remainder else quotient


def _divide_signed(context: Context, dividend: Value, divisor: Value, remainder: bool) -> Value:
    build, width = context.build, width_of(dividend)
    # One sign bit is spared, as the quotient of the least dword and -1 is no dword.
    if width == 64 and divisor.sign_bits > 32 and dividend.sign_bits > 32:
        if dividend.sign_bits > 33 or (divisor.op == op.CONST and divisor.sign_bits < 64):
            top, bottom = build.extract(dividend, 0), build.extract(divisor, 0)
            low = _divide_signed(context, top, bottom, remainder)
            return integers.resize(build, low, 32, 64, True)
    number = bit_patterns.signed(divisor.imm, width)
    if divisor.op == op.CONST and number and (width == 32 or abs(number).bit_count() == 1):
        quotient = _signed_constant_quotient(build, dividend, abs(number))
        if remainder:
            return _remainder(build, dividend, build.const(abs(number), width), quotient)
        return build.sub(build.const(0, width), quotient) if number < 0 else quotient
    sign = integers.sign_mask(build, dividend if remainder else build.xor(dividend, divisor))
    magnitudes = [integers.magnitude(build, value) for value in (dividend, divisor)]
    bits = width - dividend.sign_bits + 1
    unsigned = divide(context, magnitudes[0], magnitudes[1], bits, remainder)
    return integers.negate_by_mask(build, unsigned, sign)


def _signed_constant_quotient(build: Builder, dividend: Value, divisor: int) -> Value:
    """A shift rounds down, so a negative dividend needs a correction to round towards zero."""
    width = width_of(dividend)
    if divisor == 1:
        return dividend
    if divisor.bit_count() == 1:
        twos = divisor.bit_length() - 1
        signs = dividend if dividend.sign_bits >= twos else build.ashr(dividend, width - 1)
        return build.ashr(build.add(dividend, build.lshr(signs, width - twos)), twos)
    factor, shift = _multiplier(divisor, 32 - dividend.sign_bits, 32)
    high = build.binary(op.SMULHI, dividend, factor)
    if factor >> 31:
        high = build.add(high, dividend)
    return build.add(build.ashr(high, shift - 32), build.lshr(dividend, 31))
