"""Run the field suite, compiled by LLVM and by Wavesmith, and check each answer.

Prints both compilers' figures for each launch, then Wavesmith's over LLVM's. Below 1 is better.
"""

import argparse
import sys
from dataclasses import astuple
from fnmatch import fnmatch

import wavesmith
from benchmarks.field import hashcat, llama, rocprim, triton
from benchmarks.field.cases import TARGETS, store, stored
from benchmarks.launches.measuring import measure

RECIPES = [*triton.RECIPES, *llama.RECIPES, *rocprim.RECIPES, *hashcat.RECIPES]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET", choices=TARGETS)
    parser.add_argument("--only", default="*", help="a pattern of names, such as 'llama/*'")
    options = parser.parse_args()
    failed = 0
    for target in options.targets:
        for recipe in RECIPES:
            names = [
                n for n in recipe.names if fnmatch(n, options.only) and target in recipe.targets
            ]
            if names:
                store(recipe, target)
            for name in names:
                for compiler in ("llvm", "wavesmith"):
                    case = stored(name, target)
                    try:
                        if compiler == "llvm":
                            code = wavesmith.load(case.peer)
                        else:
                            code = wavesmith.compile(case.ir, target, **case.options)
                        figures, seconds = measure(code, lambda _, case=case: case.launch)
                        print(target, name, compiler, *astuple(figures), f"{seconds:.1f} s")
                    except wavesmith.Error as error:
                        failed += 1
                        print(target, name, compiler, f"FAILED: {error}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
