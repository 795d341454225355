"""Gives a phi of its own to a value that grows by the same amount in each round of a loop.

Sums, and products with invariants, of a loop's counters are such *recurrences*. One is replaced if
it needs a multiplication, or if it is an address made by extending an index. An extended index is
only a recurrence if nothing in it wraps; its start and step are then worked out in 64 bits.
Recurrences that stay a constant apart share one phi.
"""

from typing import Final, final

from wavesmith.analysis.known_bits import is_sum, leading_zeros, possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32, I64
from wavesmith.ir.values import Block, Function, Loop, Value, resolve
from wavesmith.passes.legalise.integer import integers
from wavesmith.rewrite.builder import Builder

_DEEPEST: Final = 12


@final
class _Recurrence:
    def __init__(self, exact: int, is_costly: bool, depth: int) -> None:
        self.exact = exact  # NSW and NUW, for the extensions that it can go through
        self.is_costly = is_costly  # counting only operands that nothing else needs
        self.depth = depth


def give_own_phis(function: Function) -> bool:
    """Says whether anything changed. The function must then be swept."""
    build = Builder(function.blocks[0])
    changed = False
    for header in function.blocks:
        loop = header.loop
        if loop is not None and loop.header is header and len(header.preds) == 2:
            inside = [loop.holds(pred) for pred in header.preds]
            if inside[0] != inside[1]:
                changed = _Reducer(build, loop, inside.index(True)).run(function) or changed
    return changed


def never_wraps(value: Value) -> int:
    """By its flags or by the size of its operands."""
    left, right = value.args
    if value.op == op.OR:
        return op.NO_WRAP
    most = possible(left) + possible(right)
    if value.op != op.ADD:
        most = (
            possible(left) << right.imm if value.op == op.SHL else possible(left) * possible(right)
        )
    fits = value.op != op.SUB and most >> 31 == 0
    return op.NO_WRAP if fits else value.flags & op.NO_WRAP


def extension_of(value: Value) -> int:
    """NSW if a CONCAT is a sign extension, NUW if it is a zero extension, or either, or 0."""
    low, high = value.args
    if high.op == op.CONST and high.imm == 0:
        return op.NO_WRAP if leading_zeros(low) else op.NUW
    is_sign = high.op == op.ASHR and high.args[0] is low and high.args[1].op == op.CONST
    return op.NSW if is_sign and high.args[1].imm == 31 else 0


@final
class _Reducer:
    def __init__(self, build: Builder, loop: Loop, back: int) -> None:
        self.build = build
        self.loop = loop
        self.back = back  # the position of the latch among the header's preds
        self.latch = loop.header.preds[back]
        self.known: dict[Value, _Recurrence] = {}
        self.steps: dict[Value, Value] = {}  # of the counters
        # By start and step: a new recurrence, and the constant that was added to its start.
        self.made: dict[tuple[Value, Value], tuple[Value, int]] = {}

    def _is_invariant(self, value: Value) -> bool:
        return value.block is None or not self.loop.holds(value.block)

    def run(self, function: Function) -> bool:
        for phi in self.loop.header.phis:
            following = phi.args[self.back]
            if following.type is I32 and is_sum(following) and phi in following.args:
                step = following.args[1 - following.args.index(phi)]
                if self._is_invariant(step):
                    self.steps[phi] = step
                    self.known[phi] = _Recurrence(never_wraps(following), False, 0)
        if not self.known:
            return False
        roots: dict[Value, None] = {}
        span = function.blocks[self.loop.header.index : self.loop.last.index + 1]
        blocks = [block for block in span if block.loop is self.loop]
        for block in blocks:
            for value in block.body:
                found = self._classify(value, block)
                if found is not None:
                    self.known[value] = found
                    if found.is_costly:
                        roots[value] = None
                        for arg in value.args:
                            if arg.uses == 1:
                                roots.pop(arg, None)
        plans = {root: self._plan(root) for root in roots if self._pays(root)}
        if plans:
            self._replace(blocks, plans)
        return bool(plans)

    def _pays(self, root: Value) -> bool:
        """A wide one must be a whole address, which a constant offset may still follow."""
        return root.type is I32 or root.op == op.ADD

    def _classify(self, value: Value, block: Block) -> _Recurrence | None:
        opcode, args = value.op, value.args
        if (value.type is not I32 and value.type is not I64) or len(args) != 2:
            return None
        first, second = self.known.get(args[0]), self.known.get(args[1])
        inner = first or second
        if inner is None or inner.depth > _DEEPEST:
            return None
        if opcode == op.CONCAT or opcode == op.SMULWIDE or opcode == op.UMULWIDE:
            of_product = op.NSW if opcode == op.SMULWIDE else op.NUW
            wanted = extension_of(value) if opcode == op.CONCAT else of_product
            if first is None or not first.exact & wanted or not block.dominates(self.latch):
                return None
            if opcode != op.CONCAT and not self._is_invariant(args[1]):
                return None
            # A zero-extended index that needs no more than adding is free in an address.
            is_costly = opcode != op.CONCAT or args[1].op != op.CONST
            return _Recurrence(first.exact & wanted, is_costly, first.depth + 1)
        is_linear = is_sum(value) or opcode == op.SUB
        is_scaling = opcode == op.MUL or (opcode == op.SHL and args[1].op == op.CONST)
        exact, is_costly, depth = never_wraps(value), opcode == op.MUL, 0
        for arg, found in ((args[0], first), (args[1], second)):
            if found is not None:
                exact &= found.exact
                is_own = arg.uses == 1 or (arg.type is I64 and arg.op != op.ADD)
                is_costly = is_costly or (found.is_costly and is_own)
                depth += found.depth + 1
            elif not self._is_invariant(arg):
                return None
        if not is_linear and not (is_scaling and (first is None or second is None)):
            return None
        if is_linear and args[1].op == op.CONST:
            is_costly = False
        return _Recurrence(exact, is_costly or (opcode == op.SHL and value.type is I64), depth)

    def _progression(self, value: Value, extension: int) -> tuple[Value, int, Value]:
        """Its start, as a value and a constant, and its step. NSW or NUW extend a dword first."""
        build = self.build
        if value not in self.known:
            start = self._extended(value, extension)
            zero = build.const(0, 32 * start.type.dwords)
            return (zero, start.imm, zero) if start.op == op.CONST else (start, 0, zero)
        if value.op == op.PHI:
            start, step = value.args[1 - self.back], self.steps[value]
            return self._extended(start, extension), 0, self._extended(step, extension)
        if value.op == op.CONCAT or value.op == op.SMULWIDE or value.op == op.UMULWIDE:
            extension = op.NSW if self.known[value].exact & op.NSW else op.NUW
        start, offset, step = self._progression(value.args[0], extension)
        if value.op == op.CONCAT:
            return start, offset, step
        if value.op == op.SHL:
            count = value.args[1].imm
            return build.shl(start, count), offset << count, build.shl(step, count)
        other, other_offset, other_step = self._progression(value.args[1], extension)
        if value.op == op.SUB:
            return build.sub(start, other), offset - other_offset, build.sub(step, other_step)
        if is_sum(value):
            return build.add(start, other), offset + other_offset, build.add(step, other_step)
        width = 32 * start.type.dwords
        if value.args[1].op == op.CONST:
            product = integers.binary(build, op.MUL, width, start, other_offset)
            step = integers.binary(build, op.MUL, width, step, other_offset)
            return product, offset * other_offset, step
        start, other = build.add(start, offset), build.add(other, other_offset)
        factor, step = (other, step) if value.args[0] in self.known else (start, other_step)
        product = integers.binary(build, op.MUL, width, start, other)
        return product, 0, integers.binary(build, op.MUL, width, step, factor)

    def _extended(self, value: Value, extension: int) -> Value:
        value = resolve(value)
        return (
            integers.resize(self.build, value, 32, 64, extension == op.NSW) if extension else value
        )

    def _plan(self, root: Value) -> tuple[Value, int]:
        """The recurrence that serves for it, and how far ahead of that it is."""
        build, header = self.build, self.loop.header
        build.line = root.line
        entry = build.block = header.preds[1 - self.back]
        terminator = entry.body.pop()
        start, offset, step = self._progression(root, 0)
        starts = build.dwords(build.add(start, offset))
        entry.body.append(terminator)
        if (start, step) not in self.made:
            self.made[start, step] = self._new_phi(starts, step), offset
        current, first_offset = self.made[start, step]
        return current, offset - first_offset

    def _new_phi(self, starts: list[Value], step: Value) -> Value:
        build, header = self.build, self.loop.header
        body = build.start(header)
        phis = [build.append(Value(op.PHI, I32, [first, first])) for first in starts]
        current = build.concat(phis)
        header.body.extend(body)
        build.block, terminator = self.latch, self.latch.body.pop()
        for phi, following in zip(phis, build.dwords(build.add(current, step)), strict=True):
            phi.args[self.back] = following
        self.latch.body.append(terminator)
        return current

    def _replace(self, blocks: list[Block], plans: dict[Value, tuple[Value, int]]) -> None:
        build = Builder(blocks[0])  # which knows nothing that comes later in a block
        for block in blocks:
            for value in build.start(block):
                plan = plans.get(value)
                if plan is None:
                    build.carry(value)
                else:
                    build.line = value.line
                    value.replacement = build.add(plan[0], plan[1])
                    if value.type is I32:
                        build.replace(value, value.replacement)
