"""Measure what timing adds to a run, on LLVM's code for the field suite.

Each launch runs with and without timing. In a first run the code is decoded as well, in a process
that has seen none; a later run has only to execute it.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import geometric_mean, median

import wavesmith
from benchmarks.field.cases import TARGETS, stored
from benchmarks.field.suite import names_for
from benchmarks.launches.measuring import emulate


def seconds(target: str, name: str, timed: bool) -> tuple[float, float]:
    """Of the first run, and the least of the next two."""
    code = wavesmith.load(stored(name, target).peer)
    first, *later = (emulate(code, stored(name, target).launch, timed=timed)[1] for _ in range(3))
    return first, min(later)


def alone(target: str, name: str, timed: bool) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(seconds, target, name, timed).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET", choices=TARGETS)
    parser.add_argument("--every", type=int, default=1, help="take every Nth launch")
    options = parser.parse_args()
    rows = []
    for target in options.targets:
        for name in names_for(target, "*")[:: options.every]:
            untimed, timed = alone(target, name, False), alone(target, name, True)
            rows.append([b / a for a, b in zip(untimed, timed, strict=True)])
            print(f"{target:8}{name:48}{untimed[0]:6.2f} s", *[f"{each:6.2f}" for each in rows[-1]])
    firsts, laters = zip(*rows, strict=True)
    for title, ratios in (("a first run", firsts), ("a later run", laters)):
        print(
            f"{title}: {geometric_mean(ratios):.2f} times as long, median {median(ratios):.2f}, "
            f"at worst {max(ratios):.2f}; {sum(each > 2 for each in ratios)} of {len(rows)} over 2"
        )


if __name__ == "__main__":
    main()
