"""The forms that issue two vector instructions together: VOPD, and the longer VOPD3.

VOPD3 has third sources and negation, and no room for a literal.
"""

from wavesmith.target.forms.builder import Chip, FormBuilder
from wavesmith.target.forms.vector import ANY_SOURCE, is_float
from wavesmith.target.instructions import FIRST_Y_ONLY, Form, Instruction, Variant
from wavesmith.target.modifiers import Syntax
from wavesmith.target.operands import Immediates
from wavesmith.target.registers import Bank
from wavesmith.target.table import Row
from wavesmith.typed import Final

LAYOUTS: Final = {Variant.DUAL: "vopd", Variant.LONG_DUAL: "vopd3"}
_Y_SOURCES: Final = 4  # the bit of `neg` for the second half's first source
_LONG_Y_ONLY: Final = (18, 23, 24)
_FIRST_LONG_X_ONLY: Final = 32  # those of doubles


def can_pair(x: Instruction, y: Instruction, variant: int) -> bool:
    if variant == Variant.DUAL:
        return 0 <= x.dual_opcode < FIRST_Y_ONLY and y.dual_opcode >= 0
    return can_lead_long(x) and 0 <= y.long_dual_opcode < _FIRST_LONG_X_ONLY


def can_lead_long(instruction: Instruction) -> bool:
    return instruction.long_dual_opcode >= 0 and instruction.long_dual_opcode not in _LONG_Y_ONLY


def dual_form(chip: Chip, halves: list[tuple[Instruction, Row]], variant: int) -> Form:
    """The form whose slots are those of the X half and then those of the Y half."""
    both = FormBuilder(chip, halves[0][0], variant, LAYOUTS[variant], LAYOUTS[variant])
    for side, (instruction, row) in zip(("_x", "_y"), halves, strict=True):
        half = _half(chip, instruction, row, side, variant)
        both.fix("op" + side, max(instruction.dual_opcode, instruction.long_dual_opcode))
        both.form.halves.append(half)
        both.form.slots += half.slots
        both.form.modifiers |= half.modifiers
    both.mask("neg", sum([1 << slot.source for slot in both.form.slots if slot.allows_neg]))
    both.form.result_count = 1
    both.form.mnemonic = both.form.halves[0].mnemonic
    return both.form


def add_half_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    """For an instruction that exists only as half of a pair."""
    variant = Variant.LONG_DUAL if "long_dual" in row.notes else Variant.DUAL
    instruction.forms.append(_half(chip, instruction, row, "_x", variant))


def _half(chip: Chip, instruction: Instruction, row: Row, side: str, variant: int) -> Form:
    builder = FormBuilder(chip, instruction, variant, LAYOUTS[variant], LAYOUTS[variant])
    builder.form.mnemonic = "v_dual_" + instruction.mnemonic.removeprefix("v_")
    builder.result("vdst", row.results[0], Bank.VGPR, "vdst" + side)
    is_long, position = variant == Variant.LONG_DUAL, 0
    for token in row.sources:
        name = f"src{position}"
        if token.startswith("k:"):
            builder.source("literal", token, 0)
        elif token == "lanes" and is_long:
            builder.source(name, token, Bank.SCALAR & ~Bank.STATUS, field=name + side)
        elif token == "lanes":
            builder.implied_vcc(name, is_result=False, is_optional=True)
        else:
            constants = Immediates.INLINE if is_long else Immediates.LITERAL
            banks, constants = (Bank.VGPR, Immediates.NONE) if position else (ANY_SOURCE, constants)
            slot = builder.source(name, token, banks, constants, name + side)
            if is_long and row.allows("neg_abs", is_float(token)):
                slot.source = position + _Y_SOURCES * (side == "_y")
                slot.allows_neg = True
            position += 1
    if "truth_table" in row.notes:
        builder.modifier("bitop3", Syntax.TRUTH_TABLE, field="src2_y")
    return builder.form
