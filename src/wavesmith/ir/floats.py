"""Conversions between Python's floats and the bits of half, bfloat, float and double."""

import struct
from typing import Final

from wavesmith.ir.types import BFLOAT, DOUBLE, FLOAT, Type

_FRACTION_BITS: Final = {"half": 10, "bfloat": 7, "float": 23, "double": 52}
_FORMATS: Final = {"half": "<e", "float": "<f", "double": "<d"}


def fraction_bits(type: Type) -> int:
    return _FRACTION_BITS[type.text]


def infinity(type: Type) -> int:
    return (1 << (type.bits - 1)) - (1 << fraction_bits(type))


def from_number(type: Type, number: float) -> int:
    """The nearest value of the type, ties to even."""
    return from_double(type, int.from_bytes(struct.pack("<d", number), "little"))


def from_double(type: Type, bits: int) -> int:
    """Round the bits of a double to the type. A NaN keeps the top of its payload."""
    if type is DOUBLE:
        return bits
    width = fraction_bits(type)
    sign = bits >> 63 << (type.bits - 1)
    exponent = bits >> 52 & 0x7FF
    fraction = bits & ((1 << 52) - 1)
    if exponent == 0x7FF:
        payload = fraction >> (52 - width)
        return sign | infinity(type) | (payload if payload or not fraction else 1 << (width - 1))
    exponent += (1 << (type.bits - width - 2)) - 1 - 1023
    dropped = 52 - width + max(1 - exponent, 0)
    significand = fraction | 1 << 52
    rounded = (significand + (1 << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped
    # The leading one adds the last step of the exponent, as does a carry out of the rounding.
    return sign | min((max(exponent - 1, 0) << width) + rounded, infinity(type))


def to_number(type: Type, bits: int) -> float:
    if type is BFLOAT:
        type, bits = FLOAT, bits << 16
    number: float = struct.unpack(_FORMATS[type.text], bits.to_bytes(type.size, "little"))[0]
    return number
