"""One process's device: all that lasts from one call to the next."""

import os
import threading
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.allocations import Allocation, Allocations, Kind
from wavesmith.hip.stand_in.client import Client, require
from wavesmith.hip.stand_in.log import Log, Options
from wavesmith.hip.stand_in.modules import Binary, Module
from wavesmith.hip.stand_in.queues import Condition, Object, Operation, Queues, Stream
from wavesmith.sim.emulator.dispatch import DYNAMIC_STACK_BYTES
from wavesmith.sim.emulator.watching import Marks

Wanted = TypeVar("Wanted", bound=Object)

KILOHERTZ = 1_000_000  # modelled cycles in a millisecond
OPERATION_CYCLES = 1000  # for each launch, copy and event, besides its work
STACK_SIZE, PRINTF_SIZE, HEAP_SIZE = range(3)  # limits
_LIMITS = {STACK_SIZE: DYNAMIC_STACK_BYTES, PRINTF_SIZE: 1 << 20, HEAP_SIZE: 8 << 20}
POLL_SECONDS = 0.002  # for a value that the host's own stores change


class Device:
    """A call holds `lock`, and its thread is `client`. `major` is that of the program's HIP."""

    def __init__(
        self, options: Options, log: Log, client: Client, memory: Allocations, major: int
    ) -> None:
        self.options = options
        self.target = options.target
        self.log = log
        self.client = client
        self.service = client  # a thread of the program's that only obeys
        self.memory = memory
        self.major = major
        self.lock = threading.Condition()
        self.has_ended = False
        self.addresses: dict[str, int] = {}  # of the library's functions
        self.queues = Queues()
        self.objects: dict[int, Object] = {}
        self.callbacks: set[int] = set()  # the tickets of those that are running
        self.starting: set[threading.Thread] = set()  # those of kernels that have never waited
        self.waiting = 0  # the program's threads that wait for the device
        self.tickets = count()
        self.clock = 0  # in cycles. Operations do not overlap.
        self.is_timed = False  # no launch needs a time until an event has been recorded
        self.fault = Status.SUCCESS  # after one, nothing runs until a reset
        self.flags = 0
        self.limits = dict(_LIMITS)
        self.heap: Allocation | None = None  # the state of the kernels' `malloc`
        # What the program has built in. Kernels and variables are known by the host's addresses.
        self.binaries: dict[Binary, Module | None] = {}
        self.names: dict[int, tuple[Binary, str]] = {}
        self.managed: dict[Binary, dict[str, Allocation]] = {}
        self._texts: dict[str, Allocation] = {}

    def remember(self, made: Wanted) -> Wanted:
        self.objects[made.handle] = made
        return made

    def find(self, kind: type[Wanted], handle: int, status: Status) -> Wanted:
        found = self.objects.get(handle)
        require(isinstance(found, kind), status)
        assert isinstance(found, kind)
        return found

    def constant_text(self, text: str) -> int:
        """Its address in the program."""
        if text not in self._texts:
            data = os.fsencode(text)
            self._texts[text] = self.memory.allocate(Kind.PINNED, len(data) + 1)
            self._texts[text].data[:-1] = list(data)
        return self._texts[text].base

    def allocate(self, kind: Kind, size: int) -> Allocation:
        """For the program, which must free it."""
        made = self.memory.allocate(kind, size, self.client.place())
        if self.options.memcheck and kind == Kind.DEVICE:
            made.written = Marks(size)
        return made

    def add_managed(self, binary: Binary, name: str) -> None:
        pointer, first_value, size = binary.managed[name]
        made = self.managed.setdefault(binary, {})[name] = self.memory.allocate(Kind.MANAGED, size)
        self.client.read_into(first_value, made.data)
        self.client.put(pointer, "P", made.base)

    def inherit(self, parent: "Device") -> None:
        """A forked process has its parent's code, but none of its memory."""
        self.binaries, self.names = dict.fromkeys(parent.binaries), dict(parent.names)
        for binary in self.binaries:
            self.remember(binary)
            for name in binary.managed:
                self.add_managed(binary, name)

    def enqueue(self, stream: Stream, work: Callable[[], None]) -> None:
        self.queues.enqueue(stream, self.operation(work))

    def operation(self, work: Callable[[], None]) -> Operation:
        def unless_faulted() -> None:
            if not self.fault:
                self.clock += OPERATION_CYCLES
                work()

        return unless_faulted

    def require_program(self) -> None:
        if self.has_ended:
            raise ConnectionResetError

    def wait_for(self, condition: Condition) -> None:
        client = self.client
        while not condition():
            self.require_program()
            self.waiting += 1
            self.lock.wait(POLL_SECONDS)
            self.waiting -= 1
            self.client = client
            self.queues.advance()

    def synchronise(self, stream: Stream | None = None) -> None:
        """With that stream, or with all. A kernel's fault shows here."""
        require(not (stream and stream.is_captured), Status.STREAM_CAPTURE_UNSUPPORTED)
        if stream is None or stream is self.queues.null:
            self.wait_for(self.queues.all_reached(only_blocking=stream is not None))
        else:
            self.wait_for(stream.reached())
        require(not self.fault, self.fault)

    def reset(self) -> None:
        self.wait_for(self.queues.all_reached())
        kept = {
            *self._texts.values(),
            *[a for each in self.managed.values() for a in each.values()],
        }
        for allocation in self.memory.live():
            if allocation not in kept:
                self.memory.free(allocation)
        self.binaries = dict.fromkeys(self.binaries)
        self.objects = {binary.handle: binary for binary in self.binaries}
        self.fault, self.flags, self.limits, self.heap = Status.SUCCESS, 0, dict(_LIMITS), None
