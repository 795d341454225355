"""What must come before what, among the operations of a stretch with no barrier in it."""

from typing import Final, final

from wavesmith.analysis.alias import ALL_MEMORIES, DEVICE_MEMORY, memories
from wavesmith.ir.types import FLAT, GLOBAL
from wavesmith.machine import code
from wavesmith.machine.code import CONDITION, Operation
from wavesmith.target.instructions import Flag

_BARRIERS: Final = Flag.SIDE_EFFECTS | Flag.BRANCH | Flag.WRITES_EXEC
_M0: Final = len(ALL_MEMORIES)  # it is read and written like one more memory


def is_barrier(operation: Operation) -> bool:
    return operation.flags & _BARRIERS != 0


@final
class Dependences:
    """By position: `data` has those whose results it reads, and `order` others that it follows."""

    def __init__(self, operations: list[Operation], makers: list[int], first: int) -> None:
        """`makers` is scratch space by register; `first` is above any number that it holds."""
        self.data: list[list[int]] = []
        self.order: list[list[int]] = []
        self._writer = [-1] * 4
        self._readers: list[list[int]] = [[], [], [], []]
        self._scc_users: list[int] = []  # the latest writer whose scc is read, and its readers
        self._scc_spoilers: list[int] = []  # writers since then
        for position, operation in enumerate(operations):
            data: list[int] = []
            for source in operation.sources:
                for register in source.registers:
                    maker = makers[register] - first
                    if maker >= 0 and maker not in data:
                        data.append(maker)
            for result in operation.results:
                for register in result.registers:
                    makers[register] = first + position
            self.data.append(data)
            self.order.append([])
            flags = operation.flags
            if flags & (Flag.LOADS | Flag.STORES):
                self._memory(position, operation)
            if flags & (Flag.READS_M0 | Flag.WRITES_M0):
                self._access(position, _M0, flags & Flag.WRITES_M0 != 0)
            if flags & (Flag.READS_SCC | Flag.WRITES_SCC):
                self._scc(position, operation)

    def _memory(self, position: int, operation: Operation) -> None:
        access = operation.access
        writes = operation.flags & Flag.STORES != 0
        if access is not None and access.invariant and not writes:
            if access.space == GLOBAL:  # no earlier store can have written it, but a later one may
                self._readers[DEVICE_MEMORY].append(position)
            return
        to_lds = operation.flags & Flag.VMEM and operation.flags & Flag.READS_M0
        is_ordered = access is None or access.ordering or access.volatile or to_lds
        for memory in memories(FLAT if is_ordered or access is None else access.space):
            self._access(position, memory, writes)

    def _access(self, position: int, what: int, writes: bool) -> None:
        if self._writer[what] >= 0:
            self.order[position].append(self._writer[what])
        if writes:
            self.order[position] += self._readers[what]
            self._readers[what] = []
            self._writer[what] = position
        else:
            self._readers[what].append(position)

    def _scc(self, position: int, operation: Operation) -> None:
        """Writers whose scc nobody reads may pass each other, but not come between the others."""
        if operation.flags & Flag.WRITES_SCC:
            self.order[position] += self._scc_users
        if operation.results and operation.results[-1].bank == CONDITION:
            self.order[position] += self._scc_spoilers
            self._scc_spoilers = []
            self._scc_users = [position]
        elif operation.flags & Flag.READS_SCC or operation.kind == code.ASSEMBLY:
            self._scc_users.append(position)
        else:
            self._scc_spoilers.append(position)
