"""Marks on the bytes of a buffer, for those who watch what a launch reads and writes."""

from functools import cache

import numpy as np

from wavesmith.sim.emulator.memory import Piece, Region, element_type
from wavesmith.sim.semantics.table import Array


@cache
def _all_marked(width: int) -> Array:
    return np.ones(width, np.uint8).view(element_type(width))


class Marks:
    """`bytes` has a boolean for each. Its pages take memory only once they are touched."""

    def __init__(self, size: int) -> None:
        self._region = Region("marks", np.zeros(size, np.uint8))
        self.bytes = self._region.data.view(bool)

    def add(self, offsets: Array, width: int) -> None:
        Piece(self._region, offsets, None).write(_all_marked(width).repeat(len(offsets)))

    def under(self, offsets: Array, width: int) -> Array:
        """A row for each access."""
        return Piece(self._region, offsets, None).read(width).view(bool).reshape(-1, width)
