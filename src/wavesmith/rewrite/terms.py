"""The language of algebraic rules, and how a rule is matched.

A rule says that `pattern` may be replaced by `result` when `guard` holds. All three are terms. In a
pattern, a variable stands for any value, and a constant for any CONST.

A term is *static* if it needs no value but the constants and the known bits of the variables.
Guards are static. Static terms are worked out in unbounded integers, with each constant as its
unsigned bits; in a result, the number is then cut to the width that its place asks for. That is
the width of the operand to its left, or 32 for a shift count or a half, or else the rule's width.
"""

from __future__ import annotations

from typing import Final, final

from wavesmith.analysis import known_bits
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.values import Value

# Kinds of term beyond the opcodes.
VARIABLE: Final = op.COUNT  # imm: its slot in the bindings
CONSTANT: Final = op.COUNT + 1  # likewise
LITERAL: Final = op.COUNT + 2  # imm: the number
WIDTH: Final = op.COUNT + 3
MASK: Final = op.COUNT + 4  # `width` ones
POSSIBLE: Final = op.COUNT + 5  # the bits of a variable that may be 1
SIGN_BITS: Final = op.COUNT + 6
LOG2: Final = op.COUNT + 7  # rounded down
AT_MOST: Final = op.COUNT + 8
SAME: Final = op.COUNT + 9
BOTH: Final = op.COUNT + 10

SLOTS: Final = 7
_ARITHMETIC: Final = (op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR, op.SHL, op.LSHR)


@final
class Term:
    """`>>` is the logical shift."""

    def __init__(self, kind: int, args: list[Term], imm: int = 0) -> None:
        self.op = kind
        self.args = args
        self.imm = imm
        self.static: bool = kind > VARIABLE or (
            kind in _ARITHMETIC and args[0].static and args[1].static
        )

    def __add__(self, other: Term | int) -> Term:
        return term(op.ADD, self, other)

    def __sub__(self, other: Term | int) -> Term:
        return term(op.SUB, self, other)

    def __mul__(self, other: Term | int) -> Term:
        return term(op.MUL, self, other)

    def __and__(self, other: Term | int) -> Term:
        return term(op.AND, self, other)

    def __or__(self, other: Term | int) -> Term:
        return term(op.OR, self, other)

    def __xor__(self, other: Term | int) -> Term:
        return term(op.XOR, self, other)

    def __lshift__(self, other: Term | int) -> Term:
        return term(op.SHL, self, other)

    def __rshift__(self, other: Term | int) -> Term:
        return term(op.LSHR, self, other)

    def __invert__(self) -> Term:
        return term(op.XOR, self, -1)

    def __neg__(self) -> Term:
        return term(op.SUB, 0, self)


def as_term(operand: Term | int) -> Term:
    return operand if isinstance(operand, Term) else Term(LITERAL, [], operand)


def term(kind: int, *operands: Term | int, imm: int = 0) -> Term:
    return Term(kind, [as_term(operand) for operand in operands], imm)


@final
class Rule:
    """`widths` are those of the root's last operand, or of the value that a shift moves."""

    def __init__(
        self, name: str, pattern: Term, result: Term, guard: Term | None, widths: list[int]
    ) -> None:
        self.name = name
        self.pattern = pattern
        self.result = result
        self.guard = guard
        self.widths = widths


def index_key(opcode: int, imm: int, width: int, has_constant: bool) -> int:
    """What a rule's root shares with an operation. `has_constant` speaks of the last operand."""
    return opcode << 10 | imm << 3 | (width >> 5) << 1 | int(has_constant)


def index_rules(rules: list[Rule]) -> dict[int, list[Rule]]:
    """The rules by `index_key`, in order, with a copy for each way of commuting the pattern."""
    index: dict[int, list[Rule]] = {}
    for rule in rules:
        for pattern in _commutations(rule.pattern):
            copy = Rule(rule.name, pattern, rule.result, rule.guard, rule.widths)
            last = pattern.args[-1]
            for width in rule.widths:
                for has_constant in (False, True):
                    if last.op == VARIABLE or last.static == has_constant:
                        key = index_key(pattern.op, pattern.imm, width, has_constant)
                        index.setdefault(key, []).append(copy)
    return index


def _commutations(pattern: Term) -> list[Term]:
    """Constants are always on the right, so an operation that has one is left as it is."""
    if len(pattern.args) != 2:
        return [pattern]
    left, right = pattern.args
    commutes = pattern.op in op.COMMUTATIVE and not right.static and left is not right
    found: list[Term] = []
    for first in _commutations(left):
        for second in _commutations(right):
            found.append(Term(pattern.op, [first, second], pattern.imm))
            if commutes:
                found.append(Term(pattern.op, [second, first], pattern.imm))
    return found


@final
class Matcher:
    """Holds the bindings of the rule that it last tried."""

    def __init__(self, filler: Value) -> None:
        self.bindings = [filler] * SLOTS
        self._bound = 0

    def applies(self, rule: Rule, args: list[Value], width: int) -> bool:
        self._bound = 0
        if not self._match_all(rule.pattern.args, args):
            return False
        return rule.guard is None or evaluate(rule.guard, self.bindings, width) != 0

    def _match_all(self, patterns: list[Term], values: list[Value]) -> bool:
        for position in range(len(patterns)):
            pattern, value = patterns[position], values[position]
            kind = pattern.op
            if kind < VARIABLE:
                if value.op != kind or value.imm != pattern.imm:
                    return False
                if len(value.args) != len(pattern.args):
                    return False
                if not self._match_all(pattern.args, value.args):
                    return False
            elif kind != VARIABLE and value.op != op.CONST:
                return False
            elif kind == LITERAL:
                if value.imm != pattern.imm & ones(value.type.bits):
                    return False
            elif not self._bind(pattern.imm, value):
                return False
        return True

    def _bind(self, slot: int, value: Value) -> bool:
        if self._bound >> slot & 1:
            return self.bindings[slot] is value
        self._bound |= 1 << slot
        self.bindings[slot] = value
        return True


def evaluate(static: Term, bindings: list[Value], width: int) -> int:
    """The number that a static term stands for; 1 or 0 for a condition."""
    kind = static.op
    if kind == LITERAL:
        return static.imm
    if kind == CONSTANT:
        return bindings[static.imm].imm
    if kind == POSSIBLE:
        return known_bits.possible(bindings[static.args[0].imm])
    if kind == SIGN_BITS:
        return bindings[static.args[0].imm].sign_bits
    if kind == WIDTH:
        return width
    if kind == MASK:
        return ones(width)
    left = evaluate(static.args[0], bindings, width)
    if kind == LOG2:
        return left.bit_length() - 1
    if kind == BOTH and not left:
        return 0
    return _combine(kind, left, evaluate(static.args[1], bindings, width))


def _combine(kind: int, left: int, right: int) -> int:
    if kind == SAME:
        return int(left == right)
    if kind == AT_MOST:
        return int(left <= right)
    if kind == BOTH:
        return right
    if kind == op.AND:
        return left & right
    if kind == op.OR:
        return left | right
    if kind == op.XOR:
        return left ^ right
    if kind == op.ADD:
        return left + right
    if kind == op.SUB:
        return left - right
    if kind == op.MUL:
        return left * right
    return left << right if kind == op.SHL else left >> right
