"""Remove the operations whose results nothing needs."""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final

_ALWAYS_NEEDED: Final = (
    Flag.STORES | Flag.SIDE_EFFECTS | Flag.BRANCH | Flag.WRITES_EXEC | Flag.WRITES_M0
)


def remove_dead_code(function: MachineFunction) -> None:
    """Walk backwards. Only a loop's phi can need what has been passed; then walk that again."""
    needed = [False] * len(function.banks)
    doubtful = [block.operations[::-1] for block in function.blocks]  # each block's, last first
    again = True
    while again:
        again = False
        for block in reversed(function.blocks):
            operations = doubtful[block.index]
            doubtful[block.index] = [each for each in operations if not _mark(each, needed)]
            is_header = bool(block.preds) and block.preds[-1].index >= block.index
            for phi in block.phis:
                if needed[phi.results[0].registers[0]]:
                    for source in phi.sources:
                        if source.registers and not needed[source.registers[0]]:
                            needed[source.registers[0]] = True
                            again = again or is_header
    for block in function.blocks:
        if block.phis:
            block.phis = [phi for phi in block.phis if needed[phi.results[0].registers[0]]]
        if doubtful[block.index]:
            block.operations = _without(block.operations, doubtful[block.index], needed)


def _mark(operation: Operation, needed: list[bool]) -> bool:
    """Mark the sources of whatever it makes that is needed. Returns whether that is all of it."""
    if operation.kind == code.COPY:
        count = 0
        for result, source in zip(operation.results, operation.sources):  # noqa: B905
            if needed[result.registers[0]]:
                count += 1
                if source.registers:
                    needed[source.registers[0]] = True
        return count == len(operation.results)
    if not operation.flags & _ALWAYS_NEEDED and not _has_needed_result(operation, needed):
        return False
    for source in operation.sources:
        for register in source.registers:
            needed[register] = True
    return True


def _has_needed_result(operation: Operation, needed: list[bool]) -> bool:
    for result in operation.results:
        for register in result.registers:
            if needed[register]:
                return True
    return False


def _without(
    operations: list[Operation], dead: list[Operation], needed: list[bool]
) -> list[Operation]:
    """`dead` has the last first. A copy among them may be needed in part."""
    kept: list[Operation] = []
    for operation in operations:
        if not dead or operation is not dead[-1]:
            kept.append(operation)
            continue
        dead.pop()
        if operation.kind == code.COPY and _has_needed_result(operation, needed):
            pairs = [n for n, made in enumerate(operation.results) if needed[made.registers[0]]]
            operation.results = [operation.results[n] for n in pairs]
            operation.sources = [operation.sources[n] for n in pairs]
            kept.append(operation)
    return kept
