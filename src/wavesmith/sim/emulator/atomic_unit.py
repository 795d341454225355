"""Runs atomics. Lanes that meet at an address take turns, and all other lanes go at once."""

import numpy as np

from wavesmith.sim.emulator import mode
from wavesmith.sim.emulator.access import COMPARES, EXCHANGES, FETCHES, REPLACES, UPDATES
from wavesmith.sim.emulator.faults import unsupported
from wavesmith.sim.emulator.memory import Piece, require_alignment
from wavesmith.sim.emulator.polling import note_poll
from wavesmith.sim.emulator.races import note_access
from wavesmith.sim.emulator.site import Action, Site
from wavesmith.sim.emulator.transfer import Locator
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.atomics import atomic_update
from wavesmith.sim.semantics.rounding import flush
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag


class Atomic:
    """`name` is the instruction's, without any mark of a second address."""

    def __init__(self, site: Site, name: str) -> None:
        meaning = atomic_update(name)
        if meaning is None:
            raise unsupported()
        self.site = site
        self.update, self.kind = meaning
        self.width = self.kind.bits // 8
        self.dwords = self.kind.bits // 32
        self.compares = "cmp" in name
        self.swaps = "swap" in name
        self.flushes = "add" in name and name.endswith("_f32") and self._add_flushes()

    def _add_flushes(self) -> bool:
        """LDS obeys the wave's mode. Memory has no denormals before CDNA3 and RDNA4."""
        if self.site.flags & Flag.LDS:
            return mode.flushes_sources(self.site.mode, self.kind)
        return not self.site.target.has(Feature.FLOAT_ATOMIC_DENORMALS)

    def bind(self, data: list[int], result: int | None, locate: Locator) -> Action:
        """`data` has the first register of each operand."""
        readers = [self.site.vector_register(number, self.dwords) for number in data]
        write = None if result is None else self.site.vector_result(result, self.dwords)
        apply = self._compare_in_turns if self.compares else self._update_in_turns
        answered, unanswered = (EXCHANGES, REPLACES) if self.swaps else (FETCHES, UPDATES)
        access = COMPARES if self.compares else answered if write else unanswered

        def run(waves: Waves) -> None:
            pieces, operands = locate(waves), [read(waves) for read in readers]
            residents = waves.residents
            waves.touched.append((pieces, self.width))
            old = np.zeros(waves.size, f"u{self.width}")
            for piece in pieces:
                require_alignment(piece.offsets, piece.lanes, self.width)
                lanes = np.arange(waves.size) if piece.lanes is None else piece.lanes
                old[lanes] = apply(piece, [each[lanes] for each in operands])
            changed = np.zeros(waves.size, bool)
            if shared := [piece for piece in pieces if piece.region.is_global]:
                differs = self._updated(old, operands) != old
                for piece in shared:
                    lanes = np.arange(waves.size) if piece.lanes is None else piece.lanes
                    changed[lanes] = differs[lanes]
                residents.global_reads += 1
                residents.memory.changes += bool(changed.any())
            if residents.is_watched:
                note_access(waves, pieces, self.width, access, changed=changed)
            if write:
                note_poll(waves, shared, old, bool(changed.any()))
                write(waves, old)

        return run

    def _updated(self, old: Array, operands: list[Array]) -> Array:
        values = [each.view(self.kind.dtype) for each in (old, *operands)]
        new: Array = (
            flush(self.update(*map(flush, values))) if self.flushes else self.update(*values)
        )
        return new.view(old.dtype)

    def _outcome(self, piece: Piece, operands: list[Array], turn: Array) -> tuple[Array, Array]:
        """The bits that the lanes at these positions find in memory, and would leave there."""
        old = piece.part(turn).read(self.width)
        return old, self._updated(old, [data[turn] for data in operands])

    def _update_in_turns(self, piece: Piece, operands: list[Array]) -> Array:
        found = np.empty(len(piece.offsets), f"u{self.width}")
        order = np.argsort(piece.offsets, kind="stable")
        ordered = piece.offsets[order]
        ranks = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        firsts = np.flatnonzero(ranks == 0)
        if (
            isinstance(self.update, np.ufunc)
            and not self.flushes
            and len(firsts) < ranks.max(initial=0)
        ):
            for lanes in np.split(order, firsts[1:]):  # few addresses: each one's turns at once
                place = piece.part(lanes[:1])
                terms = np.append(place.read(self.width), operands[0][lanes]).view(self.kind.dtype)
                values = self.update.accumulate(terms, dtype=terms.dtype).view(found.dtype)
                found[lanes] = values[:-1]
                place.write(values[-1:])
            return found
        by_rank = order[np.argsort(ranks, kind="stable")]
        for turn in np.split(by_rank, np.cumsum(np.bincount(ranks))[:-1]):
            found[turn], new = self._outcome(piece, operands, turn)
            piece.part(turn).write(new)
        return found

    def _compare_in_turns(self, piece: Piece, operands: list[Array]) -> Array:
        """Of lanes that contend, most fail. Those that would change nothing go first, together."""
        found = np.empty(len(piece.offsets), f"u{self.width}")
        waiting = np.arange(len(found))
        while len(waiting):
            old, new = self._outcome(piece, operands, waiting)
            found[waiting] = old
            waiting, new = waiting[new != old], new[new != old]
            firsts = np.unique(piece.offsets[waiting], return_index=True)[1]
            piece.part(waiting[firsts]).write(new[firsts])
            waiting = np.delete(waiting, firsts)
        return found
