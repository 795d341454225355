"""Shows the waves' accesses to those who watch them: above all, to the finders of races."""

from collections.abc import Iterable

import numpy as np

from wavesmith.sim.emulator.access import (
    COMPARES,
    READS,
    SIGNALS,
    UPDATES,
    WRITES,
    Access,
    is_device_wide,
)
from wavesmith.sim.emulator.global_races import GlobalRaces, Race
from wavesmith.sim.emulator.memory import Piece, among
from wavesmith.sim.emulator.site import Action, Site
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.table import Array

_IN_LDS = {"reads": READS, "writes": WRITES, "updates": UPDATES}


def note_access(
    waves: Waves,
    pieces: list[Piece],
    width: int,
    access: Access,
    data: Array | None = None,
    changed: Array | None = None,
) -> None:
    """For each lane, `data` is what a store is about to write, and `changed` what an atomic did."""
    residents = waves.residents
    for piece in pieces:
        if not len(piece.offsets):
            continue
        for watch in residents.dispatch.watchers if piece.region.is_global else ():
            watch(waves, piece, width, access)
        values = None if data is None else among(data, piece.lanes)
        if piece.region is residents.lds.region:
            _in_lds(waves, piece, width, _IN_LDS[access.verb], values)
        elif (finder := residents.global_races) and piece.region.may_race:
            first = finder.ordering.new_events(residents.groups, waves.at)
            events = (among(waves.lane_groups, piece.lanes) + first).astype(np.uint32)
            races: Iterable[Race]
            if access == READS:
                races = finder.read(piece, width, events)
            elif access == WRITES and values is not None:
                races = finder.write(piece, values, events)
            else:
                wrote = np.full(waves.size, access == SIGNALS) if changed is None else changed
                wrote = among(wrote, piece.lanes)
                finder.synchronise(piece, events, access, wrote)
                if piece.region.is_barrier:
                    finder.ordering.acquire(finder.ordering.groups_of(events))
                counted = np.flatnonzero(wrote | (not access.observes))
                races = finder.update(piece.part(counted), width, events[counted], access)
            if access == COMPARES:
                for seed in finder.find_seeds(piece, width, events):
                    residents.retract(seed)
            for race in races:
                _report(waves, finder, piece, access, race)


def _in_lds(waves: Waves, piece: Piece, width: int, access: Access, data: Array | None) -> None:
    residents, kernel = waves.residents, waves.residents.kernel
    if not residents.lds_races:
        return
    ids = among(waves.lane_waves, piece.lanes)
    for race in residents.lds_races.note(piece, width, ids, waves.at, access, data):
        residents.report(
            "race",
            (waves.at, race.rival_at),
            f"{residents.describe(race.wave)} {access.verb} LDS address "
            f"{race.offset % residents.lds.stride:#x} at {kernel.describe(waves.at)}, and wave "
            f"{race.rival} {race.rival_verb} it at {kernel.describe(race.rival_at)}, "
            "with no barrier between",
        )


def _report(waves: Waves, finder: GlobalRaces, piece: Piece, access: Access, race: Race) -> None:
    residents, kernel = waves.residents, waves.residents.kernel
    (group, at), (rival, rival_at) = map(finder.ordering.origin, (race.event, race.rival))
    if at in finder.seeds or rival_at in finder.seeds or residents.has_reported((at, rival_at)):
        return
    one, other = (
        tuple(residents.dispatch.grid.group_ids(range(n, n + 1)).ravel().tolist())
        for n in (group, rival)
    )
    residents.report(
        "race",
        (at, rival_at),
        f"work-group {one} {access.verb} offset {race.offset} of {piece.region.name} at "
        f"{kernel.describe(at)}, and work-group {other} {race.rival_verb} it at "
        f"{kernel.describe(rival_at)}, with nothing to order them",
    )


def fence(site: Site) -> Action:
    """What a cache instruction does to the order between work-groups."""
    acquires = is_device_wide("invalidate", site.inst, site.target)
    releases = is_device_wide("write_back", site.inst, site.target)

    def run(waves: Waves) -> None:
        residents = waves.residents
        if finder := residents.global_races:
            groups = np.array(residents.groups)[np.unique(waves.ids // residents.waves_per_group)]
            if acquires:
                finder.ordering.acquire(groups)
            for group in groups.tolist() if releases else ():
                finder.ordering.write_back(group)

    return run
