"""Floats as numbers, each with the *slack* by which the IR lets it be off.

Every type is computed in doubles and rounded once.
For +, -, *, / and square root that is exact, since a double has over twice a float's precision.

A *loose* element may be off by its slack. With a slack of 0 only its bits are free: the sign of a
zero, or the payload of a NaN. Each of its bytes has a doubt that holds the slack's own bits, with
the low six replaced by a marker, the float's type and the byte's position.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from wavesmith.ir import types
from wavesmith.ir.types import Type
from wavesmith.sim.interpreter.lanes import CERTAIN, OPEN, Array, Lanes

TYPES = (types.HALF, types.BFLOAT, types.FLOAT, types.DOUBLE)
TAG_MASK = np.uint64(63)

# The bits of the fraction, and the exponent of the least normal number.
_FORMATS = dict(zip(TYPES, [(10, -14), (7, -126), (23, -126), (52, -1022)], strict=True))


@cache
def tags(type: Type) -> Array:
    return np.arange(type.size, dtype=np.uint64) + np.uint64(32 + 8 * TYPES.index(type))


def least_normal(type: Type) -> float:
    return float(2.0 ** _FORMATS[type][1])


def largest(type: Type) -> float:
    fraction, least = _FORMATS[type]
    return float((2 - 2.0**-fraction) * 2.0 ** (1 - least))


def is_quiet(type: Type, bits: Array) -> Array:
    quiet: Array = bits >> (_FORMATS[type][0] - 1) & 1 == 1
    return quiet


def ulp(type: Type, numbers: Array) -> Array:
    fraction, least = _FORMATS[type]
    exponent = np.where(numbers == 0, least, np.maximum(np.frexp(numbers)[1] - 1, least))
    unit: Array = np.ldexp(1.0, exponent - fraction)
    return unit


def decode(type: Type, bits: Array) -> Array:
    if type is types.BFLOAT:
        type, bits = types.FLOAT, bits.astype(np.uint32) << 16
    return bits.astype(f"u{type.size}").view(f"f{type.size}").astype(np.float64)


def nearest(type: Type, numbers: Array) -> Array:
    unit = ulp(type, numbers)
    rounded: Array = np.rint(numbers / unit) * unit
    return rounded


def encode(type: Type, numbers: Array) -> Array:
    if type is types.BFLOAT:
        return (nearest(type, numbers).astype(np.float32).view(np.uint32) >> 16).astype(object)
    return numbers.astype(f"f{type.size}").view(f"u{type.size}").astype(object)


@dataclass(slots=True)
class Reals:
    """Each array is by lane and element."""

    numbers: Array
    slack: Array
    loose: Array
    taint: Array

    @staticmethod
    def of(value: Lanes) -> Reals:
        numbers = decode(value.type.scalar, value.bits)
        shape = numbers.shape
        if value.doubt is None:
            return Reals(numbers, np.zeros(shape), np.zeros(shape, bool), value.taint())
        slack = value.doubt[:, :, 0] & ~TAG_MASK
        loose = np.ones(shape, bool)
        for position, tag in enumerate(tags(value.type.scalar)):
            loose &= value.doubt[:, :, position] == slack | tag
        taint = (
            np.zeros(shape, np.uint64) if loose.all() else np.where(loose, CERTAIN, value.taint())
        )
        return Reals(numbers, np.where(loose, slack.view(np.float64), 0), loose, taint)

    def ends(self) -> tuple[Array, Array]:
        """The least and greatest that each may be. A loose zero has both signs."""
        least = np.where(self.loose, -(self.slack - self.numbers), self.numbers)
        return least, np.where(self.loose, self.numbers + self.slack, self.numbers)

    def widen(self, slack: Array, where: Array | bool = True) -> None:
        self.slack = self.slack + np.where(where, slack, 0)
        self.loose = self.loose | where

    def leave_open(self, where: Array) -> None:
        self.taint = np.maximum(self.taint, np.where(where, OPEN, CERTAIN))

    def allow_flush(self, type: Type) -> None:
        size = abs(self.numbers)
        tiny = (size - self.slack < least_normal(type)) & (size + self.slack > 0)
        self.widen(np.minimum(size + self.slack, least_normal(type)), tiny)

    def to_lanes(self, type: Type) -> Lanes:
        """Round to the type. What is off already may round the other way too."""
        scalar, size = type.scalar, abs(self.numbers)
        made = Lanes(type, encode(scalar, self.numbers))
        special = ~np.isfinite(self.numbers)
        loose = np.isnan(self.numbers) | (self.loose & ((self.slack != 0) | (size == 0)))
        if loose.any():
            inexact = loose & (self.slack != 0)
            slack = np.where(inexact, self.slack + ulp(scalar, size + self.slack), 0)
            limit = largest(scalar)
            may_overflow = ~special & (size + slack > limit) & (size - slack < 2 * limit)
            self.leave_open(inexact & (~np.isfinite(self.slack) | may_overflow))
            slack = np.where(special | (size > limit) | ~np.isfinite(slack), 0, slack)
            rounded_up = slack.view(np.uint64) + TAG_MASK & ~TAG_MASK
            made.doubt = np.where(loose[:, :, None], rounded_up[:, :, None] | tags(scalar), CERTAIN)
        return made.tainted(self.taint)
