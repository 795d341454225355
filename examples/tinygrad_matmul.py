"""Multiply matrices in tinygrad, on an emulated GPU whose kernels Wavesmith compiles.

Usage: python examples/tinygrad_matmul.py [PROCESSOR]
"""

import sys

import numpy as np
from tinygrad import GlobalCounters, Tensor, dtypes

from wavesmith.integrations.tinygrad import emulate

processor = sys.argv[1] if len(sys.argv) > 1 else "gfx1100"
emulate(processor)

a, b = np.random.default_rng(0).standard_normal((2, 32, 32)).astype(np.float16)
c = Tensor(a).matmul(Tensor(b), dtype=dtypes.float32)
np.testing.assert_allclose(c.numpy(), a.astype(np.float64) @ b, atol=1e-4)
print(f"{processor}: {GlobalCounters.global_ops} operations on {c.device}")
print("NumPy gives the same.")
