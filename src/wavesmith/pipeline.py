"""The compiler, from the text of a module to a unit of finished code: one list of passes.

A pass works on one function, which is generic SSA down to `select` and machine SSA from there on.
Every function is legalised before any is selected, because a caller must know which of the
hardware's inputs its callees read. From `select` on, each function is finished before the next is
begun, so that its machine code can be freed.
"""

import gc
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Final, final

from wavesmith.abi.budget import longest_array
from wavesmith.abi.limits import check_source, check_unit
from wavesmith.analysis.uniformity import Uniformity
from wavesmith.codeobject.unit import Unit
from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.ir.reader import read_module
from wavesmith.ir.types import VOID
from wavesmith.ir.values import Function, Module
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.machine.pressure import Pressure
from wavesmith.options import Options
from wavesmith.passes.cfg.lcssa import close_loops
from wavesmith.passes.cfg.shape import shape_cfg
from wavesmith.passes.cfg.waterfall import add_waterfalls
from wavesmith.passes.combine.merge_accesses import merge_accesses
from wavesmith.passes.combine.pair_operations import pair_operations
from wavesmith.passes.combine.reduce_strength import reduce_strength
from wavesmith.passes.combine.sink import sink
from wavesmith.passes.emit.unit import Finished, build_unit
from wavesmith.passes.finish.expand.branches import relax_branches
from wavesmith.passes.finish.expand.copies import lower_copies
from wavesmith.passes.finish.expand.frame import lower_frame
from wavesmith.passes.finish.expand.indexing import expand_indexing
from wavesmith.passes.finish.expand.layout import lay_out
from wavesmith.passes.finish.expand.literals import fold_compare_literals
from wavesmith.passes.finish.polish.dual_issue import pair_instructions
from wavesmith.passes.finish.polish.exec_masks import tidy_exec_masks
from wavesmith.passes.finish.polish.hints import add_hints
from wavesmith.passes.finish.polish.peepholes import apply_peepholes
from wavesmith.passes.finish.polish.shorten import shorten
from wavesmith.passes.finish.protect.hazards import Strike, avoid_hazards
from wavesmith.passes.finish.protect.memory_model import apply_memory_model
from wavesmith.passes.finish.protect.waits import insert_waits
from wavesmith.passes.finish.protect.workarounds import work_around_faults
from wavesmith.passes.legalise.legalise import legalise
from wavesmith.passes.legalise.memory.lds import lay_out_lds
from wavesmith.passes.optimise.tidy import tidy
from wavesmith.passes.regalloc.allocate import (
    allocate_registers,
    fits_tightly,
    is_close,
    would_spill,
)
from wavesmith.passes.regalloc.budgets import allocate_as_promised, check_promises
from wavesmith.passes.regalloc.spill_everywhere import banish, far_reaching
from wavesmith.passes.requests import settle_options
from wavesmith.passes.schedule.schedule import schedule
from wavesmith.passes.select.lds_limit import lift_lds_limit
from wavesmith.passes.select.selector import select_instructions


@final
class Job:
    """One function on its way through the passes."""

    def __init__(self, function: Function, module: Module, options: Options) -> None:
        self.function = function
        self.module = module
        self.options = options
        self.selected: MachineFunction | None = None
        self.uniformity: Uniformity | None = None
        self.liveness: Liveness | None = None
        self.pressures: list[Pressure] = []  # only where there are budgets
        self.strikes: dict[Operation, Strike] = {}

    @property
    def machine(self) -> MachineFunction:
        assert self.selected is not None
        return self.selected

    def release(self) -> None:
        """Blocks form cycles, so they are emptied: that frees their code with no collection."""
        self.liveness = self.uniformity = None
        self.strikes = {}
        self.machine.spills, self.machine.spill_code = [], {}
        for block in self.machine.blocks:
            block.operations = []


Observer = Callable[[str, Job], None]  # told the name of each pass that a job has been through


def _find_uniformity(job: Job) -> None:
    job.uniformity = close_loops(job.function)
    if add_waterfalls(job.function, job.module, job.uniformity, job.options.target):
        shape_cfg(job.function)
        job.uniformity = close_loops(job.function)


def _select(job: Job) -> None:
    uniformity = job.uniformity or Uniformity(job.function)
    job.selected = select_instructions(job.function, job.module, uniformity, job.options)
    lift_lds_limit(job.selected)


def _sink(job: Job) -> None:
    if job.uniformity is not None:
        sink(job.function, job.uniformity, False)


def _schedule(job: Job) -> None:
    """If the code would spill, it is selected again after eager sinking. Vast code is left."""
    if far_reaching(job.machine):
        return
    job.liveness = Liveness(job.machine)
    schedule(job.liveness)
    if job.uniformity is not None and len(job.function.blocks) > 1 and would_spill(job.liveness):
        sink(job.function, job.uniformity, True)
        job.uniformity = Uniformity(job.function)
        _select(job)
        job.liveness = Liveness(job.machine)
        schedule(job.liveness)


def _twin(job: Job) -> Liveness:
    """A second copy of the scheduled code."""
    twin = Job(job.function, job.module, job.options)
    twin.uniformity = job.uniformity
    _select(twin)
    liveness = Liveness(twin.machine)
    if job.options.opt_level > 0:
        schedule(liveness)
    return liveness


def _allocate(job: Job) -> None:
    homes = {} if job.liveness else far_reaching(job.machine)
    if homes:
        banish(job.machine, homes)
    liveness = job.liveness or Liveness(job.machine)
    if job.options.has_budgets:
        job.machine.is_tight = is_close(liveness) and fits_tightly(_twin(job))
        job.pressures = allocate_as_promised(liveness, job.module, job.options)
    else:
        allocate_registers(liveness)


def _avoid_hazards(job: Job) -> None:
    job.strikes = avoid_hazards(job.machine)


def _optional(step: Callable[[Job], None]) -> Callable[[Job], None]:
    return lambda job: step(job) if job.options.opt_level > 0 else None


PASSES: Final[list[tuple[str, Callable[[Job], None]]]] = [
    ("legalise", lambda job: legalise(job.function, job.module, job.options)),
    ("reduce-strength", _optional(lambda job: reduce_strength(job.function))),
    ("merge-accesses", lambda job: merge_accesses(job.function, job.options.target)),
    ("pair", _optional(lambda job: pair_operations(job.function, job.options.target))),
    ("shape", lambda job: shape_cfg(job.function)),
    ("uniformity", _find_uniformity),
    ("sink", _optional(_sink)),
    ("select", _select),
    ("schedule", _optional(_schedule)),
    ("allocate", _allocate),
    ("indexing", lambda job: expand_indexing(job.machine)),
    ("literals", lambda job: fold_compare_literals(job.machine)),
    ("frame", lambda job: lower_frame(job.machine)),
    ("copies", lambda job: lower_copies(job.machine)),
    ("exec-masks", lambda job: tidy_exec_masks(job.machine)),
    ("layout", lambda job: lay_out(job.machine)),
    ("peepholes", lambda job: apply_peepholes(job.machine)),
    ("shorten", lambda job: shorten(job.machine)),
    ("workarounds", lambda job: work_around_faults(job.machine)),
    ("dual-issue", lambda job: pair_instructions(job.machine)),
    ("memory-model", lambda job: apply_memory_model(job.machine)),
    ("waits", lambda job: insert_waits(job.machine)),
    ("hazards", _avoid_hazards),
    ("hints", lambda job: add_hints(job.machine)),
    ("branches", lambda job: relax_branches(job.machine)),
]
_NAMES: Final = ["read", "tidy"] + [name for name, _ in PASSES]
_SELECT: Final = [name for name, _ in PASSES].index("select")
_LAST_GENERIC: Final = PASSES[_SELECT - 1][0]
_MACHINE_PASSES: Final = PASSES[_SELECT:]
_VERIFIED: Final = ("select", "schedule", "allocate")


def compile_module(
    text: str, file: str, options: Options, observer: Observer | None = None
) -> Unit:
    run = _Run(file, options)
    run.observer = observer
    collecting = gc.isenabled()
    gc.disable()  # nearly all that reference counts do not free lives to the end
    try:
        run.through(text, _LAST_GENERIC)
        finished = [run.finish(job, number) for number, job in enumerate(run.jobs)]
        unit = build_unit(run.module, finished, run.options)
        check_unit(unit, run.module)
        if options.has_budgets:
            pressures = {job.function.name: job.pressures for job in run.jobs}
            check_promises(unit, pressures, run.module, run.options)
        run.note_time("emit")
    finally:
        if collecting:
            gc.enable()
    run.report_times()
    return unit


def dump(text: str, file: str, options: Options) -> str:
    """The IR as it is after `options.stop_after`, or after `options.run_pass` alone."""
    run = _Run(file, options)
    if options.run_pass:
        try:
            run.only(text, options.run_pass)
        except Error as error:
            raise Error(error.message, file, error.line, error.column) from None
        except Exception as error:  # no check knows all that each pass counts on the others for
            why = f"is not what the passes before '{options.run_pass}' would make"
            raise Error(f"the input {why}: {error!r}", file) from None
    else:
        run.through(text, options.stop_after)
    return run.printed(run.jobs)


@final
class _Run:
    def __init__(self, file: str, options: Options) -> None:
        self.options = options
        self.module = Module(file)
        self.jobs: list[Job] = []
        self.observer: Observer | None = None
        self.times: dict[str, float] = {}
        self.clock = perf_counter()
        for name in (options.stop_after, options.print_after):
            if name and name not in _NAMES:
                raise Error(f"unknown pass '{name}'; the passes are {', '.join(_NAMES)}")

    def through(self, text: str, last: str) -> None:
        self.module = read_module(text, self.module.file)
        self.module.text = text
        self._after("read", [])
        if last == "read":
            return
        self.options = settle_options(self.module, self.options)
        tidy(self.module, self.options.opt_level, lambda each: longest_array(each, self.options))
        self._after("tidy", [])
        lay_out_lds(self.module)
        self._make_jobs()
        for name, step in PASSES[: _NAMES.index(last) - 1]:
            self._apply(name, step, self.jobs)

    def finish(self, job: Job, number: int) -> Finished:
        for name, step in _MACHINE_PASSES:
            self._apply(name, step, [job])
        if self.options.verify:
            from wavesmith.machine.verifier import verify_instructions

            verify_instructions(job.machine)
        finished = Finished(job.function, job.machine, number)
        if self.observer is None:  # an observer reads the code afterwards
            job.release()
        self.note_time("emit")
        return finished

    def only(self, text: str, name: str) -> None:
        from wavesmith.machine.reader import is_machine_text, read_functions
        from wavesmith.machine.well_formed import check_after_assignment, check_before_assignment
        from wavesmith.passes.optimise.tidy import FUNCTION_PASSES, run_pass

        steps = dict(PASSES)
        if name not in steps and name != "inline" and name not in FUNCTION_PASSES:
            known = ", ".join(["inline", *FUNCTION_PASSES, *steps])
            raise Error(f"unknown pass '{name}'; the passes are {known}")
        wants_machine = name in steps and _NAMES.index(name) > _NAMES.index("select")
        if wants_machine != is_machine_text(text):
            raise Error(f"the pass '{name}' takes {'machine' if wants_machine else 'LLVM'} IR")
        if wants_machine:
            for machine in read_functions(text, self.module.file, self.options.target):
                position = _NAMES.index(name)
                if position <= _NAMES.index("allocate"):
                    check_before_assignment(machine)
                else:
                    check_after_assignment(machine, position <= _NAMES.index("frame"))
                self.jobs.append(Job(Function(machine.name, VOID), self.module, self.options))
                self.jobs[-1].selected = machine
        else:
            self.module = read_module(text, self.module.file)
            self.options = settle_options(self.module, self.options)
            if name not in steps:
                run_pass(self.module, name)
                return
            lay_out_lds(self.module)
            self._make_jobs()
            for job in self.jobs:
                if job.function.legal == (name == "legalise"):
                    form = "source" if job.function.legal else "legal"
                    raise job.function.error(f"the pass '{name}' takes {form} form")
                if name != "legalise":
                    shape_cfg(job.function)
        self._apply(name, steps[name], self.jobs)

    def _make_jobs(self) -> None:
        defined = [function for function in self.module.functions.values() if function.blocks]
        for function in defined:
            check_source(function, self.options.target)
        self.jobs = [Job(function, self.module, self.options) for function in defined]

    def _apply(self, name: str, step: Callable[[Job], None], jobs: list[Job]) -> None:
        for job in jobs:
            poll()
            try:
                step(job)
            except Error as error:
                line = error.line or job.function.line
                raise Error(error.message, self.module.file, line, error.column or 1) from None
            if self.observer is not None:
                self.observer(name, job)
        self._after(name, jobs)

    def _after(self, name: str, jobs: list[Job]) -> None:
        self.note_time(name)
        if self.options.verify:
            self._verify(name, jobs)
        if name == self.options.print_after:
            gap = "\n" if jobs and jobs[0] is not self.jobs[0] else ""
            sys.stderr.write(gap + self.printed(jobs))
        self.clock = perf_counter()

    def _verify(self, name: str, jobs: list[Job]) -> None:
        from wavesmith.machine.verifier import verify

        for job in jobs:
            if name in _VERIFIED:
                verify(job.machine)

    def printed(self, jobs: list[Job]) -> str:
        from wavesmith.ir.printer import print_module
        from wavesmith.machine.printer import print_function

        if jobs and jobs[0].selected is not None:
            return "\n".join([print_function(job.machine) for job in jobs])
        return print_module(self.module)

    def note_time(self, name: str) -> None:
        now = perf_counter()
        self.times[name] = self.times.get(name, 0.0) + now - self.clock
        self.clock = now

    def report_times(self) -> None:
        if self.options.time_passes:
            total = sum(self.times.values())
            for name, seconds in [*self.times.items(), ("total", total)]:
                sys.stderr.write(f"{1000 * seconds:10.2f} ms {seconds / total:7.1%}  {name}\n")
