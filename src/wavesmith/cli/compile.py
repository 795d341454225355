"""`wavesmith compile`: each source to a code object, with a line about each kernel."""

import argparse
import os
import sys
from functools import partial

from wavesmith.cli import tool
from wavesmith.cli.compile_options import (
    add_compile_arguments,
    choices_of,
    libraries_of,
    read_ir,
    up_to,
)
from wavesmith.cli.products import add_output_arguments, output_path, show_summary
from wavesmith.cli.terminal import unfiltered
from wavesmith.codeobject.identity import TRIPLE
from wavesmith.errors import Error
from wavesmith.options import Options
from wavesmith.target.processors import get_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="input", help="a .ll, .bc, .cl or .hip file, or - for stdin")
    add("--mcpu", "-mcpu", required=True, help="the processor, such as gfx942")
    add_output_arguments(parser)
    add("-S", dest="kind", action="store_const", const=".s", help="write assembly")
    add_compile_arguments(parser)
    many = parser.add_argument_group("many compiles", "With several inputs, -o is a folder.")
    add = many.add_argument
    add("-j", "--jobs", type=up_to(1024), default=0, metavar="N", help="default: all cores")
    add("--cache", metavar="FOLDER", help="keep results there, and use them again")
    add("--cache-size", type=up_to(1 << 20), default=256, metavar="MB", help="default: 256")


def main(options: argparse.Namespace) -> int:
    _choices(options)  # so that a bad option is reported once
    if len(options.inputs) > 1:
        return _compile_many(options)
    path = output_path(options, options.inputs[0])
    _show(options, path, _compile(options, (options.inputs[0], path)))
    return 0


def _choices(options: argparse.Namespace) -> Options:
    triple = TRIPLE if options.kind == ".hsaco" else ""  # as in `wavesmith.compile`
    return Options(get_target(options.mcpu, options.mattr), triple=triple, **choices_of(options))


def _compile_many(options: argparse.Namespace) -> int:
    from wavesmith.batch import run_each

    pairs = _sources_and_outputs(options)
    progress = unfiltered(sys.stderr) if sys.stderr.isatty() and not options.quiet else None
    results = run_each(partial(_compile, options), pairs, None, options.jobs, progress)
    failures = 0
    for (source, path), result in zip(pairs, results, strict=True):
        if isinstance(result, Error):
            print(result.diagnostic(source), file=sys.stderr)
            failures += 1
        else:
            _show(options, path, result)
    if failures:
        raise Error(f"{failures} of {len(pairs)} files failed")
    return 0


def _sources_and_outputs(options: argparse.Namespace) -> list[tuple[str, str]]:
    if tool.STANDARD_STREAM in options.inputs:
        raise Error("standard input cannot be one of several inputs")
    if options.output is not None and not os.path.isdir(options.output):
        raise Error(f"with several inputs, -o names a folder, and '{options.output}' is none")
    users = {os.path.realpath(source): source for source in options.inputs}
    pairs = []
    for source in options.inputs:
        path = tool.default_output(source, options.kind)
        if options.output is not None:
            path = os.path.join(options.output, os.path.basename(path))
        if other := users.get(os.path.realpath(path)):
            raise Error(f"the output of '{source}' would be '{path}', which '{other}' needs")
        users[os.path.realpath(path)] = source
        pairs.append((source, path))
    return pairs


def _compile(options: argparse.Namespace, pair: tuple[str, str]) -> bytes:
    """Writes the output, and returns it too."""
    source, path = pair
    text = read_ir(options, source)
    choices = _choices(options).replace(
        libraries=libraries_of(options, source),
        jobs=options.jobs if len(options.inputs) == 1 else 1,
    )
    make = partial(_product, text, tool.shown_name(source), choices, options.kind)
    if options.cache is None:
        content = make()
    else:
        from wavesmith.cache import Cache

        key = (text, options.mcpu, options.mattr, options.kind, choices.key())
        content = Cache(options.cache, options.cache_size << 20).fetch(key, make)
    is_text = options.kind == ".s"
    tool.write_output(path, content.decode("utf-8", "surrogateescape") if is_text else content)
    return content


def _product(text: str, file: str, choices: Options, kind: str) -> bytes:
    from wavesmith.codeobject.elf_writer import write_elf
    from wavesmith.codeobject.emit import to_assembly, to_code_object, to_object
    from wavesmith.driver import compile_module

    unit = compile_module(text, file, choices.replace(needs_text=kind == ".s"))
    if kind == ".s":
        return to_assembly(unit).encode("utf-8", "surrogateescape")
    return write_elf(to_object(unit)) if kind == ".o" else to_code_object(unit)


def _show(options: argparse.Namespace, path: str, content: bytes) -> None:
    if options.kind == ".hsaco":
        show_summary(content, path, options.quiet)
