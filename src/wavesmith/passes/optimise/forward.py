"""Store-to-load forwarding, and dropping loads that repeat an earlier one.

The accesses whose data is still available flow down the dominator tree. At a merge, only what
nothing in the function can write survives.
"""

from __future__ import annotations

from typing import Final

from wavesmith.analysis.alias import Aliases, Writers
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Value
from wavesmith.rewrite.edit import is_plain_access

_MAX_AVAILABLE: Final = 32  # keeps the pass linear, and values from staying in registers for long


def forward_memory(function: Function) -> bool:
    values = [v for block in function.blocks for v in block.body if v.flags & op.EFFECTS]
    accesses = [value for value in values if is_plain_access(value)]
    if not _reloads(accesses, Aliases(function)):
        return False
    aliases = Aliases(function)
    writers = Writers(aliases, values)
    at_end: list[dict[object, Value]] = []
    for block in function.blocks:
        poll()
        available = {} if block.dominator is None else at_end[block.dominator.index].copy()
        if len(block.preds) > 1:
            available = {key: old for key, old in available.items() if not writers.clobber(old)}
        at_end.append(_forward_in(block, available, aliases))
    if all(access.replacement is None for access in accesses):
        return False
    function.sweep()
    return True


def _reloads(accesses: list[Value], aliases: Aliases) -> bool:
    """Whether some load is from the location of an earlier access, whatever lies between."""
    end = max([n + 1 for n, access in enumerate(accesses) if n and access.op == op.LOAD], default=0)
    firsts: dict[object, Value] = {}
    for access in accesses[:end]:
        first = firsts.setdefault(aliases.location(access), access)
        if first is not access and access.op == op.LOAD:
            return True
    return False


def _forward_in(
    block: Block, available: dict[object, Value], aliases: Aliases
) -> dict[object, Value]:
    """`available` has the latest access to each location."""
    for value in block.body[:-1]:
        if value.flags & op.WRITES:
            available = {k: old for k, old in available.items() if not aliases.clobbers(value, old)}
        if is_plain_access(value):
            earlier = available.setdefault(aliases.location(value), value)
            if earlier is not value and value.op == op.LOAD:
                value.replacement = earlier if earlier.op == op.LOAD else earlier.args[1]
            elif len(available) > _MAX_AVAILABLE:
                del available[next(iter(available))]
    return available
