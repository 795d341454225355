"""How long the scheduler expects things to take, in issue slots of one simple vector instruction.

These are rough: they only have to rank the things that are worth doing early.
"""

from typing import Final, final

from wavesmith.machine.code import SCALAR, Operation
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target

_SCALAR_MEMORY: Final = 30


@final
class Latencies:
    def __init__(self, target: Target) -> None:
        # From GFX10 on a wave issues every cycle, and a dependent instruction waits.
        pipelined = target.has(Feature.GFX10_INSTS)
        self.simple = 3 if pipelined else 1
        self.transcendental = 8 if pipelined else 2
        self.memory = 320 if pipelined else 120
        self.lds = 64 if pipelined else 24
        self.to_scalar = 3
        self.packed = 2 if target.has(Feature.GFX940_INSTS) else self.simple  # a wait state

    def of(self, operation: Operation) -> int:
        """From its issue until its result can be read."""
        flags = operation.flags
        if flags & Flag.VALU:
            if flags & Flag.MATRIX:
                return self.issue(operation) + 3
            if flags & Flag.TRANSCENDENTAL:
                return self.transcendental
            if operation.results and operation.results[-1].bank == SCALAR:
                return self.to_scalar
            return self.packed if flags & Flag.PACKED else self.simple
        if flags & Flag.VMEM:
            return self.memory
        if flags & Flag.SMEM:
            return _SCALAR_MEMORY
        return self.lds if flags & Flag.LDS else 1

    def issue(self, operation: Operation) -> int:
        """How long it keeps its unit busy."""
        if operation.flags & Flag.MATRIX and operation.form is not None:
            return operation.form.instruction.passes or 8
        return 1
