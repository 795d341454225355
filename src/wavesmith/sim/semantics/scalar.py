"""The scalar unit's integer instructions, as functions of Python integers.

Sources arrive signed or unsigned as their kinds say, and results are cut to their width.
"""

import operator

from wavesmith.sim.semantics.table import Function, Table

SCALAR = Table()
define = SCALAR.define


def signed(value: int, bits: int) -> int:
    """The low bits of a value, read as two's complement."""
    sign = 1 << bits >> 1
    return (value & (1 << bits) - 1 ^ sign) - sign


def _with_carry(total: int) -> tuple[int, bool]:
    return total, not 0 <= total < 1 << 32


def _with_overflow(total: int) -> tuple[int, bool]:
    return total, total != signed(total, 32)


def _lowest_set_bit(value: int) -> int:
    return (value & -value).bit_length() - 1


def _quads_in_use(value: int) -> list[int]:
    return [quad for quad in range(16) if value >> 4 * quad & 15]


def _shift_and_add(amount: int) -> Function:
    return lambda a, b: _with_carry((a << amount) + b)


define("s_add_u32", "u32 scc = u32 u32", lambda a, b: _with_carry(a + b))
define("s_sub_u32", "u32 scc = u32 u32", lambda a, b: _with_carry(a - b))
define("s_addc_u32", "u32 scc = u32 u32 scc", lambda a, b, carry: _with_carry(a + b + carry))
define("s_subb_u32", "u32 scc = u32 u32 scc", lambda a, b, borrow: _with_carry(a - b - borrow))
define("s_add_i32", "i32 scc = i32 i32", lambda a, b: _with_overflow(a + b))
define("s_sub_i32", "i32 scc = i32 i32", lambda a, b: _with_overflow(a - b))
define("s_addk_i32", "i32 scc = i16 +i32", lambda a, b: _with_overflow(a + b))
define("s_add_nc_u64", "u64 = u64 u64", operator.add)
define("s_sub_nc_u64", "u64 = u64 u64", operator.sub)
define("s_mul_u64", "u64 = u64 u64", operator.mul)
define("s_mul_i32", "i32 = i32 i32", operator.mul)
define("s_mulk_i32", "i32 = i16 +i32", operator.mul)
define("s_abs_i32", "i32 nz = i32", abs)
define("s_absdiff_i32", "i32 nz = i32 i32", lambda a, b: abs(signed(a - b, 32)))
define("s_movk_i32 s_sext_i32_i16", "i32 = i16", int)
define("s_sext_i32_i8", "i32 = i8", int)
define("s_cmovk_i32", "i32 = i16 +i32 scc", lambda new, old, scc: new if scc else old)
define("s_pack_ll_b32_b16", "u32 = u32 u32", lambda a, b: a & 0xFFFF | b << 16)
define("s_pack_lh_b32_b16", "u32 = u32 u32", lambda a, b: a & 0xFFFF | b & 0xFFFF0000)
define("s_pack_hl_b32_b16", "u32 = u32 u32", lambda a, b: a >> 16 | b << 16)
define("s_pack_hh_b32_b16", "u32 = u32 u32", lambda a, b: a >> 16 | b & 0xFFFF0000)
define("s_bitreplicate_b64_b32", "u64 = u32", lambda a: 3 * int(f"{a:b}", 4))
for amount in range(1, 5):
    define(f"s_lshl{amount}_add_u32", "u32 scc = u32 u32", _shift_and_add(amount))

INTEGERS = ("u32", "i32")
SCALAR.family(INTEGERS, "s_mul_hi_T", "T = T T", lambda a, b: a * b >> 32)
SCALAR.family(INTEGERS, "s_min_T", "T scc = T T", lambda a, b: (min(a, b), a < b))
SCALAR.family(INTEGERS, "s_max_T", "T scc = T T", lambda a, b: (max(a, b), a > b))
for condition in ("eq", "lg", "lt", "le", "gt", "ge"):
    test = getattr(operator, condition.replace("lg", "ne"))
    SCALAR.family((*INTEGERS, "u64"), f"s_cmp_{condition}_T", "scc = T T", test)
    define(f"s_cmpk_{condition}_i32", "scc = i32 i16", test)
    define(f"s_cmpk_{condition}_u32", "scc = u32 u16", test)

LOGIC: dict[str, Function] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
}


def _define_logic(name: str, logic: Function, bits: int) -> None:
    word = f"u{bits}"
    changes_exec = f"{word} exec{bits} nz = {word} exec{bits}"
    define(f"s_{name}_b{bits}", f"{word} nz = {word} {word}", logic)
    define(f"s_{name}_saveexec_b{bits}", changes_exec, lambda a, old: (old, logic(a, old)))
    define(f"s_{name}_wrexec_b{bits}", changes_exec, lambda a, old: (logic(a, old),) * 2)


def _define_bit_operations(bits: int) -> None:
    last = bits - 1

    def row(name: str, signature: str, compute: Function) -> None:
        define(name.replace("N", str(bits)), signature.replace("N", str(bits)), compute)

    def field_width(control: int) -> int:
        return control >> 16 & 127

    def leading_zeros(value: int) -> int:
        return bits - value.bit_length() if value else -1

    row("s_mov_bN", "uN = uN", int)
    row("s_cmov_bN", "uN = uN +uN scc", lambda new, old, scc: new if scc else old)
    row("s_cselect_bN", "uN = uN uN scc", lambda a, b, scc: a if scc else b)
    row("s_not_bN", "uN nz = uN", operator.invert)
    row("s_lshl_bN", "uN nz = uN u32", lambda a, n: a << (n & last))
    row("s_lshr_bN", "uN nz = uN u32", lambda a, n: a >> (n & last))
    row("s_ashr_iN", "iN nz = iN u32", lambda a, n: a >> (n & last))
    row("s_bfm_bN", "uN = u32 u32", lambda width, n: (1 << (width & last)) - 1 << (n & last))
    row("s_bfe_uN", "uN nz = uN u32", lambda a, n: a >> (n & last) & (1 << field_width(n)) - 1)
    row("s_bfe_iN", "iN nz = iN u32", lambda a, n: signed(a >> (n & last), field_width(n)))
    row("s_brev_bN", "uN = uN", lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    row("s_bcnt0_i32_bN", "u32 nz = uN", lambda a: bits - a.bit_count())
    row("s_bcnt1_i32_bN", "u32 nz = uN", int.bit_count)
    row("s_ff0_i32_bN", "i32 = iN", lambda a: _lowest_set_bit(~a))
    row("s_ff1_i32_bN", "i32 = uN", _lowest_set_bit)
    row("s_flbit_i32_bN", "i32 = uN", leading_zeros)
    sign_bits = "s_flbit_i32" if bits == 32 else "s_flbit_i32_i64"
    row(sign_bits, "i32 = iN", lambda a: leading_zeros(max(a, ~a)))
    row("s_bitset0_bN", "uN = u32 +uN", lambda n, old: old & ~(1 << (n & last)))
    row("s_bitset1_bN", "uN = u32 +uN", lambda n, old: old | 1 << (n & last))
    row("s_bitcmp0_bN", "scc = uN u32", lambda a, n: ~a >> (n & last) & 1)
    row("s_bitcmp1_bN", "scc = uN u32", lambda a, n: a >> (n & last) & 1)
    row("s_wqm_bN", "uN nz = uN", lambda a: sum(15 << 4 * quad for quad in _quads_in_use(a)))
    row("s_quadmask_bN", "uN nz = uN", lambda a: sum(1 << quad for quad in _quads_in_use(a)))
    for name, logic in LOGIC.items():
        _define_logic(name, logic, bits)


_define_bit_operations(32)
_define_bit_operations(64)
