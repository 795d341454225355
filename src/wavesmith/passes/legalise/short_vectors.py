"""Operations on vectors of 16-bit integers, two elements at a time.

That pays where the operands are in pairs already, and nothing takes the result apart again.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.rewrite.builder import is_upper_half
from wavesmith.target.features import Feature
from wavesmith.typed import Final

# By opcode, or by the name of an intrinsic.
_INSTRUCTIONS: Final[dict[int | str, str]] = {
    op.ADD: "v_pk_add_u16",
    op.SUB: "v_pk_sub_u16",
    op.MUL: "v_pk_mul_lo_u16",
    op.SHL: "v_pk_lshlrev_b16",
    op.LSHR: "v_pk_lshrrev_b16",
    op.ASHR: "v_pk_ashrrev_i16",
    "llvm.smin": "v_pk_min_i16",
    "llvm.smax": "v_pk_max_i16",
    "llvm.umin": "v_pk_min_u16",
    "llvm.umax": "v_pk_max_u16",
    "llvm.sadd.sat": "v_pk_add_i16",
    "llvm.ssub.sat": "v_pk_sub_i16",
    "llvm.uadd.sat": "v_pk_add_u16",
    "llvm.usub.sat": "v_pk_sub_u16",
}
_BITWISE: Final = (op.AND, op.OR, op.XOR)


def lower_in_pairs(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The parts of a result that is a vector of `i16`; or none, to have it lowered by elements."""
    build, type = context.build, source.type
    name = _INSTRUCTIONS.get(source.symbol if source.op == op.CALL else source.op, "")
    if source.op not in _BITWISE and not (name and context.target.has(Feature.PACKED_MATH)):
        return []
    if type.count & 1 or source in context.survey.taken_apart or not all(map(_is_paired, args)):
        return []
    if all(op.is_literal(part.op) for arg in args for part in arg):
        return []
    modifiers = {"clamp": 1} if source.symbol.endswith(".sat") else None
    made: list[Value] = []
    lefts, rights = [parts.to_dwords(build, type, arg) for arg in args]
    for left, right in zip(lefts, rights, strict=True):
        if not name:
            made.append(build.binary(source.op, left, right))
        else:
            operands = [right, left] if op.is_shift(source.op) else [left, right]
            made.append(context.machine(name, operands, modifiers=modifiers))
    return parts.from_dwords(build, type, made)


def _is_paired(elements: list[Value]) -> bool:
    """Whether each two are one dword, or one operand of a packed instruction, at no cost."""
    for index in range(0, len(elements), 2):
        low, high = elements[index], elements[index + 1]
        is_dword = is_upper_half(high) and high.args[0] is low
        if not (is_dword or low is high or (op.is_literal(low.op) and op.is_literal(high.op))):
            return False
    return True
