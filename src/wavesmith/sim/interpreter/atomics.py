"""What atomic operations do.

Lanes take turns, but hardware may choose any other order. So where several meet at one address,
the outcome counts only if the operations commute and nothing uses their results.
"""

from collections.abc import Callable

import numpy as np

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Value
from wavesmith.sim.interpreter.accesses import locate
from wavesmith.sim.interpreter.buffers import locate_in_buffer
from wavesmith.sim.interpreter.faults import OrderShows
from wavesmith.sim.interpreter.floating import apply
from wavesmith.sim.interpreter.formats import ulp
from wavesmith.sim.interpreter.lanes import (
    CERTAIN,
    OPEN,
    Array,
    Lanes,
    aggregate,
    from_bytes,
    to_bytes,
    wrapped,
)
from wavesmith.sim.interpreter.memory import Place
from wavesmith.sim.interpreter.narrowing import narrow
from wavesmith.sim.interpreter.reals import Reals
from wavesmith.sim.interpreter.steps import Step, meaning

_INTEGER: dict[str, Callable[[Lanes, Lanes], Array]] = {
    "add": lambda old, new: old.bits + new.bits,
    "sub": lambda old, new: old.bits - new.bits,
    "and": lambda old, new: old.bits & new.bits,
    "nand": lambda old, new: ~(old.bits & new.bits),
    "or": lambda old, new: old.bits | new.bits,
    "xor": lambda old, new: old.bits ^ new.bits,
    "max": lambda old, new: np.maximum(old.signed, new.signed),
    "min": lambda old, new: np.minimum(old.signed, new.signed),
    "umax": lambda old, new: np.maximum(old.bits, new.bits),
    "umin": lambda old, new: np.minimum(old.bits, new.bits),
    "uinc_wrap": lambda old, new: np.where(old.bits >= new.bits, 0, old.bits + 1),
    "udec_wrap": lambda old, new: np.where(
        (old.bits == 0) | (old.bits > new.bits), new.bits, old.bits - 1
    ),
    "usub_cond": lambda old, new: np.where(old.bits >= new.bits, old.bits - new.bits, old.bits),
    "usub_sat": lambda old, new: np.maximum(old.bits - new.bits, 0),
}
_FLOAT: dict[str, np.ufunc] = {
    "fadd": np.add, "fsub": np.subtract, "fmax": np.fmax, "fmin": np.fmin,
    "fmaximum": np.maximum, "fminimum": np.minimum,
}  # fmt: skip
_IN_BUFFERS = {
    "swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap",
    "cmpswap": "cmpxchg",
}  # fmt: skip
_AS_OPERATIONS: dict[str, int | str] = {
    "add": op.ADD, "max": "smax", "min": "smin", "umax": "umax", "umin": "umin",
}  # fmt: skip
_COMMUTING = {*_INTEGER, *_FLOAT} - {"nand", "uinc_wrap", "udec_wrap", "usub_cond"}
_REORDERING_ULPS = 16  # an estimate: sums in another order may pass through larger numbers


def _operation(value: Value) -> str:
    if value.op == op.CALL and ".atomic." in value.symbol:
        name = value.symbol.partition(".atomic.")[2]
        if ".image." in value.symbol:  # which ends in a dimension
            name = name.rpartition(".")[0]
            name = "fadd" if name.startswith(("add.flt", "pk.add")) else name
        return _IN_BUFFERS.get(name, name)
    return value.symbol if value.op == op.ATOMICRMW else op.NAMES[value.op]


def _combine(name: str, old: Lanes, given: list[Lanes]) -> Lanes:
    new = given[-1]
    if name == "xchg":
        return new
    if name in _FLOAT:
        first, second = Reals.of(old), Reals.of(new)
        result = apply(_FLOAT[name], [first, second])
        size = abs(first.numbers) + abs(second.numbers)
        result.widen(_REORDERING_ULPS * ulp(old.type.scalar, size), name in ("fadd", "fsub"))
        result.allow_flush(old.type.scalar)
        result.leave_open(np.isnan(size))
        result.loose = result.loose | (result.numbers == 0)
        return result.to_lanes(old.type)
    if name == "cmpxchg":
        bits = np.where(old.bits == given[0].bits, new.bits, old.bits)
    else:
        bits = _INTEGER[name](old, new)
    taint = np.maximum.reduce([operand.taint() for operand in (old, *given)])
    made = wrapped(old.type, bits).tainted(taint)
    if name not in _AS_OPERATIONS:
        return made
    # Triton takes the maximum of floats by their bits, which may be inexact.
    return narrow(_AS_OPERATIONS[name], made, [old, new])


def _check_order(step: Step, place: Place, repeated: Array) -> Array:
    """Returns the lanes that meet an operation of another kind, which leaves the outcome open."""
    memory, name = step.group.memory, _operation(step.value)
    races = memory.races_with_write(place).any(axis=1)
    contenders = [step.value] if repeated.any() or races.any() else []
    contenders += [writer.value for writer in memory.writers_of(place.cells[races])]
    names = {_operation(contender) for contender in contenders}
    if any(each.uses for each in contenders) or not names <= _COMMUTING:
        lane = int(place.lanes[(repeated | races).argmax()])
        message = "has an atomic operation whose outcome depends on the order"
        raise step.undefined(message, lane, OrderShows)
    return np.asarray(races & (names != {name}))


def update(step: Step, places: list[Place], given: list[Lanes]) -> Lanes:
    """Returns the old values."""
    memory, type = step.group.memory, given[0].type
    data = np.zeros((len(step.active), type.stored_bytes), np.uint8)
    doubt = np.zeros(data.shape, np.uint64)
    for place in places:
        while len(place.lanes):
            first = np.zeros(len(place.lanes), bool)
            first[np.unique(place.cells[:, 0], return_index=True)[1]] = True
            mixed = _check_order(step, place, ~first)[first, None]
            turn = Place(place.region, place.lanes[first], place.cells[first])
            old = data[turn.lanes], doubt[turn.lanes] = memory.get(turn, atomic=True)
            operands = [operand.take(type, turn.lanes, slice(None)) for operand in given]
            new = _combine(_operation(step.value), from_bytes(type, *old), operands)
            new = new.tainted(np.where(mixed, OPEN, CERTAIN))
            memory.put(step.writer, turn, *to_bytes(new), atomic=True)
            place = Place(place.region, place.lanes[~first], place.cells[~first])
    return from_bytes(type, data, doubt)


@meaning(op.ATOMICRMW, op.CMPXCHG)
def _atomic(step: Step) -> Lanes:
    pointer, *given = step.args
    old = update(step, locate(step, pointer, given[0].type.stored_bytes), given)
    if step.value.op == op.ATOMICRMW:
        return old
    matched = step.result(old.bits == given[0].bits, None, types.I1).tainted(old.taint())
    return aggregate(step.type, [old, matched])


@meaning(*[f"amdgcn.raw.ptr.buffer.atomic.{name}" for name in (*_INTEGER, *_FLOAT, *_IN_BUFFERS)])
def _buffer_atomic(step: Step) -> Lanes:
    """Of cmpswap, the new value comes before the expected one."""
    *given, resource, offset, scalar_offset, _ = step.args
    size = step.type.stored_bytes
    places = locate_in_buffer(step, resource, [offset, scalar_offset], size, unit=size)[0][1]
    return update(step, places, given[::-1])
