"""Where a launch's cycles go: what `run(..., profile=True)` gives as `report.profile`.

Addresses are those of the code object. A wave-cycle is one cycle in the life of one wave.
"""

from dataclasses import dataclass

# What a wave can be doing in a cycle.
CAUSES = {
    "issue": "issuing; also nops, sleep and the delay of a branch",
    "dependence": "stalled for the result of earlier arithmetic",
    "vector unit": "the vector unit is running other waves",
    "scalar unit": "the scalar unit is running other waves",
    "matrix unit": "a matrix instruction holds the unit that it needs",
    "LDS queue": "the queue to LDS is full",
    "bank conflict": "waiting longer for LDS, because its banks conflict",
    "memory queue": "the queue to vector memory is full",
    "wait": "waiting for an access",
    "barrier": "waiting for the rest of its work-group",
}
UNITS = ("matrix", "vector", "transcendental", "scalar", "LDS", "L1", "L2", "memory")


@dataclass(frozen=True)
class InstructionProfile:
    """Sums over the waves that were timed."""

    count: int
    cycles: dict[str, float]  # wave-cycles, by cause
    awaited: dict[int, int]  # those of its wait, with bank conflicts, by the access's address
    conflicts: int = 0  # of an access: the cycles that LDS lost to its bank conflicts,
    lines: int = 0  # the cache lines that it touched,
    l1_misses: int = 0  # those that went to L2,
    l2_misses: int = 0  # and those that went on to memory


@dataclass(frozen=True)
class Span:
    """A stretch of one wave's time, at one instruction."""

    wave: int
    address: int
    start: int
    end: int
    cause: str
    holds: str = ""  # the unit that the instruction takes as it issues,
    until: int = 0  # and when that is free again or, of an access, when it is complete


@dataclass(frozen=True)
class Loop:
    """The loop that takes the most time, not counting the loops inside it, as one SIMD runs it."""

    header: int
    addresses: tuple[int, ...]
    rounds: int  # summed over that SIMD's waves
    waves: int  # of those, the most that are in it at once
    cycles: float  # the SIMD's time for each round, once the loop is warm and crowded
    bounds: dict[str, float]  # the least that `cycles` could be: by each unit, and by "issue"
    timeline: tuple[Span, ...]  # of the SIMD's waves, during a middle round of the first

    @property
    def bound(self) -> float:
        return max(self.bounds.values())

    def busy(self, unit: str) -> float:
        return self.bounds[unit] / self.cycles


@dataclass(frozen=True)
class Profile:
    kernel: str
    checksum: int  # the CRC-32 of the code object
    cycles: int  # of the waves that were timed
    share: float  # their instructions over the launch's: under 1 for a sample, over 1 if steady
    waves_per_simd: int  # at once, on the fullest SIMD
    busy: dict[str, float]  # by unit: the share of that time
    instructions: dict[int, InstructionProfile]
    loop: Loop | None
