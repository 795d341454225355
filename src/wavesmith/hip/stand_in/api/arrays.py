"""Arrays: images that a program reaches only through copies, textures and surfaces."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.allocations import Allocation, Kind
from wavesmith.hip.stand_in.api.devices import MOST_LAYERS, MOST_TEXELS
from wavesmith.hip.stand_in.calls import Extent, Int, Pitched, Unsigned, exported
from wavesmith.hip.stand_in.client import require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.queues import Object
from wavesmith.sim.images import Image, describe
from wavesmith.sim.textures.descriptors import View
from wavesmith.target.features import Feature

_LAYERED, _CUBE = 1, 4
_HEADER_BYTES = 64  # HIP 5 shows a program what its handle points at


class Channels(NamedTuple):
    """A `hipChannelFormatDesc`: the bits of each channel, and whether signed, unsigned or float."""

    x: int
    y: int
    z: int
    w: int
    number: int

    @property
    def dtype(self) -> np.dtype[Any]:
        count = sum(map(bool, self[:4]))
        require(count in (1, 2, 4) and set(self[:count]) == {self.x} and self.number in range(3))
        require(self.x in (16, 32) or (self.x == 8 and self.number < 2))
        return np.dtype((f"{'iuf'[self.number]}{self.x // 8}", (count,)))

    def view(self, hip: Device, image: Image, shape: tuple[int, ...], base: int) -> View:
        require(hip.target.has(Feature.IMAGES), Status.NOT_SUPPORTED)
        require(all(shape))
        return describe(image, shape + self.dtype.shape, self.dtype.base, hip.target, base)


def blank(kind: str, **settings: Any) -> Image:
    """Its texels are on the device."""
    return Image(np.empty(0), kind, **settings)


@dataclass(eq=False)
class TexelArray(Object):
    channels: Channels
    kind: str
    shape: tuple[int, ...]
    view: View
    texels: Allocation
    header: Allocation

    @property
    def row_bytes(self) -> int:
        return self.view.width * self.view.format.size

    def side(self, x: int, y: int, z: int, extent: Extent) -> Pitched:
        """For a copy, which must stay within it. Along x, both count bytes."""
        view, pitch = self.view, int(self.view.layout[1, 0])
        sizes = (self.row_bytes, view.height, view.depth)
        require(all(a + b <= size for a, b, size in zip((x, y, z), extent, sizes, strict=True)))
        start = self.texels.base + (z * view.height + y) * pitch + x
        return Pitched(start, pitch, self.row_bytes, view.height)


@exported("hipCreateChannelDesc", is_plain=True)
def _channels(hip: Device, out: int, x: Int, y: Int, z: Int, w: Int, number: Int) -> int:
    hip.client.put(out, "5i", x, y, z, w, number)
    return out


@exported("hipMalloc3DArray")
def _malloc_3d(hip: Device, out: int, description: int, extent: Extent, flags: Unsigned) -> None:
    channels, is_layered = Channels(*hip.client.get(description, "5i")), bool(flags & _LAYERED)
    require(not flags & _CUBE, Status.NOT_SUPPORTED)
    require(
        out and extent.width and (extent.depth if is_layered else extent.height or not extent.depth)
    )
    require(max(extent) <= MOST_TEXELS and extent.depth <= MOST_LAYERS)
    shape = tuple(filter(None, reversed(extent)))
    kind = f"{len(shape) - is_layered}d{'array' * is_layered}"
    view = channels.view(hip, blank(kind), shape, 0)
    texels = hip.allocate(Kind.DEVICE, view.size)
    header = hip.memory.allocate(Kind.PINNED, _HEADER_BYTES)
    struct.pack_into("P5i4I", header.data.data, 0, texels.base, *channels, 0, *extent)
    made = TexelArray(channels, kind, shape, view, texels, header, handle=header.base)
    hip.client.put(out, "P", hip.remember(made).handle)


@exported("hipMallocArray")
def _malloc(
    hip: Device, out: int, description: int, width: int, height: int, flags: Unsigned
) -> None:
    _malloc_3d(hip, out, description, Extent(width, height, 0), flags)


@exported("hipFreeArray hipArrayDestroy")
def _free(hip: Device, array: TexelArray) -> None:
    hip.synchronise()
    del hip.objects[array.handle]
    hip.memory.free(array.texels, hip.client.place())
    hip.memory.free(array.header)


@exported("hipGetChannelDesc")
def _array_channels(hip: Device, out: int, array: TexelArray) -> None:
    hip.client.put(out, "5i", *array.channels)
