"""Starts a launch's work-groups, a batch at a time.

A batch normally runs to its end before the next one starts. While every batch that has started is
waiting on memory, more start, up to the number of work-groups that the processor holds at once.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NoReturn

from wavesmith.sim.emulator.dispatch import Dispatch
from wavesmith.sim.emulator.global_races import GlobalRaces
from wavesmith.sim.emulator.program import Program
from wavesmith.sim.emulator.residents import Finding, Residents
from wavesmith.sim.emulator.scheduler import ENDLESS, Observer, Scheduler, limit_reached
from wavesmith.sim.emulator.startup import start

# The size of a batch. More lanes than this would no longer fit the host's caches.
_BATCH_LANES = 16384
_BATCH_BYTES = 1 << 26  # of LDS and scratch


def _batch_size(dispatch: Dispatch, find_races: bool) -> int:
    wave_size = dispatch.kernel.target.wave_size
    lanes = -(-dispatch.grid.group_items // wave_size) * wave_size
    memory = lanes * dispatch.scratch_bytes + dispatch.lds_bytes * (64 if find_races else 1)
    return max(min(_BATCH_LANES // lanes, _BATCH_BYTES // max(memory, 1)), 1)


class Dispatcher:
    def __init__(
        self,
        program: Program,
        dispatch: Dispatch,
        groups: list[range],
        find_races: bool,
        step_limit: int,
        recorder: Observer,
        observer: Observer | None,
    ) -> None:
        self.program = program
        self.dispatch = dispatch
        self.unstarted = deque(groups)
        self.find_races = find_races
        self.step_limit = step_limit
        self.observers = recorder, observer
        self.counts: dict[int, int] = defaultdict(int)  # how many waves ran each address
        self.waves = 0  # that have ended
        self.findings: dict[tuple[int, ...], Finding] = {}
        self.batches: list[Scheduler] = []
        kernel, grid = dispatch.kernel, dispatch.grid
        units = (
            kernel.target.compute_units if kernel.target.cu_mode else kernel.target.multiprocessors
        )
        self.capacity = units * dispatch.groups_per_unit
        self.batch_size = max(min(_batch_size(dispatch, find_races), self.capacity), 1)
        watched = find_races and grid.groups > 1
        self.global_races = GlobalRaces(kernel.target, grid.groups) if watched else None

    def restart(self, groups: range) -> None:
        """Forget what has run, and have only these work-groups to run."""
        self.unstarted, self.counts, self.waves = deque([groups]), defaultdict(int), 0

    def include(
        self, counts: dict[int, int], waves: int, findings: dict[tuple[int, ...], Finding]
    ) -> None:
        for address, count in counts.items():
            self.counts[address] += count
        self.waves += waves
        self.findings = findings | self.findings

    def run(self) -> Iterator[None]:
        """Pauses each time that a batch has ended."""
        idle_steps = 0
        while self.batches or self.unstarted:
            if platform := self.dispatch.platform:
                platform.look_up()
            changes = self.dispatch.memory.changes
            chosen = [each for each in self.batches if each.waiting_since != changes]
            if chosen := chosen or self._start_more():
                idle_steps = 0
            else:
                chosen = [each for each in self.batches if not each.is_stuck]
                if platform and platform.give_way(self.dispatch, not chosen) and not chosen:
                    self.dispatch.memory.changes += 1  # as the host or another kernel may have made
                    continue
                if not chosen:
                    self._deadlock(ENDLESS)
                if idle_steps > self.step_limit:
                    self._deadlock(limit_reached(self.step_limit))
            for batch in chosen:
                idle_steps += batch.run()
                if not batch.sets:
                    self.batches.remove(batch)
                    for other in self.batches:
                        other.steps_left = self.step_limit
                    residents = batch.residents
                    self.include({}, int(residents.barriers.existing.sum()), residents.findings)
                    yield

    def _start_more(self) -> list[Scheduler]:
        """As many batches as are waiting, since each start makes those look at memory again."""
        room = self.capacity - sum(each.residents.live_groups for each in self.batches)
        count = min(room, max(len(self.batches), 1) * self.batch_size)
        started = []
        while count and self.unstarted:
            span = self.unstarted.popleft()
            groups = span[: min(count, self.batch_size)]
            count -= len(groups)
            if rest := span[len(groups) :]:
                self.unstarted.appendleft(rest)
            residents = Residents(
                self.dispatch,
                self.program.budget,
                groups,
                self.find_races,
                self.global_races,
            )
            started.append(
                Scheduler(
                    self.program, start(residents), self.counts, self.step_limit, *self.observers
                )
            )
        self.batches += started
        return started

    def _deadlock(self, message: str) -> NoReturn:
        if self.unstarted:
            message = (
                f"deadlock: {self.dispatch.kernel.target.name} holds {self.capacity} of the "
                f"{self.dispatch.grid.groups} work-groups at once, and these all wait, "
                f"so the rest cannot start; {message}"
            )
        raise self.batches[0].fault(message)
