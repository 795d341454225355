"""Forwarding stored values to loads, and dropping loads that repeat an earlier one.

What memory is known to hold flows down the dominator tree. At a merge, only what nothing in the
function can write survives. Addresses are compared by their parts, so repeated integer and
pointer arithmetic is merged first.
"""

from __future__ import annotations

from typing import Final, final

from wavesmith.analysis.addresses import ANYTHING, Origins, address_of, synchronises
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Block, Function, Value, resolve, same_value
from wavesmith.rewrite.edit import is_plain_access

_MAX_FACTS: Final = 32  # keeps the pass linear, and values from staying in registers for long


def forward_memory(function: Function) -> bool:
    merged = _merge_arithmetic(function)
    forwarder = _Forwarder(function)
    known: list[list[_Fact]] = []
    for block in function.blocks:
        facts = [] if block.dominator is None else known[block.dominator.index].copy()
        if len(block.preds) > 1:
            facts = [fact for fact in facts if forwarder.is_never_written(fact)]
        known.append(forwarder.visit(block, facts))
    if forwarder.changed:
        function.sweep()
    return merged or forwarder.changed


def _merge_arithmetic(function: Function) -> bool:
    latest: dict[tuple[object, ...], Value] = {}
    changed = False
    for block in function.blocks:
        for value in block.body:
            if value.flags & op.EFFECTS or value.type.kind not in (types.INTEGER, types.POINTER):
                continue
            if value.op == op.ASM or value.op == op.FREEZE:
                continue
            args = [resolve(arg) for arg in value.args]
            operands = [(arg.type, arg.imm) if arg.op == op.CONST else arg for arg in args]
            key = (value.op, value.type, value.aux, value.imm, value.flags, value.symbol, *operands)
            earlier = latest.get(key)
            if earlier is not None and earlier.block is not None and earlier.block.dominates(block):
                value.replacement = earlier
                changed = True
            else:
                latest[key] = value
    if changed:
        function.sweep()
    return changed


@final
class _Fact:
    """Memory at `pointer` holds `data`."""

    def __init__(self, pointer: Value, data: Value, origin: int) -> None:
        self.address = address_of(pointer)
        self.space = pointer.type.space
        self.data = data
        self.origin = origin

    def distance(self, other: _Fact) -> int | None:
        """How many bytes further on the other one starts, if that is constant."""
        mine, theirs = self.address, other.address
        if not same_value(mine.base, theirs.base) or mine.terms != theirs.terms:
            return None
        distance = theirs.offset - mine.offset
        return distance if abs(distance) < 1 << 31 else None

    def is_apart_from(self, other: _Fact) -> bool:
        distance = self.distance(other)
        if distance is None:
            return False
        return not -other.data.type.stored_bytes < distance < self.data.type.stored_bytes


@final
class _Forwarder:
    def __init__(self, function: Function) -> None:
        self.origins = Origins(function)
        self.writers = [v for block in function.blocks for v in block.body if v.flags & op.WRITES]
        self.written: dict[int, int] = {}  # anywhere in the function, by address space
        self.changed = False

    def _clobbered(self, writer: Value, space: int) -> int:
        return ANYTHING if synchronises(writer) else self.origins.written(writer, space)

    def is_never_written(self, fact: _Fact) -> bool:
        if fact.space not in self.written:
            self.written[fact.space] = 0
            for writer in self.writers:
                self.written[fact.space] |= self._clobbered(writer, fact.space)
        return not self.written[fact.space] & fact.origin

    def visit(self, block: Block, facts: list[_Fact]) -> list[_Fact]:
        for value in block.body:
            fact: _Fact | None = None
            if is_plain_access(value):
                data = value if value.op == op.LOAD else value.args[1]
                fact = _Fact(value.args[0], data, self.origins.of(value.args[0]))
            if value.flags & op.WRITES:
                facts = [old for old in facts if self._survives(old, value, fact)]
            elif fact is not None:
                same = [f for f in facts if f.data.type is value.type and f.distance(fact) == 0]
                if same:
                    value.replacement = same[-1].data
                    self.changed = True
                    continue
            if fact is not None:
                facts.append(fact)
                del facts[:-_MAX_FACTS]
        return facts

    def _survives(self, old: _Fact, writer: Value, stored: _Fact | None) -> bool:
        if not self._clobbered(writer, old.space) & old.origin:
            return True
        return stored is not None and old.is_apart_from(stored)
