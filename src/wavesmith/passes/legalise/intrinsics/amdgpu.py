"""The AMDGPU intrinsics that stay within a lane, or only talk to the wave's own hardware.

Most are one instruction with the intrinsic's operands in order, and so one row here.
"""

from wavesmith.abi.budget import launched_size
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import DOUBLE, FLOAT, HALF, I1, I32, I64, VOID, Type, integer, struct
from wavesmith.ir.values import HINT, Value
from wavesmith.passes.legalise import calls, parts
from wavesmith.passes.legalise.context import ORDERED, Context
from wavesmith.passes.legalise.float import floats, rounding
from wavesmith.passes.legalise.integer import integers
from wavesmith.target.features import Feature
from wavesmith.typed import Final

# In an instruction's name, {} stands for the first operand's float type.
PLAIN: Final = {
    "rcp": "v_rcp_{}", "rsq": "v_rsq_{}", "sqrt": "v_sqrt_{}", "sin": "v_sin_{}", "cos": "v_cos_{}",
    "exp2": "v_exp_{}", "log": "v_log_{}", "fract": "v_fract_{}", "frexp.mant": "v_frexp_mant_{}",
    "rcp.legacy": "v_rcp_legacy_{}", "rsq.legacy": "v_rsq_legacy_{}", "log.clamp": "v_log_clamp_{}",
    "fmul.legacy": "v_mul_legacy_{}", "fma.legacy": "v_fma_legacy_{}", "fmad.ftz": "v_mad_{}",
    "fmed3": "v_med3_{}", "div.fixup": "v_div_fixup_{}", "div.fmas": "v_div_fmas_{}",
    "cubeid": "v_cubeid_{}", "cubema": "v_cubema_{}", "cubesc": "v_cubesc_{}",
    "cubetc": "v_cubetc_{}", "trig.preop": "v_trig_preop_{}", "sffbh": "v_ffbh_i32",
    "ubfe": "v_bfe_u32", "sbfe": "v_bfe_i32", "perm": "v_perm_b32", "alignbyte": "v_alignbyte_b32",
    "mulhi.i24": "v_mul_hi_i32_i24", "mulhi.u24": "v_mul_hi_u32_u24", "lerp": "v_lerp_u8",
    "sad.u8": "v_sad_u8", "sad.hi.u8": "v_sad_hi_u8", "sad.u16": "v_sad_u16",
    "msad.u8": "v_msad_u8", "qsad.pk.u16.u8": "v_qsad_pk_u16_u8",
    "mqsad.pk.u16.u8": "v_mqsad_pk_u16_u8", "mqsad.u32.u8": "v_mqsad_u32_u8",
    "cvt.pk.i16": "v_cvt_pk_i16_i32", "cvt.pk.u16": "v_cvt_pk_u16_u32",
    "cvt.pkrtz": "v_cvt_pkrtz_f16_f32", "cvt.pknorm.i16": "v_cvt_pknorm_i16_f32",
    "cvt.pknorm.u16": "v_cvt_pknorm_u16_f32", "cvt.pk.u8.f32": "v_cvt_pk_u8_f32",
    "cvt.off.f32.i4": "v_cvt_off_f32_i4", "fdot2.f16.f16": "v_dot2_f16_f16",
    "fdot2.bf16.bf16": "v_dot2_bf16_bf16", "dot4.f32.fp8.fp8": "v_dot4_f32_fp8_fp8",
    "dot4.f32.fp8.bf8": "v_dot4_f32_fp8_bf8", "dot4.f32.bf8.fp8": "v_dot4_f32_bf8_fp8",
    "dot4.f32.bf8.bf8": "v_dot4_f32_bf8_bf8", "prng.b32": "v_prng_b32",
    "ashr.pk.i8.i32": "v_ashr_pk_i8_i32", "ashr.pk.u8.i32": "v_ashr_pk_u8_i32",
    "tanh": "v_tanh_{}", "sat.pk4.i4.i8": "v_sat_pk4_i4_i8", "sat.pk4.u4.u8": "v_sat_pk4_u4_u8",
    "perm.pk16.b4.u4": "v_perm_pk16_b4_u4", "perm.pk16.b6.u4": "v_perm_pk16_b6_u4",
    "perm.pk16.b8.u4": "v_perm_pk16_b8_u4", "cvt.pk.f16.fp8": "v_cvt_pk_f16_fp8",
    "cvt.pk.f16.bf8": "v_cvt_pk_f16_bf8", "cvt.pk.fp8.f16": "v_cvt_pk_fp8_f16",
    "cvt.pk.bf8.f16": "v_cvt_pk_bf8_f16", "cvt.sr.pk.f16.f32": "v_cvt_sr_pk_f16_f32",
    "cvt.sr.pk.bf16.f32": "v_cvt_sr_pk_bf16_f32",
}  # fmt: skip

# The last operand asks for clamping.
CLAMPING: Final = {
    "fdot2": "v_dot2_f32_f16", "fdot2.f32.bf16": "v_dot2_f32_bf16",
    "fdot2c.f32.bf16": "v_dot2_f32_bf16", "sdot2": "v_dot2_i32_i16", "udot2": "v_dot2_u32_u16",
    "sdot4": "v_dot4_i32_i8", "udot4": "v_dot4_u32_u8", "sdot8": "v_dot8_i32_i4",
    "udot8": "v_dot8_u32_u4", "sudot4": "v_dot4_i32_iu8", "sudot8": "v_dot8_i32_iu4",
    "add.max.i32": "v_add_max_i32", "add.max.u32": "v_add_max_u32", "add.min.i32": "v_add_min_i32",
    "add.min.u32": "v_add_min_u32", "pk.add.max.i16": "v_pk_add_max_i16",
    "pk.add.max.u16": "v_pk_add_max_u16", "pk.add.min.i16": "v_pk_add_min_i16",
    "pk.add.min.u16": "v_pk_add_min_u16",
}  # fmt: skip
_BYTE_DOTS: Final = (CLAMPING["sdot4"], CLAMPING["udot4"], CLAMPING["sudot4"])

# Scalar instructions with effects. A constant operand is a 16-bit field.
COMMANDS: Final = {
    "s.setreg": "s_setreg_b32", "s.getreg": "s_getreg_b32", "s.sendmsg": "s_sendmsg",
    "s.sendmsghalt": "s_sendmsghalt", "s.waitcnt": "s_waitcnt", "s.sleep": "s_sleep",
    "s.incperflevel": "s_incperflevel", "s.decperflevel": "s_decperflevel",
    "s.sethalt": "s_sethalt", "s.nop": "s_nop", "s.setprio": "s_setprio",
    "s.memtime": "s_memtime", "s.memrealtime": "s_memrealtime", "s.getpc": "s_getpc_b64",
    "s.barrier.wait": "s_barrier_wait", "s.dcache.inv": "s_dcache_inv",
    "s.dcache.inv.vol": "s_dcache_inv_vol", "s.dcache.wb": "s_dcache_wb",
    "s.dcache.wb.vol": "s_dcache_wb_vol", "buffer.wbinvl1": "buffer_wbinvl1",
    "buffer.wbinvl1.vol": "buffer_wbinvl1_vol", "buffer.wbinvl1.sc": "buffer_wbinvl1_sc",
    "s.ttracedata.imm": "s_ttracedata_imm", "s.monitor.sleep": "s_monitor_sleep",
    "s.setprio.inc.wg": "s_setprio_inc_wg",
    "s.get.waveid.in.workgroup": "s_get_waveid_in_workgroup",
    **{
        f"s.wait.{counter}cnt": f"s_wait_{counter}cnt"
        for counter in ("load", "store", "ds", "km", "exp", "sample", "bvh", "async", "tensor")
    },
}  # fmt: skip
# Scalar instructions whose operand is a value, or whose width varies: {} stands for the result's.
SCALARS: Final = {
    "s.quadmask": "s_quadmask_b{}", "s.wqm": "s_wqm_b{}", "s.sendmsg.rtn": "s_sendmsg_rtn_b{}",
    "s.bitreplicate": "s_bitreplicate_b64_b32", "s.sleep.var": "s_sleep_var",
    "s.ttracedata": "s_ttracedata",
}  # fmt: skip

_WORK_GROUP_BARRIER: Final = -1
_REAL_TIME_MESSAGE: Final = 0x83
# Hardware registers: the number, and the width less one. GFX12 has the whole count, in two halves.
_SHADER_CYCLES: Final = 29 | 19 << 11
_CYCLES_LOW: Final = 29 | 31 << 11
_CYCLES_HIGH: Final = 30 | 31 << 11


def short_name(source: Value) -> str:
    return source.symbol.removeprefix("llvm.amdgcn.")


def whole_operands(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    build = context.build
    return [parts.to_whole(build, arg.type, args[n]) for n, arg in enumerate(source.args)]


def emit_for(
    context: Context,
    source: Value,
    name: str,
    operands: list[Value],
    modifiers: dict[str, int] | None = None,
    flags: int = 0,
) -> list[Value]:
    """An instruction that gives the call's result, and has its effects."""
    instruction = context.target.instruction(name)
    if instruction is None:
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")
    form, dwords = instruction.general, source.type.dwords
    sizes = [slot.type.dwords for slot in form.slots[: form.result_count]]
    slots = form.slots[form.result_count :]
    fits = len(operands) >= len(slots) and all(
        slot.variable or slot.type.dwords == operands[n].type.dwords for n, slot in enumerate(slots)
    )
    if sizes[:1] != ([dwords] if dwords else []) or not fits:
        raise context.unsupported(f"types for {source.symbol} on {context.target.name}")
    type = integer(32 * dwords) if dwords else VOID
    made = context.machine(name, operands, type, modifiers, source.flags & op.EFFECTS | flags)
    return parts.from_whole(context.build, source.type, made) if dwords else []


def lower_plain(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    name, type = PLAIN[short_name(source)], source.args[0].type
    operands = whole_operands(context, source, args)
    if "{}" not in name:
        return emit_for(context, source, name, operands)
    if type.bits == 16 and (type is not HALF or not context.has(name.format("f16"))):
        if type.count > 1 or name == "v_div_fixup_{}":
            raise context.unsupported(f"{source.symbol} of {type.text} on {context.target.name}")
        singles = [floats.widen(context, type, operand) for operand in operands]
        return [floats.narrow(context, type, context.machine(name.format("f32"), singles))]
    if type.count > 1:
        raise context.unsupported(f"{source.symbol} of {type.text}")
    is_periodic = type is FLOAT and name[2:5] in ("sin", "cos")
    if is_periodic and context.target.has(Feature.TRIG_REDUCED_RANGE):
        operands = [context.machine("v_fract_f32", operands)]
    return emit_for(context, source, name.format(floats.suffix(type)), operands)


def lower_clamping(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Where one dot product serves all signs, `neg` says which operands are signed."""
    name, operands = CLAMPING[short_name(source)], whole_operands(context, source, args)
    modifiers = {"clamp": 1} if operands.pop().imm else {}
    if len(operands) == 5:
        modifiers["neg"] = operands[0].imm | operands[2].imm << 1
        operands = [operands[1], operands[3], operands[4]]
    elif not context.has(name) and context.has(name.replace("_i32_i", "_i32_iu")):
        name, modifiers["neg"] = name.replace("_i32_i", "_i32_iu"), 3
    made = emit_for(context, source, name, operands, modifiers)
    if name in _BYTE_DOTS and made[0].op == op.MACHINE:
        made[0].sign_bits = max(made[0].sign_bits, _dot_sign_bits(made[0]))
    return made


def _dot_sign_bits(dot: Value) -> int:
    """Four products of bytes are below 2^18, so a short chain of them suits a 24-bit multiply."""
    most = 0
    while dot.symbol in _BYTE_DOTS and dot.op == op.MACHINE and most < 1 << 23:
        dot, most = dot.args[2], most + (1 << 18)
    return 32 - (most + (1 << 32 - dot.sign_bits)).bit_length()


def lower_product_24(context: Context, source: Value, args: list[Value]) -> Value:
    signed, build = source.symbol.endswith("i24"), context.build
    left, right = [integers.resize(build, arg, 24, source.type.bits, signed) for arg in args]
    return integers.binary(build, op.MUL, source.type.bits, left, right)


def lower_frexp_exponent(context: Context, source: Value, args: list[Value]) -> Value:
    type, value = source.args[0].type.scalar, args[0]
    if floats.is_promoted(context, type):
        type, value = FLOAT, floats.widen(context, type, value)
    power = rounding.exponent(context, type, value)
    return integers.resize(context.build, power, 32, source.type.scalar.bits, True)


def lower_clamped_rsq(context: Context, source: Value, args: list[Value]) -> Value:
    type = source.type.scalar
    if type is not FLOAT and type is not DOUBLE:
        raise context.unsupported(f"{source.symbol} of {type.text}")
    if context.has("v_rsq_clamp_f32"):
        return floats.instruction(context, "rsq_clamp", type, args)
    largest = context.build.const(context.number(type, float("inf")).imm - 1, type.bits)
    made = floats.instruction(context, "rsq", type, args)
    made = floats.arithmetic(context, op.FMIN, type, [made, largest])
    return floats.arithmetic(context, op.FMAX, type, [made, floats.negate(context, type, largest)])


def lower_division_scale(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    top, bottom, type = args[0][0], args[1][0], source.args[0].type
    if (type is not FLOAT and type is not DOUBLE) or source.type is not struct([type, I1]):
        raise context.unsupported(f"{source.symbol} of {type.text}")
    operands = [top if args[2][0].imm else bottom, bottom, top]
    results = struct([integer(type.bits), I1])
    made = context.machine(f"v_div_scale_{floats.suffix(type)}", operands, results)
    return [context.result(made, 0), context.result(made, 1)]


def lower_command(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    operands = whole_operands(context, source, args)
    if operands:
        operands[0] = context.build.const(operands[0].imm & 0xFFFF)
    name = COMMANDS[short_name(source)]
    if name == "s_setreg_b32" and operands[1].op == op.CONST:
        name = "s_setreg_imm32_b32"
    return emit_for(context, source, name, operands, None, op.UNIFORM)


def lower_scalar(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    name = SCALARS[short_name(source)].format(source.type.bits)
    return emit_for(context, source, name, whole_operands(context, source, args), None, op.UNIFORM)


def lower_truth_table(context: Context, source: Value, args: list[Value]) -> Value:
    if source.type.scalar.bits not in (16, 32):
        raise context.unsupported(f"{source.symbol} of {source.type.text}")
    return context.machine("v_bitop3_b32", args[:3], I32, {"bitop3": args[3].imm & 255})


def lower_barrier(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A work-group of one wave is always in step."""
    build, name = context.build, short_name(source)
    if name == "s.barrier.signal":
        return emit_for(context, source, "s_barrier_signal", args[0])
    if name != "s.barrier" or launched_size(context.function) <= context.target.wave_size:
        context.order_memory()
    elif context.target.has(Feature.SPLIT_BARRIERS):
        context.command("s_barrier_signal", [build.const(_WORK_GROUP_BARRIER)], op.EFFECTS)
        context.command("s_barrier_wait", [build.const(_WORK_GROUP_BARRIER & 0xFFFF)], op.EFFECTS)
    else:
        context.command("s_barrier", [], op.EFFECTS)
    return []


def lower_hint(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A request to the scheduler, which `schedule/hints.py` reads."""
    operands = [str(arg[0].imm) for arg in args]
    context.order_memory().notes = [" ".join([HINT, short_name(source), *operands])]
    return []


def lower_counter(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """readcyclecounter and readsteadycounter. Where there is no such counter they give 0."""
    build, flags = context.build, ORDERED | op.UNIFORM
    is_steady = source.symbol == "llvm.readsteadycounter"
    name = "s_memrealtime" if is_steady else "s_memtime"
    if context.has(name):
        return [context.machine(name, [], I64, None, flags)]
    if not context.has("s_sendmsg_rtn_b64"):
        return [build.const(0, 64)]
    if is_steady:
        message = [build.const(_REAL_TIME_MESSAGE)]
        return [context.machine("s_sendmsg_rtn_b64", message, I64, None, flags)]
    if not context.target.has(Feature.WIDE_CYCLE_COUNTER):
        cycles = context.machine("s_getreg_b32", [build.const(_SHADER_CYCLES)], I32, None, flags)
        return [build.pair(build.and_(cycles, ones(20)), 0)]
    before, low, high = [
        context.machine("s_getreg_b32", [build.const(register)], I32, None, flags)
        for register in (_CYCLES_HIGH, _CYCLES_LOW, _CYCLES_HIGH)
    ]
    # If the low half wrapped between the reads, the moment at which it did is as good an answer.
    return [build.pair(build.select(build.compare(op.EQ, before, high), low, 0), high)]


def lower_wave_size(context: Context, source: Value, args: list[Value]) -> Value:
    return context.build.const(context.target.wave_size)


def lower_kept(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Traps, the end of the wave, and saving and restoring the stack pointer."""
    types: list[Type] = [source.type] + [arg.type for arg in source.args]
    if any(type.bits > 32 for type in types):
        raise context.unsupported(f"{source.symbol} outside address space 5")
    operands = whole_operands(context, source, args)
    made = calls.copy_call(context, source, VOID if source.type is VOID else I32, operands)
    return [] if source.type is VOID else [made]
