"""Finds LDS races: two waves use a byte with no barrier between them, and one of them writes it.

Each access leaves a stamp on its bytes: how many barriers its wave had reached. A later access by
another wave comes safely after it only if that wave has passed more barriers than the stamp. Of
the accesses with the newest stamp, each byte keeps those of the lowest and the highest wave, since
at least one of the two differs from any wave that asks. Atomics do not race with each other, nor
do writes of the same value.

In correct code, a barrier passes before anyone asks about most accesses. So they are only listed at
first, and their bytes are stamped when a wave asks that has not passed it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavesmith.sim.emulator.access import READS, UPDATES, WRITES, Access
from wavesmith.sim.emulator.memory import Partitioned, Piece, code_offset
from wavesmith.sim.semantics.table import Array

_CONFLICTS = {READS: (WRITES, UPDATES), WRITES: (READS, UPDATES), UPDATES: (READS, WRITES)}
# A record is a stamp, a wave's number in its group, and an instruction's offset in the code.
_STAMP_SHIFT, _WAVE_SHIFT, _WAVE_MASK = 36, 30, 63
_FLIPS = np.array([[0], [_WAVE_MASK]])  # the second row holds the lowest wave, as its complement
_MOST_LISTED = 128


class Use(NamedTuple):
    """One instruction's access."""

    offsets: Array
    width: int
    ids: Array  # the wave of each offset
    at: int
    stamps: Array  # by resident wave; 0 for those that take no part


class Race(NamedTuple):
    offset: int
    wave: int
    rival: int  # by its number in the work-group
    rival_at: int
    rival_verb: str


class _Ledger:
    """The accesses of one kind. A record stands for `unit` bytes, which no access has yet cut."""

    def __init__(self, size: int, groups: int) -> None:
        self.unit = 16
        self.records = np.zeros((2, size // self.unit), np.int64)
        self.listed: list[Use] = []
        self.newest = np.zeros(groups, int)  # stamp

    def places(self, use: Use) -> tuple[Array, Array]:
        """The records that it reaches, and the wave for each."""
        edges = int(np.bitwise_or.reduce(use.offsets)) | use.width | self.unit
        if (unit := edges & -edges) < self.unit:
            self.records, self.unit = self.records.repeat(self.unit // unit, axis=1), unit
        firsts, count = use.offsets >> unit.bit_length() - 1, use.width // unit
        if count == 1:
            return firsts, use.ids
        return (firsts[:, None] + np.arange(count)).ravel(), use.ids.repeat(count)


class LdsRaces:
    """The three arrays are those of `Barriers`."""

    def __init__(
        self, lds: Partitioned, waves_per_group: int, reached: Array, passed: Array, live: Array
    ) -> None:
        self.region = lds.region
        self.waves_per_group = waves_per_group
        self.reached, self.passed, self.live = reached, passed, live
        self.numbers = np.arange(len(live)) % waves_per_group
        groups = len(live) // waves_per_group
        self.ledgers = {access: _Ledger(lds.region.size, groups) for access in _CONFLICTS}

    def note(
        self, piece: Piece, width: int, ids: Array, at: int, access: Access, data: Array | None
    ) -> Iterator[Race]:
        """Call this before the access. `data` is what a write is about to store."""
        stamps = np.zeros(len(self.live), int)
        stamps[ids] = 1
        stamps *= self.reached + 1
        use, ledger = Use(piece.offsets, width, ids, at, stamps), self.ledgers[access]
        for earlier in _CONFLICTS[access]:
            yield from self._check(use, earlier)
        if data is not None:
            yield from self._check_values(use, piece, data)
        ledger.listed.append(use)
        ledger.newest = np.maximum(ledger.newest, self._by_group(stamps).max(axis=1))
        if data is not None:
            piece.write(data)
            yield from self._check_values(use, piece, data)
        if len(ledger.listed) > _MOST_LISTED:
            self._stamp(ledger)

    def _by_group(self, values: Array) -> Array:
        return values.reshape(-1, self.waves_per_group)

    def _check_values(self, use: Use, piece: Piece, data: Array) -> Iterator[Race]:
        """Against other writes, at the bytes that now hold something other than `data`."""
        if not self._may_race(use, WRITES):
            return
        values = np.ascontiguousarray(data).view(np.uint8)
        differs = piece.read(use.width).view(np.uint8) != values
        if np.count_nonzero(differs) and (suspects := list(self._check(use, WRITES))):
            lanes, within = divmod(np.flatnonzero(differs), use.width)
            bytewise = use._replace(
                offsets=use.offsets[lanes] + within, width=1, ids=use.ids[lanes]
            )
            yield from suspects if differs.all() else self._check(bytewise, WRITES)

    def _may_race(self, use: Use, earlier: Access) -> bool:
        unpassed = self._by_group(self.passed) < self.ledgers[earlier].newest[:, None]
        return bool(np.count_nonzero(unpassed.ravel() * use.stamps))

    def _stamp(self, ledger: _Ledger) -> None:
        passed = self._by_group(np.where(self.live, self.passed, np.iinfo(int).max)).min(axis=1)
        for use in ledger.listed:
            if np.count_nonzero(self._by_group(use.stamps) > passed[:, None]):
                places, ids = ledger.places(use)
                common = use.stamps << _STAMP_SHIFT | code_offset(use.at)
                for row, numbers in zip(ledger.records, self.numbers ^ _FLIPS, strict=True):
                    np.maximum.at(row, places, (common | numbers << _WAVE_SHIFT).take(ids))
        ledger.listed.clear()

    def _check(self, use: Use, earlier: Access) -> Iterator[Race]:
        if not self._may_race(use, earlier):
            return
        ledger = self.ledgers[earlier]
        self._stamp(ledger)
        places, ids = ledger.places(use)
        records = ledger.records.take(places, axis=1)
        unordered = records >> _STAMP_SHIFT > self.passed.take(ids)
        if not np.count_nonzero(unordered):
            return
        others = records >> _WAVE_SHIFT & _WAVE_MASK ^ _FLIPS
        for row, n in np.argwhere(unordered & (others != self.numbers.take(ids)))[:1]:
            at = use.at - code_offset(use.at) + int(records[row, n]) % (1 << _WAVE_SHIFT)
            yield Race(
                int(places[n]) * ledger.unit, int(ids[n]), int(others[row, n]), at, earlier.verb
            )
