"""A load that nothing has written before must still come before the stores that follow it."""

import re

import numpy as np
import pytest

import wavesmith

TAKE_AND_CLEAR = """
define amdgpu_kernel void @test(ptr addrspace(1) %data, ptr addrspace(1) %table) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %data, i32 %id
  %taken = load i32, ptr addrspace(1) %own
  store i32 0, ptr addrspace(1) %own
  %first = getelementptr i32, ptr addrspace(1) %table, i32 %id
  %index = load i32, ptr addrspace(1) %first
  %second = getelementptr i32, ptr addrspace(1) %table, i32 %index
  %found = load i32, ptr addrspace(1) %second
  %sum = add i32 %found, %taken
  %out = getelementptr i32, ptr addrspace(1) %own, i32 4
  store i32 %sum, ptr addrspace(1) %out
  ret void
}
"""

SCALAR_TAKE_AND_CLEAR = """
define amdgpu_kernel void @test(ptr addrspace(1) %data) {
  %taken = load i32, ptr addrspace(1) %data
  store i32 0, ptr addrspace(1) %data
  %out = getelementptr i32, ptr addrspace(1) %data, i32 4
  store i32 %taken, ptr addrspace(1) %out
  ret void
}
"""


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_a_store_is_not_scheduled_above_a_load_of_its_place(mcpu):
    data = np.array([10, 20, 30, 40, 0, 0, 0, 0], np.int32)
    table = np.array([1, 2, 3, 0], np.int32)
    code = wavesmith.compile(TAKE_AND_CLEAR, mcpu=mcpu, verify=True)
    wavesmith.run(code, "test", [data, table], global_size=(4,), local_size=(4,))
    assert data.tolist() == [0, 0, 0, 0, 12, 23, 30, 41]


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_a_store_that_is_ready_waits_for_a_load_whose_address_is_late(mcpu):
    late = TAKE_AND_CLEAR.replace(
        "  %taken = load i32, ptr addrspace(1) %own\n",
        """
        %entry = getelementptr i32, ptr addrspace(1) %table, i32 %id
        %next = load i32, ptr addrspace(1) %entry
        %other = getelementptr i32, ptr addrspace(1) %data, i32 %next
        %taken = load i32, ptr addrspace(1) %other
        """,
    )
    data = np.array([10, 20, 30, 40, 0, 0, 0, 0], np.int32)
    table = np.array([1, 2, 3, 0], np.int32)
    code = wavesmith.compile(late, mcpu=mcpu, verify=True)
    wavesmith.run(code, "test", [data, table], global_size=(4,), local_size=(4,))
    assert data.tolist() == [0, 0, 0, 0, 22, 33, 40, 11]


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_a_store_waits_for_a_scalar_load_of_global_memory(mcpu):
    """They go through different caches, so nothing else keeps them in order."""
    text = wavesmith.compile(SCALAR_TAKE_AND_CLEAR, mcpu=mcpu).assembly
    events = re.findall(r"s_load|lgkmcnt\(0\)|global_store", text)
    assert events == ["s_load", "lgkmcnt(0)"] * 2 + ["global_store"] * 2


def test_a_kernel_inlined_into_another_sees_what_that_one_stored():
    ir = """
    define amdgpu_kernel void @inner(ptr addrspace(1) %from, ptr addrspace(1) %to) {
      %seen = load i32, ptr addrspace(1) %from
      store i32 %seen, ptr addrspace(1) %to
      ret void
    }
    define amdgpu_kernel void @outer(ptr addrspace(1) %data, i32 %at) {
      %place = getelementptr i32, ptr addrspace(1) %data, i32 %at
      store i32 7, ptr addrspace(1) %place
      %to = getelementptr i32, ptr addrspace(1) %data, i32 1
      call amdgpu_kernel void @inner(ptr addrspace(1) %data, ptr addrspace(1) %to)
      ret void
    }
    """
    code = wavesmith.compile(ir, mcpu="gfx942")
    assert "global_load_dword" in code.assembly.partition("\nouter:")[2]


def test_a_variable_that_held_a_global_pointer_can_hold_one_to_lds():
    ir = """
    @shared = addrspace(3) global i32 poison
    define amdgpu_kernel void @test(ptr addrspace(1) %data) {
      %variable = alloca ptr, addrspace(5)
      store ptr addrspace(1) %data, ptr addrspace(5) %variable
      %first = load ptr, ptr addrspace(5) %variable
      store ptr addrspacecast (ptr addrspace(3) @shared to ptr), ptr addrspace(5) %variable
      %second = load ptr, ptr addrspace(5) %variable
      store i32 7, ptr %second
      %seen = load i32, ptr addrspace(3) @shared
      store i32 %seen, ptr %first
      ret void
    }
    """
    data = np.zeros(1, np.int32)
    code = wavesmith.compile(ir, mcpu="gfx942")
    wavesmith.run(code, "test", [data], global_size=(1,), local_size=(1,))
    assert data[0] == 7
