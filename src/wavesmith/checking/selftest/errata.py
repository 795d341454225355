"""The kernels of errata.txt. Each runs wherever it can, as a fault may be wider than is known."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wavesmith.checking.inputs import Inputs
from wavesmith.checking.selftest.cases import Case
from wavesmith.target.processors import Target

_ITEMS, _GROUP = 256, 128
_KERNEL = """
@slots = internal addrspace(3) global [128 x [8 x i32]] poison, align 16

define amdgpu_kernel void @k(ptr addrspace(1) noalias %out, ptr addrspace(1) noalias %in,
    ptr addrspace(1) noalias %work, i32 %n) "amdgpu-flat-work-group-size"="128,128" {{
entry:
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %first = shl i32 %group, 7
  %id = or i32 %first, %item
  %lds = getelementptr [8 x i32], ptr addrspace(3) @slots, i32 %item
  %own = getelementptr [16 x i32], ptr addrspace(1) %work, i32 %id
  %to.x = getelementptr i32, ptr addrspace(1) %own, i32 8
  %to.y = getelementptr i32, ptr addrspace(1) %own, i32 9
  %to.f = getelementptr float, ptr addrspace(1) %in, i32 %id
  %to.g = getelementptr float, ptr addrspace(1) %to.f, i32 256
  %x = load i32, ptr addrspace(1) %to.x
  %y = load i32, ptr addrspace(1) %to.y
  %f = load float, ptr addrspace(1) %to.f
  %g = load float, ptr addrspace(1) %to.g
{body}
  %to.r = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %r, ptr addrspace(1) %to.r
  ret void
}}
"""


class Erratum(NamedTuple):
    name: str
    features: list[str]
    needs: str
    body: str


def errata() -> Iterator[Erratum]:
    text = re.sub(r"^;.*\n", "", Path(__file__).with_suffix(".txt").read_text(), flags=re.M)
    for section in text.split("\n== ")[1:]:
        heading, _, body = section.partition("\n")
        words, _, needs = heading.partition(" needs=")
        yield Erratum(words.split()[0], words.split()[1:], needs, body.rstrip())


def erratum_cases(target: Target) -> Iterator[Case]:
    random = np.random.default_rng(0)
    arguments = [
        np.zeros(_ITEMS, np.uint32),
        random.uniform(-2, 2, 2 * _ITEMS).astype(np.float32),
        random.integers(2**32, size=16 * _ITEMS).astype(np.uint32),
        np.uint32(5),
    ]
    for name, _, needs, body in errata():
        if not needs or target.instruction(needs):
            inputs = Inputs(arguments, (_ITEMS,), (_GROUP,))
            yield Case(f"errata/{name}", _KERNEL.format(body=body), inputs)
