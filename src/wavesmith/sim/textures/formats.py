"""Texels to and from channels. A channel is a float64, which holds any integer of 32 bits too."""

from functools import cache

import numpy as np

from wavesmith.sim.semantics.rounding import half_toward_zero
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.texels import DATA_FORMATS, NUMBER_FORMATS, image_formats

IDENTITY = (
    4 | 5 << 3 | 6 << 6 | 7 << 9
)  # selects: 0 and 1 are themselves, and 4 is the first channel
_FLOAT_WIDTHS = (10, 11, 16, 32)


class NotEmulated(Exception):
    """A descriptor asks for what the texture unit here does not do."""


class Format:
    def __init__(self, data: int, number: int) -> None:
        self.pair = data, number
        self.widths = [int(width) for width in reversed(DATA_FORMATS[data].split("_"))]
        self.size = sum(self.widths) // 8
        self.number = NUMBER_FORMATS[number]
        self.is_integer = self.number.endswith("INT")
        self.is_signed = self.number in ("SNORM", "SSCALED", "SINT")
        self.is_whole = self.widths[0] == 32  # its channels are a register's bits as they are

    def fields(self, texels: Array) -> list[Array]:
        """The bits of each channel, from a row of bytes for each texel."""
        if len(set(self.widths)) == 1 and self.widths[0] >= 8:
            columns = np.ascontiguousarray(texels).view(f"u{self.widths[0] // 8}")
            return list(columns.T.astype(np.uint32))
        whole = np.ascontiguousarray(texels).view(f"u{self.size}")[:, 0].astype(np.uint32)
        starts = np.cumsum([0, *self.widths]).tolist()
        return [whole >> starts[n] & (1 << width) - 1 for n, width in enumerate(self.widths)]

    def decode(self, texels: Array) -> Array:
        """By texel and channel. Those that it lacks are 0, and alpha is 1."""
        channels = np.tile([0.0, 0.0, 0.0, 1.0], (len(texels), 1))
        for index, bits in enumerate(self.fields(texels)):
            channels[:, index] = self._decode(bits, self.widths[index], index)
        return channels

    def _decode(self, bits: Array, width: int, index: int) -> Array:
        if self.number == "FLOAT":
            halves = (bits << (15 - width) % 16 * (width < 16)).astype(np.uint16)
            return bits.view(np.float32) if width == 32 else halves.view(np.float16)
        numbers = (bits << 32 - width).view(np.int32) >> 32 - width if self.is_signed else bits
        if self.number not in ("UNORM", "SNORM", "SRGB"):
            return numbers
        scaled: Array = np.maximum(numbers / ((1 << width - self.is_signed) - 1), -1)
        if self.number == "SRGB" and index < 3:
            return np.where(scaled <= 0.04045, scaled / 12.92, ((scaled + 0.055) / 1.055) ** 2.4)
        return scaled

    def encode(self, bits: Array) -> Array:
        """A row of bytes for each row of four dwords."""
        fields = [self._encode(bits[:, n], width, n) for n, width in enumerate(self.widths)]
        if len(set(self.widths)) == 1 and self.widths[0] >= 8:
            return np.stack(fields, axis=1).astype(f"u{self.widths[0] // 8}").view(np.uint8)
        whole = np.zeros(len(bits), np.int64)
        for field, width in zip(reversed(fields), reversed(self.widths), strict=True):
            whole = whole << width | field.astype(np.int64) & (1 << width) - 1
        return whole.astype(f"u{self.size}")[:, None].view(np.uint8)

    def _encode(self, bits: Array, width: int, index: int) -> Array:
        if width == 32:
            return bits
        most = (1 << width - self.is_signed) - 1
        numbers = self.numbers(bits)
        if self.number == "FLOAT":
            halves = (numbers if width == 16 else np.maximum(numbers, 0)).astype(np.float16)
            return halves.view(np.uint16) if width == 16 else halves.view(np.uint16) >> 15 - width
        numbers, least = np.nan_to_num(numbers), -(most + 1) * self.is_signed
        if self.number == "SRGB" and index < 3:
            steep = 1.055 * numbers.clip(0, 1) ** (1 / 2.4) - 0.055
            numbers = np.where(numbers <= 0.0031308, numbers * 12.92, steep)
        if self.number in ("UNORM", "SNORM", "SRGB"):
            numbers, least = np.rint(numbers.clip(-1, 1) * most), -most * self.is_signed
        clipped: Array = numbers.clip(least, most).astype(np.int64)
        return clipped

    def numbers(self, bits: Array) -> Array:
        """What the dwords of registers stand for."""
        dtype = (np.int32 if self.is_signed else np.uint32) if self.is_integer else np.float32
        return np.ascontiguousarray(bits).view(dtype).astype(np.float64)

    def bits(self, channels: Array) -> Array:
        if self.is_integer:
            return np.nan_to_num(channels).astype(np.int64).astype(np.uint32)
        return channels.astype(np.float32).view(np.uint32)

    def load(self, texels: Array, selects: int) -> Array:
        """Four dwords for each texel. A NaN of 32 bits keeps them all."""
        bits = self.bits(self.decode(texels))
        if self.is_whole:
            bits[:, : len(self.widths)] = np.stack(self.fields(texels), axis=1)
        return selected(bits, selects, self.bits(np.ones(1))[0])

    def narrowed(self, bits: Array) -> Array:
        """For d16. Only a float of 32 bits is rounded towards zero."""
        if self.is_integer:
            return bits & 0xFFFF
        floats = np.ascontiguousarray(bits).view(np.float32)
        halves = half_toward_zero(floats) if self.is_whole else floats.astype(np.float16)
        return halves.view(np.uint16).astype(np.uint32)

    def widened(self, bits: Array) -> Array:
        halves = bits.astype(np.uint16)
        if self.is_integer:
            return (halves.view(np.int16) if self.is_signed else halves).astype(np.uint32)
        return halves.view(np.float16).astype(np.float32).view(np.uint32)


def selected(channels: Array, selects: int, one: object = 1) -> Array:
    """Each result is the channel, the 0 or the 1 that three bits of `selects` name."""
    table = np.concatenate([np.zeros_like(channels), channels], axis=1)
    table[:, 1] = one
    return table[:, [selects >> 3 * n & 7 for n in range(4)]]


def unselected(given: Array, selects: int) -> Array:
    """For a store: each channel is the first of the four that would be read from it."""
    channels = np.zeros_like(given)
    for position in reversed(range(4)):
        if (select := selects >> 3 * position & 7) >= 4:
            channels[:, select - 4] = given[:, position]
    return channels


def completed(data: list[Array], mask: int, target: Target) -> Array:
    """Four columns for a store, from one for each bit of the mask."""
    filler = data[0] if target.has(Feature.STORES_REPEAT_CHANNEL) else np.zeros_like(data[0])
    given = iter(data)
    return np.stack([next(given) if mask >> n & 1 else filler for n in range(4)], axis=1)


@cache
def format_of(data: int, number: int) -> Format | None:
    """None for a descriptor that is bound to nothing."""
    if not data:
        return None
    names = DATA_FORMATS[data : data + 1] + NUMBER_FORMATS[number : number + 1]
    if len(names) == 2 and all(name and "RESERVED" not in name for name in names):
        found = Format(data, number)
        is_exact = found.number in ("UINT", "SINT", "FLOAT") or not found.is_whole
        if is_exact and (found.number != "FLOAT" or set(found.widths) <= set(_FLOAT_WIDTHS)):
            return found
    raise NotEmulated(f"data format {data} with number format {number}")


def numbered_format(number: int, target: Target) -> Format | None:
    """From the field of a typed buffer instruction, or from GFX10 that of any descriptor."""
    if not target.has(Feature.UNIFIED_FORMATS):
        return format_of(number & 15, number >> 4)
    if number not in image_formats(target):
        raise NotEmulated(f"format {number}")
    return format_of(*image_formats(target)[number])


def buffer_format(last_dword: int, target: Target) -> Format | None:
    if not target.has(Feature.UNIFIED_FORMATS):
        return format_of(last_dword >> 15 & 15, last_dword >> 12 & 7)
    mask = 63 if target.has(Feature.FEWER_PACKED_FORMATS) else 127
    return numbered_format(last_dword >> 12 & mask, target)


def format_number(format: Format, target: Target) -> int:
    return next(number for number, pair in image_formats(target).items() if pair == format.pair)
