"""Bring every branch within reach of its target.

A branch reaches 128 KiB either way. In a longer function, branch islands are set into the code at
even distances, and a far branch hops from one to the next on plain `s_branch` instructions. That
needs no register and leaves scc alone, so it works wherever the branch is.
"""

from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operation
from wavesmith.passes.finish.build import control, make, renumber, size_of
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import NULL
from wavesmith.typed import Final, final

_REACH: Final = (1 << 17) - 4096  # in bytes, with room for the nops that may follow
_SEGMENT: Final = 40 * 1024  # a hop spans two, which leaves room for the islands themselves
_LARGEST_INSTRUCTION: Final = 16
_FAULTY_OFFSET: Final = 0x3F * 4


def relax_branches(function: MachineFunction) -> None:
    count = sum([len(block.operations) for block in function.blocks])
    if count * _LARGEST_INSTRUCTION > _REACH and _has_far_branch(function.blocks):
        function.blocks = _Islands(function).routed()
        if _has_far_branch(function.blocks):
            raise Error(f"unsupported: too many branches in `{function.name}` span over 128 KiB")
    if function.target.has(Feature.BRANCH_BUGS):
        _avoid_faulty_offset(function)


def _has_far_branch(blocks: list[Block]) -> bool:
    starts: list[int] = []
    branches: list[tuple[int, Block]] = []
    offset = 0
    for block in blocks:
        starts.append(offset)
        for operation in block.operations:
            offset += size_of(operation)
            if operation.target is not None:
                branches.append((offset, operation.target))
    return any(abs(starts[target.index] - end) > _REACH for end, target in branches)


def _avoid_faulty_offset(function: MachineFunction) -> None:
    """Going backwards, a nop added after a branch changes none of the forward branches seen."""
    to_end = [0] * len(function.blocks)
    distance = 0
    for block in reversed(function.blocks):
        for index in range(len(block.operations) - 1, -1, -1):
            target = block.operations[index].target
            is_forward = target is not None and target.index > block.index
            if target and is_forward and distance - to_end[target.index] == _FAULTY_OFFSET:
                block.operations.insert(index + 1, control(function.target, "s_nop", 0))
                distance += 4
            distance += size_of(block.operations[index])
        to_end[block.index] = distance


def _jump(target: Target, block: Block, destination: Block) -> None:
    block.operations.append(control(target, "s_branch", 0))
    block.operations[-1].target = destination
    block.succs = [destination]


@final
class _Islands:
    """The code in segments. Island n follows segment n, and has a hop for each far target."""

    def __init__(self, function: MachineFunction) -> None:
        self.target = function.target
        self.segments: list[list[Block]] = [[]]
        self.segment_of: dict[Block, int] = {}
        self.filled = 0
        for block in function.blocks:
            self._place(block)
        self.hops: list[dict[Block, Block]] = [{} for _ in self.segments]

    def _place(self, block: Block) -> None:
        """Add a block to the last segment, cutting it wherever a segment is full."""
        operations, succs = block.operations, block.succs
        self._add(block)
        in_clause = 0
        for operation in operations:
            if self.filled >= _SEGMENT and in_clause == 0 and not _ends_in_branch(block):
                rest = Block(0, block.depth)
                if self.target.has(Feature.BRANCH_BUGS):  # LDS and memory accesses around a branch
                    wait = [code.immediate(NULL), code.immediate(0)]
                    block.operations.append(make(self.target, "s_waitcnt_vscnt", wait))
                _jump(self.target, block, rest)
                self.segments.append([])
                self.filled = 0
                block = rest
                self._add(block)
            block.operations.append(operation)
            self.filled += size_of(operation)
            in_clause = max(in_clause - 1, 0)
            if operation.name == "s_clause":
                in_clause = (operation.sources[0].place & 63) + 1
        block.succs = succs

    def _add(self, block: Block) -> None:
        block.operations = []
        self.segments[-1].append(block)
        self.segment_of[block] = len(self.segments) - 1

    def routed(self) -> list[Block]:
        for number, segment in enumerate(self.segments):
            for block in segment:
                for operation in block.operations[-2:]:
                    self._route(block, operation, number)
        blocks: list[Block] = []
        for number, segment in enumerate(self.segments):
            blocks += segment + list(self.hops[number].values())
        renumber(blocks)
        return blocks

    def _route(self, block: Block, branch: Operation, number: int) -> None:
        destination = branch.target
        if destination is None or abs(self.segment_of[destination] - number) <= 1:
            return
        last = self.segment_of[destination]
        islands = range(number + 1, last, 2) if last > number else range(number - 2, last - 1, -2)
        onward = destination
        for island in reversed(islands):
            if destination not in self.hops[island]:
                self.hops[island][destination] = Block(0, 0)
                _jump(self.target, self.hops[island][destination], onward)
            onward = self.hops[island][destination]
        branch.target = onward
        block.succs[block.succs.index(destination)] = onward


def _ends_in_branch(block: Block) -> bool:
    return bool(block.operations) and block.operations[-1].target is not None
