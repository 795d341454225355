"""`wavesmith.check`: running a kernel's IR on the interpreter and its code on the emulator."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain
from numbers import Real
from time import monotonic
from typing import Any

import numpy as np

from wavesmith import api
from wavesmith.checking.compare import Tally, compare_buffers, source_of
from wavesmith.checking.inputs import RECIPES, Inputs, Maker, Recipe, shapes
from wavesmith.codeobject.code import CodeObject
from wavesmith.driver import read_settled
from wavesmith.errors import Error, printable
from wavesmith.hip.gpu import CannotLaunch, Gpu
from wavesmith.interrupts import interruptible
from wavesmith.ir.reader import read_module
from wavesmith.ir.switches import stated_wave_size
from wavesmith.ir.values import Function, Module
from wavesmith.sim.grid import Grid, Pointer
from wavesmith.sim.images import Images
from wavesmith.sim.interpreter.executor import execute
from wavesmith.sim.interpreter.faults import OrderShows, TimedOut, TooLong, Undefined, Unsupported
from wavesmith.sim.interpreter.lanes import OPEN, Array
from wavesmith.sim.interpreter.launch import Launch, identity
from wavesmith.sim.launch import Fault, Finding, run

_QUICK_STEPS = 1000
_QUICK_ITEMS = 80  # a whole wave and a part of one
_QUICK_RECIPES = [replace(each, repeats=1, items=_QUICK_ITEMS) for each in RECIPES]
_LARGE_KERNEL = 400  # operations; a smaller one gets only its share of a recipe's steps
_EMULATOR_SHARE = 0.2  # of the time
_CUT_SHORT: dict[type, str] = {
    TimedOut: "the time ran out",
    TooLong: "the steps ran out",
    OrderShows: "with more, the order of atomic operations shows",
}


class Verdict(Enum):
    AGREES = "agrees"
    DIFFERS = "differs"
    UNDEFINED = "undefined"  # the kernel's own fault, for every launch that was tried
    UNSUPPORTED = "unsupported"
    NOTHING_COMPARED = "nothing compared"
    TIMED_OUT = "timed out"


@dataclass(frozen=True)
class KernelCheck:
    kernel: str
    verdict: Verdict
    message: str = ""
    launches: int = 0
    tally: Tally = Tally()  # noqa: RUF009 (it is frozen)
    inputs: Inputs | None = None  # of the launch that differs
    groups: int = 0  # the work-groups of those launches
    groups_compared: int = 0
    cut_short: str = ""  # why those are not all

    def __str__(self) -> str:
        tally = self.tally
        summary = (
            f"{self.launches} launch{'es' * (self.launches != 1)}: {tally.exact} bytes exact, "
            f"{tally.approximate} within tolerance, {tally.open} left open by the IR"
        )
        text = f"{printable(self.kernel)}: {self.verdict.value}: {self.message or summary}"
        if self.cut_short:
            text += f"; compared {self.groups_compared} of {self.groups} work-groups"
            text += f" ({self.cut_short})"
        if tally.poison:
            lines = ", ".join(map(str, sorted(tally.poison_lines)))
            where = f"line{'s' * (len(tally.poison_lines) > 1)} {lines}"
            text += f"; warning: {tally.poison} of the bytes are poison, stored on {where}"
        return text


@dataclass(frozen=True)
class CheckReport:
    """True only if every kernel was compared, and agrees."""

    kernels: dict[str, KernelCheck]

    @property
    def passed(self) -> bool:
        return all(check.verdict is Verdict.AGREES for check in self.kernels.values())

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(str(check) for check in self.kernels.values())


@interruptible
def check(
    ir: str | bytes,
    mcpu: str | None = None,
    *,
    code: CodeObject | None = None,
    kernel: str | None = None,
    inputs: Inputs | None = None,
    seed: int = 0,
    rounds: int = 1,
    quick: bool = False,
    time_limit: float | None = None,
    on_verdict: Callable[[KernelCheck], object] | None = None,
    device: Gpu | None = None,
    file: str = "<string>",
    **options: Any,
) -> CheckReport:
    """Check each kernel of the IR, or one of them, against `code` or against our own code for it.

    `options` are those of `wavesmith.compile`. Without `inputs`, each of the `rounds` makes up a
    dozen launches at most. `quick` makes them smaller, and stops after two, or one long one.
    `time_limit` is in seconds, for each kernel. `on_verdict` gets each verdict as it is reached.
    With a `device`, the code runs there in place of the emulator.
    """
    ir = api.ir_text(ir, file)
    if not isinstance(code, CodeObject | None) or not isinstance(inputs, Inputs | None):
        raise Error("code must be a wavesmith.CodeObject, and inputs a wavesmith.Inputs")
    if seed < 0 or rounds < 1:
        raise Error("the seed cannot be negative, and there must be at least one round")
    _require_time_limit(time_limit)
    module = read_module(ir, file)
    kernels = _chosen_kernels(module, kernel, inputs is not None)
    if code is None:
        if mcpu is None:
            raise Error("check needs a processor to compile for, or a code object")
        if inputs is not None:
            options.setdefault("dynamic_lds", inputs.dynamic_lds)
        code = api.compile(ir, mcpu=mcpu, file=file, **options)
    if "llvm.global_ctors" in module.globals and module.globals["llvm.global_ctors"].type.size:
        raise Error("check cannot run a module that has constructors", module.file)
    needs_lowering = module.has_varargs and "printf" not in module.functions
    if options.get("libraries") or needs_lowering or any(k.name.isdecimal() for k in kernels):
        settings = {name: options[name] for name in ("mattr", "libraries") if name in options}
        linked = api.checked_options(code.target.id, code_object_version=code.version, **settings)
        module = read_settled(ir, file, linked)
        named = {each.line: each for each in module.definitions() if each.is_kernel}
        kernels = [module.functions.get(each.name) or named[each.line] for each in kernels]
    checker = Checker(module, code, options.get("fp_contract", "on"), time_limit, device=device)
    recipes = _QUICK_RECIPES if quick else RECIPES * rounds
    checks: dict[str, KernelCheck] = {}
    for each in kernels:
        if inputs is None:
            checks[each.name] = checker.check_kernel(each, recipes, seed, quick)
        else:
            checks[each.name] = checker.check_launch(each, inputs)
        if on_verdict:
            on_verdict(checks[each.name])
    return CheckReport(checks)


def _chosen_kernels(module: Module, name: str | None, just_one: bool) -> list[Function]:
    kernels = [f for f in module.definitions() if f.is_kernel and not f.legal]
    names = ", ".join(function.name for function in kernels)
    if not kernels:
        raise Error("there is no kernel to check", module.file)
    chosen = [function for function in kernels if name in (None, function.name)]
    if not chosen:
        raise Error(f"there is no kernel '{name}'; there are: {names}", module.file)
    if just_one and len(chosen) > 1:
        raise Error(f"say which kernel the launch is for: {names}", module.file)
    return chosen


def _with_copies(argument: Any, copies: dict[tuple[int, int], Array]) -> Any:
    if isinstance(argument, tuple):
        return tuple(_with_copies(field, copies) for field in argument)
    if isinstance(argument, Pointer):
        return replace(argument, array=copies[identity(argument.array)])
    return copies[identity(argument)] if isinstance(argument, np.ndarray) else argument


def _groups_in_time(launch: Launch, deadline: float) -> Iterator[int]:
    """The first, which may take all the time; the last, where masks matter most; then the rest."""
    last = launch.grid.groups - 1
    share = (deadline - monotonic()) * _EMULATOR_SHARE
    launch.deadline = deadline
    yield 0
    launch.deadline = deadline - share
    yield from chain([last] if last else [], range(1, last))


def _require_time_limit(seconds: float | None) -> None:
    if seconds is not None and not (isinstance(seconds, Real) and seconds > 0):
        raise Error(f"the time limit must be a positive number of seconds, not {seconds!r}")


class Checker:
    """`time_limit` is in seconds, for each call of `check_kernel` or `check_launch`.

    The emulator keeps waves in step, which hides an access on the wrong side of a barrier. With
    `find_races`, a race in the code is a difference too, since the IR has none.
    """

    def __init__(
        self,
        module: Module,
        code: CodeObject,
        fp_contract: str = "on",
        time_limit: float | None = None,
        find_races: bool = False,
        device: Gpu | None = None,
    ) -> None:
        _require_time_limit(time_limit)
        self.module = module
        self.code = code
        self.fp_contract = fp_contract
        self.time_limit = time_limit or math.inf
        self.find_races = find_races
        self.device = device
        self.steps = 0  # of all the launches that the interpreter has finished

    def check_kernel(
        self, kernel: Function, recipes: Sequence[Recipe], seed: int, quick: bool = False
    ) -> KernelCheck:
        start, deadline = self.steps, monotonic() + self.time_limit
        checks: list[KernelCheck] = []
        try:
            for number, recipe in enumerate(recipes):
                checks += self._follow_recipe(kernel, recipe, [seed, number], deadline)
                if checks[-1].verdict is Verdict.DIFFERS:
                    return checks[-1]
                enough = 1 if self.steps - start > _QUICK_STEPS else 2
                if quick and sum(each.verdict is Verdict.AGREES for each in checks) >= enough:
                    break
                if checks[-1].verdict is Verdict.TIMED_OUT:
                    break
        except Unsupported as error:
            return self._no_verdict(kernel, Verdict.UNSUPPORTED, error)
        agreeing = [each for each in checks if each.verdict is Verdict.AGREES]
        if not agreeing:
            return checks[-1 if checks[-1].verdict is Verdict.TIMED_OUT else 0]
        return replace(
            agreeing[0],
            launches=len(agreeing),
            tally=sum([each.tally for each in agreeing], Tally()),
            groups=sum(each.groups for each in agreeing),
            groups_compared=sum(each.groups_compared for each in agreeing),
            cut_short=next((each.cut_short for each in agreeing if each.cut_short), ""),
        )

    def _fitted(self, recipe: Recipe, kernel: Function) -> Recipe:
        """A few operations that run for long are most likely in a loop that never ends."""
        functions = [f for f in self.module.functions.values() if f is kernel or not f.is_kernel]
        size = sum(len(block.body) for function in functions for block in function.blocks)
        limit = max(recipe.step_limit * min(size, _LARGE_KERNEL) // _LARGE_KERNEL, _QUICK_STEPS)
        return replace(recipe, step_limit=limit)

    def _follow_recipe(
        self, kernel: Function, recipe: Recipe, seed: list[int], deadline: float
    ) -> list[KernelCheck]:
        checks: list[KernelCheck] = []
        maker = Maker(self.module, kernel, self._fitted(recipe, kernel), seed)
        for shape in shapes(kernel, recipe.items):
            start = self.steps
            checks.append(self._check(kernel, maker.inputs(shape), deadline))
            if checks[-1].verdict not in (Verdict.UNDEFINED, Verdict.NOTHING_COMPARED):
                break
        for _ in range(recipe.repeats - 1):
            if checks[-1].verdict is Verdict.AGREES and self.steps - start < _QUICK_STEPS:
                checks.append(self._check(kernel, maker.inputs(shape), deadline))
        return checks

    def check_launch(self, kernel: Function, inputs: Inputs) -> KernelCheck:
        """The arrays in `inputs` stay as they are."""
        return self._check(kernel, inputs, monotonic() + self.time_limit)

    def _no_verdict(self, kernel: Function, verdict: Verdict, error: Error) -> KernelCheck:
        return KernelCheck(kernel.name, verdict, str(error) + source_of(self.module, error.line))

    def _check(self, kernel: Function, inputs: Inputs, deadline: float) -> KernelCheck:
        if kernel.name not in self.code.kernels:
            raise Error(f"the code object has no kernel '{kernel.name}'")
        images = Images(self.code.kernels[kernel.name].target)
        arguments = images.resolved(inputs.arguments)
        plain = replace(inputs, arguments=arguments, reachable=[*inputs.reachable, *images.storage])
        try:
            launch = self._launch(kernel, plain)
            cut_short = self._interpret(launch, deadline)
            found = self._compare(launch, plain)
        except TimedOut:
            why = f"no work-group was interpreted within {self.time_limit:g} s"
            return KernelCheck(kernel.name, Verdict.TIMED_OUT, why)
        except Undefined as error:
            return self._no_verdict(kernel, Verdict.UNDEFINED, error)
        except Unsupported as error:
            return self._no_verdict(kernel, Verdict.UNSUPPORTED, error)
        done, groups = len(launch.finished), launch.grid.groups
        found = replace(found, inputs=found.inputs and inputs)
        return replace(found, groups=groups, groups_compared=done, cut_short=cut_short)

    def _interpret(self, launch: Launch, deadline: float) -> str:
        """Says why it left some work-groups out, if it did.

        Hardware may run any of the groups before the others, so those alone can be compared.
        """
        try:
            execute(launch, _groups_in_time(launch, deadline) if deadline < math.inf else None)
        except (TooLong, OrderShows) as error:
            if not launch.finished:
                raise (launch.undecided or error) from None
            return _CUT_SHORT[type(error)]
        finally:
            self.steps += launch.steps if launch.finished else 0
        return "in the others, an inexact float decides what is done" if launch.undecided else ""

    def _run(
        self, launch: Launch, inputs: Inputs, copies: dict[tuple[int, int], Array]
    ) -> tuple[Finding, ...]:
        """On those copies of the buffers."""
        name, is_whole = launch.kernel.name, len(launch.finished) == launch.grid.groups
        arguments = [_with_copies(argument, copies) for argument in inputs.arguments]
        if self.device:
            if not is_whole or launch.has_open_address or inputs.reachable:
                raise CannotLaunch("a GPU gets only launches that were interpreted whole and safe")
            self.device.run(self.code, name, arguments, launch.grid, inputs.dynamic_lds)
            return ()
        # No operation takes a wave 200 instructions, on average.
        limit = 100_000 + 200 * launch.steps * launch.grid.group_items // launch.wave_size
        return run(
            self.code,
            name,
            arguments,
            inputs.global_size,
            inputs.local_size,
            inputs.global_offset,
            dynamic_lds=inputs.dynamic_lds,
            reachable=[_with_copies(pointer, copies) for pointer in inputs.reachable],
            step_limit=limit,
            find_races=self.find_races,
            timed=False,
            groups=None if is_whole else launch.finished,
        ).findings

    def _compare(self, launch: Launch, inputs: Inputs) -> KernelCheck:
        name = launch.kernel.name
        copies = {identity(buffer.array): buffer.array.copy() for buffer in launch.buffers}
        differs = KernelCheck(name, Verdict.DIFFERS, "", 1, inputs=inputs)
        try:
            findings = self._run(launch, inputs, copies)
        except CannotLaunch as error:
            return KernelCheck(name, Verdict.UNSUPPORTED, str(error))
        except Fault as fault:
            if "does not support" in fault.message:
                return KernelCheck(name, Verdict.UNSUPPORTED, str(fault))
            if launch.has_open_address:
                why = f"it loads from an address that the IR leaves open: {fault}"
                return KernelCheck(name, Verdict.UNDEFINED, why)
            return replace(differs, message=f"the IR is defined, but the code faults: {fault}")
        if self.find_races and findings:
            return replace(differs, message=f"the code races: {findings[0].message}")
        tally, difference = compare_buffers(launch, copies.values())
        if difference:
            self._open_addresses(launch, inputs)
            tally, difference = compare_buffers(launch, copies.values())
        if difference:
            return replace(differs, message=difference)
        if tally.exact or tally.approximate:
            return KernelCheck(name, Verdict.AGREES, "", 1, tally)
        why = "the IR leaves open all that it writes" if tally.open else "it writes to no buffer"
        return KernelCheck(name, Verdict.NOTHING_COMPARED, why, 1, tally)

    def _open_addresses(self, launch: Launch, inputs: Inputs) -> None:
        """Bytes that change when objects are placed elsewhere depend on addresses, so are open."""
        moved = self._launch(launch.kernel, inputs, 1)
        execute(moved, launch.finished)
        for buffer, twin in zip(launch.buffers, moved.buffers, strict=True):
            span = buffer.region.span
            changed = launch.memory.data[span] != moved.memory.data[twin.region.span]
            if changed.any():
                # Other bytes of the same address may be equal by chance.
                near = np.convolve(changed, np.ones(15))[7:-7] > 0
                launch.memory.doubt[span][near & (launch.memory.source[span] != 0)] = OPEN

    def _launch(self, kernel: Function, inputs: Inputs, layout: int = 0) -> Launch:
        return Launch(
            self.module,
            kernel,
            inputs.arguments,
            Grid(inputs.global_size, inputs.local_size, inputs.global_offset),
            stated_wave_size(kernel) or self.code.kernels[kernel.name].target.wave_size,
            dynamic_lds=inputs.dynamic_lds,
            reachable=inputs.reachable,
            fp_contract=self.fp_contract,
            step_limit=inputs.step_limit,
            layout=layout,
            version=self.code.version,
            target=self.code.kernels[kernel.name].target,
        )
