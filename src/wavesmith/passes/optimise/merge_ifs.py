"""Jump threading for the case that masked code is full of: two `if`s in a row with one condition.

    head: br c, first, join           head: br c, first, after
    first ...: br join                first ...: br join
    join: br c, second, after   =>    join: br second
    second ...: br after              second ...: br after

That saves a branch, lets loads in the two arms be in flight together, and often leaves the join's
phis with no use for the lanes that skip both.
"""

from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Value
from wavesmith.rewrite.edit import insert_before_end, is_speculatable
from wavesmith.typed import Final

_MOST_BLOCKS: Final = 16  # in the second arm, which keeps a nest of them linear


def merge_ifs(function: Function) -> bool:
    """Says whether anything changed. The CFG must then be analysed again."""
    touched: set[Block] = set()
    for join in function.blocks:
        head = join.dominator
        if head is None or join in touched or len(join.dominated) != 2 or head not in join.preds:
            continue
        first, second = head.body[-1], join.body[-1]
        if first.op == second.op == op.CONDBR and first.args[0] is second.args[0]:
            side = head.succs.index(join)
            after = join.succs[side]
            if _merge(head, join, side):
                touched.add(after)
    return bool(touched)


def _is_arm(entry: Block, start: Block, end: Block) -> bool:
    """Whether all edges into `end` but one from `start` come by way of `entry`."""
    others = [pred for pred in end.preds if pred is not start]
    is_own = entry is not end and len(entry.preds) == 1 and len(others) == len(end.preds) - 1
    return is_own and end.dominator is start and all(entry.dominates(pred) for pred in others)


def _merge(head: Block, join: Block, side: int) -> bool:
    second, after = join.succs[1 - side], join.succs[side]
    if not _is_arm(head.succs[1 - side], head, join) or not _is_arm(second, join, after):
        return False
    arm = [second]
    for block in arm:
        arm += block.dominated if len(arm) <= _MOST_BLOCKS else []
    between = join.body[:-1]
    if second.phis or len(arm) > _MOST_BLOCKS or not all(map(is_speculatable, between)):
        return False
    late = set(join.phis)  # with what needs them, which cannot go before the first arm
    for value in between:
        if not late.isdisjoint(value.args):
            late.add(value)
    uses = _uses_in(arm, late)
    skipping = after.preds.index(join)
    uses += [(phi, skipping) for phi in after.phis if phi.args[skipping] in late]
    if any(user.args[position].op != op.PHI for user, position in uses):
        return False
    insert_before_end(head, [value for value in between if value not in late])
    _move_phis(head, join, after, uses)
    after.body[:0] = [value for value in between if value in late]
    for value in after.body:
        value.block = after
    head.succs[side], after.preds[skipping] = after, head
    join.succs, join.body = [second], join.body[-1:]
    join.body[0].op, join.body[0].args = op.BR, []
    return True


def _uses_in(blocks: list[Block], values: set[Value]) -> list[tuple[Value, int]]:
    """Each user and position. A phi uses an operand at the end of the matching pred."""
    uses: list[tuple[Value, int]] = []
    for block in blocks:
        for user in block.body:
            uses += [(user, n) for n, arg in enumerate(user.args) if arg in values]
        for succ in block.succs:
            for position, pred in enumerate(succ.preds if succ.phis else []):
                if pred is block:
                    uses += [(phi, position) for phi in succ.phis if phi.args[position] in values]
    return list(dict.fromkeys(uses))


def _move_phis(head: Block, join: Block, after: Block, uses: list[tuple[Value, int]]) -> None:
    """The phis go to `after`, for all later uses. `uses` get new ones, or what `head` sends."""
    direct, skipping = join.preds.index(head), after.preds.index(join)
    phis, join.phis = join.phis, []
    inner = {phi: join.append(Value(op.PHI, phi.type, phi.args.copy())) for phi in phis}
    for user, position in uses:
        phi = user.args[position]
        skips = user.op == op.PHI and user.block is after and position == skipping
        user.args[position] = phi.args[direct] if skips else inner[phi]
    for phi in phis:
        phi.args = [phi.args[direct] if pred is join else inner[phi] for pred in after.preds]
        after.append(phi)
    cfg.remove_pred(join, direct)
