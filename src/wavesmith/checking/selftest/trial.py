"""Tries one case: on the interpreter, the emulator and the device, with our code and LLVM's."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np

from wavesmith import api
from wavesmith.checking.differential import Checker, KernelCheck, Verdict
from wavesmith.checking.inputs import Inputs
from wavesmith.checking.reduce import reduce
from wavesmith.checking.selftest.cases import Case
from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.hip.gpu import Gpu
from wavesmith.ir.reader import read_module
from wavesmith.sim.grid import Grid
from wavesmith.sim.launch import run
from wavesmith.sim.semantics.table import Array
from wavesmith.target.processors import Target

_TIMES = 3
_REDUCING_STEP_LIMIT = 30_000  # an edit may make a loop endless


@dataclass
class Outcome:
    case: Case
    difference: str = ""  # which fails the test
    remark: str = ""  # which does not
    was_compared: bool = True
    is_interpreted: bool = True
    reduced: str = ""  # IR that still shows the difference
    milliseconds: tuple[float, float] | None = None  # of our code and of LLVM's


class Trials:
    """Without a `gpu`, the emulator is compared with the interpreter. `peer` is LLVM."""

    def __init__(
        self,
        target: Target,
        gpu: Gpu | None,
        peer: Callable[[str], CodeObject] | None,
        reducing_seconds: float,
    ) -> None:
        self.target = target
        self.gpu = gpu
        self.peer = peer
        self.reducing_seconds = reducing_seconds

    def compile(self, ir: str) -> CodeObject:
        version = self.gpu.code_object_version if self.gpu else 0
        return api.compile(ir, self.target.id, code_object_version=version, file="original.ll")

    def _against_ir(
        self, ir: str, code: CodeObject, inputs: Inputs, gpu: Gpu | None
    ) -> KernelCheck:
        module = read_module(ir, "original.ll")
        kernel = module.functions[next(iter(code.kernels))]
        return Checker(module, code, device=gpu).check_launch(kernel, inputs)

    def attempt(self, case: Case) -> Outcome:
        outcome = Outcome(case)
        try:
            code = self.compile(case.ir)
            self._compare(outcome, code)
        except Error as error:
            outcome.difference = str(error)
            return outcome
        if self.gpu and self.peer and outcome.is_interpreted:
            try:
                self._consult_peer(outcome, code, self.peer(case.ir), self.gpu)
            except Error as error:
                outcome.remark += f"{'; ' * bool(outcome.remark)}LLVM's code is not timed: {error}"
        return outcome

    def _compare(self, outcome: Outcome, code: CodeObject) -> None:
        case, gpu = outcome.case, self.gpu
        emulated = self._against_ir(case.ir, code, case.inputs, None)
        outcome.is_interpreted = emulated.verdict is not Verdict.UNSUPPORTED
        if emulated.verdict is Verdict.DIFFERS:  # such code may do anything, so it stays off a GPU
            outcome.difference = f"on the emulator, {emulated.message}"
            outcome.reduced = self._reduced(case, emulated.kernel, None)
        elif gpu and emulated.verdict is Verdict.AGREES:
            real = self._against_ir(case.ir, code, case.inputs, gpu)
            if real.verdict is Verdict.DIFFERS:
                outcome.difference = (
                    f"on the device, {real.message}; the emulator agrees with the IR"
                )
                outcome.reduced = self._reduced(case, real.kernel, gpu)
            elif mismatch := self._against_emulator(code, case.inputs, gpu):
                outcome.remark = f"within what the IR allows, {mismatch}"
        elif gpu and not outcome.is_interpreted:
            outcome.difference = self._against_emulator(code, case.inputs, gpu)
        elif emulated.verdict is not Verdict.AGREES:
            outcome.remark, outcome.was_compared = emulated.message, False

    def _against_emulator(self, code: CodeObject, inputs: Inputs, gpu: Gpu) -> str:
        """The first element that is not the very same."""
        emulated, real = deepcopy(inputs.arguments), deepcopy(inputs.arguments)
        name, sizes = next(iter(code.kernels)), (inputs.global_size, inputs.local_size)
        run(code, name, emulated, *sizes, dynamic_lds=inputs.dynamic_lds, timed=False)
        gpu.run(code, name, real, Grid(*sizes, None), inputs.dynamic_lds)
        for number, pair in enumerate(zip(real, emulated, strict=True)):
            if isinstance(pair[0], np.ndarray):
                found, wanted = map(_bits, pair)
                if len(wrong := np.flatnonzero(found != wanted)):
                    return (
                        f"element {wrong[0]} of argument {number} is {found[wrong[0]]:#x} on the "
                        f"device, and {wanted[wrong[0]]:#x} on the emulator; {len(wrong)} differ"
                    )
        return ""

    def _reduced(self, case: Case, kernel: str, gpu: Gpu | None) -> str:
        inputs = replace(case.inputs, step_limit=_REDUCING_STEP_LIMIT)

        def differs(candidate: str) -> bool:
            try:
                checked = self._against_ir(candidate, self.compile(candidate), inputs, gpu)
            except Error:
                return False
            return checked.verdict is Verdict.DIFFERS

        return reduce(case.ir, kernel, differs, monotonic() + self.reducing_seconds)

    def _consult_peer(
        self, outcome: Outcome, ours: CodeObject, theirs: CodeObject, gpu: Gpu
    ) -> None:
        """Its code too is kept off the GPU unless it runs on the emulator."""
        case = outcome.case
        emulated = self._against_ir(case.ir, theirs, case.inputs, None)
        if emulated.verdict is not Verdict.AGREES:
            raise Error(f"on the emulator: {emulated.verdict.value}: {emulated.message}")
        real = self._against_ir(case.ir, theirs, case.inputs, gpu)
        if outcome.difference:
            outcome.remark = f"LLVM's code, on the device, {real.verdict.value}. {real.message}"
        elif real.verdict is not Verdict.AGREES:
            raise Error(f"on the device, {real.message}")
        else:
            inputs = case.timed or case.inputs
            grid, lds = Grid(inputs.global_size, inputs.local_size, None), inputs.dynamic_lds
            first, second = [
                gpu.run(code, real.kernel, deepcopy(inputs.arguments), grid, lds, _TIMES)
                for code in (ours, theirs)
            ]
            outcome.milliseconds = first, second


def _bits(array: Array) -> Array:
    return array.reshape(-1).view(f"u{array.itemsize}")
