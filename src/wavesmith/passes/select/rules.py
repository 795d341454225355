"""The selection rules. terms.py explains the notation."""

from functools import partial

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import DOUBLE, FLOAT, FLOAT_PAIR, HALF, HALF_PAIR, I1, I64
from wavesmith.machine.code import SCALAR, VECTOR
from wavesmith.passes.select.terms import (
    BITWISE,
    LOGIC,
    RULES,
    anything,
    carry,
    computed,
    constant,
    emit,
    high,
    join,
    low,
    node,
    not_,
    once,
    plain,
    rule,
    same,
    signed,
    uniform,
    unsigned,
    variable,
    varying,
)
from wavesmith.target.features import Feature

__all__ = ["RULES"]

a, b, c, k, m = (variable(index) for index in range(5))
add, sub, mul = partial(node, op.ADD), partial(node, op.SUB), partial(node, op.MUL)
and_, or_, xor = partial(node, op.AND), partial(node, op.OR), partial(node, op.XOR)
shl, lshr, ashr = partial(node, op.SHL), partial(node, op.LSHR), partial(node, op.ASHR)
select, pack, fma = partial(node, op.SELECT), partial(node, op.PACK), partial(node, op.FMA)
scalar, vector = partial(rule, bank=SCALAR), partial(rule, bank=VECTOR)
wide_scalar, wide_vector = partial(scalar, types=(I64,)), partial(vector, types=(I64,))
bitwise = partial(vector, types=BITWISE, each_dword=True)

count = constant(k, lambda bits: bits < 32)
low_ones = constant(m, lambda bits: 0 < bits < 0xFFFFFFFF and bits & (bits + 1) == 0)

# Logic. Lane masks are scalar registers, so divergent booleans use the scalar unit too.
for bank, types in ((SCALAR, LOGIC), (VECTOR, (I1,))):
    logic = partial(rule, bank=bank, types=types)
    logic("not", not_(a), emit("s_not_b{}", a))
    for name, inverse, opcode in (
        ("and", "nand", op.AND),
        ("or", "nor", op.OR),
        ("xor", "xnor", op.XOR),
    ):
        logic(name, node(opcode, a, b), emit(f"s_{name}_b{{}}", a, b))
        logic(inverse, not_(once(node(opcode, a, b))), emit(f"s_{inverse}_b{{}}", a, b))
    logic("andn2", and_(a, not_(b)), emit("s_andn2_b{}", a, b))
    logic("orn2", or_(a, not_(b)), emit("s_orn2_b{}", a, b))
    logic("xnor of not", xor(a, once(not_(b))), emit("s_xnor_b{}", a, b))
vector(
    "select masks by scc", select(uniform(c), a, b), emit("s_cselect_b{}", a, b, scc=c), types=(I1,)
)
vector(
    "select masks",
    select(c, a, b),
    emit("s_or_b{}", emit("s_and_b{}", a, c), emit("s_andn2_b{}", b, c)),
    types=(I1,),
)

bitwise("not", not_(a), emit("v_not_b32", a))
bitwise("and", and_(a, b), emit("v_and_b32", a, b))
bitwise("or", or_(a, b), emit("v_or_b32", a, b))
bitwise("xor", xor(a, b), emit("v_xor_b32", a, b))
bitwise("or3", or_(once(or_(a, b)), c), emit("v_or3_b32", a, b, c))
bitwise("xor3", xor(once(xor(a, b)), c), emit("v_xor3_b32", a, b, c))
bitwise("and or", or_(once(and_(a, b)), c), emit("v_and_or_b32", a, b, c))
bitwise("andn2", and_(a, once(not_(b))), emit("v_bfi_b32", b, 0, a))
bitwise("orn2", or_(a, once(not_(b))), emit("v_bfi_b32", b, a, -1))
bitwise("xnor", not_(once(xor(plain(a), b))), emit("v_xnor_b32", a, b))
bitwise("mixed xnor", not_(once(xor(uniform(a), b))), emit("v_xor_b32", emit("s_not_b32", a), b))
bitwise("xnor of not", xor(a, once(not_(b))), emit("v_xnor_b32", a, b))
bitwise("blend", or_(once(and_(not_(c), b)), once(and_(same(c), a))), emit("v_bfi_b32", c, a, b))
bitwise("xor blend", xor(b, once(and_(once(xor(a, same(b))), c))), emit("v_bfi_b32", c, a, b))
bitwise("select", select(c, a, b), emit("v_cndmask_b32", b, a, c))
scalar("select", select(c, a, b), emit("s_cselect_b{}", a, b, scc=c), types=LOGIC)

# Adding.
scalar("add", add(a, b), emit("s_add_i32", a, b))
scalar("sub", sub(a, b), emit("s_sub_i32", a, b))
scalar("abs", node(op.SMAX, a, sub(0, same(a))), emit("s_abs_i32", a))
for shift in range(1, 5):
    scalar(f"shift {shift} add", add(once(shl(a, shift)), b), emit(f"s_lshl{shift}_add_u32", a, b))
wide_vector("add", add(a, b), emit("v_lshl_add_u64", a, 0, b))
wide_vector(
    "shift add",
    add(once(shl(a, constant(k, lambda bits: bits <= 4))), b),
    emit("v_lshl_add_u64", a, k, b),
)
for name, carrying, opcode in (("add", "addc", op.ADD), ("sub", "subb", op.SUB)):
    vector(name, node(opcode, a, b), emit(f"v_{name}_u32", a, b))
    vector(f"{name}, dropping the carry", node(opcode, a, b), emit(f"v_{name}_co_u32", a, b))
    vector(
        f"{name} boolean",
        node(opcode, a, once(select(c, 1, 0))),
        emit(f"v_{carrying}_co_u32", a, 0, c),
    )
    wide_scalar(name, node(opcode, a, b), emit(f"s_{name}_u64", a, b))
    wide_scalar(
        f"{name} halves",
        node(opcode, a, b),
        join(emit(f"s_{name}_u32", low(a), low(b)), emit(f"s_{carrying}_u32", high(a), high(b))),
    )
    lower = emit(f"v_{name}_co_u32", low(a), low(b))
    wide_vector(
        f"{name} halves",
        node(opcode, a, b),
        join(lower, emit(f"v_{carrying}_co_u32", high(a), high(b), carry(lower))),
    )

# Multiplying. The 24-bit forms run at full rate, the others at a quarter of it.
scalar("mul", mul(a, b), emit("s_mul_i32", a, b))
for sign, fits, upper_half, whole in (
    ("u", unsigned, op.UMULHI, op.UMULWIDE),
    ("i", signed, op.SMULHI, op.SMULWIDE),
):
    a24, b24 = fits(a, 24), fits(b, 24)
    low24, high24 = f"v_mul_{sign}32_{sign}24", f"v_mul_hi_{sign}32_{sign}24"
    scalar_high, vector_high = emit(f"s_mul_hi_{sign}32", a, b), emit(f"v_mul_hi_{sign}32", a, b)
    mad64 = f"v_mad_{sign}64_{sign}32"
    vector(f"mul {sign}24", mul(a24, b24), emit(low24, a, b))
    vector(f"mad {sign}24", add(once(mul(a24, b24)), c), emit(f"v_mad_{sign}32_{sign}24", a, b, c))
    vector(f"mulhi {sign}24", node(upper_half, a24, b24), emit(high24, a, b))
    vector(f"mulhi {sign}", node(upper_half, a, b), vector_high)
    scalar(f"mulhi {sign}", node(upper_half, a, b), scalar_high)
    wide_scalar(f"mul wide {sign}", node(whole, a, b), join(emit("s_mul_i32", a, b), scalar_high))
    wide_vector(f"mul wide {sign}", node(whole, a, b), emit(mad64, a, b, 0))
    wide_vector(
        f"mul halves {sign}", node(whole, a, b), join(emit("v_mul_lo_u32", a, b), vector_high)
    )
    wide_vector(f"mad wide {sign}", add(once(node(whole, a, b)), c), emit(mad64, a, b, c))
# An index that is extended, scaled and added to a pointer.
extended = node(op.CONCAT, varying(a), ashr(same(a), 31))
scale = constant(k, lambda bits: bits <= 6)
for name, index in (("i64_i32", extended), ("u64_u32", node(op.CONCAT, varying(a), 0))):
    wide_vector(f"index {name}", add(index, c), emit(f"v_mad_{name}", a, 1, c))
    wide_vector(
        f"scaled index {name}",
        add(shl(index, scale), c),
        emit(f"v_mad_{name}", a, computed((1).__lshift__, k), c),
    )
vector("mul", mul(a, b), emit("v_mul_lo_u32", a, b))
vector(
    "mad",
    add(once(mul(a, b)), varying(c)),
    low(emit("v_mad_u64_u32", a, b, join(c, anything()))),
    needs=Feature.FAST_MAD_U64,
)
vector("shift add", add(once(shl(a, b)), c), emit("v_lshl_add_u32", a, b, c))
vector("add3", add(once(add(a, b)), c), emit("v_add3_u32", a, b, c))
vector(
    "add uniforms first",
    add(once(add(uniform(a), b)), uniform(c)),
    emit("v_add_u32", emit("s_add_i32", a, c), b),
    needs=~Feature.TWO_CONSTANT_BUS_READS,
)
vector("xor add", add(once(xor(a, b)), c), emit("v_xad_u32", a, b, c))
vector("count add", add(once(node(op.CTPOP, a)), b), emit("v_bcnt_u32_b32", a, b))
vector("add shift", shl(once(add(a, b)), c), emit("v_add_lshl_u32", a, b, c))
vector("shift or", or_(once(shl(a, b)), c), emit("v_lshl_or_b32", a, b, c))

# Shifts and bit fields.
for name, kind, opcode in (("lshl", "b", op.SHL), ("lshr", "b", op.LSHR), ("ashr", "i", op.ASHR)):
    scalar(name, node(opcode, a, b), emit(f"s_{name}_{kind}{{}}", a, b), types=BITWISE)
    vector(name, node(opcode, a, b), emit(f"v_{name}rev_{kind}{{}}", b, a), types=BITWISE)
    wide_vector(f"{name} forwards", node(opcode, a, b), emit(f"v_{name}_{kind}64", a, b))
field = and_(once(lshr(a, count)), low_ones)
vector("field", field, emit("v_bfe_u32", a, k, computed(int.bit_length, m)))
scalar("field", field, emit("s_bfe_u32", a, computed(lambda k, m: k | m.bit_length() << 16, k, m)))
for width in range(1, 32):
    extend = partial(node, op.SEXT_IN, imm=width)
    vector(f"extend {width}", extend(a), emit("v_bfe_i32", a, 0, width))
    scalar(f"extend {width}", extend(a), emit("s_bfe_i32", a, width << 16))
for width in (8, 16):
    inner = once(lshr(a, constant(k, (32 - width).__ge__)))
    field = node(op.SEXT_IN, inner, imm=width)
    vector(f"signed field {width}", field, emit("v_bfe_i32", a, k, width))
    scalar(f"signed field {width}", field, emit("s_bfe_i32", a, computed((width << 16).__or__, k)))
    scalar(
        f"extend i{width}", node(op.SEXT_IN, plain(a), imm=width), emit(f"s_sext_i32_i{width}", a)
    )
vector("funnel", node(op.FSHR, a, b, c), emit("v_alignbit_b32", a, b, c))
scalar(
    "funnel", node(op.FSHR, a, b, c), low(emit("s_lshr_b64", join(b, a), emit("s_and_b32", c, 31)))
)
scalar("funnel by a constant", node(op.FSHR, a, b, count), low(emit("s_lshr_b64", join(b, a), k)))
vector("count", node(op.CTPOP, a), emit("v_bcnt_u32_b32", a, 0))
scalar("count", node(op.CTPOP, a), emit("s_bcnt1_i32_b32", a))
for opcode, on_vector, on_scalar in (
    (op.FFBH, "v_ffbh_u32", "s_flbit_i32_b32"),
    (op.FFBL, "v_ffbl_b32", "s_ff1_i32_b32"),
    (op.BITREVERSE, "v_bfrev_b32", "s_brev_b32"),
):
    vector(op.NAMES[opcode], node(opcode, a), emit(on_vector, a))
    scalar(op.NAMES[opcode], node(opcode, a), emit(on_scalar, a))

# Pairs of 16 bits. To v_perm_b32, bytes 0 to 3 are its second source's, and 4 to 7 its first's.
for name, first, second, selector in (
    ("ll", a, b, 0x05040100),
    ("lh", a, lshr(b, 16), 0x07060100),
    ("hl", lshr(a, 16), b, 0x05040302),
    ("hh", lshr(a, 16), lshr(b, 16), 0x07060302),
):
    vector(f"pack {name}", pack(first, second), emit("v_perm_b32", b, a, selector))
    scalar(f"pack {name}", pack(first, second), emit(f"s_pack_{name}_b32_b16", a, b))
vector("pack clean", pack(unsigned(a, 16), b), emit("v_lshl_or_b32", b, 16, a))
vector("pack by shifts", pack(a, b), emit("v_alignbit_b32", b, emit("v_lshlrev_b32", 16, a), 16))
scalar(
    "pack by shifts",
    pack(a, b),
    emit("s_or_b32", emit("s_and_b32", a, 0xFFFF), emit("s_lshl_b32", b, 16)),
)

for name, sign, opcode in (
    ("min", "i", op.SMIN),
    ("max", "i", op.SMAX),
    ("min", "u", op.UMIN),
    ("max", "u", op.UMAX),
):
    scalar(f"{name} {sign}", node(opcode, a, b), emit(f"s_{name}_{sign}32", a, b))
    vector(f"{name} {sign}", node(opcode, a, b), emit(f"v_{name}_{sign}32", a, b))
    three = node(opcode, once(node(opcode, a, b)), c)
    vector(f"{name}3 {sign}", three, emit(f"v_{name}3_{sign}32", a, b, c))

# Comparing. A scalar compare leaves its answer in scc.
for predicate, name in (
    (op.EQ, "eq"),
    (op.NE, "ne"),
    (op.UGT, "gt"),
    (op.UGE, "ge"),
    (op.ULT, "lt"),
    (op.ULE, "le"),
):
    for sign, bit in (("u", 0),) if name in ("eq", "ne") else (("u", 0), ("i", op.SIGNED)):
        compare = node(op.ICMP, a, b, imm=predicate | bit)
        scalar_name = f"s_cmp_{name.replace('ne', 'lg')}_{sign}{{}}"
        scalar(f"compare {name} {sign}", compare, emit(scalar_name, a, b), types=BITWISE)
        vector(
            f"compare {name} {sign}", compare, emit(f"v_cmp_{name}_{sign}{{}}", a, b), types=BITWISE
        )
FLOATS = (HALF, FLOAT, DOUBLE)
_FLOAT_TESTS = "eq gt ge lt le lg o u nlg nle nlt nge ngt neq"
for predicate, name in enumerate(_FLOAT_TESTS.split(), start=1):
    compare = node(op.FCMP, a, b, imm=predicate)
    vector(f"compare {name}", compare, emit(f"v_cmp_{name}_f{{}}", a, b), types=FLOATS)

# Floats. Signs and magnitudes are normally source modifiers; these rules serve other uses.
for type, sign_bit in ((HALF, 0x8000), (FLOAT, 0x80000000), (HALF_PAIR, 0x80008000)):
    for bank, unit in ((SCALAR, "s"), (VECTOR, "v")):
        on_bits = partial(rule, bank=bank, types=(type,))
        on_bits("negate", node(op.FNEG, a), emit(f"{unit}_xor_b32", sign_bit, a))
        on_bits("magnitude", node(op.FABS, a), emit(f"{unit}_and_b32", ~sign_bit, a))
for bank, unit in ((SCALAR, "s"), (VECTOR, "v")):
    for name, opcode, stem, bits in (
        ("negate", op.FNEG, "xor", 1 << 31),
        ("magnitude", op.FABS, "and", ~(1 << 31)),
    ):
        lower, upper = (emit(f"{unit}_{stem}_b32", bits, half(a)) for half in (low, high))
        rule(name, node(opcode, a), join(low(a), upper), bank, (DOUBLE,))
        rule(name, node(opcode, a), join(lower, upper), bank, (FLOAT_PAIR,))
for name, opcode in (("add", op.FADD), ("mul", op.FMUL), ("min", op.FMIN), ("max", op.FMAX)):
    vector(f"f{name}", node(opcode, a, b), emit(f"v_{name}_f{{}}", a, b), types=FLOATS)
    vector(
        f"f{name} pair",
        node(opcode, a, b),
        emit(f"v_pk_{name}_f{{}}", a, b),
        types=(HALF_PAIR, FLOAT_PAIR),
    )
for name, opcode in (("min", op.FMIN), ("max", op.FMAX)):
    three = node(opcode, once(node(opcode, a, b)), c)
    vector(f"f{name}3", three, emit(f"v_{name}3_f{{}}", a, b, c), types=(HALF, FLOAT))
vector("fsub", node(op.FSUB, a, b), emit("v_sub_f{}", a, b), types=(HALF, FLOAT))
vector("fsub", node(op.FSUB, a, b), emit("v_add_f64", a, b, neg=2), types=(DOUBLE,))
vector(
    "fsub pair",
    node(op.FSUB, a, b),
    emit("v_pk_add_f{}", a, b, neg=2, neg_hi=2),
    types=(HALF_PAIR, FLOAT_PAIR),
)
vector("fma", fma(a, b, c), emit("v_fma_f{}", a, b, c), types=FLOATS)
vector("fma pair", fma(a, b, c), emit("v_pk_fma_f{}", a, b, c), types=(HALF_PAIR, FLOAT_PAIR))
# Zero and the signed powers of two from 0.5 to 4 are inline constants, and need no literal.
literal = constant(
    k, lambda bits: bits != 0 and (bits & 0x7FFFFF != 0 or not 126 <= bits >> 23 & 255 <= 129)
)
vector(
    "fma literal addend",
    fma(plain(a), plain(b), literal),
    emit("v_fmaak_f32", a, b, k),
    types=(FLOAT,),
)
vector(
    "fma literal factor",
    fma(plain(a), literal, plain(c)),
    emit("v_fmamk_f32", a, k, c),
    types=(FLOAT,),
)
