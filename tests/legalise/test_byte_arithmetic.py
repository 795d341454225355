"""Vectors of bytes saturate in packed operations, and their dot products stay narrow."""

import random

import numpy as np
import pytest
from lowering_support import evaluate, signed

import wavesmith

EDGES = [0, 1, 2, 100, 127, 128, 129, 200, 255]


def rows_of(count):
    choose = random.Random(count).choices
    return [[int.from_bytes(choose(EDGES, k=32), "little") for _ in "ab"] for _ in range(64)]


def elements(number, count, is_signed):
    return np.frombuffer(number.to_bytes(32, "little"), "i1" if is_signed else "u1")[:count]


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1201"])
@pytest.mark.parametrize("count", [2, 3, 4, 8])
def test_saturating_bytes(mcpu, count):
    type, rows, names = f"<{count} x i8>", rows_of(count), ["sadd", "ssub", "uadd", "usub"]
    calls = [(type, f"call {type} @llvm.{n}.sat.v{count}i8({type} %a, {type} %b)") for n in names]
    for name, column in zip(names, evaluate(mcpu, [type] * 2, calls, rows), strict=True):
        is_signed = name[0] == "s"
        for row, got in zip(rows, column, strict=True):
            left, right = (elements(number, count, is_signed).astype(int) for number in row)
            exact = left + right if "add" in name else left - right
            expected = exact.clip(*((-128, 127) if is_signed else (0, 255)))
            assert elements(got, count, is_signed).tolist() == expected.tolist()


def test_four_bytes_less_a_constant_take_four_instructions():
    ir = """define i32 @f(i32 %a) {
      %bytes = bitcast i32 %a to <4 x i8>
      %less = call <4 x i8> @llvm.ssub.sat.v4i8(<4 x i8> %bytes, <4 x i8> splat (i8 32))
      %all = bitcast <4 x i8> %less to i32
      ret i32 %all
    }"""
    assert wavesmith.compile(ir, "gfx1100").assembly.count("\tv_") == 4


@pytest.mark.parametrize("length", [1, 31, 33, 40])
def test_a_chain_of_dot_products_is_scaled_exactly(length):
    dot = "call i32 @llvm.amdgcn.udot4(i32 %a, i32 %a, i32 {}, i1 false)"
    steps = [f"${n} = {dot.format(f'${n - 1}' if n else 0)}" for n in range(length)]
    text = ";".join([*steps, "$scale = ashr i32 %b, 24", f"mul i32 ${length - 1}, $scale"])
    (got,) = evaluate("gfx942", ["i32"] * 2, [("i32", text)], [[2**32 - 1, 0xFD000000]])
    assert signed(got[0], 32) == length * 4 * 255 * 255 * -3
