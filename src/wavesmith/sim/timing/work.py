"""What the model replays: bundles of instructions, and the footprints of their accesses."""

from typing import Final, NamedTuple, final

# Kinds of bundle. The first four are also the numbers of the pipes that they issue to.
VECTOR: Final = 0
MATRIX: Final = 1
LDS: Final = 2
MEMORY: Final = 3
SCALAR: Final = 4
SCALAR_MEMORY: Final = 5
WAIT: Final = 6
BARRIER: Final = 7
PRIORITY: Final = 8


class Part(NamedTuple):
    """Some of a bundle's cycles, on a SIMD that runs nothing else."""

    address: int
    cycles: int
    cause: str


@final
class Bundle:
    """One instruction, or a short run of arithmetic, which a wave issues in one go."""

    def __init__(self, kind: int, address: int) -> None:
        self.kind = kind
        self.address = address
        self.parts: list[Part] = []
        self.instructions = 0
        self.vector_addresses: list[int] = []
        self.cycles = 0  # of all its parts
        # For how long it holds each unit.
        self.vector = 0
        self.transcendental = 0
        self.matrix = 0
        self.scalar = 0
        self.lds_bus = 0
        self.needs_matrix_unit = False  # to be idle
        self.drain = 0  # from its start, until its vector instructions let an access issue
        self.stores = False  # and has no result
        self.uses_l1 = False
        self.counters: list[int] = []  # that it goes on
        self.awaited: list[tuple[int, int]] = []  # counters, each with the count allowed
        self.signals = False  # of a barrier
        self.waits = False
        self.priority = 0
        self.jumps_to = 0  # if it ends its block: the address at which the wave goes on,
        self.returns_to = 0  # and if that is a call, the one after it

    def add(self, address: int, cycles: int, cause: str) -> None:
        self.parts.append(Part(address, cycles, cause))
        self.cycles += cycles

    def demand(self) -> dict[str, int]:
        """The cycles that it takes of its wave, and of each unit of its SIMD."""
        return {
            "issue": sum([part.cycles for part in self.parts if part.cause == "issue"]),
            "matrix": self.matrix,
            "vector": self.vector,
            "transcendental": self.transcendental,
            "scalar": self.scalar,
        }

    def sufferers(self, cause: str) -> list[int]:
        """The instructions to which a stall of the bundle is put down."""
        if cause == "vector unit" and self.vector_addresses:
            return self.vector_addresses
        issued = [part.address for part in self.parts if part.cause == "issue" and part.cycles]
        return issued[-1:] if cause == "wait" else issued or [self.address]


@final
class Footprint:
    """What one wave's access asks of LDS and of the caches."""

    def __init__(self, phases: int, conflicts: int, lines: list[int], cycles: int) -> None:
        self.phases = phases  # the cycles of LDS if no banks conflict
        self.conflicts = conflicts  # and those on top
        self.lines = lines  # numbered from the access's base line
        self.cycles = cycles  # of the unit that coalesces addresses


@final
class Path:
    """All that one wave ran. Each access has the next footprint and base line."""

    def __init__(
        self, bundles: list[Bundle], footprints: list[Footprint], bases: list[int]
    ) -> None:
        self.bundles = bundles
        self.footprints = footprints
        self.bases = bases
