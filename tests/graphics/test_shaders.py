"""Shaders on given inputs: helper lanes, kill and demote, interpolation, stacks and calls."""

import numpy as np
import pytest

import wavesmith
from wavesmith import Image, Sampler
from wavesmith.checking.lint.findings import lint
from wavesmith.cli import mc

PROCESSORS = ["gfx803", "gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1150", "gfx1201"]
EXPORT = """call void @llvm.amdgcn.exp.f32(i32 0, i32 1,
    float %r, float 0.0, float 0.0, float 0.0, i1 1, i1 1)"""
# Each level of the image holds its own number, so a sample tells the derivative that it found.
# From one row of a quad to the next, the coordinate grows by eight texels, which is level 3.
PYRAMID = [np.full(16 >> level, level, np.float32) for level in range(5)]
SAMPLE = (
    "@llvm.amdgcn.image.sample.1d(i32 1, float %u, <8 x i32> %i, <4 x i32> %s, i1 0, i32 0, i32 0)"
)
DERIVED = f"""
define amdgpu_ps void @main(<8 x i32> inreg %i, <4 x i32> inreg %s, ptr addrspace(1) inreg %out,
    <2 x float> %ij) {{
  %x = extractelement <2 x float> %ij, i32 0
  %lane = fptoui float %x to i32
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %lane
  %stays = icmp ne i32 %lane, 4
  BEFORE
  store i32 1, ptr addrspace(1) %to
  %u = fmul float %x, 0.25
  %r = call float {SAMPLE}
  {EXPORT}
  ret void
}}"""


def compiled(ir, mcpu, system="amdpal", mattr=""):
    code = wavesmith.compile(ir, mcpu, triple=f"amdgcn-amd-{system}", mattr=mattr, verify=True)
    assert lint(code.file, code.shaders["main"].target).findings == []
    return code


def lane_numbers(code):
    return np.arange(code.shaders["main"].target.wave_size, dtype=np.float32)


def run_derived(mcpu, before, lanes):
    code, out = compiled(DERIVED.replace("BEFORE", before), mcpu), np.zeros(64, np.int32)
    sgprs = [Image(PYRAMID[0], "1d", mipmaps=PYRAMID[1:]), Sampler(True), out]
    report = wavesmith.run_shader(code, "main", sgprs, [lane_numbers(code), 0], lanes=lanes)
    return report, np.flatnonzero(out).tolist()


@pytest.mark.parametrize("mcpu", PROCESSORS)
def test_helpers_give_derivatives_and_leave_no_trace(mcpu):
    report, stored = run_derived(mcpu, "", 0b1000_0001)
    (export,) = report.exports
    assert stored == np.flatnonzero(export.lanes).tolist() == [0, 7]
    assert export.channels[0].view(np.float32)[[0, 7]].tolist() == [3, 3]


@pytest.mark.parametrize("mcpu", PROCESSORS)
def test_a_demoted_lane_still_helps(mcpu):
    report, stored = run_derived(mcpu, "call void @llvm.amdgcn.wqm.demote(i1 %stays)", 0b11_0000)
    (export,) = report.exports
    assert stored == np.flatnonzero(export.lanes).tolist() == [5]
    assert export.channels[0].view(np.float32)[5] == 3


@pytest.mark.parametrize("name", ["kill", "wqm.demote"])
@pytest.mark.parametrize("mcpu", PROCESSORS)
def test_a_wave_with_no_lane_left_still_says_that_it_is_done(mcpu, name):
    report, stored = run_derived(mcpu, f"call void @llvm.amdgcn.{name}(i1 %stays)", 0b1_0000)
    assert stored == []
    assert [(each.done, each.lanes.any()) for each in report.exports] == [(True, False)]


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1100"])
def test_a_kill_in_a_loop_lasts(mcpu):
    code = compiled(
        f"""define amdgpu_ps void @main(float %x) {{
        entry: br label %loop
        loop:
          %n = phi float [0.0, %entry], [%r, %loop]
          %r = fadd float %n, 2.0
          %stays = fcmp one float %r, %x
          call void @llvm.amdgcn.kill(i1 %stays)
          %more = fcmp olt float %r, %x
          br i1 %more, label %loop, label %end
        end: {EXPORT}
          ret void }}""",
        mcpu,
    )
    (export,) = wavesmith.run_shader(code, "main", [], [lane_numbers(code)], lanes=0xFE).exports
    assert np.flatnonzero(export.lanes).tolist() == [1, 3, 5, 7]
    assert export.channels[0].view(np.float32)[export.lanes].tolist() == [2, 4, 6, 8]


OLD = """%t = call float @llvm.amdgcn.interp.p1(float %i, i32 1, i32 0, i32 %m)
  %r = call float @llvm.amdgcn.interp.p2(float %t, float %j, i32 1, i32 0, i32 %m)"""
NEW = """%p = call float @llvm.amdgcn.lds.param.load(i32 1, i32 0, i32 %m)
  %t = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %i, float %p)
  %r = call float @llvm.amdgcn.interp.inreg.p2(float %p, float %j, float %t)"""


@pytest.mark.parametrize("mcpu", [*PROCESSORS, "gfx810"])
def test_interpolation(mcpu):
    steps = NEW if mcpu[:5] in ("gfx11", "gfx12") else OLD
    code = compiled(
        f"""define amdgpu_ps float @main(i32 inreg %m, <2 x float> %ij) {{
          %i = extractelement <2 x float> %ij, i32 0
          %j = extractelement <2 x float> %ij, i32 1
          {steps}
          ret float %r }}""",
        mcpu,
    )
    lds = np.full(12, 2, np.float32)  # the value at a corner, and both slopes
    report = wavesmith.run_shader(code, "main", [0], [lane_numbers(code), 0.5], lanes=0x42, lds=lds)
    assert report.runs_on and np.flatnonzero(report.lanes).tolist() == [1, 6]
    assert report.vgprs[0].view(np.float32)[report.lanes].tolist() == [5, 15]


@pytest.mark.parametrize("system", ["amdpal", "mesa3d"])
@pytest.mark.parametrize("stage", ["vs", "gs", "cs"])
@pytest.mark.parametrize("mcpu", ["gfx803", "gfx900", "gfx1030", "gfx1100"])
def test_a_stack_and_a_call(mcpu, stage, system):
    code = compiled(
        f"""define amdgpu_gfx float @twice(ptr addrspace(5) %p, i32 inreg %n) noinline {{
          %at = getelementptr float, ptr addrspace(5) %p, i32 %n
          %v = load float, ptr addrspace(5) %at
          %r = fadd float %v, %v
          ret float %r }}
        define amdgpu_{stage} float @main(<9 x i32> inreg %system, i32 inreg %n, float %x) {{
          %slots = alloca [4 x float], addrspace(5)
          %at = getelementptr float, ptr addrspace(5) %slots, i32 3
          store float %x, ptr addrspace(5) %at
          %r = call amdgpu_gfx float @twice(ptr addrspace(5) %slots, i32 inreg %n)
          ret float %r }}""",
        mcpu,
        system,
    )
    report = wavesmith.run_shader(code, "main", [bytes(36), 3], [lane_numbers(code)])
    assert code.shaders["main"].scratch_bytes >= 16
    assert (report.vgprs[0].view(np.float32) == 2 * lane_numbers(code)).all()


def test_only_the_pixel_inputs_that_are_used_get_registers():
    ir = "define amdgpu_ps float @main(<2 x float> %a, <2 x float> %b, <2 x float> %c) {"
    code = compiled(ir + "%r = extractelement <2 x float> %c, i32 1\nret float %r }", "gfx1100")
    assert code.shaders["main"].inputs_enabled == 0b100
    assert wavesmith.run_shader(code, "main", [], [3, 4]).vgprs[0, 0] == 4


@pytest.mark.parametrize("system", ["amdpal", "mesa3d"])
@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1201"])
def test_the_assembly_gives_the_same_object(mcpu, system, tmp_path):
    code = compiled(DERIVED.replace("BEFORE", ""), mcpu, system)
    (tmp_path / "a.s").write_text(code.assembly)
    flags = [f"-triple=amdgcn-amd-{system}", f"-mcpu={mcpu}", "-filetype=obj"]
    assert mc.run([*flags, str(tmp_path / "a.s"), "-o", str(tmp_path / "a.o")]) == 0
    again = wavesmith.load((tmp_path / "a.o").read_bytes())
    assert again.metadata == code.metadata and again.shaders == code.shaders
    assert again.file.sections[0].data == code.file.sections[0].data != b""


def test_a_message_that_frees_the_registers_follows_a_nop():
    ir = (
        "define amdgpu_gs void @main() { call void @llvm.amdgcn.s.sendmsg(i32 3, i32 0)\nret void }"
    )
    assert "s_nop 0\n\ts_sendmsg" in compiled(ir, "gfx1100").assembly


def test_hsa_has_no_shaders():
    with pytest.raises(wavesmith.Error, match="amdgpu_vs shader, which HSA cannot run"):
        wavesmith.compile("define amdgpu_vs void @main() { ret void }", "gfx1100")


def test_lds_that_mesa_would_place_is_refused():
    ir = """@ring = external addrspace(3) global [0 x i32]
    define amdgpu_gs void @main() { store i32 1, ptr addrspace(3) @ring
    ret void }"""
    with pytest.raises(wavesmith.Error, match="external LDS, as 'ring'"):
        compiled(ir, "gfx1100", "mesa3d")
