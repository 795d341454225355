"""tinygrad programs, each with NumPy's answer."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy import float16, float32, float64, int64
from numpy.lib.stride_tricks import sliding_window_view
from tinygrad import Context, Tensor, TinyJit, Variable, dtypes

from benchmarks.kernels.trial import NotApplicable, Program, Trial
from benchmarks.launches.launch import causal, softmax, wide


def matmul(name: str, trial: Trial) -> None:
    if (name, trial.mcpu) == ("fp8", "gfx942"):
        raise NotApplicable(
            "tinygrad gives halves to gfx942's fp8 instruction, which is invalid IR"
        )
    numpy_type, tinygrad_type = {
        "bf16": (ml_dtypes.bfloat16, dtypes.bfloat16),
        "f16": (float16, dtypes.half),
        "fp8": (ml_dtypes.float8_e4m3fn, dtypes.fp8e4m3),
        "int8": (np.int8, dtypes.int8),
    }[name]
    a, b = ((trial.floats(*shape) * 3).astype(numpy_type) for shape in ((16, 128), (128, 32)))
    left, right = (Tensor(each.astype(float32)).cast(tinygrad_type).realize() for each in (a, b))
    total = left.matmul(right, dtype=dtypes.int32 if name == "int8" else dtypes.float32)
    # Without matrix instructions, tinygrad rounds each product to the factors' type.
    trial.expect(total.numpy(), wide(a) @ wide(b), {"fp8": 0.2, "int8": 0}.get(name, 1e-2))


def convolution(trial: Trial) -> None:
    image, weights = trial.floats(1, 4, 9, 9), trial.floats(6, 2, 3, 3)
    result = Tensor(image).conv2d(Tensor(weights), groups=2, stride=2, padding=1).avg_pool2d(2)
    windows = sliding_window_view(np.pad(image[0], ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    groups = wide(windows[:, :8:2, :8:2]).reshape(2, 2, 4, 4, 3, 3)
    answer = np.einsum("gcyxij,gdcij->gdyx", groups, weights.reshape(2, 3, 2, 3, 3))
    trial.expect(result.numpy(), answer.reshape(6, 2, 2, 2, 2).mean((2, 4)), 1e-5)


def attention(trial: Trial) -> None:
    q, k, v = trial.floats(3, 1, 2, 16, 16, dtype=float16)
    result = Tensor(q).scaled_dot_product_attention(Tensor(k), Tensor(v), is_causal=True)
    scores = causal(wide(q) @ wide(k).swapaxes(2, 3) / 4)
    trial.expect(result.numpy(), softmax(scores) @ wide(v), 1e-2)


def training_step(trial: Trial) -> None:
    x, weights, labels = trial.floats(8, 12), trial.floats(12, 10), trial.integers(0, 10, 8)
    learned = Tensor(weights)
    loss = (Tensor(x).layernorm() @ learned).sparse_categorical_crossentropy(Tensor(labels))
    (gradient,) = loss.gradient(learned)
    normal = (x - wide(x).mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    answer = normal.T @ (softmax(normal @ weights) - np.eye(10)[labels]) / 8
    trial.expect(gradient.numpy(), answer, 1e-4)


def sort_and_scan(trial: Trial) -> None:
    x = trial.floats(3, 8)
    trial.expect(Tensor(x).sort()[0].cumsum(1).numpy(), np.sort(wide(x)).cumsum(1), 1e-5)


def gather_and_scatter(trial: Trial) -> None:
    table, rows = trial.floats(50, 12), trial.integers(0, 50, 7)
    trial.expect(Tensor(table)[Tensor(rows)].numpy(), table[rows])
    counts = Tensor.zeros(50).scatter_reduce(0, Tensor(rows), Tensor.ones(7), "sum")
    trial.expect(counts.numpy(), np.bincount(rows, minlength=50))


def maths(dtype: Any, tolerance: float, trial: Trial) -> None:
    x = trial.floats(257, dtype=dtype)
    t, a = Tensor(x), wide(x)
    result = t.sin() + t.tanh() + t.abs().sqrt() + t.softplus() + (t * 4).floor() / 3
    answer = np.sin(a) + np.tanh(a) + np.sqrt(abs(a)) + np.log1p(np.exp(a)) + np.floor(a * 4) / 3
    trial.expect(result.numpy(), answer, tolerance)


def integers(dtype: Any, trial: Trial) -> None:
    x, y = trial.integers(-(2**62), 2**62, 2, 300, dtype=dtype)
    y = y >> y.itemsize * 4 | 2
    a, b = Tensor(x), Tensor(y)
    result = (a // b + a % 11 ^ (a < b).where(a >> 3, a.maximum(b) * 3)).numpy()
    answer = x // y + x % 11 ^ np.where(x < y, x >> 3, np.maximum(x, y) * 3)
    trial.expect(result.view(np.uint8), answer.view(np.uint8))


def random_numbers(trial: Trial) -> None:
    """The answer is that of tinygrad's own interpreter."""

    def draw() -> Any:
        Tensor.manual_seed(7)
        return Tensor.rand(64).numpy()

    with Context(DEV="PYTHON"):
        answer = draw()
    trial.expect(draw(), answer)


def symbolic_shapes(trial: Trial) -> None:
    x = trial.floats(40, 16)
    rows, total = Tensor(x).realize(), TinyJit(lambda t, n: t[:n].square().sum(0).realize())
    for count in (3, 40, 17):
        result = total(rows, Variable("n", 1, 40).bind(count))
        trial.expect(result.numpy(), np.square(wide(x[:count])).sum(0), 1e-5)


PROGRAMS: dict[str, Program] = {
    **{f"matmul_{name}": partial(matmul, name) for name in ("f16", "bf16", "fp8", "int8")},
    "convolution": convolution,
    "attention": attention,
    "training_step": training_step,
    "sort_and_scan": sort_and_scan,
    "gather_and_scatter": gather_and_scatter,
    "maths_f16": partial(maths, float16, 4e-3),
    "maths_f64": partial(maths, float64, 1e-9),
    "integers_int64": partial(integers, int64),
    "integers_uint8": partial(integers, np.uint8),
    "random_numbers": random_numbers,
    "symbolic_shapes": symbolic_shapes,
}
