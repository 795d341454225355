"""What a case is, and the cases that are generated, or are there to be timed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavesmith.checking.generator.kernels import generate
from wavesmith.checking.generator.matrix_loops import SMALL_NUMBERS
from wavesmith.checking.generator.products import products_of
from wavesmith.checking.inputs import Inputs
from wavesmith.checking.sweep import launch_for
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target


class Case(NamedTuple):
    """Its IR has one kernel."""

    name: str  # its group, a slash, and its own
    ir: str
    inputs: Inputs
    timed: Inputs | None = None  # a launch that fills the chip


# By group: the feature that each of its kernels has, and its share of the count.
_GROUPS = {"generated": ((), 1), "spills": (("pressure",), 4), "calls": (("calls",), 4)}
_GROUPS["atomics"] = (("atomics",), 4)


def generated_cases(target: Target, count: int, first_seed: int) -> Iterator[Case]:
    flat = target.has(Feature.FLAT)
    for group, (required, divisor) in _GROUPS.items():
        for seed in range(first_seed, first_seed + -(-count // divisor)):
            ir = generate(seed, flat=flat, required=required)
            yield Case(f"{group}/{seed}", ir, launch_for(ir, seed))
    for seed in range(first_seed, first_seed + -(-count // 8)) if products_of(target) else ():
        ir = generate(seed, flat=flat, matrices=target)
        yield Case(f"matrix-loops/{seed}", ir, launch_for(ir, seed, SMALL_NUMBERS))


_ITEMS = 256
_TABLE = 1 << 16  # floats
_LOOP = """
@tile = internal addrspace(3) global [256 x float] poison

define amdgpu_kernel void @k(ptr addrspace(1) noalias %out, ptr addrspace(1) noalias %in,
                             i32 %rounds) "amdgpu-flat-work-group-size"="256,256" {{
entry:
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %first = shl i32 %group, 8
  %id = or i32 %first, %item
  %own = getelementptr float, ptr addrspace(3) @tile, i32 %item
  br label %loop
loop:
  %round = phi i32 [0, %entry], [%next, %loop]
  %s0 = phi float [1.0, %entry], [%s8, %loop]
  %start = mul i32 %round, 2048
  %base = add i32 %start, %id
{steps}
  %next = add i32 %round, 1
  %again = icmp ult i32 %next, %rounds
  br i1 %again, label %loop, label %end
end:
  %place = getelementptr float, ptr addrspace(1) %out, i32 %id
  store float %s8, ptr addrspace(1) %place
  ret void
}}
declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.workgroup.id.x()
declare void @llvm.amdgcn.s.barrier()
declare float @llvm.fma.f32(float, float, float)
"""
_BARRIER = """
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire"""
# One of a round's eight steps, from %s{before} to %s{n}.
_STEPS = {
    "loads": """
  %far{n} = add i32 %base, {distance}
  %index{n} = and i32 %far{n}, 65535
  %at{n} = getelementptr float, ptr addrspace(1) %in, i32 %index{n}
  %x{n} = load float, ptr addrspace(1) %at{n}
  %s{n} = fadd float %s{before}, %x{n}""",
    "arithmetic": """
  %whole{n} = fptosi float %s{before} to i32
  %mixed{n} = xor i32 %whole{n}, %base
  %product{n} = mul i32 %mixed{n}, 747796405
  %top{n} = lshr i32 %product{n}, 20
  %x{n} = uitofp i32 %top{n} to float
  %s{n} = call float @llvm.fma.f32(float %x{n}, float 3.0, float 1.0)""",
    "exchanges": """
  store float %s{before}, ptr addrspace(3) %own{barrier}
  %other{n} = xor i32 %item, {partner}
  %at{n} = getelementptr float, ptr addrspace(3) @tile, i32 %other{n}
  %x{n} = load float, ptr addrspace(3) %at{n}{barrier}
  %y{n} = uitofp i32 %other{n} to float
  %s{n} = fsub float %y{n}, %x{n}""",
}


def timed_cases(multiprocessors: int, rounds: int) -> Iterator[Case]:
    table = np.random.default_rng(0).integers(-2, 3, _TABLE).astype(np.float32)

    def launch(groups: int, count: int) -> Inputs:
        out = np.zeros(groups * _ITEMS, np.float32)
        return Inputs([out, table, np.uint32(count)], (len(out),), (_ITEMS,))

    for name, step in _STEPS.items():
        steps = [
            step.format(n=n + 1, before=n, distance=n * _ITEMS, partner=1 << n, barrier=_BARRIER)
            for n in range(8)
        ]
        ir = _LOOP.format(steps="".join(steps))
        yield Case(f"speed/{name}", ir, launch(2, 3), launch(4 * multiprocessors, rounds))
