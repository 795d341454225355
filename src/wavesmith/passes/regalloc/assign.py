"""Give every operand of one bank its place, moving values aside where the plan does not hold.

One walk over the blocks keeps track of what each place holds. An operation whose sources are side
by side, and whose results find free places, needs nothing more. For any other, places are chosen
for its operands, and one parallel copy before it puts everything where it must be. Since any dword
may be moved on its own, this succeeds whenever there are enough registers. Where paths meet, values
return to their homes through copies on the edges, and those also resolve the phis.
"""

from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.code import UNASSIGNED, Block, Operand, Operation
from wavesmith.machine.liveness import Liveness, is_written_early, tied_source
from wavesmith.machine.places import register_set
from wavesmith.passes.regalloc.files import File
from wavesmith.passes.regalloc.plan import Group, Plan
from wavesmith.passes.regalloc.ranges import Ranges
from wavesmith.passes.regalloc.rearrange import FREE, Occupancy, Rearrangement
from wavesmith.target.instructions import Flag
from wavesmith.ticks import tick
from wavesmith.typed import final


def assign_bank(liveness: Liveness, file: File) -> list[bool]:
    """Returns which places of the file are used."""
    walk = _Walk(liveness, file)
    for position, block in enumerate(walk.ranges.blocks):
        tick()
        walk.now.point = walk.ranges.starts[position]
        walk.assign_block(block, walk.ranges.operations[position])
    for block in walk.ranges.blocks:
        if block.index in walk.entries:
            walk.resolve_edges(block)
    return walk.used


def _join_reloads(operations: list[Operation], moves: set[Operation]) -> None:
    """Lift each move above the reloads that it does not touch, so that those can go as one.

    Those that `spill-everywhere` has made for a later bank have no places yet.
    """
    first, written = 0, 0  # of the run of reloads so far, and their places
    for position, operation in enumerate(operations):
        if operation.kind == code.RELOAD and operation.results[0].place != UNASSIGNED:
            written |= register_set(operation.results)
        elif operation in moves and not written & register_set(
            operation.results + operation.sources
        ):
            operations[first : position + 1] = [operation, *operations[first:position]]
            first += 1
        else:
            first, written = position + 1, 0


@final
class _Walk:
    def __init__(self, liveness: Liveness, file: File) -> None:
        self.file = file
        self.bank = file.bank
        self.live_in = liveness.live_in[file.bank]
        self.live_out = liveness.live_out[file.bank]
        self.ranges = Ranges(liveness, file.bank)
        self.plan = Plan(self.ranges, file, liveness.peak(file.bank))
        self.now = Occupancy(file, len(liveness.function.banks))
        self.used = [False] * len(file.usable)
        # By block: the places of the registers that are not at home.
        self.entries: dict[int, dict[int, int]] = {}
        self.exits: dict[int, dict[int, int]] = {}
        self.strayed = False  # whether any register has ever been away from home
        self.previous: Block | None = None
        self.reloaded: Group | None = None  # of the latest reload

    def assign_block(self, block: Block, operations: list[Operation]) -> None:
        self._enter(block)
        moves: dict[Operation, Operation] = {}
        for operation in operations:
            tick()
            self.now.point += 2
            if not self._place_directly(operation):
                moves[operation] = self._rearrange(operation)
            self._commit(operation)
        if moves:
            block.operations = [
                each
                for operation in block.operations
                for each in ([moves[operation], operation] if operation in moves else [operation])
                if each.kind != code.COPY or each.results
            ]
            _join_reloads(block.operations, set(moves.values()))
        self.exits[block.index] = self._strays(self.live_out[block.index])
        self.previous = block

    def resolve_edges(self, block: Block) -> None:
        entry = self.entries[block.index]
        for position, pred in enumerate(block.preds_for(self.bank)):
            exit = self.exits[pred.index]
            copy = Operation(code.COPY, [], [])
            for register in sorted(entry.keys() | exit.keys()):
                if register in self.live_in[block.index]:
                    old, new = self._place(exit, register), self._place(entry, register)
                    self._add_move(copy, register, new, register, old)
            for phi in block.phis:
                result, source = phi.results[0], phi.sources[position]
                if result.bank == self.bank and source.registers:
                    old = self._place(exit, source.registers[0])
                    source.place = self.file.first + old
                    new = result.place - self.file.first
                    self._add_move(copy, result.registers[0], new, source.registers[0], old)
            if copy.results:
                pred.operations.append(copy)

    def _place(self, strays: dict[int, int], register: int) -> int:
        return strays[register] if register in strays else self.plan.home(register)

    def _strays(self, live: set[int]) -> dict[int, int]:
        if not self.strayed:
            return {}
        where = self.now.where
        return {each: where[each] for each in live if where[each] != self.plan.home(each)}

    def _add_move(self, copy: Operation, result: int, new: int, source: int, old: int) -> None:
        if new != old:
            copy.results.append(code.virtual([result], self.bank, self.file.first + new))
            copy.sources.append(code.virtual([source], self.bank, self.file.first + old))

    def _enter(self, block: Block) -> None:
        preds = block.preds_for(self.bank)
        live = self.live_in[block.index]
        phis = [phi for phi in block.phis if phi.results[0].bank == self.bank]
        strays = self.exits[preds[0].index] if preds else {}
        if len(preds) == 1 and not phis:
            if preds[0] is not self.previous or len(live) != len(self.live_out[preds[0].index]):
                self.now.clear()
                for register in live:
                    self.now.put(register, self._place(strays, register))
            return
        self.now.clear()
        wanted = [(register, self._place(strays, register)) for register in sorted(live)]
        for phi in phis:
            first = phi.sources[0].registers
            place = self._place(strays, first[0]) if first else 0
            wanted.append((phi.results[0].registers[0], place))
        for register, _ in wanted:
            if self.plan.home(register) != UNASSIGNED:
                self._put(register, self.plan.home(register))
        homeless = [(each, place) for each, place in wanted if self.plan.home(each) == UNASSIGNED]
        for register, place in homeless:
            if self.now.is_free(place):
                self._put(register, place)
        for register, place in homeless:
            if place >= len(self.now.holder) or self.now.holder[place] != register:
                self._put(register, self._free_place())
        self.entries[block.index] = self._strays(live)
        for phi in phis:
            result = phi.results[0]
            result.place = self.file.first + self.now.where[result.registers[0]]
            self._release(result)

    def _place_directly(self, operation: Operation) -> bool:
        """Place the operands with no moves, if that can be done. Nothing changes if not."""
        now, first = self.now, self.file.first
        if operation.clobbers:
            return False
        for source in operation.sources:
            if source.bank == self.bank and (source.size > 1 or source.place != UNASSIGNED):
                base = now.where[source.registers[0]]
                if source.place not in (UNASSIGNED, first + base) or not now.holds(base, source):
                    return False
        constrained = bool(operation.ties) or operation.flags & (Flag.EARLY_CLOBBER | Flag.MATRIX)
        now.start_operation(operation)
        bases: list[int] = []
        for index, result in enumerate(operation.results):
            if result.bank != self.bank:
                continue
            tied = tied_source(operation, index) if constrained else None
            early = bool(constrained) and is_written_early(operation, index)
            if tied is not None:
                base = now.where[tied.registers[0]]
                if early or result.place not in (UNASSIGNED, first + base):
                    return False
            elif result.place != UNASSIGNED:
                base = result.place - first
            else:
                base = self.plan.wish(result.registers[0])
                is_homeless = self.plan.home(result.registers[0]) == UNASSIGNED
                if is_homeless and operation.kind == code.RELOAD:
                    base = self._beside_its_tuple(result.registers[0])
                if is_homeless and not now.can_write(base, result.size, early):
                    base = self._writable_window(result.size, early)
            if not now.can_write(base, result.size, early):
                return False
            now.claim(base, result.size)
            bases.append(base)
        for source in operation.sources:
            if source.bank == self.bank:
                source.place = first + now.where[source.registers[0]]
        for result in reversed(operation.results):
            if result.bank == self.bank:
                result.place = first + bases.pop()
        return True

    def _beside_its_tuple(self, register: int) -> int:
        """The first of a tuple to be reloaded finds room for all of it."""
        group, offset = self.plan.groups[register], self.plan.offsets[register]
        if len(group.slots) > 1 and group is not self.reloaded:
            self.reloaded = group
            if not self.now.can_write(group.base, len(group.slots), False):
                base = self._writable_window(len(group.slots), False)
                if base != UNASSIGNED:
                    return base + offset
        return self.plan.wish(register)

    def _writable_window(self, size: int, early: bool) -> int:
        """The one that the plan leaves alone for longest."""
        best, longest = UNASSIGNED, -1
        for base in self.file.order:
            if self.now.can_write(base, size, early):
                point = self.now.point + 1
                free = min([self.plan.free_until(base + n, point) for n in range(size)])
                if free > longest:
                    best, longest = base, free
        return best

    def _free_place(self) -> int:
        self.now.start_operation(Operation(code.UNDEFINED, [], []))
        place = self._writable_window(1, True)
        if place == UNASSIGNED:
            raise self._crowded("these values", 0)
        return place

    def _rearrange(self, operation: Operation) -> Operation:
        self.now.start_operation(operation)
        layout = Rearrangement(self.now, self.plan, operation, packed=False)
        if not layout.solve():
            layout = Rearrangement(self.now, self.plan, operation, packed=True)
            if not layout.solve():
                raise self._crowded(f"the operands of {operation.name}", operation.line)
        copy = Operation(code.COPY, [], [])
        copy.line = operation.line
        for place, register in layout.contents.items():
            self._add_move(copy, register, place, register, self.now.where[register])
            self.used[place] = True
        for register in layout.settled:
            self.now.holder[self.now.where[register]] = FREE
        for register, place in layout.settled.items():
            self._put(register, place)
        for operand in operation.sources + operation.results:
            if operand.bank == self.bank:
                base = layout.bases.get(operand, self.now.where[operand.registers[0]])
                operand.place = self.file.first + base
        return copy

    def _crowded(self, what: str, line: int) -> Error:
        room = f"the {len(self.file.order)} registers that the budget leaves"
        return Error(f"unsupported: {what} do not fit in {room}", "", line, 1)

    def _commit(self, operation: Operation) -> None:
        for source in operation.sources:
            if source.dead and source.bank == self.bank:
                self._release(source)
        for result in operation.results:
            if result.bank == self.bank:
                place = result.place - self.file.first
                for register in result.registers:
                    self._put(register, place)
                    place += 1
                if result.dead:
                    self._release(result)

    def _put(self, register: int, place: int) -> None:
        self.now.put(register, place)
        self.used[place] = True
        if place != self.plan.home(register):
            self.strayed = True
            self.plan.note_place(register, place)

    def _release(self, operand: Operand) -> None:
        for index, register in enumerate(operand.registers):
            if operand.dead >> index & 1:
                self.now.holder[self.now.where[register]] = FREE
