"""Lay out the frame, and turn what the ABI left abstract into instructions.

Needs every operand to have its place. Leaves only REAL, COPY, FENCE and COMMENT operations, no
phis, and the size of the whole frame in `frame_bytes`.
"""

from wavesmith.abi.convention import (
    FRAME_POINTER,
    RETURN_ADDRESS,
    STACK_POINTER,
    uses_scratch_buffer,
)
from wavesmith.errors import Error
from wavesmith.lazy import IMPORTING
from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operation, physical
from wavesmith.machine.places import register_set, set_of, span
from wavesmith.passes.finish import counters
from wavesmith.passes.finish.build import make, shortest_form
from wavesmith.passes.finish.expand.entry import entry_prologue
from wavesmith.passes.finish.expand.prologue import Saves
from wavesmith.passes.finish.expand.spills import lower_spills
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXEC, register_name


def lower_frame(function: MachineFunction) -> None:
    lower_spills(function)
    moves_stack = function.dynamic_frame or function.has_kind(code.CALL)
    saves = None
    if function.is_kernel:
        if uses_scratch_buffer(function.target) and (function.frame_bytes or moves_stack):
            _guard_scratch_buffer(function)
        prologue = entry_prologue(function, moves_stack)
    else:
        if not moves_stack:
            _address_from_stack_pointer(function)
        written, touched = _used_places(function)
        saves = Saves(function, written, touched, moves_stack)
        prologue = saves.prologue()

    end = Block(len(function.blocks), 0)  # of a shader that runs on
    for block in function.blocks:
        lowered = prologue if block is function.blocks[0] else []
        for operation in block.operations:
            kind = operation.kind
            if kind == code.ADDRESS:
                lowered += _address(function.target, operation)
            elif kind == code.CALL:
                lowered.append(_call(function.target, operation))
            elif kind == code.RETURN and operation.number:
                lowered += _run_on(function.target, operation)
                block.succs.append(end)
                end.preds.append(block)
            elif kind == code.RETURN:
                lowered += [] if saves is None or not operation.sources else saves.epilogue()
                lowered.append(_return(function, operation))
            elif kind != code.START and kind != code.UNDEFINED:
                lowered.append(operation)
        block.operations = lowered
        block.phis = []
        block.memory_phis = []
    function.blocks += [end] if end.preds else []
    if function.has_kind(code.ASSEMBLY):
        with IMPORTING:  # it brings the assembler with it
            from wavesmith.passes.finish.expand.inline_assembly import expand_assembly

        expand_assembly(function)


def _guard_scratch_buffer(kernel: MachineFunction) -> None:
    """No convention tells a kernel's author where it is, so inline assembly may well hit it."""
    for operation in kernel.operations():
        if operation.kind == code.ASSEMBLY:
            written = operation.clobbers | register_set(operation.results)
            if written & span(kernel.scratch_resource, 4):
                name = register_name(kernel.scratch_resource, 4)
                message = f"unsupported: inline assembly that overwrites {name}, through which"
                raise Error(f"{message} this kernel reaches its stack", "", operation.line, 1)


def _address_from_stack_pointer(function: MachineFunction) -> None:
    """A function that never moves the stack pointer needs no second copy of it."""
    for operation in function.operations():
        for source in operation.sources:
            if source.place == FRAME_POINTER and source.size:
                source.place = STACK_POINTER


def _used_places(function: MachineFunction) -> tuple[int, int]:
    """The places that the code may write, and those that it names."""
    written = function.overwritten | set_of([function.spare_sgpr, function.spare_vgpr])
    read = 0
    for operation in function.operations():
        written |= register_set(operation.results)
        read |= register_set(operation.sources)
    return written, written | read


def _address(target: Target, operation: Operation) -> list[Operation]:
    low, high = operation.results[0].place, operation.results[0].place + 1
    if operation.symbol.endswith("@abs32"):
        moves = [make(target, "s_mov_b32", [physical(at), code.literal(0)]) for at in (low, high)]
        for move, half in zip(moves, ("lo", "hi"), strict=True):
            move.symbol, move.number = f"{operation.symbol}@{half}", operation.number
        return moves
    operations = [make(target, "s_getpc_b64", [physical(low, 2)])]
    if target.has(Feature.GETPC_ZERO_EXTENDS):
        operations.append(make(target, "s_sext_i32_i16", [physical(high), physical(high)]))
    for place, name, half in ((low, "s_add_u32", "lo"), (high, "s_addc_u32", "hi")):
        add = make(target, name, [physical(place), physical(place), code.literal(0)])
        add.symbol = f"{operation.symbol}@{half}"
        add.number = operation.number
        operations.append(add)
    return operations


def _call(target: Target, operation: Operation) -> Operation:
    results = [physical(RETURN_ADDRESS, 2), *operation.results]
    call = code.instruction(shortest_form(target, "s_swappc_b64"), results, operation.sources)
    call.clobbers = operation.clobbers
    call.line = operation.line
    return call


def _run_on(target: Target, operation: Operation) -> list[Operation]:
    """The code that follows knows of nothing that is outstanding, and stores need not be."""
    fence = Operation(code.FENCE, [], [])
    fence.number = (1 << counters.COUNT) - 1 & ~(1 << counters.STORE)
    if operation.number != code.RUNS_ON_NARROWED:
        return [fence]
    lanes = physical(EXEC, target.lane_mask_dwords)
    narrow = make(target, f"s_and_b{target.wave_size}", [lanes, lanes, operation.sources[-1]])
    narrow.flags |= Flag.WRITES_EXEC
    return [narrow, fence]


def _return(function: MachineFunction, operation: Operation) -> Operation:
    """With no address to return to, as in a kernel or a `noreturn` function, the wave ends."""
    if operation.sources:
        return make(function.target, "s_setpc_b64", operation.sources)
    form = shortest_form(function.target, "s_endpgm")
    return code.instruction(form, [], [code.immediate(0) for _ in form.slots])
