"""The intrinsics of graphics shaders: exports, interpolation, and what concerns helper lanes."""

from wavesmith.abi.shaders import BUFFER_POINTER, PIXEL
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, VOID, integer
from wavesmith.ir.values import CallSite, Value
from wavesmith.mc.expressions import quote
from wavesmith.mc.immediates import LAST_ATTRIBUTE
from wavesmith.passes.legalise import calls, parts
from wavesmith.passes.legalise.context import ORDERED, Context, Handler
from wavesmith.passes.legalise.intrinsics.amdgpu import short_name, whole_operands
from wavesmith.passes.legalise.intrinsics.cross_lane import ballot, lanes_of
from wavesmith.passes.legalise.intrinsics.statements import statement
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_IN_QUADS: Final = op.CONVERGENT | op.DIVERGENT
_NO_WAIT: Final = 7
_ROUNDING_OF_HALVES: Final = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), "
_ORDERED_STAGES: Final = {PIXEL: 1, "amdgpu_vs": 2, "amdgpu_gs": 3}
# An intrinsic's instruction, and the `op_sel` that takes the upper halves of its parameters.
_FROM_REGISTERS: Final = {
    "interp.inreg.p10": ("v_interp_p10_f32", 0),
    "interp.inreg.p2": ("v_interp_p2_f32", 0),
    "interp.inreg.p10.f16": ("v_interp_p10_f16_f32", 5),
    "interp.inreg.p2.f16": ("v_interp_p2_f16_f32", 1),
    "interp.p10.rtz.f16": ("v_interp_p10_rtz_f16_f32", 5),
    "interp.p2.rtz.f16": ("v_interp_p2_rtz_f16_f32", 1),
}


def _require(context: Context, source: Value, instruction: str) -> None:
    if not context.has(instruction):
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")


def _export(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A compressed export has a pair of halves in each of two registers."""
    build, name = context.build, short_name(source)
    target, enabled, *rest = whole_operands(context, source, args)
    data, (done, last) = rest[:-2], rest[-2:]
    has_bits = context.target.has(Feature.NULL_EXPORT_TARGET)
    _require(context, source, "lds_param_load" if name == "exp.row" else "exp")
    if source.args[2].type.bits != 32 or target.imm > 63 or (len(data) == 2 and not has_bits):
        raise context.unsupported(f"operands for {source.symbol} on {context.target.name}")
    modifiers = {
        "done": done.imm,
        "compr": int(len(data) == 2),
        "vm": last.imm if has_bits else 0,
        "row_en": int(name == "exp.row"),
    }
    channels = [
        data[n * len(data) // 4] if enabled.imm >> n & 1 else build.absent for n in range(4)
    ]
    operands = [target, *channels, last] if name == "exp.row" else [target, *channels]
    context.machine("exp", operands, VOID, {k: v for k, v in modifiers.items() if v}, ORDERED)
    return []


def _attribute(context: Context, channel: Value, number: Value) -> int:
    if channel.imm > 3 or number.imm > LAST_ATTRIBUTE:
        raise context.unsupported(f"channel {channel.imm} of attribute {number.imm}")
    return 4 * number.imm + channel.imm


def _spelled(attribute: int) -> str:
    return f"attr{attribute >> 2}.{'xyzw'[attribute & 3]}"


def _interpolate(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """From parameters in LDS, where m0 points. With 16 banks, the first step runs twice."""
    *data, channel, number, m0 = whole_operands(context, source, args)
    _require(context, source, "v_interp_mov_f32")
    attribute, step = _attribute(context, channel, number), short_name(source).rpartition(".")[2]
    if step == "mov" and data[0].imm > 2:
        raise context.unsupported(f"parameter {data[0].imm} for {source.symbol}")
    if step == "p1" and context.target.has(Feature.LDS_16_BANKS):
        line = f"v_interp_p1_f32 $0, $1, {_spelled(attribute)}"
        return [statement(context, [line], ["=&v", "v", "{m0}"], I32, [*data, m0], op.DIVERGENT)]
    operands = [data[-1], context.build.const(attribute), *data[:-1], m0]
    return [context.machine(f"v_interp_{step}_f32", operands, I32, None, op.DIVERGENT)]


def _interpolate_half(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Both steps must round towards zero."""
    *data, channel, number, high, m0 = whole_operands(context, source, args)
    _require(context, source, "v_interp_p1ll_f16")
    attribute = _attribute(context, channel, number)
    name = "v_interp_p2_f16" if len(data) == 2 else "v_interp_p1ll_f16"
    if len(data) == 1 and context.target.has(Feature.LDS_16_BANKS):
        operands = [context.build.const(2), context.build.const(attribute), m0]
        base = context.machine("v_interp_mov_f32", operands, I32, None, op.DIVERGENT)
        name, data = "v_interp_p1lv_f16", [base, *data]
    line = f"{name} $0, $1, {_spelled(attribute)}{', $2' * (len(data) - 1)}{' high' * high.imm}"
    lines = [_ROUNDING_OF_HALVES + "3", line, _ROUNDING_OF_HALVES + "0"]
    constraints = ["=&v", *["v"] * len(data), "{m0}"]
    return [statement(context, lines, constraints, I32, [*data[::-1], m0], op.DIVERGENT)]


def _load_parameter(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    *place, m0 = whole_operands(context, source, args)
    _require(context, source, "lds_param_load")
    if source.type.bits > 32:
        raise context.unsupported(f"{source.symbol} of {source.type.text}")
    operands = [context.build.const(_attribute(context, place[0], place[1]))] if place else []
    name, flags = short_name(source).replace(".", "_"), _IN_QUADS | source.flags & op.READS
    made = context.machine(name, [*operands, m0], I32, None, flags)
    return parts.from_whole(context.build, source.type, made)


def _interpolate_in_quad(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    operands = whole_operands(context, source, args)
    name, upper = _FROM_REGISTERS[short_name(source)]
    _require(context, source, "lds_param_load")
    modifiers = {"wait_exp": _NO_WAIT} | ({"op_sel": upper} if upper and operands[3].imm else {})
    return [context.machine(name, operands[:3], I32, modifiers, _IN_QUADS)]


def _for_later(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """These change `exec`, which is for `whole-quads` and the prologue to do."""
    if not context.function.is_shader:
        raise context.unsupported(f"{source.symbol} outside a shader")
    calls.copy_call(context, source, VOID, whole_operands(context, source, args))
    return []


def _is_live(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Only a pixel shader has helper lanes, and only it can tell them."""
    if not context.function.is_entry:
        raise context.unsupported(f"{source.symbol} outside a shader")
    if context.function.convention != PIXEL:
        return [context.build.const(1, 1)]
    made = context.build.append(Value(op.CALL, I1, []))
    made.symbol, made.flags, made.site = source.symbol, op.READS | _IN_QUADS, CallSite()
    return [made]


def _vote(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    size = context.target.wave_size
    lanes = [ballot(context, args[0][0], size)]
    quads = context.machine(f"s_wqm_b{size}", lanes, integer(size), None, op.UNIFORM)
    return [lanes_of(context, quads)]


def _buffer_pointer(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    return [context.input(BUFFER_POINTER, 64)]


def _relocated(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A constant that the driver fills in."""
    name = source.args[0].symbol
    if not name or not name.isprintable():
        raise context.error(f"{source.symbol} takes the name of a symbol")
    line = f"s_mov_b32 $0, {quote(name).replace('$', '$$')}@abs32@lo"
    return [statement(context, [line], ["=s"], I32, [], op.UNIFORM)]


def _exiting_wave(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    if not context.target.has(Feature.EXITING_WAVE_ID):
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")
    return [statement(context, ["s_mov_b32 $0, src_pops_exiting_wave_id"], ["=s"], I32, [])]


def _wait_for_export(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """GFX11 waits if bit 0 is clear, and GFX12 if bit 1 is set."""
    _require(context, source, "s_wait_event")
    context.command("s_wait_event", [context.build.const(2)])
    return []


def _count_in_order(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The offset field holds the counter, and all that is to be done with it."""
    m0, value, *_, index, releases, is_done = whole_operands(context, source, args)
    _require(context, source, "ds_ordered_count")
    target, stage = context.target, context.function.convention
    dwords = index.imm >> 24
    fits = 1 <= dwords <= 4 if target.has(Feature.ORDERED_DWORDS) else dwords == 0
    is_staged = stage in ("amdgpu_hs", "amdgpu_ls", "amdgpu_es")
    if not fits or index.imm & 0xFFFFC0 or is_done.imm > releases.imm or is_staged:
        raise context.unsupported(f"operands or stage for {source.symbol}")
    control = releases.imm | is_done.imm << 1 | source.symbol.endswith("swap") << 4
    control |= max(dwords - 1, 0) << 6
    if not context.has("ds_add_gs_reg_rtn"):
        control |= _ORDERED_STAGES.get(stage, 0) << 2
    line = f"ds_ordered_count $0, $1 offset:{control << 8 | (index.imm & 63) << 2} gds"
    return [statement(context, [line], ["=v", "v", "{m0}"], I32, [value, m0], op.EFFECTS)]


def _count_streamed(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    name = short_name(source).replace(".", "_")
    _require(context, source, name)
    if source.type.bits not in (32, 64) or args[1][0].imm >> 16:
        raise context.unsupported(f"operands for {source.symbol}")
    line = f"{name} $0, $1 offset:{args[1][0].imm} gds"
    made = statement(context, [line], ["=v", "v"], integer(64), args[0], op.EFFECTS)
    return [made if source.type.bits == 64 else context.build.extract(made, 0)]


_HANDLERS: Final[list[tuple[Handler, str]]] = [
    (_export, "exp exp.compr exp.row"),
    (_interpolate, "interp.mov interp.p1 interp.p2"),
    (_interpolate_half, "interp.p1.f16 interp.p2.f16"),
    (_load_parameter, "lds.param.load lds.direct.load"),
    (_interpolate_in_quad, " ".join(_FROM_REGISTERS)),
    (_for_later, "kill wqm.demote init.exec init.exec.from.input"),
    (_is_live, "ps.live live.mask"),
    (_vote, "wqm.vote"),
    (_buffer_pointer, BUFFER_POINTER),
    (_relocated, "reloc.constant"),
    (_exiting_wave, "pops.exiting.wave.id"),
    (_wait_for_export, "s.wait.event.export.ready"),
    (_count_in_order, "ds.ordered.add ds.ordered.swap"),
    (_count_streamed, "ds.add.gs.reg.rtn ds.sub.gs.reg.rtn"),
]
GRAPHICS: Final = {name: lower for lower, names in _HANDLERS for name in names.split()}
