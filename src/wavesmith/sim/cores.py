"""Spreads a long launch over the host's cores, with exactly the results that one core gives.

Once the first batch has shown that it pays, a forked *helper* takes each share of the later
work-groups, and runs it on its own copy of memory. That is speculation. When the launch gets to a
share, it takes the helper's writes if nothing that the helper read has changed since the fork.
Otherwise it runs the share itself. It does so too if the helper has given up, as that does on
a fault, on an atomic, and on a write to a buffer that the first batch left alone.
"""

import copyreg
import os
import signal
import warnings
from collections import deque
from collections.abc import Generator
from multiprocessing.connection import Pipe
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from wavesmith.interrupts import Immediate
from wavesmith.sim.emulator.access import READS, WRITES, Access
from wavesmith.sim.emulator.dispatcher import Dispatcher
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.memory import Piece, Region
from wavesmith.sim.emulator.residents import Finding
from wavesmith.sim.emulator.watching import Marks
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.table import Array
from wavesmith.sim.timing.recorder import Recorder
from wavesmith.sim.timing.work import Footprint

LEAST_SHARE_SECONDS = 0.05
_LEAST_PATIENCE_SECONDS = 1
_BYTES_A_SECOND = 100e6  # of written buffers, which are copied, marked, sent and compared

copyreg.pickle(Footprint, lambda f: (Footprint, (f.phases, f.conflicts, f.lines, f.cycles)))


class _Span(NamedTuple):
    """The marked bytes of a buffer, from the first to the last."""

    where: slice
    bits: Array

    @staticmethod
    def of(marks: Marks) -> "_Span":
        bits = np.packbits(marks.bytes).tobytes()
        kept = bits.strip(b"\0")
        first = 8 * (len(bits) - len(bits.lstrip(b"\0")))
        where = slice(first, max(min(first + 8 * len(kept), len(marks.bytes)), first))
        return _Span(where, np.frombuffer(kept, np.uint8))

    @property
    def mask(self) -> Array:
        return np.unpackbits(self.bits, count=self.where.stop - self.where.start).view(bool)


class _Outcome(NamedTuple):
    """Of a share. The lists follow the buffers that the first batch wrote."""

    reads: list[_Span]
    writes: list[tuple[_Span, Array]]
    reached: set[int]  # the bases of all the buffers that it used
    decoded: dict[int, set[int]]  # addresses, by mode
    counts: dict[int, int]
    waves: int
    findings: dict[tuple[int, ...], Finding]
    records: dict[int, Any]


class _Helper:
    """`before` has the content of each written buffer, at the time of the fork."""

    def __init__(
        self, launch: Dispatcher, recorder: Recorder, share: range, before: dict[Region, Array]
    ) -> None:
        self.launch = launch
        self.recorder = recorder
        self.share = share
        self.before = before
        self.started = monotonic()
        self.answer, theirs = Pipe(duplex=False)
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.process = os.fork()  # which warns of other threads: see `finish`
            if not self.process:
                try:
                    self.answer.close()
                    theirs.send(self._speculate())
                finally:
                    os._exit(0)

    def _speculate(self) -> _Outcome | None:
        launch, dispatch = self.launch, self.launch.dispatch
        for region in dispatch.memory.regions():
            region.read_only = region.read_only if region in self.before else region.size
        for region, copy in self.before.items():
            region.move_to(copy)
        marks = {(r, each): Marks(r.size) for r in self.before for each in (READS, WRITES)}

        def watch(waves: Waves, piece: Piece, width: int, access: Access) -> None:
            if access not in (READS, WRITES):
                raise Violation("work-groups that synchronise must run together")
            if piece.region in self.before:
                marks[piece.region, access].add(piece.offsets, width)

        dispatch.watchers.append(watch)
        if dispatch.platform:  # which is not this process's to talk to
            dispatch.platform = dispatch.platform._replace(give_way=lambda *both: False)
        launch.restart(self.share)
        deque(launch.run(), 0)
        writes = {region: _Span.of(marks[region, WRITES]) for region in self.before}
        outcome = _Outcome(
            [_Span.of(marks[region, READS]) for region in self.before],
            [(span, region.data[span.where]) for region, span in writes.items()],
            set(dispatch.memory.reached),
            {mode: set(steps) for mode, steps in launch.program.steps.items()},
            launch.counts,
            launch.waves,
            launch.findings,
            {group: each for group, each in self.recorder.records.items() if group in self.share},
        )
        is_bound = dispatch.sync_resources or dispatch.counted_barriers or dispatch.latest_time
        return None if is_bound else outcome

    def finish(self) -> bool:
        """Whether the share is done. A helper that is slow, or is stuck on a lock that it
        inherited, is awaited only for twice the time that an equal share has taken here."""
        try:
            with Immediate():
                is_ready = self.answer.poll(
                    2 * (monotonic() - self.started) + _LEAST_PATIENCE_SECONDS
                )
                outcome: _Outcome | None = self.answer.recv() if is_ready else None
        except (EOFError, OSError):
            return False
        if outcome is None or not self._holds(outcome):
            return False
        launch = self.launch
        for region, (span, data) in zip(self.before, outcome.writes, strict=True):
            np.copyto(region.data[span.where], data, where=span.mask)
        for base in outcome.reached:
            launch.dispatch.memory.region_at(base, None)
        for mode, addresses in outcome.decoded.items():
            for address in addresses - launch.program.steps[mode].keys():
                launch.program.step_at(address, mode)
        launch.include(outcome.counts, outcome.waves, outcome.findings)
        self.recorder.records.update(outcome.records)
        return True

    def _holds(self, outcome: _Outcome) -> bool:
        for (region, old), span in zip(self.before.items(), outcome.reads, strict=True):
            if np.count_nonzero((region.data[span.where] != old[span.where]) & span.mask):
                return False
        return self.before.keys() == set(self.launch.dispatch.memory.written())

    def stop(self) -> None:
        self.answer.close()
        try:
            os.kill(self.process, signal.SIGKILL)
            os.waitpid(self.process, 0)
        except (ProcessLookupError, ChildProcessError):
            pass  # the program ignores SIGCHLD, or reaps all children itself


def _shares(launch: Dispatcher, jobs: int, batch_seconds: float) -> list[range]:
    """Of the work-groups that are left, in whole batches. The first is no helper's."""
    if launch.batches or len(launch.unstarted) != 1:
        return []
    rest, size, memory = launch.unstarted[0], launch.batch_size, launch.dispatch.memory
    batches = -(-len(rest) // size)
    least = LEAST_SHARE_SECONDS + sum(each.size for each in memory.written()) / _BYTES_A_SECOND
    count = min(jobs, batches, int(batches * batch_seconds / least))
    if count < 2 or memory.has_aliases():
        return []
    edges = [-(-batches * n // count) * size for n in range(count + 1)]
    return [rest[edges[n] : edges[n + 1]] for n in range(count)]


def run_spread(launch: Dispatcher, recorder: Recorder, jobs: int) -> Generator[None, None, None]:
    """As `launch.run()`, on up to `jobs` cores."""
    steps, start = launch.run(), monotonic()
    yield next(steps, None)
    helpers: dict[range, _Helper] = {}
    try:
        if shares := _shares(launch, jobs, monotonic() - start):
            launch.unstarted = deque(shares)
            before = {region: region.data.copy() for region in launch.dispatch.memory.written()}
            for share in shares[1:]:
                try:
                    helpers[share] = _Helper(launch, recorder, share, before)
                except OSError:  # no more processes can be had
                    break
        for _ in steps:
            while not launch.batches and launch.unstarted and launch.unstarted[0] in helpers:
                if not helpers[launch.unstarted[0]].finish():
                    break
                launch.unstarted.popleft()
            yield
    finally:
        for helper in helpers.values():
            helper.stop()
