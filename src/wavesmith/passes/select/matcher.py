"""Select an operation by the rules that the processor has: find its rule, and emit the result."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, I64, Type, integer
from wavesmith.ir.values import Value, constant
from wavesmith.lazy import cache, partial
from wavesmith.machine.code import SCALAR, VECTOR, Operand, Operation
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.float_rules import FLOAT_RULES
from wavesmith.passes.select.modifiers import fold_sources
from wavesmith.passes.select.rules import RULES
from wavesmith.passes.select.values import Values
from wavesmith.rewrite import terms
from wavesmith.rewrite.matcher import FLOAT_OPCODES, Match, RuleSet, always_applies
from wavesmith.rewrite.terms import Rule, Term
from wavesmith.target.processors import Target
from wavesmith.typed import final


def all_rules(bank: int) -> list[Rule]:
    """In order of preference."""
    return sorted(RULES[bank] + FLOAT_RULES[bank], key=lambda rule: -rule.pattern.size)


@cache
def rules_for(target: Target) -> list[RuleSet]:
    """By bank: scalar, then vector."""
    return [RuleSet(all_rules(bank), partial(_is_available, target)) for bank in (SCALAR, VECTOR)]


def _is_available(target: Target, rule: Rule, type: Type) -> bool:
    names = [spelling(each, type, target) for each in rule.result.walk() if each.name]
    return target.has(rule.needs) and all(target.instruction(name) is not None for name in names)


def spelling(instruction: Term, type: Type, target: Target) -> str:
    if not instruction.name.endswith("}"):
        return instruction.name
    bits = target.wave_size if type is I1 else type.scalar.bits
    return f"{instruction.name[:-2]}{bits}"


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
    return bool(found) and always_applies(found[-1])


@final
class Selection(Match):
    def __init__(self, root: Value, banks: list[int], fused: set[Value]) -> None:
        super().__init__(rule_type(root))
        self.fused = fused
        self.root = root
        self.banks = banks
        self.results: list[Operand] = []  # of the latest instruction that its rule has emitted

    def absorbs(self, operation: Value) -> bool:
        """A scalar operation may become part of a vector one if that reads no more SGPRs for it."""
        if operation.uses != 1 or operation.block is not self.root.block:
            return False
        if self.absorbed == 1 and operation in self.fused:
            return False  # its own operand would need an instruction instead
        if self.banks[operation.id] == self.banks[self.root.id] or operation.type is I1:
            return True
        return operation.op == op.SHL and operation.type is I32 and operation.args[1].op == op.CONST

    def is_uniform(self, value: Value) -> bool:
        return value.id >= 0 and self.banks[value.id] == SCALAR


@final
class RuleSelector:
    def __init__(self, values: Values) -> None:
        self.values = values
        self.emitter = values.emitter
        self.banks = values.banks
        self.rules = rules_for(self.emitter.target)
        self.scc_value: Value | None = None  # the boolean that `scc_writer` left in scc
        self.scc_writer: Operation | None = None

    def select(self, value: Value) -> list[int]:
        dwords = self._by_rule(value)
        if value.type is I1 and self.banks[value.id] == SCALAR:
            if not dwords:  # a compare
                size = self.emitter.mask_dwords
                dwords = self.emitter.on_masks(
                    "s_cselect", dw.constant(-1, size), dw.constant(0, size)
                )
            if value.op != op.SELECT:  # logic sets scc to whether its result is not zero
                self._note_scc(value)
        return dwords

    def plus(self, base: list[int], offset: int) -> list[int]:
        """An addition that the function does not have, as of an offset that no field can hold."""
        if not offset:
            return base
        type = integer(32 * len(base))
        bank = SCALAR if all(self.emitter.bank_of(dword) == SCALAR for dword in base) else VECTOR
        given = self.values.add(Value(op.INPUT, type, []), bank, base)
        total = Value(op.ADD, type, [given, constant(type, offset)])
        return self._by_rule(self.values.add(total, bank, []))

    def set_scc(self, condition: Value) -> None:
        """Have scc hold a uniform boolean. A compare is repeated rather than kept in a register."""
        emitter = self.emitter
        if self.scc_value is condition and self.scc_writer is emitter.scc_writer:
            return
        mask = self.values.of(condition)
        if self.values.is_vector(condition):
            emitter.on_masks("s_and", mask, emitter.exec)
        elif condition.op == op.ICMP or condition.op == op.FCMP:
            self._by_rule(condition)
        else:
            emitter.run("s_cmp_lg_u32", mask[:1], dw.constant(0))
        self._note_scc(condition)

    def _note_scc(self, condition: Value) -> None:
        self.scc_value = condition
        self.scc_writer = self.emitter.scc_writer

    def _by_rule(self, value: Value) -> list[int]:
        match = Selection(value, self.banks, self.values.fused)
        rules = self.rules[SCALAR if self.banks[value.id] == SCALAR else VECTOR]
        rule = match.find(rules, value)
        if rule is None:
            what = f"{op.NAMES[value.op]} of {value.type.text} on {self.emitter.target.name}"
            raise self.values.function.error(f"unsupported: {what}", value)
        if rule.absorbed and op.is_integer_binary(value.op):
            self.values.fused.add(value)
        return self._build(rule.result, match, self.values.size_of(value))

    def _build(self, term: Term, match: Selection, size: int) -> list[int]:
        """The dwords of a rule's result. `size` is how many a static term has here."""
        kind = term.op
        if kind == op.MACHINE:
            return self._instruction(term, match)
        if kind == terms.VARIABLE:
            return self.values.of(match.bound[term.imm])
        if term.static:
            return dw.constant(match.evaluate(term), size)
        if kind == op.EXTRACT:
            return [self._build(term.args[0], match, 2)[term.imm]]
        if kind == op.CONCAT:
            return [self._build(arg, match, 1)[0] for arg in term.args]
        if kind == op.RESULT:
            return match.results[term.imm].registers
        assert kind == op.UNDEF
        return [dw.ANYTHING]

    def _instruction(self, term: Term, match: Selection) -> list[int]:
        form = self.emitter.find(spelling(term, match.type, self.emitter.target)).general
        modifiers = term.modifiers.copy() if term.modifiers else {}
        if term.takes_values:
            args = [match.bound[arg.imm] for arg in term.args]
            form, sources = fold_sources(self.values, match.root, form, args, modifiers)
        else:
            slots = form.slots[form.result_count :]
            sources = [self._build(a, match, slots[n].type.dwords) for n, a in enumerate(term.args)]
        if term.scc is not None:
            self.set_scc(match.bound[term.scc.imm])
        match.results = self.emitter.emit(form, sources, modifiers).results
        return match.results[0].registers if form.result_count else []
