"""Plan a home for each virtual register, with the whole function in view.

Registers that want to be in the same place, or side by side, are merged into *groups* where their
live ranges allow: tuples, tied operands, phis and copies, inner loops first. The register file is
one more group, so a fixed place is just a merge into it. Then the groups go into the file, widest
first. Among the places that cost no occupancy, each takes the lowest that causes no wait (`reuse`)
and spoils no dual-issue pair (`pairs`).

The plan is only advice. Homes never conflict, but a register may be left without one, and
`assign` makes whatever moves are needed.
"""

from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, UNASSIGNED, VECTOR, Operand, Operation
from wavesmith.machine.liveness import tied_source
from wavesmith.ordered import bisect_left, bisect_right
from wavesmith.passes.regalloc.files import File
from wavesmith.passes.regalloc.pairs import Pairs, bank_of, unknown
from wavesmith.passes.regalloc.ranges import FOREVER, Ranges, covers, insert, overlaps
from wavesmith.passes.regalloc.reuse import Exposure, late_releases
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.target.registers import LOW_VGPRS, VCC
from wavesmith.ticks import tick
from wavesmith.typed import Final, final, mypyc_attr

_WORTH: Final = 64  # points; a mask that holds vcc for so long must save twice as much
# What a place costs: if it must be waited for, and for each dual-issue pair that it spoils. One
# read in the last so many points costs 1, as `dual-issue` cannot bring its next writer forward.
_WAIT_COST: Final = 8
_PAIR_COST: Final = 2
_GROWTH_COST: Final = 1  # of one more VGPR for the function, so that a rest alone never takes one
_MANY_TIMES: Final = 64
_REST: Final = 10
_SPARE: Final = 16  # VGPRs beyond the need; more would only lengthen the search


@final
@mypyc_attr(acyclic=True)
class Group:
    def __init__(self, slots: list[list[int]], align: int) -> None:
        self.slots = slots  # for each dword: when it is busy
        self.align = align
        self.members: list[int] = []
        self.base = UNASSIGNED  # for a group with no home: where `assign` last put it
        self.start = 0


_NO_GROUP: Final = Group([], 1)


@final
class _Site:
    def __init__(self, operation: Operation, point: int) -> None:
        self.operation = operation
        self.point = point


def _has_place(operands: list[Operand], bank: int) -> bool:
    for operand in operands:
        if operand.bank == bank and operand.place != UNASSIGNED:
            return True
    return False


def _has_wishes(operation: Operation, bank: int) -> bool:
    """Whether it would have a source beside another, or in the place of a result."""
    if operation.kind == code.COPY or operation.ties or operation.partner >= 0:
        return True
    for source in operation.sources:
        if source.size > 1 and source.bank == bank:
            return True
    return operation.flags & Flag.DOT != 0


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
        # By place: an interval in which it is known to be busy, so that it can be passed over.
        self._busy_from: list[int] = []
        self._busy_until: list[int] = []
        self._needed = needed
        self._room = 0
        self._claimed = 0  # so many places count as used already
        self._releases = late_releases(ranges, file)
        self._rest = _REST if file.target.has(Feature.DUAL_ISSUE) else 0
        self._pairs: Pairs | None = None
        self._exposure: Exposure | None = None
        self._coalesce()
        if self.bank == SCALAR:
            self._give_out_vcc()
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
        fixed: list[_Site] = []
        by_depth: dict[int, list[_Site]] = {}
        for position, block in enumerate(ranges.blocks):
            point = ranges.starts[position]
            sites = by_depth.setdefault(block.depth, [])
            for operation in ranges.operations[position]:
                tick()
                point += 2
                self._merge_results(operation, point)
                if _has_place(operation.results, self.bank) or _has_place(
                    operation.sources, self.bank
                ):
                    fixed.append(_Site(operation, point))
                if _has_wishes(operation, self.bank):
                    sites.append(_Site(operation, point))
        for register in ranges.registers:
            if self.groups[register] is _NO_GROUP:
                self._alone(register)
        for site in fixed:
            self._merge_fixed(site.operation, site.point)
        affinities = self._phi_affinities()
        depths = sorted(by_depth, reverse=True)
        for depth in depths:
            for site in by_depth[depth]:
                tick()
                self._merge_sources(site.operation, site.point)
            for result, source in affinities.get(depth, []):
                self._merge_operands(result, source)
            for site in by_depth[depth]:
                if site.operation.kind == code.COPY:
                    for result, source in zip(site.operation.results, site.operation.sources):  # noqa: B905
                        self._merge_operands(result, source)
        for depth in depths:
            for site in by_depth[depth]:
                operation = site.operation
                if operation.partner >= 0:
                    self._merge_operands(operation.results[0], operation.sources[operation.partner])
                elif operation.flags & Flag.DOT and len(operation.sources) == 3:
                    self._merge_operands(operation.results[0], operation.sources[2])

    def _phi_affinities(self) -> dict[int, list[tuple[Operand, Operand]]]:
        """By the loop depth of its edge: a phi and a source. Those that share more edges go
        first, so that what passes most paths unchanged does not give way to one path's shuffle."""
        found: list[tuple[int, int, Operand, Operand]] = []
        for block in self.ranges.blocks:
            preds = block.preds_for(self.bank)
            for phi in block.phis:
                if phi.results[0].bank != self.bank:
                    continue
                edges: dict[int, int] = {}
                for source in phi.sources:
                    for register in source.registers:
                        edges[register] = edges.get(register, 0) + 1
                for position in range(len(preds) - 1, -1, -1):
                    source = phi.sources[position]
                    if source.registers:
                        count = edges[source.registers[0]]
                        found.append((count, preds[position].depth, phi.results[0], source))
        by_depth: dict[int, list[tuple[Operand, Operand]]] = {}
        for index in sorted(range(len(found)), key=[-each[0] for each in found].__getitem__):
            _, depth, result, source = found[index]
            by_depth.setdefault(depth, []).append((result, source))
        return by_depth

    def _merge_results(self, operation: Operation, point: int) -> None:
        for result in operation.results:
            if result.bank != self.bank:
                continue
            if result.size > 1:
                window = self._new_window(result.size)
                for offset, register in enumerate(result.registers):
                    if self.groups[register] is not _NO_GROUP:
                        self._merge(window, offset - self.offsets[register], self.groups[register])
                    else:
                        insert(window.slots[offset], self.ranges.of[register])
                        window.members.append(register)
                        self.groups[register], self.offsets[register] = window, offset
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
            may_take = other is not self.whole and not (shift == -start and _dwarfs(other, group))
            if may_take and self._merge(group, start + shift, other):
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
        for one, other in zip(first.registers, second.registers):  # noqa: B905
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

    def _give_out_vcc(self) -> None:
        """Only vcc allows the short forms. It goes first to those that save most for their time."""
        savings: dict[Group, int] = {}
        for block, operations in zip(self.ranges.blocks, self.ranges.operations, strict=True):
            for operation in operations:
                if operation.flags & Flag.VALU:
                    for mask in _short_form_masks(operation):
                        group = self.groups[mask.registers[0]]
                        savings[group] = savings.get(group, 0) + block.frequency
        groups = [group for group in savings if group is not self.whole]
        worths = [
            savings[group] * _WORTH**2 // (_WORTH + _length(group.slots[0])) for group in groups
        ]
        for index in sorted(range(len(groups)), key=[-worth for worth in worths].__getitem__):
            self._merge(self.whole, VCC, groups[index])

    def _place_groups(self) -> None:
        """First with an eye to speed. If that takes more room, packing tightly may do better."""
        groups: list[Group] = []
        for register in self.ranges.registers:
            group = self.groups[register]
            if group is not self.whole and not group.start:
                group.start = 1 + _first_point(group)
                groups.append(group)
        groups.sort(key=_by_width_and_start)
        if self._needed + _SPARE > LOW_VGPRS and self.file.limit > LOW_VGPRS:
            low = {self.groups[register] for register in self._scales()}
            groups = [each for each in groups if each in low] + [g for g in groups if g not in low]
        before = _Snapshot(self)
        room = min(self.file.paid_for(self._needed), self.file.limit)
        self._place_all(groups, room if self.bank == SCALAR else min(room, self._needed + _SPARE))
        waste = self._waste()
        if waste:
            fast = _Snapshot(self)
            before.restore(self)
            self._place_all(groups, 0)
            if waste <= self._waste():
                fast.restore(self)

    def _scales(self) -> list[int]:
        """Of matrix products. They should be among the first 256 VGPRs."""
        found: list[int] = []
        for operations in self.ranges.operations:
            for operation in operations:
                if operation.flags & Flag.MATRIX and len(operation.sources) == 5:
                    for scale in operation.sources[3:]:
                        found += scale.registers if scale.bank == self.bank else []
        return found

    def _waste(self) -> int:
        """The registers that have no home, and then the places that are used beyond the need."""
        homeless = [each for each in self.ranges.registers if self.groups[each] is not self.whole]
        used = [at + 1 for at in self.file.order if at < self.file.limit and self.whole.slots[at]]
        paid_for = self.file.paid_for
        excess = paid_for(max(used, default=0)) - paid_for(self._needed)
        return len(homeless) * len(self.whole.slots) + max(excess, 0)

    def _place_all(self, groups: list[Group], room: int) -> None:
        """Below `room` a group takes the place that costs least, and else the lowest."""
        self._room = room
        self._claimed = len(self.whole.slots) if self.bank == SCALAR else self._needed
        self._pairs = self._exposure = None
        if room and self.bank == SCALAR and self.file.target.has(Feature.SGPR_READ_HAZARD):
            self._exposure = Exposure(self.ranges, self.file)
            self._exposure.consider(self.whole.members, self.offsets, len(self.whole.slots))
            self._exposure.note(0)
        self._busy_from = [0] * len(self.whole.slots)
        self._busy_until = [0] * len(self.whole.slots)
        for group in groups:
            tick()
            if len(group.slots) > 1:
                self._place_tuple(group)
                continue
            if room and self.file.pair_banks and self._pairs is None:
                self._pairs = Pairs(self.ranges, self.file.pair_banks, self._banks())
            if not self._place_single(group) and len(group.members) > 1:
                self._place_apart(group.members)

    def _banks(self) -> list[int]:
        return [
            bank_of(offset) if group is self.whole else unknown((group.members or [0])[0] + offset)
            for group, offset in zip(self.groups, self.offsets)  # noqa: B905
        ]

    def _place_apart(self, registers: list[int]) -> None:
        """They share no place, which costs a copy here and there, but each may find one."""
        for register in registers:
            if register < len(self.ranges.of):
                self._place_single(self._alone(register))

    def _alone(self, register: int) -> Group:
        group = self.groups[register] = Group([self.ranges.of[register][:]], 1)
        group.members.append(register)
        return group

    def _place_tuple(self, group: Group) -> None:
        width, exposure = len(group.slots), self._exposure
        if exposure is not None:
            exposure.consider(group.members, self.offsets, width)
        best, least = UNASSIGNED, FOREVER
        first = group.slots[0]
        for step in range((len(self.whole.slots) - width) // group.align + 1):
            base = step * group.align
            if best != UNASSIGNED and (not least or base + width > self._room):
                break
            if first and not self._is_free(base, first[0], first[1]):
                continue
            if self._fits(self.whole, base, group):
                cost = 0 if exposure is None else exposure.cost(base)
                for offset in range(width if self._room and self._releases else 0):
                    cost += self._reuse_cost(group.slots[offset], base + offset, 0)
                if cost < least:
                    best, least = base, cost
        if best != UNASSIGNED:
            self._settle(group, best)

    def _is_free(self, place: int, start: int, end: int) -> bool:
        """Groups come in order, so what is in the way of one often is of the next."""
        if start < self._busy_until[place] and self._busy_from[place] < end:
            return False
        busy = self.whole.slots[place]
        position = bisect_right(busy, start) & ~1
        if position == len(busy) or busy[position] >= end:
            return True
        self._busy_from[place], self._busy_until[place] = busy[position], busy[position + 1]
        return False

    def _place_single(self, group: Group) -> bool:
        exposure, lifetime = self._exposure, group.slots[0]
        if exposure is not None:
            exposure.consider(group.members, self.offsets, 1)
        by_bank = [0] if self._pairs is None else self._pairs.costs(group.members[0])
        best, least = UNASSIGNED, FOREVER
        start, end = lifetime[0], lifetime[1]
        for place in self.file.order:
            cost = _GROWTH_COST if place >= self._claimed else 0
            if best != UNASSIGNED and (least <= cost or place >= self._room):
                break
            cost += _PAIR_COST * by_bank[place & len(by_bank) - 1]
            if cost < least and self._is_free(place, start, end):
                busy = self.whole.slots[place]
                if exposure is not None:
                    cost += exposure.cost(place)
                if self._room:
                    cost += self._reuse_cost(lifetime, place, self._rest)
                if cost < least and not (len(lifetime) > 2 and overlaps(lifetime, busy)):
                    best, least = place, cost
        if best != UNASSIGNED:
            self._settle(group, best)
        return best != UNASSIGNED

    def _reuse_cost(self, lifetime: list[int], place: int, rest: int) -> int:
        """Of following what was in the place before, and of preceding what comes after."""
        busy = self.whole.slots[place]
        if not lifetime or not busy:
            return 0
        start, end = lifetime[0], lifetime[-1]
        position = bisect_right(busy, start)
        if position:
            freed = busy[position - 1]
            if start < self._releases.get(freed, 0):
                return _WAIT_COST
            if freed < start < freed + rest:
                return 1
        if end in self._releases:
            position = bisect_left(busy, end)
            if position < len(busy) and busy[position] < self._releases[end]:
                return _WAIT_COST
        return 0

    def _settle(self, group: Group, base: int) -> None:
        if self._exposure is not None:
            self._exposure.note(base)
        if self._pairs is not None:
            self._pairs.note(group.members[0], base)
        self._claimed = max(self._claimed, base + len(group.slots))
        self._merge(self.whole, base, group)


@final
class _Snapshot:
    """All that placing groups changes."""

    def __init__(self, plan: Plan) -> None:
        self.groups = plan.groups.copy()
        self.offsets = plan.offsets.copy()
        self.slots = [busy.copy() for busy in plan.whole.slots]
        self.members = plan.whole.members.copy()

    def restore(self, plan: Plan) -> None:
        plan.groups, plan.offsets = self.groups, self.offsets
        plan.whole.slots, plan.whole.members = self.slots, self.members


def _first_point(group: Group) -> int:
    first = FOREVER
    for busy in group.slots:
        if busy:
            first = min(first, busy[0])
    return first


def _dwarfs(large: Group, small: Group) -> bool:
    """Merging costs as much as moves, so a long chain must not move into each link that joins."""
    is_as_wide = len(large.slots) == len(small.slots)
    return is_as_wide and len(large.members) > _MANY_TIMES * (len(small.members) + 1)


def _length(busy: list[int]) -> int:
    return busy[-1] - busy[0] if busy else 0


def _short_form_masks(operation: Operation) -> list[Operand]:
    """The lane masks of a vector instruction that would be short if they were all vcc."""
    form, sources = operation.form, operation.sources
    if form is None or form.instruction.form(Variant.E32) is None or len(sources) < 2:
        return []
    if operation.modifiers or (sources[0].bank != VECTOR and sources[1].bank != VECTOR):
        return []
    masks = [each for each in operation.results if each.bank == SCALAR and not each.dead]
    if "takes_mask" in form.instruction.hazard_kinds and sources[2].bank == SCALAR:
        masks.append(sources[2])
    return masks
