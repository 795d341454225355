"""Remove the operations whose results nothing needs."""

from typing import Final

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.target.instructions import Flag

_ALWAYS_NEEDED: Final = (
    Flag.STORES | Flag.SIDE_EFFECTS | Flag.BRANCH | Flag.WRITES_EXEC | Flag.WRITES_M0
)


def remove_dead_code(function: MachineFunction) -> None:
    needed = _needed_registers(function)
    for block in function.blocks:
        if block.phis:
            block.phis = [phi for phi in block.phis if needed[phi.results[0].registers[0]]]
        kept: list[Operation] = []
        for operation in block.operations:
            if operation.kind == code.COPY and len(operation.results) > 1:
                pairs = [n for n, made in enumerate(operation.results) if needed[made.registers[0]]]
                operation.results = [operation.results[n] for n in pairs]
                operation.sources = [operation.sources[n] for n in pairs]
            if operation.flags & _ALWAYS_NEEDED or _has_needed_result(operation, needed):
                kept.append(operation)
        block.operations = kept


def _has_needed_result(operation: Operation, needed: list[bool]) -> bool:
    for result in operation.results:
        for register in result.registers:
            if needed[register]:
                return True
    return False


def _needed_registers(function: MachineFunction) -> list[bool]:
    """Walk backwards. Only a loop's phi can need what has been passed; then walk again."""
    needed = [False] * len(function.banks)
    again = True
    while again:
        again = False
        for block in reversed(function.blocks):
            for operation in reversed(block.operations):
                if operation.kind == code.COPY:
                    for result, source in zip(operation.results, operation.sources, strict=True):
                        if source.registers and needed[result.registers[0]]:
                            needed[source.registers[0]] = True
                elif operation.flags & _ALWAYS_NEEDED or _has_needed_result(operation, needed):
                    for source in operation.sources:
                        for register in source.registers:
                            needed[register] = True
            is_header = bool(block.preds) and block.preds[-1].index >= block.index
            for phi in block.phis:
                if needed[phi.results[0].registers[0]]:
                    for source in phi.sources:
                        if source.registers and not needed[source.registers[0]]:
                            needed[source.registers[0]] = True
                            again = again or is_header
    return needed
