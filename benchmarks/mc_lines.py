"""Compare an llvm-mc-style assembler and disassembler with llvm-mc-22, line by line.

The lines come from ../shared/encodings/lines.txt.xz: the distinct instructions of LLVM 19's AMDGPU
assembler tests (Apache-2.0 with LLVM exception), without image, export and interpolation ones.
llvm-mc-22 decides what each means on each processor, or that it is an error. Lines that name a
symbol are left out. With `--draw`, the lines come from `mc_drawing.py` instead.
"""

import argparse
import lzma
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.corpus.build import SHARED
from benchmarks.mc_drawing import drawn_lines

GOAL = {"assembled": 0.999, "refused": 0.99, "disassembled": 0.995}
Listing = dict[int, tuple[str, str]]  # input line -> printed text, bytes


def translate(tool: str, target: str, lines: list[str], *flags: str) -> tuple[Listing, float]:
    """A refused line is one that a `<stdin>:LINE:COLUMN:` diagnostic names."""
    command = [*shlex.split(tool), "-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-show-encoding"]
    start = time.perf_counter()
    done = subprocess.run(
        [*command, *flags], input="\n".join(lines), capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    refusals = re.findall(
        r"^<stdin>:(\d+):\d+: (?:error|warning: invalid)", done.stderr, re.MULTILINE
    )
    accepted = sorted(set(range(len(lines))) - {int(n) - 1 for n in refusals})
    printed = re.findall(r"^\s*(\S.*?)\s*; encoding: \[(.*)\]", done.stdout, re.MULTILINE)
    if len(printed) != len(accepted):
        sys.exit(f"{tool}: {len(accepted)} lines not refused, but {len(printed)} printed")
    return dict(zip(accepted, printed, strict=True)), seconds


def share(what: str, lines: list[str], ours: Listing, theirs: Listing, among: list[int]) -> float:
    wrong = [n for n in among if ours.get(n) != theirs.get(n)]
    for n in wrong[:: max(1, len(wrong) // 20)]:
        print(f"{what}: {lines[n]}\n  ours {ours.get(n)}\n  LLVM {theirs.get(n)}", file=sys.stderr)
    return 1 - len(wrong) / max(1, len(among))


def compare(tool: str, target: str, lines: list[str]) -> dict[str, float]:
    theirs, _ = translate("llvm-mc-22", target, lines)
    ours, _ = translate(tool, target, lines)
    valid = [n for n, (_, code) in theirs.items() if not re.search("[A-Z]", code)]  # no fixups
    invalid = [n for n in range(len(lines)) if n not in theirs]
    good = [lines[n] for n in valid]
    slower = translate(tool, target, good)[1] / translate("llvm-mc-22", target, good)[1]
    by_code = {theirs[n][1]: theirs[n] for n in valid}
    codes = [f"[{code}]" for code in by_code]
    if re.fullmatch("gfx[67]..|tahiti|bonaire|hawaii", target):  # LLVM cannot disassemble these
        their_text = dict(enumerate(by_code.values()))
    else:
        their_text, _ = translate("llvm-mc-22", target, codes, "-disassemble")
    # LLVM prints the bytes of its own re-encoding, which are not always the ones it was given.
    faithful = [n for n, (_, code) in their_text.items() if f"[{code}]" == codes[n]]
    our_text, _ = translate(tool, target, codes, "-disassemble")
    return {
        "valid": len(valid),
        "assembled": share("assemble", lines, ours, theirs, valid),
        "refused": share("refuse", lines, ours, theirs, invalid),
        "disassembled": share("disassemble", codes, our_text, their_text, faithful),
        "time": slower,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--mc", default="wavesmith-mc")
    parser.add_argument("--every", type=int, default=1, help="take every Nth line")
    parser.add_argument("--lines", type=Path, default=SHARED / "encodings/lines.txt.xz")
    parser.add_argument("--draw", metavar="PATTERN", help="draw lines for the mnemonics that match")
    parser.add_argument("--each", type=int, default=40, help="how many for each mnemonic")
    options = parser.parse_args()
    if options.draw:
        lines = drawn_lines(options.target, options.draw, options.each)
    else:
        lines = lzma.decompress(options.lines.read_bytes()).decode().splitlines()[:: options.every]
    figures = compare(options.mc, options.target, lines)
    print(options.target, *(f"{key}={value:.6g}" for key, value in figures.items()))
    return 0 if all(figures[key] >= least for key, least in GOAL.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
