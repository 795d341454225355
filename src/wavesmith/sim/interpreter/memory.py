"""The interpreter's memory: objects with bounds, bytes with doubts, and races.

Every pointer is turned into a flat address, which finds its object among the sorted starts. Objects
lie far apart, so an access outside one lands in none. The bytes of all objects are in one arena.

Each shared byte has a stamp for its last write and one for its reads: the epoch, which each barrier
and each new work-group advances, and who it was. Two accesses race if they are by different agents
and no barrier lies between them. In LDS an agent is a wave, since a wave's accesses stay in order;
elsewhere it is a work-item. A read that races with an earlier write gives an open value, as do two
writes that differ. A write that races with an earlier read cannot be undone, and ends the run.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from mmap import mmap

import numpy as np
from numpy.typing import DTypeLike

from wavesmith.ir import types
from wavesmith.ir.values import Value
from wavesmith.sim.interpreter.faults import BadAccess, Unsupported
from wavesmith.sim.interpreter.lanes import CERTAIN, OPEN, Array

APERTURES = {types.LOCAL: 1 << 60, types.PRIVATE: 1 << 61}
MAX_BYTES = 1 << 26  # of all objects, with a copy of a private one for each lane

_AGENT_BITS = 11
_SEVERAL = (1 << _AGENT_BITS) - 1
_GAPS = {types.GLOBAL: 1 << 36, types.LOCAL: 1 << 20, types.PRIVATE: 1 << 16}


@dataclass(frozen=True)
class Region:
    name: str
    space: int  # GLOBAL, LOCAL or PRIVATE
    start: int  # its flat address
    size: int
    home: int  # its first byte in the arena
    read_only: bool = False

    @property
    def span(self) -> slice:
        return slice(self.home, self.home + self.size)


@dataclass(frozen=True)
class Writer:
    """One execution of a store or an atomic operation."""

    value: Value
    group: int


@dataclass(slots=True)
class Place:
    """The bytes that some lanes access in one object, by lane and byte."""

    region: Region
    lanes: Array
    cells: Array


def _untouched(count: int, dtype: DTypeLike) -> Array:
    """Zeros straight from the system, which makes a page only when it is first used."""
    return np.frombuffer(mmap(-1, count * np.dtype(dtype).itemsize), dtype)


class Memory:
    def __init__(self, layout: int, wave_size: int, room: int) -> None:
        """The arena starts with `room` bytes, which cost nothing until they are touched."""
        self.layout = layout  # moves every object, to show what depends on addresses
        self.wave_size = wave_size
        self.regions: list[Region] = []
        self.starts: list[int] = []
        self.used = 0
        room = min(room, MAX_BYTES)
        self.data = _untouched(room, np.uint8)
        self.doubt = _untouched(room, np.uint64)
        self.written = _untouched(room, np.int64)
        self.read = _untouched(room, np.int64)
        self.source = _untouched(room, np.int64)  # the last writer's number, and then its lane
        self.changed: dict[Region, range] = {}  # the cells from its first write to its last
        self.writers: list[Writer] = []
        self.epoch = 0
        self.group_epoch = 0

    def allocate(
        self, name: str, space: int, size: int, align: int, copies: int = 1, read_only: bool = False
    ) -> Region:
        """A new object, whose bytes are open."""
        region = self._place(name, space, size, align, copies, read_only)
        self.forget(slice(region.home, self.used))
        return region

    def allocate_first_lds(self, name: str, size: int) -> None:
        """At address 0, so before any other object in LDS."""
        region = self.allocate(name, types.LOCAL, size, 1)
        position = self.regions.index(region)
        self.regions[position] = replace(region, start=APERTURES[types.LOCAL])
        self.starts[position] = APERTURES[types.LOCAL]

    def given(self, name: str, data: bytes, read_only: bool = False) -> Region:
        """A global object from the host. It must be made before any other is released."""
        region = self._place(name, types.GLOBAL, len(data), 256, 1, read_only)
        self.data[region.span] = np.frombuffer(data, np.uint8)
        return region

    def _place(
        self, name: str, space: int, size: int, align: int, copies: int, read_only: bool
    ) -> Region:
        if self.used + size * copies > MAX_BYTES:
            raise Unsupported(f"the interpreter has only {MAX_BYTES} bytes of memory")
        base = APERTURES.get(space, 0)
        position = bisect_right(self.starts, base + (1 << 59))
        last = self.regions[position - 1] if position else None
        end = last.start + last.size if last and last.space == space else base
        align = max(align, 256 if space == types.GLOBAL else 16)
        start = types.align_up(end + _GAPS[space], align)
        start += self.layout * (0x01010101 if space == types.GLOBAL else 0x111) * align
        region = Region(name, space, start, size, self.used, read_only)
        self.regions.insert(position, region)
        self.starts.insert(position, start)
        self.used += size * copies
        if self.used > len(self.data):
            self._grow()
        return region

    def _grow(self) -> None:
        def longer(old: Array) -> Array:
            new = _untouched(2 * self.used, old.dtype)
            new[: len(old)] = old
            return new

        self.data, self.doubt = longer(self.data), longer(self.doubt)
        self.source = longer(self.source)
        self.written, self.read = longer(self.written), longer(self.read)

    def set(self, home: int, data: bytes) -> None:
        self.data[home : home + len(data)] = np.frombuffer(data, np.uint8)
        self.doubt[home : home + len(data)] = CERTAIN

    def forget(self, span: slice) -> None:
        self.doubt[span] = OPEN
        self.written[span] = self.read[span] = 0

    def release(self, count: int) -> None:
        """Keep only the first `count` objects. The others are private, and so the newest."""
        if count < len(self.regions):
            self.used = self.regions[count].home
            del self.regions[count:], self.starts[count:]

    def start_group(self) -> None:
        self.epoch += 1
        self.group_epoch = self.epoch
        for region in self.regions:
            if region.space == types.LOCAL:
                self.forget(region.span)

    def locate(self, lanes: Array, addresses: Array, size: int) -> list[Place]:
        """Where these lanes find `size` bytes at their flat addresses."""
        places: list[Place] = []
        while len(lanes):
            position = bisect_right(self.starts, int(addresses[0])) - 1
            region = self.regions[max(position, 0)]
            offsets = addresses - region.start
            inside = (offsets >= 0) & (offsets <= region.size - size)
            if not inside[0]:
                address = int(addresses[0]) % 2**64
                raise BadAccess(self._out_of_bounds(address, size), int(lanes[0]))
            those, first = lanes[inside], offsets[inside]
            if region.space == types.PRIVATE:
                first += those * region.size
            cells = first[:, None] + np.arange(region.home, region.home + size)
            places.append(Place(region, those, cells))
            if len(those) == len(lanes):
                break
            lanes, addresses = lanes[~inside], addresses[~inside]
        return places

    def _out_of_bounds(self, address: int, size: int) -> str:
        near = min(self.regions, key=lambda region: abs(region.start + region.size // 2 - address))
        offset = address - near.start
        if abs(offset) > near.size + _GAPS[near.space] // 2:
            return f"accesses {size} bytes at {address:#x}, which is in no object"
        return f"accesses {size} bytes at offset {offset} of {near.name}, which has {near.size}"

    def _stamps(self, place: Place) -> Array:
        agents = place.lanes // self.wave_size if place.region.space == types.LOCAL else place.lanes
        return np.asarray(self.epoch << _AGENT_BITS | agents)[:, None]

    def _races(self, old: Array, mine: Array) -> Array:
        if not np.count_nonzero(old):
            return np.zeros(old.shape, bool)
        epochs = old >> _AGENT_BITS
        unordered = (epochs == self.epoch) | (epochs < self.group_epoch)
        races: Array = (old != 0) & (old != mine) & unordered
        return races

    def _stamp(self, stamps: Array, place: Place, mine: Array) -> Array:
        """Note these accesses. Returns where others had been earlier."""
        old = stamps[place.cells]
        races = self._races(old, mine)
        stamps[place.cells] = mine
        shared = races | (stamps[place.cells] != mine)
        if np.count_nonzero(shared):
            stamps[place.cells[shared]] = np.where(races, old, mine)[shared] | _SEVERAL
        return races

    def races_with_write(self, place: Place) -> Array:
        return self._races(self.written[place.cells], self._stamps(place))

    def get(self, place: Place, atomic: bool = False) -> tuple[Array, Array]:
        doubt = self.doubt[place.cells]
        if not atomic and place.region.space != types.PRIVATE and not place.region.read_only:
            mine = self._stamps(place)
            self._stamp(self.read, place, mine)
            doubt[self._races(self.written[place.cells], mine)] = OPEN
        return self.data[place.cells], doubt

    def put(
        self, writer: Writer, place: Place, data: Array, doubt: Array | None, atomic: bool = False
    ) -> None:
        region, cells = place.region, place.cells
        doubt = np.zeros(data.shape, np.uint64) if doubt is None else doubt
        if region.read_only:
            raise BadAccess(f"writes to {region.name}, which is constant", int(place.lanes[0]))
        if region.space == types.PRIVATE or not cells.size:
            self.data[cells], self.doubt[cells] = data, doubt
            return
        mine = self._stamps(place)
        changes = (self.data[cells] != data) | (self.doubt[cells] != doubt)
        too_late = changes & self._races(self.read[cells], mine)
        if np.count_nonzero(too_late):
            message = f"writes bytes of {region.name} that another reads, with no barrier between"
            raise BadAccess(message, int(place.lanes[too_late.any(axis=1).argmax()]))
        disputed = changes & self._stamp(self.written, place, mine) & (not atomic)
        self.data[cells], self.doubt[cells] = data, doubt
        disputed |= (self.data[cells] != data) | (self.doubt[cells] != doubt)
        self.doubt[cells[disputed]] = OPEN
        low, high = cells.item(cells.argmin()), cells.item(cells.argmax()) + 1
        so_far = self.changed.get(region, range(low, high))
        self.changed[region] = range(min(low, so_far.start), max(high, so_far.stop))
        self.writers.append(writer)
        self.source[cells] = (len(self.writers) << _AGENT_BITS | place.lanes)[:, None]

    def writers_of(self, cells: Array) -> list[Writer]:
        """The last of each of these cells, which must have been written."""
        return [self.writers[int(n) - 1] for n in np.unique(self.source[cells] >> _AGENT_BITS)]

    def last_writer(self, cell: int) -> tuple[Writer, int] | None:
        """With its lane."""
        number, lane = divmod(int(self.source[cell]), 1 << _AGENT_BITS)
        return (self.writers[number - 1], lane) if number else None
