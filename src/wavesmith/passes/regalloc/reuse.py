"""What it costs to write a register that has been used before, though its value is dead."""

from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, Operation
from wavesmith.machine.liveness import tied_source
from wavesmith.passes.regalloc.files import File
from wavesmith.passes.regalloc.ranges import FOREVER, Ranges
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import VCC
from wavesmith.typed import Final, final

_MEMORY: Final = Flag.VMEM | Flag.LDS | Flag.SMEM
_STORE_STATES: Final = 2  # for which a wide store may still read its data
_TRANSLATION: Final = 24  # instructions, by when an address is likely to be translated
_FRESH_PAIRS: Final = 12  # that are kept from vector instructions, for scalar arithmetic


def late_releases(ranges: Ranges, file: File) -> dict[int, int]:
    """By the point at which ranges end: until when writing their places needs a wait or a nop.

    A load holds even the parts of its result that nothing reads, until it is waited for. A run of
    accesses that may be replayed holds its addresses, and where `xcnt` counts them each holds all
    its sources. Products and wide stores read late.
    """
    until: dict[int, int] = {}
    for position, operations in enumerate(ranges.operations):
        point = ranges.starts[position] + 2 * len(operations)
        run_end, following = 0, 0
        for operation in reversed(operations):
            flags = operation.flags
            unit = Flag.VMEM if flags & Flag.VMEM else flags & Flag.SMEM
            if unit != following:
                run_end = 0
            if unit and file.target.may_replay:
                if run_end:
                    until[point + 1] = until[point + 3] = run_end
                run_end = run_end or point + 4
            if unit and file.target.has(Feature.TRANSLATION_COUNTER):
                until[point + 1] = max(until.get(point + 1, 0), point + 2 * _TRANSLATION)
            following = unit
            if flags & _MEMORY and operation.results and operation.results[0].dead:
                if operation.results[0].bank == file.bank:
                    until[point + 2] = _first_end(ranges, operation, point)
            if file.has_wait_states and operation.form is not None:
                if flags & Flag.MATRIX and _frees_addend(operation):
                    until[point + 1] = point + 2 * operation.form.instruction.passes
                elif flags & Flag.VMEM and flags & Flag.STORES and _is_wide(operation):
                    until[point + 1] = max(until.get(point + 1, 0), point + 2 * _STORE_STATES + 2)
            point -= 2
    return until


def _first_end(ranges: Ranges, load: Operation, point: int) -> int:
    """By when some part of its result has been read."""
    ends = [ranges.of[register][1] for register in load.results[0].registers]
    return min([end for end in ends if end > point + 2], default=point + 2)


def _frees_addend(product: Operation) -> bool:
    return product.sources[2].dead != 0 and tied_source(product, 0) is None


def _is_wide(store: Operation) -> bool:
    return any(source.size > 2 and source.bank != SCALAR for source in store.sources)


@final
class Exposure:
    """On GFX12, a pair of SGPRs is *exposed* from when a vector instruction first reads it. Any
    result of arithmetic that goes there later can be read only after an `s_wait_alu`.

    So what vector instructions read is kept apart from what they do not, and takes fresh pairs
    while there are some to spare. A read in a loop counts from where the outermost loop starts.
    """

    def __init__(self, ranges: Ranges, file: File) -> None:
        self.reads = [FOREVER] * len(ranges.of)  # by register: when it exposes its pair
        self.writes = [-1] * len(ranges.of)  # and when arithmetic writes it
        self.exposed = [FOREVER] * (VCC // 2 + 1)  # by pair
        self.written = [-1] * len(self.exposed)  # its last write that needs no wait so far
        self.fresh = file.limit // 2
        self.exposes: list[int] = []  # these two are by dword of the group that is being placed
        self.needs: list[int] = []
        loop_start = 0
        for position, block in enumerate(ranges.blocks):
            point = ranges.starts[position]
            if position and not ranges.blocks[position - 1].depth:
                loop_start = point
            for operation in ranges.operations[position]:
                point += 2
                if operation.flags & Flag.VALU or _copies_to_vector(operation):
                    for source in operation.sources:
                        for register in source.registers:
                            when = loop_start if block.depth else point
                            self.reads[register] = min(self.reads[register], when)
                if operation.flags & (Flag.VALU | Flag.SALU) or operation.kind == code.COPY:
                    for result in operation.results:
                        for register in result.registers if not result.dead else []:
                            self.writes[register] = point + 1

    def consider(self, members: list[int], offsets: list[int], width: int) -> None:
        self.exposes, self.needs = [FOREVER] * width, [-1] * width
        for member in members:
            if member < len(self.reads):
                offset = offsets[member]
                self.exposes[offset] = min(self.exposes[offset], self.reads[member])
                self.needs[offset] = max(self.needs[offset], self.writes[member])
        for offset in range(width):
            if self.exposes[offset] <= self.needs[offset]:
                self.needs[offset] = -1  # it must wait wherever it is

    def cost(self, base: int) -> int:
        cost = 0
        for offset, exposes in enumerate(self.exposes):
            pair = base + offset >> 1
            if self.exposed[pair] <= self.needs[offset]:
                cost += 2
            if exposes <= self.written[pair]:
                cost += 4
            if exposes < FOREVER == self.exposed[pair]:
                cost += 3 if self.fresh <= _FRESH_PAIRS else int(self.needs[offset] < 0)
        return cost

    def note(self, base: int) -> None:
        for offset, exposes in enumerate(self.exposes):
            pair = base + offset >> 1
            self.fresh -= exposes < FOREVER == self.exposed[pair]
            self.exposed[pair] = min(self.exposed[pair], exposes)
            if self.needs[offset] < self.exposed[pair]:
                self.written[pair] = max(self.written[pair], self.needs[offset])


def _copies_to_vector(operation: Operation) -> bool:
    return operation.kind == code.COPY and any(each.bank != SCALAR for each in operation.results)
