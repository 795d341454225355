"""Folding integer constants, trivial phis and constant branches.

Legalisation folds far more. This is what the other passes need in order to see through inlined
and unrolled code: constant indices, trip counts, and branches that go one way.
"""

from __future__ import annotations

from wavesmith.ir import cfg, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.values import Block, Function, Value, resolve, same_value
from wavesmith.rewrite.edit import finish, fold_branch
from wavesmith.rewrite.evaluate import evaluate
from wavesmith.typed import Final

_MAX_ROUNDS: Final = 8  # a round follows one more back edge
_ZERO_IS_NEUTRAL: Final = frozenset([op.ADD, op.SUB, op.OR, op.XOR, op.SHL, op.LSHR, op.ASHR])


def fold_constants(function: Function) -> bool:
    rounds = 0
    while rounds < _MAX_ROUNDS and _fold_once(function):
        finish(function)
        rounds += 1
    return rounds > 0


def fold_conditions(function: Function) -> None:
    """`fold_constants`, and also the operations that one constant operand decides."""
    for _ in range(_MAX_ROUNDS):
        fold_constants(function)
        changed = False
        for block in function.blocks:
            for value in block.body:
                value.replacement = _decided(value, [resolve(arg) for arg in value.args])
                changed = changed or value.replacement is not None
        if not changed:
            return
        function.sweep()


def _decided(value: Value, args: list[Value]) -> Value | None:
    if value.type.kind != types.INTEGER:
        return None
    if value.op == op.SELECT:
        return args[1] if same_value(args[1], args[2]) else None
    for arg in args:
        if arg.op == op.CONST and arg.type is value.type:
            if value.op == op.FREEZE or value.op == op.BITCAST:
                return arg
            if value.op in (op.AND, op.MUL) and arg.imm == 0:
                return arg
            if value.op == op.OR and arg.imm == ones(arg.type.bits):
                return arg
    return None


def _fold_once(function: Function) -> bool:
    changed = False
    for block in function.blocks:
        if block.index and not block.preds:
            while block.succs:
                succ = block.succs.pop()
                cfg.remove_pred(succ, succ.preds.index(block))
            continue
        for phi in block.phis:
            phi.replacement = _only_incoming(phi, block)
            changed = changed or phi.replacement is not None
        for value in block.body:
            if changed:
                value.args = [resolve(arg) for arg in value.args]
            if op.is_arithmetic(value.op) or op.is_integer_cast(value.op):
                value.replacement = _simplified(value)
                changed = changed or value.replacement is not None
        changed = fold_branch(block) or changed
    return changed


def _only_incoming(phi: Value, block: Block) -> Value | None:
    found: Value | None = None
    for position in range(len(phi.args)):
        arg = resolve(phi.args[position])
        if arg is phi or arg.op == op.UNDEF:
            continue
        if found is not None and not same_value(found, arg):
            return None
        found = arg
    if found is None:
        return Value(op.UNDEF, phi.type, [])
    home = found.block
    # A loop that has just lost its entry is left with a back edge, whose value needs this phi.
    if home is None or (home.index < block.index and (len(phi.args) == 1 or home.dominates(block))):
        return found
    return None


def _simplified(value: Value) -> Value | None:
    args = value.args
    if value.op == op.SELECT:
        if args[0].op == op.CONST:
            return args[1] if args[0].imm else args[2]
        return args[1] if args[1] is args[2] else None
    last = args[-1]
    if last.op != op.CONST or last.type.kind != types.INTEGER:
        return None
    if args[0].op == op.CONST:
        return evaluate(value, args[0], last)
    return args[0] if last.imm == 0 and value.op in _ZERO_IS_NEUTRAL else None
