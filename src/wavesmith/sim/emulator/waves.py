"""The state of a set of waves that are in step: at one instruction, in one mode, equally waited.

A vector register is one flat array with every lane of every wave, so NumPy runs them all at once.
Arrays are never changed once they are in a register; writing a register replaces its array. A
scalar register is an `int` while the waves agree on it, and a list with an entry for each if not.
When the waves must part, as at a branch, `uniform` raises `Diverged` and the scheduler splits them.
"""

from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from wavesmith.lazy import cached_property
from wavesmith.sim.emulator.counters import Counters
from wavesmith.sim.emulator.memory import Base, Piece
from wavesmith.sim.emulator.residents import Residents
from wavesmith.sim.semantics.table import Array, Function
from wavesmith.target.registers import EXEC

Scalar = Any  # int | list[int]; the callers tell which by `type(value) is list`
DWORD = 0xFFFFFFFF
RUNNING, AT_BARRIER, POLLING, ENDED = range(4)


class Diverged(Exception):
    """The waves disagree on `values`, one for each. The instruction has had no effect yet."""

    def __init__(self, values: list[int]) -> None:
        super().__init__()
        self.values = values


def uniform(value: Scalar) -> int:
    if type(value) is list:
        raise Diverged(value)
    result: int = value
    return result


def collapse(values: list[int]) -> Scalar:
    return values[0] if values.count(values[0]) == len(values) else values


def for_each_wave(function: Function, *values: Scalar) -> list[Any]:
    """Apply a function of integers to scalars, of which at least one is a list."""
    columns = [each if type(each) is list else repeat(each) for each in values]
    rows = list(zip(*columns, strict=False))
    results = {row: function(*row) for row in dict.fromkeys(rows)}  # few differ, as a rule
    return list(map(results.__getitem__, rows))


def combine(function: Function, *values: Scalar) -> Scalar:
    """Apply a function of integers to scalars."""
    if list in map(type, values):
        return collapse(for_each_wave(function, *values))
    return function(*values)


@lru_cache(maxsize=512)
def splat(value: int, size: int, dtype: type = np.uint32) -> Array:
    array: Array = np.empty(size, dtype)
    array.fill(value)
    return array


@lru_cache(maxsize=64)
def lane_numbers(count: int, wave_size: int) -> Array:
    return np.tile(np.arange(wave_size, dtype=np.uint32), count)


def _unpack(masks: list[int], wave_size: int) -> Array:
    packed = np.array(masks, f"u{wave_size // 8}").view(np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool)


@lru_cache(maxsize=256)
def _unpack_uniform(mask: int, count: int, wave_size: int) -> Array:
    return _unpack([mask] * count, wave_size)


class Waves:
    """`ids` numbers these waves among the residents, work-group after work-group."""

    def __init__(
        self,
        residents: Residents,
        ids: Array,
        scalars: list[Scalar],
        vectors: dict[int, Array],
        counters: Counters,
    ) -> None:
        self.residents = residents
        self.ids = ids
        self.count = len(ids)
        self.wave_size = residents.target.wave_size
        self.size = self.count * self.wave_size  # the length of a register's array
        self.scalars = scalars  # by operand number, with SCC
        self.vectors = vectors  # by operand number
        self.counters = counters
        self.at = 0  # the address of the instruction that is running
        self.pc = 0  # and of the next
        self.mode = 0  # the MODE register
        self.state = RUNNING
        self.clock = 0  # what a kernel reads as the time: it counts turns to issue
        self.touched: list[tuple[list[Piece], int]] = []  # by this instruction, and how wide
        self.scalar_address: Scalar = 0  # of the last scalar load
        self.trail: Any = None  # the recorder's, of this set
        self.age = 0  # instructions run
        self.active: Array | None = None  # `exec` as booleans; None while every lane is on
        self.factors: dict[Any, tuple[list[Array], Array]] = {}  # the matrix unit's
        self.bases: dict[int, Base] = {}  # by register
        self.exec_changed()

    # Scalars
    def pair(self, number: int) -> Scalar:
        low, high = self.scalars[number], self.scalars[number + 1]
        if type(low) is list or type(high) is list:
            return (np.array(low, np.uint64) | np.array(high, np.uint64) << 32).tolist()
        return low | high << 32

    def lane_mask(self, number: int) -> Scalar:
        return self.pair(number) if self.wave_size == 64 else self.scalars[number]

    def exec_changed(self) -> None:
        mask = self.lane_mask(EXEC)
        self.active = None if mask == (1 << self.wave_size) - 1 else self.to_lanes(mask)

    # Between scalars and lanes
    def broadcast(self, value: Scalar, dtype: type = np.uint32) -> Array:
        if type(value) is list:
            return np.array(value, dtype).repeat(self.wave_size)
        return splat(value, self.size, dtype)

    def to_lanes(self, mask: Scalar) -> Array:
        if type(mask) is list:
            return _unpack(mask, self.wave_size)
        return _unpack_uniform(mask, self.count, self.wave_size)

    def to_mask(self, lanes: Array) -> Scalar:
        """The bits of inactive lanes are 0."""
        lanes = lanes if self.active is None else lanes & self.active
        if (count := np.count_nonzero(lanes)) in (0, self.size):  # as carries and bounds mostly are
            return (1 << self.wave_size) - 1 if count else 0
        packed = np.packbits(lanes, bitorder="little")
        if self.count == 1:
            return int.from_bytes(packed.tobytes(), "little")
        return collapse(packed.view(f"u{self.wave_size // 8}").tolist())

    # Lanes
    def write(self, number: int, values: Array) -> None:
        """Write a vector register's active lanes. `values` is contiguous uint32."""
        if self.active is None:
            self.vectors[number] = values
        else:
            self.vectors[number] = np.where(self.active, values, self.vectors[number])

    def active_flags(self) -> Array:
        return np.ones(self.size, bool) if self.active is None else self.active

    def active_lanes(self) -> Array | None:
        return None if self.active is None else self.active.nonzero()[0]

    @property
    def lane_numbers(self) -> Array:
        """Each lane's number within its wave."""
        return lane_numbers(self.count, self.wave_size)

    @cached_property
    def lane_waves(self) -> Array:
        return self.ids.repeat(self.wave_size)

    @cached_property
    def lane_groups(self) -> Array:
        return (self.ids // self.residents.waves_per_group).repeat(self.wave_size)

    @cached_property
    def lds_starts(self) -> Array:
        return self.lane_groups * self.residents.lds.stride

    @cached_property
    def scratch_starts(self) -> Array:
        lanes: Array = self.lane_waves * self.wave_size + self.lane_numbers
        return lanes * self.residents.scratch.stride

    # Parting and meeting
    def split(self, values: list[int]) -> list["Waves"]:
        """A set for each distinct value."""
        members: dict[int, list[int]] = {}
        for position, value in enumerate(values):
            members.setdefault(value, []).append(position)
        table = np.array(list(self.vectors.values())).reshape(-1, self.count, self.wave_size)
        parts = []
        for chosen in members.values():
            scalars = [
                collapse([value[n] for n in chosen]) if type(value) is list else value
                for value in self.scalars
            ]
            rows = table.take(chosen, axis=1).reshape(len(table), -1)
            parts.append(self._successor(self.ids[chosen], scalars, rows))
        return parts

    def is_in_step_with(self, other: "Waves") -> bool:
        same_place = (self.pc, self.mode, self.state) == (other.pc, other.mode, other.state)
        return same_place and self.counters.signature() == other.counters.signature()

    def join(self, others: list["Waves"]) -> "Waves":
        parts = [self, *others]
        self.clock = max(part.clock for part in parts)
        counts = [part.count for part in parts]
        scalars = [
            _joined(values, counts) for values in zip(*[p.scalars for p in parts], strict=True)
        ]
        rows = np.concatenate([list(part.vectors.values()) for part in parts], axis=1)
        return self._successor(np.concatenate([part.ids for part in parts]), scalars, rows)

    def _successor(self, ids: Array, scalars: list[Scalar], rows: Array) -> "Waves":
        vectors = dict(zip(self.vectors, rows, strict=True))
        waves = Waves(self.residents, ids, scalars, vectors, self.counters.copy())
        waves.at, waves.pc, waves.mode, waves.state = self.at, self.pc, self.mode, self.state
        waves.clock, waves.age = self.clock, self.age
        return waves


def _joined(values: tuple[Scalar, ...], counts: list[int]) -> Scalar:
    if type(values[0]) is not list and values.count(values[0]) == len(values):
        return values[0]
    joined: list[int] = []
    for value, count in zip(values, counts, strict=True):
        joined += value if type(value) is list else [value] * count
    return joined
