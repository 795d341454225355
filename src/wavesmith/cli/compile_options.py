"""The options that `compile` and `explain` share."""

import argparse
from collections.abc import Callable
from typing import Any

from wavesmith.cli.front_ends import is_for_clang, read_libraries, read_source
from wavesmith.options import Source
from wavesmith.target.processors import get_target
from wavesmith.target.registers import VGPR_COUNT

CHOICES = (
    "opt_level",
    "fp_contract",
    "max_vgprs",
    "min_occupancy",
    "no_spill",
    "dynamic_lds",
    "verify",
    "code_object_version",
)


def add_compile_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mattr", "-mattr", default="", help="modes, such as +wavefrontsize64,-xnack")
    add("-O", dest="opt_level", type=int, choices=range(4), default=2, help="how much to optimise")
    add("--fp-contract", choices=("off", "on", "fast"), default="on", help="fusing of a*b+c")
    add("--code-object-version", type=int, choices=(4, 5, 6), default=0)
    add("--verify", action="store_true", help="check the result of each pass")
    for flag, what in (("-D", "NAME[=VALUE]"), ("-I", "FOLDER")):
        add(flag, action="append", default=[], metavar=what, help="for clang, with .cl and .hip")
    add_library_arguments(parser)
    add = parser.add_argument_group("budgets", "A kernel that misses one is an error.").add_argument
    add(
        "--max-vgprs",
        type=up_to(VGPR_COUNT),
        default=0,
        metavar="N",
        help="the most vector registers",
    )
    add("--min-occupancy", type=up_to(64), default=0, metavar="N", help="the fewest waves per SIMD")
    add("--no-spill", action="store_true", help="keep every value in its register")
    add(
        "--dynamic-lds",
        type=up_to(1 << 20, 0),
        default=0,
        metavar="BYTES",
        help="the LDS that a launch adds, which counts in occupancy",
    )


def add_library_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    taken = "IR or bitcode from which to take what the input needs"
    add("--library", action="append", default=[], metavar="FILE", help=taken)
    add("--rocm-path", default="", metavar="FOLDER", help="of ROCm's headers and device libraries")


def libraries_of(options: argparse.Namespace, path: str) -> tuple[Source, ...]:
    """clang has taken what OpenCL C or HIP needs from ROCm's."""
    return read_libraries(options.library, "" if is_for_clang(path) else options.rocm_path)


def up_to(most: int, least: int = 1) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"it must be a number from {least} to {most}")
        return int(text)

    return number


def choices_of(options: argparse.Namespace) -> dict[str, Any]:
    """As keywords for `wavesmith.compile` or `Options`."""
    return {name: getattr(options, name) for name in CHOICES}


def read_ir(options: argparse.Namespace, path: str, *clang_flags: str) -> str:
    flags = [f"-D{each}" for each in options.D] + [f"-I{each}" for each in options.I]
    target = get_target(options.mcpu, options.mattr)
    flags += clang_flags
    return read_source(path, target, options.code_object_version, flags, options.rocm_path)
