"""Special registers in `llvm.*_register` and inline assembly, and GWS, which goes through m0."""

import re

import numpy as np
import pytest
from both_compilers import COMPILERS, LANES, kernel, ours, run

import wavesmith

IDS = np.arange(LANES)
GROUP = "%group = call i32 @llvm.amdgcn.workgroup.id.x()\n"


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("mcpu", ["gfx803", "gfx1100"])
def test_writing_exec_and_m0(compiler, mcpu):
    body = """%all = call i32 @llvm.read_volatile_register.i32(metadata !0)
      %second = getelementptr i32, ptr addrspace(1) %out, i32 1
      %some = and i32 %all, 21845
      call void @llvm.write_register.i32(metadata !1, i32 %some)
      store volatile i32 7, ptr addrspace(1) %out
      call void @llvm.write_register.i32(metadata !0, i32 %some)
      store volatile i32 9, ptr addrspace(1) %out
      call void @llvm.write_register.i32(metadata !0, i32 %all)
      %kept = call i32 @llvm.read_register.i32(metadata !1)
      store volatile i32 %kept, ptr addrspace(1) %second"""
    made = run(compiler, kernel(body, '!0 = !{!"exec_lo"}\n!1 = !{!"m0"}'), mcpu)
    assert made[:, 0].tolist() == np.where(0x5555 >> IDS & 1, 9, 7).tolist()
    assert set(made[:, 1]) == {0x5555}


def test_what_was_made_for_some_lanes_is_not_used_for_all():
    body = """%all = call i64 @llvm.read_register.i64(metadata !0)
      call void @llvm.write_register.i64(metadata !0, i64 1)
      %few = mul i32 %id, 77
      store i32 %few, ptr addrspace(1) %out
      call void @llvm.write_register.i64(metadata !0, i64 %all)
      %many = mul i32 %id, 77
      store i32 %many, ptr addrspace(1) %out"""
    assert (run(ours, kernel(body, '!0 = !{!"exec"}'), "gfx942")[:, 0] == 77 * IDS).all()


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1030"])
def test_flat_scratch(mcpu):
    body = """call void @llvm.write_register.i64(metadata !0, i64 12884901890)
      call void @llvm.write_register.i32(metadata !1, i32 5)
      %both = call i64 @llvm.read_register.i64(metadata !0)
      store i64 %both, ptr addrspace(1) %out"""
    text = kernel(body, '!0 = !{!"flat_scratch"}\n!1 = !{!"flat_scratch_hi"}')
    assert run(ours, text, mcpu)[3, :2].tolist() == [2, 5]
    with pytest.raises(wavesmith.Error, match="'flat_scratch' on gfx600"):
        wavesmith.compile(text, "gfx600")


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        ('i32 asm "s_cselect_b32 $0, 5, 6", "=s,{scc}"(i32 1)', 5),
        ('i32 asm "s_cselect_b32 $0, 5, 6", "=s,{scc}"(i32 %group)', 6),
        ('i32 asm "s_cselect_b32 $0, 5, 6", "=s,{scc}"(i1 %first)', 5),
        ('i32 asm "s_cmp_eq_u32 $1, 0 ; a comment", "={scc},s"(i32 %group)', 1),
        ('i32 asm "s_add_u32 $0, $0, 3", "=&{m0},0,~{scc}"(i32 4)', 7),
        ('i32 asm "s_not_b32 $0, $1", "={vcc_hi},{flat_scratch_lo},~{scc}"(i32 -9)', 8),
        ('i32 asm "s_add_u32 $0, $0, 1", "={ttmp3},0,~{scc}"(i32 2)', 3),
        ('i32 asm "v_mov_b32 $0, $1", "=v,{exec_lo}"(i32 -1)', 2**32 - 1),
    ],
)
def test_operands_of_inline_assembly(compiler, call, wanted):
    body = f"%first = icmp eq i32 %group, 0\n%r = call {call}\nstore i32 %r, ptr addrspace(1) %out"
    assert set(run(compiler, kernel(GROUP + body), "gfx900")[:, 0]) == {wanted}


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1100"])
def test_scc_as_a_boolean_beside_an_undefined_exec(mcpu):
    body = """%r = call {i1, i32} asm "s_cmp_eq_u32 $2, 0\\0Av_not_b32 $1, $1",
        "={scc},=v,s,1,{exec}"(i32 %group, i32 %id, i64 undef)
      %holds = extractvalue {i1, i32} %r, 0
      %not = extractvalue {i1, i32} %r, 1
      %x = select i1 %holds, i32 %not, i32 0
      store i32 %x, ptr addrspace(1) %out"""
    assert (run(ours, kernel(GROUP + body), mcpu)[:, 0].view(np.int32) == ~IDS).all()


def test_inline_assembly_may_name_every_vgpr_of_the_budget():
    places = [f"{{v[{n}:{n + 31}]}}" for n in range(0, 128, 32)]
    made = [f'%x{n} = call <32 x i32> asm sideeffect "", "={p}"()' for n, p in enumerate(places)]
    used = [f'call void asm sideeffect "", "{p}"(<32 x i32> %x{n})' for n, p in enumerate(places)]
    text = kernel("\n".join([*made, *used, "store i32 %id, ptr addrspace(1) %out"]))
    assert (run(ours, text, "gfx942")[:, 0] == IDS).all()


# Each work-group of two waves stores its number, and after the barrier fetches the next group's.
GRID_SYNC = """
define amdgpu_kernel void @k(ptr addrspace(1) %cells, ptr addrspace(1) %out, i32 %r) {
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %wave = udiv i32 %id, WAVE
  %n = or i32 %group, %wave
  %leads = icmp eq i32 %n, 0
  br i1 %leads, label %lead, label %follow
lead:
  call void @llvm.amdgcn.ds.gws.init(i32 5, i32 %r)
  call void @llvm.amdgcn.ds.gws.sema.br(i32 5, i32 1)
  call void @llvm.amdgcn.ds.gws.sema.v(i32 1)
  br label %follow
follow:
  call void @llvm.amdgcn.ds.gws.sema.p(i32 1)
  %mine = getelementptr i32, ptr addrspace(1) %cells, i32 %group
  %next = add i32 %group, 1
  store i32 %next, ptr addrspace(1) %mine
  fence syncscope("agent") release
  call void @llvm.amdgcn.ds.gws.barrier(i32 5, i32 7)
  fence syncscope("agent") acquire
  %other = urem i32 %next, 3
  %theirs = getelementptr i32, ptr addrspace(1) %cells, i32 %other
  %got = load i32, ptr addrspace(1) %theirs
  %result = getelementptr i32, ptr addrspace(1) %out, i32 %group
  store i32 %got, ptr addrspace(1) %result
  ret void
}"""


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(("mcpu", "wave"), [("gfx803", 64), ("gfx942", 64), ("gfx1100", 32)])
def test_a_barrier_across_the_grid(compiler, mcpu, wave):
    code = compiler(GRID_SYNC.replace("WAVE", str(wave)), mcpu)
    cells, out = np.zeros((2, 3), np.int32)
    done = wavesmith.run(
        code, "k", [cells, out, np.int32(7)], (6 * wave,), (2 * wave,), find_races=True
    )
    assert out.tolist() == [2, 3, 1]
    assert not done.findings


def test_a_wave_that_nothing_releases_is_a_fault():
    with pytest.raises(wavesmith.Error, match=r"ds_gws_sema_p.*endless"):
        run(ours, kernel("call void @llvm.amdgcn.ds.gws.sema.p(i32 0)"), "gfx942")


@pytest.mark.parametrize(("mcpu", "retries"), [("gfx700", True), ("gfx90a", False)])
def test_gws_is_waited_for_at_once(mcpu, retries):
    text = kernel("call void @llvm.amdgcn.ds.gws.init(i32 %id, i32 3)")
    assembly = ours(text, mcpu).assembly
    assert re.search(r"offset:3 gds\s+s_waitcnt vmcnt\(0\) expcnt\(0\) lgkmcnt\(0\)", assembly)
    assert ("HW_REG_TRAPSTS" in assembly) == retries
    with pytest.raises(wavesmith.Error, match=r":6:.*no ds_gws_init"):
        wavesmith.compile(text, "gfx1201")
