"""Checks that share a subtraction agree with the plain ones, at the edges of the range too."""

import itertools
import operator

import pytest
from lowering_support import evaluate, signed

import wavesmith

CONSTANTS = [0, 1, 2, 3, 5, 8, 9, 10, 11, 12, 14, 15]
TESTS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def mask_bits(type, step, predicate, is_swapped=False):
    """Gives a bit for each constant. The checks hold only where %c is odd."""
    lines = [f"$x = shl {type} %a, 4", f"$on = trunc {type} %c to i1", "$bits0 = add i32 0, 0"]
    for n, constant in enumerate(CONSTANTS):
        operands = f"%b, $i{n}" if is_swapped else f"$i{n}, %b"
        lines += [
            f"$i{n} = {step.replace('T', type)}, {constant}",
            f"$test{n} = icmp {predicate} {type} {operands}",
            f"$both{n} = and i1 $test{n}, $on",
            f"$bit{n} = select i1 $both{n}, i32 {1 << n}, i32 0",
            f"$bits{n + 1} = or i32 $bits{n}, $bit{n}",
        ]
    return ";".join([*lines, f"add i32 $bits{len(CONSTANTS)}, 0"])


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("sign", "su")
@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("is_swapped", [False, True])
def test_checks_of_neighbours(bits, sign, test, is_swapped):
    type, top = f"i{bits}", 1 << bits
    starts = [0, 16, top // 2 - 16, top // 2, top - 16, 2**32 - 16]
    bounds = {(start + near) % top for start in starts for near in (-1, 0, 1, 9, 15, 16)}
    rows = list(itertools.product([start >> 4 for start in starts], sorted(bounds), [0, 1]))
    text = mask_bits(type, "or T $x", sign + test, is_swapped)
    (got,) = evaluate("gfx942", [type] * 3, [("i32", text)], rows)
    for (start, bound, on), mask in zip(rows, got, strict=True):
        pairs = [[16 * start + constant, bound] for constant in CONSTANTS]
        pairs = [[signed(n, bits) if sign == "s" else n for n in pair] for pair in pairs]
        holds = [TESTS[test](*(pair[::-1] if is_swapped else pair)) for pair in pairs]
        assert mask == on * sum(each << n for n, each in enumerate(holds))


@pytest.mark.parametrize(
    ("step", "is_shared"), [("add nsw T %a", True), ("add nuw T %a", False), ("add T %a", False)]
)
def test_only_exact_sums_are_shared(step, is_shared):
    *lines, last = mask_bits("i32", step, "slt").replace("$", "%").split(";")
    body = "\n".join([*lines, f"%all = {last}", "ret i32 %all"])
    code = wavesmith.compile(f"define i32 @f(i32 %a, i32 %b, i32 %c) {{\n{body}\n}}", "gfx942")
    assert ("v_max_i32" in code.assembly) == is_shared
    assert ("s_and_b64" in code.assembly) != is_shared
