"""Stack colouring: allocas that are never live together share their bytes.

An alloca is live from a `lifetime.start` to the next `lifetime.end`, and always if it has no start.
Each becomes a part of the first larger one that has room for it beside those that it is live with.
The markers are then dropped, and no later pass needs them: it sees one object, and keeps the order
of its accesses.
"""

from __future__ import annotations

from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.upgrades import LIFETIME_START
from wavesmith.ir.values import NO_SCOPES, Access, Function, Value
from wavesmith.passes.optimise.allocas import is_marker, underlying
from wavesmith.rewrite.edit import Emitter
from wavesmith.typed import Final, final

_MOST_SHARED: Final = 256  # the largest allocas; placing them takes quadratic time


@final
class _Slot:
    def __init__(self, host: Value, number: int) -> None:
        self.host = host
        self.parts = [(0, host.aux.size, number)]  # each one's start, end and number

    def room_for(self, size: int, align: int, conflicts: int) -> int:
        """The lowest offset, or -1."""
        offset = 0
        for start, end, _ in sorted([part for part in self.parts if conflicts >> part[2] & 1]):
            if offset + size <= start:
                break
            offset = max(offset, types.align_up(end, align))
        return offset if offset + size <= self.host.aux.size else -1


def share_slots(function: Function) -> bool:
    markers = [value for block in function.blocks for value in block.body if is_marker(value)]
    if not markers:
        return False
    allocas = _marked_allocas(markers)
    guests = _place(allocas, _conflicts(function, allocas)) if len(allocas) > 1 else {}
    for block in function.blocks:
        block.body = [value for value in block.body if not is_marker(value)]
    if guests:
        _move_in(function, guests)
    function.sweep()
    return True


def _marked_allocas(markers: list[Value]) -> list[Value]:
    """The largest first. There are none if some marker may be of any alloca."""
    started: dict[Value, None] = {}
    for marker in markers:
        alloca = underlying(marker.args[0])
        if alloca.op != op.ALLOCA and alloca.op != op.UNDEF:
            return []
        is_fixed = alloca.block is not None and alloca.block.index == 0 and not alloca.args
        if is_fixed and marker.symbol == LIFETIME_START and alloca.type.space == types.PRIVATE:
            started[alloca] = None
    return sorted(started, key=_size, reverse=True)[:_MOST_SHARED]


def _size(alloca: Value) -> int:
    return alloca.aux.size


def _conflicts(function: Function, allocas: list[Value]) -> list[int]:
    """For each alloca, a bit for each that may be live with it."""
    numbers = {alloca: number for number, alloca in enumerate(allocas)}
    events: list[list[tuple[int, bool]]] = []
    for block in function.blocks:
        found = [(underlying(v.args[0]), v.symbol) for v in block.body if is_marker(v)]
        events.append([(numbers[a], name == LIFETIME_START) for a, name in found if a in numbers])
    conflicts = [0] * len(allocas)
    live_out = [0] * len(function.blocks)
    changed = True
    while changed:
        poll()
        changed = False
        for block in function.blocks:
            live = 0
            for pred in block.preds:
                live |= live_out[pred.index]
            for number, starts in events[block.index]:
                if starts:
                    conflicts[number] |= live
                live = live | 1 << number if starts else live & ~(1 << number)
            changed = changed or live != live_out[block.index]
            live_out[block.index] = live
    for number in range(len(allocas)):
        for other in range(len(allocas)):
            conflicts[other] |= (conflicts[number] >> other & 1) << number
    return conflicts


def _access(alloca: Value) -> Access:
    assert alloca.access is not None
    return alloca.access


def _place(allocas: list[Value], conflicts: list[int]) -> dict[Value, tuple[Value, int]]:
    """The host and the offset of each alloca that has found room in another."""
    slots: list[_Slot] = []
    guests: dict[Value, tuple[Value, int]] = {}
    for number, alloca in enumerate(allocas):
        size, align = alloca.aux.size, _access(alloca).align
        for slot in slots:
            offset = slot.room_for(size, align, conflicts[number])
            if offset >= 0:
                slot.parts.append((offset, offset + size, number))
                _access(slot.host).align = max(_access(slot.host).align, align)
                guests[alloca] = slot.host, offset
                break
        else:
            slots.append(_Slot(alloca, number))
    return guests


def _move_in(function: Function, guests: dict[Value, tuple[Value, int]]) -> None:
    emitter = Emitter(function.blocks[0])
    hosts = {host for host, _ in guests.values()}
    for value in emitter.old:
        if value in hosts:
            emitter.keep(value)
    for value in emitter.old:
        if value in guests:
            emitter.line = value.line
            value.replacement = emitter.offset(*guests[value])
        elif value not in hosts:
            emitter.keep(value)
    # Alias scopes may say that two of them are apart.
    for block in function.blocks:
        for value in block.body:
            if value.access is not None and value.access.space in (types.PRIVATE, types.FLAT):
                value.access.scopes = value.access.noalias = NO_SCOPES
