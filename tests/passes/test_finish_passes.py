"""What each pass makes of a few lines of assembly.

In a case, a line that starts with `+` is one that the pass must add. `A => B` is a rewrite.
"""

import pytest
from finish_listing import lines_of, listing, read

from wavesmith.passes.finish.polish.dual_issue import pair_instructions
from wavesmith.passes.finish.polish.hints import add_hints
from wavesmith.passes.finish.polish.peepholes import apply_peepholes
from wavesmith.passes.finish.polish.shorten import shorten
from wavesmith.passes.finish.protect.hazards import avoid_hazards
from wavesmith.passes.finish.protect.waits import insert_waits
from wavesmith.passes.finish.protect.workarounds import work_around_faults
from wavesmith.target.registers import VCC


def check(step, processor, case):
    processor, _, mattr = processor.partition(" ")
    if "=>" in case:
        before, after = case.split("=>")
    else:
        before = "\n".join(line for line in lines_of(case) if line[0] != "+")
        after = "\n".join(line.lstrip("+") for line in lines_of(case))
    is_kernel = "s_setpc" not in case
    function = read(before, processor, mattr, is_kernel)
    step(function)
    assert listing(function) == listing(read(after, processor, mattr, is_kernel))


WAITS = {
    "loads finish in order": ("gfx942", """
        global_load_dword v0, v9, s[0:1]; global_load_dword v1, v9, s[0:1]
        global_store_dword v9, v8, s[0:1]
        +s_waitcnt vmcnt(2); v_mov_b32 v2, v0; v_mov_b32 v2, v0; s_nop 0
        +s_waitcnt vmcnt(1); v_mov_b32 v1, 0"""),
    "close waits are joined": ("gfx942", """
        ds_read_b32 v0, v9; ds_read_b32 v1, v9; ds_read_b32 v2, v9
        +s_waitcnt lgkmcnt(0); v_mov_b32 v3, v0; v_mov_b32 v3, v1; ds_write_b32 v9, v3
        v_mov_b32 v3, v2"""),
    "but not for a much later load": ("gfx942", "ds_read_b32 v0, v9;" + "s_nop 0;" * 12 + """
        ds_read_b32 v1, v9; +s_waitcnt lgkmcnt(1); v_mov_b32 v3, v0
        +s_waitcnt lgkmcnt(0); v_mov_b32 v3, v1"""),
    "one wait does for all that has long been there": ("gfx942", """
        ds_read_b32 v0, v9; ds_read_b32 v1, v9;""" + "s_nop 0;" * 50 + """
        ds_read_b32 v2, v9; +s_waitcnt lgkmcnt(1); v_mov_b32 v3, v0; ds_read_b32 v4, v9
        v_mov_b32 v3, v1; +s_waitcnt lgkmcnt(1); v_mov_b32 v3, v2"""),
    "the halves of a register come from LDS in order": ("gfx1201", """
        ds_load_u16 v0, v8; ds_load_u16_d16_hi v0, v9; +s_wait_dscnt 0; v_mov_b32 v1, v0"""),
    "but not one from LDS and one from memory": ("gfx1100", """
        global_load_u16 v0, v8, s[0:1]; +s_waitcnt vmcnt(0); ds_load_u16_d16_hi v0, v9"""),
    "nor from memory on GFX12": ("gfx1201", """
        global_load_u16 v0, v8, s[0:1]; +s_wait_loadcnt 0
        global_load_d16_hi_b16 v0, v9, s[0:1]"""),
    "stores have their own counter": ("gfx1100", """
        global_load_b32 v0, v9, s[0:1]; global_store_b32 v9, v8, s[0:1]
        +s_waitcnt vmcnt(0); v_mov_b32 v2, v0"""),
    "scalar loads do not finish in order": ("gfx942", """
        s_load_dword s2, s[0:1], 0; s_load_dword s3, s[0:1], 4
        +s_waitcnt lgkmcnt(0); s_mov_b32 s4, s2; s_mov_b32 s4, s3"""),
    "the older of two scalar loads needs both": ("gfx942", """
        s_load_dword s2, s[0:1], 0; s_load_dword s3, s[0:1], 4
        +s_waitcnt lgkmcnt(0); s_mov_b32 s4, s2"""),
    "a scalar load does not count for LDS": ("gfx942", """
        ds_read_b32 v0, v9; s_load_dword s2, s[0:1], 0; ds_read_b32 v1, v9
        +s_waitcnt lgkmcnt(1); v_mov_b32 v2, v0; s_nop 0
        +s_waitcnt lgkmcnt(0); v_mov_b32 v2, s2"""),
    "flat needs both counters": ("gfx942", """
        flat_load_dword v0, v[8:9]; flat_load_dword v1, v[8:9]
        +s_waitcnt vmcnt(0) lgkmcnt(0); v_mov_b32 v2, v0"""),
    "a load may overwrite a load": ("gfx942", """
        global_load_dword v0, v9, s[0:1]; global_load_dword v0, v9, s[2:3]"""),
    "but not on GFX12": ("gfx1201", """
        global_load_b32 v0, v9, s[0:1]; +s_wait_loadcnt 0; global_load_b32 v0, v9, s[2:3]"""),
    "split counters": ("gfx1201", """
        global_load_b32 v0, v9, s[0:1]; global_load_b32 v3, v9, s[0:1]; ds_load_b32 v1, v9
        s_load_b32 s2, s[0:1], 0
        +s_wait_loadcnt_dscnt 0x100; +s_wait_kmcnt 0; v_fma_f32 v2, v0, v1, s2"""),
    "a full counter waits one short": ("gfx803", "ds_read_b32 v0, v9;" + "ds_write_b32 v9, v8;" * 20
        + "+s_waitcnt lgkmcnt(14); v_mov_b32 v2, v0"),
    "the shorter path counts": ("gfx942", """
        global_load_dword v0, v9, s[0:1]; global_load_dword v1, v9, s[0:1]; s_cbranch_scc1 join
        global_load_dword v2, v9, s[0:1]; join:; +s_waitcnt vmcnt(1); v_mov_b32 v3, v0"""),
    "a load is carried round a loop": ("gfx942", """
        s_nop 0; loop:; +s_waitcnt vmcnt(1); v_mov_b32 v3, v0
        global_load_dword v0, v9, s[0:1]; global_store_dword v9, v3, s[0:1]; s_cbranch_scc1 loop
        s_endpgm"""),
    "a loop's inputs are waited for once": ("gfx942", """
        s_load_dword s2, s[0:1], 0; +s_waitcnt lgkmcnt(0)
        loop:; v_add_u32 v0, s2, v0; s_cbranch_scc1 loop; s_endpgm"""),
    "a wait that is there counts": ("gfx942", """
        ds_read_b32 v0, v9; s_waitcnt lgkmcnt(0); v_mov_b32 v2, v0"""),
    "LDS is read after a load to it": ("gfx942", """
        global_load_lds_dword v9, s[0:1]; +s_waitcnt vmcnt(0); ds_read_b32 v0, v9"""),
    "GFX6 stores read their data late": ("gfx600", """
        buffer_store_dword v0, off, s[0:3], 0; v_mov_b32 v1, v0
        +s_waitcnt expcnt(0); v_mov_b32 v0, 0"""),
    "an old barrier needs quiet": ("gfx900", """
        global_store_dword v9, v8, s[0:1]; +s_waitcnt vmcnt(0); s_barrier"""),
    "a newer one does not": ("gfx942", "global_store_dword v9, v8, s[0:1]; s_barrier"),
    "functions wait at both ends": ("gfx942", """
        +s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0); global_load_dword v40, v9, s[0:1]
        s_swappc_b64 s[30:31], s[4:5]; ds_read_b32 v0, v40; +s_waitcnt lgkmcnt(0)
        s_setpc_b64 s[30:31]"""),
}  # fmt: skip

MFMA = "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15]"
HAZARDS = {
    "other instructions count as wait states": ("gfx942", """
        v_readfirstlane_b32 s0, v0; s_mov_b32 s4, 0; s_nop 1; +s_nop 1
        global_load_dword v1, v2, s[0:1]"""),
    "independent work fills the gap": ("gfx942", """
        v_cmp_eq_u32 vcc, v0, v1; v_cndmask_b32 v2, v0, v1, vcc; v_mov_b32 v0, 0; v_mov_b32 v3, v2
        v_mov_b32 v4, 0; s_waitcnt vmcnt(0); v_mov_b32 v5, 0
        => v_cmp_eq_u32 vcc, v0, v1; v_mov_b32 v4, 0; s_nop 0; v_cndmask_b32 v2, v0, v1, vcc
        v_mov_b32 v0, 0; v_mov_b32 v3, v2; s_waitcnt vmcnt(0); v_mov_b32 v5, 0"""),
    "a matrix result is late": ("gfx942", f"{MFMA}; {MFMA}; +s_nop 10; v_accvgpr_read_b32 v4, a3"),
    "and later on gfx950": ("gfx950", f"{MFMA}; +s_nop 11; v_accvgpr_read_b32 v4, a3"),
    "the shorter path counts": ("gfx900", """
        v_cmp_eq_u32 vcc, v0, v1; s_cbranch_scc1 join; s_nop 7
        join:; +s_nop 2; v_div_fmas_f32 v0, v1, v2, v3"""),
    "a hazard goes round a loop": ("gfx900", """
        s_nop 0; loop:; +s_nop 0; v_mov_b32_dpp v1, v0 row_shr:1; v_mov_b32 v0, v2
        s_cbranch_scc1 loop
        s_endpgm"""),
    "a function leaves none open": ("gfx900", """
        v_readfirstlane_b32 s0, v0; +s_nop 3; s_setpc_b64 s[30:31]"""),
    "a replayed clause needs its addresses": ("gfx942", """
        s_load_dword s2, s[0:1], 0; +s_nop 0; s_load_dword s0, s[4:5], 0"""),
    "unless XNACK is off": ("gfx942:xnack-", """
        s_load_dword s2, s[0:1], 0; s_load_dword s0, s[4:5], 0"""),
    "a scalar load still reads its address": ("gfx1010", """
        s_load_dword s2, s[0:1], 0; +s_mov_b32 null, 0; v_readfirstlane_b32 s0, v0"""),
    "exec is still being read": ("gfx1010", """
        s_mov_b32 s0, exec_lo; +s_waitcnt_depctr depctr_sa_sdst(0); v_cmpx_eq_u32 v0, v1"""),
    "memory follows LDS across a branch": ("gfx1010", """
        ds_write_b32 v0, v1; s_branch next; next:; +s_waitcnt_vscnt null, 0
        global_store_dword v0, v1, s[0:1]"""),
    "or a flat access does": ("gfx1010", """
        ds_write_b32 v0, v1; s_branch next; next:; +s_waitcnt_vscnt null, 0
        flat_store_dword v[0:1], v1"""),
    "a permute follows v_cmpx": ("gfx1100", """
        v_cmpx_eq_u32 v0, v1; +v_mov_b32 v3, v3; v_permlane16_b32 v2, v3, s0, s1"""),
    "a transcendental result is late": ("gfx1100", """
        v_exp_f32 v0, v1; v_exp_f32 v2, v1; +s_waitcnt_depctr depctr_va_vdst(0)
        v_mov_b32 v3, v0"""),
    "until two more have run": ("gfx1100", """
        v_exp_f32 v0, v1; v_exp_f32 v2, v1; v_exp_f32 v4, v1; v_mov_b32 v3, v0"""),
    "forwarding is partial": ("gfx1100 +wavefrontsize64", """
        v_mov_b32 v0, 0; s_mov_b64 exec, -1; v_mov_b32 v1, 0
        +s_waitcnt_depctr depctr_va_vdst(0); v_add_f32 v2, v0, v1"""),
    "a mask is written again": ("gfx1100 +wavefrontsize64", """
        v_cndmask_b32 v0, v1, v2, s[0:1]; s_mov_b64 s[0:1], 0
        +s_waitcnt_depctr depctr_sa_sdst(0); s_mov_b32 s2, s1"""),
    "a scalar instruction reads a mask that a VALU rewrote": ("gfx1100 +wavefrontsize64", """
        v_cndmask_b32 v0, v2, v0, vcc; v_cmp_eq_u32 vcc, 7, v0
        +s_waitcnt_depctr depctr_va_vcc(0); s_and_saveexec_b64 s[0:1], vcc"""),
    "a store with an SGPR offset still reads its data": ("gfx942", """
        buffer_store_dwordx4 v[0:3], v4, s[0:3], s4 offen; +s_nop 0; v_mov_b32 v1, 0
        buffer_store_dwordx4 v[0:3], v4, s[0:3], 0 offen; +s_nop 1; v_mov_b32 v1, 0"""),
    "but not before GFX9.4": ("gfx90a", """
        buffer_store_dwordx4 v[0:3], v4, s[0:3], s4 offen; v_mov_b32 v1, 0"""),
    "an accumulator is forwarded only to the same opcode": ("gfx950", """
        v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[4:7], a[0:3]
        v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[4:7], a[0:3]
        +s_nop 5; v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[4:5], a[0:3]"""),
    "in the same formats": ("gfx950", """
        v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[0:7], v[8:15], a[0:3]
        +s_nop 9; v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[0:3], v[8:11], a[0:3] cbsz:4 blgp:4"""),
    "narrow formats take half the passes": ("gfx950", """
        v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[0:3], v[8:11], a[0:3] cbsz:4 blgp:4
        +s_nop 7; v_accvgpr_read_b32 v4, a3"""),
    "VSKIP takes effect late": ("gfx900", """
        s_setreg_b32 hwreg(HW_REG_MODE, 4, 2), s0; v_mov_b32 v0, s0; v_mov_b32 v0, s0
        s_setreg_b32 hwreg(HW_REG_MODE), s0; +s_nop 1; v_mov_b32 v0, s0"""),
    "WMMA reads a result as a factor": ("gfx1201", """
        v_wmma_f16_16x16x16_f16 v[0:3], v[4:7], v[4:7], v[0:3]
        +v_nop; v_wmma_f16_16x16x16_f16 v[8:11], v[0:3], v[4:7], v[8:11]"""),
    "an SGPR's pair was read by a VALU": ("gfx1201", """
        v_mov_b32 v0, s1; s_mov_b32 s2, 0; s_mov_b32 s4, s2; s_mov_b32 s0, 0
        +s_wait_alu depctr_sa_sdst(0); v_mov_b32 v0, s0"""),
    "as any may have been in a caller": ("gfx1201", """
        s_mov_b32 s2, 0; +s_wait_alu depctr_sa_sdst(0); s_setpc_b64 s[30:31]"""),
}  # fmt: skip

SHORT_FORMS = [
    ("gfx942", "v_add_f32_e64 v0, v1, s0 => v_add_f32_e32 v0, s0, v1"),
    ("gfx942", "v_sub_f32_e64 v0, v1, 1.0 => v_subrev_f32_e32 v0, 1.0, v1"),
    ("gfx942", "v_cmp_lt_u32_e64 vcc, v1, s0 => v_cmp_gt_u32_e32 vcc, s0, v1"),
    ("gfx942", "v_cmp_lt_u32_e64 s[2:3], v1, v0"),
    ("gfx942", "v_add_f32_e64 v0, -v1, v2"),
    ("gfx942", "v_cndmask_b32_e64 v0, v1, 0, vcc"),
    ("gfx942", "v_fma_f32 v0, v1, s0, v0 => v_fmac_f32_e32 v0, s0, v1"),
    ("gfx900", "v_fma_f32 v0, v1, s0, v0"),
    ("gfx1100", "v_fma_f32 v0, v1, v2, 0x1234 => v_fmaak_f32 v0, v1, v2, 0x1234"),
    ("gfx1100", "v_fma_f32 v0, 0x1234, v2, v3 => v_fmamk_f32 v0, v2, 0x1234, v3"),
    ("gfx1100", "v_add_f16_e64 v0, v1, v127 => v_add_f16_e32 v0, v1, v127"),
    ("gfx1100", "v_add_f16_e64 v0, v1, v128"),
    ("gfx942", "v_dot4_i32_i8 v0, v1, v2, v0 => v_dot4c_i32_i8 v0, v1, v2"),
    ("gfx942", "v_dot4_i32_i8 v0, v1, v2, 0; v_dot4_i32_i8 v0, v3, v4, v0"),
    ("gfx942", "s_add_i32 s0, -300, s0 => s_addk_i32 s0, 0xfed4"),
    ("gfx942", "s_add_i32 s0, s0, 0x8000"),
    ("gfx942", "s_cmp_eq_i32 s0, 0x8000 => s_cmpk_eq_u32 s0, 0x8000"),
    ("gfx942", "s_cmp_lt_i32 s0, 0x8000"),
    ("gfx1201", "s_cmp_lt_i32 s0, 0x100"),
]

PAIRS = [
    """v_mul_f32 v0, v4, v5; s_mov_b32 s0, 0; v_add_f32 v1, v5, v6
    => v_dual_mul_f32 v0, v4, v5 :: v_dual_add_f32 v1, v5, v6; s_mov_b32 s0, 0""",
    # Nothing rises above a wait or a load, but it may sink below one that does not need it.
    """v_mov_b32 v0, 0; global_load_b32 v4, v9, s[0:1]; s_waitcnt vmcnt(1); v_mov_b32 v1, v5
    => global_load_b32 v4, v9, s[0:1]; s_waitcnt vmcnt(1)
    v_dual_mov_b32 v0, 0 :: v_dual_mov_b32 v1, v5""",
    "v_mov_b32 v0, 0; global_load_b32 v4, v0, s[0:1]; v_mov_b32 v1, v5",
    "v_mov_b32 v0, v4; global_load_b32 v4, v9, s[0:1]; v_mov_b32 v1, v5",
    # Other work goes between a pair and one that needs it.
    """v_mul_f32 v0, v4, v5; v_add_f32 v2, v0, v0; v_not_b32 v8, v8
    v_mul_f32 v1, v5, v6; v_add_f32 v3, v1, v1
    => v_dual_mul_f32 v0, v4, v5 :: v_dual_mul_f32 v1, v5, v6; v_not_b32 v8, v8
    v_dual_add_f32 v2, v0, v0 :: v_dual_add_f32 v3, v1, v1""",
    """v_fma_f32 v0, v4, v5, 1.0; v_dot2_f32_bf16 v1, v5, v6, v1
    => v_dual_fmaak_f32 v0, v4, v5, 0x3f800000 :: v_dual_dot2acc_f32_bf16 v1, v5, v6""",
    "v_mov_b32 v0, 0; v_dot2_f32_bf16 v1, v5, v6, v3",
    """v_mul_f32 v0, v4, v5; v_sub_f32 v1, v8, v9
    => v_dual_mul_f32 v0, v4, v5 :: v_dual_subrev_f32 v1, v9, v8""",
    """v_mov_b32 v0, v4; v_mov_b32 v1, v8
    => v_dual_mov_b32 v0, v4 :: v_dual_add_nc_u32 v1, 0, v8""",
    """v_and_b32 v0, v4, v5; v_xor_b32 v2, v0, v0; v_mov_b32 v1, 0
    => v_dual_mov_b32 v1, 0 :: v_dual_and_b32 v0, v4, v5; v_xor_b32 v2, v0, v0""",
    "v_mov_b32 v0, v4; v_mov_b32 v2, v5",  # both results are even
    "v_mov_b32 v0, v5; v_mov_b32 v1, v0",
    "v_mov_b32 v0, 0x100; v_mov_b32 v1, 0x200",
    "v_mov_b32 v0, 0; s_mov_b32 exec_lo, s0; v_mov_b32 v1, 0",
    "v_cndmask_b32 v0, s0, v4, vcc_lo; v_mov_b32 v1, s1",
    "v_mov_b32 v0, 0; v_xor_b32 v2, v0, v0; v_mov_b32 v1, v2",
]

HINTS = [
    """+s_clause 1; s_load_b32 s2, s[0:1], 0; s_load_b32 s3, s[0:1], 4
    global_load_b32 v0, v9, s[0:1]; global_store_b32 v9, v8, s[0:1]""",
    """v_mov_b32 v0, 0; v_mov_b32 v1, 0
    +s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(VALU_DEP_1)
    v_not_b32 v2, v0; v_not_b32 v3, v2""",
    "global_store_b32 v9, v200, s[0:1]; +s_nop 0; +s_sendmsg sendmsg(MSG_DEALLOC_VGPRS); s_endpgm",
    "global_store_b32 v9, v8, s[0:1]; s_endpgm",
    "v_exp_f32 v0, v1; s_waitcnt_depctr depctr_va_vdst(0); v_not_b32 v2, v0",
    "v_mov_b32 v0, 0; v_mul_lo_u32 v1, v2, v3; v_not_b32 v2, v0",
    "v_mov_b32 v0, 0; next:; +s_delay_alu instid0(VALU_DEP_1); v_not_b32 v2, v0",
    "scratch_store_b32 off, v200, s0; global_store_b32 v9, v8, s[0:1]; s_endpgm",
]


@pytest.mark.parametrize("name", WAITS)
def test_waits(name):
    check(insert_waits, *WAITS[name])


@pytest.mark.parametrize("name", HAZARDS)
def test_hazards(name):
    check(avoid_hazards, *HAZARDS[name])


@pytest.mark.parametrize(("processor", "case"), SHORT_FORMS)
def test_short_forms(processor, case):
    check(shorten, processor, case)


@pytest.mark.parametrize("case", PAIRS)
def test_dual_issue(case):
    check(pair_instructions, "gfx1100", case)


@pytest.mark.parametrize(("last", "pairs"), [(30, 8), (95, 0)])
def test_a_factor_gets_a_twin_if_a_register_is_free(last, pairs):
    scaling = [f"v_mul_f32 v{n}, v{n}, v{last}" for n in range(16)]
    function = read(";".join(scaling), "gfx1100")
    pair_instructions(function)
    lines = listing(function)
    assert sum("::" in line for line in lines) == pairs
    assert sum(f"v{last + 1}" in line for line in lines) == pairs + (pairs > 0)


@pytest.mark.parametrize("case", HINTS)
def test_hints(case):
    check(add_hints, "gfx1100", case)


def test_gfx90a_shifts_by_no_amount_in_its_last_vgpr():
    swaps = "v_swap_b32 v6, v2; v_swap_b32 v7, v3"
    case = f"v_lshlrev_b64 v[6:7], v7, v[0:1] => {swaps}; v_lshlrev_b64 v[2:3], v3, v[0:1]; {swaps}"
    check(work_around_faults, "gfx90a", case)
    check(work_around_faults, "gfx90a", "v_lshlrev_b64 v[8:9], v7, v[0:1]")


def peepholes_with_dead_s0(function):
    """And vcc dies in the last instruction."""
    for operation in function.blocks[0].operations:
        is_last = operation is function.blocks[0].operations[-1]
        for operand in operation.results[1:] + operation.sources:
            operand.dead = int(operand.place == 0 or (is_last and operand.place == VCC))
    apply_peepholes(function)


@pytest.mark.parametrize(
    "case",
    [
        """v_cmp_lt_f32_e64 s0, v0, v1; v_mov_b32 v2, 0; s_and_b32 exec_lo, exec_lo, s0
        => v_mov_b32 v2, 0; v_cmpx_lt_f32_e64 v0, v1""",
        """v_cmp_lt_u32_e64 s0, v0, v1; s_andn2_b32 exec_lo, exec_lo, s0
        => v_cmpx_ge_u32_e64 v0, v1""",
        "v_cmp_lt_f32_e64 s0, v0, v1; s_andn2_b32 exec_lo, exec_lo, s0",
        "v_cmp_lt_u32_e64 s0, v0, v1; v_mov_b32 v1, 0; s_and_b32 exec_lo, exec_lo, s0",
        "v_cmp_lt_u32_e64 s1, v0, v1; s_and_b32 exec_lo, exec_lo, s1",
        "v_add_co_u32 v0, s0, v1, v2 => v_add_co_u32 v0, null, v1, v2",
        "v_add_co_u32 v0, s1, v1, v2",
        """v_add_co_ci_u32_e64 v0, s0, v1, v2, vcc_lo
        => v_add_co_ci_u32_e64 v0, vcc_lo, v1, v2, vcc_lo""",
        """v_cmp_lt_f32_e64 vcc_lo, v0, v1; v_cndmask_b32_e64 v2, v3, 0, vcc_lo
        => v_cmp_nlt_f32_e64 vcc_lo, v0, v1; v_cndmask_b32_e64 v2, 0, v3, vcc_lo""",
        """v_cmp_lt_f32_e64 vcc_lo, v0, v1; v_cndmask_b32_e64 v2, v3, 0, vcc_lo
        s_mov_b32 s1, vcc_lo""",
        "v_cmp_class_f32_e64 vcc_lo, v0, v1; v_cndmask_b32_e64 v2, v3, 0, vcc_lo",
        """v_cmp_lt_f32_e64_dpp vcc_lo, v0, v1 row_shr:1 row_mask:0xf bank_mask:0xf
        v_cndmask_b32_e64 v2, v3, 0, vcc_lo""",
    ],
)
def test_peepholes(case):
    check(peepholes_with_dead_s0, "gfx1100", case)
