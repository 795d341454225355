"""Put instructions in the order that `sched.group.barrier` and `iglp.opt` ask for.

The hints of a region that have one id make a pipeline of groups. Each group takes the first
instructions of its kinds that are left, by choice those that need nothing which a later group
wants. The members are then given one `sequence`, whose order the scheduler keeps.
"""

from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule import hints
from wavesmith.passes.schedule.dependences import Dependences, Graph, regions_of
from wavesmith.typed import Final, final

# What `iglp.opt` repeats, by strategy. The others ask for the overlap that we give by default.
_STRATEGIES: Final = {0: [(hints.LDS, 2), (hints.MATRIX, 1)]}
_CANDIDATES: Final = 16  # how many instructions are weighed for one place


def follow_groups(function: MachineFunction, liveness: Liveness) -> bool:
    blocks = [
        block for block in function.blocks if any(_is_request(each) for each in block.operations)
    ]
    if not blocks:
        return False
    dependences = Dependences(function)
    for block in blocks:
        regions = regions_of(block)
        block.operations = []
        for region in regions:
            block.operations += _in_groups(dependences, block, region)
        liveness.measure(block)
    return True


def _is_request(operation: Operation) -> bool:
    return operation.kind == code.FENCE and bool(
        hints.operands_of(operation, "sched.group.barrier")
        or hints.operands_of(operation, "iglp.opt")
    )


def _in_groups(dependences: Dependences, block: Block, region: list[Operation]) -> list[Operation]:
    operations = [operation for operation in region if not _is_request(operation)]
    pipelines: dict[int, list[tuple[int, int]]] = {}
    for operation in region:
        if given := hints.operands_of(operation, "sched.group.barrier"):
            pipelines.setdefault(given[2], []).append((given[0], given[1]))
    for operation in [] if pipelines else region:
        if given := hints.operands_of(operation, "iglp.opt"):
            pipelines[0] = _STRATEGIES.get(given[0], []) * len(operations)
    for number, groups in enumerate(pipelines.values()):
        graph = dependences.graph(block, operations)
        operations = _Pipeline(operations, graph, number + 1).fill(groups)
    return operations


@final
class _Pipeline:
    def __init__(self, operations: list[Operation], graph: Graph, sequence: int) -> None:
        self.operations = operations
        self.graph = graph
        self.sequence = sequence
        self.kinds = [0 if each.sequence else hints.kinds_of(each) for each in operations]
        self.is_placed = [False] * len(operations)
        self.order: list[Operation] = []

    def fill(self, groups: list[tuple[int, int]]) -> list[Operation]:
        wanted = [0] * (len(groups) + 1)  # by the groups from this one on
        for index in range(len(groups) - 1, -1, -1):
            wanted[index] = wanted[index + 1] | groups[index][0]
        left: dict[int, list[int]] = {}  # by mask, last first
        for index, (mask, size) in enumerate(groups):
            poll()
            if mask not in left:
                left[mask] = [n for n, kinds in enumerate(self.kinds) if kinds & mask][::-1]
            for _ in range(min(size, len(left[mask]))):
                self._take_one(left[mask], wanted[index + 1] & ~mask)
        return self.order + [
            each for n, each in enumerate(self.operations) if not self.is_placed[n]
        ]

    def _take_one(self, left: list[int], wanted: int) -> None:
        while left and self.is_placed[left[-1]]:
            left.pop()
        best: list[int] = []
        fewest = len(self.operations)
        for position in left[: -_CANDIDATES - 1 : -1]:
            if not self.is_placed[position]:
                needed = self._with_ancestors(position)
                displaced = sum([self.kinds[n] & wanted != 0 for n in needed[:-1]])
                if displaced < fewest:
                    best, fewest = needed, displaced
                if not fewest:
                    break
        for position in best:
            self.is_placed[position] = True
            self.order.append(self.operations[position])
        if best:
            self.order[-1].sequence = self.sequence

    def _with_ancestors(self, last: int) -> list[int]:
        """Those that are not yet placed, in their order."""
        found, work = {last}, [last]
        while work:
            position = work.pop()
            for earlier in self.graph.data[position] + self.graph.order[position]:
                if not self.is_placed[earlier] and earlier not in found:
                    found.add(earlier)
                    work.append(earlier)
        return sorted(found)
