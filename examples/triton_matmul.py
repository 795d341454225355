"""Compile a Triton matrix multiply with Wavesmith, and run it on the emulator. Needs no GPU.

Usage: python examples/triton_matmul.py [PROCESSOR]
"""

import sys

import numpy as np
import triton
import triton.language as tl

import wavesmith
from wavesmith.integrations.triton import compile_for, enable, launch


@triton.jit
def matmul(a, b, c, n, TILE: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, TILE):
        inner = start + tl.arange(0, TILE)
        left = tl.load(a + rows * n + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total)


enable()

processor = sys.argv[1] if len(sys.argv) > 1 else "gfx942"
a, b = np.random.default_rng(0).standard_normal((2, 128, 128)).astype(np.float16)
c = np.empty((128, 128), np.float32)
report = launch(matmul, (4, 4), a, b, c, 128, TILE=32, mcpu=processor)

compiled = compile_for(matmul, a, b, c, 128, TILE=32, mcpu=processor)
kernel = wavesmith.load(compiled.asm["hsaco"]).kernels["matmul"]
print(f"{processor}: {kernel.vgprs} VGPRs, {compiled.metadata.shared} bytes of LDS")
print(f"ran {report.instructions} wave instructions in {report.cycles} modelled cycles")
np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-4)
print("NumPy gives the same.")
