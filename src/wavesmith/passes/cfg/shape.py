"""Give any CFG the shape that uniformity analysis and masking rely on.

Afterwards branches have one target or two different ones, the graph is reducible, and the last
block is the only exit. Each loop is entered from a preheader and closed by one latch, and both of
those end in a plain branch.
"""

from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32
from wavesmith.ir.values import Block, Function, Loop, Value, constant, undefined
from wavesmith.passes.cfg.switches import lower_switches
from wavesmith.rewrite.edit import keep_one_edge


def shape_cfg(function: Function) -> None:
    if len(function.blocks) == 1 and function.blocks[0].body[-1].op == op.RET:
        cfg.analyse(function)
        return
    cfg.analyse(function)
    exit = _unify_exits(function)
    _make_reducible(function)
    lower_switches(function)
    for block in function.blocks:
        if len(block.succs) == 2 and block.succs[0] is block.succs[1]:
            keep_one_edge(block, 0)
    for loop in cfg.analyse(function):
        _close_loop(function, loop, exit)
    if exit.preds and exit.index < 0:
        function.blocks.append(exit)
    cfg.analyse(function)
    function.sweep()


def _unify_exits(function: Function) -> Block:
    """Lanes that reach `unreachable` may do anything, so they return too."""
    ends = [block for block in function.blocks if not block.succs]
    if len(ends) == 1 and ends[0].body[-1].op == op.RET:
        return ends[0]
    exit = Block("exit")
    leaving = [block.body.pop() for block in ends]
    returned = max([end.args for end in leaving], key=len, default=[])
    results = [
        exit.append(
            Value(op.PHI, I32, [end.args[n] if end.args else undefined(I32) for end in leaving])
        )
        for n in range(len(returned))
    ]
    cfg.terminate(exit, op.RET, results, [])
    for block in ends:
        cfg.terminate(block, op.BR, [], [exit])
    if ends:
        function.blocks.append(exit)
    return exit


def _close_loop(function: Function, loop: Loop, exit: Block) -> None:
    header = loop.header
    endless = loop.parent is None and all(
        loop.holds(succ) or succ.index < 0
        for block in function.blocks[header.index : loop.last.index + 1]
        for succ in block.succs
    )
    for inside, name in ((False, "preheader"), (True, "latch")):
        # A new block has no index yet. One that leads here is the preheader just made.
        edges = [n for n, pred in enumerate(header.preds) if loop.holds(pred) == inside]
        if len(edges) > 1 or len(header.preds[edges[0]].succs) > 1 or (inside and endless):
            cfg.gather_preds(function, header, edges, name)
    if endless:
        _add_untaken_exit(function, header, exit)


def _add_untaken_exit(function: Function, header: Block, exit: Block) -> None:
    """With an exit that is never taken, an endless loop needs no further thought."""
    test = header.preds[-1]
    latch = cfg.gather_preds(function, header, [len(header.preds) - 1], "latch")
    latch.preds.clear()
    test.body.pop()
    cfg.terminate(test, op.CONDBR, [constant(I1, 1)], [latch, exit])
    for phi in exit.phis:
        phi.args.append(undefined(phi.type))


def _make_reducible(function: Function) -> None:
    """Give each cycle that has several entries a single one, which dispatches to the old ones."""
    while True:
        cfg.analyse(function)
        cycle = _irreducible_cycle(function)
        if not cycle:
            return
        _add_dispatch(function, cycle)
        function.sweep()


def _irreducible_cycle(function: Function) -> set[int]:
    for block in function.blocks:
        for succ in block.succs:
            if succ.index < block.index and not succ.dominates(block):
                top = cfg.common_dominator(block, succ)
                return _reach(succ, top, forwards=True) & _reach(succ, top, forwards=False)
    return set()


def _reach(start: Block, top: Block, forwards: bool) -> set[int]:
    """The blocks strictly below `top` in the dominator tree that paths join to `start`."""
    seen = {start.index}
    work = [start]
    while work:
        block = work.pop()
        for other in block.succs if forwards else block.preds:
            if other.index not in seen and other is not top and top.dominates(other):
                seen.add(other.index)
                work.append(other)
    return seen


def _add_dispatch(function: Function, cycle: set[int]) -> None:
    """Every entry can be reached from outside, so the new paths break no dominance."""
    members = [function.blocks[index] for index in sorted(cycle)]
    entries = [block for block in members if any(p.index not in cycle for p in block.preds)]
    for entry in entries:
        for inside in (False, True):
            edges = [
                n
                for n, pred in enumerate(entry.preds)
                if pred.index >= 0 and (pred.index in cycle) == inside
            ]
            cfg.gather_preds(function, entry, edges, "enter")
    dispatch = Block("dispatch")
    function.blocks.append(dispatch)
    choice = dispatch.append(Value(op.PHI, I32, []))
    for number, entry in enumerate(entries):
        for gate in entry.preds:
            gate.succs = [dispatch]
            dispatch.preds.append(gate)
            choice.args.append(constant(I32, number))
        for phi in entry.phis:
            args = [undefined(phi.type) for _ in range(2 * len(entries))]
            args[2 * number : 2 * number + 2] = phi.args
            phi.args = args
            dispatch.append(phi)
        entry.phis = []
        entry.preds = []
    cases = [constant(I32, number) for number in range(1, len(entries))]
    cfg.terminate(dispatch, op.SWITCH, [choice, *cases], entries)
