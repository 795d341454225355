"""The `kernels` suite: Triton source of our own, whose IR is made at run time."""

from importlib.util import find_spec
from pathlib import Path

from numpy import float16, int32

from benchmarks.launches.launch import Inputs, Launch, Recipe, output_like, wide


def write_ir(folder: Path, target: str) -> None:
    if target != "gfx942":
        return
    if find_spec("triton") is None:
        print("kernels/large_tile is left out: it needs Triton")
        return
    from benchmarks.kernels.large_tile import write

    write(folder / "large_tile.ll", target)


def large_tile(inputs: Inputs) -> Launch:
    m, n, k = 336, 272, 512
    a, b = inputs.floats(m, k, dtype=float16), inputs.floats(k, n, dtype=float16)
    answer = wide(a) @ wide(b)
    out = output_like(answer, float16)
    arguments = [a, b, out, int32(m), int32(n), int32(k), None, None]
    return Launch(arguments, (2, 2), (256, 1), [(out, answer)], 1e-3, lds_bytes=65536)


LAUNCHES: dict[str, Recipe] = {"large_tile": large_tile}
