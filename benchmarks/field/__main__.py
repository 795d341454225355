"""Run the field suite, compiled by LLVM and by Wavesmith, and check each answer.

Prints Wavesmith's figures over LLVM's, for each launch and then in sum. Below 1 is better. Of the
launches that are set aside it prints only the sums and any failure, so that nobody tunes on them.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, fields
from functools import partial

import wavesmith
from benchmarks.field.cases import TARGETS, stored
from benchmarks.field.suite import SET_ASIDE, names_for
from benchmarks.launches.measuring import Figures, measure
from benchmarks.launches.summary import Pairs, by_suite, summarise


def attempt(target: str, name: str) -> list[Figures] | str:
    """LLVM's figures and then Wavesmith's, or what went wrong."""
    pair = []
    for compiler in ("LLVM", "Wavesmith"):
        case = stored(name, target)
        try:
            if compiler == "LLVM":
                code = wavesmith.load(case.peer)
            else:
                code = wavesmith.compile(case.ir, target, **case.options)
            pair.append(measure(code, case.launch, steady=True))
        except wavesmith.Error as error:
            return f"{compiler}: {error}"
    return pair


def compare(target: str, pattern: str) -> int:
    """Returns the number of failures."""
    names = names_for(target, pattern)
    print(f"{target:48}", *[f"{field.name:>17}" for field in fields(Figures)])
    pairs: Pairs = {}
    with ProcessPoolExecutor() as pool:
        for name, outcome in zip(names, pool.map(partial(attempt, target), names), strict=True):
            if isinstance(outcome, str):
                print(f"{name:48} FAILED with {outcome}", flush=True)
                continue
            pairs[name] = outcome
            if name not in SET_ASIDE:
                columns = zip(*map(astuple, outcome), strict=True)
                cells = [f"{b:10,} {b / a:6.3f}" if a else f"{b:10,} {'':6}" for a, b in columns]
                print(f"{name:48}", *cells, flush=True)
    aside = {name: pair for name, pair in pairs.items() if name in SET_ASIDE}
    rest = {name: pair for name, pair in pairs.items() if name not in aside}
    groups = by_suite(pairs) | {"all": pairs, "open to tuning": rest, "set aside": aside}
    print(*summarise(groups, unnamed=SET_ASIDE), sep="\n")
    print(f"{target}: {len(pairs)} passed, {len(names) - len(pairs)} failed\n")
    return len(names) - len(pairs)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET", choices=TARGETS)
    parser.add_argument("--only", default="*", help="a pattern of names, such as 'llama/*'")
    options = parser.parse_args()
    return int(sum(compare(target, options.only) for target in options.targets) > 0)


if __name__ == "__main__":
    sys.exit(main())
