"""Intrinsics that are one instruction of a few processors, or a short loop."""

import numpy as np
import pytest
from both_compilers import LANES, kernel, ours, run

import wavesmith

IDS = np.arange(LANES)
OTHER = "%other = xor i32 %id, 5\n%bytes = shl i32 %other, 2\n%real = uitofp i32 %id to float\n"


@pytest.mark.parametrize(
    ("mcpu", "type", "call", "wanted"),
    [
        ("gfx950", "i32", "prng.b32(i32 %id)", 2 * IDS),
        ("gfx950", "i32", "bitop3.i32(i32 %id, i32 %other, i32 0, i32 48)", IDS & 5),
        ("gfx950", "i16", "ashr.pk.u8.i32(i32 %id, i32 9999, i32 1)", IDS // 2 + 0xFF00),
        ("gfx942", "i32", "s.quadmask.i32(i32 513)", 5),
        ("gfx942", "i32", "s.wqm.i32(i32 513)", 0xF0F),
        ("gfx942", "i64", "s.bitreplicate(i32 5)", 0x33),
        ("gfx942", "i32", "wave.shuffle.i32(i32 %id, i32 %other)", IDS ^ 5),
        ("gfx942", "i32", "permlane64.i32(i32 7)", 7),
        ("gfx942", "float", "wave.reduce.fadd.f32(float %real, i32 0)", 0x43F80000),
        ("gfx1100", "float", "wave.reduce.fmax.f32(float %real, i32 0)", 0x41F80000),
        ("gfx1201", "i32", "permlanex16.var(i32 0, i32 %id, i32 %other, i1 0, i1 0)", IDS ^ 21),
    ],
)
def test_results(mcpu, type, call, wanted):
    body = f"{OTHER}%r = call {type} @llvm.amdgcn.{call}\nstore {type} %r, ptr addrspace(1) %out"
    assert (run(ours, kernel(body), mcpu)[:, 0] == wanted).all()


def test_a_permute_that_fetches_from_lanes_which_are_off():
    body = f"""{OTHER}%x = mul i32 %id, 3
      %odd = trunc i32 %id to i1
      br i1 %odd, label %fetch, label %done
    fetch:
      %r = call i32 @llvm.amdgcn.ds.bpermute.fi.b32(i32 %bytes, i32 %x)
      store i32 %r, ptr addrspace(1) %out
      br label %done
    done:"""
    assert (run(ours, kernel(body), "gfx1201")[:, 0] == IDS % 2 * 3 * (IDS ^ 5)).all()


def test_lanes_that_differ_need_the_instruction():
    body = "%r = call i32 @llvm.amdgcn.permlane64.i32(i32 %id)"
    with pytest.raises(wavesmith.Error, match="has no v_permlane64_b32"):
        wavesmith.compile(kernel(f"{body}\nstore i32 %r, ptr addrspace(1) %out"), "gfx942")


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_an_old_atomic_takes_integers_for_bfloats(mcpu):
    call = "call <2 x i16> @llvm.amdgcn.global.atomic.fadd.v2bf16.p1(ptr addrspace(1) %out"
    body = f"""%zero = {call}, <2 x i16> <i16 16256, i16 16384>)
      %old = {call}, <2 x i16> <i16 16256, i16 16384>)
      %next = getelementptr i32, ptr addrspace(1) %out, i32 1
      store <2 x i16> %old, ptr addrspace(1) %next"""
    assert run(ours, kernel(body), mcpu)[3, :2].tolist() == [0x40804000, 0x40003F80]
