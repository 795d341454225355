"""Run Triton and tinygrad programs through Wavesmith, and compare their results with NumPy's."""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path

from tinygrad.codegen import to_program_cache
from tinygrad.device import CompileError
from tinygrad.uop.ops import Ops

from benchmarks.kernels import tinygrad_programs, triton_blocks, triton_dots, triton_maths
from benchmarks.kernels.saving import save
from benchmarks.kernels.trial import NotApplicable, Trial
from wavesmith.errors import Error
from wavesmith.integrations import tinygrad, triton

PROGRAMS = {
    f"{module.__name__.rpartition('.')[2].partition('_')[0]}/{name}": program
    for module in (triton_dots, triton_blocks, triton_maths, tinygrad_programs)
    for name, program in module.PROGRAMS.items()
}


def attempt(name: str, target: str, folder: Path | None) -> str:
    trial, verdict = Trial(target), "passed"
    tinygrad.emulate(target)
    to_program_cache.clear()
    try:
        PROGRAMS[name](trial)
    except NotApplicable as reason:
        verdict = f"left out: {reason}"
    except (Error, CompileError) as error:
        verdict = f"FAILED: {error}"
    for program in to_program_cache.values():
        if program.arg.target.arch == target:
            trial.modules += [part.arg for part in program.src if part.op is Ops.SOURCE]
    modules = list(dict.fromkeys(trial.modules))
    for index, ir in enumerate(modules if folder else []):
        save(Path(f"{folder}/{target}/{name}{f'_{index}' * (len(modules) > 1)}.ll"), ir)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET")
    parser.add_argument("--only", default="*", help="a pattern of names, such as 'triton/sort*'")
    parser.add_argument("--every", type=int, default=1, help="take every Nth program")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the IR there")
    parser.add_argument("--llvm", action="store_true", help="Triton uses its own back end")
    options = parser.parse_args()
    names = [name for name in PROGRAMS if fnmatch(name, options.only)][:: options.every]
    if not names:
        parser.error("no such programs")
    if not options.llvm:
        triton.enable(verify=True)
    verdicts = []
    for target in options.targets:
        for name in names:
            verdicts.append(attempt(name, target, options.save))
            print(f"{target:8} {name:34} {verdicts[-1]}", flush=True)
    failed = sum(verdict.startswith("FAILED") for verdict in verdicts)
    print(f"{verdicts.count('passed')} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
