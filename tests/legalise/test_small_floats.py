"""gfx950's scaled conversions, scaled matrix multiplies and transposing reads."""

import subprocess

import ml_dtypes
import numpy as np
import pytest

import wavesmith

SMALL = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
WIDE = {"f32": ("float", np.float32), "f16": ("half", np.float16)}
WIDE["bf16"] = ("bfloat", ml_dtypes.bfloat16)


def with_wavesmith(ir):
    return wavesmith.compile(ir, "gfx950", verify=True)


def with_llvm(ir):
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx950", "-filetype=obj", "-o", "-"]
    done = subprocess.run(command, input=ir.encode(), capture_output=True, check=True)
    return wavesmith.link([done.stdout])


# That LLVM's code gives the same answers shows that we read the intrinsics as it does.
pytestmark = pytest.mark.parametrize(
    "compiler", [with_wavesmith, pytest.param(with_llvm, marks=pytest.mark.llvm)]
)


def run(compiler, body, result, *inputs):
    """Each lane has its row of each input in %x0, %x1..., and its %r is stored."""
    lines = ["%lane = call i32 @llvm.amdgcn.workitem.id.x()"]
    for n, (kind, data) in enumerate([*inputs, result]):
        row = f"[{data.nbytes // 64} x i8]"
        lines.append(f"%p{n} = getelementptr {row}, ptr addrspace(1) %a{n}, i32 %lane")
        lines.append(f"%x{n} = load {kind}, ptr addrspace(1) %p{n}, align 4")
    lines += [body, f"store {result[0]} %r, ptr addrspace(1) %p{len(inputs)}, align 4"]
    parameters = ", ".join(f"ptr addrspace(1) %a{n}" for n in range(len(inputs) + 1))
    text = "\n".join(lines)
    code = compiler(f"""@lds = internal addrspace(3) global [1024 x i8] undef, align 16
        define amdgpu_kernel void @k({parameters}) {{\n{text}\nret void\n}}""")
    wavesmith.run(code, "k", [data for _, data in [*inputs, result]], (64,), (64,))
    return result[1]


def packed(values):
    """Each row's elements side by side, the first in the lowest bits."""
    bits = np.unpackbits(values.view(np.uint8)[..., None], axis=-1, bitorder="little")
    rows = bits[..., : ml_dtypes.finfo(values.dtype).bits].reshape(len(values), -1)
    return np.packbits(rows, axis=1, bitorder="little")


@pytest.mark.parametrize(("small", "wide"), [("fp8", "f32"), ("bf8", "f16"), ("fp4", "bf16")])
def test_scaled_conversions(compiler, small, wide):
    element, dtype = WIDE[wide]
    pair, random = f"<2 x {element}>", np.random.default_rng(1)
    count, place, choice, word = (4, 1, "i1 true", "<2 x i16>")
    if small == "fp4":
        count, place, choice, word = (8, 2, "i32 2", "i32")
    values = random.standard_normal((64, count)).astype(SMALL[small])
    chosen, stem = slice(2 * place, 2 * place + 2), "@llvm.amdgcn.cvt.scalef32.pk"

    body = f"%r = call {pair} {stem}.{wide}.{small}(i32 %x0, float 5.0, {choice})"
    widened = run(compiler, body, (pair, np.zeros((64, 2), dtype)), ("i32", packed(values)))
    np.testing.assert_array_equal(widened.astype(float), values[:, chosen].astype(float) * 4)

    fresh = (random.standard_normal((64, 2)) * 8).astype(dtype)
    source = "float %low, float %high" if wide == "f32" else f"{pair} %x0"
    body = f"""%low = extractelement {pair} %x0, i32 0
        %high = extractelement {pair} %x0, i32 1
        %r = call {word} {stem}.{small}.{wide}({word} %x1, {source}, float 2.0, {choice})"""
    narrowed = run(compiler, body, (word, packed(values)), (pair, fresh))
    values[:, chosen] = (fresh.astype(float) / 2).astype(SMALL[small])
    np.testing.assert_array_equal(narrowed, packed(values))


@pytest.mark.parametrize(
    ("left", "right", "scaled"), [("fp8", "fp4", True), ("fp6", "bf8", True), ("bf6", "fp8", False)]
)
def test_scaled_matrix_multiplies(compiler, left, right, scaled):
    random, inputs, factors = np.random.default_rng(2), [], []
    scales = random.integers(125, 130, (64, 4), np.uint8)
    for name, byte in ((left, 1), (right, 2)):
        values = random.standard_normal((16, 128)).astype(SMALL[name])
        blocks = values.reshape(16, 4, 32).swapaxes(0, 1)
        if name.endswith("8"):
            blocks = values.reshape(16, 2, 4, 16).transpose(2, 0, 1, 3)
        rows = packed(blocks.reshape(64, 32))
        inputs.append(("<8 x i32>", np.pad(rows, ((0, 0), (0, 32 - rows.shape[1])))))
        powers = 2.0 ** (scales[:, byte].reshape(4, 16).T.repeat(32, 1) - 127.0) if scaled else 1
        factors.append(values.astype(float) * powers)
    formats = ", ".join(f"i32 {list(SMALL).index(name)}" for name in (left, right))
    scaling = "i32 1, i32 %x2, i32 2, i32 %x2" if scaled else "i32 0, i32 0, i32 0, i32 0"
    body = f"""%r = call <4 x float> @llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v8i32.v8i32(
        <8 x i32> %x0, <8 x i32> %x1, <4 x float> %x3, {formats}, {scaling})"""
    result = run(compiler, body, ("<4 x float>", np.ones((64, 4), "f4")), *inputs, ("i32", scales))
    product = result.reshape(4, 16, 4).swapaxes(1, 2).reshape(16, 16)
    np.testing.assert_allclose(product, factors[0] @ factors[1].T + 1, rtol=1e-6)


def test_a_transposing_read(compiler):
    body = """%cell = getelementptr i64, ptr addrspace(3) @lds, i32 %lane
        %own = getelementptr i8, ptr addrspace(3) %cell, i32 64
        store <4 x i16> %x0, ptr addrspace(3) %own
        %r = call <4 x i16> @llvm.amdgcn.ds.read.tr16.b64.v4i16(ptr addrspace(3) %own)"""
    tiles = np.arange(256, dtype=np.uint16).reshape(4, 4, 16)
    result = run(compiler, body, ("<4 x i16>", np.zeros((4, 16, 4), "u2")), ("<4 x i16>", tiles))
    np.testing.assert_array_equal(result, tiles.swapaxes(1, 2))
