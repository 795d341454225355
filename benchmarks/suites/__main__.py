"""Runs a library's Triton tests through the pytest plug-in, with no edits.

    python -m benchmarks.suites gfx942 gfx1100 --cases 3

Each test that does not pass with Wavesmith runs again with Triton's own back end. The command fails
if one passes only there. The library is liger-kernel, unless `--folder` names another.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.packages import from_pypi
from benchmarks.suites.recorder import STARTED, read_records

# As in its own Makefile: the others train whole models, or are for NVIDIA's languages.
LIGER_TESTS = [
    "test",
    *(f"--ignore=test/{each}" for each in ("convergence", "cute", "cutedsl", "cutile")),
]
ROOT = Path(__file__).parents[2]
SKIPS = {
    "too large": r"over the emulated device's",
    "too long": r"takes over \S+ s",
    "skipped by the suite": r"",
}
FAILURES = {
    "check differs": r": differs: ",
    "a fault on the emulator": r"^wavesmith\.[\w.]*Fault",
    "refused by Wavesmith": r"^wavesmith\.",
    "refused by Triton": r"^triton\.|PassManager::run",
    "a missing module or name": r"ImportError|ModuleNotFoundError|AttributeError",
    "no such operator for the CPU": r"NotImplementedError",
    "an assertion": r"^AssertionError|^assert |^Failed",
    "another exception": r"",
}
CAUSES = {"skipped": SKIPS, "failed": FAILURES}  # in each, the first that matches
Records = dict[str, dict[str, Any]]


def run(options: argparse.Namespace, mcpu: str, backend: str, more: list[str]) -> Records:
    """pytest starts again after a test that kills it."""
    path = options.keep / f"{mcpu}-{backend}.jsonl"
    command = [
        *(sys.executable, "-m", "pytest", "-p", "benchmarks.suites.recorder"),
        *("-p", "no:cacheprovider", "-o", "log_cli=false", "--tb=line", "--show-capture=no"),
        *("--continue-on-collection-errors", f"--records={path}"),
        *(f"--wavesmith={mcpu}", f"--wavesmith-backend={backend}"),
        *(f"--wavesmith-time-limit={options.seconds}", f"--wavesmith-memory={options.memory}"),
        f"--wavesmith-configs={options.configs}",
        *more,
        *options.tests,
    ]
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    while True:
        before = len(read_records(path))
        with path.with_suffix(".log").open("w") as log:
            subprocess.run(command, cwd=options.folder, env=environment, stdout=log, check=False)
        records = read_records(path)
        if len(records) == before or list(records.values())[-1]["outcome"] != STARTED:
            return records


def cause(record: dict[str, Any]) -> str:
    signs = CAUSES.get(record["outcome"], {record["outcome"]: ""})
    return next(name for name, sign in signs.items() if re.search(sign, record["cause"]))


def compare(options: argparse.Namespace, mcpu: str) -> bool:
    checking = ["--wavesmith-check-once", f"--wavesmith-check-seconds={options.check}"]
    ours = run(
        options, mcpu, "wavesmith", [f"--cases={options.cases}", *checking * bool(options.check)]
    )
    settled = ("passed", "too large", "skipped by the suite", "not collected")
    doubtful = [test for test, record in ours.items() if cause(record) not in settled]
    slow = [test for test in doubtful if cause(ours[test]) == "too long"]
    theirs: Records = {}
    # A test that ran out of time counts as lost only if it is far quicker there.
    for tests, seconds in ((slow, options.seconds / 3), (doubtful, options.seconds)):
        among = options.keep / f"{mcpu}-doubtful.txt"
        among.write_text("\n".join(tests))
        if set(tests) - theirs.keys():
            more = [f"--among={among}", f"--wavesmith-time-limit={seconds}"]
            theirs = run(options, mcpu, "triton", more)
    lost = [test for test in doubtful if theirs[test]["outcome"] == "passed"]

    launches = sum(record.get("launches", 0) for record in ours.values())
    print(f"{mcpu}: {len(ours)} tests, {launches} launches")
    for name, count in Counter(map(cause, ours.values())).most_common():
        print(f"  {count:5} {name}")
    print(f"  {len(lost):5} pass only with Triton's own back end")
    for test in lost:
        print(
            f"        {test}: {ours[test]['cause'][:200]!r}, {theirs[test]['seconds']:.0f} s there"
        )
    verdicts: dict[str, str] = {}
    for key, verdict, _ in (each for record in ours.values() for each in record.get("checks", [])):
        verdicts[key] = verdict  # the last is the best
    if verdicts:
        counts = Counter(verdicts.values())
        share = (counts["agrees"] + counts["differs"]) / len(verdicts)
        print(f"  a verdict on {share:.1%} of {len(verdicts)} compiled kernels: {dict(counts)}")
    return launches > 0 and not lost and "differs" not in verdicts.values()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mcpu", nargs="+")
    parser.add_argument("--folder", type=Path, help="the root of another library")
    parser.add_argument("--tests", nargs="+", default=LIGER_TESTS, help="paths within it")
    parser.add_argument("--cases", type=int, default=0, help="at most so many of each function")
    parser.add_argument("--seconds", type=float, default=60, help="for each test")
    parser.add_argument("--memory", type=int, default=64, help="MiB for each tensor")
    parser.add_argument("--configs", type=int, default=1, help="for each autotuning; 0 is all")
    parser.add_argument("--check", type=float, default=0, help="seconds to check each kernel for")
    parser.add_argument("--keep", type=Path, help="keep the records here, and go on from them")
    options = parser.parse_args()
    options.folder = options.folder or from_pypi("liger-kernel", "0.8.7", source=True)
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = (options.keep or Path(scratch)).resolve()
        options.keep.mkdir(parents=True, exist_ok=True)
        results = [compare(options, mcpu) for mcpu in options.mcpu]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
