"""Find the rule for a value."""

from typing import Final, final

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, I64, VOID, Type
from wavesmith.ir.values import Value, undefined
from wavesmith.machine.code import SCALAR
from wavesmith.passes.select import terms
from wavesmith.passes.select.rules import RULES
from wavesmith.passes.select.terms import Rule, Term
from wavesmith.target.instructions import Instruction
from wavesmith.target.processors import Target

_FLOAT_OPCODES: Final = (op.FADD, op.FSUB, op.FMUL, op.FMA, op.FNEG, op.FABS, op.FMIN, op.FMAX)
_IS_FLOAT: Final = [opcode in _FLOAT_OPCODES for opcode in range(op.COUNT)]
_COMMUTES: Final = [opcode in op.COMMUTATIVE for opcode in range(op.COUNT)]


def rule_type(value: Value) -> Type:
    """The type by which rules are chosen. Only float operations care what the bits mean."""
    if value.op == op.FCMP:
        return value.aux
    if _IS_FLOAT[value.op]:
        return value.type
    bits = value.aux.bits if value.op == op.ICMP else value.type.bits
    return I1 if bits == 1 else I32 if bits <= 32 else I64


@final
class Candidate:
    """A rule at one type, on one processor. Its instructions are looked up at its first match."""

    def __init__(self, rule: Rule, type: Type, target: Target) -> None:
        self.rule = rule
        self.size = rule.pattern.size()
        self.width = str(target.wave_size if type is I1 else type.scalar.bits)
        self.instructions: dict[str, Instruction] = {}
        self._target = target
        self._lacking = False

    def is_available(self) -> bool:
        if not self.instructions and not self._lacking:
            for name in self.rule.result.instructions():
                found = self._target.instruction(name.format(self.width))
                if found is None:
                    self._lacking = True
                    break
                self.instructions[name] = found
        return not self._lacking


def _suits_any_bank(value: Value) -> bool:
    """Whether a scalar operation may become part of a vector one, and read no more SGPRs for it."""
    if value.op == op.SHL and value.type is I32:
        return value.args[1].op == op.CONST
    return value.type is I1


def _most_specific_first(candidate: Candidate) -> int:
    return -candidate.size


@final
class Matcher:
    """One for each processor, which keeps the candidates that it has sorted out."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.bound = [undefined(VOID)] * terms.VARIABLE_COUNT
        self._banks: list[int] = []
        self._root = self.bound[0]
        self._by_opcode: list[list[Rule]] = [[] for _ in range(op.COUNT)]
        self._candidates: dict[Type, dict[int, list[Candidate]]] = {}
        for rule in RULES:
            if target.has(rule.needs):
                self._by_opcode[rule.pattern.opcode].append(rule)

    def covers(self, value: Value, bank: int) -> bool:
        """Whether `bank` has a rule for this operation whatever its operands are."""
        for candidate in reversed(self._candidates_for(value, bank)):
            if candidate.size == 1 and candidate.is_available():
                return True
        return False

    def choose(self, value: Value, bank: int, banks: list[int]) -> Candidate | None:
        """The best rule for `value`, leaving what its variables matched in `bound`."""
        self._banks = banks
        self._root = value
        for candidate in self._candidates_for(value, bank):
            if self._children_match(candidate.rule.pattern, value) and candidate.is_available():
                return candidate
        return None

    def _candidates_for(self, value: Value, bank: int) -> list[Candidate]:
        type = rule_type(value)
        table = self._candidates.get(type)
        if table is None:
            table = self._candidates[type] = {}
        key = (value.imm * op.COUNT + value.op) * 2 + bank
        found = table.get(key)
        if found is None:
            found = table[key] = [
                Candidate(rule, type, self.target)
                for rule in self._by_opcode[value.op]
                if rule.bank == bank and type in rule.types and rule.pattern.imm in (-1, value.imm)
            ]
            found.sort(key=_most_specific_first)
        return found

    def _children_match(self, pattern: Term, value: Value) -> bool:
        children, args = pattern.children, value.args
        if len(children) == 3 and not self._matches(children[2], args[2]):
            return False
        if len(children) == 1:
            return self._matches(children[0], args[0])
        if self._matches(children[0], args[0]) and self._matches(children[1], args[1]):
            return True
        return (
            _COMMUTES[value.op]
            and self._matches(children[0], args[1])
            and self._matches(children[1], args[0])
        )

    def _matches(self, pattern: Term, value: Value) -> bool:
        kind = pattern.kind
        if kind == terms.VARIABLE:
            self.bound[pattern.index] = value
            return pattern.demand == terms.ANY or self._satisfies(pattern, value)
        if kind == terms.NUMBER:
            return value.op == op.CONST and value.imm == pattern.number % (1 << value.type.bits)
        if kind == terms.SAME:
            return value is self.bound[pattern.index]
        if value.op != pattern.opcode or pattern.imm not in (-1, value.imm):
            return False
        root = self._root
        if pattern.once:
            if value.uses != 1 or value.block is not root.block:
                return False
            if self._banks[value.id] != self._banks[root.id] and not _suits_any_bank(value):
                return False
        if _IS_FLOAT[value.op] and value.type is not root.type:
            return False
        return self._children_match(pattern, value)

    def _satisfies(self, pattern: Term, value: Value) -> bool:
        demand = pattern.demand
        if demand == terms.CONSTANT:
            assert pattern.test is not None
            return value.op == op.CONST and pattern.test(value.imm)
        if demand == terms.PLAIN:
            return value.op != op.FNEG and value.op != op.FABS
        if demand == terms.UNIFORM or demand == terms.VARYING:
            return (value.id >= 0 and self._banks[value.id] == SCALAR) == (demand == terms.UNIFORM)
        spare = 32 - pattern.number
        if demand == terms.UNSIGNED:
            return leading_zeros(value) >= spare
        if value.op == op.CONST:
            return (value.imm + (1 << pattern.number - 1)) & 0xFFFFFFFF < 1 << pattern.number
        return value.sign_bits > spare or leading_zeros(value) > spare


def leading_zeros(value: Value) -> int:
    """How many of a dword's top bits are known to be 0."""
    possible = value.imm if value.op == op.CONST else ~value.zeros
    return 32 - (possible & 0xFFFFFFFF).bit_length()


_matchers: Final[dict[Target, Matcher]] = {}


def matcher_for(target: Target) -> Matcher:
    if target not in _matchers:
        _matchers[target] = Matcher(target)
    return _matchers[target]
