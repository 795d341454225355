"""Ballots and shuffles that are simplified give what they gave before, with some lanes off too."""

import numpy as np
import pytest

import wavesmith

KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %data) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
  %at = getelementptr i32, ptr addrspace(1) %data, i32 %id
  %x = load i32, ptr addrspace(1) %at
  %early = icmp ugt i32 %x, 500
  %on = icmp ugt i32 %x, 200
  br i1 %on, label %work, label %done
work:
  BODY
  store i32 %result, ptr addrspace(1) %at
  br label %done
done:
  ret void
}"""
DATA = np.random.default_rng(0).integers(1000, size=64, dtype=np.uint32)
ON = DATA > 200


def run(body, mcpu):
    code, data = wavesmith.compile(KERNEL.replace("BODY", body), mcpu, verify=True), DATA.copy()
    wavesmith.run(code, "k", [data], (64,), (64,))
    return code.assembly, data[ON].tolist()


PATTERNS = {
    **{f"xor i32 %lane, {n}": lambda lane, n=n: lane ^ n for n in (1, 3, 4, 5, 7, 8, 15, 16, 21)},
    "and i32 %lane, -4": lambda lane: lane & -4,
    "or i32 %lane, 15": lambda lane: lane | 15,
    "or i32 %lane, 10": lambda lane: lane | 10,
    "or i32 %row, %column": lambda lane: lane & -16 | lane + 3 & 15,
}
SHUFFLE = """%row = and i32 %lane, -16
  %ahead = add i32 %lane, 3
  %column = and i32 %ahead, 15
  %from = PATTERN
  %address = shl i32 %from, 2
  %got = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %x)
  %result = add i32 %got, %x"""


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_fixed_shuffle_needs_no_address(pattern, mcpu):
    assembly, got = run(SHUFFLE.replace("PATTERN", pattern), mcpu)
    assert got == (DATA + (DATA * ON)[PATTERNS[pattern](np.arange(64))])[ON].tolist()
    assert "bpermute" not in assembly


@pytest.mark.parametrize(
    ("pattern", "sources"),
    [("xor i32 %lane, 32", np.arange(64) ^ 32), ("add i32 %x, 0", DATA % 64)],
)
def test_any_other_shuffle_stays(pattern, sources):
    _, got = run(SHUFFLE.replace("PATTERN", pattern), "gfx942")
    assert got == (DATA + (DATA * ON)[sources])[ON].tolist()


@pytest.mark.parametrize("given", [0, 1])
def test_a_ballot_of_a_hidden_constant_is_folded(given):
    body = f"""%hidden = call i32 asm sideeffect "", "=v,0"(i32 {given})
      %test = icmp ne i32 %hidden, 0
      %lanes = call i64 @llvm.amdgcn.ballot.i64(i1 %test)
      %any = icmp ne i64 %lanes, 0
      %result = zext i1 %any to i32"""
    assembly, got = run(body, "gfx942")
    assert set(got) == {given}
    assert assembly.count("_cmp_") == 1


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("icmp ult i32 %x, 700", DATA < 700),
        ("xor i1 %early, true", DATA <= 500),
        ("xor i1 %early, %on", DATA <= 500),
        ("icmp ult i32 %id, 40", np.arange(64) < 40),
    ],
)
def test_a_ballot_counts_only_active_lanes(condition, holds):
    body = f"""%test = {condition}
      %lanes = call i64 @llvm.amdgcn.ballot.i64(i1 %test)
      %count = call i64 @llvm.ctpop.i64(i64 %lanes)
      %result = trunc i64 %count to i32"""
    assembly, got = run(body, "gfx942")
    assert set(got) == {np.count_nonzero(holds & ON)}
    assert "s_bcnt1_i32_b64" in assembly
