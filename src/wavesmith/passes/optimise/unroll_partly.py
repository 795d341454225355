"""Making each round of a short loop do the work of several, so that its loads can be merged.

The loop must be an innermost one that counts by a constant up to a constant. The factor divides
the trip count, so only the last copy of the body, which is the original, needs the exit test.
"""

from typing import Final

from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Value, constant
from wavesmith.passes.optimise.unroll import peel
from wavesmith.rewrite.edit import finish, loop_blocks, reducible_loops

_MAX_SIZE: Final = 128  # instructions in the longer body, roughly
_EXPANSION: Final = 6  # of an elementary function or a division
_MAX_FACTOR: Final = 16
_ELEMENTARY: Final = ("llvm.exp", "llvm.log", "llvm.sin", "llvm.cos", "llvm.sqrt", "llvm.pow")
_FREE: Final = (op.EXTRACTELEMENT, op.INSERTELEMENT, op.BITCAST, op.GEP)


def unroll_partly(function: Function) -> bool:
    plans: list[tuple[list[Block], int]] = []
    for loop in reducible_loops(function):
        if len(loop.header.preds) != 2 or loop.last.index - loop.header.index > _MAX_SIZE:
            continue
        blocks = loop_blocks(function, loop)
        exits = sum([not loop.holds(succ) for block in blocks for succ in block.succs])
        if exits != 1 or any(block.loop is not loop or block.body[-1].symbol for block in blocks):
            continue
        trips = _trip_count(blocks)
        size = sum([_size(value) for block in blocks for value in block.body])
        factors = [n for n in range(2, min(_MAX_SIZE // size, _MAX_FACTOR) + 1) if trips % n == 0]
        if trips and factors:
            # A power of two keeps merged accesses aligned.
            plans.append((blocks, max(factors, key=lambda n: (n & -n, n))))
    for blocks, factor in plans:
        _lengthen(function, blocks, factor)
    if plans:
        finish(function)
    return bool(plans)


def _size(value: Value) -> int:
    if value.symbol.startswith(_ELEMENTARY) or value.op == op.FDIV or op.is_division(value.op):
        return _EXPANSION
    return int(value.op not in _FREE)


def _trip_count(blocks: list[Block]) -> int:
    """Zero if it is unknown. The test must be of the counter's next value."""
    header = blocks[0]
    back = int(header.preds[1] in blocks)
    latch = header.preds[back]
    branch = latch.body[-1]
    if all(succ in blocks for succ in latch.succs):
        return 0
    if branch.op != op.CONDBR or branch.args[0].op != op.ICMP:
        return 0
    test = branch.args[0]
    following, bound = test.args
    if following.op != op.ADD or following.args[0] not in header.phis:
        return 0
    counter, step = following.args
    start = counter.args[1 - back]
    if counter.args[back] is not following or any(v.op != op.CONST for v in (start, step, bound)):
        return 0
    if not (start.imm < bound.imm and 0 < step.imm < (1 << step.type.bits - 1) - bound.imm):
        return 0
    predicate = test.imm if latch.succs[0] is header else op.inverse_predicate(op.ICMP, test.imm)
    trips, rest = divmod(bound.imm - start.imm, step.imm)
    if predicate == op.ULT or predicate == op.SLT:
        return trips + (rest > 0)
    return trips if predicate == op.NE and rest == 0 else 0


def _lengthen(function: Function, blocks: list[Block], factor: int) -> None:
    """Peel the copies off between a new header and the old one, and lead the back edge to it."""
    block = blocks[0]
    back = int(block.preds[1] in blocks)
    latch = block.preds[back]
    header = cfg.gather_preds(function, block, [1 - back], block.name)
    carried = [phi.args[0] for phi in block.phis]
    for phi in block.phis:
        phi.args[1] = header.append(Value(op.PHI, phi.type, [phi.args[1]]))
    following = latch.body[-1].args[0].args[0]
    counter, step = following.args[0].args[1], following.args[1]
    peel(function, blocks, factor - 1)
    # Each copy counts from the header's counter in one step, so that the constant is plain to see.
    for steps in range(factor, 0, -1):
        earlier = following.args[0].args[1] if steps == factor else following.args[0]
        following.args = [counter, constant(step.type, steps * step.imm)]
        following = earlier
    cfg.remove_pred(block, 0)
    latch.succs[latch.succs.index(block)] = header
    header.preds.append(latch)
    for phi, value in zip(header.phis, carried, strict=True):
        phi.args.append(value)
