"""Order each block to keep the machine's units busy, within the registers of a chosen occupancy.

One `Wave` runs through the function, so a block knows which loads are still in flight as it starts.
An inner loop that leaves some in flight at its back edge is scheduled a second time, from there.

The first try has the registers of the best occupancy in reach. If the wave stalled for want of
more, lower occupancies are tried for as long as the SIMD would get more done. This runs before
spilling, and never raises pressure past the budget.
"""

from typing import Final, final

from wavesmith.codeobject.occupancy import vgpr_budget
from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, Block, MachineFunction, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.costs import costs_of
from wavesmith.passes.schedule.dependences import Dependences, regions_of
from wavesmith.passes.schedule.headroom import Headroom
from wavesmith.passes.schedule.lister import Lister
from wavesmith.passes.schedule.pressure import SCALAR_MARGIN
from wavesmith.passes.schedule.replay import hold_addresses
from wavesmith.passes.schedule.throughput import cycles_per_wave, waves_of, waves_with
from wavesmith.passes.schedule.wave import Wave
from wavesmith.target.features import Feature

_BANKS: Final = (SCALAR, VECTOR, ACCUMULATOR)
_MARGIN: Final = 4  # VGPRs left to assignment, for the gaps between tuples
_GAIN: Final = 0.97
_STEP: Final = 1.15
_GAPS: Final = 64
_KEPT_FREE: Final = 32
_SHORT: Final = 4  # a region of no more operations has little to gain


def schedule(function: MachineFunction, liveness: Liveness) -> None:
    if any(function.spill_slots):  # it is vast, and no longer in SSA form
        return
    dependences = Dependences(function, is_final=True)
    given = [block.operations for block in function.blocks]
    needs = [liveness.peak(bank) for bank in _BANKS]
    waves = waves_of(liveness)
    best = _Attempt(liveness, dependences, _limits(function, needs, waves))
    while waves > 1 and best.time(waves - 1, best.starved) < best.time(waves, 0) * _GAIN:
        limits = best.limits
        while waves > 1 and limits[VECTOR] < best.limits[VECTOR] * _STEP:
            waves = waves_with(function, vgpr_budget(function.target, waves) + 1)
            limits = _limits(function, needs, waves)
            if limits == _limits(function, needs, 1):
                break
        if limits == best.limits:
            break
        _set_orders(liveness, given)
        attempt = _Attempt(liveness, dependences, limits)
        if attempt.time(attempt.waves, 0) >= best.time(best.waves, 0) * _GAIN:
            _set_orders(liveness, best.orders)
            break
        best = attempt
    for block in function.blocks if function.target.may_replay else []:
        has_room = liveness.pressure[SCALAR][block.index] < best.limits[SCALAR]
        if has_room and hold_addresses(block):
            liveness.measure(block)


def _with_undefined_last(operations: list[Operation]) -> list[Operation]:
    """An undefined dword fills a gap in a tuple. Made any earlier, it would hold that place."""
    held: dict[int, Operation] = {}
    order: list[Operation] = []
    for operation in operations:
        if (
            operation.kind == code.UNDEFINED
            and len(operation.results) == 1 == operation.results[0].size
        ):
            held[operation.results[0].registers[0]] = operation
            continue
        for source in operation.sources if held else []:
            order += [held.pop(register) for register in source.registers if register in held]
        order.append(operation)
    return order + list(held.values())


def _set_orders(liveness: Liveness, orders: list[list[Operation]]) -> None:
    for block in liveness.function.blocks:
        if block.operations is not orders[block.index]:
            block.operations = orders[block.index]
            liveness.measure(block)


def _limits(function: MachineFunction, needs: list[int], waves: int) -> list[int]:
    """By bank. Where AGPRs share a file with the VGPRs, each gets half of what is spare."""
    target = function.target
    total = min(vgpr_budget(target, waves), function.max_vgprs)
    vgprs, agprs = min(total, target.addressable_vgprs), min(total, target.addressable_agprs)
    if target.has(Feature.UNIFIED_VGPR_FILE) and needs[ACCUMULATOR]:
        spare = max(total - needs[VECTOR] - needs[ACCUMULATOR], 0)
        agprs = min(agprs, needs[ACCUMULATOR] + max(spare // 2, needs[VECTOR] + spare - vgprs))
        vgprs = min(vgprs, (total - agprs) // 4 * 4)
    if not function.is_kernel:  # its callers would have to save them, or lose waves
        vgprs = min(vgprs, needs[VECTOR] + 24)
    return [
        function.max_sgprs - SCALAR_MARGIN,
        vgprs - _MARGIN - vgprs // _GAPS,
        agprs - agprs // _GAPS,
    ]


@final
class _Attempt:
    """Schedules the function within some limits, and estimates its time. Lists are by block."""

    def __init__(self, liveness: Liveness, dependences: Dependences, limits: list[int]) -> None:
        function = liveness.function
        count = len(function.blocks)
        self.liveness = liveness
        self.dependences = dependences
        self.limits = limits
        excess = liveness.peak(VECTOR) - min(function.max_vgprs, function.target.addressable_vgprs)
        self.kept_free = [0, min(max(excess, 0), _KEPT_FREE), 0]
        self.costs = costs_of(function.target)
        self.wave = Wave(function)
        self.cycles = [0] * count
        self.starving = [0] * count
        self.work: list[list[int]] = [[] for _ in range(count)]
        self._walk(function.blocks)
        self.orders = [block.operations for block in function.blocks]
        self.waves = waves_of(liveness)
        self.latency = self.starved = 0
        work = [0] * len(self.wave.work)
        for block in function.blocks:
            weight = block.frequency
            self.latency += weight * self.cycles[block.index]
            self.starved += weight * self.starving[block.index]
            for unit, cycles in enumerate(self.work[block.index]):
                work[unit] += weight * cycles
        self.bound = max(max(work), 1)

    def time(self, waves: int, saved: int) -> float:
        """The SIMD's cycles for each wave, if each stalled for `saved` cycles less."""
        return cycles_per_wave(self.liveness.function, self.latency - saved, self.bound, waves)

    def _walk(self, blocks: list[Block]) -> None:
        wave, header = self.wave, -1
        given = [block.operations for block in blocks]
        for block in blocks:
            if block.preds and block.preds[-1].index >= block.index:
                header = block.index
                wave.settle()
            self._block(block)
            if any(succ.index == header for succ in block.succs) and header <= block.index:
                if wave.is_loading():
                    for each in blocks[header : block.index + 1]:
                        if each.operations is not given[each.index]:
                            each.operations = given[each.index]
                            self.liveness.measure(each)
                        self._block(each)
                header = -1

    def _block(self, block: Block) -> None:
        poll()
        liveness, wave, old = self.liveness, self.wave, block.operations
        index, start, work = block.index, wave.now, wave.work.copy()
        wave.enter(block)
        self.starving[index] = 0
        if len(old) <= _SHORT:
            self._replay(old)
        else:
            most = [
                max(liveness.pressure[bank][index] + self.kept_free[bank], self.limits[bank] + 2)
                for bank in _BANKS
            ]
            order = self._ordered(block)
            if order != old:
                block.operations = order
                liveness.measure(block)
                if any(liveness.pressure[bank][index] > most[bank] for bank in _BANKS):
                    block.operations = old
                    liveness.measure(block)
        self.cycles[index] = wave.now - start
        self.work[index] = [now - work[unit] for unit, now in enumerate(wave.work)]

    def _ordered(self, block: Block) -> list[Operation]:
        liveness = self.liveness
        live = [len(liveness.live_in[bank][block.index]) for bank in _BANKS]
        for phi in block.phis:
            if phi.results[0].bank < len(_BANKS) and not phi.results[0].dead:
                live[phi.results[0].bank] += 1
        made = [0] * (len(_BANKS) + 3)
        for operation in block.operations:
            for result in operation.results:
                made[result.bank] += result.size
        banks = [
            bank for bank in _BANKS if made[bank] and live[bank] + made[bank] > self.limits[bank]
        ]
        order: list[Operation] = []
        for region in regions_of(block):
            rooms = [
                Headroom(region, bank, live[bank], self.limits[bank], self.kept_free[bank])
                for bank in banks
            ]
            for index, bank in enumerate(banks):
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
