"""The selection rules for integers, in the language of rewrite/terms.py.

The largest pattern that matches wins; among equals, the first. A rule is left out on a processor
that lacks one of its instructions. The parts of a result are emitted in order, so one may take a
carry in scc from the one before.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import I1, I32, I64, Type
from wavesmith.lazy import partial
from wavesmith.machine.code import SCALAR, VECTOR
from wavesmith.rewrite.terms import (
    UNDEF,
    VARIABLE,
    Rule,
    Term,
    as_term,
    ashr,
    at_most,
    both,
    c,
    d,
    emit,
    hi,
    icmp,
    is_power,
    lo,
    log2,
    none,
    once,
    p,
    pair,
    same,
    select,
    sext,
    sext_in,
    signed,
    term,
    uniform,
    unsigned,
    x,
    y,
    z,
)
from wavesmith.target.features import Feature

RULES: list[list[Rule]] = [[], []]  # by bank
FIELDS: list[Rule] = []  # the bytes and halves that an SDWA source can read in place
BOOLEAN, PAIR, NUMBERS, ANY = (I1,), (I64,), (I32, I64), (I1, I32, I64)


def rule(
    rules: list[Rule],
    name: str,
    pattern: Term,
    result: Term,
    when: Term | None = None,
    types: tuple[Type, ...] = (I32,),
    needs: int = -1,
) -> None:
    rules.append(Rule(name, pattern, result, when, types, needs))


scalar, vector = partial(rule, RULES[SCALAR]), partial(rule, RULES[VECTOR])
wide_scalar, wide_vector = partial(scalar, types=PAIR), partial(vector, types=PAIR)


def bitwise(name: str, pattern: Term, result: Term, when: Term | None = None) -> None:
    """A vector rule that serves 64 bits too, one dword at a time."""
    vector(name, pattern, result, when)
    wide_vector(name, pattern, pair(_on_dword(result, 0), _on_dword(result, 1)), when)


def _on_dword(result: Term, index: int) -> Term:
    if result.op == VARIABLE and result is not p:
        return term(op.EXTRACT, result, imm=index)
    return result.on([_on_dword(arg, index) for arg in result.args])


def varying(variable: Term) -> Term:
    return none(uniform(variable))


# Logic. Lane masks are scalar registers, so divergent booleans use the scalar unit too.
for logic in (partial(scalar, types=ANY), partial(vector, types=BOOLEAN)):
    logic("not", ~x, emit("s_not_b{}", x))
    for name, inverse, plainly in (
        ("and", "nand", x & y),
        ("or", "nor", x | y),
        ("xor", "xnor", x ^ y),
    ):
        logic(name, plainly, emit(f"s_{name}_b{{}}", x, y))
        logic(inverse, ~once(plainly), emit(f"s_{inverse}_b{{}}", x, y))
    logic("andn2", x & ~y, emit("s_andn2_b{}", x, y))
    logic("orn2", x | ~y, emit("s_orn2_b{}", x, y))
    logic("xnor of not", x ^ once(~y), emit("s_xnor_b{}", x, y))
by_scc = emit("s_cselect_b{}", x, y, scc=p)
by_masks = emit("s_or_b{}", emit("s_and_b{}", x, p), emit("s_andn2_b{}", y, p))
scalar("select", select(p, x, y), by_scc, types=ANY)
vector("select masks by scc", select(p, x, y), by_scc, uniform(p), BOOLEAN)
vector("select masks", select(p, x, y), by_masks, types=BOOLEAN)

bitwise("not", ~x, emit("v_not_b32", x))
bitwise("and", x & y, emit("v_and_b32", x, y))
bitwise("or", x | y, emit("v_or_b32", x, y))
bitwise("xor", x ^ y, emit("v_xor_b32", x, y))
bitwise("or3", once(x | y) | z, emit("v_or3_b32", x, y, z))
bitwise("xor3", once(x ^ y) ^ z, emit("v_xor3_b32", x, y, z))
bitwise("and or", once(x & y) | z, emit("v_and_or_b32", x, y, z))
bitwise("andn2", x & once(~y), emit("v_bfi_b32", y, 0, x))
bitwise("orn2", x | once(~y), emit("v_bfi_b32", y, x, -1))
bitwise("xnor", ~once(x ^ y), emit("v_xnor_b32", x, y))
bitwise("mixed xnor", ~once(x ^ y), emit("v_xor_b32", emit("s_not_b32", x), y), uniform(x))
bitwise("xnor of not", x ^ once(~y), emit("v_xnor_b32", x, y))
bitwise("blend", once(~z & y) | once(z & x), emit("v_bfi_b32", z, x, y))
vector("fixed blend", once(x & c) | (y & d), emit("v_bfi_b32", c, x, y), same(c ^ d, ones(32)))
bitwise("xor blend", y ^ once(once(x ^ y) & z), emit("v_bfi_b32", z, x, y))
for name, pattern in (
    ("or", once(x & y) | once(once(x | y) & z)),
    ("xor", once(x & y) | once((x ^ y) & z)),
    ("sum", once(x & y) ^ once((x ^ y) & z)),
):
    bitwise(f"majority by {name}", pattern, emit("v_bfi_b32", emit("v_xor_b32", x, y), z, y))
bitwise("select", select(p, x, y), emit("v_cndmask_b32", y, x, p))

# An index that is extended, scaled and added to a pointer.
for name, index in (("i64_i32", sext(x)), ("u64_u32", pair(x, 0))):
    wide_vector(f"index {name}", index + z, emit(f"v_mad_{name}", x, 1, z), varying(x))
    scaled = emit(f"v_mad_{name}", x, term(op.SHL, 1, c), z)
    wide_vector(f"scaled index {name}", (index << c) + z, scaled, both(at_most(c, 6), varying(x)))

# Adding.
scalar("add", x + y, emit("s_add_i32", x, y))
scalar("sub", x - y, emit("s_sub_i32", x, y))
scalar("abs", term(op.SMAX, x, -x), emit("s_abs_i32", x))
for shift in range(1, 5):
    scalar(f"shift {shift} add", once(x << shift) + y, emit(f"s_lshl{shift}_add_u32", x, y))
wide_vector("add", x + y, emit("v_add_nc_u64", x, y))
wide_vector("sub", x - y, emit("v_sub_nc_u64", x, y))
wide_vector("add unshifted", x + y, emit("v_lshl_add_u64", x, 0, y))
wide_vector("shift add", once(x << c) + y, emit("v_lshl_add_u64", x, c, y), at_most(c, 4))
for name, carrying, opcode in (("add", "addc", op.ADD), ("sub", "subb", op.SUB)):
    total, with_boolean = term(opcode, x, y), term(opcode, x, once(select(p, 1, 0)))
    vector(name, total, emit(f"v_{name}_u32", x, y))
    vector(f"{name}, dropping the carry", total, emit(f"v_{name}_co_u32", x, y))
    vector(f"{name} boolean", with_boolean, emit(f"v_{carrying}_co_u32", x, 0, p))
    wide_scalar(name, total, emit(f"s_{name}_nc_u64", x, y))
    lower, upper = emit(f"s_{name}_u32", lo(x), lo(y)), emit(f"s_{carrying}_u32", hi(x), hi(y))
    wide_scalar(f"{name} halves", total, pair(lower, upper))
    lower = emit(f"v_{name}_co_u32", lo(x), lo(y))
    upper = emit(f"v_{carrying}_co_u32", hi(x), hi(y), term(op.RESULT, lower, imm=1))
    wide_vector(f"{name} halves", total, pair(lower, upper))

# Multiplying. The 24-bit forms run at full rate, the others at a quarter of it.
scalar("mul", x * y, emit("s_mul_i32", x, y))
for sign, narrow, high, whole in (
    ("u", both(unsigned(x, 24), unsigned(y, 24)), term(op.UMULHI, x, y), term(op.UMULWIDE, x, y)),
    ("i", both(signed(x, 24), signed(y, 24)), term(op.SMULHI, x, y), term(op.SMULWIDE, x, y)),
):
    scalar_high, vector_high = emit(f"s_mul_hi_{sign}32", x, y), emit(f"v_mul_hi_{sign}32", x, y)
    mad64 = f"v_mad_{sign}64_{sign}32"
    vector(f"mul {sign}24", x * y, emit(f"v_mul_{sign}32_{sign}24", x, y), narrow)
    vector(f"mad {sign}24", once(x * y) + z, emit(f"v_mad_{sign}32_{sign}24", x, y, z), narrow)
    vector(f"mulhi {sign}24", high, emit(f"v_mul_hi_{sign}32_{sign}24", x, y), narrow)
    vector(f"mulhi {sign}", high, vector_high)
    scalar(f"mulhi {sign}", high, scalar_high)
    scalar(f"mul wide {sign}", whole, pair(emit("s_mul_i32", x, y), scalar_high))
    vector(f"mul wide {sign}", whole, emit(mad64, x, y, 0))
    vector(f"mul halves {sign}", whole, pair(emit("v_mul_lo_u32", x, y), vector_high))
    wide_vector(f"mad wide {sign}", once(whole) + z, emit(mad64, x, y, z))
vector("mul", x * y, emit("v_mul_lo_u32", x, y))

# Two operations in one instruction.
vector(
    "add uniforms first",
    once(x + y) + z,
    emit("v_add_u32", emit("s_add_i32", x, z), y),
    both(uniform(x), uniform(z)),
    needs=~Feature.TWO_CONSTANT_BUS_READS,
)
vector("mad in a dword", once(x * y) + z, emit("v_mad_u32", x, y, z))
mad = lo(emit("v_mad_u64_u32", x, y, pair(z, UNDEF)))
vector("mad", once(x * y) + z, mad, varying(z), needs=Feature.FAST_MAD_U64)
vector("shift add", once(x << y) + z, emit("v_lshl_add_u32", x, y, z))
vector("add3", once(x + y) + z, emit("v_add3_u32", x, y, z))
vector("xor add", once(x ^ y) + z, emit("v_xad_u32", x, y, z))
vector("count add", once(term(op.CTPOP, x)) + y, emit("v_bcnt_u32_b32", x, y))
vector("add alike shifted", once(x << c) + once(y << c), emit("v_add_lshl_u32", x, y, c))
vector("add shift", once(x + y) << z, emit("v_add_lshl_u32", x, y, z))
vector("shift or", once(x << y) | z, emit("v_lshl_or_b32", x, y, z))

# Shifts and bit fields.
for name, kind, shifted in (
    ("lshl", "b", x << y),
    ("lshr", "b", x >> y),
    ("ashr", "i", ashr(x, y)),
):
    scalar(name, shifted, emit(f"s_{name}_{kind}{{}}", x, y), types=NUMBERS)
    vector(name, shifted, emit(f"v_{name}rev_{kind}{{}}", y, x), types=NUMBERS)
    wide_vector(f"{name} forwards", shifted, emit(f"v_{name}_{kind}64", x, y))
is_count, size = at_most(c, 31), log2(d + 1)
is_low = both(is_power(d + 1), both(at_most(1, size), at_most(size, 31)))
is_field = both(is_count, is_low)
scalar("field", once(x >> c) & d, emit("s_bfe_u32", x, c | size << 16), is_field)
vector("field", once(x >> y) & d, emit("v_bfe_u32", x, y, size), is_low)
vector("variable field", once(x >> y) & ~term(op.SHL, -1, z), emit("v_bfe_u32", x, y, z))
vector("low bits", x & once(~once(term(op.SHL, -1, z))), emit("v_bfe_u32", x, 0, z))
scalar("low mask", ~once(term(op.SHL, -1, x)), emit("s_bfm_b32", x, 0))
vector("signed bit", sext_in(once(x >> y), 1), emit("v_bfe_i32", x, y, 1))
for state, predicate in ((0, op.EQ), (1, op.NE)):
    tested = emit(f"s_bitcmp{state}_b32", x, log2(c))
    scalar(f"bit is {state}", icmp(predicate, once(x & c), 0), tested, is_power(c))
for bits in (8, 16):
    field, fits = sext_in(once(x >> c), bits), at_most(c, 32 - bits)
    vector(f"signed field {bits}", field, emit("v_bfe_i32", x, c, bits), fits)
    scalar(f"signed field {bits}", field, emit("s_bfe_i32", x, c | bits << 16), fits)
    scalar(f"extend i{bits}", sext_in(x, bits), emit(f"s_sext_i32_i{bits}", x))
    aligned = both(fits, none(c & (bits - 1)))
    for name, shifted, start, guard in (
        ("lshr", x >> c, c, aligned),
        ("ashr", ashr(x, c), c, aligned),
        ("low", x, as_term(0), None),
    ):
        for sign, field in (("u", shifted & ones(bits)), ("i", sext_in(shifted, bits))):
            extracted = emit(f"v_bfe_{sign}32", x, start, bits)
            FIELDS.append(Rule(f"{name} {sign}{bits}", field, extracted, guard, (I32,)))
    for sign, field in (("u", x >> 32 - bits), ("i", ashr(x, 32 - bits))):
        extracted = emit(f"v_bfe_{sign}32", x, 32 - bits, bits)
        FIELDS.append(Rule(f"top {sign}{bits}", field, extracted, None, (I32,)))
for bits in range(1, 32):
    vector(f"extend {bits}", sext_in(x, bits), emit("v_bfe_i32", x, 0, bits))
    scalar(f"extend {bits}", sext_in(x, bits), emit("s_bfe_i32", x, bits << 16))
funnel = term(op.FSHR, x, y, z)
vector("funnel", funnel, emit("v_alignbit_b32", x, y, z))
scalar("funnel", funnel, lo(emit("s_lshr_b64", pair(y, x), emit("s_and_b32", z, 31))))
scalar(
    "funnel by constant", term(op.FSHR, x, y, c), lo(emit("s_lshr_b64", pair(y, x), c)), is_count
)
vector("count", term(op.CTPOP, x), emit("v_bcnt_u32_b32", x, 0))
scalar("count", term(op.CTPOP, x), emit("s_bcnt1_i32_b32", x))
halves = once(term(op.CTPOP, lo(x))) + once(term(op.CTPOP, hi(x)))
scalar("count pair", halves, emit("s_bcnt1_i32_b64", pair(lo(x), hi(x))))
for opcode, on_vector, on_scalar in (
    (op.FFBH, "v_ffbh_u32", "s_flbit_i32_b32"),
    (op.FFBL, "v_ffbl_b32", "s_ff1_i32_b32"),
    (op.BITREVERSE, "v_bfrev_b32", "s_brev_b32"),
):
    vector(op.NAMES[opcode], term(opcode, x), emit(on_vector, x))
    scalar(op.NAMES[opcode], term(opcode, x), emit(on_scalar, x))

for name, sign, opcode in (
    ("min", "i", op.SMIN),
    ("max", "i", op.SMAX),
    ("min", "u", op.UMIN),
    ("max", "u", op.UMAX),
):
    two = term(opcode, x, y)
    scalar(f"{name} {sign}", two, emit(f"s_{name}_{sign}32", x, y))
    vector(f"{name} {sign}", two, emit(f"v_{name}_{sign}32", x, y))
    vector(f"{name}3 {sign}", term(opcode, once(two), z), emit(f"v_{name}3_{sign}32", x, y, z))

for sign, least, most, bias in (("i", op.SMIN, op.SMAX, 1 << 31), ("u", op.UMIN, op.UMAX, 0)):
    median, is_range = emit(f"v_med3_{sign}32", x, c, d), at_most(c ^ bias, d ^ bias)
    vector(f"clamp {sign}", term(least, once(term(most, x, c)), d), median, is_range)
    vector(f"clamp {sign} down", term(most, once(term(least, x, d)), c), median, is_range)

# Comparing. A scalar compare leaves its answer in scc.
for name, predicate in op.INTEGER_PREDICATES.items():
    test, compare = (
        f"{name[-2:]}_{'i' if predicate & op.SIGNED else 'u'}{{}}",
        icmp(predicate, x, y),
    )
    scalar(name, compare, emit(f"s_cmp_{test.replace('ne', 'lg')}", x, y), types=NUMBERS)
    vector(name, compare, emit(f"v_cmp_{test}", x, y), types=NUMBERS)
