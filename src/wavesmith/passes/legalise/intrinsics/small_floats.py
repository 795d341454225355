"""Conversions to and from floats of 8, 6 and 4 bits. An intrinsic's name spells its instruction."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.intrinsics.amdgpu import emit_for, short_name, whole_operands
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_PAIRS: Final = [
    (wide, small) for wide in ("f32", "f16", "bf16") for small in ("fp8", "bf8", "fp4")
]
FROM_SCALED: Final = " ".join(
    [f"cvt.scalef32.pk.{wide}.{small}" for wide, small in _PAIRS]
    + ["cvt.scalef32.f32.fp8", "cvt.scalef32.f32.bf8"]
)
TO_SCALED: Final = " ".join(
    [f"cvt.scalef32.pk.{small}.{wide}" for wide, small in _PAIRS]
    + [f"cvt.scalef32.sr.{'pk.' * (small == 'fp4')}{small}.{wide}" for wide, small in _PAIRS]
    + ["cvt.sr.f16.f32", "cvt.sr.bf16.f32"]
)
SIX_BITS: Final = " ".join(
    [
        f"cvt.scalef32.{name}"
        for wide in ("f32", "f16", "bf16")
        for small in ("fp6", "bf6")
        for name in (
            f"pk32.{wide}.{small}",
            f"{'2xpk16' if wide == 'f32' else 'pk32'}.{small}.{wide}",
            f"sr.pk32.{small}.{wide}",
        )
    ]
)


def _instruction(source: Value) -> str:
    return "v_" + short_name(source).removesuffix(".e5m3").replace(".", "_")


def _format(context: Context, source: Value) -> dict[str, int]:
    """`clamp` chooses the unsigned format, with five bits of exponent and three of fraction."""
    if not source.symbol.endswith(".e5m3"):
        return {}
    if not context.target.has(Feature.E5M3):
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")
    return {"clamp": 1}


def lower_from_float8(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The second operand picks a byte, or a pair of them."""
    step = 16 if ".pk." in source.symbol else 8
    modifiers = _format(context, source)
    if step == 8 and context.target.has(Feature.SHORT_FP8_BUG):
        byte = {"src0_sel": args[1][0].imm & 3}
        return emit_for(context, source, _instruction(source), args[0], byte)
    field = context.build.lshr(args[0][0], step * args[1][0].imm)
    return emit_for(context, source, _instruction(source), [field], modifiers or None)


def lower_to_float8(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The last operand picks the half, or the byte, of the old value that is replaced."""
    operands = whole_operands(context, source, args)
    place = operands.pop().imm & 3
    modifiers = {"op_sel": place << (3 if ".pk." in source.symbol else 2)}
    if ".sr." in source.symbol and context.target.has(Feature.BYTE_SELECT):
        modifiers = {"byte_sel": place}
    modifiers |= _format(context, source)
    return emit_for(context, source, _instruction(source), operands, modifiers)


def lower_from_scaled(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A dword, a scale, and which of the dword's halves or bytes to take."""
    operands = whole_operands(context, source, args)
    modifiers = {"op_sel": operands.pop().imm & 3}
    return emit_for(context, source, _instruction(source), operands, modifiers)


def lower_to_scaled(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The old dword, the sources, and which of the dword's halves or bytes to replace."""
    operands = whole_operands(context, source, args)
    picks_half = source.args[-1].type is I1
    modifiers = {"op_sel": (operands.pop().imm & 3) << (3 if picks_half else 2)}
    operands.append(operands.pop(0))
    return emit_for(context, source, _instruction(source), operands, modifiers)


def lower_to_one_half(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    old, dword, scale, byte, half = whole_operands(context, source, args)
    modifiers = {"op_sel": byte.imm & 3 | half.imm << 3}
    return emit_for(context, source, _instruction(source), [dword, scale, old], modifiers)


def lower_from_shared_scale(
    context: Context, source: Value, args: list[list[Value]]
) -> list[Value]:
    """The last operand says from which half of the wave, and which byte, a lane's scale is."""
    operands = whole_operands(context, source, args)
    modifiers = {"scale_sel": operands.pop().imm & 15}
    return emit_for(context, source, _instruction(source), operands, modifiers, op.DIVERGENT)


def lower_many(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Eight or more at once, which fill whole dwords."""
    return emit_for(context, source, _instruction(source), whole_operands(context, source, args))
