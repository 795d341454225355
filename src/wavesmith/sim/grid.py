"""The shape of a launch: its grid, and the memory that its arguments ask for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from wavesmith.errors import Error
from wavesmith.sim.semantics.table import Array

BUFFER_ALIGNMENT = 256


@dataclass(frozen=True)
class Local:
    """A `local` pointer argument: this many bytes of LDS for each work-group."""

    size: int


@dataclass(frozen=True, eq=False)
class Pointer:
    """A global pointer argument that leads `offset` bytes into a buffer.

    Pointers to the same `array` share one buffer, which messages call `name`. It lies at `address`.
    An address below `BUFFER_ALIGNMENT` says only how far past a multiple of that the buffer starts.
    """

    array: Array
    offset: int = 0
    name: str = ""
    address: int = 0
    tag: int = 0  # bits above the address, as a tensor descriptor has


def byte_count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 0:
        raise Error(f"{name} must be a number of bytes, not {value!r}")
    return int(value)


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
        whole = _entries("global_size", global_size, 1, 32)
        local = _entries("local_size", local_size, 1, 16)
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

    def hidden_arguments(self) -> dict[str, int]:
        """Those that describe the grid, by name."""
        values = {"grid_dims": self.rank}
        for axis, whole, local, offset in zip(
            "xyz", self.global_size, self.local_size, self.offset, strict=True
        ):
            values[f"block_count_{axis}"], values[f"remainder_{axis}"] = divmod(whole, local)
            values[f"group_size_{axis}"], values[f"global_offset_{axis}"] = local, offset
        return values

    def group_ids(self, groups: range) -> Array:
        """Rows x, y and z, with a column for each of these work-groups."""
        return coordinates(np.arange(groups.start, groups.stop), *self.group_counts[:2])

    def cluster_of(self, group: int, shape: Sequence[int]) -> list[int]:
        """The work-groups that are in one cluster with this one."""
        corner = self.group_ids(range(group, group + 1)) // np.array(shape)[:, None]
        x, y, z = corner * np.array(shape)[:, None] + np.indices(shape).reshape(3, -1)
        members: list[int] = (x + self.group_counts[0] * (y + self.group_counts[1] * z)).tolist()
        return members

    def group_sizes(self, ids: Array) -> Array:
        """Likewise. The last work-group along a dimension may be smaller."""
        whole, local = np.array([self.global_size, self.local_size])[:, :, None]
        sizes: Array = np.minimum(local, whole - ids * local)
        return sizes


def coordinates(index: Array, width: Array | int, height: Array | int) -> Array:
    rest, x = divmod(index, width)
    z, y = divmod(rest, height)
    return np.array([x, y, z])
