"""Functions with so many far-reaching values that they are spilled before liveness is found."""

import tracemalloc

import numpy as np
import pytest

import wavesmith
from benchmarks.families import call_chain, deep_loops, deep_nest, live_across_blocks, state_machine

DIVERGENT_NEST = deep_nest(1400).replace("icmp ne i32 %n,", "icmp ne i32 %x0,")


@pytest.mark.parametrize(
    ("ir", "n", "verify"),  # the symbolic checker is slow on hundreds of nested loops
    [(DIVERGENT_NEST, 0, True), (deep_loops(3200), 1, False), (live_across_blocks(3900), 7, True)],
    ids=["masks", "counters", "vectors"],
)
def test_the_result_is_the_interpreters(ir, n, verify):
    ir = ir.replace("ptr addrspace(1) %p\n", "ptr addrspace(1) %at\n")  # so that nothing races
    inputs = wavesmith.Inputs([np.arange(64, dtype=np.int32) * 3, np.int32(n)], (64,), (64,))
    report = wavesmith.check(ir, "gfx942", inputs=inputs, verify=verify)
    assert report, report


def test_a_state_machine_makes_its_constants_again_where_it_needs_them():
    ir = state_machine(2400).replace("[ 0, %entry ]", "[ 290, %entry ]")  # near its last state
    assert wavesmith.compile(ir, "gfx942").kernels["k"].metadata[".sgpr_spill_count"] < 10
    inputs = wavesmith.Inputs([np.int32([5, 9]), np.int32(1 << 22)], (2,), (2,))
    report = wavesmith.check(ir, "gfx942", inputs=inputs, verify=False)
    assert report, report


def test_memory_is_linear_in_the_depth_of_calls():
    def peak(size):
        ir = call_chain(size)
        tracemalloc.start()
        try:
            wavesmith.compile(ir, "gfx942", opt_level=0, jobs=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(32)  # fills the tables
    assert peak(1600) < 6 * peak(320)


def test_more_scalars_than_lanes_to_hold_them():
    with pytest.raises(wavesmith.Error, match="spilled SGPRs in 8 VGPRs"):
        wavesmith.compile(deep_loops(4000), mcpu="gfx1100", max_vgprs=8)


def test_nests_that_follow_each_other_share_their_slots():
    nests = [deep_loops(size, depth=460) for size in (4600, 9200)]
    one, two = (wavesmith.compile(ir, mcpu="gfx942").kernels["k"] for ir in nests)
    assert 400 < two.metadata[".sgpr_spill_count"] < 1.1 * one.metadata[".sgpr_spill_count"]


def test_a_scalar_is_moved_in_a_block_whose_vector_reloads_have_no_place_yet():
    fixed = """
      %s = call i32 asm sideeffect "s_mov_b32 $0, 5", "={s20}"()
      %t = call i32 asm sideeffect "s_mov_b32 $0, 6", "={s20}"()
      call void asm sideeffect "; $0 $1", "s,s"(i32 %s, i32 %t)
      call void asm sideeffect "; $0", "{s21}"(i32 %s)
      call void asm sideeffect "; $0 $1", "{s20},s"(i32 %s, i32 %t)
      ret void"""
    code = wavesmith.compile(
        live_across_blocks(3900).replace("ret void", fixed), "gfx942", verify=True
    )
    assert code.kernels["k"].scratch_bytes
