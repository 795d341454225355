"""Lay blocks out: remove the empty ones, rotate loops, and make every jump an instruction.

Afterwards a block ends in a conditional branch, an `s_branch`, both, or neither. Each has its
`target`, and `preds` and `succs` describe the code as it is. The logical CFG is gone.
"""

from wavesmith.analysis.call_graph import closure
from wavesmith.machine.code import Block, MachineFunction, Operation
from wavesmith.passes.finish.build import change_form, control, renumber, shortest_form
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_OPPOSITES: Final = {"scc0": "scc1", "vccz": "vccnz", "execz": "execnz"}
_INVERSE: Final = {
    f"s_cbranch_{first}": f"s_cbranch_{second}"
    for pair in _OPPOSITES.items()
    for first, second in (pair, pair[::-1])
}


def lay_out(function: MachineFunction) -> None:
    renumber(function.blocks)
    _bypass_empty_blocks(function.blocks)
    blocks = _merge_chains(_reachable(function.blocks))
    blocks = _rotate_loops(blocks)
    for block in blocks:
        _add_jumps(function.target, block)
    function.blocks = _reachable(blocks)


def invert_branch(target: Target, branch: Operation) -> None:
    change_form(branch, shortest_form(target, _INVERSE[branch.name]))


def _bypass_empty_blocks(blocks: list[Block]) -> None:
    """Going backwards, every forward edge leads to a block that is already final."""
    for block in reversed(blocks):
        block.lane_preds = []
        block.lane_succs = []
        for position, successor in enumerate(block.succs):
            is_empty = not successor.operations and len(successor.succs) == 1
            if is_empty and successor.index > block.index:
                block.succs[position] = successor.succs[0]
        if len(block.succs) == 2 and block.succs[0] is block.succs[1] and not _is_fixed(block):
            block.operations.pop()
            block.succs.pop()


def _reachable(blocks: list[Block]) -> list[Block]:
    reached = set(closure(blocks[:1], lambda block: block.succs))
    kept = [block for block in blocks if block in reached]
    renumber(kept)
    return kept


def _merge_chains(blocks: list[Block]) -> list[Block]:
    kept = [blocks[0]]
    for block in blocks[1:]:
        last = kept[-1]
        if len(block.preds) == 1 and len(last.succs) == 1 and last.succs[0] is block:
            last.operations += block.operations
            last.succs = block.succs
        else:
            kept.append(block)
    renumber(kept)
    return kept


def _rotate_loops(blocks: list[Block]) -> list[Block]:
    """A loop that ends in a plain jump back pays two branches a round. Put what follows its exit
    test in front of its header, so that the test is the only one; entry then costs a jump."""
    order = list(blocks)
    for end in range(len(order) - 1):
        last = order[end]
        if len(last.succs) != 1 or not 0 < last.succs[0].index < end:
            continue
        first = last.succs[0].index
        for test in range(end - 1, first - 1, -1):
            succs = order[test].succs
            if order[end + 1] in succs and order[test + 1] in succs:
                order[first : end + 1] = order[test + 1 : end + 1] + order[first : test + 1]
                for index in range(first, end + 1):
                    order[index].index = index
                break
    return order


def _add_jumps(target: Target, block: Block) -> None:
    succs = block.succs
    if len(succs) == 2:
        branch = block.operations[-1]
        # Of two jumps the conditional one comes first, and a back edge is the likelier.
        is_better = _is_next(block, 0) or succs[0].index > block.index >= succs[1].index
        if is_better and not _is_fixed(block):
            invert_branch(target, branch)
            succs.reverse()
        branch.target = succs[0]
    if not succs or _is_next(block, len(succs) - 1):
        return
    if len(succs) == 1 and _only_ends(succs[0]):
        block.operations.append(control(target, "s_endpgm", 0))
        succs.pop()
    else:
        jump = control(target, "s_branch", 0)
        jump.target = succs[-1]
        block.operations.append(jump)


def _only_ends(block: Block) -> bool:
    return len(block.operations) == 1 and block.operations[0].name == "s_endpgm"


def _is_fixed(block: Block) -> bool:
    return block.operations[-1].verbatim


def _is_next(block: Block, position: int) -> bool:
    return block.succs[position].index == block.index + 1
