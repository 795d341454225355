"""Work-group barriers. As in hardware, a wave that has ended no longer holds one up."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from wavesmith.interrupts import poll
from wavesmith.mc.decoder import decode
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.emulator.memory import code_offset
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
    barriers.visitors.setdefault(waves.at, np.zeros(len(barriers.live), bool))[waves.ids] = True
    barriers.times[waves.ids] = waves.clock


def are_first(waves: Waves) -> Array:
    """Whether each is about to be the first of its work-group at the next barrier."""
    reached = waves.residents.barriers.reached
    leads = np.zeros(waves.count, bool)
    leads[np.unique(waves.ids // waves.residents.waves_per_group, return_index=True)[1]] = True
    first: Array = leads & (_in_group(waves, reached).max(axis=1) == reached[waves.ids])
    return first


def may_pass(waves: Waves) -> Array:
    barriers = waves.residents.barriers
    awaited = np.where(barriers.live, barriers.reached, np.iinfo(int).max)
    free: Array = _in_group(waves, awaited).min(axis=1) > barriers.passed[waves.ids]
    return free


def let_pass(waves: Waves) -> None:
    ids, residents = waves.ids, waves.residents
    barriers = residents.barriers
    barriers.passed[ids] += 1
    waves.clock = max(waves.clock, int(_in_group(waves, barriers.times).max()))
    members = _in_group(waves, np.arange(len(barriers.live)))
    met = barriers.reached[members] == barriers.reached[ids, None]
    elsewhere = met & (barriers.addresses[members] != barriers.addresses[ids, None])
    absent = barriers.existing[members] & (barriers.reached[members] < barriers.passed[ids, None])
    if np.count_nonzero(absent):
        row, column = np.argwhere(absent)[0]
        address = int(barriers.addresses[ids[row]])
        _report(residents, (int(ids[row]), int(members[row, column])), (address,))
    if np.count_nonzero(elsewhere):
        row, column = np.argwhere(elsewhere)[0]
        wave, other = int(ids[row]), int(members[row, column])
        barriers.crossings.setdefault(
            tuple(barriers.addresses[[wave, other]].tolist()), (wave, other)
        )


def review_crossings(residents: Residents) -> None:
    """Once all have ended, report waves that met at different barriers, unless staggered.

    In a ping-pong schedule, half of the waves take one more barrier before a loop, and the others
    one more after it. So from one barrier to the other, there is one of the loop's: both waves
    reach it or, if the loop has no rounds, neither does.
    """
    barriers = residents.barriers
    for addresses, pair in barriers.crossings.items():
        between = _barriers_in(residents.kernel, min(addresses), max(addresses))
        visits = (barriers.visitors.get(each) for each in chain(addresses, between))
        if not any(each is None or each[pair[0]] == each[pair[1]] for each in visits):
            _report(residents, pair, addresses)


def _barriers_in(kernel: LoadedKernel, address: int, end: int) -> Iterator[int]:
    while address < end and (inst := decode(kernel.image, code_offset(address), kernel.target)):
        poll()
        if inst.form.instruction.name in ("s_barrier", "s_barrier_signal"):
            yield address
        address += inst.size()


def _report(residents: Residents, pair: tuple[int, int], addresses: tuple[int, ...]) -> None:
    here, *there = map(residents.kernel.describe, addresses)
    fate = f"is at {there[0]}" if there else "ended without reaching it"
    residents.report(
        "barrier",
        addresses,
        f"{residents.describe(pair[0])} waits at {here}, "
        f"but wave {pair[1] % residents.waves_per_group} {fate}",
    )
