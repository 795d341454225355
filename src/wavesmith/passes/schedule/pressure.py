"""Order the fullest blocks for register pressure alone.

That tells how many registers the function needs, and so which occupancy is in reach. It is also the
order that `schedule` falls back on while registers are short. Two orders are tried, both from the
end of a block to its start, and the best is kept. In a block that is still full, each operation
that frees registers is then lifted as far as it will go.
"""

from wavesmith.machine.code import (
    ACCUMULATOR,
    CONDITION,
    SCALAR,
    VECTOR,
    WHOLE,
    Block,
    MachineFunction,
    Operation,
    is_per_lane,
)
from wavesmith.machine.liveness import Liveness
from wavesmith.ordered import heappop, heappush
from wavesmith.passes.schedule.dependences import Dependences, Graph, regions_of
from wavesmith.passes.schedule.headroom import Headroom
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

SCALAR_MARGIN: Final = 16  # SGPRs left for the gaps between tuples, and for masks
_FEW: Final = 24  # so few VGPRs, or operations, that no order could win a wave
_MANY: Final = 64  # so many VGPRs that the second order is worth its time
_WINDOW: Final = 24  # how many ready operations are weighed


def reduce_pressure(function: MachineFunction, liveness: Liveness) -> None:
    if any(function.spill_slots):  # it is vast, and no longer in SSA form
        return
    pressure = liveness.pressure[VECTOR]
    if max(pressure) <= _FEW:
        return
    orderer = _Orderer(liveness)
    needed = _FEW
    for index in sorted(range(len(pressure)), key=pressure.__getitem__, reverse=True):
        block = function.blocks[index]
        # A loop is worth it even if another block needs more, as the rest is room to hide latency.
        floor = max(needed // 2, _FEW) if block.depth else needed
        if pressure[index] > floor and len(block.operations) > _FEW:
            orderer.improve(block, False)
            if pressure[index] > max(needed, _MANY):
                orderer.improve(block, True)
                orderer.free_early(block)
        needed = max(needed, pressure[index])


def _by_level(graph: Graph) -> list[int]:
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


@final
class _Orderer:
    def __init__(self, liveness: Liveness) -> None:
        function = liveness.function
        self.liveness = liveness
        self.dependences = Dependences(function)
        self.scalar_limit = function.max_sgprs - SCALAR_MARGIN
        self.live = [0] * len(function.banks)  # equal to `stamp` while a register is live
        self.stamp = 0
        self.scalars = 0  # that are live
        self.backwards: list[Operation] = []

    def improve(self, block: Block, by_level: bool) -> None:
        liveness, index = self.liveness, block.index
        self.stamp += 1
        self.scalars = len(liveness.live_out[SCALAR][index])
        for bank in range(CONDITION):
            for register in liveness.live_out[bank][index]:
                self.live[register] = self.stamp
        self.backwards = []
        for region in reversed(regions_of(block)):
            if len(region) == 1:
                self._take(region[0])
            elif by_level:
                for position in _by_level(self.dependences.graph(block, region)):
                    self.backwards.append(region[position])
            else:
                self._greedily(region, self.dependences.graph(block, region))
        self._offer(block, self.backwards[::-1])

    def free_early(self, block: Block) -> None:
        """Lift each operation that frees registers as far as it will go."""
        order: list[Operation] = []
        for region in regions_of(block):
            room = Headroom(region, VECTOR, 0, 0)
            graph = self.dependences.graph(block, region)
            followers, unmet = graph.followers(), graph.counts()
            is_done = [False] * len(region)
            for first in range(len(region)):
                work = [first]
                while work:
                    position = work.pop()
                    if is_done[position] or unmet[position]:
                        continue
                    if position == first or room.taken[position] < 0:
                        is_done[position] = True
                        order.append(region[position])
                        for later in followers[position]:
                            unmet[later] -= 1
                        work += room.take(position, is_done) + followers[position]
        self._offer(block, order)

    def _offer(self, block: Block, order: list[Operation]) -> None:
        """Keep the old order unless the new one needs fewer registers."""
        liveness, old = self.liveness, block.operations
        if order == old:
            return
        pressure, index = liveness.pressure, block.index
        vectors, accumulators = pressure[VECTOR][index], pressure[ACCUMULATOR][index]
        scalars = max(pressure[SCALAR][index], self.scalar_limit + SCALAR_MARGIN // 2)
        whole = pressure[WHOLE][index]
        block.operations = order
        liveness.measure(block)
        excess = max(pressure[ACCUMULATOR][index] - accumulators, 0)
        is_worse = pressure[SCALAR][index] > scalars or pressure[WHOLE][index] > whole
        if is_worse or pressure[VECTOR][index] + excess >= vectors:
            block.operations = old
            liveness.measure(block)

    def _greedily(self, operations: list[Operation], graph: Graph) -> None:
        """Take the last operation that adds nothing to the pressure, or else the least."""
        followers = [0] * len(operations)
        for edges in graph.data + graph.order:
            for earlier in edges:
                followers[earlier] += 1
        ready = [-n for n in range(len(operations) - 1, -1, -1) if not followers[n]]
        while ready:
            tick()
            best = -heappop(ready)
            least = self._excess(operations[best])
            passed: list[int] = []
            while least > 0 and ready and len(passed) < _WINDOW:
                position = -heappop(ready)
                excess = self._excess(operations[position])
                if excess < least:
                    best, position, least = position, best, excess
                passed.append(position)
            for position in passed:
                heappush(ready, -position)
            self._take(operations[best])
            for edges in (graph.data[best], graph.order[best]):
                for earlier in edges:
                    followers[earlier] -= 1
                    if not followers[earlier]:
                        heappush(ready, -earlier)

    def _excess(self, operation: Operation) -> int:
        """The vector registers that taking it would add, and the SGPRs beyond their limit."""
        vectors = scalars = 0
        for result in operation.results:
            for register in result.registers:
                if self.live[register] == self.stamp:
                    vectors -= is_per_lane(result.bank)
                    scalars -= result.bank == SCALAR
        for source in operation.sources:
            for register in source.registers:
                if self.live[register] != self.stamp:
                    vectors += is_per_lane(source.bank)
                    scalars += source.bank == SCALAR
        return max(vectors, 0) + max(min(scalars, self.scalars + scalars - self.scalar_limit), 0)

    def _take(self, operation: Operation) -> None:
        self.backwards.append(operation)
        live, stamp = self.live, self.stamp
        for result in operation.results:
            for register in result.registers:
                if live[register] == stamp:
                    live[register] = 0
                    self.scalars -= result.bank == SCALAR
        for source in operation.sources:
            for register in source.registers:
                if live[register] != stamp:
                    live[register] = stamp
                    self.scalars += source.bank == SCALAR
