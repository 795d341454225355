"""The barriers that count signals: named ones, for some waves of a work-group, and a cluster's.

A wave that must wait for one stands still as a polling wave does, since the work-groups of a
cluster may be in different batches.
"""

from collections.abc import Callable

from wavesmith.sim.emulator.dispatch import CountedBarrier
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.waves import POLLING, Scalar, Waves, collapse, uniform
from wavesmith.sim.semantics.scalar import signed
from wavesmith.target.registers import M0, SCC

WORK_GROUP, CLUSTER = -1, -3
Wave = tuple[int, int]  # the number of its work-group in the grid, and its own in that


def _each(waves: Waves, value: Scalar) -> list[tuple[Wave, int]]:
    residents = waves.residents
    values = value if type(value) is list else [value] * waves.count
    places = [divmod(each, residents.waves_per_group) for each in waves.ids.tolist()]
    return [((residents.groups[at], n), v) for (at, n), v in zip(places, values, strict=True)]


def _barrier(waves: Waves, wave: Wave, number: int) -> CountedBarrier | None:
    """None for one that the wave has not been given, whose instructions do nothing."""
    dispatch = waves.residents.dispatch
    if number == CLUSTER and dispatch.kernel.cluster:
        groups = dispatch.grid.cluster_of(wave[0], dispatch.kernel.cluster)
        barrier = dispatch.counted_barriers[groups[0], number]
        barrier.members = len(set(groups) - dispatch.ended_groups)
        return barrier
    if 0 < number <= 4 * dispatch.kernel.fields["named_barrier_count"]:
        return dispatch.counted_barriers[wave[0], number]
    return None


def _settle(waves: Waves, barrier: CountedBarrier) -> None:
    if 0 < barrier.members <= barrier.signals:
        barrier.signals = 0
        barrier.completions += 1
        waves.residents.memory.changes += 1
    waves.residents.stop_finding_races()


def _named_by(site: Site) -> Callable[[int], tuple[int, int]]:
    """From the operand's value: the barrier's number, and the members that it is to have, or 0."""
    if site.inst.operands[-1] == M0:
        return lambda value: (value & 31, value >> 16 & 127)
    return lambda value: (signed(value, 32), 0)


def signal(site: Site) -> Action:
    """Or initialise."""
    read, named = site.scalar(0), _named_by(site)
    tell = site.scalar_result(SCC) if site.name.endswith("_isfirst") else None

    def run(waves: Waves) -> None:
        firsts = []
        for wave, value in _each(waves, read(waves)):
            number, members = named(value)
            barrier = _barrier(waves, wave, number)
            firsts.append(int(barrier is not None and barrier.signals == 0))
            if barrier is not None:
                barrier.members = members or barrier.members
                barrier.signals = 0 if site.name == "s_barrier_init" else barrier.signals + 1
                _settle(waves, barrier)
        if tell:
            tell(waves, collapse(firsts))

    return run


def wait(site: Site) -> Action:
    """Whichever named barrier the instruction says, a wave waits for the one that it has joined."""
    stated = signed(site.inst.operands[0], 16)

    def run(waves: Waves) -> None:
        joined, awaited = waves.residents.dispatch.joined_barriers, []
        for wave, _ in _each(waves, 0):
            barrier = _barrier(waves, wave, joined.get(wave, 0) if stated > 0 else stated)
            awaited.append((wave, barrier))
            if barrier is not None:
                _settle(waves, barrier)
        free = [
            int(not each or each.completions > each.seen.get(wave, 0)) for wave, each in awaited
        ]
        if not uniform(collapse(free)):
            waves.pc, waves.state = waves.at, POLLING
            return
        waves.residents.news += 1
        for wave, barrier in awaited:
            if barrier is not None:
                barrier.seen[wave] = barrier.completions

    return run


def _join(site: Site) -> Action:
    read, named = site.scalar(0), _named_by(site)

    def run(waves: Waves) -> None:
        for wave, value in _each(waves, read(waves)):
            number = waves.residents.dispatch.joined_barriers[wave] = named(value)[0]
            if barrier := _barrier(waves, wave, number):
                barrier.seen[wave] = barrier.completions

    return run


def _leave(site: Site) -> Action:
    tell = site.scalar_result(SCC)

    def run(waves: Waves) -> None:
        lasts = []
        for wave, _ in _each(waves, 0):
            barrier = _barrier(waves, wave, waves.residents.dispatch.joined_barriers.pop(wave, 0))
            if barrier is not None:
                barrier.members -= 1
                _settle(waves, barrier)
            lasts.append(int(barrier is not None and barrier.members == 0))
        tell(waves, collapse(lasts))

    return run


BINDERS: dict[str, Binder] = {
    r"s_barrier_init": signal,
    r"s_barrier_join": _join,
    r"s_barrier_leave": _leave,
}
