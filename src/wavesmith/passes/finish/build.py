"""Make operations on physical registers, and ask which registers an operation touches."""

from wavesmith.errors import Error
from wavesmith.ir.types import FLAT, LOCAL
from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operand, Operation
from wavesmith.machine.places import span
from wavesmith.target.instructions import Flag, Form, Variant
from wavesmith.target.names import names_of
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, EXEC, LITERAL, VGPR0
from wavesmith.typed import Final

_MODE_REGISTER: Final = 1
_SCC: Final = Flag.READS_SCC | Flag.WRITES_SCC


def shortest_form(target: Target, name: str) -> Form:
    """The `_e32` form of an instruction that the processor has, or else its only form."""
    instruction = target.instruction(name)
    if instruction is None:
        raise Error(target.lacks(name))
    return instruction.form(Variant.E32) or instruction.general


def make(target: Target, name: str, operands: list[Operand]) -> Operation:
    """An instruction in its shortest form, with operands in assembly order."""
    form = shortest_form(target, name)
    return code.instruction(form, operands[: form.result_count], operands[form.result_count :])


def control(target: Target, name: str, value: int) -> Operation:
    """An instruction whose one operand is an immediate, such as `s_nop` or `s_branch`."""
    return make(target, name, [code.immediate(value)])


def dependence_wait(target: Target, fields: int) -> Operation:
    """Until these of the `DEPENDENCE_FIELDS` are zero."""
    no_wait = sum(names_of("depctr", target.processor).values.values())
    return control(target, "s_waitcnt_depctr", no_wait & ~fields)


def swap(target: Target, first: int, second: int) -> Operation:
    operation = make(target, "v_swap_b32", [code.physical(first), code.physical(second)])
    operation.sources = list(operation.results)
    return operation


def change_form(operation: Operation, form: Form) -> None:
    """Flags that came from the operands, such as writing `exec`, stay."""
    assert operation.form is not None
    own = operation.flags & ~operation.form.instruction.flags
    operation.form = form
    operation.flags = own | form.instruction.flags


def touches(operands: list[Operand], place: int, size: int) -> bool:
    """Whether any operand has a register among the `size` that start at `place`."""
    for operand in operands:
        if operand.place < place + size and place < operand.place + operand.size and operand.size:
            return True
    return False


def any_overlap(first: list[Operand], second: list[Operand]) -> bool:
    for operand in first:
        if operand.size and touches(second, operand.place, operand.size):
            return True
    return False


def is_declared(operation: Operation, kind: str) -> bool:
    return operation.form is not None and kind in operation.form.instruction.hazard_kinds


def field_of_mode(operation: Operation) -> int:
    """The bits of MODE that it gets or sets as a hardware register."""
    if not (is_declared(operation, "setreg") or is_declared(operation, "getreg")):
        return 0
    field = operation.sources[0].place
    return span(field >> 6 & 31, (field >> 11 & 31) + 1) if field & 63 == _MODE_REGISTER else 0


def is_own_wait(operation: Operation) -> bool:
    """Whether it is a wait that inline assembly did not write."""
    return is_declared(operation, "wait") and not operation.verbatim


def is_boundary(operation: Operation) -> bool:
    """Whether nothing may move across it: its operands do not tell all that it does."""
    flags = Flag.SIDE_EFFECTS | Flag.BRANCH | Flag.WRITES_EXEC
    if operation.form is None or operation.flags & flags or operation.verbatim or operation.symbol:
        return True
    if operation.flags & Flag.SALU and not operation.sources:  # it reads the program counter
        return True
    is_indexed = operation.flags & Flag.READS_M0 and operation.flags & (Flag.VALU | Flag.SALU)
    return is_indexed != 0 or touches(operation.results, EXEC, 2)


def are_independent(first: Operation, second: Operation) -> bool:
    """Whether their registers allow either order."""
    both = first.flags | second.flags
    if first.flags & _SCC and second.flags & _SCC and both & Flag.WRITES_SCC:
        return False
    return not (
        (both & Flag.WRITES_M0 and both & Flag.READS_M0)
        or any_overlap(first.results, second.sources)
        or any_overlap(second.results, first.sources)
        or any_overlap(first.results, second.results)
    )


def can_cross(moved: Operation, others: list[Operation]) -> bool:
    for other in others:
        if not are_independent(moved, other):
            return False
    return True


def may_reach_lds(operation: Operation) -> bool:
    """Whether it is a flat instruction whose address is not known to be in memory."""
    if not operation.flags & Flag.FLAT:
        return False
    access = operation.access
    return access is None or access.space == FLAT or access.space == LOCAL


def size_of(operation: Operation) -> int:
    """In bytes."""
    form = operation.form
    if form is None:
        return 0
    index = 0
    for slot in form.slots:
        if not slot.is_result:
            if operation.sources[index].place == LITERAL and slot.type.is_register:
                return form.size + 4
            index += 1
    return form.size


def highest_vgpr(function: MachineFunction) -> int:
    """The number of the last VGPR that the function names, or of the first if it names none."""
    highest = VGPR0
    for block in function.blocks:
        for operation in block.operations:
            highest = _highest(operation.sources, _highest(operation.results, highest))
    return highest


def _highest(operands: list[Operand], highest: int) -> int:
    for operand in operands:
        if operand.size and operand.place < AGPR0:
            highest = max(highest, operand.place + operand.size - 1)
    return highest


def renumber(blocks: list[Block]) -> None:
    """Set `index` from the order and `preds` from `succs`."""
    for index, block in enumerate(blocks):
        block.index = index
        block.preds = []
    for block in blocks:
        for successor in block.succs:
            successor.preds.append(block)
