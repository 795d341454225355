"""The program's own wishes for the schedule: `sched.barrier`, `sched.group.barrier`, `iglp.opt`.

Each reaches machine IR as a FENCE whose note has its name and its operands. A
mask has a bit for each kind of instruction.
"""

from wavesmith.ir.values import HINT
from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, Operation
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final

ALU: Final = 0x001
VALU: Final = 0x002
SALU: Final = 0x004
MATRIX: Final = 0x008
VMEM: Final = 0x010  # the next two bits are its reads and its writes
LDS: Final = 0x080  # likewise
TRANSCENDENTAL: Final = 0x400
_NO_MASK: Final = -1
_NOTHING: Final[list[int]] = []


def operands_of(operation: Operation, name: str) -> list[int]:
    """Those of a hint of this name; none if it is anything else."""
    access = operation.access
    if operation.kind != code.FENCE or access is None or not access.notes:
        return _NOTHING
    words = access.notes[0].split(" ")
    return [int(word) for word in words[2:]] if words[:2] == [HINT, name] else _NOTHING


def crossing_mask(operation: Operation) -> int:
    """Of a scheduling barrier: the kinds that may cross it. Negative for anything else.

    A change of priority is one too. It is meant for the matrix instructions and accesses.
    """
    if operation.name == "s_setprio":
        return VALU | SALU
    operands = operands_of(operation, "sched.barrier")
    return operands[0] if operands else _NO_MASK


def kinds_of(operation: Operation) -> int:
    flags = operation.flags
    if flags & (Flag.VMEM | Flag.LDS):
        kind = VMEM if flags & Flag.VMEM else LDS
        is_write = not operation.results and not operation.loads_to_lds
        return kind | kind << (2 if is_write else 1)
    if flags & Flag.MATRIX:
        return ALU | MATRIX
    if flags & Flag.VALU:
        return ALU | (TRANSCENDENTAL if flags & Flag.TRANSCENDENTAL else VALU)
    if operation.kind == code.COPY and operation.results:
        return ALU | (SALU if operation.results[0].bank == SCALAR else VALU)
    return ALU | SALU if flags & Flag.SALU and not flags & Flag.SIDE_EFFECTS else 0


def may_cross(operation: Operation, mask: int) -> bool:
    return kinds_of(operation) & mask != 0 or operation.kind == code.UNDEFINED
