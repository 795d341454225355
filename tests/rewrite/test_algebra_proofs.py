"""Proves each algebraic rule with z3, from the rule object that the builder uses.

A variable is a bit vector with two more unknowns, its known bits and its sign bits, which may be
anything that is true of it. Static terms are worked out in vectors too wide to wrap.
"""

import pytest
import z3

from wavesmith.ir import opcodes as op
from wavesmith.rewrite import algebra, terms
from wavesmith.rewrite.terms import Rule

ROOM = 136
SHIFTS = (op.SHL, op.LSHR, op.ASHR)


def resized(vector, width, signed=False):
    if vector.size() >= width:
        return z3.Extract(width - 1, 0, vector)
    return (z3.SignExt if signed else z3.ZeroExt)(width - vector.size(), vector)


def as_bit(condition, width=1):
    return z3.If(condition, z3.BitVecVal(1, width), z3.BitVecVal(0, width))


def product(left, right, signed):
    return resized(left, 64, signed) * resized(right, 64, signed)


def holds(predicate, left, right):
    less = left < right if predicate & op.SIGNED else z3.ULT(left, right)
    outcomes = {op.LESS: less, op.EQUAL: left == right, op.GREATER: z3.And(~less, left != right)}
    return z3.Or([outcome for bit, outcome in outcomes.items() if predicate & bit])


def count(vector, amount):
    return resized(amount, vector.size()) & (vector.size() - 1)


MEANINGS = {
    op.ADD: lambda a, b: a + b,
    op.SUB: lambda a, b: a - b,
    op.MUL: lambda a, b: a * b,
    op.AND: lambda a, b: a & b,
    op.OR: lambda a, b: a | b,
    op.XOR: lambda a, b: a ^ b,
    op.SHL: lambda a, b: a << count(a, b),
    op.LSHR: lambda a, b: z3.LShR(a, count(a, b)),
    op.ASHR: lambda a, b: a >> count(a, b),
    op.UMIN: lambda a, b: z3.If(z3.ULT(a, b), a, b),
    op.UMAX: lambda a, b: z3.If(z3.ULT(a, b), b, a),
    op.SMIN: lambda a, b: z3.If(a < b, a, b),
    op.SMAX: lambda a, b: z3.If(a < b, b, a),
    op.UMULWIDE: lambda a, b: product(a, b, False),
    op.SMULWIDE: lambda a, b: product(a, b, True),
    op.UMULHI: lambda a, b: z3.Extract(63, 32, product(a, b, False)),
    op.SMULHI: lambda a, b: z3.Extract(63, 32, product(a, b, True)),
    op.PACK: lambda a, b: z3.Concat(resized(b, 16), resized(a, 16)),
    op.CONCAT: lambda a, b: z3.Concat(b, a),
    op.SELECT: lambda c, a, b: z3.If(c == 1, a, b),
    op.FSHR: lambda a, b, c: resized(z3.LShR(z3.Concat(a, b), resized(c & 31, 64)), 32),
}
STATIC = {
    **{kind: MEANINGS[kind] for kind in (op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR)},
    op.SHL: lambda a, b: a << b,
    op.LSHR: lambda a, b: a >> b,
    terms.AT_MOST: lambda a, b: as_bit(a <= b, ROOM),
    terms.SAME: lambda a, b: as_bit(a == b, ROOM),
    terms.BOTH: lambda a, b: as_bit(z3.And(a != 0, b != 0), ROOM),
}


class Model:
    def __init__(self, width):
        self.width = width
        self.bound = {}
        self.facts = []

    def value(self, term, place, is_pattern):
        if term.op == terms.VARIABLE or (term.op == terms.CONSTANT and is_pattern):
            return self.bound.setdefault(term.imm, z3.BitVec(f"v{term.imm}", place))
        if term.static:
            return resized(self.static(term), place)
        args = []
        for arg in term.args:
            args.append(self.value(arg, self.place(term, args, place), is_pattern))
        if is_pattern and term.op in (*SHIFTS, op.FSHR) and term.args[-1].op == terms.CONSTANT:
            self.facts.append(z3.ULT(args[-1], args[0].size()))
        if term.op == op.ICMP:
            return as_bit(holds(term.imm, *args))
        if term.op == op.EXTRACT:
            return z3.Extract(32 * term.imm + 31, 32 * term.imm, args[0])
        if term.op == op.SEXT_IN:
            return resized(resized(args[0], term.imm), 32, True)
        return MEANINGS[term.op](*args)

    def place(self, term, earlier, own):
        if term.op == op.SELECT:
            return [1, own, earlier[-1].size() if earlier else own][len(earlier)]
        if earlier:
            return 32 if term.op in SHIFTS else earlier[0].size()
        halves = dict.fromkeys((op.CONCAT, op.UMULWIDE, op.SMULWIDE), 32)
        return {op.EXTRACT: 64, op.ICMP: self.width, **halves}.get(term.op, own)

    def static(self, term):
        numbers = {terms.LITERAL: term.imm, terms.WIDTH: self.width, terms.MASK: 2**self.width - 1}
        if term.op in numbers:
            return z3.BitVecVal(numbers[term.op], ROOM)
        if term.op == terms.CONSTANT:
            return resized(self.bound[term.imm], ROOM)
        if term.op in (terms.POSSIBLE, terms.SIGN_BITS):
            return self.fact(term.op, term.args[0].imm)
        args = [self.static(arg) for arg in term.args]
        if term.op == terms.LOG2:
            logarithm = z3.BitVecVal(-1, ROOM)
            for bit in range(64):
                logarithm = z3.If(z3.Extract(bit, bit, args[0]) == 1, bit, logarithm)
            return logarithm
        return STATIC[term.op](*args)

    def fact(self, kind, slot):
        vector = self.bound[slot]
        width = vector.size()
        known = z3.BitVec(f"fact{kind}of{slot}", width)
        if kind == terms.POSSIBLE:
            self.facts.append(vector & ~known == 0)
        else:
            self.facts += [
                known >= 1,
                known <= width,
                vector << (known - 1) >> (known - 1) == vector,
            ]
        return resized(known, ROOM)


def counterexample(rule, width):
    model = Model(width)
    before = model.value(rule.pattern, width, True)
    after = model.value(rule.result, width, False)
    if rule.guard is not None:
        guard = model.static(rule.guard) != 0
        model.facts.append(guard)
    assert check(z3.And(*model.facts), False) == z3.sat, "the rule can never apply"
    # Products of two unknowns are out of reach bit by bit, but easy as integers.
    as_integers = rule.pattern.op in (op.UMULWIDE, op.SMULWIDE) and not rule.pattern.args[1].static
    return check(z3.And(*model.facts, before != after), as_integers)


def check(formula, as_integers):
    solver = z3.SimpleSolver() if as_integers else z3.SolverFor("QF_BV")
    if as_integers:
        solver.set("smt.bv.solver", 2)
    solver.set(timeout=60_000)
    solver.add(formula)
    return solver.check()


CASES = [(rule, width) for rule in algebra.RULES for width in rule.widths]


@pytest.mark.parametrize(("rule", "width"), CASES, ids=[f"{r.name}-{w}" for r, w in CASES])
def test_rule_is_proved(rule, width):
    assert counterexample(rule, width) == z3.unsat


def test_wrong_rules_are_refuted():
    x, c = algebra.x, algebra.c
    unguarded = Rule("unguarded", algebra.ashr(x << c, c), x, None, [32])
    too_lax = Rule("lax", unguarded.pattern, x, algebra.at_most(c, algebra.sign_bits(x)), [32])
    assert counterexample(unguarded, 32) == counterexample(too_lax, 32) == z3.sat


def test_names_are_distinct():
    assert len({rule.name for rule in algebra.RULES}) == len(algebra.RULES)
