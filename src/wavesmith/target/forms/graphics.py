"""The forms of image, export and interpolation instructions."""

from wavesmith.target.features import Feature
from wavesmith.target.fields import NO_FIELD
from wavesmith.target.forms.builder import Chip, FormBuilder
from wavesmith.target.forms.vector import RESULT_BIT, promoted_opcode
from wavesmith.target.images import ADDRESS_DWORDS, DIMENSIONS, ImageOperation
from wavesmith.target.instructions import Addressing, Flag, Instruction, Variant
from wavesmith.target.modifiers import Modifier, Syntax
from wavesmith.target.registers import Bank
from wavesmith.target.table import Row


def add_image_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    """One for each number of operands that the address may come in: NSA, if there are several."""
    image = instruction.image = ImageOperation(row.name, chip.processor)
    counts = {
        image.operand_count(dim, a16) for dim in range(len(DIMENSIONS)) for a16 in (False, True)
    }
    if not chip.has(Feature.ONLY_NSA):
        counts.add(1)
    is_atomic = instruction.flags & Flag.ATOMIC != 0
    for variant in [Variant.GENERAL, Variant.RETURNING] if is_atomic else [Variant.GENERAL]:
        for count in sorted(counts - {0}):
            _add_image_form(chip, instruction, row, variant, count)


def _add_image_form(
    chip: Chip, instruction: Instruction, row: Row, variant: int, count: int
) -> None:
    image = instruction.image
    assert image is not None
    builder = FormBuilder(chip, instruction, variant, row.format, "image " + row.format)
    form = builder.form
    form.addressing, form.address_count = Addressing.IMAGE, count
    banks = Bank.VECTOR if chip.has(Feature.UNIFIED_VGPR_FILE) else Bank.VGPR
    if variant == Variant.RETURNING:
        data = builder.result("vdata", "+" + row.sources[0], banks)
    elif row.sources:
        data = builder.source("vdata", row.sources[0], banks)
    else:
        data = builder.result("vdata", row.results[0], banks)
    data.variable = not image.ray
    for index in range(count):
        builder.address(f"vaddr{index or ''}", "u32", Bank.VGPR).variable = True
    builder.address("srsrc", "b128" if image.ray else "b256", Bank.SGPR | Bank.TTMP)
    if image.has_sampler:
        builder.address("ssamp", "b128", Bank.SGPR | Bank.TTMP)
    if count > 1 and builder.layout.has("nsa"):
        builder.fix("nsa", (count + 2) // 4)
        form.size += (count + 2) // 4 * 4
    if count == 1:
        size = form.modifiers[ADDRESS_DWORDS] = Modifier(ADDRESS_DWORDS, Syntax.HIDDEN, NO_FIELD)
        size.maximum = 15
    if image.ray:
        _add_ray_modifiers(builder, image)
    else:
        _add_image_modifiers(builder, image)
    builder.finish(row.opcode)


def _add_ray_modifiers(builder: FormBuilder, image: ImageOperation) -> None:
    for name, value in (("dmask", 15), ("unorm", 1), ("r128", 1)):
        if builder.layout.has(name):
            builder.fix(name, value)
    if image.ray[-1] == 3:
        builder.modifier("a16", Syntax.FLAG)


def _add_image_modifiers(builder: FormBuilder, image: ImageOperation) -> None:
    form = builder.form
    builder.modifier("dmask", Syntax.HEX)
    if builder.layout.has("dim"):
        dim = builder.modifier("dim", Syntax.DIMENSION)
        dim.required = dim.always_printed = True
    builder.optional("unorm")
    is_atomic = form.instruction.flags & Flag.ATOMIC != 0
    builder.cache_policy(is_atomic, form.variant == Variant.RETURNING)
    for name in ("r128", "a16", "tfe", "lwe", "da"):
        builder.optional(name)
    if image.has_d16:
        builder.optional("d16")


def add_export_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "exp", "exp")
    builder.form.addressing = Addressing.EXPORT
    builder.immediate("target", row.sources[0])
    for position, token in enumerate(row.sources[1:]):
        builder.source(f"src{position}", token, Bank.VGPR | Bank.OFF).off_code = 0
    for name in ("done", "compr", "vm", "row_en"):
        builder.optional(name)
    builder.finish(row.opcode)


def add_interpolation_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    """Those that read their parameters from LDS. The attribute is in the first source's field."""
    has_long_form = chip.has(Feature.INSTS_16_BIT)
    if has_long_form:
        builder = FormBuilder(chip, instruction, Variant.GENERAL, "vop3", "vop3 vintrp16")
        _add_interpolation_operands(builder, row)
        signed = [slot for slot in builder.form.slots[1:] if slot.type.is_register]
        for slot in signed:
            slot.allows_neg = slot.allows_abs = True
        for name in ("neg", "abs"):
            builder.mask(name, sum([1 << slot.source for slot in signed]))
        if row.format == "vintrp16":
            builder.modifier("high", Syntax.FLAG)
        builder.modifier("clamp", Syntax.FLAG)
        if row.allows("omod", True):
            builder.modifier("omod", Syntax.OMOD)
        if "op_sel" in row.notes:
            builder.bit_list("op_sel", [0, 1, 2, RESULT_BIT])
        suffix = "_e64" if row.format == "vintrp" else ""
        builder.finish(promoted_opcode(row.format, row.opcode, chip.processor), suffix)
    if row.format == "vintrp":
        builder = FormBuilder(chip, instruction, Variant.E32, "vintrp", "vintrp")
        _add_interpolation_operands(builder, row)
        builder.finish(row.opcode, "_e32" if has_long_form else "")


def _add_interpolation_operands(builder: FormBuilder, row: Row) -> None:
    builder.result("vdst", row.results[0], Bank.VGPR).source = RESULT_BIT
    if row.sources[0] == "parameter":
        builder.immediate("parameter", "parameter")
    else:
        builder.source("src1", row.sources[0], Bank.VGPR).source = 1
    builder.immediate("attribute", "attribute")
    for token in row.sources[2:]:
        builder.source("src2", token, Bank.VGPR).source = 2


def add_register_interpolation_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    """From GFX11 on, the parameters are in the lanes of each quad."""
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "vinterp", "vop3 vinterp")
    builder.result("vdst", row.results[0], Bank.VGPR).source = RESULT_BIT
    for position, token in enumerate(row.sources):
        slot = builder.source(f"src{position}", token, Bank.VGPR)
        slot.source, slot.allows_neg = position, True
    for slot in builder.form.slots:
        slot.is_half = slot.type.bits == 16
    builder.mask("neg", 7)
    builder.modifier("clamp", Syntax.FLAG)
    if "f16" in row.signature:
        builder.bit_list("op_sel", [0, 1, 2, RESULT_BIT])
    builder.modifier("wait_exp", Syntax.NUMBER).always_printed = True
    builder.finish(row.opcode)


def add_parameter_load_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "ldsdir", "ldsdir")
    builder.result("vdst", row.results[0], Bank.VGPR)
    for token in row.sources:
        builder.immediate("attribute", token)
    for name in ("wait_vdst", "wait_va_vdst", "wait_vm_vsrc"):
        if builder.layout.has(name):
            builder.modifier(name, Syntax.NUMBER).always_printed = True
    builder.finish(row.opcode)
