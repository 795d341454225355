"""`wavesmith selftest`: a built-in set of kernels, on a real GPU or on the emulator alone."""

import argparse
import glob
import platform
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from functools import partial

from rich.console import Console
from rich.progress import track

from wavesmith import api
from wavesmith.checking.selftest.cases import generated_cases, timed_cases
from wavesmith.checking.selftest.errata import erratum_cases
from wavesmith.checking.selftest.matrices import matrix_cases
from wavesmith.checking.selftest.report import archive, summary
from wavesmith.checking.selftest.trial import Trials
from wavesmith.cli import tool
from wavesmith.cli.check import DEVICE_PATIENCE
from wavesmith.cli.rocm import newest_tool
from wavesmith.cli.terminal import unfiltered
from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.hip.gpu import Gpu
from wavesmith.interrupts import Immediate
from wavesmith.target.processors import Target, get_target

_LLC_SECONDS = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", action="store_true", help="run on this machine's GPU, through HIP")
    add("--mcpu", "-mcpu", default="", help="the processor, if there is no --device")
    add("-o", dest="output", default="wavesmith-selftest.zip", help="the report (%(default)s)")
    add("--only", default="", metavar="REGEX", help="run the cases whose names match")
    add("--count", type=int, default=48, metavar="N", help="of generated kernels (%(default)s)")
    add("--seed", type=int, default=0, help="of the first of those")
    add("--rounds", type=int, default=32, metavar="N", help="of the timed loops (%(default)s)")
    add(
        "--llc", metavar="PROGRAM", help="the llc to time against, or `none`; by default the newest"
    )
    add("--reduce-seconds", type=float, default=20, metavar="S", help="for each difference")


def _find_llc(given: str | None) -> str | None:
    if given is None:
        return newest_tool("llc") or next(iter(glob.glob("/opt/rocm/llvm/bin/llc")), None)
    if given != "none" and not shutil.which(given):
        raise Error(f"there is no program '{given}'")
    return None if given == "none" else given


def _compiled_by(llc: str, target: Target, version: int, ir: str) -> CodeObject:
    features = [each[-1] + each[:-1] for each in target.id.split(":")[1:]]
    command = [llc, "-O3", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target.name}", "-filetype=obj"]
    command += [f"-mattr={','.join(features)}", f"-amdhsa-code-object-version={version}"]
    try:
        with Immediate():
            done = subprocess.run(
                command, input=ir.encode(), capture_output=True, timeout=_LLC_SECONDS, check=False
            )
    except subprocess.TimeoutExpired:
        raise Error(f"llc takes over {_LLC_SECONDS} s") from None
    if done.returncode:
        raise Error("llc fails: " + done.stderr.decode(errors="replace").partition("\n")[0])
    return api.link([done.stdout])


def main(options: argparse.Namespace) -> int:
    if options.device == bool(options.mcpu):
        raise Error("give either --device, or --mcpu to test on the emulator alone")
    if min(options.count, options.seed, options.rounds - 1, options.reduce_seconds) < 0:
        raise Error("no number may be negative, and there must be a round")
    try:
        chosen = re.compile(options.only)
    except re.error as error:
        raise Error(f"--only takes a regular expression: {error}") from None
    with Gpu(DEVICE_PATIENCE) if options.device else nullcontext() as gpu:
        return _test(options, gpu, chosen)


def _test(options: argparse.Namespace, gpu: Gpu | None, chosen: re.Pattern[str]) -> int:
    target = gpu.target if gpu else get_target(options.mcpu)
    llc = _find_llc(options.llc) if gpu else None
    peer = partial(_compiled_by, llc, target, gpu.code_object_version) if llc and gpu else None
    heading = [f"{tool.version()}, Python {platform.python_version()}, {platform.platform()}"]
    heading.append(f"Device: {gpu}" if gpu else f"No device: {target.id} on the emulator")
    heading += [f"Timed against: {llc or 'nothing, as there is no llc'}"] if gpu else []
    listed = [
        *generated_cases(target, options.count, options.seed),
        *matrix_cases(target),
        *erratum_cases(target),
        *timed_cases(gpu.identity.multiprocessors if gpu else 1, options.rounds),
    ]
    cases = [each for each in listed if chosen.search(each.name)]
    if not cases:
        raise Error(f"no case matches '{options.only}'")
    trials = Trials(target, gpu, peer, options.reduce_seconds)
    console = Console(file=unfiltered(sys.stderr))
    shown = track(
        cases,
        "",
        auto_refresh=False,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    outcomes = [trials.attempt(each) for each in shown]
    text = summary(heading, outcomes)
    print(text)
    flags = "--device" if gpu else f"--mcpu {target.id}"
    tool.write_output(options.output, archive(text, outcomes, flags, trials.compile))
    differing, compared = (
        sum(bool(o.difference) for o in outcomes),
        sum(o.was_compared for o in outcomes),
    )
    verdict = (
        f"{differing} of {compared} cases differ" if differing else f"all {compared} cases agree"
    )
    print(f"{verdict}; the report is {options.output}")
    return int(bool(differing) or not compared)
