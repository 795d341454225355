"""The timing model, on kernels whose cycles follow from published rates by hand."""

import numpy as np
import pytest
from emulator_kit import kernel, launch

from wavesmith.target.processors import get_target

ADD = "v_add_f32 v1, v1, v1;"
OTHER_ADDS = "".join(f"v_add_f32 v{n}, v0, v0;" for n in range(1, 11))
MFMA = "v_mfma_f32_32x32x16_f16 v[16:31], v[4:7], v[8:11], v[16:31];"
LDS = {"group_segment_fixed_size": 32768}
DRAIN = "s_waitcnt vmcnt(0) lgkmcnt(0);"


def report(body, mcpu="gfx942", waves=1, groups=1, memory=1 << 20, settings=None, **options):
    """`waves` are those of a work-group. They go to the four SIMDs in turn."""
    code = kernel(body, mcpu, **(settings or {}))
    group = waves * get_target(mcpu).wave_size
    return launch(code, np.zeros(memory, np.uint8), items=group * groups, group=group, **options)


def cycles(body, mcpu="gfx942", before="", **options):
    """What `body` adds."""
    longer, shorter = (report(text, mcpu, **options).cycles for text in (before + body, before))
    return longer - shorter


def loop(body, rounds=20):
    return f"""
        s_mov_b32 s20, {rounds}; again: {body}
        s_sub_u32 s20, s20, 1; s_cmp_lg_u32 s20, 0; s_cbranch_scc1 again;
    """


@pytest.mark.parametrize(
    ("mcpu", "body", "expected"),
    [
        ("gfx942", ADD * 10, 40),
        ("gfx942", "v_exp_f32 v1, v1", 16),
        ("gfx950", "v_exp_f32 v1, v1", 8),
        ("gfx900", "v_mul_lo_u32 v1, v1, v1", 16),
        ("gfx942", "s_nop 7", 32),
        ("gfx942", "s_branch on; s_nop 0; on:", 20),
        ("gfx942", "s_cmp_eq_u32 0, 1; s_cbranch_scc1 on; s_nop 0; on:", 12),
        ("gfx942", "v_readfirstlane_b32 s4, v0; s_add_u32 s4, s4, 1", 20),
        ("gfx1100", OTHER_ADDS, 10),
        ("gfx1100", ADD * 10, 46),
        ("gfx1100", "v_exp_f32 v1, v0; v_add_f32 v2, v1, v1", 11),
        ("gfx1100", "v_exp_f32 v1, v0; v_mov_b32 v2, 0; v_exp_f32 v3, v0", 5),
        ("gfx1100", "v_mov_b32 v1, 0; s_delay_alu instid0(VALU_DEP_1); v_mov_b32 v2, 0", 6),
        ("gfx1201", "v_mov_b32 v1, 0; s_wait_alu 0x0fff; v_mov_b32 v2, 0", 18),
        ("gfx1100", "s_sleep 2", 129),
    ],
)
def test_a_lone_waves_issue_and_stalls(mcpu, body, expected):
    assert cycles(body, mcpu) == expected


def test_waves_of_a_simd_share_its_vector_unit_but_overlap_scalar_work():
    vector, scalar = ADD * 100, "s_add_u32 s4, s4, 1;" * 100
    assert cycles(vector, waves=4) == 400
    assert cycles(vector, waves=8) == pytest.approx(800, abs=16)
    assert cycles(scalar, waves=8) == pytest.approx(800, abs=16)
    assert cycles((ADD + "s_add_u32 s4, s4, 1;") * 100, waves=8) == pytest.approx(800, abs=80)


def test_s_delay_alu_lets_other_waves_fill_a_stall():
    hinted = f"s_delay_alu instid0(VALU_DEP_1); {ADD}"
    assert cycles(ADD * 100, "gfx1100", waves=16) == pytest.approx(4 * 500, rel=0.05)
    assert cycles(hinted * 100, "gfx1100", waves=16) < 750


@pytest.mark.parametrize(
    ("filler", "expected"),
    [("", 32), (ADD * 6, 32), (ADD * 7, 36), ("v_pk_add_f32 v[2:3], v[2:3], v[2:3];", 36)],
)
def test_six_vector_instructions_hide_behind_a_matrix_instruction(filler, expected):
    step = MFMA + filler
    assert cycles(step * 10, "gfx950", before=step) == 10 * expected


def test_products_of_floats_and_wmma_take_the_vector_unit():
    single = "v_mfma_f32_16x16x4_f32 v[16:19], v4, v5, v[16:19];" + ADD
    assert cycles(single * 10, before=single) == 360
    wmma = "v_wmma_f32_16x16x16_f16 v[16:23], v[4:7], v[8:11], v[16:23];" + ADD
    assert cycles(wmma * 10, "gfx1201", before=wmma) == 170


def test_priority_then_age_decides_who_issues():
    def stalled(prologue):
        """Waves 0 and 4 share a SIMD, and each has code of its own."""
        body = f"""
            v_readfirstlane_b32 s4, v0; s_cmp_lt_u32 s4, 256; s_cbranch_scc0 young
            {ADD * 320} s_endpgm; young: {prologue}; {ADD * 320}
        """
        profile = report(body, waves=8, profile=True).profile
        stalls = [each.cycles.get("vector unit", 0) for each in profile.instructions.values()]
        return sum(stalls[:326]), sum(stalls[326:])

    old, young = stalled("")
    assert young > 5 * old
    old, young = stalled("s_setprio 1")
    assert old > 3 * young


def test_a_barrier_makes_all_wait_for_the_slowest():
    body = "v_readfirstlane_b32 s4, v0; s_cmp_eq_u32 s4, {}; s_cbranch_scc0 {}; s_sleep 10; {}:;"
    first, second = body.format(0, "a", "a"), body.format(64, "b", "b")
    apart, together = (report(first + x + second, waves=2).cycles for x in ("", "s_barrier;"))
    assert together - apart == pytest.approx(640, abs=24)


def test_work_between_a_load_and_its_wait_is_free():
    load = "s_load_dword s4, s[16:17];"
    assert (
        cycles(f"{load} {ADD * 10} s_waitcnt 0")
        == cycles(f"{load} s_waitcnt 0")
        == cycles(f"{load} s_waitcnt 0; {ADD * 10}") - 40
    )


def lds_cycles(mcpu, instruction, address):
    """Each SIMD's cycles for one access, with all four at work."""
    before = f"v_and_b32 v1, 63, v0; {address};"
    burst = f"{instruction};" * 64
    return round(cycles(burst, mcpu, before + burst, waves=4, settings=LDS) / 64)


@pytest.mark.parametrize(
    ("mcpu", "instruction", "shift", "expected"),
    [
        ("gfx950", "ds_read_b128 v[4:7], v1", 4, 16),
        ("gfx950", "ds_read_b128 v[4:7], v1", 5, 32),
        ("gfx950", "ds_read_b64 v[4:5], v1", 3, 8),
        ("gfx942", "ds_read_b128 v[4:7], v1", 4, 32),
        ("gfx942", "ds_read_b32 v4, v1", 2, 8),
        ("gfx942", "ds_read_b32 v4, v1", 7, 256),
        ("gfx942", "ds_read_b32 v4, v1", 0, 8),  # lanes that share a dword share its turn
        ("gfx942", "ds_read2_b32 v[4:5], v1 offset1:1", 3, 32),
    ],
)
def test_lds_rates_and_bank_conflicts(mcpu, instruction, shift, expected):
    assert lds_cycles(mcpu, instruction, f"v_lshlrev_b32 v1, {shift}, v1") == expected


def test_atomics_on_one_address_take_turns():
    assert lds_cycles("gfx942", "ds_add_u32 v1, v0", "v_mov_b32 v1, 0") == 256


@pytest.mark.parametrize(("mcpu", "conflicts"), [("gfx1100", 1), ("gfx1201", 0)])
def test_a_wide_read_conflicts_within_its_generations_phases(mcpu, conflicts):
    """Only lanes 0 and 20 are on, and they meet in a bank."""
    body = "v_lshlrev_b32 v1, 7, v0; s_mov_b32 exec_lo, 0x100001; ds_load_b128 v[4:7], v1"
    profile = report(body, mcpu, settings=LDS, profile=True).profile
    assert sum(each.conflicts for each in profile.instructions.values()) == conflicts


def test_eight_lds_requests_queue_before_issue_stalls():
    def stalled(count):
        body = "v_lshlrev_b32 v1, 7, v0;" + "ds_read_b32 v4, v1;" * count
        profile = report(body, settings=LDS, profile=True).profile
        return [each.cycles.keys() != {"issue"} for each in profile.instructions.values()][3:-1]

    assert stalled(10) == [False] * 8 + [True] * 2


def load(offset=0, width="dword v4", bits=""):
    return f"global_load_{width}, v1, s[16:17] offset:{offset} {bits};"


def test_latency_follows_the_level_that_has_the_line():
    before = "v_mov_b32 v1, 0;" + load() + DRAIN
    first, second, memory = (
        cycles(each + DRAIN, before=before) for each in (load(), load(bits="sc1"), load(1024))
    )
    assert (first, second, memory) == pytest.approx((120, 213, 455), rel=0.06)


def test_a_cache_forgets_what_does_not_fit():
    def misses(kilobytes):
        sweep = loop(f"{load(0, 'dwordx4 v[4:7]')} v_add_u32 v1, 1024, v1;", kilobytes)
        body = f"v_lshlrev_b32 v1, 4, v0; {sweep}"
        profile = report(body + body.replace("again", "anew"), profile=True).profile
        loads = [each for each in profile.instructions.values() if each.lines > 1]
        return [(each.l1_misses, each.l2_misses) for each in loads]

    assert misses(32) == [(256, 256), (0, 0)]
    assert misses(33) == [(264, 264), (264, 0)]


@pytest.mark.parametrize(("shift", "expected"), [(4, 64), (6, 128), (7, 256)])
def test_loads_are_served_by_the_line(shift, expected):
    before = f"v_and_b32 v1, 63, v0; v_lshlrev_b32 v1, {shift}, v1;"
    burst = load(0, "dwordx4 v[4:7]") * 50 + DRAIN
    each = cycles(burst, before=before + burst, waves=4) / 50
    assert each == pytest.approx(expected, rel=0.05)


def test_scratch_is_interleaved_so_that_a_waves_spill_is_two_lines():
    settings = {"private_segment_fixed_size": 256, "enable_private_segment": 1}
    body = "scratch_store_dword off, v0, off offset:16"
    profile = report(body, settings=settings, profile=True).profile
    assert [each.lines for each in profile.instructions.values()] == [1, 0, 2, 0]


STREAM = "v_lshlrev_b32 v1, 4, v0; v_lshl_add_u32 v1, s2, {}, v1;" + "".join(
    load(1024 * n, "dwordx4 v[4:7]") for n in range(4)
)
GROUP_IDS = {"system_sgpr_workgroup_id_x": 1}


def test_a_launch_that_fills_the_chip_shares_dram_unless_it_shares_its_data():
    def rate(groups, shift, memory):
        done = report(STREAM.format(shift), groups=groups, memory=memory, settings=GROUP_IDS)
        return groups * 4096 / done.cycles

    assert rate(1024, 12, 4 << 20) == pytest.approx(5.3e12 / 2.1e9 / 304, rel=0.05)
    assert rate(1024, 0, 8192) > 40


def test_lds_limits_the_work_groups_that_run_at_once():
    def time(lds):
        return report("s_sleep 100", groups=4, dynamic_lds=lds).cycles // 6400

    assert [time(lds) for lds in (16384, 16385, 32768, 32769)] == [1, 2, 2, 4]


def test_a_large_launch_is_sampled_and_scaled():
    done = report(ADD * 400, groups=640, profile=True)
    assert done.profile.share == 0.2
    assert done.cycles == pytest.approx(640 * 400, rel=0.02)


def test_steady_cycles_leave_out_the_idle_simds_of_a_small_launch():
    assert report(ADD * 400, steady=True).cycles == pytest.approx(400, rel=0.02)


def test_timing_can_be_turned_off_unless_a_profile_is_wanted():
    assert report(ADD, timed=False).cycles == 0
    assert report(ADD, timed=False, profile=True).cycles == report(ADD).cycles


def test_a_very_long_wave_is_recorded_in_part(monkeypatch):
    whole = report(loop(ADD * 8, 2000)).cycles
    monkeypatch.setattr("wavesmith.sim.timing.recorder._LONGEST_RECORD", 1500)
    done = report(loop(ADD * 8, 2000), profile=True)
    assert done.profile.share == pytest.approx(0.75, abs=0.01)
    assert done.cycles == pytest.approx(whole, rel=0.01)


def test_the_profile_accounts_for_every_cycle_and_names_the_access():
    body = f"v_lshlrev_b32 v1, 7, v0; {load()} ds_read_b32 v5, v1; {DRAIN} {MFMA * 2}"
    done = report(body, "gfx950", settings=LDS, profile=True)
    rows = done.profile.instructions
    assert sum(sum(each.cycles.values()) for each in rows.values()) == done.cycles
    assert {address: each.count for address, each in rows.items()} == done.counts
    _, _, _, access, read, wait, _, second, _ = rows
    assert rows[wait].awaited == {access: rows[wait].cycles["wait"]}
    assert (rows[access].lines, rows[read].conflicts) == (64, 31)
    assert rows[second].cycles == {"issue": 4, "matrix unit": 28}
    assert report(body, "gfx950", settings=LDS).cycles == done.cycles


def test_the_main_loop_has_a_pace_a_bound_and_a_timeline():
    body = loop(ADD, 3).replace("again", "brief") + loop(MFMA * 4 + ADD * 10)
    found = report(body, "gfx950", profile=True).profile.loop
    assert (found.rounds, found.waves, len(found.addresses)) == (20, 1, 17)
    assert (found.bound, found.bounds["vector"]) == (128, 72)
    assert found.cycles == pytest.approx(3 * 32 + 8 + 40 + 28, abs=1)
    assert found.timeline[-1].end - found.timeline[0].start == 172
    assert [span.until - span.start for span in found.timeline if span.holds] == [32] * 4


def test_the_pace_of_a_loop_is_not_that_of_a_moment_in_which_waves_overlap():
    """Wave 4 shares the first SIMD. It starts late, and runs two rounds to the others' sixty."""
    count = "v_readfirstlane_b32 s4, v0; s_cmp_lt_u32 s4, 256; s_cselect_b32 s5, 60, 2"
    body = f"{count}; s_cbranch_scc1 go; s_sleep 20; go: {loop(ADD * 4, 's5')}"
    found = report(body, waves=8, profile=True).profile.loop
    assert found.waves == 2
    assert found.bound <= found.cycles == pytest.approx(44, rel=0.05)


def test_a_function_that_is_called_twice_is_no_loop():
    body = (
        f"s_call_b64 s[30:31], f; s_call_b64 s[30:31], f; s_endpgm; f: {ADD} s_setpc_b64 s[30:31]"
    )
    assert report(body, profile=True).profile.loop is None
