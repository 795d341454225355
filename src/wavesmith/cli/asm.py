"""`wavesmith asm`: assembly to a code object."""

import argparse
import sys

from wavesmith.cli import tool
from wavesmith.cli.assembly_options import add_assembly_arguments, assembler_for
from wavesmith.cli.products import add_output_arguments, output_path, write_code_object
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.linker import link


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="an assembly file, or - for standard input")
    add_output_arguments(parser)
    add_assembly_arguments(parser)


def main(options: argparse.Namespace) -> int:
    assembler = assembler_for(tool.read_text(options.input), options.input, options)
    assembler.run()
    file = assembler.finish()
    for warning in assembler.messages:
        print(warning, file=sys.stderr)
    path = output_path(options, options.input)
    if options.kind == ".o":
        tool.write_output(path, write_elf(file))
    else:
        write_code_object(link([file]), path, options.quiet)
    return 0
