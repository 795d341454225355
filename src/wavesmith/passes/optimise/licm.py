"""Hoisting what does not change in a loop to the block before it.

Blocks are visited in order, and each operation goes straight to the outermost loop that none of
its operands is in. A load moves only out of its own loop, if every round runs it and nothing in
the loop can write what it reads.
"""

from __future__ import annotations

from typing import final

from wavesmith.analysis.addresses import ANYTHING, Origins, synchronises
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Loop, Value
from wavesmith.rewrite.edit import (
    give_preheaders,
    insert_before_end,
    is_plain_access,
    is_speculatable,
    loop_blocks,
)


def hoist_invariants(function: Function) -> bool:
    if not give_preheaders(function):
        return False
    memory = _LoopMemory(function)
    changed = False
    for block in function.blocks:
        loop = block.loop
        if loop is None:
            continue
        staying: list[Value] = []
        for value in block.body:
            left = _outermost_left(value, loop, memory)
            if left is None:
                staying.append(value)
            else:
                assert left.header.dominator is not None
                insert_before_end(left.header.dominator, [value])
                changed = True
        block.body = staying
    if changed:
        function.sweep()
    return changed


def _is_invariant(value: Value, loop: Loop) -> bool:
    return not any(arg.block is not None and loop.holds(arg.block) for arg in value.args)


def _outermost_left(value: Value, loop: Loop, memory: _LoopMemory) -> Loop | None:
    if not _is_invariant(value, loop):
        return None
    if value.op == op.LOAD:
        return loop if is_plain_access(value) and memory.can_leave(value, loop) else None
    if not is_speculatable(value):
        return None
    while loop.parent is not None and _is_invariant(value, loop.parent):
        loop = loop.parent
    return loop


@final
class _LoopMemory:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.origins = Origins(function)
        self.written: dict[tuple[Loop, int], int] = {}  # by loop and address space
        self.ends: dict[Loop, list[Block]] = {}  # the blocks where a round can end

    def can_leave(self, load: Value, loop: Loop) -> bool:
        assert load.block is not None
        if loop not in self.ends:
            self.ends[loop] = [
                block
                for block in loop_blocks(self.function, loop)
                if any(succ is loop.header or not loop.holds(succ) for succ in block.succs)
            ]
        if not all(load.block.dominates(end) for end in self.ends[loop]):
            return False
        key = (loop, load.args[0].type.space)
        if key not in self.written:
            self.written[key] = self._find_written(loop, key[1])
        return not self.written[key] & self.origins.of(load.args[0])

    def _find_written(self, loop: Loop, space: int) -> int:
        mask = 0
        for block in loop_blocks(self.function, loop):
            for value in block.body:
                if value.flags & op.WRITES:
                    if synchronises(value) or value.symbol == "llvm.trap":
                        return ANYTHING
                    mask |= self.origins.written(value, space)
        return mask
