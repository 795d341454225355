"""Work-group barriers. As in hardware, a wave that has ended no longer holds one up."""

import numpy as np

from wavesmith.sim.emulator.residents import Residents
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.table import Array


def _in_group(waves: Waves, values: Array) -> Array:
    """From a value for each resident wave, a row for each of these: those of its work-group."""
    size = waves.residents.waves_per_group
    rows: Array = values.reshape(-1, size)[waves.ids // size]
    return rows


def arrive(waves: Waves) -> None:
    barriers = waves.residents.barriers
    barriers.reached[waves.ids] += 1
    barriers.addresses[waves.ids] = waves.at
    barriers.times[waves.ids] = waves.clock + waves.residents.delays[waves.ids]


def may_pass(waves: Waves) -> Array:
    barriers = waves.residents.barriers
    awaited = np.where(barriers.live, barriers.reached, np.iinfo(int).max)
    free: Array = _in_group(waves, awaited).min(axis=1) > barriers.passed[waves.ids]
    return free


def let_pass(waves: Waves) -> None:
    ids, residents = waves.ids, waves.residents
    barriers, delays = residents.barriers, residents.delays
    barriers.passed[ids] += 1
    complete = _in_group(waves, barriers.times).max(axis=1)
    delays[ids] = np.maximum(delays[ids], complete - waves.clock)
    members = _in_group(waves, np.arange(len(barriers.live)))
    met = barriers.reached[members] == barriers.reached[ids, None]
    elsewhere = met & (barriers.addresses[members] != barriers.addresses[ids, None])
    absent = barriers.existing[members] & (barriers.reached[members] < barriers.passed[ids, None])
    if np.count_nonzero(elsewhere | absent):
        row, column = np.argwhere(elsewhere | absent)[0]
        _report(residents, int(ids[row]), int(members[row, column]), bool(absent[row, column]))


def _report(residents: Residents, wave: int, other: int, has_ended: bool) -> None:
    kernel = residents.kernel
    address, other_address = residents.barriers.addresses[[wave, other]].tolist()
    fate = "ended without reaching it" if has_ended else f"is at {kernel.describe(other_address)}"
    residents.report(
        "barrier",
        (address,) if has_ended else (address, other_address),
        f"{residents.describe(wave)} waits at {kernel.describe(address)}, "
        f"but wave {other % residents.waves_per_group} {fate}",
    )
