"""Proves a rule with z3, from the object that the compiler uses.

Guards and computed constants are worked out by the compiler's own `Match.evaluate`, on unknowns.
"""

from functools import cache

import symbolic
import z3
from semantics import apply, holds_always, resized
from symbolic import Int, explore, lift

from wavesmith.ir import opcodes as op
from wavesmith.rewrite import terms

PRODUCTS = (op.MUL, op.UMULHI, op.SMULHI, op.UMULWIDE, op.SMULWIDE)
NARROW = ((24, False), (24, True), (31, False))
unknown = cache(symbolic.unknown)


class UnknownMatch(symbolic.matcher.Match):
    def is_uniform(self, value):
        return Int.of_condition(value.uniform)


class Proof:
    def __init__(self, rule, type):
        self.rule = rule
        self.type = type
        self.values = {}  # by slot
        self.match = UnknownMatch(type)
        self.match.bound = self.values
        self.goals = []  # what the result needs in order to mean anything
        self.undefined = []

    def vector(self, term, place):
        if term.op in (terms.VARIABLE, terms.CONSTANT) and term.imm not in self.values:
            self.values[term.imm] = unknown(f"v{term.imm}", place, term.op == terms.CONSTANT)
        if term.op == terms.VARIABLE:
            return self.values[term.imm].vector
        if term.static:
            return self.static(term, place)
        if term.op == op.UNDEF:
            self.undefined.append(z3.FreshConst(z3.BitVecSort(place)))
            return self.undefined[-1]
        args = []
        own = self.type.bits if term.op == op.ICMP else place
        for arg in term.args:
            previous = args[-1].size() if args else 0
            args.append(self.vector(arg, terms.operand_width(term.op, len(args), previous, own)))
        return apply(term.op, args, term.imm)

    def static(self, term, width):
        runs = explore(lambda: self.match.evaluate(term))
        self.goals += [run.implies() for run in runs if run.goals]
        found = lift(runs[0].result).cut(width)
        for run in runs[1:]:
            found = z3.If(z3.And(run.conditions), lift(run.result).cut(width), found)
        return found

    def holds(self):
        rule = self.rule
        before = self.vector(rule.pattern, self.type.bits)
        free, self.undefined = self.undefined, []
        facts = [value.facts for value in self.values.values()]
        if rule.guard is not None:
            runs = explore(lambda: self.match.evaluate(rule.guard))
            safe = z3.And([run.implies() for run in runs])
            assert holds_always(z3.Implies(z3.And(facts), safe)), "the guard may raise"
            facts.append(z3.And([run.implies(lift(run.result).is_true()) for run in runs]))
            assert not holds_always(z3.Not(z3.And(facts))), "the rule can never apply"
        after = self.vector(rule.result, before.size())
        equal = before == after
        for operand in free:  # a pattern's undefined operand may be chosen to suit
            equal = z3.Or([z3.substitute(equal, (operand, z3.LShR(after, n))) for n in (0, 16)])
        if rule.guard is not None and any(each.op == op.MUL for each in rule.guard.walk()):
            facts.append(self.products_grow())
        elif rule.guard is not None and any(each.op in PRODUCTS for each in rule.pattern.walk()):
            equal = z3.substitute(equal, *self.narrowed(z3.And(facts)))
        return holds_always(z3.Implies(z3.And(facts), z3.And(equal, *self.goals)))

    def products_grow(self):
        """A fact of arithmetic that is out of z3's reach bit by bit."""
        first, second = (Int.unsigned(value.vector) for value in self.values.values())
        most, other = (symbolic.known_bits.possible(value) for value in self.values.values())
        bounded = z3.And((first <= most).truth, (second <= other).truth)
        return z3.Implies(bounded, (first * second <= most * other).truth)

    def narrowed(self, given):
        """Lemmas that spare z3 a multiplier: each dword that the guard keeps to fewer bits."""
        for value in self.values.values():
            for bits, signed in NARROW if value.vector.size() == 32 else ():
                narrow = resized(resized(value.vector, bits), 32, signed)
                if holds_always(z3.Implies(given, value.vector == narrow)):
                    yield value.vector, narrow
                    break
