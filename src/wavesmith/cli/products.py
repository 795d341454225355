"""The output options of the subcommands that make a code object, and the summary that they show."""

import argparse

from wavesmith.cli import tool
from wavesmith.cli.table import show_table
from wavesmith.codeobject.code import load
from wavesmith.errors import printable

_COLUMNS = {
    "VGPRs": "vgprs",
    "AGPRs": "agprs",
    "SGPRs": "sgprs",
    "scratch": "scratch_bytes",
    "LDS": "lds_bytes",
    "waves/SIMD": "occupancy",
}


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", dest="output", metavar="FILE", help="the default is named after the input")
    add("-q", "--quiet", action="store_true", help="do not list the kernels")
    parser.set_defaults(kind=".hsaco")
    add("-c", dest="kind", action="store_const", const=".o", help="write a relocatable object")


def output_path(options: argparse.Namespace, *sources: str) -> str:
    """The default is named after the first source."""
    path: str = options.output or tool.default_output(sources[0], options.kind)
    tool.protect_inputs(path, *sources)
    return path


def write_code_object(elf: bytes, path: str, quiet: bool) -> None:
    if not quiet and path != tool.STANDARD_STREAM:
        load(elf)  # what the summary cannot read is refused before it is written
    tool.write_output(path, elf)
    show_summary(elf, path, quiet)


def show_summary(elf: bytes, path: str, quiet: bool) -> None:
    if quiet or path == tool.STANDARD_STREAM:
        return
    code = load(elf)
    print(f"{printable(path)}: {code.target.id}, {len(elf):,} bytes")
    rows = [
        [name, *(str(getattr(kernel, field)) for field in _COLUMNS.values())]
        for name, kernel in code.kernels.items()
    ]
    if rows:
        show_table(["kernel", *_COLUMNS], rows, numeric=True)
