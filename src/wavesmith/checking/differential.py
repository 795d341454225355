"""`wavesmith.check`: running a kernel's IR on the interpreter and its code on the emulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from wavesmith import api
from wavesmith.checking.compare import Tally, compare_buffer
from wavesmith.checking.inputs import RECIPES, Inputs, Maker, Recipe, shapes
from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error, printable
from wavesmith.interrupts import interruptible
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.reader import read_module
from wavesmith.ir.switches import stated_wave_size
from wavesmith.ir.values import Function, Module
from wavesmith.sim.grid import Grid
from wavesmith.sim.interpreter.executor import execute
from wavesmith.sim.interpreter.faults import Undefined, Unsupported
from wavesmith.sim.interpreter.lanes import OPEN, Array
from wavesmith.sim.interpreter.launch import Launch
from wavesmith.sim.launch import Fault, run

_QUICK_STEPS = 1000
_QUICK_ITEMS = 80  # a whole wave and a part of one
_QUICK_RECIPES = [replace(each, repeats=1, items=_QUICK_ITEMS) for each in RECIPES]
_LARGE_KERNEL = 400  # operations; a smaller one gets only its share of a recipe's steps


class Verdict(Enum):
    AGREES = "agrees"
    DIFFERS = "differs"
    UNDEFINED = "undefined"  # the kernel's own fault, for every launch that was tried
    UNSUPPORTED = "unsupported"
    NOTHING_COMPARED = "nothing compared"


@dataclass(frozen=True)
class KernelCheck:
    kernel: str
    verdict: Verdict
    message: str = ""
    launches: int = 0
    tally: Tally = Tally()  # noqa: RUF009 (it is frozen)
    inputs: Inputs | None = None  # of the launch that differs

    def __str__(self) -> str:
        tally = self.tally
        summary = (
            f"{self.launches} launch{'es' * (self.launches != 1)}: {tally.exact} bytes exact, "
            f"{tally.approximate} within tolerance, {tally.open} left open by the IR"
        )
        text = f"{printable(self.kernel)}: {self.verdict.value}: {self.message or summary}"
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
    ir: str,
    mcpu: str | None = None,
    *,
    code: CodeObject | None = None,
    kernel: str | None = None,
    inputs: Inputs | None = None,
    seed: int = 0,
    rounds: int = 1,
    quick: bool = False,
    file: str = "<string>",
    **options: Any,
) -> CheckReport:
    """Check each kernel of the IR, or one of them, against `code` or against our own code for it.

    `options` are those of `wavesmith.compile`. Without `inputs`, each of the `rounds` makes up a
    dozen launches at most. `quick` makes them smaller, and stops after two, or one long one.
    """
    if not isinstance(ir, str):
        raise Error("the IR must be a str")
    if not isinstance(code, CodeObject | None) or not isinstance(inputs, Inputs | None):
        raise Error("code must be a wavesmith.CodeObject, and inputs a wavesmith.Inputs")
    if seed < 0 or rounds < 1:
        raise Error("the seed cannot be negative, and there must be at least one round")
    module = read_module(ir, file)
    kernels = _chosen_kernels(module, kernel, inputs is not None)
    if code is None:
        if mcpu is None:
            raise Error("check needs a processor to compile for, or a code object")
        code = api.compile(ir, mcpu=mcpu, file=file, **options)
    checker = Checker(module, code, options.get("fp_contract", "on"))
    if inputs is not None:
        return CheckReport({kernels[0].name: checker.check_launch(kernels[0], inputs)})
    recipes = _QUICK_RECIPES if quick else RECIPES * rounds
    checks = {each.name: checker.check_kernel(each, recipes, seed, quick) for each in kernels}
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


def _shows_addresses(module: Module) -> bool:
    numbers = (types.INTEGER, types.FLOATING)
    return any(
        (op.is_memory_write(value.op) and value.args[-1].type.scalar.kind not in numbers)
        or any(each.op == op.PTRTOINT for each in (value, *value.args))
        for function in module.definitions()
        for block in function.blocks
        for value in block.body
    )


def _with_copies(argument: Any, copies: dict[int, Array]) -> Any:
    if isinstance(argument, tuple):
        return tuple(_with_copies(field, copies) for field in argument)
    return copies[id(argument)] if isinstance(argument, np.ndarray) else argument


class Checker:
    def __init__(self, module: Module, code: CodeObject, fp_contract: str = "on") -> None:
        self.module = module
        self.code = code
        self.fp_contract = fp_contract
        self.shows_addresses = _shows_addresses(module)
        self.steps = 0  # of all the launches that the interpreter has finished

    def check_kernel(
        self, kernel: Function, recipes: Sequence[Recipe], seed: int, quick: bool = False
    ) -> KernelCheck:
        start = self.steps
        checks: list[KernelCheck] = []
        try:
            for number, recipe in enumerate(recipes):
                checks += self._follow_recipe(kernel, recipe, [seed, number])
                if checks[-1].verdict is Verdict.DIFFERS:
                    return checks[-1]
                enough = 1 if self.steps - start > _QUICK_STEPS else 2
                if quick and sum(each.verdict is Verdict.AGREES for each in checks) >= enough:
                    break
        except Unsupported as error:
            return KernelCheck(kernel.name, Verdict.UNSUPPORTED, str(error))
        agreeing = [each.tally for each in checks if each.verdict is Verdict.AGREES]
        if not agreeing:
            return checks[0]
        return KernelCheck(kernel.name, Verdict.AGREES, "", len(agreeing), sum(agreeing, Tally()))

    def _fitted(self, recipe: Recipe, kernel: Function) -> Recipe:
        """A few operations that run for long are most likely in a loop that never ends."""
        functions = [f for f in self.module.functions.values() if f is kernel or not f.is_kernel]
        size = sum(len(block.body) for function in functions for block in function.blocks)
        limit = max(recipe.step_limit * min(size, _LARGE_KERNEL) // _LARGE_KERNEL, _QUICK_STEPS)
        return replace(recipe, step_limit=limit)

    def _follow_recipe(
        self, kernel: Function, recipe: Recipe, seed: list[int]
    ) -> list[KernelCheck]:
        checks: list[KernelCheck] = []
        maker = Maker(self.module, kernel, self._fitted(recipe, kernel), seed)
        for shape in shapes(kernel, recipe.items):
            start = self.steps
            checks.append(self.check_launch(kernel, maker.inputs(shape)))
            if checks[-1].verdict not in (Verdict.UNDEFINED, Verdict.NOTHING_COMPARED):
                break
        for _ in range(recipe.repeats - 1):
            if checks[-1].verdict is Verdict.AGREES and self.steps - start < _QUICK_STEPS:
                checks.append(self.check_launch(kernel, maker.inputs(shape)))
        return checks

    def check_launch(self, kernel: Function, inputs: Inputs) -> KernelCheck:
        if kernel.name not in self.code.kernels:
            raise Error(f"the code object has no kernel '{kernel.name}'")
        try:
            launch = self.interpret(kernel, inputs)
        except (Undefined, Unsupported) as error:
            verdict = Verdict.UNDEFINED if isinstance(error, Undefined) else Verdict.UNSUPPORTED
            return KernelCheck(kernel.name, verdict, str(error))
        copies = {id(buffer.array): buffer.array.copy() for buffer in launch.buffers}
        arguments = [_with_copies(argument, copies) for argument in inputs.arguments]
        sizes = inputs.global_size, inputs.local_size, inputs.global_offset
        differs = KernelCheck(kernel.name, Verdict.DIFFERS, "", 1, inputs=inputs)
        try:
            # No operation takes a wave 200 instructions, on average.
            limit = 100_000 + 200 * launch.steps * launch.grid.group_items // launch.wave_size
            run(
                self.code,
                kernel.name,
                arguments,
                *sizes,
                dynamic_lds=inputs.dynamic_lds,
                step_limit=limit,
            )
        except Fault as fault:
            if "does not support" in fault.message:
                return KernelCheck(kernel.name, Verdict.UNSUPPORTED, str(fault))
            if launch.has_open_address:
                why = f"it loads from an address that the IR leaves open: {fault}"
                return KernelCheck(kernel.name, Verdict.UNDEFINED, why)
            return replace(differs, message=f"the IR is defined, but the code faults: {fault}")
        tally = Tally()
        for buffer in launch.buffers:
            counted, difference = compare_buffer(launch, buffer, copies[id(buffer.array)])
            if difference:
                return replace(differs, message=difference)
            tally += counted
        if tally.exact or tally.approximate:
            return KernelCheck(kernel.name, Verdict.AGREES, "", 1, tally)
        why = "the IR leaves open all that it writes" if tally.open else "it writes to no buffer"
        return KernelCheck(kernel.name, Verdict.NOTHING_COMPARED, why, 1, tally)

    def interpret(self, kernel: Function, inputs: Inputs) -> Launch:
        """Bytes that change when objects are placed elsewhere depend on addresses, so are open."""
        launch = self._interpret_once(kernel, inputs, 0)
        if self.shows_addresses:
            moved = self._interpret_once(kernel, inputs, 1)
            for buffer, twin in zip(launch.buffers, moved.buffers, strict=True):
                span = buffer.region.span
                changed = launch.memory.data[span] != moved.memory.data[twin.region.span]
                # Other bytes of the same address may be equal by chance.
                near = np.convolve(changed, np.ones(15))[7:-7] > 0 if len(changed) else changed
                launch.memory.doubt[span][near & (launch.memory.source[span] != 0)] = OPEN
        return launch

    def _interpret_once(self, kernel: Function, inputs: Inputs, layout: int) -> Launch:
        launch = Launch(
            self.module,
            kernel,
            inputs.arguments,
            Grid(inputs.global_size, inputs.local_size, inputs.global_offset),
            stated_wave_size(kernel) or self.code.kernels[kernel.name].target.wave_size,
            dynamic_lds=inputs.dynamic_lds,
            fp_contract=self.fp_contract,
            step_limit=inputs.step_limit,
            layout=layout,
            version=self.code.version,
        )
        execute(launch)
        self.steps += launch.steps
        return launch
