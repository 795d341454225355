"""The VOPD form, which issues two short vector instructions together."""

from wavesmith.target.forms.builder import Chip, FormBuilder
from wavesmith.target.forms.vector import ANY_SOURCE
from wavesmith.target.instructions import Form, Instruction, Variant
from wavesmith.target.operands import Immediates
from wavesmith.target.registers import Bank
from wavesmith.target.table import Row


def dual_form(chip: Chip, halves: list[tuple[Instruction, Row]]) -> Form:
    """The form whose slots are those of the X half and then those of the Y half."""
    both = FormBuilder(chip, halves[0][0], Variant.DUAL, "vopd", "vopd")
    for side, (instruction, row) in zip(("_x", "_y"), halves, strict=True):
        half = _half(chip, instruction, row, side)
        both.fix("op" + side, instruction.dual_opcode)
        both.form.halves.append(half)
        both.form.slots += half.slots
    both.form.result_count = 1
    both.form.mnemonic = both.form.halves[0].mnemonic
    return both.form


def add_half_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    """For an instruction that exists only as half of a pair."""
    instruction.forms.append(_half(chip, instruction, row, "_x"))


def _half(chip: Chip, instruction: Instruction, row: Row, side: str) -> Form:
    builder = FormBuilder(chip, instruction, Variant.DUAL, "vopd", "vopd")
    builder.form.mnemonic = "v_dual_" + instruction.mnemonic.removeprefix("v_")
    builder.result("vdst", row.results[0], Bank.VGPR, "vdst" + side)
    builder.source("src0", row.sources[0], ANY_SOURCE, Immediates.LITERAL, "src0" + side)
    for token in row.sources[1:]:
        if token == "lanes":
            builder.implied_vcc("src2", is_result=False, is_optional=True)
        else:
            name = "literal" if token.startswith("k:") else "src1"
            builder.source(name, token, Bank.VGPR, field="src1" + side)
    return builder.form
