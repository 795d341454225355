"""Intrinsics that front ends seldom emit, and fat pointers' atomics, on the emulator."""

import numpy as np
import pytest
from lowering_support import evaluate

import wavesmith

pytestmark = pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])


def run(mcpu, body, data, lanes=4):
    """%p is `data`, and %id the work-item's number."""
    ir = f"""define amdgpu_kernel void @test(ptr addrspace(1) %p) {{
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      {body}
      ret void
    }}"""
    code = wavesmith.compile(ir.replace("GLOBAL", "ptr addrspace(1)"), mcpu=mcpu, verify=True)
    wavesmith.run(code, "test", [data], global_size=(lanes,), local_size=(lanes,), step_limit=9999)
    return data.tolist()


@pytest.mark.parametrize("place", ["GLOBAL align 4 %q", "GLOBAL %q, i32 4"])
def test_masked_accesses_leave_the_other_elements_alone(mcpu, place):
    body = f"""%q = getelementptr <2 x i32>, GLOBAL %p, i32 %id
      %bits = trunc i32 %id to i2
      %m = bitcast i2 %bits to <2 x i1>
      %v = call <2 x i32> @llvm.masked.load({place}, <2 x i1> %m, <2 x i32> <i32 50, i32 60>)
      %w = shufflevector <2 x i32> %v, <2 x i32> poison, <2 x i32> <i32 1, i32 0>
      call void @llvm.masked.store(<2 x i32> %w, {place}, <2 x i1> %m)"""
    assert run(mcpu, body, np.arange(8, dtype=np.int32)) == [0, 1, 60, 3, 4, 50, 7, 6]


def test_gathers_and_scatters_never_touch_a_masked_address(mcpu):
    body = """%from = getelementptr i16, GLOBAL %p, <3 x i32> <i32 2, i32 99999, i32 0>
      %to = getelementptr i16, GLOBAL %p, <3 x i32> <i32 0, i32 1, i32 99999>
      %v = call <3 x i16> @llvm.masked.gather(<3 x GLOBAL> align 2 %from,
        <3 x i1> <i1 1, i1 0, i1 1>, <3 x i16> splat (i16 9))
      call void @llvm.masked.scatter(<3 x i16> %v, <3 x GLOBAL> align 2 %to,
        <3 x i1> <i1 1, i1 1, i1 0>)"""
    assert run(mcpu, body, np.array([1, 2, 3], np.int16), 1) == [3, 9, 3]


def test_atomics_through_a_fat_pointer(mcpu):
    body = """%a = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc(GLOBAL %p, i16 0, i64 24,
        i32 822243328)
      %b = getelementptr i32, ptr addrspace(7) %a, i32 1
      %c = getelementptr i32, ptr addrspace(7) %a, i32 2
      %d = getelementptr i8, ptr addrspace(7) %a, i32 13
      %f = getelementptr i32, ptr addrspace(7) %a, i32 5
      atomicrmw add ptr addrspace(7) %a, i32 %id seq_cst
      atomicrmw umax ptr addrspace(7) %b, i32 %id monotonic
      %pair = cmpxchg ptr addrspace(7) %c, i32 1, i32 7 monotonic monotonic
      %won = extractvalue {i32, i1} %pair, 1
      %count = zext i1 %won to i8
      atomicrmw add ptr addrspace(7) %d, i8 %count monotonic
      %seen = load atomic i32, ptr addrspace(7) %a acquire, align 4
      store volatile i32 %seen, ptr addrspace(7) %f"""
    assert run(mcpu, body, np.ones(6, np.int32)) == [7, 3, 7, 257, 1, 7]


@pytest.mark.parametrize(("first", "stored"), [(9, [5, 5, 5, 5]), (0, [3, 3, 3, 3])])
def test_endpgm_ends_the_wave_only_if_a_lane_gets_there(mcpu, first, stored):
    body = f"""%q = getelementptr i32, GLOBAL %p, i32 %id
      store i32 3, GLOBAL %q
      %leaves = icmp sge i32 %id, {first}
      br i1 %leaves, label %end, label %rest
    end:
      call void @llvm.amdgcn.endpgm()
      unreachable
    rest:
      store i32 5, GLOBAL %q"""
    assert run(mcpu, body, np.zeros(4, np.int32)) == stored


def test_sincos(mcpu):
    call = "$r = call {float, float} @llvm.sincos.f32(float %a); extractvalue {float, float} $r, "
    numbers = np.array([0, 0.5, -2, 3], np.float32)
    rows = [[int(bits)] for bits in numbers.view(np.uint32)]
    found = evaluate(mcpu, ["float"], [("float", call + "0"), ("float", call + "1")], rows)
    wanted = [np.sin(numbers), np.cos(numbers)]
    assert np.allclose(np.array(found, np.uint32).view(np.float32), wanted, atol=1e-6)


def test_directed_rounding(mcpu):
    numbers = np.array([1, 1.0001, -1.0001, 1.0009, 1e9, -1e9, 1e-20, -1e-20], np.float32)
    wanted = {
        "upward": [0x3C00, 0x3C01, 0xBC00, 0x3C01, 0x7C00, 0xFBFF, 1, 0x8000],
        "downward": [0x3C00, 0x3C00, 0xBC01, 0x3C00, 0x7BFF, 0xFC00, 0, 0x8001],
        "towardzero": [0x3C00, 0x3C00, 0xBC00, 0x3C00, 0x7BFF, 0xFBFF, 0, 0x8000],
        "tonearest": [0x3C00, 0x3C00, 0xBC00, 0x3C01, 0x7C00, 0xFC00, 0, 0x8000],
    }
    calls = [
        ("half", f'call half @llvm.fptrunc.round(float %a, metadata !"round.{way}")')
        for way in wanted
    ]
    rows = [[int(bits)] for bits in numbers.view(np.uint32)]
    assert evaluate(mcpu, ["float"], calls, rows) == list(wanted.values())


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize(("type", "bits"), [("half", 16), ("float", 32), ("double", 64)])
def test_nothing_fuses_across_an_arithmetic_fence(mcpu, type, bits, uniform):
    """The square of 1 + e rounds to 1 + 2e, so only a fused difference leaves anything."""
    one = int(np.ones((), f"f{bits // 8}").view(f"u{bits // 8}"))
    product = f"$p = fmul contract {type} %a, %a"
    fence = f"$q = call {type} @llvm.arithmetic.fence({type} $p)"
    fenced = (type, f"{product}; {fence}; fsub contract {type} $q, %b")
    fused = (type, f"{product}; fsub contract {type} $p, %b")
    rows = [[one + 1, one + 2]]
    found = evaluate(mcpu, [type] * 2, [fenced, fused], rows, uniform)
    assert found[0] == [0]
    assert found[1] != [0]


def test_the_widest_double_saturates_1024_signed_bits(mcpu):
    text = "$w = call i1024 @llvm.fptosi.sat(double %a); trunc i1024 $w to i32"
    rows = [[0x7FE0000000000000], [0x7FD0000000000000]]
    assert evaluate(mcpu, ["double"], [("i32", text)], rows) == [[0xFFFFFFFF, 0]]
