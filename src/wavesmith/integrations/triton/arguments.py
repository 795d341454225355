"""From the arguments of a Triton kernel to those of its code object."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from triton._utils import type_canonicalisation_dict

from wavesmith.errors import Error

_FLOATS: dict[str, Any] = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "f32": np.float32,
    "fp64": np.float64,
}
_INTEGER = re.compile(r"[iu](\d+)")


@dataclass(frozen=True)
class _ElementType:
    """Triton tells types apart by their hash, and NumPy gives one hash to several 8-bit floats."""

    name: str
    itemsize: int
    is_floating_point: bool

    def __str__(self) -> str:
        return self.name


class DeviceArray:
    """A NumPy array with the methods that Triton calls on a tensor.

    `launch` wraps arrays itself. This is for making a `TensorDescriptor`.
    """

    def __init__(self, array: NDArray[Any]) -> None:
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            raise Error(f"an array's strides must be whole elements forward, not {array.strides}")
        name = str(array.dtype)
        if name not in type_canonicalisation_dict:
            raise Error(f"Triton has no type for an array of {name}")
        self.array = array
        self.dtype = _ElementType(name, array.itemsize, "float" in name)
        self.shape = array.shape

    def memory(self) -> NDArray[Any]:
        """All from the first element to the last, which is what a pointer and strides reach."""
        last = sum((size - 1) * step for size, step in zip(self.shape, self.stride(), strict=True))
        length = last + 1 if self.array.size else 0
        size = self.array.itemsize
        return as_strided(self.array.view(f"V{size}"), (length,), (size,))

    def data_ptr(self) -> int:
        """Triton looks only at its alignment, and the emulator aligns every buffer."""
        return 0

    def ptr_range(self) -> int:
        return self.memory().nbytes

    def stride(self) -> tuple[int, ...]:
        return tuple(stride // self.array.itemsize for stride in self.array.strides)

    def zero_(self) -> None:
        self.array[...] = 0

    def clone(self) -> "DeviceArray":
        return DeviceArray(self.array.copy())

    def copy_(self, other: "DeviceArray") -> None:
        self.array[...] = other.array


def for_triton(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return DeviceArray(value)
    if isinstance(value, tuple):
        members = [for_triton(member) for member in value]
        return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
    return value.item() if isinstance(value, np.generic) else value


def for_emulator(signature: dict[Any, Any], values: Sequence[Any]) -> list[Any]:
    """`values` has an entry for each parameter, or for each that is not a compile-time constant."""
    passed = {name: kind for name, kind in signature.items() if kind != "constexpr"}
    given = signature if len(values) == len(signature) else passed
    if len(values) != len(given):
        names = ", ".join(map(str, passed))
        raise Error(f"the kernel takes {len(passed)} arguments ({names}), not {len(values)}")
    pairs = zip(given.items(), values, strict=True)
    return [part for (name, kind), value in pairs for part in _parts(name, kind, value)]


def _parts(name: str, kind: Any, value: Any) -> Iterator[Any]:
    if isinstance(kind, tuple):
        if not isinstance(value, tuple) or len(value) != len(kind):
            raise Error(f"argument '{name}' must be a tuple of {len(kind)}")
        for member_kind, member in zip(kind, value, strict=True):
            yield from _parts(name, member_kind, member)
    elif kind.startswith("tensordesc") and hasattr(value, "block_shape"):
        # With no hardware for descriptors, Triton passes the shape and the strides twice.
        strides = list(map(np.int64, value.strides))
        yield from [value.base.memory(), *map(np.int64, value.shape), *strides]
        yield from map(np.uint8, (value.padding == "nan", value.round_f32_to_tf32))
        yield from [*map(np.int32, value.shape), *strides]
    elif kind != "constexpr":
        yield _single(name, kind, value)


def _single(name: str, kind: str, value: Any) -> Any:
    integer = _INTEGER.fullmatch(kind)
    if kind.startswith("*") and (value is None or isinstance(value, DeviceArray)):
        return value and value.memory()
    if kind in _FLOATS and isinstance(value, int | float):
        return _FLOATS[kind](value)
    if integer and isinstance(value, int):
        bits = int(integer[1])
        if -(1 << bits - 1) <= value < 1 << bits:
            return (value % (1 << bits)).to_bytes(-(-bits // 8), "little")
    found = "an array" if isinstance(value, DeviceArray) else repr(value)
    raise Error(f"argument '{name}' has type {kind}, and cannot be {found}")
