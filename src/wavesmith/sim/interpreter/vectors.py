"""What the operations do that only move data: selects, bitcasts, shuffles, members."""

import numpy as np

from wavesmith.ir import opcodes as op
from wavesmith.ir import types, vector_moves
from wavesmith.ir.values import Value
from wavesmith.sim.interpreter import lanes
from wavesmith.sim.interpreter.lanes import (
    CERTAIN,
    OPEN,
    POISON,
    Array,
    Lanes,
    choose,
    filled,
    wrapped,
)
from wavesmith.sim.interpreter.narrowing import narrow
from wavesmith.sim.interpreter.ranges import ANY_BYTE
from wavesmith.sim.interpreter.reals import Reals
from wavesmith.sim.interpreter.steps import Step, meaning

_SWAPS = {"llvm.amdgcn.permlane16.swap": 16, "llvm.amdgcn.permlane32.swap": 32}


@meaning(op.SELECT)
def _select(step: Step) -> Lanes:
    condition, if_true, if_false = step.args
    if condition.in_doubt and condition.type.count == step.type.count:
        rows = np.array([_swapped_row(step.value, n) for n in range(step.type.count)])
        if rows.any():
            even = wrapped(condition.type, np.arange(len(step.active))[:, None] & rows == 0)
            step.args[0] = condition = choose(rows[None] != 0, even, condition)
    return _selected(condition, if_true, if_false)


def _origin(value: Value, index: int) -> tuple[Value, int]:
    """The operation that makes this element, and which of its elements it is."""
    while True:
        last = value.args[-1] if value.args else value
        if value.op == op.EXTRACTELEMENT and last.op == op.CONST:
            value, index = value.args[0], last.imm
        elif value.op == op.INSERTELEMENT and last.op == op.CONST:
            value, index = (value.args[1], 0) if last.imm == index else (value.args[0], index)
        elif value.op == op.BITCAST and last.type.count == value.type.count:
            value = last
        elif value.op == op.SHUFFLEVECTOR and (last.op == op.CONST or index < len(last.args)):
            pick = last if last.op == op.CONST else last.args[index]
            side, index = divmod(pick.imm, value.args[0].type.count)
            if pick.op != op.CONST or side > 1:
                return value, -1
            value = value.args[side]
        else:
            return value, index


def _swapped_row(select: Value, index: int) -> int:
    """Triton reads the next row by swapping x with itself: `first == x ? second : first`.

    However inexact x is, that gives `second` in even rows and `first` in odd ones. Returns the
    length of a row, or 0 if this element of the select is anything else.
    """
    (test, position), (second, _), (first, _) = [_origin(arg, index) for arg in select.args]
    if test.op != op.ICMP or test.imm != op.EQUAL or {first.op, second.op} != {op.EXTRACTVALUE}:
        return 0
    swap = first.args[0]
    row = _SWAPS.get(swap.symbol, 0)
    if not row or second.args[0] is not swap or (first.args[1].imm, second.args[1].imm) != (0, 1):
        return 0
    own, again = [_origin(arg, 0) for arg in swap.args[:2]]
    compared = {_origin(arg, position) for arg in test.args}
    return row if own == again and compared == {(first, 0), own} else 0


def either(tied: Array, first: Lanes, second: Lanes) -> Lanes:
    """`first`, with a doubt that also covers `second` in the lanes that are `tied`."""
    condition = filled(types.I1, len(tied), 1).tainted(np.where(tied, ANY_BYTE, CERTAIN)[:, None])
    return narrow(op.SELECT, _selected(condition, first, second), [condition, first, second])


def _selected(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    made = choose(condition.raw != 0, if_true, if_false)
    if condition.doubt is None:
        return made
    taint = condition.taint()
    if made.type.scalar.kind != types.FLOATING or made.type.scalar is types.QUAD:
        return made.tainted(taint)
    # A near tie, as in a maximum written with a comparison, costs only the gap between the two.
    first, second, result = Reals.of(if_true), Reals.of(if_false), Reals.of(made)
    tied = np.broadcast_to(taint == OPEN, result.loose.shape)
    result.widen(abs(first.numbers - second.numbers) + first.slack + second.slack, tied)
    result.taint = np.maximum(first.taint, second.taint)
    return choose(tied, result.to_lanes(made.type), made.tainted(taint))


@meaning(op.BITCAST, "arithmetic.fence")
def _bitcast(step: Step) -> Lanes:
    source = step.args[0]
    if source.type.count == step.type.count:
        return source.seen_as(step.type)
    return lanes.from_bytes(step.type, *lanes.to_bytes(source))


@meaning(op.FREEZE)
def _freeze(step: Step) -> Lanes:
    return _frozen(step.args[0])


def _frozen(value: Lanes) -> Lanes:
    doubt = None if value.doubt is None else np.minimum(value.doubt, OPEN)
    return Lanes(value.type, value.bits, doubt, [_frozen(member) for member in value.members])


def _index(index: Lanes, count: int) -> tuple[Array, Array]:
    """Indices that are safe to use, and the doubts of what they give."""
    beyond = index.bits >= count
    taint = np.maximum(index.taint(), np.where(beyond, POISON, CERTAIN))
    return np.where(beyond, 0, index.bits).astype(np.int64), taint


@meaning(op.EXTRACTELEMENT)
def _extract_element(step: Step) -> Lanes:
    vector, position = step.args[0], step.value.args[1]
    if position.op == op.CONST and position.imm < vector.type.count:
        return vector.take(step.type, slice(None), slice(position.imm, position.imm + 1))
    index, taint = _index(step.args[1], vector.type.count)
    return vector.take(step.type, np.arange(len(index))[:, None], index).tainted(taint)


@meaning(op.INSERTELEMENT)
def _insert_element(step: Step) -> Lanes:
    vector, element, position = *step.args[:2], step.value.args[2]
    if position.op == op.CONST and position.imm < vector.type.count:
        return choose(np.arange(vector.type.count)[None] == position.imm, element, vector).seen_as(
            step.type
        )
    index, taint = _index(step.args[2], vector.type.count)
    repeated = element.take(step.type, slice(None), np.zeros(vector.type.count, int))
    return choose(index == np.arange(vector.type.count), repeated, vector).tainted(taint)


@meaning(op.SHUFFLEVECTOR)
def _shuffle(step: Step) -> Lanes:
    source, second, mask = step.args
    chosen = mask.raw[0].astype(int)
    if chosen.max() >= source.type.count:
        source = lanes.concatenate(step.type, [source, second])
    made = source.take(step.type, slice(None), chosen)
    return made.tainted(mask.taint()) if mask.in_doubt else made


@meaning(*[f"vector.{name}" for name in vector_moves.SIGNATURES])
def _rearrange(step: Step) -> Lanes:
    given = [arg for arg in step.args if arg.type.kind == types.VECTOR]
    source, picks = (
        lanes.concatenate(given[0].type, given),
        np.array(vector_moves.picks(step.value)),
    )
    if step.type.kind != types.STRUCT:
        return source.take(step.type, slice(None), picks)
    rows = picks.reshape(step.type.count, -1)
    return lanes.aggregate(
        step.type, [source.take(step.type.element, slice(None), r) for r in rows]
    )


@meaning("stepvector")
def _steps(step: Step) -> Lanes:
    return wrapped(step.type, np.tile(np.arange(step.type.count), (len(step.active), 1)))


@meaning(op.EXTRACTVALUE)
def _extract_member(step: Step) -> Lanes:
    value = step.args[0]
    for index in step.value.args[1:]:
        value = value.members[index.imm]
    return value


@meaning(op.INSERTVALUE)
def _insert_member(step: Step) -> Lanes:
    return _with_member(step.args[0], [index.imm for index in step.value.args[2:]], step.args[1])


def _with_member(whole: Lanes, path: list[int], member: Lanes) -> Lanes:
    if not path:
        return member
    members = list(whole.members)
    members[path[0]] = _with_member(members[path[0]], path[1:], member)
    return lanes.aggregate(whole.type, members)
