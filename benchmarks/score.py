"""Compile a suite with wavesmith-llc and with llc-22 -O3, and compare. Below 1 is better.

Code is judged from the object files by LLVM's own tools; conform.py judges whether it is right.
Time is CPU time of whole processes on one core, the least of the repeats. "Net" takes off the same
program's time for an empty kernel, measured beside each file.
"""

import argparse
import json
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from benchmarks.corpus.build import add_selection, for_llvm, suite_files
from benchmarks.tools import keep_to_one_core, output

EMPTY = b"define amdgpu_kernel void @empty() {\n  ret void\n}\n"
PADDING = re.compile(r"\b(s_endpgm|s_setpc_b64|s_branch)( s_nop| s_code_end)+")
HINTS = {"s_clause", "s_delay_alu", "s_set_inst_prefetch_distance", "s_inst_prefetch"}


@dataclass(frozen=True)
class Result:
    seconds: float
    start_up: float
    instructions: int
    vgprs: int
    scratch: int
    kernels: frozenset[str] = field(repr=False)


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_ratios(pairs: Sequence[Sequence[Result]]) -> tuple[float, float]:
    """Of the first of each pair to the second, in sum: whole and net."""
    whole = [sum(pair[side].seconds for pair in pairs) for side in (0, 1)]
    net = [whole[side] - sum(pair[side].start_up for pair in pairs) for side in (0, 1)]
    return whole[0] / whole[1], net[0] / net[1]


def measure(llc: str, target: str, ir: bytes, repeats: int, optimise_first: bool = False) -> Result:
    flags = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}"]
    with tempfile.TemporaryDirectory() as scratch:
        obj = f"{scratch}/k.o"

        def timed(text: bytes) -> float:
            start = child_seconds()
            if optimise_first:
                text = output(["opt-22", "-O2", "-S", *flags], text)
            output([*shlex.split(llc), *flags, "-O3", "-filetype=obj", "-o", obj], text)
            return child_seconds() - start

        runs = [(timed(EMPTY), timed(ir)) for _ in range(repeats)]
        start_up, seconds = map(min, zip(*runs, strict=True))
        listing = output(["llvm-objdump-22", "-d", obj]).decode()
        notes = output(["llvm-readelf-22", "--notes", obj]).decode()
    mnemonics = " ".join(re.findall(r"^\t(\S+)", listing, re.MULTILINE))
    if ".long" in mnemonics or "<unknown>" in listing or not mnemonics:
        raise RuntimeError("the object holds no code, or bytes that do not decode")
    count = sum(name not in HINTS for name in PADDING.sub(r"\1", mnemonics).split())

    def total(key: str) -> int:
        return sum(map(int, re.findall(rf"\.{key}:\s+(\d+)", notes)))

    return Result(
        round(seconds, 4),
        round(start_up, 4),
        count,
        total("vgpr_count"),
        total("private_segment_fixed_size"),
        frozenset(re.findall(r"\.symbol:\s+(\S+)", notes)),
    )


def score(files: list[Path], llc: str, target: str, repeats: int) -> dict[str, float]:
    """tinygrad hands LLVM unoptimised IR, so there the peer is opt -O2 and then llc."""
    raw = files[0].parent.name == "tinygrad"
    pairs: list[tuple[Result, Result]] = []
    failed = 0
    for path in files:
        try:
            theirs = measure("llc-22", target, for_llvm(path).read_bytes(), repeats, raw)
        except RuntimeError:
            continue
        try:
            ours = measure(llc, target, path.read_bytes(), repeats)
            if ours.kernels != theirs.kernels:
                raise RuntimeError(f"kernels differ: {sorted(ours.kernels ^ theirs.kernels)[:3]}")
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            failed += 1
            print(f"FAILED {path.name}: {error}", file=sys.stderr)
            continue
        pairs.append((ours, theirs))
        print(f"{path.stem:40} {ours}\n{'  llc':40} {theirs}", file=sys.stderr)
    if not pairs:
        return {"compiled": 0, "failed": failed}
    whole, net = time_ratios(pairs)
    return {
        "compiled": len(pairs),
        "failed": failed,
        "instructions": geometric_mean(a.instructions / b.instructions for a, b in pairs),
        "worst_instructions": max(a.instructions / b.instructions for a, b in pairs),
        "vgprs": geometric_mean(max(a.vgprs, 1) / max(b.vgprs, 1) for a, b in pairs),
        "more_scratch": sum(a.scratch > b.scratch for a, b in pairs),
        "time": whole,
        "net_time": net,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("suite", help="a suite's name, or the path of a folder of .ll files")
    parser.add_argument("--llc", default="wavesmith-llc")
    add_selection(parser)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    files = suite_files(options.target, options.suite, options.only, options.every)
    with keep_to_one_core():
        figures = score(files, options.llc, options.target, options.repeats)
    print(json.dumps({key: round(value, 3) for key, value in figures.items()}))
    return 1 if figures["failed"] or not figures["compiled"] else 0


if __name__ == "__main__":
    sys.exit(main())
