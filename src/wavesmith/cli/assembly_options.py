"""The options that `asm` and `lint` share."""

import argparse

from wavesmith.assembler.assemble import Assembler, declared_target
from wavesmith.assembler.source import Source
from wavesmith.cli import tool
from wavesmith.cli.mc import define_constants


def add_assembly_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for assembly").add_argument
    add("--mcpu", "-mcpu", default="", help="the processor; the default is that of .amdgcn_target")
    add("--mattr", "-mattr", default="", help="modes, such as +wavefrontsize64,-xnack")
    add("-I", action="append", default=[], metavar="FOLDER", help="where .include also looks")
    add("-D", action="append", default=[], metavar="NAME=VALUE", help="define a constant")


def assembler_for(text: str, path: str, options: argparse.Namespace) -> Assembler:
    """Ready to run."""
    target = declared_target(text, options.mcpu, options.mattr)
    assembler = Assembler(Source(text, tool.shown_name(path), options.I), target)
    define_constants(assembler, options.D)
    return assembler
