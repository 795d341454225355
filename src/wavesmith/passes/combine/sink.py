"""Moves operations down to the block where they are needed. On legal form, after uniformity.

Nothing enters or leaves a loop, so no value changes its divergence. An operation sinks if that
lengthens no more lives than it shortens, counting only its share of an operand that others use, or
a few more if it would wait for a masked load, so that the next such loads start first.

A function that would otherwise spill is sunk *eagerly*: loads go down too, and what is one cheap
step from another value is rematerialised in each block that needs it.
"""

from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import GLOBAL, I1, I32, LOCAL
from wavesmith.ir.values import Block, Function, Value
from wavesmith.rewrite.edit import copy_value
from wavesmith.typed import Final, final

_EFFECTS: Final = op.EFFECTS | op.DIVERGENT | op.UNIFORM
_PINNED: Final = (op.INPUT, op.ALLOCA, op.RESULT, op.CALL, op.ASM, op.PER_LANE, op.PREFER_SCALAR)
_CHEAP: Final = (op.ADD, op.OR, op.XOR, op.AND, op.SHL, op.LSHR)
_FOR_LATENCY: Final = 12  # VGPRs
_PARTS: Final = 60  # of a VGPR, for sharing it out
_FURTHEST_LOAD: Final = 64  # blocks


def sink(function: Function, uniformity: Uniformity) -> None:
    if len(function.blocks) > 1:
        _Sinker(function, uniformity, False).run()


def rematerialise(function: Function, uniformity: Uniformity) -> None:
    _Sinker(function, uniformity, True).run()
    _rematerialise_cheap_steps(function, uniformity)
    function.sweep()


def _is_movable(value: Value) -> bool:
    return not value.flags & _EFFECTS and value.op not in _PINNED


def _writes_lds(value: Value) -> bool:
    if not value.flags & op.WRITES or op.is_terminator(value.op):
        return False
    return value.op != op.STORE or value.access is None or value.access.space != GLOBAL


@final
class _Sinker:
    def __init__(self, function: Function, uniformity: Uniformity, eagerly: bool) -> None:
        self.blocks = function.blocks
        self.uniformity = uniformity
        self.eagerly = eagerly
        self.arrivals: list[list[Value]] = [[] for _ in function.blocks]  # last first
        self.last_block = [0] * function.value_count  # that uses it, so far
        self.awaits = [False] * function.value_count  # whether it waits for a masked load
        self.allowances = [_FOR_LATENCY] * len(function.blocks)
        self.edges: dict[Value, list[Block]] = {}  # at whose ends phis use it
        for block in function.blocks:
            for phi in block.phis:
                self._note_uses(phi, block)
                for arg, pred in zip(phi.args, block.preds, strict=True):
                    self.edges.setdefault(arg, []).append(pred)
                    if arg.op == op.LOAD and arg.block is pred and uniformity.has_waiters(block):
                        self.awaits[phi.id] = pred.index < block.index
            for value in block.body:
                self._note_uses(value, block)
                if _is_movable(value) and not eagerly:
                    self.awaits[value.id] = any(a.id >= 0 and self.awaits[a.id] for a in value.args)

    def run(self) -> None:
        for block in reversed(self.blocks):
            self._empty(block)
        for block in self.blocks:
            self.arrivals[block.index].reverse()
            block.body = self.arrivals[block.index] + block.body

    def _note_uses(self, value: Value, block: Block) -> None:
        for arg in value.args:
            if arg.id >= 0 and self.last_block[arg.id] < block.index:
                self.last_block[arg.id] = block.index

    def _empty(self, block: Block) -> None:
        kept: list[Value] = []
        lds_is_clean = self.eagerly  # from here to the end of the block
        for value in reversed(block.body):
            target = block
            if self.last_block[value.id] > block.index:
                if _is_movable(value) or (lds_is_clean and _is_lds_load(value)):
                    target = self._target(value, block)
            if target is block:
                kept.append(value)
                lds_is_clean = lds_is_clean and not _writes_lds(value)
            else:
                value.block = target
                self.arrivals[target.index].append(value)
                self._note_uses(value, target)
        kept.reverse()
        block.body = kept

    def _target(self, value: Value, block: Block) -> Block:
        target: Block | None = None
        users = self.uniformity.users[value.id]
        places = [user.block for user in users if user.op != op.PHI and user.block is not None]
        for place in places + self.edges.get(value, []):
            if target is None or not target.dominates(place):
                target = place if target is None else cfg.common_dominator(target, place)
            if target is block:
                return block
        while target is not None and target.loop is not block.loop:
            target = target.dominator
        if target is None or target.index <= block.index:
            return block
        if self.uniformity.waiting[target.index]:
            if any(user.flags & op.CONVERGENT for user in users):  # which may read those lanes
                return block
        if value.flags & op.READS and not self._is_clean(block, target):
            return block
        return target if self._pays(value, target) else block

    def _is_clean(self, block: Block, target: Block) -> bool:
        """Whether no block between the two writes LDS. The wave runs them in their order."""
        if target.index - block.index > _FURTHEST_LOAD:
            return False
        between = self.blocks[block.index + 1 : target.index]
        return not any(_writes_lds(value) for each in between for value in each.body)

    def _pays(self, value: Value, target: Block) -> bool:
        """Only what is divergent counts, as SGPRs are seldom short."""
        is_divergent = self.uniformity.is_divergent
        if value.op == op.EXTRACT:
            return self.eagerly  # it frees the rest of its operand, which may then follow it
        freed = value.type.dwords if is_divergent(value) and value.type is not I1 else 0
        saved = freed - sum([self._lengthened(arg, target) for arg in value.args])
        if self.awaits[value.id] and self.allowances[target.index] + saved >= 0:
            self.allowances[target.index] += saved
            return True
        if saved < 0 < freed:
            shares = [self._share(arg, value.block, target) for arg in value.args]
            return freed * _PARTS >= sum(shares)
        return saved >= 0 and (is_divergent(value) or value.op == op.CONCAT)

    def _lengthened(self, arg: Value, target: Block) -> int:
        """The VGPRs of an operand that would otherwise have died before `target`."""
        if self.uniformity.is_divergent(arg) and arg.type is not I1:
            return arg.type.dwords if self.last_block[arg.id] < target.index else 0
        return 0

    def _share(self, arg: Value, home: Block | None, target: Block) -> int:
        """The same, divided among its users. One that is made for this user alone can follow it."""
        cost = self._lengthened(arg, target) * _PARTS
        if cost and arg.uses == 1 and arg.block is home and _is_movable(arg):
            deeper = [self._lengthened(a, target) * _PARTS // max(a.uses, 1) for a in arg.args]
            return min(cost, sum(deeper))
        return cost // max(arg.uses, 1)


def _is_lds_load(value: Value) -> bool:
    access = value.access
    return access is not None and access.space == LOCAL and value.flags & _EFFECTS == op.READS


def _is_from_lds(value: Value) -> bool:
    """That is in a VGPR, even if it is uniform."""
    return _is_lds_load(value.args[0] if value.op == op.EXTRACT else value)


def _rematerialise_cheap_steps(function: Function, uniformity: Uniformity) -> None:
    """Where several values are each one step from the same one, only that one need be kept."""
    steps: dict[Value, list[Value]] = {}
    for block in function.blocks:
        for value in block.body:
            if value.op in _CHEAP and value.type is I32 and value.args[1].op == op.CONST:
                if uniformity.is_divergent(value) or _is_from_lds(value.args[0]):
                    steps.setdefault(value.args[0], []).append(value)
    cheap = {step for source, found in steps.items() if source.uses > 1 for step in found}
    for block in function.blocks:
        copies: dict[Value, Value] = {}
        body, block.body = block.body, []
        for value in body:
            for position, arg in enumerate(value.args):
                if arg in cheap and arg.block is not block and not value.flags & op.CONVERGENT:
                    if arg not in copies:
                        copies[arg] = block.append(copy_value(arg))
                    value.args[position] = copies[arg]
            block.body.append(value)
