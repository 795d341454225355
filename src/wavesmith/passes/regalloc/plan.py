"""Plan a home for each virtual register, with the whole function in view.

Registers that want to be in the same place, or side by side, are merged into *groups* where their
live ranges allow: tuples, tied operands, phis and copies, inner loops first. The register file is
one more group, so a fixed place is just a merge into it. Then the groups go into the file, widest
first, each at the lowest place where it fits.

The plan is only advice. Homes never conflict, but a register may be left without one, and
`assign` makes whatever moves are needed.
"""

from bisect import bisect_right
from typing import Final, final

from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, UNASSIGNED, Operand, Operation
from wavesmith.machine.liveness import tied_source
from wavesmith.passes.regalloc.files import File
from wavesmith.passes.regalloc.ranges import FOREVER, Ranges, covers, insert, overlaps
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import VCC

_PAIRING_WINDOW: Final = 3
_SHORT_MASK: Final = 40  # points; a mask that lives no longer may have vcc, for the short forms


@final
class Group:
    def __init__(self, slots: list[list[int]], align: int) -> None:
        self.slots = slots  # for each dword: when it is busy
        self.align = align
        self.members: list[int] = []
        self.base = UNASSIGNED  # for a group with no home: where `assign` last put it
        self.start = 0


_NO_GROUP: Final = Group([], 1)


def _may_pair(operation: Operation) -> bool:
    form = operation.form
    if form is None:
        return operation.kind == code.COPY and len(operation.results) == 1
    return form.instruction.dual_opcode >= 0 or form.instruction.name == "v_fma_f32"


def _by_width_and_start(group: Group) -> int:
    return group.start - len(group.slots) * FOREVER


@final
class Plan:
    """Places count from the first register of the file."""

    def __init__(self, ranges: Ranges, file: File, needed: int) -> None:
        """`needed` is the peak of pressure. Places below that cost nothing."""
        self.ranges = ranges
        self.file = file
        self.bank = file.bank
        self.whole = Group([[] if usable else [0, FOREVER] for usable in file.usable], 1)
        self.whole.base = 0
        self.groups = [_NO_GROUP] * len(ranges.of)
        self.offsets = [0] * len(ranges.of)
        # For a tuple that needs copies: a stand-in register that marks where it starts.
        self.windows: dict[Operand, int] = {}
        for register in ranges.registers:
            self._alone(register)
        self._masks: list[int] = []
        # Two instructions issue together only if one result is even and the other odd.
        self._partners: dict[int, int] = {}
        self._needed = needed
        self._coalesce()
        if file.issues_in_pairs:
            self._find_dual_partners()
        self._place_groups()

    def home(self, register: int) -> int:
        return self.offsets[register] if self.groups[register] is self.whole else UNASSIGNED

    def wish(self, register: int) -> int:
        """Its home, or else the place beside the rest of its group."""
        base = self.groups[register].base
        return UNASSIGNED if base == UNASSIGNED else base + self.offsets[register]

    def free_until(self, place: int, point: int) -> int:
        """The first point from `point` on at which the plan needs `place`."""
        busy = self.whole.slots[place]
        position = bisect_right(busy, point)
        if position & 1:
            return point
        return busy[position] if position < len(busy) else FOREVER

    def note_place(self, register: int, place: int) -> None:
        group = self.groups[register]
        if group is not self.whole:
            group.base = max(place - self.offsets[register], UNASSIGNED)

    def _coalesce(self) -> None:
        ranges = self.ranges
        order = list(range(len(ranges.blocks)))
        for stage in (self._merge_results, self._merge_fixed):
            for position in order:
                poll()
                point = ranges.starts[position]
                for operation in ranges.operations[position]:
                    point += 2
                    stage(operation, point)
        order.sort(key=[-block.depth for block in ranges.blocks].__getitem__)
        for position in order:
            block = ranges.blocks[position]
            point = ranges.starts[position]
            for operation in ranges.operations[position]:
                point += 2
                self._merge_sources(operation, point)
            for phi in block.phis:
                for source in reversed(phi.sources):  # the back edge first
                    self._merge_operands(phi.results[0], source)
        for position in order:
            poll()
            for operation in ranges.operations[position]:
                if operation.kind == code.COPY:
                    for result, source in zip(operation.results, operation.sources, strict=True):
                        self._merge_operands(result, source)
                elif operation.partner >= 0:
                    self._merge_operands(operation.results[0], operation.sources[operation.partner])

    def _find_dual_partners(self) -> None:
        """For an instruction that has a dual form: the result of the last one that could pair."""
        for operations in self.ranges.operations:
            single: list[int] = []
            for operation in operations:
                if not _may_pair(operation):
                    continue
                read = [register for source in operation.sources for register in source.registers]
                result = operation.results[0].registers[0]
                free = [each for each in single[-_PAIRING_WINDOW:] if each not in read]
                if free:
                    self._partners[result], self._partners[free[-1]] = free[-1], result
                    single = [each for each in single[-_PAIRING_WINDOW:] if each != free[-1]]
                else:
                    single.append(result)

    def _merge_results(self, operation: Operation, point: int) -> None:
        for result in operation.results:
            if result.bank != self.bank:
                continue
            if result.size > 1:
                window = self._new_window(result.size)
                for offset, register in enumerate(result.registers):
                    self._merge(window, offset - self.offsets[register], self.groups[register])
            if self.bank == SCALAR and operation.flags & Flag.VALU and not result.dead:
                if operation.flags & Flag.COMPARE or result is not operation.results[0]:
                    self._masks.append(result.registers[0])
        if operation.clobbers:
            fixed = [r for r in operation.results if r.bank == self.bank and r.place != UNASSIGNED]
            kept = {r.place - self.file.first + n for r in fixed for n in range(r.size)}
            for place in self.file.places_in(operation.clobbers):
                if place not in kept:
                    self._reserve(self.whole, place, point + 1)

    def _merge_fixed(self, operation: Operation, point: int) -> None:
        for result in operation.results:
            if result.bank == self.bank and result.place != UNASSIGNED:
                self._fill(self.whole, result.place - self.file.first, result, point + 1)
        for source in operation.sources:
            if source.bank == self.bank and source.place != UNASSIGNED:
                self._fill(self.whole, source.place - self.file.first, source, point)

    def _merge_sources(self, operation: Operation, point: int) -> None:
        tied: list[Operand] = []
        if operation.ties or operation.partner >= 0:
            for index, result in enumerate(operation.results):
                overwritten = tied_source(operation, index)
                if overwritten is not None and result.bank == self.bank:
                    tied.append(overwritten)
                    first = result.registers[0]
                    self.windows[overwritten] = first
                    self._fill(self.groups[first], self.offsets[first], overwritten, point)
        for source in operation.sources:
            if source.size > 1 and source.bank == self.bank and source.place == UNASSIGNED:
                if source not in tied:
                    self._merge_tuple(source, point)

    def _merge_tuple(self, source: Operand, point: int) -> None:
        """Build the tuple in the group of one of its registers, or else in a new one."""
        size = source.size
        align = self.file.alignment(size)
        for index, register in enumerate(source.registers):
            group, start = self.groups[register], self.offsets[register] - index
            inside = start >= 0 and start + size <= len(group.slots) and start % align == 0
            if inside and self._suits(group, -start, source, point):
                group.align = max(group.align, align)
                break
        else:
            group, start = self._new_window(size), 0
        self.windows[source] = len(self.groups)
        group.members.append(len(self.groups))
        self.groups.append(group)
        self.offsets.append(start)
        self._fill(group, start, source, point)

    def _suits(self, group: Group, shift: int, operand: Operand, point: int) -> bool:
        """With `group` starting at dword `shift` of the operand: is nothing else in the way?"""
        for index in range(max(shift, 0), min(shift + len(group.slots), operand.size)):
            register = operand.registers[index]
            in_place = self.groups[register] is group and self.offsets[register] == index - shift
            if not in_place and covers(group.slots[index - shift], point):
                return False
        return True

    def _fill(self, group: Group, start: int, operand: Operand, point: int) -> None:
        """Bring the operand's registers into `group` from `start` on, or room to copy them."""
        if start + operand.size > len(group.slots):
            return
        for index, register in enumerate(operand.registers):
            other, shift = self.groups[register], index - self.offsets[register]
            if other is group or not self._suits(other, shift, operand, point):
                continue
            if other is not self.whole and self._merge(group, start + shift, other):
                continue
            if group is not self.whole and self._merge(other, -shift - start, group):
                group, start = other, -shift
        for index in range(operand.size):
            self._reserve(group, start + index, point)

    def _reserve(self, group: Group, offset: int, point: int) -> None:
        if not covers(group.slots[offset], point):
            insert(group.slots[offset], [point, point + 1])

    def _merge_operands(self, first: Operand, second: Operand) -> None:
        if first.bank != self.bank or second.bank != self.bank:
            return
        for one, other in zip(first.registers, second.registers, strict=False):
            large, small = self.groups[one], self.groups[other]
            shift = self.offsets[one] - self.offsets[other]
            if large is small:
                continue
            if len(small.slots) == len(large.slots):
                exchange = len(small.members) > len(large.members)
            else:
                exchange = len(small.slots) > len(large.slots)
            if exchange:
                large, small, shift = small, large, -shift
            self._merge(large, shift, small)

    def _new_window(self, size: int) -> Group:
        return Group([[] for _ in range(size)], self.file.alignment(size))

    def _fits(self, large: Group, shift: int, small: Group) -> bool:
        if shift < 0 or shift + len(small.slots) > len(large.slots) or shift % small.align:
            return False
        for offset, busy in enumerate(small.slots):
            if overlaps(busy, large.slots[shift + offset]):
                return False
        return True

    def _merge(self, large: Group, shift: int, small: Group) -> bool:
        """Put `small` into `large` at offset `shift`, if it fits. Groups never grow wider."""
        if small is self.whole or not self._fits(large, shift, small):
            return False
        for offset, busy in enumerate(small.slots):
            insert(large.slots[shift + offset], busy)
        for member in small.members:
            self.groups[member] = large
            self.offsets[member] += shift
        large.members += small.members
        large.align = max(large.align, small.align)
        return True

    def _place_groups(self) -> None:
        for register in self._masks:
            lifetime = self.ranges.of[register]
            if lifetime[-1] - lifetime[0] <= _SHORT_MASK:
                self._merge(self.whole, VCC - self.offsets[register], self.groups[register])
        groups: list[Group] = []
        for register in self.ranges.registers:
            group = self.groups[register]
            if group is not self.whole and not group.start:
                group.start = 1 + min([busy[0] for busy in group.slots if busy])
                groups.append(group)
        groups.sort(key=_by_width_and_start)
        # Single registers come last and in order, so a place can be passed over until it is free.
        busy_until = [0] * len(self.whole.slots)
        for group in groups:
            if len(group.slots) == 1:
                if not self._place_single(group, busy_until) and len(group.members) > 1:
                    self._place_apart(group.members, busy_until)
                continue
            for base in range(0, len(self.whole.slots), group.align):
                if self._merge(self.whole, base, group):
                    break

    def _place_apart(self, registers: list[int], busy_until: list[int]) -> None:
        """They share no place, which costs a copy here and there, but each may find one."""
        for register in registers:
            if register < len(self.ranges.of):
                self._place_single(self._alone(register), busy_until.copy())

    def _alone(self, register: int) -> Group:
        group = self.groups[register] = Group([self.ranges.of[register].copy()], 1)
        group.members.append(register)
        return group

    def _place_single(self, group: Group, busy_until: list[int]) -> bool:
        partner = self._partners.get(group.members[0], UNASSIGNED)
        if partner != UNASSIGNED and self.groups[partner] is self.whole:
            places = range(1 - self.offsets[partner] % 2, min(self._needed, len(busy_until)), 2)
            if self._place_among(list(places), group, busy_until):
                return True
        return self._place_among(self.file.order, group, busy_until)

    def _place_among(self, places: list[int], group: Group, busy_until: list[int]) -> bool:
        start, end = group.slots[0][0], group.slots[0][1]
        for place in places:
            if busy_until[place] > start:
                continue
            busy = self.whole.slots[place]
            position = bisect_right(busy, start)
            if position & 1:
                busy_until[place] = busy[position]
            elif position == len(busy) or busy[position] >= end:
                if self._merge(self.whole, place, group):
                    return True
        return False
