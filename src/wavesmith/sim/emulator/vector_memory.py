"""The addressing of the flat, global, scratch and buffer instructions."""

from collections.abc import Callable

import numpy as np

from wavesmith.sim.emulator import memory, races, transfer
from wavesmith.sim.emulator.access import load_access, store_access
from wavesmith.sim.emulator.atomic_unit import Atomic
from wavesmith.sim.emulator.buffers import buffer_locator, raw_locator
from wavesmith.sim.emulator.counters import (
    ASYNC,
    ASYNC_STORE_ORDER,
    LDS,
    LDS_ORDER,
    LOADS,
    MEMORY_ORDER,
    UNORDERED,
)
from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.memory import Piece, among, narrowed, require_alignment
from wavesmith.sim.emulator.segments import (
    GLOBAL_SCRATCH,
    NOWHERE,
    in_global_scratch,
    in_lds,
    in_scratch,
    misaligned_lds_fails,
    note_fill,
)
from wavesmith.sim.emulator.site import Action, Binder, Reader, Site
from wavesmith.sim.emulator.transfer import Format, Locator, gather, in_turn, issuer, storer
from wavesmith.sim.emulator.waves import DWORD, Waves
from wavesmith.sim.semantics.lanes import transposed_by_eights
from wavesmith.sim.semantics.table import Array, interleave
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.target.registers import M0, OFF


def _global_locator(site: Site, width: int) -> Locator:
    offset, read = site.inst.modifier("offset"), _global_addresses(site, width)

    def locate(waves: Waves) -> list[Piece]:
        lanes = waves.active_lanes()
        addresses = among(read(waves), lanes).view(np.int64) + offset
        return waves.residents.memory.resolve(addresses, lanes, width)

    return locate


def _global_addresses(site: Site, width: int) -> Reader:
    if site.operand("saddr") == OFF:
        return site.lanes(site.slot("vaddr"), 2)
    base = site.lanes(site.slot("saddr"), 2)
    if "addtid" in site.name:
        return lambda waves: base(waves) + 4 * waves.lane_numbers
    displacement = site.lanes(site.slot("vaddr"))
    if not site.target.has(Feature.SIGNED_GLOBAL_OFFSETS):
        return lambda waves: base(waves) + displacement(waves)
    scale = np.int64(width if site.inst.modifier("scale_offset") else 1)
    return lambda waves: base(waves) + (displacement(waves).view(np.int32) * scale).view(np.uint64)


def _scratch_locator(site: Site, width: int) -> Locator:
    """Before GFX12 the registers' parts of the address are unsigned, and the sum does not wrap."""
    offset = site.inst.modifier("offset")
    parts = [
        site.lanes(site.slot(name)) for name in ("saddr", "vaddr") if site.operand(name) != OFF
    ]
    dtype = np.int32 if site.target.has(Feature.SIGNED_FLAT_OFFSETS) else np.uint32
    scale = np.int64(width if site.inst.modifier("scale_offset") else 1)
    loses_carry = len(parts) == 2 and site.target.has(Feature.SCRATCH_SWIZZLE_BUG)

    def locate(waves: Waves) -> list[Piece]:
        lanes = waves.active_lanes()
        offsets = np.full(waves.size if lanes is None else len(lanes), offset)
        for position, read in enumerate(parts):
            part = among(read(waves), lanes).view(dtype)
            if position and loses_carry and np.count_nonzero((offsets & 3) + (part & 3) > 3):
                raise Violation(
                    "this processor swizzles wrongly when saddr and vaddr carry into bit 2"
                )
            offsets += part * scale if read is parts[-1] else part
        return [in_scratch(waves, offsets, lanes, width)]

    return locate


def _flat_locator(site: Site, width: int) -> Locator:
    """The segment is chosen by the address in the registers, before the offset is added."""
    offset, read = site.inst.modifier("offset"), site.lanes(site.slot("vaddr"), 2)
    global_offset = 0 if site.target.has(Feature.FLAT_OFFSET_BUG) else offset
    misses_scratch = width > 4 and not site.target.has(Feature.WIDE_FLAT_SCRATCH)

    def locate(waves: Waves) -> list[Piece]:
        lanes, residents = waves.active_lanes(), waves.residents
        bases = among(read(waves), lanes).view(np.int64)
        if not np.count_nonzero(bases >> 48):
            return residents.memory.resolve(bases + global_offset, lanes, width)
        shared, private = (
            bases >> 32 == base >> 32 for base in (memory.SHARED_APERTURE, memory.PRIVATE_APERTURE)
        )
        if misses_scratch and np.count_nonzero(private):
            raise Violation("on this processor, a flat access to scratch may be at most a dword")
        rest, offsets = ~(shared | private), (bases & DWORD) + offset
        if misaligned_lds_fails(site.target, width):
            require_alignment(
                offsets[shared], narrowed(lanes, shared), 16 if width == 12 else width
            )
        return [
            in_lds(waves, offsets[shared], narrowed(lanes, shared), width),
            in_scratch(waves, offsets[private], narrowed(lanes, private), width),
            *residents.memory.resolve(bases[rest] + global_offset, narrowed(lanes, rest), width),
        ]

    return locate


def _whole_flat_locator(site: Site, width: int) -> Locator:
    """Where scratch memory is global, the segment is chosen after the offset is added."""
    offset, read = site.inst.modifier("offset"), _global_addresses(site, width)

    def locate(waves: Waves) -> list[Piece]:
        lanes = waves.active_lanes()
        addresses = among(read(waves), lanes).view(np.int64) + offset
        if not np.count_nonzero(addresses >> 48):
            return waves.residents.memory.resolve(addresses, lanes, width)
        shared = addresses >> 32 == memory.SHARED_APERTURE >> 32
        private = addresses >> 58 == GLOBAL_SCRATCH >> 58
        rest = ~(shared | private)
        return [
            in_lds(waves, addresses[shared] & DWORD, narrowed(lanes, shared), width),
            in_global_scratch(waves, addresses[private], narrowed(lanes, private), width),
            *waves.residents.memory.resolve(addresses[rest], narrowed(lanes, rest), width),
        ]

    return locate


def _flat_issuer(site: Site) -> Action:
    """A flat access counts as both memory and LDS. Before GFX10 it may leave either count early."""
    ordered = site.target.has(Feature.ORDERED_FLAT)
    orders = (MEMORY_ORDER, LDS_ORDER) if ordered else (UNORDERED, UNORDERED)
    issue = issuer(site, list(zip((transfer.memory_counter(site), LDS), orders, strict=True)))
    if site.target.has(Feature.GLOBAL_INSTS):
        return issue
    # Here flat is also the way to global memory, and code that knows where it goes waits for less.
    issue_global, read = transfer.memory_issuer(site), site.lanes(site.slot("vaddr"), 2)

    def issue_by_address(waves: Waves) -> None:
        shared = among(read(waves), waves.active_lanes()) >> 32 == memory.SHARED_APERTURE >> 32
        (issue if np.count_nonzero(shared) else issue_global)(waves)

    return issue_by_address


def _locator(site: Site, width: int, displacement: int = 0) -> Locator:
    if site.flags & Flag.BUFFER:
        return buffer_locator(site, width, displacement)
    if site.flags & Flag.FLAT:
        is_whole = site.target.has(Feature.GLOBAL_SCRATCH)
        return (_whole_flat_locator if is_whole else _flat_locator)(site, width)
    return (_scratch_locator if site.flags & Flag.SCRATCH else _global_locator)(site, width)


def _counted(site: Site, run: Action) -> Action:
    """The counters go first, while the registers still hold the address."""
    issue = _flat_issuer(site) if site.flags & Flag.FLAT else transfer.memory_issuer(site)
    return in_turn([issue, run])


def _reader(site: Site, form: Format) -> Reader:
    """Each dword of a buffer access is checked and swizzled by itself."""
    access = load_access(site.inst, site.target)
    if not site.flags & Flag.BUFFER:
        locate = _locator(site, form.width)
        return lambda waves: gather(waves, locate(waves), form.width, access)
    locate_whole, unit = raw_locator(site, form.width), min(form.width, 4)
    locators = [_locator(site, unit, 4 * n) for n in range(form.dwords)]

    def read(waves: Waves) -> Array:
        if (pieces := locate_whole(waves)) is not None:
            return gather(waves, pieces, form.width, access)
        parts = [gather(waves, each(waves), unit, access) for each in locators]
        return interleave(*parts).view(memory.element_type(form.width))

    return read


def _load(site: Site) -> Action:
    form = Format.of(site.name)
    read = _reader(site, form)
    if site.inst.form.variant == Variant.TO_LDS or "_lds_" in site.name:
        write = _lds_writer(site, form)
    else:
        write = transfer.result_writer(site, site.inst.operands[0], form)
    if not site.inst.modifier("tfe"):
        return _counted(site, lambda waves: write(waves, read(waves)))
    write_status = site.vector_result(site.inst.operands[0] + form.dwords)

    def run(waves: Waves) -> None:
        write(waves, read(waves))
        write_status(waves, waves.broadcast(0))

    return _counted(site, run)


def _lds_writer(site: Site, form: Format) -> Callable[[Waves, Array], None]:
    """The lanes' data goes to LDS side by side, from the address in `m0` plus the offset."""
    base, offset = site.scalar_register(M0), site.inst.modifier("offset")
    stride = 4 if form.width <= 4 else 16

    def write(waves: Waves, data: Array) -> None:
        lanes, data = waves.active_lanes(), transfer.extended(data, form.signed)
        bases = waves.broadcast(base(waves))
        if NOWHERE in bases[:: waves.wave_size]:
            lanes = narrowed(lanes, among(bases, lanes) != NOWHERE)
        addresses = (bases & 0x3FFFF) + stride * waves.lane_numbers
        offsets = among(addresses, lanes).astype(np.int64) + offset
        piece = in_lds(waves, offsets, lanes, data.itemsize, fills=True)
        transfer.scatter(waves, [piece], data)
        note_fill(waves, [(piece, data.itemsize)], LOADS)

    return write


def _load_transposed(site: Site) -> Action:
    form = Format.of(site.name)
    read, write = _reader(site, form), site.vector_result(site.inst.operands[0], form.dwords)
    if site.target.wave_size != 32:
        raise unsupported()

    def run(waves: Waves) -> None:
        transfer.require_all_lanes(waves)
        write(waves, transposed_by_eights(read(waves)))

    return _counted(site, run)


def _copy(site: Site) -> Action:
    """Between memory and LDS, with an address in each for every lane. The offset moves both."""
    width, loads = Format.of(site.name).width, site.flags & Flag.LOADS != 0
    locate, offset = _global_locator(site, width), site.inst.modifier("offset")
    address = site.lanes(site.slot("addr"))
    issue = issuer(site, [(ASYNC, MEMORY_ORDER if loads else ASYNC_STORE_ORDER)])

    def run(waves: Waves) -> None:
        offsets, active = (address(waves).astype(np.int64) + offset) % (1 << 32), waves.active
        if loads and offsets.max() >= NOWHERE:  # such a lane loads nothing
            waves.active = (offsets < NOWHERE) & (True if active is None else active)
        lanes, in_memory = waves.active_lanes(), locate(waves)
        piece = in_lds(waves, among(offsets, lanes), lanes, width, fills=loads)
        issue(waves)
        if loads:
            transfer.scatter(waves, [piece], gather(waves, in_memory, width))
            note_fill(waves, [(piece, width)], ASYNC)
        else:
            transfer.scatter(waves, in_memory, gather(waves, [piece], width))
        waves.active = active

    return run


def _store(site: Site) -> Action:
    form, data = Format.of(site.name), site.operand("vdata")
    if data == OFF:
        raise unsupported()
    if not site.flags & Flag.BUFFER:
        return _counted(site, storer(site, data, form, _locator(site, form.width)))
    locate_whole, read = raw_locator(site, form.width), transfer.stored_data(site, data, form)
    unit, access = form._replace(width=min(form.width, 4)), store_access(site.inst, site.target)
    store_parts = in_turn(
        [
            storer(site, data + n, unit, _locator(site, unit.width, 4 * n))
            for n in range(form.dwords)
        ]
    )

    def run(waves: Waves) -> None:
        if (pieces := locate_whole(waves)) is None:
            store_parts(waves)
        else:
            transfer.scatter(waves, pieces, read(waves), access)

    return _counted(site, run)


def _atomic(site: Site) -> Action:
    atomic, first = Atomic(site, site.name), site.operand("vdata")
    data = [first, first + atomic.dwords] if atomic.compares else [first]
    result = site.inst.operands[0] if site.inst.form.result_count else None
    return _counted(site, atomic.bind(data, result, _locator(site, atomic.width)))


def _cache_control(site: Site) -> Action:
    """Memory is always coherent here, so these move no data."""
    writes_back = site.name.startswith("global_wb")
    counter = site.counter_names.stores if writes_back else transfer.memory_counter(site)
    return in_turn([issuer(site, [(counter, MEMORY_ORDER)]), races.fence(site)])


_SEGMENT = "(flat|global|scratch|buffer)"
BINDERS: dict[str, Binder] = {
    r"\w+_async_(to|from)_lds_\w+": _copy,
    r"global_load_tr_\w+": _load_transposed,
    rf"({_SEGMENT}|cluster)_load_(?!tr)\w+": _load,
    rf"{_SEGMENT}_store_\w+": _store,
    rf"{_SEGMENT}_atomic_\w+": _atomic,
    r"(buffer|global)_(inv|wb)\w*": _cache_control,
    r"buffer_gl[01]_inv": races.fence,
}
