"""Add the instructions that change only how fast RDNA runs the code.

`s_clause` keeps a run of like memory instructions together. `s_delay_alu` names the instruction
whose result is needed next, so that another wave runs instead of this one stalling the pipeline.
And a kernel can give its VGPRs to the next wave while its last stores are still on their way.
"""

from wavesmith.codeobject.occupancy import occupancy
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.mc.high_vgprs import SET_MODE
from wavesmith.passes.finish.build import any_overlap, control, highest_vgpr, size_of
from wavesmith.target.features import Feature
from wavesmith.target.hazards import DEPENDENCE_FIELDS
from wavesmith.target.instructions import Flag, Instruction
from wavesmith.target.processors import Target
from wavesmith.target.registers import VGPR0
from wavesmith.target.timings import timings_of
from wavesmith.typed import Final, final

_CLAUSE_KIND: Final = Flag.SMEM | Flag.VMEM | Flag.SAMPLES | Flag.LOADS | Flag.STORES
_LONGEST_CLAUSE: Final = 32

# The codes of s_delay_alu, each for the nearest producer of its kind, and how far back they reach.
_VALU_DEP: Final = 1
_TRANS_DEP: Final = 5
_VALU_REACH: Final = 4
_TRANS_REACH: Final = 3
_LONGEST_SKIP: Final = 5

_DEALLOCATE_VGPRS: Final = 3  # a message
_KEEP_VGPRS: Final = Flag.SCRATCH | Flag.FLAT | Flag.ASYNCHRONOUS | Flag.TENSOR


def add_hints(function: MachineFunction) -> None:
    target = function.target
    if target.instruction("s_clause"):
        for block in function.blocks:
            block.operations = _with_clauses(target, block.operations)
    if target.instruction("s_delay_alu"):
        delays = _Delays(target)
        for block in function.blocks:
            block.operations = delays.added_to(block.operations)
    if function.is_kernel and target.has(Feature.EARLY_DEALLOCATION):
        _deallocate_early(function)


def _clause_kind(target: Target, operation: Operation) -> int:
    flags = operation.flags
    if not flags & (Flag.SMEM | Flag.VMEM) or operation.verbatim or not operation.sources:
        return 0
    if flags & Flag.SIDE_EFFECTS and operation.name.endswith("_prefetch_b8"):
        return 0
    if flags & Flag.IMAGE and target.has(Feature.NSA_BUGS) and size_of(operation) > 8:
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
    """Follows a wave's clock, so as to hint only at results that can still be on their way.

    A scalar result needs no hint: its reader waits before it enters the vector unit.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.timings = timings_of(target)
        self.cycle = 0
        self.vector: list[_Producer] = []  # the latest last
        self.transcendental: list[_Producer] = []
        self.scalar: list[_Producer] = []
        self.masks_done = 0  # the cycle by which vector instructions have written their SGPRs

    def added_to(self, operations: list[Operation]) -> list[Operation]:
        """Blocks come in order: a branch that is taken outlasts any result."""
        output: list[Operation] = []
        half_used: Operation | None = None  # a delay with room for a second dependence
        skipped = 0
        for operation in operations:
            code = self._dependence(operation) if operation.flags & Flag.VALU else 0
            if code and half_used is not None and skipped <= _LONGEST_SKIP:
                half_used.sources[0].place |= skipped << 4 | code << 7
                half_used = None
            elif code:
                half_used = control(self.target, "s_delay_alu", code)
                output.append(half_used)
                skipped = 0
            output.append(operation)
            if operation.verbatim or operation.flags & (Flag.VMEM | Flag.SMEM):
                half_used = None
            if operation.form is not None:
                skipped += operation.name != SET_MODE
                self._issue(operation, operation.form.instruction)
        return output

    def _dependence(self, user: Operation) -> int:
        """The code for the last of its sources to arrive, or 0."""
        for producer in self.scalar:
            if any_overlap(producer.results, user.sources):
                self.cycle = max(self.cycle, producer.ready)
        code = self._look(user, self.transcendental, _TRANS_DEP, _TRANS_REACH)
        code = self._look(user, self.vector, _VALU_DEP, _VALU_REACH) or code
        return 0 if user.verbatim else code

    def _look(self, user: Operation, producers: list[_Producer], first: int, reach: int) -> int:
        code = 0
        for back in range(min(reach, len(producers))):
            producer = producers[len(producers) - 1 - back]
            if producer.ready > self.cycle and any_overlap(producer.results, user.sources):
                code, self.cycle = first + back, producer.ready
        return code

    def _issue(self, operation: Operation, instruction: Instruction) -> None:
        timings, cycle, flags = self.timings, self.cycle, operation.flags
        self.cycle += 1
        while self.scalar and self.scalar[0].ready <= self.cycle:
            del self.scalar[0]
        if flags & Flag.VALU:
            producer = _Producer(operation, cycle + timings.result_latency(instruction))
            if flags & Flag.TRANSCENDENTAL:
                self.transcendental.append(producer)
            else:
                self.vector.append(producer)
                self.cycle = cycle + timings.vector_cycles(instruction)
            if flags & Flag.MATRIX:
                self.cycle = cycle + timings.matrix_cycles(instruction, 0)
                producer.ready = self.cycle
            elif operation.results and operation.results[-1].size > 0:
                if operation.results[-1].place < VGPR0:
                    self.masks_done = cycle + timings.vector_to_scalar
        elif flags & (Flag.VMEM | Flag.LDS):  # it waits for all vector results
            self.vector, self.transcendental = [], []
        elif flags & Flag.BRANCH:
            self.cycle = cycle + timings.branch_not_taken
        elif instruction.name == "s_waitcnt_depctr":
            self.cycle = cycle
            self._wait(operation.sources[0].place)
        elif flags & Flag.SALU and operation.results:
            self.scalar.append(_Producer(operation, cycle + timings.scalar_to_other))

    def _wait(self, counts: int) -> None:
        if not counts & DEPENDENCE_FIELDS["va_vdst"]:
            self.vector, self.transcendental = [], []
        if not (counts & DEPENDENCE_FIELDS["va_sdst"] and counts & DEPENDENCE_FIELDS["va_vcc"]):
            self.cycle = max(self.cycle, self.masks_done)
        if not counts & DEPENDENCE_FIELDS["sa_sdst"] and self.scalar:
            self.cycle = max(self.cycle, self.scalar[-1].ready)


def _deallocate_early(function: MachineFunction) -> None:
    """It pays only where VGPRs limit occupancy, and scratch memory is freed along with them."""
    target = function.target
    stores = 0
    for operation in function.operations():
        if operation.flags & Flag.STORES:
            stores |= operation.flags
        elif operation.flags & Flag.BRANCH and operation.results:  # a call
            return
    if not stores & (Flag.GLOBAL | Flag.BUFFER | Flag.IMAGE) or stores & _KEEP_VGPRS:
        return
    if occupancy(target, highest_vgpr(function) - VGPR0 + 1) >= function.max_waves:
        return
    for block in function.blocks:
        if block.operations and block.operations[-1].name == "s_endpgm":
            nops = [control(target, "s_nop", 0)] if target.has(Feature.DEALLOCATION_BUG) else []
            block.operations[-1:-1] = [*nops, control(target, "s_sendmsg", _DEALLOCATE_VGPRS)]
