"""What a pass may take for granted of machine IR that was read from text, and so may be anything.

These checks come before the verifier's, which itself assumes what the compiler always gets right.
"""

from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, CONDITION, UNASSIGNED, MachineFunction, Operation
from wavesmith.machine.faults import fault
from wavesmith.machine.places import bank_at
from wavesmith.machine.verifier import operation_problem, verify
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import AGPR0, VGPR0
from wavesmith.typed import Final

_ANY: Final = 1 << 16
# By kind: the fewest and the most results, and the same of sources.
_COUNTS: Final = {
    code.START: (0, _ANY, 0, 0),
    code.UNDEFINED: (0, _ANY, 0, 0),
    code.COMMENT: (0, 0, 0, 0),
    code.CALL: (0, _ANY, 1, _ANY),
    code.INDEXED: (1, 1, 2, 3),
    code.PHI: (1, 1, 0, _ANY),
}


def check_before_assignment(function: MachineFunction) -> None:
    if function.assigned:
        raise _faulty(function, "its registers are assigned already, and this pass comes before")
    _check_operations(function, False)
    verify(function)


def check_after_assignment(function: MachineFunction, is_as_assigned: bool) -> None:
    """Values can be followed only until a pass reaches registers in ways that name no value."""
    _check_operations(function, True)
    names = [operation.name for operation in function.operations()]
    is_indexed = any(name.startswith(("v_movrel", "s_set_gpr_idx")) for name in names)
    if is_as_assigned and function.assigned and not is_indexed:
        verify(function)


def _faulty(function: MachineFunction, problem: str) -> Error:
    return Error(f"faulty machine code in '{function.name}': {problem}")


def _check_operations(function: MachineFunction, needs_places: bool) -> None:
    _check_settings(function)
    for block in function.blocks:
        for operation in block.memory_phis + block.phis + block.operations:
            problem = _shape_problem(function, operation)
            for operand in operation.results + operation.sources:
                if needs_places and operand.place == UNASSIGNED and operand.bank < CONDITION:
                    if operation.kind != code.PHI:
                        problem = "a register has no place, and this pass comes after `allocate`"
            problem = problem or operation_problem(function, operation)
            if problem:
                raise fault(function, block, operation, problem)


def _check_settings(function: MachineFunction) -> None:
    vectors = function.spill_lanes + function.whole_places
    if function.spare_vgpr != UNASSIGNED:
        vectors.append(function.spare_vgpr)
    if function.spare_sgpr >= VGPR0 or any(not VGPR0 <= place < AGPR0 for place in vectors):
        raise _faulty(function, "a setting names a register of the wrong kind")
    if any(place < AGPR0 for place in function.spare_agprs):
        raise _faulty(function, "`.spare_agprs` names a register that is no AGPR")
    if function.frame_align.bit_count() != 1:
        raise _faulty(function, "`.frame_align` is no power of two")


def _shape_problem(function: MachineFunction, operation: Operation) -> str:
    kind, results, sources = operation.kind, operation.results, operation.sources
    fewest, most, fewest_sources, most_sources = _COUNTS.get(kind, (0, _ANY, 0, _ANY))
    if not fewest <= len(results) <= most or not fewest_sources <= len(sources) <= most_sources:
        return "it has the wrong number of operands"
    if kind != code.REAL and any(not result.size for result in results):
        return "a result is no register"
    if kind == code.START and any(result.place == UNASSIGNED for result in results):
        return "what a function is given needs a place"
    if kind == code.RETURN and not (sources or function.is_kernel or function.noreturn):
        return "it has no address to return to"
    if kind == code.FENCE and operation.access is None and operation.number <= 0:
        return "it has no `access`, and no counters to drain"
    if kind == code.ADDRESS and not (operation.symbol and results and results[0].size == 2):
        return "it needs a symbol, and a result of two dwords"
    if kind == code.SPILL or kind == code.RELOAD:
        for operand in results + sources:
            bank = operand.bank if operand.bank <= ACCUMULATOR else bank_at(operand.place)
            if operand.size != 1 or operation.number < 0:
                return "it moves one register to or from a slot, whose number is not negative"
            if operand.place != UNASSIGNED and operation.number >= function.spill_slots[bank]:
                return "its slot is beyond `.spill_slots`"
    if operation.target is not None and not operation.flags & Flag.BRANCH:
        return "only a branch has a target"
    if min([operation.partner, *operation.ties]) < -1:
        return "it ties operands that it does not have"
    return ""
