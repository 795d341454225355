"""`wavesmith lint`: find missing waits and unhandled hazards in a code object or in assembly."""

import argparse

from wavesmith.checking.lint.findings import Result, lint
from wavesmith.cli import tool
from wavesmith.cli.assembly_options import add_assembly_arguments, assembler_for
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.elf_writer import MAGIC
from wavesmith.codeobject.identity import file_target
from wavesmith.errors import Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="FILE", help="a code object, an object file or assembly")
    add_assembly_arguments(parser)


def main(options: argparse.Namespace) -> int:
    status = 0
    for path in options.inputs:
        name = tool.shown_name(path)
        result = _lint_file(path, options)
        if not result.instructions and not result.findings:
            raise Error("there is no code to check", name)
        for finding in result.findings:
            print(finding)
        counts = f"instructions: {result.instructions}, functions: {result.functions}"
        print(f"{name}: problems: {len(result.findings)}, {counts}")
        status |= bool(result.findings)
    return status


def _lint_file(path: str, options: argparse.Namespace) -> Result:
    data, name = tool.read_bytes(path), tool.shown_name(path)
    if data.startswith(MAGIC):
        file = read_elf(data, name)
        return lint(file, file_target(file))
    assembler = assembler_for(tool.decode(data, path), path, options)
    origins = assembler.state.builder.origins = {}
    assembler.run()
    file = assembler.finish()
    positions = {key: f"{at.file}:{at.line}" for key, at in origins.items()}
    return lint(file, assembler.state.target, positions)
