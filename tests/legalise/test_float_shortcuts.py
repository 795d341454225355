"""The shorter code for common uses of floats: that it is chosen, and gives the same bits."""

import random
import re

import ml_dtypes
import numpy as np
import pytest
from lowering_support import compile_expressions, evaluate

import wavesmith

FLUSH = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
PAIR = "<2 x float>"
EDGES = [
    0, 1, 0x7FFF, 0x8000, 0x8001, 0x18000, 0x7FFFFF, 0x800000, 0x3F800000, 0x3F808000, 0x3F818000,
    0x33000000, 0x387FE000, 0x477FF000, 0x7F7F7FFF, 0x7F7F8000, 0x7F7FFFFF, 0x7F800000, 0x7F800001,
    0x7FBFFFFF, 0x7FC00000, 0x7FFF8000, 0x7FFFFFFF,
]  # fmt: skip


def singles(seed, count):
    generator = np.random.default_rng(seed)
    edges = [bits | sign for bits in EDGES for sign in (0, 1 << 31)]
    some = np.concatenate([np.repeat(edges, 4), generator.integers(0, 2**32, count)])
    return generator.permutation(some).astype(np.uint32).view(np.float32)


def rows_of(*operands):
    """Each operand is a list of columns, the elements of a vector."""
    wholes = [np.stack(columns, axis=1) for columns in operands]
    return [
        [int.from_bytes(n.tobytes(), "little") for n in row] for row in zip(*wholes, strict=True)
    ]


def elements(column, dtype, count):
    size = np.dtype(dtype).itemsize * count
    return np.frombuffer(b"".join(n.to_bytes(size, "little") for n in column), dtype).reshape(
        -1, count
    )


def assert_same(got, wanted):
    """Any NaN is as good as another, but zeros have signs."""
    got, wanted = got.astype(np.float32), wanted.astype(np.float32)
    np.testing.assert_array_equal(got, wanted)
    assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(wanted)].all()


def opcodes(mcpu, types, expression, **options):
    assembly = compile_expressions(mcpu, types, [expression], **options).assembly
    return re.findall(r"(?m)^\s+(v_\w+?)(?:_e32|_e64|_sdwa)?\s", assembly)


@pytest.fixture(autouse=True)
def _no_warnings():
    with np.errstate(all="ignore"):
        yield


def rounding(of, nan=0x7FFF):
    """As Triton writes it."""
    return (
        f"$i = bitcast {PAIR} {of} to <2 x i32>; $nan = fcmp uno {PAIR} {of}, zeroinitializer;"
        "$h = lshr <2 x i32> $i, splat (i32 16); $odd = and <2 x i32> $h, splat (i32 1);"
        "$b = add <2 x i32> $i, splat (i32 32767); $s = add <2 x i32> $b, $odd;"
        "$t = lshr <2 x i32> $s, splat (i32 16); $n = trunc <2 x i32> $t to <2 x i16>;"
        f"$r = select <2 x i1> $nan, <2 x i16> splat (i16 {nan}), <2 x i16> $n;"
    )


def rounded_bits(numbers, nan):
    bits = numbers.view(np.uint32)
    return np.where(np.isnan(numbers), nan, bits + 0x7FFF + (bits >> 16 & 1) >> 16)


PRODUCT = f"$p = fmul {PAIR} %a, %b;"
KEPT = "bitcast <2 x i16> $r to i32"
MASKED = (
    "$m = and <2 x i32> $s, splat (i32 -65536);"
    f"$c = select <2 x i1> $nan, <2 x i32> splat (i32 NAN), <2 x i32> $m;"
    f"bitcast <2 x i32> $c to {PAIR}"
)
WIDENED = (
    "$z = zext <2 x i16> $r to <2 x i32>; $w = shl <2 x i32> $z, splat (i32 16);"
    f"$f = bitcast <2 x i32> $w to {PAIR};"
)


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx950", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("nan", [0x7FFF, 0x7FC0, 0x7F81])
def test_rounding_to_bfloat_in_integers_keeps_its_nan(mcpu, nan):
    a = np.stack([singles(1, 200), singles(2, 200)], axis=1)
    rows = rows_of(a.T, np.ones_like(a).T)
    for prefix, of in (("", "%a"), (PRODUCT, "$p")):
        start = prefix + rounding(of, nan)
        cases = [("i32", start + KEPT), (PAIR, f"{start}{WIDENED}fneg {PAIR} $f")]
        cases.append((PAIR, f"{start}{WIDENED}fmul {PAIR} $f, %b"))
        cases.append((PAIR, start + MASKED.replace("NAN", str(nan << 16))))
        results = [evaluate(mcpu, [PAIR] * 2, [case], rows)[0] for case in cases]
        packed, negated, used, masked = results
        wanted = rounded_bits(a, nan).astype(np.uint32)
        np.testing.assert_array_equal(elements(packed, np.uint16, 2), wanted)
        np.testing.assert_array_equal(elements(negated, np.uint32, 2), wanted << 16 ^ 1 << 31)
        np.testing.assert_array_equal(elements(masked, np.uint32, 2), wanted << 16)
        assert_same(elements(used, np.float32, 2), (wanted << 16).view(np.float32))


def test_rounding_in_integers_keeps_denormals_in_a_mode_that_flushes():
    a = np.stack([singles(1, 20), singles(2, 20)], axis=1)
    case = ("i32", rounding("%a") + KEPT)
    [packed] = evaluate("gfx950", [PAIR], [case], rows_of(a.T), attributes=FLUSH)
    np.testing.assert_array_equal(elements(packed, np.uint16, 2), rounded_bits(a, 0x7FFF))


@pytest.mark.parametrize(
    ("mcpu", "expression", "wanted", "unwanted"),
    [
        ("gfx942", ("i32", PRODUCT + rounding("$p") + KEPT), "v_max3_f32", "v_cndmask_b32"),
        ("gfx942", ("i32", rounding("%a") + KEPT), "v_cndmask_b32", "v_max3_f32"),
        ("gfx950", ("i32", rounding("%a") + KEPT), "v_cvt_pk_bf16_f32", "v_cndmask_b32"),
        (
            "gfx950",
            ("<2 x half>", f"fptrunc {PAIR} %a to <2 x half>"),
            "v_cvt_pk_f16_f32",
            "v_perm_b32",
        ),
        (
            "gfx942",
            ("<2 x half>", f"fptrunc {PAIR} %a to <2 x half>"),
            "v_cvt_f16_f32",
            "v_perm_b32",
        ),
        (
            "gfx1100",
            ("<2 x half>", f"fptrunc {PAIR} %a to <2 x half>"),
            "v_cvt_f16_f32",
            "v_perm_b32",
        ),
        (
            "gfx1201",
            ("<2 x half>", f"fptrunc {PAIR} %a to <2 x half>"),
            "v_fma_mixhi_f16",
            "v_perm_b32",
        ),
    ],
)
def test_the_short_conversion_is_chosen(mcpu, expression, wanted, unwanted):
    found = opcodes(mcpu, [PAIR] * 2, expression)
    assert wanted in found and unwanted not in found


@pytest.mark.parametrize(
    "mcpu", ["gfx803", "gfx900", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"]
)
@pytest.mark.parametrize(("type", "dtype"), [("half", np.float16), ("bfloat", ml_dtypes.bfloat16)])
def test_pairs_are_narrowed_as_singles_are(mcpu, type, dtype):
    a = np.stack([singles(3, 100), singles(4, 100)], axis=1)
    short = f"<2 x {type}>"
    cases = [
        (short, f"fptrunc {PAIR} %a to {short}"),
        (
            short,
            f"$m = call {PAIR} @llvm.fabs({PAIR} %b); $n = fneg {PAIR} $m;"
            f"fptrunc {PAIR} $n to {short}",
        ),
        (
            PAIR,
            f"$p = fadd {PAIR} %c, %c; $n = fptrunc {PAIR} $p to {short};"
            f"fpext {short} $n to {PAIR}",
        ),
    ]
    plain, negative, again = evaluate(mcpu, [PAIR] * 3, cases, rows_of(a.T, a.T, a.T))
    assert_same(elements(plain, dtype, 2), a.astype(dtype))
    assert_same(elements(negative, dtype, 2), (-abs(a)).astype(dtype))
    assert_same(elements(again, np.float32, 2), (a + a).astype(dtype))


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100", "gfx1201"])
@pytest.mark.parametrize(
    ("mask", "bias"), [(15, -8), (15, 0), (1023, -1024), (255, -128), (2047, -8), (63, -2000)]
)
def test_small_integers_become_halves(mcpu, mask, bias):
    a = np.random.default_rng(5).integers(0, 2**31, (64, 2)).astype(np.int32)
    a[0] = [-bias, mask]
    case = (
        "<2 x half>",
        f"$m = and <2 x i32> %a, splat (i32 {mask}); $s = add <2 x i32> $m, splat (i32 {bias});"
        "sitofp <2 x i32> $s to <2 x half>",
    )
    [got] = evaluate(mcpu, ["<2 x i32>"], [case], rows_of(a.T))
    assert_same(elements(got, np.float16, 2), ((a & mask) + bias).astype(np.float16))
    assert ("v_pk_add_f16" in opcodes(mcpu, ["<2 x i32>"], case)) == (mask < 1024 and bias > -2000)


@pytest.mark.parametrize("picks", [(0, 1), (3, 1), (2, 2)])
def test_signed_bytes_become_halves(picks):
    a = np.arange(-128, 128, dtype=np.int8).reshape(4, 64)
    a = np.concatenate([np.roll(a, n, axis=0) for n in range(4)], axis=1)
    mask = f"<2 x i32> <i32 {picks[0]}, i32 {picks[1]}>"
    case = (
        "<2 x half>",
        f"$p = shufflevector <4 x i8> %a, <4 x i8> poison, {mask};sitofp <2 x i8> $p to <2 x half>",
    )
    [got] = evaluate("gfx1100", ["<4 x i8>"], [case], rows_of(a))
    assert_same(elements(got, np.float16, 2), a[list(picks)].T)
    assert "v_pk_add_f16" in opcodes("gfx1100", ["<4 x i8>"], case)


def test_the_magnitude_of_a_bfloat_is_a_source_modifier():
    short = "<2 x bfloat>"
    case = (
        PAIR,
        f"$m = call {short} @llvm.fabs({short} %a); $w = fpext {short} $m to {PAIR};"
        f"fadd {PAIR} $w, %b",
    )
    a, b = np.stack([singles(1, 30), singles(2, 30)]).astype(ml_dtypes.bfloat16), singles(3, 30)
    [got] = evaluate("gfx1100", [short, PAIR], [case], rows_of(a, [b, b]))
    assert_same(elements(got, np.float32, 2), (abs(a).astype(np.float32) + b).T)
    assert compile_expressions("gfx1100", [short, PAIR], [case]).assembly.count("|v") == 2


@pytest.mark.parametrize("rows", [16, 32])
def test_a_sum_across_swapped_rows_needs_no_select(rows):
    both = "{i32, i32}"
    start = (
        "$i = bitcast float %a to i32;"
        f"$s = call {both} @llvm.amdgcn.permlane{rows}.swap(i32 $i, i32 $i, i1 false, i1 false);"
        f"$x = extractvalue {both} $s, 0; $y = extractvalue {both} $s, 1; $e = icmp eq i32 $x, $i;"
        "$o = select i1 $e, i32 $y, i32 $x; $f = bitcast i32 $o to float;"
    )
    cases = [("float", f"{start}{name} float %a, $f") for name in ("fadd", "fsub")]
    a = singles(4, 8)
    sums, differences = evaluate("gfx950", ["float"], cases, rows_of([a]))
    other = a[np.arange(len(a)) ^ rows]
    assert_same(elements(sums, np.float32, 1)[:, 0], a + other)
    assert_same(elements(differences, np.float32, 1)[:, 0], a - other)
    assert "v_cndmask_b32" not in opcodes("gfx950", ["float"], cases[0])


def wide(numbers, is_signed):
    return (numbers.view(np.int16) if is_signed else numbers).astype(np.int64)


SHORT_OPERATIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "xor": np.bitwise_xor,
    "shl": lambda a, b: a << (b & 15),
    "lshr": lambda a, b: a >> (b & 15),
    "ashr": lambda a, b: wide(a, True) >> (b & 15),
    "smin": lambda a, b: np.minimum(wide(a, True), wide(b, True)),
    "smax": lambda a, b: np.maximum(wide(a, True), wide(b, True)),
    "umin": np.minimum,
    "umax": np.maximum,
    "sadd.sat": lambda a, b: (wide(a, True) + wide(b, True)).clip(-32768, 32767),
    "ssub.sat": lambda a, b: (wide(a, True) - wide(b, True)).clip(-32768, 32767),
    "uadd.sat": lambda a, b: (wide(a, False) + b).clip(0, 65535),
    "usub.sat": lambda a, b: (wide(a, False) - b).clip(0, 65535),
}


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx942", "gfx1030", "gfx1201"])
@pytest.mark.parametrize("constants", [None, (3, 3, 1, 0), (0, 8, -1, -1), (-2, 0, 15360, 15360)])
def test_short_integers_go_in_pairs(mcpu, constants):
    type = "<4 x i16>"
    a, b = np.random.default_rng(7).integers(0, 65536, (2, 64, 4)).astype(np.uint16)
    right = "%b"
    if constants:
        right, b[:] = f"<{', '.join(f'i16 {n}' for n in constants)}>", np.int16(constants)
    cases = [
        (type, f"call {type} @llvm.{name}({type} %a, {type} {right})")
        if name[1:4] in ("min", "max", "add", "sub")
        else (type, f"{name} {type} %a, {right}")
        for name in SHORT_OPERATIONS
    ]
    columns = evaluate(mcpu, [type] * 2, cases, rows_of(a.T, b.T))
    for column, (name, meaning) in zip(columns, SHORT_OPERATIONS.items(), strict=True):
        wanted = meaning(a, b).astype(np.uint16)
        np.testing.assert_array_equal(elements(column, np.uint16, 4), wanted, name)
    assert opcodes(mcpu, [type] * 2, cases[2]).count("v_pk_mul_lo_u16") == 2


SHARED = (
    PAIR,
    f"$one = insertelement {PAIR} poison, float %b, i32 0;"
    f"$all = shufflevector {PAIR} $one, {PAIR} poison, <2 x i32> zeroinitializer;"
    f"fdiv {PAIR} %a, $all",
)


def hard_quotients(count):
    """Dividends whose quotient is a tie between denormals, or as near a tie as can be."""
    generator, pairs = random.Random(6), []
    for _ in range(count):
        odd, halves = generator.randrange(1, 2000) | 1, generator.randrange(2000) | 1
        pairs.append((odd * halves * 2.0**-140, odd * 2.0**10))
        divisor = generator.randrange(2**23, 2**24) | 1
        rest = generator.choice([1, -1])
        tie = rest * pow(divisor, -1, 2**25) % 2**25
        pairs.append(((tie * divisor - rest) // 2**25, divisor))
    return np.array(pairs, np.float32).T


def test_divisions_by_one_number_are_correctly_rounded():
    edges = np.array(EDGES, np.uint32).view(np.float32)
    top, bottom = hard_quotients(300)
    a = np.concatenate([singles(7, 300), top, np.repeat(edges, len(edges))])
    b = np.concatenate([singles(8, 300), bottom, np.tile(edges, len(edges))])
    [got] = evaluate("gfx942", [PAIR, "float"], [SHARED], rows_of([a, -a], [b]))
    assert_same(elements(got, np.float32, 2), np.stack([a / b, -a / b], axis=1))
    assert opcodes("gfx942", [PAIR, "float"], SHARED).count("v_rcp_f64") == 1
    assert "v_rcp_f64" not in opcodes("gfx1100", [PAIR, "float"], SHARED)


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1201"])
def test_quotients_that_become_halves_share_an_inverse(mcpu):
    quad, halves = "<4 x float>", "<4 x half>"
    start = (
        f"$one = insertelement {quad} poison, float %b, i32 0;"
        f"$all = shufflevector {quad} $one, {quad} poison, <4 x i32> zeroinitializer;"
    )
    case = (halves, f"{start}$q = fdiv {quad} %a, $all; fptrunc {quad} $q to {halves}")
    edges = np.array(EDGES, np.uint32).view(np.float32)
    b = np.concatenate([singles(8, 2000), np.tile(edges, len(edges))])
    first = np.concatenate([singles(7, 2000), np.repeat(edges, len(edges))])
    # Next to a tie between halves, the last bit of the float decides.
    below = np.random.default_rng(2).integers(0, 0x7C00, len(b)).astype(np.uint16)
    ties = (below.view(np.float16).astype(np.float32) + (below + 1).view(np.float16)) / 2
    a = [first, -ties * b, np.nextafter(ties * b, 0), np.nextafter(ties * b, np.inf)]
    [got] = evaluate(mcpu, [quad, "float"], [case], rows_of(a, [b]))
    assert_same(elements(got, np.float16, 4), (np.stack(a) / b).T.astype(np.float16))
    assert opcodes(mcpu, [quad, "float"], case).count("v_rcp_f32") == 1
    whole = (quad, f"{start}fdiv {quad} %a, $all")
    assert opcodes(mcpu, [quad, "float"], whole).count("v_rcp_f32") == 4


def test_inverses_and_divisions_by_constants_are_correctly_rounded():
    ties = np.arange(1, 400, dtype=np.float32) * np.float32(49 * 2.0**-149)
    a = np.concatenate([singles(9, 600), ties, hard_quotients(100)[1]])
    divisors = [98.0, -3.0, 448.0, 0.0, 2.0**127]
    cases = [("float", f"fdiv float {unit}, %a") for unit in (1.0, -1.0)]
    cases += [("float", f"fdiv float %a, {divisor:.17e}") for divisor in divisors]
    wanted = [1 / a, -1 / a, *[a / np.float32(divisor) for divisor in divisors]]
    for got, each in zip(evaluate("gfx942", ["float"], cases, rows_of([a])), wanted, strict=True):
        assert_same(elements(got, np.float32, 1)[:, 0], each)
    assert "v_div_scale_f32" not in opcodes("gfx942", ["float"], cases[0]) + opcodes(
        "gfx942", ["float"], cases[2]
    )


@pytest.mark.parametrize(("addend", "is_bare"), [(1.0, True), (2.0**-120, False), (0.0, False)])
def test_a_power_of_two_is_scaled_only_if_a_denormal_would_show(addend, is_bare):
    case = ("float", f"$e = call float @llvm.exp2.f32(float %a); fadd float $e, {addend:.17e}")
    a = np.arange(-160, 20, dtype=np.float32)
    [got] = evaluate("gfx942", ["float"], [case], rows_of([a]))
    assert_same(elements(got, np.float32, 1)[:, 0], np.exp2(a) + np.float32(addend))
    assert ("v_fma_f32" not in opcodes("gfx942", ["float"], case)) == is_bare


@pytest.mark.parametrize("mcpu", ["gfx950", "gfx1201"])
@pytest.mark.parametrize(("name", "meaning"), [("maximum", np.maximum), ("minimum", np.minimum)])
def test_three_extrema_that_keep_nans_are_one_instruction(mcpu, name, meaning):
    call = f"call float @llvm.{name}.f32"
    cases = [
        ("float", f"$m = {call}(float %a, float %b); {call}(float %c, float $m)"),
        ("float", f"{call}(float %a, float %c)"),
    ]
    a, b, c = [singles(seed, 50) for seed in range(3)]
    three, two = evaluate(mcpu, ["float"] * 3, cases, rows_of([a], [b], [c]))
    np.testing.assert_array_equal(elements(three, np.float32, 1)[:, 0], meaning(meaning(a, b), c))
    np.testing.assert_array_equal(elements(two, np.float32, 1)[:, 0], meaning(a, c))
    found = opcodes(mcpu, ["float"] * 3, cases[0])
    assert [each for each in found if name in each] == [f"v_{name}3_f32"]


@pytest.mark.parametrize(
    ("low", "high", "is_median"),
    [(0.0, 6.0, True), (-448.0, 448.0, True), (2.0, 1.0, False), (-1.0, -0.0, False)],
)
def test_a_clamp_is_a_median(low, high, is_median):
    case = (
        "float",
        f"$m = call float @llvm.maxnum.f32(float %a, float {low});"
        f"call float @llvm.minnum.f32(float $m, float {high})",
    )
    a = singles(5, 50)
    a[np.isnan(a)] = np.nan
    [got] = evaluate("gfx942", ["float"], [case], rows_of([a]))
    wanted = np.fmin(np.fmax(a, np.float32(low)), np.float32(high))
    np.testing.assert_array_equal(elements(got, np.float32, 1)[:, 0], wanted)
    assert ("v_med3_f32" in opcodes("gfx942", ["float"], case)) == is_median


def test_a_pair_from_odd_places_is_split():
    quad = "<4 x float>"

    def product(first):
        pick = f"shufflevector {quad} %a, {quad} poison, <2 x i32> <i32 {first}, i32 {first + 1}>"
        return (PAIR, f"$p = {pick}; fsub {PAIR} %b, $p")

    assert "v_pk_add_f32" in opcodes("gfx942", [quad, PAIR], product(2))
    assert opcodes("gfx942", [quad, PAIR], product(1)).count("v_sub_f32") == 2
    a = [singles(seed, 10) for seed in range(6)]
    [got] = evaluate("gfx942", [quad, PAIR], [product(1)], rows_of(a[:4], a[4:]))
    assert_same(elements(got, np.float32, 2), np.stack([a[4] - a[1], a[5] - a[2]], axis=1))


HALF_LOADS = """
@lds = addrspace(3) global [256 x i16] poison
define amdgpu_kernel void @test(ptr addrspace(1) noalias %out, ptr addrspace(1) noalias %in) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr <4 x i16>, ptr addrspace(1) %in, i32 %id
  %four = load <4 x i16>, ptr addrspace(1) %from
  %to = getelementptr <4 x i16>, ptr addrspace(3) @lds, i32 %id
  store <4 x i16> %four, ptr addrspace(3) %to
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %rsrc = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(
    ptr addrspace(1) %in, i16 0, i64 512, i32 822243328)
  %far = add i32 %id, 100
  LOADS
  %low = insertelement <2 x i16> poison, i16 %LOW, i32 0
  %both = insertelement <2 x i16> %low, i16 %HIGH, i32 1
  %place = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store <2 x i16> %both, ptr addrspace(1) %place
  ret void
}
"""
LOADS = {
    "lds": "%N.at = getelementptr i16, ptr addrspace(3) @lds, i32 %I\n"
    "%N = load i16, ptr addrspace(3) %N.at",
    "global": "%N.at = getelementptr i16, ptr addrspace(1) %in, i32 %I\n"
    "%N = load i16, ptr addrspace(1) %N.at",
    "buffer": "%N.at = shl i32 %I, 1\n%N = call i16 @llvm.amdgcn.raw.ptr.buffer.load.i16("
    "ptr addrspace(8) %rsrc, i32 %N.at, i32 0, i32 0)",
}


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx942", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("space", LOADS)
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_loads_fill_the_halves_of_a_register(mcpu, space, order):
    loads = [
        LOADS[space].replace("%N", n).replace("%I", i) for n, i in (("%a", "%id"), ("%b", "%far"))
    ]
    ir = (
        HALF_LOADS.replace("LOADS", "\n".join(loads))
        .replace("LOW", order[0])
        .replace("HIGH", order[1])
    )
    if mcpu.startswith("gfx9"):
        ir = ir.replace("822243328", "159744")
    code = wavesmith.compile(ir, mcpu, verify=True)
    given, out = np.arange(1000, 1256, dtype=np.uint16), np.zeros((64, 2), np.uint16)
    wavesmith.run(code, "test", [out, given], global_size=(64,), local_size=(64,))
    columns = {"a": given[:64], "b": given[100:164]}
    np.testing.assert_array_equal(out, np.stack([columns[name] for name in order], axis=1))
    fills = mcpu == "gfx1100" or (space == "lds" and mcpu != "gfx942")
    assert ("d16_hi" in code.assembly) == fills
    if fills:
        assert not re.search(r"(16|short)\S* v.*\n\s+s_wait.*\n.*_d16", code.assembly)


@pytest.mark.parametrize(("name", "base"), [("exp", np.e), ("exp10", 10.0)])
def test_an_exponential_rounds_its_fraction_once(name, base):
    """The emulator's `v_exp_f32` is good to half a unit, and that rounding adds under 0.15."""
    a = np.random.default_rng(3).uniform(-2, 2, 4096).astype(np.float32)
    far = np.float32([-np.inf, -1e30, -129, -110, 110, 129, 1e30, np.inf, np.nan])
    case = ("float", f"call float @llvm.{name}.f32(float %a)")
    [got] = evaluate("gfx942", ["float"], [case], rows_of([np.concatenate([a, far])]))
    near, rest = np.split(elements(got, np.float32, 1)[:, 0], [len(a)])
    assert (abs(near - base ** a.astype(np.float64)) / np.spacing(near)).max() < 0.66
    assert_same(rest, base ** far.astype(np.float64))


def test_rounding_in_integers_stays_where_assembly_may_set_the_mode():
    saturate = 'call void asm sideeffect "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1", ""();'
    case = ("i32", saturate + rounding("%a") + KEPT)
    assert "v_cvt_pk_bf16_f32" not in opcodes("gfx950", [PAIR], case)
