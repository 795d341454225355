"""What the runtime prepares for a launch: buffers, the kernel arguments and the dispatch packet."""

import math
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wavesmith.codeobject.occupancy import groups_per_unit, least_waves, vgpr_budget
from wavesmith.sim.emulator import memory
from wavesmith.sim.emulator.arguments import Arguments
from wavesmith.sim.emulator.hostcalls import Hostcalls, MemoryService, Printed
from wavesmith.sim.emulator.loader import LoadedKernel, read_only_bytes
from wavesmith.sim.emulator.memory import CODE_BASE, PRIVATE_APERTURE, SHARED_APERTURE, Region
from wavesmith.sim.emulator.printf_buffer import PrintfBuffer
from wavesmith.sim.grid import Grid, Pointer
from wavesmith.sim.semantics.table import Array

DYNAMIC_STACK_BYTES = 16384  # for each lane of a kernel whose stack has no known bound
_PACKET = struct.Struct("<HH3HH3IIIQQQQ")
_KERNEL_DISPATCH_PACKET = 2
_QUEUE = struct.Struct("<64xII184x")  # with the high halves of the two apertures

_LARGEST_CLUSTER = 16


def check_launch(kernel: LoadedKernel, grid: Grid, lds_bytes: int) -> None:
    """That the kernel allows it, and that the processor has the room."""
    target, items = kernel.target, grid.group_items
    if kernel.required_size and kernel.required_size != grid.local_size:
        raise kernel.error(f"needs a local_size of {tuple(kernel.required_size)}")
    if items > kernel.most_items:
        raise kernel.error(f"allows {kernel.most_items} work-items in a work-group, not {items}")
    if kernel.uniform_groups and any(map(operator.mod, grid.global_size, grid.local_size)):
        raise kernel.error("needs a global_size that is a multiple of local_size")
    if shape := kernel.cluster:
        if len(shape) != 3 or min(shape) < 1 or math.prod(shape) > _LARGEST_CLUSTER:
            raise kernel.error(f"has clusters of {shape}, which {target.name} cannot launch")
        if any(map(operator.mod, grid.group_counts, shape)):
            raise kernel.error(f"needs a whole number of clusters, of {tuple(shape)} work-groups")
    if lds_bytes > (limit := target.lds_bytes):
        raise kernel.error(f"would use {lds_bytes} bytes of LDS, and {target.name} has {limit}")
    vgprs = kernel.fields["next_free_vgpr"]
    if vgprs > (limit := vgpr_budget(target, least_waves(target, items))):
        raise kernel.error(f"has {vgprs} VGPRs, and a work-group of {items} allows {limit}")
    if (scratch := kernel.scratch_bytes + 3 & -4) > (limit := target.max_scratch_bytes):
        raise kernel.error(f"would use {scratch} bytes of scratch; the most is {limit}")


class SyncResource:
    """A barrier or a semaphore of GWS. A wave is its batch's first group, and its number."""

    def __init__(self) -> None:
        self.counter = 0
        self.queue: list[tuple[int, int]] = []  # the waves that it holds
        self.visitors: set[tuple[int, int]] = set()  # those that have come, and not yet gone on


class CountedBarrier:
    """A named barrier, or a cluster's."""

    def __init__(self) -> None:
        self.members = self.signals = self.completions = 0
        self.seen: dict[tuple[int, int], int] = {}  # by wave: the completions when it last went on


class Export(NamedTuple):
    """What one export sent. A channel has bits for each lane, or is None if it is off."""

    target: str  # as assembly names it, such as mrt0, pos0 or param3
    lanes: Array  # whether each was active
    channels: list[Array | None]
    done: bool
    compressed: bool  # each channel that is on is then a pair of halves, and comes twice
    valid_mask: bool
    row: int | None


class Platform(NamedTuple):
    """What a launch finds on a device that outlasts it. Its code object is among the regions."""

    regions: list[Region]  # in order of address
    hidden: dict[str, int]  # arguments, by name
    stack_bytes: int
    clock: int  # what waves read as the time, when they start
    serve_memory: MemoryService
    watchers: list[Callable[..., None]]
    look_up: Callable[[], None]  # is called now and then, and may end the launch by raising
    # All waves wait on memory, and perhaps are proved to do nothing else. Is it worth going on?
    give_way: Callable[["Dispatch", bool], bool]


class Dispatch:
    """Checks that the launch fits the kernel, and lays out its memory."""

    def __init__(
        self,
        kernel: LoadedKernel,
        arguments: Sequence[Any],
        grid: Grid,
        dynamic_lds: int,
        reachable: Sequence[Pointer] = (),
        platform: Platform | None = None,
        space: memory.AddressSpace | None = None,
    ) -> None:
        self.kernel = kernel
        self.grid = grid
        self.sync_resources: dict[int, SyncResource] = defaultdict(SyncResource)
        # By the first work-group that has it, and its number.
        self.counted_barriers: dict[tuple[int, int], CountedBarrier] = defaultdict(CountedBarrier)
        self.joined_barriers: dict[tuple[int, int], int] = {}  # by wave
        self.ended_groups: set[int] = set()  # only if there are clusters
        self.exports: list[Export] = []
        self.messages: list[tuple[int, int]] = []  # of a shader
        self.memory = space or memory.AddressSpace(platform.regions if platform else [])
        # Each is shown the waves, a piece, its width and its kind, at every global access.
        self.watchers = [*platform.watchers] if platform else []
        self.platform = platform
        self.latest_time = 0  # that waves have read, once time was hurried
        if platform is None:
            image = self.image = np.frombuffer(bytearray(kernel.image), np.uint8)
            region = self.memory.place("the code object", image, CODE_BASE)
            region.read_only = read_only_bytes(kernel.code)
        self.arguments = Arguments(kernel, arguments, dynamic_lds, reachable, self.memory.allocate)
        self.lds_bytes = self.arguments.lds_bytes
        check_launch(kernel, grid, self.lds_bytes)
        wanted = platform.stack_bytes if platform else DYNAMIC_STACK_BYTES
        room = max(kernel.target.max_scratch_bytes - kernel.scratch_bytes, 0)
        stack = min(wanted * kernel.dynamic_stack, room)
        self.scratch_bytes = kernel.scratch_bytes + stack + 3 & -4
        self.queue_address = self._constant(
            "the queue", _QUEUE.pack(SHARED_APERTURE >> 32, PRIVATE_APERTURE >> 32)
        )
        may_call = any(each.kind == "hidden_hostcall_buffer" for each in kernel.parameters)
        service = platform.serve_memory if platform else None
        self.hostcalls = Hostcalls(self.memory, service) if may_call else None
        formats = kernel.code.metadata.get("amdhsa.printf")
        prints = any(each.kind == "hidden_printf_buffer" for each in kernel.parameters)
        self.printf = PrintfBuffer(self.memory, formats) if prints else None
        self._fill_hidden(platform.hidden if platform else {})
        self.kernarg_address = self._constant("the kernel arguments", bytes(self.arguments.data))
        self.packet_address = self._constant("the dispatch packet", self._packet())

    @property
    def printed(self) -> list[Printed]:
        buffered = self.printf.printed() if self.printf else []
        return (self.hostcalls.printed if self.hostcalls else []) + buffered

    @property
    def output(self) -> str:
        """All that the kernel has printed."""
        return b"".join([each.text for each in self.printed]).decode(errors="replace")

    @property
    def groups_per_unit(self) -> int:
        kernel = self.kernel
        needs = kernel.fields["next_free_vgpr"], kernel.sgprs or 0, self.lds_bytes
        return groups_per_unit(kernel.target, *needs, self.grid.group_items)

    def _constant(self, name: str, data: bytes) -> int:
        return self.memory.allocate(name, np.frombuffer(data, np.uint8))

    def _fill_hidden(self, given: dict[str, int]) -> None:
        values = self.grid.hidden_arguments() | {
            **given,
            "dynamic_lds_size": self.lds_bytes - self.kernel.lds_bytes,
            "private_base": PRIVATE_APERTURE >> 32,
            "shared_base": SHARED_APERTURE >> 32,
            "queue_ptr": self.queue_address,
            "printf_buffer": self.printf.address if self.printf else 0,
            "hostcall_buffer": self.hostcalls.address if self.hostcalls else 0,
        }
        for parameter in self.kernel.parameters:
            if parameter.kind.startswith("hidden_"):
                self.arguments.store(
                    parameter, values.get(parameter.kind.removeprefix("hidden_"), 0)
                )

    def _packet(self) -> bytes:
        grid = self.grid
        shape = (grid.rank, *grid.local_size, 0, *grid.global_size)
        addresses = (self.kernel.base + self.kernel.descriptor_address, self.kernarg_address, 0, 0)
        return _PACKET.pack(
            _KERNEL_DISPATCH_PACKET, *shape, self.scratch_bytes, self.lds_bytes, *addresses
        )
