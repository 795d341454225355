"""Instructions that cross lanes, matrix products among them."""

import ml_dtypes
import numpy as np
import pytest
from emulator_kit import doubles, execute

import wavesmith

OLD = 999
ALL = "row_mask:0xf bank_mask:0xf"
MOVES = [
    (
        "gfx900",
        f"v_mov_b32_dpp v1, v0 quad_perm:[1,1,3,0] {ALL}",
        lambda n: n // 4 * 4 + (1, 1, 3, 0)[n % 4],
    ),
    ("gfx900", f"v_mov_b32_dpp v1, v0 row_shr:3 {ALL}", lambda n: n - 3 if n % 16 >= 3 else OLD),
    (
        "gfx900",
        f"v_mov_b32_dpp v1, v0 row_shl:3 {ALL} bound_ctrl:1",
        lambda n: n + 3 if n % 16 < 13 else 0,
    ),
    (
        "gfx900",
        "v_mov_b32_dpp v1, v0 row_bcast:15 row_mask:0xa bank_mask:0xf",
        lambda n: n // 16 * 16 - 1 if n & 16 else OLD,
    ),
    (
        "gfx900",
        "v_mov_b32_dpp v1, v0 wave_ror:1 row_mask:0xf bank_mask:0x1",
        lambda n: n // 64 * 64 + (n - 1) % 64 if n % 16 < 4 else OLD,
    ),
    (
        "gfx900",
        f"s_mov_b64 exec, -2; v_mov_b32_dpp v1, v0 row_mirror {ALL}",
        lambda n: OLD if n % 64 in (0, 15) else n ^ 15,
    ),
    (
        "gfx1100",
        f"s_mov_b32 exec_lo, -2; v_mov_b32_dpp v1, v0 row_xmask:5 {ALL} fi:1",
        lambda n: n ^ 5 if n % 32 else OLD,
    ),
    ("gfx1100", "v_mov_b32_dpp v1, v0 dpp8:[7,6,5,4,3,2,1,0]", lambda n: n ^ 7),
    (
        "gfx1100",
        "s_mov_b32 s4, 0x76543210; v_permlanex16_b32 v1, v0, s4, 0",
        lambda n: (n ^ 16) & ~15 | (n % 16 if n % 16 < 8 else 0),
    ),
    (
        "gfx942",
        "v_mul_u32_u24 v2, 12, v0; ds_bpermute_b32 v1, v2, v0 offset:4",
        lambda n: n // 64 * 64 + (3 * n + 1) % 64,
    ),
    (
        "gfx942",
        "v_lshlrev_b32 v2, 2, v0; ds_permute_b32 v1, v2, v0 offset:4",
        lambda n: n // 64 * 64 + (n - 1) % 64,
    ),
    ("gfx942", "ds_swizzle_b32 v1, v0 offset:swizzle(REVERSE,8)", lambda n: n ^ 7),
    (
        "gfx942",
        "s_mov_b64 exec, 0; v_readlane_b32 s4, v0, 9; v_writelane_b32 v1, s4, 2",
        lambda n: n + 7 if n % 64 == 2 else OLD,
    ),
    (
        "gfx942",
        "v_mbcnt_lo_u32_b32 v1, -2, 0; v_mbcnt_hi_u32_b32 v1, 3, v1",
        lambda n: min(max(n % 64 - 1, 0), 33),
    ),
    ("gfx950", "v_permlane32_swap_b32 v1, v0", lambda n: n - 32 if n & 32 else OLD),
]


@pytest.mark.parametrize(("mcpu", "body", "source"), MOVES, ids=[row[1] for row in MOVES])
def test_lane_moves_in_two_waves(mcpu, body, source):
    result = execute(body, mcpu, waves=2, v0=range(128), v1=[OLD])[1]
    assert result.tolist() == [source(n) for n in range(len(result))]


def matrices(m, n, k, low=-4):
    random = np.random.default_rng(5)
    return (
        random.integers(low, 5, (m, k)),
        random.integers(low, 5, (k, n)),
        random.integers(-9, 9, (m, n)),
    )


@pytest.mark.parametrize(
    ("instruction", "size", "k", "dtype"),
    [
        ("v_mfma_f32_32x32x8_f16 v[16:31], v[0:1], v[4:5], v[16:31]", 32, 8, np.float16),
        ("v_mfma_f32_16x16x16_bf16 v[16:19], v[0:1], v[4:5], v[16:19]", 16, 16, ml_dtypes.bfloat16),
        ("v_mfma_f32_16x16x4_f32 v[16:19], v0, v4, v[16:19]", 16, 4, np.float32),
        (
            "v_mfma_f32_16x16x32_fp8_fp8 v[16:19], v[0:1], v[4:5], v[16:19]",
            16,
            32,
            ml_dtypes.float8_e4m3fnuz,
        ),
        ("v_mfma_i32_32x32x16_i8 v[16:31], v[0:1], v[4:5], v[16:31]", 32, 16, np.int8),
    ],
)
def test_mfma(instruction, size, k, dtype):
    a, b, c = matrices(size, size, k)
    total = np.int32 if dtype is np.int8 else np.float32
    groups, depth, items = 64 // size, k * size // 64, size * size // 64

    def by_k(matrix):
        return np.array(
            [matrix[lane % size, lane // size * depth :][:depth] for lane in range(64)], dtype
        )

    def by_rows(matrix):
        return np.array(
            [
                [
                    matrix[(n // 4 * groups + lane // size) * 4 + n % 4, lane % size]
                    for n in range(items)
                ]
                for lane in range(64)
            ],
            total,
        )

    result = execute(instruction, v0=by_k(a), v4=by_k(b.T), v16=by_rows(c))
    assert result[16 : 16 + items].view(total).T.tolist() == by_rows(a @ b + c).tolist()


# With each: the first k of a lane's B, by its register. A lane's A has consecutive values.
@pytest.mark.parametrize(
    ("mcpu", "instruction", "k", "firsts"),
    [
        ("gfx942", "v_smfmac_f32_16x16x32_f16 v[16:19], v[0:1], v[4:7], v12 abid:1", 32, [0]),
        ("gfx950", "v_smfmac_f32_16x16x64_f16 v[16:19], v[0:3], v[4:11], v12 abid:1", 64, [0, 32]),
    ],
)
def test_sparse_mfma(mcpu, instruction, k, firsts):
    a, b, c = matrices(16, 16, k)
    random, lanes, items = np.random.default_rng(1), range(64), k // 8
    picks = np.sort(random.random((16, k // 4, 4)).argsort()[..., :2]).reshape(16, -1)
    columns = picks + np.arange(k // 2) // 2 * 4
    packed, dense = np.take_along_axis(a, columns, 1), np.zeros_like(a)
    np.put_along_axis(dense, columns, packed, 1)
    own_a, own_picks = (
        x.reshape(16, 4, items).swapaxes(0, 1).reshape(64, -1) for x in (packed, picks)
    )
    own_b = [
        [b[first + n // 16 * 8 + i, n % 16] for first in firsts for i in range(8)] for n in lanes
    ]
    indices = (own_picks << 2 * np.arange(items, 2 * items)).sum(1).astype(np.uint32)

    def by_rows(matrix):
        return np.float32([matrix[n // 16 * 4 :][:4, n % 16] for n in lanes])

    halves = {"v0": own_a.astype(np.float16), "v4": np.float16(own_b)}
    result = execute(instruction, mcpu, v12=indices, v16=by_rows(c), **halves)
    assert result[16:20].view(np.float32).T.tolist() == by_rows(dense @ b + c).tolist()


def test_mfma_of_doubles_with_a_constant_addend():
    a, b, _ = matrices(16, 16, 4)
    result = execute(
        "v_mfma_f64_16x16x4_f64 v[8:15], v[0:1], v[2:3], 1.0",
        v0=a.T.ravel() * 1.0,
        v2=b.ravel() * 1.0,
    )
    assert (
        np.ravel([doubles(result, n) for n in range(8, 16, 2)]).tolist()
        == (a @ b + 1).ravel().tolist()
    )


def test_mfma_broadcasts_one_block_of_a():
    a, b = np.arange(64, dtype=np.float32), np.ones(64, np.float32)
    result = execute("v_mfma_f32_4x4x1_16b_f32 v[4:7], v0, v1, 0 cbsz:4 abid:2", v0=a, v1=b)
    assert result[4:8].view(np.float32).tolist() == [[8 + row] * 64 for row in range(4)]


WMMA = "v_wmma_i32_16x16x16_iu8 v[16:23], v[0:3], v[4:7], v[16:23] neg_lo:[1,0,0]"


def test_wmma_on_gfx11_takes_signed_and_unsigned_bytes():
    a, b, c = matrices(16, 16, 16)
    b = b.astype(np.uint8)
    result = execute(
        WMMA,
        "gfx1100",
        v0=a.astype(np.int8),
        v4=b.T.copy(),
        v16=c.reshape(8, 32).T.astype(np.int32),
    )
    assert result[16:24].view(np.int32).ravel().tolist() == (a @ b + c).ravel().tolist()


def test_wmma_on_gfx11_needs_replicated_sources():
    with pytest.raises(wavesmith.Fault, match="same in every 16 lanes"):
        execute(WMMA, "gfx1100", v0=range(32))


def test_wmma_on_gfx12():
    a, b, _ = matrices(16, 16, 16)
    v0, v4 = (np.vstack([each[:, :8], each[:, 8:]]).astype(np.float16) for each in (a, b.T))
    result = execute("v_wmma_f32_16x16x16_f16 v[16:23], v[0:3], v[4:7], 0", "gfx1201", v0=v0, v4=v4)
    assert result[16:24].view(np.float32).tolist() == np.hstack(np.split(a @ b, 2)).tolist()
