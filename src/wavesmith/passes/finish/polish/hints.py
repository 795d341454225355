"""Add the instructions that change only how fast RDNA runs the code.

`s_clause` keeps a run of like memory instructions together. `s_delay_alu` names the instruction
whose result is needed next, so that another wave runs instead of this one stalling the pipeline.
And a kernel can give its VGPRs to the next wave while its last stores are still on their way.
"""

from typing import Final, final

from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.passes.finish.build import any_overlap, control, highest_vgpr
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import VGPR0
from wavesmith.target.timings import timings_of

_CLAUSE_KIND: Final = Flag.SMEM | Flag.VMEM | Flag.LOADS | Flag.STORES
_LONGEST_CLAUSE: Final = 32

# The codes of s_delay_alu, each for the nearest producer of its kind, and how far back they reach.
_VALU_DEP: Final = 1
_TRANS_DEP: Final = 5
_SALU_CYCLE: Final = 9
_VALU_REACH: Final = 4
_TRANS_REACH: Final = 3
_LONGEST_SKIP: Final = 5

_DEALLOCATE_VGPRS: Final = 3  # a message


def add_hints(function: MachineFunction) -> None:
    target = function.target
    if target.instruction("s_delay_alu"):
        delays = _Delays(target)
        for block in function.blocks:
            block.operations = delays.added_to(block.operations)
    if function.is_kernel and target.has(Feature.EARLY_DEALLOCATION):
        _deallocate_early(function)
    if target.instruction("s_clause"):
        for block in function.blocks:
            block.operations = _with_clauses(target, block.operations)


def _clause_kind(target: Target, operation: Operation) -> int:
    flags = operation.flags
    if not flags & (Flag.SMEM | Flag.VMEM) or operation.verbatim or not operation.sources:
        return 0
    if flags & Flag.STORES and (flags & Flag.LOADS or not target.has(Feature.STORE_CLAUSES)):
        return 0
    return flags & _CLAUSE_KIND


def _with_clauses(target: Target, operations: list[Operation]) -> list[Operation]:
    output: list[Operation] = []
    start = 0
    while start < len(operations):
        kind = _clause_kind(target, operations[start])
        end = start + 1
        limit = min(len(operations), start + _LONGEST_CLAUSE) if kind else 0
        while end < limit and _clause_kind(target, operations[end]) == kind:
            end += 1
        if end - start > 1:
            output.append(control(target, "s_clause", end - start - 1))
            output += operations[start:end]
        else:
            output.append(operations[start])
        start = end
    return output


@final
class _Producer:
    def __init__(self, operation: Operation, ready: int) -> None:
        self.results = operation.results
        self.ready = ready  # the cycle from which its results can be read


@final
class _Delays:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.timings = timings_of(target)
        self.cycle = 0
        self.vector: list[_Producer] = []  # the latest last
        self.transcendental: list[_Producer] = []
        self.scalar: list[_Producer] = []

    def added_to(self, operations: list[Operation]) -> list[Operation]:
        self.vector, self.transcendental, self.scalar = [], [], []
        output: list[Operation] = []
        half_used: Operation | None = None  # a delay with room for a second dependence
        skipped = 0
        for operation in operations:
            codes = self._dependences(operation)
            if len(codes) == 1 and half_used is not None and skipped <= _LONGEST_SKIP:
                half_used.sources[0].place |= skipped << 4 | codes[0] << 7
                half_used = None
            elif codes:
                second = codes[1] << 7 if len(codes) > 1 else 0
                output.append(control(self.target, "s_delay_alu", codes[0] | second))
                half_used = None if second else output[-1]
                skipped = 0
            output.append(operation)
            if operation.flags & (Flag.VALU | Flag.SALU):
                skipped += 1
                self._record(operation)
            elif operation.form is not None:
                # It waits for all vector results, and may get a clause.
                self.vector, self.transcendental, half_used = [], [], None
            self.cycle += 1
        return output

    def _dependences(self, operation: Operation) -> list[int]:
        codes: list[int] = []
        if operation.flags & Flag.VALU and not operation.verbatim:
            self._look(codes, operation, self.transcendental, _TRANS_DEP, _TRANS_REACH)
            self._look(codes, operation, self.vector, _VALU_DEP, _VALU_REACH)
            self._look(codes, operation, self.scalar, _SALU_CYCLE, 1)
        return codes

    def _look(
        self, codes: list[int], user: Operation, producers: list[_Producer], first: int, reach: int
    ) -> None:
        for back in range(min(reach, len(producers))):
            producer = producers[len(producers) - 1 - back]
            if producer.ready <= self.cycle:
                return
            if any_overlap(producer.results, user.sources):
                codes.append(first + back)
                self.cycle = producer.ready
                return

    def _record(self, operation: Operation) -> None:
        timings, cycle = self.timings, self.cycle
        if operation.flags & Flag.TRANSCENDENTAL and operation.flags & Flag.VALU:
            self.transcendental.append(_Producer(operation, cycle + timings.transcendental_latency))
        elif operation.flags & Flag.VALU:
            self.vector.append(_Producer(operation, cycle + timings.vector_latency))
        elif operation.results:
            self.scalar = [_Producer(operation, cycle + timings.scalar_latency)]


def _deallocate_early(function: MachineFunction) -> None:
    """It pays only where VGPRs limit occupancy, and scratch memory is freed along with them."""
    target = function.target
    stores = 0
    for operation in function.operations():
        if operation.flags & Flag.STORES:
            stores |= operation.flags
        elif operation.flags & Flag.BRANCH and operation.results:  # a call
            return
    if not stores & (Flag.GLOBAL | Flag.BUFFER) or stores & (Flag.SCRATCH | Flag.FLAT):
        return
    granules = (highest_vgpr(function) - VGPR0) // target.vgpr_granule + 1
    if target.total_vgprs // (granules * target.vgpr_granule) >= function.max_waves:
        return
    for block in function.blocks:
        if block.operations and block.operations[-1].name == "s_endpgm":
            message = control(target, "s_sendmsg", _DEALLOCATE_VGPRS)
            block.operations[-1:-1] = [control(target, "s_nop", 0), message]  # it needs the nop
