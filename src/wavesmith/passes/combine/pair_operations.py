"""Turns like operations on two floats, or two halves, into one packed operation. On legal form.

This is SLP vectorisation. A *seed* is two operations whose results are put side by side, or whose
operands come from side by side. From a seed a tree grows through the operands, and through phis,
for as long as they are alike too. It is kept if it saves more than it costs to gather the operands
at its edge.

Each block is then written out again. The first of a pair, and whatever needs it, is held back until
the second is reached. If something that cannot wait needs it before that, the pair is given up.
"""

from wavesmith.analysis.dpp import is_foldable_move
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import FLOAT, FLOAT_PAIR, HALF, HALF_PAIR, I32, Type
from wavesmith.ir.values import Block, Function, Value, resolve
from wavesmith.rewrite.builder import Builder, element_source
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_FOR_FLOATS: Final = (op.FADD, op.FSUB, op.FMUL, op.FMA)
_FOR_HALVES: Final = (*_FOR_FLOATS, op.FMIN, op.FMAX)
_INSTRUCTION: Final = 2  # costs are in halves of an instruction


def pair_operations(function: Function, target: Target) -> None:
    if not target.has(Feature.PACKED_MATH):
        return
    chooser = _Chooser(target.packs_fp32)
    chooser.choose(function)
    if chooser.partners:
        _Writer(function, chooser).run()
        function.sweep()


def _weight(block: Block | None) -> int:
    return 1 if block is None or block.loop is None else 1 << 3 * min(block.loop.depth, 4)


def _share_a_source(low: Value, high: Value, type: Type) -> bool:
    """Either half of a packed operation can read either half of an operand."""
    (first, place), (second, other) = element_source(low, type), element_source(high, type)
    return first is second and place >> 1 == other >> 1


def _unsigned(value: Value) -> Value:
    return value.args[0] if value.op == op.FNEG and value.type.count == 1 else value


@final
class _Chooser:
    def __init__(self, has_float_pairs: bool) -> None:
        self.has_float_pairs = has_float_pairs
        self.partners: dict[Value, Value] = {}
        self.lows: dict[Value, Type] = {}  # the lower of each pair, with the type of its elements
        self.refused: set[Value] = set()

    def _is_packable(self, value: Value) -> bool:
        if value.type is FLOAT:
            return self.has_float_pairs and value.op in _FOR_FLOATS
        return value.type is HALF and value.op in _FOR_HALVES

    def choose(self, function: Function) -> None:
        by_operands: list[tuple[Value, Value]] = []
        for block in function.blocks:
            unmatched: dict[tuple[int, Value, int, Value], tuple[Value, int]] = {}
            for value in block.body:
                if value.op == op.PACK:
                    self._grow(value.args[0], value.args[1], HALF, _INSTRUCTION * _weight(block))
                elif value.op == op.CONCAT and self.has_float_pairs:
                    for index in range(0, len(value.args) - 1, 2):
                        self._grow(value.args[index], value.args[index + 1], FLOAT, 0)
                elif self._is_packable(value):
                    _match_operands(value, unmatched, by_operands)
        for low, high in reversed(by_operands):
            self._grow(low, high, low.type, 0)

    def _are_alike(self, low: Value, high: Value, type: Type) -> bool:
        if low is high or low.op != high.op or low.block is not high.block:
            return False
        if low in self.partners or high in self.partners:
            return False
        if low.op == op.PHI:
            return low.type is I32 and high.type is I32
        is_chained = low in high.args or high in low.args
        return low.type is type and high.type is type and self._is_packable(low) and not is_chained

    def _grow(self, first: Value, second: Value, type: Type, saved: int) -> None:
        if first in self.refused or not self._are_alike(first, second, type):
            return
        tree: list[Value] = []
        self._pair(first, second, type, tree)
        gathered: set[tuple[Value, Value]] = set()
        operations = 0
        for low in tree:  # which grows on the way
            high = self.partners[low]
            if low.op != op.PHI:
                operations += 1
                saved += _INSTRUCTION * _weight(low.block)
                self._line_up(low, high, type)
            for position in range(len(low.args)):
                left, right = _unsigned(low.args[position]), _unsigned(high.args[position])
                if self.partners.get(left) is right or (left, right) in gathered:
                    continue
                if self._are_alike(left, right, type):
                    self._pair(left, right, type, tree)
                else:
                    gathered.add((left, right))
                    saved -= self._gathering_cost(left, right, type)
        if saved <= 0 or operations == 0:
            for low in tree:
                self.refused.add(low)
                del self.lows[low], self.partners[self.partners[low]], self.partners[low]

    def _pair(self, low: Value, high: Value, type: Type, tree: list[Value]) -> None:
        self.partners[low], self.partners[high] = high, low
        self.lows[low] = type
        tree.append(low)

    def _line_up(self, low: Value, high: Value, type: Type) -> None:
        """Commute the second operation if its operands then match the first one's better."""
        if low.op in op.COMMUTATIVE:
            (a, b), (c, d) = low.args[:2], high.args[:2]
            straight = self._likeness(a, c, type) + self._likeness(b, d, type)
            if self._likeness(a, d, type) + self._likeness(b, c, type) > straight:
                high.args[0], high.args[1] = d, c

    def _likeness(self, low: Value, high: Value, type: Type) -> int:
        low, high = _unsigned(low), _unsigned(high)
        if _share_a_source(low, high, type) or self.partners.get(low) is high:
            return 2
        return int(low.op == high.op)

    def _gathering_cost(self, low: Value, high: Value, type: Type) -> int:
        """It is paid where the later of the two is made, which may be outside the loop."""
        if low.op == op.CONST and high.op == op.CONST:
            return 0 if low.imm == high.imm == 0 else 1
        if _share_a_source(low, high, type):
            return 0
        cost = _INSTRUCTION if type is HALF else 1
        for element in (low, high):
            # These are free in an operation of their own, or are tied to another register.
            is_folded = element.op == op.FABS or element.symbol == "v_cvt_f32_f16"
            is_folded = is_folded or is_foldable_move(element)
            is_tied = element.op in (op.EXTRACT, op.CONST) or element in self.partners
            cost += _INSTRUCTION * (is_folded or (type is FLOAT and is_tied))
        return cost * max(_weight(low.block), _weight(high.block))


def _match_operands(
    value: Value,
    unmatched: dict[tuple[int, Value, int, Value], tuple[Value, int]],
    found: list[tuple[Value, Value]],
) -> None:
    """Look for an earlier operation like this one, on the neighbour of one of its operands."""
    sources = [element_source(_unsigned(arg), value.type) for arg in value.args[:2]]
    for (source, place), (other, _) in zip(sources, sources[::-1], strict=True):
        if value.type is FLOAT and source.type.bits <= 32:
            continue
        # A sum's other operand is often an accumulator of its own.
        key = (value.op, source, place >> 1, source if value.op == op.FADD else other)
        earlier = unmatched.get(key)
        if earlier is not None and earlier[1] != place:
            found.append((earlier[0], value) if earlier[1] < place else (value, earlier[0]))
            del unmatched[key]
            return
        unmatched[key] = (value, place)


@final
class _Writer:
    def __init__(self, function: Function, chooser: _Chooser) -> None:
        self.function = function
        self.partners = chooser.partners
        self.lows = chooser.lows
        self.build = Builder(function.blocks[0])
        self.packed_phis: dict[tuple[Value, Value], Value] = {}
        self.held: dict[Value, int] = {}  # with its position
        self.waiting: dict[Value, list[Value]] = {}  # the held users of each held value

    def run(self) -> None:
        """A packed phi of halves is a new one. The old two stay if anything else needs them."""
        build = self.build
        for low, type in self.lows.items():
            if low.op == op.PHI and type is HALF:
                assert low.block is not None
                self.packed_phis[low, self.partners[low]] = low.block.append(Value(op.PHI, I32, []))
        for block in self.function.blocks:
            body = build.start(block)
            for position, value in enumerate(body):
                if value.op == op.PACK:
                    value.replacement = self.packed_phis.get((value.args[0], value.args[1]))
                self._visit(value, position, value is body[-1])
        for (low, high), packed in self.packed_phis.items():
            assert packed.block is not None
            for pred, first, second in zip(packed.block.preds, low.args, high.args, strict=True):
                build.block, terminator = pred, pred.body.pop()
                packed.args.append(self._pack(resolve(first), resolve(second)))
                pred.body.append(terminator)

    def _pack(self, low: Value, high: Value) -> Value:
        return self.packed_phis.get((low, high)) or self.build.pack(low, high)

    def _visit(self, value: Value, position: int, is_last: bool) -> None:
        if self.held and value.flags & op.EFFECTS:
            self._give_up(list(self.held) if is_last else value.args)
        if value not in self.partners and not (self.held and self._is_blocked(value)):
            self.build.carry(value)
            return
        self.held[value] = position
        for arg in value.args:
            if arg in self.held:
                self.waiting.setdefault(arg, []).append(value)
        self._release([value])

    def _is_blocked(self, value: Value) -> bool:
        return any(arg in self.held for arg in value.args)

    def _release(self, work: list[Value]) -> None:
        """Write out those of these held values that are ready, and then those that they free."""
        for value in work:  # which grows on the way
            if value not in self.held or self._is_blocked(value):
                continue
            partner = self.partners.get(value)
            if partner is None:
                self.build.carry(value)
            elif partner in self.held and not self._is_blocked(partner):
                low, high = (value, partner) if value in self.lows else (partner, value)
                self._write_pair(low, high)
                del self.held[partner]
                work.extend(self.waiting.pop(partner, []))
            else:
                continue
            del self.held[value]
            work.extend(self.waiting.pop(value, []))

    def _give_up(self, needed: list[Value]) -> None:
        """Part every pair that keeps one of these values back."""
        work = [value for value in needed if value in self.held]
        seen = set(work)
        for value in work:  # which grows on the way
            for arg in value.args:
                if arg in self.held and arg not in seen:
                    seen.add(arg)
                    work.append(arg)
        for value in work.copy():
            partner = self.partners.pop(value, None)
            if partner is not None:
                del self.partners[partner]
                work.append(partner)
        self._release(work)

    def _write_pair(self, low: Value, high: Value) -> None:
        build, is_half = self.build, low.type is HALF
        build.line = low.line
        args: list[Value] = []
        for first, second in zip(low.args, high.args, strict=True):
            first, second = resolve(first), resolve(second)
            args.append(self._pack(first, second) if is_half else build.pair(first, second))
        made = build.pure(low.op, HALF_PAIR if is_half else FLOAT_PAIR, args)
        low.replacement = build.extract(made, 0)
        high.replacement = build.lshr(made, 16) if is_half else build.extract(made, 1)
