"""The facts of an explanation, as plain records. The JSON is these, field for field.

An instruction is named by its index in its function's `instructions`. A `line` is a line of the
IR: 0 where the compiler adds something, and -1 for what a function is started with.
"""

from dataclasses import dataclass, field


@dataclass
class Instruction:
    offset: int  # in bytes, from the function's start
    text: str
    unit: str  # one of `listing.UNITS`
    depth: int  # of loop nesting
    label: str = ""
    lines: list[int] = field(default_factory=list)  # two for a dual-issue pair


@dataclass
class Loop:
    first: int
    last: int
    depth: int
    instructions: int  # those of inner loops included


@dataclass
class Limit:
    """What one resource allows."""

    resource: str
    used: int
    waves: int
    excess: int | None  # how much must go to gain waves; None if the processor holds no more


@dataclass
class Resources:
    vgprs: int
    agprs: int
    sgprs: int
    scratch_bytes: int
    lds_bytes: int
    spilled_vgprs: int
    spilled_sgprs: int
    group_size: int
    occupancy: int
    next_occupancy: int  # once each limit's excess has gone
    most_waves: int
    limits: list[Limit]
    advice: list[str]


@dataclass
class Live:
    line: int
    registers: int


@dataclass
class Pressure:
    """How many values of one bank are live, before any is spilled."""

    bank: str
    limit: int
    limit_reason: str
    peak: int
    peak_at: int
    live_at_peak: list[Live]
    counts: list[int]  # by instruction
    # Instruction n is at `points[n]`. A range is: line, first point, last point, registers.
    points: list[int]
    ranges: list[tuple[int, int, int, int]]


@dataclass
class Spill:
    """The registers of one line's value that went to the same kind of home for the same reason."""

    line: int
    bank: str
    registers: int
    home: str
    reason: str
    forced_at: int | None
    stores: list[int]
    reloads: list[int]


@dataclass
class Awaited:
    """The access that decides how long a wait lasts on one counter."""

    counter: str
    access: int | None  # None for what a caller left outstanding
    distance: int | None  # the fewest instructions that run between it and the wait
    user: int | None
    others: int  # how many more accesses the wait completes


@dataclass
class Wait:
    at: int
    reason: str
    awaited: list[Awaited]


@dataclass
class Hazard:
    """A nop or another instruction that only keeps `first` and `second` apart."""

    at: int
    wait_states: int  # 0 unless it is an s_nop
    rule: str
    reason: str
    first: int | None = None
    second: int | None = None


@dataclass
class Link:
    """One step from a divergent value towards its source."""

    line: int
    kind: str  # "source", "data", "control" or "time"
    reason: str
    cause: int | None  # an index in `links`


@dataclass
class Divergence:
    links: list[Link] = field(default_factory=list)
    divergent: dict[int, int] = field(default_factory=dict)  # by line: its link
    uniform: list[int] = field(default_factory=list)  # lines
    branches: list[int] = field(default_factory=list)  # the lines of divergent ones

    def chain(self, line: int) -> list[Link]:
        found: list[Link] = []
        index = self.divergent.get(line)
        while index is not None:
            found.append(self.links[index])
            index = found[-1].cause
        return found


@dataclass
class Function:
    """Of code that was not compiled here, the fields after `hazards` are empty."""

    name: str
    address: int  # in the code object
    code_bytes: int
    resources: Resources | None  # of a kernel, with all that it calls
    instructions: list[Instruction]
    loops: list[Loop]
    waits: list[Wait]
    hazards: list[Hazard]
    line: int = 0
    pressure: list[Pressure] = field(default_factory=list)
    spills: list[Spill] = field(default_factory=list)
    divergence: Divergence = field(default_factory=Divergence)


@dataclass
class Position:
    file: str
    line: int
    column: int


@dataclass
class Cost:
    """What some instructions took, summed over the waves that were timed."""

    share: float  # of all wave-cycles
    cycles: dict[str, float]  # wave-cycles by cause, the most first
    awaited: list[tuple[int, int]]  # the address of each access, and the cycles of waiting for it
    waited_for: int  # the cycles of waiting for their own accesses
    conflicts: int
    cache_lines: int
    l1_misses: int
    l2_misses: int


@dataclass
class InstructionCost(Cost):
    address: int
    text: str
    count: int
    source: int  # an index in the profile's `lines`


@dataclass
class LineCost(Cost):
    """Line 0 of no file stands for the instructions that have no line."""

    file: str
    line: int
    text: str


@dataclass
class MainLoop:
    """See `sim.timing.profile.Loop`."""

    header: int
    addresses: list[int]
    rounds: int
    waves: int
    cycles: float
    bound: float
    bound_by: str
    bounds: dict[str, float]
    busy: dict[str, float]
    share: float  # of all wave-cycles
    causes: dict[str, float]  # its wave-cycles
    # Wave, address, start, end, cause, holds, until. Waves and cycles count from 0.
    timeline: list[tuple[int, int, int, int, str, str, int]]


@dataclass
class Costs:
    """A profile, with its instructions and source lines. It names an instruction by its address."""

    kernel: str
    cycles: int
    share: float
    waves_per_simd: int
    busy: dict[str, float]
    causes: dict[str, float]  # all wave-cycles
    instructions: list[InstructionCost]  # by address
    lines: list[LineCost]
    loop: MainLoop | None
    launch_cycles: int  # the report's


@dataclass
class Program:
    file: str
    target: str
    options: dict[str, str | int]  # those that differ from their defaults
    functions: list[Function]
    ir: list[str] = field(default_factory=list)
    positions: dict[int, Position] = field(default_factory=dict)  # by line of IR
    sources: dict[str, dict[int, str]] = field(default_factory=dict)  # by file and line
    profile: Costs | None = None


@dataclass
class Comparison:
    """Of one function in two programs. Each figure is the first's and the second's."""

    names: tuple[str, str]
    figures: dict[str, tuple[int, int]]
    opcodes: dict[str, tuple[int, int]]  # where they differ, the largest difference first
