"""Check that the printed IR holds all that each pass needs, with verification on.

For every pass, `-run-pass` on the text that the pass before it leaves must give the text that
`-stop-after` it gives. The last of those must also be what a whole compile ends with.
"""

import argparse
import difflib
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from benchmarks.corpus.build import add_selection, suite_files
from wavesmith.driver import READ, Job, Run, compile_module, dump
from wavesmith.errors import Error
from wavesmith.options import Options
from wavesmith.pipeline import PIPELINE
from wavesmith.target.processors import get_target


def stages(ir: str, options: Options) -> Iterator[tuple[str, str]]:
    """What `-stop-after` gives for each pass, all from one run."""
    run = Run("in.ll", options)
    run.read(ir)
    yield READ, run.printed(READ, run.jobs())
    for step in PIPELINE.passes:
        run.over_module([step])
        yield step.name, run.printed(step.name, run.jobs())


def breaches(ir: str, mcpu: str, **choices: int) -> dict[str, str]:
    """By pass, what is wrong. Raises the error of a module that cannot be compiled."""
    options = partial(Options, get_target(mcpu), **choices)
    last, ended, found = PIPELINE.passes[-1].name, {}, {}

    def observe(name: str, job: Job, run: Run) -> None:
        if name == last:
            ended[run.jobs().index(job)] = run.printed(last, [job])

    compile_module(ir, "in.ll", options(), observe)
    texts = stages(ir, options(verify=True, stop_after=last))
    try:
        for (_, before), (name, after) in pairwise(texts):
            alone = dump(before, f"before-{name}", options(verify=True, run_pass=name))
            if alone != after:
                found[name] = _difference(after, alone)
    except Error as error:
        return found | {"verification": str(error)}
    whole = "\n".join(ended[number] for number in sorted(ended)) or after
    return found if whole == after else found | {"the whole compile": _difference(after, whole)}


def _difference(wanted: str, got: str) -> str:
    lines = difflib.unified_diff(wanted.splitlines(), got.splitlines(), lineterm="", n=0)
    return "\n".join(line[:200] for line in islice(lines, 2, 9))


def _check(mcpu: str, opt_level: int, path: Path) -> dict[str, str] | None:
    try:
        return breaches(path.read_text(), mcpu, opt_level=opt_level)
    except Error:
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("suites", nargs="+")
    parser.add_argument("-O", type=int, default=2, dest="opt_level")
    add_selection(parser)
    options = parser.parse_args()
    files = [
        path
        for suite in options.suites
        for path in suite_files(options.target, suite, options.only, options.every)
    ]
    failed: Counter[str] = Counter()
    refused = 0
    with ProcessPoolExecutor() as pool:
        check = partial(_check, options.target, options.opt_level)
        for path, found in zip(files, pool.map(check, files), strict=True):
            refused += found is None
            for name, problem in (found or {}).items():
                print(f"FAILED {path.parent.name}/{path.name}, {name}:\n{problem}", file=sys.stderr)
                failed[name] += 1
    counts = f"{len(PIPELINE.passes)} passes on {len(files) - refused} files ({refused} refused)"
    print(f"{counts}: {failed.total()} breaches", *[f"{n} in {name}" for name, n in failed.items()])
    return 1 if failed or refused == len(files) else 0


if __name__ == "__main__":
    sys.exit(main())
