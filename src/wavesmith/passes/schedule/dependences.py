"""What must come before what, among the operations of a region.

A *region* ends at whatever changes the state that other instructions run in, such as `exec`, or has
effects that we do not know. Fences and barriers do not end one: they order only accesses.
"""

from typing import Final, final

from wavesmith.analysis.alias import ALL_MEMORIES, DEVICE_MEMORY, memories
from wavesmith.ir.types import FLAT, GLOBAL, LOCAL
from wavesmith.ir.values import ACQUIRE, ASYNC, ASYNC_MARK, ASYNC_WAIT, UNFILLED, WORKGROUP
from wavesmith.machine import code
from wavesmith.machine.code import CONDITION, Block, MachineFunction, Operation
from wavesmith.passes.schedule.hints import crossing_mask, may_cross
from wavesmith.target.instructions import Flag

_BOUNDARIES: Final = Flag.SIDE_EFFECTS | Flag.BRANCH | Flag.WRITES_EXEC
_BARRIERS: Final = ("s_barrier", "s_barrier_signal", "s_barrier_wait")
_ONLY_LDS: Final = ["amdgpu-synchronize-as:local"]
_LONGEST_REGION: Final = 2048  # operations; it bounds what is quadratic in a region's length
_LDS: Final = memories(LOCAL)[0]
# These are read and written like further memories.
_M0: Final = len(ALL_MEMORIES)
_MARKS: Final = _M0 + 1  # the sequence of asynchronous loads, their marks, and what waits for them
_THINGS: Final = _MARKS + 1
_NONE: Final = -1


def is_boundary(operation: Operation) -> bool:
    if not operation.flags & _BOUNDARIES:
        return False
    mask = crossing_mask(operation)
    if operation.kind == code.FENCE or mask > 0:
        return mask == 0
    if operation.kind == code.ASSEMBLY:
        has_effects = operation.clobbers != 0 or operation.flags & Flag.WRITES_EXEC != 0
        return has_effects or operation.symbol.strip() != ""
    return operation.name not in _BARRIERS


def regions_of(block: Block) -> list[list[Operation]]:
    """All of its operations. A boundary is a region by itself."""
    regions: list[list[Operation]] = []
    operations, start = block.operations, 0
    for position, operation in enumerate(operations):
        is_alone = is_boundary(operation)
        if (is_alone and position > start) or position - start == _LONGEST_REGION:
            regions.append(operations[start:position])
            start = position
        if is_alone:
            regions.append([operation])
            start = position + 1
    if start < len(operations):
        regions.append(operations[start:])
    return regions


@final
class Graph:
    """By position: `data` has those whose results it reads, and `order` others that it follows."""

    def __init__(self) -> None:
        self.data: list[list[int]] = []
        self.order: list[list[int]] = []

    def followers(self) -> list[list[int]]:
        followers: list[list[int]] = [[] for _ in self.data]
        for position, data in enumerate(self.data):
            for earlier in data:
                followers[earlier].append(position)
            for earlier in self.order[position]:
                followers[earlier].append(position)
        return followers

    def counts(self) -> list[int]:
        """Of the edges to each."""
        return [len(data) + len(self.order[position]) for position, data in enumerate(self.data)]


@final
class Dependences:
    """Makes the graphs of one function's regions."""

    def __init__(self, function: MachineFunction, is_final: bool = False) -> None:
        """Some orders may be changed but not changed back. Only the final one changes them."""
        self.is_final = is_final
        count = len(function.banks)
        self.makers = [_NONE] * count  # by register: `numbered` plus its position
        self.numbered = 0
        self.unwritten_blocks = _unwritten_blocks(function)
        self.replaced = [_NONE] * count  # by register: the loop's phi that it goes into
        self.is_phi = [False] * count
        for block in function.blocks:
            for phi in block.phis:
                preds, result = block.preds_for(phi.results[0].bank), phi.results[0].registers[0]
                if preds[-1].index >= block.index and phi.sources[-1].registers:
                    self.replaced[phi.sources[-1].registers[0]] = result
                    self.is_phi[result] = True
        # The state of one region.
        self.order: list[int] = []
        self.is_unwritten = False
        self.writer: list[int] = []
        self.readers: list[list[int]] = []
        self.early_writer = _NONE  # of device memory, for loads that local barriers do not hold
        self.floating: list[int] = []  # such loads
        self.storer = _NONE  # the latest writer of LDS that is no load to it
        self.unfilled: list[int] = []  # the reads since then that only such a writer can reach
        self.is_local = False  # whether the latest fence orders only LDS
        self.scc_users: list[int] = []  # the latest writer whose scc is read, and its readers
        self.scc_spoilers: list[int] = []  # writers since then

    def graph(self, block: Block, operations: list[Operation]) -> Graph:
        graph, makers, first = Graph(), self.makers, self.numbered
        self.numbered += len(operations)
        self.is_unwritten = block.index < self.unwritten_blocks
        self.writer = [_NONE] * _THINGS
        self.readers = [[] for _ in range(_THINGS)]
        self.early_writer = _NONE
        self.storer, self.unfilled, self.floating = _NONE, [], []
        self.is_local = False
        self.scc_users, self.scc_spoilers = [], []
        chains: dict[int, int] = {}
        users: dict[int, list[int]] = {}  # of the loop's phis
        spent: dict[int, list[int]] = {}  # those that have had their last use
        has_hints = False
        for position, operation in enumerate(operations):
            data: list[int] = []
            order: list[int] = []
            for source in operation.sources:
                for register in source.registers:
                    maker = makers[register] - first
                    if maker >= 0 and maker not in data:
                        data.append(maker)
                if source.registers and self.is_phi[source.registers[0]]:
                    phi = source.registers[0]
                    users.setdefault(phi, []).append(position)
                    if source.dead & 1:
                        spent[phi] = users[phi]
            if operation.ties and operation.flags & Flag.LOADS and data:
                if operations[data[-1]].flags & Flag.LOADS and not operation.flags & Flag.STORES:
                    if makers[operation.sources[-1].registers[0]] - first == data[-1]:
                        order.append(data.pop())  # the other half of a register needs no wait
            for result in operation.results:
                for register in result.registers:
                    makers[register] = first + position
                    # A phi's next value waits for its register, or the loop would need a copy.
                    if spent and self.replaced[register] in spent:
                        order += [n for n in spent[self.replaced[register]] if n != position]
            graph.data.append(data)
            graph.order.append(order)
            self.order = order
            flags = operation.flags
            if flags & Flag.SIDE_EFFECTS:
                if crossing_mask(operation) > 0:
                    has_hints = True
                else:
                    self._synchronise(position, operation)
            elif flags & (Flag.LOADS | Flag.STORES):
                self._memory(position, operation)
            if flags & Flag.READS_M0 and self.writer[_M0] != _NONE:
                data.append(self.writer[_M0])
            if flags & (Flag.READS_M0 | Flag.WRITES_M0):
                self._access(position, _M0, flags & Flag.WRITES_M0 != 0)
            if flags & (Flag.READS_SCC | Flag.WRITES_SCC):
                self._scc(position, operation)
            if operation.sequence:
                if operation.sequence in chains:
                    order.append(chains[operation.sequence])
                chains[operation.sequence] = position
        if has_hints:
            _hold_at_hints(operations, graph)
        return graph

    def _synchronise(self, position: int, operation: Operation) -> None:
        notes = [] if operation.access is None else operation.access.notes
        self._access(position, _MARKS, True)
        if notes == [ASYNC_MARK]:
            return
        if operation.kind == code.FENCE:
            self.is_local = notes == _ONLY_LDS or (bool(notes) and notes[0].startswith(ASYNC_WAIT))
        early_writer, floating = self.early_writer, self.floating
        if self.is_local and operation.kind != code.ASSEMBLY:
            self.floating = []
        for memory in ALL_MEMORIES:
            self._access(position, memory, True)
        if self.is_local and operation.kind != code.ASSEMBLY:
            self.early_writer, self.floating = early_writer, floating
            if operation.kind != code.FENCE and operation.name != "s_barrier_signal":
                self.is_local = False

    def _memory(self, position: int, operation: Operation) -> None:
        access = operation.access
        writes = operation.flags & Flag.STORES != 0
        if access is None or access.ordering or access.volatile:
            reached: tuple[int, ...] = ALL_MEMORIES
        elif _fills_lds(operation):
            self._fill(position, ASYNC in access.notes)
            return
        elif access.invariant and not writes:
            if access.space == GLOBAL:  # no earlier store can have written it, but a later one may
                self.readers[DEVICE_MEMORY].append(position)
            return
        elif UNFILLED in access.notes:
            if self.storer != _NONE:
                self.order.append(self.storer)
            self.unfilled.append(position)
            return
        else:
            reached = memories(access.space)
        if self.is_unwritten and not writes and len(reached) == 1 and reached[0] == DEVICE_MEMORY:
            if self.early_writer != _NONE:
                self.order.append(self.early_writer)
            self.floating.append(position)
            return
        for memory in reached:
            self._access(position, memory, writes)

    def _fill(self, position: int, is_async: bool) -> None:
        """To read what an asynchronous load writes, before waiting for its mark, is a race. So
        later reads may pass it."""
        self._access(position, DEVICE_MEMORY, False)
        if not is_async or not self.is_final:
            if is_async:
                self._access(position, _MARKS, True)
            self._access(position, _LDS, True, True)
            return
        if self.writer[_LDS] != _NONE:
            self.order.append(self.writer[_LDS])
        self.order += self.readers[_LDS]
        self.readers[_LDS] = [position]
        self._access(position, _MARKS, True)

    def _access(self, position: int, what: int, writes: bool, is_fill: bool = False) -> None:
        if self.writer[what] != _NONE:
            self.order.append(self.writer[what])
        if writes:
            self.order += self.readers[what]
            self.readers[what] = []
            self.writer[what] = position
            if what == _LDS and not is_fill:
                self.order += self.unfilled
                self.storer, self.unfilled = position, []
            if what == DEVICE_MEMORY:
                self.order += self.floating
                self.early_writer, self.floating = position, []
        else:
            self.readers[what].append(position)

    def _scc(self, position: int, operation: Operation) -> None:
        """Writers whose scc nobody reads may pass each other, but not come between the others."""
        if operation.flags & Flag.WRITES_SCC:
            self.order += self.scc_users
        if operation.results and operation.results[-1].bank == CONDITION:
            self.order += self.scc_spoilers
            self.scc_spoilers = []
            self.scc_users = [position]
        elif operation.flags & Flag.READS_SCC or operation.kind == code.ASSEMBLY:
            self.scc_users.append(position)
        else:
            self.scc_spoilers.append(position)


def _fills_lds(operation: Operation) -> bool:
    return operation.flags & Flag.VMEM != 0 and operation.flags & Flag.READS_M0 != 0


def _hold_at_hints(operations: list[Operation], graph: Graph) -> None:
    """Keep each operation between the nearest scheduling barriers that it may not cross."""
    masks = [crossing_mask(operation) for operation in operations]
    for mask in sorted({each for each in masks if each > 0}):
        held: list[int] = []
        barrier = _NONE
        for position, operation in enumerate(operations):
            if masks[position] <= 0 and may_cross(operation, mask):
                continue
            if barrier != _NONE:
                graph.order[position].append(barrier)
            if masks[position] == mask:
                graph.order[position] += held
                held, barrier = [], position
            else:
                held.append(position)


def _unwritten_blocks(function: MachineFunction) -> int:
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
        return operation.kind != code.RETURN and operation.name not in _BARRIERS
    if access.ordering & ACQUIRE and access.scope > WORKGROUP:
        return True
    if operation.kind == code.FENCE or _fills_lds(operation):
        return False
    return access.space == FLAT or DEVICE_MEMORY in memories(access.space)
