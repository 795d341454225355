"""Which lane each lane reads, under DPP and `ds_swizzle_b32`. -1 stands for no lane."""

from functools import cache

import numpy as np

from wavesmith.sim.semantics.table import Array, Function

NO_LANE = -1


@cache
def dpp_lanes(control: int, wave_size: int) -> Array | None:
    """None for a control value that is reserved."""
    lane = np.arange(wave_size)
    row, column, count = lane & ~15, lane & 15, control & 15
    if control < 0x100:
        return _within_quads(control, lane)
    by_row = {
        0x100: np.where(column + count < 16, lane + count, NO_LANE),  # row_shl
        0x110: np.where(column >= count, lane - count, NO_LANE),  # row_shr
        0x120: row | column - count & 15,  # row_ror
        0x150: row | count,  # row_share, row_newbcast
        0x160: lane ^ count,  # row_xmask
    }
    whole = {
        0x130: np.where(lane + 1 < wave_size, lane + 1, NO_LANE),  # wave_shl
        0x134: (lane + 1) % wave_size,  # wave_rol
        0x138: lane - 1,  # wave_shr
        0x13C: (lane - 1) % wave_size,  # wave_ror
        0x140: lane ^ 15,  # row_mirror
        0x141: lane ^ 7,  # row_half_mirror
        0x142: row - 1,  # row_bcast:15
        0x143: np.where(lane >= 32, 31, NO_LANE),  # row_bcast:31
    }
    return whole.get(control, by_row.get(control & ~15))


@cache
def dpp8_lanes(selectors: int, wave_size: int) -> Array:
    lane = np.arange(wave_size)
    return lane & ~7 | selectors >> 3 * (lane & 7) & 7


@cache
def dpp_enabled(row_mask: int, bank_mask: int, wave_size: int) -> Array:
    """The lanes that may write: a row is 16 lanes, and a bank is four lanes of each row."""
    lane = np.arange(wave_size)
    enabled: Array = row_mask >> lane // 16 & bank_mask >> lane // 4 % 4 & 1
    return enabled.astype(bool)


@cache
def swizzle_lanes(pattern: int, wave_size: int) -> Array:
    lane: Array = np.arange(wave_size)
    half, mask = lane & 32, pattern & 31
    sources: Array
    if pattern >= 0xE000:  # the shuffle of an FFT
        backwards = np.array([int(f"{each & 31:05b}"[::-1], 2) for each in lane])
        sources = backwards >> mask.bit_count() | lane & mask
    elif pattern >= 0xC000:  # a rotation
        distance = (pattern >> 5 & 31) * (-1 if pattern & 0x400 else 1)
        sources = lane & mask | lane + distance & ~mask & 31
    elif pattern >= 0x8000:
        sources = _within_quads(pattern, lane)
    else:
        sources = (lane & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31
    return half | sources


def _within_quads(selectors: int, lane: Array) -> Array:
    return lane & ~3 | selectors >> 2 * (lane & 3) & 3


# From a lane's number, an amount and the size of a group: the lane that it reads.
GROUP_PERMUTES: dict[str, Function] = {
    "bcast": lambda lane, n, size: lane & -size | n & size - 1,
    "up": lambda lane, n, size: np.where(lane & size - 1 >= n, lane - n, lane),
    "down": lambda lane, n, size: np.where((lane & size - 1) + n < size, lane + n, lane),
    "xor": lambda lane, n, size: np.where(lane ^ n <= lane | size - 1, lane ^ n, lane),
}


def transposed_by_eights(data: Array) -> Array:
    """Each lane has eight elements, and eight lanes exchange them. For bytes, those are four lanes
    from each half of 16."""
    if data.itemsize == 16:
        return data.view(np.uint16).reshape(-1, 8, 8).swapaxes(1, 2).ravel()
    return data.view(np.uint8).reshape(-1, 2, 2, 4, 8).transpose(0, 2, 4, 1, 3).ravel()


def transposed(data: Array, bits: int) -> Array:
    """Each 16 lanes' data is taken as rows of 16 elements, and each lane gets a column."""
    rows = 8 * data.itemsize // bits
    if bits % 8 == 0:
        return data.view(f"u{bits // 8}").reshape(-1, rows, 16).swapaxes(1, 2).ravel()
    fields = np.unpackbits(data.view(np.uint8), bitorder="little").reshape(-1, rows, 16, bits)
    return np.packbits(fields.swapaxes(1, 2), bitorder="little")
