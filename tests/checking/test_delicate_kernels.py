"""Kernels in which one careless step of a pass changes the result, held against the interpreter.

Each body has `%id`, the work-item's own 64 bytes of global memory at `%own`, and two of its random
dwords in `%x` and `%y`. It leaves an `i32` in `%r`. `ptr1` and the like name address spaces.
"""

import re

import numpy as np
import pytest

import wavesmith

ITEMS = 128
FRAME = """
define amdgpu_kernel void @k(ptr1 noalias %out, ptr1 %data, i32 %n) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr [16 x i32], ptr1 %data, i32 %id
  %from = getelementptr [2 x i32], ptr1 %out, i32 %id
  %both = load <2 x i32>, ptr1 %from
  %x = extractelement <2 x i32> %both, i32 0
  %y = extractelement <2 x i32> %both, i32 1
  ; A variable makes this unoptimised input, which is given every pass.
  %variable = alloca i32, addrspace(5)
  store i32 %id, ptr5 %variable
  {body}
  store i32 %r, ptr1 %from
  ret void
}}
"""
KERNELS = {
    "a constant shifted in its sign": """
        %c = ashr i32 -256, 4
        %r = add i32 %c, %x""",
    "a store that overlaps an earlier one from below": """
        %second = getelementptr i32, ptr1 %own, i32 1
        store i32 %x, ptr1 %second
        %wide = sext i32 %y to i64
        store i64 %wide, ptr1 %own
        %r = load i32, ptr1 %second""",
    "a sum carries into a bit that neither operand has": """
        %a = and i32 %x, 255
        %b = and i32 %y, 255
        %sum = add i32 %a, %b
        %r = lshr i32 %sum, 8""",
    "a store of nothing": """
        store [0 x i32] zeroinitializer, ptr1 %own
        %r = load i32, ptr1 %own""",
    "either of two tests": """
        %first = icmp slt i32 %x, 0
        br i1 %first, label %then, label %next
      next:
        %second = icmp slt i32 %y, 0
        br i1 %second, label %then, label %end
      then:
        store i32 %x, ptr1 %own
        br label %end
      end:
        %r = phi i32 [1, %then], [2, %next]""",
    "neighbouring cases of a switch": """
        %key = and i32 %x, 7
        switch i32 %key, label %end [i32 2, label %in i32 3, label %in i32 4, label %in]
      in:
        store i32 %y, ptr1 %own
        br label %end
      end:
        %r = phi i32 [1, %in], [2, %entry]""",
    "a negation taken from a widened half": """
        %h = uitofp i32 %id to half
        %wide = fpext half %h to float
        %f = sitofp i32 %y to float
        %minus = fneg float %f
        %difference = fsub float %wide, %minus
        %r = bitcast float %difference to i32""",
    "the old value of a lane write is still wanted": """
        %written = call i32 @llvm.amdgcn.writelane(i32 %n, i32 5, i32 %x)
        %r = sub i32 %written, %x""",
    "a masked store between two loads": """
        %before = load i32, ptr1 %own
        %places = getelementptr i32, ptr1 %own, <2 x i32> <i32 0, i32 3>
        call void @llvm.masked.scatter(<2 x i32> %both, <2 x ptr1> %places, <2 x i1> splat (i1 1))
        %after = load i32, ptr1 %own
        %r = sub i32 %after, %before""",
    "a buffer store between two loads": """
        %before = load i32, ptr1 %own
        %buffer = call ptr8 @llvm.amdgcn.make.buffer.rsrc(ptr1 %own, i16 0, i64 64, i32 822243328)
        call void @llvm.amdgcn.raw.ptr.buffer.store(i32 %x, ptr8 %buffer, i32 4, i32 0, i32 0)
        %second = getelementptr i32, ptr1 %own, i32 1
        %after = load i32, ptr1 %second
        %r = sub i32 %after, %before""",
    "adding plus zero to minus zero": """
        %bits = and i32 %x, -2147483648
        %zero = bitcast i32 %bits to float
        %sum = fadd float %zero, 0.0
        %r = bitcast float %sum to i32""",
    "the magnitude of a negation": """
        %f = sitofp i32 %x to float
        %negated = fneg float %f
        %size = call float @llvm.fabs.f32(float %negated)
        %minus = fneg float %size
        %product = fmul float %minus, 3.0
        %r = bitcast float %product to i32""",
    "one flat address that is each lane's own": """
        %array = alloca [64 x i32], addrspace(5)
        %private = addrspacecast ptr5 %array to ptr
        %global = addrspacecast ptr1 %data to ptr
        %few = icmp ult i32 %n, 100
        %place = select i1 %few, ptr %private, ptr %global
        store volatile i32 %x, ptr %place
        %seen = load volatile i32, ptr %place
        %negative = icmp slt i32 %seen, 0
        br i1 %negative, label %then, label %end
      then:
        store i32 %y, ptr1 %own
        br label %end
      end:
        %r = phi i32 [1, %then], [2, %entry]""",
    "an index beyond a vector harms nothing else": """
        %vector = load <16 x i32>, ptr1 %own
        %index = add i32 %n, 14
        %changed = insertelement <16 x i32> %vector, i32 7, i32 %index
        %frozen = freeze <16 x i32> %changed
        store <16 x i32> %frozen, ptr1 %own
        %r = add i32 %x, %y""",
    "frozen poison is one value": """
        %odd = trunc i32 %x to i1
        %maybe = select i1 %odd, i32 %y, i32 poison
        %frozen = freeze i32 %maybe
        %r = select i1 %odd, i32 %frozen, i32 0""",
}


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name, mcpu):
    assert_agrees(KERNELS[name], mcpu)


@pytest.mark.parametrize(
    "mcpu", ["gfx704", "gfx803", "gfx900", "gfx1010", "gfx1030", "gfx1201", "gfx1250"]
)
def test_flat_accesses_at_an_offset(mcpu):
    """GFX10.1 ignores the offset in global memory. The array is large so that scratch is too."""
    body = """
        %array = alloca [1024 x i32], align 32, addrspace(5)
        %private = addrspacecast ptr5 %array to ptr
        %global = addrspacecast ptr1 %own to ptr
        %odd = trunc i32 %x to i1
        %either = select i1 %odd, ptr %private, ptr %global
        %wide = insertelement <8 x i32> splat (i32 5), i32 %y, i32 6
        store <8 x i32> %wide, ptr %either, align 4
        %at = getelementptr inbounds i8, ptr %either, i32 24
        %r = load volatile i32, ptr %at"""
    assert_agrees(body, mcpu)


def assert_agrees(body, mcpu):
    ir = re.sub(r"\bptr(\d)", r"ptr addrspace(\1)", FRAME.format(body=body))
    random = np.random.default_rng(0)
    out, data = (random.integers(2**32, size=n * ITEMS, dtype=np.uint32) for n in (2, 16))
    inputs = wavesmith.Inputs([out, data, np.int32(3)], (ITEMS,), (ITEMS,))
    checked = wavesmith.check(ir, mcpu, inputs=inputs, verify=True)
    assert checked, checked
    assert checked.kernels["k"].tally.exact >= 4 * ITEMS
