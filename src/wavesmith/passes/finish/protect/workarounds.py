"""Work around faults of single instructions that no wait can cure. docs/hazards.md has sources."""

from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.machine.places import span
from wavesmith.passes.finish.build import control, highest_vgpr, is_declared, make, swap, touches
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import NULL, VGPR0
from wavesmith.typed import Final

_RAISED: Final = 2
_WIDE_SHIFTS: Final = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")


def work_around_faults(function: MachineFunction) -> None:
    target = function.target
    if target.has(Feature.LAST_VGPR_SHIFT_BUG):
        _move_last_shifts(function)
    if target.has(Feature.D16_GATHER_BUG):
        _make_room_for_halves(function)
    if target.has(Feature.EXPORT_PRIORITY_BUG) and function.is_graphics:
        _give_way_after_exports(function)


def _make_room_for_halves(function: MachineFunction) -> None:
    """The hardware drops some d16 image accesses unless the wave has a VGPR for each channel."""
    for operation in function.operations():
        if operation.flags & Flag.IMAGE and "d16" in operation.modifiers:
            is_store = operation.flags & Flag.STORES and function.target.has(Feature.D16_STORE_BUG)
            if is_store or "gather4" in operation.name:
                first = (operation.results or operation.sources)[0].place
                if first + 4 > VGPR0 + function.target.addressable_vgprs:
                    problem = "unsupported: a d16 image access in the last VGPRs"
                    raise Error(problem, "", operation.line, 1)
                function.overwritten |= span(first, 4)


def _give_way_after_exports(function: MachineFunction) -> None:
    """A wave that exports runs at a raised priority, and drops it until they have gone."""
    target = function.target
    if not any(
        each.flags & Flag.EXPORT or is_declared(each, "call") for each in function.operations()
    ):
        return
    for block in function.blocks:
        output: list[Operation] = []
        for index, operation in enumerate(block.operations):
            output.append(operation)
            following = block.operations[index + 1 : index + 2]
            if operation.name == "s_setprio" and not operation.verbatim:
                operation.sources = [code.immediate(min(operation.sources[0].place + _RAISED, 3))]
            elif operation.flags & Flag.EXPORT and not (
                following and following[0].flags & Flag.EXPORT
            ):
                ends = bool(following) and following[0].name == "s_endpgm"
                wait = make(target, "s_waitcnt_expcnt", [code.immediate(NULL), code.immediate(0)])
                output += [control(target, "s_setprio", 0)] + [wait] * (not ends)
                output += [control(target, "s_nop", 0), control(target, "s_nop", 0)]
                output += [] if ends else [control(target, "s_setprio", _RAISED)]
        block.operations = output
    if function.is_kernel:
        function.blocks[0].operations.insert(0, control(target, "s_setprio", _RAISED))


def _move_last_shifts(function: MachineFunction) -> None:
    """gfx90a misreads a 64-bit shift's amount from the last VGPR that the wave has been given.
    Such a shift borrows another pair of registers."""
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
