"""Copying and filling memory. As in HIP, the pointers decide the direction."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.allocations import DEVICE_BYTES, Allocation, Kind
from wavesmith.hip.stand_in.api.arrays import TexelArray
from wavesmith.hip.stand_in.api.modules import variable
from wavesmith.hip.stand_in.calls import Extent, Int, Ordinal, Pitched, Unsigned, exported
from wavesmith.hip.stand_in.client import require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.queues import Stream
from wavesmith.sim.semantics.table import Array
from wavesmith.target.timings import timings_of

_DIRECTIONS = (*range(5), 1024)
_ANY_DIRECTION = Int(4)
_BUS_BYTES = 32  # a cycle, to or from the host


class Rows(NamedTuple):
    """One side of a copy. It is in `allocation`, or else in the program's own memory."""

    allocation: Allocation | None
    starts: list[int]
    is_pageable: bool

    def read(self, hip: Device, start: int, size: int) -> tuple[Array, Array | bool]:
        """The bytes, and whether each has been written."""
        if found := self.allocation:
            span = slice(start - found.base, start - found.base + size)
            return found.data[span], found.written.bytes[span] if found.written else True
        hip.client.read_into(start, data := np.empty(size, np.uint8))
        return data, True

    def write(self, hip: Device, start: int, data: Array, written: Array | bool) -> None:
        if found := self.allocation:
            span = slice(start - found.base, start - found.base + len(data))
            found.data[span] = data
            if found.written:
                found.written.bytes[span] = written
        else:
            hip.client.write(start, data)


def rows_of(hip: Device, side: Pitched, extent: Extent) -> Rows:
    require(side.address)
    require(side.pitch >= extent.width, Status.INVALID_PITCH_VALUE)
    layer = side.pitch * side.height
    end = (
        side.address + (extent.depth - 1) * layer + (extent.height - 1) * side.pitch + extent.width
    )
    found = hip.memory.holding(side.address)
    require(end <= found.base + found.size if found else not hip.memory.is_on_device(side.address))
    require(max(end - side.address, math.prod(extent)) <= DEVICE_BYTES)
    is_own = found is None or found.kind == Kind.REGISTERED
    layers = [side.address + z * layer for z in range(extent.depth)]
    starts = [first + y * side.pitch for first in layers for y in range(extent.height)]
    return Rows(None if is_own else found, starts, found is None)


def flat(address: int, size: int) -> Pitched:
    return Pitched(address, size, size, 1)


def copying(
    hip: Device, to: Pitched, source: Pitched, extent: Extent
) -> tuple[Callable[[], None], bool]:
    """The work, and whether it involves memory that is not pinned."""
    if 0 in extent:
        return lambda: None, False
    into, out_of = rows_of(hip, to, extent), rows_of(hip, source, extent)
    stays = all(map(hip.memory.is_on_device, (to.address, source.address)))
    rate = timings_of(hip.target).dram_rate // 2 if stays else _BUS_BYTES
    place = hip.client.place() if hip.options.memcheck and not stays else None

    def copy() -> None:
        any_written = False
        for start, origin in zip(into.starts, out_of.starts, strict=True):
            data, written = out_of.read(hip, origin, extent.width)
            into.write(hip, start, data, written)
            any_written = any_written or bool(np.any(written))
        hip.clock += len(into.starts) * extent.width // rate
        if place and out_of.allocation and not any_written:
            name = out_of.allocation.name
            hip.log.say(
                f"{place}: uninitialised read: nothing has written what this copies from {name}"
            )

    return copy, into.is_pageable or out_of.is_pageable


def _copy(
    hip: Device, to: Pitched, source: Pitched, extent: Extent, kind: int, stream: Stream
) -> None:
    """The program may reuse pageable memory as soon as the call returns."""
    require(kind in _DIRECTIONS, Status.INVALID_MEMCPY_DIRECTION)
    work, is_pageable = copying(hip, to, source, extent)
    hip.enqueue(stream, work)
    if is_pageable and not stream.is_captured:
        hip.synchronise(stream)


@exported("hipMemcpyAsync hipMemcpy/4")
def _copy_1d(hip: Device, to: int, source: int, size: int, kind: Int, stream: Stream) -> None:
    _copy(hip, flat(to, size), flat(source, size), Extent(size, 1, 1), kind, stream)


@exported("hipMemcpyWithStream")
def _copy_and_wait(hip: Device, to: int, source: int, size: int, kind: Int, stream: Stream) -> None:
    _copy_1d(hip, to, source, size, kind, stream)
    hip.synchronise(stream)


@exported(" ".join(f"hipMemcpy{way}Async hipMemcpy{way}/3" for way in ("HtoD", "DtoH", "DtoD")))
def _copy_one_way(hip: Device, to: int, source: int, size: int, stream: Stream) -> None:
    _copy_1d(hip, to, source, size, _ANY_DIRECTION, stream)


@exported("hipMemcpyPeerAsync hipMemcpyPeer/5")
def _copy_peer(
    hip: Device, to: int, device: Ordinal, source: int, peer: Ordinal, size: int, stream: Stream
) -> None:
    _copy_one_way(hip, to, source, size, stream)


def _within_symbol(hip: Device, symbol: int, offset: int, size: int) -> int:
    address, whole = variable(hip, symbol)
    require(offset + size <= whole)
    return address + offset


@exported("hipMemcpyToSymbolAsync hipMemcpyToSymbol/5")
def _copy_to_symbol(
    hip: Device, symbol: int, source: int, size: int, offset: int, kind: Int, stream: Stream
) -> None:
    _copy_1d(hip, _within_symbol(hip, symbol, offset, size), source, size, kind, stream)


@exported("hipMemcpyFromSymbolAsync hipMemcpyFromSymbol/5")
def _copy_from_symbol(
    hip: Device, to: int, symbol: int, size: int, offset: int, kind: Int, stream: Stream
) -> None:
    _copy_1d(hip, to, _within_symbol(hip, symbol, offset, size), size, kind, stream)


@exported("hipMemcpy2DAsync hipMemcpy2D/7")
def _copy_2d(
    hip: Device,
    to: int,
    to_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    kind: Int,
    stream: Stream,
) -> None:
    sides = Pitched(to, to_pitch, width, height), Pitched(source, source_pitch, width, height)
    _copy(hip, *sides, Extent(width, height, 1), kind, stream)


def sides_3d(hip: Device, parameters: int) -> tuple[Pitched, Pitched, Extent, int]:
    """From a `hipMemcpy3DParms`. If it has an array, the width counts that one's texels."""
    words, sides = hip.client.get(parameters, "19Qi"), []
    arrays = {n: hip.find(TexelArray, n, Status.INVALID_VALUE) for n in (words[0], words[8]) if n}
    unit, *others = {each.view.format.size for each in arrays.values()} or {1}
    extent = Extent(words[16] * unit, *words[17:19])
    for array, x, y, z, address, pitch, width, height in (words[8:16], words[:8]):
        require(bool(address) != bool(array) and not others)
        start = Pitched(address + (z * height + y) * pitch + x, pitch, width, height)
        sides.append(arrays[array].side(x * unit, y, z, extent) if array else start)
    return sides[0], sides[1], extent, words[19]


@exported("hipMemcpy3DAsync hipMemcpy3D/1")
def _copy_3d(hip: Device, parameters: int, stream: Stream) -> None:
    _copy(hip, *sides_3d(hip, parameters), stream)


@exported("hipMemcpy2DToArrayAsync hipMemcpy2DToArray/8")
def _copy_to_array(
    hip: Device,
    to: TexelArray,
    x: int,
    y: int,
    source: int,
    pitch: int,
    width: int,
    height: int,
    kind: Int,
    stream: Stream,
) -> None:
    extent, rows = Extent(width, height, 1), Pitched(source, pitch, width, height)
    _copy(hip, to.side(x, y, 0, extent), rows, extent, kind, stream)


@exported("hipMemcpy2DFromArrayAsync hipMemcpy2DFromArray/8")
def _copy_from_array(
    hip: Device,
    to: int,
    pitch: int,
    source: TexelArray,
    x: int,
    y: int,
    width: int,
    height: int,
    kind: Int,
    stream: Stream,
) -> None:
    extent, rows = Extent(width, height, 1), Pitched(to, pitch, width, height)
    _copy(hip, rows, source.side(x, y, 0, extent), extent, kind, stream)


def _runs(array: TexelArray, x: int, y: int, size: int) -> Iterator[tuple[Pitched, int, Extent]]:
    """So many bytes from there on, as if rows had no padding: each with how many came before."""
    first = y * array.row_bytes + x
    require(first + size <= array.row_bytes * array.view.height)
    done = 0
    while done < size:
        y, x = divmod(first + done, array.row_bytes)
        extent = Extent(min(size - done, array.row_bytes - x), 1, 1)
        yield array.side(x, y, 0, extent), done, extent
        done += extent.width


@exported("hipMemcpyToArray/6")
def _copy_bytes_to_array(
    hip: Device, to: TexelArray, x: int, y: int, source: int, size: int, kind: Int, stream: Stream
) -> None:
    for side, done, extent in _runs(to, x, y, size):
        _copy(hip, side, flat(source + done, size), extent, kind, stream)


@exported("hipMemcpyFromArray/6")
def _copy_bytes_from_array(
    hip: Device, to: int, source: TexelArray, x: int, y: int, size: int, kind: Int, stream: Stream
) -> None:
    for side, done, extent in _runs(source, x, y, size):
        _copy(hip, flat(to + done, size), side, extent, kind, stream)


def filling(hip: Device, to: Pitched, extent: Extent, value: int, unit: int) -> Callable[[], None]:
    """With the low `unit` bytes of the value."""
    if 0 in extent:
        return lambda: None
    rows, pattern = rows_of(hip, to, extent), np.array([value % 256**unit], f"u{unit}")
    require(not rows.is_pageable)

    def fill() -> None:
        row = pattern.repeat(extent.width // unit).view(np.uint8)
        for start in rows.starts:
            rows.write(hip, start, row, True)
        hip.clock += len(rows.starts) * extent.width // timings_of(hip.target).dram_rate

    return fill


def _export_fill(names: str, unit: int) -> None:
    @exported(" ".join(f"{name}Async {name}/3" for name in names.split()))
    def fill(hip: Device, to: int, value: Unsigned, count: int, stream: Stream) -> None:
        size = count * unit
        hip.enqueue(stream, filling(hip, flat(to, size), Extent(size, 1, 1), value, unit))


_export_fill("hipMemset hipMemsetD8", 1)
_export_fill("hipMemsetD16", 2)
_export_fill("hipMemsetD32", 4)


@exported("hipMemset3DAsync hipMemset3D/3")
def _fill_3d(hip: Device, to: Pitched, value: Int, extent: Extent, stream: Stream) -> None:
    require(to.pitch >= extent.width)
    hip.enqueue(stream, filling(hip, to, extent, value, 1))


@exported("hipMemset2DAsync hipMemset2D/5")
def _fill_2d(
    hip: Device, to: int, pitch: int, value: Int, width: int, height: int, stream: Stream
) -> None:
    _fill_3d(hip, Pitched(to, pitch, width, height), value, Extent(width, height, 1), stream)
