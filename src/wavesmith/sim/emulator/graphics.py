"""Exports, and the interpolation of a pixel's parameters.

`m0` says where the parameters are in LDS, and in its upper half which quads start a primitive.
Each attribute has twelve dwords for each primitive: P0, P10 and P20, of four channels each.
"""

from collections.abc import Callable

import numpy as np

from wavesmith.mc.printer import format_instruction
from wavesmith.sim.emulator import counters, mode
from wavesmith.sim.emulator.counters import EXPORTS, Outstanding
from wavesmith.sim.emulator.dispatch import Export
from wavesmith.sim.emulator.faults import unsupported
from wavesmith.sim.emulator.modifiers import source_reader
from wavesmith.sim.emulator.site import Action, Binder, Reader, Site
from wavesmith.sim.emulator.transfer import extended, in_turn, issuer
from wavesmith.sim.emulator.vector_unit import vector_operation, writer_for
from wavesmith.sim.emulator.waves import Waves, uniform
from wavesmith.sim.semantics.rounding import TOWARD_ZERO, fma, half_toward_zero
from wavesmith.sim.semantics.table import Array, Operation, kind
from wavesmith.target.registers import EXEC, M0, OFF

_P0, _P10, _P20 = range(3)
_MOVED = (_P10, _P20, _P0)
_ATTRIBUTE_BYTES = 48
_DIRECT_TYPES = {0: (1, False), 1: (2, False), 2: (4, False), 4: (1, True), 5: (2, True)}


def _export(site: Site) -> Action:
    """It reads its registers, and `exec`, some time after it issues."""
    inst, goal = site.inst, format_instruction(site.inst, site.target).split()[1]
    readers = [None if each == OFF else site.vector_register(each) for each in inst.operands[1:]]
    row = site.scalar_register(M0) if inst.modifier("row_en") else None
    held = counters.writes_to(site.reads & ~(1 << M0) | counters.register_set(EXEC, 2))
    order = counters.EXPORT_ORDERS[goal[:3] if goal[:3] in counters.EXPORT_ORDERS else "mrt"]
    done, paired, masks = [bool(inst.modifier(name)) for name in ("done", "compr", "vm")]

    def run(waves: Waves) -> None:
        active = waves.active_flags()
        channels = [read and np.where(active, read(waves), 0) for read in readers]
        number = row and uniform(row(waves))
        export = Export(goal, active, channels, done, paired, masks, number)
        waves.residents.dispatch.exports.append(export)
        waves.counters.issue(EXPORTS, Outstanding(held, order, waves.at))

    return run


def _whole_quads(waves: Waves) -> Array:
    return waves.active_flags().reshape(-1, 4).any(axis=1).repeat(4)


def _read_lds(waves: Waves, offsets: Array, width: int) -> Array:
    """For every lane of a quad that has one active."""
    lanes = np.flatnonzero(_whole_quads(waves))
    data = np.zeros(waves.size, f"u{width}")
    piece = waves.residents.lds.resolve(offsets[lanes], waves.lds_starts, lanes, width)
    data[lanes] = piece.read(width)
    return data


def _parameters(site: Site) -> Callable[[Waves, Array | int], Array]:
    number, channel = divmod(site.operand("attribute"), 4)
    read_m0 = site.scalar_register(M0)

    def read(waves: Waves, which: Array | int) -> Array:
        m0, quads = uniform(read_m0(waves)), waves.lane_numbers.astype(np.int64) >> 2
        starts = m0 >> 16 & (1 << waves.wave_size // 4 - 1) - 1
        primitive = np.bitwise_count(starts & (1 << quads) - 1).astype(np.int64)
        entry = number * (starts.bit_count() + 1) + primitive
        return _read_lds(
            waves, (m0 & 0xFFFF) + _ATTRIBUTE_BYTES * entry + 16 * which + 4 * channel, 4
        )

    return read


def _fma_for(site: Site) -> Operation:
    found = vector_operation(f"v_fma_f{site.inst.form.slots[0].type.bits}")
    assert found is not None
    return found


def _source(site: Site, slot: str, lane: int = -1) -> Reader:
    """As floats of 32 bits. With a `lane`, from that one of each quad."""
    index = site.slot(slot)
    own, bits = site.lanes(index), site.inst.form.slots[index].type.bits
    raw: Reader = own if lane < 0 else lambda waves: own(waves)[lane::4].repeat(4)
    read = source_reader(site, index, kind(f"f{bits}"), raw, _fma_for(site))
    return lambda waves: read(waves).astype(np.float32)


def _multiply_add(site: Site, factor: Reader, weight: Reader, addend: Reader) -> Action:
    write, is_half = writer_for(site, 0, _fma_for(site)), site.inst.form.slots[0].type.bits == 16
    truncates = "rtz" in site.name or mode.rounding(site.mode, kind("f16")) == TOWARD_ZERO

    def run(waves: Waves) -> None:
        total = fma(factor(waves), weight(waves), addend(waves))
        write(waves, half_toward_zero(total) if is_half and truncates else total)

    return run


def _interpolate(site: Site) -> Action:
    if "wait_exp" in site.inst.form.modifiers:
        return _from_registers(site)
    read, step = _parameters(site), site.name.split("_")[2]
    if step == "mov":
        write, which = (
            site.vector_result(site.inst.operands[0]),
            _MOVED[site.operand("parameter") % 3],
        )
        return lambda waves: write(waves, read(waves, which))

    def floats(bits: Array) -> Array:
        if "f16" not in site.name:
            return bits.view(np.float32)
        return bits.view(np.float16)[site.inst.modifier("high") :: 2].astype(np.float32)

    def parameter(which: int) -> Reader:
        return lambda waves: floats(read(waves, which))

    if step == "p2":
        addend = _source(site, "src2" if "f16" in site.name else "vdst")
        return _multiply_add(site, parameter(_P20), _source(site, "src1"), addend)
    base = site.lanes(site.slot("src2")) if step == "p1lv" else lambda waves: read(waves, _P0)
    return _multiply_add(site, parameter(_P10), _source(site, "src1"), lambda w: floats(base(w)))


def _from_registers(site: Site) -> Action:
    """It has a wait for parameter loads built in, which must come before its own check."""
    own, allowed = site.variant(site.inst), site.inst.modifier("wait_exp")
    is_first = "p10" in site.name
    factor = _source(own, "src0", _P10 if is_first else _P20)
    compute = _multiply_add(own, factor, _source(own, "src1"), _source(own, "src2", is_first - 1))

    def run(waves: Waves) -> None:
        if allowed < site.counter_names.capacities[EXPORTS]:
            waves.counters.wait(EXPORTS, allowed)
        waves.residents.budget.check(own.reads | own.writes)
        own.check_waits(waves)
        compute(waves)

    return run


def _load_for_quads(site: Site, read: Reader) -> Action:
    number = site.inst.operands[0]
    site.note_write(number)
    site.order = counters.PARAMETER_ORDER

    def run(waves: Waves) -> None:
        waves.vectors[number] = np.where(_whole_quads(waves), read(waves), waves.vectors[number])

    return in_turn([run, issuer(site, [(EXPORTS, site.order)])])


def _load_parameter(site: Site) -> Action:
    """The first three lanes of a quad get P0, P10 and P20, and the last gets 0."""
    read = _parameters(site)

    def in_lanes(waves: Waves) -> Array:
        places = waves.lane_numbers.astype(np.int64) & 3
        return np.where(places < 3, read(waves, places % 3), np.uint32(0))

    return _load_for_quads(site, in_lanes)


def _load_direct(site: Site) -> Action:
    read_m0 = site.scalar_register(M0)

    def read(waves: Waves) -> Array:
        m0 = uniform(read_m0(waves))
        if m0 >> 16 & 7 not in _DIRECT_TYPES:
            raise unsupported(f"the data type {m0 >> 16 & 7} in m0")
        width, is_signed = _DIRECT_TYPES[m0 >> 16 & 7]
        return extended(_read_lds(waves, np.full(waves.size, m0 & 0xFFFF), width), is_signed)

    return _load_for_quads(site, read)


BINDERS: dict[str, Binder] = {
    "exp": _export,
    r"v_interp_\w+": _interpolate,
    "lds_param_load": _load_parameter,
    "lds_direct_load": _load_direct,
}
