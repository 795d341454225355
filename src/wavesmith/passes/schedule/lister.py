"""The list scheduler for one region. It works forwards, through the time of a `Wave`.

Each operation has a *deadline*: its time in the given order, or earlier if that is what its users'
latencies and the rate of its queue demand. Of the operations that can issue soonest, a matrix
instruction goes first, since others can run in its shadow; otherwise the earliest deadline does.
So what is not yet due only fills stalls, and accesses come at the rate at which they are served.
An operation leaves the given order only if `Headroom` has the registers for it.
"""

from heapq import heappop, heappush
from typing import Final, final

from wavesmith.interrupts import poll
from wavesmith.machine.code import Operation
from wavesmith.passes.schedule.costs import (
    LDS_UNIT,
    MATRIX_UNIT,
    SALU_UNIT,
    SMEM_UNIT,
    UNITS,
    VALU_UNIT,
    VMEM_UNIT,
    Cost,
)
from wavesmith.passes.schedule.dependences import Graph
from wavesmith.passes.schedule.headroom import FITS, Headroom
from wavesmith.passes.schedule.wave import Wave
from wavesmith.target.instructions import Flag

_BITS: Final = 12  # a heap's key is a time, above a position
_POSITION: Final = (1 << _BITS) - 1
_NEVER: Final = 1 << 40
_NONE: Final = -1
_RESERVE: Final = 16
_TAIL: Final = 64
_CAUTION: Final = {LDS_UNIT: 6, VMEM_UNIT: 4, SMEM_UNIT: 6}
_BATCH: Final = 8
_RUN: Final = 8
_SLOW: Final = 4
# Ready operations wait in a heap for each unit, and these in one more.
_TRANSCENDENTAL: Final = UNITS


def _heap_of(cost: Cost) -> int:
    return _TRANSCENDENTAL if cost.is_transcendental else cost.unit


def _is_access(unit: int) -> bool:
    return LDS_UNIT <= unit <= SMEM_UNIT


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
        self.deadlines = self._deadlines()
        self.reserves = [min(max(room.limit - room.peak, 0) // 2, _RESERVE) for room in rooms]
        self.issued = [0] * count
        self.is_done = [False] * count
        self.progress = 0  # the time that the given order takes for all that is scheduled
        self.last_unit = _NONE
        self.starved = 0  # the cycles of stalls while something was short of registers
        # The operations that are not yet scheduled, as a linked list.
        self.head = 0
        self.following = list(range(1, count + 1))
        self.preceding = list(range(-1, count))
        # One whose predecessors are scheduled is in one of these places.
        self.pending: list[int] = []  # a heap, by when its operands are ready
        self.ready: list[list[int]] = [[] for _ in range(UNITS + 1)]  # heaps, by deadline
        self.parked: dict[int, list[int]] = {}  # by the obstacle that it has no room to pass
        self.not_due: list[int] = []  # a heap of those among them that may yet use the reserve
        self.is_parked = [False] * count
        self.parked_count = 0
        self.is_loading = wave.is_loading()

    def _deadlines(self) -> list[int]:
        costs, graph, drain = self.costs, self.graph, self.wave.drain
        count = len(costs)
        has_shadows = any(each.unit == MATRIX_UNIT and each.hold < each.busy for each in costs)
        end = time = sum([self._duration(cost) for cost in costs])
        deadlines = [end] * count
        queued = [end] * UNITS
        for position in range(count - 1, -1, -1):
            cost = costs[position]
            unit, deadline = cost.unit, deadlines[position]
            time -= self._duration(cost)
            # Beside matrix instructions, arithmetic is due only when they need it, or if it ends a
            # value's life. The rest is kept for their shadows.
            is_kept = has_shadows and unit != MATRIX_UNIT
            if is_kept and unit != SALU_UNIT and deadline >= end - _TAIL:
                is_kept = not any(room.growth[position] < 0 for room in self.rooms)
            if not is_kept:
                deadline = min(deadline, time)
            if _is_access(unit):
                if (
                    self.operations[position].results
                    or unit == LDS_UNIT
                    or self.operations[position].flags & Flag.READS_M0
                ):
                    deadline = min(deadline, end - cost.busy - cost.latency[VALU_UNIT])
                deadline = queued[unit] = min(deadline, queued[unit] - cost.busy)
            deadlines[position] = deadline
            for earlier in graph.data[position]:
                maker = costs[earlier]
                latency = maker.latency[unit]
                if _is_access(maker.unit):
                    latency = (latency + maker.busy) * _CAUTION[maker.unit] // 4
                elif unit == LDS_UNIT or unit == VMEM_UNIT:
                    latency += drain * _BATCH
                deadlines[earlier] = min(deadlines[earlier], deadline - latency)
            for earlier in graph.order[position]:
                before = costs[earlier]
                is_fenced = before.unit == LDS_UNIT and cost.unit > SMEM_UNIT
                latency = before.busy + before.latency[unit] if is_fenced else before.issue
                deadlines[earlier] = min(deadlines[earlier], deadline - latency)
        return deadlines

    def _duration(self, cost: Cost) -> int:
        return cost.busy if cost.unit == MATRIX_UNIT else cost.issue

    def run(self) -> list[Operation]:
        for position, unmet in enumerate(self.unmet):
            if not unmet:
                self._release(position)
        order: list[Operation] = []
        while len(order) < len(self.operations):
            poll()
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
                    if cost.unit == MATRIX_UNIT and cost.hold < cost.busy:
                        deadline = -_NEVER
                    elif cost.unit == self.last_unit and _is_access(cost.unit):
                        deadline -= wave.drain * _RUN
                    elif (
                        wave.drained > start and _is_access(cost.unit) and deadline > self.progress
                    ):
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
        if self.parked_count and until > max(self.wave.now, self.wave.free[MATRIX_UNIT]):
            self.starved += until - max(self.wave.now, self.wave.free[MATRIX_UNIT])
        self.wave.now = until

    def _has_room(self, position: int) -> bool:
        """If not, it is parked. What may wait, or holds its registers long, leaves a reserve."""
        is_slow = self.costs[position].unit == VMEM_UNIT
        is_due = self.deadlines[position] <= self.progress
        for index, room in enumerate(self.rooms):
            reserve = 0 if is_due else self.reserves[index]
            if is_slow and is_due:
                reserve = self.reserves[index] * _SLOW // 4 if self.wave.work[LDS_UNIT] else 0
            obstacle = room.obstacle(position, self.following, self.head, reserve)
            if obstacle != FITS:
                self.parked.setdefault(obstacle, []).append(position)
                self.is_parked[position] = True
                self.parked_count += 1
                if reserve and not is_due:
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
            if _is_access(self.costs[earlier].unit):
                wave.await_load(self.costs[earlier].unit, self.issued[earlier])
        self.issued[position] = wave.issue(self.operations[position], cost, wave.now)
        self.is_done[position] = True
        self.progress += self._duration(cost)
        self.last_unit = cost.unit
        for room in self.rooms:
            room.take(position, self.is_done)
        before, after = self.preceding[position], self.following[position]
        self.preceding[after] = before
        if position == self.head:
            self.head = after
        else:
            self.following[before] = after
        if position in self.parked:
            for parked in self.parked.pop(position):
                self._unpark(parked)
        for later in self.followers[position]:
            self.unmet[later] -= 1
            if not self.unmet[later]:
                self._release(later)
