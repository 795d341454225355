"""The timing model behind `Report.cycles`. It is for comparing two compilations of one kernel.

A wave issues in order, pays each instruction's issue cycles, and stalls at a wait until the
operations waited for are complete, and at a barrier until its work-group is there. The launch runs
on one compute unit (on RDNA, one work-group processor) of four SIMDs, and takes the longest of:

- its slowest wave;
- the time of all its waves, divided by how many fit at once;
- the time for which the busiest unit is busy.

Issue rates follow the manuals. Latencies are round figures. There are no caches, bank conflicts or
stalls between dependent arithmetic instructions.
"""

import re
from typing import NamedTuple

from wavesmith.mc.inst import Inst
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target

SIMDS = 4
_LATENCIES = {Flag.VMEM: 400, Flag.LDS: 64, Flag.SMEM: 64}
_BYTES_PER_CYCLE = {Flag.VMEM: 64, Flag.LDS: 128}
_QUARTER_RATE = re.compile(r"v_(mul_(lo|hi)_[iu]32|mad_[iu]64_[iu]32)$")
_FREE_HINTS = ("s_delay_alu", "s_clause")
_WMMA_CYCLES = 32


class Cost(NamedTuple):
    issue: int  # cycles before the wave can issue again
    unit: str
    busy: float  # cycles for which the compute unit's units of that kind are taken


def latency(flags: int) -> int:
    return next((cycles for unit, cycles in _LATENCIES.items() if flags & unit), 0)


def _slowdown(inst: Inst, target: Target) -> int:
    """How many times longer than `v_add_f32` a vector instruction takes."""
    instruction = inst.form.instruction
    if _QUARTER_RATE.match(instruction.name):
        return target.multiply_slowdown
    slowdown = 4 if instruction.flags & Flag.TRANSCENDENTAL else 1
    return slowdown * (target.double_slowdown if instruction.flags & Flag.DOUBLE else 1)


def cost(inst: Inst, target: Target) -> Cost:
    instruction, turn = inst.form.instruction, target.issue_cycles
    if instruction.flags & Flag.MATRIX:
        cycles = 4 * instruction.passes or _WMMA_CYCLES
        return Cost(cycles, "matrix" if target.has(Feature.MFMA) else "vector", cycles / SIMDS)
    if instruction.flags & Flag.VALU:
        cycles = _slowdown(inst, target) * target.wave_size // target.simd_lanes
        return Cost(cycles, "vector", cycles / SIMDS)
    for unit, rate in _BYTES_PER_CYCLE.items():
        if instruction.flags & unit:
            slots = enumerate(inst.form.slots)
            dwords = sum(inst.dwords(n) for n, slot in slots if re.search("dst|data", slot.name))
            return Cost(
                turn, "lds" if unit == Flag.LDS else "memory", 4 * dwords * target.wave_size / rate
            )
    if instruction.name in _FREE_HINTS:
        return Cost(0, "scalar", 0)
    repeats = 1 + (inst.operands[0] & 15) if instruction.name == "s_nop" else 1
    return Cost(turn * repeats, "scalar", turn / SIMDS)
