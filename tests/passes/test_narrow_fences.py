"""A barrier waits for global loads only where global memory may be handed over."""

import re

import numpy as np
import pytest

import wavesmith

BARRIER = """fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire"""
ROUNDS, SIZE = 5, 128


def kernel(bound="add i32 %n, 0", inside=""):
    """Each round fetches a row, and passes the one before to the opposite work-item through LDS."""
    return f"""@row = internal addrspace(3) global [{SIZE} x i32] poison
define amdgpu_kernel void @k(ptr addrspace(1) %data, ptr addrspace(1) %out, i32 %n) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %first = call i32 @llvm.amdgcn.readfirstlane(i32 %id)
  %bound = {bound}
  %mine = getelementptr i32, ptr addrspace(3) @row, i32 %id
  %other = xor i32 %id, {SIZE - 1}
  %theirs = getelementptr i32, ptr addrspace(3) @row, i32 %other
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %sum = phi i32 [0, %entry], [%total, %loop]
  %from = getelementptr [{SIZE} x i32], ptr addrspace(1) %data, i32 %i, i32 %id
  %fetched = load i32, ptr addrspace(1) %from
  {BARRIER}
  store i32 %fetched, ptr addrspace(3) %mine
  {BARRIER}
  %passed = load i32, ptr addrspace(3) %theirs
  %total = add i32 %sum, %passed
  {inside}
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %bound
  br i1 %again, label %loop, label %exit, !llvm.loop !0
exit:
  store i32 %total, ptr addrspace(1) %to
  ret void
}}
!0 = distinct !{{!0, !1}}
!1 = !{{!"llvm.loop.unroll.disable"}}"""


def invalidating(text, mcpu="gfx1100"):
    """For each barrier, whether it orders global memory."""
    assembly = wavesmith.compile(text, mcpu, verify=True).assembly
    return [bool(found) for found in re.findall(r"s_barrier(?:_wait.*)?\n(.*_inv)?", assembly)]


@pytest.mark.parametrize("mcpu", ["gfx1100", "gfx1201"])
def test_only_the_last_barrier_before_a_store_orders_it(mcpu):
    assert invalidating(kernel(), mcpu) == [False, True]
    data = np.arange(ROUNDS * SIZE, dtype=np.uint32).reshape(ROUNDS, SIZE) ** 2
    out = np.zeros(SIZE, np.uint32)
    code = wavesmith.compile(kernel(), mcpu)
    wavesmith.run(code, "k", [data, out, np.int32(ROUNDS)], (SIZE,), (SIZE,))
    assert out.tolist() == data.sum(axis=0)[::-1].tolist()


@pytest.mark.parametrize(
    "inside",
    [
        "store i32 %total, ptr addrspace(1) %to",
        "%flag = load atomic i32, ptr addrspace(1) %out monotonic, align 4",
        'fence syncscope("agent") release',
        '%old = atomicrmw add ptr addrspace(3) %mine, i32 0 syncscope("workgroup") release',
    ],
)
def test_so_does_the_first_after_a_write_or_other_synchronisation(inside):
    assert invalidating(kernel(inside=inside)) == [True, True]


@pytest.mark.parametrize("bound", ["add i32 %n, %id", "add i32 %n, %first"])
def test_waves_that_may_be_at_different_barriers_order_at_all(bound):
    assert invalidating(kernel(bound)) == [True, True]
