"""Loop-closed SSA (LCSSA), for the values that lanes carry out of a loop in different rounds.

Where LLVM puts a phi after the loop, this puts a copy inside it, to be kept in each lane.
A vector register is written only in the active lanes, so a lane that has left keeps what it saw
last. A scalar register or a lane mask is overwritten whole by the next round. Booleans therefore
leave as 0 or 1 in a vector register: one instruction a round, where merging masks takes three.
The copy also keeps the selector from looking through the value to its operands.
"""

from wavesmith.analysis.uniformity import Uniformity, place_of_use
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32
from wavesmith.ir.values import Block, Function, Value, constant


def form_lcssa(function: Function, uniformity: Uniformity) -> bool:
    if not uniformity.leaks:
        return False
    before: dict[Value, list[Value]] = {}
    after: dict[Value, list[Value]] = {}
    for block in function.blocks:
        for user in block.phis + block.body:
            for position, arg in enumerate(user.args):
                place = place_of_use(user, position)
                if not uniformity.outlives_rounds(arg, place):
                    continue
                if arg not in after:
                    after[arg] = _per_lane(arg)
                kept = after[arg][-1]
                if arg.type is I1:
                    kept = Value(op.ICMP, I1, [kept, constant(I32, 0)], op.NE)
                    kept.aux = I32
                    anchor = place.body[-1] if user.op == op.PHI else user
                    before.setdefault(anchor, []).append(kept)
                user.args[position] = kept
    if not after:
        return False
    for block in function.blocks:
        _insert(block, before, after)
    function.sweep()
    return True


def _per_lane(value: Value) -> list[Value]:
    if value.type is not I1:
        copy = Value(op.PER_LANE, value.type, [value])
        copy.zeros, copy.sign_bits = value.zeros, value.sign_bits
        return [copy]
    number = Value(op.SELECT, I32, [value, constant(I32, 1), constant(I32, 0)])
    number.flags = op.DIVERGENT
    return [number, Value(op.PER_LANE, I32, [number])]


def _insert(
    block: Block, before: dict[Value, list[Value]], after: dict[Value, list[Value]]
) -> None:
    body = [copy for phi in block.phis for copy in after.get(phi, [])]
    for value in block.body:
        body += [*before.get(value, []), value, *after.get(value, [])]
    for value in body:
        value.block = block
    block.body = body
