"""The vector unit's integer and bitwise instructions, as functions of NumPy arrays."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from wavesmith.sim.semantics.table import Array, Function, Table, interleave

INTEGER = Table()
define, family = INTEGER.define, INTEGER.family
WORDS = ("u32", "i32")
HALVES = ("u16", "i16")
# As arrays, which NumPy takes in half the time that it needs for a Python integer.
_SHIFT_MASKS = {size: np.array(8 * size - 1, f"u{min(size, 4)}") for size in (2, 4, 8)}
_WORD_BITS = np.array(32, np.uint32)


def same(a: Array) -> Array:
    return a


def _wide(a: Array) -> Array:
    """Room for a product or a sum. Sources that `clamp` has widened stay as they are."""
    return a.astype(f"{a.dtype.kind}8") if a.itemsize < 8 else a


def _amount(value: Array, shift: Array) -> Array:
    """A shift uses only as many bits of its amount as the value's width needs."""
    amount: Array = shift & _SHIFT_MASKS[value.itemsize]
    return amount if amount.dtype == value.dtype else amount.astype(value.dtype)


def _left(value: Array, shift: Array) -> Any:
    return value << _amount(value, shift)


def _right(value: Array, shift: Array) -> Any:
    return value >> _amount(value, shift)


def _swapped(function: Function) -> Function:
    return lambda a, b, *rest: function(b, a, *rest)


def _add_with_carry(a: Array, b: Array, carry: Array | None = None) -> tuple[Array, Array]:
    total = a + b
    if carry is None:
        return total, total < a
    return total + carry, (total < a) | (total + carry < total)


def _subtract_with_borrow(a: Array, b: Array, borrow: Array | None = None) -> tuple[Array, Array]:
    if borrow is None:
        return a - b, a < b
    return a - b - borrow, (a < b) | ((a == b) & borrow)


def _mad(a: Array, b: Array, c: Array) -> Any:
    return a.astype(c.dtype, copy=False) * b + c


def _mad_unsigned(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    return _add_with_carry(_wide(a) * b, c)


def _mad_signed(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The second result is bit 64 of the exact sum: its true sign."""
    product = _wide(a) * b
    total = product + c
    return total, np.where((product < 0) == (c < 0), c < 0, total < 0)


def _median(a: Array, b: Array, c: Array) -> Any:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _chain(first: Function, second: Function) -> Function:
    return lambda a, b, c: second(first(a, b), c)


# Arithmetic
family(WORDS + HALVES, "v_add_T", "T = T T", operator.add, saturates=True)
family(WORDS + HALVES, "v_sub_T", "T = T T", operator.sub, saturates=True)
family(("u32", "u16"), "v_subrev_T", "T = T T", _swapped(operator.sub), saturates=True)
for first, chained, compute in (
    ("v_add_co_u32", "v_addc_co_u32", _add_with_carry),
    ("v_sub_co_u32", "v_subb_co_u32", _subtract_with_borrow),
    ("v_subrev_co_u32", "v_subbrev_co_u32", _swapped(_subtract_with_borrow)),
):
    define(first, "u32 mask = u32 u32", compute, saturates=True)
    define(chained, "u32 mask = u32 u32 mask", compute, saturates=True)
define("v_add3_u32", "u32 = u32 u32 u32", lambda a, b, c: a + b + c)
define("v_xad_u32", "u32 = u32 u32 u32", lambda a, b, c: (a ^ b) + c)
define("v_add_lshl_u32", "u32 = u32 u32 u32", lambda a, b, n: _left(a + b, n))
define("v_lshl_add_u32", "u32 = u32 u32 u32", lambda a, n, b: _left(a, n) + b)
# The hardware shifts by 0 to 4 only, and takes any other amount as 0.
define("v_lshl_add_u64", "u64 = u64 u32 u64", lambda a, n, b: (a << (n & 7) * (n & 7 < 5)) + b)
family(("u32", "i32", "u16"), "v_mul_lo_T", "T = T T", operator.mul)
family(WORDS, "v_mul_hi_T", "T = T T", lambda a, b: _wide(a) * b >> 32)
family(HALVES, "v_mad_T v_mad_legacy_T", "T = T T T", _mad, saturates=True)
for sign in "ui":
    word, short, half = f"{sign}32", f"{sign}24", f"{sign}16"
    define(f"v_mul_{word}_{short}", f"{word} = {short} {short}", operator.mul, saturates=True)
    define(f"v_mul_hi_{word}_{short}", f"{word} = {short} {short}", lambda a, b: _wide(a) * b >> 32)
    family((short, half), f"v_mad_{word}_T", f"{word} = T T {word}", _mad, saturates=True)
define("v_mad_u64_u32", "u64 mask = u32 u32 u64", _mad_unsigned, saturates=True)
define("v_mad_i64_i32", "i64 mask = i32 i32 i64", _mad_signed, saturates=True)

family(WORDS + HALVES, "v_min_T", "T = T T", np.minimum)
family(WORDS + HALVES, "v_max_T", "T = T T", np.maximum)
family(WORDS + HALVES, "v_min3_T", "T = T T T", _chain(np.minimum, np.minimum))
family(WORDS + HALVES, "v_max3_T", "T = T T T", _chain(np.maximum, np.maximum))
family(WORDS + HALVES, "v_med3_T", "T = T T T", _median)
family(WORDS, "v_minmax_T", "T = T T T", _chain(np.minimum, np.maximum))
family(WORDS, "v_maxmin_T", "T = T T T", _chain(np.maximum, np.minimum))


def _add_then(select: Function) -> Function:
    """The sum saturates, and `clamp` takes a negative result to zero."""

    def compute(a: Array, b: Array, c: Array, *, clamp: int) -> Any:
        limits = np.iinfo(a.dtype)
        result = select((_wide(a) + b).clip(limits.min, limits.max).astype(a.dtype), c)
        return np.maximum(result, 0) if clamp else result

    return compute


def _look_up(bits: int) -> Function:
    """Each of 16 nibbles picks an entry of a table, whose high part is the first source."""

    def compute(high: Array, low: Array, indices: Array) -> Any:
        parts = [each.view(np.uint8).reshape(len(indices), -1) for each in (low, high)]
        table = np.unpackbits(np.hstack(parts), axis=1, bitorder="little").reshape(-1, 16, bits)
        chosen = nibbles(indices.view(np.uint8)).reshape(-1, 16, 1).astype(np.intp)
        return np.packbits(np.take_along_axis(table, chosen, 1), bitorder="little").view(np.uint32)

    return compute


def _saturate_to_nibbles(a: Array) -> Any:
    small = (a.clip(-8, 7) if a.dtype.kind == "i" else a.clip(0, 15)).view(np.uint8) & 15
    return small[::2] | small[1::2] << 4


define("v_add_nc_u64", "u64 = u64 u64", operator.add, saturates=True)
define("v_sub_nc_u64", "u64 = u64 u64", operator.sub, saturates=True)
define("v_mul_u64", "u64 = u64 u64", operator.mul)
define("v_mad_u32", "u32 = u32 u32 u32", _mad)
for sign in "ui":
    define(
        f"v_mad_nc_{sign}64_{sign}32",
        f"{sign}64 = {sign}32 {sign}32 {sign}64",
        _mad,
        saturates=True,
    )
    define(f"v_sat_pk4_{sign}4_{sign}8", f"u8x2 = {sign}8x4", _saturate_to_nibbles)
for name, select in (("min", np.minimum), ("max", np.maximum)):
    family(("u64", "i64"), f"v_{name}_T", "T = T T", select)
    family(WORDS + HALVES, f"v_add_{name}_T", "T = T T T", _add_then(select), options=("clamp",))
define("v_perm_pk16_b4_u4", "u32x2 = u32 u32 u64", _look_up(4))
define("v_perm_pk16_b6_u4", "u32x3 = u32 u64 u64", _look_up(6))
define("v_perm_pk16_b8_u4", "u32x4 = u64 u64 u64", _look_up(8))
define(
    "v_permlane_idx_gen_b32",
    "u32 = u32 u32 lane",
    lambda n, size, lane: (n & 63 & size - 1 | lane & ~(size - 1)) << 2,
)

# Comparisons
CONDITIONS: dict[str, Function] = {
    "f": lambda a, b: np.zeros(len(a), bool),
    "t": lambda a, b: np.ones(len(a), bool),
    **{name: getattr(operator, name) for name in ("lt", "eq", "le", "gt", "ne", "ge")},
}
for condition, test in CONDITIONS.items():
    family((*WORDS, *HALVES, "u64", "i64"), f"v_cmp_{condition}_T", "mask = T T", test)


# Bits
def _low_bits(width: Array) -> Any:
    return (np.uint32(1) << (width & 31)) - 1


def _signed_field(value: Array, offset: Array, width: Array) -> Any:
    spare = 32 - (width & 31)
    extended = (_right(value, offset).view(np.uint32) << spare).view(np.int32) >> spare
    return np.where(spare == 32, 0, extended)


def _funnel(high: Array, low: Array, shift: Array) -> Any:
    amount = _amount(low, shift)
    return low >> amount | high << _WORD_BITS - amount  # NumPy shifts all 32 bits out


def _leading_zeros(a: Array) -> Array:
    return np.where(a == 0, -1, 32 - np.frexp(a)[1])


def _reverse_bits(a: Array) -> Array:
    reversed_bytes = np.packbits(np.unpackbits(a.view(np.uint8)), bitorder="little")
    return reversed_bytes.view(np.uint32).byteswap()


def _permute_bytes(high: Array, low: Array, selectors: Array) -> Array:
    """Selectors 0-7 pick a byte, 8-11 the sign of an odd byte, 12 gives zeros and the rest ones."""
    words = selectors.view(np.uint32)
    if not words.item(0) & 0xF8F8F8F8 and (words == words[0]).all():  # the same plain bytes in all
        sources = low.view(np.uint8), high.view(np.uint8)
        return interleave(*[sources[n >> 2][n & 3 :: 4] for n in selectors[:4].tolist()]).view("i1")
    choices = np.empty((len(low), 14), np.int8)
    choices[:, :8] = interleave(low, high).view(np.int8).reshape(-1, 8)
    choices[:, 8:12] = choices[:, 1:8:2] >> 7
    choices[:, 12:] = (0, -1)
    picks = np.minimum(selectors, 13).reshape(-1, 4) + np.arange(0, choices.size, 14)[:, None]
    return choices.take(picks.ravel())


def _truth_table(a: Array, b: Array, c: Array, *, bitop3: int) -> Any:
    rows = [
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        for row in range(8)
        if bitop3 >> row & 1
    ]
    return reduce(operator.or_, rows, np.zeros_like(a))


def _count_below(first_lane: int) -> Function:
    def count(mask: Array, addend: Array, lane: Array) -> Any:
        below = np.uint32(1) << np.maximum(lane, first_lane) - first_lane  # 0 from 32 bits up
        return np.bitwise_count(mask & below - 1) + addend

    return count


for bits in (16, 32, 64):
    word = f"u{bits}"
    define(f"v_mov_b{bits}", f"{word} = {word}", same)
    define(f"v_not_b{bits}", f"{word} = {word}", operator.invert)
    define(f"v_and_b{bits}", f"{word} = {word} {word}", operator.and_)
    define(f"v_or_b{bits}", f"{word} = {word} {word}", operator.or_)
    define(f"v_xor_b{bits}", f"{word} = {word} {word}", operator.xor)
    define(f"v_cndmask_b{bits}", f"{word} = {word} {word} mask", lambda a, b, m: np.where(m, b, a))
    define(f"v_bitop3_b{bits}", f"{word} = {word} {word} {word}", _truth_table, options=("bitop3",))
    amount = f"u{min(bits, 32)}"
    for name, value, shift in (
        ("lshl", word, _left),
        ("lshr", word, _right),
        ("ashr", f"i{bits}", _right),
    ):
        suffix = value.replace("u", "b")
        define(f"v_{name}_{suffix}", f"{value} = {value} {amount}", shift)
        define(f"v_{name}rev_{suffix}", f"{value} = {amount} {value}", _swapped(shift))
define("v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32", "u32 = u32", same)
define("v_xnor_b32", "u32 = u32 u32", lambda a, b: ~(a ^ b))
define("v_or3_b32", "u32 = u32 u32 u32", lambda a, b, c: a | b | c)
define("v_xor3_b32", "u32 = u32 u32 u32", lambda a, b, c: a ^ b ^ c)
define("v_and_or_b32", "u32 = u32 u32 u32", lambda a, b, c: a & b | c)
define("v_lshl_or_b32", "u32 = u32 u32 u32", lambda a, n, b: _left(a, n) | b)
define("v_bfi_b32", "u32 = u32 u32 u32", lambda mask, a, b: mask & a | ~mask & b)
define("v_bfm_b32", "u32 = u32 u32", lambda width, n: _left(_low_bits(width), n))
define("v_bfe_u32", "u32 = u32 u32 u32", lambda a, n, width: _right(a, n) & _low_bits(width))
define("v_bfe_i32", "i32 = i32 u32 u32", _signed_field)
define("v_alignbit_b32", "u32 = u32 u32 u32", _funnel)
define("v_alignbyte_b32", "u32 = u32 u32 u32", lambda a, b, n: _funnel(a, b, 8 * n))
define("v_perm_b32", "i8x4 = u32 u32 u8x4", _permute_bytes)
define("v_bfrev_b32", "u32 = u32", _reverse_bits)
define("v_bcnt_u32_b32", "u32 = u32 u32", lambda a, b: np.bitwise_count(a) + b)
define("v_ffbh_u32", "i32 = u32", _leading_zeros)
define("v_ffbh_i32", "i32 = i32", lambda a: _leading_zeros(np.maximum(a, ~a)))
define("v_ffbl_b32", "i32 = u32", lambda a: np.frexp(a & -a)[1] - 1)
define("v_mbcnt_lo_u32_b32", "u32 = u32 u32 lane", _count_below(0))
define("v_mbcnt_hi_u32_b32", "u32 = u32 u32 lane", _count_below(32))
define("v_prng_b32", "u32 = u32", lambda a: a << 1 ^ (a >> 31) * 197)
define("v_swap_b32", "u32 u32 = +u32 +u32", lambda a, b: (b, a))
define("v_swap_b16", "u16 u16 = +u16 +u16", lambda a, b: (b, a))


# Packed integers: sums of differences, and dot products
def _lane_sums(elements: Array, lanes: int) -> Any:
    return elements.reshape(lanes, -1).sum(axis=1)


def _differences(a: Array, b: Array, total: Array) -> Any:
    return _lane_sums(abs(a.astype(np.int64) - b), len(total)) + total


def _masked_differences(a: Array, reference: Array, total: Array) -> Any:
    return _differences(np.where(reference == 0, 0, a), reference, total)


def _sliding(differences: Function) -> Function:
    """Compare four reference bytes with each of the first four positions in eight bytes."""

    def slide(data: Array, reference: Array, totals: Array) -> Array:
        windows = [data.reshape(-1, 8)[:, n : n + 4].ravel() for n in range(4)]
        return interleave(*(differences(windows[n], reference, totals[n::4]) for n in range(4)))

    return slide


def nibbles(packed: Array) -> Array:
    """The 4-bit elements of bytes, signed if the bytes are."""
    return interleave(packed << 4 >> 4, packed >> 4)


def _dot(a: Array, b: Array, total: Array) -> Any:
    return _lane_sums(a.astype(np.int64) * b, len(total)) + total


def _dot_nibbles(a: Array, b: Array, total: Array) -> Any:
    return _dot(nibbles(a), nibbles(b), total)


def _as_bytes(dot: Function, dtype: type) -> Function:
    """`clamp` widens the sources, and nibbles must be taken from bytes."""
    return lambda a, b, total: dot(a.astype(dtype), b.astype(dtype), total)


def _either_sign(dot: Function) -> Function:
    """In the `iu` instructions a source's `neg` bit says that it is signed."""

    def signed_dot(a: Array, b: Array, total: Array, *, neg: int) -> Any:
        a_type, b_type = (np.int8 if neg >> source & 1 else np.uint8 for source in (0, 1))
        return dot(a.astype(a_type), b.astype(b_type), total)

    return signed_dot


define("v_sad_u8", "u32 = u8x4 u8x4 u32", _differences, saturates=True)
define("v_sad_u16", "u32 = u16x2 u16x2 u32", _differences, saturates=True)
define("v_sad_u32", "u32 = u32 u32 u32", _differences, saturates=True)
define("v_msad_u8", "u32 = u8x4 u8x4 u32", _masked_differences, saturates=True)
define("v_sad_hi_u8", "u32 = u8x4 u8x4 u32", lambda a, b, c: (_differences(a, b, 0 * c) << 16) + c)
define("v_qsad_pk_u16_u8", "u16x4 = u8x8 u8x4 u16x4", _sliding(_differences))
define("v_mqsad_pk_u16_u8", "u16x4 = u8x8 u8x4 u16x4", _sliding(_masked_differences))
define("v_mqsad_u32_u8", "u32x4 = u8x8 u8x4 u32x4", _sliding(_masked_differences))
define("v_lerp_u8", "u8x4 = u8x4 u8x4 u8x4", lambda a, b, c: _wide(a) + b + (c & 1) >> 1)
for name, word, packed, dot in (
    ("v_dot2_i32_i16", "i32", "i16x2", _dot),
    ("v_dot2_u32_u16", "u32", "u16x2", _dot),
    ("v_dot4_i32_i8", "i32", "i8x4", _dot),
    ("v_dot4_u32_u8", "u32", "u8x4", _dot),
    ("v_dot8_i32_i4", "i32", "i8x4", _as_bytes(_dot_nibbles, np.int8)),
    ("v_dot8_u32_u4", "u32", "u8x4", _as_bytes(_dot_nibbles, np.uint8)),
):
    define(name, f"{word} = {packed} {packed} {word}", dot, saturates=True)
    define(name.replace(f"_{word}", f"c_{word}"), f"{word} = {packed} {packed} +{word}", dot)
for name, dot in (("v_dot4_i32_iu8", _dot), ("v_dot8_i32_iu4", _dot_nibbles)):
    define(name, "i32 = u8x4 u8x4 i32", _either_sign(dot), saturates=True, options=("neg",))
define(
    "v_bitop2_b32",
    "u32 = u32 u32",
    lambda a, b, bitop3: _truth_table(a, b, 0 * a, bitop3=bitop3),
    options=("bitop3",),
)
