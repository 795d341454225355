"""Before GFX9, LDS ends at the address in m0. Nothing sets that for us, and calls do not keep it.

This runs straight after selection, when any other write of m0 is still next to its one reader.
"""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import M0, ZERO
from wavesmith.typed import Final

_MINUS_ONE: Final = ZERO + 65
_OWN_M0: Final = ("ds_append", "ds_consume", "ds_gws", "ds_ordered_count")


def lift_lds_limit(function: MachineFunction) -> bool:
    target = function.target
    if not target.has(Feature.LDS_NEEDS_M0):
        return False
    operations = [operation for block in function.blocks for operation in block.operations]
    if not any(map(_is_limited, operations)):
        return False
    if not any(map(_changes_m0, operations)):
        function.blocks[0].operations.insert(1, _lift(target))  # after START
        return True
    for block in function.blocks:
        operations, block.operations = block.operations, []
        is_lifted = False
        for operation in operations:
            if _is_limited(operation) and not is_lifted:
                block.operations.append(_lift(target))
                is_lifted = True
            block.operations.append(operation)
            is_lifted = is_lifted and not _changes_m0(operation)
    return True


def _is_limited(operation: Operation) -> bool:
    both = Flag.LDS | Flag.READS_M0
    return operation.flags & both == both and not operation.name.startswith(_OWN_M0)


def _changes_m0(operation: Operation) -> bool:
    return operation.flags & Flag.WRITES_M0 != 0 or operation.kind == code.CALL


def _lift(target: Target) -> Operation:
    move = target.instruction("s_mov_b32")
    assert move is not None
    operation = code.instruction(move.general, [code.physical(M0)], [code.immediate(_MINUS_ONE)])
    operation.flags |= Flag.WRITES_M0
    return operation
