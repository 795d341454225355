"""`fp128` as data."""

import numpy as np
import pytest
from both_compilers import COMPILERS, INTERPRETER, LANES, kernel, ours, run

import wavesmith
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module

SIGN, INFINITY, ONE = 1 << 127, 0x7FFF << 112, 0x3FFF << 112
SIZES = [0, 1, (1 << 112) - 1, 1 << 112, INFINITY - 1, INFINITY, INFINITY + 1, INFINITY | 1 << 111]
NUMBERS = ([*SIZES, *[size | SIGN for size in SIZES]] * 2)[:LANES]
ROWS = np.array([list(number.to_bytes(16, "little")) for number in NUMBERS], np.uint8)


def quads(made, column=0):
    return [int.from_bytes(row[4 * column : 4 * column + 4].tobytes(), "little") for row in made]


@pytest.mark.parametrize(
    ("text", "bits"),
    [
        ("0xL00000000000000014000000000000000", 0x4000 << 112 | 1),
        ("f0x40000000000000000000000000000001", 0x4000 << 112 | 1),
        ("0x3FF8000000000000", ONE | 1 << 111),
        ("1.500000e+00", ONE | 1 << 111),
        ("0.1", 0x3FFB999999999999999999999999999A),
        ("-0.0", SIGN),
        ("6.5e-4966", 1),
        ("1.0e999999999", INFINITY),
        ("1.0e-999999999", 0),
        ("-inf", SIGN | INFINITY),
        ("+nan(0x3)", INFINITY | 1 << 111 | 3),
    ],
)
def test_spellings(text, bits):
    module = read_module(print_module(read_module(f"@g = global fp128 {text}")))
    assert module.globals["g"].initial.imm == bits


MOVES = """%x = load fp128, ptr addrspace(1) %in
  %odd = trunc i32 %id to i1
  br i1 %odd, label %flip, label %join
flip:
  %negated = fneg fp128 %x
  br label %join
join:
  %y = phi fp128 [%x, %entry], [%negated, %flip]
  %pair = call {i8, <2 x fp128>} @pair(fp128 %y)
  %both = extractvalue {i8, <2 x fp128>} %pair, 1
  %sizes = call <2 x fp128> @llvm.fabs.v2f128(<2 x fp128> %both)
  %size = extractelement <2 x fp128> %sizes, i32 1
  %at = getelementptr {i8, fp128}, ptr addrspace(1) @table, i32 0, i32 1
  %one = load fp128, ptr addrspace(1) %at
  %signed = call fp128 @llvm.copysign.f128(fp128 %one, fp128 %y)
  %chosen = select i1 %odd, fp128 %signed, fp128 %size
  %first = insertvalue [2 x fp128] poison, fp128 %y, 0
  %all = insertvalue [2 x fp128] %first, fp128 %chosen, 1
  store [2 x fp128] %all, ptr addrspace(1) %out"""
REST = """@table = internal addrspace(1) global {i8, fp128}
  {i8 1, fp128 0xL00000000000000053FFF000000000000}
define internal {i8, <2 x fp128>} @pair(fp128 %x) noinline {
  %v = insertelement <2 x fp128> zeroinitializer, fp128 %x, i32 1
  %r = insertvalue {i8, <2 x fp128>} zeroinitializer, <2 x fp128> %v, 1
  ret {i8, <2 x fp128>} %r
}"""


@pytest.mark.parametrize("compiler", [*COMPILERS, INTERPRETER])
def test_moves_and_signs(compiler):
    made = run(compiler, kernel(MOVES, REST), "gfx942", ROWS)
    assert quads(made) == [x ^ SIGN * (n & 1) for n, x in enumerate(NUMBERS)]
    assert quads(made, 1) == [
        ONE | 5 | ~x & SIGN if n & 1 else x & ~SIGN for n, x in enumerate(NUMBERS)
    ]


def test_classes():
    lines = ["%x = load fp128, ptr addrspace(1) %in"]
    for bit in range(10):
        lines += [
            f"%is{bit} = call i1 @llvm.is.fpclass.f128(fp128 %x, i32 {1 << bit})",
            f"%at{bit} = getelementptr i32, ptr addrspace(1) %out, i32 {bit}",
            f"store i1 %is{bit}, ptr addrspace(1) %at{bit}",
        ]
    made = run(ours, kernel("\n".join(lines)), "gfx1100", ROWS)
    assert made.nonzero()[1].tolist() == [6, 7, 7, 8, 8, 9, 0, 1, 5, 4, 4, 3, 3, 2, 0, 1] * 2


@pytest.mark.parametrize(
    ("type", "operation", "name"),
    [
        ("fp128", "fadd fp128 %x, %x", "fadd"),
        ("fp128", "frem fp128 %x, %x", "frem"),
        ("i1", "fcmp olt fp128 %x, %x", "fcmp"),
        ("fp128", "uitofp i32 %id to fp128", "uitofp"),
        ("float", "fptrunc fp128 %x to float", "fptrunc"),
        ("fp128", "call fp128 @llvm.sqrt.f128(fp128 %x)", "llvm.sqrt"),
    ],
)
def test_arithmetic_is_refused(type, operation, name):
    text = kernel(f"""%x = load fp128, ptr addrspace(1) %in
      %r = {operation}
      store {type} %r, ptr addrspace(1) %out""")
    with pytest.raises(wavesmith.Error, match=f":7:.*arithmetic on fp128: {name}"):
        wavesmith.compile(text, "gfx942")
    with pytest.raises(wavesmith.Error, match="computing with fp128"):
        run(INTERPRETER, text, "gfx942")
