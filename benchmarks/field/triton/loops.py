"""The matrix loops in ../shared, where that folder exists."""

import ast
import re
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy import float16, float32, int32
from numpy.typing import DTypeLike

from benchmarks.corpus.build import SHARED
from benchmarks.field.cases import TARGETS, Case, Recipe
from benchmarks.field.triton.compiled import Compiled
from benchmarks.field.triton.libraries import CDNA, ITEMS
from benchmarks.launches.launch import Array, Inputs, Launch, output_like, softmax, wide
from benchmarks.tools import linked_by_lld, output
from wavesmith.target.processors import get_target

_ROUNDS = 12
_STEP = 64  # along k, or of keys
_DEPTH = _ROUNDS * _STEP
_Data = tuple[list[Any], Array, Array, float]  # arguments, the output, its answer, the tolerance
Work = Callable[[Inputs, int], _Data]  # takes the number of work-groups


def _gemm(rows: int, n: int, dtype: DTypeLike, inputs: Inputs, groups: int) -> _Data:
    a, bt = (inputs.floats(size, _DEPTH, dtype=dtype) for size in (rows * groups, n))
    answer = wide(a) @ wide(bt).T
    out = output_like(answer, dtype)
    return [a, bt, out, int32(n), int32(_DEPTH)], out, answer, 4e-3 if dtype is bfloat16 else 1e-3


def _gemm_int4(inputs: Inputs, groups: int) -> _Data:
    a = inputs.floats(128 * groups, _DEPTH, dtype=float16)
    nibbles = inputs.integers(0, 16, _DEPTH // 8, 8, 128)
    packed = np.bitwise_or.reduce(nibbles << 4 * np.arange(8, dtype=int32)[:, None], 1)
    scales = inputs.floats(_ROUNDS, 128, dtype=float16)
    weights = (nibbles.reshape(_DEPTH, 128) - 8).astype(float16) * scales.repeat(_STEP, 0)
    answer = wide(a) @ wide(weights)
    out = output_like(answer, float16)
    return [a, packed, scales, out, int32(128), int32(_DEPTH)], out, answer, 1e-3


def _attention(rows: int, head: int, inputs: Inputs, groups: int) -> _Data:
    q, k, v = (inputs.floats(n, head, dtype=float16) for n in (rows * groups, _DEPTH, _DEPTH))
    answer = softmax(wide(q) @ wide(k).T / head**0.5) @ wide(v)
    out = output_like(answer, float16)
    scale = float32(np.log2(np.e) / head**0.5)  # the kernel takes powers of two
    return [q, k, v, out, int32(_DEPTH), scale], out, answer, 4e-3


def _one_block_of_attention(inputs: Inputs, _: int) -> _Data:
    """The kernel does not ask which program it is, so every work-group does the same."""
    q, k, v = (inputs.floats(n, 64, dtype=float16) for n in (128, 32 * _ROUNDS, 32 * _ROUNDS))
    q /= 8
    answer = softmax(wide(q) @ wide(k).T * np.log(2)) @ wide(v)
    out = output_like(answer, float16)
    return [q, k, v, out, int32(len(k))], out, answer, 4e-3


# RDNA has too few registers for the two largest tiles.
_LOOPS: dict[str, tuple[Work, tuple[str, ...]]] = {
    "gemm_256x256x64": (partial(_gemm, 256, 256, float16), CDNA),
    "gemm_256x128x64": (partial(_gemm, 256, 128, bfloat16), TARGETS),
    "gemm_128x128x64": (partial(_gemm, 128, 128, float16), TARGETS),
    "gemm_int4": (_gemm_int4, TARGETS),
    "attention_128": (partial(_attention, 128, 128), TARGETS),
    "attention_256x128": (partial(_attention, 256, 128), CDNA),
    "attention_64": (partial(_attention, 128, 64), TARGETS),
    "staged": (partial(_gemm, 256, 256, float16), ("gfx950",)),
    "staged_ahead": (partial(_gemm, 256, 256, float16), ("gfx950",)),
}


def _from_archive(name: str, target: str) -> Compiled:
    with tarfile.open(SHARED / "loops/kernels.tar.xz") as archive:
        ir, assembly = (archive.extractfile(f"{target}/{name}.{end}").read() for end in ("ll", "s"))
    waves, lds = map(int, re.findall(rb"\d+", ir.partition(b"\n")[0]))
    # llvm-mc-22 does not know Triton's newer spelling of the triple.
    assembly = re.sub(rb"amdgpu[\d.]+-amd-amdhsa-unknown", b"amdgcn-amd-amdhsa-", assembly)
    flags = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj"]
    peer = linked_by_lld(output(["llvm-mc-22", *flags], assembly))
    return Compiled(ir.decode(), peer, 64 * waves, {"fp_contract": "fast", "dynamic_lds": lds})


def _defined_in(path: Path, last: str) -> Any:
    """Runs a script only as far as the definition of `last`."""
    tree = ast.parse(path.read_text())
    names = [getattr(each, "name", "") or ast.unparse(each).split()[0] for each in tree.body]
    del tree.body[names.index(last) + 1 :]
    scope = {"__name__": __name__}
    exec(compile(tree, path, "exec"), scope)
    return scope[last]


def _compile(kernel: Any, types: str, constants: Any, target: str, **options: int) -> Compiled:
    """With all that Triton learns from small, aligned arguments."""
    import triton
    from triton.backends.compiler import GPUTarget

    kinds = [*types.split(), *["constexpr"] * len(constants)]
    aligned = [["tt.divisibility", 16]]
    hints = {"*": [*aligned, ["tt.pointer_range", 32]], "i": aligned}
    attributes = {(i,): hints[kind[0]] for i, kind in enumerate(kinds) if kind[0] in hints}
    signature = dict(zip(kernel.arg_names, kinds, strict=True))
    source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
    gpu = GPUTarget("hip", target, get_target(target).wave_size)
    done = triton.compile(source, gpu, options)
    return Compiled.of(done.metadata, done.asm["llir"], done.asm["hsaco"])


def _cases(compiled: Compiled, work: Work, groups: int = 0) -> list[Case]:
    groups = groups or compiled.groups_to_fill()
    arguments, out, answer, tolerance = work(Inputs(0), groups)
    arguments += [None, None]  # Triton's scratch space
    shape = (groups,), (compiled.items,)
    return [
        compiled.case(Launch(arguments, *shape, [(out, answer)], tolerance, compiled.lds_bytes))
    ]


def archived(name: str, target: str, groups: int = 0) -> list[Case]:
    return _cases(_from_archive(name, target), _LOOPS[name][0], groups)


def _loop(name: str, target: str) -> list[Case]:
    if target in CDNA:
        return archived(name, target)
    loop = _defined_in(SHARED / "loops/kernels.py", "CASES")[name]
    compiled = _compile(loop.kernel, loop.types, loop.constants, target, num_warps=ITEMS // 32)
    return _cases(compiled, _LOOPS[name][0])


def _rdna_attention(waves_per_eu: int, target: str) -> list[Case]:
    kernel = _defined_in(SHARED / "faults/triton/rdna_attention.py", "attend")
    options = {"num_warps": 8, "num_stages": 1, "waves_per_eu": waves_per_eu}
    tile = {"BM": 128, "BN": 32, "D": 64}
    compiled = _compile(kernel, "*fp16 *fp16 *fp16 *fp16 i32", tile, target, **options)
    return _cases(compiled, _one_block_of_attention)


RECIPES = [
    *(Recipe((f"loops/{name}",), partial(_loop, name), on) for name, (_, on) in _LOOPS.items()),
    Recipe(("loops/rdna_attention",), partial(_rdna_attention, 0)),
    Recipe(("loops/rdna_attention#4_waves",), partial(_rdna_attention, 4)),
] * SHARED.is_dir()
