"""`wavesmith link`: objects, archives and IR to a code object. It takes lld's flags too."""

import argparse
import os
import re

from wavesmith.cli import codegen_flags, tool
from wavesmith.cli.flags import Flags, Table, with_response_files
from wavesmith.cli.products import output_path, write_code_object
from wavesmith.codeobject.identity import TRIPLE
from wavesmith.codeobject.linker import link
from wavesmith.errors import Error
from wavesmith.linking import Input, objects_to_link, require_all_defined
from wavesmith.options import Options

FLAGS: Table = {
    "o": ("FILE", "the default is named after the first input"),
    "q": ("", "do not list the kernels"),
    "quiet": ("", "the same"),
    "library": ("FILE", "IR from which to take only what is needed"),
    "rocm-path": ("FOLDER", "take what is needed from the device libraries there"),
    "L": ("FOLDER", "where to look for -l"),
    "l": ("NAME", "the archive libNAME.a"),
    "whole-archive": ("", "take every member of the archives that follow"),
    "no-whole-archive": ("", "take only the members that are needed"),
    "no-undefined": ("", "refuse to leave a symbol for the loader to supply"),
    "z": ("KEYWORD", "defs is the same; the others have no effect"),
    **dict.fromkeys(["flavor", "hash-style", "m", "soname", "threads"], ("WORD", "no effect")),
    **codegen_flags.FLAGS,
}
_NO_EFFECT = """Bsymbolic* as-needed build-id discard-* eh-frame-hdr end-group fatal-warnings
    gc-sections lto-partitions no-as-needed no-gc-sections save-temps shared start-group strip-*
    thinlto* unresolved-symbols"""
_PASSED_TO_LLVM = ("-plugin-opt=", "--plugin-opt=", "-mllvm=", "--mllvm=", "--lto-CG", "--lto-O")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] INPUT [INPUT ...]"
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="an object, archive, .bc or .ll")
    for name, (takes, meaning) in FLAGS.items():
        if takes:
            parser.add_argument(f"-{name}", metavar=takes, help=meaning)
        else:
            parser.add_argument(f"-{name}", action="store_true", help=meaning)


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """argparse only gives the help, as it cannot keep the order of flags among the inputs."""
    if {"-h", "-help", "--help"} & {*arguments}:
        parser.parse_args([arguments[0], "--help"])
    try:
        flags = read_flags(arguments[1:])
    except Error as error:
        parser.error(error.message)
    return argparse.Namespace(main=main, flags=flags)


def read_flags(arguments: list[str]) -> Flags:
    words = []
    for word in with_response_files(arguments):
        prefix = next((each for each in _PASSED_TO_LLVM if word.startswith(each)), "")
        if prefix:
            word = "-" + "O" * prefix.endswith("O") + word.removeprefix(prefix).lstrip("-")
            Flags([word], codegen_flags.FLAGS, codegen_flags.NO_EFFECT + _NO_EFFECT)  # not for -l
        if re.match(r"-qo|-o[^=]", word):  # short flags, joined
            words += ["-q"] * word.startswith("-q") + ["-o"]
            word = word.partition("o")[2]
        words += [word] * (word not in ("-mllvm", "--mllvm", ""))
    flags = Flags(words, FLAGS, codegen_flags.NO_EFFECT + _NO_EFFECT, many_inputs=True)
    if not flags.inputs:
        raise Error("there is no input")
    return flags


def main(options: argparse.Namespace) -> int:
    flags = options.flags
    path = output_path(argparse.Namespace(output=flags.get("o"), kind=".hsaco"), *flags.inputs)
    elf = linked(flags, read_inputs(flags))
    is_quiet = flags.is_set("q") or flags.is_set("quiet")
    write_code_object(elf, path, is_quiet)
    return 0


def read_inputs(flags: Flags) -> list[Input]:
    inputs, is_whole = [], False
    for name, value in flags.sequence:
        is_whole = name == "whole-archive" or (is_whole and name != "no-whole-archive")
        if name in ("", "l"):
            path = _archive(value, flags.every("L")) if name else value
            content = tool.read_text(path) if path.endswith(".ll") else tool.read_bytes(path)
            inputs.append(Input(tool.shown_name(path), content, is_whole))
    return inputs


def _archive(name: str, folders: list[str]) -> str:
    for path in (os.path.join(folder, f"lib{name}.a") for folder in folders):
        if os.path.isfile(path):
            return path
    raise Error(f"there is no lib{name}.a in the folders of -L")


def linked(flags: Flags, inputs: list[Input], version: int = 0) -> bytes:
    """`version` is that of the code object, if neither a flag nor a module states one."""

    def options_for(ir: str) -> Options:
        from wavesmith.cli.front_ends import read_libraries

        libraries = read_libraries(flags.every("library"), flags.get("rocm-path"))
        options = codegen_flags.options_of(flags, ir, is_link=True)
        if not options.code_object_version and '_code_object_version"' not in ir:
            options = options.replace(code_object_version=version)
        return options.replace(triple=TRIPLE, libraries=libraries)

    has_libraries = bool(flags.every("library") or flags.get("rocm-path"))
    elf = link(objects_to_link(inputs, options_for, has_libraries))
    if flags.is_set("no-undefined") or "defs" in flags.every("z"):
        require_all_defined(elf)
    return elf
