"""Compile time beside llc-22 -O3's: for each source of the field suite, and for an empty kernel.
Then how much sooner two cores compile a module of 100 kernels than one.

Times on one core are as `benchmarks.score` takes them. That of two is wall time.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.corpus.build import suite_files
from benchmarks.field.cases import STORE, TARGETS
from benchmarks.field.suite import names_for
from benchmarks.kernels.saving import for_llvm_22
from benchmarks.score import EMPTY, Result, measure, time_ratios
from benchmarks.tools import keep_to_one_core, output

LLC = "wavesmith-llc"
KERNELS = 100


def time_field(target: str, every: int, repeats: int) -> None:
    """What llc-22 cannot read, for being Triton's newer IR, is left out."""
    sources: dict[str, list[Path]] = {}
    for name in names_for(target, "*"):
        sources.setdefault(name.partition("/")[0], []).append(STORE / target / f"{name}.ll")
    print(f"{target:10}{'files':>6}{'time':>7}{'net':>7}{'median':>8}{'worst':>7}")
    with keep_to_one_core():
        for source, paths in sources.items():
            pairs: list[list[Result]] = []
            for path in paths[::every]:
                ir = path.read_text()
                try:
                    theirs = measure("llc-22", target, for_llvm_22(ir).encode(), repeats)
                except RuntimeError:
                    continue
                pairs.append([measure(LLC, target, ir.encode(), repeats), theirs])
            if pairs:
                whole, net = time_ratios(pairs)
                each = [time_ratios([pair])[1] for pair in pairs]
                figures = f"{whole:7.2f}{net:7.2f}{median(each):8.2f}{max(each):7.2f}"
                print(f"{source:10}{len(pairs):6}{figures}", flush=True)


def time_empty(target: str) -> None:
    with keep_to_one_core():
        runs = [
            [measure(llc, target, EMPTY, 1).seconds for llc in (LLC, "llc-22")] for _ in range(21)
        ]
    ours, theirs = map(min, zip(*runs, strict=True))
    print(f"empty kernel: {1000 * ours:.1f} ms, {ours / theirs:.2f} of llc-22's time")


def many_kernels(target: str, scratch: str) -> bytes:
    """CLBlast's, over and over, each time under other names."""
    paths = suite_files(target, "clblast")
    copies: list[Path] = []
    count = 0
    while count < KERNELS:
        ir = paths[len(copies) % len(paths)].read_text()
        for name in re.findall(r"^define .*?(@[\w.]+)\(", ir, re.MULTILINE):
            ir = re.sub(rf"{re.escape(name)}(?![\w.])", f"{name}_{len(copies)}", ir)
        count += len(re.findall(r"^define .*amdgpu_kernel", ir, re.MULTILINE))
        copies.append(Path(scratch, f"{len(copies)}.ll"))
        copies[-1].write_text(ir)
    return output(["llvm-link-22", "-S", *map(str, copies)])


def time_two_cores(target: str, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        module = many_kernels(target, scratch)

    def timed(jobs: int) -> tuple[float, bytes]:
        start = time.perf_counter()
        made = output([LLC, f"-mcpu={target}", f"-jobs={jobs}", "-filetype=obj"], module)
        return time.perf_counter() - start, made

    gains = []
    for _ in range(repeats):
        (one, wanted), (two, made) = timed(1), timed(2)
        gains.append(one / two)
        if made != wanted:
            sys.exit("two cores made other bytes than one")
    print(f"two cores: median {median(gains):.2f} times as fast as one, worst {min(gains):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--only", nargs="+", choices=("field", "empty", "cores"))
    parser.add_argument("--every", type=int, default=1, help="take every Nth file of a source")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    wanted = options.only or ("field", "empty", "cores")
    if "field" in wanted:
        time_field(options.target, options.every, options.repeats)
    if "empty" in wanted:
        time_empty(options.target)
    if "cores" in wanted and len(os.sched_getaffinity(0)) > 1:
        time_two_cores(options.target, 2 * options.repeats + 1)


if __name__ == "__main__":
    main()
