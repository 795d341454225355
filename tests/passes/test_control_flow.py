"""Random CFGs, irreducible ones included, must give what each lane would get on its own.

Every block mixes a number into three values: one that differs by lane, one that is the same in all
lanes that took the same path, and a boolean. It then branches on one of them, or on an argument.
"""

import random

import numpy as np
import pytest

import wavesmith

LANES = 96
FUEL = 12
MASK = 0xFFFFFFFF
TESTS = ("lane", "path", "flag", "argument")


def random_graph(seed):
    """For each block: what it tests, and its two targets. The last target is the exit."""
    generator = random.Random(seed)
    count = generator.randint(2, 9)
    graph = []
    for block in range(count):
        forward = generator.randint(block + 1, min(count, block + 3))
        other = generator.randint(0 if generator.random() < 0.35 else block + 1, count)
        graph.append((generator.choice(TESTS), other, forward))
    return graph


def follow(graph, lane, argument):
    block, own, path, flag, steps = 0, lane, argument, False, 0
    while block < len(graph):
        test, taken, fallen = graph[block]
        own = (own * 5 + block + (path if flag else 1)) & MASK
        path = (path * 3 + block) & MASK
        flag ^= bool(own >> 2 & 1)
        steps += 1
        holds = {"lane": own >> 1 & 1, "path": path >> 1 & 1, "flag": flag}.get(
            test, argument >> block & 1
        )
        block = taken if holds and (taken > block or steps < FUEL) else fallen
    return [own, path, int(flag)]


def to_ir(graph):
    edges = {n: [] for n in range(len(graph) + 1)}
    for block, (_, taken, fallen) in enumerate(graph):
        edges[taken].append(block)
        edges[fallen].append(block)
    lines = ["entry:", "%lane = call i32 @llvm.amdgcn.workitem.id.x()", "br label %b0"]
    state = (
        ("own", "i32", "%lane"),
        ("path", "i32", "%n"),
        ("flag", "i1", "0"),
        ("steps", "i32", "0"),
    )
    for n, preds in edges.items():
        lines.append(f"b{n}:")
        for name, type, first in state:
            arms = [f"[ %{name}{p}, %b{p} ]" for p in preds] + [f"[ {first}, %entry ]"] * (n == 0)
            made = f"phi {type} {', '.join(arms)}" if arms else f"add {type} 0, 0"
            lines.append(f"%{name}.in{n} = {made}")
        if n < len(graph):
            lines += block_body(n, *graph[n])
    lines += [
        f"%number = zext i1 %flag.in{n} to i32",
        f"%first = insertelement <3 x i32> poison, i32 %own.in{n}, i32 0",
        f"%second = insertelement <3 x i32> %first, i32 %path.in{n}, i32 1",
        "%third = insertelement <3 x i32> %second, i32 %number, i32 2",
        "%at = getelementptr [3 x i32], ptr addrspace(1) %out, i32 %lane",
        "store <3 x i32> %third, ptr addrspace(1) %at, align 4",
        "ret void",
    ]
    body = "\n".join(lines)
    return f"define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {{\n{body}\n}}\n"


def block_body(n, test, taken, fallen):
    source, shift = {"lane": (f"%own{n}", 1), "path": (f"%path{n}", 1)}.get(test, ("%n", n))
    holds = f"%flag{n}" if test == "flag" else f"%bit{n}"
    return f"""
        %a{n} = mul i32 %own.in{n}, 5
        %s{n} = select i1 %flag.in{n}, i32 %path.in{n}, i32 1
        %c{n} = add i32 %a{n}, %s{n}
        %own{n} = add i32 %c{n}, {n}
        %d{n} = mul i32 %path.in{n}, 3
        %path{n} = add i32 %d{n}, {n}
        %e{n} = lshr i32 %own{n}, 2
        %f{n} = trunc i32 %e{n} to i1
        %flag{n} = xor i1 %flag.in{n}, %f{n}
        %steps{n} = add i32 %steps.in{n}, 1
        %g{n} = lshr i32 {source}, {shift}
        %bit{n} = trunc i32 %g{n} to i1
        %fuelled{n} = icmp ult i32 %steps{n}, {FUEL}
        %go{n} = and i1 {holds}, {"true" if taken > n else f"%fuelled{n}"}
        br i1 %go{n}, label %b{taken}, label %b{fallen}""".splitlines()


def check_graph(graph, mcpu, opt_level):
    code = wavesmith.compile(to_ir(graph), mcpu=mcpu, opt_level=opt_level, verify=True)
    for argument in (0b0101101, 0b1010011):
        out = np.zeros((LANES, 3), np.uint32)
        wavesmith.run(code, "k", [out, np.uint32(argument)], (LANES,), (LANES,), step_limit=50_000)
        assert out.tolist() == [follow(graph, lane, argument) for lane in range(LANES)]


@pytest.mark.parametrize("seed", range(40))
def test_random_graph(seed):
    check_graph(random_graph(seed), ("gfx942", "gfx1100")[seed % 2], 2 * (seed % 4 // 2))


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(
    "graph",
    [
        pytest.param(
            [("lane", 1, 2), ("argument", 3, 2), ("path", 3, 3)], id="jump past waiting lanes"
        ),
        pytest.param([("lane", 1, 2), ("lane", 2, 3), ("lane", 1, 3)], id="loop with two entries"),
        pytest.param(
            [("path", 1, 1), ("lane", 4, 2), ("path", 1, 3), ("lane", 0, 4)], id="leave two loops"
        ),
        pytest.param(
            [("path", 1, 1), ("argument", 0, 2), ("lane", 1, 3)], id="inner loop leaves both"
        ),
        pytest.param([("flag", 0, 1)], id="boolean leaves its loop"),
    ],
)
def test_known_shapes(graph, mcpu):
    check_graph(graph, mcpu, 0)


def test_an_endless_loop_holds_only_the_lanes_that_enter_it():
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %stuck = icmp uge i32 %lane, %n
      br i1 %stuck, label %spin, label %done
    spin:
      store volatile i32 1, ptr addrspace(1) %out
      br label %spin
    done:
      store i32 7, ptr addrspace(1) %out
      ret void
    }"""
    code = wavesmith.compile(ir, mcpu="gfx942", verify=True)
    out = np.zeros(1, np.int32)
    wavesmith.run(code, "k", [out, np.int32(64)], (64,), (64,))
    assert out[0] == 7
    with pytest.raises(wavesmith.Error, match="endless loop"):
        wavesmith.run(code, "k", [out, np.int32(3)], (64,), (64,), step_limit=500)


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_a_scalar_load_is_not_run_for_no_lanes(mcpu):
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(4) %wild, i32 %n) {
    entry:
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %never = icmp ugt i32 %lane, %n
      br i1 %never, label %read, label %done
    read:
      %x = load i32, ptr addrspace(4) %wild
      br label %done
    done:
      %r = phi i32 [ 5, %entry ], [ %x, %read ]
      store i32 %r, ptr addrspace(1) %out
      ret void
    }"""
    out = np.zeros(1, np.int32)
    code = wavesmith.compile(ir, mcpu=mcpu, verify=True)
    wavesmith.run(code, "k", [out, None, np.int32(100)], (64,), (64,))
    assert out[0] == 5


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_a_divergent_buffer_resource_serves_each_lane_its_own(mcpu):
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in) {
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %row = urem i32 %lane, 3
      %base = getelementptr [64 x i32], ptr addrspace(1) %in, i32 %row
      %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %base, i16 0, i64 256, i32 822243328)
      %offset = shl i32 %lane, 2
      %x = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %offset, i32 0, i32 0)
      %at = getelementptr i32, ptr addrspace(1) %out, i32 %lane
      store i32 %x, ptr addrspace(1) %at
      ret void
    }"""  # noqa: E501
    out, table = np.zeros(64, np.int32), np.arange(192, dtype=np.int32)
    wavesmith.run(wavesmith.compile(ir, mcpu=mcpu, verify=True), "k", [out, table], (64,), (64,))
    assert out.tolist() == [64 * (lane % 3) + lane for lane in range(64)]


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_lanes_that_are_off_keep_what_others_read_and_are_not_overwritten(mcpu):
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %out) {
    entry:
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr i32, ptr addrspace(1) %out, i32 %lane
      %x = load i32, ptr addrspace(1) %at
      %low = icmp ult i32 %lane, 8
      br i1 %low, label %first, label %second
    first:
      %mine = load volatile i32, ptr addrspace(1) %at
      %doubled = shl i32 %mine, 1
      br label %join
    second:
      %theirs = call i32 @llvm.amdgcn.readlane.i32(i32 %x, i32 3)
      %written = call i32 @llvm.amdgcn.writelane.i32(i32 -1, i32 2, i32 %theirs)
      br label %join
    join:
      %r = phi i32 [ %doubled, %first ], [ %written, %second ]
      store i32 %r, ptr addrspace(1) %at
      ret void
    }"""
    out = np.arange(100, 132, dtype=np.int32)
    wavesmith.run(wavesmith.compile(ir, mcpu=mcpu, verify=True), "k", [out], (32,), (32,))
    assert out.tolist() == [*range(200, 216, 2), *[103] * 24]
