"""Finds LDS races: two waves use a byte with no barrier between them, and one of them writes it.

Each access leaves a stamp on its bytes: how many barriers its wave had reached. A later access by
another wave comes safely after it only if that wave has passed more barriers than the stamp. Of
the accesses with the newest stamp, each byte keeps those of the lowest and the highest wave, since
at least one of the two differs from any wave that asks. Atomics do not race with each other, nor
do writes of the same value.
"""

import numpy as np

from wavesmith.sim.emulator.memory import CODE_BASE, Piece, among
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.table import Array

READS, WRITES, UPDATES = "reads", "writes", "updates"
_CONFLICTS = {READS: (WRITES, UPDATES), WRITES: (READS, UPDATES), UPDATES: (READS, WRITES)}
# Each kind of access has two rows of records, with a column for each byte.
# A record is a stamp, a wave's number in its group, and an instruction's offset in the code.
_STAMP_SHIFT, _WAVE_SHIFT, _WAVE_MASK = 36, 30, 63
_FLIPS = np.array([[0], [_WAVE_MASK]])  # the second row holds the lowest wave, as its complement


def note_access(
    waves: Waves, pieces: list[Piece], width: int, access: str, data: Array | None = None
) -> None:
    """Call this before the access. `data` is what a write is about to store."""
    for piece in pieces:
        if piece.region is not waves.residents.lds.region:
            continue
        places = (piece.offsets[:, None] + np.arange(width)).ravel()
        ids = among(waves.lane_waves, piece.lanes).repeat(width)
        for earlier in _CONFLICTS[access]:
            _check(waves, places, ids, access, earlier)
        if data is None:
            _record(waves, places, ids, access)
            continue
        values = np.ascontiguousarray(among(data, piece.lanes)).view(np.uint8)
        changed = piece.region.data[places] != values
        _check(waves, places[changed], ids[changed], access, WRITES)
        _record(waves, places, ids, access)
        piece.region.data[places] = values
        lost = piece.region.data[places] != values
        _check(waves, places[lost], ids[lost], access, WRITES)


def _record(waves: Waves, places: Array, ids: Array, access: str) -> None:
    residents = waves.residents
    if access not in residents.lds_accesses:
        residents.lds_accesses[access] = np.zeros((2, residents.lds.region.size), np.int64)
    common = residents.barriers.reached[ids] + 1 << _STAMP_SHIFT | waves.at - CODE_BASE
    numbers = ids % residents.waves_per_group ^ _FLIPS
    for row, wave in zip(residents.lds_accesses[access], numbers, strict=True):
        np.maximum.at(row, places, common | wave << _WAVE_SHIFT)


def _check(waves: Waves, places: Array, ids: Array, access: str, earlier: str) -> None:
    residents, kernel = waves.residents, waves.residents.kernel
    if earlier not in residents.lds_accesses:
        return
    records = residents.lds_accesses[earlier].take(places, axis=1)
    others = records >> _WAVE_SHIFT & _WAVE_MASK ^ _FLIPS
    unordered = records >> _STAMP_SHIFT > residents.barriers.passed[ids]
    racing = unordered & (others != ids % residents.waves_per_group)
    if not np.count_nonzero(racing):
        return
    row, column = np.argwhere(racing)[0]
    address = CODE_BASE + int(records[row, column]) % (1 << _WAVE_SHIFT)
    residents.report(
        "race",
        (waves.at, address),
        f"{residents.describe(int(ids[column]))} {access} LDS address "
        f"{places[column] % residents.lds.stride:#x} at {kernel.describe(waves.at)}, and wave "
        f"{others[row, column]} {earlier} it at {kernel.describe(address)}, "
        "with no barrier between",
    )
