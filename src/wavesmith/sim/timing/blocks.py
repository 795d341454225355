"""Cuts the code that ran into bundles, a basic block at a time.

What does not depend on other waves or on memory is settled here, once: each instruction's issue
cycles, and its stall for the results of earlier arithmetic in the block.
"""

from typing import NamedTuple

from wavesmith.mc.inst import Inst
from wavesmith.sim.emulator.access import READS, load_access
from wavesmith.sim.emulator.program import Step
from wavesmith.sim.emulator.site import Site
from wavesmith.sim.timing import work
from wavesmith.sim.timing.work import Bundle
from wavesmith.target.hazards import DEPENDENCE_FIELDS
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import VGPR0
from wavesmith.target.timings import Timings

# Cycles of a unit. Other waves get their turn only between bundles, so longer ones are less exact.
_LONGEST_BUNDLE = 64
_SCALAR_REGISTERS = (1 << VGPR0) - 1
_PAUSES = (work.WAIT, work.BARRIER)
_KINDS = {
    Flag.MATRIX: work.MATRIX,
    Flag.VALU: work.VECTOR,
    Flag.LDS: work.LDS,
    Flag.VMEM: work.MEMORY,
    Flag.SMEM: work.SCALAR_MEMORY,
}
_BARRIERS = ("s_barrier", "s_barrier_signal", "s_barrier_wait")
# The codes of s_delay_alu: the kind of instruction to wait for, and how many of those back.
_DELAYS = {
    **{code: (Flag.VALU, code) for code in range(1, 5)},
    **{code: (Flag.TRANSCENDENTAL, code - 4) for code in range(5, 8)},
}


class _Producer(NamedTuple):
    kind: int  # Flag.SALU, Flag.VALU or Flag.TRANSCENDENTAL
    writes: int
    near: int  # the cycle from which its own side, scalar or vector, can use its results
    far: int  # and the other


class Scoreboard:
    """Follows one wave through a block, as if it were alone and memory answered at once."""

    def __init__(self, timings: Timings) -> None:
        self.timings = timings
        self.now = 0
        self.producers: list[_Producer] = []
        self.transcendental_free = 0
        self.delays: list[tuple[int, int]] = []  # by s_delay_alu: instructions to go, and the code

    def stall(self, site: Site) -> tuple[int, int]:
        """The cycles before this can issue, and for how many of them it blocks the vector unit.

        A vector instruction that needs another's result waits in the unit, where other waves
        cannot pass it, unless `s_delay_alu` holds its wave back.
        """
        is_vector = site.flags & Flag.VALU
        is_scalar = site.flags & (Flag.SALU | Flag.BRANCH) == Flag.SALU
        held = max(self.now, self._delay()) if self.delays else self.now
        if site.name == "s_waitcnt_depctr":
            held = max(held, self._counted(site.inst.operands[0]))
        elif site.flags & Flag.TRANSCENDENTAL:
            held = max(held, self.transcendental_free)
        needed = held
        for kind, writes, near, far in self.producers:
            if not writes & site.reads:
                continue
            if kind != Flag.SALU and is_vector:
                needed = max(needed, near)
            elif kind == Flag.SALU or writes & site.reads & _SCALAR_REGISTERS:
                held = max(held, near if kind == Flag.SALU and is_scalar else far)
        return max(held, needed) - self.now, max(needed - held, 0)

    def issue(self, site: Site, cycles: int) -> None:
        timings, now, instruction = self.timings, self.now, site.inst.form.instruction
        if site.name == "s_delay_alu":
            codes = site.inst.operands[0]
            self.delays = [(0, codes & 15), (codes >> 4 & 7, codes >> 7 & 15)]
        elif site.flags & Flag.VALU and not site.flags & Flag.MATRIX:
            kind = site.flags & Flag.TRANSCENDENTAL or Flag.VALU
            near = now + timings.result_latency(instruction)
            self.producers.append(
                _Producer(kind, site.writes, near, now + timings.vector_to_scalar)
            )
            if kind == Flag.TRANSCENDENTAL:
                self.transcendental_free = now + timings.vector_cycles(instruction)
        elif site.flags & Flag.SALU and site.writes:
            near, far = now + timings.scalar_latency, now + timings.scalar_to_other
            self.producers.append(_Producer(Flag.SALU, site.writes, near, far))
        self.now += cycles
        while self.producers and max(self.producers[0][2:]) <= self.now:
            del self.producers[0]

    def _delay(self) -> int:
        due = [_DELAYS[code] for left, code in self.delays if not left and code in _DELAYS]
        self.delays = [(left - 1, code) for left, code in self.delays if left]
        times = [0]
        for kind, back in due:
            recent = [each.near for each in self.producers if each.kind == kind]
            times.append(recent[-back] if back <= len(recent) else 0)
        return max(times)

    def _counted(self, immediate: int) -> int:
        """When the counts of `s_waitcnt_depctr` that are 0 have been reached."""
        zero = {name for name, bits in DEPENDENCE_FIELDS.items() if not immediate & bits}
        times = [0]
        for kind, writes, _, far in self.producers:
            if kind == Flag.SALU:
                times.append(far if "sa_sdst" in zero else 0)
            elif "va_vdst" in zero or (writes & _SCALAR_REGISTERS and zero & {"va_sdst", "va_vcc"}):
                times.append(far)
        return max(times)


def _data_dwords(inst: Inst) -> int:
    """What goes over the bus between a SIMD and LDS, in its busier direction."""
    sizes = [0, 0]
    for index, slot in enumerate(inst.form.slots):
        sizes[slot.is_result] += inst.dwords(index)
    return max(sizes)


def _kind(site: Site) -> int:
    for flags, kind in _KINDS.items():
        if site.flags & flags:
            return kind
    if site.awaited:
        return work.WAIT
    if site.name in _BARRIERS:
        return work.BARRIER
    return work.PRIORITY if site.name == "s_setprio" else work.SCALAR


class Blocks:
    """The bundles of one kernel's blocks. `steps` has each instruction that has run.

    If vector instructions may fill the gaps between matrix instructions, which is what `overlaps`
    says, each is a bundle by itself.
    """

    def __init__(self, steps: dict[int, Step], timings: Timings, overlaps: bool = False) -> None:
        self.steps = steps
        self.timings = timings
        self.longest = timings.turn if overlaps else _LONGEST_BUNDLE
        self._known: dict[tuple[int, int], list[Bundle]] = {}

    def between(self, start: int, following: int) -> list[Bundle]:
        """From `start` to the next branch, which went on at `following`."""
        if (start, following) not in self._known:
            self._known[start, following] = self._cut(start, following)
        return self._known[start, following]

    def _cut(self, address: int, following: int) -> list[Bundle]:
        bundles: list[Bundle] = []
        board = Scoreboard(self.timings)
        while True:
            step = self.steps[address]
            site, kind = step.site, _kind(step.site)
            stall, blocking = board.stall(site) if site.name != "s_delay_alu" else (0, 0)
            if stall:  # it belongs before any wait, since it passes while the wave waits
                earlier = next(b for b in reversed(bundles) if b.kind not in _PAUSES)
                earlier.add(address, stall, "dependence")
                earlier.vector += blocking * (earlier.kind == work.VECTOR)
                board.now += stall
            if not bundles or not self._takes(bundles[-1], kind):
                bundles.append(Bundle(kind, address))
            cycles = self._fill(bundles[-1], kind, site, address + step.size != following)
            bundles[-1].add(address, cycles, "issue")
            bundles[-1].instructions += 1
            if kind == work.VECTOR:
                bundles[-1].vector_addresses.append(address)
            board.issue(site, cycles)
            if site.flags & Flag.BRANCH:
                is_call = "call" in site.inst.form.instruction.hazard_kinds
                bundles[-1].jumps_to = following
                bundles[-1].returns_to = address + step.size if is_call else 0
                return bundles
            address += step.size

    def _takes(self, bundle: Bundle, kind: int) -> bool:
        if kind == work.SCALAR:
            return bundle.kind in (work.SCALAR, work.VECTOR) and bundle.scalar < _LONGEST_BUNDLE
        return kind == bundle.kind == work.VECTOR and bundle.vector < self.longest

    def _fill(self, bundle: Bundle, kind: int, site: Site, leaves: bool) -> int:
        """Add the instruction's needs to the bundle. Returns its issue cycles."""
        timings, inst, name = self.timings, site.inst, site.name
        instruction, target = inst.form.instruction, site.target
        if kind == work.VECTOR:
            cycles = timings.vector_cycles(instruction)
            if site.flags & Flag.TRANSCENDENTAL and timings.transcendental_units:
                bundle.transcendental += cycles
                cycles = target.wave_size // timings.simd_lanes
            bundle.vector += cycles
            bundle.drain = bundle.cycles + cycles - timings.turn + timings.vector_drain
            bundle.needs_matrix_unit |= timings.needs_matrix_unit(instruction)
            return cycles
        if kind == work.SCALAR:
            return self._scalar(bundle, site, leaves)
        if kind == work.MATRIX:
            factor = max(inst.dwords(site.slot("src0")), inst.dwords(site.slot("src1")))
            bundle.matrix = timings.matrix_cycles(instruction, factor)
            bundle.vector = timings.matrix_hold(instruction, factor)
            bundle.drain = timings.vector_drain and bundle.vector + timings.vector_drain
        elif kind == work.LDS:
            bundle.lds_bus = 4 * target.wave_size * _data_dwords(inst) // timings.lds_bus_bytes
        elif kind == work.MEMORY:
            bundle.stores = bool(site.flags & Flag.STORES) and not site.writes
            bundle.uses_l1 = not site.flags & Flag.STORES and load_access(inst, target) is READS
        elif kind == work.BARRIER:
            bundle.signals, bundle.waits = name != "s_barrier_wait", name != "s_barrier_signal"
        elif kind == work.PRIORITY:
            bundle.priority = inst.operands[0] & 3
        bundle.counters, bundle.awaited = [counter for counter, _ in site.counted], site.awaited
        return timings.turn

    def _scalar(self, bundle: Bundle, site: Site, leaves: bool) -> int:
        timings, name = self.timings, site.name
        if name in ("s_delay_alu", "s_waitcnt_depctr"):
            return 0
        if name == "s_nop":
            return timings.turn * (1 + (site.inst.operands[0] & 15))
        if name == "s_sleep":
            return timings.turn + timings.sleep * (site.inst.operands[0] & 127)
        if site.flags & Flag.BRANCH:
            return timings.branch_taken if leaves else timings.branch_not_taken
        bundle.scalar += timings.turn * bool(site.writes)
        return timings.turn
