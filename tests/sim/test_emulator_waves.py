"""Several waves: parting and meeting, barriers, races and the timing model."""

import numpy as np
import pytest
from emulator_kit import execute, kernel, launch

import wavesmith

LDS = {"group_segment_fixed_size": 1024}
WAVE = "v_readfirstlane_b32 s4, v0; s_lshr_b32 s4, s4, 6;"


def test_waves_that_loop_differently_each_get_their_own_result():
    body = """
        v_readfirstlane_b32 s4, v0; s_mov_b32 s5, 0
        again: s_add_u32 s5, s5, s4; v_add_u32 v1, v1, v44; s_sub_u32 s4, s4, 1
        s_cmp_lg_u32 s4, 0; s_cbranch_scc1 again; v_mov_b32 v2, s5
    """
    trips = np.repeat([3, 1, 7, 3, 2], 64)
    result = execute(body, waves=5, v0=trips.tolist())
    assert result[1].tolist() == (trips * np.arange(320)).tolist()
    assert result[2].tolist() == (trips * (trips + 1) // 2).tolist()


def test_a_wave_that_waits_for_another_does_not_starve_it():
    body = f"""
        {WAVE} v_mov_b32 v1, 0; s_cmp_eq_u32 s4, 1; s_cbranch_scc1 signal
        spin: global_load_dword v2, v1, s[16:17]; s_waitcnt vmcnt(0)
        v_cmp_eq_u32 vcc, 0, v2; s_cbranch_vccnz spin
        global_store_dword v1, v2, s[16:17] offset:4; s_endpgm
        signal: v_mov_b32 v2, 7; global_store_dword v1, v2, s[16:17]
    """
    flags = np.zeros(2, np.uint32)
    launch(kernel(body), flags, items=128)
    assert flags.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("mcpu", "barrier"),
    [("gfx1100", "s_barrier"), ("gfx1201", "s_barrier_signal -1; s_barrier_wait -1")],
)
def test_a_barrier_holds_a_wave_for_one_that_is_behind(mcpu, barrier):
    body = f"""
        v_readfirstlane_b32 s4, v44; s_cmp_eq_u32 s4, 0; s_cbranch_scc0 late
        meet: {barrier}; ds_load_b32 v2, v0; s_branch done
        late: ds_store_b32 v0, v1; s_branch meet; done:
    """
    assert set(execute(body, mcpu, waves=2, settings=LDS, v1=[5])[2]) == {5}


def findings(body):
    prologue = "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 256, v1; v_mov_b32 v3, 0;" + WAVE
    report = launch(kernel(prologue + body, **LDS), items=256, group=128, find_races=True)
    return [f"{each.kind}: {each.message}" for each in report.findings]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ds_write_b32 v1, v0", "ds_read_u8 v4, v2 offset:3"),
        ("ds_read_b32 v4, v2", "ds_write_b32 v1, v0"),
        ("ds_write_b32 v1, v0", "ds_write_b32 v2, v0"),
        ("ds_add_u32 v3, v0", "ds_read_b32 v4, v3"),
    ],
)
def test_a_race_is_reported_with_both_instructions_until_a_barrier_parts_them(first, second):
    (race,) = findings(f"{first}; {second}")
    assert race.startswith("race") and first in race and second in race
    assert findings(f"{first}; s_waitcnt lgkmcnt(0); s_barrier; {second}") == []


def test_waves_race_within_one_instruction():
    (race,) = findings("ds_write_b32 v3, v0")
    assert "writes LDS address 0x0" in race


@pytest.mark.parametrize(
    "body",
    [
        "ds_write_b32 v1, v0; v_xor_b32 v1, 4, v1; ds_read_b32 v4, v1",  # within a wave
        "ds_write_b8 v0, v0",  # neighbouring bytes
        "ds_write_b32 v3, v3",  # the same value
        "ds_add_u32 v3, v0; ds_max_u32 v3, v0",
    ],
)
def test_what_is_no_race(body):
    assert findings(body) == []


def test_a_barrier_that_a_wave_never_reaches():
    (finding,) = findings("s_cmp_eq_u32 s4, 0; s_cbranch_scc1 done; s_barrier; done:")
    assert finding.startswith("barrier: wave 1 of work-group (0, 0, 0) waits at 's_barrier'")
    assert finding.endswith("wave 0 ended without reaching it")


def test_waves_that_meet_at_different_barriers():
    (finding,) = findings(
        "s_cmp_eq_u32 s4, 0; s_cbranch_scc1 other; s_barrier; s_endpgm; other: s_barrier"
    )
    assert finding.count("'s_barrier' at") == 2


def test_waiting_at_a_barrier_that_was_not_signalled():
    with pytest.raises(wavesmith.Fault, match="never completes this barrier"):
        launch(kernel("s_barrier_wait -1", "gfx1201"))


def test_the_report_counts_each_waves_instructions():
    report = launch(
        kernel(f"{WAVE} s_cmp_eq_u32 s4, 0; s_cbranch_scc1 done; s_nop 0; done:"), items=192
    )
    assert (report.waves, report.instructions) == (3, 3 * 7 + 2)
    assert sorted(report.counts.values()) == [2] + [3] * 7
