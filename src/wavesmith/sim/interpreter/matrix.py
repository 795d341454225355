"""What the matrix intrinsics do: D = A * B + C, with the elements spread over a wave's lanes.

A lane holds a run of consecutive k for one row of A, and likewise for one column of B. It holds
some rows of one column of C and D; which rows, depends on the family. Dot products are here too:
they are the same sums, within one lane.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.matrix_intrinsics import wmma_positions
from wavesmith.sim.interpreter import formats, small_floats
from wavesmith.sim.interpreter.floating import finish
from wavesmith.sim.interpreter.integers import clamped
from wavesmith.sim.interpreter.lanes import (
    OPEN,
    Array,
    Lanes,
    choose,
    filled,
    from_bytes,
    to_bytes,
    wrapped,
)
from wavesmith.sim.interpreter.reals import Reals
from wavesmith.sim.interpreter.steps import Step, meaning

_NAME = re.compile(
    r"llvm\.amdgcn\.(?P<family>mfma|wmma)(?:\.scale(?:16)?)?\.(?P<sum>[a-z]+\d+)"
    r"\.(?P<size>4|16|32)x(?P=size)x(?P<depth>\d+)\.?"
    r"(?P<a>b?f16|x?f32|f64|i8|iu8|iu4|fp8|bf8|f8f6f4)(?:\.(?P<b>fp8|bf8))?(?:\.1k)?(?P<tied>\.tied)?"
)
_FLOATS = {
    "f16": types.HALF, "bf16": types.BFLOAT, "f32": types.FLOAT, "xf32": types.FLOAT,
    "f64": types.DOUBLE,
}  # fmt: skip
_SCALE_BLOCK = 32
_XF32_ERROR = 2.0**-10  # it keeps ten bits of the fraction

Pairing = Callable[[Array, Array], Array]


class _Layout:
    """Tables of positions among a wave's elements, which count by lane and then within it."""

    def __init__(
        self, wmma: bool, size: int, depth: int, lanes: int, run: int, height: int
    ) -> None:
        """A lane has `run` elements of a source, and `height` consecutive rows of the result."""
        self.lanes, self.size, self.depth = lanes, size, depth
        self.blocks = 1 if wmma else max(lanes * run // (size * depth), 1)
        self.sums = self.blocks * size * size // lanes
        block, row, k = np.indices((self.blocks, size, depth))
        self.sources = (row + size * (block + self.blocks * (k // run))) * run + k % run
        block, row, column = np.indices((self.blocks, size, size))
        at_once = -(-lanes * height // (size * size))  # blocks
        tiers = lanes // at_once // size
        lane = column + size * (row // height % tiers + tiers * (block % at_once))
        if wmma and tiers == 4 and height > 1:  # the upper 32 lanes take over half of each run
            lane = column + size * (row // 8 + 2 * (row // height % 2))
        groups = size // (height * tiers)
        item = row % height + height * (row // (height * tiers) + groups * (block // at_once))
        self.results = np.argsort(lane * self.sums + item, axis=None)

    def gathered(self, elements: Array) -> Array:
        """By wave, block, row or column, and k."""
        return np.asarray(elements.reshape(len(elements) // self.lanes, -1)[:, self.sources])

    def _spread(self, matrices: Array) -> Array:
        return matrices.reshape(len(matrices), -1)[:, self.results].reshape(-1, self.sums)

    def product(self, a: Array, b: Array) -> Array:
        return self._spread(self.gathered(a) @ self.gathered(b).swapaxes(2, 3))

    def worst(self, a: Array, b: Array) -> Array:
        rows, columns = self.gathered(a).max(axis=3), self.gathered(b).max(axis=3)
        return self._spread(np.maximum(rows[..., None], columns[..., None, :]))


_layout = cache(_Layout)


def multiply_matrices(step: Step) -> Lanes:
    """Sparse products, and B's lane patterns, are not known."""
    name, lanes = _NAME.fullmatch(step.value.symbol), step.group.launch.wave_size
    wmma = name is not None and name["family"] == "wmma"
    at = wmma_positions(step.value) if wmma else {"a": 0, "b": 1, "c": 2}
    if name is None or not at or len(step.args) < 3:
        raise step.unsupported(step.value.symbol)
    a, b, c = [step.args[at[each]] for each in "abc"]
    given = defaultdict(int, {each: step.constant(position) for each, position in at.items()})
    kind, size, depth = name["a"], int(name["size"]), int(name["depth"])
    scaled = kind == "f8f6f4"
    width = 8 if scaled else int(re.sub(r"\D", "", kind))
    run = _SCALE_BLOCK * (1 + wmma) if scaled else a.type.bits // width
    interleaved = kind == "f64" or (wmma and run == depth)
    height = 1 if interleaved else size * size // lanes if wmma else 4
    known = lanes * run >= size * depth > 0 and run > 0 and depth % run == 0 and c.type is step.type
    known &= (wmma or lanes == 64) and (scaled or a.type is b.type) and (kind, size) != ("f64", 4)
    known &= scaled == ("a_format" in at) if wmma else len(step.args) == (9 if scaled else 6)
    layout = _layout(wmma, size, depth, lanes, run, height) if known else None
    # On GFX11 a 16-bit sum has a whole dword, and an operand says which half of it.
    spacing = 2 if wmma and interleaved and name["sum"].endswith("16") else 1
    if layout is None or layout.sums * spacing != step.type.count:
        raise step.unsupported(f"this shape of {step.value.symbol}")
    step.require_whole_waves("multiplies matrices")
    if not wmma and not scaled:
        a = _broadcast(step, layout, a)
    if name["sum"] == "i32":
        switches = [given[each] for each in ("a_sign", "b_sign", "clamp")] if wmma else [1, 1, 0]
        return _multiply_integers(layout, a, b, c, width, switches)
    if scaled and wmma:
        left, right = [_block_source(step, at, side) for side in "ab"]
    elif scaled:
        left, right = [_scaled_source(step, layout, side) for side in range(2)]
    else:
        left, right = _source(step, a, kind), _source(step, b, name["b"] or kind)
    left = _with_signs(left, given["a_sign"] ^ given["b_sign"])
    type, half = _FLOATS[name["sum"]], given["half"] % spacing
    whole = c.seen_as(types.vector(type, step.type.count))
    addend = whole.take(types.vector(type, layout.sums), slice(None), slice(half, None, spacing))
    result = _sum_of_products(
        layout.product, layout.worst, left, right, addend, depth, given["c_signs"]
    )
    made = finish(step, result, True, addend.type)
    if spacing == 2:
        others = whole if name["tied"] else filled(whole.type, len(c.raw), 0, OPEN)
        position = np.arange(step.type.count)
        made = made.take(whole.type, slice(None), position // 2)
        made = choose((position % 2 == half)[None], made, others)
    return made.seen_as(step.type)


def _broadcast(step: Step, layout: _Layout, a: Lanes) -> Lanes:
    """One block of A stands for each of its neighbours."""
    log_count, chosen, pattern = [step.constant(position) for position in (3, 4, 5)]
    count = 1 << min(log_count, 8)
    if pattern or chosen >= count or count > layout.blocks:
        raise step.unsupported(f"these modifiers of {step.value.symbol}")
    if count == 1:
        return a
    lane = np.arange(len(a.raw))
    return a.take(a.type, lane + (chosen - lane // layout.size % count) * layout.size, slice(None))


def _multiply_integers(
    layout: _Layout, a: Lanes, b: Lanes, c: Lanes, width: int, switches: list[int]
) -> Lanes:
    """The switches say whether A and B are signed, and whether to clamp."""
    sources = [small_floats.split(each, width) for each in (a, b)]
    numbers = [x.signed if sign else x.bits for x, sign in zip(sources, switches, strict=False)]
    product = layout.product(*[each.astype(np.float64) for each in numbers])
    total = product.astype(np.int64).astype(object) + c.signed
    made = wrapped(c.type, clamped(total, 32, True) if switches[-1] else total)
    return made.tainted(np.maximum(layout.worst(*[x.taint() for x in sources]), c.taint()))


def _source(step: Step, value: Lanes, kind: str) -> Reals:
    if kind not in _FLOATS:
        format = small_floats.format_of(step, kind)
        return small_floats.decoded(small_floats.split(value, format.bits), format)
    type = _FLOATS[kind]
    if value.type.scalar is not type:
        value = from_bytes(types.vector(type, value.type.bits // type.bits), *to_bytes(value))
    found = Reals.of(value)
    found.allow_flush(type)
    if kind == "xf32":
        inexact = np.isfinite(found.numbers) & (found.loose | (value.raw & 0x1FFF != 0))
        found.widen((abs(found.numbers) + found.slack) * _XF32_ERROR, inexact)
    return found


def _scaled_source(step: Step, layout: _Layout, side: int) -> Reals:
    """A or B, with each lane's elements those of the block that it has the scale of."""
    number, source = step.constant(3 + side), step.args[side]
    names = small_floats.NAMES[number : number + 1]
    format = small_floats.format_of(step, names[0]) if names else None
    if format is None or source.type.bits < _SCALE_BLOCK * format.bits:
        raise step.unsupported(f"the format {number} in {step.value.symbol}")
    lane, item = np.indices((len(source.raw), _SCALE_BLOCK))
    if format.bits == 8:  # half of a lane's bytes are from the first half of k, and half are not
        tier = lane % layout.lanes // layout.size
        part, k = divmod(tier * _SCALE_BLOCK + item, layout.depth // 2)
        lane, item = lane + (k // 16 - tier) * layout.size, part * 16 + k % 16
    codes = small_floats.split(source, format.bits)
    codes = codes.take(types.vector(codes.type.scalar, _SCALE_BLOCK), lane, item)
    found = small_floats.decoded(codes, format)
    if all(scale.op == op.CONST and scale.imm == 0 for scale in step.value.args[6::2]):
        return found  # that asks for no scaling
    byte = slice(step.constant(5 + 2 * side) % 4, step.constant(5 + 2 * side) % 4 + 1)
    scale = small_floats.split(step.args[6 + 2 * side], 8).take(types.I8, slice(None), byte)
    return small_floats.scale_by(found, scale.bits, scale.taint())


def _block_source(step: Step, at: dict[str, int], side: str) -> Reals:
    """A or B of a WMMA product, with half of k in each half of the wave. As it is given, the halves
    take turns, at 16 elements if those are bytes and else at 32. A row's scales are in one lane."""
    number, source = step.constant(at[f"{side}_format"]), step.args[at[side]]
    names = small_floats.NAMES[number : number + 1]
    format = small_floats.format_of(step, names[0]) if names else None
    if format is None or source.type.bits < 64 * format.bits:
        raise step.unsupported(f"the format {number} in {step.value.symbol}")
    lane, item = np.indices((len(source.raw), 64))
    k, turn = lane // 16 % 2 * 64 + item, 16 if format.bits == 8 else 32
    codes = small_floats.split(source, format.bits)
    holder, place = lane & ~16 | k // turn % 2 * 16, k // turn // 2 * turn + k % turn
    codes = codes.take(types.vector(codes.type.scalar, 64), holder, place)
    found, position = small_floats.decoded(codes, format), at.get(f"{side}_scale")
    scales = None if position is None else step.value.args[position]
    if position is None or scales is None or (scales.op == op.CONST and scales.imm == 0):
        return found  # that asks for no scaling
    if step.constant(at[f"{side}_scale_format"]):
        raise step.unsupported(f"scales that are no powers of two, in {step.value.symbol}")
    holder = lane & ~16 | step.constant(at[f"{side}_row"]) % 2 * 16
    scale = small_floats.split(step.args[position], 8)
    scale = scale.take(types.vector(types.I8, 64), holder, k * scales.type.size // 128)
    return small_floats.scale_by(found, scale.bits, scale.taint())


def _with_signs(value: Reals, signs: int) -> Reals:
    """1 negates, and 2 takes the magnitude first."""
    numbers = abs(value.numbers) if signs & 2 else value.numbers
    return Reals(-numbers if signs & 1 else numbers, value.slack, value.loose, value.taint)


def _sum_of_products(
    product: Pairing, worst: Pairing, a: Reals, b: Reals, addend: Lanes, depth: int, signs: int = 0
) -> Reals:
    c, type = _with_signs(Reals.of(addend), signs), addend.type.scalar
    c.allow_flush(type)
    result = Reals(product(a.numbers, b.numbers) + c.numbers, c.slack, c.loose, c.taint)
    size = product(abs(a.numbers), abs(b.numbers))
    if a.slack.any() or b.slack.any():
        result.widen(product(abs(a.numbers) + a.slack, b.slack) + product(a.slack, abs(b.numbers)))
    size = size + abs(c.numbers) + result.slack
    # The order of the sum, and where it is rounded, are the hardware's choice.
    # That makes no difference to small whole numbers.
    unit = formats.ulp(type, size)
    exact = (result.slack == 0) & (unit < 1)
    if exact.any():
        fractions = [x.numbers != np.rint(x.numbers) for x in (a, b, c)]
        exact &= ~worst(fractions[0], fractions[1]) & ~fractions[2]
    result.widen(np.where(exact, 0, depth * unit))
    result.leave_open(np.isfinite(size) & (size > formats.largest(type)))
    if a.taint.any() or b.taint.any():
        result.taint = np.maximum(result.taint, worst(a.taint, b.taint))
    return result


@meaning(
    *[f"amdgcn.fdot2{each}" for each in ("", ".f32.bf16", "c.f32.bf16", ".f16.f16", ".bf16.bf16")]
)
def _dot(step: Step) -> Lanes:
    if len(step.args) > 3 and step.constant(3):
        raise step.unsupported(f"the clamp of {step.value.symbol}")
    kind = "bf16" if "bf16" in step.value.symbol else "f16"
    type = step.type if step.type.kind == types.FLOATING else _FLOATS[kind]
    result = _sum_of_products(
        lambda x, y: (x * y).sum(axis=1, keepdims=True),
        lambda x, y: np.maximum(x, y).max(axis=1, keepdims=True),
        _source(step, step.args[0], kind),
        _source(step, step.args[1], kind),
        step.args[2].seen_as(type),
        2,
    )
    made = finish(step, result, True, type)
    return made.seen_as(step.type)
