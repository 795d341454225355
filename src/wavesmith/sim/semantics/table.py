"""How an instruction's meaning is written down: a signature, and a function of plain values.

A signature such as `"u32 mask = u32 u32 mask"` gives the kinds of the results and of the sources,
in assembly order. The emulator fetches sources of those kinds, with every modifier applied, calls
the function, and converts what it returns to the kinds of the results. So a row says nothing of
registers, `exec`, `op_sel`, DPP, SDWA, clamping or denormals.

| Kind | Value |
|---|---|
| `u8` .. `u64`, `i8` .. `i64`, `f16` .. `f64`, `bf16` | a number |
| `raw16` .. `raw64` | a float that is never flushed |
| `u24`, `i24` | the low 24 bits of a register, extended |
| `f16x2`, `i8x4`, ... | packed elements; a vector function sees them lane after lane |
| `mix` | an f32, or either f16 of the register, as the instruction says |
| `mask` | a lane's bit of a scalar operand |
| `+kind` | as a source: what the destination held before |
| `scc`, `vcc`, `exec`, `lane` | implicit: that register, or the lane's number |
| `nz` | as a result: SCC, set if the result before it is not zero |
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from wavesmith.lazy import cached_property

Array = NDArray[Any]
Function = Callable[..., Any]
_BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
float_limits: Function = ml_dtypes.finfo  # as `np.finfo`, for the small formats too


@dataclass(frozen=True)
class Kind:
    """The type of one source or result. `family` is u, i, f, bf, or one of the special names."""

    family: str
    element_bits: int = 32
    count: int = 1
    from_destination: bool = False

    @property
    def bits(self) -> int:
        return self.element_bits * self.count

    @property
    def is_float(self) -> bool:
        return self.family in ("f", "bf", "raw", "mix")

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.family == "bf":
            return _BFLOAT16
        size = 4 if self.element_bits == 24 else self.element_bits // 8
        return np.dtype(f"{'f' if self.is_float else self.family}{size}")


@cache
def kind(text: str) -> Kind:
    parts = re.fullmatch(r"(\+?)([a-z]+)(\d*)(?:x(\d+))?", text)
    assert parts, text
    return Kind(parts[2], int(parts[3] or 32), int(parts[4] or 1), bool(parts[1]))


@dataclass(frozen=True)
class Operation:
    """The meaning of one instruction."""

    results: tuple[Kind, ...]
    sources: tuple[Kind, ...]
    compute: Function
    # Keyword arguments of `compute` that come from the instruction, the mode or the processor.
    options: tuple[str, ...] = ()
    # An integer operation that `clamp` saturates. `compute` then also gets widened sources.
    saturates: bool = False
    # Denormal sources and results are flushed whatever the mode says.
    flushes: bool = False
    # For an operation that obeys the rounding mode: its sources as the a, b, c of a * b + c.
    terms: Function | None = None


class Table(dict[str, Operation]):
    """Operations by canonical instruction name."""

    def define(self, names: str, signature: str, compute: Function, **traits: Any) -> None:
        """Give each of the blank-separated names this meaning."""
        results, sources = (tuple(map(kind, side.split())) for side in signature.split("="))
        operation = Operation(results, sources, compute, **traits)
        self.update(dict.fromkeys(names.split(), operation))

    def family(
        self, types: Iterable[str], names: str, signature: str, compute: Function, **traits: Any
    ) -> None:
        """Define an operation for each type, which stands for `T` in the names and signature."""
        for name in types:
            self.define(names.replace("T", name), signature.replace("T", name), compute, **traits)


def bits_of(values: Array) -> Array:
    """The same bytes, as unsigned integers."""
    return values.view(f"u{values.itemsize}")


def interleave(*parts: Array) -> Array:
    """The elements of a packed result, lowest first."""
    packed = np.empty(len(parts) * len(parts[0]), parts[0].dtype)
    for position, part in enumerate(parts):
        packed[position :: len(parts)] = part
    return packed
