"""What bits a number in assembly text stands for, which depends on the operand that it fills."""

import struct

from wavesmith.errors import Error
from wavesmith.target.operands import Immediates, Kind, OperandType, ValueType
from wavesmith.target.processors import Target
from wavesmith.typed import Final

# By width: the struct format of the float, and the smallest normal value.
_FLOAT_FORMATS: Final = {16: ("<e", 2.0**-14), 32: ("<f", 2.0**-126)}
_DWORD: Final = OperandType(Kind.REGISTER, ValueType("b32"), 0, Immediates.LITERAL, False)
_INV_2PI_F32: Final = 0x3E22F983


def integer_bits(value: int, operand: OperandType) -> int:
    """An integer must fit the operand, as a signed or as an unsigned number."""
    width = operand.constant_bits
    if not -(1 << width - 1) <= value < 1 << width:
        raise Error(f"the constant does not fit in {width} bits")
    is_whole_dword = _is_short_integer(operand) or operand.immediates == Immediates.ONLY_LITERAL
    return value & (1 << max(32 * is_whole_dword, width)) - 1


def _is_short_integer(operand: OperandType) -> bool:
    """Such an operand is given a 32-bit constant, of which the instruction uses the low half."""
    return operand.constant_bits == 16 and not operand.is_float


def written_inline_code(bits: int, operand: OperandType, target: Target) -> int:
    """The inline constant that an assembler picks for these bits, or NO_CODE."""
    return target.inline_code(bits, _DWORD if _is_short_integer(operand) else operand)


def float_bits(value: float, operand: OperandType) -> int:
    """A float is rounded to the operand's precision; integer operands take it as an f32 or f64."""
    if operand.bits == 64:
        return int(struct.unpack("<Q", struct.pack("<d", value))[0])
    if operand.value.is_bfloat:
        single = _rounded(value, 32)
        if single == _INV_2PI_F32:  # the hardware's constant is cut short, not rounded
            return single >> 16
        return single + 0x7FFF + (single >> 16 & 1) >> 16
    return _rounded(value, 16 if operand.bits == 16 and operand.is_float else 32)


def _rounded(value: float, width: int) -> int:
    as_float, smallest_normal = _FLOAT_FORMATS[width]
    try:
        packed = struct.pack(as_float, value)
    except OverflowError:
        raise Error(f"the constant is too large for a {width}-bit float") from None
    rounded: float = struct.unpack(as_float, packed)[0]
    if rounded != value and abs(rounded) < smallest_normal:
        raise Error(f"the constant is too small for a {width}-bit float")
    return int.from_bytes(packed, "little")
