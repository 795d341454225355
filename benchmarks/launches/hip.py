"""The `hip` suite."""

from functools import partial

import numpy as np
from numpy import float32, int32

from benchmarks.launches.launch import Inputs, Launch, Recipe, output_like, wide

_DIVISORS = np.array([1, 2, 3, 5, 8, 13, *[0] * 10])  # a constant table in struct_call


def saxpy(inputs: Inputs) -> Launch:
    x, y = inputs.floats(2, 4000)
    return Launch([float32(1.5), x, y, int32(4000)], (16,), (256,), [(y, 1.5 * wide(x) + y)], 1e-6)


def reduce(inputs: Inputs) -> Launch:
    x, total = inputs.floats(20000) + 1, np.zeros(1, float32)
    return Launch(
        [x, total, np.int64(len(x))], (8,), (256,), [(total, wide(x).sum(keepdims=True))], 1e-6
    )


def sgemm(inputs: Inputs) -> Launch:
    a, b = inputs.floats(2, 128, 128)
    c = output_like(a, float32)
    return Launch([a, b, c, int32(128)], (8, 8), (16, 16), [(c, wide(a) @ wide(b))], 1e-5)


def local_sort(inputs: Inputs) -> Launch:
    """Each work-item sorts the first 41 of its 64 numbers."""
    rows = inputs.integers(-1000, 1000, 256, 64)
    answer = np.hstack([np.sort(rows[:, :41]), rows[:, 41:]])
    return Launch([rows, int32(41)], (2,), (128,), [(rows, answer)])


def struct_call(operation: int, inputs: Inputs) -> Launch:
    """The argument is a structure: the data, its length, an operation and eight coefficients."""
    x, coefficients = abs(wide(inputs.floats(1000))), wide(inputs.floats(8))
    with np.errstate(divide="ignore"):
        answers = [
            np.polyval(coefficients, x),
            np.sqrt(x),
            x / _DIVISORS[np.arange(len(x)) % 16],
            -x,
        ]
    structure = (x, int32(len(x)), int32(operation), coefficients.tobytes())
    return Launch([structure], (4,), (256,), [(x, answers[operation])], 1e-14)


LAUNCHES: dict[str, Recipe] = {
    "local_sort": local_sort,
    "reduce": reduce,
    "saxpy": saxpy,
    "sgemm": sgemm,
    **{f"struct_call#{operation}": partial(struct_call, operation) for operation in range(4)},
}
