"""Splits the packed f32 operations that cost more than they save. On legal form.

A packed operation saves one instruction, but each operand must be an aligned pair of registers. A
front end pairs floats without knowing that, so it may take them from two loads, or from an odd
place in an accumulator. Splitting harms no neighbour: the two results may still be put side by
side for free. So each operation is judged alone, in order.
"""

from wavesmith.analysis.dpp import is_foldable_move
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import FLOAT, FLOAT_PAIR
from wavesmith.ir.values import Function, Value, resolve
from wavesmith.rewrite.builder import Builder, element_source
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_PARTS: Final = 12  # of an instruction, so that up to four users of a pair share a move evenly


def split_pairs(function: Function, target: Target) -> None:
    if target.packs_fp32 and _Splitter(function, target).run():
        function.sweep()


@final
class _Splitter:
    def __init__(self, function: Function, target: Target) -> None:
        self.function = function
        self.build = Builder(function.blocks[0])
        self.reads_across = not target.has(Feature.PACKED_SELECT_BUG)
        self.homes: dict[Value, Value] = {}  # the pair that each float has been put in

    def run(self) -> bool:
        build, changed = self.build, False
        for block in self.function.blocks:
            poll()
            if not changed and not any(value.type is FLOAT_PAIR for value in block.body):
                continue
            for value in build.start(block):
                if value.type is FLOAT_PAIR and value.op != op.FNEG and not self._pays(value):
                    self._split(value)
                    changed = True
                    continue
                made = build.carry(value)
                if made is not value and made.id < 0:
                    made.uses += value.uses
        return changed

    def _pays(self, value: Value) -> bool:
        pairs = list(dict.fromkeys([_without_sign(resolve(arg)) for arg in value.args]))
        cost = 0
        for pair in pairs:
            if pair.op == op.CONCAT and not _is_invariant(pair, value):
                cost += _PARTS * self._moves(pair, value) // max(pair.uses, 1)
        if cost >= _PARTS:
            return False
        for pair in pairs:
            if pair.op == op.CONCAT and not _is_invariant(pair, value):
                for element in pair.args:
                    self.homes.setdefault(element, pair)
        return True

    def _moves(self, pair: Value, user: Value) -> int:
        low, high = pair.args
        (source, place), (other, second) = element_source(low, FLOAT), element_source(high, FLOAT)
        if source is other and place >> 1 == second >> 1:
            return int(place & 1 == 1 and not self.reads_across)
        moves = 0
        for element in pair.args:
            is_tied = element.op == op.EXTRACT or self.homes.get(element, pair) is not pair
            is_folded = element.op == op.FABS or (user.op != op.FMA and is_foldable_move(element))
            moves += is_tied or is_folded or element.op == op.CONST or _is_invariant(element, user)
        return moves

    def _split(self, value: Value) -> None:
        build = self.build
        build.line = value.line
        halves: list[Value] = []
        for index in range(2):
            opcode, args = value.op, [self._element(resolve(arg), index) for arg in value.args]
            if opcode == op.FADD and args[1].op == op.FNEG and args[1].type is FLOAT:
                opcode, args = op.FSUB, [args[0], args[1].args[0]]
            halves.append(build.pure(opcode, FLOAT, args, 0, value.flags))
        value.replacement = build.concat(halves)
        value.replacement.uses += value.uses

    def _element(self, pair: Value, index: int) -> Value:
        inner = _without_sign(pair)
        element = self.build.extract(inner, index)
        if inner is pair:
            return element
        if op.is_literal(element.op):
            return self.build.xor(element, 1 << 31)
        return self.build.pure(op.FNEG, FLOAT, [element])


def _without_sign(pair: Value) -> Value:
    return pair.args[0] if pair.op == op.FNEG and pair.type is FLOAT_PAIR else pair


def _is_invariant(value: Value, user: Value) -> bool:
    loop = None if user.block is None else user.block.loop
    return loop is not None and loop.is_invariant(value)
