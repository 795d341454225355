"""How compile time and peak memory grow with ten times the input, beside llc-22 -O3's."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.families import FAMILIES
from benchmarks.tools import keep_to_one_core


def measure(llc: str, target: str, source: Path, patience: float) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one process. One that outlasts `patience` is stopped."""
    flags = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-O3", "-filetype=obj"]
    process = subprocess.Popen([llc, *flags, str(source), "-o", str(source.with_suffix(".o"))])
    timer = threading.Timer(patience, process.kill)
    timer.start()
    _, status, usage = os.wait4(process.pid, 0)
    timer.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode == -signal.SIGKILL:
        return float("inf"), usage.ru_maxrss / 1024
    if process.returncode:
        sys.exit(f"{llc} failed on {source.stem}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def generate(name: str, size: int, source: Path) -> None:
    source.write_text(FAMILIES[name](size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--size", type=int, default=5000, help="IR instructions in the small input")
    parser.add_argument("--only", nargs="*", default=list(FAMILIES), choices=list(FAMILIES))
    parser.add_argument("--patience", type=float, default=60, help="seconds for one compile")
    parser.add_argument("--peer", type=float, default=60, help="the same for llc-22")
    parser.add_argument("--repeats", type=int, default=3, help="our quickest of these counts")
    options = parser.parse_args()
    print(
        f"{'family':20}{'seconds':>9}{'growth':>8}{'MB':>7}{'growth':>8}{'llc s':>8}{'llc MB':>8}"
    )
    with keep_to_one_core(), tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            source = Path(scratch, f"{name}.ll")
            figures = []
            for size in (options.size, 10 * options.size):
                with ProcessPoolExecutor(1) as apart:  # a child's peak starts at this process's
                    apart.submit(generate, name, size, source).result()
                job = ("wavesmith-llc", options.target, source, options.patience)
                figures.append(min(measure(*job) for _ in range(options.repeats)))
            (small_time, small_memory), (time, memory) = figures
            peer_time, peer_memory = measure("llc-22", options.target, source, options.peer)
            print(
                f"{name:20}{time:9.2f}{time / small_time:8.1f}{memory:7.0f}"
                f"{memory / small_memory:8.1f}{peer_time:8.2f}{peer_memory:8.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
