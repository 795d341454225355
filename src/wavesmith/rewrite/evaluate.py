"""The constant folder: what integer operations give, in either form and at any width.

Numbers are unsigned bit patterns, and `width` is that of the first operand. A result has yet to be
cut to its own width.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones, signed, trailing_zeros
from wavesmith.ir.types import INTEGER
from wavesmith.ir.values import Value, constant


def evaluate(value: Value, left: Value, right: Value) -> Value | None:
    """An integer operation of source form on these constants, which are one for a cast.

    None for any other operation, and where the result is undefined.
    """
    opcode, width = value.op, left.type.bits
    if value.type.kind != INTEGER or left.type.kind != INTEGER:
        return None
    if op.is_integer_cast(opcode):
        return constant(value.type, signed(left.imm, width) if opcode == op.SEXT else left.imm)
    if opcode == op.ICMP:
        return constant(value.type, int(compare(value.imm, left.imm, right.imm, width)))
    if not op.is_integer_binary(opcode):
        return None
    if right.imm >= width if op.is_shift(opcode) else op.is_division(opcode) and not right.imm:
        return None
    return constant(value.type, binary(opcode, left.imm, right.imm, width))


def compare(predicate: int, left: int, right: int, width: int) -> bool:
    if predicate & op.SIGNED:
        left, right = signed(left, width), signed(right, width)
    return predicate & (op.EQUAL if left == right else op.LESS if left < right else op.GREATER) != 0


def funnel(high: int, low: int, count: int) -> int:
    return (high << 32 | low) >> (count & 31)


def unary(opcode: int, number: int, imm: int) -> int:
    """An operation on one dword."""
    if opcode == op.SEXT_IN:
        return signed(number & ones(imm), imm)
    if opcode == op.CTPOP:
        return number.bit_count()
    if opcode == op.FFBH:
        return 32 - number.bit_length() if number else -1
    if opcode == op.FFBL:
        return trailing_zeros(number, -1)
    assert opcode == op.BITREVERSE
    return int(format(number, "032b")[::-1], 2)


def binary(opcode: int, left: int, right: int, width: int) -> int:
    """A shift's count is taken modulo the width. A divisor must not be 0."""
    if opcode == op.ADD:
        return left + right
    if opcode == op.SUB:
        return left - right
    if opcode == op.AND:
        return left & right
    if opcode == op.OR:
        return left | right
    if opcode == op.XOR:
        return left ^ right
    if opcode == op.SHL:
        return left << (right % width)
    if opcode == op.LSHR:
        return left >> (right % width)
    if opcode == op.ASHR:
        return signed(left, width) >> (right % width)
    if opcode == op.PACK:
        return left & 0xFFFF | right << 16
    if opcode in (op.SMULWIDE, op.SMULHI, op.SMIN, op.SMAX, op.SDIV, op.SREM):
        left, right = signed(left, width), signed(right, width)
    if opcode in (op.MUL, op.UMULWIDE, op.SMULWIDE):
        return left * right
    if opcode in (op.UMULHI, op.SMULHI):
        return left * right >> width
    if opcode in (op.UMIN, op.SMIN):
        return min(left, right)
    if opcode in (op.UMAX, op.SMAX):
        return max(left, right)
    assert op.is_division(opcode)
    quotient = abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)
    return quotient if opcode in (op.UDIV, op.SDIV) else left - quotient * right
