"""The AMDGPU intrinsics that see other lanes. Data of any type moves a dword at a time."""

from wavesmith.abi.shaders import PIXEL
from wavesmith.analysis.affine import split_constant
from wavesmith.analysis.known_bits import declare, possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import FLOATING, I1, I32, LOCAL, VECTOR, integer, struct
from wavesmith.ir.values import Access, CallSite, Function, Value
from wavesmith.passes.legalise import calls, parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import floats
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.intrinsics.amdgpu import emit_for, short_name, whole_operands
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_MIXES: Final = op.CONVERGENT | op.DIVERGENT
_BROADCASTS: Final = op.CONVERGENT | op.UNIFORM
PERMUTES: Final = {
    "ds.permute": "ds_permute_b32",
    "ds.bpermute": "ds_bpermute_b32",
    "ds.bpermute.fi.b32": "ds_bpermute_fi_b32",
    "ds.swizzle": "ds_swizzle_b32",
}
# The operands that are moved, where they are not just the first.
_DATA_OPERANDS: Final = {
    "writelane": [0, 2],
    "set.inactive": [0, 1],
    "update.dpp": [0, 1],
    "permlane16": [0, 1],
    "permlanex16": [0, 1],
    "permlane16.var": [0, 1],
    "permlanex16.var": [0, 1],
}
# The operands that can be read from a lane that is off.
_FETCHED_OPERANDS: Final = {
    "llvm.amdgcn.readlane": 0,
    "llvm.amdgcn.permlane64": 0,
    "llvm.amdgcn.permlane16": 1,
    "llvm.amdgcn.permlanex16": 1,
    "llvm.amdgcn.permlane16.var": 1,
    "llvm.amdgcn.permlanex16.var": 1,
    "llvm.amdgcn.ds.bpermute.fi.b32": 1,
    **{f"llvm.amdgcn.permlane.{name}": 0 for name in ("bcast", "up", "down", "xor")},
}
# LLVM numbers its integer predicates from 32, in this order.
_NUMBERED_PREDICATES: Final = dict(enumerate(op.INTEGER_PREDICATES.values(), 32))
# Ranges of DPP controls, each with the feature that it needs.
_DPP_CONTROLS: Final = (
    (0x000, 0x0FF, Feature.DPP),
    (0x101, 0x10F, Feature.DPP),
    (0x111, 0x11F, Feature.DPP),
    (0x121, 0x12F, Feature.DPP),
    (0x130, 0x13C, Feature.DPP_WAVE_SHIFTS),
    (0x140, 0x141, Feature.DPP),
    (0x142, 0x143, Feature.DPP_WAVE_SHIFTS),
    (0x150, 0x15F, Feature.DPP_64_BIT | Feature.DPP8),
    (0x160, 0x16F, Feature.DPP8),
)


def read_from_other_lanes(function: Function) -> set[Value]:
    """The values that a later block may read from a lane which has been switched off since.

    Their dwords must be made where they are, as that lane will run nothing that makes them later.
    """
    found: set[Value] = set()
    for block in function.blocks:
        for value in block.body:
            position = _FETCHED_OPERANDS.get(value.symbol) if value.op == op.CALL else None
            if position is not None and not parts.is_aggregate(value.type):
                if value.args[position].block is not block:
                    found.add(value.args[position])
    return found


def lower_movement(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    build, type, name = context.build, source.type, short_name(source)
    if parts.is_aggregate(type):
        raise context.unsupported(f"{source.symbol} of {type.text}")
    carried = _DATA_OPERANDS.get(name, [0])
    data = {
        n: context.early_dwords.get(source.args[n]) or parts.to_dwords(build, type, args[n])
        for n in carried
    }
    moved = [
        _move(context, source, [data[n][at] if n in data else args[n][0] for n in range(len(args))])
        for at in range(type.dwords)
    ]
    return parts.from_dwords(build, type, moved)


def first_lane(context: Context, value: Value) -> Value:
    made = context.machine("v_readfirstlane_b32", [value], I32, None, _BROADCASTS)
    return declare(made, possible(value), value.sign_bits)


def _move(context: Context, source: Value, args: list[Value]) -> Value:
    name = short_name(source)
    if name == "readfirstlane" or name == "readlane":
        is_uniform = args[0].flags & op.UNIFORM and args[0].block is context.build.block
        if op.is_literal(args[0].op) or is_uniform:
            return args[0]
        if len(args) == 1:
            return first_lane(context, args[0])
        # No bits are known: another lane holds a value that was computed only if it was active.
        return context.machine("v_readlane_b32", args, I32, None, _BROADCASTS)
    if name == "writelane":
        return context.machine("v_writelane_b32", args, I32, None, _MIXES)
    if name == "permlane64":
        if context.target.wave_size == 32 and context.has("v_permlane64_b32"):
            return args[0]
        given = source.args[0]
        is_fixed = op.is_leaf(given.op) and (given.op != op.ARGUMENT or context.function.is_kernel)
        if is_fixed and not context.has("v_permlane64_b32"):
            return args[0]  # every lane has it, so no instruction is needed
        return context.machine("v_permlane64_b32", args, I32, None, _MIXES)
    if name == "wave.shuffle":
        if context.target.permute_lanes < context.target.wave_size:
            raise context.unsupported(f"{source.symbol} in wave64 on {context.target.name}")
        operands = [context.build.shl(args[1], 2), args[0]]
        return context.machine("ds_bpermute_b32", operands, I32, {"offset": 0}, _MIXES)
    if name.endswith(".var"):
        modifiers = {"op_sel": args[3].imm | args[4].imm << 1}
        name = f"v_{name.replace('.', '_')}_b32"
        return context.machine(name, [args[1], args[2], args[0]], I32, modifiers, _MIXES)
    if name == "permlane16" or name == "permlanex16":
        modifiers = {"op_sel": args[4].imm | args[5].imm << 1}
        return context.machine(f"v_{name}_b32", [*args[1:4], args[0]], I32, modifiers, _MIXES)
    if name.startswith("permlane."):
        return context.machine(f"v_{name.replace('.', '_')}_b32", args, I32, None, _MIXES)
    if "dpp" in name:
        return _data_parallel_move(context, name, args)
    made = calls.copy_call(context, source, I32, args)
    made.flags |= op.DIVERGENT if name == "set.inactive" else 0
    return made


def _data_parallel_move(context: Context, name: str, args: list[Value]) -> Value:
    if name != "update.dpp":
        args = [args[0], *args]
    control = args[2].imm
    if name == "mov.dpp8":
        modifiers = {"dpp8": control & ones(24)}
        is_valid = context.target.has(Feature.DPP8)
    else:
        modifiers = {
            "dpp_ctrl": control,
            "row_mask": args[3].imm & 15,
            "bank_mask": args[4].imm & 15,
            "bound_ctrl": args[5].imm,
        }
        is_valid = any(
            first <= control <= last and context.target.has(feature)
            for first, last, feature in _DPP_CONTROLS
        )
    if not is_valid:
        raise context.unsupported(f"DPP control {control:#x} on {context.target.name}")
    return context.machine("v_mov_b32", [args[1], args[0]], I32, modifiers, _MIXES)


def lower_permute(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    name, operands = PERMUTES[short_name(source)], whole_operands(context, source, args)
    offset = operands.pop().imm & 0xFFFF if name == "ds_swizzle_b32" else 0
    return emit_for(context, source, name, operands, {"offset": offset}, _MIXES)


def lower_swap(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """permlane16.swap and permlane32.swap, which exchange rows between two values."""
    name = "v_" + short_name(source).replace(".", "_") + "_b32"
    instruction = context.target.instruction(name)
    if instruction is None or source.type is not struct([I32, I32]):
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")
    modifiers = {"fi": args[2][0].imm, "bound_ctrl": args[3][0].imm}
    made = context.machine(name, [args[0][0], args[1][0]], source.type, modifiers, _MIXES)
    return [context.result(made, 0), context.result(made, 1)]


def lower_lane_count(context: Context, source: Value, args: list[Value]) -> Value:
    """mbcnt: a sum of at most 32 mask bits, and a base."""
    is_high = source.symbol.endswith("hi")
    if is_high and context.target.wave_size == 32:
        return args[1]
    name = "v_mbcnt_hi_u32_b32" if is_high else "v_mbcnt_lo_u32_b32"
    made = context.machine(name, args, I32, None, op.DIVERGENT)
    most = possible(args[1]) + (31 if is_high or context.target.wave_size == 32 else 32)
    if is_high and args[1].symbol == "v_mbcnt_lo_u32_b32":
        most = possible(args[1].args[1]) + 63
    return declare(made, ones(most.bit_length()))


def ballot(context: Context, condition: Value, bits: int) -> Value:
    if condition.op == op.CONST and condition.imm == 0:
        return integers.constant(context.build, 0, bits)
    wave = context.target.wave_size
    made = context.build.append(Value(op.CALL, integer(wave), [condition]))
    made.symbol, made.flags, made.site = "llvm.amdgcn.ballot", _BROADCASTS, CallSite()
    return integers.resize(context.build, made, wave, bits, False)


def lower_ballot(context: Context, source: Value, args: list[Value]) -> Value:
    return ballot(context, args[0], source.type.scalar.bits)


def lower_inverse_ballot(context: Context, source: Value, args: list[Value]) -> Value:
    bits = source.args[0].type.scalar.bits
    mask = integers.resize(context.build, args[0], bits, context.target.wave_size, False)
    return lanes_of(context, mask)


def lanes_of(context: Context, mask: Value) -> Value:
    made = context.build.append(Value(op.CALL, I1, [mask]))
    made.symbol, made.flags, made.site = "llvm.amdgcn.inverse.ballot", _MIXES, CallSite()
    return made


def lower_compared_ballot(context: Context, source: Value, args: list[Value]) -> Value:
    """amdgcn.icmp and amdgcn.fcmp. A number that is no predicate gives poison."""
    type, number, bits = source.args[0].type, args[2].imm, source.type.scalar.bits
    if type.kind == VECTOR or parts.is_aggregate(type):
        raise context.unsupported(f"{source.symbol} of {type.text}")
    holds = context.build.const(0, 1)
    if type.kind == FLOATING and number < 16:
        holds = floats.compare(context, number, type, args[0], args[1])
    elif type.kind != FLOATING and number in _NUMBERED_PREDICATES:
        predicate = _NUMBERED_PREDICATES[number]
        holds = integers.compare(context.build, predicate, type.bits, args[0], args[1])
    return ballot(context, holds, bits)


def lower_soft_quads(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """softwqm asks for nothing unless something else in a pixel shader wants whole quads."""
    is_pixel = context.function.convention == PIXEL
    return lower_movement(context, source, args) if is_pixel else args[0]


def lower_append(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """ds.append and ds.consume add or take the number of active lanes at the address in m0."""
    if source.args[0].type.space != LOCAL:
        raise context.unsupported(f"{source.symbol} of {source.args[0].type.text}")
    base, offset = split_constant(args[0][0])
    if not 0 <= offset < 1 << 16 or context.target.has(Feature.LDS_OFFSET_BUG):
        base, offset = args[0][0], 0
    name, flags = short_name(source).replace(".", "_"), source.flags | op.UNIFORM
    return [context.machine(name, [base], I32, {"offset": offset}, flags, Access(LOCAL, 32, 4))]
