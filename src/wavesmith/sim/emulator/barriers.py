"""Work-group barriers. As in hardware, a wave that has ended no longer holds one up."""

from typing import TYPE_CHECKING

import numpy as np

from wavesmith.sim.semantics.table import Array

if TYPE_CHECKING:
    from wavesmith.sim.emulator.residents import Residents
    from wavesmith.sim.emulator.waves import Waves


class Barriers:
    """Counts, for each resident wave, the barriers that it has reached and that it has passed."""

    def __init__(self, residents: "Residents", existing: Array) -> None:
        self.residents = residents
        self.existing = existing  # a work-group at the grid's edge may lack some waves
        self.live = existing.copy()
        self.reached = np.zeros(len(existing), int)
        self.passed = np.zeros(len(existing), int)
        self.addresses = np.zeros(len(existing), int)  # of the barrier last reached
        self.times = np.zeros(len(existing), int)  # at which it was

    def _by_group(self, values: Array) -> Array:
        return values.reshape(-1, self.residents.waves_per_group)

    def _for_each_member(self, per_group: Array, ids: Array) -> Array:
        values: Array = per_group[ids // self.residents.waves_per_group]
        return values

    def arrive(self, waves: "Waves") -> None:
        self.reached[waves.ids] += 1
        self.addresses[waves.ids] = waves.at
        self.times[waves.ids] = waves.clock + self.residents.delays[waves.ids]

    def may_pass(self, waves: "Waves") -> Array:
        awaited = np.where(self.live, self.reached, np.iinfo(int).max)
        slowest = self._for_each_member(self._by_group(awaited).min(axis=1), waves.ids)
        return slowest > self.passed[waves.ids]

    def let_pass(self, waves: "Waves") -> None:
        ids, delays = waves.ids, self.residents.delays
        self.passed[ids] += 1
        complete = self._for_each_member(self._by_group(self.times).max(axis=1), ids)
        delays[ids] = np.maximum(delays[ids], complete - waves.clock)
        members = self._for_each_member(self._by_group(np.arange(len(self.live))), ids)
        met = self.reached[members] == self.reached[ids, None]
        elsewhere = met & (self.addresses[members] != self.addresses[ids, None])
        absent = self.existing[members] & (self.reached[members] < self.passed[ids, None])
        if np.count_nonzero(elsewhere | absent):
            row, column = np.argwhere(elsewhere | absent)[0]
            self._report(int(ids[row]), int(members[row, column]), bool(absent[row, column]))

    def _report(self, wave: int, other: int, has_ended: bool) -> None:
        residents = self.residents
        address, other_address = int(self.addresses[wave]), int(self.addresses[other])
        fate = (
            "ended without reaching it"
            if has_ended
            else f"is at {residents.program.describe(other_address)}"
        )
        residents.report(
            "barrier",
            (address,) if has_ended else (address, other_address),
            f"{residents.describe(wave)} waits at {residents.program.describe(address)}, "
            f"but wave {other % residents.waves_per_group} {fate}",
        )
