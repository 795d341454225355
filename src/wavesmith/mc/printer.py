"""Turns an instruction into its line of assembly."""

from wavesmith.mc.constants import written_inline_code
from wavesmith.mc.immediates import format_immediate
from wavesmith.mc.inst import Inst
from wavesmith.mc.modifier_text import format_modifier
from wavesmith.mc.rules import has_wide_constant
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Addressing
from wavesmith.target.modifiers import Syntax
from wavesmith.target.operands import Immediates, Kind, OperandType
from wavesmith.target.processors import Target
from wavesmith.target.registers import (
    AGPR0,
    BANK_OF,
    HALF,
    INV_2PI,
    LITERAL,
    LOW_VGPRS,
    NO_CODE,
    OFF,
    VGPR0,
    ZERO,
    register_name,
)
from wavesmith.typed import Final

_INLINE_FLOATS: Final = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"]
_REGISTER_NAMES: Final[dict[int, str]] = {}


def format_instruction(inst: Inst, target: Target, symbolic: str = "") -> str:
    """`symbolic`, if given, is printed in place of the branch's offset or of the literal."""
    form = inst.form
    names_halves = _names_halves(inst)
    operands = [
        _format_operand(inst, index, target, symbolic, names_halves)
        for index in range(len(form.slots))
    ]
    if form.halves:
        return _format_dual(inst, operands) + _format_modifiers(inst, target)
    if form.addressing == Addressing.SCALAR:
        operands[-1] = _format_scalar_offset(inst, operands[-1], target)
    elif form.addressing == Addressing.EXPORT:
        operands[:2] = [" ".join(operands[:2])]
    elif form.address_count > 1:
        end = form.address_count + 1
        operands[1:end] = [f"[{', '.join(operands[1:end])}]"]
        if form.slots[-1].name == "ssamp" and form.layout.has("nsa"):
            operands[0] = " " + operands[0]  # as LLVM prints it
    text = form.mnemonic
    if operands and operands[0]:
        text += " " + ", ".join(operands)
    return text + _format_modifiers(inst, target)


def _format_modifiers(inst: Inst, target: Target) -> str:
    text = ""
    for name, modifier in inst.form.modifiers.items():
        value = inst.modifiers.get(name, modifier.default)
        if modifier.syntax == Syntax.BITS:
            value &= modifier.maximum
        is_said = value != modifier.default or modifier.always_printed
        if is_said and modifier.syntax not in (Syntax.HIDDEN, Syntax.SCALAR_OFFSET):
            text += " " + format_modifier(modifier, value, inst, target)
    return text


def _names_halves(inst: Inst) -> bool:
    if inst.names_halves or not inst.modifiers.get("op_sel", 0):
        return inst.names_halves
    op_sel = inst.form.modifiers["op_sel"]
    return op_sel.needs_halves or op_sel.syntax == Syntax.HIDDEN


def _format_scalar_offset(inst: Inst, soffset: str, target: Target) -> str:
    """The SGPR and the offset of a scalar address. Without an SGPR, the offset takes its place."""
    offset = hex(inst.modifier("offset"))
    is_said = "offset" in inst.modifiers or target.has(Feature.SCALAR_OFFSET_PRINTED)
    if inst.operands[-1] == OFF:
        return offset if is_said or not target.has(Feature.NULL_REGISTER) else "null"
    has_both = is_said and target.has(Feature.SCALAR_OFFSET_AND_SGPR)
    return f"{soffset} offset:{offset}" if has_both else soffset


def _format_dual(inst: Inst, operands: list[str]) -> str:
    lines = []
    start = 0
    for half in inst.form.halves:
        shown = [index for index, slot in enumerate(half.slots) if slot.fixed == NO_CODE]
        lines.append(f"{half.mnemonic} {', '.join([operands[start + index] for index in shown])}")
        start += len(half.slots)
    return " :: ".join(lines)


def _format_operand(
    inst: Inst, index: int, target: Target, symbolic: str, names_halves: bool
) -> str:
    slot = inst.form.slots[index]
    operand = inst.operands[index]
    kind = slot.type.kind
    if not slot.type.is_register:
        if symbolic and kind == Kind.PC_RELATIVE:
            return symbolic
        is_unsaid = kind == Kind.ENDPGM and not operand
        return "" if is_unsaid else format_immediate(kind, operand, target)
    if BANK_OF[operand]:
        text = _register(operand, inst.dwords(index))
        if names_halves and slot.is_half and operand >= VGPR0:
            text += ".h" if inst.modifiers.get("op_sel", 0) >> slot.source & 1 else ".l"
        if VGPR0 + LOW_VGPRS <= operand < AGPR0:  # assembly names it by its low bits
            low = _register(VGPR0 + (operand - VGPR0) % LOW_VGPRS, inst.dwords(index))
            text = f"{low}{''.join(text.partition('.')[1:])} /*{text}*/"
    elif operand == LITERAL:
        text = symbolic or _format_literal(inst, slot.type, target)
    else:
        text = _format_inline_constant(operand, slot.type)
    return _add_source_modifiers(text, inst, index) if inst.modifiers else text


def _register(number: int, dwords: int) -> str:
    key = number << 6 | dwords
    name = _REGISTER_NAMES.get(key)
    if name is None:
        name = _REGISTER_NAMES[key] = register_name(number, dwords)
    return name


def _format_inline_constant(code: int, operand_type: OperandType) -> str:
    if code < HALF:
        return str(code - ZERO if code <= ZERO + 64 else ZERO + 64 - code)
    if code == INV_2PI and operand_type.bits == 64:
        return "0.15915494309189532"
    return _INLINE_FLOATS[code - HALF]


def _format_literal(inst: Inst, operand_type: OperandType, target: Target) -> str:
    literal = inst.literal
    if inst.has_wide_literal:
        return _format_wide_literal(inst, operand_type, target)
    is_constant_k = operand_type.immediates == Immediates.ONLY_LITERAL
    is_short = operand_type.constant_bits == 16 and not is_constant_k
    text = hex(literal & 0xFFFF if is_short else literal)
    bits = literal << 32 if operand_type.bits == 64 and operand_type.is_float else literal
    # Written plainly, such a literal would be assembled as an inline constant.
    is_inline = not is_constant_k and (written_inline_code(bits, operand_type, target) != NO_CODE)
    return f"lit({text})" if is_inline or inst.says_literal else text


def _format_wide_literal(inst: Inst, operand_type: OperandType, target: Target) -> str:
    """Written plainly, a double of 32 bits would be a high half, and others might be narrow."""
    literal = inst.literal
    high, low = literal >> 32, literal & 0xFFFFFFFF
    is_plain = written_inline_code(literal, operand_type, target) == NO_CODE
    if operand_type.is_float and has_wide_constant(inst.form) and high and not low:
        return hex(high)
    if operand_type.is_float:
        is_plain = is_plain and low != 0 and 0 < high < 0xFFFFFFFF
    is_plain = is_plain and literal >> 31 != 0 and not inst.says_literal
    return hex(literal) if is_plain else f"lit64({literal:#x})"


def _add_source_modifiers(text: str, inst: Inst, index: int) -> str:
    slot = inst.form.slots[index]
    if slot.allows_sext and inst.modifiers.get("sext", 0) >> slot.source & 1:
        return f"sext({text})"
    if not slot.allows_neg:
        return text
    is_negated = inst.modifiers.get("neg", 0) >> slot.source & 1
    if inst.modifiers.get("abs", 0) >> slot.source & 1:
        return f"-|{text}|" if is_negated else f"|{text}|"
    if not is_negated:
        return text
    # A minus before a constant would be read as part of it.
    return f"-{text}" if BANK_OF[inst.operands[index]] else f"neg({text})"
