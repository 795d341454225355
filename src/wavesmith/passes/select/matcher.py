"""The selection rules that a processor has, and what their patterns ask about banks and uses."""

from functools import cache, partial
from typing import final

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, I64, Type
from wavesmith.ir.values import Value
from wavesmith.machine.code import SCALAR
from wavesmith.passes.select.rules import RULES
from wavesmith.rewrite.matcher import FLOAT_OPCODES, Match, RuleSet
from wavesmith.rewrite.terms import Rule, Term
from wavesmith.target.processors import Target


@cache
def rules_for(target: Target) -> list[RuleSet]:
    """By bank: scalar, then vector."""
    return [RuleSet(rules, partial(_is_available, target)) for rules in RULES]


def _is_available(target: Target, rule: Rule, type: Type) -> bool:
    names = [spelling(each, type, target) for each in rule.result.walk() if each.name]
    return target.has(rule.needs) and all(map(target.instruction, names))


def spelling(instruction: Term, type: Type, target: Target) -> str:
    if not instruction.name.endswith("}"):
        return instruction.name
    return instruction.name[:-2] + str(target.wave_size if type is I1 else type.scalar.bits)


def rule_type(value: Value) -> Type:
    """The type by which rules are chosen. Only float operations care what the bits mean."""
    if value.op == op.FCMP:
        return value.aux
    if value.op in FLOAT_OPCODES:
        return value.type
    if value.op == op.UMULWIDE or value.op == op.SMULWIDE:
        return I32
    bits = value.aux.bits if value.op == op.ICMP else value.type.bits
    return I1 if bits == 1 else I32 if bits <= 32 else I64


def covers(rules: RuleSet, value: Value) -> bool:
    """Whether there is a rule for this operation whatever its operands are."""
    if not 1 <= len(value.args) <= 3:
        return False
    found = rules.candidates(value.op, value.imm, rule_type(value), value.args)
    return bool(found) and found[-1].guard is None and found[-1].pattern.size == 1


@final
class Selection(Match):
    def __init__(self, root: Value, banks: list[int]) -> None:
        super().__init__(rule_type(root))
        self.root = root
        self.banks = banks

    def choose(self, rules: RuleSet) -> Rule | None:
        root = self.root
        return self.first(rules.candidates(root.op, root.imm, self.type, root.args), root.args)

    def absorbs(self, operation: Value) -> bool:
        """A scalar operation may become part of a vector one if that reads no more SGPRs for it."""
        if operation.uses != 1 or operation.block is not self.root.block:
            return False
        if self.banks[operation.id] == self.banks[self.root.id] or operation.type is I1:
            return True
        return operation.op == op.SHL and operation.type is I32 and operation.args[1].op == op.CONST

    def is_uniform(self, value: Value) -> bool:
        return value.id >= 0 and self.banks[value.id] == SCALAR
