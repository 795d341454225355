"""Build the corpus for some processors, as CACHE/<target>/<suite>/<name>.ll.

The suites `piglit`, `images`, `clblast` and `darktable` need only Debian's packages. The others are
unpacked from archives in ../shared, where that folder exists.
"""

import argparse
import fcntl
import os
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.corpus import clblast, darktable, opencl, piglit
from benchmarks.packages import CACHE

SHARED = Path(__file__).resolve().parents[3] / "shared"


def build(target: str) -> Path:
    """Return the target's folder, making it first if it is not complete. That takes a minute."""
    folder = CACHE / target
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # checks run side by side
        if not (folder / "complete").exists():
            _fill(folder, target)
    return folder


def _fill(folder: Path, target: str) -> None:
    if not all(map(shutil.which, ("clang-22", "llc-22", "ld.lld-22", "apt-get"))):
        sys.exit("this needs Debian's packages llvm-22, clang-22, lld-22 and libclc-22")
    tests = piglit.sources()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        convert = partial(piglit.convert, target=target, folder=folder / "piglit")
        left_out = dict(zip((t.name for t in tests), pool.map(convert, tests), strict=True))
    for name, source, options in clblast.programs():
        left_out[name] = opencl.to_ir(source, target, folder / "clblast" / f"{name}.ll", options)
    for name, reason in left_out.items():
        if reason:
            print(f"{target}: left out {name}: {reason}", file=sys.stderr)
    if SHARED.is_dir():
        with tarfile.open(SHARED / "corpus/frontends.tar.xz") as archive:
            members = [m for m in archive if m.name.startswith(f"{target}/")]
            archive.extractall(CACHE, members, filter="data")
        with tarfile.open(SHARED / "corpus/llvm-tests.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    (folder / "complete").touch()


def with_images(target: str, suite: str) -> Path:
    """`darktable`, or piglit's `images`. These are made only when they are asked for."""
    folder = CACHE / target / suite
    if not (folder / "complete").exists():
        if suite == "images":
            tests = [each for each in piglit.sources() if "need_image_support" in each.read_text()]
            failures = [piglit.convert(each, target, folder, True) for each in tests]
        else:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                jobs = [
                    pool.submit(opencl.to_ir, source, target, folder / f"{name}.ll", options, True)
                    for name, source, options in darktable.programs()
                ]
            failures = [job.result() for job in jobs]
        if any(failures):
            sys.exit(f"{suite} cannot be built for {target}: {next(filter(None, failures))}")
        (folder / "complete").touch()
    return folder


def suite_files(target: str, suite: str, only: str = "*", every: int = 1) -> list[Path]:
    """`suite` is a suite's name, or the path of a folder of .ll files."""
    if suite in ("darktable", "images"):
        folder = with_images(target, suite)
    else:
        folder = Path(suite) if "/" in suite else build(target) / suite
    files = sorted(folder.glob(f"{only}.ll"))[::every]
    if not files:
        sys.exit(f"no such files in {folder}")
    return files


def for_llvm(path: Path) -> Path:
    """llc-22 cannot read what Triton and tinygrad write, so the corpus has copies that it can."""
    respelled = path.parent / "for-llvm" / path.name
    return respelled if respelled.exists() else path


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", default="*", help="a pattern of file names")
    parser.add_argument("--every", type=int, default=1, help="take every Nth file")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET")
    for each in parser.parse_args().targets:
        print(build(each))
