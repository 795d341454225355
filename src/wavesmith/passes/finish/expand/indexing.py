"""Expand INDEXED operations, now that no copy can come between their parts."""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.passes.finish.build import make
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import M0
from wavesmith.typed import Final

# Which operand of a move the index is added to, in indexing mode.
_FIRST_SOURCE: Final = 1
_DESTINATION: Final = 8


def expand_indexing(function: MachineFunction) -> None:
    for block in function.blocks:
        if any(operation.kind == code.INDEXED for operation in block.operations):
            operations, block.operations = block.operations, []
            for operation in operations:
                if operation.kind == code.INDEXED:
                    block.operations += _expansion(function.target, operation)
                else:
                    block.operations.append(operation)


def _expansion(target: Target, operation: Operation) -> list[Operation]:
    """The move names the tuple's first register, and has all of it as an implicit operand."""
    result, vector, index = operation.results[0], operation.sources[0], operation.sources[1]
    writes = len(operation.sources) == 3
    moved = operation.sources[2] if writes else code.physical(vector.place)
    ends = [code.physical(result.place), moved]
    if target.has(Feature.MOVREL):
        before = make(target, "s_mov_b32", [code.physical(M0), index])
        move = make(target, "v_movreld_b32" if writes else "v_movrels_b32", ends)
        steps = [before, move]
    else:
        mode = code.immediate(_DESTINATION if writes else _FIRST_SOURCE)
        before = make(target, "s_set_gpr_idx_on", [index, mode])
        move = make(target, "v_mov_b32", ends)
        steps = [before, move, make(target, "s_set_gpr_idx_off", [])]
    before.flags |= Flag.WRITES_M0
    move.flags |= Flag.READS_M0 | Flag.SIDE_EFFECTS
    move.sources.append(vector)
    if writes:
        move.results.append(result)
    for step in steps:
        step.line = operation.line
    return steps
