"""Time the emulator on CLBlast's tiled GEMM, and fail below a million wave instructions a second.

With 64 lanes to a wave, the launch has 256 waves. The checks of bounds, register counts and waits
are always on. The time is CPU time, decoding included, and the result must be NumPy's.
"""

import argparse
import sys

from benchmarks.corpus.build import build
from benchmarks.launches.launch import Inputs
from benchmarks.launches.measuring import COMPILERS, LAUNCHES, emulate, source_of

GOAL = 1_000_000
GEMM = "clblast/xgemm-f32"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="gfx942")
    parser.add_argument("--compiler", choices=COMPILERS, default="wavesmith")
    options = parser.parse_args()
    build(options.target)
    code = COMPILERS[options.compiler](source_of(GEMM, options.target), options.target)
    launch = LAUNCHES[GEMM](Inputs(code.target.wave_size))
    (width, height), (report, seconds) = launch.global_size, emulate(code, launch)
    rate = report.instructions / seconds
    print(
        f"{GEMM}, {width * height // code.target.wave_size} waves: {report.instructions:,} wave "
        f"instructions in {seconds:.2f} s of CPU time, {rate:,.0f} a second"
    )
    return int(rate < GOAL)


if __name__ == "__main__":
    sys.exit(main())
