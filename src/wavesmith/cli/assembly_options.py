"""The options that `asm` and `lint` share."""

import argparse

from wavesmith.assembler.assemble import Assembler, declared_system, declared_target
from wavesmith.assembler.source import Source
from wavesmith.cli import tool
from wavesmith.cli.mc import BACKSLASH_HELP, define_constants
from wavesmith.codeobject.identity import DEFAULT_VERSION, check_version


def add_assembly_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for assembly").add_argument
    add("--mcpu", "-mcpu", default="", help="the processor; the default is that of .amdgcn_target")
    add("--mattr", "-mattr", default="", help="modes, such as +wavefrontsize64,-xnack")
    add("-I", action="append", default=[], metavar="FOLDER", help="where .include also looks")
    defining = ("-D", "--defsym", "-defsym")
    add(*defining, action="append", default=[], metavar="NAME=VALUE", help="define a constant")
    add(
        "--code-object-version",
        type=int,
        choices=(4, 5, 6),
        default=DEFAULT_VERSION,
        help="the default, if the file does not say",
    )
    add("--backslash-parameters", action="store_true", help=BACKSLASH_HELP)


def assembler_for(text: str, path: str, options: argparse.Namespace) -> Assembler:
    """Ready to run."""
    target = declared_target(text, options.mcpu, options.mattr)
    check_version(options.code_object_version, target)
    source = Source(text, tool.shown_name(path), options.I)
    assembler = Assembler(source, target, options.code_object_version, system=declared_system(text))
    assembler.state.needs_backslash = options.backslash_parameters
    define_constants(assembler, options.defsym)
    return assembler
