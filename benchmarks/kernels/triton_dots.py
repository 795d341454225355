"""Triton programs built on `tl.dot`."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16
from numpy import float16, float32, int32
from numpy.lib.stride_tricks import sliding_window_view
from triton.tools.tensor_descriptor import TensorDescriptor

from benchmarks.kernels.trial import NotApplicable, Program, Trial
from benchmarks.launches.launch import softmax, wide
from wavesmith.integrations.triton import DeviceArray


@triton.jit
def _matmul(a, b, c, m, n, k, b_row, b_column, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    kind: tl.constexpr = c.dtype.element_ty
    total = tl.zeros((TILE, TILE), kind)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows % m * k + inner[None, :])
        right = tl.load(b + inner[:, None] * b_row + columns % n * b_column)
        total = tl.dot(left, right, total, "ieee", out_dtype=kind)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def matmul(
    dtype: Any, trial: Trial, result: Any = float32, turned: bool = False, **options: int
) -> None:
    m, n, k = 80, 96, 256
    a, b = ((trial.floats(*shape) * 4).astype(dtype) for shape in ((m, k), (k, n)))
    b = np.asfortranarray(b) if turned else b
    c = np.empty((m, n), result)
    strides = [stride // b.itemsize for stride in b.strides]
    trial.launch(
        _matmul, (2, 2), a, b, c, m, n, k, *strides, **{"TILE": 64, "DEPTH": 32, **options}
    )
    trial.expect(c, wide(a) @ wide(b), 1e-5)


def matmul_fp8(trial: Trial, wide_range: bool = False, **options: int) -> None:
    name = "float8_e5m2" if wide_range else "float8_e4m3fn"
    name = name.removesuffix("fn") + "fnuz" if trial.mcpu == "gfx942" else name
    matmul(getattr(ml_dtypes, name), trial, **options)


@triton.jit
def _scaled(a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr, K: tl.constexpr):
    i, blocks = tl.arange(0, 32), tl.arange(0, K // 32)
    a_depth: tl.constexpr = K // 2 if A == "e2m1" else K
    b_depth: tl.constexpr = K // 2 if B == "e2m1" else K
    left = tl.load(a + i[:, None] * a_depth + tl.arange(0, a_depth)[None, :])
    right = tl.load(b + i[None, :] * b_depth + tl.arange(0, b_depth)[:, None])
    places = i[:, None] * (K // 32) + blocks[None, :]
    right_scales = None if B == "bf16" else tl.load(b_scales + places)
    total = tl.dot_scaled(left, tl.load(a_scales + places), A, right, right_scales, B)
    tl.store(c + i[:, None] * 32 + i[None, :], total)


def dot_scaled(left: str, right: str, trial: Trial, **options: int) -> None:
    types = {
        "e2m1": ml_dtypes.float4_e2m1fn,
        "e4m3": ml_dtypes.float8_e4m3fn,
        "e5m2": ml_dtypes.float8_e5m2,
        "bf16": bfloat16,
    }
    arguments, factors = [], []
    for name in (left, right):
        values = (trial.floats(32, 128) * 2).astype(types[name])
        scales = trial.integers(124, 130, 32, 4, dtype=np.uint8)
        data = values if name == "bf16" else values.view(np.uint8)
        arguments += [data[:, ::2] | data[:, 1::2] << 4 if name == "e2m1" else data, scales]
        powers = 1 if name == "bf16" else (2 ** (wide(scales) - 127)).repeat(32, 1)
        factors.append(wide(values) * powers)
    c = np.empty((32, 32), float32)
    trial.launch(_scaled, (1,), *arguments, c, left, right, 128, **options)
    trial.expect(c, factors[0] @ factors[1].T, 1e-5)


@triton.jit
def _int4_split(x, packed, scales, out, k, TILE: tl.constexpr):
    i = tl.arange(0, TILE)
    inner = tl.program_id(0) * TILE + i
    words = tl.load(packed + inner[:, None] // 8 * TILE + i[None, :])
    nibbles = (words >> inner[:, None] % 8 * 4 & 15) - 8
    weights = nibbles.to(tl.float16) * tl.load(scales + tl.program_id(0) * TILE + i)[None, :]
    total = tl.dot(tl.load(x + i[:, None] * k + inner[None, :]), weights)
    tl.atomic_add(out + i[:, None] * TILE + i[None, :], total, sem="relaxed")


def int4_split_k(trial: Trial) -> None:
    x, scales = trial.floats(32, 128, dtype=float16), trial.floats(4, 32, dtype=float16)
    packed, out = trial.integers(-(2**31), 2**31, 16, 32), np.zeros((32, 32), float32)
    nibbles = (packed[:, None] >> 4 * np.arange(8)[:, None] & 15).reshape(128, 32) - 8
    trial.launch(_int4_split, (4,), x, packed, scales, out, 128, 32, num_warps=2)
    trial.expect(out, wide(x) @ wide(nibbles.astype(float16) * scales.repeat(32, 0)), 1e-5)


@triton.jit
def _described(a, b, c, k, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    right = tl.make_tensor_descriptor(b, [k, 48], [48, 1], [TILE, TILE])
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        total = tl.dot(a.load([row, start]), right.load([start, column]), total)
    c.store([row, column], total)


def descriptors(trial: Trial) -> None:
    a, b = trial.floats(40, 72, dtype=float16), trial.floats(72, 48, dtype=float16)
    c = np.empty((40, 48), float32)
    left, out = (TensorDescriptor.from_tensor(DeviceArray(each), [32, 32]) for each in (a, c))
    trial.launch(_described, (2, 2), left, b, out, 72, 32)
    trial.expect(c, wide(a) @ wide(b), 1e-5)


@triton.jit
def _blocked(a, c, n, TILE: tl.constexpr):
    left = tl.make_block_ptr(a, (TILE, n), (n, 1), (0, 0), (TILE, TILE), (1, 0))
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, n, TILE):
        tile = tl.load(left, boundary_check=(1,), padding_option="zero")
        total = tl.dot(tile, tl.trans(tile), total)
        left = tl.advance(left, (0, TILE))
    tl.store(tl.make_block_ptr(c, (TILE, TILE), (TILE, 1), (0, 0), (TILE, TILE), (1, 0)), total)


def block_pointers(trial: Trial) -> None:
    if not triton.__version__.startswith(("3.7", "3.8")):
        raise NotApplicable("Triton 3.9 has no block pointers")
    a, c = trial.floats(32, 75, dtype=float16), np.empty((32, 32), float32)
    trial.launch(_blocked, (1,), a, c, 75, 32)
    trial.expect(c, wide(a) @ wide(a).T, 1e-5)


@triton.jit
def _convolve(image, weights, out, size, CHANNELS: tl.constexpr, PIXELS: tl.constexpr):
    pixel, channel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS), tl.arange(0, CHANNELS)
    total = tl.zeros((PIXELS, CHANNELS), tl.float32)
    for tap in range(9):
        y, x = pixel // size + tap // 3 - 1, pixel % size + tap % 3 - 1
        inside = (y >= 0) & (y < size) & (x >= 0) & (x < size)
        places = (y * size + x)[:, None] * CHANNELS + channel[None, :]
        taps = weights + (tap * CHANNELS + channel[:, None]) * CHANNELS + channel[None, :]
        total = tl.dot(tl.load(image + places, inside[:, None], other=0.0), tl.load(taps), total)
    places = pixel[:, None] * CHANNELS + channel[None, :]
    tl.store(out + places, tl.maximum(total, 0), pixel[:, None] < size * size)


def convolution(trial: Trial) -> None:
    image, weights = trial.floats(11, 11, 32, dtype=bfloat16), trial.floats(3, 3, 32, 32)
    weights, out = weights.astype(bfloat16), np.empty_like(image)
    trial.launch(_convolve, (2,), image, weights, out, 11, 32, 64)
    windows = sliding_window_view(np.pad(wide(image), ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    trial.expect(out, np.einsum("yxcij,ijcd->yxd", windows, wide(weights)).clip(0), 4e-3)


@triton.jit
def _attend(q, k, v, out, pages, n, window, ROWS: tl.constexpr, D: tl.constexpr):
    """Over pages of 32 keys, in a sliding window, with scores capped at 30."""
    rows, d = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None], tl.arange(0, D)[None, :]
    query = tl.load(q + rows * D + d)
    top, total = tl.full((ROWS,), -1e9, tl.float32), tl.zeros((ROWS,), tl.float32)
    result = tl.zeros((ROWS, D), tl.float32)
    for page in range(tl.cdiv(n, 32)):
        places = (tl.load(pages + page) * 32 + tl.arange(0, 32))[:, None] * D + d
        scores = tl.dot(query, tl.trans(tl.load(k + places))) / 8
        scores = 60 * tl.sigmoid(scores / 15) - 30
        distance = rows - (page * 32 + tl.arange(0, 32))[None, :]
        scores = tl.where((distance >= 0) & (distance < window), scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        result = tl.dot(weights.to(query.dtype), tl.load(v + places), result * decay[:, None])
        top, total = new_top, total * decay + tl.sum(weights, 1)
    tl.store(out + rows * D + d, result / total[:, None])


def paged_attention(dtype: Any, rows: int, depth: int, trial: Trial, **options: int) -> None:
    q, k, v = trial.floats(3, 128, depth, dtype=dtype)
    pages, out = np.array([2, 0, 3, 1], int32), np.empty_like(q)
    trial.launch(_attend, (128 // rows,), q, k, v, out, pages, 128, 50, rows, depth, **options)
    keys, values = (wide(each).reshape(4, 32, depth)[pages].reshape(128, depth) for each in (k, v))
    scores = 30 * np.tanh(wide(q) @ keys.T / 8 / 30)
    seen = np.tri(128, dtype=bool) & ~np.tri(128, k=-50, dtype=bool)
    trial.expect(out, softmax(np.where(seen, scores, -np.inf)) @ values, 2e-2)


@triton.jit
def _attention_backward(q, k, v, grad, sums, deltas, dq, dk, dv, n, D: tl.constexpr):
    i, d = tl.arange(0, 32), tl.arange(0, D)[None, :]
    own = (tl.program_id(0) * 32 + i)[:, None] * D + d
    keys, values = tl.load(k + own), tl.load(v + own)
    key_grad, value_grad = tl.zeros((32, D), tl.float32), tl.zeros((32, D), tl.float32)
    for start in range(0, n, 32):
        places = (start + i)[:, None] * D + d
        query, back = tl.load(q + places), tl.load(grad + places)
        weights = tl.exp(tl.dot(query, tl.trans(keys)) - tl.load(sums + start + i)[:, None])
        value_grad = tl.dot(tl.trans(weights.to(tl.float16)), back, value_grad)
        change = tl.dot(back, tl.trans(values)) - tl.load(deltas + start + i)[:, None]
        scores = (weights * change).to(tl.float16)
        key_grad = tl.dot(tl.trans(scores), query, key_grad)
        tl.atomic_add(dq + places, tl.dot(scores, keys))
    tl.store(dk + own, key_grad)
    tl.store(dv + own, value_grad)


def attention_backward(trial: Trial) -> None:
    q, k, v, grad = trial.floats(4, 64, 64, dtype=float16) / float16(2)
    scores = wide(q) @ wide(k).T
    weights, change = softmax(scores), wide(grad) @ wide(v).T
    sums, deltas = np.log(np.exp(scores).sum(1)), (weights * change).sum(1)
    out = np.zeros((3, 64, 64), float32)
    known = (sums.astype(float32), deltas.astype(float32))
    trial.launch(_attention_backward, (2,), q, k, v, grad, *known, *out, 64, 64)
    back = weights * (change - deltas[:, None])
    trial.expect(out, np.stack([back @ wide(k), back.T @ wide(q), weights.T @ wide(grad)]), 1e-2)


@triton.jit
def _batched(a, c, PRECISION: tl.constexpr):
    i = tl.arange(0, 32)
    places = tl.arange(0, 2)[:, None, None] * 1024 + i[None, :, None] * 32 + i[None, None, :]
    x = tl.load(a + places)
    tl.store(c + places, tl.dot(x, x, input_precision=PRECISION))


def batched(precision: str, tolerance: float, trial: Trial) -> None:
    if precision == "tf32" and trial.mcpu != "gfx942":
        raise NotApplicable("only gfx942 has tf32")
    a, c = trial.floats(2, 32, 32), np.empty((2, 32, 32), float32)
    trial.launch(_batched, (1,), a, c, precision)
    trial.expect(c, wide(a) @ wide(a), tolerance)


PROGRAMS: dict[str, Program] = {
    "matmul_f16_one_stage": partial(matmul, float16, num_stages=1, num_warps=1),
    "matmul_f16_three_stages": partial(matmul, float16, num_stages=3, DEPTH=64, num_warps=8),
    "matmul_f16_ping_pong": partial(matmul, float16, TILE=128, DEPTH=64, turned=True, num_warps=8),
    "matmul_bf16_16x16": partial(matmul, bfloat16, matrix_instr_nonkdim=16, waves_per_eu=4),
    "matmul_f32": partial(matmul, float32, DEPTH=16),
    "matmul_f64": partial(matmul, np.float64, result=np.float64, DEPTH=16),
    "matmul_int8": partial(matmul, np.int8, result=int32, DEPTH=64),
    "matmul_fp8": partial(matmul_fp8, DEPTH=64),
    "matmul_bf8": partial(matmul_fp8, wide_range=True, turned=True),
    "dot_scaled_fp4": partial(dot_scaled, "e2m1", "e2m1"),
    "dot_scaled_fp8": partial(dot_scaled, "e4m3", "e5m2", matrix_instr_nonkdim=16),
    "dot_scaled_fp8_fp4": partial(dot_scaled, "e5m2", "e2m1"),
    "dot_scaled_fp4_bf16": partial(dot_scaled, "e2m1", "bf16"),
    "dot_scaled_fp8_bf16": partial(dot_scaled, "e4m3", "bf16"),
    "int4_split_k": int4_split_k,
    "descriptors": descriptors,
    "block_pointers": block_pointers,
    "convolution": convolution,
    "paged_attention_f16": partial(paged_attention, float16, 64, 64),
    "paged_attention_bf16": partial(paged_attention, bfloat16, 128, 128, num_stages=3),
    "attention_backward": attention_backward,
    "batched_bf16x3": partial(batched, "bf16x3", 1e-4),
    "batched_tf32": partial(batched, "tf32", 1e-2),
}
