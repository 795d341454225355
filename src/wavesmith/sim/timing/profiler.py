"""Watches the model run, and sums up what it sees as a `Profile`."""

import zlib
from collections import Counter, defaultdict
from typing import NamedTuple

from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.emulator.memory import code_offset
from wavesmith.sim.timing import work
from wavesmith.sim.timing.loops import Visit, main_loop
from wavesmith.sim.timing.memory import SharedMemory
from wavesmith.sim.timing.profile import UNITS, InstructionProfile, Profile
from wavesmith.sim.timing.unit import ComputeUnit, Wave
from wavesmith.sim.timing.work import Bundle, Footprint

_MOST_VISITS = 400_000


class _Access(NamedTuple):
    bundle: Bundle
    conflict_delay: int  # how much earlier it would be complete, were there no bank conflicts


class Profiler:
    """A `Watcher`. It also keeps the first SIMD's visits, in which the main loop is found."""

    def __init__(self, shared: SharedMemory) -> None:
        self.shared = shared
        self.counts: Counter[Bundle] = Counter()
        self.stalls: Counter[tuple[Bundle, str]] = Counter()
        self.awaited: dict[Bundle, Counter[int]] = defaultdict(Counter)
        self.traffic: dict[int, Counter[str]] = defaultdict(Counter)  # by address
        self.demand: Counter[str] = Counter()  # of the accesses, by unit
        self.accesses: dict[Wave, dict[int, _Access]] = defaultdict(dict)  # by when they complete
        self.transfers: Counter[object] = Counter()  # at the last access
        self.visits: list[Visit] = []
        self.pending: tuple[int, dict[str, float]] = (0, {})  # of the access that is issuing

    def _keeps(self, wave: Wave) -> bool:
        return wave.simd.number == 0 and len(self.visits) < _MOST_VISITS

    def stall(self, wave: Wave, bundle: Bundle, until: int, cause: str) -> None:
        start, delay = wave.ready, 0
        if cause == "wait":
            access = self.accesses[wave][until]
            delay = access.conflict_delay
            self.awaited[bundle][code_offset(access.bundle.address)] += until - start
        elif cause == "LDS queue":
            delay = _conflict_delay(wave)
        middle = max(start, until - delay)
        for first, last, why in ((start, middle, cause), (middle, until, "bank conflict")):
            if first < last:
                self.stalls[bundle, why] += last - first
                if self._keeps(wave):
                    self.visits.append(Visit(wave.number, bundle, first, last, why))

    def access(self, wave: Wave, bundle: Bundle, footprint: Footprint, done: int) -> None:
        memory, l2, scalars = wave.simd.memory, self.shared.l2, self.shared.scalar_cache
        totals = {memory: memory.transfers, l2: l2.misses, scalars: scalars.misses}
        l1_misses, l2_misses, scalar_misses = (n - self.transfers[key] for key, n in totals.items())
        dict.update(self.transfers, totals)
        self.traffic[bundle.address].update(
            conflicts=footprint.conflicts,
            lines=len(footprint.lines),
            l1_misses=l1_misses + scalar_misses,
            l2_misses=l2_misses,
        )
        bus = bundle.lds_bus * 2 / memory.timings.target.simds  # each serves two SIMDs
        demand = {
            "LDS": max(footprint.phases + footprint.conflicts, bus),
            "L1": footprint.cycles * (bundle.kind == work.MEMORY),
            "L2": l1_misses * memory.link_cycles,
            "memory": l2_misses * self.shared.line_cycles,
        }
        self.demand.update(demand)
        self.pending = done, demand
        delay = _conflict_delay(wave) if bundle.kind == work.LDS else 0
        self.accesses[wave].setdefault(done, _Access(bundle, delay))

    def issue(self, wave: Wave, bundle: Bundle) -> None:
        self.counts[bundle] += 1
        if self._keeps(wave):
            start = wave.ready
            self.visits.append(
                Visit(wave.number, bundle, start, start + bundle.cycles, "", *self.pending)
            )
        self.pending = 0, {}

    def end(self, wave: Wave) -> None:
        self.accesses.pop(wave, None)

    def profile(self, kernel: LoadedKernel, unit: ComputeUnit, share: float) -> Profile:
        first = [wave.simd for wave in unit.waves if wave.group.is_first]
        populations = Counter(first)
        simd = unit.simds[0]
        neighbours = sum(each.memory is simd.memory for each in first)
        copies = dict.fromkeys(UNITS, len(populations))
        copies |= dict.fromkeys(("LDS", "L1", "L2"), len({each.memory for each in first}))
        copies["memory"] = 1
        sharing = dict.fromkeys(("LDS", "L1", "L2"), neighbours / populations[simd])
        sharing["memory"] = len(first) / populations[simd]
        demand = self.demand.copy()
        for bundle, count in self.counts.items():
            demand.update({name: count * cycles for name, cycles in bundle.demand().items()})
        busy = {name: demand[name] / copies[name] / unit.end for name in UNITS}
        loop = main_loop(self.visits, sharing)
        most = max(populations.values())
        checksum, instructions = zlib.crc32(kernel.code.elf), self._instructions()
        return Profile(kernel.name, checksum, unit.end, share, most, busy, instructions, loop)

    def _instructions(self) -> dict[int, InstructionProfile]:
        counts: Counter[int] = Counter()
        cycles: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        awaited: dict[int, Counter[int]] = defaultdict(Counter)
        for bundle, count in self.counts.items():
            for part in bundle.parts:
                counts[part.address] += count * (part.cause == "issue")
                cycles[part.address][part.cause] += count * part.cycles
        for (bundle, cause), total in self.stalls.items():
            addresses = bundle.sufferers(cause)
            for address in addresses:
                cycles[address][cause] += total / len(addresses)
        for bundle, totals in self.awaited.items():
            awaited[bundle.sufferers("wait")[0]].update(totals)
        return {
            code_offset(address): InstructionProfile(
                counts[address],
                {cause: total for cause, total in cycles[address].items() if total},
                dict(awaited[address]),
                **self.traffic[address],
            )
            for address in sorted(counts)
        }


def _conflict_delay(wave: Wave) -> int:
    lds, bus = wave.simd.lds, wave.simd.bus.free
    return max(lds.free, bus) - max(lds.ideal_free, bus)
