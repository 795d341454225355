"""Schedule a function within some register limits, and estimate its time.

One `Wave` runs through the blocks, so each knows which loads are still in flight as it starts. An
inner loop that leaves some in flight at its back edge is scheduled a second time, from there.
"""

from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, NO_BANK, SCALAR, VECTOR, WHOLE, Block, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.costs import UNITS, Costs
from wavesmith.passes.schedule.dependences import Dependences, regions_of
from wavesmith.passes.schedule.headroom import Headroom
from wavesmith.passes.schedule.lister import Lister
from wavesmith.passes.schedule.throughput import cycles_per_wave, waves_of
from wavesmith.passes.schedule.wave import Wave
from wavesmith.typed import Final, final

BANKS: Final = (SCALAR, VECTOR, ACCUMULATOR, WHOLE)
# A function that spills anyway spills up to a third more, to have eight wide loads in flight.
_KEPT_FREE: Final = 32
_OVERSHOOT: Final = 2  # registers by which `Headroom` may misjudge a tied or early result
_SHORT: Final = 4  # a block of no more operations has little to gain


def set_orders(liveness: Liveness, orders: list[list[Operation]]) -> None:
    for block in liveness.function.blocks:
        _set_order(liveness, block, orders[block.index])


def _set_order(liveness: Liveness, block: Block, order: list[Operation]) -> None:
    if block.operations != order:
        block.operations = order
        liveness.measure(block)


@final
class Attempt:
    """`limits` and `kept_free` are by bank, and the other lists by block."""

    def __init__(self, liveness: Liveness, dependences: Dependences, limits: list[int]) -> None:
        function = liveness.function
        blocks = function.blocks
        self.liveness = liveness
        self.dependences = dependences
        self.limits = limits
        excess = liveness.peak(VECTOR) - min(function.max_vgprs, function.target.addressable_vgprs)
        self.kept_free = [0, min(max(excess, 0) // 3, _KEPT_FREE), 0, 0]
        self.costs = Costs(function.target)
        self.wave = Wave(function)
        self.cycles = [0] * len(blocks)
        self.starving = [0] * len(blocks)
        self.work: list[list[int]] = [[] for _ in blocks]  # by unit
        self._walk(blocks)
        self.orders = [block.operations for block in blocks]
        self.waves = waves_of(liveness)
        self.latency = self.starved = 0
        work = [0] * UNITS
        for block in blocks:
            frequency = block.frequency
            self.latency += frequency * self.cycles[block.index]
            self.starved += frequency * self.starving[block.index]
            for unit, cycles in enumerate(self.work[block.index]):
                work[unit] += frequency * cycles
        self.bound = max(work)

    def time(self, waves: int, saved: int = 0) -> float:
        """The SIMD's cycles for each wave, if each stalled for `saved` cycles less."""
        return cycles_per_wave(self.liveness.function, self.latency - saved, self.bound, waves)

    def _walk(self, blocks: list[Block]) -> None:
        header = -1  # of the innermost loop, until its first back edge
        given = [block.operations for block in blocks]
        for block in blocks:
            if block.preds and block.preds[-1].index >= block.index:
                header = block.index
                self.wave.settle()
            self._schedule(block)
            if any(succ.index == header for succ in block.succs):
                for each in blocks[header : block.index + 1] if self.wave.is_loading() else []:
                    _set_order(self.liveness, each, given[each.index])
                    self._schedule(each)
                header = -1

    def _schedule(self, block: Block) -> None:
        poll()
        wave, old, pressure = self.wave, block.operations, self.liveness.pressure
        index, start, work = block.index, wave.now, wave.work.copy()
        wave.enter(block)
        self.starving[index] = 0
        if len(old) <= _SHORT:
            self._replay(old)
        else:
            most = [
                max(pressure[bank][index] + self.kept_free[bank], self.limits[bank] + _OVERSHOOT)
                for bank in BANKS
            ]
            _set_order(self.liveness, block, self._ordered(block))
            if any(pressure[bank][index] > most[bank] for bank in BANKS):
                _set_order(self.liveness, block, old)
        self.cycles[index] = wave.now - start
        self.work[index] = [now - work[unit] for unit, now in enumerate(wave.work)]

    def _ordered(self, block: Block) -> list[Operation]:
        live = [len(by_block[block.index]) for by_block in self.liveness.live_in]
        for phi in block.phis:
            live[phi.results[0].bank] += not phi.results[0].dead
        made = [0] * (NO_BANK + 1)
        for operation in block.operations:
            for result in operation.results:
                made[result.bank] += result.size
        scarce = [b for b in BANKS if made[b] and live[b] + made[b] > self.limits[b]]
        order: list[Operation] = []
        for region in regions_of(block):
            rooms = [
                Headroom(region, b, live[b], self.limits[b], self.kept_free[b]) for b in scarce
            ]
            for index, bank in enumerate(scarce):
                live[bank] = rooms[index].end
            if len(region) <= 2:
                self._replay(region)
                order += region
                continue
            costs = [self.costs.of(operation) for operation in region]
            lister = Lister(region, costs, self.dependences.graph(block, region), rooms, self.wave)
            order += _with_undefined_last(lister.run())
            self.starving[block.index] += lister.starved
        return order

    def _replay(self, operations: list[Operation]) -> None:
        for operation in operations:
            self.wave.replay(operation, self.costs.of(operation))


def _with_undefined_last(operations: list[Operation]) -> list[Operation]:
    """An undefined dword fills a gap in a tuple. Made any earlier, it would hold that place."""
    held: dict[int, Operation] = {}
    order: list[Operation] = []
    for operation in operations:
        if operation.kind == code.UNDEFINED and [r.size for r in operation.results] == [1]:
            held[operation.results[0].registers[0]] = operation
            continue
        for source in operation.sources if held else []:
            order += [held.pop(register) for register in source.registers if register in held]
        order.append(operation)
    return order + list(held.values())
