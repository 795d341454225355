"""The language of selection rules: a pattern of legal-form operations, and what it becomes.

Both sides are trees of `Term`. Rules are plain data, so the selector and the prover read the same
objects. Commutative operations match either way round, and a rule is left out on a processor that
lacks one of its instructions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, final

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, I64, Type

# Kinds of term. In patterns:
OPERATION: Final = 0
VARIABLE: Final = 1  # in results too
SAME: Final = 2  # what its variable has already matched
NUMBER: Final = 3  # in results too
# In results:
INSTRUCTION: Final = 4
COMPUTED: Final = 5
PART: Final = 6
JOIN: Final = 7
SECOND: Final = 8
ANYTHING: Final = 9

# What a variable asks of its value.
ANY: Final = 0
CONSTANT: Final = 1  # for which `test` holds
UNSIGNED: Final = 2  # fits in `number` bits
SIGNED: Final = 3
PLAIN: Final = 4  # needs no source modifier
UNIFORM: Final = 5  # in the scalar bank
VARYING: Final = 6  # not in the scalar bank

VARIABLE_COUNT: Final = 5


@final
class Term:
    def __init__(self, kind: int, children: list[Term], number: int = 0) -> None:
        self.kind = kind
        self.children = children
        self.number = number
        self.opcode = -1
        self.imm = -1  # the operation's imm, if it matters
        self.name = ""  # of an instruction; "{}" stands for the rule's width
        self.once = False
        self.index = -1  # of a variable
        self.demand = ANY
        self.test: Callable[[int], bool] | None = None
        self.compute: Callable[..., int] | None = None
        self.modifiers: dict[str, int] = {}
        self.takes_values = all(child.kind == VARIABLE for child in children)
        self.condition: Term | None = None  # the boolean that scc must hold

    def size(self) -> int:
        """How specific a pattern is."""
        own = 0 if self.kind == VARIABLE and self.demand == ANY else 1
        return own + sum([child.size() for child in self.children])

    def instructions(self) -> list[str]:
        names = [name for child in self.children for name in child.instructions()]
        return [*names, self.name] if self.kind == INSTRUCTION else names


@final
class Rule:
    """`types` are those of the root, or of its operands if it compares.

    With `each_dword`, a 64-bit value is computed by applying the result to each half.
    """

    def __init__(
        self,
        name: str,
        pattern: Term,
        result: Term,
        bank: int,
        types: tuple[Type, ...],
        each_dword: bool,
        needs: int,
    ) -> None:
        self.name = name
        self.pattern = pattern
        self.result = result
        self.bank = bank
        self.types = types
        self.each_dword = each_dword
        self.needs = needs


RULES: Final[list[Rule]] = []
BITWISE: Final = (I32, I64)
LOGIC: Final = (I1, I32, I64)


def rule(
    name: str,
    pattern: Term,
    result: Term,
    bank: int,
    types: tuple[Type, ...] = (I32,),
    each_dword: bool = False,
    needs: int = -1,
) -> None:
    """The most specific pattern that matches wins; among equals, the first."""
    RULES.append(Rule(name, pattern, result, bank, types, each_dword, needs))


def _term(value: Term | int) -> Term:
    return value if isinstance(value, Term) else Term(NUMBER, [], value)


def variable(index: int, demand: int = ANY, bits: int = 0) -> Term:
    made = Term(VARIABLE, [], bits)
    made.index = index
    made.demand = demand
    return made


def constant(name: Term, test: Callable[[int], bool]) -> Term:
    made = variable(name.index, CONSTANT)
    made.test = test
    return made


def unsigned(name: Term, bits: int) -> Term:
    return variable(name.index, UNSIGNED, bits)


def signed(name: Term, bits: int) -> Term:
    return variable(name.index, SIGNED, bits)


def plain(name: Term) -> Term:
    return variable(name.index, PLAIN)


def uniform(name: Term) -> Term:
    return variable(name.index, UNIFORM)


def varying(name: Term) -> Term:
    return variable(name.index, VARYING)


def same(name: Term) -> Term:
    made = Term(SAME, [])
    made.index = name.index
    return made


def node(opcode: int, *children: Term | int, imm: int = -1) -> Term:
    made = Term(OPERATION, [_term(child) for child in children])
    made.opcode = opcode
    made.imm = imm
    return made


def once(pattern: Term) -> Term:
    """An inner result that has no other use, so that fusing it saves its instruction."""
    pattern.once = True
    return pattern


def not_(pattern: Term) -> Term:
    return node(op.XOR, pattern, -1)


def emit(name: str, *sources: Term | int, scc: Term | None = None, **modifiers: int) -> Term:
    made = Term(INSTRUCTION, [_term(source) for source in sources])
    made.name = name
    made.modifiers = modifiers
    made.condition = scc
    return made


def computed(compute: Callable[..., int], *constants: Term) -> Term:
    made = Term(COMPUTED, list(constants))
    made.compute = compute
    return made


def low(pair: Term) -> Term:
    return Term(PART, [pair], 0)


def high(pair: Term) -> Term:
    return Term(PART, [pair], 1)


def join(*parts: Term | int) -> Term:
    """Its parts are emitted in order, so one may take a carry in scc from the one before."""
    return Term(JOIN, [_term(part) for part in parts])


def carry(instruction: Term) -> Term:
    """The second result of an instruction that appears earlier in the same rule."""
    return Term(SECOND, [instruction])


def anything() -> Term:
    return Term(ANYTHING, [])
