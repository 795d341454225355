"""Build each project with its compiler as the one changed setting. Then have amd_comgr read the
code objects, lint them, and run the program on the emulator, where it checks its own answers.

It needs Debian's hipcc, librocprim-dev and cmake. WAVESMITH_CLANG picks another clang.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import wavesmith
from benchmarks.hip_builds.comgr import kernel_symbols
from wavesmith.checking.lint.findings import lint
from wavesmith.cli.containers import images_for

HERE = Path(__file__).parent


def commands(project: str, compiler: str, targets: list[str]) -> list[list[str]]:
    if project == "primitives":
        flags = " ".join(f"--offload-arch={target}" for target in targets)
        return [["make", f"HIPCC={compiler}", f"ARCHITECTURES={flags}"]]
    settings = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-DGPU_TARGETS={';'.join(targets)}"]
    return [["cmake", ".", *settings], ["cmake", "--build", "."]]


def run(command: list[str], folder: Path) -> str:
    environment = os.environ | {"HIP_PLATFORM": "amd"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode or ("Traceback" in done.stderr and "wavesmith" in done.stderr):
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done.stdout


def try_out(folder: Path, target: str, is_ours: bool) -> str:
    kernels = 0
    for image in images_for((folder / "program").read_bytes(), "program", target):
        code = wavesmith.load(image.data)
        kernels += len(code.kernels)
        if {*kernel_symbols(image.data)} != {f"{name}.kd" for name in code.kernels}:
            sys.exit(f"amd_comgr finds other kernels in {image.name}")
        for finding in lint(code.file, code.target).findings if is_ours else ():
            sys.exit(str(finding))
    run(["wavesmith", "emulate", "--mcpu", target, "--", "./program"], folder)
    return f"amd_comgr reads {kernels} kernels; right answers"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hip_builds", description=__doc__)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--only", choices=["project", "primitives"])
    parser.add_argument("--compiler", default="wavesmith-hipcc", help="or Debian's hipcc")
    options = parser.parse_args()
    for project in [options.only] if options.only else ["project", "primitives"]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(HERE / project, Path(scratch, project)))
            for command in commands(project, options.compiler, options.targets):
                run(command, folder)
            for target in options.targets:
                outcome = try_out(folder, target, "wavesmith" in options.compiler)
                print(f"{project} on {target}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
