"""The work-groups of one batch, and what their waves share."""

from dataclasses import dataclass

import numpy as np

from wavesmith.lazy import cached_property
from wavesmith.sim.emulator.budget import Budget
from wavesmith.sim.emulator.dispatch import Dispatch
from wavesmith.sim.emulator.global_races import GlobalRaces
from wavesmith.sim.emulator.lds_races import LdsRaces
from wavesmith.sim.emulator.memory import Partitioned, Region, code_offset
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature

SCRATCH_GRANULE = 1024  # of a wave's scratch memory


@dataclass(frozen=True)
class Finding:
    """A likely bug that hardware would run through: `kind` is "race" or "barrier"."""

    kind: str
    addresses: tuple[int, ...]  # of the instructions, in the code object
    message: str


class Barriers:
    """Counts, for each resident wave, the barriers that it has reached and that it has passed."""

    def __init__(self, existing: Array) -> None:
        self.existing = existing  # a work-group at the grid's edge may lack some waves
        self.live = existing.copy()
        self.reached = np.zeros(len(existing), int)
        self.passed = np.zeros(len(existing), int)
        self.addresses = np.zeros(len(existing), int)  # of the barrier last reached
        self.times = np.zeros(len(existing), int)  # at which it was
        self.visitors: dict[int, Array] = {}  # by a barrier's address: whether each wave reached it
        # By the addresses of two barriers at which waves met: the first two waves that did.
        self.crossings: dict[tuple[int, int], tuple[int, int]] = {}


class Residents:
    """Wave number n is wave `n % waves_per_group` of the work-group `groups[n // ...]`."""

    def __init__(
        self,
        dispatch: Dispatch,
        budget: Budget,
        groups: range,
        find_races: bool,
        global_races: GlobalRaces | None,
    ) -> None:
        self.kernel = dispatch.kernel
        self.target = dispatch.kernel.target
        self.budget = budget
        self.memory = dispatch.memory
        self.dispatch = dispatch
        self.groups = groups
        grid, wave_size = dispatch.grid, self.target.wave_size
        self.group_ids = grid.group_ids(groups)
        self.group_sizes = grid.group_sizes(self.group_ids)
        self.waves_per_group = -(-grid.group_items // wave_size)
        first_items = np.arange(self.waves_per_group) * wave_size
        sizes = self.group_sizes.prod(axis=0)
        self.items = (sizes[:, None] - first_items).ravel()  # from each wave on
        self.lds = Partitioned("LDS", len(groups), dispatch.lds_bytes)
        self.scratch = Partitioned("scratch", len(self.items) * wave_size, dispatch.scratch_bytes)
        self.wave_scratch = dispatch.scratch_bytes * wave_size + SCRATCH_GRANULE & -SCRATCH_GRANULE
        self.barriers = barriers = Barriers(self.items > 0)
        self.is_watched = find_races or bool(dispatch.watchers)
        self.global_races = global_races
        self.lds_races: LdsRaces | None = None
        if find_races and self.waves_per_group > 1:
            self.lds_races = LdsRaces(
                self.lds, self.waves_per_group, barriers.reached, barriers.passed, barriers.live
            )
        self.answers: set[int] = set()  # that polls have had; see `polling`
        self.news = 0  # counts the polls that were not futile
        self.global_reads = 0  # counts instructions
        self.clock_reads = 0  # likewise
        self.findings: dict[tuple[int, ...], Finding] = {}
        self.m0_limits_lds = self.target.has(Feature.LDS_NEEDS_M0)
        self.fill_count = 0

    @property
    def live_groups(self) -> int:
        return int(self.barriers.live.reshape(len(self.groups), -1).any(axis=1).sum())

    @cached_property
    def lds_fills(self) -> Region:
        """In the place of each dword of LDS, the number of the last load direct to it."""
        return Region("LDS", np.zeros(self.lds.region.size, np.uint8))

    def note_ended(self, waves: Array) -> None:
        self.barriers.live[waves] = False
        if self.kernel.cluster:
            is_live = self.barriers.live.reshape(len(self.groups), -1).any(axis=1)
            self.dispatch.ended_groups.update(np.array(self.groups)[~is_live].tolist())
            self.memory.changes += 1  # a cluster's barrier may now be complete

    def stop_finding_races(self) -> None:
        """The waves are in an order that the search for races does not follow."""
        self.lds_races = self.global_races = None

    def describe(self, wave: int) -> str:
        group, number = divmod(wave, self.waves_per_group)
        return f"wave {number} of work-group {tuple(self.group_ids[:, group].tolist())}"

    def has_reported(self, addresses: tuple[int, ...]) -> bool:
        return tuple(sorted(code_offset(address) for address in addresses)) in self.findings

    def retract(self, address: int) -> None:
        """The findings about this instruction were mistaken."""
        place = code_offset(address)
        self.findings = {key: each for key, each in self.findings.items() if place not in key}

    def report(self, kind: str, addresses: tuple[int, ...], message: str) -> None:
        places = tuple(code_offset(address) for address in addresses)
        self.findings.setdefault(tuple(sorted(places)), Finding(kind, places, message))
