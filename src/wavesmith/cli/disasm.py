"""`wavesmith disasm`: a code object or a relocatable object as text that assembles back to it."""

import argparse

from wavesmith.cli import tool
from wavesmith.codeobject.disassembler import disassemble
from wavesmith.codeobject.elf_reader import read_elf


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="a code object or a relocatable object, or - for standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="the default is standard output")
    add("--show-encoding", action="store_true", help="show each instruction's bytes")


def main(options: argparse.Namespace) -> int:
    tool.protect_inputs(options.output, options.input)
    file = read_elf(tool.read_bytes(options.input), tool.shown_name(options.input))
    tool.write_output(options.output, disassemble(file, options.show_encoding))
    return 0
