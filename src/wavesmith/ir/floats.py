"""Conversions between Python's floats and the bits of the IR's float types."""

import struct

from wavesmith.ir.types import BFLOAT, DOUBLE, FLOAT, QUAD, Type
from wavesmith.typed import Final

_FRACTION_BITS: Final = {"half": 10, "bfloat": 7, "float": 23, "double": 52, "fp128": 112}
_FORMATS: Final = {"half": "<e", "float": "<f", "double": "<d"}
_LEAST_QUAD_POWER: Final = -16382
_FAR_POWER: Final = 5000  # of ten; it is outside the range of fp128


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
    if type is QUAD:
        if exponent == 0x7FF:
            return sign | infinity(type) | fraction << (width - 52)
        return sign | _nearest_quad(*abs(to_number(DOUBLE, bits)).as_integer_ratio())
    if exponent == 0x7FF:
        payload = fraction >> (52 - width)
        return sign | infinity(type) | (payload if payload or not fraction else 1 << (width - 1))
    exponent += (1 << (type.bits - width - 2)) - 1 - 1023
    dropped = 52 - width + max(1 - exponent, 0)
    significand = fraction | 1 << 52
    rounded = (significand + (1 << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped
    # The leading one adds the last step of the exponent, as does a carry out of the rounding.
    return sign | min((max(exponent - 1, 0) << width) + rounded, infinity(type))


def from_decimal(type: Type, text: str) -> int:
    """A number with a point and perhaps an exponent, or `inf`. Raises ValueError if it is vast."""
    if type is not QUAD or text.endswith("inf"):
        return from_number(type, float(text))
    digits, _, exponent = text.lower().partition("e")
    power = int(exponent or "0") - len(digits.partition(".")[2])
    power = max(min(power, _FAR_POWER), -_FAR_POWER - len(digits))
    top = abs(int(digits.replace(".", ""))) * 10 ** max(power, 0)
    return text.startswith("-") << 127 | _nearest_quad(top, 10 ** max(-power, 0))


def _nearest_quad(top: int, bottom: int) -> int:
    if not top:
        return 0
    power, width = top.bit_length() - bottom.bit_length(), fraction_bits(QUAD)
    power -= top << max(-power, 0) < bottom << max(power, 0)
    power = max(power, _LEAST_QUAD_POWER)
    top, bottom = top << max(width - power, 0), bottom << max(power - width, 0)
    whole, rest = divmod(top, bottom)
    whole += 2 * rest + (whole & 1) > bottom
    return min((power - _LEAST_QUAD_POWER << width) + whole, infinity(QUAD))


def to_number(type: Type, bits: int) -> float:
    if type is BFLOAT:
        type, bits = FLOAT, bits << 16
    number: float = struct.unpack(_FORMATS[type.text], bits.to_bytes(type.size, "little"))[0]
    return number
