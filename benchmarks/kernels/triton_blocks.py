"""Triton programs that move data within a block or between programs: scans, sorts and atomics."""

from functools import partial
from typing import Any

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16
from numpy import float16, float32, int32, int64

from benchmarks.kernels.trial import Program, Trial
from benchmarks.launches.launch import wide


@triton.jit
def _chain(decay, value, next_decay, next_value):
    return decay * next_decay, value * next_decay + next_value


@triton.jit
def _scans(decays, x, keys, out, sums, N: tl.constexpr):
    places = tl.arange(0, 4)[:, None] * N + tl.arange(0, N)[None, :]
    _, states = tl.associative_scan((tl.load(decays + places), tl.load(x + places)), 1, _chain)
    tl.store(out + places, states)
    tl.store(sums + places, tl.cumsum(tl.load(keys + places), 1, reverse=True))


def scans(trial: Trial) -> None:
    (decays, x), keys = trial.floats(2, 4, 256), trial.integers(0, 2**40, 4, 256, dtype=int64)
    out, sums, answer = np.empty_like(x), np.empty_like(keys), wide(x)
    trial.launch(_scans, (1,), decays, x, keys, out, sums, 256)
    for step in range(1, 256):
        answer[:, step] += answer[:, step - 1] * decays[:, step]
    trial.expect(out, answer, 1e-4)
    trial.expect(sums, keys[:, ::-1].cumsum(1)[:, ::-1])


@triton.jit
def _sort(x, out, best, N: tl.constexpr):
    rows = tl.arange(0, 2)[:, None]
    values = tl.load(x + rows * N + tl.arange(0, N)[None, :])
    tl.store(out + rows * N + tl.arange(0, N)[None, :], tl.flip(tl.sort(values, 1, True), 1))
    tl.store(best + rows * 8 + tl.arange(0, 8)[None, :], tl.topk(values, 8))


def sort(dtype: Any, warps: int, trial: Trial) -> None:
    x = (trial.floats(2, 128) * 30).astype(dtype)
    out, best = np.empty_like(x), np.empty((2, 8), dtype)
    trial.launch(_sort, (1,), x, out, best, 128, num_warps=warps)
    trial.expect(out, np.sort(x))
    trial.expect(best, np.sort(x)[:, :-9:-1])


@triton.jit
def _merge_moments(mean, squares, count, other_mean, other_squares, other_count):
    total, gap = count + other_count, other_mean - mean
    share = other_count / total
    return mean + gap * share, squares + other_squares + gap * gap * count * share, total


@triton.jit
def _reductions(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    values = tl.load(x + i[:, None] * N + i[None, :])
    exact = values.to(tl.float32)
    _, squares, _ = tl.reduce((exact, exact * 0, tl.full((N, N), 1, tl.float32)), 1, _merge_moments)
    tl.store(out + i, squares)
    tl.store(out + N + i, tl.argmax(values, 0))
    tl.store(out + 2 * N + i, tl.argmin(values, 1))
    tl.store(out + 3 * N + i, tl.xor_sum(values.to(tl.int8), 1))
    tl.store(out + 4 * N + i, tl.min(values, 0))


def reductions(dtype: Any, warps: int, trial: Trial) -> None:
    x, out = (trial.floats(64, 64) * 20).astype(dtype), np.empty((5, 64), float32)
    trial.launch(_reductions, (1,), x, out, 64, num_warps=warps)
    exact = wide(x)
    parity = np.bitwise_xor.reduce(exact.astype(np.int8), 1)
    trial.expect(out[0], exact.var(1) * 64, 1e-5)
    trial.expect(out[1:], np.stack([exact.argmax(0), exact.argmin(1), parity, exact.min(0)]))


@triton.jit
def _histogram(keys, counts, n, BINS: tl.constexpr):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    found = tl.histogram(tl.load(keys + i, i < n), BINS, i < n)
    tl.atomic_add(counts + tl.arange(0, BINS), found)


def histogram(trial: Trial) -> None:
    keys, counts = trial.integers(0, 128, 1500), np.zeros(128, int32)
    trial.launch(_histogram, (3,), keys, counts, 1500, 128)
    trial.expect(counts, np.bincount(keys, minlength=128))


@triton.jit
def _scatter(keys, x, out, n, EXTREMES: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    places, values = out + tl.load(keys + i, i < n, other=0), tl.load(x + i, i < n)
    tl.atomic_add(places, values, i < n)
    tl.atomic_add(out + 16 + i % 256, values, i < n, sem="relaxed", scope="sys")
    if EXTREMES:
        tl.atomic_max(places + 272, values, i < n, sem="relaxed")
        tl.atomic_min(places + 288, values, i < n, sem="release", scope="cta")


def atomics(dtype: Any, trial: Trial) -> None:
    lowest = 0 if dtype is int64 else -4  # Triton compares these as unsigned within a wave
    keys, x = trial.integers(0, 16, 600), trial.integers(lowest, 5, 600, dtype=dtype)
    out, answer, extremes = np.ones(304, dtype), np.ones(304), x.itemsize > 2
    trial.launch(_scatter, (3,), keys, x, out, 600, extremes, num_warps=2)
    np.add.at(answer, keys, wide(x))
    np.add.at(answer, 16 + np.arange(600) % 256, wide(x))
    if extremes:
        np.maximum.at(answer, keys + 272, x)
        np.minimum.at(answer, keys + 288, x)
    trial.expect(out, answer)


@triton.jit
def _norm_backward(x, grad, weights, dx, dw, lock, n, BLOCK: tl.constexpr):
    """The rows add up the weights' gradient under a spin lock."""
    i = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * n + i, i < n
    values = tl.load(x + places, inside, other=0).to(tl.float32)
    back = tl.load(grad + places, inside, other=0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / n, 0)
    scale = tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    normal, weighted = centred * scale, back * tl.load(weights + i, inside, other=0)
    change = weighted - (normal * tl.sum(normal * weighted) + tl.sum(weighted)) / n
    tl.store(dx + places, change * scale, inside)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(dw + i, tl.load(dw + i, inside) + back * normal, inside)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def layer_norm_backward(trial: Trial) -> None:
    (x, grad), weights = trial.floats(2, 6, 1000, dtype=float16), trial.floats(1000, dtype=float16)
    dx, dw = np.empty_like(x), np.zeros(1000, float32)
    trial.launch(_norm_backward, (6,), x, grad, weights, dx, dw, np.zeros(1, int32), 1000, 1024)
    scale = 1 / np.sqrt(wide(x).var(1, keepdims=True) + 1e-5)
    normal, weighted = (x - wide(x).mean(1, keepdims=True)) * scale, wide(grad) * weights
    means = [each.mean(1, keepdims=True) for each in (normal * weighted, weighted)]
    trial.expect(dx, (weighted - normal * means[0] - means[1]) * scale, 1e-3)
    trial.expect(dw, (grad * normal).sum(0), 1e-5)


@triton.jit
def _gather(table, rows, picks, out, N: tl.constexpr):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, N)[None, :]
    values = tl.load(table + tl.load(rows + i) * N + j, cache_modifier=".cg")
    choices = tl.load(picks + i * N + j)
    along, across = tl.gather(values, choices, 1), tl.gather(values, choices % 16, 0)
    places = i * 2 * N + tl.arange(0, 2 * N)[None, :]
    tl.store(out + places, tl.interleave(along, across), cache_modifier=".cs")


def gather(dtype: Any, trial: Trial) -> None:
    table, rows = (trial.floats(99, 32) * 30).astype(dtype), trial.integers(0, 99, 16, dtype=int64)
    picks, out = trial.integers(0, 32, 16, 32), np.empty((16, 32, 2), dtype)
    trial.launch(_gather, (1,), table, rows, picks, out, 32)
    along = np.take_along_axis(table[rows], picks, 1)
    trial.expect(out, np.stack([along, np.take_along_axis(table[rows], picks % 16, 0)], 2))


@triton.jit
def _compact(x, flags, out, count, n):
    total = 0
    for start in tl.range(0, n, 256, num_stages=3):
        i = start + tl.arange(0, 256)
        keep = tl.load(flags + i, i < n, other=False)
        places = total + tl.cumsum(keep.to(tl.int32)) - 1
        tl.store(out + places, tl.load(x + i, keep), keep)
        total += tl.sum(keep.to(tl.int32))
    tl.store(count, total)


def compaction(trial: Trial) -> None:
    x, count = trial.floats(900), np.zeros(1, int32)
    out = np.empty_like(x)
    trial.launch(_compact, (1,), x, x > 0.3, out, count, 900)
    trial.expect(out[: count[0]], x[x > 0.3])


@triton.jit
def _cross_entropy(logits, labels, losses, n, BLOCK: tl.constexpr):
    label = tl.load(labels + tl.program_id(0))
    if label < 0:
        tl.store(losses + tl.program_id(0), 0.0)
        return
    row = logits + tl.program_id(0).to(tl.int64) * n
    top, total = -float("inf"), 0.0
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        values = tl.load(row + i, i < n, other=-float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(values))
        top, total = new_top, total * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top))
    tl.store(losses + tl.program_id(0), top + tl.log(total) - tl.load(row + label))


def cross_entropy(trial: Trial) -> None:
    logits, labels = trial.floats(4, 5003, dtype=bfloat16), np.array([7, -100, 5002, 0])
    losses = np.empty(4, float32)
    trial.launch(_cross_entropy, (4,), logits, labels, losses, 5003, 2048, num_warps=16)
    answer = np.log(np.exp(wide(logits)).sum(1)) - wide(logits)[range(4), labels]
    trial.expect(losses, answer * (labels >= 0), 1e-5)


@triton.jit(noinline=True)
def _collatz(out, number):
    steps = 0
    while number != 1:
        number = tl.where(number % 2 == 0, number // 2, 3 * number + 1)
        steps += 1
    tl.store(out, steps)


@triton.jit
def _calls(out, first):
    _collatz(out + tl.program_id(0), first + tl.program_id(0).to(tl.int64))


def calls(trial: Trial) -> None:
    out = np.empty(3, int32)
    trial.launch(_calls, (3,), out, 25)
    trial.expect(out, np.array([23, 10, 111]))


PROGRAMS: dict[str, Program] = {
    "scans": scans,
    "sort_f32": partial(sort, float32, 2),
    "sort_f16": partial(sort, float16, 1),
    "sort_int64": partial(sort, int64, 4),
    "reductions_bf16": partial(reductions, bfloat16, 8),
    "reductions_f64": partial(reductions, np.float64, 4),
    "histogram": histogram,
    **{
        f"atomics_{np.dtype(dtype).name}": partial(atomics, dtype)
        for dtype in (float16, bfloat16, float32, np.float64, int64)
    },
    "layer_norm_backward": layer_norm_backward,
    "gather_f32": partial(gather, float32),
    "gather_int8": partial(gather, np.int8),
    "compaction": compaction,
    "cross_entropy": cross_entropy,
    "calls": calls,
}
