"""Give a much-used factor a twin of the other parity, so that its users can be paired on GFX11.

There, like sources of a pair must be one even and one odd. Instructions that update a row of
registers in place by one factor can never meet that: the two results differ in parity, so one of
them is like the factor. With a copy of the factor, each reads the one that is like its result.
"""

from wavesmith.codeobject.occupancy import occupancy, vgpr_budget
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.passes.finish.build import highest_vgpr, is_boundary, is_own_wait, make, touches
from wavesmith.target.instructions import FIRST_Y_ONLY, Flag
from wavesmith.target.registers import VGPR0
from wavesmith.typed import Final

_FEWEST: Final = 4  # pairs, which pay for the copy and its latency


def add_twins(function: MachineFunction) -> None:
    """A twin takes one of two VGPRs beyond the last, if they cost no occupancy."""
    target, spare = function.target, highest_vgpr(function) + 1
    count = spare - VGPR0
    waves = min(occupancy(target, count), function.max_waves)
    if not function.is_kernel or function.reserved >> spare or function.overwritten >> spare:
        return
    if count + 2 > min(vgpr_budget(target, waves), function.max_vgprs):
        return
    for block in function.blocks:
        if len(block.operations) >= 2 * _FEWEST:
            block.operations = _with_twins(function, block.operations, spare)


def _factor(operation: Operation) -> int:
    """Which source is the factor, if it updates a register in place by another. Otherwise -1."""
    form, sources = operation.form, operation.sources
    if form is None or form.size != 4 or not 0 <= form.instruction.dual_opcode < FIRST_Y_ONLY:
        return -1
    if len(sources) != 2 or min(sources[0].place, sources[1].place) < VGPR0:
        return -1
    own = operation.results[0].place
    if (sources[0].place == own) == (sources[1].place == own):
        return -1
    return 1 if sources[0].place == own else 0


def _runs(operations: list[Operation]) -> list[list[int]]:
    """The positions of the users of each value of a factor, under one `exec`."""
    runs: list[list[int]] = []
    current: dict[int, list[int]] = {}
    for position, operation in enumerate(operations):
        if is_boundary(operation) and not is_own_wait(operation):
            current = {}
            continue
        index = _factor(operation) if operation.flags & Flag.VALU else -1
        if index >= 0:
            run = current.setdefault(operation.sources[index].place, [])
            if not run:
                runs.append(run)
            run.append(position)
        for result in operation.results if current else []:
            for place in range(result.place, result.place + result.size):
                current.pop(place, None)
    return runs


def _with_twins(
    function: MachineFunction, operations: list[Operation], spare: int
) -> list[Operation]:
    copies: dict[int, Operation] = {}  # by the position that each goes before
    busy_until = [-1, -1]  # by parity
    for run in _runs(operations):
        first = operations[run[0]]
        factor = first.sources[_factor(first)].place
        parity = ~factor & 1
        unlike = [at for at in run if operations[at].results[0].place & 1 == parity]
        if min(len(unlike), len(run) - len(unlike)) < _FEWEST or busy_until[parity] >= run[0]:
            continue
        busy_until[parity] = run[-1]
        twin = spare + (spare + parity & 1)
        copies[run[0]] = make(
            function.target, "v_mov_b32", [code.physical(twin), code.physical(factor)]
        )
        copies[run[0]].line = first.line
        for position in unlike:
            user = operations[position]
            user.sources = [
                code.physical(twin) if touches([source], factor, 1) else source
                for source in user.sources
            ]
    output: list[Operation] = []
    for position, operation in enumerate(operations):
        if position in copies:
            output.append(copies[position])
        output.append(operation)
    return output
