"""gfx950's conversions of 6-bit floats, to one half, and with stochastic rounding."""

import ml_dtypes
import numpy as np
import pytest
from both_compilers import COMPILERS, INTERPRETER, LANES, kernel, ours, run
from test_small_floats import SMALL, WIDE, packed

RUNNERS = [*COMPILERS, INTERPRETER]


def convert(compiler, given, rows, result, call, before=""):
    body = f"""%x = load {given}, ptr addrspace(1) %in
      {before}
      %r = call {result} @llvm.amdgcn.cvt.{call}
      store {result} %r, ptr addrspace(1) %out"""
    return run(compiler, kernel(body), "gfx950", rows)


def numbers(count, dtype):
    return (np.random.default_rng(1).standard_normal((LANES, count)) * 9).astype(dtype)


@pytest.mark.parametrize("compiler", RUNNERS)
@pytest.mark.parametrize(("small", "wide"), [("fp6", "f32"), ("bf6", "f16"), ("fp6", "bf16")])
def test_six_bits(compiler, small, wide):
    element, dtype = WIDE[wide]
    type, values = f"<32 x {element}>", numbers(32, dtype)
    call, halves = f"scalef32.pk32.{small}.{wide}({type} %x, float 2.5)", ""
    if wide == "f32":
        call = f"scalef32.2xpk16.{small}.f32(<16 x float> %even, <16 x float> %odd, float 2.5)"
        halves = f"""%both = call {{<16 x float>, <16 x float>}}
            @llvm.vector.deinterleave2.v32f32({type} %x)
          %even = extractvalue {{<16 x float>, <16 x float>}} %both, 0
          %odd = extractvalue {{<16 x float>, <16 x float>}} %both, 1"""
    largest = float(ml_dtypes.finfo(SMALL[small]).max)
    wanted = (values.astype(float) / 2).clip(-largest, largest).astype(SMALL[small])
    codes = convert(compiler, type, values, "<6 x i32>", call, halves)[:, :6]
    np.testing.assert_array_equal(codes, packed(wanted).view(np.uint32))
    call = f"scalef32.pk32.{wide}.{small}(<6 x i32> %x, float 4.0)"
    back = convert(compiler, "<6 x i32>", codes, type, call).view(dtype)[:, :32]
    np.testing.assert_array_equal(back.astype(float), wanted.astype(float) * 4)


@pytest.mark.parametrize("compiler", RUNNERS)
@pytest.mark.parametrize("half", [0, 1])
def test_to_one_half(compiler, half):
    values, old = numbers(4, SMALL["bf8"]), "<2 x half> <half 3.0, half 3.0>"
    call = f"scalef32.f16.bf8({old}, i32 %x, float 0.5, i32 2, i1 {half})"
    made = convert(compiler, "i32", values, "<2 x half>", call).view(np.float16)
    np.testing.assert_array_equal(made[:, half], values[:, 2].astype(float) / 2)
    assert set(made[:, 1 - half]) == {3}


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("sr.fp8.f16", 1, 1),
        ("sr.bf8.f32", 1, 1),
        ("sr.pk.fp4.bf16", 2, 2),
        ("sr.pk32.bf6.f32", 32, 0),
    ],
)
def test_stochastic_rounding_gives_either_neighbour(name, count, first):
    """Of a number that is halfway between them."""
    small, (element, dtype) = SMALL[name.split(".")[-2]], WIDE[name.rpartition(".")[2]]
    type, bits = f"<{count} x {element}>" if count > 1 else element, ml_dtypes.finfo(small).bits
    operands, result = f"{type} %x, i32 %seed, float 2.0", "<6 x i32>"
    if count < 32:
        operands, result = f"i32 -1, {operands}, i32 1", "i32"
    step, values = float(ml_dtypes.finfo(small).eps), np.zeros((LANES, max(count, 2)), dtype)
    values[:] = 2 + step
    call, seed = f"scalef32.{name}({operands})", "%seed = mul i32 %id, -1640531535"
    made = convert(ours, type, values, result, call, seed)
    digits = np.unpackbits(made.view(np.uint8), axis=1, bitorder="little")
    fields = digits[:, bits * first : bits * (first + count)].reshape(-1, bits)
    assert set(np.packbits(fields, axis=1, bitorder="little").view(small).astype(float).flat) == {
        1,
        1 + step,
    }
    assert count == 32 or set(made[:, 0] | 0xFF00) == {2**32 - 1}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_stochastic_rounding_to_a_half(compiler):
    call = "sr.f16.f32(<2 x half> <half 3.0, half 3.0>, float %x, i32 %seed, i1 true)"
    values, seed = np.full((LANES, 1), 2049, np.float32), "%seed = mul i32 %id, -1640531535"
    made = convert(compiler, "float", values, "<2 x half>", call, seed).view(np.float16)
    assert (set(made[:, 0]), set(made[:, 1])) == ({3}, {2048, 2050})
