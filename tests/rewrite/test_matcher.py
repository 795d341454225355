"""Matching, and the questions about halves that are asked beside it."""

import random

import pytest
from semantics import holds_always, lower, unknown_expressions, upper, vector_of

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32, I64
from wavesmith.ir.values import Block, Value, constant
from wavesmith.rewrite.builder import Builder, is_upper_half, low_half
from wavesmith.rewrite.matcher import Match, RuleSet
from wavesmith.rewrite.terms import Rule, at_most, c, once, x, y

FIRST, SECOND = (Value(op.ARGUMENT, I32, [], position) for position in range(2))


def made(opcode, *args):
    return Value(opcode, I32, [constant(I32, a) if isinstance(a, int) else a for a in args])


def matched(rules, value):
    match = Match(I32)
    rule = match.find(rules, value)
    return rule and (rule.name, match)


def rule_set(**patterns):
    return RuleSet([Rule(name, each[0], x, each[1], (I32,)) for name, each in patterns.items()])


def test_commutative_operations_match_either_way_and_a_name_is_one_value():
    rules = rule_set(back=((x ^ y) + y, None))
    for inner in (made(op.XOR, FIRST, SECOND), made(op.XOR, SECOND, FIRST)):
        for value in (made(op.ADD, inner, SECOND), made(op.ADD, SECOND, inner)):
            assert matched(rules, value)[1].bound[x.imm] is FIRST
    assert matched(rules, made(op.ADD, made(op.XOR, FIRST, FIRST), SECOND)) is None


def test_the_first_rule_whose_guard_holds_wins():
    rules = rule_set(fused=(once(x + y) - c, None), small=(x - c, at_most(c, 9)), any=(x - y, None))
    total = made(op.ADD, FIRST, SECOND)
    found = [matched(rules, made(op.SUB, total, other))[0] for other in (9, 10, SECOND)]
    assert found == ["small", "any", "any"]


def test_a_later_match_leaves_an_earlier_one_alone():
    rules = rule_set(any=(x - y, None))
    _, earlier = matched(rules, made(op.SUB, FIRST, SECOND))
    _, later = matched(rules, made(op.SUB, SECOND, FIRST))
    assert (earlier.bound[x.imm], later.bound[x.imm]) == (FIRST, SECOND)


def test_the_builder_keeps_the_value_of_an_expression():
    """Some counts are beyond the width, and the trees have not been through the builder."""
    opcodes = [op.ADD, op.SUB, op.AND, op.OR, op.XOR, op.SHL, op.LSHR, op.ASHR, op.PACK]
    build, changed = Builder(Block("entry")), 0
    for root in unknown_expressions(random.Random(2), opcodes, [8, 16, 48, 0xFFFF, -1], 400):
        rebuilt = build.remade(root, root.args)
        if rebuilt.args != root.args:
            assert holds_always(vector_of(rebuilt) == vector_of(root))
            changed += 1
    assert changed > 50


@pytest.mark.parametrize("opcode", [op.LSHR, op.ASHR])
def test_either_right_shift_by_16_gives_the_upper_half(opcode):
    value = made(opcode, FIRST, 16)
    assert is_upper_half(value)
    assert holds_always(lower(vector_of(value)) == upper(vector_of(FIRST)))
    build = Builder(Block("entry"))
    assert build.pack(build.undef(), value) is FIRST
    wide = Value(opcode, I64, [Value(op.ARGUMENT, I64, []), constant(I32, 16)])
    others = [wide, made(opcode, FIRST, 15), made(opcode, FIRST, SECOND), made(op.SHL, FIRST, 16)]
    assert not any(map(is_upper_half, others))


def test_low_half_keeps_the_low_bits():
    masked = [made(op.AND, FIRST, mask) for mask in (0xFFFF, 0x1FFFF, 0x7FFF, 0xFFFE)]
    values = [*masked, made(op.PACK, FIRST, SECOND)]
    assert [low_half(value) is FIRST for value in values] == [True, True, False, False, True]
    for value in values:
        assert holds_always(lower(vector_of(low_half(value))) == lower(vector_of(value)))
