"""Marking a kernel's global loads that nothing can have written first, so they may be scalar.

The scalar cache does not see vector stores. A forward dataflow finds the objects that may have
been written at each point. Where work-items synchronise, that grows by whatever may have been
written before any such point, since another one may have come a different way. Synchronising
beyond the work-group also lets in what other kernels and the host wrote.
"""

from __future__ import annotations

from typing import Final, final

from wavesmith.analysis.addresses import SHARED, Origins, synchronises
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import ACQUIRE, WORKGROUP, Function, Value

_MOST_BYTES: Final = 1024  # more would be spilled from SGPRs, for which there is limited room


def mark_invariant_loads(function: Function) -> bool:
    if not function.is_kernel:
        return False
    events = [
        [value for value in block.body if value.flags & op.WRITES or _is_candidate(value)]
        for block in function.blocks
    ]
    if all(value.flags & op.WRITES for values in events for value in values):
        return False
    flow = _Flow(function)
    before = [0] * len(function.blocks)
    changed = True
    while changed:
        published = flow.published
        changed = False
        for block in function.blocks:
            written = flow.run(events[block.index], before[block.index], False)
            for succ in block.succs:
                if written & ~before[succ.index]:
                    before[succ.index] |= written
                    changed = changed or succ.index <= block.index
        changed = changed or published != flow.published
    for block in function.blocks:
        flow.run(events[block.index], before[block.index], True)
    return flow.marked


def _is_candidate(value: Value) -> bool:
    access = value.access
    if value.op != op.LOAD or access is None:
        return False
    fits = value.type.size <= _MOST_BYTES
    return access.space == types.GLOBAL and not access.invariant and fits


@final
class _Flow:
    def __init__(self, function: Function) -> None:
        self.origins = Origins(function)
        self.published = 0
        self.marked = False

    def run(self, events: list[Value], written: int, mark: bool) -> int:
        for value in events:
            access = value.access
            if value.flags & op.WRITES:
                written |= self.origins.written(value, types.GLOBAL)
                if not synchronises(value):
                    continue
                self.published |= written
                written |= self.published
                if access is not None and access.ordering & ACQUIRE and access.scope > WORKGROUP:
                    written |= SHARED
            elif mark and access is not None and not written & self.origins.of(value.args[0]):
                access.invariant = self.marked = True
        return written
