"""Check that bitcode gives the same object as its text.

A suite's files are turned into bitcode by `llvm-as`. A folder holds libraries as bitcode, such as
ROCm's, which `llvm-dis` turns into text; their functions are compiled some at a time.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus.build import add_selection, for_llvm, suite_files
from benchmarks.tools import output
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.emit import to_object
from wavesmith.driver import compile_module
from wavesmith.errors import Error
from wavesmith.ir.bitcode.module import as_text
from wavesmith.options import Options, Source
from wavesmith.target.processors import get_target

DIFFERENT = "DIFFERENT"
_AT_A_TIME = 60


def outcome(content: str | bytes, options: Options) -> bytes | None:
    try:
        return write_elf(to_object(compile_module(as_text(content, ""), "", options)))
    except Error:
        return None


def verdict(first: bytes | None, second: bytes | None) -> str:
    return DIFFERENT if first != second else "refused in both forms" if first is None else "same"


def of_file(path: Path, release: int, options: Options) -> str:
    """LLVM upgrades old forms as it reads them, and then the text to match is its own."""
    text = for_llvm(path).read_bytes()
    try:
        bitcode = output([f"llvm-as-{release}"], text)
    except RuntimeError:
        return "refused by llvm-as"
    ours = outcome(bitcode, options)
    found = verdict(ours, outcome(text.decode(), options))
    if found != DIFFERENT:
        return found
    upgraded = outcome(output([f"llvm-dis-{release}"], bitcode).decode(), options)
    return verdict(ours, upgraded).replace("same", "same as llvm-dis's text")


def of_library(path: Path, release: int, every: int, options: Options) -> Iterator[tuple[str, str]]:
    bitcode = path.read_bytes()
    text = output([f"llvm-dis-{release}"], bitcode).decode()
    names = re.findall(r"(?m)^define (?!internal|private)[^@]*(@[\w.$]+)\(", text)
    if not names:
        yield path.name, verdict(outcome(bitcode, options), outcome(text, options))
    for start in range(0, len(names), _AT_A_TIME * every):
        some = names[start : start + _AT_A_TIME]
        user = "".join(
            f"declare void {name}()\n@use.{n} = addrspace(1) global ptr {name}\n"
            for n, name in enumerate(some)
        )
        both = [
            outcome(user, options.replace(libraries=(Source("", form),)))
            for form in (bitcode, text)
        ]
        yield from ((name, verdict(*both)) for name in some)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("sources", nargs="+", metavar="SUITE|FOLDER|LIBRARY")
    parser.add_argument("--llvm", type=int, default=22, help="the release of its tools")
    add_selection(parser)
    given = parser.parse_args()
    options, is_sound = Options(get_target(given.target)), True
    for source in given.sources:
        if "/" in source:
            paths = sorted(Path(source).glob(f"{given.only}.bc")) or [Path(source)]
            found = [
                v for path in paths for v in of_library(path, given.llvm, given.every, options)
            ]
        else:
            paths = suite_files(given.target, source, given.only, given.every)
            found = [(path.name, of_file(path, given.llvm, options)) for path in paths]
        counts = Counter(each for _, each in found)
        for name in [name for name, each in found if each == DIFFERENT]:
            print(f"{DIFFERENT} {name}", file=sys.stderr)
        print(f"{source}: {', '.join(f'{n} {each}' for each, n in counts.most_common())}")
        is_sound = is_sound and counts["same"] > 0 and not counts[DIFFERENT]
    return int(not is_sound)


if __name__ == "__main__":
    sys.exit(main())
