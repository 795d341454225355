"""When each operation of a region is due, in the time that the given order takes.

That is its own time there, or earlier if its users' latencies and the rate of its queue demand it.
Beside matrix instructions only they have a time of their own. The rest is then due just when they
need it, so as much as possible is left to run in their shadows.
"""

from wavesmith.machine.code import Operation
from wavesmith.passes.schedule.costs import (
    LDS_UNIT,
    MATRIX_UNIT,
    SALU_UNIT,
    SYNC_UNIT,
    UNITS,
    VALU_UNIT,
    VMEM_UNIT,
    Cost,
)
from wavesmith.passes.schedule.dependences import Graph
from wavesmith.passes.schedule.headroom import Headroom
from wavesmith.typed import Final

# On RDNA an access waits for the vector unit to drain. So accesses go in runs, with their addresses
# made first: those that are due within so many times that wait.
RUN: Final = 8
_TAIL: Final = 64  # cycles; what is due this near the end leads to no matrix instruction or access


def find_deadlines(
    operations: list[Operation], costs: list[Cost], graph: Graph, rooms: list[Headroom], drain: int
) -> list[int]:
    has_shadows = any(cost.casts_shadow for cost in costs)
    end = time = sum([cost.duration for cost in costs])
    deadlines = [end] * len(costs)
    queued = [end] * UNITS  # when the next access of each kind is due
    for position in range(len(costs) - 1, -1, -1):
        cost = costs[position]
        unit, deadline = cost.unit, deadlines[position]
        time -= cost.duration
        keeps_its_time = not has_shadows or unit == MATRIX_UNIT
        if not keeps_its_time and unit != SALU_UNIT and deadline >= end - _TAIL:
            keeps_its_time = any(room.growth[position] < 0 for room in rooms)  # to free registers
        if keeps_its_time:
            deadline = min(deadline, time)
        if cost.is_access:
            if unit == LDS_UNIT or _is_load(operations[position]):  # what follows may wait for it
                deadline = min(deadline, end - cost.busy - cost.latency[VALU_UNIT])
            deadline = queued[unit] = min(deadline, queued[unit] - cost.busy)
        deadlines[position] = deadline
        for earlier in graph.data[position]:
            maker = costs[earlier]
            lead = maker.latency[unit]
            if maker.is_access:
                lead += maker.busy
            elif unit == LDS_UNIT or unit == VMEM_UNIT:
                lead += drain * RUN
            deadlines[earlier] = min(deadlines[earlier], deadline - lead)
        for earlier in graph.order[position]:
            before = costs[earlier]
            is_awaited = before.unit == LDS_UNIT and unit == SYNC_UNIT
            lead = before.busy + before.latency[unit] if is_awaited else before.issue
            deadlines[earlier] = min(deadlines[earlier], deadline - lead)
    return deadlines


def _is_load(access: Operation) -> bool:
    return bool(access.results) or access.loads_to_lds
