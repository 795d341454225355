"""Small rewrites that depend on which results are dead once registers have their places."""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.passes.finish.build import can_cross, change_form, is_boundary, touches
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Form, Variant
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXEC, NULL, VCC, VGPR0
from wavesmith.typed import Final

_LOOKBACK: Final = 12
_OPPOSITE_INTEGER_TESTS: Final = {
    "lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq",
}  # fmt: skip
_OPPOSITE_FLOAT_TESTS: Final = {
    first: second
    for pair in [("o", "u"), *[(test, "n" + test) for test in ("lt", "le", "gt", "ge", "eq", "lg")]]
    for first, second in (pair, pair[::-1])
}


def apply_peepholes(function: MachineFunction) -> None:
    target = function.target
    fuses_compares = target.has(Feature.FAST_CMPX)
    for block in function.blocks:
        output: list[Operation] = []
        for position, operation in enumerate(block.operations):
            if operation.flags & Flag.COMPARE:
                _invert_selects(target, block.operations, position)
            elif operation.flags & Flag.VALU:
                _discard_carry(target, operation)
            elif operation.flags & Flag.WRITES_EXEC and fuses_compares:
                operation = _compare_into_exec(target, output, operation)
            output.append(operation)
        block.operations = output


def _is_dead(operand: Operand) -> bool:
    return operand.size > 0 and operand.dead == (1 << operand.size) - 1


def _discard_carry(target: Target, operation: Operation) -> None:
    """A carry that nothing reads goes to `null`, unless vcc would allow a short form."""
    form = operation.form
    if form is None or form.result_count != 2 or form.slots[1].tied or operation.verbatim:
        return
    carry, last = operation.results[1], operation.sources[-1]
    if not _is_dead(carry):
        return
    has_short_form = form.instruction.form(Variant.E32) is not None
    if has_short_form and len(operation.sources) == 3 and last.place == VCC and _is_dead(last):
        operation.results[1] = code.physical(VCC, carry.size)
    elif target.has(Feature.NULL_REGISTER) and not (has_short_form and carry.place == VCC):
        operation.results[1] = code.immediate(NULL)


def _invert_selects(target: Target, operations: list[Operation], position: int) -> None:
    """A short select takes a constant only for false. The opposite test exchanges its values.

    That does not hold with DPP, as a lane that has no source gets false from both tests.
    """
    compare = operations[position]
    if len(compare.results) != 1 or compare.results[0].place != VCC or is_boundary(compare):
        return
    if compare.form is None or compare.form.variant not in (Variant.GENERAL, Variant.SDWA):
        return
    selects = _only_selects(operations, position)
    gain = 0
    for select in selects:
        gain += (select.sources[0].place >= VGPR0) - (select.sources[1].place >= VGPR0)
    form = _opposite(target, compare) if gain > 0 else None
    if form is not None:
        change_form(compare, form)
        for select in selects:
            select.sources = [select.sources[1], select.sources[0], select.sources[2]]


def _only_selects(operations: list[Operation], position: int) -> list[Operation]:
    """All that read a compare's mask, if they are plain selects under the same `exec`."""
    mask = operations[position].results[0]
    selects: list[Operation] = []
    for index in range(position + 1, len(operations)):
        user = operations[index]
        if is_boundary(user):
            break
        if touches(user.sources, mask.place, mask.size):
            form = user.form
            if user.name != "v_cndmask_b32" or user.modifiers or form is None:
                break
            if form.variant != Variant.GENERAL or touches(user.sources[:2], mask.place, mask.size):
                break
            selects.append(user)
            if _is_dead(user.sources[2]):
                return selects
        elif touches(user.results, mask.place, mask.size):
            break
    return []


def _opposite(target: Target, compare: Operation) -> Form | None:
    assert compare.form is not None
    _, _, test, operands = compare.name.split("_")
    tests = _OPPOSITE_FLOAT_TESTS if operands[0] == "f" else _OPPOSITE_INTEGER_TESTS
    instruction = target.instruction(f"v_cmp_{tests.get(test, '')}_{operands}")
    return None if instruction is None else instruction.form(compare.form.variant)


def _compare_into_exec(target: Target, before: list[Operation], narrow: Operation) -> Operation:
    """`mask = compare; exec &= mask` is one v_cmpx, if nothing else reads the mask."""
    stem = narrow.name.rpartition("_")[0]
    if stem not in ("s_and", "s_andn2") or len(narrow.results) != 1 or narrow.verbatim:
        return narrow
    current, mask = narrow.sources
    if current.place != EXEC or not _is_dead(mask):
        return narrow
    for position in range(len(before) - 1, max(len(before) - _LOOKBACK, 0) - 1, -1):
        compare = before[position]
        if is_boundary(compare):
            break
        if touches(compare.results, mask.place, mask.size):
            fused = _as_cmpx(target, compare, stem == "s_andn2")
            if fused is None or not can_cross(compare, before[position + 1 :]):
                break
            del before[position]
            return fused
    return narrow


def _as_cmpx(target: Target, compare: Operation, inverted: bool) -> Operation | None:
    form = compare.form
    if form is None or not compare.flags & Flag.COMPARE or form.variant != Variant.GENERAL:
        return None
    _, _, test, operands = form.instruction.name.split("_")
    if inverted:
        test = "" if operands[0] == "f" else _OPPOSITE_INTEGER_TESTS.get(test, "")
    instruction = target.instruction(f"v_cmpx_{test}_{operands}")
    if instruction is None:
        return None
    fused = code.instruction(instruction.general, [], compare.sources)
    fused.modifiers = compare.modifiers
    fused.line = compare.line
    return fused
