"""Order each block to hide latency, within the registers that the reachable occupancy allows.

A list scheduler works from the end of a block to its start. It keeps the given order, except that
an operation is held back, and so ends up earlier, until its result has had time to arrive. While
registers are short it prefers whatever frees them. The blocks that decide how many registers the
function needs are first ordered for pressure alone. This runs before spilling, which it may make
unnecessary, and never raises pressure past the budget.
"""

from heapq import heappop, heappush
from typing import Final, final

from wavesmith.codeobject.occupancy import occupancy, total_vgprs, vgpr_budget
from wavesmith.interrupts import poll
from wavesmith.machine.code import (
    ACCUMULATOR,
    CONDITION,
    SCALAR,
    VECTOR,
    Block,
    MachineFunction,
    Operation,
)
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.dependences import Dependences, is_barrier
from wavesmith.passes.schedule.latency import issue_slots, latency_of
from wavesmith.passes.schedule.replay import hold_addresses
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag

_MARGIN: Final = 4  # VGPRs left to assignment, for the gaps between tuples
_FEW: Final = 24  # so few VGPRs, or operations, that ordering them for pressure is not worth it
_MANY: Final = 64  # so many VGPRs that a second order is worth trying
_BY_LEVEL: Final = -1  # in place of a limit
_FOR_LATENCY: Final = 24  # the most VGPRs to add for the sake of having loads in flight
_LEAST_FOR_LATENCY: Final = 6
_MOST_STREAMING: Final = 92
_SHORT: Final = 8  # a block of no more operations has little to gain
_SCALAR_MARGIN: Final = 16
_WINDOW: Final = 24  # how many ready operations are weighed while registers are short
_POSITIONS: Final = 1 << 24


def schedule(function: MachineFunction, liveness: Liveness) -> None:
    if any(function.spill_slots):  # it is vast, and no longer in SSA form
        return
    scheduler = _Scheduler(liveness)
    pressure = liveness.pressure[VECTOR]
    needed = _FEW
    for index in sorted(range(len(pressure)), key=pressure.__getitem__, reverse=True):
        if pressure[index] > needed and len(function.blocks[index].operations) > _FEW:
            scheduler.improve(function.blocks[index], 0, pressure[index] - 1)
            if pressure[index] > max(needed, _MANY):
                scheduler.improve(function.blocks[index], _BY_LEVEL, pressure[index] - 1)
        needed = max(needed, pressure[index])
    needed = liveness.peak(VECTOR)
    most = _budget(liveness, needed)
    for block in function.blocks:
        poll()
        if len(block.operations) > _SHORT or _has_load_to_lift(block):
            usual = min(most, needed + _allowance(block, needed))
            streaming = _streaming_window(block, function.target.memory_latency)
            wanted = min(pressure[block.index] + streaming, _MOST_STREAMING)
            budget = max(usual, min(wanted, _budget(liveness, wanted))) if streaming else usual
            scheduler.improve(block, budget, max(budget + 1, pressure[block.index]))
        has_room = liveness.pressure[SCALAR][block.index] < scheduler.scalar_limit
        if function.target.may_replay and has_room and hold_addresses(block):
            liveness.measure(block)


def _loaded(block: Block) -> int:
    """The dwords that come from beyond LDS."""
    loads = [each for each in block.operations if each.flags & Flag.VMEM and each.results]
    return sum([load.results[0].size for load in loads])


def _allowance(block: Block, needed: int) -> int:
    """The VGPRs to add for latency: half as many again, or what the slow loads can fill."""
    return min(max(needed // 2, _LEAST_FOR_LATENCY, _loaded(block)), _FOR_LATENCY)


def _has_load_to_lift(block: Block) -> bool:
    """Whether anything that does not lead up to a load could pass it."""
    loads = sum([operation.flags & Flag.LOADS != 0 for operation in block.operations])
    return loads > 1 or (loads == 1 and len(block.operations) > _SHORT // 2)


def _streaming_window(block: Block, memory_latency: int) -> int:
    """The VGPRs in flight that would hide the latency of a loop that is mostly loads; else 0.

    That may cost waves, but it leaves more loads in flight among those that remain.
    """
    if not block.depth or any(operation.flags & Flag.MATRIX for operation in block.operations):
        return 0
    loaded = _loaded(block)
    window = min(loaded * memory_latency // len(block.operations), loaded)
    return window if loaded > 2 * _FOR_LATENCY and window > _FOR_LATENCY else 0


def _by_level(graph: Dependences) -> list[int]:
    """Last first, each as late as its longest path to the end allows.

    Chains that share their operands, as the sums of a matrix product do, then advance together.
    """
    count = len(graph.data)
    levels = [0] * count
    for position in range(count - 1, -1, -1):
        for edges in (graph.data[position], graph.order[position]):
            for earlier in edges:
                levels[earlier] = max(levels[earlier], levels[position] + 1)
    return sorted(range(count - 1, -1, -1), key=levels.__getitem__)


def _budget(liveness: Liveness, needed: int) -> int:
    """The VGPRs that can be had at the best occupancy that leaves room for `needed`."""
    function = liveness.function
    target = function.target
    accumulators = liveness.peak(ACCUMULATOR)
    waves = occupancy(target, total_vgprs(target, needed + _MARGIN // 2, accumulators))
    total = min(vgpr_budget(target, min(waves, function.max_waves)), function.max_vgprs)
    if target.has(Feature.UNIFIED_VGPR_FILE):
        total -= accumulators
    return min(total, target.addressable_vgprs) - _MARGIN


@final
class _Scheduler:
    def __init__(self, liveness: Liveness) -> None:
        function = liveness.function
        self.liveness = liveness
        self.target = function.target
        self.scalar_limit = function.max_sgprs - _SCALAR_MARGIN
        self.makers = [-1] * len(function.banks)
        self.numbered = 0
        self.live = [0] * len(function.banks)  # equal to `stamp` while a register is live
        self.stamp = 0
        self.counts = [0] * (CONDITION + 1)
        self.limit = 0
        # The state of one stretch. Positions are negated in `ready`, so the last comes out first.
        self.operations: list[Operation] = []
        self.latency: list[int] = []
        self.ready: list[int] = []
        self.waiting: list[int] = []  # as time * _POSITIONS + distance from the end

    def improve(self, block: Block, limit: int, most: int) -> None:
        """Aim for `limit` VGPRs. Keep the old order if the new one needs more than `most`."""
        liveness, old = self.liveness, block.operations
        scalars = max(liveness.pressure[SCALAR][block.index], self.scalar_limit + 8)
        self.limit = limit
        self.stamp += 1
        for bank in range(CONDITION):
            self.counts[bank] = len(liveness.live_out[bank][block.index])
            for register in liveness.live_out[bank][block.index]:
                self.live[register] = self.stamp
        backwards: list[Operation] = []
        end = len(old)
        for position in range(len(old) - 1, -2, -1):
            if position < 0 or is_barrier(old[position]):
                self._order(old[position + 1 : end], backwards)
                end = position
                if position >= 0:
                    self._take(old[position], backwards)
        backwards.reverse()
        if backwards == old:
            return
        block.operations = backwards
        liveness.measure(block)
        pressure = liveness.pressure
        if pressure[VECTOR][block.index] > most or pressure[SCALAR][block.index] > scalars:
            block.operations = old
            liveness.measure(block)

    def _order(self, operations: list[Operation], backwards: list[Operation]) -> None:
        count = len(operations)
        if count < 2:
            for operation in operations:
                self._take(operation, backwards)
            return
        graph = Dependences(operations, self.makers, self.numbered)
        self.numbered += count
        if self.limit == _BY_LEVEL:
            for position in _by_level(graph):
                self._take(operations[position], backwards)
            return
        self.operations = operations
        followers = [0] * count
        for position in range(count):
            for earlier in graph.data[position]:
                followers[earlier] += 1
            for earlier in graph.order[position]:
                followers[earlier] += 1
        latency = [latency_of(each, self.target) if self.limit else 0 for each in operations]
        self.latency = latency
        # What is first read beyond the stretch is wanted at its end.
        due = [latency[n] - 1 if operations[n].results else 0 for n in range(count)]
        self.ready = []
        self.waiting = []
        for position in range(count):
            if followers[position] == 0:
                self._release(position, due[position])
        now = 0
        for _ in range(count):
            poll()
            position = self._choose(now)
            operation = operations[position]
            self._take(operation, backwards)
            if not self._is_short():
                now = max(now, min(due[position], now + 1))
            for earlier in graph.data[position]:
                in_order = Flag.MATRIX | (Flag.VMEM if operation.ties else 0)
                chained = operation.flags & operations[earlier].flags & in_order
                wait = issue_slots(operation) if chained else latency[earlier]
                due[earlier] = max(due[earlier], now + wait)
            for edges in (graph.data[position], graph.order[position]):
                for earlier in edges:
                    followers[earlier] -= 1
                    if followers[earlier] == 0:
                        self._release(earlier, due[earlier])
            now += issue_slots(operation)

    def _release(self, position: int, due: int) -> None:
        heappush(self.waiting, due * _POSITIONS + len(self.operations) - 1 - position)

    def _next_waiting(self) -> int:
        return len(self.operations) - 1 - heappop(self.waiting) % _POSITIONS

    def _is_short(self) -> bool:
        return (
            self.counts[VECTOR] >= self.limit - _MARGIN or self.counts[SCALAR] >= self.scalar_limit
        )

    def _choose(self, now: int) -> int:
        ready, waiting = self.ready, self.waiting
        while waiting and waiting[0] < (now + 1) * _POSITIONS:
            heappush(ready, -self._next_waiting())
        if not self._is_short():
            return -heappop(ready) if ready else self._next_waiting()
        on_time = [-heappop(ready) for _ in range(min(len(ready), _WINDOW))]
        held = [heappop(waiting) for _ in range(min(len(waiting), _WINDOW))]
        if self.limit and len(held) > 1:
            held = [key for _, key in sorted([(self._haste(key, now), key) for key in held])]
        candidates = on_time + [len(self.operations) - 1 - key % _POSITIONS for key in held]
        best, least = 0, _POSITIONS
        for index, position in enumerate(candidates):
            excess = self._excess(self.operations[position])
            if index >= len(on_time) and self.operations[position].flags & Flag.SMEM:
                if self.counts[SCALAR] < self.scalar_limit:
                    excess = _POSITIONS - 1  # it frees no VGPR, so there is no reason to hurry it
            # Among equals, going back to the given order keeps the pressure that it had.
            if excess < least or (excess == least and position > candidates[best]):
                best, least = index, excess
                if excess <= 0:
                    break
        for index, position in enumerate(on_time):
            if index != best:
                heappush(ready, -position)
        for index, key in enumerate(held):
            if index + len(on_time) != best:
                heappush(waiting, key)
        return candidates[best]

    def _haste(self, key: int, now: int) -> int:
        """What it costs to take a waiting operation now. Slow ones share the same stall."""
        early = key // _POSITIONS - now
        return early * early // max(self.latency[len(self.operations) - 1 - key % _POSITIONS], 1)

    def _excess(self, operation: Operation) -> int:
        """How far taking it would push pressure past the limits; 0 if it would not add to that."""
        vectors = scalars = 0
        for result in operation.results:
            for register in result.registers:
                if self.live[register] == self.stamp:
                    vectors -= result.bank == VECTOR
                    scalars -= result.bank == SCALAR
        for source in operation.sources:
            for register in source.registers:
                if self.live[register] != self.stamp:
                    vectors += source.bank == VECTOR
                    scalars += source.bank == SCALAR
        vectors = min(vectors, self.counts[VECTOR] + vectors - self.limit)
        scalars = min(scalars, self.counts[SCALAR] + scalars - self.scalar_limit)
        return max(vectors, 0) + max(scalars, 0)

    def _take(self, operation: Operation, backwards: list[Operation]) -> None:
        backwards.append(operation)
        live, stamp = self.live, self.stamp
        for result in operation.results:
            for register in result.registers:
                if live[register] == stamp:
                    live[register] = 0
                    self.counts[result.bank] -= 1
        for source in operation.sources:
            for register in source.registers:
                if live[register] != stamp:
                    live[register] = stamp
                    self.counts[source.bank] += 1
