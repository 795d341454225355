"""Runs the passes of `pipeline.py`, from the text of a module to a unit of finished code.

Each generic pass goes over the whole module before the next, because a caller must know which of
the hardware's inputs its callees read. From the first retry on, each function is finished before
the next is begun, so that its machine code can be freed; callees first, so that a caller knows
which registers they touch. If the functions are unrelated, as read or once inlined, each goes as
far as it can before the next, while it is in the processor's cache. Then, or else after the last
pass over the whole module, `parallel.py` may share them out.
"""

import gc
import sys
from time import perf_counter

from wavesmith import folders  # noqa: F401
from wavesmith.abi.budget import options_for
from wavesmith.abi.footprints import Footprints
from wavesmith.abi.limits import check_unit
from wavesmith.abi.needs import CallGraph
from wavesmith.analysis.call_graph import are_unrelated, callees_first
from wavesmith.analysis.exec_writes import has_exec_writes
from wavesmith.analysis.uniformity import Uniformity
from wavesmith.codeobject.unit import Unit
from wavesmith.cores import available_cores
from wavesmith.errors import Error, MissedBudget
from wavesmith.interrupts import poll
from wavesmith.ir.locations import text_line
from wavesmith.ir.reader import read_module
from wavesmith.ir.types import VOID
from wavesmith.ir.values import Function, Module
from wavesmith.lazy import IMPORTING
from wavesmith.machine.code import MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.machine.pressure import Pressure
from wavesmith.options import Options, Source
from wavesmith.passes.contract import Form, ModulePass, Pass
from wavesmith.passes.emit.function import Finished
from wavesmith.passes.emit.unit import build_unit
from wavesmith.passes.regalloc.budgets import check_budgets
from wavesmith.passes.requests import settle_options
from wavesmith.pipeline import PIPELINE
from wavesmith.target.processors import Target
from wavesmith.typed import Any, Callable, Iterator, Sequence

READ = "read"  # what `-stop-after` calls the point before the first pass
_PASSES = PIPELINE.passes
_ONE_BY_ONE = next(position for position, step in enumerate(_PASSES) if step.retry)
# From here on no pass is over the whole module.
_APART = 1 + max(position for position, step in enumerate(_PASSES) if isinstance(step, ModulePass))
_SETTLED = 1 + PIPELINE.positions["fold-target-queries"]
_INLINED = 1 + PIPELINE.positions["inline"]
_LEAST_SHARE = 2500  # operations; a process costs as much as compiling some hundreds


class Job:
    """One function on its way through the passes."""

    def __init__(self, function: Function, machine: MachineFunction | None = None) -> None:
        self.function = function
        self.machine = machine
        self.analyses: dict[type, Any] = {}
        self.results: dict[str, Any] = {}  # what each pass returned
        self.ahead = -1  # the position of the last pass that a retry's first attempt has run
        self._writes_exec: bool | None = None

    def analysis(self, kind: type) -> Any:
        if kind not in self.analyses:
            self.analyses[kind] = kind(self.function if kind is Uniformity else self.machine)
        return self.analyses[kind]

    def may_optimise(self, step: Pass) -> bool:
        """The passes on legal form share and move values as if only branches turned lanes off."""
        if step.takes != Form.LEGAL and step.takes != Form.SHAPED:
            return True
        if self._writes_exec is None:
            self._writes_exec = has_exec_writes(self.function)
        return not self._writes_exec

    def drop_machine_code(self) -> None:
        """Blocks form cycles, so they are emptied: that frees their code with no collection."""
        if self.machine is not None:
            self.machine.spills, self.machine.spill_code = [], {}
            for block in self.machine.blocks:
                block.operations = []
        self.machine, self.ahead = None, -1
        self.analyses.pop(Liveness, None)


Observer = Callable[[str, Job, "Run"], None]  # told of each pass that a job has been through


def compile_module(
    text: str, file: str, options: Options, observer: Observer | None = None
) -> Unit:
    """Nearly all that reference counts do not free lives to the end, so collecting cycles would
    waste a fifth of the time. But the collector is the whole process's: it is paused only if no
    other thread could notice."""
    run = Run(file, options, observer)
    pauses = gc.isenabled() and _is_only_thread()
    if pauses:
        gc.disable()
    try:
        unit = _compile(text, run)
    except Error as error:
        raise run.module.place(error) from None
    finally:
        if pauses:
            gc.enable()
    # One process says what is wrong, so that the error does not depend on the number of cores.
    return unit or compile_module(text, file, options.replace(jobs=1))


def _is_only_thread() -> bool:
    return len(sys._current_frames()) == 1


def _compile(text: str, run: "Run") -> Unit | None:
    """None if one of several processes has failed."""
    run.read(text)
    finished, options = _finish_all(run), run.options
    if finished is None:
        return None
    unit = build_unit(run.module, sorted(finished, key=lambda each: each.number), options)
    unit.has_text = options.needs_text or not run.is_shared
    check_unit(unit, run.module)
    if options.has_budgets:
        check_budgets(unit, run.pressures, run.module, options)
    run.note_time("emit")
    if options.time_passes:
        total = sum(run.times.values())
        for name, seconds in [*run.times.items(), ("total", total)]:
            sys.stderr.write(f"{1000 * seconds:10.2f} ms {seconds / total:7.1%}  {name}\n")
    return unit


def _finish_all(run: "Run") -> list[Finished] | None:
    """In several processes, from the first point at which they can be told their shares."""
    start = 0
    for end in (_SETTLED, _INLINED, _APART):
        run.over_module(_PASSES[start:end])
        start = end
        if end < _APART and not run.unrelated and not run.options.print_after:
            run.unrelated = len(run.jobs()) > 1 and are_unrelated(run.module)
        count = _process_count(run) if run.unrelated or end == _APART else 1
        shares = _shares(run, count)
        if shares:
            run.is_shared = True
            return _finish_in_processes(run, shares, count, _PASSES[end:_APART])
    return run.finish(run.jobs())


def _process_count(run: "Run") -> int:
    options, sizes = run.options, [job.function.value_count for job in run.jobs()]
    is_watched = run.observer or options.print_after or options.time_passes or options.has_budgets
    if is_watched or not _is_only_thread():
        return 1
    return min(options.jobs or available_cores(), min(len(sizes), sum(sizes) // _LEAST_SHARE))


def _shares(run: "Run", count: int) -> list[set[Function]]:
    """What processes take at a time; nothing if this one is to do it all."""
    if count < 2:
        return []
    with IMPORTING:
        from wavesmith.parallel import share_out, share_unrelated

    return share_unrelated(run.module, count) if run.unrelated else share_out(run.module, count)


def _finish_in_processes(
    run: "Run", shares: list[set[Function]], count: int, left: Sequence[Pass]
) -> list[Finished] | None:
    with IMPORTING:
        from wavesmith.parallel import finish_shares

    def finish(share: set[Function]) -> list[Finished]:
        if left:
            run.over_share(share, left)
        finished = run.finish([job for job in run.jobs() if job.function in share])
        for each in [] if run.options.needs_text else finished:
            each.encode(run.options.target)
        return finished

    return finish_shares(shares, count, finish, run.options.target)


def dump(text: str, file: str, options: Options) -> str:
    """The IR as it is after `options.stop_after`, or after `options.run_pass` alone."""
    run = Run(file, options)
    name = options.run_pass or options.stop_after
    if not options.run_pass or name == READ:
        run.read(text)
        try:
            run.over_module(_PASSES[: PIPELINE.positions.get(name, -1) + 1])
        except Error as error:
            raise run.module.place(error) from None
        return run.printed(name, run.jobs())
    try:
        run.resume(text, PIPELINE[name])
        run.over_module([PIPELINE[name]])
    except Error as error:
        raise Error(error.message, file, error.line, error.column) from None
    except Exception as error:  # no check knows all that each pass counts on the others for
        why = f"is not what the passes before '{name}' would make"
        raise Error(f"the input {why}: {error!r}", file) from None
    return run.printed(name, run.jobs())


def read_settled(text: str, file: str, options: Options) -> Module:
    """Linked, and with its questions about the target answered, but otherwise as it was written."""
    run = Run(file, options)
    run.read(text)
    run.over_module(_PASSES[:_SETTLED])
    return run.module


def read_linked(text: str, file: str, options: Options) -> Module:
    """With the other modules that the options name."""
    if not options.modules and not options.libraries:
        return read_module(text, file)
    with IMPORTING:
        from wavesmith.passes.link.program import read_program

    return read_program([Source(file, text), *options.modules], options)


class Run:
    """All the state of one compile."""

    def __init__(self, file: str, options: Options, observer: Observer | None = None) -> None:
        self.given = options.target  # before the module has had its say
        self.options = options
        self.observer = observer
        self.module = Module(file)
        self.pressures: dict[str, list[Pressure]] = {}  # by function, if there are budgets
        self.graph = CallGraph(self.module, options.target)
        self.footprints = Footprints(self.graph)
        self._has_footprints = False
        self.unrelated = False  # whether no function depends on how far another has got
        self.is_shared = False  # among processes
        self.times: dict[str, float] = {}
        self._jobs: dict[Function, Job] = {}
        self._clock = perf_counter()
        self._named = {options.stop_after, options.run_pass, options.print_after} - {""}
        names = [READ, *PIPELINE.positions]
        for name in sorted(self._named.difference(names)):
            raise Error(f"unknown pass '{name}'; the passes are {', '.join(names)}")

    def read(self, text: str) -> None:
        self.module = read_linked(text, self.module.file, self.options)
        self._list_jobs()
        self.note_time(READ)
        self.show(READ, [])

    def resume(self, text: str, step: Pass) -> None:
        """Read what the pass before `step` has printed, and check that it has the right form."""
        with IMPORTING:
            from wavesmith.machine.reader import is_machine_text, read_functions
            from wavesmith.passes.verification import check_form

        if is_machine_text(text) != (step.takes >= Form.SELECTED):
            kind = "LLVM" if is_machine_text(text) else "machine"
            raise Error(f"the pass '{step.name}' takes {kind} IR")
        if step.takes < Form.SELECTED:
            self.read(text)
            self.options = settle_options(self.module, self.options)
            self._list_jobs()
        else:
            for machine in read_functions(
                text, self.module.file, self.given, self.module.locations
            ):
                function = Function(machine.name, VOID)
                self._jobs[function] = Job(function, machine)
                self.options = self.options.replace(target=machine.target)
        claim = f"the pass '{step.name}' takes"
        for job in self.jobs():
            check_form(job.machine or job.function, step.takes, self.options.target, claim)

    def _find_footprints(self, start: Pass) -> None:
        """Where all functions go through one pass at a time: finish a copy of the callees first."""
        self._has_footprints = True
        if all(job.function.is_entry for job in self.jobs()):
            return
        options = self.options.replace(stop_after="", run_pass="", print_after="")
        options = options.replace(modules=(), libraries=())
        twin = Run(self.module.file, options)
        try:
            twin.read(self.printed(READ, []))
            self.footprints = twin.footprints
            for function in [each for each in callees_first(twin.module) if not each.is_entry]:
                job = twin._jobs[function]
                for step in _PASSES[PIPELINE.positions[start.name] :]:
                    twin.advance(step, job)
                assert job.machine is not None
                twin.footprints.record(function, job.machine)
        except Error:
            return  # a later pass will raise it, if the run gets there

    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def _list_jobs(self) -> None:
        """After each pass over the whole module. Its analyses look at nothing until asked."""
        self._jobs = {each: Job(each) for each in self.module.definitions()}
        self.graph = CallGraph(self.module, self.options.target)
        self.footprints = Footprints(self.graph)

    def over_share(self, share: set[Function], steps: Sequence[Pass]) -> None:
        """As if the module defined no other functions."""
        self.module.in_hand = share
        self._list_jobs()
        self.over_module(steps)
        self.module.in_hand = None
        self._list_jobs()

    def finish(self, jobs: list[Job]) -> list[Finished]:
        """From `_APART` on. With each of these functions must be all that it names."""
        numbers = {function: number for number, function in enumerate(self._jobs)}
        return [each for batch in self._batches(jobs) for each in self._finish(batch, numbers)]

    def _batches(self, jobs: list[Job]) -> list[list[Job]]:
        return [[job] for job in jobs] if self.unrelated else [jobs]

    def _finish(self, jobs: list[Job], numbers: dict[Function, int]) -> list[Finished]:
        self._over_functions(_PASSES[_APART:_ONE_BY_ONE], jobs)
        finished: list[Finished] = []
        for function in callees_first(self.module, [job.function for job in jobs]):
            job = self._jobs[function]
            for step in _PASSES[_ONE_BY_ONE:]:
                self.advance(step, job)
                self.show(step.name, [job], bool(finished))
            machine = job.machine
            assert machine is not None
            finished.append(
                Finished(function, machine, numbers[function], self.graph, self.options)
            )
            self.footprints.record(function, machine)
            self.pressures[function.name] = job.results["allocate"]
            if self.observer is None:  # an observer reads the code afterwards
                job.drop_machine_code()
                job.analyses, job.results = {}, {}
            self.note_time("emit")
        return finished

    def over_module(self, steps: Sequence[Pass]) -> None:
        start = 0
        for end, step in enumerate(steps):
            if isinstance(step, ModulePass):
                self._over_functions(steps[start:end], self.jobs())
                self._apply_to_module(step)
                self.show(step.name, self.jobs())
                start = end + 1
        self._over_functions(steps[start:], self.jobs())

    def _over_functions(self, steps: Sequence[Pass], jobs: list[Job]) -> None:
        for batch in self._batches(jobs):
            for step in steps:
                is_late = PIPELINE.positions[step.name] >= _ONE_BY_ONE
                if is_late and step.takes < Form.SELECTED and not self._has_footprints:
                    self._find_footprints(step)
                for job in batch:
                    self.advance(step, job)
                self.show(step.name, batch)

    def _apply_to_module(self, step: Pass) -> None:
        result = step.run(self.module, *[self._provide(kind, None) for kind in step.needs])
        if isinstance(result, Options):
            self.options = result
        for function in result if isinstance(result, Iterator) else []:
            self._conclude(step, self._jobs[function])
            self._clean_up(step, self._jobs[function])
        self._list_jobs()
        for job in self.jobs():
            self._conclude(step, job)

    def advance(self, step: Pass, job: Job) -> None:
        """Take a function through its next pass, unless a retry's first attempt has done so."""
        if step.optional and not (self.options.opt_level and job.may_optimise(step)):
            return
        if step.retry is not None:
            if self._needs_remedy(step, job):
                self._apply(step, job)
        elif PIPELINE.positions[step.name] > job.ahead:
            self._apply(step, job)

    def _needs_remedy(self, remedy: Pass, job: Job) -> bool:
        assert remedy.retry is not None
        last = PIPELINE.positions[remedy.retry.after]
        attempt = _PASSES[PIPELINE.positions[remedy.name] : last + 1]
        for step in attempt:
            if step.retry is None:
                self.advance(step, job)
        job.ahead = max(job.ahead, last)
        is_needed = remedy.retry.when(job.analysis(Liveness))
        if is_needed or self._named:  # which asks for the code as it is on the way
            job.drop_machine_code()
        return is_needed

    def _apply(self, step: Pass, job: Job) -> None:
        for _ in range(step.rounds):
            poll()
            needed = [self._provide(need, job) for need in step.needs]
            try:
                result = step.run(job.machine or job.function, *needed)
            except Error as error:
                line = text_line(error.line) or job.function.line
                kind = MissedBudget if isinstance(error, MissedBudget) else Error
                raise kind(error.message, self.module.file, line, error.column or 1) from None
            if isinstance(result, MachineFunction):
                job.machine = result
            job.results[step.name] = result
            if result is not False and job.analyses:
                job.analyses = {k: job.analyses[k] for k in step.keeps if k in job.analyses}
            self._conclude(step, job)
            if result is False:
                return
            self._clean_up(step, job)

    def _clean_up(self, step: Pass, job: Job) -> None:
        for name in step.then:
            self.advance(PIPELINE[name], job)

    def _provide(self, kind: type, job: Job | None) -> object:
        if kind is Options and job is not None:
            return self.options_of(job)
        if kind is Footprints:
            return self.footprints
        if kind is CallGraph:
            return self.graph
        if kind is Target:
            return self.options.target
        if kind is Module:
            return self.module
        return self.options if job is None else job.analysis(kind)

    def options_of(self, job: Job) -> Options:
        return options_for(job.function, self.module, self.options)

    def _conclude(self, step: Pass, job: Job) -> None:
        self.note_time(step.name)
        if self.options.verify:
            with IMPORTING:
                from wavesmith.passes.verification import verify_pass

            verify_pass(step, job.function, job.machine, self.options.target, job.analyses)
            self.note_time("verify")
        if self.observer is not None:
            self.observer(step.name, job, self)

    def show(self, name: str, jobs: list[Job], is_further: bool = False) -> None:
        if name == self.options.print_after:
            sys.stderr.write("\n" * is_further + self.printed(name, jobs))
            self._clock = perf_counter()

    def printed(self, name: str, jobs: list[Job]) -> str:
        with IMPORTING:
            from wavesmith.ir.printer import print_module
            from wavesmith.machine.printer import print_functions

        if name == READ or PIPELINE[name].gives < Form.SELECTED:
            return print_module(self.module)
        return print_functions(
            [job.machine for job in jobs if job.machine], self.given, self.module.locations
        )

    def note_time(self, name: str) -> None:
        if not self.options.time_passes:
            return
        now = perf_counter()
        self.times[name] = self.times.get(name, 0.0) + now - self._clock
        self._clock = now
