"""Check register assignment and spilling, by running the code on names instead of numbers.

The state says, for each virtual register, which *locations* (places and spill slots) hold its
current value. A definition leaves it in just one. A move, a spill or a reload gives the destination
all that the source held, whatever the operands claim, and takes away what it held before. Where
paths meet, a location counts only if it does on all of them. Each source must then be among the
locations of its register, dword by dword.

A phi needs no place of its own here: on each edge, its result is wherever its source is. Constants
are tracked like registers, so that phis can have them as sources. An undefined value is everywhere.

The check runs twice: along the logical CFG for the registers that each lane owns, and along the
linear one for the rest. A write to all lanes would also hit those that wait on another path, so
VGPRs written that way may not be shared with the first kind at all.
"""

from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operand, Operation, is_per_lane
from wavesmith.machine.faults import fault
from wavesmith.machine.places import set_of, span
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import OFF, OPERAND_COUNT, VCC, VGPR0, index_in_file, register_name
from wavesmith.typed import Final, final

_EVERYWHERE: Final = -1
_BANKS: Final = 4


def check_allocation(function: MachineFunction) -> None:
    _check_places(function)
    _Run(function, code.SCALAR).solve()
    _Run(function, code.VECTOR).solve()


def _span(operand: Operand) -> int:
    return span(operand.place, operand.size)


def _check_places(function: MachineFunction) -> None:
    whole = set_of(function.whole_places + function.spill_lanes)
    aside = [function.spare_sgpr, function.spare_vgpr, *function.spare_agprs, *function.spill_lanes]
    barred = function.reserved | set_of(aside)
    for block in function.blocks:
        for operation in block.operations:
            problem = _overlap_problem(operation)
            if operation.clobbers & set_of(function.spill_lanes):
                problem = "it overwrites a VGPR that holds spilled SGPRs"
            for operand in operation.results + operation.sources:
                if not operand.registers or operand.bank == code.CONDITION:
                    continue
                if operand.place == code.UNASSIGNED:
                    problem = "a register has no place"
                elif _span(operand) & barred:
                    problem = "a register is in a place that is set aside"
                elif (_span(operand) & whole != 0) != (operand.bank == code.WHOLE):
                    problem = "a VGPR is used both for whole waves and for single lanes"
                elif _is_over_budget(function, operand):
                    problem = "a register is beyond the budget"
            if problem:
                raise fault(function, block, operation, problem)


def _is_over_budget(function: MachineFunction, operand: Operand) -> bool:
    if operand.place >= VGPR0:
        limit = min(function.max_vgprs, function.target.addressable_vgprs)
        return index_in_file(operand.place) + operand.size > limit
    return operand.place < VCC and operand.place + operand.size > function.max_sgprs


def _overlap_problem(operation: Operation) -> str:
    operands = operation.results + operation.sources
    if any(operand.size and operand.place == code.UNASSIGNED for operand in operands):
        return ""
    written = read = 0
    for index, source in enumerate(operation.sources):
        # A matrix instruction may overwrite its accumulator exactly.
        is_accumulator = operation.flags & Flag.MATRIX and index == operation.partner
        if is_accumulator and source.place == operation.results[0].place:
            continue
        if index not in operation.ties and source.bank != code.CONDITION:
            read |= _span(source)
    for index, result in enumerate(operation.results):
        is_tied = index < len(operation.ties) and operation.ties[index] >= 0
        if written & _span(result):
            return "two results share a place"
        is_early = operation.flags & Flag.EARLY_CLOBBER and result.registers
        if is_early and read & _span(result) and not is_tied:
            return "an early result overlaps a source"
        written |= _span(result)
    return ""


def _token(operand: Operand) -> int:
    """What stands for a constant or a physical register in the state."""
    return ~(operand.literal * OPERAND_COUNT + operand.place)


@final
class _State:
    def __init__(self, locations: dict[int, int]) -> None:
        self.locations = dict(locations)  # by name, a bit for each location that holds it
        self.names: dict[int, list[int]] = {}  # by location: those names, and maybe stale ones
        for name, mask in locations.items():
            while mask > 0:
                self.names.setdefault((mask & -mask).bit_length() - 1, []).append(name)
                mask &= mask - 1

    def holds(self, location: int, name: int) -> bool:
        return self.locations.get(name, 0) >> location & 1 != 0

    def held_at(self, location: int) -> list[int]:
        names = dict.fromkeys(self.names.get(location, []))
        return [name for name in names if self.holds(location, name)]

    def write(self, location: int, names: list[int]) -> None:
        for name in self.names.get(location, []):
            if self.locations.get(name, 0) > 0:
                self.locations[name] &= ~(1 << location)
        self.names[location] = names
        for name in names:
            self.locations[name] = self.locations.get(name, 0) | 1 << location


@final
class _Run:
    """The check along the CFG of one bank."""

    def __init__(self, function: MachineFunction, bank: int) -> None:
        self.function = function
        self.bank = bank
        self.phi_results: set[int] = set()
        for block in function.blocks:
            for phi in block.phis + block.memory_phis:
                self.phi_results.update(phi.results[0].registers)

    def _tracks(self, operand: Operand) -> bool:
        if operand.bank == code.NO_BANK or operand.bank == code.CONDITION:
            return False
        return is_per_lane(operand.bank) == is_per_lane(self.bank)

    def solve(self) -> None:
        """States only shrink, so a fault that is found on the way stays one."""
        entries: dict[Block, dict[int, int]] = {self.function.blocks[0]: {}}
        waiting = {0}
        while waiting:
            block = self.function.blocks[min(waiting)]
            waiting.remove(block.index)
            state = _State(entries[block])
            for operation in block.operations:
                self._step(block, operation, state)
            for successor in block.succs_for(self.bank):
                arriving = self._cross(block, successor, state.locations)
                known = entries.get(successor)
                if known is not None:
                    shared = {name: mask & arriving.get(name, 0) for name, mask in known.items()}
                    arriving = {name: mask for name, mask in shared.items() if mask}
                if arriving != known:
                    entries[successor] = arriving
                    waiting.add(successor.index)

    def _cross(self, block: Block, successor: Block, locations: dict[int, int]) -> dict[int, int]:
        arriving = {name: mask for name, mask in locations.items() if mask}
        position = successor.preds_for(self.bank).index(block)
        for phi in successor.phis + successor.memory_phis:
            if self._tracks(phi.results[0]):
                source = phi.sources[position]
                name = source.registers[0] if source.registers else _token(source)
                is_undefined = not source.registers and source.place == OFF
                mask = _EVERYWHERE if is_undefined else locations.get(name, 0)
                arriving[phi.results[0].registers[0]] = mask
        return arriving

    def _step(self, block: Block, operation: Operation, state: _State) -> None:
        for source in operation.sources:
            if self._tracks(source):
                for location, register in enumerate(source.registers, source.place):
                    if not state.holds(location, register):
                        problem = f"{register_name(location)} does not hold %{register} here"
                        raise fault(self.function, block, operation, problem)
        if operation.kind == code.COPY:
            self._copy(operation, state)
        elif operation.kind == code.SPILL:
            source = operation.sources[0]
            state.write(_slot(operation, source), state.held_at(source.place))
        elif operation.kind == code.RELOAD:
            result = operation.results[0]
            state.write(result.place, state.held_at(_slot(operation, result)))
        else:
            self._overwrite(operation, state)

    def _overwrite(self, operation: Operation, state: _State) -> None:
        if operation.clobbers:
            for location in list(state.names):
                if operation.clobbers >> location & 1:
                    state.write(location, [])
        for result in operation.results:
            for index in range(result.size):
                names = result.registers[index : index + 1] if self._tracks(result) else []
                for name in names:
                    state.locations[name] = _EVERYWHERE if operation.kind == code.UNDEFINED else 0
                if operation.kind != code.UNDEFINED:
                    state.write(result.place + index, names)

    def _copy(self, operation: Operation, state: _State) -> None:
        """A copy into a phi's register, or into its source's own, moves a value and makes none."""
        moved: list[list[int]] = []
        made: list[int] = []
        for result, source in zip(operation.results, operation.sources, strict=True):
            if not self._tracks(result):
                moved.append([])
            else:
                moved.append(state.held_at(source.place) if source.registers else [_token(source)])
            is_new = result.registers != source.registers and self._tracks(result)
            made.append(result.registers[0] if is_new else -1)
        for index, register in enumerate(made):
            if register < 0 or register in self.phi_results:
                continue
            source = operation.sources[index]
            if source.registers and state.locations.get(source.registers[0]) == _EVERYWHERE:
                state.locations[register] = _EVERYWHERE
            elif source.size:  # a constant is the same each time, so its older copies stay good
                state.locations[register] = 0
                moved = [[name for name in names if name != register] for names in moved]
            moved[index].append(register)
        for result, names in zip(operation.results, moved, strict=True):
            state.write(result.place, names)


def _slot(operation: Operation, operand: Operand) -> int:
    return OPERAND_COUNT + operation.number * _BANKS + operand.bank
