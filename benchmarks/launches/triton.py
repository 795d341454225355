"""The `triton` suite. Its IR does not say how much LDS it needs; `lds` is enough on any target.

Sizes are multiples of 16, as the kernels were told, but not of the block, so that masks matter.
"""

from functools import partial
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy import float16, float32, int32
from numpy.typing import DTypeLike

from benchmarks.launches.launch import (
    Array,
    Inputs,
    Launch,
    Recipe,
    causal,
    gelu,
    output_like,
    softmax,
    wide,
)

_BLOCK = 1024
_COUNT = 7 * _BLOCK + 400


def _launch(
    inputs: Inputs,
    arguments: list[Any],
    groups: tuple[int, ...],
    answers: list[tuple[Array, Array]],
    tolerance: float = 0,
    lds: int = 0,
    warps: int = 4,
) -> Launch:
    local_size = (warps * inputs.wave_size, 1)[: len(groups)]
    # Triton appends two pointers to scratch space that these kernels do not use.
    return Launch([*arguments, None, None], groups, local_size, answers, tolerance, lds)


def vector_add(inputs: Inputs) -> Launch:
    x, y = inputs.floats(_COUNT), inputs.floats(_COUNT)
    out = output_like(x, float32)
    return _launch(inputs, [x, y, out, int32(_COUNT)], (8,), [(out, x + y)])


def row_softmax(inputs: Inputs) -> Launch:
    x = inputs.floats(8, 4000)
    out = output_like(x, float32)
    return _launch(inputs, [x, out, int32(4000)], (8,), [(out, softmax(wide(x)))], 1e-5, lds=16)


def layer_norm(inputs: Inputs) -> Launch:
    x, weight, bias = (
        inputs.floats(*shape, dtype=float16) for shape in ((8, 4000), (4000,), (4000,))
    )
    centred = wide(x) - wide(x).mean(1, keepdims=True)
    answer = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * weight + bias
    out = output_like(x, float16)
    arguments = [x, weight, bias, out, int32(4000), float32(1e-5)]
    return _launch(inputs, arguments, (8,), [(out, answer)], 1e-3, lds=16)


def matmul(dtype: DTypeLike, tile_rows: int, tolerance: float, inputs: Inputs) -> Launch:
    m, n, k = tile_rows + 80, 208, 272
    a, b = inputs.floats(m, k, dtype=dtype), inputs.floats(k, n, dtype=dtype)
    answer = wide(a) @ wide(b)
    out = output_like(answer, dtype)
    arguments = [a, b, out, int32(m), int32(n), int32(k)]
    return _launch(inputs, arguments, (4,), [(out, answer)], tolerance, lds=32768, warps=8)


def flash_attention(inputs: Inputs) -> Launch:
    q, k, v = (inputs.floats(2, 256, 64, dtype=float16) for _ in range(3))
    scale = np.log2(np.e) / 8  # the kernel takes powers of two
    answer = softmax(causal(wide(q) @ wide(k).swapaxes(1, 2) / 8)) @ wide(v)
    out = output_like(answer, float16)
    arguments = [q, k, v, out, int32(256), float32(scale)]
    return _launch(inputs, arguments, (2, 2), [(out, answer)], 4e-3, lds=32768)


def histogram(inputs: Inputs) -> Launch:
    keys, weights = inputs.integers(0, 1000, _COUNT), inputs.floats(_COUNT)
    counts, sums = np.zeros(256, int32), np.zeros(256, float32)
    answers = [(counts, np.bincount(keys & 255)), (sums, np.bincount(keys & 255, weights))]
    return _launch(
        inputs, [keys, weights, counts, sums, int32(_COUNT)], (8,), answers, 1e-5, lds=4096
    )


def cumsum(inputs: Inputs) -> Launch:
    x = inputs.floats(8, 1008)
    out = output_like(x, float32)
    return _launch(inputs, [x, out, int32(1008)], (8,), [(out, wide(x).cumsum(1))], 1e-5, lds=32)


def transpose(inputs: Inputs) -> Launch:
    x = inputs.floats(176, 112, dtype=float16)
    out = output_like(x, float16)
    return _launch(inputs, [x, out, int32(176), int32(112)], (3, 2), [(out, x.T)], lds=8192)


def rope(inputs: Inputs) -> Launch:
    x = inputs.floats(8, 32, 2, 64, dtype=bfloat16)
    angles = np.arange(8)[:, None, None] * 10000 ** (-np.arange(64) / 64)
    turned = (wide(x[:, :, 0]) + 1j * wide(x[:, :, 1])) * np.exp(1j * angles)
    out = output_like(x, bfloat16)
    answer = np.stack([turned.real, turned.imag], axis=2)
    return _launch(inputs, [x, out, float32(10000)], (8,), [(out, answer)], 4e-3)


def dequant_int8(inputs: Inputs) -> Launch:
    values = inputs.integers(-128, 128, _COUNT, dtype=np.int8)
    scales = inputs.floats(_COUNT // 48 + 1, dtype=float16)
    answer = values.astype(float16) * scales[np.arange(_COUNT) // 48]
    out = output_like(answer, float16)
    return _launch(inputs, [values, scales, out, int32(_COUNT), int32(48)], (8,), [(out, answer)])


def philox_uniform(seed: int, counters: Array) -> Array:
    """The first word of Philox-4x32-10 (Salmon et al., 2011), folded to 31 bits and scaled."""
    low = 2**32 - 1
    a = counters.astype(np.uint64)
    b = c = d = np.zeros_like(a)
    for turn in range(10):
        first_key, second_key = (
            seed + turn * 0x9E3779B9 & low,
            (seed >> 32) + turn * 0xBB67AE85 & low,
        )
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (
            right >> 32 ^ b ^ first_key,
            right & low,
            left >> 32 ^ d ^ second_key,
            left & low,
        )
    word = a.astype(int32)
    uniform: Array = np.maximum(word, ~word) / 2**31
    return uniform


def gelu_dropout(inputs: Inputs) -> Launch:
    x, seed = inputs.floats(_COUNT, dtype=float16), 0x123456789ABC
    answer = np.where(philox_uniform(seed, np.arange(_COUNT)) > 0.25, gelu(wide(x)) / 0.75, 0)
    out = output_like(x, float16)
    arguments = [x, out, int32(_COUNT), float32(0.25), np.int64(seed)]
    return _launch(inputs, arguments, (8,), [(out, answer)], 1e-3)


LAUNCHES: dict[str, Recipe] = {
    "cumsum": cumsum,
    "dequant_int8": dequant_int8,
    "flash_attention": flash_attention,
    "gelu_dropout": gelu_dropout,
    "histogram": histogram,
    "layer_norm": layer_norm,
    "matmul_bf16": partial(matmul, bfloat16, 256, 4e-3),
    "matmul_f16": partial(matmul, float16, 128, 1e-3),
    "matmul_f16_large": partial(matmul, float16, 128, 1e-3),
    "rope": rope,
    "softmax": row_softmax,
    "transpose": transpose,
    "vector_add": vector_add,
    "vector_add_large": vector_add,
}
