"""The forms of scalar arithmetic, program control and scalar memory instructions."""

from wavesmith.target.features import Feature
from wavesmith.target.forms.builder import IMMEDIATE_KINDS, WRITABLE, Chip, FormBuilder
from wavesmith.target.instructions import Addressing, Flag, Instruction, Variant
from wavesmith.target.modifiers import Syntax
from wavesmith.target.operands import Immediates
from wavesmith.target.registers import NULL, Bank
from wavesmith.target.table import Row
from wavesmith.typed import Final

_MEMORY_DATA: Final = WRITABLE & ~(Bank.M0 | Bank.EXEC)


def add_alu_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    builder = FormBuilder(chip, instruction, Variant.GENERAL, row.format, row.format)
    for token in row.results:
        builder.result("sdst", token, WRITABLE)
    fields_used = 0
    for token in row.sources:
        if token in IMMEDIATE_KINDS:
            builder.immediate("simm16", token).optional = token == "endpgm"
        elif token.startswith("k:"):
            builder.source("literal", token, 0)
        elif row.format == "sopk":
            builder.source("src0", token, WRITABLE)
        else:
            builder.source(f"src{fields_used}", token, Bank.SCALAR, Immediates.LITERAL)
            fields_used += 1
    builder.finish(row.opcode)


def add_memory_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    _add_memory_form(chip, instruction, row, Variant.GENERAL)
    if instruction.flags & Flag.ATOMIC:
        _add_memory_form(chip, instruction, row, Variant.RETURNING)


def _add_memory_form(chip: Chip, instruction: Instruction, row: Row, variant: int) -> None:
    builder = FormBuilder(chip, instruction, variant, "smem", "smem")
    if row.results:
        builder.result("sdata", row.results[0], _MEMORY_DATA)
    elif variant == Variant.RETURNING:
        builder.result("sdata", "+" + row.sources[0], _MEMORY_DATA)
    elif len(row.sources) == 2 and row.sources[0] == "imm":
        builder.immediate("sdata", "imm")
    elif len(row.sources) == 2:
        builder.source("sdata", row.sources[0], _MEMORY_DATA)
    if row.sources:
        _add_address(builder, row.sources[-1])
    if instruction.flags & (Flag.LOADS | Flag.STORES):
        if row.sources[-1] == "b64":
            builder.optional("scale_offset")
        builder.cache_policy(instruction.flags & Flag.ATOMIC != 0, variant == Variant.RETURNING)
    builder.finish(row.opcode)


def _add_address(builder: FormBuilder, base: str) -> None:
    chip = builder.chip
    builder.form.addressing = Addressing.SCALAR
    builder.address("sbase", base, WRITABLE)
    has_literal = chip.has(Feature.SCALAR_LITERAL_OFFSET)
    immediates = Immediates.ONLY_LITERAL if has_literal else Immediates.NONE
    soffset = builder.address("soffset", "u32", WRITABLE | Bank.OFF, immediates)
    soffset.optional = True
    soffset.off_code = chip.codes[NULL] if chip.has(Feature.NULL_REGISTER) else 0
    offset = builder.modifier("offset", Syntax.SCALAR_OFFSET)
    if chip.has(Feature.SCALAR_OFFSET_AND_SGPR):
        offset.make_signed()
        if base == "b128":
            offset.minimum = 0


def add_prefetch_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    """A prefetch writes its offset as an operand, and its length in the data field."""
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "smem", "smem")
    if len(row.sources) == 4:
        builder.address("sbase", row.sources[0], WRITABLE)
    builder.immediate("offset", row.sources[-3])
    builder.source("soffset", row.sources[-2], WRITABLE)
    builder.immediate("sdata", row.sources[-1])
    builder.finish(row.opcode)
