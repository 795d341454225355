"""The formats of texels and of buffer elements, and how each generation numbers them.

A format is a data format, which names the widths of its channels from the highest bits down, and
a number format. Up to GFX9 they have a field each. From GFX10 one field numbers the pairs.
"""

from wavesmith.lazy import cache
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

NUMBER_FORMATS: Final = [
    "UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT", "", "SRGB",
]  # fmt: skip
# Each data format, with the indices of the number formats that it pairs with on GFX10 and GFX11.
_PAIRS: Final = [
    ("INVALID", "", ""),
    ("8", "012345", "012345"),
    ("16", "0123457", "0123457"),
    ("8_8", "012345", "012345"),
    ("32", "457", "457"),
    ("16_16", "0123457", "0123457"),
    ("10_11_11", "0123457", "7"),
    ("11_11_10", "0123457", "7"),
    ("10_10_10_2", "012345", "0145"),
    ("2_10_10_10", "012345", "012345"),
    ("8_8_8_8", "012345", "012345"),
    ("32_32", "457", "457"),
    ("16_16_16_16", "0123457", "0123457"),
    ("32_32_32", "457", "457"),
    ("32_32_32_32", "457", "457"),
    ("RESERVED_15", "", ""),
]
BUFFER_DATA_FORMATS: Final = [name for name, _, _ in _PAIRS]
DATA_FORMATS: Final = [*BUFFER_DATA_FORMATS, "5_6_5", "1_5_5_5", "5_5_5_1", "4_4_4_4"]
# The first pairs that only images have, by their distance from the first of them.
_FOR_IMAGES: Final = {0: (1, 9), 1: (3, 9), 2: (10, 9)}
_SHORT_PACKED: Final = [(16, 0), (17, 0), (18, 0), (19, 0)]


@cache
def buffer_formats(target: Target) -> list[tuple[int, int]]:
    """From GFX10: the data format and the number format that each number stands for."""
    pairs = [(0, 0)]
    for data, (_, more, fewer) in enumerate(_PAIRS):
        numbers = fewer if target.has(Feature.FEWER_PACKED_FORMATS) else more
        pairs += [(data, int(digit)) for digit in numbers]
    return pairs


@cache
def image_formats(target: Target) -> dict[int, tuple[int, int]]:
    """Likewise, without the compressed, depth and video formats."""
    first, packed = (64, 68) if target.has(Feature.FEWER_PACKED_FORMATS) else (128, 133)
    pairs = dict(enumerate(buffer_formats(target))) | dict(enumerate(_SHORT_PACKED, packed))
    return pairs | {first + distance: pair for distance, pair in _FOR_IMAGES.items()}
