"""Which function lowers each opcode and each intrinsic.

A handler in an `ELEMENTWISE` table is called for each element of a vector, with any scalar operand
repeated. One in a `WHOLE` table gets all the parts of its operands at once.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import vector_moves
from wavesmith.ir.intrinsics import FROM_BLOCKS, TO_BLOCKS, TO_BLOCKS_AT_RANDOM
from wavesmith.ir.types import BUFFER_FAT
from wavesmith.ir.values import Value
from wavesmith.lazy import IMPORTING
from wavesmith.passes.legalise import arguments, calls, division, vectors
from wavesmith.passes.legalise.context import Context, ElementHandler, Handler
from wavesmith.passes.legalise.float import (
    conversions,
    elementary,
    environment,
    float_division,
    float_operations,
    floats,
    rounding,
)
from wavesmith.passes.legalise.integer import bit_counts, integers, narrow_shifts
from wavesmith.passes.legalise.intrinsics import (
    amdgpu,
    buffers,
    cross_lane,
    integer_intrinsics,
    matrices,
    saturated_bytes,
    small_floats,
    statements,
)
from wavesmith.passes.legalise.memory import addresses, atomics, memory, spaces
from wavesmith.typed import Final

_INTEGER_FLAGS: Final = op.NUW | op.NSW | op.DISJOINT


def _integer_operation(context: Context, source: Value, args: list[Value]) -> Value:
    bits, flags = source.type.scalar.bits, source.flags & _INTEGER_FLAGS
    return integers.binary(context.build, source.op, bits, args[0], args[1], flags)


def _shift(context: Context, source: Value, args: list[Value]) -> Value:
    narrow = narrow_shifts.lower_narrow_shift(context, source, args)
    return narrow or _integer_operation(context, source, args)


def _integer_comparison(context: Context, source: Value, args: list[Value]) -> Value:
    bits = source.args[0].type.scalar.bits
    return integers.compare(context.build, source.imm, bits, args[0], args[1])


def _float_comparison(context: Context, source: Value, args: list[Value]) -> Value:
    return floats.compare(context, source.imm, source.args[0].type.scalar, args[0], args[1])


def _resize(context: Context, source: Value, args: list[Value]) -> Value:
    given, wanted = source.args[0].type.scalar.bits, source.type.scalar.bits
    return integers.resize(context.build, args[0], given, wanted, source.op == op.SEXT)


def _load_or_store(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    if source.args[0].type.space == BUFFER_FAT:
        return buffers.lower_pointer_access(context, source, args)
    if source.op == op.LOAD:
        return memory.lower_load(context, source, args)
    return memory.lower_store(context, source, args)


def _atomic(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    if source.args[0].type.space == BUFFER_FAT:
        return buffers.lower_pointer_atomic(context, source, args)
    return atomics.lower_atomic(context, source, args)


def _arithmetic_fence(context: Context, source: Value, args: list[Value]) -> Value:
    """Moves, which keep a product before the fence from fusing with a sum after it."""
    build = context.build
    return build.concat([context.machine("v_mov_b32", [dword]) for dword in build.dwords(args[0])])


def _pointer_mask(context: Context, source: Value, args: list[Value]) -> Value:
    """The bits beyond the mask's own width are kept."""
    build, bits, given = context.build, source.type.scalar.bits, source.args[1].type.scalar.bits
    inverse = integers.binary(build, op.XOR, given, args[1], -1)
    cleared = integers.resize(build, inverse, given, bits, False)
    mask = integers.binary(build, op.XOR, bits, cleared, -1)
    return integers.binary(build, op.AND, bits, args[0], mask)


def _is_constant(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    return [context.build.const(all(part.op == op.CONST for part in args[0]), 1)]


def _no_address(context: Context, source: Value, args: list[Value]) -> Value:
    """returnaddress and frameaddress may give null wherever the address cannot be found."""
    return integers.constant(context.build, 0, source.type.bits)


def _unknown_size(context: Context, source: Value, args: list[Value]) -> Value:
    """What objectsize says when it does not know: 0 as a lower bound, -1 as an upper one."""
    return integers.constant(context.build, 0 if args[1].imm else -1, source.type.bits)


_ELEMENTWISE_OPCODES: Final[list[tuple[ElementHandler, list[int]]]] = [
    (_integer_operation, [op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR]),
    (_shift, [op.SHL, op.LSHR, op.ASHR]),
    (division.lower_division, [op.UDIV, op.SDIV, op.UREM, op.SREM]),
    (float_division.lower_float_division, [op.FDIV]),
    (float_division.lower_rough_remainder, [op.FREM]),
    (_integer_comparison, [op.ICMP]),
    (_float_comparison, [op.FCMP]),
    (_resize, [op.TRUNC, op.ZEXT, op.SEXT, op.PTRTOINT, op.INTTOPTR]),
    (conversions.lower_float_cast, [op.FPTRUNC, op.FPEXT]),
    (conversions.lower_to_integer, [op.FPTOUI, op.FPTOSI]),
    (conversions.lower_to_float, [op.UITOFP, op.SITOFP]),
    (spaces.lower_space_cast, [op.ADDRSPACECAST]),
    (addresses.lower_address, [op.GEP]),
]

_WHOLE_OPCODES: Final[list[tuple[Handler, list[int]]]] = [
    (float_operations.lower_arithmetic, [op.FADD, op.FSUB, op.FMUL, op.FNEG]),
    (vectors.lower_select, [op.SELECT]),
    (vectors.lower_bit_cast, [op.BITCAST]),
    (vectors.lower_freeze, [op.FREEZE]),
    (vectors.lower_extract_element, [op.EXTRACTELEMENT]),
    (vectors.lower_insert_element, [op.INSERTELEMENT]),
    (vectors.lower_shuffle, [op.SHUFFLEVECTOR]),
    (vectors.lower_extract_value, [op.EXTRACTVALUE]),
    (vectors.lower_insert_value, [op.INSERTVALUE]),
    (memory.lower_alloca, [op.ALLOCA]),
    (_load_or_store, [op.LOAD, op.STORE]),
    (_atomic, [op.ATOMICRMW, op.CMPXCHG]),
    (memory.lower_fence, [op.FENCE]),
    (calls.lower_call, [op.CALL]),
    (calls.lower_assembly, [op.ASM]),
]

_ELEMENTWISE_INTRINSICS: Final[list[tuple[ElementHandler, str]]] = [
    (integer_intrinsics.lower_extremum, "smin smax umin umax"),
    (integer_intrinsics.lower_absolute, "abs"),
    (integer_intrinsics.lower_three_way, "scmp ucmp"),
    (integer_intrinsics.lower_funnel_shift, "fshl fshr"),
    (integer_intrinsics.lower_saturating, "sshl.sat ushl.sat"),
    (bit_counts.lower_zero_count, "ctlz cttz"),
    (bit_counts.lower_population, "ctpop"),
    (bit_counts.lower_reversal, "bitreverse bswap"),
    (rounding.lower_rounding, " ".join(rounding.WAYS)),
    (rounding.lower_copy_sign, "copysign"),
    (rounding.lower_class_test, "is.fpclass amdgcn.class"),
    (rounding.lower_ldexp, "ldexp amdgcn.ldexp"),
    (rounding.lower_extremum, "minimum maximum"),
    (float_division.lower_square_root, "sqrt"),
    (elementary.lower_elementary, "exp exp2 exp10 log log2 log10 pow sin cos"),
    (elementary.lower_integer_power, "powi"),
    (conversions.lower_directed_truncation, "fptrunc.round"),
    (conversions.lower_saturating, "fptosi.sat fptoui.sat"),
    (conversions.lower_rounded_integer, "lrint llrint lround llround"),
    (conversions.lower_from_half_bits, "convert.from.fp16"),
    (conversions.lower_to_half_bits, "convert.to.fp16"),
    (environment.lower_constrained, " ".join(environment.CONSTRAINED)),
    (_arithmetic_fence, "arithmetic.fence"),
    (_pointer_mask, "ptrmask"),
    (_no_address, "returnaddress frameaddress"),
    (_unknown_size, "objectsize"),
    (spaces.lower_space_cast, "amdgcn.addrspacecast.nonnull"),
    (spaces.lower_space_test, "amdgcn.is.shared amdgcn.is.private"),
    (arguments.lower_workitem_id, "amdgcn.workitem.id.x amdgcn.workitem.id.y amdgcn.workitem.id.z"),
    (arguments.lower_workgroup_id, "amdgcn.workgroup.id.x amdgcn.workgroup.id.y"),
    (arguments.lower_workgroup_id, "amdgcn.workgroup.id.z"),
    (arguments.lower_kernel_id, "amdgcn.lds.kernel.id"),
    (arguments.lower_wave_id, "amdgcn.wave.id"),
    (amdgpu.lower_product_24, "amdgcn.mul.i24 amdgcn.mul.u24"),
    (amdgpu.lower_frexp_exponent, "amdgcn.frexp.exp"),
    (amdgpu.lower_clamped_rsq, "amdgcn.rsq.clamp"),
    (amdgpu.lower_wave_size, "amdgcn.wavefrontsize"),
    (float_division.lower_fast_division, "amdgcn.fdiv.fast"),
    (buffers.lower_make_resource, "amdgcn.make.buffer.rsrc"),
    (cross_lane.lower_lane_count, "amdgcn.mbcnt.lo amdgcn.mbcnt.hi"),
    (cross_lane.lower_ballot, "amdgcn.ballot"),
    (amdgpu.lower_truth_table, "amdgcn.bitop3"),
    (cross_lane.lower_inverse_ballot, "amdgcn.inverse.ballot"),
    (cross_lane.lower_compared_ballot, "amdgcn.icmp amdgcn.fcmp"),
    (arguments.lower_pointer, " ".join(arguments.POINTERS)),
]

_WHOLE_INTRINSICS: Final[list[tuple[Handler, str]]] = [
    (float_operations.lower_arithmetic, " ".join(float_operations.INTRINSICS)),
    (saturated_bytes.lower_saturated_sum, "sadd.sat uadd.sat ssub.sat usub.sat"),
    (integer_intrinsics.lower_with_overflow, "sadd.with.overflow uadd.with.overflow"),
    (integer_intrinsics.lower_with_overflow, "ssub.with.overflow usub.with.overflow"),
    (integer_intrinsics.lower_with_overflow, "smul.with.overflow umul.with.overflow"),
    (rounding.lower_frexp, "frexp"),
    (rounding.lower_modf, "modf"),
    (elementary.lower_sine_and_cosine, "sincos"),
    (vectors.lower_reduction, " ".join([f"vector.reduce.{name}" for name in vectors.REDUCTIONS])),
    (vectors.lower_move, " ".join([f"vector.{name}" for name in vector_moves.SIGNATURES])),
    (vectors.lower_partial_sum, "vector.partial.reduce.add"),
    (vectors.lower_steps, "stepvector"),
    (statements.lower_register, "read_register read_volatile_register write_register"),
    (_is_constant, "is.constant"),
    (environment.lower_state, "get.rounding set.rounding get.fpmode get.fpenv set.fpenv"),
    (amdgpu.lower_counter, "readcyclecounter readsteadycounter"),
    (memory.lower_marker, "lifetime.start lifetime.end"),
    (amdgpu.lower_kept, "trap debugtrap amdgcn.endpgm stacksave stackrestore"),
]

# Named without "llvm.amdgcn.".
_AMDGPU_INTRINSICS: Final[list[tuple[Handler, str]]] = [
    (amdgpu.lower_plain, " ".join(amdgpu.PLAIN)),
    (amdgpu.lower_clamping, " ".join(amdgpu.CLAMPING)),
    (amdgpu.lower_command, " ".join(amdgpu.COMMANDS.keys() - {"s.sendmsg"})),
    (statements.lower_message, "s.sendmsg"),
    (amdgpu.lower_scalar, " ".join(amdgpu.SCALARS)),
    (statements.lower_wave_sync, "ds.gws.init ds.gws.barrier ds.gws.sema.br ds.gws.sema.v"),
    (statements.lower_wave_sync, "ds.gws.sema.p ds.gws.sema.release.all"),
    (amdgpu.lower_division_scale, "div.scale"),
    (small_floats.lower_from_float8, "cvt.f32.fp8 cvt.f32.bf8 cvt.pk.f32.fp8 cvt.pk.f32.bf8"),
    (small_floats.lower_to_float8, "cvt.pk.fp8.f32 cvt.pk.bf8.f32 cvt.sr.fp8.f32 cvt.sr.bf8.f32"),
    (small_floats.lower_from_float8, "cvt.f16.fp8 cvt.f16.bf8 cvt.f32.fp8.e5m3"),
    (small_floats.lower_to_float8, "cvt.sr.fp8.f16 cvt.sr.bf8.f16"),
    (small_floats.lower_to_float8, "cvt.pk.fp8.f32.e5m3 cvt.sr.fp8.f32.e5m3"),
    (small_floats.lower_from_shared_scale, " ".join(FROM_BLOCKS)),
    (small_floats.lower_many, " ".join(TO_BLOCKS + TO_BLOCKS_AT_RANDOM)),
    (small_floats.lower_from_scaled, small_floats.FROM_SCALED),
    (small_floats.lower_to_scaled, small_floats.TO_SCALED),
    (small_floats.lower_to_one_half, "cvt.scalef32.f16.fp8 cvt.scalef32.f16.bf8"),
    (small_floats.lower_many, small_floats.SIX_BITS),
    (amdgpu.lower_barrier, "s.barrier s.barrier.signal wave.barrier"),
    (amdgpu.lower_hint, "sched.barrier sched.group.barrier iglp.opt"),
    (cross_lane.lower_movement, "readfirstlane readlane writelane set.inactive wwm strict.wwm"),
    (cross_lane.lower_movement, "mov.dpp mov.dpp8 update.dpp permlane16 permlanex16 permlane64"),
    (cross_lane.lower_movement, "wqm strict.wqm permlane16.var permlanex16.var wave.shuffle"),
    (cross_lane.lower_movement, "permlane.bcast permlane.up permlane.down permlane.xor"),
    (cross_lane.lower_movement, "permlane.idx.gen"),
    (cross_lane.lower_permute, " ".join(cross_lane.PERMUTES)),
    (cross_lane.lower_swap, "permlane16.swap permlane32.swap"),
    (cross_lane.lower_soft_quads, "softwqm"),
    (buffers.lower_scalar_load, "s.buffer.load"),
    (buffers.lower_global_to_lds, "global.load.lds load.to.lds"),
    (buffers.lower_global_to_lds, "global.load.async.lds load.async.to.lds"),
    (buffers.lower_async_mark, "asyncmark wait.asyncmark"),
    (matrices.lower_transposing_read, "ds.read.tr4.b64 ds.read.tr8.b64 ds.read.tr16.b64"),
    (matrices.lower_transposing_read, "ds.read.tr6.b96 ds.load.tr6.b96"),
    (matrices.lower_transposing_read, "ds.load.tr4.b64 ds.load.tr8.b64 ds.load.tr16.b128"),
    (matrices.lower_transposing_load, "global.load.tr4.b64 global.load.tr6.b96"),
    (matrices.lower_transposing_load, "global.load.tr.b64 global.load.tr.b128"),
    (cross_lane.lower_append, "ds.append ds.consume"),
]


def _image(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    with IMPORTING:
        from wavesmith.passes.legalise.intrinsics.images import lower_image

    return lower_image(context, source, args)


# Intrinsics that come in families, by the first word after "llvm.amdgcn.".
_FAMILIES: Final[dict[str, Handler]] = {
    "raw": buffers.lower_access,
    "struct": buffers.lower_access,
    "image": _image,
    "mfma": matrices.lower_mfma,
    "smfmac": matrices.lower_mfma,
    "wmma": matrices.lower_wmma,
    "swmmac": matrices.lower_wmma,
}


def _full_names(names: str) -> list[str]:
    return ["llvm." + name.removeprefix("llvm.") for name in names.split()]


# By opcode, or by the name of an intrinsic.
ELEMENTWISE: Final[dict[int | str, ElementHandler]] = {
    **{code: lower for lower, codes in _ELEMENTWISE_OPCODES for code in codes},
    **{name: lower for lower, names in _ELEMENTWISE_INTRINSICS for name in _full_names(names)},
}
WHOLE: Final[dict[int | str, Handler]] = {
    **{code: lower for lower, codes in _WHOLE_OPCODES for code in codes},
    **{name: lower for lower, names in _WHOLE_INTRINSICS for name in _full_names(names)},
    **{f"llvm.amdgcn.{n}": lower for lower, names in _AMDGPU_INTRINSICS for n in names.split()},
}


def lower_by_family(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    lower = _FAMILIES.get(amdgpu.short_name(source).partition(".")[0])
    if lower is None:
        with IMPORTING:
            from wavesmith.passes.legalise.intrinsics.clusters import CLUSTERS
            from wavesmith.passes.legalise.intrinsics.graphics import GRAPHICS
            from wavesmith.passes.legalise.intrinsics.transfers import TRANSFERS

        name = amdgpu.short_name(source)
        lower = GRAPHICS.get(name) or TRANSFERS.get(name) or CLUSTERS.get(name)
    if lower is None:
        raise context.unsupported(f"intrinsic {source.symbol}")
    return lower(context, source, args)
