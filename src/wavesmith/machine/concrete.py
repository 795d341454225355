"""An operation whose operands have their places, as the instruction that `mc` works with."""

from wavesmith.machine.code import Operand, Operation
from wavesmith.mc.inst import Inst
from wavesmith.target.registers import LITERAL


def slot_operands(operation: Operation) -> list[Operand]:
    """The operands of a REAL operation that its form has slots for, in assembly order."""
    form = operation.form
    assert form is not None
    first = form.result_count
    if not form.halves:
        return operation.results[:first] + operation.sources[: len(form.slots) - first]
    # A dual form has its second result among its sources.
    results, sources = operation.results[::-1], operation.sources[::-1]
    return [(results if slot.is_result else sources).pop() for slot in form.slots]


def inst_of(operation: Operation) -> Inst:
    assert operation.form is not None
    inst = Inst(operation.form, [], operation.modifiers)
    results = sources = 0
    for slot in operation.form.slots:
        if slot.is_result:
            operand, results = operation.results[results], results + 1
        else:
            operand, sources = operation.sources[sources], sources + 1
        inst.operands.append(operand.place)
        if operand.place == LITERAL:
            inst.literal |= operand.literal
    return inst
