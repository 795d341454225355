"""The list scheduler for one region. It works forwards, through the time of a `Wave`.

Of the operations that can issue soonest, a matrix instruction goes first, since others can run in
its shadow; otherwise the earliest deadline does. So what is not yet due only fills stalls, and
accesses come at the rate at which they are served. An operation leaves the given order only if
`Headroom` has the registers for it.
"""

from wavesmith.machine.code import Operation
from wavesmith.ordered import heappop, heappush
from wavesmith.passes.schedule.costs import MATRIX_UNIT, UNITS, Cost
from wavesmith.passes.schedule.deadlines import RUN, find_deadlines
from wavesmith.passes.schedule.dependences import Graph
from wavesmith.passes.schedule.headroom import FITS, Headroom
from wavesmith.passes.schedule.wave import Wave
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

_BITS: Final = 12  # a heap's key is a time, above a position
_POSITION: Final = (1 << _BITS) - 1
_NEVER: Final = 1 << 40
_NONE: Final = -1
_RESERVE: Final = 16  # registers kept for what is due: four wide reads cover the latency of LDS


def _heap_of(cost: Cost) -> int:
    """Ready operations wait in a heap for each unit. Transcendentals have one more."""
    return UNITS if cost.is_transcendental else cost.unit


@final
class Lister:
    """Lists are by position."""

    def __init__(
        self,
        operations: list[Operation],
        costs: list[Cost],
        graph: Graph,
        rooms: list[Headroom],
        wave: Wave,
    ) -> None:
        count = len(operations)
        self.operations = operations
        self.costs = costs
        self.graph = graph
        self.rooms = rooms
        self.wave = wave
        self.followers = graph.followers()
        self.unmet = graph.counts()
        self.deadlines = find_deadlines(operations, costs, graph, rooms, wave.drain)
        self.reserves = [min(max(room.limit - room.peak, 0) // 2, _RESERVE) for room in rooms]
        self.issued = [0] * count
        self.is_done = [False] * count
        self.progress = 0  # the time that the given order takes for all that is scheduled
        self.last_unit = _NONE
        self.starved = 0  # the cycles of stalls while something was short of registers
        # The operations that are not yet scheduled, as a linked list.
        self.head = 0
        self.following = [position + 1 for position in range(count)]
        self.preceding = [position - 1 for position in range(count + 1)]
        # One whose predecessors are scheduled is in one of these places.
        self.pending: list[int] = []  # a heap, by when its operands are ready
        self.ready: list[list[int]] = [[] for _ in range(UNITS + 1)]  # heaps, by deadline
        self.parked: dict[int, list[int]] = {}  # by the obstacle that it has no room to pass
        self.not_due: list[int] = []  # a heap of those among them that may yet use the reserve
        self.is_parked = [False] * count
        self.parked_count = 0
        self.is_loading = wave.is_loading()

    def run(self) -> list[Operation]:
        for position, unmet in enumerate(self.unmet):
            if not unmet:
                self._release(position)
        order: list[Operation] = []
        while len(order) < len(self.operations):
            tick()
            position = self._choose()
            self._issue(position)
            order.append(self.operations[position])
        return order

    def _release(self, position: int) -> None:
        unit, ready = self.costs[position].unit, 0
        if self.is_loading:
            ready = self.wave.arrival(self.operations[position])
        for earlier in self.graph.data[position]:
            ready = max(ready, self.issued[earlier] + self.costs[earlier].latency[unit])
        if ready > self.wave.now:
            heappush(self.pending, ready << _BITS | position)
        else:
            self._make_ready(position)

    def _make_ready(self, position: int) -> None:
        key = self.deadlines[position] << _BITS | position
        heappush(self.ready[_heap_of(self.costs[position])], key)

    def _choose(self) -> int:
        wave, pending = self.wave, self.pending
        while self.not_due and self.not_due[0] >> _BITS <= self.progress:
            self._unpark(heappop(self.not_due) & _POSITION)
        while True:
            while pending and pending[0] >> _BITS <= wave.now:
                self._make_ready(heappop(pending) & _POSITION)
            best, soonest, urgency = _NONE, _NEVER, _NEVER
            for heap in self.ready:
                if heap:
                    position = heap[0] & _POSITION
                    cost = self.costs[position]
                    start = wave.start(self.operations[position], cost)
                    deadline = heap[0] >> _BITS
                    if cost.casts_shadow:
                        deadline = -_NEVER
                    elif cost.unit == self.last_unit and cost.is_access:
                        deadline -= wave.drain * RUN
                    elif wave.drained > start and cost.is_access and deadline > self.progress:
                        start = wave.drained
                    if start < soonest or (start == soonest and deadline < urgency):
                        best, soonest, urgency = position, start, deadline
            if pending and pending[0] >> _BITS <= soonest and soonest > wave.now:
                self._stall(pending[0] >> _BITS)
                continue
            heappop(self.ready[_heap_of(self.costs[best])])
            if best == self.head or self._has_room(best):
                self._stall(soonest)
                return best

    def _stall(self, until: int) -> None:
        if self.parked_count:
            self.starved += max(until - max(self.wave.now, self.wave.free[MATRIX_UNIT]), 0)
        self.wave.now = until

    def _has_room(self, position: int) -> bool:
        """If not, it is parked. What is not yet due must leave the reserve."""
        is_due = self.deadlines[position] <= self.progress
        for index, room in enumerate(self.rooms):
            reserve = 0 if is_due else self.reserves[index]
            obstacle = room.obstacle(position, self.following, self.head, reserve)
            if obstacle != FITS:
                self.parked.setdefault(obstacle, []).append(position)
                self.is_parked[position] = True
                self.parked_count += 1
                if reserve:
                    heappush(self.not_due, self.deadlines[position] << _BITS | position)
                return False
        return True

    def _unpark(self, position: int) -> None:
        if self.is_parked[position]:
            self.is_parked[position] = False
            self.parked_count -= 1
            self._make_ready(position)

    def _issue(self, position: int) -> None:
        wave, cost = self.wave, self.costs[position]
        for earlier in self.graph.data[position]:
            if self.costs[earlier].is_access:
                wave.await_load(self.costs[earlier].unit, self.issued[earlier])
        self.issued[position] = wave.issue(self.operations[position], cost, wave.now)
        self.is_done[position] = True
        self.progress += cost.duration
        self.last_unit = cost.unit
        for room in self.rooms:
            room.take(position, self.is_done)
        before, after = self.preceding[position], self.following[position]
        self.preceding[after] = before
        if position == self.head:
            self.head = after
        else:
            self.following[before] = after
        if self.parked and position in self.parked:
            for parked in self.parked.pop(position):
                self._unpark(parked)
        for later in self.followers[position]:
            self.unmet[later] -= 1
            if not self.unmet[later]:
                self._release(later)
