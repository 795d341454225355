"""CLBlast's BLAS kernels, each in half, single and double precision."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import int32

from benchmarks.launches.launch import Array, Inputs, Launch, Recipe, output_like, wide

_ALPHA, _BETA = 1.5, -0.5
_PRECISIONS = {"f16": (np.float16, 3e-2), "f32": (np.float32, 1e-5), "f64": (np.float64, 1e-12)}
_SIDE, _CHANNELS, _WINDOW = 20, 3, 3  # of the image and the window of im2col and col2im


class Call:
    """Makes a launch in one precision."""

    def __init__(self, inputs: Inputs, precision: str) -> None:
        self.dtype, self.tolerance = _PRECISIONS[precision]
        self.floats = partial(inputs.floats, dtype=self.dtype)
        self.output = partial(output_like, dtype=self.dtype)

    def launch(
        self,
        kernel: str,
        arguments: list[Array | float],
        groups: tuple[int, ...],
        size: tuple[int, ...],
        *answers: tuple[Array, Array],
    ) -> Launch:
        """Factors are passed as floats to the kernels in half precision."""
        kinds = {int: int32, float: np.promote_types(self.dtype, np.float32).type}
        typed = [kinds[type(each)](each) if type(each) in kinds else each for each in arguments]
        return Launch(typed, groups, size, list(answers), self.tolerance, kernel=kernel)


def _by_group(values: Array, groups: int) -> Array:
    """A row for each group of 256 work-items, which take the values in turns."""
    return values.reshape(-1, groups, 256).swapaxes(0, 1).reshape(groups, -1)


def axpy(call: Call) -> Launch:
    x, y = call.floats(5000), call.floats(5000)
    arguments = [5000, _ALPHA, x, 0, 1, y, 0, 1]
    return call.launch("Xaxpy", arguments, (10,), (256,), (y, _ALPHA * wide(x) + y))


def wide_axpy(call: Call) -> Launch:
    x, y = call.floats(8192), call.floats(8192)
    answer = _ALPHA * wide(x) + y
    return call.launch("XaxpyFastest", [8192, _ALPHA, x, y], (4,), (256,), (y, answer))


def dot(call: Call) -> Launch:
    x, y = call.floats(8192), call.floats(8192)
    answer = _by_group(wide(x) * y, 4).sum(1)
    sums = call.output(answer)
    return call.launch("Xdot", [8192, x, 0, 1, y, 0, 1, sums, 0], (4,), (256,), (sums, answer))


def norm(call: Call) -> Launch:
    x = call.floats(8192)
    answer = _by_group(wide(x) ** 2, 4).sum(1)
    sums = call.output(answer)
    return call.launch("Xnrm2", [8192, x, 0, 1, sums], (4,), (256,), (sums, answer))


def largest(call: Call) -> Launch:
    x = call.floats(8192)
    places = _by_group(np.arange(8192), 4)
    where = places[range(4), abs(x[places]).argmax(1)]
    sizes, found = call.output(where), output_like(where, np.uint32)
    answers = (sizes, abs(x[where])), (found, where)
    return call.launch("Xamax", [8192, x, 0, 1, sizes, found], (4,), (256,), *answers)


def outer_product(call: Call) -> Launch:
    x, y, a = call.floats(200), call.floats(30), call.floats(30, 200)
    arguments = [200, 30, _ALPHA, x, 0, 1, y, 0, 1, a, 0, 200, 0]
    return call.launch("Xger", arguments, (2, 4), (64, 4), (a, a + _ALPHA * np.outer(wide(y), x)))


def symmetric_update(call: Call) -> Launch:
    x, y, a = call.floats(100), call.floats(100), call.floats(100, 100)
    answer = a + np.tril(_ALPHA * (np.outer(wide(x), y) + np.outer(wide(y), x)))
    arguments = [100, _ALPHA, x, 0, 1, y, 0, 1, a, 0, 100, 1, 0]
    return call.launch("Xher2", arguments, (1, 13), (64, 4), (a, answer))


def _matrix_by_vector(call: Call, kernel: str, size: int, n: int, by_rows: bool) -> Launch:
    a, x, y = call.floats(256, n), call.floats(n), call.floats(256)
    answer = _ALPHA * wide(a) @ x + _BETA * y
    stored = a if by_rows else a.T.copy()
    vectors = [x, 0, 1, y, 0, 1, 0, 0, 0, 0]
    arguments = [256, n, _ALPHA, _BETA, int(by_rows), stored, 0, stored.shape[1], *vectors]
    return call.launch(kernel, arguments, (256 // size,), (size,), (y, answer))


def triangular_solve(call: Call) -> Launch:
    a = (call.floats(30, 30) / 8 + 2 * np.eye(30)).astype(call.dtype)
    b, x = call.floats(30), call.floats(30)
    answer = np.linalg.solve(np.tril(wide(a).T), wide(b) - x)
    arguments = [30, a, 0, 30, b, 0, 1, x, 0, 1, 0, 0, 0]
    return call.launch("trsv_forward", arguments, (1,), (32,), (x, answer))


def gemm(call: Call) -> Launch:
    """The tiled kernel. It takes A and B with k as their slow index, and C by columns."""
    m, n, k = (512, 512, 256) if call.dtype is np.float32 else (128, 128, 256)
    a, b, c = call.floats(k, m), call.floats(k, n), call.floats(n, m)
    answer = _ALPHA * wide(b).T @ wide(a) + _BETA * c
    arguments = [m, n, k, _ALPHA, _BETA, a, b, c, 0, 0]
    return call.launch("Xgemm", arguments, (m // 64, n // 64), (16, 16), (c, answer))


def direct_gemm(call: Call) -> Launch:
    """The kernel for any size, on sizes that leave partial tiles."""
    m, n, k = 100, 70, 75
    a, b, c = call.floats(k, m), call.floats(k, n), call.floats(n, m)
    answer = _ALPHA * wide(b).T @ wide(a) + _BETA * c
    matrices = [part for matrix in (a, b, c) for part in (matrix, 0, matrix.shape[1])]
    arguments = [m, n, k, _ALPHA, _BETA, *matrices, 0, 0, 0]
    return call.launch("XgemmDirectNN", arguments, (4, 3), (8, 8), (c, answer))


def transpose(call: Call) -> Launch:
    a = call.floats(128, 128)
    made = call.output(a)
    answer = (made, _ALPHA * wide(a).T)
    return call.launch("TransposeMatrixFast", [128, a, made, _ALPHA], (2, 2), (16, 16), answer)


def padded_transpose(call: Call) -> Launch:
    a = call.floats(50, 60)
    answer = np.pad(_ALPHA * wide(a).T, ((0, 4), (0, 14)))
    made = call.output(answer)
    arguments = [60, 50, 60, 0, a, 64, 64, 64, 0, made, _ALPHA, 0]
    return call.launch("TransposePadMatrix", arguments, (2, 2), (16, 16), (made, answer))


def mirror(call: Call) -> Launch:
    a = call.floats(30, 30)
    answer = np.pad(np.triu(a) + np.triu(a, 1).T, (0, 2))
    made = call.output(answer)
    arguments = [30, 30, 0, a, 32, 32, 0, made]
    return call.launch("SymmLowerToSquared", arguments, (4, 4), (8, 8), (made, answer))


def _patches() -> tuple[Array, list[float]]:
    """For each element of the columns, its pixel, or -1 in the border; and the geometry."""
    pixels = np.arange(_CHANNELS * _SIDE**2).reshape(_CHANNELS, _SIDE, _SIDE)
    padded = np.pad(pixels, ((0, 0), (1, 1), (1, 1)), constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (_SIDE, _SIDE), (1, 2))
    return windows.ravel(), [_SIDE, _SIDE, _CHANNELS, _SIDE, _SIDE, _WINDOW, _WINDOW, *[1] * 6]


def to_columns(call: Call) -> Launch:
    (pixels, geometry), image = _patches(), call.floats(_CHANNELS * _SIDE**2)
    answer = np.append(image, 0)[pixels]
    made = call.output(answer)
    arguments = [*geometry, image, 0, made, 0]
    return call.launch("Xim2colKernelNormal", arguments, (2, 8), (16, 8), (made, answer))


def from_columns(call: Call) -> Launch:
    (pixels, geometry), image = _patches(), call.floats(_CHANNELS * _SIDE**2)
    columns = call.floats(len(pixels))
    answer = image + np.bincount(pixels + 1, columns)[1:]
    arguments = [*geometry, 0, 0, 1, 1, 1, 1, columns, 0, image, 0]
    return call.launch("Xcol2imKernelNormal", arguments, (2, 8), (16, 8), (image, answer))


def _recipe(make: Callable[[Call], Launch], precision: str, inputs: Inputs) -> Launch:
    return make(Call(inputs, precision))


_BY_FILE: dict[str, list[Callable[[Call], Launch]]] = {
    "xaxpy": [axpy, wide_axpy],
    "xdot": [dot],
    "xnrm2": [norm],
    "xamax": [largest],
    "xger": [outer_product],
    "xher2": [symmetric_update],
    "trsv_forward": [
        triangular_solve,
        partial(_matrix_by_vector, kernel="Xgemv", size=128, n=140, by_rows=False),
        partial(_matrix_by_vector, kernel="XgemvFast", size=128, n=256, by_rows=False),
        partial(_matrix_by_vector, kernel="XgemvFastRot", size=32, n=128, by_rows=True),
    ],
    "xgemm": [gemm],
    "xgemmdirectnn": [direct_gemm],
    "hermlowertosquared": [mirror, transpose, padded_transpose],
    "xim2colkernelflip": [to_columns],
    "xcol2imkernelflip": [from_columns],
}
LAUNCHES: dict[str, Recipe] = {
    f"{file}-{precision}{f'#{number}' if number else ''}": partial(_recipe, make, precision)
    for file, makers in _BY_FILE.items()
    for precision in _PRECISIONS
    for number, make in enumerate(makers)
}
