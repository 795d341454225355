"""Narrow the fences round a barrier to LDS, where no global memory can be handed over there.

On RDNA a work-group's fence waits for all loads and invalidates a cache, which ends a loop's
prefetching. But two accesses conflict only if one writes. It is enough to order global memory at
the last barrier before each write and at the first after it: the one waits for all that came
earlier, and the other publishes the write to all that comes later.

Which barriers those are can be read from one wave's path only if all waves take the same barriers.
So every branch that decides whether one is reached must go the same way in the whole work-group.
"""

from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import (
    ACQUIRE,
    MONOTONIC,
    ONLY_LDS,
    RELEASE,
    WORKGROUP,
    Block,
    Function,
    Value,
)
from wavesmith.typed import Final, final

_BARRIER: Final = "llvm.amdgcn.s.barrier"
_WHOLE_BARRIERS: Final = ([_BARRIER], [_BARRIER + ".signal", _BARRIER + ".wait"])
_HARMLESS: Final = tuple(
    [
        f"llvm.amdgcn.{name}"
        for name in ("s.barrier", "wave.barrier", "sched.", "iglp.", "s.setprio")
    ]
)
_PER_WAVE: Final = ("llvm.amdgcn.workitem.id", "llvm.amdgcn.mbcnt", "llvm.amdgcn.wave.id")
_UNSHARED: Final = (types.LOCAL, types.PRIVATE)  # the spaces that a narrowed fence loses nothing of
_MOST_BLOCKS: Final = 2000  # sets of blocks cost their square

# What may have happened on the way to a point: since the last barrier, or at all.
_WROTE: Final = 1
_LOADED: Final = 2


@final
class _Event:
    """A barrier with its two `fences`, or else something that `does` a write or a load."""

    def __init__(self, fences: list[Value], does: int) -> None:
        self.fences = fences
        self.does = does
        self.before = 0
        self.after = 0


def narrow_fences(function: Function) -> bool:
    blocks = function.blocks
    if not function.is_kernel or len(blocks) > _MOST_BLOCKS:
        return False
    meetings = [block for block in blocks if any(_is_barrier(value) for value in block.body)]
    if not meetings:
        return False
    events = [_events(block) for block in blocks]
    _flow(blocks, events, True)
    _flow(blocks, events, False)
    fences = [
        fence
        for each in events
        for event in each
        if event.before == _LOADED and not event.after & _WROTE
        for fence in event.fences
    ]
    if not fences or not _are_reached_together(blocks, meetings):
        return False
    for fence in fences:
        assert fence.access is not None
        fence.access = fence.access.copy()
        fence.access.notes = [ONLY_LDS]
    return True


def _is_barrier(value: Value) -> bool:
    """Inline assembly and callees may hold one."""
    if value.op == op.CALL and value.symbol.startswith("llvm."):
        return value.symbol.startswith(_BARRIER)
    return (value.op == op.CALL or value.op == op.ASM) and value.flags & op.WRITES != 0


def _events(block: Block) -> list[_Event]:
    values = [value for value in block.body[:-1] if value.flags & (op.READS | op.WRITES)]
    events: list[_Event] = []
    position = 0
    while position < len(values):
        end = _fenced_barrier(values, position)
        if end:
            events.append(_Event([values[position], values[end]], 0))
        elif _does(values[position]):
            events.append(_Event([], _does(values[position])))
        position = max(position, end) + 1
    return events


def _fenced_barrier(values: list[Value], position: int) -> int:
    """If a release, a barrier and an acquire start there: where the last is. Otherwise 0."""
    if _is_group_fence(values[position], RELEASE):
        for names in _WHOLE_BARRIERS:
            end = position + len(names) + 1
            calls = values[position + 1 : end]
            if end < len(values) and _is_group_fence(values[end], ACQUIRE):
                if [call.symbol for call in calls] == names and all(map(_is_for_all, calls)):
                    return end
    return 0


def _is_for_all(barrier: Value) -> bool:
    return all(arg.op == op.CONST and arg.imm & 0xFFFF == 0xFFFF for arg in barrier.args)


def _is_group_fence(value: Value, ordering: int) -> bool:
    access = value.access
    if value.op != op.FENCE or access is None or access.one_space or access.notes:
        return False
    return access.scope == WORKGROUP and access.ordering & ordering != 0


def _does(value: Value) -> int:
    """Any other way to synchronise counts as a write."""
    access = value.access
    if value.op == op.FENCE and access is not None:
        return 0 if access.scope < WORKGROUP or access.notes == [ONLY_LDS] else _WROTE
    if access is not None and access.space in _UNSHARED and access.ordering <= MONOTONIC:
        return 0
    if not value.flags & op.WRITES:
        return _LOADED
    return 0 if value.op == op.CALL and value.symbol.startswith(_HARMLESS) else _WROTE


def _flow(blocks: list[Block], events: list[list[_Event]], forwards: bool) -> None:
    states = [0] * len(blocks)
    changed = True
    while changed:
        poll()
        changed = False
        for block in blocks if forwards else blocks[::-1]:
            state = states[block.index]
            for event in events[block.index] if forwards else events[block.index][::-1]:
                if forwards:
                    event.before = state
                else:
                    event.after = state
                state = state & ~_WROTE if event.fences else state | event.does
            for other in block.succs if forwards else block.preds:
                if state & ~states[other.index]:
                    states[other.index] |= state
                    changed = True


def _are_reached_together(blocks: list[Block], meetings: list[Block]) -> bool:
    """Whether all that decides which of them run, by control or by data, is alike in every wave."""
    controlled = _controlled_blocks(blocks)
    if not controlled:
        return False
    wanted = sum([1 << block.index for block in meetings])
    seen: set[Value] = set()
    while True:
        poll()
        work = [b.body[-1] for b in blocks if controlled[b.index] & wanted]
        before = wanted
        while work:
            value = work.pop()
            if value in seen or value.block is None:
                continue
            if not _is_alike(value):
                return False
            seen.add(value)
            wanted |= 1 << value.block.index
            work += value.args
            if value.op == op.PHI:
                work += [pred.body[-1] for pred in value.block.preds]
        if wanted == before:
            return True


def _controlled_blocks(blocks: list[Block]) -> list[int]:
    """For each block, those that are control dependent on it. Empty if a loop never ends."""
    ahead = [-1] * len(blocks)  # its post-dominators
    changed = True
    while changed:
        poll()
        changed = False
        for block in reversed(blocks):
            common = -1 if block.succs else 0
            for succ in block.succs:
                common &= ahead[succ.index]
            if ahead[block.index] != common | 1 << block.index:
                ahead[block.index] = common | 1 << block.index
                changed = True
    if min(ahead) < 0:
        return []
    controlled: list[int] = []
    for block in blocks:
        some, every = 0, -1
        for succ in block.succs:
            some |= ahead[succ.index]
            every &= ahead[succ.index]
        controlled.append(some & ~every)
    return controlled


def _is_alike(value: Value) -> bool:
    """Whether it is the same in all waves if its args are. Loads differ only in a race."""
    if op.is_terminator(value.op):
        return True
    if value.op == op.LOAD and value.access is not None:
        is_shared = value.access.space == types.GLOBAL or value.access.space == types.CONSTANT
        return is_shared and not value.flags & op.WRITES and not value.access.ordering
    if value.op == op.CALL and not value.flags & op.EFFECTS:
        return value.symbol.startswith("llvm.") and not value.symbol.startswith(_PER_WAVE)
    return not value.flags & op.EFFECTS and value.op != op.ALLOCA and value.op != op.ASM
