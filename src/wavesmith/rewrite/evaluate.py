"""What the integer operations of legal form give for constant operands.

Numbers are unsigned bit patterns, and `width` is that of the operands.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones, signed, trailing_zeros


def unary(opcode: int, number: int, imm: int) -> int:
    """The result of an operation on one dword, before it is cut to 32 bits."""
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
    """The result, before it is cut to its own width."""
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
    if opcode == op.MUL or opcode == op.UMULWIDE:
        return left * right
    if opcode == op.UMULHI:
        return left * right >> width
    if opcode == op.UMIN:
        return min(left, right)
    if opcode == op.UMAX:
        return max(left, right)
    if opcode == op.PACK:
        return left & 0xFFFF | right << 16
    return _signed_binary(opcode, signed(left, width), signed(right, width), width)


def _signed_binary(opcode: int, left: int, right: int, width: int) -> int:
    if opcode == op.SMIN:
        return min(left, right)
    if opcode == op.SMAX:
        return max(left, right)
    if opcode == op.SMULHI:
        return left * right >> width
    assert opcode == op.SMULWIDE
    return left * right
