"""The host memory that a launch may reach: tensors' storage, and arrays.

A kernel that never turns an integer into a pointer, nor a pointer into an integer, cannot tell
where its buffers lie. They are set far apart, so that no overrun lands in a neighbour. Any other
kernel has them at the host's own addresses, and is also given each live tensor or array that an
argument or a buffer holds the address of, as a conservative garbage collector would find them.
"""

import gc
import sys
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from wavesmith.errors import Error
from wavesmith.sim.grid import BUFFER_ALIGNMENT, Pointer

_LEAST_ADDRESS, _ADDRESS_LIMIT = 1 << 22, 1 << 48  # of any heap


class Extent(NamedTuple):
    """The bytes that may be reached through a pointer, which is `address`."""

    start: int
    stop: int
    address: int
    name: str
    dtype: np.dtype[Any]
    writeable: bool
    owner: Any


def extent_of(owner: Any, name: str) -> Extent:
    """An array reaches from its first element to its last. A tensor reaches all its storage."""
    if isinstance(owner, np.ndarray):
        address = owner.ctypes.data
        start, stop = byte_bounds(owner) if owner.size else (address, address)
        return Extent(start, stop, address, name, owner.dtype, owner.flags.writeable, owner)
    storage = owner.untyped_storage()
    if storage.device.type != "cpu":
        raise Error(f"{name} is on the device '{storage.device}', and not in the host's memory")
    start, kind = storage.data_ptr(), str(owner.dtype).removeprefix("torch.")
    dtype = np.dtype(getattr(ml_dtypes, kind, None) or getattr(np, kind, np.uint8))
    address = owner.data_ptr() or start  # an empty view has none
    return Extent(start, start + storage.nbytes(), address, name, dtype, True, owner)


class Buffers:
    """Extents that overlap make one buffer."""

    def __init__(self, extents: Iterable[Extent], pinned: bool) -> None:
        self._pointers: dict[tuple[int, int], Pointer] = {}
        self.all: list[Pointer] = []
        for run in _overlapping(extents):
            start = run[0].start
            name = " and ".join(dict.fromkeys(each.name for each in run))
            address = start if pinned else start % BUFFER_ALIGNMENT
            whole = Pointer(_array(run), 0, name, address)
            self.all.append(whole)
            for each in run:
                self._pointers[each.address, each.stop] = replace(
                    whole, offset=each.address - start
                )

    def pointer(self, extent: Extent) -> Pointer:
        return self._pointers[extent.address, extent.stop]

    def holding(self, address: int) -> Pointer | None:
        """Of pinned buffers."""
        inside = (each for each in self.all if 0 <= address - each.address < each.array.nbytes)
        return next(inside, None)


def _overlapping(extents: Iterable[Extent]) -> list[list[Extent]]:
    runs: list[list[Extent]] = []
    stop = 0
    for extent in sorted(extents, key=lambda each: (each.start, -each.stop)):
        if extent.start >= stop:
            runs.append([])
        runs[-1].append(extent)
        stop = max(stop, extent.stop)
    return runs


def _array(run: list[Extent]) -> NDArray[Any]:
    start, dtype = run[0].start, run[0].dtype
    size = max(each.stop for each in run) - start
    if not size:
        return np.empty(0, dtype)
    read_only = not any(each.writeable for each in run)
    layout = {"version": 3, "data": (start, read_only), "shape": (size,), "typestr": "u1"}
    data = np.asarray(SimpleNamespace(__array_interface__=layout, owners=run))
    return data if size % dtype.itemsize else data.view(dtype)


def reachable_from(roots: list[Extent], integers: list[int]) -> list[Extent]:
    """The live tensors and arrays that these point into, directly or through others."""
    found: list[Extent] = []
    unreached: list[Extent] | None = None
    words = np.array([each for each in integers if _LEAST_ADDRESS <= each < _ADDRESS_LIMIT], "i8")
    reached = roots
    while len(words := np.unique(np.concatenate([words, *map(_addresses_in, reached)]))):
        if unreached is None:
            unreached = [each for each in _live_extents() if not _is_within(each, roots)]
        bounds = np.array([each[:2] for each in unreached], "i8").reshape(-1, 2)
        hit = np.diff(np.searchsorted(words, bounds)).ravel().tolist()
        reached = [each for each, count in zip(unreached, hit, strict=True) if count]
        unreached = [each for each, count in zip(unreached, hit, strict=True) if not count]
        found += reached
        words = words[:0]
    return found


def _is_within(extent: Extent, others: list[Extent]) -> bool:
    return any(each.start <= extent.start and extent.stop <= each.stop for each in others)


def _addresses_in(extent: Extent) -> NDArray[np.int64]:
    data = _array([extent]).view(np.uint8)[-extent.start % 8 :]
    words = data[: len(data) & -8].view(np.int64)
    return words[(words >= _LEAST_ADDRESS) & (words < _ADDRESS_LIMIT)]


def _live_extents() -> Iterator[Extent]:
    """The collector tracks tensors, but knows of an array only as something that others hold."""
    torch = sys.modules.get("torch")
    tensors = (torch.Tensor, torch.nn.Parameter) if torch else ()
    holders = gc.get_objects()
    held = gc.get_referents(*holders)
    # Running frames show the collector nothing, and it drops tuples and dicts of mere arrays.
    frames = traceback.walk_stack(sys._getframe(1))  # with this one, `held` would hold itself
    held += [value for frame, _ in frames for value in frame.f_locals.values()]
    # What many hold is in the list as often, so each kind is gathered by identity.
    dropped = {id(x): x for x in held if type(x) in (tuple, dict) and not gc.is_tracked(x)}
    held += gc.get_referents(*dropped.values())
    arrays = {id(x): x for x in held if type(x) is np.ndarray and not x.dtype.hasobject}.values()
    for owner in [*arrays, *[each for each in holders if type(each) in tensors]]:
        try:
            extent = extent_of(owner, "")
        except (Error, RuntimeError):  # a tensor with no memory of its own
            continue
        yield extent._replace(name=f"the buffer at {extent.start:#x}")
