"""Instructions give the values that the manuals define, checked against plain Python."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from emulator_kit import doubles, execute

from wavesmith.sim.semantics.host import fma

M = 0xFFFFFFFF
EDGES = [0, 1, 2, 31, 32, 33, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFF, 0x800000, 0x7FFFFFFF, 1 << 31, M]


def signed(value, bits=32):
    value %= 1 << bits
    return value - (value >> bits - 1 << bits)


def clamp(value, low, high):
    return max(low, min(value, high))


def field(value, offset, width):
    return signed(signed(value) >> offset % 32, width % 32) if width % 32 else 0


def byte_of(word, n):
    return word >> 8 * n & 255


def permute(a, b, selector):
    data = [byte_of(a << 32 | b, n) for n in range(8)]
    table = data + [255 * (data[n] >> 7) for n in (1, 3, 5, 7)] + [0] + [255] * 243
    return sum(table[byte_of(selector, n)] << 8 * n for n in range(4))


def nibble_dot(a, b):
    return sum(signed(a >> 4 * n, 4) * signed(b >> 4 * n, 4) for n in range(8))


VECTOR = {
    "v_add_u32 v3, v0, v1 clamp": lambda a, b, c: min(a + b, M),
    "v_sub_i32 v3, v0, v1 clamp": lambda a, b, c: clamp(signed(a) - signed(b), -(2**31), 2**31 - 1),
    "v_mul_hi_i32 v3, v0, v1": lambda a, b, c: signed(a) * signed(b) >> 32,
    "v_mul_hi_u32_u24 v3, v0, v1": lambda a, b, c: (a % 2**24) * (b % 2**24) >> 32,
    "v_mad_i32_i24 v3, v0, v1, v2": lambda a, b, c: signed(a, 24) * signed(b, 24) + c,
    "v_mad_i32_i16 v3, v0, v1, v2 op_sel:[1,0,0,0]": lambda a, b, c: (
        signed(a >> 16, 16) * signed(b, 16) + c
    ),
    "v_ashrrev_i32 v3, v0, v1": lambda a, b, c: signed(b) >> a % 32,
    "v_bfe_i32 v3, v0, v1, v2": field,
    "v_bfe_u32 v3, v0, v1, v2": lambda a, b, c: (a >> b % 32) % 2 ** (c % 32),
    "v_bfm_b32 v3, v0, v1": lambda a, b, c: 2 ** (a % 32) - 1 << b % 32,
    "v_alignbyte_b32 v3, v0, v1, v2": lambda a, b, c: (a << 32 | b) >> 8 * (c % 4),
    "v_perm_b32 v3, v0, v1, v2": permute,
    "v_bfrev_b32 v3, v0": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    "v_ffbh_u32 v3, v0": lambda a, b, c: f"{a:032b}".find("1"),
    "v_ffbh_i32 v3, v0": lambda a, b, c: f"{a:032b}".find("10"[a >> 31]),
    "v_ffbl_b32 v3, v0": lambda a, b, c: f"{a:032b}"[::-1].find("1"),
    "v_med3_i32 v3, v0, v1, v2": lambda *abc: sorted(map(signed, abc))[1],
    "v_sad_u8 v3, v0, v1, v2": lambda a, b, c: (
        c + sum(abs(byte_of(a, n) - byte_of(b, n)) for n in range(4))
    ),
    "v_dot8_i32_i4 v3, v0, v1, v2": lambda a, b, c: c + nibble_dot(a, b),
    "v_dot8_u32_u4 v3, v0, v1, v2 clamp": lambda a, b, c: min(
        c + sum((a >> n & 15) * (b >> n & 15) for n in range(0, 32, 4)), M
    ),
    "v_dot8_i32_i4 v3, v0, v1, v2 clamp": lambda a, b, c: clamp(
        signed(c) + nibble_dot(a, b), -(2**31), 2**31 - 1
    ),
    "v_mad_u64_u32 v[4:5], vcc, v1, v2, v[0:1] clamp; v_mov_b32 v3, v5": lambda a, b, c: (
        min(b * c + (b << 32 | a), 2**64 - 1) >> 32
    ),
    "v_bitop3_b32 v3, v0, v1, v2 bitop3:0xca": lambda a, b, c: a & b | ~a & c,
    "v_pk_sub_u16 v3, v0, v1 op_sel:[1,0] op_sel_hi:[0,1] clamp": lambda a, b, c: (
        max((a >> 16) - b % 65536, 0) | max(a % 65536 - (b >> 16), 0) << 16
    ),
    "v_mov_b32 v3, v2; v_add_u32_sdwa v3, sext(v0), v1 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE "
    "src0_sel:BYTE_2 src1_sel:WORD_1": lambda a, b, c: (
        c & ~0xFF00 | (byte_of(a, 2) + (b >> 16)) % 256 << 8
    ),
    "v_mov_b32_sdwa v3, v0 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_3": lambda a, b, c: (
        signed(a >> 24, 8) << 8
    ),
    "v_mad_i64_i32 v[4:5], vcc, v1, v2, v[0:1]; v_mov_b32 v3, v5": lambda a, b, c: (
        (signed(b) * signed(c) + (b << 32 | a)) >> 32
    ),
    "v_cmp_lt_u32 vcc, v1, v2; v_subb_co_u32 v3, vcc, v0, v1, vcc;"
    "v_cndmask_b32 v3, 0, 1, vcc": lambda a, b, c: a < b + (b < c),
}


def words(seed, count):
    random = np.random.default_rng(seed)
    values = random.integers(0, 2**32, (3, count))
    return np.where(
        random.random((3, count)) < 0.5, random.choice(EDGES, (3, count)), values
    ).tolist()


@pytest.mark.parametrize("body", VECTOR)
def test_vector_integer(body):
    a, b, c = words(1, 512)
    result = execute(body, "gfx950", waves=8, v0=a, v1=b, v2=c)[3]
    assert result.tolist() == [VECTOR[body](*each) & M for each in zip(a, b, c, strict=True)]


SCALAR = {
    "s_add_i32 s6, s4, s5": lambda a, b: (a + b, signed(a) + signed(b) != signed(a + b)),
    "s_sub_u32 s6, s4, s5": lambda a, b: (a - b, a < b),
    "s_min_i32 s6, s4, s5": lambda a, b: (min(signed(a), signed(b)), signed(a) < signed(b)),
    "s_lshl3_add_u32 s6, s4, s5": lambda a, b: (8 * a + b, 8 * a + b > M),
    "s_lshl_b32 s6, s4, s5": lambda a, b: (a << b % 32, a << b % 32 & M != 0),
    "s_bfe_i32 s6, s4, 0x50003": lambda a, b: (field(a, 3, 5), field(a, 3, 5) != 0),
    "s_bcnt0_i32_b64 s6, s[4:5]": lambda a, b: (f"{a:032b}{b:032b}".count("0"), a & b != M),
    "s_mov_b32 s6, s4; s_addk_i32 s6, 0x8000": lambda a, b: (
        a - 32768,
        signed(a) - 32768 < -(2**31),
    ),
    "s_flbit_i32 s6, s4; s_cmpk_lt_u32 s5, 0x8000": lambda a, b: (
        f"{a:032b}".find("10"[a >> 31]),
        b < 0x8000,
    ),
}


@pytest.mark.parametrize("body", SCALAR)
def test_scalar_with_a_value_for_each_wave(body):
    a, b, _ = words(2, 32)
    text = f"""
        v_readfirstlane_b32 s4, v0
        v_readfirstlane_b32 s5, v1
        {body}
        v_mov_b32 v2, s6
        v_mov_b32 v3, src_scc
    """
    result = execute(
        text, "gfx1030", waves=32, v0=np.repeat(a, 32).tolist(), v1=np.repeat(b, 32).tolist()
    )
    expected = [[value & M for value in SCALAR[body](*pair)] for pair in zip(a, b, strict=True)]
    assert result[2:4, ::32].T.tolist() == expected


def nearest(exact, dtype):
    """The float nearest to a fraction, found by trying the neighbours of a guess."""
    if abs(exact) > 2 * Fraction(float(np.finfo(dtype).max)) - 1:
        return math.inf if exact > 0 else -math.inf
    guess = dtype(float(exact))
    options = [guess, np.nextafter(guess, dtype(-np.inf)), np.nextafter(guess, dtype(np.inf))]
    return min(
        options, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(f"u{x.itemsize}") & 1)
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_fma_rounds_once(dtype):
    random, limits = np.random.default_rng(3), np.finfo(dtype)
    count, half = 1500, limits.nmant // 2 + 1
    # Products just beside a tie, with addends from far below to cancelling, down into denormals.
    a, b = 1 + random.integers(-8, 8, (2, count)) * 2.0 ** -random.choice(
        [half, limits.nmant], (2, count)
    )
    scale = random.choice([0, limits.minexp - 2], count)
    c = random.choice([-1, 1], count) * 2.0 ** (scale - random.integers(0, 3 * limits.nmant, count))
    a, b, c = (
        np.ldexp(a, scale // 2).astype(dtype),
        np.ldexp(b, scale - scale // 2).astype(dtype),
        c.astype(dtype),
    )
    a, b, c = np.concatenate(
        [[a, b, c], [a * dtype(0.5), b * dtype(2.0**-limits.nmant), np.nextafter(c, 9)]], axis=1
    )
    exact = [
        Fraction(x) * Fraction(y) + Fraction(z)
        for x, y, z in zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    ]
    with np.errstate(all="ignore"):
        assert fma(a, b, c).tolist() == [nearest(each, dtype) for each in exact]
        assert (a * b + c).tolist() != fma(a, b, c).tolist()


def test_fma_has_no_intermediate_overflow():
    big = np.array([1e308, np.inf, 1e308, 0.0])
    with np.errstate(all="ignore"):
        result = fma(big, np.array([2.0, 0, 1e10, -1]), np.array([-1e308, 1, -np.inf, -0.0]))
    assert [str(each) for each in result] == ["1e+308", "nan", "-inf", "-0.0"]


DIVISION = """
    v_div_scale_T D, s[4:5], Y, Y, X; v_rcp_T R, D; v_div_scale_T N, vcc, X, Y, X
    v_fma_T E, -D, R, 1.0; v_fma_T R, E, R, R; v_mul_T Q, N, R
    v_fma_T E, -D, Q, N; v_fma_T Q, E, R, Q; v_fma_T E, -D, Q, N
    v_div_fmas_T Q, E, R, Q; v_div_fixup_T Q, Q, Y, X
"""


@pytest.mark.parametrize("bits", [32, 64])
def test_division_sequence_is_correctly_rounded_over_the_whole_range(bits):
    random, dtype = np.random.default_rng(4), np.dtype(f"f{bits // 8}")
    limits = np.finfo(dtype)
    low, high = limits.minexp - limits.nmant, limits.maxexp
    powers = random.choice(
        [*range(low, low + 80), *range(-20, 20), *range(high - 40, high)], (2, 1024)
    )
    x, y = np.ldexp(random.uniform(-2, 2, (2, 1024)), powers).astype(dtype)
    x[:16], y[:16] = np.repeat([0, 1, np.inf, np.nan], 4), [0, 1, np.inf, np.nan] * 4
    body = DIVISION.replace("T", f"f{bits}")
    for number, name in zip(range(0, 14, 2), "XYQDRNE", strict=True):
        body = body.replace(name, f"v{number}" if bits == 32 else f"v[{number}:{number + 1}]")
    result = execute(body, waves=16, v0=x, v2=y)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            result[4].view(dtype) if bits == 32 else doubles(result, 4), x / y
        )


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(0, [0, 0]), (1, [2.0**-30, 0]), (2, [0, 2.0**-130]), (3, [2.0**-30, 2.0**-130])],
)
def test_denormal_modes(setting, expected):
    settings = {"float_denorm_mode_32": setting}
    result = execute(
        "v_mul_f32 v2, v0, v1",
        settings=settings,
        v0=floats(2.0**-130, 2.0**-100),
        v1=floats(2.0**100, 2.0**-30),
    )
    assert result[2, :2].view(np.float32).tolist() == expected


def test_some_instructions_never_keep_denormals():
    result = execute(
        "v_mad_f32 v1, v0, 1.0, 0; v_sqrt_f32 v2, v0; v_fma_f32 v3, v0, 1.0, 0",
        "gfx900",
        v0=floats(2.0**-130),
    )
    assert result[1:4, 0].view(np.float32).tolist() == [0, 0, 2.0**-130]


def test_rounding_mode_changes_as_the_wave_runs():
    body = ";".join(
        f"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), {mode}; v_add_f32 v{2 + mode}, v0, v1"
        for mode in range(4)
    )
    result = execute(body, v0=floats(1, -1), v1=floats(2.0**-30, -(2.0**-30)))[2:6, :2].view(
        np.float32
    )
    step = 1 + 2.0**-23
    assert result.tolist() == [[1, -1], [step, -1], [1, -step], [1, -1]]


@pytest.mark.parametrize(("mcpu", "ieee"), [("gfx942", 1), ("gfx942", 0), ("gfx1201", None)])
def test_minimum_of_nans_and_zeros(mcpu, ieee):
    one, quiet, signalling = 0x3F800000, 0x7FC00001, 0x7F800001
    settings = {} if ieee is None else {"ieee_mode": ieee}
    result = execute(
        "v_min_f32 v2, v0, v1",
        mcpu,
        settings=settings,
        v0=[quiet, one, 0, 1 << 31],
        v1=[one, signalling, 1 << 31, 0],
    )
    assert result[2, :4].tolist() == [one, quiet if ieee else one, 1 << 31, 1 << 31]


@pytest.mark.parametrize(
    ("mcpu", "instruction", "expected"),
    [
        ("gfx803", "v_add_u16 v1, v0, v0", 0x0006),
        ("gfx803", "v_mad_u16 v1, v0, v0, v0", 0x000C),
        ("gfx900", "v_add_u16 v1, v0, v0", 0x0006),
        ("gfx900", "v_mad_legacy_u16 v1, v0, v0, v0", 0x000C),
        ("gfx900", "v_mad_u16 v1, v0, v0, v0", 0xAAAA000C),
        ("gfx900", "v_mad_u16 v1, v0, v0, v0 op_sel:[1,0,0,1]", 0x0012BBBB),
        ("gfx1030", "v_add_nc_u16 v1, v0, v0", 0xAAAA0006),
        ("gfx1100", "v_mov_b16 v1.h, v0.h", 0x0005BBBB),
        ("gfx1201", ".long 0x7f023980", 0x0005BBBB),  # the same, as Triton's LLVM writes it
    ],
)
def test_the_other_half_of_a_16_bit_result(mcpu, instruction, expected):
    assert execute(instruction, mcpu, v0=[0x50003], v1=[0xAAAABBBB])[1, 0] == expected


def test_conversions_saturate_and_round():
    body = """
        v_cvt_i32_f32 v1, v0
        v_cvt_u32_f32 v2, v0
        v_cvt_pkrtz_f16_f32 v3, v0, 0
        v_add_f32 v4, v0, 0 clamp
    """
    result = execute(body, v0=floats(-1.9, 3e9, np.nan, 0.99999))[:, :4]
    assert result[1].view(np.int32).tolist() == [-1, 2**31 - 1, 0, 0]
    assert result[2].tolist() == [0, 3 * 10**9, 0, 0]
    assert result[3, [0, 1, 3]].tolist() == [0xBF99, 0x7BFF, 0x3BFF]
    assert result[4].view(np.float32).tolist() == floats(0, 1, 0, 0.99999).tolist()


@pytest.mark.parametrize(
    ("mcpu", "dtype"), [("gfx942", ml_dtypes.float8_e4m3fnuz), ("gfx1201", ml_dtypes.float8_e4m3fn)]
)
def test_each_generation_has_its_own_fp8(mcpu, dtype):
    body = """
        v_cvt_pk_fp8_f32 v1, v0, -v0 op_sel:[0,0,1]
        v_lshrrev_b32 v2, 24, v1
        v_cvt_f32_fp8 v2, v2
    """
    result = execute(body, mcpu, v0=floats(3.1), v1=[0x1234])
    assert result[1, :1].tobytes() == b"\x34\x12" + np.array([3, -3], dtype).tobytes()
    assert result[2, 0].view(np.float32) == -3


def test_mixed_precision_picks_halves():
    halves = np.array([[2, -3]], np.float16)
    body = "v_fma_mix_f32 v2, |v0|, v0, v1 op_sel:[1,0,0] op_sel_hi:[1,1,0]"
    assert execute(body, v0=halves, v1=floats(0.25))[2, 0].view(np.float32) == 6.25


def test_trig_preop_gives_two_over_pi():
    result = execute(
        "v_trig_preop_f64 v[2:3], v[0:1], 0; v_trig_preop_f64 v[4:5], v[0:1], 1", v0=np.ones(1)
    )
    total = Fraction(doubles(result, 2)[0]) + Fraction(doubles(result, 4)[0])
    assert abs(total - Fraction("0.63661977236758134307553505349005744813783858")) < 2**-105


def test_a_dual_pair_reads_before_it_writes():
    result = execute("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0", "gfx1100", v0=[1], v1=[2])
    assert result[:2, 0].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("mcpu", "move"),
    [
        ("gfx942", "s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v5, v1; s_set_gpr_idx_off"),
        ("gfx1100", "s_mov_b32 m0, s4; v_movrels_b32 v5, v1"),
    ],
)
def test_each_wave_indexes_its_own_register(mcpu, move):
    shift = 6 if mcpu == "gfx942" else 5
    body = f"v_readfirstlane_b32 s4, v44; s_lshr_b32 s4, s4, {shift}; {move}"
    result = execute(body, mcpu, waves=3, v1=[10], v2=[20], v3=[30])
    assert result[5, :: 1 << shift].tolist() == [10, 20, 30]


def test_scalar_conversions_reach_the_upper_half():
    after = execute(
        """s_cvt_pk_rtz_f16_f32 s20, 1.0, 2.0
        s_cvt_hi_f32_f16 s21, s20
        v_mov_b32 v0, s20
        v_mov_b32 v1, s21""",
        "gfx1201",
    )
    assert after[:2, 0].tolist() == [0x40003C00, 0x40000000]
