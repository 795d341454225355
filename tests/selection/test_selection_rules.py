"""Every selection rule is checked, from the object that the selector uses.

Integer rules are proved with z3, and the meanings that the proofs rest on are held against the
emulator. Float rules are run on the emulator with edge and random values.
"""

import itertools
import operator
import random
from functools import reduce

import numpy as np
import pytest
import rule_meanings as meanings
import z3
from rule_meanings import LANES, bit, emulate, lower, meaning, product, resized, upper

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, INTEGER
from wavesmith.passes.select import terms
from wavesmith.passes.select.rules import RULES, a, add, b, c, k

# A guard on a constant must admit none but these, so that trying them all is a proof.
CONSTANTS = sorted({*range(65), *[(1 << n) - 1 for n in range(33)]})
PREDICATES = {op.EQ: "eq", op.NE: "ne", op.ULT: "lt", op.ULE: "le", op.UGT: "gt", op.UGE: "ge"}
OPERATIONS = {
    op.ADD: operator.add,
    op.SUB: operator.sub,
    op.MUL: operator.mul,
    op.AND: operator.and_,
    op.OR: operator.or_,
    op.XOR: operator.xor,
    op.SHL: meanings.shl,
    op.LSHR: meanings.lshr,
    op.ASHR: meanings.ashr,
    op.SELECT: lambda c, a, b: z3.If(c == 1, a, b),
    op.SMIN: meanings.extreme("min", "i"),
    op.SMAX: meanings.extreme("max", "i"),
    op.UMIN: meanings.extreme("min", "u"),
    op.UMAX: meanings.extreme("max", "u"),
    op.UMULWIDE: lambda a, b: product(a, b, False),
    op.SMULWIDE: lambda a, b: product(a, b, True),
    op.UMULHI: lambda a, b: upper(product(a, b, False)),
    op.SMULHI: lambda a, b: upper(product(a, b, True)),
    op.CONCAT: lambda a, b: z3.Concat(b, a),
    op.PACK: lambda a, b: z3.Concat(lower(b), lower(a)),
    op.FSHR: lambda a, b, c: lower(meanings.lshr(z3.Concat(a, b), c & 31)),
    op.CTPOP: meanings.count_ones,
    op.FFBH: lambda a: meanings.first_one(meanings.bits_of(a)[::-1]),
    op.FFBL: lambda a: meanings.first_one(meanings.bits_of(a)),
    op.BITREVERSE: lambda a: z3.Concat(*meanings.bits_of(a)),
}


def walk(term):
    return [term, *[inner for child in term.children for inner in walk(child)]]


def names_of(rule, type):
    width = 64 if type is I1 else type.scalar.bits
    return [name.format(width) for name in rule.result.instructions()]


def cases(integers):
    """Those that no processor has the instructions for never apply."""
    return [
        pytest.param(rule, type, id=f"{rule.name} {'sv'[rule.bank]} {type}")
        for rule in RULES
        for type in rule.types
        if (type.kind == INTEGER) == integers and all(map(meanings.find, names_of(rule, type)))
    ]


class Proof:
    def __init__(self, type, constants):
        self.type = type
        self.constants = constants
        self.bound = {}
        self.flag = None  # the second result of the latest instruction that has one

    def pattern(self, term, width):
        if term.kind == terms.NUMBER:
            return z3.BitVecVal(term.number, width)
        if term.kind != terms.OPERATION:
            return self.bound.setdefault(term.index, self.variable(term, width))
        widths = [width] * 3
        if term.opcode == op.SELECT:
            widths[0] = 1
        elif term.opcode in (op.SHL, op.LSHR, op.ASHR):
            widths[1] = 32
        elif term.opcode in (op.UMULWIDE, op.SMULWIDE, op.CONCAT):
            widths = [32, 32]
        args = [self.pattern(*each) for each in zip(term.children, widths, strict=False)]
        if term.opcode == op.ICMP:
            return bit(meanings.COMPARES[PREDICATES[term.imm & 7]][term.imm >> 3](*args))
        if term.opcode == op.SEXT_IN:
            return resized(resized(args[0], term.imm), 32, True)
        return OPERATIONS[term.opcode](*args)

    def variable(self, term, width):
        if term.demand == terms.CONSTANT:
            return z3.BitVecVal(self.constants[term.index], width)
        if term.demand in (terms.UNSIGNED, terms.SIGNED):
            narrow = z3.BitVec(f"v{term.index}", term.number)
            return resized(narrow, width, term.demand == terms.SIGNED)
        return z3.BitVec(f"v{term.index}", width)

    def result(self, term, width, half):
        if term.kind == terms.VARIABLE:
            value = self.bound[term.index]
            return value if half is None or value.size() == 1 else half(value)
        if term.kind == terms.NUMBER:
            return z3.BitVecVal(term.number, width)
        if term.kind == terms.COMPUTED:
            known = [self.constants[child.index] for child in term.children]
            return z3.BitVecVal(term.compute(*known), width)
        if term.kind == terms.PART:
            return (lower, upper)[term.number](self.result(term.children[0], 64, half))
        if term.kind == terms.JOIN:
            return z3.Concat(*[self.result(child, 32, half) for child in term.children][::-1])
        if term.kind == terms.SECOND:
            return self.flag
        if term.kind == terms.ANYTHING:
            return z3.FreshConst(z3.BitVecSort(32))
        return self.instruction(term, half)

    def instruction(self, term, half):
        assert not term.modifiers
        name = term.name.format(64 if self.type is I1 else self.type.bits)
        widths = meanings.source_widths(name)
        args = [
            self.result(child, n, half) for child, n in zip(term.children, widths, strict=False)
        ]
        assert self.type is I1 or [arg.size() for arg in args] == widths[: len(args)]
        if len(widths) > len(args):
            args.append(self.flag if term.condition is None else self.bound[term.condition.index])
        if name in meanings.DOMAINS:
            position, allowed = meanings.DOMAINS[name]
            given = z3.simplify(args[position]).as_long()
            assert given & ~allowed == 0 or (name, given) == ("v_lshl_add_u64", 4)
        result, *flags = meaning(name, *args)
        self.flag = flags[0] if flags else self.flag
        return result


def is_proved(rule, type):
    guards = {term.index: term.test for term in walk(rule.pattern) if term.test}
    others = [random.Random(n).getrandbits(8 + n % 25) for n in range(200)]
    assert all(n in CONSTANTS for test in guards.values() for n in others if test(n))
    failures = []
    for chosen in itertools.product(*[filter(test, CONSTANTS) for test in guards.values()]):
        proof = Proof(type, dict(zip(guards, chosen, strict=True)))
        before = proof.pattern(rule.pattern, type.bits)
        if rule.each_dword and type.bits == 64:
            after = z3.Concat(*[proof.result(rule.result, 32, half) for half in (upper, lower)])
        else:
            after = proof.result(rule.result, type.bits, None)
        failures.append(z3.simplify(before != after))
    assert failures, "the rule can never apply"
    solver = z3.SolverFor("QF_BV")
    solver.set(rlimit=20_000_000)
    return solver.check(z3.Or(failures)) == z3.unsat


@pytest.mark.parametrize(("rule", "type"), cases(integers=True))
def test_integer_rule_is_proved(rule, type):
    assert is_proved(rule, type)


@pytest.mark.parametrize(
    ("pattern", "result"),
    [
        (add(terms.node(op.SHL, a, b), c), terms.emit("v_add_lshl_u32", a, b, c)),
        (terms.node(op.MUL, terms.unsigned(a, 25), 3), terms.emit("v_mul_u32_u24", a, 3)),
        (
            terms.node(op.SHL, a, terms.constant(k, (33).__gt__)),
            terms.emit("s_mul_i32", a, terms.computed((1).__lshift__, k)),
        ),
    ],
)
def test_a_wrong_rule_is_not_proved(pattern, result):
    assert not is_proved(terms.Rule("wrong", pattern, result, 1, (I32,), False, -1), I32)


def integer_column(generator, bits):
    edges = [0, 1, 31, 32, -1, 1 << bits - 1, (1 << bits - 1) - 1, 1 << 23, 0xFFFFFF]
    chosen = [generator.choice([*edges, *[generator.getrandbits(bits)] * 9]) for _ in range(LANES)]
    return [number % (1 << bits) for number in chosen]


@pytest.mark.parametrize(
    "name", sorted({name for case in cases(integers=True) for name in names_of(*case.values)})
)
def test_meaning_agrees_with_the_emulator(name):
    generator = random.Random(name)
    widths = meanings.source_widths(name)
    columns = [integer_column(generator, bits) for bits in widths]
    if len(widths) > 1 and widths[0] == widths[1]:
        columns[1][:2] = columns[0][:2]
    if name in meanings.DOMAINS:
        position, allowed = meanings.DOMAINS[name]
        columns[position] = [number & allowed for number in columns[position]]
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
    if term.kind == terms.VARIABLE:
        return bound[term.index]
    args = [float_pattern(child, bound) for child in term.children]
    if term.opcode == op.FCMP:
        return float_compare(term.imm, *args)
    return FLOAT_OPERATIONS[term.opcode](*args)


def float_result(term, bound, type):
    if term.kind == terms.VARIABLE:
        return [int.from_bytes(row.tobytes(), "little") for row in bound[term.index]]
    if term.kind == terms.NUMBER:
        return [term.number % 2**32] * LANES
    columns = [float_result(child, bound, type) for child in term.children]
    if term.kind == terms.PART:
        return [number >> 32 * term.number & 0xFFFFFFFF for number in columns[0]]
    if term.kind == terms.JOIN:
        return [low % 2**32 | high << 32 for low, high in zip(*columns, strict=True)]
    return emulate(term.name.format(type.scalar.bits), columns, term.modifiers)[0]


@pytest.mark.parametrize(("rule", "type"), cases(integers=False))
def test_float_rule_on_edge_and_random_values(rule, type):
    generator = np.random.default_rng(1)
    dtype = np.dtype(f"f{type.scalar.bits // 8}")
    info = np.finfo(dtype)
    pool = [0.0, 1.0, 1.0, -2.5, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    pool += list(generator.normal(size=9))
    bound = [
        generator.choice(pool, (LANES, type.count)).astype(dtype)
        for _ in range(terms.VARIABLE_COUNT)
    ]
    bound[k.index][:] = 10.5
    with np.errstate(all="ignore"):
        expected = float_pattern(rule.pattern, bound)
    size = expected[0].nbytes
    data = [
        (n % 256**size).to_bytes(size, "little") for n in float_result(rule.result, bound, type)
    ]
    np.testing.assert_array_equal(np.frombuffer(b"".join(data), expected.dtype), expected.ravel())
