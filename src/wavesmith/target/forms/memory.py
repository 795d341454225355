"""The forms of LDS, buffer, flat, global, scratch and tensor instructions.

A row gives only the data operands. The address operands and modifiers come from its format.
"""

from wavesmith.target.features import Feature
from wavesmith.target.forms.builder import WRITABLE, Chip, FormBuilder
from wavesmith.target.instructions import Addressing, Flag, Instruction, Variant
from wavesmith.target.modifiers import Syntax
from wavesmith.target.operands import Immediates
from wavesmith.target.registers import EXEC_HI, NULL, Bank
from wavesmith.target.table import Row


def _data_banks(chip: Chip) -> int:
    return Bank.VECTOR if chip.has(Feature.UNIFIED_VGPR_FILE) else Bank.VGPR


def add_lds_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "ds", "ds")
    for token in row.results:
        builder.result("vdst", token, _data_banks(chip))
    data_count = 0
    for token in row.sources:
        if token == "addr":
            builder.address("addr", "u32", Bank.VGPR)
        elif token == "value":
            builder.source("value", "u32", _data_banks(chip))
        else:
            builder.source(f"data{data_count}", token, _data_banks(chip))
            data_count += 1
    if "two_offsets" in row.notes:
        builder.modifier("offset0", Syntax.NUMBER)
        builder.modifier("offset1", Syntax.NUMBER)
    elif row.allows("offset", True):
        builder.modifier("offset", Syntax.SWIZZLE if "swizzle" in row.notes else Syntax.NUMBER)
    if "gds" in row.notes:
        builder.forced("gds", Syntax.FLAG, 1)
        builder.form.modifiers["gds"].required = False
    elif row.allows("gds", chip.has(Feature.GDS)):
        builder.modifier("gds", Syntax.FLAG)
    builder.finish(row.opcode)


def _variants(instruction: Instruction, row: Row) -> list[int]:
    variants = [Variant.GENERAL]
    if row.allows("return", instruction.flags & Flag.ATOMIC != 0):
        variants.append(Variant.RETURNING)
    if "to_lds" in row.notes:
        variants.append(Variant.TO_LDS)
    return variants


def _add_cache_control(builder: FormBuilder, row: Row) -> None:
    """An instruction without operands, which invalidates or writes back a cache."""
    if "scoped" in row.notes:
        builder.cache_policy()


def add_buffer_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    for variant in _variants(instruction, row):
        builder = FormBuilder(chip, instruction, variant, row.format, "buffer " + row.format)
        if row.signature == "-":
            _add_cache_control(builder, row)
        else:
            _add_buffer_operands(builder, row, variant)
            _add_buffer_modifiers(builder, row, variant)
        builder.finish(row.opcode)


def _add_buffer_operands(builder: FormBuilder, row: Row, variant: int) -> None:
    chip = builder.chip
    builder.form.addressing = Addressing.BUFFER
    if variant == Variant.RETURNING:
        builder.result("vdata", "+" + row.sources[0], _data_banks(chip))
    elif row.sources:
        builder.source("vdata", row.sources[0], _data_banks(chip))
    elif row.results and variant != Variant.TO_LDS:
        builder.result("vdata", row.results[0], _data_banks(chip))
    if "no_vaddr" not in row.notes:
        vaddr = builder.address("vaddr", "u32", Bank.VGPR | Bank.OFF)
        vaddr.variable = True
        vaddr.off_code = 0
    builder.address("srsrc", "b128", Bank.SGPR | Bank.TTMP)
    immediates = Immediates.INLINE if chip.has(Feature.BUFFER_CONSTANT_SOFFSET) else Immediates.NONE
    builder.address("soffset", "u32", Bank.SCALAR, immediates)


def _add_buffer_modifiers(builder: FormBuilder, row: Row, variant: int) -> None:
    atomic = builder.form.instruction.flags & Flag.ATOMIC != 0
    if row.format == "mtbuf":
        builder.modifier("format", Syntax.FORMAT, 1)
    if "no_vaddr" not in row.notes:
        for name in ("idxen", "offen", "addr64"):
            builder.optional(name)
    offset = builder.modifier("offset", Syntax.NUMBER)
    offset.maximum = min(offset.maximum, 0x7FFFFF)  # in a field of 24 bits, the last is a sign
    if "lds" in row.notes:
        builder.forced("lds", Syntax.FLAG, 1)
    builder.cache_policy(atomic, variant == Variant.RETURNING)
    if variant == Variant.TO_LDS:
        builder.forced("lds", Syntax.FLAG, 1)
    elif row.format == "mubuf" and row.results and not atomic:
        builder.optional("tfe")
        builder.form.slots[0].variable = builder.layout.has("tfe")


def add_flat_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    """Assembly never writes `off` in a flat instruction, so one with saddr is a form apart."""
    _add_flat_forms(chip, instruction, row, row.format != "flat" and row.signature != "-")
    if row.format == "flat" and chip.has(Feature.FLAT_SCALAR_BASE):
        _add_flat_forms(chip, instruction, row, True)


def _add_flat_forms(chip: Chip, instruction: Instruction, row: Row, has_saddr: bool) -> None:
    for variant in _variants(instruction, row):
        builder = FormBuilder(chip, instruction, variant, row.format, "address " + row.format)
        if chip.has(Feature.NULL_REGISTER) and not has_saddr:
            builder.fix("saddr", chip.codes[NULL])
        if row.signature == "-":
            _add_cache_control(builder, row)
        else:
            _add_flat_operands(builder, row, variant, has_saddr)
            _add_flat_modifiers(builder, row, variant)
        builder.finish(row.opcode)


def _add_flat_operands(builder: FormBuilder, row: Row, variant: int, has_saddr: bool) -> None:
    chip = builder.chip
    fills_lds = row.sources == ["addr"] and "loads" in row.notes
    if fills_lds:
        builder.source("addr", "u32", Bank.VGPR, field="vdst")
    if row.results and variant == (Variant.RETURNING if row.sources else Variant.GENERAL):
        builder.result("vdst", row.results[0], _data_banks(chip))
    if row.format == "scratch":
        builder.form.addressing = Addressing.SCRATCH
        builder.address("vaddr", "u32", Bank.VGPR | Bank.OFF).off_code = 0
    elif "no_vaddr" not in row.notes:
        vaddr = builder.address("vaddr", "u64", Bank.VGPR)
        if has_saddr:
            builder.form.addressing = Addressing.GLOBAL
            vaddr.variable = True
    for token in row.sources:
        if token != "addr":
            builder.source("vdata", token, _data_banks(chip))
        elif not fills_lds:
            builder.source("addr", "u32", Bank.VGPR, field="vdata")
    if has_saddr and row.format == "flat":
        builder.address("saddr", "u64", WRITABLE & ~Bank.NULL)
    elif has_saddr:
        base = "u32" if row.format == "scratch" else "u64"
        saddr = builder.address("saddr", base, WRITABLE | Bank.OFF)
        saddr.off_code = chip.codes[NULL] if chip.has(Feature.NULL_REGISTER) else EXEC_HI


def _add_flat_modifiers(builder: FormBuilder, row: Row, variant: int) -> None:
    offset = builder.modifier("offset", Syntax.NUMBER)
    offset.make_signed()
    if row.format == "flat" and not builder.chip.has(Feature.SIGNED_FLAT_OFFSETS):
        offset.minimum = 0
    if builder.form.addressing != Addressing.NONE:
        builder.optional("scale_offset")
    atomic = builder.form.instruction.flags & Flag.ATOMIC != 0
    builder.cache_policy(atomic, variant == Variant.RETURNING)
    if variant == Variant.TO_LDS:
        builder.forced("lds", Syntax.FLAG, 1)


def add_tensor_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    """The descriptor is four groups of SGPRs. A tile of two dimensions needs only the first two."""
    for count in (4, 2):
        builder = FormBuilder(chip, instruction, Variant.GENERAL, "tensor", "tensor")
        for index, token in enumerate(row.sources):
            if index < count:
                builder.address(f"group{index}", token, Bank.SGPR | Bank.TTMP)
            else:
                builder.fix(f"group{index}", chip.codes[NULL])
        builder.cache_policy()
        builder.finish(row.opcode)
