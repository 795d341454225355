"""Run `wavesmith lint` over compiled suites, then take waits and nops out to see if it notices.

Correct code must give no problems, but for the errata that were found after LLVM 22: llc's code is
counted apart for those. For the removals that go unnoticed, it prints why the wait
was not needed for any register, or which instructions stood before and after the nop.
"""

import argparse
import gc
import random
import sys
from collections import Counter
from pathlib import Path

from benchmarks.corpus.build import for_llvm, suite_files
from benchmarks.tools import output
from wavesmith.checking.lint.findings import lint, routines, rules_for
from wavesmith.checking.lint.hazards import find_hazards
from wavesmith.checking.lint.steps import Routine
from wavesmith.checking.lint.waits import Counters, missing_waits, outstanding
from wavesmith.checking.sweep import OBJECTS_BETWEEN_COLLECTIONS
from wavesmith.codeobject.elf import ObjectFile
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.emit import to_object
from wavesmith.codeobject.identity import TRIPLE
from wavesmith.driver import compile_module
from wavesmith.errors import Error
from wavesmith.options import Options
from wavesmith.target.catalog import on
from wavesmith.target.processors import Target, get_target

GOAL = 0.9  # the share of removals that must be noticed
# Parts of the messages for errata that llc 22 does not avoid, and where it does not.
AFTER_LLVM_22 = {
    "same parity": on("gfx11"),
    "may lose its product": on("gfx950 gfx9-4-generic"),
    "LDS and flat": on("gfx10.1"),
    "store's data is overwritten; it needs 1": on("gfx9.4"),
    "overwritten while a transcendental": on("gfx12.5"),  # by half of a pair
    "may be replayed from it": on("gfx12.5"),  # after a load that overwrites another's address
}
FOR_STORES = "a wait for stores alone, which orders memory"


def compiled(path: Path, compiler: str, target: Target, mattr: str) -> ObjectFile:
    if compiler == "wavesmith":
        file = to_object(
            compile_module(path.read_text(), str(path), Options(target, triple=TRIPLE))
        )
        file.name = path.stem
        return file
    flags = [f"-mtriple={TRIPLE}", f"-mcpu={target.name}", f"-mattr={mattr}", "-filetype=obj"]
    return read_elf(output([compiler, *flags], for_llvm(path).read_bytes()), path.stem)


def why_unneeded(routine: Routine, index: int) -> str:
    step = routine.steps[index]
    counters = Counters(routine.target)
    if not counters.waits(step):
        before, after = routine.steps[index - 1], routine.steps[(index + 1) % len(routine.steps)]
        return f"{before.name}; {step.name}; {after.name}"
    if step.name in ("s_waitcnt_vscnt", "s_wait_storecnt"):
        return FOR_STORES
    state = outstanding(routine, counters)[step]
    ended = state.keys() - counters.after(step, state).keys()
    if not ended:
        return "a wait for nothing that can be outstanding"
    if not any(event.fills for event in ended):
        return FOR_STORES
    return "a wait for a load that a later wait covers, or whose result is not used"


def remove_each(routine: Routine, share: float, chance: random.Random, tally: Counter[str]) -> None:
    """A step with no name waits for nothing, and one that is nobody's pred takes no time."""
    for index, step in enumerate(routine.steps):
        name = step.name
        if not name.startswith(("s_wait", "s_nop")) or chance.random() >= share:
            continue
        edges = {successor: successor.preds for successor in step.succs}
        step.name = ""
        for successor in step.succs:
            successor.preds = [p for p in successor.preds if p is not step] + step.preds
        # The cheaper test first. A nop is nothing to the waits, but a wait is also a wait state.
        noticed = name != "s_nop" and bool(missing_waits(routine))
        noticed = noticed or bool(find_hazards(routine, rules_for(routine)))
        step.name = name
        for successor, preds in edges.items():
            successor.preds = preds
        kind = "nops" if name == "s_nop" else "dependence waits" if "depctr" in name else "waits"
        tally[f"{kind} removed"] += 1
        tally[f"{kind} noticed"] += noticed
        if not noticed:
            tally[f"  {why_unneeded(routine, index)}"] += 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("suites", nargs="+", metavar="SUITE")
    parser.add_argument("--mattr", default="")
    parser.add_argument("--compiler", default="llc-22", help="or wavesmith")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth file")
    parser.add_argument("--remove", type=float, default=0, metavar="SHARE", help="from 0 to 1")
    options = parser.parse_args()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    target = get_target(options.target, options.mattr)
    tally: Counter[str] = Counter()
    chance = random.Random(0)
    is_llc = options.compiler != "wavesmith"
    later = [part for part, where in AFTER_LLVM_22.items() if is_llc and target.has(where)]
    for suite in options.suites:
        for path in suite_files(options.target, suite, every=options.every):
            try:
                file = compiled(path, options.compiler, target, options.mattr)
            except (Error, RuntimeError):
                tally["files not compiled"] += 1
                continue
            result = lint(file, target)
            problems = [x for x in result.findings if not any(part in x.message for part in later)]
            tally.update(files=1, instructions=result.instructions, problems=len(problems))
            tally["errata that llc does not avoid"] += len(result.findings) - len(problems)
            for finding in problems[:2]:
                print(finding, file=sys.stderr)
            if options.remove and not problems:
                for _, routine in routines(file, target):
                    if not find_hazards(routine, rules_for(routine)):  # or all would seem noticed
                        remove_each(routine, options.remove, chance, tally)
    for name in sorted(name for name in tally if not name.startswith(" ")):
        print(f"{name}: {tally[name]}")
    for name, count in [entry for entry in tally.most_common() if entry[0].startswith(" ")][:30]:
        print(f"{name}: {count} unnoticed")
    removed, noticed = (
        sum(count for name, count in tally.items() if name.endswith(ending))
        for ending in (" removed", " noticed")
    )
    if removed:
        print(f"it fires on {noticed} of {removed} removals: {noticed / removed:.1%}")
    return int(tally["problems"] > 0 or noticed < GOAL * removed)


if __name__ == "__main__":
    sys.exit(main())
