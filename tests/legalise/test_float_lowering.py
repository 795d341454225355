"""Float operations and conversions, run on the emulator and held against exact arithmetic."""

import math
import random
from fractions import Fraction

import pytest
from lowering_support import FLOAT_BITS, evaluate, integer_rows, signed

from wavesmith.ir import floats, types

TYPES = {"half": types.HALF, "bfloat": types.BFLOAT, "float": types.FLOAT, "double": types.DOUBLE}
FLUSH = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
DYNAMIC = '"denormal-fp-math-f32"="dynamic,dynamic"'


def number(type, bits):
    return floats.to_number(TYPES[type], bits % 2 ** FLOAT_BITS[type])


def rounded(type, exact):
    """The bits nearest to a float, or to a Fraction or an int, with ties to even."""
    if isinstance(exact, float) or exact == 0:
        return floats.from_number(TYPES[type], float(exact))
    size, width, bits = abs(Fraction(exact)), floats.fraction_bits(TYPES[type]), FLOAT_BITS[type]
    least = 2 - 2 ** (bits - width - 2)
    power = size.numerator.bit_length() - size.denominator.bit_length()
    power = max(power - (size < Fraction(2) ** power), least)
    pattern = ((power - least) << width) + round(size / Fraction(2) ** (power - width))
    return (exact < 0) << (bits - 1) | min(pattern, floats.infinity(TYPES[type]))


def float_rows(seed, type, count):
    generator, bits = random.Random(seed), FLOAT_BITS[type]
    infinity, width = floats.infinity(TYPES[type]), floats.fraction_bits(TYPES[type])
    edges = [0, 1, (1 << width) - 1, 1 << width, infinity - 1, infinity, infinity | 1 << width - 1]

    def one():
        kind = generator.randrange(8)
        if kind == 0:
            size = generator.choice(edges)
        elif kind < 3:
            size = generator.randrange(infinity)
        elif kind < 5:
            size = rounded(type, generator.randrange(12) / 2)
        else:
            size = rounded(type, 2.0 ** generator.uniform(-8, generator.choice([8, 66])))
        return size | generator.getrandbits(17) << bits - 1

    return [[one(), one(), one()] for _ in range(count)]


def check(mcpu, type, cases, rows, ulps=0, **options):
    """A case is a result type, an expression, and its exact meaning; None to skip a row."""
    expressions = [(kind.replace("T", type), text.replace("T", type)) for kind, text, _ in cases]
    columns = evaluate(mcpu, [type] * 3, expressions, rows, **options)
    for (kind, text), (_, _, meaning), column in zip(expressions, cases, columns, strict=True):
        compared = 0
        for row, got in zip(rows, column, strict=True):
            operands = [number(type, bits) for bits in row] if type in TYPES else row
            wanted = meaning(*operands)
            if wanted is None:
                continue
            compared += 1
            if kind not in TYPES:
                assert got == wanted % 2 ** int(kind[1:]), (text, operands)
            elif wanted != wanted:
                assert math.isnan(number(kind, got)), (text, operands)
            else:
                assert abs(got - rounded(kind, wanted)) <= ulps, (text, operands, number(kind, got))
        assert compared, text


def call(name, operands="T %a", result="T"):
    return f"call {result} @llvm.{name}({operands})"


def is_ordinary(*numbers):
    return all(math.isfinite(n) and n != 0 for n in numbers)


def divide(a, b, c):
    if is_ordinary(a, b):
        return Fraction(a) / Fraction(b)
    return a * math.copysign(math.inf, b) if b == 0 else a / b


def root(a, b, c):
    if not is_ordinary(a) or a < 0:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**700)
    return Fraction(2 * math.isqrt(scaled) + (math.isqrt(scaled) ** 2 != scaled), 2**701)


def integral(function):
    return lambda a, b, c: math.copysign(function(a), a) if is_ordinary(a) else a


def fused(a, b, c):
    return (Fraction(a) * Fraction(b) + Fraction(c) or None) if is_ordinary(a, b, c) else None


def extreme(function, takes_nan):
    def meaning(a, b, c):
        numbers = [n for n in (a, b) if n == n]
        if len(numbers) < 1 + takes_nan:
            return math.nan
        return function(numbers, key=lambda n: (n, math.copysign(1, n)))

    return meaning


EXACT = [
    ("T", "fdiv T %a, %b", divide),
    ("T", "fdiv T %a, 4.0", lambda a, b, c: divide(a, 4.0, c)),
    ("T", call("sqrt"), root),
    ("T", "fsub T %a, %b", lambda a, b, c: a - b),
    ("T", call("fma", "T %a, T %b, T %c"), fused),
    (
        "T",
        "$n = fneg T %a;" + call("copysign", "T %b, T $n"),
        lambda a, b, c: math.copysign(b, -a) if a == a else None,
    ),
    ("T", call("floor"), integral(math.floor)),
    ("T", call("ceil"), integral(math.ceil)),
    ("T", call("trunc"), integral(math.trunc)),
    ("T", call("rint"), integral(round)),
    ("T", call("round"), integral(lambda a: math.floor(abs(Fraction(a)) + Fraction(1, 2)))),
    ("T", call("minnum", "T %a, T %b"), extreme(min, False)),
    ("T", call("maximumnum", "T %a, T %b"), extreme(max, False)),
    ("T", call("maximum", "T %a, T %b"), extreme(max, True)),
    (
        "T",
        call("ldexp", "T %a, i32 -9"),
        lambda a, b, c: Fraction(a) / 512 if is_ordinary(a) else a,
    ),
    (
        "T",
        "$t = " + call("frexp", result="{T, i32}") + "; extractvalue {T, i32} $t, 0",
        lambda a, b, c: math.frexp(a)[0],
    ),
    ("i1", "fcmp ule T %a, %b", lambda a, b, c: not a > b),
    ("i1", call("is.fpclass", "T %a, i32 516", "i1"), lambda a, b, c: math.isinf(a)),
]
KINDS = [
    ("gfx942", "half"), ("gfx1100", "bfloat"), ("gfx1100", "float"), ("gfx942", "double"),
    ("gfx704", "half"), ("gfx600", "double"),
]  # fmt: skip


@pytest.mark.parametrize(("mcpu", "type"), KINDS)
def test_exact_operations(mcpu, type):
    check(mcpu, type, EXACT, float_rows(1, type, 256))


@pytest.mark.parametrize("type", ["half", "float"])
def test_remainder(type):
    def meaning(a, b, c):
        return math.fmod(a, b) if math.isfinite(a) and b != 0 else math.nan

    check("gfx942", type, [("T", "frem T %a, %b", meaning)], float_rows(2, type, 128))


def flushed(meaning):
    """The meaning, wherever neither an operand nor the result is near the denormals."""

    def guarded(*operands):
        wanted = meaning(*operands)
        return None if any(0 < abs(n) < 2.0**-125 for n in (*operands, wanted)) else wanted

    return guarded


@pytest.mark.parametrize("attributes", [FLUSH, DYNAMIC])
def test_division_in_other_denormal_modes(attributes):
    cases = [(kind, text, flushed(meaning)) for kind, text, meaning in EXACT[:3]]
    check("gfx942", "float", cases, float_rows(3, "float", 512), attributes=attributes)


def guarded(function):
    def meaning(a, b, c):
        try:
            return float(function(a))
        except OverflowError:
            return math.inf
        except ValueError:
            return -math.inf if a == 0 else math.nan

    return meaning


@pytest.mark.parametrize("type", ["half", "float"])
def test_approximate_operations(type):
    cases = [
        ("T", "fdiv T %a, %b, !fpmath !0", divide),
        ("T", "fdiv T %a, 100.0, !fpmath !0", lambda a, b, c: divide(a, 100.0, c)),
        ("T", "fdiv T -1.0, %b, !fpmath !1", lambda a, b, c: divide(-1.0, b, c)),
        ("T", call("sqrt") + ", !fpmath !1", root),
        ("T", call("exp2"), guarded(math.exp2)),
        ("T", call("exp"), guarded(math.exp)),
        ("T", call("exp10"), guarded(lambda a: 10.0**a)),
        ("T", call("log2"), guarded(math.log2)),
        ("T", call("log"), guarded(math.log)),
        ("T", call("log10"), guarded(math.log10)),
        ("T", call("powi", "T %a, i32 3"), lambda a, b, c: a * a * a),
    ]
    check("gfx1100", type, cases, float_rows(4, type, 256), ulps=2)


@pytest.mark.parametrize(("mcpu", "type"), KINDS)
def test_conversions_from_floats(mcpu, type):
    def fitted(least, bits):
        return lambda a, b, c: int(a) if least - 1 < a < least + 2**bits else None

    def saturated(least, bits):
        return lambda a, b, c: int(min(max(a, least), least + 2**bits - 1)) if a == a else 0

    cases = []
    for bits in (8, 32, 64, 128):
        for name, least in (("fptoui", 0), ("fptosi", -(2 ** (bits - 1)))):
            cases.append((f"i{bits}", f"{name} T %a to i{bits}", fitted(least, bits)))
            cases.append(
                (f"i{bits}", call(f"{name}.sat", result=f"i{bits}"), saturated(least, bits))
            )
    for other, bits in FLOAT_BITS.items():
        if bits != FLOAT_BITS[type]:
            cast = "fpext" if bits > FLOAT_BITS[type] else "fptrunc"
            cases.append((other, f"{cast} T %a to {other}", lambda a, b, c: a))
    rows = float_rows(5, type, 256)
    if type == "double":  # just off the ties of the 16-bit types, where rounding twice shows
        rows += [[rounded(type, 1 + 2.0**-tie) + step, 0, 0] for tie in (8, 11) for step in (-1, 1)]
    check(mcpu, type, cases, rows)


@pytest.mark.parametrize("bits", [1, 8, 16, 32, 64, 128])
def test_conversions_to_floats(bits):
    cases = []
    for type in TYPES:
        cases.append((type, f"uitofp T %a to {type}", lambda a, b, c: a % 2**bits))
        cases.append((type, f"sitofp T %a to {type}", lambda a, b, c: signed(a, bits)))
    rows = integer_rows(random.Random(bits), bits, 192)
    ties = [2 ** (bits - 2) + 2 ** (bits - 2 - kept) for kept in (8, 24, 53) if kept < bits - 2]
    check("gfx942", f"i{bits}", cases, rows + [[tie + n, 0, 0] for tie in ties for n in (-1, 0, 1)])


@pytest.mark.parametrize(("mode", "flag", "fuses"), [
    ("on", "", False), ("on", "contract", True), ("off", "contract", False), ("fast", "", True),
])  # fmt: skip
def test_contraction(mode, flag, fuses):
    def meaning(a, b, c):
        if not is_ordinary(a, b, c) or not is_ordinary(
            product := number("float", rounded("float", a * b))
        ):
            return None
        return fused(-a, b, c) if fuses else c - product

    cases = [("T", f"$p = fmul {flag} T %a, %b; fsub {flag} T %c, $p", meaning)]
    check("gfx942", "float", cases, float_rows(6, "float", 128), fp_contract=mode)
