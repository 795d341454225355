"""Which accesses, fences and barriers of a region must keep their order."""

from wavesmith.analysis.alias import ALL_MEMORIES, DEVICE_MEMORY, memories
from wavesmith.ir.types import GLOBAL, LOCAL
from wavesmith.ir.values import (
    ACQUIRE,
    ASYNC,
    ASYNC_MARK,
    ASYNC_WAIT,
    ONLY_LDS,
    UNFILLED,
    WORKGROUP,
)
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final, final

BARRIERS: Final = ("s_barrier", "s_barrier_signal", "s_barrier_wait")
NOBODY: Final = -1
_LDS: Final = memories(LOCAL)[0]


@final
class Resource:
    """Reads of it may pass each other, but no write. Each adds to `order` what it must follow."""

    def __init__(self) -> None:
        self.writer = NOBODY
        self.readers: list[int] = []

    def read(self, position: int, order: list[int]) -> None:
        if self.writer != NOBODY:
            order.append(self.writer)
        self.readers.append(position)

    def write(self, position: int, order: list[int]) -> None:
        order += self.readers
        self.read(position, order)
        self.writer, self.readers = position, []


@final
class MemoryOrder:
    """In a block that `is_unwritten`, device memory is still as the launch found it.

    A read may pass an asynchronous load to LDS, but not the reverse. So only the order that
    `is_final` does that.
    """

    def __init__(self, is_unwritten: bool, is_final: bool) -> None:
        self.is_unwritten = is_unwritten
        self.is_final = is_final
        self.memories = [Resource() for _ in ALL_MEMORIES]
        self.unwritten = Resource()  # device memory, for the loads that local barriers do not hold
        self.unfilled = Resource()  # LDS, for the reads that no load to it can reach
        self.marks = Resource()  # asynchronous loads, their marks, and what waits for those
        self.is_local = False  # whether the next barrier's fence orders only LDS

    def synchronise(self, position: int, operation: Operation, order: list[int]) -> None:
        access = operation.access
        notes = [] if access is None else access.notes
        self.marks.write(position, order)
        if notes == [ASYNC_MARK]:
            return
        is_local = self.is_local and operation.name in BARRIERS
        if operation.kind == code.FENCE and access is not None:
            is_local = notes == [ONLY_LDS] or (bool(notes) and notes[0].startswith(ASYNC_WAIT))
            self.is_local = is_local and not access.ordering & ACQUIRE
        elif operation.name != "s_barrier_signal":
            self.is_local = False
        for memory in self.memories:
            memory.write(position, order)
        self.unfilled.write(position, order)
        if not is_local:
            self.unwritten.write(position, order)

    def access(self, position: int, operation: Operation, order: list[int]) -> None:
        access, writes = operation.access, operation.flags & Flag.STORES != 0
        if operation.flags & Flag.ASYNCHRONOUS:
            self.marks.write(position, order)
        if access is None or access.ordering or access.volatile:
            self._reach(position, ALL_MEMORIES, writes, order)
        elif operation.loads_to_lds:
            self._fill(position, ASYNC in access.notes, order)
        elif writes:
            self._reach(position, memories(access.space), True, order)
        elif access.invariant:
            if access.space == GLOBAL:  # no earlier store can have written it, but a later one may
                self.memories[DEVICE_MEMORY].readers.append(position)
        elif UNFILLED in access.notes:
            self.unfilled.read(position, order)
        elif self.is_unwritten and memories(access.space) == memories(GLOBAL):
            self.unwritten.read(position, order)
        else:
            self._reach(position, memories(access.space), False, order)

    def _reach(
        self, position: int, reached: tuple[int, ...], writes: bool, order: list[int]
    ) -> None:
        for memory in reached:
            if not writes:
                self.memories[memory].read(position, order)
                continue
            self.memories[memory].write(position, order)
            if memory == DEVICE_MEMORY or memory == _LDS:
                (self.unfilled if memory == _LDS else self.unwritten).write(position, order)

    def _fill(self, position: int, is_async: bool, order: list[int]) -> None:
        self.memories[DEVICE_MEMORY].read(position, order)
        lds = self.memories[_LDS]
        writer = lds.writer
        lds.write(position, order)
        if is_async:
            self.marks.write(position, order)
            if self.is_final:  # to read what it writes, before the wait for its mark, is a race
                lds.writer, lds.readers = writer, [position]


def unwritten_blocks(function: MachineFunction) -> int:
    """How many of a kernel's first blocks run before it can have seen device memory change."""
    start = 0  # of the outermost loop so far
    for block in function.blocks if function.is_kernel else []:
        if not block.depth or not function.blocks[block.index - 1].depth:
            start = block.index
        for operation in block.operations:
            if operation.flags & Flag.STORES and _may_change_memory(operation):
                return start
    return len(function.blocks) * function.is_kernel


def _may_change_memory(operation: Operation) -> bool:
    access = operation.access
    if access is None:
        return operation.kind != code.RETURN and operation.name not in BARRIERS
    if access.ordering & ACQUIRE and access.scope > WORKGROUP:
        return True
    if operation.kind == code.FENCE or operation.loads_to_lds:
        return False
    return DEVICE_MEMORY in memories(access.space)
