"""What is known of the bits of a legal value, worked out from its operands as it is made.

`Value.zeros` and `Value.sign_bits` are facts about the register. They never rest on a flag such as
`nsw`, so they stay true of a result that is poison, when a value is frozen, and when two
operations with different flags are numbered as one.

The tests prove these functions by running them on unknowns. Products are proved at a small width,
so their cases must work at any width.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones, signed, trailing_zeros
from wavesmith.ir.types import I1
from wavesmith.ir.values import Value


def width_of(value: Value) -> int:
    """1 for a boolean; otherwise the bits of the value's whole dwords."""
    return 1 if value.type is I1 else (value.type.bits + 31) & ~31


def possible(value: Value) -> int:
    """The bits that may be 1. As a number, this is also the most that the value can be."""
    return value.imm if value.op == op.CONST else ones(width_of(value)) ^ value.zeros


def leading_zeros(value: Value) -> int:
    return width_of(value) - possible(value).bit_length()


def is_non_negative(value: Value) -> bool:
    return value.zeros >> (width_of(value) - 1) != 0


def is_sum(value: Value, trust_flag: bool = True) -> bool:
    """Whether it is an ADD, or an OR that does the same."""
    if value.op == op.OR:
        disjoint = possible(value.args[0]) & possible(value.args[1]) == 0
        return disjoint or (trust_flag and value.flags & op.DISJOINT != 0)
    return value.op == op.ADD


def declare(value: Value, may_be_one: int, sign_bits: int = 1) -> Value:
    """Record facts about a value: the bits that may be 1, and how many top bits are equal."""
    value.zeros = ones(width_of(value)) & ~may_be_one
    value.sign_bits = max(max(sign_bits, 1), leading_zeros(value))
    return value


def infer(value: Value) -> None:
    """Set the facts of an integer operation or a phi."""
    opcode, args, width = value.op, value.args, width_of(value)
    if width == 1 or width > 64:
        return
    if opcode == op.SELECT:
        _merge(value, args[1:])
    elif opcode == op.PHI:
        _merge(value, args)
    elif len(args) == 1:
        _infer_unary(value, args[0])
    elif opcode == op.SHL or opcode == op.LSHR or opcode == op.ASHR:
        _infer_shift(value, args[0], args[1], width)
    elif opcode == op.CONCAT:
        _infer_pair(value, args[0], args[1])
    elif opcode == op.FSHR:
        if args[2].op == op.CONST:
            declare(value, (possible(args[0]) << 32 | possible(args[1])) >> (args[2].imm & 31))
    else:
        left, right = args[0], args[1]
        width = width_of(left)
        bits = _possible_binary(opcode, left, right, width)
        declare(value, bits, _sign_bits_binary(opcode, left.sign_bits, right.sign_bits, width))


def _merge(value: Value, choices: list[Value]) -> None:
    value.zeros = choices[0].zeros
    value.sign_bits = choices[0].sign_bits
    for choice in choices:
        value.zeros &= choice.zeros
        value.sign_bits = min(value.sign_bits, choice.sign_bits)


def _up_to(number: int) -> int:
    """The bits that any number from 0 to this one may have."""
    return ones(number.bit_length())


def _infer_unary(value: Value, arg: Value) -> None:
    opcode, imm = value.op, value.imm
    if opcode == op.EXTRACT:
        above = width_of(arg) - 32 * imm - 32
        if arg.zeros or arg.sign_bits > 1:
            declare(value, ~(arg.zeros >> (32 * imm)), min(arg.sign_bits - above, 32))
    elif opcode == op.SEXT_IN:
        declare(value, signed(possible(arg) & ones(imm), imm), 33 - imm)
    elif opcode == op.CTPOP:
        declare(value, _up_to(possible(arg).bit_count()))
    elif opcode == op.FFBH or opcode == op.FFBL:
        value.sign_bits = 27
    elif opcode == op.PREFER_SCALAR:
        _merge(value, value.args)


def _infer_shift(value: Value, arg: Value, count: Value, width: int) -> None:
    bits = possible(arg)
    most = possible(count) & (width - 1)
    is_exact = count.op == op.CONST
    if value.op == op.SHL:
        smeared = bits << most if is_exact else _up_to(bits << most) & -(bits & -bits)
        declare(value, smeared, arg.sign_bits - most)
    elif value.op == op.LSHR:
        declare(value, bits >> most if is_exact else _up_to(bits))
    elif is_exact:
        declare(value, signed(bits, width) >> most, min(arg.sign_bits + most, width))
    else:
        value.sign_bits = arg.sign_bits


def _infer_pair(value: Value, low: Value, high: Value) -> None:
    equal = high.sign_bits
    if high.op == op.ASHR and high.args[0] is low and high.args[1].op == op.CONST:
        equal += low.sign_bits if high.args[1].imm == 31 else 0
    declare(value, possible(high) << 32 | possible(low), equal)


def _possible_binary(opcode: int, left: Value, right: Value, width: int) -> int:
    first, second = possible(left), possible(right)
    if opcode == op.AND:
        return first & second
    if opcode == op.OR or opcode == op.XOR:
        return first | second
    if opcode == op.ADD:
        # Carries only grow with the operands, so the largest operands show every possible one.
        return first | second | (first + second)
    if opcode == op.SUB:
        either = first | second
        never_borrows = left.op == op.CONST and second <= first
        return (_up_to(first) if never_borrows else -1) & -(either & -either)
    if opcode == op.PACK:
        return first & 0xFFFF | second << 16
    if opcode == op.UMULHI:
        return _up_to(first * second >> width)
    if opcode == op.MUL or opcode == op.UMULWIDE or opcode == op.SMULWIDE:
        low = -1 << (trailing_zeros(first, width) + trailing_zeros(second, width))
        return low if opcode == op.SMULWIDE else low & _up_to(first * second)
    if opcode == op.UMIN:
        return (first | second) & _up_to(min(first, second))
    if opcode == op.SMAX and min(first, second) >> 31 == 0:
        return (first | second) & 0x7FFFFFFF
    if opcode == op.SMULHI:
        return -1 if first and second else 0
    return first | second


def _sign_bits_binary(opcode: int, left: int, right: int, width: int) -> int:
    if opcode == op.ADD or opcode == op.SUB:
        return min(left, right) - 1
    if opcode == op.MUL:
        return left + right - width - 1
    if opcode == op.SMULWIDE:
        return left + right - 1
    if opcode == op.SMULHI:
        return min(left + right - 1, width)
    if opcode == op.PACK or opcode == op.UMULHI or opcode == op.UMULWIDE:
        return 1
    return min(left, right)


def outcomes(left: Value, right: Value, is_signed: bool) -> int:
    """Which of LESS, EQUAL and GREATER a comparison of these two can come to."""
    if left is right:
        return op.EQUAL
    left_low, left_high = _lowest(left, is_signed), _highest(left, is_signed)
    right_low, right_high = _lowest(right, is_signed), _highest(right, is_signed)
    found = op.LESS if left_low < right_high else 0
    if left_high > right_low:
        found |= op.GREATER
    overlap = left_low <= right_high and right_low <= left_high
    if overlap and not (right.op == op.CONST and right.imm & left.zeros):
        found |= op.EQUAL
    return found


def _lowest(value: Value, is_signed: bool) -> int:
    if value.op == op.CONST:
        return signed(value.imm, width_of(value)) if is_signed else value.imm
    if not is_signed or is_non_negative(value):
        return 0
    return -1 << (width_of(value) - value.sign_bits)


def _highest(value: Value, is_signed: bool) -> int:
    if value.op == op.CONST:
        return _lowest(value, is_signed)
    if not is_signed:
        return possible(value)
    return possible(value) & ones(width_of(value) - value.sign_bits)
