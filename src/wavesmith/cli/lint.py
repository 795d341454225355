"""`wavesmith lint`: find missing waits and unhandled hazards in a code object or in assembly."""

import argparse

from wavesmith.checking.lint.findings import Result, lint
from wavesmith.cli import tool
from wavesmith.cli.assembly_options import add_assembly_arguments, assembler_for
from wavesmith.cli.containers import holds_code, images_for
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.identity import file_target
from wavesmith.errors import Error
from wavesmith.ir.bitcode import is_bitcode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="FILE", help="an object, a file that holds some, or assembly")
    add_assembly_arguments(parser)


def main(options: argparse.Namespace) -> int:
    status = 0
    for path in options.inputs:
        results = [
            each for each in _lint_file(path, options) if each[1].instructions or each[1].findings
        ]
        if not results:
            raise Error("there is no code to check", tool.shown_name(path))
        for name, result in results:
            for finding in result.findings:
                print(finding)
            counts = f"instructions: {result.instructions}, functions: {result.functions}"
            print(f"{name}: problems: {len(result.findings)}, {counts}")
            status |= bool(result.findings)
    return status


def _lint_file(path: str, options: argparse.Namespace) -> list[tuple[str, Result]]:
    data, name = tool.read_bytes(path), tool.shown_name(path)
    if holds_code(data):
        found = [each for each in images_for(data, name, options.mcpu) if not is_bitcode(each.data)]
        files = (read_elf(image.data, image.name) for image in found)
        return [(each.name, lint(each, file_target(each))) for each in files]
    assembler = assembler_for(tool.decode(data, path), path, options)
    origins = assembler.state.builder.origins = {}
    assembler.run()
    file = assembler.finish()
    positions = {key: f"{at.file}:{at.line}" for key, at in origins.items()}
    return [(name, lint(file, assembler.state.target, positions))]
