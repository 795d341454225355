"""`wavesmith run`: one launch on the emulator or on a GPU, as a launch file describes it."""

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from wavesmith.cli import tool
from wavesmith.cli.compile_options import add_library_arguments, libraries_of
from wavesmith.cli.containers import holds_code, one_code_object
from wavesmith.cli.front_ends import read_source
from wavesmith.codeobject.bundles import matches
from wavesmith.codeobject.code import CodeObject, load
from wavesmith.errors import Error, printable
from wavesmith.sim.grid import Grid
from wavesmith.sim.launch import STEP_LIMIT, Report, run
from wavesmith.sim.launch_file import Launch, npy_bytes, read_launch
from wavesmith.target.processors import ANY, get_target

if TYPE_CHECKING:
    from wavesmith.hip.gpu import Gpu
    from wavesmith.reports.explanation import Explanation
    from wavesmith.reports.model import Costs

_ELEMENTS_SHOWN = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="a code object, a file that holds some, or a .ll, .bc, .cl, .hip or .s file")
    add("launch", help="a launch file (JSON); docs/emulator.md has the format")
    add("--mcpu", "-mcpu", default="", help="the processor, unless the input names it")
    add("--mattr", "-mattr", default="", help="modes, such as +wavefrontsize64")
    add("-O", dest="opt_level", type=int, choices=range(4), default=2, help="how much to optimise")
    add_library_arguments(parser)
    add("--device", action="store_true", help="run on this machine's GPU, through HIP")
    add("--jobs", "-j", type=int, metavar="N", help="the most cores to use (default: all)")
    add("--races", action="store_true", help="look for races; any finding then fails the run")
    add("--trace", action="store_true", help="show each instruction and its result on stderr")
    add("--profile", action="store_true", help="show where the cycles go")
    add("--steady", action="store_true", help="time the launch as a part of a far larger one")
    add("--all", action="store_true", help="profile: every entry of each list")
    add("--source-dir", action="append", default=[], metavar="FOLDER", help="profile: of sources")
    add("--json", action="store_true", help="print the report as JSON")
    limit = "fault when this many wave instructions run and no wave ends (default %(default)s)"
    add("--step-limit", type=int, default=STEP_LIMIT, metavar="N", help=limit)


def load_for(mcpu: str, mattr: str, data: bytes, path: str, kernel: str | None) -> CodeObject:
    """A code object, which must be for `mcpu` and in the modes of `mattr`, as far as they say."""
    image = one_code_object(data, path, mcpu, kernel)
    code = load(image.data, image.name)
    if mcpu and get_target(mcpu).name != code.target.name:
        raise Error(f"this code object is for {code.target.name}, not {mcpu}", path)
    asked = get_target(mcpu or code.target.name, mattr)
    for own in (each.target for each in code.kernels.values()):
        settings = {
            "wavefrontsize": asked.wave_size != own.wave_size,
            "cumode": asked.cu_mode != own.cu_mode,
            "tgsplit": asked.tg_split != own.tg_split,
            "xnack": own.xnack > ANY and asked.xnack != own.xnack,
            "sramecc": own.sramecc > ANY and asked.sramecc != own.sramecc,
        }
        for mode, differs in settings.items():
            if differs and any(name.startswith(mode) for name in asked.switches):
                raise Error(f"this code object was compiled with another {mode}", path)
    return code


def _code_object(
    options: argparse.Namespace, dynamic_lds: int, kernel: str | None, gpu: "Gpu | None" = None
) -> tuple[CodeObject, "Explanation | None"]:
    """For a profile, what is compiled here is explained too, which gives its lines of IR."""
    path = options.input
    if path == tool.STANDARD_STREAM:
        raise Error("the kernel must be in a file")
    data = tool.read_bytes(path)
    if holds_code(data):
        return load_for(options.mcpu, options.mattr, data, path, kernel), None
    from wavesmith import api

    if path.endswith(".s"):
        text = tool.decode(data, path)
        return api.assemble(text, options.mcpu, mattr=options.mattr, file=path), None
    if not options.mcpu:
        raise Error("this is not a code object, so say which processor with --mcpu", path)
    flags = ["-gline-tables-only"] * options.profile
    target, version = get_target(options.mcpu, options.mattr), gpu.code_object_version if gpu else 0
    text = read_source(path, target, version, flags, options.rocm_path)
    keywords = {"mattr": options.mattr, "opt_level": options.opt_level, "file": path}
    keywords["dynamic_lds"] = dynamic_lds
    if gpu:
        keywords["code_object_version"] = version_for(gpu, text)
    if libraries := libraries_of(options, path):
        keywords["libraries"] = libraries
    if not options.profile:
        return api.compile(text, options.mcpu, **keywords), None
    from wavesmith.reports.explanation import explain

    explanation = explain(text, options.mcpu, source_dirs=options.source_dir, **keywords)
    return explanation.code, explanation


def _costs(
    options: argparse.Namespace, code: CodeObject, explanation: "Explanation | None", report: Report
) -> "Costs | None":
    if not options.profile:
        return None
    from wavesmith.reports.costs import costs_of_code

    if explanation is None:
        return costs_of_code(code, report, options.input, options.source_dir)[0]
    return explanation.profiled(report).profile


def kernel_of(launch: Launch, code: CodeObject, path: str) -> str:
    """`path` is that of the launch file."""
    if not launch.kernel and len(code.kernels) != 1:
        raise Error(f'"kernel" must name one of: {", ".join(code.kernels) or "(none)"}', path)
    return launch.kernel or next(iter(code.kernels))


def run_launch(launch: Launch, code: CodeObject, kernel: str, **keywords: Any) -> Report:
    sizes = launch.global_size, launch.local_size, launch.global_offset
    return run(code, kernel, launch.arguments, *sizes, dynamic_lds=launch.dynamic_lds, **keywords)


def processor_of_device(gpu: "Gpu", mcpu: str | None) -> str:
    if mcpu and not matches(get_target(mcpu).id, gpu.target.id):
        raise Error(f"the GPU is {gpu.target.id}, not {mcpu}")
    return gpu.target.id


def version_for(gpu: "Gpu", ir: str) -> int:
    """The code object version to compile for; 0 leaves it to the IR."""
    return 0 if "_code_object_version" in ir else gpu.code_object_version


def _save(launch: Launch) -> None:
    for buffer in launch.buffers:
        if buffer.save:
            tool.write_output(str(buffer.save), npy_bytes(buffer.array))


def _show_changed(launch: Launch, before: list[bytes]) -> None:
    pairs = zip(launch.buffers, before, strict=True)
    for buffer in [now for now, old in pairs if now.save or now.array.tobytes() != old]:
        text = np.array2string(
            buffer.array.ravel(), sys.maxsize, threshold=_ELEMENTS_SHOWN, edgeitems=4
        )
        print(f"{buffer.label}: {text}" + (f", saved as {buffer.save}" if buffer.save else ""))


def _run_on_device(options: argparse.Namespace, launch: Launch) -> int:
    from wavesmith.hip.gpu import Gpu

    for name in ("races", "trace", "profile", "steady"):
        if getattr(options, name):
            raise Error(f"--{name} needs the emulator, so it cannot go with --device")
    before = [buffer.array.tobytes() for buffer in launch.buffers]
    with Gpu() as gpu:
        options.mcpu = processor_of_device(gpu, options.mcpu)
        code, _ = _code_object(options, launch.dynamic_lds, launch.kernel, gpu)
        kernel = kernel_of(launch, code, options.launch)
        grid = Grid(launch.global_size, launch.local_size, launch.global_offset)
        milliseconds = gpu.run(code, kernel, launch.arguments, grid, launch.dynamic_lds)
    _save(launch)
    if options.json:
        print(json.dumps({"device": gpu.identity._asdict(), "milliseconds": milliseconds}))
    else:
        print(f"{printable(kernel)}: {milliseconds:.4f} ms on {gpu}")
        _show_changed(launch, before)
    return 0


def main(options: argparse.Namespace) -> int:
    launch = read_launch(tool.read_text(options.launch), options.launch)
    if options.device:
        return _run_on_device(options, launch)
    code, explanation = _code_object(options, launch.dynamic_lds, launch.kernel)
    kernel = kernel_of(launch, code, options.launch)
    before = [buffer.array.tobytes() for buffer in launch.buffers]
    report = run_launch(
        launch,
        code,
        kernel,
        find_races=options.races,
        profile=options.profile,
        steady=options.steady,
        step_limit=options.step_limit,
        jobs=options.jobs,
        trace=sys.stderr if options.trace else None,
    )
    _save(launch)
    costs = _costs(options, code, explanation, report)
    if options.json:
        print(json.dumps(vars(report) | {"profile": costs}, default=vars))
    else:
        print(report.output, end="")
        print(
            f"{printable(kernel)}: {report.waves:,} waves, {report.instructions:,} instructions, "
            f"{report.cycles:,} modelled cycles"
        )
        _show_changed(launch, before)
        if costs is not None:
            from wavesmith.reports.profile_text import profile_text

            print(profile_text(costs, options.all, tool.text_width(tool.STANDARD_STREAM)), end="")
    for finding in report.findings:
        print(f"{options.input}: warning: {finding.message}", file=sys.stderr)
    return int(options.races and bool(report.findings))
