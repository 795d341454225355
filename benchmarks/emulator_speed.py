"""Time the emulator on three kinds of launch, and compare it with another commit's in one run.

The checks of bounds, register counts and waits are always on, as is the timing model. Each sample
is a new process, so decoding is included, and each result must be NumPy's. The goal is for
CLBlast's tiled GEMM, with 256 waves on one core: twice the other's speed, or else a million wave
instructions a second.
"""

import argparse
import gc
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import wavesmith
from benchmarks.corpus.build import build
from benchmarks.launches.launch import Inputs, Launch
from benchmarks.launches.measuring import COMPILERS, LAUNCHES, source_of
from benchmarks.packages import CACHE
from benchmarks.tools import output
from wavesmith.cli.tool import version

GOAL = 1_000_000
GOAL_RATIO = 2
GEMM = "clblast/xgemm-f32"
_ROUND = """
  %shifted{n} = lshr i32 %x{before}, 15
  %mixed{n} = xor i32 %x{before}, %shifted{n}
  %product{n} = mul i32 %mixed{n}, 747796405
  %key{n} = xor i32 %count, {n}
  %x{n} = add i32 %product{n}, %key{n}"""
_UNROLLED = 8
_HASH = f"""
define amdgpu_kernel void @hash(ptr addrspace(1) %values, i32 %rounds) {{
entry:
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %first = mul i32 %group, 64
  %index = add i32 %first, %item
  %place = getelementptr i32, ptr addrspace(1) %values, i32 %index
  %start = load i32, ptr addrspace(1) %place
  br label %loop
loop:
  %count = phi i32 [0, %entry], [%next, %loop]
  %x0 = phi i32 [%start, %entry], [%x{_UNROLLED}, %loop]
  {"".join(_ROUND.format(n=n + 1, before=n) for n in range(_UNROLLED))}
  %next = add i32 %count, 1
  %again = icmp ult i32 %next, %rounds
  br i1 %again, label %loop, label %end
end:
  store i32 %x{_UNROLLED}, ptr addrspace(1) %place
  ret void
}}
"""


def hashing(groups: int, rounds: int) -> Launch:
    values = np.arange(64 * groups, dtype=np.uint32)
    answer = values.copy()
    for count in range(rounds):
        for n in range(1, _UNROLLED + 1):
            answer = (answer ^ answer >> 15) * 747796405 + (count ^ n)
    return Launch([values, np.uint32(rounds)], (groups,), (64,), [(values, answer)])


def sample(path: str) -> None:
    """Prints instructions and seconds. It uses only what every release has."""
    elf, launch = pickle.loads(Path(path).read_bytes())
    code, run = wavesmith.load(elf), wavesmith.run
    name, sizes = launch.kernel or next(iter(code.kernels)), (launch.global_size, launch.local_size)
    gc.collect()
    start = time.perf_counter()
    report = run(code, name, launch.arguments, *sizes, dynamic_lds=launch.lds_bytes)
    seconds = time.perf_counter() - start
    if problem := launch.mismatch():
        sys.exit(problem)
    print(report.instructions, seconds)


def installed(commit: str) -> Path:
    """That commit's package, built as this one is."""
    is_plain = "plain" in version()
    name = output(["git", "rev-parse", "--short", commit]).decode().strip()
    folder = CACHE / f"wavesmith-{name}-{'plain' if is_plain else 'mypyc'}"
    if not folder.exists():
        with tempfile.TemporaryDirectory() as scratch:
            output(["tar", "-x", "-C", scratch], output(["git", "archive", name]))
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
            environment = os.environ | {"WAVESMITH_PLAIN": str(int(is_plain))}
            subprocess.run([*pip, scratch], env=environment, check=True)
    return folder


def timed(case: Path, package: Path | None) -> tuple[int, float]:
    environment = os.environ | ({"PYTHONPATH": str(package)} if package else {})
    command = [sys.executable, "-m", "benchmarks.emulator_speed", "--sample", str(case)]
    words = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return int(words.split()[0]), float(words.split()[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="gfx942")
    parser.add_argument("--compiler", choices=COMPILERS, default="wavesmith")
    parser.add_argument("--against", metavar="COMMIT", help="time this commit's emulator too")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--sample", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.sample:
        sample(options.sample)
        return 0
    build(options.target)
    other = installed(options.against) if options.against else None
    gemm = COMPILERS[options.compiler](source_of(GEMM, options.target), options.target)
    hashes = wavesmith.compile(_HASH, options.target)
    cases = {
        GEMM: (gemm.elf, LAUNCHES[GEMM](Inputs(gemm.target.wave_size))),
        "a hash, in one work-group": (hashes.elf, hashing(1, 8000)),
        "a hash, in 8,192 work-groups": (hashes.elf, hashing(8192, 200)),
    }
    is_met = {}
    for name, case in cases.items():
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(pickle.dumps(case))
            packages = [None, other] if other else [None]
            rows = [[timed(Path(file.name), p) for p in packages] for _ in range(options.repeats)]
        count, seconds = rows[0][0][0], statistics.median(row[0][1] for row in rows)
        print(f"{name}: {count:,} wave instructions in {seconds:.2f} s", end=", ")
        print(f"{count / seconds:,.0f} a second")
        is_met[name] = count / seconds >= GOAL
        if other:
            ratios = [theirs / ours for (_, ours), (_, theirs) in rows]
            mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
            print(f"  times as fast as {options.against}: {mean:.2f} on average", end=", ")
            print(f"{median:.2f} at the median, {min(ratios):.2f} at worst")
            is_met[name] = median >= GOAL_RATIO
    return int(not is_met[GEMM])


if __name__ == "__main__":
    sys.exit(main())
