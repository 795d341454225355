"""Where accesses to LDS and to scratch lie, whichever instruction makes them."""

import numpy as np

from wavesmith.sim.emulator import memory
from wavesmith.sim.emulator.counters import FILLS_LDS, LOADS, counter_names
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.memory import SCRATCH_BASE, SCRATCH_OFFSET, Piece, among
from wavesmith.sim.emulator.residents import Residents
from wavesmith.sim.emulator.waves import Scalar, Waves, collapse, combine
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import FLAT_SCRATCH, M0


def misaligned_lds_fails(target: Target, width: int) -> bool:
    return width > 4 and target.lds_misaligned_bug


def in_lds(
    waves: Waves, offsets: Array, lanes: Array | None, width: int, fills: bool = False
) -> Piece:
    """`fills` marks a load direct to LDS, which may follow another."""
    residents = waves.residents
    if residents.m0_limits_lds:
        beyond = offsets + width - 1 > among(waves.broadcast(waves.scalars[M0]), lanes)
        memory.forbid(beyond, lanes, "the LDS address is beyond the limit in m0")
    piece = residents.lds.resolve(offsets, waves.lds_starts, lanes, width)
    if waves.counters.pending & FILLS_LDS and not fills:
        dwords = piece.dwords(width)
        for load in waves.counters.queues[LOADS]:
            if load.lds_dwords is not None and np.isin(dwords, load.lds_dwords).any():
                counter = counter_names(residents.target).names[LOADS]
                cause = residents.kernel.describe(load.address)
                raise Violation(f"uses LDS with no wait on {counter} for {cause}")
    return piece


def scratch_offsets(residents: Residents, ids: Array) -> Scalar:
    """Where each wave's scratch memory starts, from `SCRATCH_BASE`."""
    return collapse((ids * residents.wave_scratch).tolist())


def flat_scratch(residents: Residents, ids: Array) -> Scalar:
    """What the FLAT_SCRATCH register must hold."""
    offsets = scratch_offsets(residents, ids)
    if residents.target.has(Feature.FLAT_SCRATCH_POINTER):
        return combine(SCRATCH_BASE.__add__, offsets)
    return combine(lambda n: SCRATCH_OFFSET + n >> 8 << 32 | residents.scratch.size, offsets)


def in_scratch(waves: Waves, offsets: Array, lanes: Array | None, width: int) -> Piece:
    """Through the FLAT_SCRATCH register, which the kernel or the hardware must have set."""
    if len(offsets) and waves.pair(FLAT_SCRATCH) != flat_scratch(waves.residents, waves.ids):
        message = "flat_scratch does not point at this wave's scratch memory"
        raise Violation(message, memory.lane_at(lanes, 0))
    return waves.residents.scratch.resolve(offsets, waves.scratch_starts, lanes, width)


def in_swizzled_scratch(waves: Waves, addresses: Array, lanes: Array | None, width: int) -> Piece:
    """In memory, the lanes' scratch is interleaved dword by dword."""
    residents = waves.residents
    within = addresses - among(waves.lane_waves, lanes) * residents.wave_scratch - SCRATCH_BASE
    row, column = divmod(within, 4 * waves.wave_size)
    foreign = column >> 2 != among(waves.lane_numbers, lanes)
    memory.forbid(foreign, lanes, "the address is in another lane's scratch")
    return residents.scratch.resolve(4 * row + (column & 3), waves.scratch_starts, lanes, width)
