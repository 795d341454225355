"""A matrix multiply whose accumulators alone fill 256 registers of each lane, so it needs AGPRs."""

from pathlib import Path

import numpy as np
import triton
import triton.language as tl

from benchmarks.kernels.saving import save
from wavesmith.integrations.triton import compile_for


@triton.jit
def large_tile(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], rows < m, other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, columns < n, other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def write(path: Path, target: str) -> None:
    """Its IR for four waves, aligned arrays, and sizes that are multiples of 16."""
    half = np.zeros(16, np.float16)
    kernel = compile_for(large_tile, half, half, half, 16, 16, 16, TILE=256, DEPTH=32, mcpu=target)
    save(path, kernel.asm["llir"])
