"""Runs a kernel on the device, and passes on what it prints, finds and does wrong."""

import struct
from functools import partial

from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in import memcheck
from wavesmith.hip.stand_in.allocations import Allocation, Kind, Mirror
from wavesmith.hip.stand_in.client import Refusal
from wavesmith.hip.stand_in.device import STACK_SIZE, Device
from wavesmith.hip.stand_in.modules import Function, Module
from wavesmith.sim.emulator.arguments import Packed
from wavesmith.sim.emulator.dispatch import Dispatch, Platform
from wavesmith.sim.emulator.faults import Fault
from wavesmith.sim.grid import Grid
from wavesmith.sim.launch import Report, constructors, execute

_HEAP_BYTES = 1 << 17  # of the state that ROCm's `malloc` keeps; it starts as zeros
_GRID_SYNC = struct.Struct("<32x8xI4x")  # ROCm's state of a grid barrier, with the work-groups


def load(hip: Device, code: CodeObject, managed: dict[str, Allocation]) -> Module:
    module = Module.load(code, hip.memory, managed)
    for name in constructors(code):
        function = module.function(name)
        assert function
        run(hip, function, Packed(), Grid([1], [1], None), 0, False)
    return module


def _serve_memory(hip: Device, address: int, size: int) -> int:
    if not address:
        try:
            return hip.memory.allocate(Kind.DEVICE, size).base
        except Refusal:
            return 0
    if (found := hip.memory.holding(address)) and found.kind == Kind.DEVICE:
        hip.memory.free(found)
    return 0


def _platform(hip: Device, grid_sync: int) -> Platform:
    hip.heap = hip.heap or hip.memory.allocate(Kind.DEVICE, _HEAP_BYTES)
    return Platform(
        hip.memory.regions,
        {"heap_v1": hip.heap.base, "multigrid_sync_arg": grid_sync},
        hip.limits[STACK_SIZE],
        partial(_serve_memory, hip),
        [partial(memcheck.watch, hip.log)] if hip.options.memcheck else [],
    )


def run(
    hip: Device, function: Function, arguments: Packed, grid: Grid, lds: int, cooperates: bool
) -> None:
    """After a fault, the device has the status that HIP would give."""
    program, kernel = function.program, function.program.kernel
    sync = hip.memory.allocate(Kind.DEVICE, _GRID_SYNC.size) if cooperates else None
    dispatch = None
    try:
        dispatch = Dispatch(
            kernel, arguments, grid, lds, (), _platform(hip, sync.base if sync else 0)
        )
        if sync:
            sync.data[:] = list(_GRID_SYNC.pack(grid.groups))
            dispatch.sync_resources[0].counter = grid.groups - 1
        report = execute(program, dispatch, hip.options.settings._replace(timed=hip.is_timed))
    except Error as error:
        is_bad_address = isinstance(error, Fault) and error.is_bad_address
        hip.fault = Status.ILLEGAL_ADDRESS if is_bad_address else Status.LAUNCH_FAILURE
        has_lines = any(each.name == ".debug_line" for each in kernel.code.file.sections)
        hint = "\n  for the source line, build with -g or -gline-tables-only" * (not has_lines)
        hip.log.say(error.message + hint)
    else:
        _account(hip, function, grid, report)
    if sync:
        hip.memory.free(sync)
    if dispatch:
        _tell_host(hip, dispatch)


def _account(hip: Device, function: Function, grid: Grid, report: Report) -> None:
    """The model's cycles are those of one compute unit, and the work-groups spread over all."""
    kernel = function.program.kernel
    cycles = report.cycles // min(grid.groups, hip.target.multiprocessors)
    hip.clock += cycles
    hip.log.note_launch(kernel.name, kernel.code, report, cycles)
    for finding in report.findings:
        key = kernel.name, frozenset(finding.addresses)
        message = f"{finding.kind} in kernel '{kernel.name}': {finding.message}"
        hip.log.say(message, key, hip.options.settings.find_races)


def _tell_host(hip: Device, dispatch: Dispatch) -> None:
    for region in dispatch.memory.written():
        for start, end in region.changes() if isinstance(region, Mirror) else ():
            hip.client.write(region.base + start, region.data[start:end])
    for text, is_error in dispatch.printed:
        hip.client.print(text, is_error)
