"""A load straight to LDS is waited for only by the accesses that may be to the same variable."""

import numpy as np
import pytest

import wavesmith
from benchmarks.contracts import breaches

KERNEL = """@a = internal addrspace(3) global [64 x i32] poison
@b = internal addrspace(3) global [64 x i32] poison
@dynamic = external addrspace(3) global [0 x i32]
define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out, i1 %first) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %either = select i1 %first, ptr addrspace(3) @a, ptr addrspace(3) @b
  %from = getelementptr i32, ptr addrspace(1) %in, i32 %id
  %later = getelementptr i32, ptr addrspace(1) %from, i32 64
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) @a, {tail})
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %later, ptr addrspace(3) {fill}, {tail})
  %at = getelementptr i32, ptr addrspace(3) {read}, i32 %id
  %value = load i32, ptr addrspace(3) %at
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %value, ptr addrspace(1) %to
  ret void
}}"""


@pytest.mark.parametrize(
    ("fill", "read", "count", "start"),
    [
        ("@b", "@a", 1, 0),
        ("@b", "@b", 0, 64),
        ("@b", "%either", 0, 64),
        ("%either", "@a", 0, 0),
        ("@dynamic", "@dynamic", 0, 64),
    ],
)
def test_a_read_waits_for_what_may_fill_its_variable(fill, read, count, start):
    text = KERNEL.format(fill=fill, read=read, tail="i32 4, i32 0, i32 0")
    code = wavesmith.compile(text, "gfx942", verify=True)
    assert code.assembly.partition("ds_read")[0].rpartition("vmcnt(")[2].startswith(f"{count})")
    data, out = np.arange(128, dtype=np.uint32), np.zeros(64, np.uint32)
    wavesmith.run(code, "k", [data, out, np.bool_(False)], (64,), (64,), dynamic_lds=256)
    assert out.tolist() == data[start : start + 64].tolist()


def test_the_variables_are_in_the_printed_ir():
    text = KERNEL.format(fill="@b", read="@a", tail="i32 4, i32 0, i32 0")
    assert breaches(text, "gfx942") == {}


def test_stale_notes_in_the_input_are_replaced():
    text = KERNEL.format(fill="@b", read="%either", tail="i32 4, i32 0, i32 0")
    stale = text.replace("ptr addrspace(3) %at", "ptr addrspace(3) %at, !lds.variable.0 !{}")
    assert wavesmith.compile(stale, "gfx942").assembly == wavesmith.compile(text, "gfx942").assembly


def test_an_address_is_added_straight_into_m0():
    text = KERNEL.format(fill="%next", read="%next", tail="i32 4, i32 0, i32 0")
    text = text.replace(
        "  %from =", "  %next = getelementptr i32, ptr addrspace(3) %either, i32 64\n  %from ="
    )
    assert "s_add_i32 m0" in wavesmith.compile(text, "gfx942", verify=True).assembly
