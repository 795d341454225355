"""The vector unit's float instructions, as functions of NumPy arrays.

Reciprocals, roots, logarithms and the like are correctly rounded here. The hardware's are
approximations within the error that the manuals state, and their exact bits are not published.
"""

import operator
from functools import cache, partial
from typing import Any

import numpy as np

from wavesmith.sim.semantics.host import fma
from wavesmith.sim.semantics.rounding import flush, half_toward_zero, quieten, scaled_fma
from wavesmith.sim.semantics.table import Array, Function, Table, bits_of, kind

FLOATING = Table()
define, family = FLOATING.define, FLOATING.family
FLOATS = ("f16", "f32", "f64")


def _exponent(values: Array) -> Any:
    """The biased exponent field."""
    return (bits_of(abs(values)) >> np.finfo(values.dtype).nmant).astype(np.int32)


def _in_double(function: Function) -> Function:
    return lambda a: function(a.astype(np.float64))


# Sums and products
def _mad(a: Array, b: Array, c: Array) -> Any:
    return flush(a * b) + c


def _as_singles(function: Function) -> Function:
    return lambda *sources: function(*[each.astype(np.float32) for each in sources])


def _fma_bfloats(a: Array, b: Array, c: Array) -> Any:
    """Rounded to odd, so that the rounding to bf16 is the only one that tells."""
    exact = a.astype(np.float64) * b.astype(np.float64)
    total = exact + c.astype(np.float64)
    single = total.astype(np.float32)
    lost = total - single + (exact - total + c.astype(np.float64))
    is_inexact = np.isfinite(single) & (lost != 0) & (bits_of(single) & 1 == 0)
    return np.where(is_inexact, np.nextafter(single, np.copysign(np.inf, lost), dtype="f4"), single)


def _zero_wins(function: Function) -> Function:
    """The legacy multiplications take zero times anything, even a NaN, as zero."""

    def legacy(a: Array, b: Array, *rest: Array) -> Any:
        zero = (a == 0) | (b == 0)
        return function(np.where(zero, 0, a), np.where(zero, 0, b), *rest)

    return legacy


def _lit_product(a: Array, b: Array, c: Array) -> Any:
    lowest = np.finfo(np.float32).min
    return np.where((b > lowest) & (c > 0), _zero_wins(operator.mul)(a, b), lowest)


def _ldexp(a: Array, power: Array) -> Any:
    return np.ldexp(a, power.clip(-4096, 4096))


def _ldexp_terms(a: Array, power: Array) -> tuple[Any, Any, Any]:
    return a, _ldexp(np.ones(len(a)), power.clip(-1074, 1023)), 0 * a


def _fma_terms(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    return a, b, c


family(FLOATS, "v_add_T", "T = T T", operator.add, terms=lambda a, b: (a, 1, b))
family(FLOATS, "v_sub_T", "T = T T", operator.sub, terms=lambda a, b: (b, -1, a))
family(FLOATS, "v_subrev_T", "T = T T", lambda a, b: b - a, terms=lambda a, b: (a, -1, b))
family(FLOATS, "v_mul_T", "T = T T", operator.mul, terms=lambda a, b: (a, b, 0 * a * b))
family(FLOATS, "v_fma_T v_fmaak_T v_fmamk_T", "T = T T T", fma, terms=_fma_terms)
family(FLOATS, "v_fmac_T", "T = T T +T", fma, terms=_fma_terms)
define("v_fma_legacy_f16", "f16 = f16 f16 f16", fma, terms=_fma_terms)
family(FLOATS[:2], "v_mad_T v_madak_T v_madmk_T", "T = T T T", _mad, flushes=True)
family(FLOATS[:2], "v_mac_T", "T = T T +T", _mad, flushes=True)
define("v_mad_legacy_f16", "f16 = f16 f16 f16", _mad, flushes=True)
define("v_mul_legacy_f32", "f32 = f32 f32", _zero_wins(operator.mul))
define("v_mad_legacy_f32", "f32 = f32 f32 f32", _zero_wins(_mad), flushes=True)
define("v_mac_legacy_f32", "f32 = f32 f32 +f32", _zero_wins(_mad), flushes=True)
define("v_fma_legacy_f32", "f32 = f32 f32 f32", _zero_wins(fma))
define("v_fmac_legacy_f32", "f32 = f32 f32 +f32", _zero_wins(fma))
define("v_mullit_f32", "f32 = f32 f32 f32", _lit_product)
define("v_fma_mix_f32", "f32 = mix mix mix", fma, terms=_fma_terms)
define("v_fma_mixlo_f16 v_fma_mixhi_f16", "f16 = mix mix mix", fma)
define("v_fma_mix_f32_bf16", "f32 = mix mix mix", fma, terms=_fma_terms)
define("v_fma_mixlo_bf16 v_fma_mixhi_bf16", "bf16 = mix mix mix", fma)
define("v_add_bf16", "bf16 = bf16 bf16", _as_singles(operator.add))  # these exist only packed
define("v_mul_bf16", "bf16 = bf16 bf16", _as_singles(operator.mul))
define("v_fma_bf16", "bf16 = bf16 bf16 bf16", _fma_bfloats)
define("v_mad_mix_f32", "f32 = mix mix mix", _mad, flushes=True)
define("v_mad_mixlo_f16 v_mad_mixhi_f16", "f16 = mix mix mix", lambda *abc: _mad(*map(flush, abc)))
define("v_ldexp_f16", "f16 = f16 i16", _ldexp, terms=_ldexp_terms)
family(FLOATS[1:], "v_ldexp_T", "T = T i32", _ldexp, terms=_ldexp_terms)


def float_dot(a: Array, b: Array, total: Array) -> Any:
    products = a.astype(np.float64) * b.astype(np.float64)
    return products.reshape(len(total), -1).sum(axis=1) + total.astype(np.float64)


family(("f16", "bf16"), "v_dot2_f32_T", "f32 = Tx2 Tx2 f32", float_dot)
family(("f16", "bf16"), "v_dot2c_f32_T v_dot2acc_f32_T", "f32 = Tx2 Tx2 +f32", float_dot)
define("v_dot2_f16_f16", "f16 = f16x2 f16x2 f16", float_dot)
define(
    "v_dot2_bf16_bf16",
    "bf16 = bf16x2 bf16x2 bf16",
    lambda *abc: half_toward_zero(float_dot(*abc).astype(np.float32), kind("bf16").dtype),
)


# Minima and maxima
def _is_signalling(values: Array) -> Any:
    return bits_of(quieten(values)) != bits_of(values)


def _select(larger: bool, a: Array, b: Array, *, ieee: bool = False) -> Array:
    """A number beats a NaN, except a signalling one in IEEE mode. -0 is less than +0."""
    plain: Array = np.maximum(a, b) if larger else np.minimum(a, b)
    if abs(plain).min(initial=1) > 0:  # neither a zero nor a NaN
        return plain
    first = np.where(a == b, np.signbit(a) != larger, a > b if larger else a < b)
    if not np.count_nonzero(np.isnan(a) | np.isnan(b)):
        return np.where(first, a, b)
    first |= np.isnan(b)
    if ieee:
        first = first & ~_is_signalling(b) | _is_signalling(a)
    return quieten(np.where(first, a, b))


def _propagating(select: Function) -> Function:
    """IEEE 754's `minimum` and `maximum`, where any NaN wins."""
    return lambda a, b: quieten(np.where(np.isnan(a), a, np.where(np.isnan(b), b, select(a, b))))


minimum, maximum = partial(_select, False), partial(_select, True)


def _median(a: Array, b: Array, c: Array, *, ieee: bool) -> Array:
    smallest = minimum(minimum(a, b, ieee=ieee), c, ieee=ieee)
    middle = maximum(minimum(a, b), minimum(maximum(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), smallest, middle)


def _chain(first: Function, second: Function) -> Function:
    return lambda a, b, c, **mode: second(first(a, b, **mode), c, **mode)


for low, high, smaller, larger, options in (
    ("min", "max", minimum, maximum, ("ieee",)),
    ("minimum", "maximum", _propagating(minimum), _propagating(maximum), ()),
):
    for this, that, first, second in ((low, high, smaller, larger), (high, low, larger, smaller)):
        family(FLOATS, f"v_{this}_T", "T = T T", first, options=options)
        family(FLOATS, f"v_{this}3_T", "T = T T T", _chain(first, first), options=options)
        family(FLOATS, f"v_{this}{that}_T", "T = T T T", _chain(first, second), options=options)
for name, select in (("min", minimum), ("max", maximum)):
    define(f"v_{name}_num_bf16", "bf16 = bf16 bf16", _as_singles(select))
    define(f"v_{name}3_num_f16", "f16 = f16 f16 f16", _chain(select, select))
family(FLOATS, "v_med3_T", "T = T T T", _median, options=("ieee",))
define("v_min_legacy_f32", "f32 = f32 f32", lambda a, b: np.where(a < b, a, b))
define("v_max_legacy_f32", "f32 = f32 f32", lambda a, b: np.where(a > b, a, b))


# Comparisons
def _negated(test: Function) -> Function:
    return lambda a, b: ~test(a, b)


def _in_class(values: Array, classes: Array) -> Any:
    """The classes are the two NaNs, then the kinds of number from negative to positive."""
    size = abs(values)
    rank = (size > 0).astype(np.uint32) + (size >= np.finfo(values.dtype).tiny) + np.isinf(size)
    number = np.where(np.signbit(values), 5 - rank, 6 + rank)
    return classes >> np.where(np.isnan(values), ~_is_signalling(values), number) & 1 == 1


CONDITIONS: dict[tuple[str, str], Function] = {
    ("f", "tru"): lambda a, b: np.zeros(len(a), bool),
    ("o", "u"): lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    ("lg", "nlg"): lambda a, b: (a < b) | (a > b),
    **{(name, f"n{name}"): getattr(operator, name) for name in ("lt", "eq", "le", "gt", "ge")},
}
for (condition, opposite), test in CONDITIONS.items():
    family(FLOATS, f"v_cmp_{condition}_T v_cmps_{condition}_T", "mask = T T", test)
    family(FLOATS, f"v_cmp_{opposite}_T v_cmps_{opposite}_T", "mask = T T", _negated(test))
for bits in (16, 32, 64):
    define(f"v_cmp_class_f{bits}", f"mask = raw{bits} u{min(bits, 32)}", _in_class)


# Parts of a number
def _power(a: Array) -> Any:
    return np.frexp(a)[1] * np.isfinite(a)


def _fraction(a: Array) -> Any:
    one = a.dtype.type(1)
    return np.minimum(a - np.floor(a), np.nextafter(one, -one))


family(FLOATS, "v_trunc_T", "T = T", np.trunc)
family(FLOATS, "v_ceil_T", "T = T", np.ceil)
family(FLOATS, "v_floor_T", "T = T", np.floor)
family(FLOATS, "v_rndne_T", "T = T", np.rint)
family(FLOATS, "v_fract_T", "T = T", _fraction)
family(FLOATS, "v_frexp_mant_T", "T = T", lambda a: np.frexp(a)[0])
define("v_frexp_exp_i16_f16", "i16 = f16", _power)
family(FLOATS[1:], "v_frexp_exp_i32_T", "i32 = T", _power)


# Transcendental functions. The f32 ones have no denormals; angles are in whole turns.
def _sine(turns: Array) -> Any:
    """Reflected into the first quarter turn, so that half turns give exactly zero."""
    part = np.where(turns == 0, turns, turns - np.rint(turns))
    return np.sin(2 * np.pi * np.where(abs(part) > 0.25, np.copysign(0.5, part) - part, part))


def _bounded(function: Function, by_zero: bool) -> Function:
    """The oldest processors' variants give the largest float, or zero, in place of infinity."""

    def bounded(a: Array) -> Any:
        result = function(a).astype(a.dtype)
        limit = 0 if by_zero else np.finfo(a.dtype).max
        return np.where(np.isinf(result), np.copysign(limit, result), result)

    return bounded


TRANSCENDENTAL: dict[str, Function] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsq": _in_double(lambda a: 1 / np.sqrt(a)),
    "exp": _in_double(np.exp2),
    "log": _in_double(np.log2),
}
for name, function in TRANSCENDENTAL.items():
    family(("f16", "f64"), f"v_{name}_T", "T = T", function)
    define(f"v_{name}_f32", "f32 = f32", function, flushes=True)
    if name in ("rcp", "rsq", "log"):
        family(FLOATS[1:], f"v_{name}_clamp_T", "T = T", _bounded(function, by_zero=False))
    legacy = _bounded(function, by_zero=True) if name in ("rcp", "rsq") else function
    define(f"v_{name}_legacy_f32", "f32 = f32", legacy, flushes=True)
define("v_rcp_iflag_f32", "f32 = f32", np.reciprocal, flushes=True)
for name, function in TRANSCENDENTAL.items():
    define(f"v_{name}_bf16", "bf16 = bf16", _in_double(function))
family(("bf16", *FLOATS[:2]), "v_tanh_T", "T = T", _in_double(np.tanh))
family(("bf16", *FLOATS[:2]), "v_sin_T", "T = T", _in_double(_sine))
family(
    ("bf16", *FLOATS[:2]),
    "v_cos_T",
    "T = T",
    _in_double(lambda a: _sine(0.25 - abs(a - np.rint(a)))),
)


# Division. By width: the scale's power of two, and the exponent gap that counts as near overflow.
_DIVISION = {4: (64, 96), 8: (128, 768)}


def _extreme_lanes(denominator: Array, numerator: Array) -> Array:
    """Those that divide anything but two numbers far from zero and from overflow."""
    bound = 2.0 ** (np.finfo(numerator.dtype).maxexp // 3 - 1)
    below, above = abs(denominator), abs(numerator)
    moderate = (np.minimum(below, above) > 1 / bound) & (np.maximum(below, above) < bound)
    return np.flatnonzero(~moderate)


def _division_scale(value: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    """Scale one or both operands so that no step of the division meets a denormal.

    The mask says that only one was scaled, which `v_div_fmas` must undo.
    """
    result, mask = value * 1, np.zeros(len(value), bool)
    if len(lanes := _extreme_lanes(denominator, numerator)):
        result[lanes], mask[lanes] = _scale_extremes(
            value[lanes], denominator[lanes], numerator[lanes]
        )
    return result, mask


def _scale_extremes(value: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    limits = np.finfo(value.dtype)
    power, gap = _DIVISION[value.itemsize]
    huge_quotient = _exponent(numerator) - _exponent(denominator) >= gap
    tiny_quotient = abs(numerator / denominator) < limits.tiny
    huge_denominator = abs(denominator) > 1 / limits.tiny
    is_denominator = value == denominator
    cases = [
        (huge_quotient, power * is_denominator),
        (abs(denominator) < limits.tiny, power),
        (huge_denominator & tiny_quotient, -power * is_denominator),
        (huge_denominator, -power),
        (tiny_quotient, power * (value == numerator)),
        (_exponent(numerator) <= limits.nmant + 1, power),
    ]
    scale = np.zeros(len(value), np.int32)
    for condition, choice in reversed(cases):
        if np.count_nonzero(condition):
            np.copyto(scale, choice, where=condition)
    zero = (numerator == 0) | (denominator == 0)
    return np.where(zero, np.nan, np.ldexp(value, scale)), (huge_quotient | tiny_quotient) & ~zero


def _division_fma(a: Array, b: Array, quotient: Array, scaled: Array) -> Array:
    """A scaled quotient is far from 1, on the same side as the true one."""
    if not np.count_nonzero(scaled):
        return fma(a, b, quotient)
    power = _DIVISION[a.itemsize][0]
    return scaled_fma(a, b, quotient, np.where(abs(quotient) >= 1, power, -power) * scaled)


def _division_fixup(quotient: Array, denominator: Array, numerator: Array) -> Any:
    limits = np.finfo(quotient.dtype)
    plain = numerator / denominator
    if not len(_extreme_lanes(denominator, numerator)) and not np.isnan(quotient).any():
        return np.copysign(quotient, plain)
    special = (
        (numerator == 0) | (denominator == 0) | ~np.isfinite(numerator) | ~np.isfinite(denominator)
    )
    underflow = _exponent(numerator) - _exponent(denominator) < limits.minexp - limits.nmant - 1
    size = np.where(underflow, 0, np.where(np.isnan(quotient), np.inf, quotient))
    return np.where(special, plain, np.copysign(size, plain))


@cache
def _two_over_pi() -> int:
    """The first 1,200 bits after the point, from Machin's formula."""
    one = 1 << 1300

    def arctangent(inverse: int) -> int:
        return sum((-1) ** n * (one // inverse ** (2 * n + 1) // (2 * n + 1)) for n in range(290))

    return (2 * one << 1200) // (16 * arctangent(5) - 4 * arctangent(239))


def _two_over_pi_segment(a: Array, segment: Array) -> Any:
    exponent = _exponent(a)
    shift = (segment & 31).astype(np.int32) * 53 + np.maximum(exponent - 1077, 0)
    digits = [_two_over_pi() << skipped + 53 >> 1200 & (1 << 53) - 1 for skipped in shift.tolist()]
    return np.ldexp(np.array(digits, np.float64), 128 * (exponent >= 1968) - 53 - shift)


family(FLOATS[1:], "v_div_scale_T", "T mask = T T T", _division_scale)
for bits in (32, 64):  # the sources are never flushed
    define(f"v_div_fmas_f{bits}", f"f{bits} = raw{bits} raw{bits} raw{bits} vcc", _division_fma)
family(FLOATS, "v_div_fixup_T v_div_fixup_legacy_T", "T = T T T", _division_fixup)
define("v_trig_preop_f64", "f64 = f64 u32", _two_over_pi_segment)


# Cube maps: a value for each face, in the order +x, -x, +y, -y, +z, -z.
def _by_face(values: Function) -> Function:
    def choose(x: Array, y: Array, z: Array) -> Any:
        along_z = (abs(z) >= abs(x)) & (abs(z) >= abs(y))
        face = np.where(along_z, 4 + (z < 0), np.where(abs(y) >= abs(x), 2 + (y < 0), x < 0))
        return np.choose(face, values(x, y, z))

    return choose


CUBE: dict[str, Function] = {
    "id": lambda x, y, z: range(6),
    "sc": lambda x, y, z: (-z, z, x, x, x, -x),
    "tc": lambda x, y, z: (-y, -y, z, -z, -y, -y),
    "ma": lambda x, y, z: (2 * x, 2 * x, 2 * y, 2 * y, 2 * z, 2 * z),
}
for name, function in CUBE.items():
    define(f"v_cube{name}_f32", "f32 = f32 f32 f32", _by_face(function))
