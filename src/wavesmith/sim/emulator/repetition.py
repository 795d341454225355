"""Proves some loops endless long before the step limit would stop them.

Waves that come back to the very same registers, LDS and scratch, with global memory unchanged
and the clock unread, will do so until another work-group changes it. Their state is saved at ever
longer intervals and compared at each look (Brent's method).
"""

from typing import Any

import numpy as np

from wavesmith.sim.emulator.residents import Residents
from wavesmith.sim.emulator.waves import RUNNING, Waves
from wavesmith.sim.semantics.table import Array


class Repetition:
    def __init__(self, residents: Residents) -> None:
        self.residents = residents
        self.looks = 0
        self.changes = residents.memory.changes + residents.clock_reads
        self.scalars: list[list[Any]] = []
        self.arrays: list[Array] = []
        self.ages: list[int] = []
        self.reads = 0
        self.reads_memory = False  # whether the loop that was found does

    def found(self, sets: list[Waves]) -> bool:
        """Ask now and then, when every wave that can go on is `RUNNING`."""
        residents = self.residents
        if self.changes != (changes := residents.memory.changes + residents.clock_reads):
            self.changes, self.looks, self.scalars = changes, 0, []
            return False
        sets = sorted(sets, key=lambda waves: waves.ids.item(0))
        scalars = [[each.pc, each.mode, each.state, *each.scalars] for each in sets]
        vectors = [array for each in sets for array in (each.ids, *each.vectors.values())]
        memories = [residents.lds.region.data, residents.scratch.region.data]
        if (
            scalars == self.scalars
            and all(w.state != RUNNING or w.age != n for w, n in zip(sets, self.ages, strict=True))
            and all(map(np.array_equal, vectors + memories, self.arrays))
        ):
            self.reads_memory = residents.global_reads != self.reads
            return True
        self.looks += 1
        if self.looks.bit_count() == 1:
            self.scalars, self.arrays = scalars, vectors + [each.copy() for each in memories]
            self.ages, self.reads = [each.age for each in sets], residents.global_reads
        return False
