"""The forms in the VOP3P format: packed, mixed-precision, dot and matrix instructions."""

from wavesmith.target.features import Feature
from wavesmith.target.forms.builder import Chip, FormBuilder
from wavesmith.target.forms.vector import (
    ANY_SOURCE,
    EXTENSIONS,
    RESULT_BIT,
    add_dpp_modifiers,
    is_float,
    long_source,
)
from wavesmith.target.instructions import Instruction, Variant
from wavesmith.target.modifiers import Syntax
from wavesmith.target.operands import Immediates, ValueType
from wavesmith.target.registers import VGPR0, Bank
from wavesmith.target.table import Row
from wavesmith.typed import Final

_ALL_SOURCES: Final = 0b111
_SCALE_OPCODES: Final = {"b32": 0x35, "b64": 0x3A}  # by the type of the scales


def add_packed_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    variants = [Variant.GENERAL]
    if row.allows("dpp", row.format == "mix") and chip.has(Feature.VOP3_DPP):
        variants += [Variant.E64_DPP, Variant.E64_DPP8]
    for variant in variants:
        extension, suffix = EXTENSIONS[variant]
        builder = FormBuilder(chip, instruction, variant, "vop3p", "vop3p " + extension)
        for token in row.results:
            builder.result("vdst", token, Bank.VGPR).source = RESULT_BIT
        for position, token in enumerate(row.sources):
            banks, immediates = long_source(chip, variant, position)
            builder.source(f"src{position}", token, banks, immediates).source = position
        if row.format == "mix":
            _add_mix_modifiers(builder)
        else:
            _add_packed_modifiers(builder, row)
        if row.allows("clamp", True):
            builder.modifier("clamp", Syntax.FLAG)
        if extension:
            add_dpp_modifiers(builder)
        builder.finish(row.opcode, suffix if extension else "")


def _add_mix_modifiers(builder: FormBuilder) -> None:
    """Here op_sel_hi says that a source is f16 rather than f32, and op_sel which half."""
    for slot in builder.form.slots[1:]:
        slot.allows_neg = slot.allows_abs = True
    builder.mask("neg", _ALL_SOURCES)
    builder.mask("abs", _ALL_SOURCES)
    builder.bit_list("op_sel", [0, 1, 2])
    builder.bit_list("op_sel_hi", [0, 1, 2])


def _add_packed_modifiers(builder: FormBuilder, row: Row) -> None:
    positions = list(range(len(row.sources)))
    if row.allows("op_sel", True):
        builder.bit_list("op_sel", positions)
        builder.bit_list("op_sel_hi", positions, (1 << len(positions)) - 1)
    builder.fix("op_sel_hi", _ALL_SOURCES)  # the bits of absent sources too
    if row.allows("neg", True):
        builder.bit_list("neg", positions).spelling = "neg_lo"
        builder.bit_list("neg_hi", positions)


def add_wmma_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    is_scaled = len(row.sources) == 5
    layouts = "vop3p wmma_scaled" if is_scaled else "vop3p"
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "vop3p", layouts)
    is_sparse = row.results[0][0] == "+"
    result = builder.result("vdst", _spread_over_wave(chip, row.results[0]), Bank.VGPR)
    for position, token in enumerate(row.sources[:3]):
        immediates = Immediates.INLINE if position == 2 and not is_sparse else Immediates.NONE
        if position == 2 or not chip.has(Feature.WMMA_REPEATS_FACTORS):
            token = _spread_over_wave(chip, token)
        builder.source(f"src{position}", token, Bank.VGPR, immediates).source = position
    if "formats" in row.notes:
        for slot, side in zip(builder.form.slots[1:], "ab", strict=False):
            slot.variable = True
            builder.modifier(f"matrix_{side}_fmt", Syntax.MATRIX_FORMAT)
    else:
        builder.fix("op_sel_hi", _ALL_SOURCES)
    if is_scaled:
        builder.fix("prefix", _SCALE_OPCODES[row.sources[3]])
        _add_scales(builder, row.sources[3:], 3)
    elif is_sparse:
        shrinkage = ValueType(row.sources[0]).dwords // builder.form.slots[1].type.dwords
        builder.modifier("index_key", Syntax.NUMBER).maximum = (
            int(row.notes["keys"]) * shrinkage - 1
        )
    elif result.type.bits == 16 and chip.has(Feature.WMMA_REPEATS_FACTORS):
        builder.bit_list("op_sel", [0, 1, 2])
        builder.bit_list("op_sel_hi", [0, 1, 2], _ALL_SOURCES)
    if chip.has(Feature.DEEP_WMMA) and row.allows(
        "reuse", not (is_scaled or "withdrawn" in row.notes)
    ):
        _add_reuse(builder)
    _add_wmma_signs(builder, row, is_sparse)
    if not result.type.is_float:
        builder.modifier("clamp", Syntax.FLAG)
    builder.finish(row.opcode)


def add_scales_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    """The first half of a scaled product, by itself."""
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "vop3p", "vop3p")
    builder.fix("src2", VGPR0)
    _add_scales(builder, row.sources, 0)
    builder.finish(row.opcode)


def _add_scales(builder: FormBuilder, tokens: list[str], first: int) -> None:
    for position, token in enumerate(tokens, first):
        builder.source(f"src{position}", token, ANY_SOURCE, Immediates.INLINE)
    for suffix, syntax in (("", Syntax.SCALE_ROW), ("_fmt", Syntax.SCALE_FORMAT)):
        for side in "ab":
            builder.modifier(f"matrix_{side}_scale{suffix}", syntax)
    _add_reuse(builder)


def _add_reuse(builder: FormBuilder) -> None:
    """Hints that the next product has the same factor."""
    for name in ("matrix_a_reuse", "matrix_b_reuse"):
        builder.fix(name, 0)
        builder.modifier(name, Syntax.FLAG)


def _spread_over_wave(chip: Chip, token: str) -> str:
    """A row's matrices are those of wave32. With 64 lanes, each lane holds half as much."""
    count, times, element = token.lstrip("+").rpartition("x")
    if chip.wave_size == 32 or not times:
        return token
    return f"{'+' * token.startswith('+')}{int(count) // 2}x{element}"


def _add_wmma_signs(builder: FormBuilder, row: Row, is_sparse: bool) -> None:
    """Of integer factors, neg_lo says that they are signed. 8-bit floats cannot be negated."""
    if builder.chip.has(Feature.WMMA_REPEATS_FACTORS):
        low = high = _ALL_SOURCES
    elif is_float(row.results[0]):
        low = high = (0b011 if is_float(row.sources[0]) else 0) | (0 if is_sparse else 0b100)
    else:
        low, high = 0b011, 0
    builder.bit_list("neg", [0, 1, 2], allowed=low).spelling = "neg_lo"
    builder.bit_list("neg_hi", [0, 1, 2], allowed=high)


def add_mfma_form(chip: Chip, instruction: Instruction, row: Row) -> None:
    is_scaled = len(row.sources) == 5
    layouts = "vop3p mfma scaled" if is_scaled else "vop3p mfma"
    builder = FormBuilder(chip, instruction, Variant.GENERAL, "vop3p", layouts)
    accumulator = Bank.VECTOR if chip.has(Feature.UNIFIED_VGPR_FILE) else Bank.AGPR
    is_sparse = row.results[0][0] == "+"
    result = builder.result("vdst", row.results[0], accumulator)
    for position in (0, 1):
        slot = builder.source(f"src{position}", row.sources[position], Bank.VECTOR)
        slot.variable = "formats" in row.notes
    if is_sparse:
        builder.source("src2", row.sources[2], Bank.VGPR, field="index")
    else:
        has_bug = chip.has(Feature.MFMA_INLINE_CONSTANT_BUG)
        immediates = Immediates.NONE if has_bug else Immediates.INLINE
        builder.source("src2", row.sources[2], accumulator, immediates)
    if is_scaled:
        builder.source("src3", row.sources[3], ANY_SOURCE, Immediates.INLINE)
        builder.source("src4", row.sources[4], ANY_SOURCE, Immediates.INLINE)
        builder.bit_list("op_sel", [0, 1, 2])
        builder.bit_list("op_sel_hi", [0, 1, 2]).always_printed = True
        builder.fix("abid", 1)
    builder.modifier("cbsz", Syntax.NUMBER)
    if "formats" not in row.notes:
        builder.modifier("abid", Syntax.NUMBER)
    if result.type.bits == 64 and chip.has(Feature.DGEMM_NEGATION):
        builder.bit_list("neg", [0, 1, 2])
    elif not is_sparse:
        builder.modifier("blgp", Syntax.NUMBER)
    builder.finish(row.opcode)
