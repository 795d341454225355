"""Uniform loads, and the uniform parts of addresses, go to the scalar unit where they may."""

import re

import numpy as np
import pytest

import wavesmith

LANES = 64
TABLE = np.random.default_rng(0).integers(2**32, size=4096, dtype=np.uint32)


def run(body, mcpu, n=1):
    """The assembly, and the first buffer. Both start as the table."""
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in, i32 %n) {{
    entry:
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
      {body}
      store i32 %result, ptr addrspace(1) %to
      ret void
    }}"""
    code, out = wavesmith.compile(ir, mcpu, verify=True), TABLE.copy()
    wavesmith.run(code, "k", [out, TABLE, np.int32(n)], (LANES,), (LANES,))
    return code.assembly, out[:LANES].tolist()


@pytest.mark.parametrize(("place", "is_scalar"), [("101", True), ("%n", False)])
def test_a_uniform_load_after_a_store_to_the_same_buffer(place, is_scalar):
    body = f"""%first = getelementptr i32, ptr addrspace(1) %out, i32 {place}
      store i32 7, ptr addrspace(1) %first
      %second = getelementptr i32, ptr addrspace(1) %out, i32 100
      %low = load i32, ptr addrspace(1) %second
      %result = add i32 %low, %id"""
    assembly, got = run(body, "gfx942", 100)
    assert got[0] == (TABLE[100] if is_scalar else 7)
    assert ("global_load" not in assembly) == is_scalar


def test_a_store_of_an_earlier_round_is_seen():
    body = """br label %loop
    loop:
      %i = phi i32 [ 100, %entry ], [ %next, %loop ]
      %next = add nuw nsw i32 %i, 1
      %here = getelementptr i32, ptr addrspace(1) %out, i32 %i
      %there = getelementptr i32, ptr addrspace(1) %out, i32 %next
      store i32 %i, ptr addrspace(1) %there
      %result = load i32, ptr addrspace(1) %here
      %more = icmp ult i32 %next, %n
      br i1 %more, label %loop, label %done
    done:"""
    assembly, got = run(body, "gfx942", 105)
    assert got == [103] * LANES
    assert "global_load" in assembly


@pytest.mark.parametrize("index", [1, 2, 7])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_narrow_uniform_loads(dtype, index):
    type = f"i{8 * int(dtype[1])}"
    body = f"""%row = getelementptr {type}, ptr addrspace(1) %in, i32 %n
      %at = getelementptr {type}, ptr addrspace(1) %row, i32 3
      %item = load {type}, ptr addrspace(1) %at
      %result = {"sext" if dtype[0] == "i" else "zext"} {type} %item to i32"""
    assembly, got = run(body, "gfx1201", index)
    assert got == [int(TABLE.view(dtype)[index + 3]) % 2**32] * LANES
    assert f"s_load_{dtype[0]}{type[1:]}" in assembly


@pytest.mark.parametrize("mcpu", ["gfx90a", "gfx942", "gfx1100"])
@pytest.mark.parametrize("offset", ["and i32 %id, 31", "sub i32 0, %id"])
def test_a_lane_offset_under_a_uniform_step(offset, mcpu):
    body = f"""%offset = {offset}
      %middle = getelementptr i32, ptr addrspace(1) %in, i32 %n
      %column = getelementptr i32, ptr addrspace(1) %middle, i32 %offset
      %start = getelementptr i32, ptr addrspace(1) %column, i32 %n
      br label %loop
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      %at = phi ptr addrspace(1) [ %start, %entry ], [ %after, %loop ]
      %sum = phi i32 [ 0, %entry ], [ %result, %loop ]
      %item = load i32, ptr addrspace(1) %at
      %result = xor i32 %sum, %item
      %after = getelementptr i32, ptr addrspace(1) %at, i32 %n
      %next = add i32 %i, 8
      %more = icmp ule i32 %next, %id
      br i1 %more, label %loop, label %done
    done:"""
    assembly, got = run(body, mcpu, 50)
    offsets = [lane % 32 if "and" in offset else -lane for lane in range(LANES)]
    columns = [TABLE[100 + each :: 50][: lane // 8 + 1] for lane, each in enumerate(offsets)]
    assert got == [np.bitwise_xor.reduce(column) for column in columns]
    has_base = re.search(r"global_load.*s\[", assembly) is not None
    assert has_base == ("and" in offset and mcpu != "gfx942")
