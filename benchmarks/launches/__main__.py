"""Run the launches, compiled by `llc-22` and by Wavesmith, and compare each with NumPy's answer.

Prints executed wave instructions, modelled cycles, code size, VGPRs and scratch bytes for both,
then Wavesmith's figures over LLVM's for each suite. Below 1 is better.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, fields
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from benchmarks.corpus.build import build
from benchmarks.launches import kernels
from benchmarks.launches.launch import Inputs
from benchmarks.launches.measuring import (
    COMPILERS,
    LAUNCHES,
    MISCOMPILED,
    Figures,
    compile_with_wavesmith,
    measure,
    source_of,
)
from benchmarks.launches.summary import Pairs, by_suite, plot, summarise
from benchmarks.packages import CACHE
from wavesmith.errors import Error


def attempt(target: str, corpus: str, races: bool, job: tuple[str, str]) -> Figures | str:
    compiler, name = job
    try:
        code = COMPILERS[compiler](source_of(name, corpus), target)
        launch = LAUNCHES[name](Inputs(code.target.wave_size))
        if launch.lds_bytes and compiler == "wavesmith":  # the launch depends on the wave size
            code = compile_with_wavesmith(source_of(name, corpus), target, launch.lds_bytes)
        return measure(code, launch, find_races=races)
    except (Error, RuntimeError) as error:
        return str(error)


def names_in(corpus: str, pattern: str) -> list[str]:
    build(corpus)
    if any(fnmatch(f"kernels/{name}", pattern) for name in kernels.LAUNCHES):
        kernels.write_ir(CACHE / corpus / "kernels", corpus)
    names = [n for n in LAUNCHES if fnmatch(n, pattern) and source_of(n, corpus).exists()]
    return names or sys.exit(f"no such launches in {CACHE / corpus}")


def compare(target: str, options: argparse.Namespace) -> tuple[Pairs, int]:
    """The launches that both compilers pass, and the number of failures."""
    corpus = options.corpus or target
    compilers = [options.compiler] if options.compiler else COMPILERS
    jobs = [(compiler, name) for name in names_in(corpus, options.only) for compiler in compilers]
    print(f"{'launch':32}{'compiler':10}", *[f"{field.name:>12}" for field in fields(Figures)])
    measured: Pairs = {}
    failed = 0
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(partial(attempt, target, corpus, options.races), jobs)
        for (compiler, name), outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Figures):
                measured.setdefault(name, []).append(outcome)
                shown = " ".join(f"{value:12,}" for value in astuple(outcome))
            else:
                known = (compiler, name) in MISCOMPILED
                failed += not known
                shown = f"{'known miscompile' if known else 'FAILED'}: {outcome}"
            print(f"{name:32}{compiler:10} {shown}", flush=True)
    pairs = {name: pair for name, pair in measured.items() if len(pair) == len(COMPILERS)}
    passed = sum(map(len, measured.values()))
    print(*summarise(by_suite(pairs)), f"{target}: {passed} passed, {failed} failed", sep="\n")
    return pairs, failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.launches", description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET", help="a processor, such as gfx942")
    parser.add_argument("--only", default="*", help="a pattern of names, such as 'triton/matmul*'")
    parser.add_argument("--corpus", metavar="TARGET", help="take the IR of this other processor")
    parser.add_argument("--races", action="store_true", help="also look for LDS races")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--compiler", choices=COMPILERS, help="use just this one")
    either.add_argument("--plot", type=Path, metavar="PNG", help="needs matplotlib")
    options = parser.parse_args()
    results = {target: compare(target, options) for target in options.targets}
    if options.plot:
        plot({target: pairs for target, (pairs, _) in results.items()}, options.plot)
    return int(any(failed for _, failed in results.values()))


if __name__ == "__main__":
    sys.exit(main())
