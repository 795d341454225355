"""Turning variables into SSA values, after Cytron and others.

A variable is an ALLOCA that is in no block, and that is only loaded and stored whole, with its own
type. Phis go at the iterated dominance frontier of its stores, and one walk of the dominator tree
then gives each load its value. The sweep drops the phis that nothing reads.
"""

from __future__ import annotations

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Value, undefined


def promote_variables(function: Function, variables: list[Value]) -> None:
    """The function must be analysed."""
    current = {variable: undefined(variable.aux) for variable in variables}
    phis = _place_phis(function, variables)
    undo: list[tuple[Value, Value]] = []
    stack = [(function.blocks[0], 0)]
    while stack:
        block, depth = stack.pop()
        while len(undo) > depth:
            variable, earlier = undo.pop()
            current[variable] = earlier
        for variable, phi in phis[block.index]:
            undo.append((variable, current[variable]))
            current[variable] = phi
        _rename(block, current, undo)
        for succ in dict.fromkeys(block.succs):
            if phis[succ.index]:
                for position in [n for n, pred in enumerate(succ.preds) if pred is block]:
                    for variable, phi in phis[succ.index]:
                        phi.args[position] = current[variable]
        stack += [(child, len(undo)) for child in block.dominated]
    function.sweep()


def _rename(block: Block, current: dict[Value, Value], undo: list[tuple[Value, Value]]) -> None:
    body: list[Value] = []
    for value in block.body:
        if not op.is_load_or_store(value.op) or value.args[0] not in current:
            body.append(value)
        elif value.op == op.LOAD:
            value.replacement = current[value.args[0]]
        else:
            undo.append((value.args[0], current[value.args[0]]))
            current[value.args[0]] = value.args[1]
    block.body = body


def _frontiers(function: Function) -> list[list[Block]]:
    frontiers: list[list[Block]] = [[] for _ in function.blocks]
    for block in function.blocks:
        for pred in block.preds:
            runner: Block | None = pred
            while runner is not None and runner is not block.dominator:
                frontier = frontiers[runner.index]
                if frontier and frontier[-1] is block:
                    break
                frontier.append(block)
                runner = runner.dominator
    return frontiers


def _place_phis(function: Function, variables: list[Value]) -> list[list[tuple[Value, Value]]]:
    """Each block's new phis, with their variables."""
    stores: dict[Value, list[Block]] = {variable: [] for variable in variables}
    crossing: set[Value] = set()  # some block loads them before it stores them
    for block in function.blocks:
        for value in block.body:
            if op.is_load_or_store(value.op) and value.args[0] in stores:
                stored = stores[value.args[0]]
                if stored and stored[-1] is block:
                    continue
                if value.op == op.STORE:
                    stored.append(block)
                else:
                    crossing.add(value.args[0])
    frontiers = _frontiers(function)
    phis: list[list[tuple[Value, Value]]] = [[] for _ in function.blocks]
    for variable, work in stores.items():
        while work and variable in crossing:
            for block in frontiers[work.pop().index]:
                placed = phis[block.index]
                if not placed or placed[-1][0] is not variable:
                    phi = block.append(Value(op.PHI, variable.aux, [variable] * len(block.preds)))
                    phi.name, phi.line = variable.name, variable.line
                    placed.append((variable, phi))
                    work.append(block)
    return phis
