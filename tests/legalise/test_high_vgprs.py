"""gfx1250's VGPRs beyond v255, which an instruction names with the help of a mode."""

import re

import numpy as np
import pytest
from both_compilers import COMPILERS, LANES, kernel, ours, run

import wavesmith

MCPU = "gfx1250"
ROWS = np.arange(LANES * 32, dtype=np.uint32).reshape(LANES, 32) * 2654435761 >> 8
TYPE = "<16 x i32>"
CALLEE = """define i32 @next(i32 %x) noinline {
  %y = add i32 %x, 1
  ret i32 %y
}"""
# What happens while they are all live. Each leaves a number in %x.
BETWEEN = {
    "nothing": ("%x = add i32 %id, 1", ""),
    "a call": ("%x = call i32 @next(i32 %id)", CALLEE),
    "a loop": (
        """br label %loop
        loop:
          %n = phi i32 [0, %entry], [%x, %loop]
          %x = add i32 %n, 1
          store volatile i32 %x, ptr addrspace(1) %out
          %more = icmp ule i32 %x, %id
          br i1 %more, label %loop, label %done
        done:""",
        "",
    ),
    "a write of MODE": (
        "call void @llvm.amdgcn.s.setreg(i32 6145, i32 258048)\n%x = add i32 %id, 1",
        "",
    ),
}


def roomy(body, rest=""):
    """A group of one wave may have all 1,024."""
    return kernel(body, rest).replace(") {", ') "amdgpu-flat-work-group-size"="1,32" {', 1)


def crowded(count, between, rest=""):
    """`count` vectors of 16 are live at once, and are then folded into one, last first."""
    lines = [f"%v{n} = load volatile {TYPE}, ptr addrspace(1) %in" for n in range(count)]
    lines += [between, "store volatile i32 %x, ptr addrspace(1) %out"]
    lines += [f"%s{count} = load volatile {TYPE}, ptr addrspace(1) %out"]
    for n in reversed(range(count)):
        lines += [f"%t{n} = shl {TYPE} %s{n + 1}, splat (i32 1)"]
        lines += [f"%u{n} = xor {TYPE} %t{n}, %s{n + 1}", f"%s{n} = add {TYPE} %u{n}, %v{n}"]
    return roomy("\n".join([*lines, f"store {TYPE} %s0, ptr addrspace(1) %out"]), rest)


def folded(count):
    total = np.zeros((LANES, 16), np.uint32)
    total[:, 0] = np.arange(LANES) + 1
    for _ in range(count):
        total = (total << 1 ^ total) + ROWS[:, :16]
    return total


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("between", list(BETWEEN)[1:])
def test_values_stay_in_them(compiler, between):
    made = run(compiler, crowded(18, *BETWEEN[between]), MCPU, ROWS)
    assert (made[:, :16] == folded(18)).all()


def test_scratch_comes_after_all_of_them():
    code = ours(crowded(66, *BETWEEN["nothing"]), MCPU)
    assert int(re.search(r"next_free_vgpr (\d+)", code.assembly)[1]) > 1000
    assert "scratch_" in code.assembly
    assert (run(lambda *_: code, "", MCPU, ROWS)[:, :16] == folded(66)).all()
    assert wavesmith.assemble(code.assembly, MCPU).elf == code.elf


def test_inline_assembly_names_any_of_them():
    body = """%a = call i32 asm "v_add_nc_u32 $0, $1, $1", "={v300},{v1000}"(i32 %id)
      %b = call i32 asm "v_sub_nc_u32 v600, $1, $2\\0Av_not_b32 $0, v600",
        "=v,{v300},v,~{v600}"(i32 %a, i32 %id)
      store i32 %b, ptr addrspace(1) %out"""
    assert (run(ours, roomy(body), MCPU)[:, 0] == ~np.arange(LANES, dtype=np.uint32)).all()


def test_inline_assembly_may_not_set_the_mode():
    with pytest.raises(wavesmith.Error, match="s_set_vgpr_msb"):
        wavesmith.compile(kernel('call void asm sideeffect "s_set_vgpr_msb 1", ""()'), MCPU)


def test_a_scale_is_brought_to_a_low_register():
    scales = "i32 0, i32 0, i32 %a_scale, i32 0, i32 0, i32 %b_scale, i1 0, i1 0"
    body = f"""%a = load <16 x i32>, ptr addrspace(1) %in
      %small = and i32 %id, 3
      %exponent = add i32 %small, 126
      %bytes = mul i32 %exponent, 16843009
      %a_scale = PIN
      %b_scale = xor i32 %bytes, 16843009
      %d = call <8 x float> @llvm.amdgcn.wmma.scale.f32.16x16x128.f8f6f4(i32 0, <16 x i32> %a,
        i32 0, <16 x i32> %a, i16 0, <8 x float> zeroinitializer, {scales})
      store <8 x float> %d, ptr addrspace(1) %out"""
    rows = ROWS & 0x88888888 | 0x30303030
    high = body.replace("PIN", 'call i32 asm "v_mov_b32 $0, $1", "={v700},v"(i32 %bytes)')
    wanted = run(ours, kernel(body.replace("PIN", "add i32 %bytes, 0")), MCPU, rows)
    assert wanted.any() and "v700" in ours(roomy(high), MCPU).assembly
    assert (run(ours, roomy(high), MCPU, rows) == wanted).all()
