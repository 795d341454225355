"""Store-to-load forwarding, and dropping loads that repeat an earlier one.

The latest operations on memory flow down the dominator tree. Past a merge, only the loads remain
whose bytes nothing in the function can write. Aliases are asked for only once a location recurs.
"""

from __future__ import annotations

from wavesmith.analysis.alias import Aliases, Writers, accessed_type
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Function, Value
from wavesmith.rewrite.edit import is_plain_access
from wavesmith.typed import Final

_MAX_RECENT: Final = 48  # keeps the pass linear, and values from staying in registers for long


def forward_memory(function: Function) -> bool:
    effects = [[v for v in block.body[:-1] if v.flags & op.EFFECTS] for block in function.blocks]
    values = [value for each in effects for value in each]
    last_loads = {v.type: v.id for v in values if v.op == op.LOAD}
    aliases = Aliases(function)
    writers = Writers(aliases, values)
    accesses: dict[object, set[Value]] = {}  # by location
    at_end: list[list[Value]] = []
    for block in function.blocks:
        poll()
        recent = [] if block.dominator is None else at_end[block.dominator.index].copy()
        if len(block.preds) > 1:
            recent = [old for old in recent if old.op == op.LOAD and not writers.clobber(old)]
        for value in effects[block.index]:
            if is_plain_access(value) and value.id <= last_loads.get(accessed_type(value), -1):
                same = accesses.setdefault(aliases.location(value), set())
                if same and value.op == op.LOAD and _forward(value, same, recent, aliases):
                    continue
                same.add(value)
            recent.append(value)
            del recent[:-_MAX_RECENT]
        at_end.append(recent)
    changed = any(value.replacement is not None for value in values)
    if changed:
        function.sweep()
    return changed


def _forward(load: Value, same: set[Value], recent: list[Value], aliases: Aliases) -> bool:
    """`same` has the accesses to its location."""
    position = len(recent) - 1
    while position >= 0 and recent[position] not in same:
        position -= 1
    between = [old for old in recent[position + 1 :] if old.flags & op.WRITES]
    if position < 0 or any(aliases.clobbers(writer, load) for writer in between):
        return False
    earlier = recent[position]
    load.replacement = earlier if earlier.op == op.LOAD else earlier.args[1]
    if earlier.range != load.range:  # it must not be poison where this one was not
        earlier.range = None
    return True
