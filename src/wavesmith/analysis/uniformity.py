"""Which values may differ between the lanes of a wave, and where lanes wait for each other.

The two questions depend on each other, so they are answered together, on a legal function whose
CFG has been shaped. A wave runs the blocks in order and never passes a block where lanes wait:

- At a divergent branch, the lanes bound for the later target wait there and the others go on.
- An edge that would jump past waiting lanes is not taken either. Its lanes wait at its target, and
  the wave goes to the first block where lanes wait. All other edges are real jumps.

This is Moll and Hack's partial linearisation, with loops: lanes that wait outside a loop that they
have left are waiting from its header on, as they may have left in an earlier round. Divergence then
has three causes. *Data*: an operand is divergent. *Control*: a phi is in a block where lanes wait.
*Time*: a value is used outside a loop that lanes leave in different rounds.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import FLAT, PRIVATE
from wavesmith.ir.values import Block, Function, Loop, Value
from wavesmith.typed import Final, final

# Why a value is divergent.
UNIFORM: Final = 0
SOURCE: Final = 1
DATA: Final = 2
CONTROL: Final = 3
TIME: Final = 4


@final
class Uniformity:
    def __init__(self, function: Function) -> None:
        self.blocks = function.blocks
        self.users: list[list[Value]] = [[] for _ in range(function.value_count)]
        self.reasons = [UNIFORM] * function.value_count
        # The operand (DATA, TIME) or the branch (CONTROL) that is to blame.
        self.culprits: list[Value | None] = [None] * function.value_count
        # By block: the later blocks where lanes may be waiting while it runs, in order.
        self.waiting: list[list[int]] = [[] for _ in self.blocks]
        # By block: a branch that makes lanes wait there, if there is one.
        self.parked_by: list[Value | None] = [None] * len(self.blocks)
        # By loop: the blocks outside it where its own lanes go to wait.
        self.leaks: dict[Loop, list[int]] = {}
        self._changed = False
        self._find_sources(function)
        self._changed = len(self.blocks) > 1
        while self._changed:
            self._changed = False
            self._follow_wave()

    def is_divergent(self, value: Value) -> bool:
        return value.id >= 0 and self.reasons[value.id] != UNIFORM

    def has_waiters(self, block: Block) -> bool:
        return self.parked_by[block.index] is not None

    def outlives_rounds(self, value: Value, place: Block) -> bool:
        """Whether lanes at `place` may have seen `value` in different rounds of a loop."""
        loop = value.block.loop if value.block is not None else None
        while loop is not None and not loop.holds(place):
            if loop in self.leaks:
                return True
            loop = loop.parent
        return False

    def _find_sources(self, function: Function) -> None:
        sources = [
            argument
            for argument in function.arguments
            if not function.is_kernel and not argument.flags & op.UNIFORM
        ]
        for block in self.blocks:
            for values in (block.phis, block.body):
                for value in values:
                    for arg in value.args:
                        if arg.id >= 0:
                            self.users[arg.id].append(value)
                    if _is_source(value):
                        sources.append(value)
        for value in sources:
            self._mark(value, SOURCE, None)

    def _mark(self, first: Value, reason: int, culprit: Value | None) -> None:
        reasons = self.reasons
        if reasons[first.id] != UNIFORM or first.flags & op.UNIFORM:
            return
        reasons[first.id] = reason
        self.culprits[first.id] = culprit
        work = [first]
        while work:
            value = work.pop()
            if value.op == op.CONDBR:
                self._changed = True
            for user in self.users[value.id]:
                if reasons[user.id] == UNIFORM and not user.flags & op.UNIFORM:
                    reasons[user.id] = DATA
                    self.culprits[user.id] = value
                    work.append(user)

    def _follow_wave(self) -> None:
        """One walk in block order. Everything only grows, so repeated walks settle."""
        for block in self.blocks:
            waiting = self.waiting[block.index]
            if not block.succs:
                continue
            first, last = block.succs[0], block.succs[-1]
            if first.index <= block.index:
                if self._pass_on(first.index, waiting):
                    self._changed = True
                if waiting and block.loop in self.leaks:  # from an inner loop, maybe only next walk
                    self._pass_on(waiting[0], waiting)
            elif self.is_divergent(block.body[-1]):
                near, far = (first, last) if first.index < last.index else (last, first)
                self._park(block, far)
                self._route(block, near, _including(waiting, far.index))
            else:
                for succ in block.succs:
                    self._route(block, succ, waiting)

    def _route(self, block: Block, target: Block, waiting: list[int]) -> None:
        if waiting and waiting[0] < target.index:
            self._park(block, target)
            self._pass_on(waiting[0], _including(waiting, target.index))
        else:
            self._pass_on(target.index, waiting)

    def _pass_on(self, index: int, waiting: list[int]) -> bool:
        """The wave gets to block `index` while lanes wait at these. Say whether that is news."""
        known = self.waiting[index]
        if not waiting or waiting == known:
            return False
        merged = sorted(set(known).union(waiting)) if known else waiting
        self.waiting[index] = merged[1:] if merged[0] == index else merged
        return len(self.waiting[index]) > len(known)

    def _park(self, block: Block, target: Block) -> None:
        branch = block.body[-1]
        if self.parked_by[target.index] is None:
            self.parked_by[target.index] = branch
            for phi in target.phis:
                self._mark(phi, CONTROL, branch)
        loop = block.loop
        while loop is not None and not loop.holds(target):
            if loop not in self.leaks:
                self._mark_later_uses(loop)
            self.leaks[loop] = _including(self.leaks.get(loop, []), target.index)
            loop = loop.parent

    def _mark_later_uses(self, loop: Loop) -> None:
        seen: set[Value] = set()
        for block in self.blocks[loop.header.index : loop.last.index + 1]:
            for value in block.phis + block.body:
                for user in self.users[value.id]:
                    if user not in seen:
                        seen.add(user)
                        self._mark_if_later(user, loop)

    def _mark_if_later(self, user: Value, loop: Loop) -> None:
        for position, arg in enumerate(user.args):
            if not loop.is_invariant(arg) and not loop.holds(place_of_use(user, position)):
                self._mark(user, TIME, arg)


def place_of_use(user: Value, position: int) -> Block:
    """A phi uses each arg at the end of the matching pred."""
    assert user.block is not None
    return user.block.preds[position] if user.op == op.PHI else user.block


def _including(indices: list[int], index: int) -> list[int]:
    return indices if index in indices else sorted([*indices, index])


def _is_source(value: Value) -> bool:
    opcode = value.op
    if value.flags & op.DIVERGENT:
        return True
    if opcode == op.LOAD:
        # Each lane has its own private memory, and a flat address may point there.
        assert value.access is not None
        return value.access.space == PRIVATE or value.access.space == FLAT
    if opcode == op.INPUT:
        return value.symbol.startswith("workitem.")
    if opcode == op.CALL:
        return not value.symbol.startswith("llvm.")
    return opcode in (op.ATOMICRMW, op.CMPXCHG, op.PER_LANE, op.ASM)
