"""Bring the pressure of one bank down to a limit.

This is Belady's rule on SSA, after Braun and Hack: walk the blocks with the set of values that are
in registers, and when it is too large drop those whose next use is furthest away, counting a use
beyond the current loop as very far. A dropped value is stored once, in the block that defines it,
or not at all if it is a constant. A reload defines the same virtual register again, so nothing is
renamed. Where paths meet, each pred reloads what the block expects in registers; a phi for which
there is no room lives in its slot, and the preds store to it.
"""

from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import Block, Operand, Operation, Spill, is_per_lane
from wavesmith.machine.liveness import Liveness, is_written_early
from wavesmith.ordered import bisect_left, bisect_right
from wavesmith.passes.regalloc.files import File
from wavesmith.passes.regalloc.ranges import FOREVER, Ranges, covers, overlaps
from wavesmith.passes.regalloc.slots import find_quads, share_slots
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final, final

_BEYOND_THE_LOOP: Final = 1 << 24
_FARTHEST: Final = 8 * _BEYOND_THE_LOOP
# Reloads from scratch start so many operations early, together with those for the next few.
_LEAD: Final = 8
_SPAN: Final = 48
_BATCH: Final = 16  # dwords; each takes a register from something else
_IN_FLIGHT: Final = 24  # dwords: six wide loads, which would otherwise be waited for one by one
_WIDEST: Final = 8  # dwords that are dropped together
_CHEAP: Final = 64  # a constant counts as this many points further away than it is


@final
class _Loop:
    def __init__(self, start: int, end: int, pressure: int, parent: "_Loop | None") -> None:
        self.start = start
        self.end = end
        self.pressure = pressure
        self.parent = parent


def spill_bank(liveness: Liveness, file: File, limit: int) -> int:
    """Returns how many slots it takes. The liveness is stale afterwards."""
    spiller = _Spiller(liveness, file, limit)
    for position in range(len(spiller.ranges.blocks)):
        poll()
        spiller.walk(position)
    for block in spiller.ranges.blocks:
        spiller.connect(block)
    slots = spiller.store_definitions()
    liveness.function.spills += spiller.account()
    return slots


@final
class _Spiller:
    def __init__(self, liveness: Liveness, file: File, limit: int) -> None:
        self.liveness = liveness
        self.file = file
        self.bank = file.bank
        self.limit = limit
        self.ranges = Ranges(liveness, file.bank)
        function = liveness.function
        has_agpr_slots = function.max_vgprs > function.target.addressable_vgprs
        self.is_slow = is_per_lane(file.bank) and not has_agpr_slots
        self.uses: dict[int, list[int]] = {register: [] for register in self.ranges.registers}
        self.constants: dict[int, Operand | None] = {}  # None if undefined
        self.end_of = dict(zip(self.ranges.blocks, [*self.ranges.starts[1:], FOREVER], strict=True))
        self._find_uses()
        self.own_slots = {  # of the registers that `spill_everywhere` has spilled
            each.sources[0].registers[0]: each.number
            for each in liveness.function.operations()
            if each.kind == code.SPILL
        }
        self.loop: _Loop | None = None
        self.phi_results = {p.results[0].registers[0] for b in self.ranges.blocks for p in b.phis}
        self.sharers: dict[int, int] = {}  # the phi whose slot each is stored in
        self.in_flight: list[int] = []  # the latest that were loaded, which are dropped last
        self.dropped: list[int] = []  # for the operation at hand
        self.stored_before: dict[Operation, list[int]] = {}
        self.stored_late: set[int] = set()  # all of those
        self.held: dict[int, int] = {}  # the registers that are in the file, and their next uses
        self.entries: dict[Block, list[int]] = {}
        self.exits: dict[Block, set[int]] = {}
        # Each register or stand-in that needs a slot, and the operations that access it.
        self.accesses: dict[int, list[Operation]] = {}
        self.spans: dict[int, tuple[int, int]] = {}
        self.culprits: dict[int, Operation | Block] = {}  # where each register was first dropped

    def _find_uses(self) -> None:
        ranges = self.ranges
        for position, block in enumerate(ranges.blocks):
            operations, point = ranges.operations[position], ranges.starts[position]
            for phi in self._phis(block):
                for pred, source in zip(block.preds_for(self.bank), phi.sources, strict=True):
                    for register in source.registers:
                        self.uses[register].append(self.end_of[pred] - 1)
            for operation in operations:
                point += 2
                for register in self._registers(operation.sources):
                    self.uses[register].append(point)
                for index, result in enumerate(operation.results):
                    if result.bank == self.bank and operation.kind == code.UNDEFINED:
                        self.constants.update(dict.fromkeys(result.registers))
                    elif result.bank == self.bank and operation.kind == code.COPY:
                        if operation.sources[index].size == 0:
                            self.constants[result.registers[0]] = operation.sources[index]
        for points in self.uses.values():
            points.sort()

    def _phis(self, block: Block) -> list[Operation]:
        return [phi for phi in block.phis if phi.results[0].bank == self.bank]

    def _registers(self, operands: list[Operand]) -> list[int]:
        return [r for operand in operands if operand.bank == self.bank for r in operand.registers]

    def _next_use(self, register: int, point: int) -> int:
        uses = self.uses[register]
        after = bisect_right(uses, point)
        following = uses[after] if after < len(uses) else FOREVER
        distance = _CHEAP if register in self.constants else 0
        loop = self.loop
        while loop is not None and following >= loop.end and distance < _FARTHEST:
            earlier = bisect_left(uses, loop.start)
            if earlier < after and self.ranges.of[register][0] < loop.start:
                return distance + loop.end + uses[earlier] - loop.start
            distance += _BEYOND_THE_LOOP
            loop = loop.parent
        return distance + following

    def walk(self, position: int) -> None:
        block, point = self.ranges.blocks[position], self.ranges.starts[position]
        self._enter(position)
        reloads: dict[Operation, list[Operation]] = {}
        operations = self.ranges.operations[position]
        looks_ahead = self.is_slow and not any(map(_changes_lanes, block.operations))
        unstored = self.held.keys() & self._registers([phi.results[0] for phi in block.phis])
        self.in_flight = []
        for index, operation in enumerate(operations):
            poll()
            point += 2
            early = self._reload_early(operations, index, point) if looks_ahead else []
            reloads[operation] = early + self._make_room(operation, point)
            if looks_ahead:
                self._put_off_stores([*reloads[operation], operation][0], unstored)
                unstored.update(self._registers(operation.results))
                self._note_load(operation)
            self.dropped = []
        if is_per_lane(self.bank):
            _refuse_whole_wave_reloads(block, reloads)
        self.exits[block] = set(self.held)
        block.operations = [
            each
            for operation in block.operations
            for each in [*reloads.get(operation, []), operation]
        ]

    def _enter(self, position: int) -> None:
        block, point = self.ranges.blocks[position], self.ranges.starts[position]
        while self.loop is not None and self.loop.end <= point:
            self.loop = self.loop.parent
        preds = block.preds_for(self.bank)
        live_in = self.liveness.live_in[self.bank][block.index]
        phis = [phi.results[0].registers[0] for phi in self._phis(block)]
        is_header = bool(preds) and preds[-1].index >= block.index
        if is_header:
            pressure = max(self.liveness.pressure[self.bank][block.index : preds[-1].index + 1])
            self.loop = _Loop(point, self.end_of[preds[-1]], pressure, self.loop)
        arriving = [self.exits[pred] for pred in preds if pred in self.exits]
        somewhere: set[int] = set()
        everywhere = live_in
        for held in arriving:
            somewhere |= held
            everywhere = everywhere & held
        live = sorted(live_in & somewhere if arriving and not is_header else live_in)
        distance = {register: self._next_use(register, point) for register in live + phis}
        chosen = phis + sorted(everywhere)
        room = self.limit
        if is_header and self.loop is not None:
            # What the loop uses comes in first. What it does not stays only if that costs nothing.
            unused = [each for each in live if distance[each] >= _BEYOND_THE_LOOP]
            used = [each for each in live if distance[each] < _BEYOND_THE_LOOP]
            chosen = phis + used + [each for each in unused if each in arriving[0]]
            spare = max(self.limit - (self.loop.pressure - len(unused)), 0)
            room = min(room, len(phis) + len(used) + spare)
        chosen.sort(key=distance.__getitem__)
        self.entries[block] = chosen[:room]
        self.held = {register: distance[register] for register in chosen[:room]}
        for register in distance:
            if register not in self.held:
                self.culprits.setdefault(register, block)

    def _put_off_stores(self, first: Operation, unstored: set[int]) -> None:
        """A value of this block is stored only as it is dropped, by when its load is done."""
        for register in self.dropped:
            if register in unstored:
                unstored.remove(register)
                self.stored_before.setdefault(first, []).append(register)
                self.stored_late.add(register)

    def _note_load(self, operation: Operation) -> None:
        if operation.flags & Flag.LOADS:
            self.in_flight = (self.in_flight + self._registers(operation.results))[-_IN_FLIGHT:]
        else:
            del self.in_flight[:1]

    def _reload_early(self, operations: list[Operation], index: int, point: int) -> list[Operation]:
        """If a reload is soon needed, make it now with those after it, to share one wait."""
        soon = index + _LEAD
        if soon >= len(operations) or not self._missing(operations[soon], point):
            return []
        wanted: dict[int, int] = {}  # with their next uses
        for ahead in range(index, min(soon + _SPAN, len(operations))):
            if len(wanted) >= _BATCH or operations[ahead].clobbers:
                break
            for register in self._missing(operations[ahead], point):
                wanted.setdefault(register, point + 2 * (ahead - index))
        held, last = self.held, max(wanted.values(), default=0)
        if len(wanted) > self.limit - sum([use <= last + 2 * _SPAN for use in held.values()]):
            return []
        self._drop_to(self.limit - len(wanted), operations[index])
        held.update(wanted)
        return [self._reload(register, register) for register in wanted]

    def _missing(self, operation: Operation, point: int) -> list[int]:
        """Its sources that are in their slots at an earlier point of its block."""
        return [
            register
            for register in self._registers(operation.sources)
            if register not in self.held
            and register not in self.constants
            and covers(self.ranges.of[register], point - 1)
        ]

    def _make_room(self, operation: Operation, point: int) -> list[Operation]:
        """Returns the reloads that must come before it."""
        held = self.held
        sources = list(dict.fromkeys(self._registers(operation.sources)))
        results = self._registers(operation.results)
        reloads = [self._reload(register, register) for register in sources if register not in held]
        for register in sources:
            held.pop(register, 0)
        early = any(is_written_early(operation, n) for n in range(len(operation.results)))
        self._drop_to(self.limit - len(sources) - (len(results) if early else 0), operation)
        ending = set(_dead_registers(operation.sources))
        for register in sources:
            if register not in ending:
                held[register] = self._next_use(register, point)
        room = self.limit - len(results)
        if operation.clobbers:
            room = min(room, len(self.file.order) - len(self.file.places_in(operation.clobbers)))
        # A tuple that is partly overwritten is rebuilt in full beside the part that lives on.
        for source in operation.sources:
            if source.bank == self.bank and source.size > 1 and source.dead:
                room -= source.size - source.dead.bit_count()
        self._drop_to(room, operation)
        unused = set(_dead_registers(operation.results))
        for register in results:
            if register not in unused:
                held[register] = self._next_use(register, point)
        return reloads

    def _drop_to(self, room: int, culprit: Operation) -> None:
        held = self.held
        excess = len(held) - max(room, 0)
        if excess > 0:
            ranked = sorted(held, key=held.__getitem__)
            if self.in_flight and self.limit >= 4 * _IN_FLIGHT:
                ranked.sort(key=set(held).difference(self.in_flight).__contains__)
            first = max(len(ranked) - excess, 0)
            # Those that one operation needs next go together, so that a tuple stays whole.
            while self.is_slow and first and held[ranked[first - 1]] == held[ranked[first]]:
                if len(ranked) - first >= excess + _WIDEST - 1:
                    break
                first -= 1
            for register in sorted(ranked[first:]):
                del held[register]
                self.dropped.append(register)
                self.culprits.setdefault(register, culprit)

    def _reload(self, register: int, owner: int) -> Operation:
        """Define `register` from the slot of `owner`."""
        result = [code.virtual([register], self.bank)]
        if owner not in self.constants:
            return self._access(Operation(code.RELOAD, result, []), owner)
        constant = self.constants[owner]
        if constant is None:
            return Operation(code.UNDEFINED, result, [])
        return Operation(code.COPY, result, [constant])

    def _store(self, register: int, owner: int) -> Operation:
        return self._access(Operation(code.SPILL, [], [code.virtual([register], self.bank)]), owner)

    def _access(self, operation: Operation, owner: int) -> Operation:
        if owner in self.own_slots:
            operation.number = self.own_slots[owner]
        else:
            self.accesses.setdefault(owner, []).append(operation)
        return operation

    def connect(self, block: Block) -> None:
        """Make each pred leave things as `block` expects them."""
        phis = self._phis(block)
        expected = set(self.entries[block])
        in_memory = [phi for phi in phis if phi.results[0].registers[0] not in expected]
        for position, pred in enumerate(block.preds_for(self.bank)):
            held = self.exits[pred]
            needed = sorted(expected & self.liveness.live_in[self.bank][block.index])
            stores: list[tuple[int, int]] = []
            for phi in phis:
                result = phi.results[0].registers[0]
                for source in phi.sources[position].registers:
                    if result in expected:
                        needed.append(source)
                    elif pred.index >= block.index and self._can_share(source, result, held):
                        self.sharers[source] = result
                        self.accesses.setdefault(source, [])
                        self.accesses.setdefault(result, [])
                    elif source != result:
                        stores.append((result, source))
            missing = [register for register in dict.fromkeys(needed) if register not in held]
            pred.operations += self._edge_code(pred, stores, missing)
        block.phis = [phi for phi in block.phis if phi not in in_memory]
        block.memory_phis += in_memory

    def _can_share(self, source: int, phi: int, held: set[int]) -> bool:
        """Whether a loop's next value can be stored straight to the slot of its phi."""
        if source in held or source in self.sharers or source in self.constants or self.own_slots:
            return False
        life, old = self.ranges.of[source], self.ranges.of[phi]
        is_made_inside = source not in self.phi_results and life[0] > old[0]
        return is_per_lane(self.bank) and is_made_inside and not overlaps(life, old)

    def _edge_code(
        self, pred: Block, stores: list[tuple[int, int]], missing: list[int]
    ) -> list[Operation]:
        held, end = self.exits[pred], self.end_of[pred]
        added: list[Operation] = []
        # Phis change all at once, so a slot that is both read and written here is first set aside.
        aside: dict[int, int] = {}
        read = {source for _, source in stores if source not in held}.union(missing)
        for result, _ in stores:
            first, last = self._span(result)
            self.spans[result] = (min(first, end - 1), max(last, end))
            if result in read:
                aside[result] = stand_in = -1 - len(self.spans)
                self.spans[stand_in] = (end - 1, end)
                added += [self._reload(result, result), self._store(result, stand_in)]
        for result, source in stores:
            if source not in held:
                added.append(self._reload(source, aside.get(source, source)))
            added.append(self._store(source, result))
        return added + [self._reload(each, aside.get(each, each)) for each in missing]

    def _span(self, owner: int) -> tuple[int, int]:
        if owner in self.spans:
            return self.spans[owner]
        return self.ranges.of[owner][0], self.ranges.of[owner][-1]

    def store_definitions(self) -> int:
        for block in self.ranges.blocks:
            operations = self._stores_after(block.phis)
            for operation in block.operations:
                late = [r for r in self.stored_before.get(operation, []) if r in self.accesses]
                operations += [self._store(register, register) for register in late]
                operations.append(operation)
                if operation.kind != code.RELOAD:
                    operations += self._stores_after([operation])
            block.operations = operations
        return self._number_slots()

    def account(self) -> list[Spill]:
        spills: list[Spill] = []
        for owner, accesses in self.accesses.items():
            register = owner if owner >= 0 else accesses[0].sources[0].registers[0]
            spills.append(Spill(register, accesses, self.culprits.get(register), self.limit))
        return spills

    def _stores_after(self, operations: list[Operation]) -> list[Operation]:
        made = [r for operation in operations for r in self._registers(operation.results)]
        due = [each for each in made if each in self.accesses and each not in self.stored_late]
        return [self._store(register, register) for register in due]

    def _number_slots(self) -> int:
        """A slot is held from the first point of its owner's life to the last."""
        spans = {owner: self._span(owner) for owner in self.accesses}
        for source, phi in self.sharers.items():
            first, last = spans.pop(source)
            spans[phi] = (min(first, spans[phi][0]), max(last, spans[phi][1]))
        function = self.liveness.function
        quads = find_quads(function.operations(), set(spans)) if self.is_slow else None
        slots, count = share_slots(spans, function.spill_slots[self.bank], quads)
        for owner, accesses in self.accesses.items():
            for operation in accesses:
                operation.number = slots[self.sharers.get(owner, owner)]
        return count


def _refuse_whole_wave_reloads(block: Block, reloads: dict[Operation, list[Operation]]) -> None:
    """While all lanes are switched on, a reload would overwrite the values of those that wait."""
    all_on = False
    for operation in block.operations:
        if all_on and reloads.get(operation):
            raise Error("unsupported: spilling in whole-wave mode", "", operation.line, 1)
        if operation.flags & Flag.WRITES_EXEC:
            all_on = _wakes_all_lanes(operation)


def _changes_lanes(operation: Operation) -> bool:
    """Otherwise exec is written only at the ends of a block."""
    is_assembly = operation.kind == code.ASSEMBLY and operation.flags & Flag.WRITES_EXEC != 0
    return is_assembly or _wakes_all_lanes(operation)


def _wakes_all_lanes(operation: Operation) -> bool:
    return operation.name.startswith("s_or_saveexec")


def _dead_registers(operands: list[Operand]) -> list[int]:
    return [
        register
        for operand in operands
        for index, register in enumerate(operand.registers)
        if operand.dead >> index & 1
    ]
