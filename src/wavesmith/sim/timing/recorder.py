"""Notes where the waves of some work-groups branch to, and what their accesses touch.

Waves that the emulator runs in step share one `_Trail`, until they part or meet others.
"""

from collections.abc import Iterator
from itertools import chain, pairwise
from operator import itemgetter

import numpy as np

from wavesmith.sim.emulator.memory import SCRATCH_BASE, Displaced, Piece, among
from wavesmith.sim.emulator.program import Step
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.table import Array
from wavesmith.sim.timing.blocks import Blocks
from wavesmith.sim.timing.footprints import ABSENT, Pattern, footprints_of
from wavesmith.sim.timing.work import Bundle, Footprint, Path
from wavesmith.target.instructions import Flag
from wavesmith.target.timings import SCALAR_LINE_BYTES, Timings

# Branches and accesses: of one wave, and of all. These bound the time and memory of a replay.
_LONGEST_RECORD = 50_000
_MOST_RECORDED = 1_000_000
_MOST_PATTERNS = 1024
_LDS_PERIOD = 16  # moving all addresses by a multiple of this changes no conflict
_ONE_LINE = Footprint(0, 0, [0], 0)


class _Trail:
    """For each access it has a base line, and a footprint for each wave at `positions`."""

    def __init__(self, positions: list[int], records: "list[_Record]", longest: int) -> None:
        self.positions = positions  # of the recorded waves in their set
        self.records = records
        self.room = longest - max([each.length for each in records], default=0)
        self.targets: list[int] = []
        self.bases: list[int] = []
        self.footprints: list[list[Footprint]] = []


class _Record:
    """One wave's trails, with its column in each."""

    def __init__(self) -> None:
        self.trails: list[tuple[_Trail, int]] = []
        self.length = 0  # of all but the last
        self.is_full = False


class Recorder:
    """The emulator calls it after each branch and each access."""

    def __init__(self, timings: Timings, groups: list[int]) -> None:
        self.timings = timings
        self.records: dict[int, dict[int, _Record]] = {group: {} for group in groups}
        self.patterns: dict[tuple[object, ...], list[Footprint]] = {}

    def __call__(self, waves: Waves, step: Step) -> None:
        trail: _Trail = waves.trail or self._start(waves)
        flags = step.site.flags
        if not trail.positions or (waves.pc == waves.at and not flags & Flag.BRANCH):
            pass  # a wave that GWS holds will run the instruction again
        elif flags & Flag.BRANCH:
            trail.targets.append(waves.pc)
            if len(trail.targets) + len(trail.bases) >= trail.room:
                trail.positions = []
                for record in trail.records:
                    record.is_full = True
        else:
            locate = self._scalar_access if flags & Flag.SMEM else self._vector_access
            base, footprints = locate(waves, trail.positions, flags)
            trail.bases.append(base)
            trail.footprints.append(footprints)
        waves.touched.clear()

    def _start(self, waves: Waves) -> _Trail:
        residents, chosen = waves.residents, {}
        is_sampled = not self.records.keys().isdisjoint(residents.groups)
        for position, wave in enumerate(waves.ids.tolist() if is_sampled else ()):
            group, number = divmod(wave, residents.waves_per_group)
            if (records := self.records.get(residents.groups[group])) is not None:
                record = records.get(number) or records.setdefault(number, _Record())
                if not record.is_full:
                    chosen[position] = record
                    record.length += sum(
                        len(t.targets) + len(t.bases) for t, _ in record.trails[-1:]
                    )
        recorded = max(len(self.records), 1) * residents.waves_per_group
        longest = min(_LONGEST_RECORD, _MOST_RECORDED // recorded)
        trail = waves.trail = _Trail(list(chosen), list(chosen.values()), longest)
        for column, record in enumerate(trail.records):
            record.trails.append((trail, column))
        return trail

    def _scalar_access(
        self, waves: Waves, positions: list[int], flags: int
    ) -> tuple[int, list[Footprint]]:
        address = waves.scalar_address
        if type(address) is not list:
            return address // SCALAR_LINE_BYTES, [_ONE_LINE] * len(positions)
        return 0, [Footprint(0, 0, [address[n] // SCALAR_LINE_BYTES], 0) for n in positions]

    def _vector_access(
        self, waves: Waves, positions: list[int], flags: int
    ) -> tuple[int, list[Footprint]]:
        """A loop repeats a few patterns of addresses, so each is worked out once."""
        timings, residents = self.timings, waves.residents
        base: int | None = None
        parts = []
        for pieces, width in waves.touched:
            for piece in pieces:
                if isinstance(piece, Displaced):
                    notes, phase = piece.base.notes, piece.displacement % _LDS_PERIOD
                    if phase not in notes:
                        notes[phase] = _in_lds(waves, positions, piece)
                    parts += [Pattern(each, width, True) for each in notes[phase]]
                elif piece.region is residents.lds.region:
                    parts += [
                        Pattern(each, width, True) for each in _in_lds(waves, positions, piece)
                    ]
                elif len(piece.offsets):
                    offsets, origin = piece.offsets, piece.region.base
                    if piece.region is residents.scratch.region:
                        offsets, origin = _swizzled(waves, piece, width), SCRATCH_BASE
                    if base is None:
                        base = (origin + offsets.item(0)) // timings.line_bytes
                    origin -= base * timings.line_bytes
                    addresses = _by_wave(waves, positions, offsets, origin, piece.lanes)
                    parts.append(Pattern(addresses.tobytes(), width, False))
        key = (flags, len(positions), *parts)
        if (footprints := self.patterns.get(key)) is None:
            if len(self.patterns) >= _MOST_PATTERNS:
                self.patterns.clear()
            footprints = self.patterns[key] = footprints_of(timings, parts, len(positions), flags)
        return base or 0, footprints

    def distinct_lines(self) -> int:
        """Of the vector accesses."""
        records = [each for group in self.records.values() for each in group.values()]
        lines: set[int] = set()
        for trail in {trail for record in records for trail, _ in record.trails}:
            for base, row in zip(trail.bases, trail.footprints, strict=True):
                if row[0].cycles:
                    lines.update(map(base.__add__, {*chain(*[each.lines for each in row])}))
        return len(lines)

    def paths(self, blocks: Blocks, entry: int) -> Iterator[list[Path]]:
        """Of each work-group's waves."""
        known: dict[tuple[_Trail, ...], list[Bundle]] = {}
        for records in self.records.values():
            group = []
            for _, record in sorted(records.items()):
                trails = tuple(trail for trail, _ in record.trails)
                if trails not in known:
                    starts = [entry, *(target for trail in trails for target in trail.targets)]
                    known[trails] = [b for pair in pairwise(starts) for b in blocks.between(*pair)]
                footprints = [*chain(*[map(itemgetter(n), t.footprints) for t, n in record.trails])]
                bases = [*chain(*[trail.bases for trail in trails])]
                group.append(Path(known[trails], footprints, bases))
            yield group


def _in_lds(waves: Waves, positions: list[int], piece: Piece) -> list[bytes]:
    """The addresses for a pattern, unless no lane has any."""
    if not len(piece.offsets):
        return []
    origin = -piece.offsets.item(0) // _LDS_PERIOD * _LDS_PERIOD
    return [
        _by_wave(waves, positions, piece.offsets, origin, piece.lanes).astype(np.int32).tobytes()
    ]


def _by_wave(
    waves: Waves, positions: list[int], offsets: Array, origin: int, lanes: Array | None
) -> Array:
    if lanes is not None:
        present, offsets = offsets, np.full(waves.size, ABSENT - origin)
        offsets[lanes] = present
    first, last = positions[0], positions[-1]
    chosen = slice(first, last + 1) if last - first < len(positions) else positions
    addresses: Array = offsets.reshape(waves.count, -1)[chosen] + origin
    return addresses


def _swizzled(waves: Waves, piece: Piece, width: int) -> Array:
    """In memory, the scratch of a wave's lanes is interleaved."""
    residents, lanes = waves.residents, piece.lanes
    within = piece.offsets - among(waves.scratch_starts, lanes) & -4
    first = residents.groups[0] * residents.waves_per_group
    starts = (among(waves.lane_waves, lanes) + first) * residents.wave_scratch
    columns = among(waves.lane_numbers, lanes) * max(width, 4)
    addresses: Array = starts + within * waves.wave_size + columns
    return addresses
