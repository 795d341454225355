"""Where the IR says poison and kernels rely on LLVM's code, ours gives the same."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
from lowering_support import evaluate

import wavesmith

FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": float}
NUMBERS = [-5, -1, -0.5, -127, 3, 300, -300, 40000, -40000, 3e9, -3e9, 1e19, -1e30, np.inf, np.nan]
SHIFTS = ("shl", "lshr", "ashr")
PATTERN = 0xD3A5C7E9B1F28C95_E3A5C7E9B1F28C97


def rows_of(type, numbers):
    with np.errstate(over="ignore"):
        return [
            [int.from_bytes(np.array(n).astype(FLOATS[type]).tobytes(), "little")] for n in numbers
        ]


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx950", "gfx1201", "gfx1250"])
@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize("uniform", [False, True])
def test_a_negative_number_wraps_at_a_width_that_no_register_has(mcpu, type, uniform):
    wraps = {4: True, 8: True, 16: False, 24: True, 32: False, 48: True}
    expressions = [(f"i{bits}", f"fptoui {type} %a to i{bits}") for bits in wraps]
    found = evaluate(mcpu, [type], expressions, rows_of(type, [-5, -127, 5]), uniform)
    assert found == [[n % 2**b if n > 0 or wraps[b] else 0 for n in (-5, -127, 5)] for b in wraps]


def test_the_exponent_of_an_mxfp4_quantiser():
    """Also where the number is a constant, and with what is known of the result's bits."""
    biased = "$b = fptoui float {} to i8; $e = add i8 $b, 127; zext i8 $e to i32"
    splat = "$v = insertelement <2 x float> <float -3.0, float 0.0>, float %a, i32 1;"
    expressions = [
        ("i32", biased.format("%a")),
        ("i32", biased.format("-5.0")),
        ("<2 x i8>", splat + "fptoui <2 x float> $v to <2 x i8>"),
    ]
    assert evaluate("gfx950", ["float"], expressions, rows_of("float", [-5])) == [
        [122],
        [122],
        [0xFBFD],
    ]


@pytest.mark.parametrize("mcpu", ["gfx704", "gfx942", "gfx1100"])
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
@pytest.mark.parametrize("uniform", [False, True])
def test_a_wide_count_is_taken_as_the_hardware_takes_it(mcpu, bits, uniform):
    value, counts = PATTERN % 2**bits, [bits, bits + 1, 17, 33, 65, 127, 255]
    modulus = 16 if bits <= 16 and not uniform and mcpu != "gfx704" else max(bits, 32)
    expressions = [(f"i{bits}", f"{shift} i{bits} %a, %b") for shift in SHIFTS]
    found = evaluate(mcpu, [f"i{bits}"] * 2, expressions, [[value, n] for n in counts], uniform)
    counts = [count % modulus for count in counts]
    assert found == [
        [(value << count) % 2**bits for count in counts],
        [value >> count for count in counts],
        [(value - 2**bits >> count) % 2**bits for count in counts],
    ]


def with_llc(ir, mcpu, **_):
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}", "-filetype=obj"]
    done = subprocess.run(command, input=ir.encode(), capture_output=True, check=True)
    return wavesmith.link([done.stdout])


def assert_as_llc(monkeypatch, *arguments):
    ours = evaluate(*arguments)
    with monkeypatch.context() as patch:
        patch.setattr(wavesmith, "compile", with_llc)
        assert ours == evaluate(*arguments)


@pytest.mark.llvm
@pytest.mark.parametrize("mcpu", ["gfx704", "gfx942", "gfx1100"])
@pytest.mark.parametrize("type", FLOATS)
def test_conversions_against_llc(monkeypatch, mcpu, type):
    pairs = [(f"i{bits}", name) for bits in (8, 16, 24, 32, 64) for name in ("fptoui", "fptosi")]
    expressions = [(result, f"{name} {type} %a to {result}") for result, name in pairs]
    assert_as_llc(monkeypatch, mcpu, [type], expressions, rows_of(type, NUMBERS))


@pytest.mark.llvm
@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
@pytest.mark.parametrize("type", ["i8", "i16", "<2 x i16>", "i24", "i32", "i64", "i128"])
@pytest.mark.parametrize("uniform", [False, True])
def test_shifts_against_llc(monkeypatch, mcpu, type, uniform):
    rows = [[PATTERN, count] for count in (8, 15, 16, 17, 31, 32, 33, 64, 100, 128, 130, 255)]
    expressions = [(type, f"{shift} {type} %a, %b") for shift in SHIFTS]
    assert_as_llc(monkeypatch, mcpu, [type] * 2, expressions, rows, uniform)


def test_check_says_which_stores_write_poison():
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %out, float %x) {
      %byte = fptoui float %x to i8
      store i8 %byte, ptr addrspace(1) %out
      %next = getelementptr i8, ptr addrspace(1) %out, i32 1
      store i8 1, ptr addrspace(1) %next
      ret void
    }"""

    def check(x):
        inputs = wavesmith.Inputs([np.zeros(2, np.uint8), np.float32(x)], (1,), (1,))
        return wavesmith.check(ir, "gfx942", inputs=inputs)

    assert "poison" not in str(check(5))
    assert "1 of the bytes are poison, stored on line 3" in str(check(-5))
    assert check(-5).kernels["k"].tally.poison == 1
