"""The forms of VOP1, VOP2, VOPC and VOP3 instructions: _e64, _e32, SDWA and the DPP kinds.

Every form of an instruction has the same slots. They differ in the registers, constants and
modifiers that they have room for.
"""

from wavesmith.target.catalog import Processor
from wavesmith.target.features import Feature
from wavesmith.target.forms.builder import WRITABLE, Chip, FormBuilder, value_name
from wavesmith.target.instructions import Instruction, Slot, Variant
from wavesmith.target.modifiers import Syntax
from wavesmith.target.operands import Immediates
from wavesmith.target.registers import EXEC, VCC, Bank
from wavesmith.target.table import Row
from wavesmith.typed import Final, final

RESULT_BIT: Final = 3  # of op_sel
_NO_BIT: Final = 4
ANY_SOURCE: Final = Bank.SCALAR | Bank.VGPR
SDWA_DWORD: Final = 6
SDWA_PRESERVE: Final = 2

# By variant: the layout that extends the format, and the mnemonic's suffix.
EXTENSIONS: Final = {
    Variant.GENERAL: ("", "_e64"),
    Variant.E32: ("", "_e32"),
    Variant.SDWA: ("sdwa", "_sdwa"),
    Variant.DPP: ("dpp", "_dpp"),
    Variant.DPP8: ("dpp8", "_dpp"),
    Variant.E64_DPP: ("e64_dpp", "_e64_dpp"),
    Variant.E64_DPP8: ("e64_dpp8", "_e64_dpp"),
}


def promoted_opcode(short_format: str, opcode: int, processor: Processor) -> int:
    """The VOP3 opcode of a short instruction's _e64 form."""
    if short_format == "vop1":
        return opcode + processor.since(gfx6=0x180, gfx8=0x140, gfx10=0x180)
    if short_format == "vintrp":
        return opcode + processor.since(gfx8=0x270, gfx10=0x200)
    return opcode + 0x100 if short_format == "vop2" else opcode


def is_float(token: str) -> bool:
    return "f" in value_name(token) and not token.startswith("n:")


def add_forms(chip: Chip, instruction: Instruction, row: Row) -> None:
    for variant in _variants(chip, row):
        _VectorForm(chip, instruction, row, variant).build()


def _variants(chip: Chip, row: Row) -> list[int]:
    tokens = row.results + row.sources
    wide = any(
        "64" in token or token.endswith(("xf32", "xb32", "xu32", "8xf16", "8xbf16"))
        for token in tokens
    )
    plain = bool(row.sources) and not wide and ":" not in row.signature.replace("n:", "")
    dpp = row.allows("dpp", plain) and (not wide or chip.has(Feature.DPP_64_BIT))
    variants = [] if "short_only" in row.notes else [Variant.GENERAL]
    long_dpp = dpp and bool(variants) and chip.has(Feature.VOP3_DPP)
    if row.format != "vop3":
        variants.append(Variant.E32)
        if row.allows("sdwa", plain) and chip.has(Feature.SDWA):
            variants.append(Variant.SDWA)
        if dpp and chip.has(Feature.VOP3_DPP if row.format == "vopc" else Feature.DPP):
            variants += [Variant.DPP, Variant.DPP8] if chip.has(Feature.DPP8) else [Variant.DPP]
    return [*variants, Variant.E64_DPP, Variant.E64_DPP8] if long_dpp else variants


def add_dpp_modifiers(builder: FormBuilder) -> None:
    layout = builder.layout
    if layout.has("dpp8"):
        lanes = builder.modifier("dpp8", Syntax.DPP8)
        lanes.required = lanes.always_printed = True
        builder.modifier("fi", Syntax.NUMBER).maximum = 1
        # The two escape codes of DPP8 end in 1 and 2.
        builder.form.modifiers["fi"].bias = 1
        builder.fix("fi", 1)
        return
    control = builder.modifier("dpp_ctrl", Syntax.DPP_CONTROL)
    control.required = control.always_printed = True
    builder.modifier("row_mask", Syntax.HEX, 0xF).always_printed = True
    builder.modifier("bank_mask", Syntax.HEX, 0xF).always_printed = True
    builder.modifier("bound_ctrl", Syntax.BOUND_CONTROL)
    builder.optional("fi", Syntax.NUMBER)


def long_source(chip: Chip, variant: int, position: int) -> tuple[int, int]:
    """The banks and immediates of a source in the VOP3 and VOP3P formats."""
    if variant == Variant.GENERAL:
        banks = ANY_SOURCE | Bank.LDS_DIRECT if position == 0 else ANY_SOURCE
        return banks, Immediates.LITERAL if chip.has(Feature.VOP3_LITERAL) else Immediates.INLINE
    if position == 2 or (position == 1 and chip.has(Feature.DPP_SCALAR_SRC1)):
        return ANY_SOURCE, Immediates.INLINE
    return Bank.VGPR, Immediates.NONE


@final
class _VectorForm:
    """Builds one form."""

    def __init__(self, chip: Chip, instruction: Instruction, row: Row, variant: int) -> None:
        self.chip = chip
        self.row = row
        self.variant = variant
        self.is_long = variant in (Variant.GENERAL, Variant.E64_DPP, Variant.E64_DPP8)
        self.is_sdwa = variant == Variant.SDWA
        encoding = "vop3" if self.is_long else row.format
        layouts = f"{encoding} {EXTENSIONS[variant][0]}"
        self.builder = FormBuilder(chip, instruction, variant, encoding, layouts)
        self.form = self.builder.form
        self.has_float_source = any(is_float(token) for token in row.sources)
        self.has_float_result = bool(row.results) and is_float(row.results[0])

    def build(self) -> None:
        for index, token in enumerate(self.row.results):
            self._add_result(index, token)
        position = 0
        for token in self.row.sources:
            if token.startswith("k:"):
                self.builder.source("literal", token, 0)
            else:
                self._add_source(position, token)
                position += 1
        self._add_source_modifiers()
        if self.is_long:
            self._add_long_modifiers()
        elif self.is_sdwa:
            self._add_sdwa_modifiers()
        else:
            self.builder.mask("op_sel", self._half_bits())
        if self.variant >= Variant.DPP:
            add_dpp_modifiers(self.builder)
        self.builder.finish(self._opcode(), self._suffix())

    def _opcode(self) -> int:
        if not self.is_long:
            return self.row.opcode
        return promoted_opcode(self.row.format, self.row.opcode, self.chip.processor)

    def _suffix(self) -> str:
        """A form needs no suffix where it is the only plain one."""
        if self.variant == Variant.GENERAL and self.row.format == "vop3":
            return ""
        if self.variant == Variant.E32 and ("short_only" in self.row.notes or not self.form.slots):
            return ""
        if "no_suffix" in self.row.notes and self.variant <= Variant.E32:
            return ""
        if self.row.format == "vopc" and not self.is_long and self.variant != Variant.E32:
            return "_sdwa" if self.is_sdwa and self.chip.has(Feature.SDWA_SCALAR) else ""
        return EXTENSIONS[self.variant][1]

    def _add_result(self, index: int, token: str) -> None:
        builder = self.builder
        if token == "lanes":
            self._add_lane_mask_result(index)
        elif token.startswith("s:"):
            builder.result("sdst", token, WRITABLE, "vdst")
        else:
            slot = builder.result("src0" if index else "vdst", token, Bank.VGPR)
            slot.source = 0 if index else RESULT_BIT
            self._mark_half(slot)

    def _add_lane_mask_result(self, index: int) -> None:
        builder = self.builder
        is_compare = index == 0
        if "writes_exec" in self.row.notes and self.chip.has(Feature.CMPX_WRITES_ONLY_EXEC):
            if self.is_long:
                builder.fix("vdst", EXEC)
        elif self.is_long:
            builder.result("sdst", "lanes", WRITABLE, "vdst" if is_compare else "sdst")
        elif is_compare and builder.layout.has("sdst"):
            slot = builder.result("sdst", "lanes", WRITABLE)
            slot.off_operand, slot.off_code = VCC, slot.field.flip
        else:
            is_optional = not self.is_sdwa if is_compare else self._may_omit_carry()
            builder.implied_vcc("sdst", is_result=True, is_optional=is_optional)

    def _add_source(self, position: int, token: str) -> None:
        name = f"src{position}"
        if token != "lanes":
            banks, immediates = self._source_choices(position, token)
            slot = self.builder.source(name, token, banks, immediates)
            slot.source = position
            self._mark_half(slot)
        elif self.is_long:
            self.builder.source(name, token, Bank.SCALAR)
        else:
            is_optional = len(self.row.results) == 1 or self._may_omit_carry()
            self.builder.implied_vcc(name, is_result=False, is_optional=is_optional)

    def _may_omit_carry(self) -> bool:
        return self.variant == Variant.E32 and self.chip.has(Feature.OPTIONAL_CARRY)

    def _source_choices(self, position: int, token: str) -> tuple[int, int]:
        if self.is_long:
            return long_source(self.chip, self.variant, position)
        if self.is_sdwa and self.chip.has(Feature.SDWA_SCALAR):
            return ANY_SOURCE, Immediates.INLINE
        if self.variant == Variant.E32 and position == 0:
            return ANY_SOURCE | Bank.LDS_DIRECT, Immediates.LITERAL
        if token.startswith("s:"):
            return Bank.SCALAR, Immediates.INLINE
        return Bank.VGPR, Immediates.NONE

    def _mark_half(self, slot: Slot) -> None:
        is_16_bit = slot.type.constant_bits == 16 and slot.type.banks & Bank.VGPR != 0
        slot.is_half = is_16_bit and self.chip.has(Feature.TRUE16)

    def _half_bits(self) -> int:
        return sum([1 << slot.source for slot in self.form.slots if slot.is_half])

    def _has_carry_field(self) -> bool:
        """In the long form, a second result takes the bits of abs and op_sel."""
        return self.is_long and len(self.row.results) == 2 and self.row.results[1] == "lanes"

    def _add_source_modifiers(self) -> None:
        layout = self.builder.layout
        negated = extended = 0
        for slot, token in zip(
            self.form.slots[self.form.result_count :], self.row.sources, strict=True
        ):
            if slot.source < 0 or not layout.has("neg"):
                continue
            if self.row.allows("neg_abs", is_float(token)):
                slot.allows_neg = True
                slot.allows_abs = not self._has_carry_field()
                negated |= 1 << slot.source
            elif self.is_sdwa:
                slot.allows_sext = True
                extended |= 1 << slot.source
        self.builder.mask("neg", negated)
        self.builder.mask("abs", 0 if self._has_carry_field() else negated)
        self.builder.mask("sext", extended)

    def _add_long_modifiers(self) -> None:
        builder, row = self.builder, self.row
        if "truth_table" in row.notes:
            builder.modifier("bitop3", Syntax.TRUTH_TABLE)
        if "byte_sel" in row.notes and builder.layout.has("byte_sel_source"):
            if self._half_bits():
                builder.bit_list("op_sel", self._op_sel_positions(), allowed=self._half_bits())
            builder.modifier("byte_sel", Syntax.NUMBER, 0, "byte_sel_" + row.notes["byte_sel"])
        elif builder.layout.has("op_sel") and ("op_sel" in row.notes or self._half_bits()):
            self._add_op_sel()
        if "scale_sel" in row.notes:
            builder.modifier("scale_sel", Syntax.NUMBER)
        if "bound_ctrl" in row.notes:
            builder.modifier("bound_ctrl", Syntax.BOUND_CONTROL, field="swap_bound_ctrl")
            builder.modifier("fi", Syntax.NUMBER, field="swap_fi")
        has_float = self.has_float_source or self.has_float_result
        has_room = self.chip.has(Feature.INTEGER_CLAMP) or (
            has_float and not self._has_carry_field() and row.format != "vopc"
        )
        if has_room and row.allows("clamp", has_float):
            builder.modifier("clamp", Syntax.FLAG)
        if row.allows("omod", self.has_float_result):
            builder.modifier("omod", Syntax.OMOD)

    def _add_op_sel(self) -> None:
        row = self.row
        if "no_op_sel" in row.notes:
            self.builder.mask("op_sel", self._half_bits())
        else:
            op_sel = self.builder.bit_list("op_sel", self._op_sel_positions())
            op_sel.needs_halves = "op_sel" not in row.notes

    def _op_sel_positions(self) -> list[int]:
        row = self.row
        positions = [*range(len(row.sources)), RESULT_BIT]
        if row.notes.get("op_sel"):
            positions = [int(digit) for digit in row.notes["op_sel"]]
        elif row.format == "vopc":
            # A plain compare's list has an element for its result, which selects nothing.
            is_longer = self.variant == Variant.GENERAL and self.form.result_count
            positions = [0, 1, _NO_BIT] if is_longer else [0, 1]
        elif row.results[0] == "+f16" and row.format == "vop2":
            positions.append(RESULT_BIT)  # once as the addend, and once as the result
        return positions

    def _add_sdwa_modifiers(self) -> None:
        builder = self.builder
        is_compare = self.row.format == "vopc"
        if not (is_compare and builder.layout.has("sdst")):
            builder.modifier("clamp", Syntax.FLAG)
        if self.row.allows("omod", self.has_float_result) and self.has_float_result:
            builder.optional("omod", Syntax.OMOD)
        if "no_dst_sel" in self.row.notes:
            builder.fix("dst_sel", SDWA_DWORD)
        elif self.row.results and not is_compare:
            builder.modifier("dst_sel", Syntax.SELECT, SDWA_DWORD).always_printed = True
            builder.modifier("dst_unused", Syntax.UNUSED, SDWA_PRESERVE).always_printed = True
        for position in range(min(2, len(self.row.sources))):
            name = f"src{position}_sel"
            builder.modifier(name, Syntax.SELECT, SDWA_DWORD).always_printed = True
