"""Live ranges as sorted lists of boundaries: [start, end, start, end, ...], each end excluded.

Operation number n reads its sources at point 2n and writes its results at 2n + 1. Each block
starts with a number for its phis.
"""

from wavesmith.machine.code import Operation, is_per_lane
from wavesmith.machine.liveness import Liveness, is_written_early
from wavesmith.ordered import bisect_right
from wavesmith.target.instructions import Flag
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

FOREVER: Final = 1 << 40
_LONG: Final = 64  # boundaries; `insert` moves them one by one, and a slice all at once
_EMPTY: Final[list[int]] = []


def overlaps(first: list[int], second: list[int]) -> bool:
    if not first or not second or first[-1] <= second[0] or second[-1] <= first[0]:
        return False
    if len(first) > len(second):
        first, second = second, first
    for index in range(0, len(first), 2):
        position = bisect_right(second, first[index])
        if position & 1 or (position < len(second) and second[position] < first[index + 1]):
            return True
    return False


def covers(ranges: list[int], point: int) -> bool:
    return bisect_right(ranges, point) & 1 == 1


def insert(into: list[int], ranges: list[int]) -> None:
    """The two must not overlap."""
    if not into or (ranges and into[-1] <= ranges[0]):
        into.extend(ranges)
        return
    for index in range(0, len(ranges), 2):
        position = bisect_right(into, ranges[index])
        if len(into) - position > _LONG:
            into[position:position] = ranges[index : index + 2]
        else:
            into.insert(position, ranges[index + 1])
            into.insert(position, ranges[index])


def touches(operation: Operation, bank: int) -> bool:
    for result in operation.results:
        if result.bank == bank:
            return True
    for source in operation.sources:
        if source.bank == bank:
            return True
    return operation.clobbers != 0


@final
class Ranges:
    """Of one bank. Only the operations that touch the bank are numbered."""

    def __init__(self, liveness: Liveness, bank: int) -> None:
        self.blocks = liveness.function.blocks  # those that are in the CFG of the bank
        if is_per_lane(bank):
            self.blocks = [block for block in self.blocks if block.lane_preds or block.index == 0]
        self.operations = [
            [operation for operation in block.operations if touches(operation, bank)]
            for block in self.blocks
        ]
        self.starts: list[int] = []  # by position in `blocks`: the point before its phis
        self.of = [_EMPTY] * len(liveness.function.banks)
        self.registers: list[int] = []  # those of the bank, in order of first definition
        point = 0
        live: set[int] = set()  # after the last block; their ranges are not yet closed
        for block, operations in zip(self.blocks, self.operations, strict=True):
            tick()
            self.starts.append(point)
            self._cross(live, liveness.live_in[bank][block.index], point)
            for phi in block.phis:
                if phi.results[0].bank == bank:
                    self._open(phi.results[0].registers[0], point)
                    self.of[phi.results[0].registers[0]][-1] = point + 2
            point += 2
            for operation in operations:
                self._add(operation, bank, point)
                point += 2
            live = liveness.live_out[bank][block.index]
        self._cross(live, set(), point)

    def _cross(self, before: set[int], after: set[int], point: int) -> None:
        if before is not after and (before or after):
            for register in before - after:
                self.of[register][-1] = point
            for register in after - before:
                self._open(register, point)

    def _add(self, operation: Operation, bank: int, point: int) -> None:
        for source in operation.sources:
            if source.bank == bank:
                for register in source.registers:
                    self.of[register][-1] = point + 1
        constrained = bool(operation.ties) or operation.flags & Flag.EARLY_CLOBBER != 0
        for index, result in enumerate(operation.results):
            if result.bank == bank:
                start = point if constrained and is_written_early(operation, index) else point + 1
                for register in result.registers:
                    self._open(register, start)
                    self.of[register][-1] = point + 2

    def _open(self, register: int, point: int) -> None:
        ranges = self.of[register]
        if not ranges:
            self.of[register] = [point, point + 1]
            self.registers.append(register)
        elif ranges[-1] < point:
            ranges.append(point)
            ranges.append(point + 1)
