"""The emulator faults where hardware would give a wrong answer, crash or hang."""

import re
import subprocess

import numpy as np
import pytest
from emulator_kit import execute, kernel, launch

import wavesmith
from wavesmith import Fault

LDS = {"group_segment_fixed_size": 256}
GLOBAL = "global_load_dword v{}, v0, s[16:17]"
# Processor, what is in flight, a wait that is too weak, one that is enough, and the use.
WAITS = [
    ("gfx942", GLOBAL.format(1), "lgkmcnt(0)", "vmcnt(0)", "v_mov_b32 v2, v1"),
    ("gfx942", GLOBAL.format(1), "", "vmcnt(0)", "v_mov_b32 v1, 0"),
    (
        "gfx942",
        f"{GLOBAL.format(1)};{GLOBAL.format(2)}",
        "vmcnt(2)",
        "vmcnt(1)",
        "v_mov_b32 v3, v1",
    ),
    (
        "gfx942",
        f"{GLOBAL.format(1)}; global_store_dword v0, v0, s[16:17]",
        "",
        "vmcnt(1)",
        "v_mov_b32 v3, v1",
    ),
    (
        "gfx1100",
        f"{GLOBAL.format(1)}; global_store_dword v0, v0, s[16:17]",
        "vmcnt(1)",
        "vmcnt(0)",
        "v_mov_b32 v3, v1",
    ),
    (
        "gfx942",
        "ds_read_b32 v1, v0; ds_read_b32 v2, v0",
        "vmcnt(0)",
        "lgkmcnt(1)",
        "v_mov_b32 v3, v1",
    ),
    (
        "gfx942",
        "ds_read_b32 v1, v0; s_load_dword s4, s[16:17]",
        "lgkmcnt(1)",
        "lgkmcnt(0)",
        "v_mov_b32 v3, v1",
    ),
    (
        "gfx1100",
        "s_load_dword s4, s[16:17]; s_load_dword s5, s[16:17]",
        "lgkmcnt(1)",
        "lgkmcnt(0)",
        "s_mov_b32 s6, s4",
    ),
    ("gfx942", "flat_load_dword v1, v[4:5]", "vmcnt(0)", "vmcnt(0) lgkmcnt(0)", "v_mov_b32 v3, v1"),
    (
        "gfx942",
        "flat_load_dword v1, v[4:5]; flat_load_dword v2, v[4:5]",
        "vmcnt(1) lgkmcnt(1)",
        "vmcnt(0) lgkmcnt(0)",
        "v_mov_b32 v3, v1",
    ),
    ("gfx942", "ds_read_b32 v1, v0", "", "lgkmcnt(0)", GLOBAL.format(1)),
    ("gfx1201", GLOBAL.format(1), "s_wait_dscnt 0", "s_wait_loadcnt 0", "v_mov_b32 v2, v1"),
    ("gfx1201", "ds_read_b32 v1, v0", "s_wait_kmcnt 0", "s_wait_dscnt 0", "v_mov_b32 v2, v1"),
    (
        "gfx1201",
        "s_load_b32 s4, s[16:17], 0",
        "s_wait_dscnt 0",
        "s_wait_kmcnt 0",
        "v_mov_b32 v2, s4",
    ),
    (
        "gfx600",
        "s_mov_b32 s18, 4; s_mov_b32 s19, 0; buffer_store_dword v1, off, s[16:19], 0",
        "vmcnt(0)",
        "expcnt(0)",
        "v_mov_b32 v1, 0",
    ),
]


@pytest.mark.parametrize(("mcpu", "issue", "weak", "enough", "use"), WAITS)
def test_a_result_is_not_there_until_its_wait(mcpu, issue, weak, enough, use):
    def run(wait):
        wait = f"s_waitcnt {wait}" if "(" in wait else wait
        body = f"v_mov_b32 v0, 0; v_mov_b32 v4, s16; v_mov_b32 v5, s17; {issue}; {wait}; {use}"
        return launch(kernel(body, mcpu, **LDS), np.zeros(1), items=1)

    assert run(enough).waves == 1
    with pytest.raises(Fault, match="with no wait on"):
        run(weak)


REVERSE = """
@tile = addrspace(3) global [64 x i32] poison
define amdgpu_kernel void @k(ptr addrspace(1) %data) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %place = getelementptr i32, ptr addrspace(1) %data, i32 %id
  %mine = getelementptr i32, ptr addrspace(3) @tile, i32 %id
  %opposite = xor i32 %id, 31
  %theirs = getelementptr i32, ptr addrspace(3) @tile, i32 %opposite
  %value = load i32, ptr addrspace(1) %place
  store i32 %value, ptr addrspace(3) %mine
  fence syncscope("wavefront") acq_rel
  %result = load i32, ptr addrspace(3) %theirs
  store i32 %result, ptr addrspace(1) %place
  ret void
}
"""


@pytest.mark.llvm
@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100", "gfx1201"])
def test_llvms_code_faults_with_any_one_wait_taken_out(mcpu):
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}"]
    text = subprocess.run(command, input=REVERSE, capture_output=True, text=True, check=True).stdout
    data = np.arange(32, dtype=np.int32)
    launch(wavesmith.assemble(text), data, items=32)
    assert data.tolist() == list(range(31, -1, -1))
    waits = list(re.finditer(r"s_wait\w*cnt.*", text))
    assert len(waits) == 3  # for the scalar load, the global load and the LDS load
    for wait in waits:
        with pytest.raises(Fault, match="with no wait on"):
            launch(wavesmith.assemble(text[: wait.start()] + text[wait.end() :]), data, items=32)


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(
    "access", ["global_load_ubyte v1, v0, s[16:17]", "global_store_byte v0, v0, s[16:17]"]
)
def test_one_byte_past_a_buffer(mcpu, access):
    code = kernel(access, mcpu)
    launch(code, np.zeros(70, np.uint8), items=70)
    place = (
        r"kernel 'k': 'global_\w+ .*' at 0x\w+: .*offset 69 of 69 bytes \(lane 5 of wave [12] of"
    )
    with pytest.raises(Fault, match=place):
        launch(code, np.zeros(69, np.uint8), items=70)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("global_load_ubyte v1, v0, s[16:17] offset:-1", "offset -1 of 4096 bytes"),
        ("s_mov_b64 s[4:5], 0; global_load_ubyte v1, v0, s[4:5]", "address 0x0 is in no buffer"),
        ("s_add_u32 s16, s16, 4000; global_load_ubyte v1, v0, s[16:17]", "is outside"),  # no carry
        ("s_load_dword s4, s[0:1], 16", "outside the kernel arguments"),
        ("global_store_byte v0, v0, s[0:1]", "read-only memory in the kernel arguments"),
        ("s_getpc_b64 s[4:5]; global_store_byte v0, v0, s[4:5]", "read-only memory in the code"),
        ("ds_read_b32 v1, v0 offset:253", "outside LDS, which has 256 bytes"),
        ("global_atomic_add v0, v0, s[16:17] offset:2", "not a multiple of 4"),
        ("s_add_u32 s16, s16, 8; s_load_dword s4, s[16:17], -4", "offset is negative"),
        ("s_setpc_b64 s[16:17]", "where there is no code"),
        ("s_trap 2", "trapped"),
        (".long 0xffffffff", "no gfx942 instruction"),
        ("s_setvskip 0, 0", "does not support"),
    ],
)
def test_faults(body, message):
    with pytest.raises(Fault, match=message):
        launch(kernel(body, **LDS), np.zeros(4096, np.uint8), items=1)


@pytest.mark.parametrize(
    ("mcpu", "last", "beyond", "message"),
    [
        (
            "gfx1100",
            "v_mov_b32 v47, 0",
            "v_mov_b32 v48, 0",
            "v48 is beyond the descriptor's 48 VGPRs",
        ),
        ("gfx942", "v_mov_b64 v[0:1], v[46:47]", "v_mov_b64 v[0:1], v[48:49]", "48 VGPRs"),
        ("gfx942", "", "v_accvgpr_write_b32 a0, 0", "0 AGPRs"),
        (
            "gfx942",
            "s_mov_b32 s39, 0",
            "s_mov_b32 s40, 0",
            "s40 is beyond the descriptor's 40 SGPRs",
        ),
        ("gfx942", "s_mov_b32 vcc_lo, s37", "s_mov_b32 vcc_lo, s38", "special registers take 2"),
        (
            "gfx1100",
            "s_mov_b32 m0, 46; v_movrels_b32 v0, v1",
            "s_mov_b32 m0, 47; v_movrels_b32 v0, v1",
            "48 VGPRs",
        ),
    ],
)
def test_a_register_beyond_the_descriptors_count(mcpu, last, beyond, message):
    assert launch(kernel(last, mcpu), items=1).waves == 1
    with pytest.raises(Fault, match=message):
        launch(kernel(beyond, mcpu), items=1)


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx900"])
@pytest.mark.parametrize("special", ["vcc_lo", "flat_scratch_lo"])
def test_special_registers_fit_above_the_last_sgpr(mcpu, special):
    reserved = int(special != "vcc_lo")
    code = kernel(
        f"s_mov_b32 {special}, s101", mcpu, next_free_sgpr=102, reserve_flat_scratch=reserved
    )
    assert launch(code, items=1).waves == 1


def test_an_endless_loop_that_repeats_is_caught_early():
    with pytest.raises(Fault, match="endless: its state repeats"):
        launch(kernel("again: s_xor_b32 s4, s4, 1; s_nop 0; s_branch again"))


def test_a_loop_that_watches_the_clock_is_not_endless():
    body = """again: s_memtime s[4:5]; s_waitcnt lgkmcnt(0); s_lshr_b32 s6, s4, 17; s_mov_b32 s4, 0
        s_nop 0; s_nop 0; s_cmp_eq_u32 s6, 0; s_cbranch_scc1 again"""
    for padding in range(3):
        assert launch(kernel("s_nop 0;" * padding + body), timed=False).instructions > 2**15


def test_an_endless_loop_that_counts_meets_the_step_limit():
    with pytest.raises(Fault, match="no wave has ended in 30,000 instructions"):
        launch(kernel("again: s_add_u32 s4, s4, 1; s_branch again"), step_limit=30_000)


def test_registers_and_lds_start_as_garbage():
    result = execute("v_mov_b32 v1, v45; v_mov_b32 v2, s25; ds_read_b32 v3, v0", settings=LDS)
    assert result[1:4].all()
    assert len(set(result[1])) == 64


def test_gfx10_1_needs_wide_lds_accesses_aligned_in_wgp_mode():
    body = "v_mov_b32 v1, 4; ds_write_b64 v1, v[2:3]"
    execute(body, "gfx1010", "+cumode", settings=LDS)
    execute(body, "gfx1030", settings=LDS)
    with pytest.raises(Fault, match="not a multiple of 8"):
        execute(body, "gfx1010", settings=LDS)
