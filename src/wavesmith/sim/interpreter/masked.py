"""What masked loads, stores, gathers and scatters do: one element after another."""

from collections.abc import Iterator

import numpy as np

from wavesmith.ir import types
from wavesmith.sim.interpreter.accesses import load, locate, scatter
from wavesmith.sim.interpreter.lanes import Lanes, choose, concatenate, to_bytes
from wavesmith.sim.interpreter.steps import Step, meaning


def _element(vector: Lanes, index: int) -> Lanes:
    return vector.take(vector.type.scalar, slice(None), np.array([index]))


def _accesses(
    step: Step, place: Lanes, mask: Lanes, data: Lanes
) -> Iterator[tuple[Step, Lanes, int, Lanes]]:
    """For each element: a step of the lanes that want it, its pointer and offset, and its data."""
    if data.type.kind != types.VECTOR or data.type.scalar.bits % 8:
        raise step.unsupported(f"a masked access of {data.type.text}")
    wanted = step.certain(mask, "takes its mask from") != 0
    for index in range(data.type.count):
        part = step.only(wanted[:, index])
        if place.type.kind == types.VECTOR:
            yield part, _element(place, index), 0, _element(data, index)
        else:
            yield part, place, index * data.type.scalar.stored_bytes, _element(data, index)


@meaning("masked.load", "masked.gather")
def _load(step: Step) -> Lanes:
    elements = [
        choose(part.active[:, None], load(part, pointer, old.type, offset), old)
        for part, pointer, offset, old in _accesses(step, step.args[0], *step.args[-2:])
    ]
    return concatenate(step.type, elements)


@meaning("masked.store", "masked.scatter")
def _store(step: Step) -> None:
    for part, pointer, offset, data in _accesses(step, step.args[1], step.args[-1], step.args[0]):
        scatter(part, locate(part, pointer, data.type.stored_bytes, offset), *to_bytes(data))
