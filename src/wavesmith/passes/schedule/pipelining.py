"""Software pipelining, in two stages, of loops that leave the matrix unit idle as a round begins.

A round typically starts with a barrier and the reads of its factors, and ends with a run of
products. That run becomes the *late* stage, and is put off until the start of the next round, where
the scheduler can lay it over the *early* one:

    do { early; late }   becomes   early; while (more) { late; early }; late

The same operations run in the same order, so nothing is speculated. It costs a copy of the body.
"""

from typing import Final, final

from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import CONDITION, WHOLE, Block, MachineFunction, Operand, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.costs import MATRIX_UNIT, costs_of
from wavesmith.passes.schedule.dependences import regions_of
from wavesmith.passes.schedule.hints import crossing_mask
from wavesmith.passes.schedule.throughput import cycles_per_wave, waves_of
from wavesmith.passes.schedule.wave import Wave
from wavesmith.target.instructions import Flag

_GAIN: Final = 0.96  # of the loop's time, at most, to be worth the size
_COVER: Final = 1.5  # the late stage over the gap, since its last products hold up new factors
_PURE: Final = Flag.LOADS | Flag.STORES | Flag.LDS | Flag.SALU | Flag.READS_M0 | Flag.WRITES_M0


def pipeline_loops(function: MachineFunction, liveness: Liveness) -> bool:
    if any(function.spill_slots):
        return False
    plans: list[tuple[Block, list[Operation], set[int]]] = []
    for block in function.blocks:
        poll()
        if _is_simple_loop(block) and (late := _late_stage(function, liveness, block)):
            exit = next(succ for succ in block.succs if succ is not block.preds[1])
            wanted = {r for bank in liveness.live_in for r in bank[exit.index]}
            plans.append((block, late, wanted))
    for block, late, wanted in plans:
        _Rotation(function, block, late, wanted).run()
    return bool(plans)


def _is_simple_loop(block: Block) -> bool:
    """One block and its back edge, which all lanes leave together."""
    if len(block.preds) != 2 or len(block.succs) != 2 or block.preds[1] not in block.succs:
        return False
    if block.lane_preds != block.preds or set(block.lane_succs) != set(block.succs):
        return False
    latch = block.preds[1]
    exit = next(succ for succ in block.succs if succ is not latch)
    if latch.operations or exit.phis or latch.index != block.index + 1 + (exit.index < latch.index):
        return False
    if not any(operation.flags & Flag.MATRIX for operation in block.operations):
        return False
    banks = {result.bank for each in block.phis + block.operations for result in each.results}
    is_ordered = any(each.sequence or crossing_mask(each) > 0 for each in block.operations)
    return WHOLE not in banks and not is_ordered and len(regions_of(block)) == 2


def _late_stage(function: MachineFunction, liveness: Liveness, block: Block) -> list[Operation]:
    """The last of the arithmetic, enough to fill the gap; or none, if that would not pay."""
    costs, wave = costs_of(function.target), Wave(function)
    start = gap = 0
    for _ in range(2):  # the second round is like all later ones
        early = wave.work[MATRIX_UNIT] // 3
        start, gap, wave.work = wave.now, 0, [0] * len(wave.work)
        wave.enter(block)
        for operation in block.operations:
            cost, free = costs.of(operation), wave.free[MATRIX_UNIT]
            issued = wave.replay(operation, cost)
            if cost.unit == MATRIX_UNIT and wave.work[MATRIX_UNIT] - cost.busy <= early:
                gap += issued - free
    late: list[Operation] = []
    needed: set[int] = set()  # by the early stage
    covered, most = 0, min(int(gap * _COVER), wave.work[MATRIX_UNIT] * 2 // 3)
    for operation in reversed(block.operations):
        if covered >= most:
            break
        if _may_be_late(operation, needed):
            late.append(operation)
            cost = costs.of(operation)
            covered += cost.busy if cost.unit == MATRIX_UNIT else 0
        else:
            needed.update([r for source in operation.sources for r in source.registers])
    time, bound, waves = wave.now - start, max(wave.work), waves_of(liveness)
    gained = cycles_per_wave(function, time - min(gap, covered), bound, waves)
    if gained > cycles_per_wave(function, time, bound, waves) * _GAIN:
        return []
    late.reverse()
    return late if _fits(liveness, block, late) else []


def _may_be_late(operation: Operation, needed: set[int]) -> bool:
    if operation.flags & (_PURE | Flag.READS_SCC | Flag.WRITES_SCC) or not operation.results:
        return False
    return all(
        code.is_per_lane(r.bank) and needed.isdisjoint(r.registers) for r in operation.results
    )


def _fits(liveness: Liveness, block: Block, late: list[Operation]) -> bool:
    """Whether that stage can follow all the rest, with no more registers than the function has."""
    peaks = [liveness.peak(bank) for bank in range(CONDITION)]
    given, is_late = block.operations, set(late)
    block.operations = [each for each in given if each not in is_late] + late
    liveness.measure(block)
    fits = all(liveness.pressure[bank][block.index] <= peak for bank, peak in enumerate(peaks))
    block.operations = given
    liveness.measure(block)
    return fits


@final
class _Rotation:
    """The last copy of the late stage keeps the old registers, so nothing after it changes."""

    def __init__(
        self, function: MachineFunction, loop: Block, late: list[Operation], wanted: set[int]
    ) -> None:
        self.function = function
        self.loop = loop
        self.late = late
        is_late = set(late)
        self.early = [operation for operation in loop.operations if operation not in is_late]
        self.phis = loop.phis
        made = [
            r
            for each in loop.phis + self.early
            for result in each.results
            for r in result.registers
        ]
        used = {r for each in late for source in each.sources for r in source.registers}
        self.kept = [r for r in made if r in used or r in wanted]  # from one stage to the other
        used.update([r for phi in loop.phis for r in phi.sources[1].registers])
        self.carried = [r for r in made if r in used]
        self.read_early = {r for each in self.early for s in each.sources for r in s.registers}

    def run(self) -> None:
        loop, function = self.loop, self.function
        prologue, epilogue = self._add_blocks()
        first = self._begin_round(0, {}, prologue)
        self._copy(self.early, first, prologue)
        held = {register: self._new(register) for register in self.carried}
        names, loop.operations = held.copy(), []
        self._copy(self.late, names, loop)
        names = self._begin_round(1, names, loop)
        self._copy(self.early, names, loop)
        loop.phis = [_phi(function, held[r], first[r], names[r]) for r in self.carried]
        epilogue.phis = [_phi(function, r, first[r], names[r]) for r in self.kept]
        epilogue.operations = self.late

    def _new(self, like: int) -> int:
        return self.function.new_registers(self.function.banks[like], 1)[0]

    def _begin_round(self, edge: int, names: dict[int, int], block: Block) -> dict[int, int]:
        """The phis' values. Each has a register of its own, as a tuple cannot hold one twice."""
        values: dict[int, int] = {}
        taken: set[int] = set()
        for phi in self.phis:
            result, source = phi.results[0].registers[0], phi.sources[edge]
            value = names.get(source.registers[0], source.registers[0]) if source.registers else -1
            if value < 0 or value in taken or value in self.read_early:
                results = [code.virtual([self._new(result)], phi.results[0].bank)]
                sources = [code.virtual([value], source.bank)] if value >= 0 else []
                block.operations.append(
                    Operation(code.COPY if sources else code.UNDEFINED, results, sources)
                )
                value = results[0].registers[0]
            values[result] = value
            taken.add(value)
        return values

    def _copy(self, operations: list[Operation], names: dict[int, int], block: Block) -> None:
        for operation in operations:
            sources = [_renamed(source, names) for source in operation.sources]
            for result in operation.results:
                for register in result.registers:
                    names[register] = self._new(register)
            results = [_renamed(result, names) for result in operation.results]
            block.operations.append(operation.with_operands(results, sources))

    def _add_blocks(self) -> tuple[Block, Block]:
        loop, blocks = self.loop, self.function.blocks
        before, latch = loop.preds
        stays = loop.succs.index(latch)
        after = loop.succs[1 - stays]
        prologue, skip, enter, leave, epilogue = [Block(0, loop.depth - 1) for _ in range(5)]
        for edges in (before.succs, before.lane_succs):
            edges[edges.index(loop)] = prologue
        for edges in (after.preds, after.lane_preds):
            edges[edges.index(loop)] = epilogue
        _link(prologue, [before], [skip, enter] if stays else [enter, skip])
        _link(skip, [prologue], [epilogue])
        _link(enter, [prologue], [loop])
        _link(loop, [enter, latch], [leave, latch] if stays else [latch, leave])
        _link(leave, [loop], [epilogue])
        _link(epilogue, [skip, leave], [after])
        moved = [after] if after.index < latch.index else []
        blocks[loop.index : latch.index + 1] = [
            prologue,
            skip,
            enter,
            loop,
            leave,
            latch,
            epilogue,
            *moved,
        ]
        for index, block in enumerate(blocks):
            block.index = index
        return prologue, epilogue


def _link(block: Block, preds: list[Block], succs: list[Block]) -> None:
    block.preds, block.lane_preds = preds, preds.copy()
    block.succs, block.lane_succs = succs, succs.copy()


def _renamed(operand: Operand, names: dict[int, int]) -> Operand:
    registers = [names.get(register, register) for register in operand.registers]
    made = Operand(registers, operand.bank, operand.place, operand.size)
    made.literal = operand.literal
    return made


def _phi(function: MachineFunction, result: int, first: int, second: int) -> Operation:
    bank = function.banks[result]
    sources = [code.virtual([first], bank), code.virtual([second], bank)]
    return Operation(code.PHI, [code.virtual([result], bank)], sources)
