"""What the matrix intrinsics do: D = A * B + C, with the elements spread over a wave's lanes.

A lane holds a run of consecutive k for one row of A, and likewise for one column of B. It holds
some rows of one column of C and D; which rows, depends on the family.
"""

import re

import numpy as np

from wavesmith.ir import types
from wavesmith.sim.interpreter import reals
from wavesmith.sim.interpreter.lanes import Array, Lanes, from_bytes, to_bytes, wrapped
from wavesmith.sim.interpreter.reals import Reals
from wavesmith.sim.interpreter.steps import Step

_NAME = re.compile(
    r"llvm\.amdgcn\.(mfma|wmma)\.[fi]32\.(16|32)x\2x(\d+)\.?(f16|bf16|f32|i8)(\.1k)?"
)
_SOURCES = {"f16": types.HALF, "bf16": types.BFLOAT, "f32": types.FLOAT, "i8": types.I8}


def multiply_matrices(step: Step) -> Lanes:
    """Only products of one block, with 32-bit sums and no broadcasts, are known."""
    name, wave_size = _NAME.fullmatch(step.value.symbol), step.group.launch.wave_size
    if name is None or len(step.args) < 3 or any(arg.imm for arg in step.value.args[3:]):
        raise step.unsupported(step.value.symbol)
    size, depth, element = int(name[2]), int(name[3]), _SOURCES[name[4]]
    count = step.args[0].type.bits // element.bits
    a, b = [from_bytes(types.vector(element, count), *to_bytes(arg)) for arg in step.args[:2]]
    repeated = count == depth  # every row of lanes holds all of A and B
    whole = step.type.count * wave_size == size * size and step.args[2].type is step.type
    if not whole or not (repeated or count * wave_size == size * depth):
        raise step.unsupported(f"this shape of {step.value.symbol}")
    waves = step.active.reshape(-1, wave_size)
    step.forbid(~waves.all(axis=1).repeat(wave_size), "multiplies matrices with lanes inactive")
    layout = _Layout(size, wave_size, step.type.count, name[1] == "wmma", repeated)
    if element is types.I8:
        taint = layout.worst(a.taint(), b.taint())
        total = layout.product(a.signed, b.signed) + step.args[2].signed
        return wrapped(step.type, total).tainted(np.maximum(taint, step.args[2].taint()))
    return _multiply_floats(layout, a, b, step.args[2], depth).to_lanes(step.type)


class _Layout:
    def __init__(self, size: int, wave_size: int, count: int, wmma: bool, repeated: bool) -> None:
        self.size, self.wave_size, self.repeated = size, wave_size, repeated
        lane, register = np.indices((wave_size, count))
        tier, tiers = lane // size, wave_size // size
        self.columns = lane % size
        if wmma:
            self.rows = register * tiers + tier if repeated else tier * count + register
        else:
            self.rows = (register // 4 * tiers + tier) * 4 + register % 4

    def _source(self, elements: Array) -> Array:
        """By wave, row or column, and k."""
        tiers = elements.reshape(-1, self.wave_size // self.size, self.size, elements.shape[1])
        if self.repeated:
            return tiers[:, 0]
        return tiers.transpose(0, 2, 1, 3).reshape(len(tiers), self.size, -1)

    def _spread(self, matrices: Array) -> Array:
        return matrices[:, self.rows, self.columns].reshape(-1, self.rows.shape[1])

    def product(self, a: Array, b: Array) -> Array:
        return self._spread(self._source(a) @ self._source(b).transpose(0, 2, 1))

    def worst(self, a: Array, b: Array) -> Array:
        rows, columns = self._source(a).max(axis=2), self._source(b).max(axis=2)
        return self._spread(np.maximum(rows[:, :, None], columns[:, None, :]))


def _multiply_floats(
    layout: _Layout, left: Lanes, right: Lanes, addend: Lanes, depth: int
) -> Reals:
    a, b, c = Reals.of(left), Reals.of(right), Reals.of(addend)
    for operand in (a, b):
        operand.allow_flush(left.type.element)
    size = layout.product(abs(a.numbers), abs(b.numbers))
    widest = layout.product(abs(a.numbers) + a.slack, abs(b.numbers) + b.slack)
    result = Reals(layout.product(a.numbers, b.numbers) + c.numbers, c.slack, c.loose, c.taint)
    # The order of the sum, and where it is rounded, are the hardware's choice.
    # That makes no difference to small whole numbers.
    fractions = layout.worst(a.numbers % 1, b.numbers % 1) + c.numbers % 1 + c.slack + widest - size
    size += abs(c.numbers)
    rounding = np.where((fractions == 0) & (size < 2**23), 0, depth * reals.ulp(types.FLOAT, size))
    result.widen(abs(widest + abs(c.numbers) - size) + rounding)
    result.allow_flush(types.FLOAT)
    result.taint = np.maximum(result.taint, layout.worst(a.taint, b.taint))
    return result
