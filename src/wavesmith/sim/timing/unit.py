"""Steps the waves of one compute unit through time. On RDNA that is a work-group processor.

A wave issues its bundles in order. One that needs a pipe while it is taken waits there, and the
pipe goes to the wave of the highest priority, and among those to the oldest. Events and waiting
waves are integers: a time, if any, and under it a rank that ends with the wave's number. They are
kept negated in sorted lists, which at these lengths are quicker than heaps.
"""

from bisect import insort
from collections.abc import Iterator
from typing import Final, Protocol, final

from wavesmith.interrupts import poll
from wavesmith.sim.timing.memory import DataShare, Queue, SharedMemory, VectorMemory
from wavesmith.sim.timing.work import (
    BARRIER,
    LDS,
    MATRIX,
    MEMORY,
    PRIORITY,
    SCALAR_MEMORY,
    VECTOR,
    WAIT,
    Bundle,
    Footprint,
    Path,
)
from wavesmith.target.timings import SIMDS, Timings

_NUMBER_BITS: Final = 13
_NUMBER: Final = (1 << _NUMBER_BITS) - 1
_TOP_PRIORITY: Final = 3
_PIPE: Final = 4 << _NUMBER_BITS  # a pipe's rank, which is after those of all waves
_RANK_BITS: Final = 16
_POLL_EVERY: Final = 4096


def _insert(ordered: list[int], value: int) -> None:
    if not ordered or value >= ordered[-1]:
        ordered.append(value)
    else:
        insort(ordered, value)


@final
class Pipe:
    def __init__(self, number: int, cause: str) -> None:
        self.rank = _PIPE | number
        self.cause = cause  # of a stall here
        self.free = 0
        self.waiting: list[int] = []
        self.is_due = False  # it has an event


@final
class Simd:
    """It shares `lds` and `memory` with the others of its compute unit, and `bus` with one."""

    def __init__(
        self, number: int, pipes: list[Pipe], lds: DataShare, bus: Pipe, memory: VectorMemory
    ) -> None:
        self.number = number
        self.pipes = pipes  # by kind of bundle
        self.lds = lds
        self.bus = bus
        self.memory = memory
        self.lds_queue = Queue(memory.timings.lds_queue)
        self.scalar_free = 0
        self.transcendental_free = 0


@final
class Group:
    def __init__(self, place: int, waves: int, is_first: bool) -> None:
        self.place = place  # among those that are resident at once
        self.is_first = is_first  # to have that place
        self.live = waves
        self.end = 0
        self.arrived = 0
        self.releases: list[int] = []  # the time of each barrier
        self.waiting: list[Wave] = []


@final
class Wave:
    def __init__(self, number: int, path: Path, simd: Simd, group: Group, counters: int) -> None:
        self.number = number
        self.rank = _TOP_PRIORITY << _NUMBER_BITS | number
        self.path = path
        self.simd = simd
        self.group = group
        self.at = 0  # its next bundle
        self.accesses = 0
        self.barriers = 0  # passed
        self.ready = 0
        self.drained = 0
        self.outstanding: list[list[int]] = [[] for _ in range(counters)]  # when each completes
        self.last_done = [0] * counters  # of vector memory, which completes in order


class Watcher(Protocol):
    """Is told how each wave spends its time. `wave.ready` is the cycle that it has got to."""

    def stall(self, wave: Wave, bundle: Bundle, until: int, cause: str) -> None: ...

    def issue(self, wave: Wave, bundle: Bundle) -> None: ...

    def access(self, wave: Wave, bundle: Bundle, footprint: Footprint, done: int) -> None: ...

    def end(self, wave: Wave) -> None: ...


@final
class ComputeUnit:
    """`resident` work-groups run at once. `capacities` are those of the wait counters."""

    def __init__(
        self,
        timings: Timings,
        shared: SharedMemory,
        groups: Iterator[list[Path]],
        resident: int,
        capacities: list[int],
        watcher: Watcher | None,
    ) -> None:
        self.timings = timings
        self.shared = shared
        self.groups = groups
        self.resident = resident
        self.capacities = capacities
        self.watcher = watcher
        self.events: list[int] = []
        self.waves: list[Wave] = []
        self.pipes: list[Pipe] = []
        self.simds: list[Simd] = []
        self.memory_queues: list[Queue] = []
        self.instructions = 0
        self.end = 0  # of the last wave
        for _ in range(SIMDS // timings.target.simds):
            lds, memory = DataShare(), VectorMemory(timings, shared)
            memory_pipe, queue = self._pipe("memory queue"), Queue(timings.memory_queue)
            for _ in range(timings.target.simds // 2):
                bus = self._pipe("")
                for _ in range(2):
                    own = [self._pipe(name) for name in ("vector unit", "matrix unit", "LDS queue")]
                    self.simds.append(Simd(len(self.simds), [*own, memory_pipe], lds, bus, memory))
                    self.memory_queues.append(queue)

    def _pipe(self, cause: str) -> Pipe:
        self.pipes.append(Pipe(len(self.pipes), cause))
        return self.pipes[-1]

    def run(self) -> None:
        for place in range(self.resident):
            self._start(place, len(self.waves) * self.timings.turn, True)
        events, waves, count = self.events, self.waves, 0
        while events:
            event = -events.pop()
            if event & _PIPE:
                self._grant(self.pipes[event & _NUMBER], event >> _RANK_BITS)
            else:
                self._step(waves[event & _NUMBER])
            count += 1
            if not count % _POLL_EVERY:
                poll()

    def _schedule(self, time: int, rank: int) -> None:
        _insert(self.events, -(time << _RANK_BITS | rank))

    def _start(self, place: int, now: int, is_first: bool) -> None:
        """Waves go to the SIMDs in turn. In RDNA's CU mode, a work-group keeps to one pair."""
        paths = next(self.groups, None)
        if paths is None:
            return
        target, group = self.timings.target, Group(place, len(paths), is_first)
        width = target.simds if target.cu_mode else SIMDS
        sides = SIMDS // width
        for index, path in enumerate(paths):
            simd = self.simds[place % sides * width + (place // sides * len(paths) + index) % width]
            wave = Wave(len(self.waves), path, simd, group, len(self.capacities))
            wave.ready = now + index * self.timings.turn
            self.waves.append(wave)
            self._schedule(wave.ready, wave.rank)

    def _stall(self, wave: Wave, bundle: Bundle, until: int, cause: str) -> None:
        if until > wave.ready:
            if self.watcher is not None:
                self.watcher.stall(wave, bundle, until, cause)
            wave.ready = until

    def _grant(self, pipe: Pipe, now: int) -> None:
        if pipe.free <= now:
            wave = self.waves[-pipe.waiting.pop() & _NUMBER]
            self._stall(wave, wave.path.bundles[wave.at], now, pipe.cause)
            self._step(wave)
        if pipe.waiting:
            self._schedule(max(pipe.free, now), pipe.rank)
        else:
            pipe.is_due = False

    def _parks(self, wave: Wave, pipe: Pipe) -> bool:
        """If the pipe is taken, or a better wave waits for it, then this one waits too."""
        if pipe.free <= wave.ready and not (pipe.waiting and -pipe.waiting[-1] < wave.rank):
            return False
        _insert(pipe.waiting, -wave.rank)
        if not pipe.is_due:
            pipe.is_due = True
            self._schedule(pipe.free, pipe.rank)
        return True

    def _step(self, wave: Wave) -> None:
        """Issue the wave's next bundle, and the waits after it. It is due now."""
        bundles, simd, now = wave.path.bundles, wave.simd, wave.ready
        bundle = bundles[wave.at]
        kind = bundle.kind
        if kind <= MATRIX:
            vector, matrix = simd.pipes[VECTOR], simd.pipes[MATRIX]
            if (kind == MATRIX or bundle.needs_matrix_unit) and self._parks(wave, matrix):
                return
            if self._parks(wave, vector):
                return
            vector.free = now + bundle.vector
            vector.cause = matrix.cause if kind == MATRIX else "vector unit"
            if kind == MATRIX:
                matrix.free = now + bundle.matrix
        elif kind <= MEMORY or kind == SCALAR_MEMORY:
            if not self._access(wave, bundle):
                return
        elif kind == WAIT:
            self._wait(wave, bundle)
        elif kind == BARRIER:
            if not self._barrier(wave, bundle):
                return
        elif kind == PRIORITY:
            wave.rank = _TOP_PRIORITY - bundle.priority << _NUMBER_BITS | wave.number
        self._issue(wave, bundle)
        while wave.at < len(bundles):
            bundle = bundles[wave.at]
            if bundle.kind != WAIT:
                if bundle.kind == LDS or bundle.kind == MEMORY:
                    self._stall(wave, bundle, wave.drained, "dependence")
                self._schedule(wave.ready, wave.rank)
                return
            self._wait(wave, bundle)
            self._issue(wave, bundle)
        self._end(wave, bundle)

    def _issue(self, wave: Wave, bundle: Bundle) -> None:
        """The scalar and transcendental units are shared too, first come first served."""
        simd, now = wave.simd, wave.ready
        if self.watcher is not None:
            self.watcher.issue(wave, bundle)
        wave.ready = now + bundle.cycles
        wave.at += 1
        self.instructions += bundle.instructions
        if bundle.scalar:
            simd.scalar_free = max(simd.scalar_free, now) + bundle.scalar
            self._stall(wave, bundle, simd.scalar_free, "scalar unit")
        if bundle.transcendental:
            start = max(simd.transcendental_free, now)
            simd.transcendental_free = start + bundle.transcendental
            self._stall(
                wave, bundle, start + min(bundle.transcendental, bundle.cycles), "vector unit"
            )
        if bundle.drain:
            wave.drained = now + bundle.drain

    def _access(self, wave: Wave, bundle: Bundle) -> bool:
        """Returns whether it has issued."""
        simd, now = wave.simd, wave.ready
        for counter in bundle.counters:  # rather than let a counter overflow, the wave waits
            queue = wave.outstanding[counter]
            if len(queue) >= self.capacities[counter]:
                self._stall(wave, bundle, queue.pop(0), "wait")
        if wave.ready > now:
            self._schedule(wave.ready, wave.rank)
            return False
        if bundle.kind != SCALAR_MEMORY and self._parks(wave, simd.pipes[bundle.kind]):
            return False
        footprint, base = wave.path.footprints[wave.accesses], wave.path.bases[wave.accesses]
        wave.accesses += 1
        if bundle.kind == SCALAR_MEMORY:
            done = self.shared.scalar_load(base + footprint.lines[0], now)
        elif bundle.kind == LDS:
            simd.bus.free = max(simd.bus.free, now) + bundle.lds_bus
            served = max(simd.lds.serve(footprint, now), simd.bus.free)
            simd.pipes[LDS].free = simd.lds_queue.enter(served)
            done = served + self.timings.lds_latency
        else:
            done = simd.memory.serve(bundle, footprint, base, now)
            simd.pipes[MEMORY].free = self.memory_queues[simd.number].enter(simd.memory.free)
            if footprint.phases:  # by a flat address, or straight from memory
                done = max(done, simd.lds.serve(footprint, now) + self.timings.lds_latency)
            if bundle.counters:
                counter = bundle.counters[0]
                done = wave.last_done[counter] = max(done, wave.last_done[counter])
        for counter in bundle.counters:
            _insert(wave.outstanding[counter], done)
        if self.watcher is not None:
            self.watcher.access(wave, bundle, footprint, done)
        return True

    def _wait(self, wave: Wave, bundle: Bundle) -> None:
        for counter, allowed in bundle.awaited:
            queue = wave.outstanding[counter]
            if (excess := len(queue) - allowed) > 0:
                self._stall(wave, bundle, queue[excess - 1], "wait")
                del queue[:excess]

    def _barrier(self, wave: Wave, bundle: Bundle) -> bool:
        """Returns whether the wave goes on."""
        group = wave.group
        if bundle.signals:
            group.arrived += 1
            self._release(group, wave.ready)
        if bundle.waits:
            if wave.barriers == len(group.releases):
                group.waiting.append(wave)
                return False
            self._pass(wave)
        return True

    def _pass(self, wave: Wave) -> None:
        release = wave.group.releases[wave.barriers]
        self._stall(wave, wave.path.bundles[wave.at], release, "barrier")
        wave.barriers += 1

    def _release(self, group: Group, now: int) -> None:
        if group.arrived < group.live:
            return
        group.arrived = 0
        group.releases.append(now + self.timings.barrier - self.timings.turn)
        waiting, group.waiting = group.waiting, []
        for wave in waiting:
            self._pass(wave)
            self._issue(wave, wave.path.bundles[wave.at])
            self._schedule(wave.ready, wave.rank)

    def _end(self, wave: Wave, last: Bundle) -> None:
        """A wave keeps its place until its stores are done, but holds up no barrier meanwhile."""
        group = wave.group
        group.live -= 1
        if group.arrived:
            self._release(group, wave.ready)
        for queue in wave.outstanding:
            if queue:
                self._stall(wave, last, queue[-1], "wait")
        if self.watcher is not None:
            self.watcher.end(wave)
        group.end = max(group.end, wave.ready)
        if not group.live:
            self.end = max(self.end, group.end)
            self._start(group.place, group.end, False)
