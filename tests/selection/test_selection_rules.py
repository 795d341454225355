"""Every selection rule is checked, from the object that the selector uses.

Integer rules are proved with z3, and the meanings that the proofs rest on are held against the
emulator. Float rules are run on the emulator with edge and random values.
"""

import operator
import random
from functools import reduce

import numpy as np
import pytest
import rule_meanings as meanings
import z3
from prover import Proof
from rule_meanings import LANES, emulate, meaning
from semantics import holds_always, unknown_expressions, vector_of

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, I64, INTEGER
from wavesmith.machine.code import SCALAR, VECTOR
from wavesmith.passes.select.matcher import all_rules, spelling
from wavesmith.passes.select.permutes import Permutation
from wavesmith.passes.select.rules import FIELDS
from wavesmith.rewrite import terms
from wavesmith.rewrite.terms import Rule, at_most, c, emit, p, x, y, z
from wavesmith.target.processors import get_target

WAVE64 = get_target("gfx942")


def names_of(rule, type):
    return [spelling(each, type, WAVE64) for each in rule.result.walk() if each.name]


def cases(integers):
    """Those that no processor has the instructions for never apply."""
    return [
        pytest.param(rule, type, bank, id=f"{rule.name} {'sv'[bank]} {type}")
        for bank, rules in ((SCALAR, all_rules(SCALAR)), (VECTOR, all_rules(VECTOR) + FIELDS))
        for rule in rules
        for type in rule.types
        if (type.kind == INTEGER) == integers and all(map(meanings.find, names_of(rule, type)))
    ]


class SelectionProof(Proof):
    """Adds the terms that are instructions."""

    def __init__(self, rule, type, bank):
        super().__init__(rule, type)
        self.bank = bank
        self.carry = None  # the second result of the latest instruction that has one

    def vector(self, term, place):
        if term.op == op.RESULT:
            return self.carry
        if term.op != op.MACHINE:
            return super().vector(term, place)
        assert not term.modifiers
        name = spelling(term, self.type, WAVE64)
        widths = meanings.source_widths(name)
        args = [self.vector(arg, width) for arg, width in zip(term.args, widths, strict=False)]
        assert self.type is I1 or [arg.size() for arg in args] == widths[: len(args)]
        if len(widths) > len(args):
            args.append(self.carry if term.scc is None else self.vector(term.scc, 1))
        if name in meanings.DOMAINS:
            position, allowed, most = meanings.DOMAINS[name]
            self.goals += [args[position] & ~allowed == 0, z3.ULE(args[position], most)]
        if self.bank == VECTOR and name.startswith("s_"):
            # The scalar unit sees one lane's value, except in a lane mask.
            read = ([] if self.type is I1 else term.walk()) + ([term.scc] if term.scc else [])
            self.goals += [self.values[v.imm].uniform for v in read if v.op == terms.VARIABLE]
        result, *flags = meaning(name, *args)
        self.carry = flags[0] if flags else self.carry
        return result


@pytest.mark.parametrize(("rule", "type", "bank"), cases(integers=True))
def test_integer_rule_is_proved(rule, type, bank):
    assert SelectionProof(rule, type, bank).holds()


@pytest.mark.parametrize(
    ("pattern", "result", "guard", "type"),
    [
        ((x << y) + z, emit("v_add_lshl_u32", x, y, z), None, I32),
        (x * 3, emit("v_mul_u32_u24", x, 3), terms.unsigned(x, 25), I32),
        (x * 3, emit("v_mul_i32_i24", x, 3), terms.signed(x, 25), I32),
        (x << c, emit("v_mul_lo_u32", x, terms.term(op.SHL, 1, c)), at_most(c, 32), I32),
        ((x << c) + y, emit("v_lshl_add_u64", x, c, y), at_most(c, 5), I64),
        (x + y, emit("s_add_i32", x, y), terms.uniform(x), I32),
        (terms.select(p, x, y), emit("s_cselect_b{}", x, y, scc=p), None, I1),
    ],
)
def test_a_wrong_rule_is_not_proved(pattern, result, guard, type):
    assert not SelectionProof(Rule("wrong", pattern, result, guard, (type,)), type, VECTOR).holds()


def test_a_permutation_gives_the_bytes_of_its_expression():
    opcodes = [op.PACK, op.OR, op.OR, op.AND, op.SHL, op.LSHR, op.FSHR]
    numbers = [8, 16, 24, 4, 0xFF, 0xFF00, 0xFF00FF, 0xFF0000, 0xFFFF0000, 0xF0F]
    proved = 0
    for root in unknown_expressions(random.Random(1), opcodes, numbers, 1500):
        found = Permutation(root, set())
        if found.pays():
            sources = vector_of(found.sources[-1]), vector_of(found.sources[0])
            selector = z3.BitVecVal(found.selector, 32)
            assert holds_always(meanings.permute(*sources, selector) == vector_of(root))
            proved += 1
    assert proved > 50


def integer_column(generator, bits):
    edges = [0, 1, 31, 32, -1, 1 << bits - 1, (1 << bits - 1) - 1, 1 << 23, 0xFFFFFF]
    chosen = [generator.choice([*edges, *[generator.getrandbits(bits)] * 9]) for _ in range(LANES)]
    return [number % (1 << bits) for number in chosen]


@pytest.mark.parametrize(
    "name", sorted({name for case in cases(integers=True) for name in names_of(*case.values[:2])})
)
def test_meaning_agrees_with_the_emulator(name):
    generator = random.Random(name)
    widths = meanings.source_widths(name)
    columns = [integer_column(generator, bits) for bits in widths]
    if len(widths) > 1 and widths[0] == widths[1]:
        columns[1][:2] = columns[0][:2]
    if name in meanings.DOMAINS:
        position, allowed, most = meanings.DOMAINS[name]
        columns[position] = [min(number & allowed, most) for number in columns[position]]
    emulated = emulate(name, columns)
    for lane, row in enumerate(zip(*columns, strict=True)):
        results = meaning(name, *map(z3.BitVecVal, row, widths))
        for expected, column in zip(results, emulated, strict=False):
            assert column[lane] % (1 << expected.size()) == z3.simplify(expected).as_long(), row


def float_compare(predicate, x, y):
    outcomes = [x == y, x > y, x < y, np.isnan(x) | np.isnan(y)]
    return reduce(operator.or_, [each for n, each in enumerate(outcomes) if predicate >> n & 1])


FLOAT_OPERATIONS = {
    op.FADD: operator.add,
    op.FSUB: operator.sub,
    op.FMUL: operator.mul,
    op.FMA: lambda x, y, z: (x.astype(np.longdouble) * y + z).astype(x.dtype),
    op.FNEG: operator.neg,
    op.FABS: abs,
    op.FMIN: np.fmin,
    op.FMAX: np.fmax,
}


def float_pattern(term, bound):
    if not term.args:
        return bound[term.imm]
    args = [float_pattern(arg, bound) for arg in term.args]
    if term.op == op.FCMP:
        return float_compare(term.imm, *args)
    return FLOAT_OPERATIONS[term.op](*args)


def float_result(term, bound, type):
    if term.op == terms.LITERAL:
        return [term.imm % 2**32] * LANES
    if not term.args:
        return [int.from_bytes(row.tobytes(), "little") for row in bound[term.imm]]
    columns = [float_result(arg, bound, type) for arg in term.args]
    if term.op == op.EXTRACT:
        return [number >> 32 * term.imm & 0xFFFFFFFF for number in columns[0]]
    if term.op == op.CONCAT:
        return [low % 2**32 | high << 32 for low, high in zip(*columns, strict=True)]
    return emulate(spelling(term, type, WAVE64), columns, term.modifiers)[0]


@pytest.mark.parametrize(("rule", "type", "bank"), cases(integers=False))
def test_float_rule_on_edge_and_random_values(rule, type, bank):
    generator = np.random.default_rng(1)
    dtype = np.dtype(f"f{type.scalar.bits // 8}")
    info = np.finfo(dtype)
    pool = [0.0, 1.0, 1.0, -2.5, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    pool += list(generator.normal(size=9))
    bound = [generator.choice(pool, (LANES, type.count)).astype(dtype) for _ in range(terms.SLOTS)]
    bound[c.imm][:] = 10.5
    bound[terms.d.imm][:] = 12.25
    with np.errstate(all="ignore"):
        expected = float_pattern(rule.pattern, bound)
    size = expected[0].nbytes
    data = [
        (n % 256**size).to_bytes(size, "little") for n in float_result(rule.result, bound, type)
    ]
    np.testing.assert_array_equal(np.frombuffer(b"".join(data), expected.dtype), expected.ravel())
