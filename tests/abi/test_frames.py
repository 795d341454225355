"""Spills, preloaded arguments and globals, on the emulator."""

# ruff: noqa: E501 (lines of IR)

import numpy as np
import pytest
from abi_support import LANES, assembly, kernel, linked, ours, run_lanes


def crowded(count, padding):
    """Keeps `count` vectors and as many scalars alive at once, beyond an array of `padding` dwords."""
    made = [
        f'%v{n} = call i32 asm sideeffect "v_xor_b32 $0, {n}, $1", "=v,v"(i32 %x)\n'
        f'%s{n} = call i32 asm sideeffect "s_mov_b32 $0, {n}", "=s"()'
        for n in range(count)
    ]
    used = [
        f'%t{n + 1} = call i32 asm sideeffect "v_mad_u32_u24 $0, $1, $2, $3", "=v,v,s,v"'
        f"(i32 %v{n}, i32 %s{n}, i32 %t{n})"
        for n in range(count)
    ]
    return "\n".join(
        [
            f"%array = alloca [{padding} x i32], addrspace(5)",
            "store volatile i32 %x, ptr addrspace(5) %array",
            *made,
            "%t0 = load volatile i32, ptr addrspace(5) %array",
            *used,
            f"%r = add i32 %t{count}, 0",
        ]
    )


@pytest.mark.parametrize("mcpu", ["gfx600", "gfx900", "gfx908", "gfx942", "gfx1100"])
@pytest.mark.parametrize("padding", [1, 1100])
@pytest.mark.parametrize("in_function", [False, True])
def test_spills_near_and_far(mcpu, padding, in_function):
    count = 120
    text = kernel(crowded(count, padding))
    if in_function:
        text = f"define i32 @f(i32 %x) noinline {{\n{crowded(count, padding)}\nret i32 %r }}"
        text += kernel("%r = call i32 @f(i32 %x)")
    code = linked(ours(text, mcpu, max_vgprs=48))
    assert code.kernels["k"].metadata[".private_segment_fixed_size"] > 4 * padding + 64
    assert run_lanes(code) == [x + sum((x ^ n) * n for n in range(count)) for x in range(LANES)]


PRELOADED = kernel(
    """%wide = zext i16 %b to i32
    %high = lshr i64 %c, 32
    %top = trunc i64 %high to i32
    %last = extractelement <8 x i32> %d, i32 7
    %id = call i64 @llvm.amdgcn.dispatch.id()
    call void asm sideeffect "", "s"(i64 %id)
    %first = add i32 %wide, %top
    %second = add i32 %last, %e
    %both = add i32 %first, %second
    %r = add i32 %both, %x""",
    ", i8 inreg %a, i16 inreg %b, i64 inreg %c, <8 x i32> inreg %d, i32 %e",
).replace("%out,", "inreg %out,", 1)


@pytest.mark.parametrize(("mcpu", "dwords"), [("gfx90a", 6), ("gfx942", 6), ("gfx1100", 0)])
def test_preloaded_arguments(mcpu, dwords):
    code = linked(ours(PRELOADED, mcpu))
    assert code.kernels["k"].descriptor.get("user_sgpr_kernarg_preload_length", 0) == dwords
    vector = np.arange(8, dtype=np.int32).tobytes()
    out = run_lanes(code, np.int8(1), np.int16(20), np.int64(300 << 32), vector, np.int32(4000))
    assert out == [4327 + x for x in range(LANES)]


def test_old_firmware_loads_the_arguments_itself():
    start = assembly(PRELOADED, "gfx942").partition("\nk:\n")[2].split("\n\t")[:5]
    assert [line.split()[0] for line in start] == [
        *("s_load_dwordx4", "s_load_dwordx2", "s_waitcnt", "s_branch", ".p2align"),
    ]


def test_arguments_that_other_inputs_crowd_out_are_loaded():
    parameters = "".join(f", i32 inreg %a{n}" for n in range(12))
    body = """%id = call i64 @llvm.amdgcn.dispatch.id()
    call void asm sideeffect "", "s"(i64 %id)
    %r = sub i32 %a11, %a9"""
    code = linked(ours(kernel(body, parameters).replace("%out,", "inreg %out,", 1), "gfx942"))
    assert code.kernels["k"].descriptor["user_sgpr_kernarg_preload_length"] == 12
    assert run_lanes(code, *[np.int32(n * n) for n in range(12)]) == [40] * LANES


@pytest.mark.parametrize("mcpu", ["gfx704", "gfx942", "gfx1201", "gfx1250"])
def test_globals_directly_and_through_the_offset_table(mcpu):
    text = """
    @near = internal addrspace(4) constant [3 x i32] [i32 1, i32 20, i32 3]
    @open = addrspace(1) global [2 x i32] [i32 5, i32 300]
    @pointer = addrspace(1) global ptr addrspace(1) getelementptr (i32, ptr addrspace(1) @open, i32 1)
    """ + kernel("""%a = load volatile i32, ptr addrspace(4) getelementptr (i32, ptr addrspace(4) @near, i32 1)
    %p = load ptr addrspace(1), ptr addrspace(1) @pointer
    %b = load i32, ptr addrspace(1) %p
    %c = load i32, ptr addrspace(1) getelementptr (i32, ptr addrspace(1) @open, i32 1)
    %ab = add i32 %a, %b
    %r = add i32 %ab, %c""")
    assert run_lanes(linked(ours(text, mcpu))) == [620] * LANES


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_a_callee_that_saves_sgprs_in_lanes_spares_the_lanes_that_did_not_call(mcpu):
    callee = """
    define void @f() noinline {
      call void asm sideeffect "", "~{s36},~{s37},~{s38},~{s39}"()
      ret void
    }"""
    body = """
      %given = call <8 x i32> asm sideeffect "", "=v"()
      %old = call i32 @llvm.vector.reduce.add.v8i32(<8 x i32> %given)
      %calls = icmp ugt i32 %x, 15
      br i1 %calls, label %call, label %end
    call:
      call void @f()
      br label %end
    end:
      %kept = phi <8 x i32> [%given, %entry], [zeroinitializer, %call]
      %new = call i32 @llvm.vector.reduce.add.v8i32(<8 x i32> %kept)
      %same = icmp eq i32 %old, %new
      %r = zext i1 %same to i32"""
    assert run_lanes(linked(ours(callee + kernel(body), mcpu)))[:16] == [1] * 16
