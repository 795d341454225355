"""The error that the checkers of machine IR raise."""

from wavesmith.errors import Error
from wavesmith.machine.code import Block, MachineFunction, Operation
from wavesmith.machine.printer import print_operation


def fault(function: MachineFunction, block: Block, operation: Operation, problem: str) -> Error:
    where = f"faulty machine code in '{function.name}', bb{block.index}"
    return Error(f"{where}: {problem}\n  {print_operation(operation)}", "", operation.line, 1)
