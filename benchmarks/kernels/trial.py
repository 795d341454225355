"""What a program is given: random inputs, the processor, and the means to state its answers."""

from collections.abc import Callable
from typing import Any

from benchmarks.launches.launch import Array, Inputs, Launch
from wavesmith.errors import Error
from wavesmith.target.processors import get_target


class NotApplicable(Exception):
    """The front end has no such feature, in this version or for this processor."""


class Trial(Inputs):
    def __init__(self, mcpu: str) -> None:
        super().__init__(get_target(mcpu).wave_size)
        self.mcpu = mcpu
        self.modules: list[str] = []  # the IR of each kernel that ran

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **keywords: Any) -> Any:
        """For Triton's kernels. tinygrad launches its own."""
        from wavesmith.integrations.triton import compile_for, launch

        self.modules.append(compile_for(kernel, *arguments, mcpu=self.mcpu, **keywords).asm["llir"])
        return launch(kernel, grid, *arguments, mcpu=self.mcpu, **keywords)

    def expect(self, result: Array, answer: Array, tolerance: float = 0) -> None:
        if result.size != answer.size:
            raise Error(f"the result has shape {result.shape}, not {answer.shape}")
        if problem := Launch([], (), (), [(result, answer)], tolerance).mismatch():
            raise Error(problem)


Program = Callable[[Trial], None]
