"""Texture and surface objects, and the older references. Each is a pointer to descriptors."""

import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.allocations import Allocation, Kind
from wavesmith.hip.stand_in.api.arrays import Channels, TexelArray, blank
from wavesmith.hip.stand_in.api.devices import MOST_TEXELS, PITCH_ALIGNMENT
from wavesmith.hip.stand_in.api.modules import variable
from wavesmith.hip.stand_in.calls import exported
from wavesmith.hip.stand_in.client import require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.queues import Object
from wavesmith.sim.images import Sampler, record
from wavesmith.sim.textures.descriptors import view_of

_ARRAY, _MIPMAPPED, _LINEAR, _PITCHED = range(4)
_RESOURCE = "iP5i3N"  # a `hipResourceDesc`: its type, a pointer, its channels, and sizes
_SETTINGS = "6i16xi20x"  # a `hipTextureDesc`
_REFERENCE = "6i20xi"
_OBJECT_IN_REFERENCE = 72
_ADDRESSING = ("repeat", "clamp_to_edge", "mirrored_repeat", "clamp")


class Settings(NamedTuple):
    mode_x: int = 0
    mode_y: int = 0
    mode_z: int = 0
    is_linear: int = 0
    reads_fractions: int = 0
    is_srgb: int = 0
    is_normalised: int = 0

    def sampler(self) -> Sampler:
        """Only normalised coordinates can repeat."""
        require(set(self[:3]) <= {0, 1, 2, 3})
        modes = [_ADDRESSING[n if self.is_normalised or n & 1 else 1] for n in self[:3]]
        return Sampler(bool(self.is_normalised), modes, "linear" if self.is_linear else "nearest")


@dataclass(eq=False)
class Texture(Object):
    descriptors: Allocation
    resource: bytes
    settings: bytes = b""


def _make(hip: Device, resource: bytes, settings: Settings) -> Texture:
    type, pointer, *bits, width, height, pitch = struct.unpack(_RESOURCE, resource)
    require(type in (_ARRAY, _LINEAR, _PITCHED), Status.NOT_SUPPORTED)
    channels, shape = Channels(*bits), tuple[int, ...]((height, width))
    if type == _ARRAY:
        array = hip.find(TexelArray, pointer, Status.INVALID_VALUE)
        channels, kind, shape, pointer = array.channels, array.kind, array.shape, array.texels.base
    elif type == _LINEAR:
        kind, shape = "buffer", (min(width, 2**32 - 1) // channels.dtype.itemsize,)
    else:
        kind = "2d"
        require(max(shape) <= MOST_TEXELS and pitch >= width * channels.dtype.itemsize)
        require(not pitch % PITCH_ALIGNMENT)
    require(hip.memory.holding(pointer) and not pointer % PITCH_ALIGNMENT)
    is_scaled = bool(settings.reads_fractions) and channels.dtype.base.kind != "f"
    require(not is_scaled or channels.x < 32)
    is_srgb = settings.is_srgb and is_scaled and channels == (8, 8, 8, 8, 1)
    order = "sRGBA" if is_srgb else ""
    image = blank(kind, normalised=is_scaled, order=order, sampler=settings.sampler())
    view = channels.view(hip, image, shape, pointer)
    view = replace(view, pitch=pitch // view.format.size) if type == _PITCHED else view
    words = record(image, view).view(np.uint8)
    if type == _PITCHED:  # not every descriptor can state a pitch
        stated = view_of(view.bits(), hip.target)
        require(stated and stated.layout[1, 0] == pitch, Status.NOT_SUPPORTED)
    descriptors = hip.memory.allocate(Kind.PINNED, len(words))
    descriptors.data[:] = words
    return hip.remember(Texture(descriptors, resource, handle=descriptors.base))


def _read(hip: Device, address: int, layout: str) -> bytes:
    return hip.client.read(address, struct.calcsize(layout))


@exported("hipCreateTextureObject")
def _create_texture(hip: Device, out: int, resource: int, settings: int, view: int) -> None:
    require(out)
    require(not view, Status.NOT_SUPPORTED)
    given = _read(hip, settings, _SETTINGS)
    made = _make(hip, _read(hip, resource, _RESOURCE), Settings(*struct.unpack(_SETTINGS, given)))
    made.settings = given
    hip.client.put(out, "P", made.handle)


@exported("hipCreateSurfaceObject _Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc")
def _create_surface(hip: Device, out: int, resource: int) -> None:
    require(out and hip.client.get(resource, "i") == (_ARRAY,))
    hip.client.put(out, "P", _make(hip, _read(hip, resource, _RESOURCE), Settings()).handle)


@exported(
    "hipDestroyTextureObject hipTexObjectDestroy hipDestroySurfaceObject "
    "_Z23hipDestroySurfaceObjectP13__hip_surface"
)
def _destroy(hip: Device, handle: int) -> None:
    if handle:
        hip.synchronise()
        hip.memory.free(hip.find(Texture, handle, Status.INVALID_VALUE).descriptors)
        del hip.objects[handle]


@exported("hipGetTextureObjectResourceDesc")
def _resource_of(hip: Device, out: int, texture: Texture) -> None:
    hip.client.write(out, texture.resource)


@exported("hipGetTextureObjectTextureDesc")
def _settings_of(hip: Device, out: int, texture: Texture) -> None:
    hip.client.write(out, texture.settings)


def _point(hip: Device, reference: int, handle: int) -> None:
    """Both the host's copy of the reference and the device's."""
    address = variable(hip, reference)[0] + _OBJECT_IN_REFERENCE
    found = hip.memory.holding(address)
    assert found
    hip.synchronise()
    window = found.data[address - found.base :][:8].view(np.uint64)
    if int(window[0]) in hip.objects:
        _destroy(hip, int(window[0]))
    window[0] = handle
    hip.client.put(reference + _OBJECT_IN_REFERENCE, "P", handle)


def _bind(hip: Device, offset: int, reference: int, *resource: int) -> None:
    is_normalised, reads_fractions, is_linear, x, y, z, is_srgb = hip.client.get(
        reference, _REFERENCE
    )
    settings = Settings(x, y, z, is_linear, reads_fractions, is_srgb, is_normalised)
    _point(hip, reference, _make(hip, struct.pack(_RESOURCE, *resource), settings).handle)
    if offset:
        hip.client.put(offset, "N", 0)


@exported("hipBindTexture")
def _bind_linear(
    hip: Device, offset: int, reference: int, pointer: int, channels: int, size: int
) -> None:
    _bind(hip, offset, reference, _LINEAR, pointer, *hip.client.get(channels, "5i"), size, 0, 0)


@exported("hipBindTexture2D")
def _bind_pitched(
    hip: Device,
    offset: int,
    reference: int,
    pointer: int,
    channels: int,
    width: int,
    height: int,
    pitch: int,
) -> None:
    bits = hip.client.get(channels, "5i")
    _bind(hip, offset, reference, _PITCHED, pointer, *bits, width, height, pitch)


@exported("hipBindTextureToArray")
def _bind_array(hip: Device, reference: int, array: TexelArray) -> None:
    _bind(hip, 0, reference, _ARRAY, array.handle, *array.channels, 0, 0, 0)


@exported("hipUnbindTexture")
def _unbind(hip: Device, reference: int) -> None:
    _point(hip, reference, 0)
