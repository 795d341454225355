"""The tensor data mover, which copies a tile of up to five dimensions between memory and LDS.

A wave gives it a descriptor in SGPRs, and `exec` does not matter. Every work-group of a multicast
makes the same request, so here each copies for itself.
"""

import numpy as np

from wavesmith.sim.emulator.access import READS, WRITES, Access
from wavesmith.sim.emulator.counters import MEMORY_ORDER, TENSORS
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.lds_barriers import arrive_once
from wavesmith.sim.emulator.memory import Piece, element_type
from wavesmith.sim.emulator.races import note_access
from wavesmith.sim.emulator.segments import in_lds, note_fill
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.transfer import issuer
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.table import Array
from wavesmith.sim.semantics.tensors import GROUP_DWORDS, Tile, tile_of


def _descriptors(site: Site, waves: Waves) -> list[int]:
    """Each wave's, as one number."""
    found, shift = [0] * waves.count, 0
    for first, dwords in zip(site.inst.operands, GROUP_DWORDS, strict=False):
        for value in waves.scalars[first : first + dwords]:
            column = value if type(value) is list else [value] * waves.count
            found = [bits | word << shift for bits, word in zip(found, column, strict=True)]
            shift += 32
    return found


def _shown(waves: Waves, lane: int, pieces: list[Piece], width: int, access: Access) -> None:
    """To those who look for races, one lane makes the whole access."""
    if waves.residents.is_watched:
        own = [
            Piece(each.region, each.offsets, np.full(len(each.offsets), lane)) for each in pieces
        ]
        note_access(waves, own, width, access)


def _copy(waves: Waves, lane: int, tile: Tile, loads: bool) -> Piece:
    """Returns the part of LDS that it used."""
    residents, width = waves.residents, tile.element_bytes
    used: Array = tile.inside | loads  # a store passes over the gaps that a padded load left
    offsets, inside = tile.lds_offsets[used], np.flatnonzero(tile.inside[used])
    in_memory = residents.memory.resolve(tile.addresses[tile.inside], inside, width)
    lds = in_lds(waves, offsets, np.full(len(offsets), lane), width, fills=True)
    _shown(waves, lane, in_memory, width, READS if loads else WRITES)
    _shown(waves, lane, [lds], width, WRITES if loads else READS)
    if loads:
        data = np.zeros(len(offsets), element_type(width))
        for piece in in_memory:
            data[piece.lanes] = piece.read(width)
        lds.write(data)
    else:
        data = lds.read(width)
        for piece in in_memory:
            piece.write(data[piece.lanes])
        residents.memory.changes += 1
    return lds


def _move(site: Site) -> Action:
    for first, dwords in zip(site.inst.operands, GROUP_DWORDS, strict=False):
        site.note_read(first, dwords)
    loads, issue = "_load_" in site.name, issuer(site, [(TENSORS, MEMORY_ORDER)])

    def run(waves: Waves) -> None:
        issue(waves)
        filled = []
        for position, descriptor in enumerate(_descriptors(site, waves)):
            lane = position * waves.wave_size
            try:
                if (tile := tile_of(descriptor, loads, site.target.lds_bytes)) is None:
                    continue
                lds = _copy(waves, lane, tile, loads)
                if tile.barrier is not None:
                    arrive_once(waves, lane, tile.barrier)
                elif loads:
                    filled.append((lds, tile.element_bytes))
            except (Violation, OverflowError) as problem:
                problem = problem if isinstance(problem, Violation) else Violation(str(problem))
                problem.lane = lane
                raise problem from None
        note_fill(waves, filled, TENSORS)

    return run


BINDERS: dict[str, Binder] = {r"tensor_(load_to|store_from)_lds": _move}
