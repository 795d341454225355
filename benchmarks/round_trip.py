"""Check the assembler and disassembler on whole files, against llvm-mc-22 and ld.lld-22.

For each file of a suite, the compiler's assembly must give the same sections, relocations and
metadata as llvm-mc-22 gives. Our link of it must come back the same from `disasm` and `asm`. So
must ld.lld's, but for the distances between sections, which each linker lays out in its own way.
With `--compiler wavesmith`, the object that the compiler writes directly must be the same too.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import wavesmith
from benchmarks.corpus.build import add_selection, for_llvm, suite_files
from benchmarks.tools import linked_by_lld, output
from wavesmith.assembler.assemble import assemble_object
from wavesmith.codeobject.elf import ObjectFile, SectionFlag
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.emit import to_assembly, to_object
from wavesmith.codeobject.linker import link
from wavesmith.driver import compile_module
from wavesmith.options import Options
from wavesmith.target.processors import get_target


def content(file: ObjectFile) -> dict[str, object]:
    """By section, its bytes and what its relocations point at."""
    return {
        f"{section.name} {section.group}": (
            bytes(section.data),
            section.size,
            [
                (each.offset, each.type, symbol.section.name, symbol.offset + each.addend)
                if symbol.section is not None
                else (each.offset, each.type, symbol.name, each.addend)
                for each in section.relocations
                if (symbol := each.symbol) is not None
            ],
        )
        for section in file.sections
        if section.flags & SectionFlag.ALLOC and section.size
    }


def require_same(what: str, ours: ObjectFile, theirs: ObjectFile) -> None:
    first, second = content(ours), content(theirs)
    different = [name for name in first | second if first.get(name) != second.get(name)]
    if different or (ours.flags, ours.abi_version) != (theirs.flags, theirs.abi_version):
        raise RuntimeError(f"{what}: {' '.join(different) or 'the header'} differs")


def instructions(code: wavesmith.CodeObject) -> list[str]:
    """With their operands, except for those that are labels, whose names follow the layout."""
    lines = code.assembly.partition("\t.amdgpu_metadata")[0].splitlines()
    return [line.partition(".L")[0] for line in lines if line.startswith("\t") and line[1] != "."]


def check(path: Path, target: str, compiler: str) -> str:
    """What went wrong, or nothing."""
    flags = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj"]
    try:
        if compiler == "wavesmith":
            unit = compile_module(path.read_text(), path.name, Options(get_target(target)))
            text = to_assembly(unit)
        else:
            command = [compiler, "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}"]
            text = output(command, for_llvm(path).read_bytes()).decode()
        reference = output(["llvm-mc-22", *flags], text.encode())
        ours = assemble_object(text, f"{path.stem}.s", get_target(target), ())
        require_same("assembled", ours, read_elf(reference))
        if compiler == "wavesmith":
            require_same("encoded", to_object(unit), ours)

        linked = wavesmith.load(link([ours]))
        require_same("disassembled", wavesmith.assemble(linked.assembly).file, linked.file)
        theirs = wavesmith.load(linked_by_lld(reference))
        again = wavesmith.load(wavesmith.assemble(theirs.assembly).elf)
        if instructions(again) != instructions(theirs) or again.metadata != theirs.metadata:
            raise RuntimeError("ld.lld's code object does not come back the same")
    except (RuntimeError, wavesmith.Error) as error:
        return str(error)[:400]
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("suites", nargs="+", help="a suite's name, or a folder of .ll files")
    parser.add_argument("--compiler", choices=("llc-22", "wavesmith"), default="llc-22")
    add_selection(parser)
    options = parser.parse_args()
    files = [
        path
        for suite in options.suites
        for path in suite_files(options.target, suite, options.only, options.every)
    ]
    with ProcessPoolExecutor() as pool:
        faults = pool.map(partial(check, target=options.target, compiler=options.compiler), files)
        failed = {path: fault for path, fault in zip(files, faults, strict=True) if fault}
    for path, fault in failed.items():
        print(f"FAILED {path.parent.name}/{path.name}: {fault}")
    print(f"{options.target}: {len(files) - len(failed)} files alike, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
