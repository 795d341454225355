"""Makes lane masks and uniform integers where they are needed, if SGPRs are short. On shaped form.

Triton works out all of a tile's masks and row offsets before it uses the first. Hundreds are then
live at once, and a spill of each costs more than making it did. Only values that are live where
SGPRs are short are touched. A mask with uses far apart is first copied for each, if it is cheap.
Then every such value goes down to just before its first use, and so do its operands in turn.
"""

from itertools import accumulate

from wavesmith.analysis.uniformity import Uniformity, place_of_use
from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1
from wavesmith.ir.values import Block, Function, Value
from wavesmith.rewrite.edit import copy_value
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_ROOM: Final = 64  # SGPRs. The other third holds arguments, resources and saved copies of exec
_FAR: Final = 64  # operations between two uses of a mask, for each to get its own
_SHARED: Final = 4  # uses that make a value cheaper to keep than to make for each
_DEEPEST: Final = 3  # operations that make a cheap mask: a sum, its compare, and an AND
_INTEGER: Final = frozenset([
    op.ADD, op.SUB, op.MUL, op.SHL, op.LSHR, op.ASHR, op.AND, op.OR, op.XOR, op.ICMP, op.SELECT,
    op.CONCAT, op.UMULWIDE, op.SMULWIDE,
])  # fmt: skip


def delay_scalars(function: Function, uniformity: Uniformity, target: Target) -> bool:
    if function.value_count <= _ROOM:
        return False
    crowded = _crowded_before(function, uniformity, target)
    if not crowded[-1]:
        return False
    delay = _Delay(function, uniformity, crowded)
    delay.copy_masks()
    delay.move_down()
    function.sweep()
    return True


def _is_integer(value: Value) -> bool:
    return value.op in _INTEGER and not value.flags & op.DIVERGENT and value.type.bits <= 64


def _crowded_before(function: Function, uniformity: Uniformity, target: Target) -> list[int]:
    """By id: at how many earlier operations such values need more than their room."""
    changes = [0] * (function.value_count + 1)
    for block in function.blocks:
        for value in block.body:
            if value.type is I1:
                size = target.lane_mask_dwords
            elif not uniformity.is_divergent(value) and _is_integer(value):
                size = value.type.dwords
            else:
                continue
            users = uniformity.users[value.id]
            if users:
                changes[value.id] += size
                changes[_end_of_life(block, users[-1], value.id)] -= size
    return list(accumulate([int(live > _ROOM) for live in accumulate(changes)]))


def _end_of_life(home: Block, user: Value, start: int) -> int:
    """A value that a loop takes from outside lives through all of it."""
    end, loop = max(user.id, start), user.block.loop if user.block is not None else None
    while loop is not None and not loop.holds(home):
        end, loop = loop.last.body[-1].id, loop.parent
    return end


@final
class _Delay:
    def __init__(self, function: Function, uniformity: Uniformity, crowded: list[int]) -> None:
        self.function = function
        self.uniformity = uniformity
        self.crowded = crowded
        self.ranks: dict[Value, int] = {}  # counted from the end

    def _is_step(self, value: Value) -> bool:
        """Whether it is one operation from a value that many others keep alive."""
        if not _is_integer(value) or len(value.args) != 2 or value.args[1].op != op.CONST:
            return False
        return value.args[0].uses >= _SHARED

    def _is_cheap(self, value: Value, depth: int) -> bool:
        """Whether making it later keeps no VGPR or mask alive for its sake alone."""
        if not depth or not _is_integer(value):
            return False
        if value.type is not I1:
            return self._is_step(value)
        return all(
            arg.block is None or arg.uses >= _SHARED or self._is_cheap(arg, depth - 1)
            for arg in value.args
        )

    def copy_masks(self) -> None:
        latest: dict[Value, tuple[Value, Value]] = {}  # for a mask: its newest copy, and last user
        for block in self.function.blocks:
            body, block.body = block.body, []
            for user in body:
                for position, arg in enumerate(user.args if user.type is not I1 else []):
                    if arg.type is I1 and arg.block is not None:
                        copy, last = latest.get(arg, (arg, arg))
                        if self._needs_copy(copy, last, user):
                            copy = self._copy(arg, user) if self._is_cheap(arg, _DEEPEST) else arg
                        user.args[position], latest[arg] = copy, (copy, user)
                block.body.append(user)

    def _needs_copy(self, mask: Value, last: Value, user: Value) -> bool:
        home, place = mask.block, user.block
        assert home is not None
        assert place is not None
        if not home.dominates(place) or (home.loop is not None and not home.loop.holds(place)):
            return True
        end = _end_of_life(home, user, last.id)
        return end - last.id > _FAR and self.crowded[end] > self.crowded[last.id]

    def _copy(self, value: Value, user: Value) -> Value:
        """It has the original's id for now, and so its divergence."""
        assert user.block is not None
        made = copy_value(value)
        made.id = value.id
        for position, arg in enumerate(value.args):
            if arg.block is not None and arg.uses < _SHARED:
                made.args[position] = self._copy(arg, user)
        return user.block.append(made)

    def move_down(self) -> None:
        needs: dict[Value, list[Value]] = {}  # the operations that it must come before
        for block in self.function.blocks:
            for phi in block.phis:
                for position, arg in enumerate(phi.args):
                    needs.setdefault(arg, []).append(place_of_use(phi, position).body[-1])
        arrivals: dict[Value, list[Value]] = {}  # before each operation that stays, last first
        for block in reversed(self.function.blocks):
            staying: list[Value] = []
            for value in reversed(block.body):
                self.ranks[value] = len(self.ranks)
                places = needs.get(value)
                if places is None and not value.flags & op.WRITES:
                    continue
                anchor = self._anchor(value, block, places or [])
                if anchor is value:
                    staying.append(value)
                else:
                    arrivals.setdefault(anchor, []).append(value)
                for arg in value.args:
                    needs.setdefault(arg, []).append(anchor)
            block.body = staying[::-1]
        for block in self.function.blocks:
            body, block.body = block.body, []
            for value in body:
                for each in [*reversed(arrivals.get(value, [])), value]:
                    block.append(each)

    def _anchor(self, value: Value, home: Block, places: list[Value]) -> Value:
        """The operation that it goes just before; itself, if it stays."""
        is_scalar = _is_integer(value) and not self.uniformity.is_divergent(value)
        if not is_scalar and not self._is_cheap(value, _DEEPEST):
            return value
        target: Block | None = None
        for place in places:
            block = place.block
            assert block is not None
            if place.flags & op.CONVERGENT and value.type is not I1:  # it may read any lane
                return value
            if target is None or not target.dominates(block):
                target = block if target is None else cfg.common_dominator(target, block)
        while target is not None and target.loop is not home.loop:
            target = target.dominator
        if target is None or target.index < home.index:
            return value
        first = target.body[-1]
        for place in places:
            if place.block is target and self.ranks[place] > self.ranks[first]:
                first = place
        return first if self.crowded[first.id] > self.crowded[value.id] else value
