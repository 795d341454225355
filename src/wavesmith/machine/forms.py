"""Which form of its instruction a MACHINE operation means."""

from wavesmith.ir.types import VOID
from wavesmith.ir.values import Value
from wavesmith.target.images import ADDRESS_DWORDS
from wavesmith.target.instructions import Flag, Form, Instruction, Variant
from wavesmith.typed import Final

_SHOWN_BY: Final = (
    ("dpp_ctrl", Variant.DPP),
    ("dpp8", Variant.DPP8),
    ("src0_sel", Variant.SDWA),
    ("dst_sel", Variant.SDWA),
    ("lds", Variant.TO_LDS),
)


def shown_variant(modifiers: dict[str, int] | None) -> int:
    variant = Variant.GENERAL
    if modifiers:
        for name, shown in _SHOWN_BY:
            if name in modifiers:
                variant = shown
    return variant


def form_of(instruction: Instruction, value: Value) -> Form:
    variant = shown_variant(value.modifiers)
    if instruction.flags & Flag.ATOMIC and value.type is not VOID:
        variant = Variant.RETURNING
    if instruction.flags & Flag.TENSOR:
        return next(form for form in instruction.forms if len(form.slots) == len(value.args))
    if instruction.image is not None:
        modifiers = value.modifiers or {}
        dim, a16 = modifiers.get("dim", 0), "a16" in modifiers
        count = 1 if ADDRESS_DWORDS in modifiers else instruction.image.operand_count(dim, a16)
        return instruction.form(variant, count) or instruction.general
    return instruction.form(variant) or instruction.general
