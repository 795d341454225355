"""The algebraic rules that the builder applies to integer operations, in the language of terms.py.

The first rule that matches wins, and its result is built through the builder again. By then the
builder has folded constants and moved a constant to the right. It also turns whatever known bits
show to be zero into 0, so no rule says that. Every rule holds for all operands: none relies on a
flag.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, I64, Type
from wavesmith.rewrite.terms import (
    CONSTANT,
    MASK,
    UNDEF,
    WIDTH,
    Rule,
    Term,
    as_term,
    ashr,
    at_most,
    both,
    c,
    d,
    e,
    hi,
    icmp,
    is_power,
    lo,
    log2,
    none,
    p,
    pack,
    pair,
    possible,
    same,
    select,
    sext,
    sext_in,
    sign_bits,
    signed,
    term,
    unsigned,
    x,
    y,
    z,
)
from wavesmith.typed import Final

LOW: Final = 0xFFFFFFFF
BOOLEAN: Final[tuple[Type, ...]] = (I1,)
DWORD: Final[tuple[Type, ...]] = (I32,)
PAIR: Final[tuple[Type, ...]] = (I64,)
NUMBERS: Final[tuple[Type, ...]] = (I32, I64)
ANY: Final[tuple[Type, ...]] = (I1, I32, I64)

RULES: Final[list[Rule]] = []
_NAMES: Final = {predicate: name for name, predicate in op.INTEGER_PREDICATES.items()}


def rule(
    name: str,
    pattern: Term,
    result: Term | int,
    when: Term | None = None,
    types: tuple[Type, ...] = NUMBERS,
) -> None:
    """The guard also asks that constant shift counts are below the width; see the first rules."""
    for inner in pattern.walk():
        if (op.is_shift(inner.op) or inner.op == op.FSHR) and inner.args[-1].op == CONSTANT:
            in_range = at_most(inner.args[-1], WIDTH - 1)
            when = in_range if when is None else both(in_range, when)
    RULES.append(Rule(name, pattern, as_term(result), when, types))


def non_negative(variable: Term) -> Term:
    return unsigned(variable, WIDTH - 1)


# Shift counts are taken modulo the width.
beyond, reduced = at_most(WIDTH, c), c & (WIDTH - 1)
for shifted in (x << c, x >> c, ashr(x, c), term(op.FSHR, x, y, c)):
    name, types = op.NAMES[shifted.op], DWORD if shifted.op == op.FSHR else NUMBERS
    result = shifted.on([*shifted.args[:-1], reduced])
    RULES.append(Rule(f"{name}-count", shifted, result, beyond, types))

# An undefined operand is whatever suits.
rule("select-undefined", select(p, UNDEF, x), x, types=ANY)
rule("select-undefined-other", select(p, x, UNDEF), x, types=ANY)
rule("pack-undefined-high", pack(x, UNDEF), x, types=DWORD)
rule("pack-upper-half", pack(UNDEF, x >> 16), x, types=DWORD)
rule("pack-upper-half-signed", pack(UNDEF, ashr(x, 16)), x, types=DWORD)
rule("pack-undefined-low", pack(UNDEF, x), x << 16, types=DWORD)

# Sums.
rule("add-zero", x + 0, x)
rule("add-constants", (x + c) + d, x + (c + d))
rule("add-to-difference", (c - x) + d, (c + d) - x)
rule("add-negation", x + -y, x - y)
rule("add-back", (x - y) + y, x)
# The compare is likely to be there already, and its mask needs no extending.
is_bit = both(is_power(c), same(log2(c), d))
rule("bit-less-one", ((x & c) >> d) + -1, select(icmp(op.NE, x & c, 0), 0, -1), is_bit, DWORD)
rule("low-bit-less-one", (x & 1) + -1, select(icmp(op.NE, x & 1, 0), 0, -1), types=DWORD)
rule("subtract-constant", x - c, x + -c)
rule("subtract-self", x - x, 0)
rule("subtract-negation", x - -y, x + y)
rule("subtract-addend", (x + y) - y, x)
rule("subtract-difference", x - (x - y), y)
rule("subtract-augend", y - (x + y), -x)
rule("subtract-sum", c - (x + d), (c - d) - x)

# Products.
rule("multiply-power", x * c, x << log2(c), is_power(c), DWORD)
rule("multiply-minus-one", x * -1, -x, types=DWORD)
rule("multiply-constants", (x * c) * d, x * (c * d), types=DWORD)
rule("multiply-flag", select(p, 1, 0) * x, select(p, x, 0), types=DWORD)
high = term(op.UMULHI, x, c)
rule("high-power", high, x >> (WIDTH - log2(c)), both(is_power(c), at_most(2, c)), DWORD)
fits = at_most(possible(x) * possible(y), LOW)
rule("wide-narrow", term(op.UMULWIDE, x, y), pair(x * y, 0), fits, DWORD)
rule("wide-power", term(op.UMULWIDE, x, c), pair(x, 0) << log2(c), is_power(c), DWORD)
product = term(op.SMULWIDE, x, y)
positive = both(non_negative(x), non_negative(y))
rule("wide-unsigned", product, term(op.UMULWIDE, x, y), positive, DWORD)

# Logic.
rule("and-self", x & x, x, types=ANY)
rule("and-zero", x & 0, 0, types=BOOLEAN)
rule("and-idle", x & c, x, none(possible(x) & ~c), ANY)
rule("and-constants", (x & c) & d, x & (c & d))
rule("and-past-or", (x | y) & c, x & c, none(possible(y) & c))
rule("and-past-xor", (x ^ y) & c, x & c, none(possible(y) & c))
rule("and-past-add", (x + y) & c, x & c, both(is_power(c + 1), none(possible(y) & c)))
rule("and-past-pack", pack(x, y) & c, x & c, at_most(c, 0xFFFF), DWORD)
rule("and-below-sign", ashr(x, c) & d, (x >> c) & d, at_most(d, MASK >> c))
for bits in (8, 16):
    rule(f"and-past-sext{bits}", sext_in(x, bits) & c, x & c, none(c >> bits), DWORD)
rule("and-choice", select(p, c, d) & e, select(p, c & e, d & e), types=DWORD)
rule("and-flag-mask", select(p, -1, 0) & x, select(p, x, 0), types=DWORD)
rule("or-self", x | x, x, types=ANY)
rule("or-zero", x | 0, x, types=ANY)
rule("or-covered", x | c, c, none(possible(x) & ~c), ANY)
rule("or-constants", (x | c) | d, x | (c | d))
rule("or-masks", (x & c) | (x & d), x & (c | d))
rule("or-halves", (x & 0xFFFF) | (y << 16), pack(x, y), types=DWORD)
funnel = term(op.FSHR, x, y, d)
rule("or-funnel", (x << c) | (x >> d), term(op.FSHR, x, x, d), same(c + d, 32), DWORD)
rule("add-funnel", (x << c) + (x >> d), term(op.FSHR, x, x, d), same(c + d, 32), DWORD)
rule("funnel-zero", term(op.FSHR, x, y, 0), y, types=DWORD)
rule("funnel-from-zero", funnel, y >> d, none(possible(x)), DWORD)
rule("funnel-into-zero", funnel, x << (WIDTH - d), both(at_most(1, d), none(possible(y))), DWORD)
rule("xor-self", x ^ x, 0, types=ANY)
rule("xor-zero", x ^ 0, x, types=ANY)
rule("xor-constants", (x ^ c) ^ d, x ^ (c ^ d), types=ANY)
rule("xor-back", (x ^ y) ^ y, x, types=ANY)

# Shifts and extensions.
for name, opcode in (("shl", op.SHL), ("lshr", op.LSHR), ("ashr", op.ASHR)):
    rule(f"{name}-zero", term(opcode, x, 0), x)
    whole = none((WIDTH - 1) & ~c)
    rule(f"{name}-masked-count", term(opcode, x, y & c), term(opcode, x, y), whole)
    twice = term(opcode, term(opcode, x, c), d)
    types = NUMBERS if opcode == op.SHL else DWORD
    rule(f"{name}-twice", twice, term(opcode, x, c + d), at_most(c + d, WIDTH - 1), types)
rule("shl-back", (x >> c) << c, x & (MASK << c))
rule("shl-back-signed", ashr(x, c) << c, x & (MASK << c))
rule("shl-past-mask", (x & c) << d, x << d, none((MASK >> d) & ~c))
rule("shl-choice", select(p, c, d) << e, select(p, c << e, d << e), types=DWORD)
rule("lshr-back", (x << c) >> c, x & (MASK >> c))
rule("lshr-past-or", (x | y) >> c, x >> c, none(possible(y) >> c))
rule("lshr-past-mask", (x & c) >> d, x >> d, none((MASK & ~c) >> d))
rule("lshr-pack", pack(x, y) >> 16, y & 0xFFFF, types=DWORD)
rule(
    "lshr-of-ashr",
    (ashr(x, c) >> d) & e,
    (x >> (c + d)) & e,
    both(at_most(c + d, 31), at_most(e, MASK >> (c + d))),
    DWORD,
)
rule("ashr-positive", ashr(x, y), x >> y, non_negative(x))
rule("ashr-all-sign", ashr(x, y), x, same(sign_bits(x), WIDTH))
rule("ashr-back", ashr(x << c, c), x, at_most(c + 1, sign_bits(x)))
for bits in (8, 16, 24):
    extended = sext_in(x, bits)
    shifted = ashr(x << (32 - bits), 32 - bits)
    rule(f"ashr-extends{bits}", shifted, extended, types=DWORD)
    rule(f"sext{bits}-idle", extended, x, signed(x, bits), DWORD)
    clear = none(possible(x) & (1 << (bits - 1)))
    rule(f"sext{bits}-positive", extended, x & ((1 << bits) - 1), clear, DWORD)
    whole = none(~c & ((1 << bits) - 1))
    rule(f"sext{bits}-past-mask", sext_in(x & c, bits), extended, whole, DWORD)
    top = sext_in(x >> (32 - bits), bits)
    rule(f"sext{bits}-top", top, ashr(x, 32 - bits), types=DWORD)

# Pairs of 16 bits.
whole = none(~c & 0xFFFF)
rule("pack-again", pack(x, x >> 16), x, types=DWORD)
rule("pack-again-signed", pack(x, ashr(x, 16)), x, types=DWORD)
rule("pack-low", pack(x, 0), x & 0xFFFF, types=DWORD)
rule("pack-high", pack(0, x), x << 16, types=DWORD)
for name, half, guard in (
    ("mask", x & c, whole),
    ("sext", sext_in(x, 16), None),
    ("pack", pack(x, z), None),
):
    rule(f"pack-low-past-{name}", pack(half, y), pack(x, y), guard, DWORD)
    rule(f"pack-high-past-{name}", pack(y, half), pack(y, x), guard, DWORD)

# Selects, minima and maxima.
rule("select-same", select(p, x, x), x, types=ANY)
rule("select-not", select(~p, x, y), select(p, y, x))
rule("select-again", select(p, select(p, x, z), y), select(p, x, y))
rule("select-again-other", select(p, x, select(p, z, y)), select(p, x, y))
is_half = at_most(c, 0xFFFF)  # an upper half is free to pack or store
rule("select-upper", select(p, x >> 16, c), select(p, x, c << 16) >> 16, is_half, DWORD)
rule("select-upper-other", select(p, c, x >> 16), select(p, c << 16, x) >> 16, is_half, DWORD)
rule("select-and", select(p, x, 0), p & x, types=BOOLEAN)
rule("select-or", select(p, 1, x), p | x, types=BOOLEAN)
rule("select-or-not", select(p, x, 1), ~p | x, types=BOOLEAN)
rule("select-and-not", select(p, 0, x), ~p & x, types=BOOLEAN)
for name, least, most, less in (
    ("unsigned", op.UMIN, op.UMAX, op.ULT),
    ("signed", op.SMIN, op.SMAX, op.SLT),
):
    rule(f"{name}-min-self", term(least, x, x), x, types=DWORD)
    rule(f"{name}-max-self", term(most, x, x), x, types=DWORD)
    for predicate in (less, op.swapped_predicate(less)):
        first, second = (least, most) if predicate == less else (most, least)
        test, label = icmp(predicate, x, y), f"select-{_NAMES[predicate]}"
        rule(f"{label}-first", select(test, x, y), term(first, x, y), types=DWORD)
        rule(f"{label}-second", select(test, y, x), term(second, x, y), types=DWORD)
rule("min-idle", term(op.UMIN, x, c), x, at_most(possible(x), c), DWORD)
rule("max-zero", term(op.UMAX, x, 0), x, types=DWORD)
rule("signed-max-zero", term(op.SMAX, x, 0), x, non_negative(x), DWORD)

# Comparisons.
differ = at_most(1, c ^ d)
for name, predicate, holds, fails in (("eq", op.EQ, p, ~p), ("ne", op.NE, ~p, p)):
    rule(f"{name}-first-choice", icmp(predicate, select(p, c, d), c), holds, differ)
    rule(f"{name}-second-choice", icmp(predicate, select(p, c, d), d), fails, differ)
    rule(f"{name}-difference", icmp(predicate, x - y, 0), icmp(predicate, x, y))
    rule(f"{name}-xor", icmp(predicate, x ^ y, 0), icmp(predicate, x, y))
for name, predicate in op.INTEGER_PREDICATES.items():
    test = icmp(predicate, x, y)
    lower = icmp(predicate & ~op.SIGNED, lo(x), lo(y))
    rule(f"{name}-narrow", test, lower, at_most(possible(x) | possible(y), LOW), PAIR)
    extended = both(signed(x, 32), signed(y, 32))
    rule(f"{name}-narrow-signed", test, icmp(predicate, lo(x), lo(y)), extended, PAIR)
# The low halves cannot tip a comparison that the constant's low half has settled.
for predicate in (op.ULT, op.SLT, op.UGE, op.SGE, op.UGT, op.SGT, op.ULE, op.SLE):
    settled = 0 if predicate & ~op.SIGNED in (op.ULT, op.UGE) else LOW
    high = icmp(predicate, hi(x), c >> 32)
    rule(f"{_NAMES[predicate]}-high", icmp(predicate, x, c), high, same(c & LOW, settled), PAIR)

# Do 64-bit work in one dword where the other is known, or needs no work.
extended = both(signed(x, 31), signed(y, 31))
no_carry = at_most(possible(x) + possible(y), LOW)
rule("add-narrow", x + y, pair(lo(x) + lo(y), 0), no_carry, PAIR)
rule("add-narrow-signed", x + y, sext(lo(x) + lo(y)), extended, PAIR)
rule("add-high", x + y, pair(lo(x), hi(x) + hi(y)), none(possible(y) & LOW), PAIR)
rule("subtract-narrow", x - y, sext(lo(x) - lo(y)), extended, PAIR)
for name, opcode in (("and", op.AND), ("or", op.OR), ("xor", op.XOR)):
    halves = pair(term(opcode, lo(x), lo(y)), term(opcode, hi(x), hi(y)))
    rule(f"{name}-no-high", term(opcode, x, y), halves, unsigned(y, 32), PAIR)
    rule(f"{name}-no-low", term(opcode, x, y), halves, none(possible(y) & LOW), PAIR)
    # A small negative constant is inline at 64 bits; any other takes two literals anyway.
    halves = pair(term(opcode, lo(x), c), term(opcode, hi(x), c >> 32))
    is_literal = at_most(c, MASK - (1 if opcode == op.XOR else 0))
    rule(f"{name}-constant-halves", term(opcode, x, c), halves, is_literal, PAIR)
near, far = at_most(c, 31), at_most(32, c)
rule("shl-far", x << c, pair(0, lo(x) << (c - 32)), far, PAIR)
rule("lshr-far", x >> c, pair(hi(x) >> (c - 32), 0), far, PAIR)
rule("ashr-far", ashr(x, c), sext(ashr(hi(x), c - 32)), far, PAIR)
rule("shl-narrow", x << c, pair(lo(x) << c, 0), at_most(possible(x) << c, LOW), PAIR)
rule("shl-narrow-signed", x << c, sext(lo(x) << c), at_most(c + 33, sign_bits(x)), PAIR)
rule("lshr-narrow", x >> c, pair(lo(x) >> c, 0), both(near, unsigned(x, 32)), PAIR)
rule("ashr-narrow", ashr(x, c), sext(ashr(lo(x), c)), both(near, signed(x, 32)), PAIR)
rule("ashr-of-high", ashr(pair(0, x), c), sext(x) << (WIDTH - 32 - c), near, PAIR)
low = select(p, lo(x), lo(y))
halves = pair(low, select(p, hi(x), hi(y)))
rule("select-narrow", select(p, x, y), halves, at_most(possible(x) | possible(y), LOW), PAIR)
rule("select-high", select(p, x, y), halves, none((possible(x) | possible(y)) & LOW), PAIR)
extended = both(signed(x, 32), signed(y, 32))
rule("select-narrow-signed", select(p, x, y), sext(low), extended, PAIR)
