"""Times one launch: chooses the work-groups to record, and replays them."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from wavesmith.sim.emulator.counters import counter_names
from wavesmith.sim.emulator.dispatch import Dispatch
from wavesmith.sim.emulator.program import Program
from wavesmith.sim.timing.blocks import Blocks
from wavesmith.sim.timing.memory import SharedMemory
from wavesmith.sim.timing.profile import Profile
from wavesmith.sim.timing.profiler import Profiler
from wavesmith.sim.timing.recorder import Recorder
from wavesmith.sim.timing.unit import ComputeUnit
from wavesmith.sim.timing.work import Path
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.timings import SIMDS, timings_of

_ROUNDS = 4  # how many times over the sample fills the unit
_APART = 1 << 44  # lines; beyond all addresses


def _sample(spans: list[range], resident: int) -> list[int]:
    """All work-groups or, of many, runs of neighbours from all over the launch."""
    count = sum(map(len, spans))
    if count <= _ROUNDS * resident:
        return list(chain(*spans))
    firsts = [(count * (2 * n + 1) // _ROUNDS - resident) // 2 for n in range(_ROUNDS)]
    chosen: list[int] = []
    passed = 0
    for span in spans:
        for first in firsts:
            chosen += span[max(first - passed, 0) : max(first + resident - passed, 0)]
        passed += len(span)
    return chosen


@lru_cache(maxsize=32)
def _blocks(program: Program, overlaps: bool) -> Blocks:
    return Blocks(program.reached, timings_of(program.kernel.target), overlaps)


def _repeated(groups: list[list[Path]], count: int) -> Iterator[list[Path]]:
    """Each copy has lines of its own, and so finds the caches as the first did."""
    for number in range(count):
        copy, index = divmod(number, len(groups))
        yield [
            Path(path.bundles, path.footprints, [base + copy * _APART for base in path.bases])
            for path in groups[index]
        ]


class Timing:
    """Give `recorder` to the emulator, and ask for the results when it has finished.

    If `steady`, the launch is timed as a part of a far larger one, which keeps the whole chip full.
    """

    def __init__(
        self, program: Program, dispatch: Dispatch, spans: list[range], steady: bool
    ) -> None:
        target = dispatch.kernel.target
        self.program = program
        self.dispatch = dispatch
        self.steady = steady
        self.timings = timings_of(target)
        self.resident = dispatch.groups_per_unit * (SIMDS // target.simds if target.cu_mode else 1)
        self.recorder = Recorder(self.timings, _sample(spans, self.resident))

    def results(self, counts: dict[int, int], profile: bool) -> tuple[int, Profile | None]:
        """`counts` are by address. What was not timed is taken to run at the pace of what was."""
        if not self.recorder.records:
            return 0, None
        kernel, timings, steps = self.dispatch.kernel, self.timings, self.program.reached
        overlaps = kernel.target.has(Feature.MFMA) and any(
            steps[address].site.flags & Flag.MATRIX for address in counts
        )
        groups = self.recorder.paths(_blocks(self.program, overlaps), kernel.start)
        if self.steady:
            groups = _repeated(list(groups), _ROUNDS * self.resident)
        shared = SharedMemory(timings, self._memory_rate())
        profiler = Profiler(shared) if profile else None
        capacities = counter_names(kernel.target).capacities
        unit = ComputeUnit(timings, shared, groups, self.resident, capacities, profiler)
        unit.run()
        share = unit.instructions / sum(counts.values())
        return round(unit.end / share), profiler.profile(kernel, unit, share) if profiler else None

    def _memory_rate(self) -> float:
        """On the chip, the work-groups would spread over many units, which share the bandwidth.

        They also share caches. If lines like the sample's would add up to more than the launch's
        buffers, then that much does not come from DRAM. Of a larger launch this cannot be known.
        """
        timings, dispatch = self.timings, self.dispatch
        target, groups = timings.target, dispatch.grid.groups
        cached, uncached = timings.loaded_rate * target.compute_units, float(timings.dram_rate)
        if self.steady:
            return cached / target.multiprocessors
        if groups > len(self.recorder.records):
            touched = self.recorder.distinct_lines() * timings.line_bytes
            uncached *= max(touched * groups / len(self.recorder.records) / dispatch.memory.size, 1)
        return min(cached, uncached) / min(groups, target.multiprocessors)
