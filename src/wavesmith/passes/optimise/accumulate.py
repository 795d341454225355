"""Scalar promotion: a location stays in a register while a loop updates it, as in `s[i] += a[k]`.

The address must not change in the loop, every round must store to it, and nothing else in the loop
may overlap it. It is then loaded before the loop, and stored where the loop is left.
"""

from __future__ import annotations

from wavesmith.analysis.alias import Aliases, accessed_type
from wavesmith.ir import cfg, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Loop, Value
from wavesmith.rewrite.edit import (
    Emitter,
    give_preheaders,
    is_plain_access,
    loop_blocks,
    new_alloca,
    reducible_loops,
    round_ends,
)
from wavesmith.rewrite.ssa import promote_variables
from wavesmith.typed import Final

MAX_ACCESSES: Final = 64  # in a loop; they are compared in pairs


def accumulate_in_registers(function: Function) -> bool:
    """For innermost loops whose one exit is at the latch."""
    loops = reducible_loops(function)
    outer = {loop.parent for loop in loops}
    aliases = Aliases(function)
    plans = [_locations(function, loop, aliases) for loop in loops if loop not in outer]
    if not any(plans):
        return False
    give_preheaders(function)
    variables: list[Value] = []
    for locations in filter(None, plans):
        home = locations[0][0].block
        assert home is not None and home.loop is not None
        header = home.loop.header
        latch = next(pred for pred in header.preds if home.loop.holds(pred))
        after = latch.succs[1 - latch.succs.index(header)]
        gate = cfg.gather_preds(function, after, [after.preds.index(latch)], "exit")
        variables += [_keep_in_variable(home.loop, gate, accesses) for accesses in locations]
    cfg.analyse(function)
    promote_variables(function, variables)
    return True


def _locations(function: Function, loop: Loop, aliases: Aliases) -> list[list[Value]]:
    """The accesses to each location that can be kept in a register, a store first."""
    blocks = loop_blocks(function, loop)
    ends = round_ends(function, loop)
    accesses = [v for block in blocks for v in block.body[:-1] if v.flags & (op.READS | op.WRITES)]
    if len(ends) != 2 or ends[0] is not ends[1] or ends[0].succs.count(loop.header) != 1:
        return []
    if len(accesses) > MAX_ACCESSES or not all(map(is_plain_access, accesses)):
        return []
    found: dict[object, list[Value]] = {}
    for store in accesses:
        if store.op != op.STORE or not loop.is_invariant(store.args[0]):
            continue
        assert store.block is not None
        location = aliases.location(store)
        others = [each for each in accesses if each is not store and aliases.may_alias(store, each)]
        alike = all(aliases.location(other) == location for other in others)
        if alike and accessed_type(store).kind < types.ARRAY and store.block.dominates(ends[0]):
            found[location] = [store, *others]
    return list(found.values())


def _keep_in_variable(loop: Loop, gate: Block, accesses: list[Value]) -> Value:
    store = accesses[0]
    assert store.access is not None and loop.header.dominator is not None
    pointer, type, align = store.args[0], accessed_type(store), store.access.align
    variable = new_alloca(type, 1)
    for block, source, target in (
        (loop.header.dominator, pointer, variable),
        (gate, variable, pointer),
    ):
        emitter = Emitter(block)
        emitter.line = store.line
        block.body = emitter.old[:-1]
        emitter.store(target, emitter.load(type, source, align), align)
        emitter.keep(emitter.old[-1])
    for access in accesses:
        access.args[0] = variable
    return variable
