"""Each algebraic rule is proved, guard and all."""

import pytest
from prover import Proof

from wavesmith.ir.types import I32
from wavesmith.rewrite.algebra import RULES
from wavesmith.rewrite.terms import MASK, UNDEF, Rule, ashr, at_most, both, c, pack, sign_bits, x

CASES = [(rule, type) for rule in RULES for type in rule.types]


@pytest.mark.parametrize(("rule", "type"), CASES, ids=[f"{r.name}-{t.bits}" for r, t in CASES])
def test_rule_is_proved(rule, type):
    assert Proof(rule, type).holds()


@pytest.mark.parametrize(
    ("pattern", "result", "guard"),
    [
        (ashr(x << c, c), x, None),
        (ashr(x << c, c), x, both(at_most(c, 31), at_most(c, sign_bits(x)))),
        ((x << c) >> c, x & (MASK >> c), at_most(c, 32)),
        (pack(UNDEF, x), x, None),
        (x & 0, pack(UNDEF, UNDEF), None),
    ],
)
def test_a_wrong_rule_is_not_proved(pattern, result, guard):
    assert not Proof(Rule("wrong", pattern, result, guard, (I32,)), I32).holds()


def test_names_are_distinct():
    assert len({rule.name for rule in RULES}) == len(RULES)
