"""Where accesses to LDS and to scratch lie, whichever instruction makes them."""

import numpy as np

from wavesmith.sim.emulator import memory
from wavesmith.sim.emulator.counters import ASYNC, FILLS_LDS, LOADS, TENSORS, counter_names
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.memory import SCRATCH_BASE, SCRATCH_OFFSET, Piece, among
from wavesmith.sim.emulator.residents import Residents
from wavesmith.sim.emulator.waves import Scalar, Waves, collapse, combine
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import FLAT_SCRATCH, M0

GLOBAL_SCRATCH = 1 << 62 | 0xFFFFFF00  # so that adding an offset may carry
_WAVE_SHIFT, _LANE_SHIFT = 33, 52


def misaligned_lds_fails(target: Target, width: int) -> bool:
    return width > 4 and target.lds_misaligned_bug


# Hardware drops a write beyond LDS. Triton counts on that, and gives idle lanes this address.
NOWHERE = 0x7FFFFFFF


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
        _check_fills(waves, piece, width)
    return piece


def _fills_under(waves: Waves, piece: Piece, width: int) -> list[Piece]:
    """Pieces of `lds_fills` that cover every dword of an access, at its width in whole dwords."""
    starts = [piece.offsets & -4]
    if np.bitwise_or.reduce(piece.offsets) % min(width, 4):
        starts.append(piece.offsets + (width - 1) % 4 & -4)
    return [Piece(waves.residents.lds_fills, each, None) for each in starts]


def note_fill(waves: Waves, pieces: list[tuple[Piece, int]], counter: int) -> None:
    """The load that was issued last writes these pieces of LDS, each with its width."""
    waves.residents.fill_count += 1
    number = waves.residents.fill_count
    for piece, width in pieces:
        if width < 4:  # it counts for the dwords that it starts
            piece, width = piece.part(np.flatnonzero(piece.offsets & 3 == 0)), 4
        numbers = np.full(len(piece.offsets) * width // 4, number, np.uint32)
        for part in _fills_under(waves, piece, width):
            part.write(numbers.view(memory.element_type(width)))
    waves.counters.fills_lds(counter, number)


def _check_fills(waves: Waves, piece: Piece, width: int) -> None:
    queues = waves.counters.queues
    loads = [(at, load) for at in (LOADS, ASYNC, TENSORS) for load in queues[at] if load.fill]
    for part in _fills_under(waves, piece, width):
        numbers = part.read(width + 3 & -4).view(np.uint32)
        newest = numbers.max(initial=0)
        for at, load in loads:
            if load.fill <= newest and load.fill in numbers:
                counter = counter_names(waves.residents.target).names[at]
                cause = waves.residents.kernel.describe(load.address)
                raise Violation(f"uses LDS with no wait on {counter} for {cause}")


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


def global_scratch_bases(ids: Array) -> Scalar:
    """The flat address of each wave's scratch memory, where any wave can reach it."""
    return collapse((GLOBAL_SCRATCH + (ids << _WAVE_SHIFT)).tolist())


def in_global_scratch(waves: Waves, addresses: Array, lanes: Array | None, width: int) -> Piece:
    residents, within = waves.residents, addresses - GLOBAL_SCRATCH
    owners = (within & (1 << _LANE_SHIFT) - 1) >> _WAVE_SHIFT
    is_stray = (owners >= len(residents.items)) | (within >> _LANE_SHIFT >= waves.wave_size)
    memory.forbid(is_stray, lanes, "the address is in no wave's scratch memory")
    starts = np.zeros(waves.size, np.int64)
    starts[slice(None) if lanes is None else lanes] = owners * waves.wave_size + (
        within >> _LANE_SHIFT
    )
    offsets = within & (1 << _WAVE_SHIFT) - 1
    return residents.scratch.resolve(offsets, starts * residents.scratch.stride, lanes, width)


def in_swizzled_scratch(waves: Waves, addresses: Array, lanes: Array | None, width: int) -> Piece:
    """In memory, the lanes' scratch is interleaved dword by dword."""
    residents = waves.residents
    within = addresses - among(waves.lane_waves, lanes) * residents.wave_scratch - SCRATCH_BASE
    row, column = divmod(within, 4 * waves.wave_size)
    foreign = column >> 2 != among(waves.lane_numbers, lanes)
    memory.forbid(foreign, lanes, "the address is in another lane's scratch")
    return residents.scratch.resolve(4 * row + (column & 3), waves.scratch_starts, lanes, width)
