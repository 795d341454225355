"""Buffer addressing: the resource descriptor, range checks and swizzling."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.memory import Piece, among, narrowed, require_alignment
from wavesmith.sim.emulator.segments import in_swizzled_scratch
from wavesmith.sim.emulator.site import Site
from wavesmith.sim.emulator.transfer import Locator
from wavesmith.sim.emulator.waves import DWORD, Scalar, Waves, combine, uniform
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

_ADDRESS_MASK = (1 << 48) - 1
# Range checks. From GFX10 the descriptor chooses one; before, it follows from the access.
_INDEX_AND_OFFSET, _INDEX, _ONLY_EMPTY, _RAW, _UNCHECKED = range(5)


class Layout:
    """The fields of a descriptor other than its base address and its size."""

    def __init__(self, target: Target, high_half: int, last_dword: int) -> None:
        self.counts_bytes = target.has(Feature.WIDE_BUFFER_RANGE)  # even in a structured buffer
        if self.counts_bytes:
            self.stride: int = (last_dword >> 12 & 0x3FFF) * (1, 4, 8, 32)[last_dword >> 26 & 3]
            self.index_stride, self.adds_lane = 32, False
            self.element: int = 16 * (last_dword >> 28 & 1)
            self.check: int | None = _INDEX_AND_OFFSET if last_dword >> 29 & 1 else _RAW
            self.is_raw: bool = not self.element and self.check == _RAW
            return
        self.stride = high_half & 0x3FFF
        self.index_stride = 8 << (last_dword >> 21 & 3)
        self.adds_lane = bool(last_dword >> 23 & 1)
        self.check = last_dword >> 28 & 3 if target.has(Feature.BUFFER_CHECK_MODES) else None
        if target.has(Feature.BUFFER_SWIZZLE_SIZES):
            self.element = (0, 4, 8, 16)[high_half >> 14]
        else:
            size = 2 << (last_dword >> 19 & 3) if target.has(Feature.BUFFER_ELEMENT_SIZE) else 4
            self.element = size * (high_half >> 15)  # 0 for a buffer that is not swizzled
        self.is_raw = not self.element and not self.adds_lane and self.check in (None, _RAW)

    def displacement(self, index: Any, offset: Array) -> Any:
        if not self.element:
            return index * self.stride + offset
        block, row = divmod(index, self.index_stride)
        column, within = divmod(offset, self.element)
        whole = (block * self.stride + column * self.element) * self.index_stride
        return whole + row * self.element + within

    def in_range(
        self, index: Any, end: Array, scalar_offset: Array, records: Array, indexed: bool
    ) -> Any:
        """`end` is the offset just past the access."""
        check = self.check
        if self.counts_bytes:
            end = end + scalar_offset
            fits = (index * self.stride + end <= records) & ((check == _RAW) | (end <= self.stride))
            return fits | bool(self.element)
        if check is None:
            scratch = self.adds_lane and not indexed
            check = _UNCHECKED if scratch else _INDEX if indexed and self.stride else _RAW
        elif check == _RAW and self.element and self.stride:
            check = _INDEX_AND_OFFSET
        elif check == _RAW:
            end = end + scalar_offset
        if check == _RAW:
            return end <= records
        if check in (_INDEX, _INDEX_AND_OFFSET):
            return (index < records) & ((check == _INDEX) | (end <= self.stride))
        return (records > 0) | (check == _UNCHECKED)


layout_of = lru_cache(maxsize=64)(Layout)


def scratch_descriptor(target: Target, base: int) -> list[int]:
    """The private segment buffer: swizzled by dword and lane, and not range checked."""
    swizzled = 1 << 30 if target.has(Feature.BUFFER_SWIZZLE_SIZES) else 1 << 31
    last = 1 << 23 | (3 if target.wave_size == 64 else 2) << 21
    if target.has(Feature.BUFFER_CHECK_MODES):
        last |= _ONLY_EMPTY << 28
    elif target.has(Feature.BUFFER_ELEMENT_SIZE):
        last |= 1 << 19
    return [base & DWORD, base >> 32 | swizzled, DWORD, last]


def _layout(waves: Waves, resource: int) -> Layout:
    target, last = waves.residents.target, waves.scalars[resource + 3]
    if target.has(Feature.WIDE_BUFFER_RANGE):
        return layout_of(target, 0, uniform(combine((-1 << 6).__and__, last)))
    high_half = uniform(combine(int.__rshift__, waves.scalars[resource + 1], 16))
    return layout_of(target, high_half, uniform(last))


def extent_of(waves: Waves, resource: int) -> tuple[Scalar, Scalar]:
    """The base address, and the number of records."""
    low = waves.pair(resource)
    if not waves.residents.target.has(Feature.WIDE_BUFFER_RANGE):
        return combine(_ADDRESS_MASK.__and__, low), waves.scalars[resource + 2]
    size = combine(lambda a, b: (a >> 57 | b << 7) & (1 << 45) - 1, low, waves.pair(resource + 2))
    return combine(((1 << 57) - 1).__and__, low), size


def _column(value: Scalar) -> Any:
    """A scalar, to go with an array that has a row for each wave."""
    return np.array(value)[:, None] if type(value) is list else value


def raw_locator(site: Site, width: int) -> Callable[[Waves], list[Piece] | None]:
    """The short way for the usual access: bytes at an offset, wholly in range or wholly out of it.

    Gives None for any other access, and for one that faults, which `buffer_locator` then takes.
    """
    inst, resource = site.inst, site.operand("srsrc")
    by_offset = inst.modifier("offen") and not inst.modifier("idxen")
    if not by_offset or not site.target.has(Feature.UNALIGNED_GLOBAL):
        return lambda waves: None
    read_offset = site.vector_register(site.operand("vaddr"))
    read_scalar_offset, constant = site.optional_scalar("soffset"), inst.modifier("offset")

    def locate(waves: Waves) -> list[Piece] | None:
        layout, (base, records) = _layout(waves, resource), extent_of(waves, resource)
        offsets = read_offset(waves).reshape(waves.count, -1).astype(np.int64)
        if not layout.is_raw or offsets.max() + constant + width > DWORD:
            return None
        scalar_offset = _column(read_scalar_offset(waves))
        room = _column(records) - constant - (scalar_offset if layout.check else 0)
        inside, lanes = offsets <= room - width, waves.active_lanes()
        if not inside.all():
            if width > 4 and np.count_nonzero(offsets <= room - 4) != np.count_nonzero(inside):
                return None
            lanes = np.flatnonzero(inside if lanes is None else inside.ravel() & waves.active)
        offsets += _column(base) + scalar_offset + constant
        try:
            return waves.residents.memory.resolve(among(offsets.ravel(), lanes), lanes, width)
        except Violation:
            return None

    return locate


def buffer_locator(site: Site, width: int, displacement: int) -> Locator:
    """Locates `width` bytes that lie `displacement` past the instruction's offset."""
    inst, target = site.inst, site.target
    resource, vaddr = site.operand("srsrc"), site.operand("vaddr")
    site.note_read(resource, 4)
    indexed, absolute = inst.modifier("idxen"), inst.modifier("addr64")
    read_index = site.vector_register(vaddr) if indexed else None
    read_offset = site.vector_register(vaddr + indexed) if inst.modifier("offen") else None
    read_address = site.vector_register(vaddr, 2) if absolute else None
    read_scalar_offset = site.optional_scalar("soffset")
    constant = inst.modifier("offset") + displacement
    wrap = DWORD if target.has(Feature.BUFFER_OFFSET_WRAPS) else -1

    def locate(waves: Waves) -> list[Piece]:
        lanes = waves.active_lanes()

        def per_lane(values: Array) -> Array:
            return among(values, lanes).astype(np.int64)

        layout = _layout(waves, resource)
        scalar_offset = per_lane(waves.broadcast(read_scalar_offset(waves)))
        index = per_lane(read_index(waves)) if read_index else 0
        if layout.adds_lane:
            index = index + per_lane(waves.lane_numbers)
        if read_offset:
            offset = per_lane(read_offset(waves)) + constant & wrap
        else:
            offset = np.full_like(scalar_offset, constant)
        base, records = (
            per_lane(waves.broadcast(n, np.uint64)) for n in extent_of(waves, resource)
        )
        if layout.counts_bytes:
            addresses = base + layout.displacement(index, offset + scalar_offset)
        else:
            addresses = base + scalar_offset + layout.displacement(index, offset)
        if read_address:
            addresses += per_lane(read_address(waves))
        else:
            inside = layout.in_range(index, offset + width, scalar_offset, records, bool(indexed))
            if not inside.all():
                addresses, lanes = addresses[inside], narrowed(lanes, inside)
        unaligned = Feature.UNALIGNED_SCRATCH if layout.element else Feature.UNALIGNED_GLOBAL
        if not target.has(unaligned):
            require_alignment(addresses, lanes, min(width, 4))
        if layout.adds_lane and layout.element:
            return [in_swizzled_scratch(waves, addresses, lanes, width)]
        return waves.residents.memory.resolve(addresses, lanes, width)

    return locate
