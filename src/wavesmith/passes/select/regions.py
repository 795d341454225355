"""Facts about stretches of blocks, which let masking use fewer instructions."""

from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import GLOBAL
from wavesmith.ir.values import Block, Function, Value
from wavesmith.machine.code import SCALAR
from wavesmith.typed import Final, final

# Running a region with no lanes costs about one for each instruction. Above this, jump instead.
_WORTH_A_JUMP: Final = 6
_UNSAFE: Final = _WORTH_A_JUMP + 1
_MEMORY: Final = 3
_FREE: Final = (op.CONCAT, op.EXTRACT, op.RESULT, op.BR, op.RET)


@final
class Regions:
    def __init__(self, function: Function, uniformity: Uniformity, banks: list[int]) -> None:
        self.function = function
        self.uniformity = uniformity
        self.banks = banks
        # By block: the later blocks where exactly the lanes that leave it are together again.
        self.joins: list[list[int]] = [[] for _ in function.blocks]
        self._reconverges = [False] * len(function.blocks)
        self._cost_before = [0]
        self._after_loop = False
        if any(uniformity.waiting):
            self._find_joins()
            for block in function.blocks:
                cost = sum([self._cost(value, banks) for value in block.body])
                if block.loop is not None and block.loop.header is block:
                    cost += _UNSAFE  # with no lanes, its exit test may never hold
                    self._after_loop = True
                self._cost_before.append(self._cost_before[-1] + cost)

    def reconverges(self, block: Block) -> bool:
        """Whether all of some dominator's lanes do, so that `block` needs no record of them."""
        return self._reconverges[block.index] or self.ends_kernel(block)

    def ends_kernel(self, block: Block) -> bool:
        is_last = not block.succs and len(block.body) == 1
        return is_last and self.function.is_entry and not block.body[0].args

    def has_inactive_lanes(self, value: Value) -> bool:
        """Whether lanes that still have work to do may be switched off while `value` is made."""
        assert value.block is not None
        waiting = self.uniformity.waiting[value.block.index]
        if not self.function.is_entry:
            return True  # its caller's
        return any(not self.ends_kernel(self.function.blocks[index]) for index in waiting)

    def is_ballot(self, mask: Value, user: Value, depth: int = 3) -> bool:
        """Whether a boolean is 0 in the lanes that are off at `user`, as a compare leaves them."""
        home, place, waiting = mask.block, user.block, self.uniformity.waiting
        if home is None or place is None or self.banks[mask.id] == SCALAR:
            return False
        if mask.op == op.ICMP or mask.op == op.FCMP:
            return home is place or not waiting[place.index]
        if not depth or mask.op not in (op.AND, op.OR, op.XOR):
            return False
        found = [self.is_ballot(arg, user, depth - 1) for arg in mask.args]
        return any(found) if mask.op == op.AND else all(found)

    def is_else(self, block: Block) -> bool:
        """Whether its lanes are those that the later side of one divergent branch takes."""
        if len(block.preds) != 1 or self.reconverges(block):
            return False
        pred = block.preds[0]
        return (
            self.uniformity.is_divergent(pred.body[-1])
            and (pred.loop is None or pred.loop.holds(block))
            and block.index == max(pred.succs[0].index, pred.succs[1].index)
        )

    def needs_skip(self, first: Block, end: int) -> bool:
        """Whether to jump from `first` to block `end` when no lane is active."""
        if first.loop is not None:
            end = min(end, first.loop.last.index + 1)  # the latch tests exec anyway
        return self._cost_before[end] - self._cost_before[first.index] > _WORTH_A_JUMP

    def _find_joins(self) -> None:
        """A dominator's lanes reconverge at a block if no edge from there on leads past it."""
        edges: list[tuple[int, int]] = []  # by source
        for block in self.function.blocks:
            while edges and edges[-1][1] <= block.index:
                edges.pop()
            if self.uniformity.has_waiters(block) and not self.ends_kernel(block):
                start = _dominator_in_same_loop(block).index
                if not edges or edges[-1][0] < start:
                    self._reconverges[block.index] = True
                    self.joins[start].append(block.index)
            if block.succs:
                edges.append((block.index, max(block.succs[0].index, block.succs[-1].index)))

    def _cost(self, value: Value, banks: list[int]) -> int:
        opcode = value.op
        if opcode in _FREE:
            return 0
        if opcode == op.CONDBR:
            return 2 if self.uniformity.is_divergent(value) else _UNSAFE
        if opcode in (op.CALL, op.ASM, op.FENCE, op.ALLOCA):
            return _UNSAFE
        if value.flags & (op.READS | op.WRITES) or value.access is not None:
            is_vector = banks[value.id] != SCALAR or value.type.bits == 0
            if not is_vector or value.access is None:
                return _UNSAFE
            # It takes a turn of the memory unit even with no lanes, and a loop adds those up.
            # Loads after a loop are mostly its remainder: often empty, and behind others' traffic.
            is_repeated = value.block is not None and value.block.loop is not None
            is_costly = is_repeated or (self._after_loop and value.op == op.LOAD)
            return _UNSAFE if is_costly and value.access.space == GLOBAL else _MEMORY
        return _UNSAFE if value.flags & op.CONVERGENT else 1


def _dominator_in_same_loop(block: Block) -> Block:
    found = block.dominator
    assert found is not None
    while found.loop is not None and not found.loop.holds(block):
        found = found.loop.header.dominator
        assert found is not None
    return found
