"""A long vector at a variable index: indexed moves if it is uniform, and selects if not."""

import numpy as np
import pytest

import wavesmith

IR = """define amdgpu_kernel void @k(ptr addrspace(1) %rows, i32 %from, i32 %to) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %shift = and i32 %lane, {spread}
  %read = xor i32 %from, %shift
  %write = xor i32 %to, %shift
  %at = getelementptr [32 x i32], ptr addrspace(1) %rows, i32 %lane
  %row = load <{count} x i32>, ptr addrspace(1) %at, align 4
  %x = extractelement <{count} x i32> %row, i32 %read
  %y = add i32 %x, 1000
  %changed = insertelement <{count} x i32> %row, i32 %y, i32 %write
  %z = extractelement <{count} x i32> %changed, i32 %read
  %last = insertelement <{count} x i32> %changed, i32 %z, i32 0
  store <{count} x i32> %last, ptr addrspace(1) %at, align 4
  ret void
}}"""


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
@pytest.mark.parametrize(("count", "spread"), [(12, 0), (32, 0), (12, 3)])
def test_variable_index(mcpu, count, spread):
    code = wavesmith.compile(IR.format(count=count, spread=spread), mcpu=mcpu, verify=True)
    assert ("v_cndmask" in code.assembly) == bool(spread)
    for source, target in ((5, 11), (9, 9)):
        rows = np.arange(8 * 32, dtype=np.int32).reshape(8, 32)
        expected = rows.copy()
        for lane, row in enumerate(expected):
            read, write = source ^ lane & spread, target ^ lane & spread
            row[write] = row[read] + 1000
            row[0] = row[read]
        wavesmith.run(code, "k", [rows, np.int32(source), np.int32(target)], (8,), (8,))
        assert rows.tolist() == expected.tolist()
