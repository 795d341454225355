"""Software pipelining, in two stages, of loops that leave the matrix unit idle as a round begins.

A round typically starts with a barrier and the reads of its factors, and ends with a run of
products. That run becomes the *late* stage, and is put off until the start of the next round, where
the scheduler can lay it over the *early* one:

    do { early; late }   becomes   early; while (more) { late; early }; late

The same operations run in the same order, so nothing is speculated. It costs a copy of the body.
"""

from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import CONDITION, Block, MachineFunction, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.costs import MATRIX_UNIT, Costs
from wavesmith.passes.schedule.dependences import is_boundary
from wavesmith.passes.schedule.hints import crossing_mask
from wavesmith.passes.schedule.loops import SimpleLoop, defined_by, link, loops_with_room, used_by
from wavesmith.passes.schedule.throughput import cycles_per_wave, waves_of
from wavesmith.passes.schedule.wave import Wave
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final

_GAIN: Final = 0.96  # of the loop's time, at most, to be worth the size
_COVER: Final = 1.5  # the late stage over the gap, since its last products hold up new factors
_EARLY: Final = (
    Flag.LOADS | Flag.STORES | Flag.LDS | Flag.READS_SCC | Flag.READS_M0 | Flag.WRITES_M0
)


def pipeline_loops(function: MachineFunction, liveness: Liveness) -> bool:
    plans: list[tuple[SimpleLoop, list[Operation]]] = []
    for block in loops_with_room(function, liveness):
        poll()
        if _is_ours_to_order(block) and (late := _late_stage(function, liveness, block)):
            plans.append((SimpleLoop(liveness, block), late))
    for loop, late in plans:
        _rotate(loop, late)
    return bool(plans)


def _is_ours_to_order(block: Block) -> bool:
    """Whether it has products, and the program has not said where they go."""
    body = block.operations[:-1]
    if not any(operation.flags & Flag.MATRIX for operation in body):
        return False
    return not any(each.sequence or is_boundary(each) or crossing_mask(each) > 0 for each in body)


def _late_stage(function: MachineFunction, liveness: Liveness, block: Block) -> list[Operation]:
    """The last of the arithmetic, enough to fill the gap; or none, if that would not pay."""
    costs, wave = Costs(function.target), Wave(function)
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
            needed |= used_by([operation])
    time, bound, waves = wave.now - start, max(wave.work), waves_of(liveness)
    gained = cycles_per_wave(function, time - min(gap, covered), bound, waves)
    if gained > cycles_per_wave(function, time, bound, waves) * _GAIN:
        return []
    late.reverse()
    return late if _fits(liveness, block, late) else []


def _may_be_late(operation: Operation, needed: set[int]) -> bool:
    if operation.flags & _EARLY or not operation.results:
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


def _rotate(loop: SimpleLoop, late: list[Operation]) -> None:
    is_late, body, latch = set(late), loop.body, loop.latch
    early = [operation for operation in loop.operations if operation not in is_late]
    made, used = defined_by(loop.phis + early), used_by(late)
    goes_round = used.union(*[phi.sources[1].registers for phi in loop.phis])
    prologue, enter = loop.new_block(False), loop.new_block(False)
    for edges in (loop.before.succs, loop.before.lane_succs):
        edges[edges.index(body)] = prologue
    prologue.preds, prologue.lane_preds = [loop.before], [loop.before]
    body.preds, body.lane_preds, body.operations = [], [], []
    latch.preds, latch.lane_preds = [], []
    link(enter, [body])
    link(latch, [body])

    first = loop.begin_round(0, {}, prologue)
    loop.copy(early, first, prologue)
    held = {register: loop.new_register(register) for register in made if register in goes_round}
    names = held.copy()
    loop.copy(late, names, body)
    names = loop.begin_round(1, names, body)
    loop.copy(early, names, body)
    body.phis = [loop.phi(held[each], [first[each], names[each]]) for each in held]
    loop.join.operations = late
    skip, leave = loop.branch(prologue, enter, first), loop.branch(body, latch, names)
    kept = [register for register in made if register in used or register in loop.wanted]
    loop.finish([prologue, skip, enter, body, leave, latch], kept)
