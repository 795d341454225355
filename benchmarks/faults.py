"""Plant faults in a copy of the compiler, one at a time, and see whether the tests catch each.

The tests that are likeliest to notice run first, then all the others. A test that fails counts
only if it passes without the fault.
"""

import argparse
import compileall
import os
import re
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from py_compile import PycInvalidationMode

from benchmarks.planted import FAULTS, Fault

ROOT = Path(__file__).parents[1]
_SECONDS = 1800  # for one run of pytest


def failing_tests(source: Path, arguments: list[str]) -> list[str]:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rfE", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, *arguments],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(source), "COLUMNS": "1"},  # which drops the messages
        capture_output=True,
        text=True,
        timeout=_SECONDS,
        check=False,
    )
    if done.returncode > 1:
        sys.exit(f"pytest could not run {' '.join(arguments)}:\n{done.stdout}{done.stderr}")
    return re.findall(r"(?m)^(?:FAILED|ERROR) (.*?)(?: - .*)?$", done.stdout)


def try_fault(source: Path, fault: Fault, likely_only: bool) -> str:
    """The first test that fails, or nothing."""
    path = source / "wavesmith" / fault.file
    text = path.read_text()
    path.write_text(text.replace(fault.right, fault.wrong))
    try:
        likely = [f"tests/{name}" for name in fault.tests.split()]
        failed = failing_tests(source, ["-x", *likely])
        if not failed and not likely_only:
            failed = failing_tests(source, ["-x"])
    finally:
        path.write_text(text)
    return failed[0] if failed else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="patterns of the faults' names")
    parser.add_argument("--likely-only", action="store_true", help="leave the other tests out")
    options = parser.parse_args()
    faults = [each for each in FAULTS if any(fnmatch(each.name, name) for name in options.names)]
    catchers: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        shutil.copytree(ROOT / "src/wavesmith", source / "wavesmith")
        for fault in faults:
            found = (source / "wavesmith" / fault.file).read_text().count(fault.right)
            if found != 1:
                sys.exit(f"{fault.name}: its anchor occurs {found} times in {fault.file}")
        checked = PycInvalidationMode.CHECKED_HASH  # times are too coarse
        compileall.compile_dir(source, quiet=1, invalidation_mode=checked)
        for fault in faults:
            catcher = try_fault(source, fault, options.likely_only)
            print(f"{fault.name:28} {catcher or 'SURVIVED'}", flush=True)
            catchers += [catcher] if catcher else []
        broken = failing_tests(source, sorted(set(catchers))) if catchers else []
    for test in broken:
        print(f"fails without a fault, so it does not count: {test}")
    caught = sum(test not in broken for test in catchers)
    print(f"the tests catch {caught} of {len(faults)} planted faults")
    return int(caught < len(faults) or not faults)


if __name__ == "__main__":
    sys.exit(main())
