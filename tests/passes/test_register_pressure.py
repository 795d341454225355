"""More live values than registers: results stay right, within the budget, in the cheapest place."""

import random
import re

import numpy as np
import pytest

import wavesmith

LANES = 64


def shuffle_kernel(count, order, uniform):
    """Loads `count` values as vectors, and passes them round a loop in a new order each time.

    Each round also stores four of them side by side. Lanes leave after different numbers of rounds.
    """
    index = "0" if uniform else "%lane"
    lines = [
        "entry:",
        "%lane = call i32 @llvm.amdgcn.workitem.id.x()",
        f"%rounds = {'add i32 %n, 0' if uniform else 'and i32 %lane, 3'}",
        f"%row = getelementptr [{count} x i32], ptr addrspace(4) %in, i32 {index}",
        f"%all = load <{count} x i32>, ptr addrspace(4) %row, align 16",
        f"%mine = getelementptr [{count} x i32], ptr addrspace(1) %out, i32 %lane",
        *[f"%a{n} = extractelement <{count} x i32> %all, i32 {n}" for n in range(count)],
        "br label %loop",
        "loop:",
        "%i = phi i32 [ 0, %entry ], [ %next, %loop ]",
        *[f"%v{n} = phi i32 [ %a{n}, %entry ], [ %w{order[n]}, %loop ]" for n in range(count)],
        *[f"%w{n} = add i32 %v{n}, {f'%v{n - 1}' if n % 3 == 1 else 0}" for n in range(count)],
        *gather("%some", [f"%w{n}" for n in order[:4]]),
        "store volatile <4 x i32> %some, ptr addrspace(1) %mine",
        "%next = add i32 %i, 1",
        "%more = icmp ult i32 %i, %rounds",
        "br i1 %more, label %loop, label %done",
        "done:",
        *gather("%result", [f"%w{n}" for n in range(count)]),
        f"store <{count} x i32> %result, ptr addrspace(1) %mine, align 16",
        "ret void",
    ]
    head = "define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(4) %in, i32 %n)"
    return head + ' "amdgpu-flat-work-group-size"="1,64" {\n' + "\n".join(lines) + "\n}\n"


def gather(name, parts):
    names = ["poison", *[f"{name}{n}" for n in range(len(parts) - 1)], name]
    return [
        f"{names[n + 1]} = insertelement <{len(parts)} x i32> {names[n]}, i32 {part}, i32 {n}"
        for n, part in enumerate(parts)
    ]


def run_shuffle(count, mcpu, uniform=False, seed=0, **options):
    order = random.Random(seed).sample(range(count), count)
    code = wavesmith.compile(
        shuffle_kernel(count, order, uniform), mcpu=mcpu, verify=True, **options
    )
    given = np.random.default_rng(seed).integers(0, 1000, (LANES, count), np.uint32)
    out = np.zeros_like(given)
    wavesmith.run(code, "k", [out, given, np.int32(2)], (LANES,), (LANES,))
    for lane in range(LANES):
        values = given[0 if uniform else lane]
        for _ in range(3 if uniform else lane % 4 + 1):
            summed = values + np.roll(values, 1) * (np.arange(count) % 3 == 1)
            values = summed[order]
        assert out[lane].tolist() == summed.tolist()
    return code


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(("count", "budget"), [(24, 24), (40, 24), (64, 40)])
def test_vector_values_spill_to_scratch(mcpu, count, budget):
    kernel = run_shuffle(count, mcpu, seed=count, max_vgprs=budget).kernels["k"]
    assert kernel.vgprs <= budget
    assert 0 < kernel.scratch_bytes <= 4 * (count + 16)


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_tuples_are_moved_together_rather_than_given_more_registers(mcpu):
    kernel = run_shuffle(48, mcpu, max_vgprs=64).kernels["k"]
    assert kernel.scratch_bytes == 0


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_scalar_values_spill_to_lanes(mcpu):
    code = run_shuffle(128, mcpu, uniform=True)
    assert "v_writelane_b32" in code.assembly
    assert code.kernels["k"].scratch_bytes == 0


def test_vector_values_spill_to_accumulators_first():
    kernel = run_shuffle(272, "gfx942").kernels["k"]
    assert kernel.agprs > 0
    assert kernel.scratch_bytes == 0


@pytest.mark.parametrize(
    ("mcpu", "name", "factor", "total", "addend", "rest"),
    [
        ("gfx1100", "wmma.f16.16x16x16.f16", "<16 x half>", "<16 x half>", "%a", "i1 0"),
        (
            "gfx942",
            "mfma.f32.32x32x8f16",
            "<4 x half>",
            "<16 x float>",
            "zeroinitializer",
            "i32 0, i32 0, i32 0",
        ),
    ],
)
def test_a_matrix_result_does_not_overlap_its_dead_factors(mcpu, name, factor, total, addend, rest):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(3) %p) {{
      %a = load volatile {factor}, ptr addrspace(3) %p
      %b = load volatile {factor}, ptr addrspace(3) %p
      %r = call {total} @llvm.amdgcn.{name}({factor} %a, {factor} %b, {total} {addend}, {rest})
      store {total} %r, ptr addrspace(3) %p
      ret void
    }}"""
    line = re.search(r"v_(wmma|mfma).*", wavesmith.compile(ir, mcpu=mcpu, verify=True).assembly)[0]
    result, *factors = [set(range(int(a), int(b) + 1)) for a, b in re.findall(r"(\d+):(\d+)", line)]
    assert result.isdisjoint(factors[0] | factors[1])
