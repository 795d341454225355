"""The transfer functions of known bits are sound: proved from their code, and run as compiled."""

import itertools
import random
from types import SimpleNamespace

import pytest
import symbolic
import z3
from prover import PRODUCTS
from semantics import apply, compares, holds_always
from symbolic import explore, is_true_of, unknown

from wavesmith.analysis import known_bits
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones, signed
from wavesmith.ir.types import integer
from wavesmith.ir.values import Value, constant
from wavesmith.rewrite import evaluate

SMALL = 5  # the width at which products are proved
DWORD_PAIRS = (op.SMIN, op.SMAX, op.UMIN, op.UMAX, op.PACK, op.CONCAT)
ON_A_DWORD = (op.FFBH, op.FFBL, op.BITREVERSE, op.PREFER_SCALAR)
# An opcode, the widths of its operands, and its imm.
OPERATIONS = [
    *[(o, (w, w), 0) for o in (op.ADD, op.SUB, op.AND, op.OR, op.XOR) for w in (32, 64)],
    *[(o, (w, 32), 0) for o in (op.SHL, op.LSHR, op.ASHR) for w in (32, 64)],
    *[(op.SELECT, (1, w, w), 0) for w in (32, 64)],
    *[(o, (32, 32), 0) for o in DWORD_PAIRS],
    *[(o, (SMALL, SMALL), 0) for o in PRODUCTS],
    *[(o, (32,), 0) for o in ON_A_DWORD],
    (op.CTPOP, (2 * SMALL,), 0),
    *[(op.SEXT_IN, (32,), bits) for bits in range(1, 32)],
    *[(op.EXTRACT, (w,), index) for w in (64, 96) for index in range(w // 32)],
    (op.FSHR, (32, 32, 32), 0),
]


def operation(opcode, args, imm=0, vector=None):
    vector = apply(opcode, [arg.vector for arg in args], imm) if vector is None else vector
    type = integer(vector.size())
    return SimpleNamespace(op=opcode, type=type, args=args, imm=imm, vector=vector)


def is_sound(value, leaves, transfer=symbolic.known_bits.infer):
    def run():
        value.zeros, value.sign_bits = 0, 1
        transfer(value)
        return is_true_of(value.vector, value.zeros, value.sign_bits)

    given = z3.And([leaf.facts for leaf in leaves])
    return all(holds_always(z3.Implies(given, run.implies(run.result))) for run in explore(run))


@pytest.mark.parametrize(
    ("opcode", "widths", "imm"),
    OPERATIONS,
    ids=[f"{op.NAMES[o]}-{w[-1 if o == op.SELECT else 0]}-{imm}" for o, w, imm in OPERATIONS],
)
def test_transfer_function_is_proved(opcode, widths, imm):
    """With no constant, and then with each operand whose being one the code asks about."""
    asked = {op.SUB: 0, op.SHL: 1, op.LSHR: 1, op.ASHR: 1, op.FSHR: 2}
    for position in {None, asked.get(opcode)}:
        args = [unknown(f"v{n}", width, n == position) for n, width in enumerate(widths)]
        assert is_sound(operation(opcode, args, imm), args)


def test_a_phi_is_proved():
    args = [unknown(f"v{n}", 32) for n in range(3)]
    for taken in args:
        assert is_sound(operation(op.PHI, args, vector=taken.vector), args)


def test_a_sign_extension_is_proved():
    low, count, high = unknown("low", 32), unknown("count", 32, True), unknown("high", 32)
    high.op, high.args = op.ASHR, [low, count]
    high.facts = z3.And(high.facts, high.vector == apply(op.ASHR, [low.vector, count.vector]))
    assert is_sound(operation(op.CONCAT, [low, high]), [low, count, high])


@pytest.mark.parametrize("width", [1, 32, 64])
def test_a_constant_is_proved(width):
    def declare(value):
        made = symbolic.values.constant(value.type, value.imm)
        value.zeros, value.sign_bits = made.zeros, made.sign_bits

    assert is_sound(unknown("v", width, True), [], declare)


@pytest.mark.parametrize("width", [32, 64])
@pytest.mark.parametrize("sign", [0, op.SIGNED])
def test_the_outcomes_of_a_comparison_are_proved(width, sign):
    for constants in itertools.product((False, True), repeat=2):
        left, right = (unknown(f"v{n}", width, each) for n, each in enumerate(constants))
        runs = explore(lambda: symbolic.known_bits.outcomes(left, right, sign != 0))  # noqa: B023
        claims = [
            run.implies(z3.Not(compares(outcome | sign, left.vector, right.vector)))
            for run in runs
            for outcome in (op.LESS, op.EQUAL, op.GREATER)
            if not run.result & outcome
        ]
        assert holds_always(z3.Implies(z3.And(left.facts, right.facts), z3.And(claims)))


def test_an_unsound_function_is_not_proved():
    def without_carries(value):
        symbolic.known_bits.declare(value, ~(value.args[0].zeros & value.args[1].zeros))

    args = [unknown(f"v{n}", 32) for n in range(2)]
    assert is_sound(operation(op.OR, args), args, without_carries)
    assert not is_sound(operation(op.ADD, args), args, without_carries)


def sample(generator, width):
    """A number, and a value with some of what is true of it."""
    number = generator.choice([0, -1, generator.getrandbits(width)]) ^ generator.getrandbits(4)
    number = signed(number << generator.randrange(width) & ones(width), width)
    number = number >> generator.randrange(width) & ones(width)
    exact = constant(integer(width), number)
    if generator.random() < 0.3:
        return number, exact
    doubt = generator.getrandbits(generator.randrange(width)) & generator.getrandbits(width)
    value = Value(op.ARGUMENT, exact.type, [])
    return number, known_bits.declare(value, number | doubt, generator.randint(1, exact.sign_bits))


@pytest.mark.parametrize(
    ("opcode", "widths"),
    [(o, (32, 32)) for o in PRODUCTS]
    + [(o, w) for o, w, _ in OPERATIONS if len(w) == 2 and o not in (*PRODUCTS, op.CONCAT)],
)
def test_transfer_function_on_seeded_values(opcode, widths):
    generator = random.Random(opcode)
    width = 64 if opcode in (op.UMULWIDE, op.SMULWIDE) else widths[0]
    for _ in range(3000 if opcode in PRODUCTS else 300):
        numbers, args = zip(*[sample(generator, each) for each in widths], strict=True)
        value = Value(opcode, integer(width), list(args))
        known_bits.infer(value)
        result = constant(value.type, evaluate.binary(opcode, *numbers, widths[0]))
        assert not result.imm & value.zeros, numbers
        assert value.sign_bits <= result.sign_bits, numbers
