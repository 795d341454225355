"""What must come before what, among the operations of a region.

A *region* ends at whatever changes the state that other instructions run in, such as `exec`, or has
effects that we do not know. Fences and barriers do not end one: they order only accesses.
"""

from wavesmith.machine import code
from wavesmith.machine.code import CONDITION, Block, MachineFunction, Operation
from wavesmith.passes.schedule.hints import crossing_mask, may_cross
from wavesmith.passes.schedule.memory_order import (
    BARRIERS,
    NOBODY,
    MemoryOrder,
    Resource,
    unwritten_blocks,
)
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final, final

_BOUNDARIES: Final = Flag.SIDE_EFFECTS | Flag.BRANCH | Flag.WRITES_EXEC
_TAKE_FIXED_PLACES: Final = (code.CALL, code.ASSEMBLY, code.RETURN, code.COPY)
_LONGEST_REGION: Final = 2048  # operations; it bounds what is quadratic in a region's length


def is_boundary(operation: Operation) -> bool:
    if not operation.flags & _BOUNDARIES:
        return False
    mask = crossing_mask(operation)
    if operation.kind == code.FENCE or mask > 0:
        return mask == 0
    if operation.kind == code.ASSEMBLY:
        has_effects = operation.clobbers != 0 or operation.flags & Flag.WRITES_EXEC != 0
        return has_effects or operation.symbol.strip() != ""
    return operation.name not in BARRIERS


def regions_of(block: Block) -> list[list[Operation]]:
    """All of its operations. A boundary is a region by itself, as is each copy made for it."""
    regions: list[list[Operation]] = []
    operations, start = block.operations, 0
    alone = [is_boundary(operation) for operation in operations]
    for position in range(len(operations) - 2, -1, -1):
        # Made any earlier, it might not get the register that a call or an assembly names.
        if alone[position + 1] and operations[position].kind == code.COPY:
            alone[position] = operations[position + 1].kind in _TAKE_FIXED_PLACES
    for position, operation in enumerate(operations):
        is_alone = alone[position]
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
    """Makes the graphs of one function's regions. `is_final` is as for `MemoryOrder`."""

    def __init__(self, function: MachineFunction, is_final: bool = False) -> None:
        count = len(function.banks)
        self.is_final = is_final
        self.makers = [NOBODY] * count  # by register: `numbered` plus its position
        self.numbered = 0
        self.unwritten_blocks = unwritten_blocks(function)
        self.replaced = [NOBODY] * count  # by register: the loop's phi that it goes into
        self.is_phi = [False] * count
        for block in function.blocks:
            for phi in block.phis:
                preds, result = block.preds_for(phi.results[0].bank), phi.results[0].registers[0]
                if preds[-1].index >= block.index and phi.sources[-1].registers:
                    self.replaced[phi.sources[-1].registers[0]] = result
                    self.is_phi[result] = True

    def graph(self, block: Block, operations: list[Operation]) -> Graph:
        graph = self._through_registers(operations)
        memory = MemoryOrder(block.index < self.unwritten_blocks, self.is_final)
        m0, scc = Resource(), _Condition()
        sequences: dict[int, Resource] = {}
        has_hints = False
        for position, operation in enumerate(operations):
            flags, order = operation.flags, graph.order[position]
            if flags & Flag.SIDE_EFFECTS:
                if crossing_mask(operation) > 0:
                    has_hints = True
                else:
                    memory.synchronise(position, operation, order)
            elif flags & (Flag.LOADS | Flag.STORES):
                memory.access(position, operation, order)
            if flags & Flag.READS_M0:
                m0.read(position, graph.data[position])
            if flags & Flag.WRITES_M0:
                m0.readers = [reader for reader in m0.readers if reader != position]
                m0.write(position, order)
            if flags & (Flag.READS_SCC | Flag.WRITES_SCC):
                scc.add(position, operation, order)
            if operation.sequence:
                sequences.setdefault(operation.sequence, Resource()).write(position, order)
        if has_hints:
            _hold_at_hints(operations, graph)
        return graph

    def _through_registers(self, operations: list[Operation]) -> Graph:
        """A phi's next value also follows the uses of the old one, to save the loop a copy."""
        graph, makers, first = Graph(), self.makers, self.numbered
        self.numbered += len(operations)
        users: dict[int, list[int]] = {}  # of the loop's phis
        spent: dict[int, list[int]] = {}  # those that have had their last use
        for position, operation in enumerate(operations):
            data: list[int] = []
            order: list[int] = []
            for source in operation.sources:
                for register in source.registers:
                    maker = makers[register] - first
                    if maker >= 0 and not any(each == maker for each in data):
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
                    if spent and self.replaced[register] in spent:
                        order += [n for n in spent[self.replaced[register]] if n != position]
            graph.data.append(data)
            graph.order.append(order)
        return graph


@final
class _Condition:
    """Writers whose scc nobody reads may pass each other, but not come between the others."""

    def __init__(self) -> None:
        self.users: list[int] = []  # the latest writer whose scc is read, and its readers
        self.spoilers: list[int] = []  # writers since then

    def add(self, position: int, operation: Operation, order: list[int]) -> None:
        if operation.flags & Flag.WRITES_SCC:
            order += self.users
        if operation.results and operation.results[-1].bank == CONDITION:
            order += self.spoilers
            self.users, self.spoilers = [position], []
        elif operation.flags & Flag.READS_SCC or operation.kind == code.ASSEMBLY:
            self.users.append(position)
        else:
            self.spoilers.append(position)


def _hold_at_hints(operations: list[Operation], graph: Graph) -> None:
    """Keep each operation between the nearest scheduling barriers that it may not cross."""
    masks = [crossing_mask(operation) for operation in operations]
    for mask in sorted({each for each in masks if each > 0}):
        held: list[int] = []
        barrier = NOBODY
        for position, operation in enumerate(operations):
            if masks[position] <= 0 and may_cross(operation, mask):
                continue
            if barrier != NOBODY:
                graph.order[position].append(barrier)
            if masks[position] == mask:
                graph.order[position] += held
                held, barrier = [], position
            else:
                held.append(position)
