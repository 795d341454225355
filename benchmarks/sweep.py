"""Run every check against stated answers and against LLVM, and say which failed.

With --sample, each takes a part of its input and fewer processors, which is what CI does.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

COMPILED = "gfx942 gfx1100"
WITH_IMAGES = "gfx900 gfx1030 gfx1100 gfx1201"
ASSEMBLED = (
    "gfx600 gfx704 gfx803 gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 "
    "gfx1010 gfx1030 gfx1100 gfx1151 gfx1200 gfx1201 gfx1250"
)
# The check, with {} for the processor; its processors; those of a sample; what makes it a sample.
CHECKS = [
    ("conform {} --folder benchmarks/traps", COMPILED, COMPILED, ""),
    ("conform {}", COMPILED, COMPILED, "--every 7"),
    ("conform {} --llc wavesmith-llc", COMPILED, COMPILED, "--every 31"),
    ("conform {} --llc llc-22", COMPILED, COMPILED, "--every 13"),
    ("conform {}", "gfx1250", "gfx1250", "--every 29"),
    ("conform {} --llc llc-22", "gfx1250", "", ""),
    ("conform {} --images", WITH_IMAGES, "gfx1100", ""),
    ("conform {} --images --llc llc-22", WITH_IMAGES, "gfx900", ""),
    ("shaders {}", WITH_IMAGES, "gfx1100", "--every 17"),
    ("shaders {} --system mesa3d", "gfx900 gfx1100", "", ""),
    ("score {} darktable --repeats 1", WITH_IMAGES, "", ""),
    ("launches {}", COMPILED, COMPILED, "--only 'triton/*' --compiler wavesmith"),
    ("field {} --only 'loops/*'", "gfx942 gfx950", "gfx950", "--only 'loops/[sg]*'"),
    ("score {} clblast --repeats 1", COMPILED, COMPILED, "--every 5"),
    (
        "contracts {} hip triton tinygrad clblast piglit llvm-tests",
        COMPILED,
        "gfx1100",
        "--every 43",
    ),
    ("bitcode {} hip triton tinygrad clblast piglit llvm-tests", COMPILED, "gfx942", "--every 29"),
    ("round_trip {} clblast piglit", "gfx908 gfx942 gfx1100 gfx1201", COMPILED, "--every 23"),
    ("round_trip {} clblast piglit --compiler wavesmith", COMPILED, COMPILED, "--every 23"),
    ("check {} piglit clblast --quick", COMPILED, "gfx942", "--every 37"),
    ("lint {} piglit clblast --compiler wavesmith", COMPILED, COMPILED, "--every 23"),
    ("hip_builds {}", "gfx90a gfx1030", "gfx90a", ""),
    ("mc_lines {}", ASSEMBLED, "gfx704 gfx803 gfx950 gfx1030 gfx1100 gfx1201", "--every 5"),
]
# The same for commands that choose their own processors: in full, and as a sample.
COMMANDS = [
    ("wavesmith.checking.sweep --count 20000 -j 0", "wavesmith.checking.sweep --count 340 -j 0"),
    *[
        (f"benchmarks.fuzz {reader}", f"benchmarks.fuzz {reader} --count 2000")
        for reader in ("ir", "bitcode", "container", "assembly", "elf", "machine", "launch")
    ],
    ("benchmarks.limits", "benchmarks.limits"),
    ("benchmarks.macros", "benchmarks.macros --size 4000 --repeats 1"),
]


def commands(sample: bool) -> list[str]:
    return [
        f"benchmarks.{check.format(target)} {sampling if sample else ''}"
        for check, targets, sampled_targets, sampling in CHECKS
        for target in (sampled_targets if sample else targets).split()
    ] + [sampled if sample else full for full, sampled in COMMANDS]


def passes(line: str) -> bool:
    start = time.monotonic()
    command = [sys.executable, "-m", *shlex.split(line)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    printed, seconds = done.stdout.decode(errors="replace"), time.monotonic() - start
    print(f"python -m {line}\n{printed}({seconds:.0f} s)\n", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    sample = parser.parse_args().sample
    lines = commands(sample)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(passes, lines))
    failed = [line for line, passed in zip(lines, outcomes, strict=True) if not passed]
    for line in failed:
        print(f"FAILED {line}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
