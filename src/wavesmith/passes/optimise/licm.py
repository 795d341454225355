"""LICM: hoisting what does not change in a loop to the block before it.

Blocks are visited in order, and each operation goes straight to the outermost loop that none of
its operands is in. `sink` takes arithmetic back if registers run short, but cannot do that for a
load. So a load moves only out of its own loop, while that has registers to spare, if every round
runs it and nothing in the loop can write what it reads.
"""

from __future__ import annotations

from wavesmith.analysis.alias import Aliases, Writers
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Function, Loop, Value
from wavesmith.rewrite.edit import (
    give_preheaders,
    insert_before_end,
    is_plain_access,
    is_speculatable,
    loop_blocks,
    reducible_loops,
    round_ends,
)
from wavesmith.typed import Final, final

_MAX_LIVE_THROUGH: Final = 128  # dwords: half of the VGPRs, leaving the rest for the loop's body
_MAX_COMPARED: Final = 64  # writers in a loop whose addresses are compared with a load's


def hoist_invariants(function: Function) -> bool:
    if not reducible_loops(function) or not _Hoister(function).has_work():
        return False
    give_preheaders(function)
    _Hoister(function).run()
    function.sweep()
    return True


def _is_invariant(value: Value, loop: Loop) -> bool:
    return all(loop.is_invariant(arg) for arg in value.args)


@final
class _Hoister:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.aliases = Aliases(function)
        self.loads: dict[Loop, _Loads] = {}

    def has_work(self) -> bool:
        for block in self.function.blocks:
            for value in block.body if block.loop is not None else []:
                if self._outermost_left(value, block.loop) is not None:
                    return True
        return False

    def run(self) -> None:
        for block in self.function.blocks:
            staying: list[Value] = []
            for value in block.body:
                left = self._outermost_left(value, block.loop)
                if left is None:
                    staying.append(value)
                else:
                    assert left.header.dominator is not None
                    insert_before_end(left.header.dominator, [value])
            block.body = staying

    def _outermost_left(self, value: Value, loop: Loop | None) -> Loop | None:
        if loop is None or not _is_invariant(value, loop):
            return None
        if value.op == op.LOAD and is_plain_access(value):
            if loop not in self.loads:
                self.loads[loop] = _Loads(self.function, loop, self.aliases)
            return loop if self.loads[loop].admit(value) else None
        if not is_speculatable(value):
            return None
        while loop.parent is not None and _is_invariant(value, loop.parent):
            loop = loop.parent
        return loop


@final
class _Loads:
    """Decides which of a loop's invariant loads leave it."""

    def __init__(self, function: Function, loop: Loop, aliases: Aliases) -> None:
        values = [value for block in loop_blocks(function, loop) for value in block.body]
        self.aliases = aliases
        self.writers = Writers(aliases, values)
        traps = any(value.symbol == "llvm.trap" for value in self.writers.values)
        self.is_pinned = traps or self.writers.synchronise
        self.ends = round_ends(function, loop)
        outside = {a for v in values for a in v.args if a.block and not loop.holds(a.block)}
        self.live_through = sum([value.type.dwords for value in [*outside, *loop.header.phis]])

    def admit(self, load: Value) -> bool:
        assert load.block is not None
        if self.is_pinned or not all(load.block.dominates(end) for end in self.ends):
            return False
        writers = self.writers.values
        if self.writers.clobber(load) and (
            len(writers) > _MAX_COMPARED or any(self.aliases.clobbers(w, load) for w in writers)
        ):
            return False
        self.live_through += load.type.dwords
        return self.live_through <= _MAX_LIVE_THROUGH
