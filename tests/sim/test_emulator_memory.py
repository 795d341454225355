"""Addressing: global, flat, scratch, buffers and LDS, and atomics on them."""

import numpy as np
import pytest
from emulator_kit import execute

import wavesmith

WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"
LDS = {"group_segment_fixed_size": 1024}
SCRATCH = {"private_segment_fixed_size": 32, "enable_private_segment": 1}
SWIZZLED = {
    "private_segment_fixed_size": 32,
    "user_sgpr_private_segment_buffer": 1,
    "user_sgpr_flat_scratch_init": 1,
    "system_sgpr_private_segment_wavefront_offset": 1,  # in s9
}


def descriptor(records):
    return f"s_mov_b64 s[20:21], s[18:19]; s_mov_b32 s22, {records}; s_mov_b32 s23, 0x31000000;"


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100", "gfx1201"])
def test_a_buffer_is_range_checked_dword_by_dword(mcpu):
    body = (
        descriptor(20)
        + "s_mov_b32 s4, 0; buffer_load_dwordx2 v[2:3], v0, s[20:23], s4 offen offset:8"
    )
    result = execute(body, mcpu, memory=np.arange(1, 9, dtype=np.uint32), v0=[0, 8, 12, 1 << 31])
    assert result[2:4, :4].T.tolist() == [[3, 4], [5, 0], [0, 0], [0, 0]]


def test_a_store_beyond_a_buffers_range_is_dropped():
    memory = np.zeros(8, np.uint32)
    execute(
        descriptor(12) + "v_lshlrev_b32 v0, 2, v44; buffer_store_dword v1, v0, s[20:23], 0 offen",
        memory=memory,
        v1=[7],
    )
    assert memory.tolist() == [7, 7, 7, 0, 0, 0, 0, 0]


def test_a_load_straight_to_lds():
    body = f"""
        s_mov_b32 m0, 256; v_lshlrev_b32 v1, 2, v44; v_xor_b32 v0, 252, v1
        global_load_lds_dword v0, s[18:19]; {WAIT}; ds_read_b32 v2, v1 offset:256
    """
    result = execute(body, memory=np.arange(64, dtype=np.uint32), settings=LDS)
    assert result[2].tolist() == list(range(63, -1, -1))
    with pytest.raises(wavesmith.Fault, match="LDS with no wait on vmcnt for 'global_load_lds"):
        execute(body.replace(WAIT, ""), memory=np.zeros(64), settings=LDS)
    execute(body.replace(WAIT, "").replace("offset:256", ""), memory=np.zeros(64), settings=LDS)


@pytest.mark.parametrize(("mcpu", "expected"), [("gfx900", 0xFF80BBBB), ("gfx942", 0xFF800000)])
def test_ecc_makes_a_half_load_write_the_whole_register(mcpu, expected):
    result = execute(
        "global_load_sbyte_d16_hi v1, v0, s[18:19]",
        mcpu,
        memory=np.array([-128], np.int8),
        v1=[0xAAAABBBB],
    )
    assert result[1, 0] == expected


def test_one_flat_load_reaches_all_three_segments():
    body = """
        v_mov_b32 v4, 8; ds_write_b32 v4, v1; scratch_store_dword off, v2, off offset:8
        s_mov_b64 s[4:5], src_shared_base; s_mov_b64 s[6:7], src_private_base
        v_mov_b64 v[6:7], s[18:19]
        s_mov_b64 exec, 1; v_mov_b64 v[6:7], s[4:5]; s_mov_b64 exec, 2; v_mov_b64 v[6:7], s[6:7]
        s_mov_b64 exec, 7; flat_load_dword v3, v[6:7] offset:8
    """
    result = execute(
        body, memory=np.arange(4, dtype=np.uint32), settings=LDS | SCRATCH, v1=[10], v2=[20]
    )
    assert result[3, :3].tolist() == [10, 20, 2]


def test_flat_takes_its_segment_from_the_base_alone():
    body = """
        s_mov_b64 s[4:5], src_shared_base
        v_lshl_add_u64 v[0:1], s[4:5], 0, -4
        flat_load_dword v2, v[0:1] offset:4
    """
    with pytest.raises(wavesmith.Fault, match="in no buffer"):
        execute(body, settings=LDS)


def test_a_scratch_address_register_is_unsigned():
    with pytest.raises(wavesmith.Fault, match="outside scratch"):
        execute("scratch_load_dword v1, v0, off offset:8", settings=SCRATCH, v0=[2**32 - 4])


def test_buffer_and_flat_scratch_are_the_same_memory():
    body = """
        s_add_u32 flat_scratch_lo, s6, s9; s_addc_u32 flat_scratch_hi, s7, 0
        s_add_u32 s0, s0, s9; s_addc_u32 s1, s1, 0; s_movk_i32 s20, 8 * 64
        buffer_store_dword v44, off, s[0:3], s20 offset:4; scratch_load_dword v1, v0, off
    """
    assert execute(body, "gfx900", waves=3, settings=SWIZZLED, v0=[12])[1].tolist() == list(
        range(192)
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("scratch_load_dword v1, v0, off", "flat_scratch does not point"),
        ("buffer_load_dword v1, off, s[0:3], 0", "outside scratch.*wave 1"),
        (
            "s_add_u32 s0, s0, s9; s_addc_u32 s1, s1, 0; buffer_load_dword v1, off, s[0:3], 4",
            "another lane's scratch",
        ),
    ],
)
def test_scratch_that_the_kernel_did_not_set_up(body, message):
    with pytest.raises(wavesmith.Fault, match=message):
        execute(body, "gfx900", waves=2, settings=SWIZZLED)


def test_lds_on_gfx8_needs_m0_and_alignment():
    with pytest.raises(wavesmith.Fault, match="limit in m0"):
        execute("s_mov_b32 m0, 8; ds_read_b32 v1, v0 offset:16", "gfx803", settings=LDS)
    with pytest.raises(wavesmith.Fault, match="multiple of 8"):
        execute("s_mov_b32 m0, -1; ds_read_b64 v[2:3], v0 offset:4", "gfx803", settings=LDS)


def test_two_lds_addresses():
    body = """
        ds_write2st64_b32 v0, v1, v2 offset0:1 offset1:2
        ds_read2_b32 v[4:5], v0 offset0:128 offset1:64
    """
    assert execute(body, settings=LDS, v1=[1], v2=[2])[4:6, 0].tolist() == [2, 1]


def test_atomic_lanes_take_turns():
    memory = np.array([100, 200], np.uint32)
    result = execute(
        "global_atomic_add v2, v0, v1, s[18:19] sc0", waves=2, memory=memory, v0=[0, 4], v1=[1, 2]
    )
    assert memory.tolist() == [164, 328]
    assert sorted(result[2, ::2]) == list(range(100, 164))


def test_just_one_lane_wins_a_compare_and_swap():
    memory = np.array([1000], np.uint32)
    result = execute(
        "global_atomic_cmpswap v1, v0, v[2:3], s[18:19] sc0",
        waves=2,
        memory=memory,
        v2=range(128),
        v3=[1000],
    )
    assert np.flatnonzero(result[1] == 1000).tolist() == memory.tolist()


@pytest.mark.parametrize(
    ("mcpu", "exchange"),
    [("gfx942", "ds_cmpst_b32 v0, v1, v2"), ("gfx1100", "ds_cmpstore_b32 v0, v2, v1")],
)
def test_the_order_of_an_lds_compare_and_store(mcpu, exchange):
    result = execute(
        f"ds_write_b32 v0, v1; {exchange}; ds_read_b32 v3, v0", mcpu, settings=LDS, v1=[5], v2=[6]
    )
    assert result[3, 0] == 6
