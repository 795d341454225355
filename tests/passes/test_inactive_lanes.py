"""Instructions that read or write the registers of lanes which are switched off."""

import numpy as np
import pytest

import wavesmith

LANES = 32
FIRST = 18  # the lanes before it skip the branch


def run_branch(before, inside, mcpu, attributes=""):
    """`inside` makes %r, which its lanes store. Each lane's dword starts as its number."""
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {attributes} {{
    entry:
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr i32, ptr addrspace(1) %out, i32 %lane
      {before}
      %late = icmp uge i32 %lane, {FIRST}
      br i1 %late, label %inside, label %end
    inside:
      {inside}
      store i32 %r, ptr addrspace(1) %at
      br label %end
    end:
      %again = load volatile i32, ptr addrspace(1) %at
      ret void
    }}"""
    out = np.arange(LANES, dtype=np.int32)
    code = wavesmith.compile(ir, mcpu=mcpu, verify=True)
    wavesmith.run(code, "k", [out, np.int32(6)], (LANES,), (LANES,))
    assert out[:FIRST].tolist() == list(range(FIRST))
    return out[FIRST:].tolist()


@pytest.mark.parametrize(("source", "value"), [("%sum", 7), ("%n", 6), ("77", 77)])
@pytest.mark.parametrize(
    "read",
    ["readlane(i32 {}, i32 0)", "permlane16(i32 0, i32 {}, i32 0, i32 0, i1 true, i1 false)"],
)
def test_a_uniform_value_is_in_the_lanes_that_wait(read, source, value):
    inside = f"%r = call i32 @llvm.amdgcn.{read.format(source)}"
    assert run_branch("%sum = add i32 %n, 1", inside, "gfx1100") == [value] * (LANES - FIRST)


def run_crowded(step, mcpu):
    """`step` makes %w{0} from each of 40 values, %v{0}, with too few VGPRs for them."""
    loads = [f"%v{n} = load volatile i32, ptr addrspace(1) %at" for n in range(40)]
    steps = [f"{step}\n%s{{1}} = add i32 %s{{0}}, %w{{0}}".format(n, n + 1) for n in range(40)]
    inside = ["%s0 = add i32 0, 0", *steps, "%r = add i32 %s40, 0"]
    return run_branch("\n".join(loads), "\n".join(inside), mcpu, '"amdgpu-num-vgpr"="32"')


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1100"])
def test_a_lane_is_written_in_a_value_that_was_spilled(mcpu):
    sums = run_crowded("%w{0} = call i32 @llvm.amdgcn.writelane(i32 5, i32 20, i32 %v{0})", mcpu)
    assert sums == [40 * (5 if lane == 20 else lane) for lane in range(FIRST, LANES)]


@pytest.mark.parametrize(
    "computation", ["add i32 %v{0}, 1", "call i32 @llvm.amdgcn.readfirstlane(i32 %v{0})"]
)
def test_nothing_is_reloaded_while_all_lanes_are_on(computation):
    step = f"%u{{0}} = {computation}\n%w{{0}} = call i32 @llvm.amdgcn.strict.wwm(i32 %u{{0}})"
    with pytest.raises(wavesmith.Error, match="spilling in whole-wave mode"):
        run_crowded(step, "gfx1100")


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(("type", "add"), [("i64", "add"), ("double", "fadd")])
def test_both_dwords_are_read_from_a_lane_that_took_the_other_side(type, add, mcpu):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
    entry:
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr {type}, ptr addrspace(1) %out, i32 %lane
      %one = load volatile {type}, ptr addrspace(1) %at
      %two = load volatile {type}, ptr addrspace(1) %at
      %sum = {add} {type} %one, %two
      %early = icmp ult i32 %lane, {FIRST}
      br i1 %early, label %first, label %second
    first:
      %mine = load volatile {type}, ptr addrspace(1) %at
      br label %join
    second:
      %theirs = call {type} @llvm.amdgcn.readlane({type} %sum, i32 3)
      br label %join
    join:
      %r = phi {type} [ %mine, %first ], [ %theirs, %second ]
      store {type} %r, ptr addrspace(1) %at
      ret void
    }}"""
    out = (np.arange(LANES) * 0x100000001).astype(np.int64 if type == "i64" else np.float64)
    expected = [*out[:FIRST], *[2 * out[3]] * (LANES - FIRST)]
    wavesmith.run(wavesmith.compile(ir, mcpu=mcpu, verify=True), "k", [out], (LANES,), (LANES,))
    assert out.tolist() == expected


# How %v is made from %x, which holds the lane's number; its type; and its two dwords in lane 3.
NOT_YET_DWORDS = [
    ("%w = zext i32 %x to i64\n%v = shl i64 %w, %by", "i64", (3 << 6, 0)),
    ("%w = uitofp i32 %x to double\n%v = fneg double %w", "double", (0, 0xC0080000)),
    *[
        (
            f"%w = zext i32 %x to i64\n%u = bitcast i64 %w to {type}\n"
            f"%v = add {type} %u, splat ({element} 1)",
            type,
            (ones + 3, ones),
        )
        for type, element, ones in [("<8 x i8>", "i8", 0x01010101), ("<4 x i16>", "i16", 0x10001)]
    ],
]


@pytest.mark.parametrize(
    ("mcpu", "read"),
    [
        ("gfx942", "readlane({0} %v, i32 3)"),
        ("gfx1100", "readlane({0} %v, i32 3)"),
        (
            "gfx1100",
            "permlanex16({0} poison, {0} %v, i32 u0x33333333, i32 u0x33333333, i1 1, i1 0)",
        ),
    ],
)
@pytest.mark.parametrize(("making", "type", "dwords"), NOT_YET_DWORDS)
def test_a_value_is_packed_before_its_lane_is_switched_off(making, type, dwords, mcpu, read):
    before = f"%x = load volatile i32, ptr addrspace(1) %at\n%by = zext i32 %n to i64\n{making}"
    inside = f"""%got = call {type} @llvm.amdgcn.{read.format(type)}
      %both = bitcast {type} %got to <2 x i32>
      %r = call i32 @llvm.vector.reduce.add(<2 x i32> %both)"""
    expected = np.uint32(sum(dwords)).view(np.int32)
    assert run_branch(before, inside, mcpu) == [expected] * (LANES - FIRST)
