"""Makes operations of legal form, and makes as few as it can.

An integer operation is folded if its operands are constants, rewritten if a rule of algebra.py
matches, and dropped if its known bits settle it. What is left, and any other operation without
effects, goes through value numbering (GVN): an equal operation is reused if its block dominates the
current one. Blocks must be filled in an order that puts dominators first.
"""

from __future__ import annotations

from wavesmith.analysis import known_bits
from wavesmith.analysis.exec_writes import writes_exec
from wavesmith.analysis.known_bits import width_of
from wavesmith.ir import bit_patterns
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import HALF, I1, I32, I64, VOID, Type, integer
from wavesmith.ir.values import Block, Value, constant, resolve
from wavesmith.rewrite import algebra, evaluate, terms
from wavesmith.rewrite.matcher import Match, RuleSet
from wavesmith.rewrite.terms import Term
from wavesmith.typed import Final, final

_RULES: Final = RuleSet(algebra.RULES)
# With the fast-math flags. Two operations that are numbered as one keep those that both have.
_POISON_FLAGS: Final = op.POISON - 1
_REMADE: Final = frozenset([
    op.ADD, op.SUB, op.MUL, op.SHL, op.LSHR, op.ASHR, op.AND, op.OR, op.XOR,
    op.UMULWIDE, op.SMULWIDE, op.EXTRACT, op.CONCAT, op.PACK, op.SEXT_IN,
])  # fmt: skip


def is_upper_half(value: Value) -> bool:
    """Whether its low 16 bits are the upper 16 of its first operand, which is a dword."""
    if (value.op != op.LSHR and value.op != op.ASHR) or value.type.bits != 32:
        return False
    return value.args[1].op == op.CONST and value.args[1].imm == 16


def element_source(value: Value, element: Type) -> tuple[Value, int]:
    """The value that holds this half or float already, and its index there."""
    if element is HALF:
        return (value.args[0], 1) if is_upper_half(value) else (value, 0)
    return (value.args[0], value.imm) if value.op == op.EXTRACT else (value, 0)


def low_half(value: Value) -> Value:
    """The simplest dword with the same low 16 bits."""
    if value.op == op.AND and value.args[1].op == op.CONST and ~value.args[1].imm & 0xFFFF == 0:
        return value.args[0]
    return value.args[0] if value.op == op.PACK else value


def _reads_halves(value: Value) -> bool:
    if value.op == op.STORE:
        return value.access is not None and value.access.bits <= 16
    return value.type is HALF or value.aux is HALF or value.symbol == "v_cvt_f32_f16"


@final
class Builder:
    """A plain int, where an operand may be one, is a constant of the width that its place needs."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.line = 0
        self.absent = Value(op.UNDEF, VOID, [])
        self._constants: dict[int, Value] = {}
        self._undefined: dict[int, Value] = {}
        self._numbered: dict[object, Value] = {}
        self._spare_match = Match(I32)  # most searches fail, and can use the same one

    # Leaves.

    def const(self, number: int, width: int = 32) -> Value:
        number &= bit_patterns.ones(width)
        key = number if width == 32 else ~(number << 16 | width >> 5)
        found = self._constants.get(key)
        if found is None:
            found = self._constants[key] = constant(integer(width), number)
        return found

    def undef(self, width: int = 32) -> Value:
        found = self._undefined.get(width)
        if found is None:
            found = self._undefined[width] = Value(op.UNDEF, integer(width), [])
        return found

    def operand(self, given: Value | int, width: int = 32) -> Value:
        return given if isinstance(given, Value) else self.const(given, width)

    # Placing and numbering.

    def append(self, value: Value) -> Value:
        """Place an operation as it is."""
        if value.op == op.ASM and writes_exec(value):
            self._numbered = {}
        value.line = self.line
        return self.block.append(value)

    def find(self, key: object) -> Value | None:
        """The operation recorded under `key`, if it can be used here.

        One in a loop that has been left is not: what was uniform there may be divergent here.
        """
        found = self._numbered.get(key)
        if found is None or found.block is self.block:
            return found
        home = found.block
        assert home is not None
        if home.dominates(self.block) and (home.loop is None or home.loop.holds(self.block)):
            return found
        return None

    def record(self, key: object, value: Value) -> Value:
        """Place an operation and number it. If it has no effects, it leaves any loop it can."""
        self._numbered[key] = value
        home = self.block
        if home.loop is not None and not value.flags & ~_POISON_FLAGS and value.op != op.PHI:
            home = _outermost_home(home, value.args)
        if home is self.block:
            return self.append(value)
        value.line, value.block = self.line, home
        home.body.insert(-1, value)
        return value

    def pure(
        self, opcode: int, type: Type, args: list[Value], imm: int = 0, flags: int = 0
    ) -> Value:
        """An operation of one to three operands, numbered but not folded."""
        key = (opcode | imm << 8, type, args[0], args[len(args) >> 1], args[-1])
        found = self.find(key)
        if found is None and len(args) == 2 and opcode in op.COMMUTATIVE:
            found = self.find((opcode, type, args[1], args[0], args[0]))
        if found is not None:
            found.flags &= flags | ~_POISON_FLAGS
            return found
        made = Value(opcode, type, args, imm)
        made.flags = flags
        if type is I32 or type is I64:
            known_bits.infer(made)
            if made.sign_bits == type.bits and made.zeros & 1:
                return self.const(0, type.bits)
        return self.record(key, made)

    # Integer operations.

    def binary(self, opcode: int, left: Value, given: Value | int, flags: int = 0) -> Value:
        width = width_of(left)
        right = self._defined(self.operand(given, 32 if op.is_shift(opcode) else width))
        left = self._defined(left)
        type = integer(width)
        result = I64 if opcode == op.UMULWIDE or opcode == op.SMULWIDE else type
        if left.op == op.CONST:
            if right.op == op.CONST:
                return self.const(evaluate.binary(opcode, left.imm, right.imm, width), result.bits)
            if opcode in op.COMMUTATIVE:
                left, right = right, left
        elif opcode == op.XOR and right.op == op.CONST and right.imm:
            if left.op == op.ICMP or left.op == op.FCMP:
                inverse = op.inverse_predicate(left.op, left.imm)
                return self.comparison(left.op, inverse, left.aux, left.args[0], left.args[1])
        args = [left, right]
        return self._rewrite(opcode, type, args) or self.pure(opcode, result, args, 0, flags)

    def unary(self, opcode: int, arg: Value, imm: int = 0) -> Value:
        arg = self._defined(arg)
        if arg.op == op.CONST:
            return self.const(evaluate.unary(opcode, arg.imm, imm))
        return self._simplified(opcode, I32, [arg], imm)

    def compare(self, predicate: int, left: Value, given: Value | int) -> Value:
        width = width_of(left)
        left, right = self._defined(left), self._defined(self.operand(given, width))
        if left.op == op.CONST:
            left, right, predicate = right, left, op.swapped_predicate(predicate)
        outcomes = known_bits.outcomes(left, right, predicate & op.SIGNED != 0)
        if outcomes & predicate == 0 or outcomes & ~predicate == 0:
            return self.const(int(outcomes & predicate != 0), 1)
        rewritten = self._rewrite(op.ICMP, integer(width), [left, right], predicate)
        return rewritten or self.comparison(op.ICMP, predicate, integer(width), left, right)

    def comparison(self, opcode: int, predicate: int, of: Type, left: Value, right: Value) -> Value:
        """An ICMP or FCMP, numbered but not folded."""
        key = (opcode | predicate << 8, of, left, right)
        found = self.find(key)
        if found is None:
            found = self.record(key, Value(opcode, I1, [left, right], predicate))
            found.aux = of
        return found

    def select(self, condition: Value, chosen: Value | int, other: Value | int) -> Value:
        width = width_of(other) if isinstance(other, Value) else 32
        first = self.operand(chosen, width)
        width = width_of(first)
        second = self.operand(other, width)
        if condition.op == op.CONST or condition.op == op.UNDEF:
            return first if condition.imm else second
        if width > 64:
            halves = zip(self.dwords(first), self.dwords(second), strict=True)
            return self.concat([self.select(condition, one, two) for one, two in halves])
        return self._simplified(op.SELECT, integer(width), [condition, first, second])

    def funnel(self, high: Value, low: Value, given: Value | int) -> Value:
        """The low dword of `high:low`, shifted right by a count modulo 32."""
        high, low = self._defined(high), self._defined(low)
        count = self._defined(self.operand(given))
        if high.op == op.CONST and low.op == op.CONST and count.op == op.CONST:
            return self.const(evaluate.funnel(high.imm, low.imm, count.imm))
        return self._simplified(op.FSHR, I32, [high, low, count])

    def add(self, left: Value, right: Value | int) -> Value:
        return self.binary(op.ADD, left, right)

    def sub(self, left: Value, right: Value | int) -> Value:
        return self.binary(op.SUB, left, right)

    def mul(self, left: Value, right: Value | int) -> Value:
        return self.binary(op.MUL, left, right)

    def and_(self, left: Value, right: Value | int) -> Value:
        return self.binary(op.AND, left, right)

    def or_(self, left: Value, right: Value | int) -> Value:
        return self.binary(op.OR, left, right)

    def xor(self, left: Value, right: Value | int) -> Value:
        return self.binary(op.XOR, left, right)

    def not_(self, value: Value) -> Value:
        return self.binary(op.XOR, value, -1)

    def shl(self, value: Value, count: Value | int) -> Value:
        return self.binary(op.SHL, value, count)

    def lshr(self, value: Value, count: Value | int) -> Value:
        return self.binary(op.LSHR, value, count)

    def ashr(self, value: Value, count: Value | int) -> Value:
        return self.binary(op.ASHR, value, count)

    # Putting together and taking apart.

    def pack(self, low: Value, high: Value) -> Value:
        if low.op == op.UNDEF or high.op == op.UNDEF:
            return self._simplified(op.PACK, I32, [low, high])
        return self.binary(op.PACK, low, high)

    def extract(self, value: Value, index: int) -> Value:
        if value.op == op.CONCAT:
            return value.args[index]
        if value.type.bits <= 32:
            return value
        if value.op == op.CONST:
            return self.const(value.imm >> (32 * index))
        if value.op == op.UNDEF:
            return self.undef()
        return self.pure(op.EXTRACT, I32, [value], index)

    def dwords(self, value: Value) -> list[Value]:
        return [self.extract(value, index) for index in range(value.type.dwords)]

    def concat(self, dwords: list[Value]) -> Value:
        first = dwords[0]
        if len(dwords) == 1:
            return first
        width = 32 * len(dwords)
        if first.op == op.EXTRACT and _are_all_of(dwords, first.args[0]):
            return first.args[0]
        if first.op == op.UNDEF and _are_all(dwords, op.UNDEF):
            return self.undef(width)
        if first.op == op.CONST and _are_all(dwords, op.CONST):
            return self.const(sum([dword.imm << 32 * n for n, dword in enumerate(dwords)]), width)
        if width == 64:
            return self.pure(op.CONCAT, I64, dwords.copy())
        key = tuple(dwords)
        return self.find(key) or self.record(key, Value(op.CONCAT, integer(width), dwords.copy()))

    def pair(self, low: Value, high: Value | int) -> Value:
        return self.concat([low, self.operand(high)])

    # Revisiting.

    def start(self, block: Block) -> list[Value]:
        """Empty a block of legal form, to fill it again with `carry`. Returns its old body."""
        self.block = block
        body, block.body = block.body, []
        return body

    def carry(self, value: Value) -> Value:
        """Put an operation back, unless it was replaced. If an operand was, fold it again."""
        if value.replacement is not None:
            return resolve(value)
        self.line = value.line
        args, changed = value.args, False
        for position in range(len(args)):
            if args[position].replacement is not None:
                args[position], changed = resolve(args[position]), True
        made = self.remade(value, args) if changed else None
        if made is None:
            if changed and _reads_halves(value):
                first = 1 if value.op == op.STORE else 0
                args[first:] = [low_half(arg) for arg in args[first:]]
            return self.append(value)
        return self.replace(value, made)

    def replace(self, value: Value, made: Value) -> Value:
        """`made` has the same bits as `value`, so what was known of them still holds."""
        value.replacement = made
        if not op.is_literal(made.op) and value.type is made.type:
            made.zeros |= value.zeros
            made.sign_bits = max(made.sign_bits, value.sign_bits)
        return made

    def remade(self, value: Value, args: list[Value]) -> Value | None:
        """The same integer operation on other operands; None for any other operation."""
        if value.op not in _REMADE:
            return None
        # Operations are numbered by their operands, so each constant must be this builder's own.
        args = [self.const(a.imm, width_of(a)) if a.op == op.CONST else a for a in args]
        return self._operation(value.op, args, value.imm, value.flags)

    # Rules.

    def _defined(self, value: Value) -> Value:
        """An undefined operand may be any number, and zero folds best."""
        return self.const(0, width_of(value)) if value.op == op.UNDEF else value

    def _simplified(self, opcode: int, type: Type, args: list[Value], imm: int = 0) -> Value:
        return self._rewrite(opcode, type, args, imm) or self.pure(opcode, type, args, imm)

    def _rewrite(self, opcode: int, type: Type, args: list[Value], imm: int = 0) -> Value | None:
        match = self._spare_match
        match.type = type
        rule = match.first(_RULES, opcode, imm, args)
        if rule is None:
            return None
        self._spare_match = Match(type)
        return self._build(rule.result, match, type.bits)

    def _build(self, term: Term, match: Match, place: int) -> Value:
        """Make a rule's result. `place` is the width of a static term here."""
        kind = term.op
        if kind == terms.VARIABLE:
            return match.bound[term.imm]
        if term.static:
            return self.const(match.evaluate(term), place)
        args: list[Value] = []
        for arg in term.args:
            width = terms.operand_width(kind, len(args), width_of(args[-1]) if args else 0, place)
            args.append(self._build(arg, match, width))
        return self._operation(kind, args, term.imm, 0)

    def _operation(self, opcode: int, args: list[Value], imm: int, flags: int) -> Value:
        if opcode == op.EXTRACT:
            return self.extract(args[0], imm)
        if opcode == op.CONCAT:
            return self.concat(args)
        if opcode == op.PACK:
            return self.pack(args[0], args[1])
        if opcode == op.ICMP:
            return self.compare(imm, args[0], args[1])
        if opcode == op.SELECT:
            return self.select(args[0], args[1], args[2])
        if opcode == op.FSHR:
            return self.funnel(args[0], args[1], args[2])
        if len(args) == 1:
            return self.unary(opcode, args[0], imm)
        return self.binary(opcode, args[0], args[1], flags)


def _outermost_home(block: Block, args: list[Value]) -> Block:
    while block.loop is not None:
        loop = block.loop
        before = loop.header.dominator
        if before is None or before.loop is not loop.parent:
            break
        for arg in args:
            if arg.block is not None and arg.block.index >= loop.header.index:
                return block
        block = before
    return block


def _are_all(values: list[Value], opcode: int) -> bool:
    return all(value.op == opcode for value in values)


def _are_all_of(dwords: list[Value], whole: Value) -> bool:
    """Whether these are the dwords of `whole`, in order."""
    for index, dword in enumerate(dwords):
        if dword.op != op.EXTRACT or dword.args[0] is not whole or dword.imm != index:
            return False
    return whole.type.dwords == len(dwords)
