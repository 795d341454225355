"""`wavesmith check`: does the compiled code do what the IR says?"""

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from wavesmith.checking.differential import CheckReport, KernelCheck, Verdict, check
from wavesmith.checking.inputs import Inputs
from wavesmith.checking.reduce import reduce
from wavesmith.cli import tool
from wavesmith.cli.compile_options import add_library_arguments, libraries_of
from wavesmith.cli.front_ends import read_source
from wavesmith.cli.run import load_for, processor_of_device, version_for
from wavesmith.errors import Error
from wavesmith.hip.gpu import Gpu
from wavesmith.sim.launch_file import launch_files, read_launch
from wavesmith.target.processors import get_target

DIFFERS = 1
NO_VERDICT = 3
DEVICE_PATIENCE = 60  # seconds for a launch that the interpreter has finished

_REDUCING_STEP_LIMIT = 200_000  # an edit may make a loop endless


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="a .ll, .bc, .cl or .hip file")
    add("launch", nargs="?", help="a launch file, as for `run`; without one, inputs are made up")
    add("--mcpu", "-mcpu", help="the processor, unless --object gives it")
    add("--mattr", "-mattr", default="", help="modes, such as +wavefrontsize64")
    add("-O", dest="opt_level", type=int, choices=range(4), default=2, help="how much to optimise")
    add(
        "--fp-contract", choices=("off", "on", "fast"), default="on", help="where fusing is allowed"
    )
    add("--object", metavar="FILE", help="check this code object instead of compiling")
    add("--device", action="store_true", help="run the code on this machine's GPU, through HIP")
    add("--kernel", metavar="NAME", help="check only this kernel")
    add("--seed", type=int, default=0, help="for made-up inputs")
    add("--rounds", type=int, default=1, metavar="N", help="make up N times as many launches")
    add("--quick", action="store_true", help="make up only one or two small launches")
    add_library_arguments(parser)
    add("--time-limit", type=float, metavar="SECONDS", help="for each kernel")
    add("--reduce", metavar="FILE", help="on a difference, write a small reproducer there")
    add("--save-launch", metavar="FILE", help="on a difference, write its launch file there")


def main(options: argparse.Namespace) -> int:
    with Gpu(DEVICE_PATIENCE) if options.device else nullcontext() as gpu:
        if gpu:
            options.mcpu = processor_of_device(gpu, options.mcpu)
        return _check(options, gpu)


def _check(options: argparse.Namespace, gpu: Gpu | None) -> int:
    if options.reduce and options.object:
        raise Error("--reduce has to compile each smaller kernel, so it cannot go with --object")
    for output in filter(None, (options.reduce, options.save_launch)):
        tool.protect_inputs(output, *filter(None, (options.input, options.launch, options.object)))
    code = None
    if options.object:
        data = tool.read_bytes(options.object)
        code = load_for(options.mcpu, options.mattr, data, options.object, options.kernel)
    if code is None and not options.mcpu:
        raise Error("say which processor with --mcpu, or give a code object with --object")
    target = get_target(options.mcpu, options.mattr) if code is None else code.target
    version = code.version if code else gpu.code_object_version if gpu else 0
    ir = read_source(options.input, target, version, (), options.rocm_path)
    kernel, inputs = options.kernel, None
    if options.launch:
        given = read_launch(tool.read_text(options.launch), options.launch)
        sizes = given.global_size, given.local_size, given.global_offset
        kernel, inputs = kernel or given.kernel, Inputs(given.arguments, *sizes, given.dynamic_lds)
    names = "mattr", "opt_level", "fp_contract", "time_limit"
    settings = {name: getattr(options, name) for name in names}
    settings["libraries"] = libraries_of(options, options.input)
    if gpu:
        settings |= {"device": gpu, "code_object_version": version_for(gpu, ir)}
    file = tool.shown_name(options.input)
    checked: Callable[..., CheckReport] = partial(check, mcpu=options.mcpu, file=file, **settings)
    effort = {name: getattr(options, name) for name in ("seed", "rounds", "quick")}
    shown = partial(print, flush=True)
    report = checked(ir, code=code, kernel=kernel, inputs=inputs, on_verdict=shown, **effort)
    differing = [each for each in report.kernels.values() if each.verdict is Verdict.DIFFERS]
    if not differing:
        return 0 if report.passed else NO_VERDICT
    if options.save_launch:
        _save_launch(Path(options.save_launch), differing[0])
    if options.reduce:
        _reduce(ir, differing[0], partial(checked, file=options.reduce), options.reduce)
    return DIFFERS


def _reduce(ir: str, found: KernelCheck, checked: Callable[..., CheckReport], path: str) -> None:
    assert found.inputs is not None
    inputs = replace(found.inputs, step_limit=min(found.inputs.step_limit, _REDUCING_STEP_LIMIT))

    def differs(candidate: str) -> bool:
        try:
            report = checked(candidate, kernel=found.kernel, inputs=inputs)
        except Error:
            return False
        return report.kernels[found.kernel].verdict is Verdict.DIFFERS

    reduced = reduce(ir, found.kernel, differs)
    tool.write_output(path, reduced)
    print(f"reduced from {len(ir.splitlines())} lines to {len(reduced.splitlines())}, in {path}")
    print(checked(reduced, kernel=found.kernel, inputs=found.inputs))


def _save_launch(path: Path, found: KernelCheck) -> None:
    inputs = found.inputs
    assert inputs is not None
    sizes = inputs.global_size, inputs.local_size, inputs.global_offset
    files = launch_files(path.name, found.kernel, inputs.arguments, *sizes, inputs.dynamic_lds)
    for name, content in files.items():
        tool.write_output(str(path.parent / name), content)
    print(f"the launch is in {path}")
