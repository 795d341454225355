"""A kernel for each matrix instruction. Its numbers are small and whole, so its sums are exact."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from wavesmith.checking.inputs import Inputs
from wavesmith.checking.selftest.cases import Case
from wavesmith.sim.semantics.conversion import small_float
from wavesmith.sim.semantics.matrix import product_of
from wavesmith.sim.semantics.table import Array, kind
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Instruction
from wavesmith.target.processors import Target, get_target

_ELEMENTS = {"f16": ("half", 2), "bf16": ("i16", 2), "f32": ("float", 4), "f64": ("double", 8)}
_ELEMENTS["xf32"] = _ELEMENTS["f32"]
_KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %as, ptr addrspace(1) %bs, ptr addrspace(1) %cs) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %row = and i32 %lane, {rows}
  %to.a = getelementptr {a}, ptr addrspace(1) %as, i32 %row
  %to.b = getelementptr {b}, ptr addrspace(1) %bs, i32 %row
  %to.c = getelementptr {c}, ptr addrspace(1) %cs, i32 %lane
  %a = load {a}, ptr addrspace(1) %to.a
  %b = load {b}, ptr addrspace(1) %to.b
  %c = load {c}, ptr addrspace(1) %to.c
  %d = call {c} @llvm.amdgcn.{intrinsic}({operands})
  store {c} %d, ptr addrspace(1) %to.c
  ret void
}}
"""


def matrix_instructions(target: Target) -> list[Instruction]:
    found = [target.instruction(row.name) for row in target.instructions.rows()]
    return [each for each in found if each and each.flags & Flag.MATRIX]


def _intrinsic(instruction: Instruction) -> str:
    """It spells the mnemonic that the instruction first had."""
    first = get_target("gfx90a").instruction(instruction.name) or instruction
    name = first.mnemonic.removeprefix("v_").replace("_", ".")
    return (
        name.replace("mfma.", "mfma.scale.") if "f8f6f4" in name and "scale" not in name else name
    )


def _type(name: str, dwords: int, is_mfma: bool) -> str:
    element, size = _ELEMENTS.get(name, ("i32", 4))
    if is_mfma and (element, dwords) in (("i32", 2), ("i16", 4)):
        return "i64" if dwords == 2 else "<8 x bfloat>"
    return element if 4 * dwords == size else f"<{4 * dwords // size} x {element}>"


def _numbers(random: Generator, target: Target, name: str, dwords: int) -> Array:
    size = 4 * dwords * target.wave_size
    if name.startswith("i"):
        return random.integers(256, size=size).astype(np.uint8)
    if name in ("fp8", "bf8", "f8f6f4"):
        dtype = small_float(name.replace("f8f6f4", "fp8"), target.has(Feature.OCP_FP8))
    else:
        dtype = kind(name.removeprefix("x")).dtype
    whole = random.integers(-2, 3, size // dtype.itemsize)
    return whole.astype(np.float32).astype(dtype).view(f"u{dtype.itemsize}")


def _case(target: Target, instruction: Instruction, random: Generator) -> Case | None:
    if (product := product_of(instruction.name)) is None:
        return None
    is_mfma, names = product.family == "mfma", (product.a_type, product.b_type, product.result_type)
    sizes = [8 if slot.variable else slot.type.dwords for slot in instruction.general.slots[1:4]]
    a, b, c = [_type(name, size, is_mfma) for name, size in zip(names, sizes, strict=True)]
    operands = [f"{a} %a", f"{b} %b", f"{c} %c"]
    if product.a_type == "f8f6f4":
        scales = (128, 127) if "scale" in instruction.name else (0, 0)
        operands += ["i32 0", "i32 0", *[f"i32 0, i32 {each}" for each in scales]]
    elif is_mfma:
        operands += ["i32 0"] * 3
    elif product.result_type == "i32":
        operands = ["i1 1", operands[0], "i1 0", *operands[1:], "i1 0"]
    elif product.result_type != "f32":
        operands.append("i1 0")
    rows = 15 if target.has(Feature.WMMA_REPEATS_FACTORS) else 63
    ir = _KERNEL.format(
        a=a, b=b, c=c, rows=rows, intrinsic=_intrinsic(instruction), operands=", ".join(operands)
    )
    arguments = [_numbers(random, target, *each) for each in zip(names, sizes, strict=True)]
    shape = (target.wave_size,)
    return Case(f"matrix/{instruction.name}", ir, Inputs(arguments, shape, shape))


def matrix_cases(target: Target) -> Iterator[Case | str]:
    """In place of a case that there cannot be, its name."""
    random = np.random.default_rng(0)
    for instruction in matrix_instructions(target):
        yield _case(target, instruction, random) or f"matrix/{instruction.name}"
