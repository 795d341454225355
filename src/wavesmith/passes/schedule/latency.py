"""How long the scheduler expects things to take, in issue slots of one simple vector instruction.

These are rough: they only have to rank the things that are worth doing early.
"""

from typing import Final

from wavesmith.machine.code import SCALAR, Operation
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target

_SCALAR_MEMORY: Final = 30
_VECTOR_TO_SCALAR: Final = 3


def latency_of(operation: Operation, target: Target) -> int:
    """From its issue until its result can be read."""
    flags = operation.flags
    if flags & Flag.VALU:
        if flags & Flag.MATRIX:
            return issue_slots(operation) + 3
        if flags & Flag.TRANSCENDENTAL:
            return target.transcendental_latency
        if operation.results and operation.results[-1].bank == SCALAR:
            return _VECTOR_TO_SCALAR
        return target.packed_latency if flags & Flag.PACKED else target.valu_latency
    if flags & Flag.VMEM:
        return target.memory_latency
    if flags & Flag.SMEM:
        return _SCALAR_MEMORY
    return target.lds_latency if flags & Flag.LDS else 1


def issue_slots(operation: Operation) -> int:
    """How long it keeps its unit busy."""
    if operation.flags & Flag.MATRIX and operation.form is not None:
        return operation.form.instruction.passes or 8
    return 1
