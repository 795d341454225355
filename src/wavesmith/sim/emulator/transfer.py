"""Loads and stores, once an instruction's addressing has said where each lane goes."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wavesmith.sim.emulator import counters
from wavesmith.sim.emulator.access import READS, WRITES, Access, store_access
from wavesmith.sim.emulator.counters import EXPORTS, LOADS, MEMORY_ORDER, Outstanding
from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.memory import Piece, among, element_type
from wavesmith.sim.emulator.polling import note_poll
from wavesmith.sim.emulator.races import note_access
from wavesmith.sim.emulator.site import Action, Reader, Site
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import ANY, ENABLED

# Where each active lane's access lies. Lanes that are left out read 0 and write nothing.
Locator = Callable[[Waves], list[Piece]]

_SIZE_NAMES = {"byte": 1, "short": 2, "dword": 4}
_FORMAT = re.compile(
    r"_(?:([us]?)(byte|short|dword)(?:x(\d+))?|([uib])(\d+))(?:_addtid)?(_d16)?(_hi)?$"
)


class Format(NamedTuple):
    """What one lane moves, as the end of the instruction's name spells it."""

    width: int  # in bytes
    signed: bool = False
    half: int | None = None  # which half of the register, if only one

    @staticmethod
    def of(name: str) -> "Format":
        parts = _FORMAT.search(name)
        if parts is None:
            raise unsupported()
        sign, unit, count, letter, bits, d16, high = parts.groups()
        width = _SIZE_NAMES[unit] * int(count or 1) if unit else int(bits) // 8
        return Format(width, sign == "s" or letter == "i", int(bool(high)) if d16 else None)

    @property
    def dwords(self) -> int:
        return (self.width + 3) // 4


def issuer(site: Site, orders: list[tuple[int, int]]) -> Action:
    """Puts the instruction on each counter of `orders`, in its order. Bind its results first."""
    results, site.counted = site.writes, orders

    def issue(waves: Waves) -> None:
        for counter, order in orders:
            waves.counters.issue(counter, Outstanding(results, order, waves.at, 0, site.is_sample))

    return issue


def memory_counter(site: Site) -> int:
    """The counter of a vector memory instruction whose results are bound."""
    if site.is_sample:
        return site.counter_names.samples
    returns = site.writes or not site.flags & Flag.STORES or site.inst.modifier("lds")
    return LOADS if returns or "_lds_" in site.name else site.counter_names.stores


def memory_issuer(site: Site) -> Action:
    """For an instruction that goes to memory and nowhere else."""
    if not site.target.has(Feature.UNORDERED_LOAD_WRITES):  # there, only the counter is in order
        site.order = MEMORY_ORDER
    issue = issuer(site, [(memory_counter(site), MEMORY_ORDER)])
    if not site.target.has(Feature.LATE_STORE_DATA) or not site.flags & Flag.STORES:
        return issue
    # GFX6 reads a store's data some time after it issues, and counts that as an export.
    dwords = site.inst.dwords(site.slot("vdata"))
    held = counters.writes_to(counters.register_set(site.operand("vdata"), dwords))

    def issue_with_export(waves: Waves) -> None:
        issue(waves)
        waves.counters.issue(EXPORTS, Outstanding(held, MEMORY_ORDER, waves.at))

    return issue_with_export


def in_turn(actions: list[Action]) -> Action:
    def run(waves: Waves) -> None:
        for action in actions:
            action(waves)

    return run


def gather(waves: Waves, pieces: list[Piece], width: int, access: Access = READS) -> Array:
    """An element of `width` bytes for every lane."""
    waves.touched.append((pieces, width))
    if waves.residents.is_watched:
        note_access(waves, pieces, width, access)
    if len(pieces) == 1 and pieces[0].lanes is None:
        data = pieces[0].read(width)
    else:
        data = np.zeros(waves.size, element_type(width))
        for piece in pieces:
            assert piece.lanes is not None
            data.put(piece.lanes, piece.read(width))
    if pieces and pieces[-1].region.is_global:
        waves.residents.global_reads += 1
        if access.observes:
            note_poll(waves, pieces, data)
    return data


def scatter(waves: Waves, pieces: list[Piece], data: Array, access: Access = WRITES) -> None:
    waves.touched.append((pieces, data.itemsize))
    if waves.residents.is_watched:
        note_access(waves, pieces, data.itemsize, access, data)
    for piece in pieces:
        piece.write(among(data, piece.lanes))
        waves.residents.memory.changes += piece.region.is_global


def require_all_lanes(waves: Waves) -> None:
    if waves.active is not None and waves.active.reshape(waves.count, -1).std(1).any():
        raise Violation("a transposing read needs every lane to be on")


def extended(data: Array, signed: bool) -> Array:
    """Bytes or halves as dwords; wider data as it is."""
    if data.itemsize >= 4:
        return data
    return (data.view(f"i{data.itemsize}") if signed else data).astype(np.uint32)


def result_writer(site: Site, number: int, form: Format) -> Callable[[Waves, Array], None]:
    """Writes what `gather` gave to the registers from `number` on."""
    write = site.vector_result(number, form.dwords)
    if form.half is None:
        return lambda waves, data: write(waves, extended(data, form.signed))
    shift = 16 * form.half
    # With ECC a register can only be written whole, and the other half becomes 0.
    kept = 0 if site.target.sramecc in (ANY, ENABLED) else 0xFFFF0000 >> shift

    def write_half(waves: Waves, data: Array) -> None:
        write(waves, (extended(data, form.signed) & 0xFFFF) << shift | waves.vectors[number] & kept)

    return write_half


def stored_data(site: Site, number: int, form: Format) -> Reader:
    """What `scatter` takes, from the registers from `number` on."""
    read = site.vector_register(number, form.dwords)
    dtype = np.dtype(element_type(form.width))
    stride = max(4 // form.width, 1)
    first = stride // 2 if form.half else 0
    return lambda waves: read(waves).view(dtype)[first::stride]


def storer(site: Site, number: int, form: Format, locate: Locator) -> Action:
    read, access = stored_data(site, number, form), store_access(site.inst, site.target)
    return lambda waves: scatter(waves, locate(waves), read(waves), access)
