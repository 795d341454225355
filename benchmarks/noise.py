"""Memory with no bounds, and descriptors with no invalid bits, to run code on any inputs."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

from wavesmith.sim.emulator import texture_unit
from wavesmith.sim.emulator.memory import SLOT_BITS, Piece, Region, element_type, narrowed
from wavesmith.sim.semantics.table import Array
from wavesmith.sim.shaders import DriverMemory
from wavesmith.sim.textures import descriptors, formats
from wavesmith.target.images import DIMENSIONS, Dimension
from wavesmith.target.processors import Target

_WRAP = 2**64


def _noise(addresses: Array) -> Array:
    """Each dword is a moderate float, and so is each of its halves."""
    state = (addresses >> np.uint64(2)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ state >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)
    dwords = state & np.uint64(0x81FF8FFF) | np.uint64(0x3E003000)
    return (dwords >> np.uint64(8) * (addresses & np.uint64(3))).astype(np.uint8)


class _Bytes:
    """In the place of a region's array."""

    def __init__(self) -> None:
        self.written: dict[int, int] = {}

    def at(self, addresses: Array) -> Array:
        data = _noise(addresses)
        if self.written:
            for position, address in enumerate(addresses.ravel().tolist()):
                data.flat[position] = self.written.get(address, data.flat[position])
        return data

    def __getitem__(self, span: slice) -> Array:
        return self.at(np.array([n % _WRAP for n in range(span.start, span.stop)], np.uint64))


class _Anywhere(Piece):
    def _cells(self, width: int) -> Array:
        return self.offsets.view(np.uint64)[:, None] + np.arange(width, dtype=np.uint64)

    def part(self, positions: Array) -> Piece:
        whole = super().part(positions)
        return _Anywhere(whole.region, whole.offsets, whole.lanes)

    def read(self, width: int) -> Array:
        return self.region.data.at(self._cells(width)).view(element_type(width))[:, 0]

    def write(self, data: Array) -> None:
        cells, given = self._cells(data.itemsize), np.ascontiguousarray(data).view(np.uint8)
        self.region.data.written.update(zip(cells.ravel().tolist(), given.tolist(), strict=True))


class Boundless(DriverMemory):
    """Outside its regions, it reads as a function of the address until it is written."""

    def __init__(self) -> None:
        super().__init__()
        self.rest = Region("the rest of memory", np.zeros(0, np.uint8))
        self.rest.data, self.rest.size, self.rest.is_global = _Bytes(), 2 * _WRAP, True

    def changed_dwords(self) -> tuple[Array, Array]:
        """Their addresses, and their bytes."""
        starts = np.array(sorted({address & -4 for address in self.rest.data.written}), np.uint64)
        cells = starts[:, None] + np.arange(4, dtype=np.uint64)
        data = self.rest.data.at(cells)
        changed = (data != _noise(cells)).any(axis=1)
        return starts[changed], data[changed].ravel()

    def _is_placed(self, address: int) -> bool:
        is_table = self.table is not None and 0 <= address % 2**32 - self.table.base < 32
        return is_table or any(address >> SLOT_BITS == base >> SLOT_BITS for base in self.reached)

    def region_at(self, address: int, lane: int | None) -> Region:
        return super().region_at(address, lane) if self._is_placed(address) else self.rest

    def resolve(self, addresses: Array, lanes: Array | None, width: int) -> list[Piece]:
        placed = np.isin(addresses >> SLOT_BITS, [base >> SLOT_BITS for base in self.reached])
        pieces = super().resolve(addresses[placed], narrowed(lanes, placed), width)
        return [*pieces, _Anywhere(self.rest, addresses[~placed], narrowed(lanes, ~placed))]


def _digest(bits: int) -> int:
    return int.from_bytes(hashlib.sha256(bits.to_bytes(32, "little")).digest(), "little")


@contextmanager
def any_descriptors(dimension: Dimension, texel_bytes: int) -> Iterator[None]:
    """Any bits stand for an image of this dimension, or a sampler, that all of them bear on."""
    if dimension.has_samples:
        dimension = DIMENSIONS[5 if dimension.has_layers else 1]
    format = formats.Format({4: 4, 8: 11, 16: 14}[texel_bytes], 7)

    def view_of(bits: int, target: Target) -> descriptors.View:
        base = (_digest(bits) & 0xFFFFFFFF00) + (1 << 44)
        view = descriptors.View(target, base, format, formats.IDENTITY, dimension, 512)
        height = 256 if dimension.gradients > 1 else 1
        depth = 96 if dimension.has_layers or view.is_volume else 1
        return replace(view, height=height, depth=depth, levels=10, last_level=9)

    def sampler_of(bits: int, target: Target) -> dict[str, int]:
        varied = {"mode_x": _digest(bits) & 1, "bias": _digest(bits) >> 8 & 255, "comparison": 1}
        fixed = {"magnify": 1, "minify": 1, "level_filter": 2, "max_lod": 4095}
        return descriptors.sampler_of(descriptors.sampler_bits(varied | fixed, target), target)

    def numbered_format(number: int, target: Target) -> formats.Format | None:
        try:
            return real_format(number, target) or format
        except formats.NotEmulated:
            return format

    real_format = formats.numbered_format
    with (
        mock.patch.multiple(texture_unit, view_of=view_of, sampler_of=sampler_of),
        mock.patch.multiple(
            formats, numbered_format=numbered_format, buffer_format=lambda *_: format
        ),
    ):
        yield
