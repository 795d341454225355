"""Each sample is right as it stands, and wrong without its line that ends in `; needed`."""

import subprocess

import pytest

import wavesmith
from wavesmith.assembler.assemble import assemble_object
from wavesmith.checking.lint.errata import ERRATA
from wavesmith.checking.lint.findings import lint
from wavesmith.cli.main import run
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.target.processors import get_target

LOAD = "global_load_dword v1, v0, s[0:1]"
PRODUCT = "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]"
DOUBLES = "v_mfma_f64_4x4x4f64 a[0:1], v[2:3], v[2:3], a[0:1]"
DEEP_PRODUCT = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
# A processor, the statements between bars, and a part of the message.
SAMPLES = [
    (  # a sample has a counter of its own
        "gfx1201",
        "image_sample v1, v0, s[0:7], s[8:11] dmask:1 dim:1D | s_wait_loadcnt 0 "
        "| s_wait_samplecnt 0 ; needed | v_not_b32 v2, v1",
        "samplecnt",
    ),
    (  # and before, it does not write in order with a load
        "gfx1030",
        "image_sample v1, v0, s[0:7], s[8:11] dmask:1 dim:1D | s_waitcnt vmcnt(0) ; needed "
        f"| {LOAD}",
        "writes v1 while",
    ),
    (
        "gfx900",
        "exp pos0 v1, off, off, off | s_waitcnt expcnt(0) ; needed | v_mov_b32 v1, 0",
        "expcnt(0)",
    ),
    (
        "gfx1100",
        "lds_param_load v1, attr0.x | s_waitcnt expcnt(0) ; needed | v_not_b32 v2, v1",
        "reads v1 before",
    ),
    (
        "gfx1100",
        "v_not_b32 v2, v1 | s_waitcnt_depctr 0xfff ; needed "
        "| lds_param_load v1, attr0.x wait_vdst:15",
        "va_vdst",
    ),
    (
        "gfx1100",
        "ds_write_b32 v1, v1 | s_waitcnt_depctr 0xffe3 ; needed | lds_param_load v1, attr0.x",
        "vm_vsrc",
    ),
    ("gfx900", "s_mov_b32 m0, s0 | s_nop 0 ; needed | v_interp_mov_f32 v0, p0, attr0.x", "m0"),
    ("gfx942", f"{LOAD} | s_waitcnt vmcnt(0) ; needed | v_not_b32 v2, v1", "reads v1 before"),
    ("gfx942", f"{LOAD} | s_waitcnt vmcnt(0) ; needed | v_mov_b32 v1, 0", "writes v1 while"),
    (
        "gfx942",
        f"{LOAD} | s_nop 0 | global_store_dword v0, v0, s[0:1] | s_waitcnt vmcnt(1) ; needed "
        "| v_not_b32 v2, v1",
        "vmcnt(1)",
    ),
    (  # from GFX10 on, a store is not on the loads' counter
        "gfx1100",
        f"{LOAD} | global_store_dword v0, v0, s[0:1] | s_waitcnt vmcnt(1) "
        "| s_waitcnt vmcnt(0) ; needed | v_not_b32 v2, v1",
        "vmcnt(0)",
    ),
    (  # scalar loads finish in any order
        "gfx942",
        "s_load_dword s2, s[0:1], 0 | s_load_dword s3, s[0:1], 4 | s_waitcnt lgkmcnt(1) "
        "| s_waitcnt lgkmcnt(0) ; needed | s_not_b32 s4, s2",
        "reads s2",
    ),
    (
        "gfx942",
        "flat_load_dword v2, v[0:1] | s_waitcnt vmcnt(0) | s_waitcnt lgkmcnt(0) ; needed "
        "| v_not_b32 v2, v2",
        "lgkmcnt(0)",
    ),
    (  # only the path that skips the second load needs it
        "gfx1100",
        f"{LOAD} | s_cbranch_scc1 1f | global_load_dword v2, v0, s[0:1] | 1: "
        "| s_waitcnt vmcnt(1) | s_waitcnt vmcnt(0) ; needed | v_not_b32 v3, v1",
        "reads v1",
    ),
    (
        "gfx1100",
        "1: | v_not_b32 v2, v1 | ds_read_b32 v1, v0 | s_waitcnt lgkmcnt(0) ; needed "
        "| s_cbranch_scc1 1b",
        "reads v1",
    ),
    (
        "gfx1201",
        "ds_read_b32 v1, v0 | s_wait_kmcnt 0 | s_wait_loadcnt_dscnt 0 ; needed | v_not_b32 v2, v1",
        "dscnt(0)",
    ),
    (
        "gfx600",
        "buffer_store_dword v1, off, s[0:3], 0 | s_waitcnt expcnt(0) ; needed | v_mov_b32 v1, 0",
        "while it is being stored",
    ),
    ("gfx942", "ds_write_b32 v0, v1 | s_waitcnt lgkmcnt(0) ; needed | s_barrier", "barrier"),
    ("gfx942", f"{LOAD} | s_waitcnt vmcnt(0) ; needed | buffer_inv sc1", "invalidates"),
    (
        "gfx942",
        ".type f,@function | f: | s_waitcnt 0 ; needed | v_not_b32 v0, v0 | s_setpc_b64 s[30:31]",
        "the caller",
    ),
    (
        "gfx942",
        f"{LOAD} | s_waitcnt vmcnt(0) ; needed | s_setpc_b64 s[30:31]",
        "returns while",
    ),
    (
        "gfx900",
        f"{LOAD} | s_getpc_b64 s[4:5] | 1: | s_add_u32 s4, s4, 2f-1b | s_addc_u32 s5, s5, 0 "
        "| s_setpc_b64 s[4:5] | 2: | s_waitcnt vmcnt(0) ; needed | v_not_b32 v2, v1",
        "reads v1",
    ),
    (
        "gfx900",
        f"v_readfirstlane_b32 s0, v0 | s_nop 3 | s_nop 0 ; needed | {LOAD}",
        "needs 5 wait states and has 4",
    ),
    (
        "gfx900",
        "v_cmp_eq_u32 vcc, 0, v0 | s_cbranch_scc1 1f | s_nop 7 | 1: | s_nop 2 ; needed "
        "| v_div_fmas_f32 v0, v1, v2, v3",
        "v_div_fmas",
    ),
    ("gfx803", "v_not_b32 v1, v0 | s_nop 1 ; needed | v_mov_b32 v2, v1 row_shr:1", "DPP"),
    ("gfx704", "flat_store_dwordx3 v[0:1], v[2:4] | s_nop 0 ; needed | v_mov_b32 v4, 0", "wide"),
    (
        "gfx600",
        "v_readfirstlane_b32 s0, v0 | s_nop 3 ; needed | s_load_dword s2, s[0:1], 0",
        "fresh",
    ),
    ("gfx900", "s_mov_b32 m0, 1 | s_nop 0 ; needed | s_sendmsg sendmsg(MSG_INTERRUPT)", "m0"),
    ("gfx900", "s_setreg_b32 hwreg(1), s0 | s_nop 1 ; needed | s_getreg_b32 s0, hwreg(1)", "soon"),
    ("gfx900", f"{LOAD} | s_nop 0 ; needed | global_load_dword v0, v2, s[0:1]", "replayed"),
    ("gfx942", "v_rcp_f32 v1, v0 | s_nop 0 ; needed | v_not_b32 v2, v1", "transcendental"),
    ("gfx942", "v_cmp_eq_u32 vcc, 0, v0 | s_nop 1 ; needed | v_cndmask_b32 v0, 0, v1, vcc", "SGPR"),
    ("gfx908", f"{PRODUCT} | s_nop 8 | s_nop 0 ; needed | v_accvgpr_read_b32 v0, a1", "needs 10"),
    ("gfx90a", f"{PRODUCT} | s_nop 9 | s_nop 0 ; needed | v_accvgpr_read_b32 v0, a1", "needs 11"),
    ("gfx942", f"{PRODUCT} | s_nop 5 | s_nop 0 ; needed | v_accvgpr_read_b32 v0, a1", "needs 7"),
    ("gfx942", f"v_mov_b32 v0, 0 | s_nop 1 ; needed | {PRODUCT} | {PRODUCT}", "fresh VGPR"),
    (
        "gfx1010",
        "s_load_dword s2, s[0:1], 0 | s_mov_b32 null, 0 ; needed | v_readfirstlane_b32 s0, v0",
        "a scalar load may still read",
    ),
    (
        "gfx1010",
        "s_mov_b32 s0, exec_lo | s_waitcnt_depctr 0xfffe ; needed | v_cmpx_eq_u32 0, v0",
        "writes exec",
    ),
    ("gfx1010", f"{LOAD} | s_waitcnt_depctr 0xffe3 ; needed | s_mov_b32 s0, 0", "may still read"),
    (
        "gfx1010",
        "ds_write_b32 v0, v0 | s_waitcnt lgkmcnt(0) ; needed | s_mov_b32 exec_lo, 1",
        "may still read",
    ),
    (
        "gfx1010",
        f"ds_write_b32 v0, v0 | s_branch 1f | 1: | s_waitcnt_vscnt null, 0 ; needed | {LOAD}",
        "across a branch",
    ),
    (
        "gfx1010",
        "flat_store_dword v[0:1], v0 | s_branch 1f | 1: | s_waitcnt_vscnt null, 0 ; needed "
        "| ds_write_b32 v0, v0",
        "LDS and flat",
    ),
    (
        "gfx1100",
        "v_exp_f16 v1.l, v0.l | v_exp_f16 v2.h, v1.h | s_waitcnt_depctr 0xfff ; needed "
        "| v_not_b32 v3, v1",
        "transcendental",
    ),
    (
        "gfx1100",
        "v_cmpx_eq_u32 0, v0 | v_mov_b32 v1, v1 ; needed | v_permlane16_b32 v1, v1, s0, s1",
        "permuted",
    ),
    (
        "gfx1201",
        "s_mov_b32 s0, 0 | v_mov_b32 v0, s0 | s_mov_b32 s1, 0 | s_wait_alu 0xfffe ; needed "
        "| v_mov_b32 v0, s1",
        "sa_sdst",
    ),
    (
        "gfx1201",
        "v_mov_b32 v0, s0 | v_readfirstlane_b32 s0, v0 | s_wait_alu 0xf1ff ; needed "
        "| v_mov_b32 v0, s0",
        "va_sdst",
    ),
    (
        "gfx1201",
        "v_mov_b32 v0, s0 | s_mov_b32 s1, 0 | s_wait_alu 0xfffe ; needed | s_not_b32 s2, s1",
        "sa_sdst",
    ),
    (
        "gfx1100 +wavefrontsize64",
        "v_cndmask_b32 v0, v2, v0, vcc | v_cmp_eq_u32 vcc, 7, v0 "
        "| s_waitcnt_depctr 0xfffd ; needed | s_and_saveexec_b64 s[0:1], vcc",
        "`s_and_saveexec_b64 s[0:1], vcc`: an SGPR is read before it has been written",
    ),
    (
        "gfx1151 +wavefrontsize64",
        "s_mov_b64 s[0:1], 0 | v_add_co_ci_u32 v0, null, v2, v0, s[0:1] | s_mov_b32 s1, 0 "
        "| s_waitcnt_depctr 0xfffe ; needed | v_mov_b32 v0, s1",
        "sa_sdst",
    ),
    (
        "gfx1100 +wavefrontsize64",
        "v_mov_b32 v0, 0 | s_mov_b64 exec, -1 | v_mov_b32 v1, 0 | v_mov_b32 v3, 0 "
        "| s_waitcnt_depctr 0xfff ; needed | v_add_f32 v2, v0, v1",
        "either side of a write of exec",
    ),
    (
        "gfx1030",
        "global_atomic_fmax v0, v1, s[0:1] | s_nop 2 ; needed | s_denorm_mode 0",
        "float atomic",
    ),
    (
        "gfx950",
        "buffer_store_dwordx4 v[0:3], off, s[0:3], s4 | s_nop 0 ; needed | v_mov_b32 v1, 0",
        "needs 1 wait states",
    ),
    (
        "gfx950",
        f"v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[4:7], a[0:3] | s_nop 5 ; needed | {PRODUCT}",
        "needs 6",
    ),
    (
        "gfx950",
        "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[4:7], 0 cbsz:4 blgp:4 | s_nop 7 ; needed "
        "| v_not_b32 v0, v0",
        "needs 8",
    ),
    ("gfx9-4-generic", f"{PRODUCT} | s_nop 7 ; needed | v_accvgpr_read_b32 v0, a1", "needs 8"),
    ("gfx90a", f"{DOUBLES} | s_nop 1 ; needed | v_fma_f64 v[4:5], 0, 0, v[4:5]", "f64 multiply"),
    ("gfx90a", f"v_mov_b32 v0, 0 | s_nop 0 ; needed | {DOUBLES} | {LOAD}", "just before an f64"),
    (
        "gfx908",
        f"v_mov_b32 v0, 0 | v_accvgpr_read_b32 v2, a0 | s_nop 0 ; needed | {LOAD}",
        "just before a move",
    ),
    ("gfx900", "v_cmp_eq_u32 vcc, 0, v0 | s_nop 4 ; needed | v_mov_b32 v0, vccz", "vccz"),
    ("gfx900", "s_setvskip s0, 0 | s_nop 1 ; needed | v_mov_b32 v0, 0", "VSKIP"),
    ("gfx900", "s_setreg_b32 hwreg(3), s0 | s_nop 0 ; needed | s_rfe_b64 s[2:3]", "trap handler"),
    (
        "gfx600",
        "s_mov_b32 s0, 0 | s_nop 3 ; needed | s_buffer_load_dword s4, s[0:3], 0",
        "scalar buffer load",
    ),
    (
        "gfx704",
        "s_load_dword s2, s[0:1], 0 | v_cmp_eq_u32 vcc, 0, v0 | s_waitcnt lgkmcnt(0) "
        "| s_mov_b64 vcc, vcc ; needed | s_cbranch_vccz 1f | 1:",
        "corrupted vccz",
    ),
    ("gfx1250", f"{LOAD} | s_wait_xcnt 0 ; needed | v_mov_b32 v0, 0", "replayed"),
    (
        "gfx1250",
        "s_load_b32 s2, s[0:1], 0 | s_wait_xcnt 0 ; needed | s_mov_b32 s0, 0",
        "replayed",
    ),
    (
        "gfx1250",
        f"{LOAD} | s_wait_xcnt 0 ; needed | global_atomic_add_u32 v2, v3, s[0:1]",
        "along with an earlier access",
    ),
    (  # the load is to v257
        "gfx1250",
        f"s_set_vgpr_msb 0x40 | {LOAD} | s_set_vgpr_msb 0x4000 | v_not_b32 v2, v1 "
        "| s_set_vgpr_msb 1 | s_wait_loadcnt 0 ; needed | v_not_b32 v2, v1",
        "v257",
    ),
    (
        "gfx1250",
        f"{DEEP_PRODUCT} | v_nop | v_nop | v_nop | v_nop ; needed | v_not_b32 v30, v0",
        "a result is used",
    ),
    (
        "gfx1250",
        f"{DEEP_PRODUCT} | v_nop | v_nop | v_nop | v_nop ; needed | v_mov_b32 v8, 0",
        "a factor is overwritten",
    ),
    ("gfx1250", "v_exp_f32 v1, v0 | v_nop ; needed | v_not_b32 v2, v1", "transcendental"),
    ("gfx1250", "v_exp_f32 v1, v0 | v_nop ; needed | v_mov_b32 v0, 0", "transcendental"),
]
# By its feature: a processor that has the erratum, faulty code, and code that avoids it.
ERRATA_SAMPLES = {
    "DUAL_PARITY_BUG": (
        "gfx1151",
        "v_dual_add_f32 v0, v2, v4 :: v_dual_add_f32 v1, v3, v6",
        "v_dual_add_f32 v0, v2, v4 :: v_dual_add_f32 v1, v3, v7",
    ),
    "PACKED_SELECT_BUG": (
        "gfx950",
        "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1] op_sel:[0,1,0]",
        "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1] op_sel_hi:[1,0,1]",
    ),
    "MAD_FORWARDING_BUG": (
        "gfx1100",
        "v_mad_u64_u32 v[0:1], null, v1, v2, 0",
        "v_mad_u64_u32 v[0:1], s0, s0, v2, 0",
    ),
    "SHORT_FP8_BUG": ("gfx942", "v_cvt_f32_bf8 v0, v1", "v_cvt_f32_bf8 v0, v1 src0_sel:BYTE_0"),
    "LAST_VGPR_SHIFT_BUG": (
        "gfx90a",
        "v_lshlrev_b64 v[0:1], v7, v[0:1]",
        "v_lshlrev_b64 v[0:1], v7, v[8:9]",
    ),
    "FLAT_OFFSET_BUG": (
        "gfx1010",
        "flat_store_dword v[0:1], v2 offset:4",
        "global_store_dword v[0:1], v2, off offset:4",
    ),
    "NEGATIVE_SCRATCH_OFFSET_BUG": (
        "gfx942",
        "scratch_store_dword off, v0, s0 offset:-4",
        "scratch_store_dword off, v0, s0 offset:4",
    ),
    "UNALIGNED_SCRATCH_OFFSET_BUG": (
        "gfx1010",
        "scratch_store_byte v1, v0, off offset:-3",
        "scratch_store_byte v1, v0, off offset:-4",
    ),
    "BRANCH_BUGS": (
        "gfx1010",
        "s_branch 1f | .skip 252 | 1:",
        "s_branch 1f | .skip 256 | 1:",
    ),
    "NSA_BUGS": (
        "gfx1010",
        "s_clause 0 | image_load v0, [v1, v3], s[0:7] dmask:1 dim:2D",
        "s_clause 0 | image_load v0, v[1:2], s[0:7] dmask:1 dim:2D",
    ),
    "EXPORT_PRIORITY_BUG": (
        "gfx1150",
        "exp mrt0 v0, off, off, off done",
        "exp mrt0 v0, off, off, off done | s_setprio 0",
    ),
    "PREFETCH_BUG": ("gfx1010", "s_inst_prefetch 1", "s_nop 0"),
    "PRIVILEGED_TRAP_BUG": ("gfx1100", "s_trap 2", "s_trap 2 | 1: s_sethalt 5 | s_branch 1b"),
    "DEALLOCATION_BUG": (
        "gfx1100",
        "v_nop | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)",
        "s_nop 0 | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)",
    ),
    "MODE_WRITE_BUG": (
        "gfx1250",
        "s_setreg_imm32_b32 hwreg(1, 0, 4), 0x1003",
        "s_setreg_imm32_b32 hwreg(1, 0, 4), 3",
    ),
    "HIGH_VGPRS": (
        "gfx1250",
        "s_set_vgpr_msb 1 | s_setpc_b64 s[30:31]",
        "s_set_vgpr_msb 1 | s_set_vgpr_msb 0x100 | s_setpc_b64 s[30:31]",
    ),
    "WITHDRAWN_OPCODES": (
        "gfx1250",
        "v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[12:15], v[0:7]",
        DEEP_PRODUCT,
    ),
}


def assembled(mcpu, statements):
    return assemble_object(
        "\n".join([*statements, "s_endpgm"]), "a.s", get_target(*mcpu.split()), ()
    )


def messages(mcpu, statements):
    result = lint(assembled(mcpu, statements), get_target(*mcpu.split()))
    return [each.message for each in result.findings]


@pytest.mark.parametrize(("mcpu", "text", "message"), SAMPLES)
def test_silent_until_the_remedy_is_taken_out(mcpu, text, message):
    statements = [statement.strip() for statement in text.split("|")]
    assert messages(mcpu, statements) == []
    found = messages(mcpu, [each for each in statements if not each.endswith("; needed")])
    assert any(message in each for each in found), found


@pytest.mark.parametrize("feature", ERRATA)
def test_an_erratum_is_found_and_its_remedy_passes(feature):
    mcpu, faulty, right = ERRATA_SAMPLES[feature]
    (found,) = messages(mcpu, faulty.split("|"))
    assert found.endswith(ERRATA[feature].text)
    assert messages(mcpu, right.split("|")) == []


@pytest.mark.parametrize(
    ("mcpu", "count", "found"), [("gfx1100", 14, 1), ("gfx1100", 15, 0), ("gfx1101", 2, 0)]
)
def test_some_processors_need_16_initial_sgprs(mcpu, count, found):
    settings = {"next_free_vgpr": 1, "next_free_sgpr": 16, "user_sgpr_count": count}
    lines = [".globl k", "k:", "s_endpgm", ".rodata", ".amdhsa_kernel k"]
    lines += [f".amdhsa_{name} {value}" for name, value in settings.items()]
    assert len(messages(mcpu, [*lines, ".end_amdhsa_kernel", ".text"])) == found


def test_other_processors_do_not_have_it():
    assert messages("gfx1201", [ERRATA_SAMPLES["DUAL_PARITY_BUG"][1]]) == []
    assert messages("gfx942", [ERRATA_SAMPLES["PACKED_SELECT_BUG"][1]]) == []


def test_bytes_that_are_no_instruction_do_not_pass():
    assert "no known instruction" in messages("gfx942", ["s_nop 0", ".long -1"])[0]
    assert messages("gfx942", ["s_endpgm", ".long -1"]) == []


def test_the_command_names_both_lines(tmp_path, capsys):
    source = tmp_path / "a.s"
    source.write_text(f"{LOAD}\r\n\r\nv_not_b32 v2, v1\r\ns_endpgm")
    assert run(["lint", "--mcpu", "gfx942", str(source)]) == 1
    assert capsys.readouterr().out.splitlines() == [
        f"{source}:3: error: `v_not_b32_e32 v2, v1`: "
        "reads v1 before it is loaded; it needs vmcnt(0)",
        f"{source}:1: note: after `{LOAD}`",
        f"{source}: problems: 1, instructions: 3, functions: 1",
    ]


def test_the_command_reads_objects(tmp_path, capsys):
    path = tmp_path / "a.o"
    path.write_bytes(write_elf(assembled("gfx942", [".globl k", "k:", LOAD, "v_not_b32 v2, v1"])))
    assert run(["lint", str(path)]) == 1
    assert capsys.readouterr().out.startswith(f"{path}:k+0x8: error:")


def test_no_code_is_no_pass(tmp_path, capsys):
    (tmp_path / "a.s").write_text(".data\n.long 1\n")
    assert run(["lint", "--mcpu", "gfx942", str(tmp_path / "a.s")]) == 1
    assert "there is no code to check" in capsys.readouterr().err


KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %p, ptr addrspace(3) %q) {
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr float, ptr addrspace(1) %p, i32 %x
  %a = load float, ptr addrspace(1) %at
  %b = load float, ptr addrspace(3) %q
  %c = fdiv float %a, %b
  store float %c, ptr addrspace(1) %at
  ret void
}"""


@pytest.mark.llvm
@pytest.mark.parametrize(
    "mcpu", ["gfx600", "gfx900", "gfx942", "gfx1010", "gfx1100", "gfx1201", "gfx1250"]
)
def test_silent_on_llc_and_on_us(mcpu):
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}", "-filetype=obj"]
    theirs = subprocess.run(command, input=KERNEL.encode(), capture_output=True, check=True).stdout
    for elf in (theirs, wavesmith.compile(KERNEL, mcpu=mcpu).elf):
        result = lint(read_elf(elf), get_target(mcpu))
        assert result.findings == []
        assert result.instructions > 15
