"""The rule language, which algebraic rules and selection rules share.

A rule says that `pattern` may be replaced by `result` when `guard` holds. All three are terms over
the operations of legal form, and plain data, so the compiler and the prover read the same objects.

In a pattern `x`, `y`, `z` and the boolean `p` stand for any value, and `c`, `d` and `e` for any
constant. A name that is used twice stands for one value. Commutative operations match either way.

A term is *static* if it needs no value but the constants and what is known of the variables.
Guards are static. Static terms are worked out in unbounded integers, with each constant as its
unsigned bits and each condition as 1 or 0. In a result, the number is then cut to fit its place.
"""

from __future__ import annotations

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import Type
from wavesmith.typed import Final, final, mypyc_attr

# Kinds of term beyond the opcodes. All but the first are static.
VARIABLE: Final = op.COUNT  # imm: its slot in the bindings
CONSTANT: Final = op.COUNT + 1  # likewise
LITERAL: Final = op.COUNT + 2  # imm: the number
RULE_WIDTH: Final = op.COUNT + 3
POSSIBLE: Final = op.COUNT + 4  # imm: the slot of a variable, as for the next three
SIGN_BITS: Final = op.COUNT + 5
UNIFORM: Final = op.COUNT + 6
OPCODE: Final = op.COUNT + 7
LOG2: Final = op.COUNT + 8
AT_MOST: Final = op.COUNT + 9
SAME: Final = op.COUNT + 10
BOTH: Final = op.COUNT + 11

SLOTS: Final = 7
_ARITHMETIC: Final = frozenset([op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR, op.SHL, op.LSHR])
_NO_MODIFIERS: Final[dict[str, int]] = {}


@final
@mypyc_attr(acyclic=True)
class Term:
    """`>>` is the logical shift."""

    def __init__(self, kind: int, args: list[Term], imm: int = 0) -> None:
        self.op = kind
        self.args = args
        self.imm = imm
        self.static: bool = kind > VARIABLE or (
            kind in _ARITHMETIC and args[0].static and args[1].static
        )
        self.size: int = int(kind != VARIABLE)  # how much of an expression it covers, as a pattern
        self.takes_values = True  # whether each operand is a variable or a named constant
        for arg in args:
            self.size += arg.size
            self.takes_values = self.takes_values and (arg.op == VARIABLE or arg.op == CONSTANT)
        self.once = False
        # Of a MACHINE term: see `emit`.
        self.name = ""
        self.modifiers = _NO_MODIFIERS
        self.scc: Term | None = None

    def on(self, args: list[Term]) -> Term:
        """The same operation on other operands."""
        made = Term(self.op, args, self.imm)
        made.once, made.name = self.once, self.name
        made.modifiers, made.scc = self.modifiers, self.scc
        return made

    def walk(self) -> list[Term]:
        """Itself and every term in it."""
        found = [self]
        for arg in self.args:
            found += arg.walk()
        return found

    def absorbed(self) -> int:
        """How many of those are marked `once`."""
        count = int(self.once)
        for arg in self.args:
            count += arg.absorbed()
        return count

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


@final
class Rule:
    """`types` are those of the root, or of its operands if it compares or makes a wide product.

    `needs` is the feature that a processor must have, beyond the instructions of the result.
    """

    def __init__(
        self,
        name: str,
        pattern: Term,
        result: Term,
        guard: Term | None,
        types: tuple[Type, ...],
        needs: int = -1,
    ) -> None:
        self.name = name
        self.pattern = pattern
        self.result = result
        self.guard = guard
        self.types = types
        self.needs = needs
        self.absorbed = pattern.absorbed()  # operations that it saves
        self.is_admitted: bool | None = None  # see `RuleSet.admits`


def as_term(operand: Term | int) -> Term:
    return operand if isinstance(operand, Term) else Term(LITERAL, [], operand)


def term(kind: int, *operands: Term | int, imm: int = 0) -> Term:
    return Term(kind, [as_term(operand) for operand in operands], imm)


def operand_width(opcode: int, position: int, previous: int, own: int) -> int:
    """The place of an operand, given that of the operation and the width of the operand before."""
    if opcode == op.SELECT:
        return 1 if position == 0 else own if position == 1 else previous
    if position:
        return 32 if op.is_shift(opcode) else previous
    if opcode == op.CONCAT or opcode == op.UMULWIDE or opcode == op.SMULWIDE:
        return 32
    return 64 if opcode == op.EXTRACT else own


x: Final = term(VARIABLE, imm=0)
y: Final = term(VARIABLE, imm=1)
z: Final = term(VARIABLE, imm=2)
p: Final = term(VARIABLE, imm=3)
c: Final = term(CONSTANT, imm=4)
d: Final = term(CONSTANT, imm=5)
e: Final = term(CONSTANT, imm=6)
UNDEF: Final = term(op.UNDEF)
WIDTH: Final = term(RULE_WIDTH)
MASK: Final = term(op.SHL, 1, WIDTH) - 1

# Operations that have no operator.


def ashr(value: Term, count: Term | int) -> Term:
    return term(op.ASHR, value, count)


def sext_in(value: Term, bits: int) -> Term:
    return term(op.SEXT_IN, value, imm=bits)


def pack(low: Term | int, high: Term | int) -> Term:
    return term(op.PACK, low, high)


def select(condition: Term, chosen: Term | int, other: Term | int) -> Term:
    return term(op.SELECT, condition, chosen, other)


def icmp(predicate: int, left: Term, right: Term | int) -> Term:
    return term(op.ICMP, left, right, imm=predicate)


def lo(value: Term) -> Term:
    return term(op.EXTRACT, value, imm=0)


def hi(value: Term) -> Term:
    return term(op.EXTRACT, value, imm=1)


def pair(low: Term | int, high: Term | int) -> Term:
    return term(op.CONCAT, low, high)


def sext(value: Term) -> Term:
    return pair(value, ashr(value, 31))


def once(operation: Term) -> Term:
    """In a pattern: it has no other use, so that fusing it saves its instruction."""
    made = operation.on(operation.args)
    made.once = True
    return made


def emit(name: str, *sources: Term | int, scc: Term | None = None, **modifiers: int) -> Term:
    """In a result: an instruction. "{}" in its name is the rule's width; scc is to hold `scc`."""
    made = term(op.MACHINE, *sources)
    made.name, made.modifiers, made.scc = name, modifiers, scc
    return made


# Guards.


def possible(variable: Term) -> Term:
    """The bits that may be 1, which is also the most that it can be."""
    return term(POSSIBLE, imm=variable.imm)


def sign_bits(variable: Term) -> Term:
    return term(SIGN_BITS, imm=variable.imm)


def uniform(variable: Term) -> Term:
    """It is in the scalar bank."""
    return term(UNIFORM, imm=variable.imm)


def made_by(variable: Term, opcode: int) -> Term:
    return same(term(OPCODE, imm=variable.imm), opcode)


def log2(number: Term) -> Term:
    """Rounded down."""
    return term(LOG2, number)


def at_most(left: Term | int, right: Term | int) -> Term:
    return term(AT_MOST, left, right)


def same(left: Term, right: Term | int) -> Term:
    return term(SAME, left, right)


def none(bits: Term) -> Term:
    """No bit is set; or, of a condition, it fails."""
    return same(bits, 0)


def both(left: Term, right: Term) -> Term:
    """`right` is worked out only if `left` holds."""
    return term(BOTH, left, right)


def is_power(number: Term) -> Term:
    return both(at_most(1, number), none(number & (number - 1)))


def unsigned(variable: Term, bits: Term | int) -> Term:
    """It is the zero extension of that many bits."""
    return none(possible(variable) >> bits)


def signed(variable: Term, bits: int) -> Term:
    """It is the sign extension of that many bits."""
    return at_most(WIDTH - (bits - 1), sign_bits(variable))
