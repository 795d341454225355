"""The shape of a launch."""

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np

from wavesmith.errors import Error
from wavesmith.sim.semantics.table import Array


def _entries(name: str, given: Sequence[int], least: int, bits: int) -> list[int]:
    entries = list(given) if isinstance(given, tuple | list | np.ndarray) else []
    if not 1 <= len(entries) <= 3 or not all(isinstance(each, Integral) for each in entries):
        raise Error(f"{name} must be one to three integers, not {given!r}")
    if not all(least <= each < 2**bits for each in entries):
        raise Error(f"each entry of {name} must be from {least} to {2**bits - 1}, not {given!r}")
    return [int(each) for each in entries]


class Grid:
    """Sizes count work-items, and are padded to three dimensions."""

    def __init__(
        self, global_size: Sequence[int], local_size: Sequence[int], offset: Sequence[int] | None
    ) -> None:
        whole, local = (
            _entries("global_size", global_size, 1, 32),
            _entries("local_size", local_size, 1, 16),
        )
        self.rank = len(whole)
        start = [0] * self.rank if offset is None else _entries("global_offset", offset, 0, 64)
        for name, entries in (("local_size", local), ("global_offset", start)):
            if len(entries) != self.rank:
                raise Error(f"{name} has {len(entries)} entries, but global_size has {self.rank}")
        self.global_size = [*whole, 1, 1][:3]
        self.local_size = [*local, 1, 1][:3]
        self.offset = [*start, 0, 0][:3]
        self.group_counts = [
            -(-a // b) for a, b in zip(self.global_size, self.local_size, strict=True)
        ]
        self.groups = math.prod(self.group_counts)
        self.group_items = math.prod(self.local_size)

    def group_ids(self, groups: range) -> Array:
        """Rows x, y and z, with a column for each of these work-groups."""
        return coordinates(np.arange(groups.start, groups.stop), *self.group_counts[:2])

    def group_sizes(self, ids: Array) -> Array:
        """Likewise. The last work-group along a dimension may be smaller."""
        whole, local = np.array([self.global_size, self.local_size])[:, :, None]
        sizes: Array = np.minimum(local, whole - ids * local)
        return sizes


def coordinates(index: Array, width: Array | int, height: Array | int) -> Array:
    rest, x = divmod(index, width)
    z, y = divmod(rest, height)
    return np.array([x, y, z])
