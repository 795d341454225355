"""Partial unrolling: each round of a short loop does the work of several.

That pays if the loop accesses memory, since the accesses can then be merged, or wait together. It
must be an innermost loop, with no hint on unrolling, whose induction variable gives a trip count.
The factor divides that, so only the last copy of the body, the original, needs the exit test.
"""

from wavesmith.analysis.induction import Induction, induction_variables
from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.values import Block, Function, Value, constant
from wavesmith.passes.optimise.unroll import peel, simple_loop
from wavesmith.rewrite.edit import finish, is_plain_access, reducible_loops
from wavesmith.typed import Final

_MAX_SIZE: Final = 128  # instructions in the longer body, roughly
_MAX_LOADED: Final = 48  # dwords in the longer body, which may all be in registers at once
_EXPANSION: Final = 6  # of an elementary function or a division
_MAX_FACTOR: Final = 16
_ELEMENTARY: Final = ("llvm.exp", "llvm.log", "llvm.sin", "llvm.cos", "llvm.sqrt", "llvm.pow")
_FREE: Final = (op.EXTRACTELEMENT, op.INSERTELEMENT, op.BITCAST, op.GEP)


def unroll_partly(function: Function) -> bool:
    plans: list[tuple[list[Block], Induction, int]] = []
    for loop in reducible_loops(function):
        blocks = simple_loop(function, loop, _MAX_SIZE)
        if not blocks or any(block.loop is not loop or block.body[-1].symbol for block in blocks):
            continue
        counters = [variable for variable in induction_variables(loop) if variable.trip_count()]
        values = [value for block in blocks for value in block.body]
        if not counters or not any(map(is_plain_access, values)):
            continue
        loaded = sum([value.type.dwords for value in values if value.op == op.LOAD])
        most = min(
            _MAX_SIZE // sum(map(size_of, values)), _MAX_LOADED // max(loaded, 1), _MAX_FACTOR
        )
        most = min(most, ones(counters[0].phi.type.bits - 1) // counters[0].step.imm)
        factors = [n for n in range(2, most + 1) if counters[0].trip_count() % n == 0]
        if factors:
            # A power of two keeps merged accesses aligned.
            plans.append((blocks, counters[0], max(factors, key=lambda n: (n & -n, n))))
    for blocks, variable, factor in plans:
        _lengthen(function, blocks, variable, factor)
    if plans:
        finish(function)
    return bool(plans)


def size_of(value: Value) -> int:
    """In instructions, roughly."""
    if op.is_division(value.op) and value.args[1].op != op.CONST:
        return _MAX_SIZE  # it is so long that the loop's own cost is nothing beside it
    if value.symbol.startswith(_ELEMENTARY) or value.op == op.FDIV or op.is_division(value.op):
        return _EXPANSION
    return int(value.op not in _FREE)


def _lengthen(function: Function, blocks: list[Block], variable: Induction, factor: int) -> None:
    """Peel the copies off between a new header and the old one, and lead the back edge to it."""
    block = blocks[0]
    back = int(block.preds[1] in blocks)
    header = cfg.gather_preds(function, block, [1 - back], block.name)
    carried = [phi.args[0] for phi in block.phis]
    for phi in block.phis:
        phi.args[1] = header.append(Value(op.PHI, phi.type, [phi.args[1]]))
    counter = variable.phi.args[1]
    latch = peel(function, blocks, factor - 1)
    # Each copy counts from the header's counter in one step, so that the constant is plain to see.
    following = variable.next
    for steps in range(factor, 0, -1):
        earlier = next(arg for arg in following.args if arg.op != op.CONST)
        following.args = [counter, constant(counter.type, steps * variable.step.imm)]
        following = earlier.args[1] if steps == factor else earlier
    cfg.remove_pred(block, 0)
    latch.succs[latch.succs.index(block)] = header
    header.preds.append(latch)
    for phi, value in zip(header.phis, carried, strict=True):
        phi.args.append(value)
