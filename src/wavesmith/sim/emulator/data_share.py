"""The DS instructions: access to LDS, and the permutes that go through its crossbar."""

import re

import numpy as np

from wavesmith.sim.emulator import transfer
from wavesmith.sim.emulator.atomic_unit import Atomic
from wavesmith.sim.emulator.counters import FILLS_LDS, LDS, LDS_ORDER
from wavesmith.sim.emulator.faults import unsupported
from wavesmith.sim.emulator.memory import Base, Displaced, Piece, among, require_alignment
from wavesmith.sim.emulator.segments import NOWHERE, in_lds, misaligned_lds_fails
from wavesmith.sim.emulator.site import Action, Binder, Reader, Site
from wavesmith.sim.emulator.transfer import Format, Locator, gather, in_turn, result_writer
from wavesmith.sim.emulator.waves import DWORD, Waves
from wavesmith.sim.semantics.lanes import swizzle_lanes, transposed, transposed_by_eights
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.registers import M0, OFF

_TWO_ADDRESSES = re.compile(r"(?<=read|rite|xchg)2(st64)?")


def _counted(site: Site, run: Action) -> Action:
    if site.inst.modifier("gds"):
        raise unsupported("GDS")
    site.order = LDS_ORDER
    return in_turn([run, transfer.issuer(site, [(LDS, LDS_ORDER)])])


def _addresses(site: Site) -> Reader:
    if site.operand("addr") != OFF:
        return site.lanes(site.slot("addr"))
    base = site.scalar_register(M0)
    return lambda waves: (waves.broadcast(base(waves)) & 0xFFFF) + 4 * waves.lane_numbers


def _locators(site: Site, width: int) -> list[Locator]:
    """One for each address that the instruction has."""
    two = _TWO_ADDRESSES.search(site.name)
    if not two:
        return [_locator(site, width, site.inst.modifier("offset"))]
    unit = width * (64 if two[1] else 1)
    return [_locator(site, width, unit * site.inst.modifier(f"offset{n}")) for n in (0, 1)]


def _locator(site: Site, width: int, offset: int, aligned_to: int = 1) -> Locator:
    read = _addresses(site)
    addend = np.array(offset, np.int64 if site.target.has(Feature.LDS_OFFSET_BUG) else np.uint32)
    is_strict = not site.target.has(Feature.UNALIGNED_LDS) or misaligned_lds_fails(
        site.target, width
    )
    alignment = (16 if width == 12 else width) if is_strict else aligned_to

    def locate(waves: Waves) -> list[Piece]:
        lanes = waves.active_lanes()
        offsets = among(read(waves), lanes)
        offsets = (offsets + addend if offset else offsets).astype(np.int64, copy=False)
        if alignment > 1:
            require_alignment(offsets, lanes, alignment)
        return [in_lds(waves, offsets, lanes, width)]

    number = site.operand("addr")
    if number == OFF or alignment > 1 or site.target.has(Feature.LDS_NEEDS_M0):
        return locate

    def locate_again(waves: Waves) -> list[Piece]:
        """A tile is read through one register, at many offsets."""
        base, register, lds = waves.bases.get(number), waves.vectors[number], waves.residents.lds
        if not base or base.register is not register or base.active is not waves.active:
            base = waves.bases[number] = Base(lds.region, register, waves.active, waves.lds_starts)
        if base.highest + offset + width > lds.size or waves.counters.pending & FILLS_LDS:
            return locate(waves)
        return [Displaced(base, offset)]

    return locate_again


def _read(site: Site) -> Action:
    form, first = Format.of(site.name), site.inst.operands[0]
    locators = _locators(site, form.width)
    writers = [result_writer(site, first + n * form.dwords, form) for n in range(len(locators))]

    def run(waves: Waves) -> None:
        loaded = [gather(waves, locate(waves), form.width) for locate in locators]
        for write, data in zip(writers, loaded, strict=True):
            write(waves, data)

    return _counted(site, run)


def _read_transposed(site: Site) -> Action:
    """What 16 lanes read is taken as rows of 16 elements, and each lane gets a column."""
    bits, offset = int(site.name.rpartition("_b")[2]), site.inst.modifier("offset")
    locate, write = _locator(site, 8, offset, 8), site.vector_result(site.inst.operands[0], 2)

    def run(waves: Waves) -> None:
        transfer.require_all_lanes(waves)
        write(waves, transposed(gather(waves, locate(waves), 8), bits))

    return _counted(site, run)


def _load_transposed(site: Site) -> Action:
    """Every lane takes part, whatever `exec` says."""
    form = Format.of(site.name)
    locate = _locator(site, form.width, site.inst.modifier("offset"))
    write = site.vector_result(site.inst.operands[0], form.dwords)

    def run(waves: Waves) -> None:
        active, waves.active = waves.active, None
        write(waves, transposed_by_eights(gather(waves, locate(waves), form.width)))
        waves.active = active

    return _counted(site, run)


def _data(site: Site) -> list[int]:
    return [number for name in ("data0", "data1") if (number := site.operand(name)) != OFF]


def _write(site: Site) -> Action:
    form = Format.of(site.name)
    parts = zip(_data(site), _locators(site, form.width), strict=True)
    stores = [transfer.storer(site, data, form, locate) for data, locate in parts]
    store, address = in_turn(stores), _addresses(site)

    def store_somewhere(waves: Waves) -> None:
        active, is_meant = waves.active, address(waves) != NOWHERE
        if not is_meant.all():
            waves.active = is_meant if active is None else is_meant & active
        store(waves)
        waves.active = active

    # Beside a copy to LDS, Triton fills the places that the copy leaves out.
    return _counted(site, store_somewhere if site.target.has(Feature.ASYNC_COPIES) else store)


def _atomic(site: Site) -> Action:
    atomic = Atomic(site, _TWO_ADDRESSES.sub("", site.name))
    result = site.inst.operands[0] if site.inst.form.result_count else None
    locators = _locators(site, atomic.width)
    if len(locators) == 1:
        return _counted(site, atomic.bind(_data(site), result, locators[0]))
    assert result is not None
    if result <= site.operand("addr") < result + atomic.dwords:
        raise unsupported("a double exchange into its own address register")
    parts = enumerate(zip(_data(site), locators, strict=True))
    actions = [
        atomic.bind([data], result + n * atomic.dwords, locate) for n, (data, locate) in parts
    ]
    return _counted(site, in_turn(actions))


def _append(site: Site) -> Action:
    """Each wave moves a counter by its number of active lanes, and they all get the old value."""
    base, write = site.scalar_register(M0), site.vector_result(site.inst.operands[0])
    offset, sign = site.inst.modifier("offset"), 1 if site.name == "ds_append" else -1

    def run(waves: Waves) -> None:
        leaders = np.arange(0, waves.size, waves.wave_size)
        offsets = (waves.broadcast(base(waves))[leaders] & 0xFFFF).astype(np.int64) + offset
        piece = waves.residents.lds.resolve(offsets, waves.lds_starts, leaders, 4)
        counts = _where_active(waves, np.ones(waves.size, int)).reshape(waves.count, -1).sum(axis=1)
        counters, old = piece.region.window(4), []
        for place, count in zip(piece.offsets.tolist(), counts.tolist(), strict=True):
            old.append(counters.item(place))
            counters[place] = old[-1] + sign * count & DWORD
        write(waves, waves.broadcast(old))

    return _counted(site, run)


def _where_active(waves: Waves, values: Array) -> Array:
    """An inactive lane gives 0 to those who read it."""
    return values if waves.active is None else values * waves.active


def _permute(site: Site) -> Action:
    address, data = site.lanes(site.slot("addr")), site.lanes(site.slot("data0"))
    write, offset = site.vector_result(site.inst.operands[0]), site.inst.modifier("offset")
    reach = min(site.target.permute_lanes, site.target.wave_size)

    def run(waves: Waves) -> None:
        partners = np.arange(waves.size) & -reach | address(waves) + offset >> 2 & reach - 1
        if "bpermute" in site.name:
            values = data(waves) if "_fi_" in site.name else _where_active(waves, data(waves))
            write(waves, values[partners])
        else:
            lanes, received = waves.active_lanes(), np.zeros(waves.size, np.uint32)
            received[among(partners, lanes)] = among(data(waves), lanes)
            write(waves, received)

    return _counted(site, run)


def _swizzle(site: Site) -> Action:
    read, write = site.lanes(1), site.vector_result(site.inst.operands[0])
    sources = swizzle_lanes(site.inst.modifier("offset"), site.target.wave_size)

    def run(waves: Waves) -> None:
        by_wave = _where_active(waves, read(waves)).reshape(waves.count, -1)
        write(waves, by_wave.take(sources, 1).ravel())

    return _counted(site, run)


BINDERS: dict[str, Binder] = {
    r"ds_read(2|2st64|_addtid)?_[biu]\d+(_d16(_hi)?)?": _read,
    r"ds_read_b64_tr_b\d+": _read_transposed,
    r"ds_load_tr(8|16)_\w+": _load_transposed,
    r"ds_write(2|2st64|_addtid)?_b\d\w*": _write,
    r"ds_(append|consume)": _append,
    r"ds_b?permute(_fi)?_b32": _permute,
    r"ds_swizzle_b32": _swizzle,
    r"ds_(?!nop|load_tr)\w+": _atomic,
}
