"""Unaligned accesses of whole words, and atomics that need no loop."""

import re

import numpy as np
import pytest

import wavesmith

COARSE = "!amdgpu.no.fine.grained.memory !{}"
MAY_FLUSH = "!amdgpu.ignore.denormal.mode !{}"
COPY = """define void @f(ptr addrspace({0}) %to, ptr addrspace({0}) %from) {{
  call void @llvm.memcpy(ptr addrspace({0}) %to, ptr addrspace({0}) %from, i32 64, i1 0)
  ret void
}}"""


@pytest.mark.parametrize(
    ("mcpu", "mattr", "space", "count"),
    [
        ("gfx942", "", 0, 8),
        ("gfx1100", "", 5, 8),
        ("gfx900", "", 5, 32),
        ("gfx803", "", 0, 128),
        ("gfx942", "-unaligned-access-mode", 0, 128),
        ("gfx942", "-unaligned-access-mode", 5, 128),
        ("gfx942", "-unaligned-scratch-access", 0, 128),
        ("gfx942", "-unaligned-scratch-access", 5, 128),
    ],
)
def test_an_unaligned_copy_is_as_wide_as_the_processor_allows(mcpu, mattr, space, count):
    assembly = wavesmith.compile(COPY.format(space), mcpu, mattr=mattr).assembly
    accesses = re.findall(r"(?:flat|scratch|buffer)_(?:load|store)(.*)", assembly)
    assert len([each for each in accesses if "s32" not in each]) == count  # those save registers


@pytest.mark.parametrize(
    "mcpu", ["gfx900", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
)
def test_unaligned_words_reach_every_memory(mcpu):
    ir = """@shared = internal addrspace(3) global [4096 x i8] poison, align 16
    define amdgpu_kernel void @k(ptr addrspace(1) %out) {
      %private = alloca [256 x i8], align 16, addrspace(5)
      %item = call i32 @llvm.amdgcn.workitem.id.x()
      %start = mul i32 %item, 61
      %skew = urem i32 %item, 7
      %own = getelementptr i8, ptr addrspace(1) %out, i32 %start
      %l = getelementptr i8, ptr addrspace(3) @shared, i32 %start
      %p = getelementptr i8, ptr addrspace(5) %private, i32 %skew
      %flat.l = addrspacecast ptr addrspace(3) %l to ptr
      %flat.p = addrspacecast ptr addrspace(5) %p to ptr
      %odd = trunc i32 %item to i1
      %either = select i1 %odd, ptr %flat.l, ptr %flat.p
      call void @llvm.memcpy(ptr align 1 %either, ptr addrspace(1) align 1 %own, i32 30, i1 0)
      %further = getelementptr i8, ptr addrspace(5) %p, i32 33
      call void @llvm.memcpy(ptr addrspace(5) align 1 %further, ptr align 1 %either, i32 30, i1 1)
      %end = getelementptr i8, ptr addrspace(1) %own, i32 31
      call void @llvm.memcpy(ptr addrspace(1) %end, ptr addrspace(5) align 1 %further, i32 30, i1 1)
      ret void
    }"""
    data = np.random.default_rng(0).integers(256, size=4096, dtype=np.uint8)
    assert wavesmith.check(ir, mcpu, inputs=wavesmith.Inputs([data], (64,), (64,)))


@pytest.mark.parametrize(
    ("operation", "type", "rest", "instructions"),
    [
        ("or", "i32", "0 acquire", []),
        ("and", "i64", "-1 monotonic", []),
        ("xor", "i16", "0 monotonic", []),
        ("or", "i32", "0 acq_rel", ["add_u32"]),
        ("or", "i16", "0 acq_rel", ["cmpswap_b32"]),
        ("or", "i32", "1 monotonic", ["cmpswap_b32"]),
        ("and", "i32", "0 monotonic", ["cmpswap_b32"]),
        ("volatile or", "i32", "0 monotonic", ["cmpswap_b32"]),
        ("fadd", "float", "1.0 monotonic", ["cmpswap_b32"]),
        ("fadd", "float", f"1.0 monotonic, {COARSE}", ["cmpswap_b32"]),  # it may flush denormals
        ("fadd", "float", f"1.0 monotonic, {COARSE}, {MAY_FLUSH}", ["add_f32"]),
    ],
)
def test_atomics_on_gfx11(operation, type, rest, instructions):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {{
      %item = call i32 @llvm.amdgcn.workitem.id.x()
      %from = getelementptr i64, ptr addrspace(1) %in, i32 %item
      %to = getelementptr i64, ptr addrspace(1) %out, i32 %item
      %old = atomicrmw {operation} ptr addrspace(1) %from, {type} {rest}
      store {type} %old, ptr addrspace(1) %to
      ret void
    }}"""
    code = wavesmith.compile(ir, "gfx1100")
    assert re.findall(r"global_atomic_(\w+)", code.assembly) == instructions
    assert wavesmith.check(ir, code=code, quick=True)
