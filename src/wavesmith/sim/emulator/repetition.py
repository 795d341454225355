"""Proves some loops endless long before the step limit would stop them.

Waves that come back to the very same registers, with nothing stored meanwhile, will do so for
ever. Their state is saved at ever longer intervals and compared at each look (Brent's method).
"""

import numpy as np

from wavesmith.sim.emulator.program import Program
from wavesmith.sim.emulator.waves import Scalar, Waves
from wavesmith.sim.semantics.table import Array
from wavesmith.target.instructions import Flag


class Repetition:
    def __init__(self, program: Program, counts: dict[int, int]) -> None:
        self.program = program
        self.counts = counts
        self.looks = 0
        self.waves: Waves | None = None
        self.scalars: list[Scalar] = []
        self.vectors: list[Array] = []
        self.stores = 0

    def _stores(self) -> int:
        steps = self.program.reached
        return sum(count for at, count in self.counts.items() if steps[at].site.flags & Flag.STORES)

    def found(self, waves: Waves) -> bool:
        """Ask now and then, and only while no other waves can run."""
        if not waves.age:
            return False
        scalars, vectors = [waves.pc, waves.mode, *waves.scalars], list(waves.vectors.values())
        if waves is self.waves and scalars == self.scalars:
            if all(map(np.array_equal, vectors, self.vectors)) and self._stores() == self.stores:
                return True
        self.looks += 1
        if self.looks.bit_count() == 1:
            self.waves, self.scalars, self.vectors = waves, scalars, vectors
            self.stores = self._stores()
        return False
