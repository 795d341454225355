"""Hold the emulator's timing model against `llvm-mca-22`, on straight runs of arithmetic.

The runs come from both compilers' code for some suites. Memory instructions and barriers end a run,
because llvm-mca does not wait for them. It prints how closely the two tools agree on each
compiler's runs. A model that flattered one compiler would show a lower ratio for that one.
"""

import argparse
import re
from itertools import accumulate, groupby
from pathlib import Path
from statistics import correlation, median

from benchmarks.corpus.build import add_selection, suite_files
from benchmarks.launches.measuring import COMPILERS
from benchmarks.tools import output
from wavesmith.checking.lint.findings import routines
from wavesmith.checking.lint.steps import Step
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.mc.inst import Inst
from wavesmith.mc.parser import parse_instruction
from wavesmith.mc.printer import format_instruction
from wavesmith.sim.emulator import program
from wavesmith.sim.emulator.site import Site
from wavesmith.sim.timing.blocks import Blocks
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target, get_target
from wavesmith.target.timings import timings_of

SHORTEST = 16  # instructions; in fewer, llvm-mca mostly counts the last one's latency


def is_arithmetic(step: Step) -> bool:
    is_straight = len(step.preds) == 1 and len(step.succs) == 1 and not step.has(Flag.BRANCH)
    waits = step.name.startswith(("s_wait", "s_barrier"))
    return is_straight and step.has(Flag.VALU | Flag.SALU) and not waits


def runs_of(path: Path, compiler: str, target: Target) -> list[list[Inst]]:
    file = read_elf(bytes(COMPILERS[compiler](path, target.name).elf), path.stem)
    runs = [
        [step.inst for step in steps if step.name != "s_delay_alu"]
        for _, routine in routines(file, target)
        for wanted, steps in groupby(routine.steps, is_arithmetic)
        if wanted
    ]
    return [run for run in runs if len(run) >= SHORTEST]


def our_cycles(run: list[Inst], target: Target) -> int:
    """Of a lone wave, up to an `s_endpgm` that is put after the run."""
    end = parse_instruction("s_endpgm", target)
    steps = [program.Step(Site(target, inst, 0)) for inst in (*run, end)]
    addresses = list(accumulate((step.size for step in steps), initial=0))
    blocks = Blocks(dict(zip(addresses, steps, strict=False)), timings_of(target))
    return sum(bundle.cycles for bundle in blocks.between(0, addresses[-1]))


def their_cycles(runs: list[list[Inst]], target: Target) -> list[int]:
    """Before RDNA, LLVM counts a wave's turns, each of which is four cycles."""
    # llvm-mca reads a comment twice if it follows an instruction, so a directive stands between.
    listings = ["\n".join(format_instruction(inst, target) for inst in run) for run in runs]
    regions = [f"; LLVM-MCA-BEGIN\n{listing}\n.text\n; LLVM-MCA-END\n" for listing in listings]
    flags = ["-mtriple=amdgcn", f"-mcpu={target.name}", "-iterations=1"]
    views = ["-instruction-info=0", "-resource-pressure=0"]
    report = output(["llvm-mca-22", *flags, *views], "".join(regions).encode())
    turn = timings_of(target).turn
    return [turn * int(cycles) for cycles in re.findall(rb"Total Cycles: +(\d+)", report)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("suites", nargs="+", metavar="SUITE")
    add_selection(parser)
    options = parser.parse_args()
    target = get_target(options.target)
    paths = [
        path
        for suite in options.suites
        for path in suite_files(target.name, suite, options.only, options.every)
    ]
    for compiler in COMPILERS:
        runs = [run for path in paths for run in runs_of(path, compiler, target)]
        ours, theirs = [our_cycles(run, target) for run in runs], their_cycles(runs, target)
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{compiler}: {len(runs):,} runs, correlation {correlation(ours, theirs):.3f}; "
            f"model / llvm-mca: median {median(ratios):.2f}, in all {sum(ours) / sum(theirs):.2f}"
        )


if __name__ == "__main__":
    main()
