"""What each place holds, and how to make room for an operation that does not fit as things are."""

from wavesmith.machine import code
from wavesmith.machine.code import UNASSIGNED, Operand, Operation
from wavesmith.machine.liveness import tied_source
from wavesmith.passes.regalloc.files import File
from wavesmith.passes.regalloc.plan import Plan
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final, final

FREE: Final = -1
_IMPOSSIBLE: Final = 1 << 20


@final
class Occupancy:
    def __init__(self, file: File, register_count: int) -> None:
        self.file = file
        self.holder = [FREE] * len(file.usable)
        self.where = [UNASSIGNED] * register_count
        self.point = 0  # as `Ranges` counts
        self._step = 0
        self._dies = [0] * register_count  # equal to `_step` if the current operation is its end
        self._claimed = [0] * len(file.usable)  # likewise, if one of its results goes there

    def clear(self) -> None:
        self.holder = [FREE] * len(self.holder)

    def put(self, register: int, place: int) -> None:
        self.holder[place] = register
        self.where[register] = place

    def is_free(self, place: int) -> bool:
        return self.is_window(place, 1) and self.holder[place] == FREE

    def is_window(self, base: int, size: int) -> bool:
        usable = self.file.usable
        if base < 0 or base + size > len(usable) or base % self.file.alignment(size):
            return False
        for place in range(base, base + size):
            if not usable[place]:
                return False
        return True

    def holds(self, base: int, operand: Operand) -> bool:
        for index, register in enumerate(operand.registers):
            if self.where[register] != base + index:
                return False
        return base % self.file.alignment(operand.size) == 0

    def start_operation(self, operation: Operation) -> None:
        self._step += 1
        for source in operation.sources:
            if source.dead and source.bank == self.file.bank:
                for index, register in enumerate(source.registers):
                    if source.dead >> index & 1:
                        self._dies[register] = self._step

    def dies(self, register: int) -> bool:
        return self._dies[register] == self._step

    def can_write(self, base: int, size: int, early: bool) -> bool:
        if not self.is_window(base, size):
            return False
        for place in range(base, base + size):
            holder = self.holder[place]
            if holder != FREE and (early or self._dies[holder] != self._step):
                return False
            if self._claimed[place] == self._step:
                return False
        return True

    def claim(self, base: int, size: int) -> None:
        for place in range(base, base + size):
            self._claimed[place] = self._step


@final
class Rearrangement:
    """Choose windows for the operands, and then places for what is in their way.

    A planned window is always taken, since only strays can be in it, and giving way to them would
    make more. Otherwise it is the one that needs the fewest moves.

    If that fails, `packed` puts the windows one after another from the bottom, with the results
    over the sources that die. It makes more moves, and wastes no room.
    """

    def __init__(self, now: Occupancy, plan: Plan, operation: Operation, packed: bool) -> None:
        self.now = now
        self.plan = plan
        self.file = now.file
        self.operation = operation
        self.packed = packed
        # Assembly may use what it clobbers before it has read its inputs.
        self.early = operation.flags & Flag.EARLY_CLOBBER != 0 or (
            operation.kind == code.ASSEMBLY and operation.clobbers != 0
        )
        self.bases: dict[Operand, int] = {}
        self.contents: dict[int, int] = {}  # place: the register that must be there beforehand
        self.written = set(self.file.places_in(operation.clobbers) if operation.clobbers else [])
        self.settled: dict[int, int] = {}  # register: where it is from now on, if that is new

    def solve(self) -> bool:
        operation, bank = self.operation, self.file.bank
        results = [result for result in operation.results if result.bank == bank]
        ties: dict[Operand, Operand] = {}
        for index, result in enumerate(operation.results):
            tied = tied_source(operation, index)
            if tied is not None and result.bank == bank:
                ties[tied] = result
        sources = [source for source in operation.sources if source.bank == bank]
        for source in sources:
            fixed = ties[source].place if source in ties and source.place < 0 else source.place
            if fixed != UNASSIGNED and not self._read_at(fixed - self.file.first, source, ties):
                return False
        for result in results:
            fixed = result.place
            if fixed != UNASSIGNED and not self._write_at(fixed - self.file.first, result):
                return False
        windows = [s for s in sources if s not in self.bases and (s.size > 1 or s in ties)]
        windows.sort(key=_widest_first)
        last = [s for s in windows if self.packed and not s.dead and s not in ties]
        for source in windows:
            if source not in last:
                if not self._read_at(self._best_to_read(source, source in ties), source, ties):
                    return False
        for result in sorted(results, key=_widest_first):
            if result not in self.bases and not self._write_at(self._best_to_write(result), result):
                return False
        for source in last:
            if not self._read_at(self._best_to_read(source, True), source, ties):
                return False
        return self._settle()

    def _read_at(self, base: int, source: Operand, ties: dict[Operand, Operand]) -> bool:
        if base < 0 or base + source.size > len(self.file.usable):
            return False
        self.bases[source] = base
        for index, register in enumerate(source.registers):
            if self.contents.setdefault(base + index, register) != register:
                return False
        return source not in ties or self._write_at(base, ties[source])

    def _write_at(self, base: int, result: Operand) -> bool:
        self.bases[result] = base
        self.written.update(range(base, base + result.size))
        return base >= 0 and base + result.size <= len(self.file.usable)

    def _best_to_read(self, source: Operand, overwritten: bool) -> int:
        window = self.plan.windows.get(source)
        likely = [self.now.where[each] - index for index, each in enumerate(source.registers)]
        if window is not None:
            home = self.plan.home(window)
            if not self.packed and self._cost_to_read(home, source, overwritten) < _IMPOSSIBLE:
                return home
            likely.insert(0, self.plan.wish(window))
        best, least = UNASSIGNED, _IMPOSSIBLE
        for bases in [self.file.order] if self.packed else [likely, self.file.order]:
            for base in bases:
                cost = self._cost_to_read(base, source, overwritten)
                if cost < least:
                    best, least = base, 0 if self.packed else cost
            if least <= source.size:
                break
        return best

    def _cost_to_read(self, base: int, source: Operand, overwritten: bool) -> int:
        """The moves that it takes. Pushing a value away counts twice, as it may come back."""
        if not self.now.is_window(base, source.size):
            return _IMPOSSIBLE
        cost = 0
        for index, register in enumerate(source.registers):
            place = base + index
            if self.contents.get(place, register) != register:
                return _IMPOSSIBLE
            if (overwritten or self.early) and place in self.written:
                return _IMPOSSIBLE
            holder = self.now.holder[place]
            if holder != register:
                cost += 1 if holder == FREE or holder in source.registers else 3
            elif overwritten and not self.now.dies(register):
                cost += 2
        return cost

    def _best_to_write(self, result: Operand) -> int:
        home = self.plan.home(result.registers[0])
        if not self.packed and self._cost_to_write(home, result.size) < _IMPOSSIBLE:
            return home
        best, least = UNASSIGNED, _IMPOSSIBLE
        wish = [] if self.packed else [self.plan.wish(result.registers[0])]
        for base in wish + self.file.order:
            cost = self._cost_to_write(base, result.size)
            if cost < least:
                best, least = base, cost
                if cost == 0 or self.packed:
                    break
        return best

    def _cost_to_write(self, base: int, size: int) -> int:
        if not self.now.is_window(base, size):
            return _IMPOSSIBLE
        cost = 0
        for place in range(base, base + size):
            if place in self.written or (self.early and place in self.contents):
                return _IMPOSSIBLE
            holder = self.now.holder[place]
            if holder != FREE and (self.early or not self.now.dies(holder)):
                cost += 1
        return cost

    def _may_stay(self, register: int, place: int) -> bool:
        if self.contents.get(place, register) != register:
            return False
        return place not in self.written or (self.now.dies(register) and not self.early)

    def _settle(self) -> bool:
        """Decide where each register lives on. A window holds a copy, if the original stays."""
        now = self.now
        in_window = {register: place for place, register in self.contents.items()}
        for register, place in in_window.items():
            if now.dies(register) or (self.packed and place not in self.written):
                self.settled[register] = place
        evicted: list[int] = []
        for place in sorted(self.written.union(self.contents)):
            register = now.holder[place]
            if register == FREE or register in self.settled or self._may_stay(register, place):
                continue
            if register in in_window and in_window[register] not in self.written:
                self.settled[register] = in_window[register]
            else:
                evicted.append(register)
        evicted.sort(key=now.dies)  # those that live on have fewer places to go
        for register in evicted:
            place = self._refuge(register)
            if place == UNASSIGNED:
                return False
            self.contents[place] = register
            self.settled[register] = place
        return True

    def _refuge(self, register: int) -> int:
        """Its home if that is free, or else the place that the plan leaves alone for longest."""
        now, home = self.now, self.plan.home(register)
        best, longest = UNASSIGNED, -1
        for place in self.file.order:
            if now.holder[place] == FREE or now.holder[place] in self.settled:
                if self._may_stay(register, place):
                    if place == home:
                        return home
                    free = self.plan.free_until(place, now.point + 1)
                    if free > longest:
                        best, longest = place, free
        return best


def _widest_first(operand: Operand) -> int:
    return -operand.size
