"""Scalar loads and stores. They may complete in any order."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from wavesmith.sim.emulator.access import READS, WATCHES, WRITES, Access
from wavesmith.sim.emulator.buffers import extent_of
from wavesmith.sim.emulator.counters import UNORDERED
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.memory import AddressSpace, Piece, out_of_bounds
from wavesmith.sim.emulator.races import note_access
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.transfer import Format, in_turn, issuer
from wavesmith.sim.emulator.waves import Scalar, Waves, combine
from wavesmith.sim.semantics.scalar import signed
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.registers import LITERAL


def _bytes_at(memory: AddressSpace, address: int, width: int) -> Array:
    """A buffer's last dword may be read whole, which is how narrow values are loaded."""
    region = memory.region_at(address, None)
    offset = address - region.base
    if offset < 0 or offset + width > region.size + 3 & -4:
        raise out_of_bounds(region, offset, width, None)
    return region.data[offset : offset + width]


def _addressing(site: Site, width: int) -> Callable[[Waves], tuple[Scalar, Scalar]]:
    """Gives the address, and how many of the bytes there are within the buffer's range."""
    base, register = site.operand("sbase"), site.optional_scalar("soffset")
    unit = 1 if site.target.has(Feature.SCALAR_BYTE_OFFSETS) else 4
    constant = site.inst.modifier("offset") * unit
    scale = unit if site.operand("soffset") == LITERAL else 1
    scale *= width if site.inst.modifier("scale_offset") else 1
    is_wide = site.target.has(Feature.WIDE_BUFFER_RANGE)
    alignment = -min(width, 4)
    is_buffer = "_buffer_" in site.name
    site.note_read(base, 4 if is_buffer else 2)

    def displacement(offset: int) -> int:
        if offset * scale + constant < 0 and (is_buffer or not is_wide):
            raise Violation("the whole offset is negative, which is undefined")
        return offset * scale + constant

    def address(start: int, offset: int) -> int:
        return start + displacement(offset) & alignment

    def available(strided: int, records: int, offset: int) -> int:
        size = max(strided >> (12 if is_wide else 16) & 0x3FFF, 1) * records
        return max(min(size - (displacement(offset) & alignment), width), 0) & alignment

    def locate(waves: Waves) -> tuple[Scalar, Scalar]:
        offset = register(waves)
        if not is_buffer:
            return combine(address, waves.pair(base), offset), width
        start, records = extent_of(waves, base)
        count = combine(available, waves.scalars[base + (3 if is_wide else 1)], records, offset)
        return combine(address, start, offset), count

    return locate


def _counted(site: Site, run: Action) -> Action:
    return in_turn([run, issuer(site, [(site.counter_names.scalar, UNORDERED)])])


def _note(waves: Waves, address: Scalar, count: Scalar, access: Access) -> None:
    """Shows the access to those who watch, as made by each wave's first lane."""
    memory, parts = waves.residents.memory, defaultdict(list)
    if (
        type(address) is not list
        and type(count) is not list
        and count
        and not memory.region_at(address, None).may_race
    ):
        return  # as with the kernel's arguments
    addresses, counts = (
        each if type(each) is list else [each] * waves.count for each in (address, count)
    )
    for position, (start, size) in enumerate(zip(addresses, counts, strict=True)):
        if size and (region := memory.region_at(start, None)).may_race:
            offset = start - region.base
            parts[region, min(size, region.size - offset)].append(
                (offset, position * waves.wave_size)
            )
    for (region, width), rows in parts.items():
        offsets, lanes = np.array(rows).T
        note_access(waves, [Piece(region, offsets, lanes)], width, access)


def _load(site: Site) -> Action:
    form = Format.of(site.name)
    locate = _addressing(site, form.width)
    write = site.scalar_result(site.inst.operands[0], form.dwords)

    def fetch(memory: AddressSpace, address: int, count: int) -> int:
        data = _bytes_at(memory, address, count).tobytes() if count else b""
        return int.from_bytes(data, "little", signed=form.signed)

    access = WATCHES if site.inst.modifier("glc") or site.inst.modifier("scope") > 1 else READS

    def run(waves: Waves) -> None:
        residents, place = waves.residents, locate(waves)
        value = combine(fetch, residents.memory, *place)
        residents.global_reads += 1
        waves.scalar_address = place[0]
        if residents.is_watched:
            _note(waves, *place, access)
        write(waves, value)

    return _counted(site, run)


def _store(site: Site) -> Action:
    form = Format.of(site.name)
    locate = _addressing(site, form.width)
    readers = [site.scalar_register(site.operand("sdata") + n) for n in range(form.dwords)]

    def store(waves: Waves, address: int, count: int, *data: int) -> int:
        if count:
            addresses = np.arange(0, count, 4) + signed(address, 64)
            for piece in waves.residents.memory.resolve(addresses, None, 4):
                for watch in waves.residents.dispatch.watchers:
                    watch(waves, piece, 4, WRITES)
                piece.write(np.array(data[: count // 4], np.uint32))
        return 0

    def run(waves: Waves) -> None:
        combine(store, waves, *locate(waves), *[read(waves) for read in readers])
        waves.residents.memory.changes += 1

    return _counted(site, run)


BINDERS: dict[str, Binder] = {
    r"s_(buffer_)?load_\w+": _load,
    r"s_(buffer_)?store_\w+": _store,
}
