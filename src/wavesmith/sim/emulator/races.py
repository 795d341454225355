"""Finds LDS races: two waves use a byte with no barrier between them, and one of them writes it.

Each access leaves a stamp on its bytes: how many barriers its wave had reached. A later access by
another wave comes safely after it only if that wave has passed more barriers than the stamp. Of
the accesses with the newest stamp, each byte keeps those of the lowest and the highest wave, since
at least one of the two differs from any wave that asks. Atomics do not race with each other, nor
do writes of the same value.
"""

from typing import TYPE_CHECKING

import numpy as np

from wavesmith.sim.emulator.memory import Piece, among
from wavesmith.sim.semantics.table import Array

if TYPE_CHECKING:
    from wavesmith.sim.emulator.residents import Residents
    from wavesmith.sim.emulator.waves import Waves

READS, WRITES, UPDATES = "reads", "writes", "updates"
_CONFLICTS = {READS: (WRITES, UPDATES), WRITES: (READS, UPDATES), UPDATES: (READS, WRITES)}
# A record is a stamp, a wave's number in its group, and an instruction's offset in the code.
_STAMP_SHIFT, _WAVE_SHIFT, _WAVE_MASK = 36, 30, 63
_FLIPS = np.array([[0], [_WAVE_MASK]])  # the second row holds the lowest wave, as its complement


class Races:
    def __init__(self, residents: "Residents") -> None:
        self.residents = residents
        self.records: dict[str, Array] = {}  # by kind of access: two rows, a column for each byte

    def note(
        self,
        waves: "Waves",
        pieces: list[Piece],
        width: int,
        access: str,
        data: Array | None = None,
    ) -> None:
        """Call this before the access. `data` is what a write is about to store."""
        for piece in pieces:
            if piece.region is not self.residents.lds.region:
                continue
            places = (piece.offsets[:, None] + np.arange(width)).ravel()
            ids = among(waves.lane_waves, piece.lanes).repeat(width)
            for earlier in _CONFLICTS[access]:
                self._check(waves, places, ids, access, earlier)
            if data is None:
                self._record(waves, places, ids, access)
                continue
            values = np.ascontiguousarray(among(data, piece.lanes)).view(np.uint8)
            changed = piece.region.data[places] != values
            self._check(waves, places[changed], ids[changed], access, WRITES)
            self._record(waves, places, ids, access)
            piece.region.data[places] = values
            lost = piece.region.data[places] != values
            self._check(waves, places[lost], ids[lost], access, WRITES)

    def _record(self, waves: "Waves", places: Array, ids: Array, access: str) -> None:
        residents = self.residents
        if access not in self.records:
            self.records[access] = np.zeros((2, residents.lds.region.size), np.int64)
        common = (
            residents.barriers.reached[ids] + 1 << _STAMP_SHIFT | waves.at - residents.program.base
        )
        numbers = ids % residents.waves_per_group ^ _FLIPS
        for row, wave in zip(self.records[access], numbers, strict=True):
            np.maximum.at(row, places, common | wave << _WAVE_SHIFT)

    def _check(self, waves: "Waves", places: Array, ids: Array, access: str, earlier: str) -> None:
        if earlier not in self.records:
            return
        residents, program = self.residents, self.residents.program
        records = self.records[earlier].take(places, axis=1)
        others = records >> _WAVE_SHIFT & _WAVE_MASK ^ _FLIPS
        unordered = records >> _STAMP_SHIFT > residents.barriers.passed[ids]
        racing = unordered & (others != ids % residents.waves_per_group)
        if not np.count_nonzero(racing):
            return
        row, column = np.argwhere(racing)[0]
        address = program.base + int(records[row, column]) % (1 << _WAVE_SHIFT)
        residents.report(
            "race",
            (waves.at, address),
            f"{residents.describe(int(ids[column]))} {access} LDS address "
            f"{places[column] % residents.lds.stride:#x} at {program.describe(waves.at)}, and wave "
            f"{others[row, column]} {earlier} it at {program.describe(address)}, "
            "with no barrier between",
        )
