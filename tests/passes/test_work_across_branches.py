"""Merged `if`s, unrolled streams, shared offsets and delayed masks: right, and shorter."""

import numpy as np
import pytest

import wavesmith

LANES = 64
TABLE = np.random.default_rng(0).integers(1000, size=4096, dtype=np.uint32)
START = """define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in, i32 %n) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
"""


def compiled(body, mcpu="gfx942"):
    return wavesmith.compile(f"{START}{body}\n  ret void\n}}", mcpu, verify=True)


def run(code, n, size=LANES):
    out = np.zeros(size, np.uint32)
    wavesmith.run(code, "k", [out, TABLE, np.int32(n)], (LANES,), (LANES,))
    return out.tolist()


TWO_IFS = """
  %on = icmp ult i32 %id, %n
  br i1 %on, label %first, label %join
first:
  %at = getelementptr i32, ptr addrspace(1) %in, i32 %id
  %a = load i32, ptr addrspace(1) %at
  br label %join
join:
  %x = phi i32 [ %a, %first ], [ 7, %entry ]
  %twice = shl i32 %x, 1
  %next = add i32 %id, 100
  br i1 %on, label %second, label %after
second:
  %other = getelementptr i32, ptr addrspace(1) %in, i32 INDEX
  %b = load i32, ptr addrspace(1) %other
  br label %after
after:
  %y = phi i32 [ %b, %second ], [ %x, %join ]
  %sum = add i32 %twice, %y
  store i32 %sum, ptr addrspace(1) %to"""


@pytest.mark.parametrize(
    ("index", "places", "branches"),
    [("%next", np.arange(100, 164), 1), ("%x", TABLE[:64], 1), ("%twice", 2 * TABLE[:64], 2)],
)
def test_two_ifs_with_one_condition(index, places, branches):
    code = compiled(TWO_IFS.replace("INDEX", index))
    assert run(code, 40) == [*(2 * TABLE[:64] + TABLE[places])[:40], *[21] * 24]
    assert code.assembly.count("saveexec") == branches


STREAM = """
  %first = add i32 %id, BIAS
  br label %loop
loop:
  %i = phi i32 [ %first, %entry ], [ %next, %loop ]
  %hash = phi i32 [ 1, %entry ], [ %mixed, %loop ]
  %index = sub i32 %i, BIAS
  %at = getelementptr i32, ptr addrspace(1) %in, i32 %index
  %item = load i32, ptr addrspace(1) %at
  %scaled = mul i32 %hash, 3
  %mixed = add i32 %scaled, %item
  %next = add i32 %i, STEP
  %more = icmp PREDICATE i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  %both = xor i32 %mixed, %hash
  store i32 %both, ptr addrspace(1) %to"""


@pytest.mark.parametrize(
    ("predicate", "step", "bias", "counts"),
    [
        ("slt", 64, 0, [-5, 0, 100, 255, 256, 257, 600]),
        ("slt", 64, -(2**31), [0, 3, 191, 300]),
        ("slt", 64, 2**31 - 700, [500, 630]),
        ("ult", 64, 0, [0, 3, 191, 193, 600]),
        ("ne", 1, -30, [64, 66, 67, 75]),
    ],
)
def test_a_stream_is_unrolled_for_any_count(predicate, step, bias, counts):
    body = STREAM.replace("PREDICATE", predicate).replace("STEP", str(step))
    code = compiled(body.replace("BIAS", str(bias)))
    assert code.assembly.count("global_load") > 1
    for count in counts:
        expected = []
        for lane in range(LANES):
            hashes = [1]
            for index in range(lane, max(count, lane + 1), step):
                hashes.append((3 * hashes[-1] + int(TABLE[index])) % 2**32)
            expected.append(hashes[-1] ^ hashes[-2])
        assert run(code, count + bias) == expected


def buffer_loop(count, flags):
    """Sums `count` neighbouring offsets a round. The first starts below zero in lane 0."""
    each = range(count)
    lines = [
        "%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, "
        f"i16 0, i64 16384, i32 {flags})",
        "%on = icmp ult i32 %id, 50",
        "%base = sub i32 %id, %n",
        *[f"%start{k} = add i32 %base, {3 * k}" for k in each],
        "br label %loop\nloop:",
        "%round = phi i32 [ 0, %entry ], [ %later, %loop ]",
        f"%sum0 = phi i32 [ 0, %entry ], [ %sum{count}, %loop ]",
        *[f"%i{k} = phi i32 [ %start{k}, %entry ], [ %next{k}, %loop ]" for k in each],
    ]
    for k in each:
        lines += [
            f"%bytes{k} = shl i32 %i{k}, 2",
            f"%at{k} = select i1 %on, i32 %bytes{k}, i32 -2147483648",
            f"%x{k} = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %r, "
            f"i32 %at{k}, i32 0, i32 0)",
            f"%sum{k + 1} = add i32 %sum{k}, %x{k}",
            f"%next{k} = add i32 %i{k}, 100",
        ]
    lines += [
        "%later = add i32 %round, 1",
        "%more = icmp ule i32 %later, %n",
        "br i1 %more, label %loop, label %done\ndone:",
        f"store i32 %sum{count}, ptr addrspace(1) %to",
    ]
    return "\n".join(lines)


@pytest.mark.parametrize(("mcpu", "flags"), [("gfx942", 0x27000), ("gfx1100", 0x31027000)])
def test_offsets_that_advance_together_share_a_register(mcpu, flags):
    code = compiled(buffer_loop(16, flags), mcpu)
    places = np.arange(50)[:, None, None] - 2 + 3 * np.arange(16)[:, None] + 100 * np.arange(3)
    assert run(code, 2) == [*np.where(places < 0, 0, TABLE[places]).sum((1, 2)), *[0] * 14]
    assert code.assembly.count("cndmask") == 1


@pytest.mark.parametrize("source", ["%id", "%group"])
def test_many_masks_are_not_spilled(source):
    rows = range(80)
    lines = ["%group = call i32 @llvm.amdgcn.workgroup.id.x()", "%inside = icmp ult i32 %id, 60"]
    for k in rows:
        lines += [
            f"%row{k} = add i32 {source}, {k + 1}",
            f"%fits{k} = icmp slt i32 %row{k}, %n",
            f"%on{k} = and i1 %fits{k}, %inside",
        ]
    for turn in range(2):
        for k in rows:
            name = f"{turn}.{k}"
            lines += [
                f"br i1 %on{k}, label %store{name}, label %next{name}\nstore{name}:",
                f"%at{name} = getelementptr i32, ptr addrspace(1) %to, i32 {(80 * turn + k) * 64}",
                f"store i32 1, ptr addrspace(1) %at{name}",
                f"br label %next{name}\nnext{name}:",
            ]
    code, lane = compiled("\n".join(lines)), np.arange(LANES)
    mask = (np.arange(1, 81)[:, None] + lane * (source == "%id") < 70) & (lane < 60)
    assert run(code, 70, 2 * mask.size) == 2 * mask.ravel().tolist()
    assert "v_writelane" not in code.assembly
