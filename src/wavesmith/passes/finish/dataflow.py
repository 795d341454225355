"""Rewrite each block from the state in which it is entered, until those states settle.

A state maps each thing that is in flight to how far it has got. Where paths meet, the one that has
got least far counts. States only ever grow, so the search ends.
"""

from wavesmith.machine.code import Block, Operation
from wavesmith.ordered import heappop, heappush
from wavesmith.ticks import tick
from wavesmith.typed import Callable, TypeVar

Key = TypeVar("Key")


def rewrite_forwards(
    blocks: list[Block],
    start: dict[Key, int],
    rewrite: Callable[[Block, dict[Key, int]], tuple[list[Operation], dict[Key, int]]],
) -> None:
    """`rewrite` gives a block's new operations and its final state, and changes nothing."""
    entries: list[dict[Key, int]] = [{} for _ in blocks]
    entries[0] = start
    outputs = [block.operations for block in blocks]
    queued = [True] * len(blocks)
    work = list(range(len(blocks)))
    while work:
        tick()
        index = heappop(work)
        queued[index] = False
        outputs[index], state = rewrite(blocks[index], entries[index])
        for successor in blocks[index].succs:
            if _merge(entries[successor.index], state) and not queued[successor.index]:
                queued[successor.index] = True
                heappush(work, successor.index)
    for block in blocks:
        block.operations = outputs[block.index]


def _merge(entry: dict[Key, int], state: dict[Key, int]) -> bool:
    changed = False
    for key, progress in state.items():
        if key not in entry or progress < entry[key]:
            entry[key] = progress
            changed = True
    return changed
