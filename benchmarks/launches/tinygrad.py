"""The `tinygrad` suite. A kernel's first argument is its output, and its shapes are compiled in.

Each launch runs the leading part of the grid, on just the rows of the tensors that this part uses.
An operation that takes several kernels has a launch for each, fed with NumPy's partial results.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from ml_dtypes import bfloat16
from numpy import float16, float32, int32
from numpy.lib.stride_tricks import sliding_window_view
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

Shape = tuple[int, ...]


def _launch(
    answer: Array,
    operands: list[Array],
    groups: Shape,
    local_size: Shape,
    tolerance: float = 0,
    dtype: DTypeLike | None = None,
) -> Launch:
    out = output_like(answer, dtype or operands[-1].dtype)
    return Launch([out, *operands], groups, local_size, [(out, answer)], tolerance)


def add(inputs: Inputs) -> Launch:
    x, y = inputs.floats(2, 256 * 128)
    return _launch(x + y, [x, y], (256,), (32,))


def elementwise(
    function: Callable[[Array], Array], dtype: DTypeLike, tolerance: float, inputs: Inputs
) -> Launch:
    x = inputs.floats(256 * 128, dtype=dtype)
    return _launch(function(wide(x)), [x], (256,), (32,), tolerance)


def int_divmod(inputs: Inputs) -> Launch:
    x = inputs.integers(-(2**31) + 1, 2**31, 4096)
    y = x[::-1] >> inputs.integers(0, 31, 4096) | 1
    return _launch(x // y % 7, [x, y], (32,), (32,))


def dequant_int8(inputs: Inputs) -> Launch:
    values, scales = (
        inputs.integers(-128, 128, 256, 128, dtype=np.int8),
        inputs.floats(256, 1, dtype=float16),
    )
    return _launch(values.astype(float16) * scales, [values, scales], (2, 32), (8, 16))


def transpose_pad(inputs: Inputs) -> Launch:
    x = inputs.floats(1000, 1000)
    return _launch(np.pad(x.T, 12), [x], (16, 128), (8, 16))


def row_sums(rows: int, length: int, inputs: Inputs) -> Launch:
    x = inputs.floats(rows, length)
    return _launch(wide(x).sum(1), [x], (rows,), (16,), 1e-4)


def cumsum(inputs: Inputs) -> Launch:
    x = inputs.floats(16, 256)
    return _launch(wide(x).cumsum(1), [x], (16, 2), (8, 16), 1e-5)


def _row_statistics(x: Array) -> dict[str, Array]:
    """What the first kernels of argmax, softmax and layer norm work out for each row."""
    largest = x.max(-1, keepdims=True)
    return {
        "x": x,
        "largest": largest,
        "argmax": x.argmax(-1).astype(int32),
        "exp_sum": np.exp(wide(x) - largest).sum(-1, keepdims=True).astype(x.dtype),
        "mean": wide(x).mean(-1, keepdims=True).astype(x.dtype),
        "deviation": np.sqrt(np.nan_to_num(wide(x), neginf=0).var(-1, keepdims=True) + 1e-5).astype(
            x.dtype
        ),
    }


def row_statistic(result: str, operands: str, tolerance: float, inputs: Inputs) -> Launch:
    known = _row_statistics(inputs.floats(64, 1024))
    given = [known[name] for name in operands.split()]
    return _launch(known[result], given, (64,), (16,), tolerance, known[result].dtype)


def normalise_softmax(inputs: Inputs) -> Launch:
    known = _row_statistics(inputs.floats(64, 1024))
    given = [known[name] for name in ("x", "largest", "exp_sum")]
    return _launch(softmax(wide(known["x"])), given, (16, 8), (8, 16), 1e-5)


def normalise_layer(inputs: Inputs) -> Launch:
    known = _row_statistics(inputs.floats(64, 1024))
    x, mean, deviation = (known[name] for name in ("x", "mean", "deviation"))
    return _launch((wide(x) - mean) / deviation, [x, mean, deviation], (16, 8), (8, 16), 1e-5)


def matvec(inputs: Inputs) -> Launch:
    vector, matrix = inputs.floats(4096, dtype=float16), inputs.floats(4096, 4096, dtype=float16)
    return _launch(
        vector.astype(float32) @ matrix.astype(float32), [vector, matrix], (32,), (32,), 2e-3
    )


def matmul_f32(inputs: Inputs) -> Launch:
    a, b = inputs.floats(64, 1024), inputs.floats(1024, 1024)
    return _launch(wide(a) @ wide(b), [a, b], (16, 2), (8, 16), 1e-5)


def matmul_on_matrix_units(dtype: DTypeLike, tolerance: float, inputs: Inputs) -> Launch:
    a, b = inputs.floats(128, 1024, dtype=dtype), inputs.floats(1024, 1024, dtype=dtype)
    return _launch(wide(a) @ wide(b), [a, b], (4, 2), (inputs.wave_size, 4), tolerance)


def conv3x3(inputs: Inputs) -> Launch:
    image, weights = inputs.floats(64, 56, 56), inputs.floats(64, 64, 3, 3)
    windows = sliding_window_view(np.pad(wide(image), ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    answer = np.maximum(np.tensordot(weights[:32], windows, ((1, 2, 3), (0, 3, 4))), 0)
    return _launch(answer, [image, weights], (49, 1, 1), (8, 8, 2), 1e-5)


def max_pool(inputs: Inputs) -> Launch:
    planes = inputs.floats(8, 112, 112)
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
    answer = sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2].max((3, 4))
    return _launch(answer, [planes], (7, 7, 4), (2, 8, 8))


def attention(stage: int, inputs: Inputs) -> Launch:
    q, k, v = (inputs.floats(2, 512, 64, dtype=float16) for _ in range(3))
    scores = causal(wide(q) @ wide(k).swapaxes(1, 2) / 8).astype(float16)
    known, wave = _row_statistics(scores), inputs.wave_size
    largest, exp_sum = known["largest"], known["exp_sum"]
    return [
        _launch(scores, [q, k], (2, 8, 2), (wave, 4, 1), 1e-3),
        _launch(largest, [scores], (8,), (32,)),
        _launch(exp_sum, [scores, largest], (8,), (32,), 2e-3),
        _launch(
            softmax(wide(scores)) @ wide(v), [scores, largest, exp_sum, v], (8, 2), (wave, 1), 8e-3
        ),
    ][stage]


LAUNCHES: dict[str, Recipe] = {
    "add": add,
    "argmax_0": partial(row_statistic, "largest", "x", 0),
    "argmax_1": partial(row_statistic, "argmax", "x largest", 0),
    **{f"attention_{stage}": partial(attention, stage) for stage in range(4)},
    "conv3x3": conv3x3,
    "cumsum": cumsum,
    "dequant_int8": dequant_int8,
    "gelu_f16": partial(elementwise, gelu, float16, 4e-3),
    "int_divmod": int_divmod,
    "layer_norm_0": partial(row_statistic, "mean", "x", 1e-4),
    "layer_norm_1": partial(row_statistic, "deviation", "x mean", 1e-5),
    "layer_norm_2": normalise_layer,
    "matmul_bf16": partial(matmul_on_matrix_units, bfloat16, 4e-3),
    "matmul_f16": partial(matmul_on_matrix_units, float16, 1e-3),
    "matmul_f32": matmul_f32,
    "matvec": matvec,
    "max_pool": max_pool,
    "sin": partial(elementwise, np.sin, float32, 1e-5),
    "softmax_0": partial(row_statistic, "largest", "x", 0),
    "softmax_1": partial(row_statistic, "exp_sum", "x largest", 1e-5),
    "softmax_2": normalise_softmax,
    "sum_0": partial(row_sums, 64, 4096),
    "sum_1": partial(row_sums, 1, 256),
    "transpose_pad": transpose_pad,
}
