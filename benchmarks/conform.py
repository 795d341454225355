"""Run piglit's launches on the emulator and compare the results with piglit's own answers."""

import argparse
import json
import re
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import wavesmith
from benchmarks.corpus.build import add_selection, suite_files
from benchmarks.tools import output

# These launches go past the buffers that piglit states, so theirs are given spare room.
OVERRUNS = re.compile(
    r"vload-\w+-(local|private)#3|vload_half-float-(local|private)#5|bswap#7"
    r"|clz-optimizations#1[01]|constant-load#0|pyrit-wpa-psk#1"
)
EXCLUDED = Path(__file__).parent / "corpus/excluded.txt"
SPARE_BYTES = 1024
SECONDS_PER_FILE = 900


def code_object(llc: str | None, source: Path, target: str, mattr: str) -> bytes:
    """Without `llc`, our own API compiles and links. With it, that program and ld.lld do."""
    if llc is None:
        return bytes(wavesmith.compile(source.read_text(), mcpu=target, mattr=mattr).elf)
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj"]
        flags += [f"-mattr={mattr}"] if mattr else []
        output([*shlex.split(llc), *flags, str(source.absolute()), "-o", f"{scratch}/k.o"])
        output(["ld.lld-22", "-shared", f"{scratch}/k.o", "-o", f"{scratch}/k.hsaco"])
        return Path(scratch, "k.hsaco").read_bytes()


def initial(arg: dict[str, Any], spare: int = 0) -> Any:
    """A buffer is an array, a value is bytes. Output buffers start as a pattern, not as zeros."""
    if arg["kind"] == "local":
        return wavesmith.Local(arg["bytes"])
    if arg["kind"] == "sampler":
        modes = arg["addressing_mode"].lower(), arg["filter_mode"].lower()
        return wavesmith.Sampler(arg["normalized_coords"] == "1", *modes)
    data = bytes.fromhex(arg["input"]) if "input" in arg else b"\xa5" * arg["bytes"]
    if arg["kind"] == "value":
        return data
    array = np.frombuffer(data + bytes(spare), arg["dtype"]).copy()
    return wavesmith.Image(array.reshape(arg["shape"])) if arg["kind"] == "image" else array


def agrees(arg: dict[str, Any], actual: Any) -> bool:
    expected = np.frombuffer(bytes.fromhex(arg["expected"]), arg["dtype"])
    actual = actual.array.ravel() if arg["kind"] == "image" else actual[: len(expected)]
    if arg["lanes"] == 3:
        expected, actual = expected.reshape(-1, 4)[:, :3], actual.reshape(-1, 4)[:, :3]
    if expected.dtype.kind != "f":
        error = abs(expected.astype(object) - actual.astype(object))
        return bool(np.all(error <= arg.get("absolute", 0)))
    with np.errstate(all="ignore"):
        allowed = arg.get("absolute", 0) + arg.get("ulp", 0) * np.spacing(abs(expected))
        close = abs(expected.astype(float) - actual.astype(float)) <= allowed
    return bool(np.all(close | (expected == actual) | (np.isnan(expected) & np.isnan(actual))))


def launch(loaded: Any, name: str, case: dict[str, Any]) -> str:
    """Return what went wrong, or nothing."""
    spare = SPARE_BYTES if OVERRUNS.fullmatch(name) else 0
    args = [initial(arg, spare) for arg in case["args"]]
    sizes = {key: tuple(case[key]) for key in ("global_size", "local_size", "global_offset")}
    try:
        wavesmith.run(loaded, case["kernel"], args, **sizes, timed=False)
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:200]
    pairs = enumerate(zip(case["args"], args, strict=True))
    wrong = [str(i) for i, (arg, got) in pairs if "expected" in arg and not agrees(arg, got)]
    return f"wrong result in argument {', '.join(wrong)}" if wrong else ""


def give_up(*_: object) -> None:
    raise TimeoutError("no answer in time")


def run_file(path: Path, llc: str | None, target: str, mattr: str) -> dict[str, str]:
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, SECONDS_PER_FILE, 10)
    cases = {f"{path.stem}#{i}": case for i, case in enumerate(json.loads(path.read_text()))}
    try:
        loaded = wavesmith.load(code_object(llc, path.with_suffix(".ll"), target, mattr))
        return {name: launch(loaded, name, case) for name, case in cases.items()}
    except Exception as error:
        return dict.fromkeys(cases, f"did not compile or load: {error}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def excluded() -> Iterator[str]:
    for line in EXCLUDED.read_text().splitlines():
        yield from line.partition(":")[0].split()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--llc", help="compile with this program; llc-22 tests the emulator itself")
    parser.add_argument("--mattr", default="")
    add_selection(parser)
    parser.add_argument("--folder", type=Path, help="NAME.ll and NAME.json pairs to run instead")
    parser.add_argument("--images", action="store_true", help="run the tests of images instead")
    options = parser.parse_args()
    suite = f"{options.folder}/" if options.folder else "images" if options.images else "piglit"
    files = suite_files(options.target, suite, options.only, options.every)
    results: dict[str, str] = {}
    with ProcessPoolExecutor() as pool:
        run = partial(run_file, llc=options.llc, target=options.target, mattr=options.mattr)
        for result in pool.map(run, [path.with_suffix(".json") for path in files]):
            results |= result
    skipped = set(excluded()) & results.keys()
    failed = {name: why for name, why in results.items() if why and name not in skipped}
    for name, why in failed.items():
        print(f"FAILED {name}: {why}")
    passed = len(results) - len(skipped) - len(failed)
    print(f"{options.target}: {passed} passed, {len(failed)} failed, {len(skipped)} skipped")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
