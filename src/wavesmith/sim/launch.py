"""`wavesmith.run`: one launch of a kernel on the emulator."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TextIO

import numpy as np
import numpy.ma  # or `np.unique` imports it, which a fork would not await

from wavesmith.codeobject.code import CodeObject
from wavesmith.cores import available_cores
from wavesmith.errors import Error
from wavesmith.interrupts import interruptible
from wavesmith.sim.cores import run_spread
from wavesmith.sim.emulator.dispatch import Dispatch
from wavesmith.sim.emulator.dispatcher import Dispatcher
from wavesmith.sim.emulator.faults import Fault
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.emulator.memory import code_offset
from wavesmith.sim.emulator.program import Program
from wavesmith.sim.emulator.residents import Finding
from wavesmith.sim.emulator.scheduler import Observer
from wavesmith.sim.emulator.trace import write_trace
from wavesmith.sim.grid import Grid, Local, Pointer
from wavesmith.sim.images import Images
from wavesmith.sim.timing.launch import Timing
from wavesmith.sim.timing.profile import Profile

__all__ = ["STEP_LIMIT", "Fault", "Finding", "Local", "Report", "run"]

STEP_LIMIT = 40_000_000


@dataclass(frozen=True)
class Report:
    """What a launch did."""

    instructions: int  # summed over the waves
    cycles: int  # by the model in `sim.timing`
    waves: int
    counts: dict[int, int]  # by address in the code object: how often waves ran that instruction
    findings: tuple[Finding, ...]
    output: str = ""  # what the kernel printed
    profile: Profile | None = None  # if it was asked for


class Settings(NamedTuple):
    """As the options of `run`. `observer` is called after each instruction."""

    find_races: bool = False
    timed: bool = True
    profile: bool = False
    steady: bool = False
    step_limit: int = STEP_LIMIT
    jobs: int | None = None
    observer: Observer | None = None


@lru_cache(maxsize=32)
def _program(code: CodeObject, kernel: str) -> Program:
    return Program(LoadedKernel(code, kernel))


def _spans(groups: Sequence[int], count: int) -> list[range]:
    chosen = set(groups)
    if not all(isinstance(number, int) and 0 <= number < count for number in chosen):
        raise Error(f"groups must be numbers of work-groups, from 0 to {count - 1}")
    starts = sorted(number for number in chosen if number - 1 not in chosen)
    stops = sorted(number + 1 for number in chosen if number + 1 not in chosen)
    return list(map(range, starts, stops))


def constructors(code: CodeObject) -> list[str]:
    """The kernels that the runtime runs when it loads the code object."""
    return [name for name, each in code.kernels.items() if each.metadata.get(".kind") == "init"]


def _construct(dispatch: Dispatch, step_limit: int) -> str:
    """Returns what the constructors print."""
    code, printed = dispatch.kernel.code, ""
    for name in [] if dispatch.kernel.name in constructors(code) else constructors(code):
        program = _program(code, name)
        own = Dispatch(program.kernel, [], Grid([1], [1], None), 0)
        own.image[:] = dispatch.image
        printed += execute(program, own, Settings(timed=False, step_limit=step_limit)).output
        dispatch.image[:] = own.image
    return printed


def execute(
    program: Program,
    dispatch: Dispatch,
    how: Settings,
    spans: list[range] | None = None,
    progress: Callable[[float], None] | None = None,
) -> Report:
    """Run the work-groups in `spans`, or all."""
    grid = dispatch.grid
    spans = [range(grid.groups)] if spans is None else spans
    timing = Timing(program, dispatch, spans if how.timed or how.profile else [], how.steady)
    launch = Dispatcher(
        program, dispatch, spans, how.find_races, how.step_limit, timing.recorder, how.observer
    )
    is_watched = how.find_races or how.observer or dispatch.watchers
    jobs = 1 if is_watched else how.jobs or available_cores()
    all_waves = grid.groups * -(-grid.group_items // program.kernel.target.wave_size)
    with np.errstate(all="ignore"), closing(run_spread(launch, timing.recorder, jobs)) as batches:
        for _ in batches:
            if progress:
                progress(launch.waves / all_waves)

    counts = {code_offset(address): launch.counts[address] for address in sorted(launch.counts)}
    found = tuple(launch.findings.values())
    cycles, details = timing.results(launch.counts, how.profile)
    total = sum(counts.values())
    return Report(total, cycles, launch.waves, counts, found, dispatch.output, details)


@interruptible
def run(
    code: CodeObject,
    kernel: str,
    arguments: Sequence[Any],
    global_size: Sequence[int],
    local_size: Sequence[int],
    global_offset: Sequence[int] | None = None,
    *,
    dynamic_lds: int = 0,
    reachable: Sequence[Pointer] = (),
    groups: Sequence[int] | None = None,
    find_races: bool = False,
    timed: bool = True,
    profile: bool = False,
    steady: bool = False,
    step_limit: int = STEP_LIMIT,
    jobs: int | None = None,
    trace: TextIO | None = None,
    progress: Callable[[float], None] | None = None,
) -> Report:
    """Run a kernel. Arrays and images among the arguments are updated in place.

    Raises `Fault` if the kernel does what hardware does not forgive, or if `step_limit` wave
    instructions run and no wave ends. `trace` gets a line for each instruction. `reachable` has the
    buffers that are no arguments, which the kernel finds by their addresses. With `groups`, only
    the work-groups of those numbers run; x counts fastest. `progress` is told now and then what
    share of the waves has ended. A long launch takes up to `jobs` cores, by default all.

    With `profile`, the report says where the cycles go. With `steady`, they are those that the
    launch would take as a part of a far larger one. Without `timed` or `profile`, they are 0.
    """
    if not isinstance(code, CodeObject) or not isinstance(kernel, str):
        raise Error("run takes a code object from compile, load or assemble, then a kernel's name")
    if not isinstance(step_limit, int) or step_limit < 1:
        raise Error(f"step_limit must be a positive integer, not {step_limit!r}")
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise Error(f"jobs must be a positive integer, not {jobs!r}")
    program = _program(code, kernel)
    grid = Grid(global_size, local_size, global_offset)
    images = Images(program.kernel.target)
    arguments = images.resolved(arguments)
    reachable = [*reachable, *images.storage] if images.storage else reachable
    dispatch = Dispatch(program.kernel, arguments, grid, dynamic_lds, reachable)
    printed = _construct(dispatch, step_limit)
    spans = None if groups is None else _spans(groups, grid.groups)
    observer = partial(write_trace, trace) if trace else None
    how = Settings(find_races, timed, profile, steady, step_limit, jobs, observer)
    report = execute(program, dispatch, how, spans, progress)
    images.copy_back()
    return replace(report, output=printed + report.output)
