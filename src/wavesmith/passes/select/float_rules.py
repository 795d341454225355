"""The selection rules for floats and for pairs of 16 bits. rules.py says how rules are chosen."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import DOUBLE, FLOAT, FLOAT_PAIR, HALF, HALF_PAIR
from wavesmith.lazy import partial
from wavesmith.machine.code import SCALAR, VECTOR
from wavesmith.passes.select.rules import rule
from wavesmith.rewrite.terms import (
    Rule,
    Term,
    at_most,
    both,
    c,
    d,
    emit,
    hi,
    lo,
    made_by,
    none,
    once,
    pack,
    pair,
    term,
    unsigned,
    x,
    y,
    z,
)

FLOAT_RULES: list[list[Rule]] = [[], []]  # by bank
FLOATS, FLOAT_PAIRS = (HALF, FLOAT, DOUBLE), (HALF_PAIR, FLOAT_PAIR)
scalar, vector = partial(rule, FLOAT_RULES[SCALAR]), partial(rule, FLOAT_RULES[VECTOR])


def plain(variable: Term) -> Term:
    """It needs no source modifier."""
    return none(made_by(variable, op.FNEG) | made_by(variable, op.FABS))


# Pairs of 16 bits. To v_perm_b32, bytes 0 to 3 are its second source's, and 4 to 7 its first's.
vector("pack clean", pack(x, y), emit("v_lshl_or_b32", y, 16, x), unsigned(x, 16))
for name, packed, selector in (
    ("ll", pack(x, y), 0x05040100),
    ("lh", pack(x, y >> 16), 0x07060100),
    ("hl", pack(x >> 16, y), 0x05040302),
    ("hh", pack(x >> 16, y >> 16), 0x07060302),
):
    vector(f"pack {name}", packed, emit("v_perm_b32", y, x, selector))
    scalar(f"pack {name}", packed, emit(f"s_pack_{name}_b32_b16", x, y))
vector("pack by shifts", pack(x, y), emit("v_alignbit_b32", y, emit("v_lshlrev_b32", 16, x), 16))
lower, upper = emit("s_and_b32", x, 0xFFFF), emit("s_lshl_b32", y, 16)
scalar("pack by shifts", pack(x, y), emit("s_or_b32", lower, upper))

# Comparing.
_FLOAT_TESTS = "eq gt ge lt le lg o u nlg nle nlt nge ngt neq"
for predicate, name in enumerate(_FLOAT_TESTS.split(), start=1):
    compare = term(op.FCMP, x, y, imm=predicate)
    vector(f"compare {name}", compare, emit(f"v_cmp_{name}_f{{}}", x, y), types=FLOATS)

# Floats. Signs and magnitudes are normally source modifiers; these rules serve other uses.
for bank, unit in ((SCALAR, "s"), (VECTOR, "v")):
    for name, signing, stem, flip in (
        ("negate", term(op.FNEG, x), f"{unit}_xor_b32", 0),
        ("magnitude", term(op.FABS, x), f"{unit}_and_b32", -1),
    ):
        for type, signs in ((HALF, 0x8000), (FLOAT, 1 << 31), (HALF_PAIR, 0x80008000)):
            rule(FLOAT_RULES[bank], name, signing, emit(stem, signs ^ flip, x), types=(type,))
        lower, upper = emit(stem, 1 << 31 ^ flip, lo(x)), emit(stem, 1 << 31 ^ flip, hi(x))
        rule(FLOAT_RULES[bank], name, signing, pair(lo(x), upper), types=(DOUBLE,))
        rule(FLOAT_RULES[bank], name, signing, pair(lower, upper), types=(FLOAT_PAIR,))
for name, opcode in (("add", op.FADD), ("mul", op.FMUL), ("min", op.FMIN), ("max", op.FMAX)):
    two = term(opcode, x, y)
    vector(f"f{name}", two, emit(f"v_{name}_f{{}}", x, y), types=FLOATS)
    vector(f"f{name} pair", two, emit(f"v_pk_{name}_f{{}}", x, y), types=FLOAT_PAIRS)
    if opcode in (op.FMIN, op.FMAX):
        three = term(opcode, once(two), z)
        vector(f"f{name}3", three, emit(f"v_{name}3_f{{}}", x, y, z), types=(HALF, FLOAT))
for name, first, second in (("maxmin", op.FMAX, op.FMIN), ("minmax", op.FMIN, op.FMAX)):
    mixed = term(second, once(term(first, x, y)), z)
    vector(f"f{name}", mixed, emit(f"v_{name}_f{{}}", x, y, z), types=(HALF, FLOAT))
# The median with a NaN is the minimum of all three, so only this order of the bounds is the same.
# It takes the two zeros as equal, so the upper bound must be positive in every denormal mode.
clamped = term(op.FMIN, once(term(op.FMAX, x, c)), d)
is_below = at_most(c, d) | both(at_most(1 << 31, c), at_most(c, 0xFF800000))
is_range = both(both(at_most(0x800000, d), at_most(d, 0x7F800000)), is_below)
vector("clamp", clamped, emit("v_med3_f32", x, c, d), is_range, (FLOAT,))
difference, fma = term(op.FSUB, x, y), term(op.FMA, x, y, z)
vector("fsub", difference, emit("v_sub_f{}", x, y), types=(HALF, FLOAT))
vector("fsub", difference, emit("v_add_f64", x, y, neg=2), types=(DOUBLE,))
vector("fsub pair", difference, emit("v_pk_add_f{}", x, y, neg=2, neg_hi=2), types=FLOAT_PAIRS)
vector("fma", fma, emit("v_fma_f{}", x, y, z), types=FLOATS)
vector("fma pair", fma, emit("v_pk_fma_f{}", x, y, z), types=FLOAT_PAIRS)
# Zero and the signed powers of two from 0.5 to 4 are inline constants, and need no literal.
exponent = c >> 23 & 255
is_inline = none(c) | both(none(c & 0x7FFFFF), at_most(126, exponent) & at_most(exponent, 129))
guard = both(none(is_inline), both(plain(x), plain(y)))
vector("fma literal addend", term(op.FMA, x, y, c), emit("v_fmaak_f32", x, y, c), guard, (FLOAT,))
vector("fma literal factor", term(op.FMA, x, c, y), emit("v_fmamk_f32", x, c, y), guard, (FLOAT,))
