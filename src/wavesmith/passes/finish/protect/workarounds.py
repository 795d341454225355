"""Work around faults of single instructions that no wait can cure. docs/hazards.md has sources."""

from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.machine.places import span
from wavesmith.mc.high_vgprs import top_bits
from wavesmith.passes.finish.build import (
    control,
    dependence_wait,
    field_of_mode,
    highest_vgpr,
    is_declared,
    make,
    swap,
    touches,
)
from wavesmith.target.features import Feature
from wavesmith.target.hazards import DEPENDENCE_FIELDS
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import NULL, VGPR0
from wavesmith.typed import Final

_RAISED: Final = 2
_LATE_STATES: Final = (2, 4, 17, 18, 20, 21)  # the status, the exception flags, and scratch's base
_WIDE_SHIFTS: Final = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")


def work_around_faults(function: MachineFunction) -> None:
    target = function.target
    if target.has(Feature.LAST_VGPR_SHIFT_BUG):
        _move_last_shifts(function)
    if target.has(Feature.D16_GATHER_BUG):
        _make_room_for_halves(function)
    if target.has(Feature.EXPORT_PRIORITY_BUG) and function.is_graphics:
        _give_way_after_exports(function)
    if target.has(Feature.COEXECUTION_HAZARDS):
        for block in function.blocks:
            block.operations = [
                each for operation in block.operations for each in _set_apart(target, operation)
            ]


def _set_apart(target: Target, operation: Operation) -> list[Operation]:
    """The instruction, with what keeps it from running together with those around it."""
    if operation.name == "ds_atomic_async_barrier_arrive_b64":
        field = DEPENDENCE_FIELDS["vm_vsrc"]
        return [dependence_wait(target, field), operation, dependence_wait(target, field)]
    if is_declared(operation, "getreg") and operation.sources[0].place & 63 in _LATE_STATES:
        return [control(target, "s_waitcnt_depctr", 0), operation]
    if is_declared(operation, "setreg") and field_of_mode(operation):
        return [make(target, "v_nop", []), make(target, "v_nop", []), operation]
    return _with_low_scales(target, operation) if operation.flags & Flag.MATRIX else [operation]


def _with_low_scales(target: Target, product: Operation) -> list[Operation]:
    """No mode reaches a product's scales. The plan puts them low, and else they borrow a place."""
    exchanges: list[tuple[int, int]] = []
    for index in range(3, 5 if len(product.sources) == 5 else 0):
        scale, low = product.sources[index], VGPR0
        if scale.size and top_bits(scale.place):
            if product.verbatim:
                raise Error("inline assembly: a scale must be below v256", "", product.line, 1)
            while touches(product.results + product.sources, low, 2):
                low += 2
            exchanges += [(low + n, scale.place + n) for n in range(scale.size)]
            for later in range(index, 5):
                if product.sources[later].place == scale.place:
                    product.sources[later] = code.physical(low, scale.size)
    before = [swap(target, low, high) for low, high in exchanges]
    return [*before, product, *[swap(target, low, high) for low, high in exchanges]]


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
