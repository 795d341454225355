"""Floats of 8, 6 and 4 bits, and what the intrinsics do that convert to and from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wavesmith.ir import types
from wavesmith.ir.intrinsics import FROM_BLOCKS, TO_BLOCKS
from wavesmith.sim.interpreter import ranges
from wavesmith.sim.interpreter.floating import finish, operands
from wavesmith.sim.interpreter.lanes import (
    CERTAIN,
    OPEN,
    Array,
    Lanes,
    choose,
    concatenate,
    from_bytes,
    to_bytes,
)
from wavesmith.sim.interpreter.reals import Reals
from wavesmith.sim.interpreter.steps import Step, meaning
from wavesmith.target.features import Feature


@dataclass(frozen=True)
class Format:
    exponent: int  # bits
    fraction: int
    bias: int
    finite: int  # how many codes of each sign; of the others, the first may be an infinity
    has_infinity: bool = False
    has_negative_zero: bool = True  # or else that code is the one NaN

    @property
    def bits(self) -> int:
        return 1 + self.exponent + self.fraction

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @cached_property
    def sizes(self) -> Array:
        """Of the finite codes, and of the next code as if it were finite too."""
        exponent, fraction = divmod(np.arange(self.finite + 1), 1 << self.fraction)
        significand = fraction + (exponent > 0) * 2.0**self.fraction
        return np.asarray(
            significand * 2.0 ** (np.maximum(exponent, 1) - self.bias - self.fraction)
        )

    @cached_property
    def numbers(self) -> Array:
        """By code."""
        sizes = np.concatenate([self.sizes[:-1], np.full(self.sign - self.finite, np.nan)])
        sizes[self.finite : self.finite + self.has_infinity] = np.inf
        numbers = np.concatenate([sizes, -sizes])
        numbers[self.sign] = -0.0 if self.has_negative_zero else np.nan
        return np.asarray(numbers)

    def nearest(self, sizes: Array) -> Array:
        """Codes without a sign; `finite` for what is too large. A tie goes to the even code."""
        middles = (self.sizes[:-1] + self.sizes[1:]) / 2
        below, above = middles.searchsorted(sizes, "left"), middles.searchsorted(sizes, "right")
        return np.asarray(np.where(below % 2 == 0, below, above))


_OCP = {
    "fp8": Format(4, 3, 7, 127),
    "bf8": Format(5, 2, 15, 124, has_infinity=True),
    "fp6": Format(2, 3, 1, 32),
    "bf6": Format(3, 2, 3, 32),
    "fp4": Format(2, 1, 1, 8),
}
_FNUZ = {
    "fp8": Format(4, 3, 8, 128, has_negative_zero=False),
    "bf8": Format(5, 2, 16, 128, has_negative_zero=False),
}
NAMES = tuple(_OCP)  # as the scaled matrix products number them


def format_of(step: Step, name: str) -> Format:
    target = step.group.launch.target
    if target is None:
        raise step.unsupported("8-bit floats without a processor")
    return _OCP[name] if target.has(Feature.OCP_FP8) else _FNUZ.get(name, _OCP[name])


def split(value: Lanes, width: int) -> Lanes:
    """Into elements of that many bits. Those that share a byte with a doubt are open."""
    data, doubt = to_bytes(value)
    type = types.vector(types.integer(width), data.shape[1] * 8 // width)
    if width % 8 == 0:
        return from_bytes(type, data, doubt)
    digits = np.unpackbits(data, axis=1, bitorder="little")[:, : type.count * width]
    codes = digits.reshape(len(data), -1, width) @ (1 << np.arange(width))
    made = Lanes(type, codes.astype(np.uint64))
    if doubt is None:
        return made
    starts = np.arange(type.count) * width
    worst = np.maximum(doubt[:, starts // 8], doubt[:, (starts + width - 1) // 8])
    return made.tainted(np.where(worst == CERTAIN, CERTAIN, np.maximum(worst, OPEN)))


def decoded(codes: Lanes, format: Format) -> Reals:
    numbers = format.numbers[codes.raw.astype(np.intp)]
    made = Reals(numbers, np.zeros(numbers.shape), np.zeros(numbers.shape, bool), codes.taint())
    if codes.doubt is not None and format.bits == 8:
        bounds = ranges.bounds_of(codes)
        made.take_range(codes, bounds, format.numbers[bounds])
    return made


def scale_by(value: Reals, exponents: Array, taint: Array, power: int = 1) -> Reals:
    """Multiplied, or divided, by powers of two with a bias of 127. The exponent 255 is a NaN."""
    factor = np.where(exponents == 255, np.nan, 2.0 ** (power * (exponents.astype(np.int64) - 127)))
    slack = np.nan_to_num(value.slack * factor, posinf=np.inf)
    return Reals(value.numbers * factor, slack, value.loose, np.maximum(value.taint, taint))


def _scaled(step: Step, value: Reals, power: int, position: int = -2) -> Reals:
    """Only the exponent of the scale counts."""
    if "scalef32" not in step.value.symbol:
        return value
    scale = step.args[position]
    exponents = ranges.bounds_of(scale) >> 23 & 255
    settled = (exponents == exponents[0, 0]).all(axis=(0, 1)) & (exponents[0, 0] < 255)
    return scale_by(value, exponents[0, 0], np.where(settled, CERTAIN, OPEN), power)


def _small_name(step: Step) -> str:
    return next(word for word in step.value.symbol.split(".") if word in _OCP)


_WIDE = ("f32", "f16", "bf16")
_EIGHT = ("fp8", "bf8")
_SIX = ("fp6", "bf6")
# By all but the lowest bit of the choice: the scale's byte for lanes 0 to 15, and for the rest.
_BYTE_SCALES = {0: (0, 0), 1: (2, 2), 2: (1, 1), 3: (3, 3), 4: (0, 1), 5: (2, 3)}
_NARROW_SCALES = {0: (0, 1), 1: (2, 3), 2: (0, 2), 3: (1, 3)}


@meaning(
    *[f"amdgcn.cvt.{kind}f32.{small}" for kind in ("", "pk.", "scalef32.") for small in _EIGHT],
    *[f"amdgcn.cvt.scalef32.pk.{wide}.{small}" for wide in _WIDE for small in (*_EIGHT, "fp4")],
    *[f"amdgcn.cvt.{kind}f16.{small}" for kind in ("", "pk.") for small in _EIGHT],
)
def _widen(step: Step) -> Lanes:
    """The last operand says which of a dword's elements, or pairs of them."""
    format, count = format_of(step, _small_name(step)), step.type.count
    choice = step.constant(-1) if len(step.args) > 1 else 0
    codes, first = split(step.args[0], format.bits), choice * count % (32 // format.bits)
    chosen = codes.take(
        types.vector(codes.type.scalar, count), slice(None), slice(first, first + count)
    )
    return finish(step, _scaled(step, decoded(chosen, format), 1))


@meaning(*[f"amdgcn.cvt.scalef32.f16.{small}" for small in _EIGHT])
def _widen_to_one_half(step: Step) -> Lanes:
    byte, half = step.constant(3) & 3, step.constant(4)
    chosen = split(step.args[1], 8).take(types.vector(types.I8, 2), slice(None), np.full(2, byte))
    value = _scaled(step, decoded(chosen, format_of(step, _small_name(step))), 1, 2)
    return choose(np.arange(2)[None] == half, finish(step, value), step.args[0])


@meaning(*[f"amdgcn.cvt.scalef32.pk32.{wide}.{small}" for wide in _WIDE for small in _SIX])
def _widen_six_bits(step: Step) -> Lanes:
    value = decoded(split(step.args[0], 6), format_of(step, _small_name(step)))
    return finish(step, _scaled(step, value, 1, -1))


@meaning(*[f"amdgcn.{name}" for name in FROM_BLOCKS])
def _widen_block(step: Step) -> Lanes:
    """A lane's scale is in the same lane of the half of the wave that the last operand picks. That
    also says which byte, for the lower lanes and for the upper."""
    format, choice = format_of(step, _small_name(step)), step.constant(2)
    step.require_whole_waves("shares scales")
    choices = _BYTE_SCALES if format.bits == 8 else _NARROW_SCALES
    if choice >> 1 not in choices:
        raise step.unsupported(f"the choice {choice} in {step.value.symbol}")
    lane = np.arange(len(step.active))[:, None]
    byte = np.array(choices[choice >> 1])[lane // 16 % 2]
    scale = split(step.args[1], 8).take(types.I8, lane & ~16 | choice % 2 * 16, byte)
    value = decoded(split(step.args[0], format.bits), format)
    return finish(step, scale_by(value, scale.bits, scale.taint()))


def _codes(format: Format, value: Reals, saturates: Array) -> tuple[Array, Array]:
    """The nearest, and bounds on them. What is too large gives the code after the finite ones."""
    least, most = value.ends()
    sizes = np.array([abs(value.numbers), least, most, -most, -least])
    codes = format.nearest(np.maximum(sizes, 0))
    codes = np.where(saturates, np.minimum(codes, format.finite - 1), codes)
    nans = np.array(
        [
            format.sign - 1,
            *[min(format.finite + format.has_infinity, format.sign), format.sign - 1] * 2,
        ]
    )
    nans = nans if format.has_negative_zero else np.full(5, format.sign)
    codes = np.where(np.isnan(value.numbers), nans[:, None, None], codes)
    negative = codes | format.sign
    if not format.has_negative_zero:
        negative = np.where(codes == 0, 0, negative)
    nearest = np.where(np.signbit(value.numbers), negative[0], codes[0])
    # Where zero or the NaN has no sign, the negative codes are not in order. Zero joins the others.
    has_zero = (negative[3] == 0) & (negative[4] != 0)
    positive = np.where(has_zero & (most < 0), 0, codes[1:3])
    negative[3] = np.where(has_zero, format.sign + 1, negative[3])
    bounds = ranges.by_sign(positive, negative[3:], least, np.where(has_zero, 0, most))
    value.leave_open((bounds[:, 0] > bounds[:, 1]).max(axis=0))
    return nearest, np.where(value.loose | np.isnan(value.numbers), bounds, nearest)


@meaning(
    *[f"amdgcn.cvt.pk.{small}.f32" for small in _EIGHT],
    *[f"amdgcn.cvt.scalef32.pk.{small}.{wide}" for wide in _WIDE for small in (*_EIGHT, "fp4")],
)
def _narrow(step: Step) -> Lanes:
    """Two numbers replace the part of an old dword that the last operand picks."""
    format = format_of(step, _small_name(step))
    old, sources = step.args[2], step.args[:2]
    if "scalef32" in step.value.symbol:
        old, sources = step.args[0], step.args[1:-2]
    pair = concatenate(types.vector(sources[0].type.scalar, 2), sources)
    value = _scaled(step, operands(replace(step, args=[pair]), 1)[0], -1)
    codes, bounds = _codes(format, value, step.group.saturates[:, None] | (format.bits < 8))
    if format.bits == 8:
        doubts = np.where(
            value.taint == CERTAIN, ranges.doubts(bounds, 1)[:, :, 0], ranges.ANY_BYTE
        )
    else:
        value.leave_open(np.isnan(value.numbers))
        codes = codes[:, :1] | codes[:, 1:] << 4
        ends = np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])
        bounds = np.array([ends[..., :1] | ends[..., 1:] << 4] * 2)
        certain = (value.taint == CERTAIN).all(axis=1, keepdims=True)
        doubts = np.where(certain, ranges.doubts(bounds, 1)[:, :, 0], ranges.ANY_BYTE)
    data, doubt = to_bytes(old)
    doubt = np.zeros(data.shape, np.uint64) if doubt is None else doubt
    doubt = np.where(doubt < OPEN, doubt, ranges.ANY_BYTE)
    first = step.constant(-1) * codes.shape[1] % 4
    span = slice(first, first + codes.shape[1])
    data[:, span], doubt[:, span] = codes, doubts
    return from_bytes(step.type, data, doubt)


@meaning(
    *[f"amdgcn.cvt.scalef32.2xpk16.{small}.f32" for small in _SIX],
    *[f"amdgcn.cvt.scalef32.pk32.{small}.{wide}" for wide in _WIDE[1:] for small in _SIX],
    *[f"amdgcn.{name}" for name in TO_BLOCKS],
    *[f"amdgcn.cvt.pk.{small}.f16" for small in _EIGHT],
)
def _narrow_block(step: Step) -> Lanes:
    """Two sources take turns. A byte that holds part of an uncertain code is open."""
    sources, format = step.args[:-1] or step.args, format_of(step, _small_name(step))
    type = types.vector(sources[0].type.scalar, sources[0].type.count * len(sources))
    order = np.arange(type.count).reshape(len(sources), -1).T.ravel()
    merged = concatenate(type, sources).take(type, slice(None), order)
    value = _scaled(step, operands(replace(step, args=[merged]), 1)[0], -1, -1)
    codes, bounds = _codes(format, value, step.group.saturates[:, None] | (format.bits < 8))
    is_open = (
        (value.taint != CERTAIN) | np.isnan(value.numbers) | (bounds != codes).any(axis=(0, 1))
    )
    digits = (codes[:, :, None] >> np.arange(format.bits) & 1).reshape(len(codes), -1)
    data = np.packbits(digits.astype(np.uint8), axis=1, bitorder="little")
    in_doubt = np.packbits(is_open.repeat(format.bits, axis=1), axis=1) != 0
    return from_bytes(step.type, data, np.where(in_doubt, OPEN, CERTAIN))
