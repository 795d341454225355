"""Small rewrites that depend on which results are dead once registers have their places."""

from typing import Final

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.passes.finish.build import can_cross, is_boundary, touches
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXEC, NULL, VCC

_LOOKBACK: Final = 12
_OPPOSITE_INTEGER_TESTS: Final = {
    "lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq",
}  # fmt: skip


def apply_peepholes(function: MachineFunction) -> None:
    target = function.target
    if not target.has(Feature.NULL_REGISTER):
        return
    fuses_compares = target.has(Feature.FAST_CMPX)
    for block in function.blocks:
        output: list[Operation] = []
        for operation in block.operations:
            if operation.flags & Flag.VALU:
                _discard_carry(operation)
            elif operation.flags & Flag.WRITES_EXEC and fuses_compares:
                operation = _compare_into_exec(target, output, operation)
            output.append(operation)
        block.operations = output


def _is_dead(operand: Operand) -> bool:
    return operand.size > 0 and operand.dead == (1 << operand.size) - 1


def _discard_carry(operation: Operation) -> None:
    """A carry that nothing reads goes to `null`, unless vcc would allow a short form."""
    form = operation.form
    if form is None or form.result_count != 2 or form.slots[1].tied:
        return
    carry = operation.results[1]
    if _is_dead(carry) and (carry.place != VCC or form.instruction.form(Variant.E32) is None):
        operation.results[1] = code.immediate(NULL)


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
