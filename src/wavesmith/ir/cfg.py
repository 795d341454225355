"""The control-flow graph: editing edges, and finding order, dominators and loops."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import VOID
from wavesmith.ir.values import Block, Function, Loop, Value


def terminate(block: Block, opcode: int, args: list[Value], targets: list[Block]) -> None:
    """End a block. The caller gives the targets' phis their new args."""
    block.append(Value(opcode, VOID, args)).flags = op.WRITES
    block.succs = targets
    for target in targets:
        target.preds.append(block)


def remove_pred(block: Block, position: int) -> None:
    del block.preds[position]
    for phi in block.phis:
        del phi.args[position]


def keep_preds(block: Block, positions: list[int]) -> None:
    block.preds = [block.preds[position] for position in positions]
    for phi in block.phis:
        phi.args = [phi.args[position] for position in positions]


def gather_preds(function: Function, block: Block, positions: list[int], name: str) -> Block:
    """Lead these edges into `block` through one new block, which becomes its last pred."""
    gate = Block(name)
    function.blocks.append(gate)
    gate.preds = [block.preds[position] for position in positions]
    for pred in gate.preds:
        pred.succs[pred.succs.index(block)] = gate
    terminate(gate, op.BR, [], [block])
    for phi in block.phis:
        args = [phi.args[position] for position in positions]
        same = all(arg is args[0] for arg in args)
        phi.args.append(args[0] if same else gate.append(Value(op.PHI, phi.type, args)))
    moved = set(positions)
    keep_preds(block, [n for n in range(len(block.preds)) if n not in moved])
    return gate


def analyse(function: Function) -> list[Loop]:
    """Drop unreachable blocks, order the rest, and set their dominators and loops.

    Returns the natural loops, outer ones first. Every block comes after its dominator. If the graph
    is reducible, only a loop's back edges go backwards, each loop is contiguous, and so are the
    blocks that a block dominates within its own loop. Each block's preds are put in that order too.
    """
    _order_depth_first(function)
    _find_dominators(function.blocks)
    loops = _find_loops(function.blocks)
    _order_compactly(function)
    for loop in loops:
        loop.depth = 1 if loop.parent is None else loop.parent.depth + 1
    for block in function.blocks:
        if block.loop is not None:
            block.loop.last = block
        if not _are_in_order(block.preds):
            order = sorted([(pred.index, position) for position, pred in enumerate(block.preds)])
            keep_preds(block, [position for _, position in order])
    for loop in reversed(loops):
        if loop.parent is not None and loop.last.index > loop.parent.last.index:
            loop.parent.last = loop.last
    return loops


def common_dominator(first: Block, second: Block) -> Block:
    while first is not second:
        if first.index < second.index:
            first, second = second, first
        assert first.dominator is not None
        first = first.dominator
    return first


def _order_depth_first(function: Function) -> None:
    """Reverse postorder, with a branch's first target first."""
    for block in function.blocks:
        block.index = -1
    stack = [function.blocks[0]]
    remaining = [len(stack[0].succs)]
    stack[0].index = 0
    order: list[Block] = []
    while stack:
        if remaining[-1] == 0:
            remaining.pop()
            order.append(stack.pop())
            continue
        remaining[-1] -= 1
        succ = stack[-1].succs[remaining[-1]]
        if succ.index < 0:
            succ.index = 0
            stack.append(succ)
            remaining.append(len(succ.succs))
    order.reverse()
    if len(order) < len(function.blocks):
        for block in order:
            keep_preds(block, [n for n, pred in enumerate(block.preds) if pred.index >= 0])
    _set_order(function, order)


def _set_order(function: Function, order: list[Block]) -> None:
    function.blocks = order
    for index, block in enumerate(order):
        block.index = index


def _find_dominators(blocks: list[Block]) -> None:
    """Cooper, Harvey and Kennedy's iteration over blocks in reverse postorder."""
    for block in blocks:
        block.dominator = None
        block.dominated = []
        block.loop = None
    changed = True
    while changed:
        changed = False
        for block in blocks[1:]:
            found: Block | None = None
            # Latest first, so that the answer climbs a long chain of preds only once.
            preds = block.preds
            for pred in sorted(preds, key=_index, reverse=True) if len(preds) > 2 else preds:
                if pred.dominator is not None or pred.index == 0:
                    found = pred if found is None else common_dominator(found, pred)
            changed = changed or found is not block.dominator
            block.dominator = found
    sizes = [1] * len(blocks)
    for block in reversed(blocks):
        if block.dominator is not None:
            sizes[block.dominator.index] += sizes[block.index]
    blocks[0].tree_start = 0
    for block in blocks:
        block.tree_end = block.tree_start + sizes[block.index]
        parent = block.dominator
        if parent is not None:
            start = parent.dominated[-1].tree_end if parent.dominated else parent.tree_start + 1
            block.tree_start, block.tree_end = start, start + sizes[block.index]
            parent.dominated.append(block)


def _are_in_order(blocks: list[Block]) -> bool:
    return all(blocks[n - 1].index <= blocks[n].index for n in range(1, len(blocks)))


def _index(block: Block) -> int:
    return block.index


def _find_loops(blocks: list[Block]) -> list[Loop]:
    """Inner loops are found first, by walking back from their latches, and then stepped over."""
    loops: list[Loop] = []
    for header in reversed(blocks):
        work = [pred for pred in header.preds if header.dominates(pred)]
        if not work:
            continue
        loop = header.loop = Loop(header)
        loops.append(loop)
        while work:
            block = work.pop()
            inner = block.loop
            if inner is None:
                block.loop = loop
                work.extend(block.preds)
                continue
            while inner.parent is not None:
                inner = inner.parent
            if inner is not loop:
                inner.parent = loop
                work.extend(inner.header.preds)
    loops.reverse()
    return loops


def _order_compactly(function: Function) -> None:
    """Walk the dominator tree, holding a loop's exits back until its header's subtree is done."""
    inside: list[list[Block]] = [[] for _ in function.blocks]
    after: list[list[Block]] = [[] for _ in function.blocks]
    for block in function.blocks:
        parent = block.dominator
        if parent is None:
            continue
        home = block.loop
        if home is not None and home.header is block:
            home = home.parent
        left: Loop | None = None
        loop = parent.loop
        while loop is not None and loop is not home:
            left, loop = loop, loop.parent
        (inside[parent.index] if left is None else after[left.header.index]).append(block)
    order: list[Block] = []
    stack = [function.blocks[0]]
    while stack:
        block = stack.pop()
        order.append(block)
        for child in reversed(inside[block.index] + after[block.index]):
            stack.append(child)
    _set_order(function, order)
