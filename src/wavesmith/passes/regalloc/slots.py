"""Number the spill slots, so that values whose lives are apart share one."""

from wavesmith.machine.code import Operation
from wavesmith.ordered import heappop, heappush
from wavesmith.typed import Final

_SLOT_BITS: Final = 32


def share_slots(
    spans: dict[int, tuple[int, int]], count: int, quads: dict[int, list[int]] | None = None
) -> tuple[dict[int, int], int]:
    """A slot from `count` on for each owner, and the new count. Those of a quad are in a row."""
    slots: dict[int, int] = {}
    ends: list[int] = []  # a heap of times, each above its slot
    taken = (1 << count) - 1
    for start, owner in sorted([(span[0], each) for each, span in spans.items()]):
        if owner in slots:
            continue
        while ends and ends[0] >> _SLOT_BITS < start:
            taken ^= 1 << (heappop(ends) & (1 << _SLOT_BITS) - 1)
        row = quads.get(owner, [owner]) if quads else [owner]
        blocked = 0
        for offset in range(len(row)):
            blocked |= taken >> offset
        first = (~blocked & blocked + 1).bit_length() - 1
        for offset, member in enumerate(row):
            slots[member] = first + offset
            taken |= 1 << first + offset
            heappush(ends, spans[member][1] << _SLOT_BITS | first + offset)
        count = max(count, first + len(row))
    return slots, count


def find_quads(operations: list[Operation], spilled: set[int]) -> dict[int, list[int]]:
    """Fours that an operation has side by side, by each member. One access can move them."""
    quads: dict[int, list[int]] = {}
    for operation in operations:
        for operand in operation.sources + operation.results:
            for start in range(0, len(operand.registers) - 3, 4):
                quad = operand.registers[start : start + 4]
                if spilled.issuperset(quad) and quads.keys().isdisjoint(quad):
                    quads.update(dict.fromkeys(quad, quad))
    return quads
