"""Turns bytes into an instruction.

The format's tag and the opcode give a row. Its forms are tried in turn: one matches if every bit
outside its operands and modifiers is as in its template, and each operand is one that it allows.
"""

import struct

from wavesmith.mc.inst import Inst
from wavesmith.mc.lane_patterns import format_dpp_control
from wavesmith.mc.rules import has_wide_constant, image_problem, operand_problem
from wavesmith.target.features import Feature
from wavesmith.target.fields import Field
from wavesmith.target.forms import dual
from wavesmith.target.forms.vector import promoted_opcode
from wavesmith.target.instructions import Addressing, Flag, Form, Instruction, Slot, Variant
from wavesmith.target.layouts import Layout
from wavesmith.target.operands import Kind
from wavesmith.target.processors import Target
from wavesmith.target.registers import (
    EXEC_HI,
    LITERAL,
    NO_CODE,
    OFF,
    VGPR0,
    WIDE_LITERAL_CODE,
    ZERO,
    Bank,
)
from wavesmith.typed import Final, final

# A format whose tag extends another's comes before it.
_LAYOUTS: Final = [
    *("vop1", "vopc", "vop2", "sopp", "sopc", "sop1", "sopk", "sop2", "smem"),
    *(
        "vop3p mfma scaled",
        "vop3p wmma_scaled",
        "vop3p",
        "vop3",
        "ds",
        "buffer mtbuf",
        "buffer mubuf",
    ),
    *("address global", "address scratch", "address flat"),
    *("tensor", "image mimg", "image sample", "exp", "vintrp", "vop3 vinterp", "ldsdir"),
]
_ENCODING_OF_FORMAT: Final = {
    "prefetch": "smem", "mix": "vop3p", "mfma": "vop3p", "wmma": "vop3p", "vintrp16": "vop3",
    "scales": "vop3p",
}  # fmt: skip
_SCALED_LAYOUTS: Final = {"mfma": "scaled", "wmma": "wmma_scaled"}
_WIDE_LITERAL: Final = 1 << 24  # stands for that code, until the instruction is marked
_SHORT_ENCODINGS: Final = ("vop1", "vop2", "vopc")
_VECTOR_BIT: Final = 256
_ACCUMULATOR_BIT: Final = 512
_HIGH_HALF_BIT: Final = 128
_MOST_WORDS: Final = 5
_UNPACK: Final = struct.Struct(f"<{_MOST_WORDS}I").unpack


def decode(data: bytes, offset: int, target: Target) -> Inst | None:
    """The instruction at `offset`, or None if the bytes there are none or are cut short."""
    decoder = _DECODERS.get(target)
    if decoder is None:
        decoder = _DECODERS[target] = _Decoder(target)
    chunk = data[offset : offset + 4 * _MOST_WORDS]
    inst = decoder.decode(list(_UNPACK(chunk.ljust(4 * _MOST_WORDS, b"\0"))))
    return inst if inst is not None and inst.size() <= len(chunk) else None


@final
class _Format:
    def __init__(self, tag: Field, opcode: Field) -> None:
        self.tag = tag
        self.opcode = opcode
        self.names: dict[int, list[str]] = {}  # by opcode


@final
class _Decoder:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.formats: dict[str, _Format] = {}
        self.dual_halves: dict[int, str] = {}
        self.fixed_bits: dict[Form, list[int]] = {}
        self.operands = [NO_CODE] * 1024  # by code
        for operand, code in enumerate(target.codes):
            if code != NO_CODE and self.operands[code] == NO_CODE:
                self.operands[code] = operand
        if target.has(Feature.WIDE_LITERALS):
            self.operands[WIDE_LITERAL_CODE] = _WIDE_LITERAL
        # An accumulator bit means nothing for a constant.
        self.operands[_ACCUMULATOR_BIT : _ACCUMULATOR_BIT + VGPR0] = self.operands[:VGPR0]
        self._index_rows()

    def _index_rows(self) -> None:
        layouts = self.target.instructions.chip.layouts
        for names in _LAYOUTS:
            name = names.split()[-1]
            if layouts.has(name):
                layout = layouts.get(names)
                self.formats[name] = _Format(layout.field("tag"), layout.field("op"))
        for row in self.target.instructions.rows():
            number = row.notes.get("dual") or row.notes.get("long_dual")
            if number:
                self.dual_halves[int(number)] = row.name
            if row.format == "vopd":
                continue
            name = _ENCODING_OF_FORMAT.get(row.format, row.format)
            name = _SCALED_LAYOUTS.get(row.format, name) if len(row.sources) == 5 else name
            self.formats[name].names.setdefault(row.opcode, []).append(row.name)
            if name in ("vop1", "vop2", "vopc", "vintrp") and "short_only" not in row.notes:
                opcode = promoted_opcode(name, row.opcode, self.target.processor)
                self.formats["vop3"].names.setdefault(opcode, []).append(row.name)

    def decode(self, words: list[int]) -> Inst | None:
        for candidate in self.formats.values():
            if candidate.tag.extract(words):
                continue
            for name in candidate.names.get(candidate.opcode.extract(words), []):
                for form in self._instruction(name).forms:
                    inst = self._decode_as(form, words)
                    if inst is not None:
                        return inst
        layouts = self.target.instructions.chip.layouts
        for variant, name in dual.LAYOUTS.items():
            if layouts.has(name) and not layouts.get(name).field("tag").extract(words):
                return self._decode_dual(words, layouts.get(name), variant)
        return None

    def _instruction(self, name: str) -> Instruction:
        instruction = self.target.instructions.listed(name)
        assert instruction is not None
        return instruction

    def _decode_dual(self, words: list[int], layout: Layout, variant: int) -> Inst | None:
        first = self.dual_halves.get(layout.field("op_x").extract(words))
        second = self.dual_halves.get(layout.field("op_y").extract(words))
        if first is None or second is None:
            return None
        form = self.target.dual(self._instruction(first), self._instruction(second), variant)
        inst = None if form is None else self._decode_as(form, words)
        if inst is not None and variant == Variant.DUAL:
            # The results are in different banks, so the second's lowest bit is not stored.
            inst.operands[len(inst.form.halves[0].slots)] |= ~inst.operands[0] & 1
        return inst

    def _decode_as(self, form: Form, words: list[int]) -> Inst | None:
        fixed = self.fixed_bits.get(form)
        if fixed is None:
            fixed = self.fixed_bits[form] = _fixed_bits(form)
        for index in range(len(fixed)):
            if (words[index] ^ form.words[index]) & fixed[index]:
                return None
        operands = [self._operand(slot, words) for slot in form.slots]
        inst = Inst(form, operands, _modifiers(form, words))
        if self.target.has(Feature.WIDE_LITERALS) and not _resolve_wide_literal(inst, words):
            return None
        if form.addressing != Addressing.NONE:
            self._resolve_address(inst, words)
        if self.target.has(Feature.TRUE16):
            _resolve_halves(inst, self.target)
        if not _is_legal(inst, self.target):
            return None
        if inst.has_literal() and not inst.has_wide_literal:
            inst.literal = words[form.size >> 2]
        return inst

    def _operand(self, slot: Slot, words: list[int]) -> int:
        field = slot.field
        if not field.pieces:
            return LITERAL if slot.fixed == NO_CODE else slot.fixed
        code = field.extract(words)
        if not slot.type.is_register:
            is_signed = slot.type.kind in (Kind.PC_RELATIVE, Kind.SIGNED_HEX)
            return code - field.mask - 1 if is_signed and code > field.mask >> 1 else code
        if code == slot.off_code and (field.mask & _VECTOR_BIT or not slot.type.banks & Bank.VGPR):
            return slot.off_operand
        vector_banks = slot.type.banks & Bank.VECTOR
        if vector_banks and not field.mask & _VECTOR_BIT:
            code |= _VECTOR_BIT
        return self.operands[code | _ACCUMULATOR_BIT if vector_banks == Bank.AGPR else code]

    def _resolve_address(self, inst: Inst, words: list[int]) -> None:
        """Find the operands that are absent, where other fields than their own say so."""
        form, operands = inst.form, inst.operands
        vaddr = form.slot_index("vaddr")
        if form.addressing == Addressing.SCALAR and form.layout.has("imm"):
            self._resolve_scalar_offset(inst, words)
        elif form.addressing == Addressing.BUFFER and vaddr >= 0 and inst.dwords(vaddr) == 0:
            operands[vaddr] = OFF
        elif form.addressing == Addressing.EXPORT:
            for channel in range(4):
                register = words[1] >> 8 * (channel >> inst.modifier("compr")) & 0xFF
                operands[channel + 1] = VGPR0 + register if words[0] >> channel & 1 else OFF
        elif form.addressing == Addressing.SCRATCH:
            if self.target.has(Feature.SCRATCH_BOTH_ADDRESSES) or operands[-1] == OFF:
                return
            operands[vaddr] = OFF
            if operands[-1] == EXEC_HI:
                operands[-1] = OFF

    def _resolve_scalar_offset(self, inst: Inst, words: list[int]) -> None:
        layout = inst.form.layout
        if layout.has("soe") and layout.field("soe").extract(words):
            inst.operands[-1] = self.operands[layout.field("soffset").extract(words)]
            has_offset = layout.field("imm").extract(words)
            inst.modifiers["offset"] = inst.modifier("offset") if has_offset else 0
        elif layout.field("imm").extract(words):
            inst.operands[-1] = OFF
        else:
            code = inst.modifiers.pop("offset", 0)
            inst.operands[-1] = self.operands[code] if 0 <= code <= LITERAL else NO_CODE


_DECODERS: Final[dict[Target, _Decoder]] = {}


def _fixed_bits(form: Form) -> list[int]:
    """For each dword, the bits that no operand or modifier may change."""
    free = [0] * _MOST_WORDS
    fields = [slot.field for slot in form.slots]
    fields += [modifier.field for modifier in form.modifiers.values()]
    if form.addressing == Addressing.SCALAR:
        fields += [form.layout.field(name) for name in ("imm", "soe") if form.layout.has(name)]
    if "op_sel_hi" in form.modifiers:
        # Assemblers have differed over the bit of a source that does not exist.
        fields.append(form.layout.field("op_sel_hi"))
    if not form.slots and form.layout.has("scc"):
        # LLVM 15 sets these in a cache instruction, where they mean nothing.
        fields += [form.layout.field("glc"), form.layout.field("scc")]
    if form.encoding == "vop3" and form.instruction.flags & Flag.WRITES_EXEC:
        # Where a comparison writes only `exec`, LLVM 15 names s0 as its result.
        fields.append(form.layout.field("vdst"))
    if form.encoding in ("vop3", "vop3p"):
        # An absent source is s0 up to LLVM 22, and the constant 0 in later versions.
        sources = [form.layout.field(name) for name in ("src0", "src1", "src2")]
        fields += [each.only(ZERO) for each in sources if each.extract(form.words) == 0]
    if form.layout.has("unused"):
        fields.append(form.layout.field("unused"))  # likewise, v0 and then 0
    for field in fields:
        for piece in field.pieces:
            free[piece.word] |= piece.mask << piece.shift
    return [~bits for bits in free[: form.size >> 2]]


def _modifiers(form: Form, words: list[int]) -> dict[str, int]:
    """Those that differ from their defaults."""
    values = {}
    for name, modifier in form.modifiers.items():
        value = modifier.field.extract(words) - modifier.bias
        if modifier.minimum < 0 and value > modifier.maximum:
            value -= modifier.field.mask + 1
        if value != modifier.default or modifier.required:
            values[name] = value
    return values


def _resolve_wide_literal(inst: Inst, words: list[int]) -> bool:
    """Whether the instruction has none, or one that it may have."""
    form, operands = inst.form, inst.operands
    if _WIDE_LITERAL not in operands and not has_wide_constant(form):
        return True
    inst.operands = [LITERAL if operand == _WIDE_LITERAL else operand for operand in operands]
    inst.has_wide_literal, inst.literal = True, words[1] | words[2] << 32
    inst.says_literal = words[2] == 0
    return form.size == 4 and (LITERAL not in operands or has_wide_constant(form))


def _resolve_halves(inst: Inst, target: Target) -> None:
    """In the short forms, move the bit that picks a half from each register to op_sel."""
    inst.names_halves = target.real_true16
    if "op_sel" not in inst.form.modifiers or inst.form.encoding not in _SHORT_ENCODINGS:
        return
    high_halves = 0
    for index, slot in enumerate(inst.form.slots):
        if slot.is_half and inst.operands[index] >= VGPR0 + _HIGH_HALF_BIT:
            inst.operands[index] -= _HIGH_HALF_BIT
            high_halves |= 1 << slot.source
    inst.modifiers.pop("op_sel", 0)
    if high_halves:
        inst.modifiers["op_sel"] = high_halves


def _is_legal(inst: Inst, target: Target) -> bool:
    for name, value in inst.modifiers.items():
        if not inst.form.modifiers[name].holds(value):
            return False
        if name == "dpp_ctrl" and not format_dpp_control(value, target):
            return False
    for index, operand in enumerate(inst.operands):
        slot = inst.form.slots[index]
        if slot.type.is_register and operand_problem(slot, operand, inst.dwords(index), target):
            return False
    return inst.form.addressing != Addressing.IMAGE or not image_problem(inst, target)
