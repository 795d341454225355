"""Barriers in LDS. Waves and asynchronous copies arrive at one, and waves poll its phase."""

import numpy as np

from wavesmith.sim.emulator.counters import ASYNC, FILLS_LDS, LDS, LDS_ORDER, MEMORY_ORDER
from wavesmith.sim.emulator.memory import Piece, among, require_alignment
from wavesmith.sim.emulator.segments import in_lds
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.transfer import issuer
from wavesmith.sim.emulator.waves import DWORD, Waves
from wavesmith.sim.semantics.table import Array

_COUNT_BITS = 29  # the driver chooses; this is what Triton counts on
_COUNT = (1 << _COUNT_BITS) - 1


def _arrive(waves: Waves, offsets: Array, lanes: Array | None, counts: list[int]) -> list[int]:
    """Returns the old states. When the count runs out it starts again, in the next phase."""
    require_alignment(offsets, lanes, 8)
    piece: Piece = in_lds(waves, offsets, lanes, 8, fills=True)
    states, old = piece.region.window(8), []
    for place, count in zip(piece.offsets.tolist(), counts, strict=True):
        old.append(states.item(place))
        low = old[-1] - count & DWORD
        if low >> _COUNT_BITS - 1 & 1:
            low = low & ~_COUNT | old[-1] >> 32 & 0xFFFF
        states[place] = old[-1] & ~DWORD | low
    waves.residents.stop_finding_races()
    return old


def arrive_once(waves: Waves, lane: int, address: int) -> None:
    _arrive(waves, np.array([address]), np.array([lane]), [1])


def _arrival(site: Site) -> Action:
    address, offset = site.lanes(site.slot("addr")), site.inst.modifier("offset")
    returns = site.inst.form.result_count > 0
    data = site.vector_register(site.operand("data0")) if returns else None
    write = site.vector_result(site.inst.operands[0], 2) if returns else None
    issue = issuer(site, [(LDS, LDS_ORDER) if returns else (ASYNC, MEMORY_ORDER)])

    def run(waves: Waves) -> None:
        lanes = waves.active_lanes()
        counts = among(data(waves) if data else waves.broadcast(1), lanes).tolist()
        old = _arrive(waves, among(address(waves), lanes).astype(np.int64) + offset, lanes, counts)
        if write:
            values = np.zeros(waves.size, np.uint64)
            values[waves.active_flags()] = old
            write(waves, values)
        elif waves.counters.pending & FILLS_LDS:  # the barrier now answers for those loads
            waves.counters.forget_fills(ASYNC)
        issue(waves)

    return run


BINDERS: dict[str, Binder] = {r"ds_atomic_(async_)?barrier_arrive_\w+": _arrival}
