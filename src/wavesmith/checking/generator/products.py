"""The matrix products that a processor has, and random work on their accumulators.

Factors are whole numbers from -2 to 2, or up to `_FED_BACK` if they come from an accumulator. Every
sum is then a small whole number too, and so is exact in whatever order the hardware adds.
"""

from typing import NamedTuple

from wavesmith.checking.generator.expressions import Term, Variable, literal, shaped
from wavesmith.checking.generator.statements import Statements
from wavesmith.ir import floats, types
from wavesmith.ir.types import BFLOAT, DOUBLE, FLOAT, HALF, I1, I8, I16, I32, I64, Type, vector
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

_FED_BACK = 24


class Product(NamedTuple):
    intrinsic: str
    element: Type  # of a factor
    factor: Type  # as the intrinsic takes it
    sum: Type

    @property
    def fragment(self) -> Type:
        """A lane's part of a factor, by its elements."""
        return elements(self.element, self.factor.size)


# A processor has all of a row's shapes if it has the instruction of the first.
_MFMAS = [
    (needs, Product(f"mfma.{name}", element, factor, vector(sum, count)))
    for needs, element, factor, sum, shapes in [
        ("v_mfma_f32_16x16x16_f16", HALF, vector(HALF, 4), FLOAT,
         {"f32.16x16x16f16": 4, "f32.32x32x8f16": 16, "f32.4x4x4f16": 4, "f32.16x16x4f16": 16}),
        ("v_mfma_f32_16x16x4_f32", FLOAT, FLOAT, FLOAT,
         {"f32.16x16x4f32": 4, "f32.32x32x2f32": 16, "f32.32x32x1f32": 32}),
        ("v_mfma_i32_4x4x4_16b_i8", I8, I32, I32, {"i32.4x4x4i8": 4, "i32.16x16x4i8": 16}),
        ("v_mfma_f32_16x16x16_bf16", BFLOAT, vector(I16, 4), FLOAT,
         {"f32.16x16x16bf16.1k": 4, "f32.32x32x8bf16.1k": 16}),
        ("v_mfma_f64_16x16x4_f64", DOUBLE, DOUBLE, DOUBLE, {"f64.16x16x4f64": 4}),
        ("v_mfma_i32_16x16x32_i8", I8, I64, I32, {"i32.16x16x32.i8": 4, "i32.32x32x16.i8": 16}),
        ("v_mfma_f32_16x16x32_f16", HALF, vector(HALF, 8), FLOAT,
         {"f32.16x16x32.f16": 4, "f32.32x32x16.f16": 16}),
        ("v_mfma_f32_16x16x32_bf16", BFLOAT, vector(BFLOAT, 8), FLOAT,
         {"f32.16x16x32.bf16": 4, "f32.32x32x16.bf16": 16}),
        ("v_mfma_i32_16x16x64_i8", I8, vector(I32, 4), I32,
         {"i32.16x16x64.i8": 4, "i32.32x32x32.i8": 16}),
    ]
    for name, count in shapes.items()
]  # fmt: skip
_WMMAS = [
    ("f32.16x16x16.f16", HALF, HALF, FLOAT),
    ("f32.16x16x16.bf16", BFLOAT, I16, FLOAT),
    ("i32.16x16x16.iu8", I8, I32, I32),
]
_DEEP_WMMAS = [
    Product("wmma.f32.16x16x32.f16", HALF, vector(HALF, 16), vector(FLOAT, 8)),
    Product("wmma.f32.16x16x32.bf16", BFLOAT, vector(BFLOAT, 16), vector(FLOAT, 8)),
    Product("wmma.f32.16x16x4.f32", FLOAT, vector(FLOAT, 2), vector(FLOAT, 8)),
    Product("wmma.i32.16x16x64.iu8", I8, vector(I32, 8), vector(I32, 8)),
]


def elements(element: Type, size: int) -> Type:
    return element if size == element.size else vector(element, size // element.size)


def products_of(target: Target) -> list[Product]:
    if target.has(Feature.DEEP_WMMA):
        return _DEEP_WMMAS
    if not target.has(Feature.WMMA):
        return [product for needs, product in _MFMAS if target.instruction(needs)]
    share = 256 // target.wave_size
    run = 16 if target.has(Feature.WMMA_REPEATS_FACTORS) else share
    return [
        Product(f"wmma.{name}", element, elements(unit, run * element.size), vector(sum, share))
        for name, element, unit, sum in _WMMAS
    ]


def number(type: Type, value: float) -> Term:
    if type.scalar.kind == types.INTEGER:
        return literal(type, int(value))
    return literal(type, floats.from_number(type.scalar, value))


class Accumulator:
    def __init__(self, code: Statements, product: Product, first: Term) -> None:
        self.code = code
        self.product = product
        self.type = product.sum
        self.is_float = self.type.scalar.kind == types.FLOATING
        self.variable: Variable = code.declare(first, False, assignable=False)

    def read(self) -> Term:
        return self.code.read(self.variable)

    def write(self, value: Term) -> None:
        self.code.write(self.variable, value)

    def multiply(self, a: Term, b: Term, addend: Term) -> None:
        code, product = self.code, self.product
        a, b = [code.cast("bitcast", each, product.factor) for each in (a, b)]
        if product.intrinsic.startswith("mfma"):
            args = [a, b, addend, *[literal(I32, 0)] * 3]
        elif product in _DEEP_WMMAS:
            off = literal(I1, 0)
            args = [off, a, off, b, literal(I16, code.random.randrange(4)), addend, off, off]
            if not self.is_float:
                args = [literal(I1, 1), a, literal(I1, code.chance(0.5)), b, addend, off, off, off]
        elif self.is_float:
            args = [a, b, addend]
        else:
            args = [literal(I1, 1), a, literal(I1, code.chance(0.5)), b, addend, literal(I1, 0)]
        self.write(code.call(self.type, f"@llvm.amdgcn.{product.intrinsic}", *args))

    def pin(self, constraint: str) -> None:
        effects = self.code.random.choice(["", "sideeffect "])
        self.write(self.code.call(self.type, f'asm {effects}"", "={constraint},0"', self.read()))

    def as_factor(self) -> Term:
        code, fragment = self.code, self.product.fragment
        picks = [code.random.randrange(self.type.count)]
        picks += [(picks[0] + n) % self.type.count for n in range(1, fragment.count)]
        value = self._clamped(self._picked(self.read(), picks), _FED_BACK)
        return code.cast("fptrunc" if self.is_float else "trunc", value, fragment)

    def adjust(self) -> None:
        """Vector work that leaves the numbers whole, and adds only a little to their size."""
        code = self.code
        works = [self._rescale, self._rescale, self._shift, self._halve, self._touch, self._narrow]
        self.write(code.random.choice(works)(self.read()))

    def _arithmetic(self, name: str, left: Term, right: Term) -> Term:
        return self.code.binary("f" * self.is_float + name, left, right)

    def _picked(self, value: Term, picks: list[int]) -> Term:
        scalar = value.type.scalar
        if len(picks) == 1:
            return self.code.emit(scalar, f"extractelement {value}, i32 {picks[0]}")
        mask = literal(vector(I32, len(picks)), *picks)
        return self.code.emit(shaped(scalar, mask.type), f"shufflevector {value}, {value}, {mask}")

    def _clamped(self, value: Term, limit: int) -> Term:
        most, least = ("maxnum", "minnum") if self.is_float else ("smax", "smin")
        value = self.code.intrinsic(most, value, number(value.type, -limit))
        return self.code.intrinsic(least, value, number(value.type, limit))

    def _either(self, first: int, second: int) -> Term:
        """One of two numbers, in every element."""
        code, scalar = self.code, self.type.scalar
        condition = code.expression(I1, code.chance(0.3), 1)
        chosen = code.select(condition, number(scalar, first), number(scalar, second))
        single = code.emit(self.type, f"insertelement {self.type} poison, {chosen}, i32 0")
        return self._picked(single, [0] * self.type.count)

    def _rescale(self, value: Term) -> Term:
        if self.is_float and self.code.chance(0.3):
            return self.code.intrinsic("fma", value, self._either(1, -1), number(self.type, 3))
        return self._arithmetic("mul", value, self._either(1, -1))

    def _shift(self, value: Term) -> Term:
        return self._arithmetic(self.code.random.choice(["add", "sub"]), value, self._either(5, -2))

    def _halve(self, value: Term) -> Term:
        if not self.is_float:
            return self.code.binary("ashr", value, 1)
        return self.code.intrinsic("floor", self._arithmetic("mul", value, number(self.type, 0.5)))

    def _touch(self, value: Term) -> Term:
        """Only one element changes."""
        source, place = [self.code.random.randrange(self.type.count) for _ in range(2)]
        element = self._clamped(self._picked(value, [source]), 99)
        element = self._arithmetic("add", element, self._picked(value, [place]))
        return self.code.emit(self.type, f"insertelement {value}, {element}, i32 {place}")

    def _narrow(self, value: Term) -> Term:
        code = self.code
        if not self.is_float:
            return code.cast("sext", code.cast("trunc", value, shaped(I16, self.type)), self.type)
        if code.chance(0.5):
            whole = code.cast("fptosi", value, shaped(I32, self.type))
            return code.cast("sitofp", code.binary("xor", whole, 5), self.type)
        narrow = code.cast("fptrunc", self._clamped(value, 2000), shaped(HALF, self.type))
        return code.cast("fpext", narrow, self.type)
