"""`wavesmith disasm`: a code object or a relocatable object as text that assembles back to it.

Bitcode is shown as the text that the compiler reads, whose lines its messages count.
"""

import argparse

from wavesmith.cli import tool
from wavesmith.cli.containers import images_for
from wavesmith.codeobject.bundles import Image
from wavesmith.codeobject.disassembler import disassemble
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.errors import printable
from wavesmith.ir.bitcode import is_bitcode
from wavesmith.ir.bitcode.module import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="an object, bitcode, a file that holds some, or - for standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="the default is standard output")
    add("--mcpu", "-mcpu", default="", help="of several, only the code for this processor")
    add("--show-encoding", action="store_true", help="show each instruction's bytes")


def main(options: argparse.Namespace) -> int:
    tool.protect_inputs(options.output, options.input)
    found = images_for(tool.read_bytes(options.input), tool.shown_name(options.input), options.mcpu)
    headings = [f"; {printable(each.name)}\n" * (len(found) > 1) for each in found]
    texts = [_text(each, options.show_encoding) for each in found]
    tool.write_output(options.output, "\n".join(map(str.__add__, headings, texts)))
    return 0


def _text(image: Image, show_encoding: bool) -> str:
    if is_bitcode(image.data):
        return as_text(image.data, image.name)
    return disassemble(read_elf(image.data, image.name), show_encoding)
