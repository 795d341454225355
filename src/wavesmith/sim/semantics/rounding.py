"""Float arithmetic that NumPy lacks: fused multiply-add, directed rounding, and flushing.

A fused result is first computed in a wider form and *rounded to odd*: if anything was lost, its
last bit is made 1. Rounding that to the narrow type gives what one rounding of the exact value
would (Boldo and Melquiond, 2008). The rare lanes where this does not hold, and every rounding mode
but the usual one, are worked out with exact fractions.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wavesmith.sim.semantics.table import Array, bits_of

NEAREST_EVEN, UPWARD, DOWNWARD, TOWARD_ZERO = range(4)  # as in the MODE register
_ROUNDERS = (round, math.ceil, math.floor, math.trunc)
_VELTKAMP_SPLITTER = 2.0**27 + 1
# An addend this many binades from the product only says which way to round.
_FAR_APART = 200
_SIGN = -(1 << 31)  # as an int32
_LEAST_NORMAL = 1 << 23  # the bits of that f32


def flush(values: Array) -> Array:
    """Denormals become zeros of the same sign."""
    bits = bits_of(values)
    sign = 1 << 8 * values.itemsize - 1
    least_normal = 1 << np.finfo(values.dtype).nmant
    if not bits.size or _least((bits & sign - 1) - 1) >= least_normal - 1:
        return values
    exponent = sign - least_normal
    return np.where(bits & exponent, bits, bits & sign).view(values.dtype)


def quieten(values: Array) -> Array:
    """Signalling NaNs become quiet ones."""
    quiet_bit = 1 << np.finfo(values.dtype).nmant - 1
    nans = np.isnan(values)
    if not np.count_nonzero(nans):
        return values
    return np.where(nans, (bits_of(values) | quiet_bit).view(values.dtype), values)


def round_exactly(value: Fraction, dtype: np.dtype[Any], mode: int) -> float:
    """The float of that type to which a non-zero value rounds."""
    limits = np.finfo(dtype)
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    magnitude = abs(_ROUNDERS[mode](value / unit) * unit)
    sign = 1.0 if value > 0 else -1.0
    if magnitude <= float(limits.max):
        return sign * float(magnitude)
    outward = mode in (NEAREST_EVEN, UPWARD if value > 0 else DOWNWARD)
    return sign * (math.inf if outward else float(limits.max))


def round_directed(nearest: Array, terms: tuple[Any, Any, Any], mode: int) -> Array:
    """Redo `nearest`, which is a * b + c rounded to nearest, in another rounding mode."""
    a, b, c = (np.broadcast_to(term, nearest.shape).astype(np.float64) for term in terms)
    result = nearest.copy()
    for lane in np.flatnonzero(np.isfinite(a) & np.isfinite(b) & np.isfinite(c)):
        exact = Fraction(a[lane]) * Fraction(b[lane]) + Fraction(c[lane])
        if exact:
            result[lane] = round_exactly(exact, result.dtype, mode)
        elif mode == DOWNWARD:  # here alone, values that cancel give -0
            result[lane] = -(-a[lane] * b[lane] - c[lane])
    return result


def _sum_and_error(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _sum_to_odd(a: Array, b: Array) -> Array:
    total, error = _sum_and_error(a, b)
    inexact = abs(error) > 0  # false for the NaN that an infinite sum leaves
    overshot = inexact & (np.signbit(error) != np.signbit(total))
    odd: Array = (bits_of(total) - overshot) | inexact
    return odd.view(np.float64)


def _halves(values: Array) -> tuple[Array, Array]:
    scaled = values * _VELTKAMP_SPLITTER
    high = scaled - (scaled - values)
    return high, values - high


def _product_and_error(a: Array, b: Array) -> tuple[Array, Array]:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _fma_double(a: Array, b: Array, c: Array, scale: Array | int) -> Array:
    """Works on significands, so that no step overflows or underflows."""
    (a_part, a_power), (b_part, b_power), (c_part, c_power) = map(np.frexp, (a, b, c))
    power = a_power + b_power
    distance = c_power - power
    product, product_error = _product_and_error(a_part, b_part)
    high, low = _sum_and_error(np.ldexp(c_part, np.maximum(distance, -_FAR_APART)), product)
    significand = high + _sum_to_odd(low, product_error)
    result = np.ldexp(significand, power + scale)
    plain = (product == 0) | ~np.isfinite(product) | ~np.isfinite(c)
    addend_only = (distance > _FAR_APART) & (c != 0)
    result = np.where(addend_only, np.ldexp(c, scale), result)
    result = np.where(plain, np.ldexp(product + c, scale), result)
    tiny = abs(result) <= np.finfo(np.float64).tiny
    rounded_twice = tiny & ~plain & (significand != 0) & (addend_only | (power + scale > -1300))
    scales = np.broadcast_to(scale, a.shape)
    for lane in np.flatnonzero(rounded_twice):
        exact = Fraction(a[lane]) * Fraction(b[lane]) + Fraction(c[lane])
        scaled = exact * Fraction(2) ** int(scales[lane])
        result[lane] = round_exactly(scaled, result.dtype, NEAREST_EVEN)
    return result


def fma(a: Array, b: Array, c: Array) -> Array:
    """a * b + c, rounded once."""
    if a.itemsize == 8:
        return _fma_double(a, b, c, 0)
    wide = a.astype(np.float64)
    wide *= b
    wide += c
    result = wide.astype(a.dtype)
    if a.itemsize == 4:
        # Rounding twice can only go wrong from a tie, which lies elsewhere in a denormal. Shifted,
        # a tie's low dword is the least int32. Finding a least element is the quickest test.
        lost, signed, unsigned = wide.view(np.int32), result.view(np.int32), result.view(np.uint32)
        lost <<= 3
        tiny = _least(unsigned) <= _LEAST_NORMAL or _least(signed) <= _SIGN + _LEAST_NORMAL
        if tiny or _least(lost) == _SIGN:
            lanes = np.flatnonzero((lost[::2] == _SIGN) | ((unsigned << 1) - 1 < 2 * _LEAST_NORMAL))
            if len(lanes):
                result[lanes] = scaled_fma(a[lanes], b[lanes], c[lanes], 0)
    return result


def _least(values: Array) -> int:
    least: int = values.item(values.argmin())
    return least


def scaled_fma(a: Array, b: Array, c: Array, scale: Array | int) -> Array:
    """(a * b + c) * 2 ** scale, rounded once."""
    if a.itemsize == 8:
        return _fma_double(a, b, c, scale)
    odd = _sum_to_odd(a.astype(np.float64) * b, c.astype(np.float64))
    wide: Array = np.ldexp(odd, scale)
    return wide.astype(a.dtype)


def half_toward_zero(values: Array, dtype: DTypeLike = np.float16) -> Array:
    """A wider float as the 16-bit one next to it on the side of zero."""
    nearest = values.astype(dtype)
    result: Array = bits_of(nearest) - (abs(nearest.astype(values.dtype)) > abs(values))
    return result.view(dtype)
