"""`wavesmith link`: relocatable objects, Wavesmith's or LLVM's, to a code object."""

import argparse

from wavesmith.cli import tool
from wavesmith.cli.products import add_output_arguments, output_path, write_code_object
from wavesmith.codeobject.elf_reader import read_elf


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="OBJECT", help="a relocatable object")
    add_output_arguments(parser, relocatable=False)


def main(options: argparse.Namespace) -> int:
    files = [read_elf(tool.read_bytes(path), tool.shown_name(path)) for path in options.inputs]
    write_code_object(files, output_path(options, *options.inputs), options.quiet)
    return 0
