"""Work around faults of single instructions that no wait can cure."""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.passes.finish.build import highest_vgpr, swap, touches
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import VGPR0
from wavesmith.typed import Final

_WIDE_SHIFTS: Final = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")


def work_around_faults(function: MachineFunction) -> None:
    """gfx90a misreads a 64-bit shift's amount from the last VGPR that the wave has been given
    (LLVM's GCNHazardRecognizer.cpp). Such a shift borrows another pair of registers."""
    if not function.target.has(Feature.LAST_VGPR_SHIFT_BUG):
        return
    last = highest_vgpr(function)
    if last & 7 != 7:
        return
    for block in function.blocks:
        output: list[Operation] = []
        for operation in block.operations:
            is_faulty = operation.name in _WIDE_SHIFTS and operation.sources[0].place == last
            if is_faulty and not operation.verbatim:
                output += _in_other_pair(function.target, operation, last - 1)
            else:
                output.append(operation)
        block.operations = output


def _in_other_pair(target: Target, shift: Operation, pair: int) -> list[Operation]:
    other = VGPR0
    while touches(shift.results + shift.sources, other, 2):
        other += 2
    shift.results = [_moved(operand, pair, other) for operand in shift.results]
    shift.sources = [_moved(operand, pair, other) for operand in shift.sources]
    before = [swap(target, pair + half, other + half) for half in (0, 1)]
    after = [swap(target, pair + half, other + half) for half in (0, 1)]
    return [*before, shift, *after]


def _moved(operand: Operand, pair: int, other: int) -> Operand:
    if not touches([operand], pair, 2):
        return operand
    return code.physical(operand.place - pair + other, operand.size)
