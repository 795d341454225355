"""Finds the first rule of a set that matches an operation.

A `RuleSet` is shared, and holds nothing but its index. All that a match learns is in a `Match`,
which belongs to one compile.
"""

from wavesmith.analysis import known_bits
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import VOID, Type
from wavesmith.ir.values import Value, undefined
from wavesmith.rewrite import terms
from wavesmith.rewrite.evaluate import binary
from wavesmith.rewrite.terms import Rule, Term
from wavesmith.typed import Callable, Final, final

FLOAT_OPCODES: Final = frozenset(
    [op.FADD, op.FSUB, op.FMUL, op.FMA, op.FNEG, op.FABS, op.FMIN, op.FMAX]
)
_UNBOUND: Final = undefined(VOID)


@final
class _Node:
    """Of the index, which is a trie: a path spells the opcodes of a root and of its operands."""

    def __init__(self) -> None:
        self.next: list[_Node | None] = []  # by opcode
        self.ends: list[_Candidates] = []  # for the path so far

    def after(self, opcode: int) -> "_Node":
        if not self.next:
            self.next = [None] * op.COUNT
        found = self.next[opcode]
        if found is None:
            found = self.next[opcode] = _Node()
        return found


@final
class _Candidates:
    def __init__(self, imm: int, type: Type, rules: list[Rule]) -> None:
        self.imm = imm
        self.type = type
        self.rules = rules


@final
class RuleSet:
    """Rules in order of preference, indexed by the opcodes of the root and of its operands.

    The index is filled as operations are met. `admits` may refuse a rule at a type. That takes
    the rule's instructions to be looked up, so it is asked only about a rule that has matched.
    """

    def __init__(
        self, rules: list[Rule], admits: Callable[[Rule, Type], bool] | None = None
    ) -> None:
        self._rules = rules
        self._admits = admits
        self._by_root: dict[tuple[int, int, Type], list[Rule]] = {}
        self._index = _Node()

    def candidates(self, opcode: int, imm: int, type: Type, args: list[Value]) -> list[Rule]:
        """The rules that may match an operation, which has one to three operands."""
        node = self._index.after(opcode)
        for arg in args:
            node = node.after(arg.op)
        for end in node.ends:
            if end.imm == imm and end.type is type:
                return end.rules
        rules = self._filtered(opcode, imm, type, args)
        node.ends.append(_Candidates(imm, type, rules))
        return rules

    def admits(self, rule: Rule, type: Type) -> bool:
        """`rule` is one of the candidates, which are this set's own copies for one type."""
        if rule.is_admitted is None:
            rule.is_admitted = self._admits is None or self._admits(rule, type)
        return rule.is_admitted

    def _filtered(self, opcode: int, imm: int, type: Type, args: list[Value]) -> list[Rule]:
        found: list[Rule] = []
        for rule in self._rooted_at(opcode, imm, type):
            if not always_applies(rule):
                if _may_match(rule.pattern, args):
                    found.append(rule)
            elif self.admits(rule, type):
                return [*found, rule]
        return found

    def _rooted_at(self, opcode: int, imm: int, type: Type) -> list[Rule]:
        """With a copy of a rule for each way of commuting its pattern."""
        found = self._by_root.get((opcode, imm, type))
        if found is None:
            found = self._by_root[opcode, imm, type] = [
                Rule(rule.name, pattern, rule.result, rule.guard, rule.types, rule.needs)
                for rule in self._rules
                if rule.pattern.op == opcode and rule.pattern.imm == imm and type in rule.types
                for pattern in _commutations(rule.pattern)
            ]
        return found


def always_applies(rule: Rule) -> bool:
    """Its operands are variables, and no two are the same."""
    args = rule.pattern.args
    return rule.guard is None and rule.pattern.size == 1 and len(set(args)) == len(args)


def _may_match(root: Term, values: list[Value]) -> bool:
    for position in range(min(len(root.args), len(values))):
        wanted = op.CONST if root.args[position].static else root.args[position].op
        if wanted != terms.VARIABLE and wanted != values[position].op:
            return False
    return True


def _commutations(pattern: Term) -> list[Term]:
    """The builder puts an integer constant on the right, so one that is there stays there."""
    if not pattern.args:
        return [pattern]
    choices: list[list[Term]] = [[]]
    for arg in pattern.args:
        choices = [[*earlier, each] for earlier in choices for each in _commutations(arg)]
    if pattern.op in op.COMMUTATIVE and pattern.args[0] is not pattern.args[1]:
        if pattern.op in FLOAT_OPCODES or not pattern.args[1].static:
            choices += [[args[1], args[0], *args[2:]] for args in choices]
    return [pattern.on(args) for args in choices]


class Match:
    """The search for an operation's rule. `bound` has what the rule's names stand for.

    Uses and banks are not known until selection, whose subclass answers the questions about them.
    """

    def __init__(self, type: Type) -> None:
        self.type = type
        self.bound = [_UNBOUND] * terms.SLOTS
        self.absorbed = 0  # of the rule that is being tried
        self._seen = 0  # a bit for each slot that is bound

    def absorbs(self, operation: Value) -> bool:
        """Whether `once` holds."""
        return False

    def is_uniform(self, value: Value) -> bool:
        return False

    def find(self, rules: RuleSet, root: Value) -> Rule | None:
        return self.first(rules, root.op, root.imm, root.args)

    def first(self, rules: RuleSet, opcode: int, imm: int, args: list[Value]) -> Rule | None:
        for rule in rules.candidates(opcode, imm, self.type, args):
            self._seen, self.absorbed = 0, rule.absorbed
            if self._match(rule.pattern.args, args):
                if rule.guard is None or self.evaluate(rule.guard) != 0:
                    if rules.admits(rule, self.type):
                        return rule
        return None

    def _match(self, patterns: list[Term], values: list[Value]) -> bool:
        if len(patterns) != len(values):
            return False
        for position in range(len(patterns)):
            pattern, value = patterns[position], values[position]
            kind = pattern.op
            if kind < terms.VARIABLE:
                if value.op != kind or value.imm != pattern.imm:
                    return False
                if pattern.once and not self.absorbs(value):
                    return False
                if value.type is not self.type and kind in FLOAT_OPCODES:
                    return False
                if not self._match(pattern.args, value.args):
                    return False
            elif kind != terms.VARIABLE and value.op != op.CONST:
                return False
            elif kind == terms.LITERAL:
                if value.imm != pattern.imm & ones(value.type.bits):
                    return False
            elif not self._seen >> pattern.imm & 1:
                self._seen |= 1 << pattern.imm
                self.bound[pattern.imm] = value
            elif self.bound[pattern.imm] is not value:
                return False
        return True

    def evaluate(self, static: Term) -> int:
        """The number that a static term stands for. The prover runs this on unknowns."""
        kind = static.op
        if kind == terms.LITERAL:
            return static.imm
        if kind == terms.RULE_WIDTH:
            return self.type.bits
        if not static.args:
            return self._fact(kind, self.bound[static.imm])
        left = self.evaluate(static.args[0])
        if kind == terms.LOG2:
            return left.bit_length() - 1
        if kind == terms.BOTH:
            return self.evaluate(static.args[1]) if left else 0
        right = static.args[1]
        number = right.imm if right.op == terms.LITERAL else self.evaluate(right)
        return _combine(kind, left, number)

    def _fact(self, kind: int, value: Value) -> int:
        if kind == terms.CONSTANT:
            return value.imm
        if kind == terms.POSSIBLE:
            return known_bits.possible(value)
        if kind == terms.SIGN_BITS:
            return value.sign_bits
        return value.op if kind == terms.OPCODE else int(self.is_uniform(value))


def _combine(kind: int, left: int, right: int) -> int:
    if kind == terms.SAME:
        return int(left == right)
    if kind == terms.AT_MOST:
        return int(left <= right)
    if kind == op.SHL:
        return left << right
    return left >> right if kind == op.LSHR else binary(kind, left, right, 0)
