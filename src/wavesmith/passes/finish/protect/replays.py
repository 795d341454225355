"""Keep what an access reads until its address has been translated, on processors with `xcnt`.

After a page fault the hardware replays the access from its registers. Vector accesses are
translated in order, and scalar ones in any. The hardware itself waits for all of them at a branch,
and between an access of one kind and one of the other. So only a fall-through carries any state,
and one walk down the code is enough.
"""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.passes.finish import counters
from wavesmith.passes.finish.build import control, is_declared, make, renumber
from wavesmith.passes.finish.counters import NO_WAIT, Counters
from wavesmith.passes.finish.protect.kinds import USES, WRITES, registers_in
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import VGPR0, ZERO
from wavesmith.typed import Final, final

_WAIT: Final = "s_wait_xcnt"
_MOST_COUNTED: Final = 62
_REPLAY_MODE: Final = 1 | 25 << 6  # a bit of MODE, which lets several accesses be untranslated
_NULL_BASE: Final = 64  # two SGPRs beyond those that a wave is started with


def guard_replays(function: MachineFunction) -> None:
    target = function.target
    if not target.has(Feature.TRANSLATION_COUNTER):
        return
    untranslated = _Untranslated(target)
    for block in function.blocks:
        output: list[Operation] = []
        for operation in block.operations:
            count = untranslated.allowed_before(operation)
            if count != NO_WAIT:
                output.append(control(target, _WAIT, count))
                untranslated.issue(output[-1])
            output.append(operation)
            untranslated.issue(operation)
        block.operations = output
    if function.is_kernel:
        start = code.Block(0, 0)
        start.operations, start.succs = _wave_start(target), function.blocks[:1]
        function.blocks.insert(0, start)
        renumber(function.blocks)


def _wave_start(target: Target) -> list[Operation]:
    """By an erratum, a wave's first vector access must be outside any clause: a prefetch of 0."""
    base = code.physical(_NULL_BASE, 2)
    prefetch = make(target, "global_prefetch_b8", [code.physical(VGPR0), base])
    prefetch.modifiers = {"scope": 1}
    return [
        make(target, "s_setreg_imm32_b32", [code.immediate(_REPLAY_MODE), code.literal(1)]),
        make(target, "s_mov_b64", [base, code.immediate(ZERO)]),
        make(target, "v_nop", []),
        prefetch,
    ]


@final
class _Untranslated:
    """The accesses that may still be replayed, oldest first. All are of one kind."""

    def __init__(self, target: Target) -> None:
        self.counters = Counters(target)
        self.unit = 0  # `Flag.VMEM` or `Flag.SMEM`
        self.accesses: list[Operation] = []
        self.held: list[int] = []  # the registers that each reads

    def allowed_before(self, operation: Operation) -> int:
        if not self.held or operation.form is None or operation.flags & Flag.BRANCH:
            return NO_WAIT
        unit = _unit(operation)
        if unit and unit != self.unit:
            return NO_WAIT
        if _runs_only_once(operation):
            return 0
        written = 0 if unit == Flag.VMEM else registers_in(operation, WRITES)
        later = 0
        for index in range(len(self.held) - 1, -1, -1) if written else range(0):
            if self.held[index] & written:
                return min(later, _MOST_COUNTED) if self.unit == Flag.VMEM else 0
            later += _is_counted(self.accesses[index])
        return NO_WAIT

    def issue(self, operation: Operation) -> None:
        unit, flags = _unit(operation), operation.flags
        if unit:
            if unit != self.unit:
                self._drop(len(self.held))
            self.unit = unit
            self.accesses.append(operation)
            self.held.append(registers_in(operation, USES))
        elif flags & Flag.BRANCH:
            self._drop(len(self.held))
        elif self.held and is_declared(operation, "wait"):
            self._wait(operation)

    def _wait(self, operation: Operation) -> None:
        """What has finished has been translated, and so has all that was before it."""
        wait = self.counters.read(operation)
        count = operation.sources[0].place & 63 if operation.name == _WAIT else NO_WAIT
        if self.unit == Flag.SMEM:
            self._drop(len(self.held) if min(count, wait[counters.SCALAR]) == 0 else 0)
            return
        later = later_loads = 0
        for index in range(len(self.held) - 1, -1, -1):
            access = self.accesses[index]
            is_load = bool(access.results) and not access.flags & Flag.FLAT
            is_loaded = is_load and wait[counters.LOAD] <= min(later_loads, _MOST_COUNTED)
            if is_loaded or count <= min(later, _MOST_COUNTED):
                self._drop(index + 1)
                return
            later, later_loads = later + _is_counted(access), later_loads + is_load

    def _drop(self, count: int) -> None:
        """The oldest."""
        self.accesses, self.held = self.accesses[count:], self.held[count:]


def _is_counted(access: Operation) -> bool:
    """For sure. LLVM's releases differ over copies to LDS, and a prefetch is never replayed."""
    return not access.flags & Flag.ASYNCHRONOUS and "prefetch" not in access.name


def _unit(operation: Operation) -> int:
    """Cache controls have no address."""
    if not operation.sources:
        return 0
    return Flag.VMEM if operation.flags & Flag.VMEM else operation.flags & Flag.SMEM


def _runs_only_once(operation: Operation) -> bool:
    """Whether it may not be replayed along with earlier accesses. The manual adds prefetches."""
    flags, access = operation.flags, operation.access
    if flags & Flag.SMEM:
        return "prefetch" in operation.name
    is_seen = access is not None and (access.volatile or access.ordering != 0)
    return flags & Flag.VMEM != 0 and (is_seen or flags & Flag.ATOMIC != 0)
