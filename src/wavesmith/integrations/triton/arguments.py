"""From the arguments of a Triton kernel to those of its code object."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray
from triton._utils import type_canonicalisation_dict
from triton.runtime.jit import TensorWrapper

from wavesmith.errors import Error
from wavesmith.integrations.triton.buffers import Buffers, Extent, extent_of, reachable_from
from wavesmith.sim.grid import Pointer
from wavesmith.sim.semantics.tensors import GROUP_DWORDS, describe_tile

_FLOATS: dict[str, Any] = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "f32": np.float32,
    "fp64": np.float64,
}
_TILE_TAG = 1 << 63  # above the address, in a descriptor
_INTEGER = re.compile(r"[iu](\d+)")


@dataclass(frozen=True)
class _ElementType:
    """Triton tells types apart by their hash, and NumPy gives one hash to several 8-bit floats."""

    name: str
    itemsize: int
    is_floating_point: bool

    def __str__(self) -> str:
        return self.name


class _Address(NamedTuple):
    """A pointer that was given as a number."""

    address: int
    name: str


class _Tile(NamedTuple):
    """A descriptor for the tensor data mover, whose address is still to be filled in."""

    base: Any
    fields: bytes


class DeviceArray:
    """A NumPy array with the methods that Triton calls on a tensor.

    A launch wraps arrays itself. This is for making a `TensorDescriptor`.
    """

    def __init__(self, array: NDArray[Any]) -> None:
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            raise Error(f"an array's strides must be whole elements forward, not {array.strides}")
        name = str(array.dtype)
        if name not in type_canonicalisation_dict:
            raise Error(f"Triton has no type for an array of {name}")
        self.array = array
        self.dtype = _ElementType(name, array.itemsize, "float" in name)

    def __getattr__(self, name: str) -> Any:
        """A grid or a heuristic may take it for the array that was passed."""
        return getattr(object.__getattribute__(self, "array"), name)

    def __len__(self) -> int:
        return len(self.array)

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def ptr_range(self) -> int:
        start, stop = byte_bounds(self.array)
        return stop - start

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(stride // self.array.itemsize for stride in self.array.strides)
        return strides if axis is None else strides[axis]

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


def for_emulator(
    signature: dict[Any, Any], values: Sequence[Any], pinned: bool, metadata: Any
) -> tuple[list[Any], list[Pointer]]:
    """The arguments, and all the buffers. `pinned` puts those at the host's own addresses.

    `values` has an entry for each parameter, or for each that is not a compile-time constant.
    """
    passed = {name: kind for name, kind in signature.items() if kind != "constexpr"}
    given = signature if len(values) == len(signature) else passed
    if len(values) != len(given):
        names = ", ".join(map(str, passed))
        raise Error(f"the kernel takes {len(passed)} arguments ({names}), not {len(values)}")
    movers = getattr(metadata, "tensordesc_meta", None) or []
    tiles = iter([mover and mover | {"waves": metadata.num_warps} for mover in movers])
    parts = [
        part
        for number, ((name, kind), value) in enumerate(zip(given.items(), values, strict=True))
        for part in _parts(f"argument {number} ('{name}')", kind, for_triton(value), tiles)
    ]
    pointers = [part.base if isinstance(part, _Tile) else part for part in parts]
    extents = [part for part in pointers if isinstance(part, Extent)]
    addresses = [part.address for part in pointers if isinstance(part, _Address)]
    pinned = pinned or bool(addresses)
    if pinned:
        wide = [int.from_bytes(part, "little") for part in parts if isinstance(part, bytes)]
        extents += reachable_from(extents, [*addresses, *wide])
    buffers = Buffers(extents, pinned)
    return [_placed(part, buffers) for part in parts], buffers.all


def _placed(part: Any, buffers: Buffers) -> Any:
    if isinstance(part, _Tile):
        base = _placed(part.base, buffers)
        return part.fields[:8], replace(base, tag=_TILE_TAG), part.fields[16:]
    if isinstance(part, _Address):
        whole = buffers.holding(part.address)
        if whole is None:
            raise Error(f"{part.name} is {part.address:#x}, where there is no tensor or array")
        return replace(whole, offset=part.address - whole.address)
    return buffers.pointer(part) if isinstance(part, Extent) else part


def _parts(name: str, kind: Any, value: Any, tiles: Iterator[Any]) -> Iterator[Any]:
    if isinstance(kind, tuple):
        if not isinstance(value, tuple) or len(value) != len(kind):
            raise Error(f"{name} must be a tuple of {len(kind)}")
        for member_kind, member in zip(kind, value, strict=True):
            yield from _parts(name, member_kind, member, tiles)
    elif kind.startswith("tensordesc") and hasattr(value, "block_shape"):
        base, strides = _single(name, "*", value.base), list(map(np.int64, value.strides))
        if tile := next(tiles, None):
            yield _Tile(base, _tile_fields(tile, value))
        else:  # with no hardware for descriptors, Triton passes the shape and the strides twice
            yield from [base, *map(np.int64, value.shape), *strides]
            yield np.uint8(value.padding == "nan")
            if hasattr(value, "round_f32_to_tf32"):  # from Triton 3.7
                yield np.uint8(value.round_f32_to_tf32)
        yield from [*map(np.int32, value.shape), *strides]
    elif kind != "constexpr":
        yield _single(name, kind, value)


def _tile_fields(tile: dict[str, Any], value: Any) -> bytes:
    """For one wave's share of the block. Waves halve it, in the outermost dimensions first."""
    size, waves, sides = tile["elem_bits"] // 8, tile["waves"], []
    for side in tile["block_size"]:
        sharers = min(waves, 1 << side.bit_length() - 1)
        sides.append(-(-side // sharers))
        waves //= sharers
    interval, gap = (tile.get("interval_padding_pairs") or [(0, 0)])[0]
    shape, strides = list(value.shape)[::-1], list(value.strides)[-2::-1]
    fields = describe_tile(
        size, shape, sides[::-1], strides, (interval * size // 4, gap * size // 4)
    )
    return fields.to_bytes(4 * sum(GROUP_DWORDS[: 2 if len(sides) <= 2 else 4]), "little")


def _single(name: str, kind: str, value: Any) -> Any:
    integer = _INTEGER.fullmatch(kind)
    if kind.startswith("*"):
        if isinstance(value, TensorWrapper):
            return _single(name, kind, value.base)
        if isinstance(value, DeviceArray):
            return extent_of(value.array, name)
        if hasattr(value, "untyped_storage"):
            return extent_of(value, name)
        address = value.data_ptr() if hasattr(value, "data_ptr") else value
        if isinstance(address, int | None):
            return _Address(address, name) if address else None
    if kind in _FLOATS and isinstance(value, int | float):
        return _FLOATS[kind](value)
    if integer and isinstance(value, int):
        bits = int(integer[1])
        if -(1 << bits - 1) <= value < 1 << bits:
            return (value % (1 << bits)).to_bytes(-(-bits // 8), "little")
    found = "an array" if hasattr(value, "data_ptr") else repr(value)
    raise Error(f"{name} has type {kind}, and cannot be {found}")
