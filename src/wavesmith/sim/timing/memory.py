"""When accesses complete: LDS, the caches, and the bandwidth of memory.

Each unit serves requests in the order of their issue, so a request's fate is known as it issues.
"""

from typing import Final, final

from wavesmith.sim.emulator.memory import SLOT_BITS
from wavesmith.sim.timing.work import Bundle, Footprint
from wavesmith.target.timings import SCALAR_LINE_BYTES, Timings

_MISSING: Final = -1
_BUFFERS: Final = 0xFFF  # the bits of an address that tell buffers apart


@final
class _Line:
    def __init__(self, number: int, arrival: int) -> None:
        self.number = number
        self.arrival = arrival
        self.is_used = False  # since the hand last passed


@final
class Cache:
    """Fully associative. The clock algorithm chooses a line that has not been used of late."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.by_number: dict[int, _Line] = {}
        self.ring: list[_Line] = []
        self.hand = 0
        self.misses = 0

    def find(self, number: int) -> int:
        """The cycle from which the line is there, or `_MISSING`."""
        line = self.by_number.get(number)
        if line is None:
            return _MISSING
        line.is_used = True
        return line.arrival

    def fill(self, number: int, arrival: int) -> None:
        self.misses += 1
        if self.misses <= self.room:
            line = _Line(number, arrival)
            self.ring.append(line)
        else:
            while True:
                line, self.hand = self.ring[self.hand], (self.hand + 1) % self.room
                if not line.is_used:
                    break
                line.is_used = False
            del self.by_number[line.number]
            line.number, line.arrival = number, arrival
        self.by_number[number] = line


@final
class SharedMemory:
    """L2 and all beyond it. `rate` is the bytes a cycle that memory gives the modelled unit."""

    def __init__(self, timings: Timings, rate: float) -> None:
        self.timings = timings
        self.l2 = Cache(timings.l2_bytes // timings.line_bytes)
        self.scalar_cache = Cache(timings.scalar_cache_bytes // SCALAR_LINE_BYTES)
        self.line_cycles = timings.line_bytes / rate
        self.free = 0.0
        self.translated: dict[int, int] = {}  # by buffer: when its first access is complete

    def fetch(self, line: int, now: int, stores: bool) -> int:
        """When L2 has the line. One that is written needs no data, but is written back some day."""
        timings, arrival = self.timings, self.l2.find(line)
        if arrival == _MISSING:
            self.free = max(self.free, float(now)) + self.line_cycles
            buffer = line * timings.line_bytes >> SLOT_BITS & _BUFFERS
            translated = self.translated.setdefault(buffer, now + timings.first_latency)
            if stores:
                arrival = max(int(self.free), translated - timings.store_latency)
            else:
                arrival = max(int(self.free) + timings.memory_latency, translated)
            self.l2.fill(line, arrival)
        return arrival

    def scalar_load(self, line: int, now: int) -> int:
        timings = self.timings
        arrival = self.scalar_cache.find(line)
        if arrival == _MISSING:
            fetched = self.fetch(line * SCALAR_LINE_BYTES // timings.line_bytes, now, False)
            arrival = max(fetched, now + timings.l2_latency)
            self.scalar_cache.fill(line, arrival)
        return max(arrival, now + timings.scalar_cache_latency)


@final
class Queue:
    """A fixed number of places, which requests leave in their order."""

    def __init__(self, places: int) -> None:
        self.exits = [0] * places
        self.oldest = 0

    def enter(self, exit_at: int) -> int:
        """Returns when there is a place for the next request."""
        self.exits[self.oldest] = exit_at
        self.oldest = (self.oldest + 1) % len(self.exits)
        return self.exits[self.oldest]


@final
class VectorMemory:
    """One compute unit's way to memory: the coalescer, the first-level cache and the link to L2."""

    def __init__(self, timings: Timings, shared: SharedMemory) -> None:
        self.timings = timings
        self.shared = shared
        self.l1 = Cache(timings.l1_bytes // timings.line_bytes)
        self.in_flight = Queue(timings.bytes_in_flight // timings.line_bytes)
        self.link_cycles = timings.line_bytes // timings.l2_rate
        self.free = 0  # the coalescer
        self.link_free = 0
        self.transfers = 0  # lines over the link

    def serve(self, bundle: Bundle, footprint: Footprint, base: int, now: int) -> int:
        """Returns when the access is complete."""
        timings, l1, uses_l1, stores = self.timings, self.l1, bundle.uses_l1, bundle.stores
        start = max(now, self.free)
        free = start + footprint.cycles
        done = free + timings.l1_latency
        link = max(start, self.link_free)
        for number in footprint.lines:
            line = base + number
            arrival = l1.find(line) if uses_l1 else _MISSING
            if arrival == _MISSING:
                link += self.link_cycles
                arrival = self.shared.fetch(line, link, stores)
                if stores:
                    arrival = max(arrival, link) + timings.store_latency
                else:
                    arrival = max(arrival, link + timings.l2_latency)
                if uses_l1:
                    l1.fill(line, arrival)
                self.transfers += 1
                room = self.in_flight.enter(arrival)
                if room > link:
                    link, free = room, max(free, room)
                self.link_free = link
            if arrival > done:
                done = arrival
        self.free = free
        return done


@final
class DataShare:
    """One compute unit's LDS."""

    def __init__(self) -> None:
        self.free = 0
        self.ideal_free = 0  # were there no bank conflicts

    def serve(self, footprint: Footprint, now: int) -> int:
        self.ideal_free = max(now, self.ideal_free) + footprint.phases
        self.free = max(now, self.free) + footprint.phases + footprint.conflicts
        return self.free
