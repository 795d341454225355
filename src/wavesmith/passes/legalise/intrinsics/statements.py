"""The intrinsics that become inline assembly, as they name a register or need a fixed sequence."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import LANE_REGISTERS
from wavesmith.ir.types import I32, VOID, Type, integer
from wavesmith.ir.values import Attributes, CallSite, Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.intrinsics.amdgpu import lower_command, short_name
from wavesmith.passes.legalise.intrinsics.cross_lane import ballot
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_REGISTER_BITS: Final = {
    "exec": 64, "exec_lo": 32, "exec_hi": 32, "m0": 32,
    "flat_scratch": 64, "flat_scratch_lo": 32, "flat_scratch_hi": 32,
}  # fmt: skip
_FREES_VGPRS: Final = 3
_FOR_THE_WAVE: Final = op.EFFECTS | op.UNIFORM
_MEMORY_VIOLATION: Final = "hwreg(HW_REG_TRAPSTS, 8, 1)"


def statement(
    context: Context,
    lines: list[str],
    constraints: list[str],
    type: Type,
    args: list[Value],
    flags: int = _FOR_THE_WAVE,
) -> Value:
    made = Value(op.ASM, type, args)
    made.symbol, made.flags = "\n".join(lines), flags
    site = made.site = CallSite()
    site.constraints = ",".join(constraints)
    site.parameters = [Attributes() for _ in args]
    return context.build.append(made)


def lower_register(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """read_register, read_volatile_register and write_register."""
    build, name = context.build, source.args[0].symbol
    type = source.args[1].type if source.type is VOID else source.type
    if name not in _REGISTER_BITS or type is not integer(_REGISTER_BITS[name]):
        raise context.unsupported(f"{source.symbol} of '{name}' as {type.text}")
    if name.startswith("flat_scratch") and not context.target.has(Feature.FLAT):
        raise context.unsupported(f"{source.symbol} of '{name}' on {context.target.name}")
    if source.type is VOID:
        statement(context, [], [f"{{{name}}}"], VOID, args[1])
        return []
    if name not in LANE_REGISTERS:
        return [statement(context, [], [f"={{{name}}}"], type, [])]
    first = LANE_REGISTERS[name][0]
    active = ballot(context, build.const(1, 1), first + type.bits)
    return [build.extract(active, 1) if first else active]


def lower_message(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The one that frees the VGPRs must come straight after a nop."""
    if args[0][0].imm != _FREES_VGPRS or not context.target.has(Feature.DEALLOCATION_BUG):
        return lower_command(context, source, args)
    statement(context, ["s_nop 0", f"s_sendmsg {_FREES_VGPRS}"], [], VOID, [])
    return []


def lower_wave_sync(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """GWS, the global wave sync. The last operand is the resource, and any other is a count.

    AMD's manuals want `s_waitcnt 0` straight after the instruction and, from gfx90a on, the count
    in an even VGPR.
    """
    build, name, resource = context.build, short_name(source).replace(".", "_"), args[-1][0]
    if not context.has(name):
        raise context.error(context.target.lacks(name))
    offset = resource.imm & 63 if resource.op == op.CONST else 0
    operands = [build.const(0) if resource.op == op.CONST else build.shl(resource, 16)]
    constraints = ["{m0}"]
    if len(args) > 1:
        name, constraints, operands = f"{name} v0", [*constraints, "{v0}"], operands + args[0]
    lines = [f"{name} offset:{offset} gds", "s_waitcnt 0"]
    if context.target.has(Feature.GWS_REPLAY):
        statement(context, lines, constraints, VOID, operands)
        return []
    lines = ["1:", f"s_setreg_imm32_b32 {_MEMORY_VIOLATION}, 0", *lines]
    lines += [f"s_getreg_b32 $0, {_MEMORY_VIOLATION}", "s_cmp_lg_u32 $0, 0", "s_cbranch_scc1 1b"]
    statement(context, lines, ["=&s", *constraints], I32, operands)
    return []
