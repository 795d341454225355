"""Marking a kernel's global loads that nothing can have written first, so they may be scalar.

The scalar cache does not see vector stores. A forward dataflow finds what may have
been written at each point. Where work-items synchronise, that grows by whatever may have been
written before any such point, since another one may have come a different way. Synchronising
beyond the work-group also lets in what other kernels and the host wrote.
"""

from __future__ import annotations

from typing import Final

from wavesmith.analysis.alias import (
    SHARED,
    Aliases,
    Footprint,
    footprints_overlap,
    spaces_overlap,
    synchronises,
    unscoped,
)
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import ACQUIRE, WORKGROUP, Function, Value

_MOST_BYTES: Final = 1024  # more would be spilled from SGPRs, for which there is limited room
_SYNCHRONISED: Final = 1


def mark_invariant_loads(function: Function) -> bool:
    if not function.is_kernel:
        return False
    events = [
        [value for value in block.body if value.flags & op.WRITES or _is_candidate(value)]
        for block in function.blocks
    ]
    if all(value.flags & op.WRITES for values in events for value in values):
        return False
    aliases = Aliases(function)
    bits: dict[Footprint, int] = {}
    effects = {v: _effect(v, aliases, bits) for each in events for v in each if v.flags & op.WRITES}
    before = [0] * len(function.blocks)
    found: dict[Value, int] = {}  # what may have been written before each event
    changed = True
    while changed:
        changed = False
        for block in function.blocks:
            written = before[block.index]
            for value in events[block.index]:
                written = found[value] = written | effects.get(value, 0)
            for succ in block.succs:
                if written & ~before[succ.index]:
                    before[succ.index] |= written
                    changed = changed or succ.index <= block.index
    published = 0
    for value, effect in effects.items():
        published |= found[value] if effect & _SYNCHRONISED else 0
    for value, written in found.items():
        if value not in effects and value.access is not None:
            mine = aliases.footprint(value)
            if written & _SYNCHRONISED:  # another work-item's scopes are not this one's
                written, mine = written | published, unscoped(mine[0], mine[1])
            if not any(written & bit and footprints_overlap(f, mine) for f, bit in bits.items()):
                value.access.invariant = changed = True
    return changed


def _effect(writer: Value, aliases: Aliases, bits: dict[Footprint, int]) -> int:
    """What it writes, as a mask. Each footprint is given a bit when it is first met."""
    stores, access = aliases.stores(writer), writer.access
    if access is not None and access.ordering & ACQUIRE and access.scope > WORKGROUP:
        stores.append(unscoped(types.GLOBAL, SHARED))
    mask = _SYNCHRONISED if synchronises(writer) else 0
    for footprint in stores:
        if spaces_overlap(footprint[0], types.GLOBAL):
            mask |= bits.setdefault(footprint, _SYNCHRONISED << 1 + len(bits))
    return mask


def _is_candidate(value: Value) -> bool:
    access = value.access
    if value.op != op.LOAD or access is None:
        return False
    fits = value.type.size <= _MOST_BYTES
    return access.space == types.GLOBAL and not access.invariant and fits
