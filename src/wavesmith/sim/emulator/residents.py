"""The work-groups that are in the emulated GPU at one time, and what their waves share."""

from dataclasses import dataclass

import numpy as np

from wavesmith.sim.emulator.barriers import Barriers
from wavesmith.sim.emulator.counters import FILLS_LDS, LOADS, counter_names
from wavesmith.sim.emulator.dispatch import Dispatch
from wavesmith.sim.emulator.faults import Fault, Violation
from wavesmith.sim.emulator.memory import (
    SCRATCH_BASE,
    SCRATCH_OFFSET,
    Partitioned,
    Piece,
    among,
    lane_at,
)
from wavesmith.sim.emulator.program import Program
from wavesmith.sim.emulator.races import Races
from wavesmith.sim.emulator.waves import Scalar, Waves, collapse, combine
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.registers import M0

SCRATCH_GRANULE = 1024  # of a wave's scratch memory
_LAST_LINES = 4


@dataclass(frozen=True)
class Finding:
    """A likely bug that hardware would run through: `kind` is "race" or "barrier"."""

    kind: str
    addresses: tuple[int, ...]  # of the instructions, in the code object
    message: str


class Residents:
    """Wave number n is wave `n % waves_per_group` of the work-group `groups[n // ...]`."""

    def __init__(
        self, program: Program, dispatch: Dispatch, groups: range, find_races: bool
    ) -> None:
        self.program = program
        self.target = program.target
        self.memory = dispatch.memory
        self.dispatch = dispatch
        grid, wave_size = dispatch.grid, self.target.wave_size
        self.group_ids = grid.group_ids(groups)
        self.group_sizes = grid.group_sizes(self.group_ids)
        self.waves_per_group = -(-grid.group_items // wave_size)
        first_items = np.arange(self.waves_per_group) * wave_size
        self.items = (
            self.group_sizes.prod(axis=0)[:, None] - first_items
        ).ravel()  # from each wave on
        self.lds = Partitioned("LDS", len(groups), dispatch.lds_bytes)
        self.scratch = Partitioned("scratch", len(self.items) * wave_size, dispatch.scratch_bytes)
        self.wave_scratch = dispatch.scratch_bytes * wave_size + SCRATCH_GRANULE & -SCRATCH_GRANULE
        self.barriers = Barriers(self, self.items > 0)
        self.races = Races(self) if find_races and dispatch.lds_bytes else None
        self.delays = np.zeros(len(self.items), int)  # cycles; once a wave has ended, all of them
        self.findings: dict[tuple[int, ...], Finding] = {}
        self._limits_lds = self.target.has(Feature.LDS_NEEDS_M0)

    def retire(self, waves: Waves) -> None:
        self.barriers.live[waves.ids] = False
        self.delays[waves.ids] += waves.clock

    # LDS and scratch
    def shared(
        self, waves: Waves, offsets: Array, lanes: Array | None, width: int, fills: bool = False
    ) -> Piece:
        """An access to LDS. `fills` marks a load direct to LDS, which may follow another."""
        if self._limits_lds:
            beyond = offsets + width - 1 > among(waves.broadcast(waves.scalars[M0]), lanes)
            if np.count_nonzero(beyond):
                raise Violation(
                    "the LDS address is beyond the limit in m0", lane_at(lanes, beyond.argmax())
                )
        piece = self.lds.resolve(offsets, waves.lds_starts, lanes, width)
        if waves.counters.pending & FILLS_LDS and not fills:
            self._check_fills(waves, piece, width)
        return piece

    def _check_fills(self, waves: Waves, piece: Piece, width: int) -> None:
        dwords = piece.dwords(width)
        for load in waves.counters.queues[LOADS]:
            if load.lds_dwords is not None and np.isin(dwords, load.lds_dwords).any():
                counter = counter_names(self.target).names[LOADS]
                cause = self.program.describe(load.address)
                raise Violation(f"uses LDS with no wait on {counter} for {cause}")

    def scratch_offsets(self, ids: Array) -> Scalar:
        """Where each wave's scratch memory starts, from `SCRATCH_BASE`."""
        return collapse((ids * self.wave_scratch).tolist())

    def flat_scratch(self, ids: Array) -> Scalar:
        """What the FLAT_SCRATCH register must hold."""
        offsets = self.scratch_offsets(ids)
        if self.target.has(Feature.GFX9_INSTS):
            return combine(SCRATCH_BASE.__add__, offsets)
        return combine(lambda n: SCRATCH_OFFSET + n >> 8 << 32 | self.scratch.size, offsets)

    def swizzled_scratch(
        self, waves: Waves, addresses: Array, lanes: Array | None, width: int
    ) -> Piece:
        """In memory, the lanes' scratch is interleaved dword by dword."""
        within = addresses - among(waves.lane_waves, lanes) * self.wave_scratch - SCRATCH_BASE
        row, column = divmod(within, 4 * waves.wave_size)
        foreign = column >> 2 != among(waves.lane_numbers, lanes)
        if np.count_nonzero(foreign):
            raise Violation(
                "the address is in another lane's scratch", lane_at(lanes, foreign.argmax())
            )
        return self.scratch.resolve(4 * row + (column & 3), waves.scratch_starts, lanes, width)

    # Reports
    def describe(self, wave: int) -> str:
        group, number = divmod(wave, self.waves_per_group)
        return f"wave {number} of work-group {tuple(self.group_ids[:, group].tolist())}"

    def report(self, kind: str, addresses: tuple[int, ...], message: str) -> None:
        places = tuple(address - self.program.base for address in addresses)
        self.findings.setdefault(tuple(sorted(places)), Finding(kind, places, message))

    def fault(self, waves: Waves, violation: Violation) -> Fault:
        position, lane = divmod(violation.lane or 0, waves.wave_size)
        culprit = self.describe(int(waves.ids[position]))
        if violation.lane is not None:
            culprit = f"lane {lane} of {culprit}"
        kernel, instruction = self.program.kernel.name, self.program.describe(waves.at)
        message = f"kernel '{kernel}': {instruction}: {violation.message} ({culprit})"
        last_words = self.dispatch.output.splitlines()[-_LAST_LINES:]  # as of a failed assertion
        return Fault("\n  it printed: ".join([message, *last_words]))
