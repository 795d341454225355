"""What a tensor descriptor says: which elements in memory go with which places in LDS.

Source: the CDNA 5 manual. The descriptor is one number here, with its four groups side by side.
"""

import math
from typing import NamedTuple

import numpy as np

from wavesmith.sim.semantics.table import Array

GROUP_DWORDS = (4, 8, 4, 4)
_SECOND, _THIRD, _FOURTH = 128, 384, 512
# The first bit and the width of each field. Where there is a list, it is by dimension.
_FIELDS = {
    "count": (0, 2), "wide_indices": (30, 1), "gathers": (31, 1), "lds": (32, 32),
    "address": (64, 57), "size": (_SECOND + 16, 2), "arrives": (_SECOND + 18, 1),
    "iterates": (_SECOND + 19, 1), "pads": (_SECOND + 20, 1), "interval": (_SECOND + 22, 3),
    "padding": (_SECOND + 25, 7), "barrier": (_SECOND + 32, 16),
}  # fmt: skip
_EXTENTS = [
    (_SECOND + 48, 32),
    (_SECOND + 80, 32),
    (_THIRD, 32),
    (_THIRD + 32, 32),
    (_FOURTH + 48, 32),
]
_SIDES = [(_SECOND + 112 + 16 * n, 16) for n in range(3)] + [(_THIRD + 112, 16), (_FOURTH + 80, 16)]
_STRIDES = [(_SECOND + 160, 48), (_SECOND + 208, 48), (_THIRD + 64, 48), (_FOURTH, 48)]


class Tile(NamedTuple):
    """The arrays have an entry for each element."""

    element_bytes: int
    addresses: Array
    inside: Array  # the others are loaded as zeros, and are not stored
    lds_offsets: Array
    barrier: int | None  # the address in LDS of one at which the mover arrives when it is done


def _field(descriptor: int, first: int, width: int) -> int:
    return descriptor >> first & (1 << width) - 1


def describe_tile(
    element_bytes: int,
    extents: list[int],
    sides: list[int],
    strides: list[int],
    pad: tuple[int, int],
) -> int:
    """With no addresses. The lists start at the innermost dimension, whose stride is left out.

    `pad` is after how many dwords LDS has a gap, and of how many.
    """
    fields = {"count": 1, "size": element_bytes.bit_length() - 1}
    if all(pad):
        fields |= {"pads": 1, "interval": pad[0].bit_length() - 2, "padding": pad[1] - 1}
    placed = [(number, _FIELDS[name]) for name, number in fields.items()]
    for numbers, places in ((extents, _EXTENTS), (sides, _SIDES), (strides, _STRIDES)):
        placed += zip(numbers, places, strict=False)
    return sum(number % (1 << width) << first for number, (first, width) in placed)


def tile_of(descriptor: int, loads: bool, lds_bytes: int) -> Tile | None:
    """None if the descriptor is switched off."""
    fields = {name: _field(descriptor, *place) for name, place in _FIELDS.items()}
    extents, sides, strides = (
        [_field(descriptor, *place) for place in places] for places in (_EXTENTS, _SIDES, _STRIDES)
    )
    if not fields["count"] or not sides[0]:
        return None
    size, rounds, lds_step, memory_step = 1 << fields["size"], 1, 0, 0
    if fields["iterates"] and not fields["gathers"]:  # these take the fourth dimension's fields
        rounds, lds_step, memory_step = sides[3] + 1, extents[3], strides[2]
    rank = 2 if fields["gathers"] else 3 if fields["iterates"] else len(sides)
    shape = [rounds, *[max(side, 1) for side in sides[rank - 1 :: -1]]]
    if math.prod(shape[1:]) * size > lds_bytes or math.prod(shape) > lds_bytes:
        raise OverflowError(f"a tile of {' x '.join(map(str, shape[1:]))} is larger than LDS")
    turn, *coordinates = np.indices(shape).reshape(len(shape), -1)
    places = np.arange(len(turn)) % math.prod(shape[1:]) + turn * lds_step
    coordinates.reverse()
    if fields["gathers"]:
        bits = 16 << fields["wide_indices"]
        rows = [_field(descriptor, _THIRD + bits * n, bits) for n in range(shape[1])]
        coordinates[1] = np.array(rows)[coordinates[1]]
    elements, inside = turn * memory_step, np.ones(len(turn), bool)
    for at, stride, extent, side in zip(coordinates, [1, *strides], extents, sides, strict=False):
        if side:
            elements, inside = elements + at * stride, inside & (at < extent)
    offsets = places * size
    if fields["pads"] and loads:
        offsets += (offsets >> 3 + fields["interval"]) * 4 * (fields["padding"] + 1)
    barrier = 8 * fields["barrier"] if fields["arrives"] else None
    return Tile(size, fields["address"] + elements * size, inside, fields["lds"] + offsets, barrier)
