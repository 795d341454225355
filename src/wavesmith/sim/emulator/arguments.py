"""Lays arguments out as the kernel's metadata says, and gives buffers their addresses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesmith.sim.emulator.loader import LoadedKernel, Parameter
from wavesmith.sim.emulator.memory import garbage
from wavesmith.sim.grid import BUFFER_ALIGNMENT, Local, Pointer, byte_count
from wavesmith.sim.images import Record
from wavesmith.sim.semantics.table import Array

_KERNARG_GRANULE = 16
_LOCAL_ALIGNMENT = 16
_DESCRIBED = {"image": "an Image", "sampler": "a Sampler"}


class Packed(bytes):
    """In place of a list of arguments: the start of the kernarg segment, as it is."""


def _describe(argument: Any) -> str:
    if isinstance(argument, np.generic | bytes):
        size = len(argument) if isinstance(argument, bytes) else argument.nbytes
        return f"{type(argument).__name__} of {size} bytes"
    return "an array" if isinstance(argument, np.ndarray) else type(argument).__name__


class Arguments:
    """`allocate` takes a buffer's name, its array and the address that its `Pointer` asks for."""

    def __init__(
        self,
        kernel: LoadedKernel,
        arguments: Sequence[Any],
        dynamic_lds: int,
        reachable: Sequence[Pointer],
        allocate: Callable[[str, Array, int], int],
    ) -> None:
        self.kernel = kernel
        self.lds_bytes = kernel.lds_bytes + byte_count("dynamic_lds", dynamic_lds)
        self.data = bytearray(garbage(-(-kernel.kernarg_bytes // _KERNARG_GRANULE) * 4))
        self._allocate = allocate
        self._buffers: dict[tuple[int, int], int] = {}
        self._fill_explicit(arguments)
        if not isinstance(reachable, list | tuple):
            raise kernel.error(f"takes a list of reachable buffers, not {_describe(reachable)}")
        for pointer in reachable:
            self.buffer("a reachable buffer", pointer)

    def store(self, parameter: Parameter, value: bytes | int) -> None:
        if not isinstance(value, bytes):
            value = (value % 256**parameter.size).to_bytes(parameter.size, "little")
        self.data[parameter.offset : parameter.offset + parameter.size] = value

    def _fill_explicit(self, arguments: Sequence[Any]) -> None:
        parameters = self.kernel.explicit_parameters
        if isinstance(arguments, Packed):
            self.data[: len(arguments)] = arguments[: len(self.data)]
            return
        if not isinstance(arguments, list | tuple):
            raise self.kernel.error(f"takes a list of arguments, not {_describe(arguments)}")
        if not self.kernel.has_metadata:  # assembly written by hand may describe no arguments
            data = self._structure("the arguments", tuple(arguments))
            self.data[: len(data)] = data
            return
        if len(arguments) != len(parameters):
            raise self.kernel.error(f"takes {len(parameters)} arguments, not {len(arguments)}")
        for number, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
            name = f"argument {number}" + (f" ('{parameter.name}')" if parameter.name else "")
            self.store(parameter, self._value(name, parameter, argument))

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
                return self.buffer(name, argument)
        else:
            wanted = f"{parameter.size} bytes (a NumPy scalar, bytes or a tuple of fields)"
            wanted = _DESCRIBED.get(parameter.kind, wanted)
            if isinstance(argument, Record):
                argument = np.uint64(self.buffer(name, argument))
            data = argument.tobytes() if isinstance(argument, np.generic) else argument
            if isinstance(argument, tuple):
                data = self._structure(name, argument)
            if isinstance(data, bytes) and len(data) == parameter.size:
                return data
        raise self.kernel.error(f"takes {wanted} as {name}, not {_describe(argument)}")

    def _structure(self, name: str, fields: tuple[Any, ...]) -> bytes:
        """Laid out as in C. An array is a pointer to a buffer, and bytes have no alignment."""
        data, widest = b"", 1
        for number, field in enumerate(fields):
            if isinstance(field, np.ndarray | Pointer):
                field = np.uint64(self.buffer(f"field {number} of {name}", field))
            if not isinstance(field, np.generic | bytes):
                raise self.kernel.error(
                    f"cannot take {_describe(field)} as field {number} of {name}"
                )
            alignment = field.itemsize if isinstance(field, np.generic) else 1
            data += bytes(-len(data) % alignment)
            data += field if isinstance(field, bytes) else field.tobytes()
            widest = max(widest, alignment)
        return data + bytes(-len(data) % widest)

    def buffer(self, name: str, given: Any) -> int:
        """An array that is passed twice has one address."""
        pointer = given if isinstance(given, Pointer) else Pointer(given)
        array, name = pointer.array, pointer.name or name
        if (
            not isinstance(array, np.ndarray)
            or not array.flags.c_contiguous
            or array.dtype.hasobject
        ):
            raise self.kernel.error(f"needs a C-contiguous array of numbers as {name}")
        offset = byte_count(f"the offset into {name}", pointer.offset)
        address = byte_count(f"the address of {name}", pointer.address)
        if offset > array.nbytes:
            raise self.kernel.error(
                f"has a pointer {offset} bytes into {name}, which has {array.nbytes}"
            )
        key = (array.__array_interface__["data"][0], array.nbytes)
        if key not in self._buffers:
            self._buffers[key] = self._allocate(name, np.asarray(array), address)
        if address >= BUFFER_ALIGNMENT and address != self._buffers[key] and array.nbytes:
            raise self.kernel.error(f"cannot have {name} at two addresses")
        return self._buffers[key] + offset | pointer.tag
