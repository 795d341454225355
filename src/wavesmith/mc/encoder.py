"""Turns an instruction into bytes: the form's template, with modifiers and operands laid in.

This is on the compiler's hot path, so it checks only that each value has a place to go.
`mc.rules.check` holds an instruction against every rule of the hardware.
"""

import struct

from wavesmith.errors import Error
from wavesmith.mc.inst import Inst
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Addressing
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXEC_HI, LITERAL, OFF, WIDE_LITERAL_CODE
from wavesmith.typed import Final

_PACKERS: Final = [struct.Struct(f"<{count}I").pack for count in range(6)]


def encode(inst: Inst, target: Target) -> bytes:
    form = inst.form
    words = form.words[: form.size >> 2]
    if inst.modifiers:
        _insert_modifiers(inst, words)
    has_literal = False
    codes = target.codes
    slots = form.slots
    operands = inst.operands
    for index in range(len(slots)):
        slot = slots[index]
        code = operands[index]
        if code == slot.off_operand and slot.off_code >= 0:
            code = slot.off_code
        elif slot.type.is_register:
            has_literal = has_literal or code == LITERAL
            code = WIDE_LITERAL_CODE if code == LITERAL and inst.has_wide_literal else codes[code]
            if code < 0:
                raise Error(f"{form.mnemonic}: {target.name} has no such {slot.name} operand")
        code ^= slot.field.flip
        for piece in slot.field.pieces:
            words[piece.word] |= (code >> piece.low & piece.mask) << piece.shift
    if form.addressing == Addressing.SCALAR:
        _place_scalar_offset(inst, target, words)
    elif form.addressing == Addressing.SCRATCH:
        _mark_scratch_without_address(inst, target, words)
    elif form.addressing == Addressing.EXPORT and inst.modifier("compr"):
        # The two registers go in the first two fields. OFF is the highest operand.
        low, high = min(operands[1], operands[2]), min(operands[3], operands[4])
        words[1] = low & 0xFF | (high & 0xFF) << 8
    if has_literal:
        words.append(inst.literal & 0xFFFFFFFF)
        if inst.has_wide_literal:
            words.append(inst.literal >> 32)
    return _PACKERS[len(words)](*words)


def _insert_modifiers(inst: Inst, words: list[int]) -> None:
    form = inst.form
    for name, value in inst.modifiers.items():
        modifier = form.modifiers.get(name)
        if modifier is None:
            if value:
                raise Error(f"{form.mnemonic} has no modifier {name}")
        elif modifier.minimum <= value <= modifier.maximum or name == "op_sel_hi":
            modifier.field.insert(words, value + modifier.bias)
        else:
            raise Error(f"{form.mnemonic}: {name} is out of range: {value}")


def _place_scalar_offset(inst: Inst, target: Target, words: list[int]) -> None:
    """Before GFX10 one field holds either the offset or its SGPR, and bits say which."""
    layout = inst.form.layout
    if not layout.has("imm"):
        return
    soffset = inst.operands[-1]
    if soffset == OFF:
        layout.field("imm").insert(words, 1)
    elif layout.has("soe") and "offset" in inst.modifiers:
        layout.field("imm").insert(words, 1)
        layout.field("soe").insert(words, 1)
    elif inst.modifier("offset"):
        raise Error(f"{target.name} cannot add both an SGPR and an offset to a scalar address")
    else:
        layout.field("offset").insert(words, target.codes[soffset])
        if layout.has("soffset"):
            layout.field("soffset").insert(words, 0)


def _mark_scratch_without_address(inst: Inst, target: Target, words: list[int]) -> None:
    """GFX10 has no bit for an absent vaddr, so a second code for an absent saddr stands in."""
    if target.has(Feature.NULL_REGISTER) and not target.has(Feature.SCRATCH_BOTH_ADDRESSES):
        form = inst.form
        if inst.operands[form.slot_index("vaddr")] == inst.operands[-1] == OFF:
            form.layout.field("saddr").insert(words, EXEC_HI)
