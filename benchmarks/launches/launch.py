"""A launch with its answer, and the means to make inputs for one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
_UNWRITTEN = 0xFF  # a NaN in every float type


@dataclass(frozen=True)
class Launch:
    """`answers` pairs each output buffer with what it must hold afterwards. NaNs are equal."""

    arguments: list[Any]
    groups: tuple[int, ...]
    local_size: tuple[int, ...]
    answers: list[tuple[Array, Array]]
    tolerance: float = 0  # as a share of an answer's size plus the answers' mean size
    lds_bytes: int = 0
    kernel: str = ""  # needed where the file has several

    @property
    def global_size(self) -> tuple[int, ...]:
        return tuple(a * b for a, b in zip(self.groups, self.local_size, strict=True))

    def mismatch(self) -> str:
        """The first wrong element, or nothing."""
        for number, (output, answer) in enumerate(self.answers):
            got, wanted = (each.astype(np.float64).ravel() for each in (output, answer))
            size = np.nan_to_num(abs(wanted), posinf=0)
            with np.errstate(invalid="ignore"):
                close = abs(got - wanted) <= self.tolerance * (size + size.mean())
            same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
            wrong = np.flatnonzero(~close & ~same)
            if len(wrong):
                first = wrong[0]
                return (
                    f"output {number}: {len(wrong)} of {len(got)} elements are wrong; "
                    f"element {first} is {got[first]}, not {wanted[first]}"
                )
        return ""


class Inputs:
    """The same random arrays for every compiler."""

    def __init__(self, wave_size: int) -> None:
        self.wave_size = wave_size
        self._random = np.random.default_rng(1)

    def floats(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        return self._random.standard_normal(shape, np.float32).astype(dtype)

    def integers(self, low: int, high: int, *shape: int, dtype: DTypeLike = np.int32) -> Array:
        return self._random.integers(low, high, shape).astype(dtype)


Recipe = Callable[[Inputs], Launch]


def output_like(answer: Array, dtype: DTypeLike) -> Array:
    return np.full(answer.size * np.dtype(dtype).itemsize, _UNWRITTEN, np.uint8).view(dtype)


def wide(array: Array) -> Array:
    return array.astype(np.float64)


def softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    result: Array = powers / powers.sum(-1, keepdims=True)
    return result


def gelu(x: Array) -> Array:
    result: Array = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return result


def causal(scores: Array) -> Array:
    return np.where(np.tri(scores.shape[-1], dtype=bool), scores, -np.inf)
