"""`wavesmith explain`: why a kernel has the registers, spills, waits and nops that it has."""

import argparse
import os

from wavesmith.cli import tool
from wavesmith.cli.compile_options import (
    CHOICES,
    add_compile_arguments,
    choices_of,
    libraries_of,
    read_ir,
)
from wavesmith.cli.containers import holds_code, one_code_object
from wavesmith.codeobject.code import load
from wavesmith.errors import Error
from wavesmith.reports import triton
from wavesmith.reports.explanation import Explanation, explain

_FORMATS = ("text", "json", "html")


def add_arguments(parser: argparse.ArgumentParser, is_second: bool = False) -> None:
    add = parser.add_argument
    kinds = "a .ll, .bc, .cl, .hip or .llir file, anyone's code object, or - for IR on stdin"
    add("input", nargs="?" if is_second else None, default=argparse.SUPPRESS, help=kinds)
    add("--mcpu", "-mcpu", default="", help="the processor, such as gfx942")
    add_compile_arguments(parser)
    parser.set_defaults(**dict.fromkeys(CHOICES))  # so that those given can be told
    add = parser.add_argument_group("the report").add_argument
    add("-o", dest="output", default=tool.STANDARD_STREAM, metavar="FILE", help="default: stdout")
    add("--format", choices=_FORMATS, help="default: by the ending of -o, or else text")
    add("--kernel", metavar="NAME", help="only this kernel or function")
    add("--all", action="store_true", help="text: every entry of each list")
    add("--listing", action="store_true", help="text: the code, with its source, IR and notes")
    add("--why", metavar="NAME|LINE", help="text: only why this value is divergent")
    add("--source-dir", action="append", default=[], metavar="FOLDER", help="for files in !dbg")
    add("--launch", metavar="FILE", help="run this launch file, and show where the cycles go")
    add("--steady", action="store_true", help="time the launch as a part of a far larger one")
    if not is_second:
        rest = "compare with another file, or other options: all that follows is about that one"
        add("--versus", nargs=argparse.REMAINDER, help=rest)


def main(options: argparse.Namespace) -> int:
    second = None if options.versus is None else _second(options)
    report = second or options  # so -o and the like may stand anywhere
    ending = os.path.splitext(report.output)[1][1:].lower()
    kind = report.format or (ending if ending in _FORMATS else "text")
    if report.why is not None and (kind != "text" or second):
        raise Error("--why gives text about one compile; JSON and HTML hold every value's answer")
    if report.steady and not report.launch:
        raise Error("--steady says how to time a launch; name its file with --launch")
    options.kernel = report.kernel
    options.launch, options.steady = options.launch or report.launch, report.steady
    launches = filter(None, (options.launch, report.launch))
    tool.protect_inputs(report.output, options.input, report.input, *launches)
    explanation = _profiled(options)
    if report.kernel is not None:
        explanation = explanation.only(report.kernel)
    if second is not None:
        second.mcpu = second.mcpu or explanation.code.target.id
        explanation = explanation.versus(_profiled(second))
    tool.write_output(report.output, _show(explanation, kind, report))
    return 0


def _second(options: argparse.Namespace) -> argparse.Namespace:
    """The first's options, changed by those after --versus."""
    if not options.versus:
        raise Error("--versus needs a file, or options such as --max-vgprs 128")
    parser = argparse.ArgumentParser("wavesmith explain ... --versus")
    add_arguments(parser, is_second=True)
    second = parser.parse_args(options.versus, argparse.Namespace(**vars(options)))
    if second.input == options.input == tool.STANDARD_STREAM:
        raise Error("standard input can be read only once; save it in a file")
    return second


def _profiled(options: argparse.Namespace) -> Explanation:
    """With the profile of the launch, if there is one. No buffer is saved."""
    if options.launch is None:
        return _explain(options, None)
    from wavesmith.cli.run import kernel_of, run_launch
    from wavesmith.sim.launch_file import read_launch

    launch = read_launch(tool.read_text(options.launch), options.launch)
    explanation = _explain(options, launch.dynamic_lds, launch.kernel)
    code = explanation.code
    kernel = kernel_of(launch, code, options.launch)
    return explanation.profiled(
        run_launch(launch, code, kernel, profile=True, steady=options.steady)
    )


def _explain(
    options: argparse.Namespace, launch_lds: int | None, kernel: str | None = None
) -> Explanation:
    path = options.input
    given = {"mcpu": options.mcpu or None, "mattr": options.mattr, **choices_of(options)}
    if options.dynamic_lds is None:
        given["dynamic_lds"] = launch_lds
    changes = {name: value for name, value in given.items() if value is not None}
    keywords = triton.with_changes(triton.keywords_beside(path), changes)
    if os.path.isfile(path) and holds_code(data := tool.read_bytes(path)):
        image = one_code_object(data, path, options.mcpu, options.kernel or kernel)
        return explain(
            load(image.data, image.name),
            dynamic_lds=keywords.get("dynamic_lds"),
            source_dirs=options.source_dir,
        )
    if "mcpu" not in keywords:
        if path != tool.STANDARD_STREAM:
            tool.read_bytes(path)  # a missing file is the first thing to say
        raise Error("name the processor with --mcpu; `wavesmith targets` lists them")
    settled = argparse.Namespace(**vars(options) | keywords)
    if libraries := libraries_of(options, path):
        keywords["libraries"] = libraries
    return explain(
        read_ir(settled, path, "-gline-tables-only"),
        source_dirs=options.source_dir,
        file=tool.shown_name(path),
        **keywords,
    )


def _show(explanation: Explanation, kind: str, options: argparse.Namespace) -> str:
    if kind != "text":
        return explanation.json() if kind == "json" else explanation.html()
    width = tool.text_width(options.output)
    if options.why is not None:
        return explanation.why(options.why, width=width)
    return explanation.text(full=options.all, listing=options.listing, width=width)
