"""Check machine IR, from selection to the end of register assignment.

An instruction is held to the assembler's own rules (`mc.rules`). Before assignment its virtual
registers are given made-up places for that. After it, SSA is gone, and `allocation` checks instead
that every operand finds its value.
"""

from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.allocation import check_allocation
from wavesmith.machine.code import (
    CONDITION,
    FIRST_PLACE,
    SCALAR,
    UNASSIGNED,
    Block,
    MachineFunction,
    Operand,
    Operation,
    is_per_lane,
)
from wavesmith.machine.concrete import inst_of, slot_operands
from wavesmith.machine.faults import fault
from wavesmith.machine.printer import implied_preds
from wavesmith.mc import rules
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import BANK_OF, LITERAL, NULL, OPERAND_COUNT, SCC, VGPR0, Bank
from wavesmith.typed import Final, final

_FILES: Final = (Bank.SGPR | Bank.SPECIAL, Bank.VGPR, Bank.AGPR, Bank.VGPR, Bank.STATUS)
_MADE_UP_START: Final = 40  # past the registers that an instruction may name outright
# How many results and sources these kinds have.
_SHAPES: Final = {code.SPILL: (0, 1), code.RELOAD: (1, 0), code.ADDRESS: (1, 0), code.FENCE: (0, 0)}


def verify(function: MachineFunction) -> None:
    """Raises an `Error` that shows the faulty operation."""
    _check_edges(function, False)
    _check_edges(function, True)
    for block in function.blocks:
        _check_block(function, block)
        for operation in block.memory_phis + block.phis + block.operations:
            problem = operation_problem(function, operation)
            if problem:
                raise fault(function, block, operation, problem)
    if function.assigned:
        check_allocation(function)
    else:
        _Definitions(function).check()


def verify_instructions(function: MachineFunction) -> None:
    """Check finished code, which has nothing but instructions."""
    for block in function.blocks:
        for operation in block.operations:
            if operation.kind == code.REAL:
                if problem := _instruction_problem(function, operation):
                    raise fault(function, block, operation, problem)
            elif operation.kind != code.COMMENT:
                raise fault(function, block, operation, "it is not lowered")


def _check_edges(function: MachineFunction, logical: bool) -> None:
    which = "logical" if logical else "linear"
    implied = implied_preds(function, logical)
    for index, block in enumerate(function.blocks):
        preds = block.lane_preds if logical else block.preds
        problem = ""
        if block.index != index:
            problem = f"it is at position {index}"
        elif len(preds) != len(implied[index]) or set(preds) != set(implied[index]):
            problem = f"its {which} preds are not the blocks that lead to it"
        elif index and (preds or not logical) and all(pred.index >= index for pred in preds):
            problem = f"no {which} edge enters it from an earlier block"
        elif len(preds) > 1 and any(len(p.lane_succs if logical else p.succs) > 1 for p in preds):
            problem = f"a critical {which} edge enters it"
        elif len(block.succs) > 2 and not logical:
            problem = "it has more than two succs"
        if problem:
            raise Error(f"faulty machine code in '{function.name}', bb{block.index}: {problem}")


def _check_block(function: MachineFunction, block: Block) -> None:
    has_lanes = block.index == 0 or bool(block.lane_preds)
    condition: list[int] = []
    for operation in block.phis + block.memory_phis:
        if operation.kind != code.PHI or len(operation.results) != 1:
            raise fault(function, block, operation, "it is among the phis")
        if len(operation.sources) != len(block.preds_for(operation.results[0].bank)):
            raise fault(function, block, operation, "it needs one source for each pred")
    for operation in block.operations:
        problem = ""
        for operand in operation.sources + operation.results:
            if is_per_lane(operand.bank) and not has_lanes:
                problem = "it uses a lane's register outside the logical CFG"
        for source in operation.sources:
            if source.bank == CONDITION and source.registers != condition:
                problem = "scc no longer holds its condition"
        if operation.flags & Flag.WRITES_SCC:
            results = operation.results
            condition = results[-1].registers if results and results[-1].bank == CONDITION else []
        if operation.kind == code.PHI:
            problem = "a phi is among the operations"
        elif operation.flags & Flag.BRANCH and operation is not block.operations[-1]:
            problem = "a branch is not last in its block"
        if problem:
            raise fault(function, block, operation, problem)
    ends_in_branch = bool(block.operations) and block.operations[-1].flags & Flag.BRANCH != 0
    if ends_in_branch == (len(block.succs) == 1):
        raise Error(
            f"faulty machine code in '{function.name}', bb{block.index}: a block ends in a branch "
            "or a return unless it has exactly one succ"
        )


def operation_problem(function: MachineFunction, operation: Operation) -> str:
    kind, results, sources = operation.kind, operation.results, operation.sources
    for operand in results + sources:
        if any(function.banks[register] != operand.bank for register in operand.registers):
            return "a register is not in its operand's bank"
        if len(set(operand.registers)) != len(operand.registers):
            return "a tuple holds one register twice"
        if operand.registers and operand.place != UNASSIGNED:
            if not BANK_OF[operand.place] & _FILES[operand.bank]:
                return "a register's place is not in its bank"
    if _SHAPES.get(kind, (len(results), len(sources))) != (len(results), len(sources)):
        return "it has the wrong number of operands"
    if len(operation.ties) > len(results) or operation.partner >= len(sources):
        return "it ties operands that it does not have"
    for result, tie in zip(results, operation.ties, strict=False):
        if tie >= len(sources) or (tie >= 0 and sources[tie].size != result.size):
            return "tied operands differ in size"
        if tie >= 0 and UNASSIGNED not in (result.place, sources[tie].place):
            if result.place != sources[tie].place:
                return "tied operands are in different places"
    if kind == code.COPY:
        if len(results) != len(sources):
            return "it needs one source for each result"
        return _move_problem(list(zip(results, sources, strict=True)))
    if kind == code.PHI:
        if any(source.registers and source.bank != results[0].bank for source in sources):
            return "a source is in another bank"
        return _move_problem([(results[0], source) for source in sources])
    return _instruction_problem(function, operation) if kind == code.REAL else ""


def _move_problem(moves: list[tuple[Operand, Operand]]) -> str:
    for result, source in moves:
        if result.size != 1 or source.size > 1:
            return "it moves other than one dword at a time"
        is_vector = source.bank != SCALAR if source.registers else source.place >= VGPR0
        if result.bank == SCALAR and source.size and is_vector:
            return "it reads lanes into a scalar register"
    return ""


def _instruction_problem(function: MachineFunction, operation: Operation) -> str:
    form = operation.form
    assert form is not None
    results = len([slot for slot in form.slots if slot.is_result])
    if len(operation.results) < results or len(operation.sources) < len(form.slots) - results:
        return "it has fewer operands than slots"
    operands = slot_operands(operation)
    inst = inst_of(operation)
    inst.operands = _made_up_places(operands)
    literals = {each.literal for each in operands if each.place == LITERAL and not each.size}
    if len(literals) > 1:
        return "it has two literals"
    for index, slot in enumerate(form.slots):
        size, place = operands[index].size, inst.operands[index]
        if size and not slot.type.is_register:
            return f"{slot.name} must be an immediate"
        if slot.type.is_register and not 0 <= place < OPERAND_COUNT:
            return f"{slot.name} must be a register or a constant"
        if slot.name == "saddr" and place == NULL:
            return "a null saddr is encoded as an absent one"
        if size and size != inst.dwords(index) and place != SCC:
            return f"{slot.name} takes {inst.dwords(index)} dwords"
    for name, value in operation.modifiers.items():
        modifier = form.modifiers.get(name)
        if modifier is None and value:
            return f"this form has no modifier `{name}`"
        if modifier is not None and not modifier.positions:
            if not modifier.minimum <= value <= modifier.maximum:
                return f"`{name}` is out of range"
    violation = rules.check(inst, function.target)
    return "" if violation is None else violation.message


def _made_up_places(operands: list[Operand]) -> list[int]:
    """Aligned places, which are the same only for the same registers."""
    given: dict[tuple[int, ...], int] = {}
    free = {first: first + _MADE_UP_START for first in FIRST_PLACE}
    places = []
    for operand in operands:
        key = tuple(operand.registers)
        if key and operand.place == UNASSIGNED and key not in given and operand.bank < CONDITION:
            first = FIRST_PLACE[operand.bank]
            given[key] = free[first]
            free[first] += operand.size + 3 & ~3
        places.append(given.get(key, UNASSIGNED) if operand.place == UNASSIGNED else operand.place)
    return places


@final
class _Definitions:
    """Each register is defined once, on every path to its uses in the CFG of its bank."""

    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        self.homes: dict[int, int] = {}  # by register, the block that defines it
        self.linear = self._dominators(SCALAR)
        self.logical = self._dominators(code.VECTOR)

    def _dominators(self, bank: int) -> list[int]:
        """For each block, a bit for each of its dominators. Back edges change nothing."""
        sets: list[int] = []
        for block in self.function.blocks:
            earlier = [sets[p.index] for p in block.preds_for(bank) if p.index < block.index]
            common = earlier[0] if earlier else 0
            for other in earlier:
                common &= other
            sets.append(common | 1 << block.index)
        return sets

    def check(self) -> None:
        for block in self.function.blocks:
            for operation in block.phis + block.operations:
                if operation.kind != code.PHI:
                    for source in operation.sources:
                        self._use(block, operation, source, block)
                for result in operation.results:
                    if operation.kind == code.RELOAD:  # it brings back a value that was defined
                        self._use(block, operation, result, block)
                    else:
                        self._define(block, operation, result)
        for block in self.function.blocks:
            for phi in block.phis:
                preds = block.preds_for(phi.results[0].bank)
                for pred, source in zip(preds, phi.sources, strict=True):
                    self._use(block, phi, source, pred)

    def _define(self, block: Block, operation: Operation, result: Operand) -> None:
        for register in result.registers:
            if register in self.homes:
                raise fault(self.function, block, operation, f"%{register} is defined twice")
            self.homes[register] = block.index

    def _use(self, block: Block, operation: Operation, source: Operand, at: Block) -> None:
        dominators = (self.logical if is_per_lane(source.bank) else self.linear)[at.index]
        for register in source.registers:
            if register not in self.homes or not dominators >> self.homes[register] & 1:
                problem = f"%{register} is not defined on every path to here"
                raise fault(self.function, block, operation, problem)
