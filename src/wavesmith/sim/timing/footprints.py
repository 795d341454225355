"""From the addresses of an access to its cost: bank conflicts in LDS, and cache lines in memory.

Addresses come as a matrix with a row for each wave, in which `ABSENT` marks the lanes that are off.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wavesmith.sim.semantics.table import Array
from wavesmith.sim.timing.work import Footprint
from wavesmith.target.instructions import Flag
from wavesmith.target.timings import BANK_BYTES, Timings

ABSENT = -(1 << 31)


class Pattern(NamedTuple):
    addresses: bytes  # of that matrix: int32 for LDS, and else int64
    width: int
    is_lds: bool


@lru_cache(maxsize=256)
def _in_lds(phases: int, conflicts: int) -> Footprint:
    return Footprint(phases, conflicts, [], 1)


@lru_cache(maxsize=64)
def _phase_numbers(phases: int, lanes: int) -> Array:
    return np.arange(phases).repeat(lanes)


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


def _in_banks(timings: Timings, addresses: Array, width: int, flags: int) -> tuple[int, Array]:
    """The phases, and each wave's cycles.

    In a cycle a bank serves one address: to all lanes of a phase, unless they update it.
    """
    shift = (max(width, BANK_BYTES) - 1).bit_length()
    banks = timings.lds_write_banks if flags & Flag.STORES else timings.lds_read_banks
    columns, (waves, wave_size) = banks * BANK_BYTES >> shift, addresses.shape
    if width > 8 and not flags & Flag.STORES:
        addresses = addresses[:, _wide_read_order(timings.wide_read_phases, wave_size)]
    slots = addresses.reshape(-1, min(columns, wave_size)) >> shift
    slots.sort()
    phases, flat = len(slots), slots.ravel()
    counted = flat != ABSENT >> shift
    if not flags & Flag.ATOMIC:
        is_new = np.concatenate(([True], flat[1:] != flat[:-1]))
        is_new[:: slots.shape[1]] = True
        counted &= is_new
    # A row for each bank, since NumPy is slow to reduce many short rows.
    places = (flat & columns - 1) * phases + _phase_numbers(*slots.shape)
    turns = np.bincount(places, counted, columns * phases).reshape(columns, phases)
    return phases // waves, turns.max(0, initial=1).reshape(waves, -1).sum(1, int)


def _in_lines(
    timings: Timings, parts: list[tuple[Array, int]], flags: int
) -> tuple[list[list[int]], list[int]]:
    """Each wave's lines, and its cycles: one for a line, and for an atomic's repeated address."""
    size, columns, least, repeats = timings.line_bytes, [], 0, np.zeros(len(parts[0][0]), int)
    for addresses, width in parts:
        columns.append(addresses)
        if np.count_nonzero(addresses & size - 1 > size - width):
            columns.append(np.where(addresses == ABSENT, ABSENT, addresses + width - 1))
        if flags & Flag.ATOMIC:
            ordered = np.sort(addresses)
            repeats += (~_firsts(ordered) & (ordered != ABSENT)).sum(1)
        least += max(width, 4) * addresses.shape[1] // timings.l1_rate
    lines = np.sort(np.hstack(columns) // size)
    distinct = _firsts(lines) & (lines != ABSENT // size)
    flat, counts = lines[distinct].tolist(), distinct.sum(1)
    rows = [flat[first:last] for first, last in pairwise([0, *counts.cumsum().tolist()])]
    return rows, (np.maximum(counts, least) + repeats).tolist()


def footprints_of(
    timings: Timings, parts: list[Pattern], waves: int, flags: int
) -> list[Footprint]:
    """Of an instruction with these flags, which makes all these accesses."""
    phases, turns, in_memory = 0, np.zeros(waves, int), []
    for data, width, is_lds in parts:
        addresses = np.frombuffer(data, np.int32 if is_lds else np.int64).reshape(waves, -1)
        if is_lds:
            own_phases, own_turns = _in_banks(timings, addresses, width, flags)
            phases, turns = phases + own_phases, turns + own_turns
        else:
            in_memory.append((addresses, width))
    if not in_memory:
        return [_in_lds(phases, each - phases) for each in turns.tolist()]
    rows = zip(turns.tolist(), *_in_lines(timings, in_memory, flags), strict=True)
    return [Footprint(phases, each - phases, lines, cycles) for each, lines, cycles in rows]
