"""Integer operations of many widths, run on the emulator and held against Python's integers."""

import operator
import random

import pytest
from lowering_support import check_integers, integer_rows, signed

COMPARISONS = {
    "gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le,
}  # fmt: skip


def call(name, operands="T %a, T %b", result="T"):
    return f"call {result} @llvm.{name}({operands})"


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def arithmetic(bits):
    def s(number):
        return signed(number, bits)

    count = f"$n = urem T %b, {bits};" if bits > 1 else "$n = and T %b, 0;"
    cases = [
        ("T", "add T %a, %b", lambda a, b, c: a + b),
        ("T", "sub T %a, %b", lambda a, b, c: a - b),
        ("T", "mul T %a, %b", lambda a, b, c: a * b),
        ("T", "$t = and T %a, %b; $u = xor T $t, -1; or T $u, %c", lambda a, b, c: ~(a & b) | c),
        ("T", count + "shl T %a, $n", lambda a, b, c: a << b % bits),
        ("T", count + "lshr T %a, $n", lambda a, b, c: a >> b % bits),
        ("T", count + "ashr T %a, $n", lambda a, b, c: s(a) >> b % bits),
        ("i1", "icmp eq T %a, %b", lambda a, b, c: a == b),
        ("i1", "icmp ne T %a, -1", lambda a, b, c: s(a) != -1),
        ("i1", "icmp slt T %a, 0", lambda a, b, c: s(a) < 0),
        ("i160", "zext T %a to i160", lambda a, b, c: a),
        ("i160", "sext T %a to i160", lambda a, b, c: s(a)),
    ]
    for name, holds in COMPARISONS.items():
        cases.append(("i1", f"icmp u{name} T %a, %b", lambda a, b, c, f=holds: f(a, b)))
        cases.append(("i1", f"icmp s{name} T %a, %b", lambda a, b, c, f=holds: f(s(a), s(b))))
    for n in {1 % bits, bits // 2, bits - 1}:
        cases.append(("T", f"shl T %a, {n}", lambda a, b, c, n=n: a << n))
        cases.append(("T", f"lshr T %a, {n}", lambda a, b, c, n=n: a >> n))
        cases.append(("T", f"ashr T %a, {n}", lambda a, b, c, n=n: s(a) >> n))
    return cases


def intrinsics(bits):
    def s(number):
        return signed(number, bits)

    three = "T %a, T %b, T %c"
    cases = [
        ("T", call("umin"), lambda a, b, c: min(a, b)),
        ("T", call("smax"), lambda a, b, c: max(s(a), s(b))),
        ("T", call("abs", "T %a, i1 false"), lambda a, b, c: abs(s(a))),
        ("T", call("ctpop", "T %a"), lambda a, b, c: a.bit_count()),
        ("T", call("ctlz", "T %a, i1 false"), lambda a, b, c: bits - a.bit_length()),
        ("T", call("ctlz", "T %a, i1 true"), lambda a, b, c: bits - a.bit_length() if a else None),
        (
            "T",
            call("cttz", "T %a, i1 false"),
            lambda a, b, c: (~a & a - 1 & 2**bits - 1).bit_count(),
        ),
        ("T", call("bitreverse", "T %a"), lambda a, b, c: int(f"{a:0{bits}b}"[::-1], 2)),
        ("T", call("fshl", three), lambda a, b, c: (a << bits | b) << c % bits >> bits),
        ("T", call("fshr", three), lambda a, b, c: (a << bits | b) >> c % bits),
        ("T", call("fshl", "T %a, T %b, T 1"), lambda a, b, c: (a << bits | b) << 1 % bits >> bits),
        (
            "T",
            call("fshl", "T %a, T %a, T %c"),
            lambda a, b, c: (a << bits | a) << c % bits >> bits,
        ),
        ("i8", call("scmp", result="i8"), lambda a, b, c: (s(a) > s(b)) - (s(a) < s(b))),
    ]
    if bits % 16 == 0:
        swap = lambda a, b, c: int.from_bytes(a.to_bytes(bits // 8, "little"), "big")  # noqa: E731
        cases.append(("T", call("bswap", "T %a"), swap))
    for sign, read, least in (("u", int, 0), ("s", s, -(1 << bits - 1))):
        for name in ("add", "sub", "mul"):

            def exact(a, b, name=name, read=read):
                return getattr(operator, name)(read(a), read(b))

            def clamped(a, b, c, exact=exact, least=least):
                return min(max(exact(a, b), least), least + 2**bits - 1)

            checked = "$t = " + call(f"{sign}{name}.with.overflow", result="{T, i1}")
            cases += [
                ("T", checked + "; extractvalue {T, i1} $t, 0", lambda a, b, c, f=exact: f(a, b)),
                (
                    "i1",
                    checked + "; extractvalue {T, i1} $t, 1",
                    lambda a, b, c, f=exact, g=clamped: f(a, b) != g(a, b, c),
                ),
            ]
            if name != "mul":
                cases.append(("T", call(f"{sign}{name}.sat"), clamped))
    return cases


def divisions(bits, divisor, value=None):
    """`value` is the divisor if it is a constant."""

    def operands(a, b):
        return signed(a, bits), signed(b if value is None else value, bits)

    def unsigned(function):
        return lambda a, b, c: (
            function(a, operands(a, b)[1] % 2**bits) if operands(a, b)[1] else None
        )

    def with_signs(function):
        def meaning(a, b, c):
            a, b = operands(a, b)
            return None if b == 0 or (b == -1 and a == -(1 << bits - 1)) else function(a, b)

        return meaning

    return [
        ("T", f"udiv T %a, {divisor}", unsigned(operator.floordiv)),
        ("T", f"urem T %a, {divisor}", unsigned(operator.mod)),
        ("T", f"sdiv T %a, {divisor}", with_signs(quotient)),
        ("T", f"srem T %a, {divisor}", with_signs(lambda a, b: a - b * quotient(a, b))),
    ]


WIDTHS = [
    ("gfx942", 1), ("gfx1100", 3), ("gfx942", 8), ("gfx1100", 16), ("gfx942", 32),
    ("gfx600", 32), ("gfx1100", 48), ("gfx942", 64), ("gfx942", 128),
]  # fmt: skip


@pytest.mark.parametrize(("mcpu", "bits"), WIDTHS)
def test_operations(mcpu, bits):
    rows = integer_rows(random.Random(bits), bits, 128)
    check_integers(mcpu, bits, arithmetic(bits) + intrinsics(bits), rows)


@pytest.mark.parametrize(("mcpu", "bits"), [("gfx942", 32), ("gfx1100", 64)])
def test_operations_on_the_scalar_unit(mcpu, bits):
    rows = integer_rows(random.Random(bits), bits, 24)
    cases = arithmetic(bits) + intrinsics(bits) + divisions(bits, "%b")
    check_integers(mcpu, bits, cases, rows, uniform=True)


@pytest.mark.parametrize("bits", [8, 16, 21, 22, 24, 32, 33, 64, 72])
def test_division_near_multiples(bits):
    """An estimate goes wrong first where the remainder is none, or the most it can be."""
    generator = random.Random(bits)
    rows = integer_rows(generator, bits, 64 if bits > 64 else 1024)
    for row in rows[::2]:
        divisor = row[1] % 2**bits or 1
        row[0] = (2**bits - 1 - generator.getrandbits(bits // 2)) // divisor * divisor
        row[0] = max(row[0] - generator.getrandbits(1), 0)
    check_integers("gfx942", bits, divisions(bits, "%b"), rows)


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_division_by_constants(bits):
    divisors = [1, 2, 3, 7, 14, 16, 25, 100, -1, -7, -8, 2 ** (bits - 1), 2 ** (bits - 1) - 1]
    cases = [case for n in divisors for case in divisions(bits, signed(n, bits), n)]
    exact = lambda a, b, c: signed(a, bits) // -12 if signed(a, bits) % 12 == 0 else None  # noqa: E731
    cases.append(("T", "sdiv exact T %a, -12", exact))
    check_integers("gfx1100", bits, cases, integer_rows(random.Random(bits), bits, 192))


def random_expression(generator, bits, steps):
    """A chain of operations that lets the builder learn bits, and then act on them."""
    mask = 2**bits - 1
    names, lines, actions = ["%a", "%b", "%c"], [], []
    for step in range(steps):
        left, right = len(names) - 1 - generator.randrange(2), generator.randrange(len(names))
        x, y, n = names[left], names[right], generator.randrange(bits)
        n = generator.choice([n, n & ~7])
        k = generator.choice([1 << n, (1 << n) - 1, -1 << n, generator.getrandbits(n + 1)]) & mask
        narrow = generator.choice([width for width in (1, 8, 16, 24, 32) if width < bits])
        cut = f"$t{step} = trunc T {x} to i{narrow};"
        test = f"$t{step} = icmp"
        name = generator.choice(["add", "sub", "mul", "and_", "or_", "xor"])
        function, mnemonic = getattr(operator, name), name.rstrip("_")
        prefix, text, action = generator.choice(
            [
                ("", f"{mnemonic} T {x}, {y}", function),
                ("", f"{mnemonic} T {x}, {y}", function),
                ("", f"{mnemonic} T {x}, {k}", lambda p, q, f=function, k=k: f(p, k)),
                ("", f"sub T {k}, {x}", lambda p, q, k=k: k - p),
                ("", f"and T {x}, {k}", lambda p, q, k=k: p & k),
                ("", f"shl T {x}, {n}", lambda p, q, n=n: p << n),
                ("", f"lshr T {x}, {n}", lambda p, q, n=n: p >> n),
                ("", f"ashr T {x}, {n}", lambda p, q, n=n: signed(p, bits) >> n),
                ("", f"udiv T {x}, {k | 1}", lambda p, q, k=k: p // (k | 1)),
                (
                    "",
                    f"srem T {x}, {n + 2}",
                    lambda p, q, n=n: p - (n + 2) * quotient(signed(p, bits), n + 2),
                ),
                (
                    f"$t{step} = and T {y}, {n};",
                    f"shl T {x}, $t{step}",
                    lambda p, q, n=n: p << (q & n),
                ),
                (
                    f"$t{step} = and T {y}, {n};",
                    f"lshr T {x}, $t{step}",
                    lambda p, q, n=n: p >> (q & n),
                ),
                (cut, f"zext i{narrow} $t{step} to T", lambda p, q, w=narrow: p % 2**w),
                (cut, f"sext i{narrow} $t{step} to T", lambda p, q, w=narrow: signed(p, w)),
                ("", call("umin", f"T {x}, T {y}"), min),
                (
                    "",
                    call("smax", f"T {x}, T {y}"),
                    lambda p, q: max(signed(p, bits), signed(q, bits)),
                ),
                (
                    f"{test} ult T {x}, {k};",
                    f"select i1 $t{step}, T {y}, T {k}",
                    lambda p, q, k=k: q if p < k else k,
                ),
                (
                    f"{test} sgt T {x}, {y};",
                    f"select i1 $t{step}, T {y}, T {x}",
                    lambda p, q: q if signed(p, bits) > signed(q, bits) else p,
                ),
            ]
        )
        names.append(f"$v{step}")
        lines.append(f"{prefix}$v{step} = {text}")
        actions.append((action, left, right))

    def meaning(*values):
        values = list(values)
        for action, left, right in actions:
            values.append(action(values[left], values[right]) & mask)
        return values[-1]

    result = generator.choice(["T", "T", "i8"])
    last = f"trunc T {names[-1]} to i8" if result == "i8" else f"freeze T {names[-1]}"
    return result, ";".join([*lines, last]), meaning


@pytest.mark.parametrize(("bits", "seed"), [(16, 1), (32, 2), (64, 4)])
def test_folding_keeps_the_meaning(bits, seed):
    generator = random.Random(seed)
    cases = [random_expression(generator, bits, generator.randrange(2, 9)) for _ in range(60)]
    check_integers("gfx942", bits, cases, integer_rows(generator, bits, 64))
