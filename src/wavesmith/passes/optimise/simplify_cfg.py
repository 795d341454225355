"""Simplifying the CFG: chains are merged, empty blocks bypassed, and short arms are if-converted.

A divergent branch costs several instructions on `exec` and runs both arms anyway, so an arm of a
few cheap operations is better run by every lane.
"""

from __future__ import annotations

from wavesmith.ir import cfg, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Value, constant, resolve, same_value
from wavesmith.passes.optimise.merge_ifs import merge_ifs
from wavesmith.rewrite.edit import finish, insert_before_end, is_speculatable, take_over_edges
from wavesmith.typed import Final

MAX_SPECULATED_COST: Final = 8  # about one for each machine instruction, selects included
_MAX_ROUNDS: Final = 8  # a round takes one level off a nest of branches

_FREE: Final = frozenset([
    op.BITCAST, op.TRUNC, op.FREEZE, op.FNEG, op.PTRTOINT, op.INTTOPTR, op.EXTRACTVALUE,
    op.INSERTVALUE, op.SHUFFLEVECTOR,
])  # fmt: skip
_CHEAP_INTRINSICS: Final = frozenset([
    "llvm.fma", "llvm.fmuladd", "llvm.fabs", "llvm.minnum", "llvm.maxnum", "llvm.copysign",
    "llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax", "llvm.abs",
])  # fmt: skip


def simplify_cfg(function: Function) -> bool:
    rounds = 0
    while rounds < _MAX_ROUNDS and len(function.blocks) > 1 and _simplify_once(function):
        finish(function)
        rounds += 1
    return rounds > 0


def merge_blocks(function: Function) -> None:
    """Only the part that leaves every branch in place."""
    for block in function.blocks:
        while _absorb_succ(block):
            pass
    for block in function.blocks:
        _bypass(block)
    finish(function)


def _simplify_once(function: Function) -> bool:
    changed = merge_ifs(function)
    if changed:
        finish(function)
    for block in function.blocks:
        while _absorb_succ(block) or _select_instead(block) or _combine_tests(block):
            changed = True
    for block in function.blocks:
        changed = _bypass(block) or changed
    return changed


def _absorb_succ(block: Block) -> bool:
    if len(block.succs) != 1 or len(block.succs[0].preds) != 1:
        return False
    succ = block.succs[0]
    for phi in succ.phis:
        phi.replacement = phi.args[0]
    hint = block.body.pop().symbol
    for value in succ.body:
        block.append(value)
    block.body[-1].symbol = block.body[-1].symbol or hint
    take_over_edges(succ, block)
    succ.preds = []
    return True


def _bypass(block: Block) -> bool:
    """Lead the edges into an empty block to its succ, where the succ's phis can tell them apart."""
    if len(block.body) != 1 or len(block.succs) != 1 or block.phis or not block.preds:
        return False
    succ = block.succs[0]
    # Several paths into a loop keep sharing one entry, and several paths round it one latch.
    is_header = succ.index <= block.index or (succ.loop is not None and succ.loop.header is succ)
    if succ is block or (len(block.preds) > 1 and is_header):
        return False
    if succ.phis and any(pred in succ.preds for pred in block.preds):
        return False
    position = succ.preds.index(block)
    for pred in block.preds:
        pred.succs[pred.succs.index(block)] = succ
        pred.body[-1].symbol = pred.body[-1].symbol or block.body[0].symbol
        succ.preds.append(pred)
        for phi in succ.phis:
            phi.args.append(phi.args[position])
    cfg.remove_pred(succ, position)
    block.preds, block.succs = [], []
    return True


def _cost(value: Value) -> int:
    if not is_speculatable(value) or op.is_division(value.op):
        return MAX_SPECULATED_COST + 1
    if value.op in _FREE:
        return 0
    if value.op == op.EXTRACTELEMENT or value.op == op.INSERTELEMENT:
        return 0 if value.args[-1].op == op.CONST else value.args[0].type.dwords
    if value.op == op.CALL and value.symbol not in _CHEAP_INTRINSICS:
        return MAX_SPECULATED_COST + 1
    if value.op == op.FDIV or value.op == op.FREM:
        return MAX_SPECULATED_COST + 1
    return value.type.dwords


def _arm_cost(arm: Block) -> int:
    if len(arm.preds) != 1 or arm.phis or len(arm.body) > 4 * MAX_SPECULATED_COST:
        return MAX_SPECULATED_COST + 1
    return sum([_cost(value) for value in arm.body[:-1]])


def _differing_phis(join: Block, first: int, second: int) -> list[Value]:
    return [p for p in join.phis if not same_value(resolve(p.args[first]), resolve(p.args[second]))]


def _select(block: Block, condition: Value, if_true: Value, if_false: Value) -> Value:
    value = Value(op.SELECT, if_true.type, [condition, if_true, if_false])
    value.line = block.body[-1].line
    insert_before_end(block, [value])
    return value


def _merge_edges(block: Block, arms: list[Block], join: Block, sources: list[Block]) -> bool:
    """Move the arms into `block`, and make one edge of the two from `sources` to `join`.

    The first source is the one that is reached when the block's condition holds.
    """
    cost = sum([_arm_cost(arm) for arm in arms])
    if cost > MAX_SPECULATED_COST:
        return False
    first, second = join.preds.index(sources[0]), join.preds.index(sources[1])
    phis = _differing_phis(join, first, second)
    if cost + sum([phi.type.dwords for phi in phis]) > MAX_SPECULATED_COST:
        return False
    for arm in arms:
        insert_before_end(block, arm.body[:-1])
    for phi in phis:
        phi.args[first] = _select(block, block.body[-1].args[0], phi.args[first], phi.args[second])
    join.preds[first] = block
    cfg.remove_pred(join, second)
    return True


def _select_instead(block: Block) -> bool:
    """A diamond or a triangle becomes straight code."""
    if len(block.succs) != 2 or block.body[-1].op != op.CONDBR:
        return False
    yes, no = block.succs
    if yes is no:
        return False
    if len(yes.succs) == 1 and yes.succs == no.succs:
        arms, join, sources = [yes, no], yes.succs[0], [yes, no]
    elif yes.succs == [no]:
        arms, join, sources = [yes], no, [yes, block]
    elif no.succs == [yes]:
        arms, join, sources = [no], yes, [block, no]
    else:
        return False
    if not _merge_edges(block, arms, join, sources):
        return False
    for arm in arms:
        arm.preds, arm.succs = [], []
    block.succs = [join]
    block.body[-1].op = op.BR
    block.body[-1].args = []
    return True


def _combine_tests(block: Block) -> bool:
    """The two branches of `a && b` or `a || b` become one."""
    if len(block.succs) != 2 or block.body[-1].op != op.CONDBR:
        return False
    for side in range(2):
        arm, shared = block.succs[side], block.succs[1 - side]
        if (
            arm.body[-1].op != op.CONDBR
            or arm.succs.count(shared) != 1
            or arm.loop is not block.loop
        ):
            continue
        sources = [block, arm] if side else [arm, block]
        if arm is shared or not _merge_edges(block, [arm], shared, sources):
            continue
        branch = block.body[-1]
        tests = [arm.body[-1].args[0], constant(types.I1, int(arm.succs[0] is shared))]
        branch.args = [_select(block, branch.args[0], tests[side], tests[1 - side])]
        branch.symbol = branch.symbol or arm.body[-1].symbol
        other = arm.succs[1 - arm.succs.index(shared)]
        other.preds[other.preds.index(arm)] = block
        block.succs = arm.succs
        arm.preds, arm.succs = [], []
        return True
    return False
