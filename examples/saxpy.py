"""Compile saxpy.ll, run it on the emulator, and compare its result with NumPy's.

Usage: python examples/saxpy.py [PROCESSOR]
"""

import sys
from pathlib import Path

import numpy as np

import wavesmith

processor = sys.argv[1] if len(sys.argv) > 1 else "gfx942"
code = wavesmith.compile(Path(__file__).with_suffix(".ll").read_text(), mcpu=processor)
listing = code.assembly
print(listing[listing.index("saxpy:") : listing.index("\t.section")])

count = 1000
x = np.arange(count, dtype=np.float32)
y = np.ones(count, dtype=np.float32)
expected = 2 * x + y
arguments = [y, x, np.float32(2), np.uint32(count)]
report = wavesmith.run(code, "saxpy", arguments, global_size=(1024,), local_size=(256,))

kernel = code.kernels["saxpy"]
print(f"{processor}: {kernel.vgprs} VGPRs, {kernel.sgprs} SGPRs, {kernel.occupancy} waves per SIMD")
print(f"ran {report.instructions} wave instructions in {report.cycles} modelled cycles")
print("y =", np.array2string(y, threshold=8, suppress_small=True))
np.testing.assert_array_equal(y, expected)
print("NumPy gives the same.")
