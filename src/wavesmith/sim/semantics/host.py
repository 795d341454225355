"""Two operations that the compiled build does in C, and the plain one alike in NumPy."""

from typing import Any

import numpy as np

from wavesmith.sim.semantics import rounding
from wavesmith.sim.semantics.table import Array

try:
    from wavesmith.sim.semantics.loops import deinterleave, multiply_add
except ImportError:
    IS_COMPILED = False
else:
    IS_COMPILED = True


def fma(a: Array, b: Array, c: Array) -> Array:
    """a * b + c, rounded once. The host's instruction does not get to choose the NaNs."""
    if not IS_COMPILED or a.itemsize == 2:
        return rounding.fma(a, b, c)
    result = np.empty(len(a), a.dtype)
    if multiply_add(result, a, b, c):
        lanes = np.isnan(result).nonzero()[0]
        result[lanes] = _nans(a[lanes], b[lanes], c[lanes])
    return result


def _nans(a: Array, b: Array, c: Array) -> Any:
    """The results, where they are NaNs. No finite product overflows here."""
    if a.itemsize == 8:
        return np.frexp(a)[0] * np.frexp(b)[0] + c
    return a.astype(np.float64) * b + c


def rows_of(words: Array, count: int) -> Array:
    """From `count` dwords for each lane, a row for each of those dwords."""
    if not IS_COMPILED:
        return words.reshape(-1, count).T.copy()
    rows = np.empty((count, len(words) // count), words.dtype)
    deinterleave(rows, words, count)
    return rows
