"""The memory that a program has on its device, of every kind, as regions for the emulator.

Device memory lies where the program has nothing, so the host cannot touch it. Pinned and managed
memory lie in the arena, a file that both processes map. Allocations are far apart, and an address
is used again only when all others have been, so a stray or stale pointer meets no neighbour.
"""

import mmap
import os
from bisect import bisect, insort
from collections import deque
from collections.abc import Callable
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from wavesmith.codeobject.code import MAX_IMAGE_BYTES
from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.client import Refusal, require
from wavesmith.hip.stand_in.places import Place
from wavesmith.sim.emulator.memory import Region
from wavesmith.sim.emulator.watching import Marks
from wavesmith.sim.semantics.table import Array

DEVICE_BYTES = 16 << 30
ARENA_BYTES = 256 << 30
_FREED_REMEMBERED = 1024
_NOTHING = np.zeros(0, np.uint8)
_BASE = attrgetter("base")


class Kind(Enum):
    DEVICE = "device memory"
    FINE_GRAINED = "fine-grained device memory"
    PINNED = "pinned host memory"
    MANAGED = "managed memory"
    REGISTERED = "registered host memory"
    CODE = "the code object"
    FREED = "freed memory"


SHARED_KINDS = (Kind.FINE_GRAINED, Kind.PINNED, Kind.MANAGED)


class _Name(NamedTuple):
    kind: Kind
    made: Place | None
    freed: Place | None = None

    def __str__(self) -> str:
        text = f"the {self.kind.value} from {self.made}" if self.made else self.kind.value
        return text + (f", which was freed at {self.freed}" if self.freed else "")


class Allocation(Region):
    """One with a `place` is the program's to free."""

    def __init__(self, kind: Kind, data: Array, base: int, place: Place | None) -> None:
        super().__init__(_Name(kind, place), data, base)
        self.kind = kind
        self.place = place
        self.flags = 0
        self.written: Marks | None = None  # if that is followed


class Mirror(Allocation):
    """Registered memory. A launch that reaches it works on a copy, which `fetch` fills."""

    def __init__(
        self, base: int, size: int, place: Place, fetch: Callable[[int, Array], None]
    ) -> None:
        super().__init__(Kind.REGISTERED, np.zeros(size, np.uint8), base, place)
        self.original = self.data
        self._fetch = fetch
        self._process = os.getpid()

    def begin_launch(self) -> None:
        if os.getpid() != self._process:
            raise ChildProcessError("a helper cannot ask the program for its memory")
        super().begin_launch()
        self._fetch(self.base, self.data)
        self.original = self.data.copy()

    def write_back(self, write: Callable[[int, Array], None]) -> None:
        """Only the runs of bytes that have changed, since the host may be using the others."""
        edges = np.flatnonzero(np.diff(self.data != self.original, prepend=False, append=False))
        for start, end in edges.reshape(-1, 2).tolist():
            write(self.base + start, self.data[start:end])
        self.original = self.data.copy()


class _Zone:
    """A range of addresses. Allocations start at multiples of `unit`, and at least one apart."""

    def __init__(self, addresses: range, unit: int) -> None:
        self.addresses = addresses
        self.unit = unit
        self.next = addresses.start


class Allocations:
    """The arena is the file `descriptor`, which the program has mapped at `arena_base`."""

    def __init__(self, descriptor: int, arena_base: int) -> None:
        self.regions: list[Region] = []  # in order of address; each is an Allocation
        self.used = 0  # of the device's memory
        self._arena = mmap.mmap(descriptor, ARENA_BYTES)
        self._shared = _Zone(range(arena_base, arena_base + ARENA_BYTES), 1 << 16)
        self._code = _Zone(range(1 << 44, 2 << 44), MAX_IMAGE_BYTES)
        self._device = _Zone(range(2 << 44, 4 << 44), 1 << 26)
        self._freed: deque[Allocation] = deque()

    def live(self) -> list[Allocation]:
        return [r for r in self.regions if isinstance(r, Allocation) and r.kind != Kind.FREED]

    def _before(self, address: int) -> Allocation | None:
        after = bisect(self.regions, address, key=_BASE)
        region = self.regions[after - 1] if after else None
        return region if isinstance(region, Allocation) else None

    def holding(self, address: int) -> Allocation | None:
        found = self._before(address)
        return found if found and address < found.base + found.size else None

    def overlaps(self, start: int, end: int) -> bool:
        found = self._before(end - 1)
        return found is not None and found.base + max(found.size, 1) > start

    def is_on_device(self, address: int) -> bool:
        """Whether only the device could have it."""
        return self._code.addresses.start <= address < self._device.addresses.stop

    def _room(self, zone: _Zone, size: int) -> int:
        length, has_wrapped = (size + zone.unit - 1 & -zone.unit) + zone.unit, False
        while True:
            start, zone.next = zone.next, zone.next + length
            if zone.next > zone.addresses.stop:
                require(not has_wrapped, Status.OUT_OF_MEMORY)
                zone.next, has_wrapped = zone.addresses.start, True
            elif not self.overlaps(start, zone.next):
                return start

    def code_base(self) -> int:
        return self._room(self._code, 0)

    def allocate(self, kind: Kind, size: int, place: Place | None = None) -> Allocation:
        """It holds zeros."""
        require(size <= DEVICE_BYTES - self.used * (kind == Kind.DEVICE), Status.OUT_OF_MEMORY)
        if kind in SHARED_KINDS:
            base = self._room(self._shared, size)
            data = np.frombuffer(self._arena, np.uint8, size, base - self._shared.addresses.start)
        else:
            try:
                base, data = self._room(self._device, size), np.zeros(size, np.uint8)
            except MemoryError:
                raise Refusal(Status.OUT_OF_MEMORY) from None
            self.used += size
        return self.add(Allocation(kind, data, base, place))

    def add(self, allocation: Allocation) -> Allocation:
        insort(self.regions, allocation, key=_BASE)
        return allocation

    def _remove(self, allocation: Allocation) -> None:
        del self.regions[bisect(self.regions, allocation.base, key=_BASE) - 1]

    def free(self, allocation: Allocation, place: Place | None = None) -> None:
        """An empty region stays in its place for a while, to say where it was freed."""
        self._remove(allocation)
        if allocation.kind in SHARED_KINDS and allocation.size:
            offset = allocation.base - self._shared.addresses.start
            self._arena.madvise(mmap.MADV_REMOVE, offset, allocation.size)
        self.used -= allocation.size * (allocation.kind == Kind.DEVICE)
        if place:
            stone = self.add(Allocation(Kind.FREED, _NOTHING, allocation.base, None))
            stone.name = _Name(allocation.kind, allocation.place, place)
            self._freed.append(stone)
        if len(self._freed) > _FREED_REMEMBERED:
            self._remove(self._freed.popleft())
