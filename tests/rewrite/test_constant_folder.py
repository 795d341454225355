"""The constant folder agrees with the model that the proofs rest on."""

import itertools
import random

import pytest
import z3
from semantics import apply, resized

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import FLOAT, I1, I32, integer
from wavesmith.ir.values import Block, Value, constant
from wavesmith.rewrite.builder import Builder
from wavesmith.rewrite.evaluate import evaluate

WIDTHS = [1, 7, 32, 64, 65]
DIVISIONS = [op.UDIV, op.SDIV, op.UREM, op.SREM]
SHIFTS = [op.SHL, op.LSHR, op.ASHR]
PLAIN = [op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR]
LEGAL = [
    op.PACK,
    op.SMIN,
    op.SMAX,
    op.UMIN,
    op.UMAX,
    op.UMULHI,
    op.SMULHI,
    op.UMULWIDE,
    op.SMULWIDE,
]


def numbers(width):
    generator, top = random.Random(width), 1 << width - 1
    edges = [0, 1, 3, -1, -3, top, top - 1, width - 1, width, generator.getrandbits(width)]
    return sorted({number % (1 << width) for number in edges})


def modelled(opcode, constants, imm=0):
    args = [z3.BitVecVal(each.imm, each.type.bits) for each in constants]
    return z3.simplify(apply(opcode, args, imm)).as_long()


def operands(*widths):
    return itertools.product(*[[constant(integer(w), n) for n in numbers(w)] for w in widths])


@pytest.mark.parametrize("width", WIDTHS)
def test_source_operations(width):
    for left, right in operands(width, width):
        for opcode in PLAIN + SHIFTS + DIVISIONS:
            found = evaluate(Value(opcode, left.type, []), left, right)
            if right.imm >= width if opcode in SHIFTS else opcode in DIVISIONS and not right.imm:
                assert found is None
            else:
                assert found.imm == modelled(opcode, [left, right]), (opcode, left.imm, right.imm)


@pytest.mark.parametrize("width", [1, 33])
def test_comparisons(width):
    for args, predicate in itertools.product(
        operands(width, width), op.INTEGER_PREDICATES.values()
    ):
        wanted = modelled(op.ICMP, args, predicate)
        assert evaluate(Value(op.ICMP, I1, [], predicate), *args).imm == wanted
        assert (
            evaluate(Value(op.ICMP, I1, [], op.swapped_predicate(predicate)), *args[::-1]).imm
            == wanted
        )
        inverse = op.inverse_predicate(op.ICMP, predicate)
        assert evaluate(Value(op.ICMP, I1, [], inverse), *args).imm != wanted


def test_casts():
    for given, wanted in itertools.permutations(WIDTHS, 2):
        for opcode in (op.ZEXT, op.SEXT) if given < wanted else (op.TRUNC,):
            for (arg,) in operands(given):
                model = resized(z3.BitVecVal(arg.imm, given), wanted, opcode == op.SEXT)
                found = evaluate(Value(opcode, integer(wanted), []), arg, arg)
                assert found.imm == z3.simplify(model).as_long()


def test_other_operations_are_left_alone():
    one = constant(I32, 1)
    assert evaluate(Value(op.UITOFP, FLOAT, []), one, one) is None
    assert evaluate(Value(op.SELECT, I32, []), one, one) is None


def test_legal_operations_in_the_builder():
    build = Builder(Block("entry"))
    for opcode, widths in [(o, (32, 32)) for o in PLAIN + SHIFTS + LEGAL] + [
        (o, (64, 32)) for o in SHIFTS
    ]:
        for args in operands(*widths):
            assert build.binary(opcode, *args).imm == modelled(opcode, args), opcode
    for opcode, imm in [
        (op.CTPOP, 0),
        (op.FFBH, 0),
        (op.FFBL, 0),
        (op.BITREVERSE, 0),
        (op.SEXT_IN, 1),
        (op.SEXT_IN, 16),
    ]:
        for args in operands(32):
            assert build.unary(opcode, *args, imm).imm == modelled(opcode, args, imm), opcode
    for args in list(operands(32, 32, 32))[::7]:
        assert build.funnel(*args).imm == modelled(op.FSHR, args)
