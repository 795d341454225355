"""A kernel's descriptor and metadata, field by field against llc's."""

# ruff: noqa: E501 (lines of IR)

import subprocess

import numpy as np
import pytest
from abi_support import TRIPLE, linked, ours, theirs

import wavesmith
from wavesmith.errors import Error

OPENCL = """
@table = internal addrspace(3) global [100 x i32] poison
define amdgpu_kernel void @k(ptr addrspace(1) noalias writeonly %out, ptr addrspace(4) noalias readonly %in,
    ptr addrspace(3) align 16 %tile, i8 %small, <3 x float> %three, ptr addrspace(4) byref({i16, double}) align 32 %pair,
    ptr %flat, i32 %sampler, ptr addrspace(4) %image) #0
    !kernel_arg_access_qual !1 !kernel_arg_type !2 !kernel_arg_base_type !2 !kernel_arg_type_qual !3
    !reqd_work_group_size !4 !work_group_size_hint !4 !vec_type_hint !5 {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %heap.at = getelementptr i8, ptr addrspace(4) %hidden, i64 96
  %heap = load i32, ptr addrspace(4) %heap.at
  %y = call i32 @llvm.amdgcn.workitem.id.y()
  %z = call i32 @llvm.amdgcn.workgroup.id.z()
  %slot = getelementptr i32, ptr addrspace(3) @table, i32 %y
  store volatile i32 %z, ptr addrspace(3) %slot
  store i32 %heap, ptr addrspace(1) %out
  ret void
}
attributes #0 = { "amdgpu-flat-work-group-size"="64,64" "uniform-work-group-size"="true"
  "denormal-fp-math-f32"="preserve-sign,preserve-sign" "amdgpu-max-num-workgroups"="4,5,6" }
!opencl.ocl.version = !{!0}
!0 = !{i32 2, i32 0}
!1 = !{!"none", !"none", !"none", !"none", !"none", !"none", !"none", !"none", !"read_only"}
!2 = !{!"int*", !"int*", !"int*", !"char", !"float3", !"pair", !"int*", !"sampler_t", !"image2d_t"}
!3 = !{!"restrict", !"restrict const", !"volatile", !"", !"", !"", !"", !"", !""}
!4 = !{i32 8, i32 8, i32 1}
!5 = !{<4 x i16> undef, i32 0}
"""
KERNELS = {
    "opencl": OPENCL,
    "empty": "define amdgpu_kernel void @k() { ret void }",
    "unnamed arguments": """define amdgpu_kernel void @k(ptr addrspace(1) %0, i1 %1, [3 x i16] %2)
        "denormal-fp-math"="preserve-sign,ieee" "amdgpu-ieee"="false" "amdgpu-dx10-clamp"="false" {
      store i1 %1, ptr addrspace(1) %0
      ret void
    }""",
    "packet": """define amdgpu_kernel void @k(ptr addrspace(1) %out) {
      %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
      %id = call i64 @llvm.amdgcn.dispatch.id()
      %z = call i32 @llvm.amdgcn.workitem.id.z()
      store volatile ptr addrspace(4) %packet, ptr addrspace(1) %out
      store volatile i64 %id, ptr addrspace(1) %out
      store volatile i32 %z, ptr addrspace(1) %out
      ret void
    }""",
    "external call": """declare void @f()
    define amdgpu_kernel void @k(i32 %n) { call void @f()  ret void }""",
    "preload": """define amdgpu_kernel void @k(ptr addrspace(1) inreg %out, i16 inreg %a, i16 inreg %b, i32 %c) {
      store i16 %b, ptr addrspace(1) %out
      ret void
    }""",
}
# These follow from the code, not from the interface.
COUNTS = {
    *(".sgpr_count", ".vgpr_count", ".agpr_count"),
    *("next_free_sgpr", "next_free_vgpr", "accum_offset", "inst_pref_size", "reserve_flat_scratch"),
}


def with_inferred_attributes(text, mcpu):
    """llc takes a kernel to need every input that no attribute denies."""
    command = ["opt-22", "-S", "-passes=amdgpu-attributor", f"-mcpu={mcpu}"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return done.stdout


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("mcpu", "version"),
    [("gfx704", 6), ("gfx900", 5), ("gfx90a", 6), ("gfx942", 5), ("gfx1100", 6), ("gfx1201", 6)],
)
@pytest.mark.parametrize("name", KERNELS)
def test_against_llc(name, mcpu, version):
    text = TRIPLE + KERNELS[name]
    callee = ours("define void @f() { ret void }", mcpu, code_object_version=version)
    flag = f"-amdhsa-code-object-version={version}"
    described = []
    for file in (
        ours(text, mcpu, code_object_version=version),
        theirs(with_inferred_attributes(text, mcpu), mcpu, flag),
    ):
        found = linked(file, callee).kernels["k"]
        fields = found.metadata | found.descriptor
        described.append({key: value for key, value in fields.items() if key not in COUNTS})
    assert described[0] == described[1]


@pytest.mark.parametrize(
    ("attribute", "fourth"), [("", "hostcall_buffer"), ('"amdgpu-no-hostcall-ptr"', "none")]
)
def test_version_4_has_its_own_hidden_arguments(attribute, fourth):
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out) {attribute} {{
      %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
      %offset = load i64, ptr addrspace(4) %hidden
      store i64 %offset, ptr addrspace(1) %out
      ret void
    }}"""
    code = wavesmith.compile(text, "gfx942", code_object_version=4)
    metadata = code.kernels["k"].metadata
    assert (code.version, metadata[".kernarg_segment_size"]) == (4, 8 + 56)
    assert metadata[".args"][4] == {".offset": 32, ".size": 8, ".value_kind": f"hidden_{fourth}"}
    out = np.zeros(1, np.int64)
    wavesmith.run(code, "k", [out], (1,), (1,), global_offset=(77,))
    assert out[0] == 77


def test_a_stale_attribute_does_not_switch_an_input_off():
    text = """define amdgpu_kernel void @k(ptr addrspace(1) %out) "amdgpu-no-workgroup-id-y" {
      %y = call i32 @llvm.amdgcn.workgroup.id.y()
      store i32 %y, ptr addrspace(1) %out
      ret void
    }"""
    descriptor = linked(ours(text, "gfx942")).kernels["k"].descriptor
    assert descriptor["system_sgpr_workgroup_id_y"] == 1
    assert descriptor["system_sgpr_workgroup_id_z"] == 0


def test_only_the_hidden_services_that_are_read_are_asked_for():
    arguments = linked(ours(OPENCL, "gfx942")).kernels["k"].metadata[".args"]
    kinds = [argument[".value_kind"] for argument in arguments]
    assert kinds[-3:] == ["hidden_grid_dims", "hidden_heap_v1", "hidden_dynamic_lds_size"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'define amdgpu_kernel void @k() "amdgpu-waves-per-eu"="many" { ret void }',
            "whole numbers",
        ),
        (
            '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 300}',
            "version 3",
        ),
        ('target triple = "amdgcn-amd-linux"', "linux"),
    ],
)
def test_bad_descriptions_are_refused(text, message):
    with pytest.raises(Error, match=message):
        ours(text, "gfx942")
