"""Operand types: a register class, plus the immediates that may stand in for a register.

This module also knows which bit patterns are inline constants. That depends on the operand's
width and on whether it is a float.
"""

from wavesmith.target.classes import RegisterClass, class_of_banks
from wavesmith.target.registers import HALF, INV_2PI, NO_CODE, ZERO, Bank
from wavesmith.typed import Final, final


@final
class Kind:
    """What a slot's number in `Inst.operands` means."""

    REGISTER: Final = 0  # a register, an inline constant or LITERAL
    MEMORY: Final = 1  # the same, and it is part of an address
    IMMEDIATE: Final = 2  # from here on, the slot holds the field's value
    PC_RELATIVE: Final = 3  # dwords from the next instruction, signed
    # The target's own kinds of immediate differ only in how they are written.
    HEX: Final = 4
    SIGNED_HEX: Final = 5
    HWREG: Final = 6
    WAITCNT: Final = 7
    DEPCTR: Final = 8
    DELAY: Final = 9
    SENDMSG: Final = 10
    GPR_INDEX: Final = 11
    ENDPGM: Final = 12
    VERSION: Final = 13
    TARGET: Final = 14  # of an export
    ATTRIBUTE: Final = 15  # four times its number, plus the channel
    PARAMETER: Final = 16  # of an attribute: p10, p20 or p0


@final
class Immediates:
    """Which constants a register operand takes, as bits."""

    NONE: Final = 0
    INLINE: Final = 1
    ONLY_LITERAL: Final = 2  # the K of v_fmaak_f32
    LITERAL: Final = 3  # an inline constant or a literal


@final
class ValueType:
    """What an operand holds, such as `f32`, `i64`, `2xf16` or `16xf32`."""

    def __init__(self, name: str) -> None:
        count, _, element = name.removesuffix("_splat").rpartition("x")
        letters = element.rstrip("0123456789")
        self.name = name
        self.bits = int(element[len(letters) :])  # of one element
        self.count = int(count or "1")
        self.is_float = letters in ("f", "bf")
        self.is_bfloat = letters == "bf"
        self.is_signed = letters == "i"
        self.is_splat = name.endswith("_splat")  # an inline float fills both halves
        self.dwords = (self.bits * self.count + 31) // 32


@final
class OperandType:
    """What may fill a slot. `banks`, `dwords` and `alignment` make up its register class."""

    def __init__(self, kind: int, value: ValueType, banks: int, immediates: int, aligned: bool):
        self.kind = kind
        self.value = value
        self.banks = banks
        self.immediates = immediates
        self.dwords = value.dwords
        self.bits = value.bits
        self.is_float = value.is_float
        self.packed = value.count > 1
        # Of VGPR and AGPR tuples. Scalar tuples always follow `scalar_alignment`.
        self.alignment = 2 if aligned and banks & Bank.VECTOR and value.dwords > 1 else 1
        self.is_register = kind <= Kind.MEMORY
        self.float_patterns = _float_patterns(value)
        # A constant fills one element, except that a pair of 16-bit elements takes a dword.
        self.constant_bits = 16 if value.bits == 16 and value.count == 1 else max(32, value.bits)
        if self.constant_bits > 64:
            self.constant_bits = 32

    @property
    def register_class(self) -> RegisterClass | None:
        return class_of_banks(self.banks, self.dwords, self.alignment)


# 0.5, -0.5, 1, -1, 2, -2, 4, -4 and 1/(2 pi), in the order of their codes.
def _inline_floats(half: int, exponent_step: int, sign: int, inverse_2pi: int) -> list[int]:
    magnitudes = [half + step * exponent_step for step in range(4)]
    return [bits | negative for bits in magnitudes for negative in (0, sign)] + [inverse_2pi]


_F16: Final = _inline_floats(0x3800, 1 << 10, 1 << 15, 0x3118)
_BF16: Final = _inline_floats(0x3F00, 1 << 7, 1 << 15, 0x3E22)
_F32: Final = _inline_floats(0x3F000000, 1 << 23, 1 << 31, 0x3E22F983)
_F64: Final = _inline_floats(0x3FE << 52, 1 << 52, 1 << 63, 0x3FC45F306DC9C882)


def _float_patterns(value: ValueType) -> list[int]:
    if value.bits == 64:
        return _F64
    if value.is_splat:
        return [bits << 16 | bits for bits in _F16]
    if value.bits == 16 and value.is_float:
        return _BF16 if value.is_bfloat else _F16
    return _F32


def inline_code(bits: int, operand: OperandType, has_inv_2pi: bool) -> int:
    """The inline constant that gives `bits` (signed or not) in `operand`, or NO_CODE."""
    size = 1 << operand.constant_bits
    bits &= size - 1
    if bits <= 64:
        return ZERO + bits
    if size - bits <= 16:
        return ZERO + 64 + size - bits
    patterns = operand.float_patterns
    for index in range(9 if has_inv_2pi else 8):
        if patterns[index] == bits:
            return HALF + index
    return NO_CODE


def inline_value(code: int, operand: OperandType) -> int:
    """The unsigned bits, `operand.constant_bits` of them, that an inline constant stands for."""
    mask = (1 << operand.constant_bits) - 1
    if HALF <= code <= INV_2PI:
        return operand.float_patterns[code - HALF] & mask
    return (code - ZERO if code <= ZERO + 64 else ZERO + 64 - code) & mask


def literal_for(bits: int, operand: OperandType) -> int:
    """The 32-bit literal that gives `bits` in `operand`, or NO_CODE.

    A double takes its literal as the high half. Instructions differ in how they extend a literal
    to a 64-bit integer, so only values that both ways give are offered.
    """
    bits &= (1 << operand.constant_bits) - 1
    if operand.constant_bits < 64:
        return bits
    if operand.is_float:
        return NO_CODE if bits & 0xFFFFFFFF else bits >> 32
    return bits if bits < 1 << 31 else NO_CODE


def literal_value(literal: int, operand: OperandType) -> int:
    """The unsigned bits that a 32-bit literal stands for in `operand`."""
    if operand.constant_bits < 64:
        return literal & (1 << operand.constant_bits) - 1
    if operand.is_float:
        return literal << 32
    if operand.value.is_signed and literal >> 31:
        return literal | 0xFFFFFFFF << 32
    return literal
