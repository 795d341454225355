"""Networks of logic that are covered by `v_bitop3_b32` keep their meaning."""

import operator
import random

import pytest
from lowering_support import evaluate

import wavesmith

OPERATIONS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def network(generator, type, rows):
    """The text of a random one, and its value for each row."""
    known = {f"%{name}": [row[n] for row in rows] for n, name in enumerate("abc")}
    constants = {str(number): [number] * len(rows) for number in (-1, 5, 0x0F0F0F0F)}
    steps = []
    for n in range(generator.randrange(2, 9)):
        name, operands = generator.choice(list(OPERATIONS)), known | constants
        left, right = generator.choice(list(known)[-3:]), generator.choice(list(operands))
        known[f"${n}"] = list(map(OPERATIONS[name], operands[left], operands[right]))
        steps.append(f"{name} {type} {left}, {right}")
    text = ";".join([*[f"${n} = {step}" for n, step in enumerate(steps[:-1])], steps[-1]])
    return text, list(known.values())[-1]


@pytest.mark.parametrize("bits", [32, 64])
def test_random_networks(bits):
    generator, type = random.Random(bits), f"i{bits}"
    rows = [[generator.getrandbits(bits) for _ in range(3)] for _ in range(8)]
    networks = [network(generator, type, rows) for _ in range(80)]
    got = evaluate("gfx950", [type] * 3, [(type, text) for text, _ in networks], rows)
    assert got == [[number % 2**bits for number in column] for _, column in networks]


def test_a_majority_is_one_instruction():
    ir = """define i32 @f(i32 %a, i32 %b, i32 %c) {
      %ab = and i32 %a, %b
      %ac = and i32 %a, %c
      %bc = and i32 %b, %c
      %two = or i32 %ab, %ac
      %all = or i32 %two, %bc
      ret i32 %all
    }"""
    assembly = wavesmith.compile(ir, "gfx950").assembly
    assert assembly.count("\tv_") == assembly.count("bitop3:0xe8") == 1
