"""Memory: regions of bytes, the 64-bit address space that holds them, and checked access.

Each region has a slot of 64 GiB to itself, so an address's high bits name its region and a stray
access meets no neighbour. Buffers lie across a 4 GiB boundary, which shows up a missing carry.
The exception is a buffer whose address is given, as a table of the host's pointers needs.
"""

from bisect import bisect
from functools import cache
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np

from wavesmith.codeobject.code import MAX_IMAGE_BYTES
from wavesmith.errors import Error
from wavesmith.lazy import cached_property
from wavesmith.sim.emulator.faults import BadAddress, Violation
from wavesmith.sim.grid import BUFFER_ALIGNMENT
from wavesmith.sim.semantics.table import Array

SHARED_APERTURE = 1 << 48
PRIVATE_APERTURE = 2 << 48
_MANY_LANES = 1024
_NOISE_DWORDS = 65521  # a prime, so that no two lanes' scratch or groups' LDS start alike
SLOT_BITS = 36
_BASE = attrgetter("base")
CODE_BASE = 1 << SLOT_BITS  # of a launch's one code object; any base is a multiple of the limit
SCRATCH_BASE = (2 << SLOT_BITS) + 0xFFFF0000
SCRATCH_OFFSET = 0x7FFF0000  # before GFX9, flat accesses find scratch by this 32-bit offset instead


def code_offset(address: int) -> int:
    """An instruction's address as its code object has it."""
    return address % MAX_IMAGE_BYTES


@cache
def _noise() -> Array:
    state = np.arange(1, _NOISE_DWORDS + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    noise: Array = (state ^ state >> 15) * np.uint32(0x85EBCA6B) | 0x01010101
    noise.flags.writeable = False
    return noise


def garbage(dwords: int) -> Array:
    """What registers and memory hold before they are written: the same every run, with no zeros."""
    return _noise()[:dwords] if dwords <= _NOISE_DWORDS else np.resize(_noise(), dwords)


def element_type(width: int) -> str:
    """The dtype in which accesses of this many bytes are moved."""
    return f"u{width}" if width <= 8 else f"V{width}"


class Region:
    """Bytes that a kernel can reach. `size` of them are valid. Messages show `str(name)`."""

    def __init__(self, name: object, data: Array, base: int = 0) -> None:
        self.name = name
        self.data = data
        self.base = base
        self.size = len(data)
        self.read_only = 0 if data.flags.writeable else len(data)  # this many of the first bytes
        self.is_global = base != 0
        # Work-groups that use this one are ordered by nothing but their own instructions.
        self.may_race = self.is_global and data.flags.writeable
        self.is_barrier = False  # to look at it is to acquire
        self.is_written = False
        self._windows: dict[int, Array] = {}

    def begin_launch(self) -> None:
        """For a lasting region, when a launch first reaches it."""
        self.is_written = False

    def move_to(self, data: Array) -> None:
        self.data, self._windows = data, {}

    def window(self, width: int) -> Array:
        """An array whose element n is the `width` bytes at offset n, aligned or not."""
        if width not in self._windows:
            count = max(self.size - width + 1, 0)
            self._windows[width] = np.ndarray(count, element_type(width), self.data, strides=(1,))
        return self._windows[width]


class Piece:
    """The part of an access that falls in one region, already checked."""

    def __init__(self, region: Region, offsets: Array, lanes: Array | None) -> None:
        self.region = region
        self.offsets = offsets
        self.lanes = lanes  # which lane each offset is for; None if every lane has one

    def part(self, positions: Array) -> "Piece":
        lanes = positions if self.lanes is None else self.lanes[positions]
        return Piece(self.region, self.offsets[positions], lanes)

    def _indexed(self, width: int) -> tuple[Array, Array]:
        """A view of the region, and each access's index in it. A contiguous view is far faster."""
        window, offsets = self.region.window(width), self.offsets
        worth_testing = len(offsets) > _MANY_LANES and width.bit_count() == 1
        if worth_testing and np.bitwise_or.reduce(offsets) % width == 0:
            return window[::width], offsets >> width.bit_length() - 1
        return window, offsets

    def read(self, width: int) -> Array:
        view, indices = self._indexed(width)
        data: Array = view.take(indices) if _is_plain(view) else view[indices]
        return data

    def write(self, data: Array) -> None:
        if not len(data):
            return
        if self.region.read_only and self.offsets.min() < self.region.read_only:
            lane = lane_at(self.lanes, self.offsets.argmin())
            raise BadAddress(f"writes to read-only memory in {self.region.name}", lane)
        self.region.is_written = True
        view, indices = self._indexed(data.itemsize)
        if data.itemsize > 8 and _is_plain(view):
            view.put(indices, data)
        else:
            view[indices] = data


class Base(Piece):
    """A register's addresses in LDS, which several accesses use with displacements of their own."""

    def __init__(
        self, region: Region, register: Array, active: Array | None, starts: Array
    ) -> None:
        lanes = None if active is None else active.nonzero()[0]
        addresses = among(register, lanes)
        super().__init__(region, addresses + among(starts, lanes), lanes)
        self.register = register
        self.active = active
        self.highest: int = addresses.item(addresses.argmax()) if len(addresses) else 0
        self.views: dict[int, tuple[Array, Array]] = {}  # what `_indexed` gives, by width
        self.notes: dict[Any, Any] = {}  # the recorder's


class Displaced(Piece):
    """It works its offsets out only if it is asked for them."""

    def __init__(self, base: Base, displacement: int) -> None:
        self.region, self.lanes = base.region, base.lanes
        self.base = base
        self.displacement = displacement

    @cached_property
    def offsets(self) -> Array:  # type: ignore[override]
        return self.base.offsets + self.displacement

    def _indexed(self, width: int) -> tuple[Array, Array]:
        views = self.base.views
        view, indices = views.get(width) or views.setdefault(width, self.base._indexed(width))
        return self.region.window(width)[self.displacement :: view.strides[0] or 1], indices


def _is_plain(view: Array) -> bool:
    """`take` and `put` would copy any other array whole."""
    return view.flags.c_contiguous and view.flags.aligned


def among(values: Array, lanes: Array | None) -> Array:
    """The values of those lanes, where None stands for all."""
    return values if lanes is None else values.take(lanes)


def narrowed(lanes: Array | None, keep: Array) -> Array:
    """Those of the lanes for which `keep` is true."""
    return np.flatnonzero(keep) if lanes is None else lanes[keep]


def lane_at(lanes: Array | None, position: Any) -> int:
    return int(position if lanes is None else lanes[position])


def forbid(culprits: Array, lanes: Array | None, message: str) -> None:
    """Fault in the first of the lanes whose entry in `culprits` is not 0."""
    if np.count_nonzero(culprits):
        raise Violation(message, lane_at(lanes, np.flatnonzero(culprits)[0]))


def first_outside(offsets: Array, width: int, size: int) -> int | None:
    """The position of the first offset at which `width` bytes are not within `size`."""
    unsigned = offsets.view(np.uint64)
    if not len(offsets) or unsigned.item(unsigned.argmax()) + width <= size:
        return None
    return int(np.argmax((offsets < 0) | (offsets > size - width)))


def require_alignment(addresses: Array, lanes: Array | None, alignment: int) -> None:
    forbid(addresses & alignment - 1, lanes, f"the address is not a multiple of {alignment}")


class AddressSpace:
    """Global memory, for one launch. A device's `lasting` regions are in order of address."""

    def __init__(self, lasting: list[Region] | None = None) -> None:
        self._regions: dict[int, Region] = {}  # by slot
        self._pinned = [] if lasting is None else lasting  # in the order of their given addresses
        self._pinned_slots: set[int] = set()
        self._slots = SCRATCH_BASE >> SLOT_BITS
        self.reached: dict[int, Region] = {}  # by base: all but the lasting ones that it never used
        self.changes = 0  # counts the instructions that may have changed any of it

    def place(self, name: str, data: Array, base: int) -> Region:
        region = self.reached[base] = self._regions[base >> SLOT_BITS] = Region(name, data, base)
        return region

    @property
    def size(self) -> int:
        """Of the buffers. A code object does not count."""
        return sum(each.size for base, each in self.reached.items() if base != CODE_BASE)

    def regions(self) -> list[Region]:
        return [*self._regions.values(), *self._pinned]

    def written(self) -> list[Region]:
        return [each for each in self.reached.values() if each.is_written]

    def has_aliases(self) -> bool:
        """Whether a written region has some of the host's bytes in common with another."""
        pairs = product(self.written(), self.reached.values())
        return any(a is not b and np.may_share_memory(a.data, b.data) for a, b in pairs)

    def allocate(self, name: str, array: Array, address: int = 0) -> int:
        """The array's address. Unless a `Pointer` gives it, it is gigabytes from any other."""
        data = array.reshape(-1).view(np.uint8)
        if address >= BUFFER_ALIGNMENT:
            self._pin(Region(name, data, address))
            return address
        self._slots += 1
        while self._slots in self._pinned_slots:
            self._slots += 1
        middle = (self._slots << SLOT_BITS) + (1 << SLOT_BITS - 1)
        base = middle - (array.nbytes // 2 & -BUFFER_ALIGNMENT)
        return self.place(name, data, base + address).base

    def _pin(self, region: Region) -> None:
        end = region.base + region.size
        if end > SHARED_APERTURE:
            raise Error(f"{region.name} cannot lie at {region.base:#x}, beyond global memory")
        if not region.size:
            return
        slots = range(region.base >> SLOT_BITS, (end - 1 >> SLOT_BITS) + 1)
        position = bisect(self._pinned, region.base, key=_BASE)
        neighbours = self._pinned[max(position - 1, 0) : position + 1]
        others = [each for each in neighbours if region.base - each.size < each.base < end]
        others += [self._regions[slot] for slot in slots if slot in self._regions]
        if others:
            raise Error(f"{region.name} cannot lie at {region.base:#x}, where {others[0].name} is")
        self._pinned.insert(position, region)
        self._pinned_slots.update(slots)
        self.reached[region.base] = region

    def region_at(self, address: int, lane: int | None) -> Region:
        """The region that the address is in, or has strayed from."""
        if region := self._regions.get(address >> SLOT_BITS):
            return region
        after = bisect(self._pinned, address, key=_BASE)
        near = self._pinned[max(after - 1, 0) : after + 1]
        if len(near) > 1 and near[1].base - address <= address - near[0].base - near[0].size:
            del near[0]
        if not near or abs(address - near[0].base) >> SLOT_BITS:
            raise BadAddress(f"address {address % 2**64:#x} is in no buffer", lane)
        region = near[0]
        if region.base not in self.reached:
            self.reached[region.base] = region
            region.begin_launch()
        return region

    def resolve(self, addresses: Array, lanes: Array | None, width: int) -> list[Piece]:
        """Split an access by region, and check it. There is an int64 address for each lane."""
        pieces: list[Piece] = []
        while len(addresses):
            region = self.region_at(addresses.item(0), lane_at(lanes, 0))
            offsets = addresses - region.base
            stray = first_outside(offsets, width, region.size)
            if stray is None:
                return [*pieces, Piece(region, offsets, lanes)]
            if stray == 0:
                raise out_of_bounds(region, offsets.item(0), width, lane_at(lanes, 0))
            here = (offsets >= 0) & (offsets <= region.size - width)
            pieces.append(Piece(region, offsets[here], narrowed(lanes, here)))
            addresses, lanes = addresses[~here], narrowed(lanes, ~here)
        return pieces


def out_of_bounds(region: Region, offset: int, width: int, lane: int | None) -> Violation:
    return BadAddress(
        f"{width}-byte access at address {region.base + offset:#x} is outside {region.name}: "
        f"offset {offset} of {region.size} bytes",
        lane,
    )


class Partitioned:
    """LDS or scratch: an equal part of one region for each work-group or each lane."""

    def __init__(self, name: str, parts: int, size: int) -> None:
        self.size = size
        self.stride = size + 15 & -16
        self.region = Region(name, garbage(parts * self.stride // 4).copy().view(np.uint8))

    def resolve(self, offsets: Array, starts: Array, lanes: Array | None, width: int) -> Piece:
        """`offsets` are for `lanes`; `starts` says where every lane's part begins."""
        stray = first_outside(offsets, width, self.size)
        if stray is not None:
            raise BadAddress(
                f"{width}-byte access at address {offsets.item(stray):#x} is outside "
                f"{self.region.name}, which has {self.size} bytes",
                lane_at(lanes, stray),
            )
        return Piece(self.region, offsets + among(starts, lanes), lanes)
