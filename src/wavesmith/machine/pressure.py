"""Register pressure point by point, with the values behind it. It is for people, not for passes.

Each block has two points for its phis, and then two for each operation: the even one where it reads
and the odd one where it writes. A register is live over some spans of points.
"""

from itertools import accumulate

from wavesmith.errors import printable
from wavesmith.ir.locations import text_line
from wavesmith.machine.code import (
    FIRST_PLACE,
    SCALAR,
    START,
    VECTOR,
    Block,
    MachineFunction,
    Operation,
    is_per_lane,
)
from wavesmith.machine.liveness import Liveness, is_written_early
from wavesmith.typed import Final, final

BANK_NAMES: Final = ("SGPRs", "VGPRs", "AGPRs")
GIVEN: Final = -1  # in place of the line that makes a register: the function starts with it


@final
class Pressure:
    """Of one bank. It keeps nothing that later passes change."""

    def __init__(self, liveness: Liveness, bank: int) -> None:
        self.bank = bank
        self.limit = _limit(liveness.function, bank)
        self.lines: list[int] = []  # by point: the line of IR
        self.points: dict[Operation | Block, int] = {}  # where each reads, or starts
        self.origins: dict[int, int] = {}  # by register: the line that makes it
        self.spans: dict[int, list[tuple[int, int]]] = {}  # by register: first and last points
        for block in liveness.function.blocks:
            self._walk(block, liveness.live_out[bank][block.index])
        changes = [0] * (len(self.lines) + 1)
        for spans in self.spans.values():
            for first, last in spans:
                changes[first] += 1
                changes[last + 1] -= 1
        self.counts = list(accumulate(changes[:-1]))
        self.peak = max(self.counts)
        self.peak_point = self.counts.index(self.peak)

    def live_at(self, point: int) -> list[tuple[int, int]]:
        """Each line whose values are live there, and how many registers they take; most first."""
        by_line: dict[int, int] = {}
        for register in self.spans:
            if self.is_live(register, point):
                line = self.origins.get(register, 0)
                by_line[line] = by_line.get(line, 0) + 1
        return sorted(by_line.items(), key=lambda entry: (-entry[1], entry[0]))

    def is_live(self, register: int, point: int) -> bool:
        return any(first <= point <= last for first, last in self.spans[register])

    def _walk(self, block: Block, live_out: set[int]) -> None:
        if is_per_lane(self.bank) and block.index and not block.lane_preds:
            return  # it only moves exec, so no lane passes through it
        start = len(self.lines)
        line = self.lines[-1] if self.lines else 0
        self.lines += [line, line]
        self.points[block] = start
        for operation in block.operations:
            self.points[operation] = len(self.lines)
            line = operation.line or line
            self.lines += [line, line]
        point = len(self.lines)
        ends = dict.fromkeys(live_out, point - 1)
        for operation in reversed(block.operations):
            point -= 2
            for index, result in enumerate(operation.results):
                for register in result.registers if result.bank == self.bank else []:
                    origin = GIVEN if operation.kind == START else text_line(operation.line)
                    self.origins[register] = origin
                    first = point if is_written_early(operation, index) else point + 1
                    self._add(register, first, ends.pop(register, point + 1))
            for source in operation.sources:
                for register in source.registers if source.bank == self.bank else []:
                    ends.setdefault(register, point)
        for phi in block.phis:
            self.origins[phi.results[0].registers[0]] = text_line(phi.line)
        for register, last in ends.items():
            self._add(register, start, last)

    def _add(self, register: int, first: int, last: int) -> None:
        self.spans.setdefault(register, []).append((first, last))


def _limit(function: MachineFunction, bank: int) -> int:
    """How many registers of the bank it may use, at best."""
    target = function.target
    if bank == SCALAR:
        return min(function.max_sgprs, target.addressable_sgprs)
    nameable = target.addressable_vgprs if bank == VECTOR else target.addressable_agprs
    places = (1 << min(function.max_vgprs, nameable)) - 1
    return (places & ~(function.reserved >> FIRST_PLACE[bank])).bit_count()


def describe_line(line: int, ir_lines: list[str]) -> str:
    """What stands on a line of IR, without its metadata."""
    if line == GIVEN:
        return "arguments and hardware inputs"
    if not 0 < line <= len(ir_lines):
        return "values that the compiler adds"
    text = " ".join(ir_lines[line - 1].partition(", !")[0].split())
    return "arguments" if text.startswith("define ") else printable(text)
