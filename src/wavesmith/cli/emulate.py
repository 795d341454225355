"""`wavesmith emulate`: run a HIP program, with the emulator as its device."""

import argparse
import shutil
import signal
import sys
from functools import partial

from wavesmith.cli import tool
from wavesmith.codeobject import bundles
from wavesmith.errors import Error, printable
from wavesmith.hip.stand_in.log import Log, Options
from wavesmith.hip.stand_in.server import emulate
from wavesmith.sim.emulator.trace import flip_bit
from wavesmith.sim.launch import Settings
from wavesmith.target.processors import Target, get_target

_STEP_LIMIT = 2_000_000_000  # programs have longer kernels than tests do
_KERNELS_PROFILED = 3
_SIGNALLED = 128  # plus the signal's number is the status, as in a shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--mcpu",
        "-mcpu",
        default="",
        help="the processor, unless the program has code for just one",
    )
    add("--races", action="store_true", help="look for races; any finding then fails the run")
    add("--memcheck", action="store_true", help="fail on leaks and on uninitialised reads")
    add("--profile", action="store_true", help="at the end, show on stderr where the cycles went")
    add("--all", action="store_true", help="profile: every kernel, and every entry of each list")
    add("--source-dir", action="append", default=[], metavar="FOLDER", help="profile: of sources")
    add("--jobs", "-j", type=int, metavar="N", help="the most cores for a launch (default: all)")
    limit = "fault when this many wave instructions run and no wave ends (default %(default)s)"
    add("--step-limit", type=int, default=_STEP_LIMIT, metavar="N", help=limit)
    wrong = "flip one bit of what this vector instruction gives, to see whether a test notices"
    add("--wrong-bit", metavar="INSTRUCTION", help=wrong)
    add("program", help="an executable, or any command that starts some; put -- before it")
    add("arguments", nargs=argparse.REMAINDER, help="the program's own")


def _target_of(program: str) -> Target:
    data = tool.read_bytes(shutil.which(program) or program)
    found = sorted({each.target for each in bundles.images(data, program)} - {""})
    if len(found) != 1:
        raise Error("say which processor with --mcpu" + f": {', '.join(found)}" * bool(found))
    return get_target(found[0])


def _show_profile(log: Log, options: argparse.Namespace) -> None:
    from wavesmith.reports.costs import costs_of_code
    from wavesmith.reports.profile_text import profile_text

    show = partial(print, file=sys.stderr)
    ranked = sorted(log.kernels.items(), key=lambda item: -item[1].cycles)
    total = sum(times.cycles for _, times in ranked)
    show(f"wavesmith: {log.launches:,} launches took {total:,} modelled cycles of the whole chip")
    show(f"{'Share':>6} {'Cycles':>14} {'Launches':>9}  Kernel")
    for name, times in ranked:
        share = times.cycles / max(total, 1)
        show(f"{share:6.1%} {times.cycles:14,} {times.launches:9,}  {printable(name)}")
    for name, times in ranked[: None if options.all else _KERNELS_PROFILED]:
        costs, _ = costs_of_code(times.code, times.longest, options.program, options.source_dir)
        show(f"\nThe longest launch of {printable(name)}:")
        show(profile_text(costs, options.all, tool.text_width(tool.STANDARD_STREAM)), end="")


def main(options: argparse.Namespace) -> int:
    if options.step_limit < 1 or (options.jobs is not None and options.jobs < 1):
        raise Error("--step-limit and --jobs must be positive")
    target = get_target(options.mcpu) if options.mcpu else _target_of(options.program)
    settings = Settings(
        find_races=options.races,
        profile=options.profile,
        step_limit=options.step_limit,
        jobs=options.jobs,
        observer=flip_bit(target, options.wrong_bit) if options.wrong_bit else None,
    )
    log = Log()
    command = [options.program, *options.arguments]
    status = emulate(command, Options(target, settings, options.memcheck), log)
    if options.profile:
        _show_profile(log, options)
    if status < 0:
        hint = "; note that the host cannot touch device memory" * (status == -signal.SIGSEGV)
        log.say(f"the program was ended by a signal: {signal.strsignal(-status)}{hint}")
        return _SIGNALLED - status
    return status or int(bool(log.errors))
