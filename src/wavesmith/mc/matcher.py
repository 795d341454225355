"""Fits written operands and modifiers to one form, or says which rule stands in the way."""

from wavesmith.errors import Error
from wavesmith.mc import rules
from wavesmith.mc.arguments import Arguments
from wavesmith.mc.constants import float_bits, integer_bits, written_inline_code
from wavesmith.mc.expressions import Expression
from wavesmith.mc.inst import Inst
from wavesmith.mc.modifier_text import BYPASS_HINT, SYSTEM_SCOPE, WrittenModifier
from wavesmith.mc.operand_text import ANY_WIDTH, HIGH_HALF, WHOLE, WrittenOperand
from wavesmith.target.features import Feature
from wavesmith.target.images import ADDRESS_DWORDS
from wavesmith.target.instructions import Addressing, Flag, Form, Slot, Variant
from wavesmith.target.modifiers import Modifier, Syntax
from wavesmith.target.operands import Immediates
from wavesmith.target.registers import LITERAL, NO_CODE, OFF, SCC, SCRATCH_BASE, VGPR0
from wavesmith.typed import Final, final

# How far a match got. Of several forms that fail, the one that got furthest is reported.
_AT_MODIFIERS: Final = 0
_AT_OPERAND_COUNT: Final = 1
_AT_REQUIRED_MODIFIERS: Final = 2
_AT_OPERANDS: Final = 3
_AT_RULES: Final = 4


def match_any(forms: list[Form], arguments: Arguments) -> Inst:
    """The instruction of the first form that fits, or the error that tells the most."""
    best: _Match | None = None
    for form in forms:
        match = _Match(form, arguments)
        if match.run():
            return match.inst
        if best is None or match.tells_more_than(best):
            best = match
    assert best is not None
    raise arguments.scanner.error(best.problem, best.position)


@final
class _Match:
    """One attempt. It succeeded if `run` returns True; else `problem` says why not."""

    def __init__(self, form: Form, arguments: Arguments) -> None:
        self.form = form
        self.target = arguments.target
        self.arguments = arguments
        self.operands = arguments.operands  # with those that are implied, once they are counted
        self.positions = arguments.operand_positions
        self.inst = Inst(form, [], {})
        self.has_literal = False
        self.progress = _AT_MODIFIERS
        self.problem = ""
        self.position = arguments.start  # in the text, of what is being fitted

    def run(self) -> bool:
        form = self.form
        if not self._fit_modifiers():
            return False
        self.progress, self.position = _AT_OPERAND_COUNT, self.arguments.start
        count = len(form.slots)
        if len(self.operands) < count:
            self._add_implied_operands()
        if len(self.operands) != count:
            return self._fail(f"{form.mnemonic} takes {count} operand{'s' * (count != 1)}")
        self.progress = _AT_REQUIRED_MODIFIERS
        for name in form.required_modifiers:
            if name not in self.inst.modifiers:
                return self._fail(f"this form of {form.mnemonic} needs {name}")
        self.progress = _AT_OPERANDS
        if not self._fit_operands():
            return False
        self.progress = _AT_RULES
        violation = rules.check_combination(self.inst, self.target)
        if violation is None:
            if form.is_withdrawn:
                self.inst.warning = f"the manual of {self.target.name} has no such instruction"
            return True
        is_whole = violation.operand == rules.WHOLE_INSTRUCTION
        self.position = self.arguments.start if is_whole else self.positions[violation.operand]
        return self._fail(violation.message)

    def tells_more_than(self, earlier: "_Match") -> bool:
        """Whether this failure is nearer to what was meant than an earlier form's."""
        if self.progress != earlier.progress:
            return self.progress > earlier.progress
        if self.form.variant == Variant.GENERAL:
            return self.position >= earlier.position
        return self.position > earlier.position

    def _fail(self, problem: str) -> bool:
        self.problem = problem
        return False

    def _fit_modifiers(self) -> bool:
        values = self.inst.modifiers
        for index, written in enumerate(self.arguments.modifiers):
            self.position = self.arguments.modifier_positions[index]
            modifier = self.form.modifiers.get(written.name)
            if modifier is None or not _is_spelled(modifier, written):
                return self._fail(f"{self.form.mnemonic} takes no {written.word} on this processor")
            if written.name in values:
                return self._fail(f"{written.name} is given twice")
            value = _placed_bits(modifier, written.value) if modifier.positions else written.value
            if not modifier.holds(value):
                return self._fail(_range_problem(modifier))
            values[written.name] = value
        return "th" not in values or self._fit_hint()

    def _fit_hint(self) -> bool:
        inst = self.inst
        if inst.modifier("th") != BYPASS_HINT or self.form.instruction.flags & Flag.ATOMIC:
            return True
        says_bypass = any(written.says_bypass for written in self.arguments.modifiers)
        if says_bypass != (inst.modifier("scope") == SYSTEM_SCOPE):
            return self._fail("this th is called BYPASS at SCOPE_SYS, and only there")
        return True

    def _add_implied_operands(self) -> None:
        """Add what may be left out: an implied vcc, or a number that is zero."""
        self.operands, self.positions = list(self.operands), list(self.positions)
        for index, slot in enumerate(self.form.slots):
            if slot.optional:
                implied = WrittenOperand()
                implied.number = slot.fixed
                self.operands.insert(index, implied)
                self.positions.insert(index, self.position)

    def _fit_operands(self) -> bool:
        inst, slots = self.inst, self.form.slots
        # An address's width depends on which other operands are off.
        inst.operands = [written.number for written in self.operands]
        for index, written in enumerate(self.operands):
            slot = slots[index]
            self.position = self.positions[index]
            if not slot.type.is_register:
                inst.operands[index] = written.value if isinstance(written.value, int) else 0
                if isinstance(written.value, Expression):
                    inst.expression = written.value
            elif not self._fit_operand(index, slot, written):
                return False
        if "op_sel" in inst.modifiers and self.form.modifiers["op_sel"].needs_halves:
            if not self.target.real_true16:
                return self._fail(f"op_sel on {self.form.mnemonic} needs -mattr=+real-true16")
            inst.names_halves = True
        return not inst.names_halves or self._fit_halves()

    def _fit_operand(self, index: int, slot: Slot, written: WrittenOperand) -> bool:
        inst = self.inst
        is_scalar_offset = self.form.addressing == Addressing.SCALAR and slot.name == "soffset"
        if is_scalar_offset and written.number in (NO_CODE, OFF) and not written.abs:
            return self._fit_scalar_offset(slot, written)
        if written.number == NO_CODE and not self._fit_constant(index, slot, written):
            return False
        if slot.name == "vaddr" and ADDRESS_DWORDS in self.form.modifiers:
            if written.dwords != inst.dwords(index):
                inst.modifiers[ADDRESS_DWORDS] = min(written.dwords, 15)
        dwords = inst.dwords(index)
        if dwords and written.dwords not in (dwords, ANY_WIDTH):
            return self._fail(f"{slot.name} must be {dwords} register{'s' * (dwords != 1)} wide")
        self.problem = rules.operand_problem(slot, inst.operands[index], dwords, self.target)
        if written.half != WHOLE:
            inst.names_halves = True
        if SCRATCH_BASE <= written.number <= SCC and slot.field.mask < written.number:
            inst.warning = f"{slot.name} has no room for this register's code, so it names another"
        if self.problem or not (written.neg or written.abs or written.sext):
            return not self.problem
        return self._folds_modifiers(slot, written) or self._fit_source_modifiers(slot, written)

    def _folds_modifiers(self, slot: Slot, written: WrittenOperand) -> bool:
        """A form without neg and abs bits applies them to a constant's value."""
        is_constant = written.number == NO_CODE and not isinstance(written.value, Expression)
        if not is_constant or written.sext or self.form.variant != Variant.E32:
            return False
        general = self.form.instruction.general
        return general.slots[general.slot_index(slot.name)].allows_neg

    def _fit_source_modifiers(self, slot: Slot, written: WrittenOperand) -> bool:
        for name, is_written, is_allowed in (
            ("neg", written.neg, slot.allows_neg),
            ("abs", written.abs, slot.allows_abs),
            ("sext", written.sext, slot.allows_sext),
        ):
            if is_written and not is_allowed:
                return self._fail(f"{slot.name} of {self.form.mnemonic} takes no {name} modifier")
            if is_written:
                self.inst.modifiers[name] = self.inst.modifier(name) | 1 << slot.source
        return True

    def _fit_scalar_offset(self, slot: Slot, written: WrittenOperand) -> bool:
        """Where a scalar address has no SGPR, its offset is written as the operand."""
        inst, offset = self.inst, self.form.modifiers["offset"]
        value = written.value
        if written.number != NO_CODE or not isinstance(value, int) or "offset" in inst.modifiers:
            return self._fail("expected an SGPR, with or without offset:, or a constant offset")
        if offset.holds(value):
            inst.operands[-1], inst.modifiers["offset"] = OFF, value
        elif slot.type.immediates and 0 <= value < 1 << 32:
            inst.operands[-1], inst.literal = LITERAL, value
        else:
            return self._fail(_range_problem(offset))
        return True

    def _fit_constant(self, index: int, slot: Slot, written: WrittenOperand) -> bool:
        inst = self.inst
        value = written.value
        inst.operands[index] = LITERAL
        if slot.type.immediates == Immediates.NONE:
            return True  # for `operand_problem` to refuse
        if isinstance(value, Expression):
            if slot.type.constant_bits != 32 and self.form.instruction.flags & Flag.VALU:
                return self._fail(f"`{value}` is not known here, so it needs a 32-bit operand")
            code, literal = LITERAL, 0
        else:
            try:
                code, literal = self._constant(value, slot, written)
            except Error as error:
                return self._fail(error.message)
        inst.operands[index] = code
        inst.says_literal = inst.says_literal or written.literal_bits != 0
        if code != LITERAL or slot.type.immediates == Immediates.INLINE:
            return True
        expression = value if isinstance(value, Expression) else None
        if self.has_literal and (
            literal != inst.literal or str(expression) != str(inst.expression)
        ):
            return self._fail("two different literals: an instruction has room for only one")
        self.has_literal, inst.literal, inst.expression = True, literal, expression
        return True

    def _constant(self, value: int | float, slot: Slot, written: WrittenOperand) -> tuple[int, int]:
        """The operand's code, and the literal if that is LITERAL."""
        operand = slot.type
        is_float = isinstance(value, float)
        if isinstance(value, float):
            bits = float_bits(value, operand)
        else:
            bits = integer_bits(value, operand)
        if (written.neg or written.abs) and self._folds_modifiers(slot, written):
            if operand.bits == 64 and not is_float:
                raise Error("neg and abs cannot be applied to an integer that stands for a double")
            sign = 1 << operand.bits - 1
            bits = (bits & ~sign if written.abs else bits) ^ (sign if written.neg else 0)
        if operand.immediates & Immediates.INLINE and not written.literal_bits:
            code = written_inline_code(bits, operand, self.target)
            if code != NO_CODE:
                return code, 0
        if operand.constant_bits < 64:
            return LITERAL, bits
        if self._is_wide(bits, is_float, slot, written):
            self.inst.has_wide_literal = True
            is_high_half = operand.is_float and not (is_float or written.literal_bits == 64)
            return LITERAL, (bits & 0xFFFFFFFF) << 32 if is_high_half and _is_dword(bits) else bits
        is_high_half = not _is_dword(bits) and bits & 0xFFFFFFFF == 0
        if operand.is_float and (
            is_float or (is_high_half and self.target.has(Feature.WIDE_LITERALS))
        ):
            if bits & 0xFFFFFFFF:
                self.inst.warning = "a literal holds only a double's high half; the rest is lost"
            return LITERAL, bits >> 32
        if is_float or not _is_dword(bits):
            raise Error("the constant is not inline, and a literal has only 32 bits")
        return LITERAL, bits & 0xFFFFFFFF

    def _is_wide(self, bits: int, is_float: bool, slot: Slot, written: WrittenOperand) -> bool:
        """Whether this 64-bit constant gets a literal of 64 bits."""
        if not self.target.has(Feature.WIDE_LITERALS) or self.form.size > 4:
            return False
        if written.literal_bits == 64 or rules.has_wide_constant(self.form):
            return True
        if written.literal_bits or not slot.type.is_float:
            return bits >= 1 << 31 and not (is_float or written.literal_bits)
        return bits & 0xFFFFFFFF != 0 and (is_float or not _is_dword(bits))

    def _fit_halves(self) -> bool:
        """If one operand is written as a half, each 16-bit VGPR must be; they then give op_sel."""
        inst = self.inst
        op_sel = inst.modifier("op_sel")
        is_given = op_sel != 0
        for index, written in enumerate(self.operands):
            slot = self.form.slots[index]
            self.position = self.positions[index]
            takes_half = slot.is_half and written.number >= VGPR0 and self.target.real_true16
            if takes_half != (written.half != WHOLE):
                wanted = "a VGPR's half, .l or .h" if takes_half else "a whole register here"
                return self._fail(f"{slot.name} must be {wanted}")
            if not takes_half:
                continue
            is_high = int(written.half == HIGH_HALF)
            if is_given and is_high != op_sel >> slot.source & 1:
                return self._fail("op_sel picks the other half of this register")
            op_sel |= is_high << slot.source
        if op_sel:
            inst.modifiers["op_sel"] = op_sel
        return True


def _is_dword(bits: int) -> bool:
    """Whether these 64 bits are a number of 32, signed or not."""
    return not 1 << 32 <= bits < (1 << 64) - (1 << 31)


def _is_spelled(modifier: Modifier, written: WrittenModifier) -> bool:
    if written.syntax == Syntax.BITS:
        return modifier.syntax == Syntax.BITS and modifier.spelling == written.word
    return written.syntax != Syntax.SWIZZLE or modifier.syntax == Syntax.SWIZZLE


def _placed_bits(modifier: Modifier, elements: int) -> int:
    value = 0
    for index, position in enumerate(modifier.positions):
        value |= (elements >> index & 1) << position
    return value


def _range_problem(modifier: Modifier) -> str:
    if modifier.field.mask & 1 == 0:
        return f"{modifier.name} must say whether the atomic returns a value, as its operands do"
    if modifier.syntax == Syntax.BITS:
        return f"{modifier.spelling} has a bit set that this instruction does not use"
    return f"{modifier.name} must be from {modifier.minimum} to {modifier.maximum}"
