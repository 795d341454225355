"""Keeping a memory location in a register while a loop updates it, as in `sum[i] += a[k]`.

The address must not change in the loop, every round must store to it, and nothing else in the loop
may touch its object. It is then loaded before the loop, and stored where the loop is left.
"""

from __future__ import annotations

from typing import Final

from wavesmith.analysis.addresses import Origins, spaces_overlap
from wavesmith.ir import cfg, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Loop, Value
from wavesmith.passes.optimise.allocas import accessed_type
from wavesmith.rewrite.edit import (
    Emitter,
    give_preheaders,
    is_plain_access,
    loop_blocks,
    new_alloca,
)
from wavesmith.rewrite.ssa import promote_variables

MAX_ACCESSES: Final = 64  # in a loop; they are compared in pairs


def accumulate_in_registers(function: Function) -> bool:
    """For innermost loops whose one exit is at the latch."""
    loops = give_preheaders(function)
    outer = {loop.parent for loop in loops}
    loops = [loop for loop in loops if loop not in outer]
    if not loops:
        return False
    origins = Origins(function)
    plans = [(loop, _locations(function, loop, origins)) for loop in loops]
    variables: list[Value] = []
    for loop, locations in plans:
        if locations:
            latch = next(pred for pred in loop.header.preds if loop.holds(pred))
            after = latch.succs[1 - latch.succs.index(loop.header)]
            gate = cfg.gather_preds(function, after, [after.preds.index(latch)], "exit")
            variables += [_keep_in_variable(loop, gate, accesses) for accesses in locations]
    if variables:
        cfg.analyse(function)
        promote_variables(function, variables)
    return bool(variables)


def _locations(function: Function, loop: Loop, origins: Origins) -> list[list[Value]]:
    """The accesses to each location that can be kept in a register, a store first."""
    blocks = loop_blocks(function, loop)
    ends = [b for b in blocks for succ in b.succs if succ is loop.header or not loop.holds(succ)]
    accesses = [v for block in blocks for v in block.body[:-1] if v.flags & (op.READS | op.WRITES)]
    if len(ends) != 2 or ends[0] is not ends[1] or ends[0].succs.count(loop.header) != 1:
        return []
    if len(accesses) > MAX_ACCESSES or not all(map(is_plain_access, accesses)):
        return []
    found: dict[Value, list[Value]] = {}
    for store in accesses:
        pointer, type = store.args[0], accessed_type(store)
        if store.op != op.STORE or (pointer.block is not None and loop.holds(pointer.block)):
            continue
        assert store.block is not None
        rivals = [other for other in accesses if _may_overlap(other.args[0], pointer, origins)]
        alike = all(other.args[0] is pointer and accessed_type(other) is type for other in rivals)
        if alike and type.kind < types.ARRAY and store.block.dominates(ends[0]):
            found[pointer] = [store, *[other for other in rivals if other is not store]]
    return list(found.values())


def _may_overlap(first: Value, second: Value, origins: Origins) -> bool:
    shared = first is second or origins.of(first) & origins.of(second) != 0
    return shared and spaces_overlap(first.type.space, second.type.space)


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
