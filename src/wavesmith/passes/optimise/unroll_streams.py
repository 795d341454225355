"""Run-time unrolling of short loops that read memory and write none, such as a dot product's.

Each round of such a loop waits a whole trip to memory for a few bytes. A longer copy of the loop
goes in front, and runs while enough rounds are left, so that their loads are in flight together.
The original does the rest.

    guard:  enough left? long : loop
    long:   several rounds; enough left? long : check
    check:  the last round's own test ? loop : exit
"""

from wavesmith.analysis.induction import Induction, back_edge, induction_variables
from wavesmith.ir import cfg, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.values import Block, Function, Loop, Value, constant
from wavesmith.passes.optimise.unroll import simple_loop
from wavesmith.passes.optimise.unroll_partly import size_of
from wavesmith.rewrite.edit import Emitter, copy_value, finish, mapped, reducible_loops
from wavesmith.typed import Final

_FACTORS: Final = (4, 2)  # a larger one leaves more rounds to the original, one by one
_MAX_SIZE: Final = 128  # instructions in the longer body, roughly
_MAX_LOADED: Final = 24  # dwords in it: few enough to cost no occupancy in so small a loop


def unroll_streams(function: Function) -> bool:
    exits: dict[Value, Value] = {}  # for a value of a loop: the phi that stands for it afterwards
    for loop in reducible_loops(function):
        block = loop.header
        if loop.last is not block or not simple_loop(function, loop, 1) or block.body[-1].symbol:
            continue
        counters = [each for each in induction_variables(loop) if _is_counter(each, loop)]
        factor = _factor(block, counters[0]) if counters else 1
        if factor > 1:
            exits.update(_unroll(function, loop, counters[0], factor))
    if not exits:
        return False
    for user in function.operations():
        for position, arg in enumerate(user.args):
            if arg in exits and user.block is not arg.block and user is not exits[arg]:
                user.args[position] = exits[arg]
    finish(function)
    return True


def _is_counter(variable: Induction, loop: Loop) -> bool:
    bound, step = variable.bound, variable.step
    if bound is None or not loop.is_invariant(bound) or variable.tested is not variable.next:
        return False
    if variable.next.op != op.ADD or step.op != op.CONST or variable.trip_count():
        return False
    is_small = 0 < step.imm * _FACTORS[0] <= ones(step.type.bits - 1)
    return is_small and variable.predicate in (op.ULT, op.SLT, op.NE)


def _factor(block: Block, counter: Induction) -> int:
    loaded = 0
    for value in block.body[:-1]:
        if value.flags & (op.WRITES | op.CONVERGENT) or value.op in (op.ASM, op.ALLOCA):
            return 1
        if value.op == op.CALL and not value.symbol.startswith("llvm."):
            return 1
        space = value.access.space if value.access is not None else types.GLOBAL
        if value.flags & op.READS and space != types.LOCAL:
            loaded += value.type.dwords
    size, bound = sum(map(size_of, block.body)), counter.bound
    for factor in _FACTORS if loaded else ():
        is_reached = bound is None or bound.op != op.CONST or bound.imm >= factor * counter.step.imm
        if is_reached and factor * size <= _MAX_SIZE and factor * loaded <= _MAX_LOADED:
            return factor
    return 1


def _compare(emit: Emitter, predicate: int, left: Value, right: Value) -> Value:
    made = emit.emit(op.ICMP, types.I1, [left, right], predicate)
    made.aux = left.type
    return made


def _enough_left(emit: Emitter, counter: Induction, current: Value, factor: int) -> Value:
    """Whether the tests of the next `factor - 1` rounds all pass. Nothing here relies on a flag."""
    type, bound = current.type, counter.bound
    assert bound is not None
    span = constant(type, (factor - 1) * counter.step.imm)
    if counter.predicate == op.NE:
        return _compare(emit, op.UGT, emit.emit(op.SUB, type, [bound, current]), span)
    least = 1 << type.bits - 1 if counter.predicate == op.SLT else 0
    floor = constant(type, least + span.imm)
    is_low = _compare(emit, counter.predicate, bound, floor)
    limit = emit.emit(op.SUB, type, [emit.emit(op.SELECT, type, [is_low, floor, bound]), span])
    return _compare(emit, counter.predicate, current, limit)


def _unroll(function: Function, loop: Loop, counter: Induction, factor: int) -> dict[Value, Value]:
    block, back = loop.header, back_edge(loop)
    branch, leaving = block.body[-1], block.succs[int(block.succs[0] is block)]
    guard = cfg.gather_preds(function, block, [1 - back], "guard")
    exit = cfg.gather_preds(function, leaving, [leaving.preds.index(block)], "exit")
    long, check = Block(block.name), Block("check")
    function.blocks += [long, check]

    emit = Emitter(guard)
    emit.line, block.preds = branch.line, [block]
    enters = _enough_left(emit, counter, counter.start, factor)
    cfg.terminate(guard, op.CONDBR, [enters], [long, block])

    emit = Emitter(long)
    emit.line = branch.line
    carried = [emit.emit(op.PHI, phi.type, [phi.args[1]]) for phi in block.phis]
    count, following = carried[block.phis.index(counter.phi)], carried
    copies: dict[Value, Value] = {}
    for steps in range(1, factor + 1):
        copies = dict(zip(block.phis, following, strict=True))
        for value in block.body[:-1]:
            copies[value] = long.append(copy_value(value))
            copies[value].args = [mapped(arg, copies) for arg in value.args]
        copies[counter.next].args = [count, constant(count.type, steps * counter.step.imm)]
        following = [mapped(phi.args[0], copies) for phi in block.phis]
    again = _enough_left(emit, counter, copies[counter.next], factor)
    cfg.terminate(long, op.CONDBR, [again], [long, check])
    cfg.terminate(check, op.CONDBR, [copies[branch.args[0]]], block.succs.copy())
    for old, new, value in zip(block.phis, carried, following, strict=True):
        old.args.append(value)
        new.args.append(value)
    cfg.gather_preds(function, block, [1, 2], "rest")
    return {old: exit.append(Value(op.PHI, old.type, [old, new])) for old, new in copies.items()}
