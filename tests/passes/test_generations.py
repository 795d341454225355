"""Kernels that use what only some generations have, compiled and run."""

import re

import numpy as np
import pytest

import wavesmith

# One wave multiplies 16 x 4n by 4n x 16. A lane's factors for each step are side by side in memory.
MATRIX_MULTIPLY = """
define amdgpu_kernel void @multiply(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) %c,
                                    i32 %steps) {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  br label %loop
loop:
  %step = phi i32 [0, %entry], [%next, %loop]
  %sum = phi <4 x float> [zeroinitializer, %entry], [%more, %loop]
  %first = shl i32 %step, 6
  %index = add i32 %first, %lane
  %at_a = getelementptr float, ptr addrspace(1) %a, i32 %index
  %at_b = getelementptr float, ptr addrspace(1) %b, i32 %index
  %x = load float, ptr addrspace(1) %at_a
  %y = load float, ptr addrspace(1) %at_b
  %more = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32(float %x, float %y, <4 x float> %sum,
                                                            i32 0, i32 0, i32 0)
  %next = add i32 %step, 1
  %again = icmp ult i32 %next, %steps
  br i1 %again, label %loop, label %done
done:
  %at_c = getelementptr <4 x float>, ptr addrspace(1) %c, i32 %lane
  store <4 x float> %more, ptr addrspace(1) %at_c
  ret void
}
"""

WAVE_IDS = """
define amdgpu_kernel void @wave_ids(ptr addrspace(1) %out) {
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %wave = call i32 @llvm.amdgcn.wave.id()
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %item
  store i32 %wave, ptr addrspace(1) %at
  ret void
}
"""


@pytest.mark.parametrize("processor", ["gfx908", "gfx90a", "gfx942", "gfx950"])
def test_matrix_multiply(processor):
    rng = np.random.default_rng(1)
    a, b = rng.integers(-8, 8, (2, 20, 16)).astype(np.float32)
    c = np.zeros((4, 16, 4), np.float32)
    code = wavesmith.compile(MATRIX_MULTIPLY, mcpu=processor, verify=True)
    wavesmith.run(code, "multiply", [a, b, c, np.int32(5)], global_size=(64,), local_size=(64,))
    assert np.array_equal(c.transpose(0, 2, 1).reshape(16, 16), a.T @ b)


def test_gfx908_keeps_the_accumulator_in_agprs_through_the_loop():
    assembly = wavesmith.compile(MATRIX_MULTIPLY, mcpu="gfx908").assembly
    loop = re.search(r"^(\.LBB\w+):$(.*)s_cbranch_\w+ \1$", assembly, re.DOTALL | re.MULTILINE)[2]
    assert re.search(r"v_mfma\w+ (a\[\d+:\d+\]), v\d+, v\d+, \1", loop)
    assert "v_accvgpr" not in loop


def test_wave_id_on_gfx12():
    out = np.zeros(128, np.int32)
    code = wavesmith.compile(WAVE_IDS, mcpu="gfx1201")
    wavesmith.run(code, "wave_ids", [out], global_size=(128,), local_size=(128,))
    assert out.tolist() == [item // 32 for item in range(128)]


def test_wave_id_is_refused_elsewhere():
    with pytest.raises(wavesmith.Error, match=r"wave\.id on gfx1100") as caught:
        wavesmith.compile(WAVE_IDS, mcpu="gfx1100")
    assert caught.value.line == 4
