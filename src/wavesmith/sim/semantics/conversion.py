"""The vector unit's conversions between number formats, as functions of NumPy arrays."""

from typing import Any

import ml_dtypes
import numpy as np

from wavesmith.sim.semantics.floating import float_dot
from wavesmith.sim.semantics.integer import INTEGER, same
from wavesmith.sim.semantics.rounding import half_toward_zero, quieten
from wavesmith.sim.semantics.table import Array, Function, Table, float_limits, interleave, kind

CONVERSION = Table()
define, family = CONVERSION.define, CONVERSION.family
_HALVES = ("f16", "bf16")


def _saturating(result: str, prepare: Function = same) -> Function:
    """To an integer: toward zero, held to the type's range, and 0 for a NaN."""
    dtype = kind(result).dtype
    limits = np.iinfo(dtype)

    def convert(a: Array) -> Any:
        wide = prepare(a.astype(np.float64))
        held = np.minimum(np.maximum(wide, limits.min), limits.max)
        return np.where(np.isnan(wide), 0, held).astype(dtype)

    return convert


def _normalised(result: str) -> Function:
    """-1 to 1, or 0 to 1, spread over the integer type's range."""
    largest = np.iinfo(kind(result).dtype).max
    return _saturating(result, lambda a: np.rint(a.clip(-1, 1) * largest))


def _pair(convert: Function) -> Function:
    return lambda low, high: interleave(convert(low), convert(high))


def _byte(number: int) -> Function:
    return lambda a: a[number::4]


def _insert_byte(byte: Array, position: Any, old: Array) -> Any:
    return old & ~(np.uint32(0xFF) << 8 * position) | byte.astype(np.uint32) << 8 * position


def _pack_byte(a: Array, position: Array, old: Array) -> Any:
    return _insert_byte(_saturating("u8", np.rint)(a), position & 3, old)


def _shift_and_pack(result: str) -> Function:
    return lambda a, b, n: _pair(_saturating(result))(a >> (n & 31), b >> (n & 31))


for result, sources in (("f16", ["f32"]), ("f32", ["f16", "f64"]), ("f64", ["f32"])):
    family(sources, f"v_cvt_{result}_T", f"{result} = T", quieten, terms=lambda a: (a, 1, 0 * a))
for real, bits in (("f16", 16), ("f32", 32), ("f64", 32)):
    for integer in (f"u{bits}", f"i{bits}"):
        define(f"v_cvt_{real}_{integer}", f"{real} = {integer}", same, terms=lambda a: (a, 1, 0))
        define(f"v_cvt_{integer}_{real}", f"{integer} = {real}", _saturating(integer))
for number in range(4):
    define(f"v_cvt_f32_ubyte{number}", "f32 = u8x4", _byte(number))
for sign in "ui":
    word, half, byte = f"{sign}32", f"{sign}16", f"{sign}8"
    define(f"v_cvt_{word}_{half}", f"{word} = {half}", same)
    define(f"v_cvt_norm_{half}_f16", f"{half} = f16", _normalised(half))
    family(("f16", "f32"), f"v_cvt_pknorm_{half}_T", f"{half}x2 = T T", _pair(_normalised(half)))
    family((word, "f32"), f"v_cvt_pk_{half}_T", f"{half}x2 = T T", _pair(_saturating(half)))
    define(f"v_ashr_pk_{byte}_i32", f"{byte}x2 = i32 i32 u32", _shift_and_pack(byte))
define("v_cvt_flr_i32_f32", "i32 = f32", _saturating("i32", np.floor))
define("v_cvt_rpi_i32_f32", "i32 = f32", _saturating("i32", lambda a: np.floor(a + 0.5)))
define("v_cvt_off_f32_i4", "f32 = i32", lambda a: (a << 28 >> 28) / 16)
define("v_cvt_pkrtz_f16_f32", "f16x2 = f32 f32", _pair(half_toward_zero))
define("v_cvt_pk_f16_f32", "f16x2 = f32 f32", _pair(quieten))
define("v_cvt_pk_bf16_f32", "bf16x2 = f32 f32", interleave)
define("v_cvt_f32_bf16", "f32 = bf16", same)
define("v_pack_b32_f16", "f16x2 = f16 f16", interleave)
define("v_cvt_pk_u8_f32", "u32 = f32 u32 u32", _pack_byte)
define("v_cvt_pkaccum_u8_f32", "u32 = f32 u32 +u32", _pack_byte)
define("v_sat_pk_u8_i16", "u8x2 = i16x2", _saturating("u8"))

# 8-bit floats. CDNA3 has formats of its own, with no infinity or -0; later processors use OCP's.
_SMALL_FLOATS = {
    ("fp8", False): ml_dtypes.float8_e4m3fnuz,
    ("bf8", False): ml_dtypes.float8_e5m2fnuz,
    ("fp8", True): ml_dtypes.float8_e4m3fn,
    ("bf8", True): ml_dtypes.float8_e5m2,
}


def small_float(name: str, ocp: bool) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(_SMALL_FLOATS[name, ocp])
    return dtype


def _round_at_random(values: Array, noise: Array, dtype: np.dtype[Any]) -> Any:
    """Noise is added to the bits that will not fit, and then they are cut off."""
    limits, wide = float_limits(dtype), values.astype(np.float64)
    unit = np.ldexp(1.0, np.maximum(np.frexp(wide)[1] - 1, limits.minexp) - limits.nmant)
    return np.copysign(np.floor(abs(wide) / unit + noise / 2**32) * unit, wide)


def _noises(seed: Array, count: int) -> Array:
    """By lane: each element gets the random number after that of the one before."""
    found = [seed]
    while len(found) < count:
        found.append(INTEGER["v_prng_b32"].compute(found[-1]))
    return np.stack(found, axis=1)


def _define_small_float(name: str) -> None:
    def widen(a: Array, *, ocp: bool) -> Array:
        return a.view(small_float(name, ocp)).astype(np.float32)

    def narrow(a: Array, ocp: bool, finite: bool) -> Array:
        dtype = small_float(name, ocp)
        largest = float(float_limits(dtype).max)
        return (a.clip(-largest, largest) if finite else a).astype(dtype).view(np.uint8)

    def widen_byte(a: Array, *, ocp: bool, byte_sel: int) -> Array:
        return widen(a[byte_sel::4], ocp=ocp)

    def narrow_pair(low: Array, high: Array, *, ocp: bool, finite: bool) -> Array:
        return narrow(interleave(low, high), ocp, finite)

    def narrow_at_random(
        a: Array, noise: Array, old: Array, *, ocp: bool, finite: bool, byte_sel: int
    ) -> Any:
        rounded = _round_at_random(a, noise, small_float(name, ocp))
        return _insert_byte(narrow(rounded, ocp, finite), byte_sel, old)

    family(("f32", "f16"), f"v_cvt_T_{name}", "T = u8x4", widen_byte, options=("ocp", "byte_sel"))
    family(("f32", "f16"), f"v_cvt_pk_T_{name}", "Tx2 = u8x2", widen, options=("ocp",))
    define(f"v_cvt_pk_{name}_f16", "u8x2 = f16x2", narrow, options=("ocp", "finite"))
    define(f"v_cvt_pk_{name}_f32", "u8x2 = f32 f32", narrow_pair, options=("ocp", "finite"))
    options = ("ocp", "finite", "byte_sel")
    family(
        ("f32", "f16"), f"v_cvt_sr_{name}_T", "u32 = T u32 +u32", narrow_at_random, options=options
    )


def scale_factor(exponent: Array) -> Array:
    """The power of two that a byte stands for."""
    return np.where(exponent == 255, np.nan, np.ldexp(1.0, exponent.astype(int) - 127))


def _define_scaled(name: str, dtype: np.dtype[Any]) -> None:
    """Of a scale, only the exponent counts. Widening multiplies by it, and narrowing divides."""
    bits = float_limits(dtype).bits
    mask, largest = (1 << bits) - 1, float(float_limits(dtype).max)

    def element(a: Array, scale: Array, *, op_sel: int) -> Any:
        small = (a >> bits * op_sel & mask).astype(np.uint8).view(dtype)
        return small.astype(np.float64) * scale_factor(scale >> 23 & 255)

    def widen_pair(a: Array, scale: Array, *, op_sel: int) -> Array:
        first = 2 * op_sel % (32 // bits)
        return interleave(element(a, scale, op_sel=first), element(a, scale, op_sel=first + 1))

    def narrow_two(low: Array, high: Array, scale: Array, old: Array, **options: int) -> Any:
        pair = np.array([low, high], np.float64) / scale_factor(scale >> 23 & 255)
        pair = pair.clip(-largest, largest) if options["finite"] or bits == 4 else pair
        first, second = pair.astype(dtype).view(np.uint8).astype(np.uint32)
        shift = 2 * bits * (options["op_sel"] >> (2 if bits == 4 else 3))
        return old & ~(np.uint32(mask << bits | mask) << shift) | (first | second << bits) << shift

    def narrow_pair(pair: Array, scale: Array, old: Array, **options: int) -> Any:
        return narrow_two(pair[::2], pair[1::2], scale, old, **options)

    def narrow_at_random(a: Array, seed: Array, scale: Array, old: Array, **options: int) -> Any:
        """As many as fill a byte."""
        rows = _unscaled(a, scale)
        rows = _round_at_random(rows, _noises(seed, 8 // bits), dtype)
        rows = rows.clip(-largest, largest) if options["finite"] or bits == 4 else rows
        codes = rows.astype(dtype).view(np.uint8)
        byte = codes[:, 0] | codes[:, -1] << 8 - bits
        return _insert_byte(byte, options["op_sel"] >> 2, old)

    def one_half(a: Array, scale: Array, *, op_sel: int) -> Any:
        return element(a, scale, op_sel=op_sel & 3)

    stem, choice, both = "v_cvt_scalef32", ("op_sel",), ("op_sel", "finite")
    family(("f32", *_HALVES), f"{stem}_pk_T_{name}", "Tx2 = u32 u32", widen_pair, options=choice)
    family(_HALVES, f"{stem}_pk_{name}_T", "u32 = Tx2 u32 +u32", narrow_pair, options=both)
    define(f"{stem}_pk_{name}_f32", "u32 = f32 f32 u32 +u32", narrow_two, options=both)
    if bits == 8:
        define(f"{stem}_f32_{name}", "f32 = u32 u32", element, options=choice)
        define(f"{stem}_f16_{name}", "f16 = u32 u32", one_half, options=choice)
    names, source = (f"{stem}_sr_{name}_T", "T") if bits == 8 else (f"{stem}_sr_pk_{name}_T", "Tx2")
    family(("f32", *_HALVES), names, f"u32 = {source} u32 u32 +u32", narrow_at_random, options=both)


def _unscaled(values: Array, scale: Array) -> Any:
    """A row for each lane, divided by its scale."""
    rows = values.astype(np.float64).reshape(len(scale), -1)
    return rows / scale_factor(scale >> 23 & 255)[:, None]


def _shared_scales(scales: Array, bits: int, choice: int) -> Any:
    """Each lane's exponent, which is a byte of a lane in one half of the wave or the other."""
    lanes = np.arange(len(scales))
    upper: Any = lanes >> 4 & 1
    if bits < 8:  # each half has a scale, or for blocks of 16 one two bytes on
        half, byte = (
            choice & 1,
            (choice >> 1 & 1) + 2 * upper if choice & 4 else (choice & 2) + upper,
        )
    elif choice & 8:
        half, byte = choice & 1, (choice & 2) + upper
    else:
        half, byte = choice & 1, (choice & 2) + (choice >> 2 & 1)
    return scales[lanes & ~16 | 16 * half] >> (8 * byte) & 255


def _define_many(name: str, dtype: np.dtype[Any], count: int) -> None:
    """A lane has so many of them side by side. Below eight bits, what is too large saturates."""
    bits, largest = float_limits(dtype).bits, float(float_limits(dtype).max)

    def unpack(a: Array, exponents: Array) -> Any:
        digits = np.unpackbits(a.view(np.uint8), bitorder="little").reshape(-1, bits)
        small = np.packbits(digits, axis=1, bitorder="little").ravel().view(dtype)
        return small.astype(np.float64) * scale_factor(exponents).repeat(count)

    def pack(rows: Array, finite: bool) -> Any:
        rows = rows.clip(-largest, largest) if finite or bits < 8 else rows
        codes = rows.astype(dtype).view(np.uint8).reshape(-1, 1)
        digits = np.unpackbits(codes, axis=1, count=bits, bitorder="little")
        return np.packbits(digits, bitorder="little").view(np.uint32)

    def widen(a: Array, scale: Array) -> Any:
        return unpack(a, scale >> 23 & 255)

    def widen_shared(a: Array, scales: Array, *, scale_sel: int) -> Any:
        return unpack(a, _shared_scales(scales, bits, scale_sel))

    def narrow(a: Array, scale: Array, *, finite: bool) -> Any:
        return pack(_unscaled(a, scale), finite)

    def narrow_two(even: Array, odd: Array, scale: Array) -> Any:
        return narrow(interleave(even, odd), scale, finite=True)

    def narrow_at_random(a: Array, seed: Array, scale: Array, *, finite: bool) -> Any:
        noises = _noises(seed, count)
        if count < 32:  # each random number serves two elements
            noises = noises[:, : count // 2, None] >> np.array([0, 16], np.uint32) << 16
        return pack(_round_at_random(_unscaled(a, scale), noises.reshape(-1, count), dtype), finite)

    stem, wide, mode = "v_cvt_scalef32", ("f32", *_HALVES), ("finite",)
    small, large, pk = f"u32x{count * bits // 32}", f"Tx{count}", f"pk{count}"
    family(wide, f"{stem}_{pk}_{name}_T", f"{small} = {large} u32", narrow, options=mode)
    signature = f"{small} = {large} u32 u32"
    family(wide, f"{stem}_sr_{pk}_{name}_T", signature, narrow_at_random, options=mode)
    signature = f"{large} = {small} u32"
    if count == 32:
        family(wide, f"{stem}_pk32_T_{name}", signature, widen)
        define(f"{stem}_2xpk16_{name}_f32", "u32x6 = f32x16 f32x16 u32", narrow_two)
    else:
        family(wide, f"v_cvt_scale_{pk}_T_{name}", signature, widen_shared, options=("scale_sel",))


def _small_float_dot(a_name: str, b_name: str) -> Function:
    a_type, b_type = small_float(a_name, ocp=True), small_float(b_name, ocp=True)
    return lambda a, b, total: float_dot(a.view(a_type), b.view(b_type), total)


def _half_at_random(name: str) -> Function:
    return lambda a, noise: _round_at_random(a, noise, kind(name).dtype)


def _pair_at_random(name: str) -> Function:
    narrow = _half_at_random(name)
    return lambda a, b, noise: narrow(interleave(a, b), interleave(noise << 16, noise >> 16 << 16))


for name in _HALVES:
    define(f"v_cvt_sr_{name}_f32", f"{name} = f32 u32", _half_at_random(name))
    define(f"v_cvt_sr_pk_{name}_f32", f"{name}x2 = f32 f32 u32", _pair_at_random(name))
for count in (16, 32):
    _define_many("fp6", np.dtype(ml_dtypes.float6_e2m3fn), count)
    _define_many("bf6", np.dtype(ml_dtypes.float6_e3m2fn), count)
_define_many("fp4", np.dtype(ml_dtypes.float4_e2m1fn), 8)
_define_scaled("fp4", np.dtype(ml_dtypes.float4_e2m1fn))
for name in ("fp8", "bf8"):
    _define_small_float(name)
    _define_scaled(name, small_float(name, ocp=True))
    _define_many(name, small_float(name, ocp=True), 8)
    for other in ("fp8", "bf8"):
        define(f"v_dot4_f32_{name}_{other}", "f32 = u8x4 u8x4 f32", _small_float_dot(name, other))
