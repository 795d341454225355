"""Runs a kernel on the device, and passes on what it prints, finds and does wrong."""

import struct
import threading
from functools import partial
from time import monotonic

from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in import memcheck
from wavesmith.hip.stand_in.allocations import Allocation, Kind, Mirror
from wavesmith.hip.stand_in.client import Refusal
from wavesmith.hip.stand_in.device import OPERATION_CYCLES, POLL_SECONDS, STACK_SIZE, Device
from wavesmith.hip.stand_in.modules import Function, Module
from wavesmith.hip.stand_in.queues import Condition
from wavesmith.sim.emulator.arguments import Packed
from wavesmith.sim.emulator.dispatch import Dispatch, Platform
from wavesmith.sim.emulator.faults import Fault
from wavesmith.sim.grid import Grid
from wavesmith.sim.launch import Report, constructors, execute

_PATIENCE_SECONDS = 2.0
_HEAP_BYTES = 1 << 17  # of the state that ROCm's `malloc` keeps; it starts as zeros
_GRID_SYNC = struct.Struct("<32x8xI4x")  # ROCm's state of a grid barrier, with the work-groups


def load(hip: Device, code: CodeObject, managed: dict[str, Allocation]) -> Module:
    module = Module.load(code, hip.memory, managed)
    for name in constructors(code):
        function = module.function(name)
        assert function
        Launch(hip, function, Packed(), Grid([1], [1], None), 0, False).run()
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


class Launch:
    """It runs in a thread of its own, so that it can wait for the host or for other kernels. Until
    it first does, it holds the device's lock, and the call that started it does not return."""

    def __init__(
        self,
        hip: Device,
        function: Function,
        arguments: Packed,
        grid: Grid,
        lds: int,
        cooperates: bool,
    ) -> None:
        self.hip = hip
        self.function = function
        self.arguments = arguments
        self.grid = grid
        self.lds = lds
        self.cooperates = cooperates
        self._changes, self._patience = -1, _PATIENCE_SECONDS

    def start(self) -> Condition | None:
        """As an operation of a stream."""
        hip, ended = self.hip, threading.Event()
        if hip.fault:
            return None

        def run() -> None:
            with hip.lock, hip.log.of_thread():
                hip.client = hip.service
                try:
                    self.run()
                finally:
                    ended.set()
                    hip.starting.discard(threading.current_thread())
                    hip.lock.notify_all()
                hip.queues.advance()

        hip.starting.add(thread := threading.Thread(target=run, daemon=True))
        thread.start()
        return ended.is_set

    def run(self) -> None:
        """After a fault, the device has the status that HIP would give."""
        hip, program, grid = self.hip, self.function.program, self.grid
        hip.clock += OPERATION_CYCLES
        self._changes = -1
        sync = hip.memory.allocate(Kind.DEVICE, _GRID_SYNC.size) if self.cooperates else None
        platform, dispatch = self._platform(sync.base if sync else 0), None
        try:
            dispatch = Dispatch(program.kernel, self.arguments, grid, self.lds, (), platform)
            if sync:
                sync.data[:] = list(_GRID_SYNC.pack(grid.groups))
                sync.is_barrier = True  # ROCm 6 has its fence only before the barrier
                dispatch.sync_resources[0].counter = grid.groups - 1
            report = execute(program, dispatch, hip.options.settings._replace(timed=hip.is_timed))
        except Error as error:
            _fail(hip, program.kernel.code, error)
        except MemoryError:
            _fail(hip, program.kernel.code, program.kernel.error("needs more memory than there is"))
        else:
            _account(hip, self.function, grid, report)
        if sync:
            hip.memory.free(sync)
        if dispatch:
            hip.clock = max(hip.clock, dispatch.latest_time)
            for mirror in _mirrors(dispatch):
                mirror.write_back(hip.client.write)
            for text, is_error in dispatch.printed:
                hip.client.print(text, is_error)

    def _platform(self, grid_sync: int) -> Platform:
        hip = self.hip
        hip.heap = hip.heap or hip.memory.allocate(Kind.DEVICE, _HEAP_BYTES)
        return Platform(
            hip.memory.regions,
            {"heap_v1": hip.heap.base, "multigrid_sync_arg": grid_sync},
            hip.limits[STACK_SIZE],
            hip.clock,
            partial(_serve_memory, hip),
            [partial(memcheck.watch, hip.log)] if hip.options.memcheck else [],
            hip.require_program,
            self._give_way,
        )

    def _give_way(self, dispatch: Dispatch, is_stuck: bool) -> bool:
        """It gives up only when the program has long been waiting for it in turn."""
        hip, client, start = self.hip, self.hip.client, monotonic()
        for mirror in _mirrors(dispatch):
            mirror.write_back(client.write)
        hip.starting.discard(threading.current_thread())
        hip.lock.notify_all()
        hip.lock.wait(POLL_SECONDS * is_stuck)
        hip.client = client
        for mirror in _mirrors(dispatch):
            mirror.begin_launch()
        if dispatch.memory.changes != self._changes:
            self._patience = _PATIENCE_SECONDS
        self._changes = dispatch.memory.changes + is_stuck
        self._patience -= (monotonic() - start) * bool(hip.waiting and is_stuck)
        return self._patience > 0


def _mirrors(dispatch: Dispatch) -> list[Mirror]:
    return [each for each in dispatch.memory.reached.values() if isinstance(each, Mirror)]


def _fail(hip: Device, code: CodeObject, error: Error) -> None:
    is_bad_address = isinstance(error, Fault) and error.is_bad_address
    hip.fault = Status.ILLEGAL_ADDRESS if is_bad_address else Status.LAUNCH_FAILURE
    has_lines = any(each.name == ".debug_line" for each in code.file.sections)
    hint = "\n  for the source line, build with -g or -gline-tables-only" * (not has_lines)
    hip.log.say(error.message + hint)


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
