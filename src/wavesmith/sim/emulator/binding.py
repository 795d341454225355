"""Chooses the code that runs an instruction, and handles registers that are indexed by `m0`."""

import re
from collections.abc import Callable
from functools import cache

from wavesmith.mc.inst import Inst
from wavesmith.sim.emulator import (
    control,
    counted_barriers,
    cross_lane,
    data_share,
    graphics,
    lds_barriers,
    matrix_unit,
    mode,
    scalar_memory,
    tensor_unit,
    texture_unit,
    vector_memory,
    wave_sync,
)
from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.scalar_unit import bind_scalar
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.vector_unit import bind_dual, bind_vector, vector_operation
from wavesmith.sim.emulator.waves import Waves, uniform
from wavesmith.sim.semantics.scalar import SCALAR
from wavesmith.sim.semantics.table import Operation
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import BANK_OF, HALF, M0, OFF, VGPR0, ZERO, Bank

_BINDERS = (
    control.BINDERS
    | scalar_memory.BINDERS
    | texture_unit.BINDERS
    | graphics.BINDERS
    | vector_memory.BINDERS
    | wave_sync.BINDERS
    | counted_barriers.BINDERS
    | lds_barriers.BINDERS
    | tensor_unit.BINDERS
    | data_share.BINDERS
    | cross_lane.BINDERS
    | matrix_unit.BINDERS
)
_MINUS_ONE = ZERO + 65
_RELATIVE_MOVE = re.compile(r"([sv])_(mov|swap)rel(s?)(d?)(_2)?_(b\d+)")


@cache
def binder_for(name: str) -> Binder | None:
    """None for an instruction that the emulator does not know."""
    for pattern, binder in _BINDERS.items():  # first, as v_pk_mov_b32 is no packed v_mov_b32
        if re.fullmatch(pattern, name):
            return binder
    if name in SCALAR:
        return lambda site: bind_scalar(site, SCALAR[name])
    if re.fullmatch(r"v_pk_[a-z]+_[fb]32", name):
        return _packed_dwords
    if operation := vector_operation(name):
        return lambda site: bind_vector(site, operation)
    return _relative_move if _RELATIVE_MOVE.fullmatch(name) else None


def bind(site: Site) -> Action:
    if site.inst.form.is_withdrawn:
        raise Violation(f"the manual of {site.target.name} has no such instruction")
    if site.inst.form.halves:
        return _dual(site)
    binder = binder_for(site.name)
    if binder is None:
        raise unsupported()
    if site.mode & mode.INDEXES_VGPRS and site.flags & Flag.VALU:
        return _indexed(site, binder, lambda m0: _index_mode_distances(site, m0))
    return binder(site)


def _known(name: str) -> Operation:
    operation = vector_operation(name)
    if operation is None:
        raise unsupported()
    return operation


def _together(site: Site, halves: list[tuple[Inst, str]]) -> Action:
    """Run two instructions as one, each with the meaning of the name beside it."""
    parts = [(site.variant(inst), _known(name)) for inst, name in halves]
    run, site.is_arithmetic = bind_dual(parts), True
    for part, _ in parts:
        site.reads |= part.reads
        site.writes |= part.writes
    return run


def _dual(site: Site) -> Action:
    inst, halves, first = site.inst, [], 0
    for form in inst.form.halves:
        half = Inst(
            form, inst.operands[first : first + len(form.slots)], inst.modifiers, inst.literal
        )
        halves.append((half, form.instruction.name))
        first += len(form.slots)
    return _together(site, halves)


def _high_dword(operand: int) -> int:
    """Of a register pair, or of an inline constant."""
    if BANK_OF[operand]:
        return operand + 1
    return _MINUS_ONE if _MINUS_ONE <= operand < HALF else ZERO


def _packed_dwords(site: Site) -> Action:
    """Each dword of the result is an ordinary operation on the dwords that `op_sel` picks."""
    inst, name = site.inst, site.name.replace("_pk", "")
    is_move = name == "v_mov_b32"  # which takes one half from each source
    halves, repeats = [], site.target.has(Feature.PACKED_SCALAR_REPEATS)
    for half, (select, negate) in enumerate((("op_sel", "neg"), ("op_sel_hi", "neg_hi"))):
        picks = inst.modifier("op_sel" if is_move else select)
        sources = [
            _high_dword(each) if picks >> n & 1 and (each >= VGPR0 or not repeats) else each
            for n, each in enumerate(inst.operands[1:])
        ]
        operands = [inst.operands[0] + half, *([sources[half]] * 2 if is_move else sources)]
        modifiers = {"neg": inst.modifier(negate), "clamp": inst.modifier("clamp")}
        halves.append((Inst(inst.form, operands, modifiers, inst.literal), name))
    return _together(site, halves)


def _index_mode_distances(site: Site, m0: int) -> list[int]:
    """Bits 12 to 15 of `m0` say which of the three sources and the result move."""
    slots = zip(site.inst.form.slots, site.inst.operands, strict=True)
    return [
        m0 & 0xFF
        if BANK_OF[operand] == Bank.VGPR and slot.source >= 0 and m0 >> 12 + slot.source & 1
        else 0
        for slot, operand in slots
    ]


def _relative_move(site: Site) -> Action:
    unit, action, source, destination, separate, width = _RELATIVE_MOVE.findall(site.name)[0]
    plain = binder_for(f"{unit}_{action}_{width}")
    assert plain

    def distances(m0: int) -> list[int]:
        if separate or action == "swap":
            return [m0 >> 16 & 0x3FF, m0 & 0x3FF]
        return [m0 * bool(destination), m0 * bool(source)]

    return _indexed(site, plain, distances)


def _indexed(site: Site, binder: Binder, distances: Callable[[int], list[int]]) -> Action:
    """Bind the instruction anew, with its registers moved, for each value that `m0` takes."""
    inst = site.inst
    site.note_read(M0)

    @cache
    def bound(m0: int) -> tuple[Site, Action]:
        operands = [old + step for old, step in zip(inst.operands, distances(m0), strict=True)]
        if any(
            old != new and BANK_OF[old] != BANK_OF[min(new, OFF)]
            for old, new in zip(inst.operands, operands, strict=True)
        ):
            raise Violation(f"m0 is {m0:#x}, which indexes beyond the registers")
        moved = site.variant(Inst(inst.form, operands, inst.modifiers, inst.literal))
        return moved, binder(moved)

    def run(waves: Waves) -> None:
        moved, action = bound(uniform(waves.scalars[M0]))
        waves.residents.budget.check(moved.reads | moved.writes)
        moved.check_waits(waves)
        action(waves)

    return run
