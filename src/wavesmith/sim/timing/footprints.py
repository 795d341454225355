"""From the addresses of an access to its cost: bank conflicts in LDS, and cache lines in memory.

Addresses come as a matrix with a row for each wave, in which `ABSENT` marks the lanes that are off.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from wavesmith.sim.semantics.table import Array
from wavesmith.sim.timing.work import Footprint
from wavesmith.target.timings import BANK_BYTES, Timings

ABSENT = np.iinfo(np.int64).min
_WIDEST = 16


def _firsts(ordered: Array) -> Array:
    """In sorted rows: where a value first occurs."""
    firsts = np.ones(ordered.shape, bool)
    firsts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    return firsts


@lru_cache(maxsize=16)
def _wide_read_order(phases: int, wave_size: int) -> Array:
    """The lanes in the order in which they are served."""
    lanes = np.arange(wave_size)
    return np.argsort(lanes // 32 * 16 + (phases >> 28 - lanes % 32 // 4 * 4 & 15), kind="stable")


def in_banks(
    timings: Timings, addresses: Array, width: int, stores: bool, atomic: bool
) -> list[Footprint]:
    """A bank serves one address in a cycle: to all lanes of a phase, unless they update it."""
    size = max(1 << (width - 1).bit_length(), BANK_BYTES)
    banks = timings.lds_write_banks if stores else timings.lds_read_banks
    columns, (waves, wave_size) = banks * BANK_BYTES // size, addresses.shape
    if size == _WIDEST and not stores:
        addresses = addresses[:, _wide_read_order(timings.wide_read_phases, wave_size)]
    slots = np.sort(addresses.reshape(-1, min(columns, wave_size)) // size)
    counted = (slots != ABSENT // size) & (atomic or _firsts(slots))
    places = np.arange(len(slots))[:, None] * columns + slots % columns
    turns = np.bincount(places[counted], minlength=len(slots) * columns).reshape(waves, -1, columns)
    conflicts = (np.maximum(turns.max(2), 1) - 1).sum(1)
    return [Footprint(len(slots) // waves, each, [], 0) for each in conflicts.tolist()]


def in_lines(timings: Timings, addresses: Array, width: int, atomic: bool) -> list[Footprint]:
    """An access takes a cycle for each line, and for each atomic lane that repeats an address."""
    size, ordered = timings.line_bytes, np.sort(addresses)
    present = ordered != ABSENT
    repeats = (present & ~_firsts(ordered)).sum(1).tolist() if atomic else [0] * len(ordered)
    lines = ordered // size
    if np.count_nonzero(ordered % size > size - width):
        ends = np.where(present, ordered + width - 1, ABSENT)
        lines = np.sort(np.hstack([lines, ends // size]))
    distinct = _firsts(lines) & (lines != ABSENT // size)
    flat, bounds = lines[distinct].tolist(), [0, *distinct.sum(1).cumsum().tolist()]
    least = max(width, 4) * addresses.shape[1] // timings.l1_rate
    return [
        Footprint(0, 0, flat[first:last], max(least, last - first) + extra)
        for (first, last), extra in zip(pairwise(bounds), repeats, strict=True)
    ]


def combined(one: Footprint, other: Footprint, distance: int) -> Footprint:
    """Of an instruction that makes both. The second's base is `distance` lines past the first's."""
    lines = list(dict.fromkeys(one.lines + [line + distance for line in other.lines]))
    phases, conflicts = one.phases + other.phases, one.conflicts + other.conflicts
    return Footprint(phases, conflicts, lines, one.cycles + other.cycles)
