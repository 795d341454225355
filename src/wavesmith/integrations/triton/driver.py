"""The emulator as a Triton device, so that Triton's own JIT, heuristics and autotuner drive it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
from triton.backends.amd.compiler import HIPBackend
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel
from triton.runtime import driver
from triton.runtime.jit import KernelInterface

from wavesmith.codeobject.code import CodeObject, load
from wavesmith.errors import Error
from wavesmith.integrations.triton.arguments import for_emulator, for_triton
from wavesmith.sim.launch import STEP_LIMIT, Report, run
from wavesmith.target.description import describe

_MOST_ITEMS = 1024
_load = lru_cache(maxsize=32)(load)


def launch(
    kernel: Any,
    grid: Sequence[int] | Callable[[dict[str, Any]], Sequence[int]],
    /,
    *arguments: Any,
    mcpu: str = "",
    find_races: bool = False,
    step_limit: int = STEP_LIMIT,
    **keywords: Any,
) -> Report:
    """As `kernel[grid](*arguments, **keywords)`, on the emulator, with NumPy arrays for tensors.

    `kernel` is a `@triton.jit` function, to be compiled for `mcpu`, or an already compiled one.
    """
    if isinstance(kernel, CompiledKernel):
        target = kernel.metadata.target
        if target.backend != "hip" or mcpu not in ("", target.arch):
            raise Error(f"this kernel was compiled for {target.backend} {target.arch}")
        if keywords:
            raise Error("a compiled kernel takes its arguments by position, and no options")
        device = _Device(target.arch, find_races=find_races, step_limit=step_limit)
        device.execute(kernel.src, kernel.metadata, _load(kernel.kernel), grid, arguments)
    else:
        device = _Device(mcpu, find_races=find_races, step_limit=step_limit)
        _call(kernel, "run", device, arguments, {**keywords, "grid": grid, "warmup": False})
    print(device.report.output, end="")
    return device.report


def compile_for(kernel: Any, /, *arguments: Any, mcpu: str, **keywords: Any) -> Any:
    """The `CompiledKernel` that `launch` would run for these arguments. Nothing runs.

    For an autotuned kernel, a list with one for each configuration.
    """
    return _call(kernel, "warmup", _Device(mcpu), arguments, {**keywords, "grid": (1,)})


def _call(
    kernel: Any, method: str, device: "_Device", arguments: Any, keywords: dict[str, Any]
) -> Any:
    if not isinstance(kernel, KernelInterface):
        raise Error(f"expected a @triton.jit function, not {type(kernel).__name__}")
    named = {name: for_triton(value) for name, value in keywords.items()}
    with _active(device):
        return getattr(kernel, method)(*for_triton(arguments), **named)


@contextmanager
def _active(device: "_Device") -> Iterator[None]:
    earlier = driver._active  # `driver.active` would look for a GPU
    driver.set_active(device)
    try:
        # Triton 3.7 imports PyTorch to answer this, whatever the argument.
        with patch.object(HIPBackend, "is_within_2gb", lambda array: array.ptr_range() < 1 << 31):
            yield
    finally:
        driver.set_active(earlier)


class _Device:
    """What Triton asks of a driver and of its `utils`."""

    report: Report  # of the last launch

    def __init__(self, mcpu: str, **run_options: Any) -> None:
        if not mcpu:
            raise Error('name the processor to compile for, as in mcpu="gfx942"')
        self.target = describe(mcpu)
        self.run_options = run_options
        self.utils = self

    def get_current_device(self) -> str:
        """Triton keeps its compiled kernels by device."""
        return f"emulated {self.target.name}"

    def get_current_stream(self, device: str) -> None:
        return None

    def get_current_target(self) -> Any:
        return GPUTarget("hip", self.target.name, self.target.limits["wave_size"])

    def get_device_properties(self, device: str) -> dict[str, int]:
        return {"max_shared_mem": self.target.limits["lds_bytes"]}

    def get_benchmarker(self) -> Callable[..., list[int]]:
        return _modelled_cycles

    def load_binary(self, name: str, elf: bytes, *_: Any) -> tuple[None, CodeObject, int, int, int]:
        """There is no module, so Triton will not try to unload one when this driver has gone."""
        code = _load(elf)
        kernel = code.kernels[name]
        return None, code, kernel.vgprs, kernel.scratch_bytes // 4, _MOST_ITEMS

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        return partial(_launcher, source, metadata)

    def execute(
        self, source: Any, metadata: Any, code: CodeObject, grid: Any, arguments: Sequence[Any]
    ) -> None:
        sizes = list(map(for_triton, grid)) if isinstance(grid, tuple | list) else []
        if not 1 <= len(sizes) <= 3 or not all(isinstance(n, int) and n >= 0 for n in sizes):
            raise Error(f"the grid must be one to three numbers of programs, not {grid!r}")
        values = for_emulator(source.signature, for_triton(tuple(arguments)))
        programs = math.prod(sizes)
        if programs == 0:
            self.report = Report(0, 0, 0, {}, ())
            return
        for name in ("global_scratch_size", "profile_scratch_size"):
            size = programs * (getattr(metadata, name, 0) or 0)
            values.append(np.zeros(size, np.uint8) if size else None)
        items = metadata.num_warps * metadata.target.warp_size
        self.report = run(
            code,
            metadata.name,
            values,
            (sizes[0] * items, *sizes[1:]),
            (items, 1, 1)[: len(sizes)],
            dynamic_lds=metadata.shared,
            **self.run_options,
        )


def _launcher(source: Any, metadata: Any, *arguments: Any) -> None:
    """Triton keeps this with the kernel, so it must find the device of the launch at hand."""
    grid, code, values = arguments[:3], arguments[4], arguments[9:]
    driver.active.execute(source, metadata, code, grid, values)


def _modelled_cycles(call: Callable[[], None], quantiles: Sequence[float]) -> list[int]:
    """What the autotuner compares. The model gives the same figure every time."""
    call()
    return [driver.active.report.cycles] * len(quantiles)
