"""Folding ballots whose outcome is known.

ROCm's device library passes a ballot's condition through an empty `asm`, to keep LLVM from moving
the ballot to where other lanes are active. No pass here moves a convergent operation, so the
statement can go. That shows many conditions to be constant: HIP's `__shfl_sync` and its kin start
with a loop over ballots, of which nothing is left if the mask is the same in all lanes.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, INTEGER
from wavesmith.ir.values import Function, Value, constant, resolve
from wavesmith.rewrite.evaluate import evaluate
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_BALLOT: Final = "llvm.amdgcn.ballot"


def fold_ballots(function: Function, target: Target) -> bool:
    changed = False
    for block in function.blocks:
        for value in block.body:
            if value.op == op.CALL and value.symbol == _BALLOT:
                changed = _drop_barrier(value.args[0]) or changed
            elif value.op == op.ICMP and value.args[0].symbol == _BALLOT:
                value.replacement = _outcome(value, target)
                changed = changed or value.replacement is not None
    if changed:
        function.sweep()
    return changed


def _drop_barrier(condition: Value) -> bool:
    if condition.op != op.ICMP or condition.uses != 1:
        return False
    statement, other = condition.args
    if statement.op != op.ASM or statement.symbol or statement.uses != 1:
        return False
    if statement.site is None or statement.site.constraints != "=v,0":
        return False
    given = statement.args[0]
    if given.type is not statement.type:
        return False
    statement.replacement = given
    if given.op == op.CONST and other.op == op.CONST:
        condition.replacement = evaluate(condition, given, other)
    return True


def _outcome(test: Value, target: Target) -> Value | None:
    """Of a comparison with zero. The lane that asks is itself active."""
    ballot, zero = test.args
    if ballot.op != op.CALL or ballot.type.kind != INTEGER or ballot.type.bits < target.wave_size:
        return None
    condition = resolve(ballot.args[0])
    if condition.op != op.CONST or zero.op != op.CONST or zero.imm:
        return None
    if test.imm != op.EQ and test.imm != op.NE:
        return None
    return constant(I1, int((condition.imm != 0) == (test.imm == op.NE)))
