"""Marking a kernel's global loads that nothing can have written first, so they may be scalar.

The scalar cache does not see vector stores. A forward dataflow finds what may have
been written at each point. Where work-items synchronise, that grows by whatever may have been
written before any such point, since another one may have come a different way. Synchronising
beyond the work-group also lets in what other kernels and the host wrote.
"""

from __future__ import annotations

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
from wavesmith.rewrite.edit import is_plain_access
from wavesmith.typed import Final

_MOST_BYTES: Final = 1024  # more would be spilled from SGPRs, for which there is limited room
_MOST_COMPARED: Final = 16  # stores whose addresses are compared with a load's
_SYNCHRONISED: Final = 1


def mark_invariant_loads(function: Function) -> bool:
    if not function.is_entry:
        return False
    events = [
        [value for value in block.body if value.flags & op.WRITES or _is_candidate(value)]
        for block in function.blocks
    ]
    if all(value.flags & op.WRITES for values in events for value in values):
        return False
    aliases = Aliases(function)
    bits: dict[Footprint, int] = {}
    writers = [value for each in events for value in each if value.flags & op.WRITES]
    stores = [value for value in writers if _is_lone_store(value)][:_MOST_COMPARED]
    effects = {store: _SYNCHRONISED << 1 + n for n, store in enumerate(stores)}
    effects.update({v: _effect(v, aliases, bits) for v in writers if v not in effects})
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
    repeated = {s for s in stores if s.block is not None and before[s.block.index] & effects[s]}
    published = 0
    for value, effect in effects.items():
        published |= found[value] if effect & _SYNCHRONISED else 0
    for value, written in found.items():
        if value not in effects and value.access is not None:
            mine = aliases.footprint(value)
            if written & _SYNCHRONISED:  # another work-item's scopes are not this one's
                written, mine = written | published, unscoped(mine[0], mine[1])
            if any(written & bit and footprints_overlap(f, mine) for f, bit in bits.items()):
                continue
            earlier = [s for s in stores if written & effects[s]]
            earlier = [s for s in earlier if footprints_overlap(aliases.footprint(s), mine)]
            # Addresses are compared only within one work-item and one round of any cycle.
            if not any(
                written & _SYNCHRONISED or s in repeated or aliases.may_alias(s, value)
                for s in earlier
            ):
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
            mask |= bits.setdefault(footprint, _SYNCHRONISED << 1 + _MOST_COMPARED + len(bits))
    return mask


def _is_lone_store(value: Value) -> bool:
    """One that is worth a bit of its own, so that its address can be told from a load's."""
    is_plain = value.op == op.STORE and is_plain_access(value)
    in_loop = value.block is None or value.block.loop is not None
    return is_plain and not in_loop and value.args[0].type.space == types.GLOBAL


def _is_candidate(value: Value) -> bool:
    access = value.access
    if value.op != op.LOAD or access is None:
        return False
    fits = value.type.size <= _MOST_BYTES
    return access.space == types.GLOBAL and not access.invariant and fits
