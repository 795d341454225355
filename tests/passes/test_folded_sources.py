"""Sources that the selector folds into their instruction keep their values."""

import numpy as np
import pytest

import wavesmith

# The operands are %h and %g, the halves of a pair widened to floats, and the float %x.
CASES = {
    "fadd float %h, %x": lambda h, g, x: h + x,
    "fsub float %x, %g": lambda h, g, x: x - g,
    "fsub float %g, %h": lambda h, g, x: g - h,
    "fmul float %g, %x": lambda h, g, x: g * x,
    "fmul float %g, 3.0": lambda h, g, x: g * 3,
    "fsub float %h, %size": lambda h, g, x: h - abs(x),
    "call float @llvm.fma.f32(float %g, float %h, float %minus)": lambda h, g, x: g * h - x,
}


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("expression", CASES)
def test_widened_halves(mcpu, expression):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %floats, ptr addrspace(1) %pairs) {{
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr float, ptr addrspace(1) %floats, i32 %lane
      %from = getelementptr float, ptr addrspace(1) %pairs, i32 %lane
      %x = load float, ptr addrspace(1) %at
      %pair = load <2 x half>, ptr addrspace(1) %from
      %wide = fpext <2 x half> %pair to <2 x float>
      %h = extractelement <2 x float> %wide, i32 0
      %g = extractelement <2 x float> %wide, i32 1
      %minus = fneg float %x
      %size = call float @llvm.fabs.f32(float %x)
      %r = {expression}
      store float %r, ptr addrspace(1) %at
      ret void
    }}"""
    floats = np.array([1.5, -2.25, 0.0, -0.0, 1e-40, 7.0], np.float32)
    pairs = np.array([[1, 2], [-3.5, 0.25], [0, -1], [-0.0, 4], [6e-8, 9], [65504, -8]], np.float16)
    expected = CASES[expression](*pairs.astype(np.float32).T, floats)
    wavesmith.run(wavesmith.compile(ir, mcpu=mcpu, verify=True), "k", [floats, pairs], (6,), (6,))
    assert floats.tobytes() == expected.tobytes()


@pytest.mark.parametrize("mcpu", ["gfx906", "gfx942", "gfx1030", "gfx1100"])
@pytest.mark.parametrize(("low", "high"), [(1.0, 0.0), (2.0, 2.0), (0.0, 0.0)])
def test_a_dot_product_with_a_constant_pair(mcpu, low, high):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %sums, ptr addrspace(1) %pairs) {{
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr float, ptr addrspace(1) %sums, i32 %lane
      %from = getelementptr float, ptr addrspace(1) %pairs, i32 %lane
      %sum = load float, ptr addrspace(1) %at
      %pair = load <2 x half>, ptr addrspace(1) %from
      %r = call float @llvm.amdgcn.fdot2(<2 x half> <half {low}, half {high}>, <2 x half> %pair,
                                         float %sum, i1 false)
      store float %r, ptr addrspace(1) %at
      ret void
    }}"""
    sums, pairs = np.array([100, 200], np.float32), np.array([[1, 8], [-3, 16]], np.float16)
    expected = sums + pairs @ np.array([low, high])
    wavesmith.run(wavesmith.compile(ir, mcpu=mcpu, verify=True), "k", [sums, pairs], (2,), (2,))
    assert sums.tolist() == expected.tolist()
