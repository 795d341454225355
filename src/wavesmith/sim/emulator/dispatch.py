"""What the runtime prepares for a launch: buffers, the kernel arguments and the dispatch packet."""

import operator
import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesmith.codeobject.occupancy import groups_per_unit, least_waves, vgpr_budget
from wavesmith.errors import Error
from wavesmith.sim.emulator import memory
from wavesmith.sim.emulator.hostcalls import Hostcalls
from wavesmith.sim.emulator.loader import LoadedKernel, Parameter
from wavesmith.sim.emulator.memory import CODE_BASE, PRIVATE_APERTURE, SHARED_APERTURE
from wavesmith.sim.emulator.printf_buffer import PrintfBuffer
from wavesmith.sim.grid import BUFFER_ALIGNMENT, Grid, Local, Pointer, byte_count

DYNAMIC_STACK_BYTES = 16384  # for each lane of a kernel whose stack has no known bound
_KERNARG_GRANULE = 16
_LOCAL_ALIGNMENT = 16
_PACKET = struct.Struct("<HH3HH3IIIQQQQ")
_KERNEL_DISPATCH_PACKET = 2
_QUEUE = struct.Struct("<64xII184x")  # with the high halves of the two apertures


def _describe(argument: Any) -> str:
    if isinstance(argument, np.generic | bytes):
        size = len(argument) if isinstance(argument, bytes) else argument.nbytes
        return f"{type(argument).__name__} of {size} bytes"
    return "an array" if isinstance(argument, np.ndarray) else type(argument).__name__


class SyncResource:
    """A barrier or a semaphore of GWS. A wave is its batch's first group, and its number."""

    def __init__(self) -> None:
        self.counter = 0
        self.queue: list[tuple[int, int]] = []  # the waves that it holds
        self.visitors: set[tuple[int, int]] = set()  # those that have come, and not yet gone on


class Dispatch:
    """Checks that the launch fits the kernel, and lays out its memory."""

    def __init__(
        self,
        kernel: LoadedKernel,
        arguments: Sequence[Any],
        grid: Grid,
        dynamic_lds: int,
        reachable: Sequence[Pointer] = (),
    ) -> None:
        self.kernel = kernel
        self.grid = grid
        self.sync_resources: dict[int, SyncResource] = defaultdict(SyncResource)
        self._check_grid()
        self.memory = memory.AddressSpace()
        image = self.image = np.frombuffer(bytearray(kernel.image), np.uint8)
        self.memory.place("the code object", image, CODE_BASE).read_only = kernel.read_only_bytes
        self.lds_bytes = kernel.lds_bytes + byte_count("dynamic_lds", dynamic_lds)
        room = max(kernel.target.max_scratch_bytes - kernel.scratch_bytes, 0)
        stack = min(DYNAMIC_STACK_BYTES * kernel.dynamic_stack, room)
        self.scratch_bytes = kernel.scratch_bytes + stack + 3 & -4
        self._buffers: dict[tuple[int, int], int] = {}
        self.kernargs = bytearray(memory.garbage(-(-kernel.kernarg_bytes // _KERNARG_GRANULE) * 4))
        self._fill_explicit(arguments)
        if not isinstance(reachable, list | tuple):
            raise self._error(f"takes a list of reachable buffers, not {_describe(reachable)}")
        for pointer in reachable:
            self._buffer("a reachable buffer", pointer)
        self._check_sizes()
        self.queue_address = self._constant(
            "the queue", _QUEUE.pack(SHARED_APERTURE >> 32, PRIVATE_APERTURE >> 32)
        )
        may_call = any(each.kind == "hidden_hostcall_buffer" for each in kernel.parameters)
        self.hostcalls = Hostcalls(self.memory) if may_call else None
        formats = kernel.code.metadata.get("amdhsa.printf")
        prints = any(each.kind == "hidden_printf_buffer" for each in kernel.parameters)
        self.printf = PrintfBuffer(self.memory, formats) if prints else None
        self._fill_hidden()
        self.kernarg_address = self._constant("the kernel arguments", bytes(self.kernargs))
        self.packet_address = self._constant("the dispatch packet", self._packet())

    @property
    def output(self) -> str:
        """What the kernel has printed."""
        buffered = self.printf.text() if self.printf else ""
        return "".join(self.hostcalls.printed if self.hostcalls else []) + buffered

    @property
    def groups_per_unit(self) -> int:
        kernel = self.kernel
        needs = kernel.fields["next_free_vgpr"], kernel.sgprs or 0, self.lds_bytes
        return groups_per_unit(kernel.target, *needs, self.grid.group_items)

    def _error(self, message: str) -> Error:
        return Error(f"kernel '{self.kernel.name}' {message}")

    def _constant(self, name: str, data: bytes) -> int:
        return self.memory.allocate(name, np.frombuffer(data, np.uint8))

    def _check_grid(self) -> None:
        kernel, grid = self.kernel, self.grid
        if kernel.required_size and kernel.required_size != grid.local_size:
            raise self._error(f"needs a local_size of {tuple(kernel.required_size)}")
        if grid.group_items > kernel.most_items:
            raise self._error(
                f"allows {kernel.most_items} work-items in a work-group, not {grid.group_items}"
            )
        if kernel.uniform_groups and any(map(operator.mod, grid.global_size, grid.local_size)):
            raise self._error("needs a global_size that is a multiple of local_size")

    def _check_sizes(self) -> None:
        target = self.kernel.target
        if self.lds_bytes > target.lds_bytes:
            raise self._error(
                f"would use {self.lds_bytes} bytes of LDS, and {target.name} has {target.lds_bytes}"
            )
        vgprs, items = self.kernel.fields["next_free_vgpr"], self.grid.group_items
        if vgprs > (limit := vgpr_budget(target, least_waves(target, items))):
            raise self._error(f"has {vgprs} VGPRs, and a work-group of {items} allows {limit}")
        if self.scratch_bytes > (limit := target.max_scratch_bytes):
            raise self._error(
                f"would use {self.scratch_bytes} bytes of scratch; the most is {limit}"
            )

    def _store(self, parameter: Parameter, value: bytes | int) -> None:
        if not isinstance(value, bytes):
            value = (value % 256**parameter.size).to_bytes(parameter.size, "little")
        self.kernargs[parameter.offset : parameter.offset + parameter.size] = value

    def _fill_explicit(self, arguments: Sequence[Any]) -> None:
        parameters = [p for p in self.kernel.parameters if not p.kind.startswith("hidden_")]
        if not isinstance(arguments, list | tuple):
            raise self._error(f"takes a list of arguments, not {_describe(arguments)}")
        if not self.kernel.has_metadata:  # assembly written by hand may describe no arguments
            data = self._structure("the arguments", tuple(arguments))
            self.kernargs[: len(data)] = data
            return
        if len(arguments) != len(parameters):
            raise self._error(f"takes {len(parameters)} arguments, not {len(arguments)}")
        for number, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
            name = f"argument {number}" + (f" ('{parameter.name}')" if parameter.name else "")
            self._store(parameter, self._value(name, parameter, argument))

    def _value(self, name: str, parameter: Parameter, argument: Any) -> bytes | int:
        if parameter.kind == "dynamic_shared_pointer":
            wanted = "a Local"
            if isinstance(argument, Local):
                alignment = parameter.alignment or _LOCAL_ALIGNMENT
                start = -(-self.lds_bytes // alignment) * alignment
                self.lds_bytes = start + byte_count("the size of a Local", argument.size)
                return start
        elif parameter.kind == "global_buffer" and parameter.size == 8:
            wanted = "an array"
            if argument is None:
                return 0
            if isinstance(argument, np.ndarray | Pointer):
                return self._buffer(name, argument)
        else:
            wanted = f"{parameter.size} bytes (a NumPy scalar, bytes or a tuple of fields)"
            data = argument.tobytes() if isinstance(argument, np.generic) else argument
            if isinstance(argument, tuple):
                data = self._structure(name, argument)
            if isinstance(data, bytes) and len(data) == parameter.size:
                return data
        raise self._error(f"takes {wanted} as {name}, not {_describe(argument)}")

    def _structure(self, name: str, fields: tuple[Any, ...]) -> bytes:
        """Laid out as in C. An array is a pointer to a buffer, and bytes have no alignment."""
        data, widest = b"", 1
        for number, field in enumerate(fields):
            if isinstance(field, np.ndarray | Pointer):
                field = np.uint64(self._buffer(f"field {number} of {name}", field))
            if not isinstance(field, np.generic | bytes):
                raise self._error(f"cannot take {_describe(field)} as field {number} of {name}")
            alignment = field.itemsize if isinstance(field, np.generic) else 1
            data += bytes(-len(data) % alignment)
            data += field if isinstance(field, bytes) else field.tobytes()
            widest = max(widest, alignment)
        return data + bytes(-len(data) % widest)

    def _buffer(self, name: str, given: Any) -> int:
        """An array that is passed twice has one address."""
        pointer = given if isinstance(given, Pointer) else Pointer(given)
        array, name = pointer.array, pointer.name or name
        if (
            not isinstance(array, np.ndarray)
            or not array.flags.c_contiguous
            or array.dtype.hasobject
        ):
            raise self._error(f"needs a C-contiguous array of numbers as {name}")
        offset = byte_count(f"the offset into {name}", pointer.offset)
        address = byte_count(f"the address of {name}", pointer.address)
        if offset > array.nbytes:
            raise self._error(f"has a pointer {offset} bytes into {name}, which has {array.nbytes}")
        key = (array.__array_interface__["data"][0], array.nbytes)
        if key not in self._buffers:
            self._buffers[key] = self.memory.allocate(name, np.asarray(array), address)
        if address >= BUFFER_ALIGNMENT and address != self._buffers[key] and array.nbytes:
            raise self._error(f"cannot have {name} at two addresses")
        return self._buffers[key] + offset

    def _fill_hidden(self) -> None:
        values = self.grid.hidden_arguments() | {
            "dynamic_lds_size": self.lds_bytes - self.kernel.lds_bytes,
            "private_base": PRIVATE_APERTURE >> 32,
            "shared_base": SHARED_APERTURE >> 32,
            "queue_ptr": self.queue_address,
            "printf_buffer": self.printf.address if self.printf else 0,
            "hostcall_buffer": self.hostcalls.address if self.hostcalls else 0,
        }
        for parameter in self.kernel.parameters:
            if parameter.kind.startswith("hidden_"):
                self._store(parameter, values.get(parameter.kind.removeprefix("hidden_"), 0))

    def _packet(self) -> bytes:
        grid = self.grid
        shape = (grid.rank, *grid.local_size, 0, *grid.global_size)
        addresses = (CODE_BASE + self.kernel.descriptor_address, self.kernarg_address, 0, 0)
        return _PACKET.pack(
            _KERNEL_DISPATCH_PACKET, *shape, self.scratch_bytes, self.lds_bytes, *addresses
        )
