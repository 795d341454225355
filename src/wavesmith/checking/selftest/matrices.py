"""A kernel for each matrix instruction. Its numbers are small and whole, so its sums are exact."""

import numpy as np
from numpy.random import Generator

from wavesmith.checking.inputs import Inputs
from wavesmith.checking.selftest.cases import Case
from wavesmith.sim.semantics.conversion import small_float
from wavesmith.sim.semantics.matrix import Product, product_of
from wavesmith.sim.semantics.table import Array, kind
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Instruction
from wavesmith.target.processors import Target, get_target

_ELEMENTS = {"f16": ("half", 2), "bf16": ("i16", 2), "f32": ("float", 4), "f64": ("double", 8)}
_ELEMENTS["xf32"] = _ELEMENTS["f32"]
# Of a sparse A: which two of four elements it has, in ascending order.
_INDEX_PAIRS = [first | second << 2 for second in range(4) for first in range(second)]
_KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %as, ptr addrspace(1) %bs, ptr addrspace(1) %cs,
                             ptr addrspace(1) %indices) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %row = and i32 %lane, {rows}
  %to.a = getelementptr {a}, ptr addrspace(1) %as, i32 %row
  %to.b = getelementptr {b}, ptr addrspace(1) %bs, i32 %row
  %to.c = getelementptr {c}, ptr addrspace(1) %cs, i32 %lane
  %to.index = getelementptr i32, ptr addrspace(1) %indices, i32 %lane
  %index = load i32, ptr addrspace(1) %to.index
  %indices.wide = load i64, ptr addrspace(1) %to.index, align 4
  %a = load {a}, ptr addrspace(1) %to.a
  %b = load {b}, ptr addrspace(1) %to.b
  %c = load {c}, ptr addrspace(1) %to.c
  %d = call {d} @llvm.amdgcn.{intrinsic}({operands})
  store {d} %d, ptr addrspace(1) %to.c
  ret void
}}
"""


def matrix_instructions(target: Target) -> list[Instruction]:
    return [
        each
        for each in target.instructions.usable()
        if each.flags & Flag.MATRIX
        if "bf16f32_16x16x64" not in each.name  # where its sums lie is not published
    ]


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
    if name == "f4":
        return random.integers(256, size=size).astype(np.uint8) & 0xEE  # no halves
    if name in ("fp8", "bf8", "f8f6f4"):
        dtype = small_float(name.replace("f8f6f4", "fp8"), target.has(Feature.OCP_FP8))
    else:
        dtype = kind(name.removeprefix("x")).dtype
    whole = random.integers(-2, 3, size // dtype.itemsize)
    return whole.astype(np.float32).astype(dtype).view(f"u{dtype.itemsize}")


def _deep_operands(instruction: Instruction, product: Product, data: list[str]) -> list[str]:
    """As LLVM 22 has them."""
    a, b, c = data[:3]
    slots, is_integer = instruction.general.slots, product.result_type == "i32"
    operands = [a, b]
    if product.a_type == "f8f6f4":
        operands = ["i32 0", a, "i32 0", b]
    elif is_integer or product.a_type in _ELEMENTS:
        operands = [f"i1 {int(is_integer)}", a, "i1 0", b]
    if product.is_sparse:
        operands += [c, "i64 %indices.wide" if slots[3].type.dwords == 2 else "i32 %index"]
    else:
        operands += [c] if is_integer else ["i16 0", c]
    for slot, scales in zip(slots[4:], (b"\x80\x7f" * 4, b"\x7f" * 8), strict=False):
        number = int.from_bytes(scales[: 4 * slot.type.dwords], "little")
        operands += ["i32 0", "i32 0", f"i{32 * slot.type.dwords} {number}"]
    has_reuse = "matrix_a_reuse" in instruction.general.modifiers
    return operands + ["i1 0"] * (2 * has_reuse + is_integer)


def _case(target: Target, instruction: Instruction, random: Generator) -> Case:
    product = product_of(instruction.name)
    assert product
    slots, is_mixed = instruction.general.slots, "16f32" in instruction.name
    names = (product.a_type, product.b_type, "f32" if is_mixed else product.result_type)
    sizes = [slots[n].type.dwords for n in (1, 2, 3 if is_mixed else 0)]
    a, b, c = [_type(*each, product.family == "mfma") for each in zip(names, sizes, strict=True)]
    operands = [f"{a} %a", f"{b} %b", f"{c} %c", *["i32 %index"] * product.is_sparse]
    d = _type(product.result_type, slots[0].type.dwords, product.family == "mfma")
    if target.has(Feature.DEEP_WMMA):
        operands = _deep_operands(instruction, product, operands)
    elif product.a_type == "f8f6f4":
        scales = (128, 127) if "scale" in instruction.name else (0, 0)
        operands += ["i32 0", "i32 0", *[f"i32 0, i32 {each}" for each in scales]]
    elif "mfma" in product.family:
        operands += ["i32 0"] * (6 - len(operands))
    elif product.result_type == "i32":
        operands = ["i1 1", operands[0], "i1 0", *operands[1:], "i1 0"]
    elif product.result_type != "f32" and not product.is_sparse:
        operands.append("i1 0")
    rows = 15 if target.has(Feature.WMMA_REPEATS_FACTORS) else 63
    ir = _KERNEL.format(
        a=a,
        b=b,
        c=c,
        d=d,
        rows=rows,
        intrinsic=_intrinsic(instruction),
        operands=", ".join(operands),
    )
    arguments = [_numbers(random, target, *each) for each in zip(names, sizes, strict=True)]
    pairs = random.choice(_INDEX_PAIRS, (4 * target.wave_size + 4, 2)).astype(np.uint8)
    shape = (target.wave_size,)
    inputs = Inputs([*arguments, pairs[:, 0] | pairs[:, 1] << 4], shape, shape)
    return Case(f"matrix/{instruction.name}", ir, inputs)


def matrix_cases(target: Target) -> list[Case]:
    random = np.random.default_rng(0)
    return [_case(target, each, random) for each in matrix_instructions(target)]
