"""What is known of the bits of a loop's counter, from its start, its step and the loop's test.

This looks at source form, as the loop's body has not been lowered when its phis are made. Like all
known bits, the answer does not rest on flags.
"""

from wavesmith.analysis.known_bits import possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import I32, I64
from wavesmith.ir.values import Block, Value
from wavesmith.passes.legalise.context import Context


def counter_bits(
    context: Context, header: Block, phi: Value, entry: int, start: list[Value]
) -> int:
    """The bits that a phi may have. `start` is the dwords that come from the pred at `entry`."""
    if (phi.type is not I32 and phi.type is not I64) or len(phi.args) != 2:
        return -1
    following = phi.args[1 - entry]
    if following.op != op.ADD or following.args[0] is not phi or following.args[1].op != op.CONST:
        return -1
    step = following.args[1].imm
    first = sum([possible(dword) << 32 * index for index, dword in enumerate(start)])
    aligned = -((first | step) & -(first | step))
    is_constant = all(dword.op == op.CONST for dword in start)
    most = _largest(context, header, phi, 1 - entry, first, is_constant)
    return aligned if most < 0 else aligned & ones(max(most, first).bit_length())


def _largest(
    context: Context, header: Block, phi: Value, back: int, first: int, is_constant: bool
) -> int:
    """The most that can come round the back edge, or -1. The start is at most `first`."""
    latch, following = header.preds[back], phi.args[back]
    branch, step = context.terminators[latch.index], following.args[1].imm
    if branch.op != op.CONDBR or branch.args[0].op != op.ICMP or latch.succs[0] is latch.succs[1]:
        return -1
    test = branch.args[0]
    predicate = test.imm if latch.succs[0] is header else op.inverse_predicate(op.ICMP, test.imm)
    counter, bound = test.args
    if bound is phi or bound is following:
        counter, bound, predicate = bound, counter, op.swapped_predicate(predicate)
    is_lowered = bound.op == op.ARGUMENT or (
        bound.block is not None and bound.block.index < header.index
    )
    if (counter is not phi and counter is not following) or not (
        is_lowered or bound.op == op.CONST
    ):
        return -1
    limit = possible(context.parts[bound.id][0]) if is_lowered else bound.imm
    lag = step if counter is phi else 0
    largest = ones(phi.type.bits - (1 if predicate & op.SIGNED else 0))
    if predicate == op.NE:
        is_hit = is_constant and not is_lowered and step > 0 and (limit - first) % step == 0
        most = limit + lag - step if is_hit and limit + lag > first else -1
        return most if most <= largest else -1
    if predicate & op.NE != op.LESS:
        return -1
    most = min(limit, largest) + lag - (0 if predicate & op.EQUAL else 1)
    # A signed test lets through a counter that has wrapped, so the next step must not.
    return most if max(most, first) + step <= largest else -1
