"""Runs operations on the emulator, compiled by Triton's own LLVM, and pickles their cases.

A kernel's answers are what it wrote there, once the whole operation has agreed with PyTorch.
"""

import importlib
import math
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from triton import Config
from triton.runtime.autotuner import Autotuner

from benchmarks.field.cases import Case
from benchmarks.field.triton.compiled import Compiled
from benchmarks.field.triton.libraries import ITEMS, Operation, Tensor
from benchmarks.launches.launch import Launch
from wavesmith import load
from wavesmith.integrations.triton import disable, emulate
from wavesmith.integrations.triton.driver import Emulation
from wavesmith.integrations.triton.stages import stage_file
from wavesmith.integrations.triton.wrapping import wrapped
from wavesmith.sim.grid import Pointer
from wavesmith.target.processors import Target

# The compilers may fuse differently, so a result may round to the next value of its type. So
# may the bf16 terms of an f32 sum.
_TOLERANCES = {"float32": 1e-3, "bfloat16": 8e-3, "float16": 1e-3, "int8": 0.04, "float8": 0.13}
_FIRST_COUNT = 2
_STAGES, _MOST_CONFIGS = 2, 4


class Tensors:
    """The same random tensors each time, and the comparison with a reference."""

    def __init__(self) -> None:
        torch.manual_seed(1)

    def floats(self, *shape: int, dtype: Any = torch.bfloat16) -> Tensor:
        return torch.randn(shape).to(dtype).cuda()

    def integers(self, low: int, high: int, *shape: int, dtype: Any = torch.int32) -> Tensor:
        return torch.randint(low, high, shape, dtype=dtype).cuda()

    def check(self, got: Tensor, wanted: Tensor, tolerance: float = 0.01) -> None:
        """The error is a share of the whole, by root mean square, and twice that of the largest."""
        wanted = wanted.detach().float()
        error = got.detach().float().reshape(wanted.shape) - wanted
        shares = error.norm() / wanted.norm(), error.abs().max() / wanted.abs().max() / 2
        if not all(share <= tolerance for share in shares):
            sys.exit(f"the library differs from the reference by {max(shares):.3g}")

    def compare(
        self, library: Callable[..., Any], reference: Callable[..., Any], *inputs: Tensor
    ) -> None:
        """Forward and backward. Each function gives a tensor or a tuple of them."""
        sides = []
        for function, dtype in ((library, None), (reference, torch.float32)):
            leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
            outputs = function(*leaves)
            outputs = outputs if isinstance(outputs, tuple) else (outputs,)
            results = [each.detach().clone() for each in outputs]
            torch.manual_seed(2)
            weights = [self.floats(*each.shape).to(each.dtype) for each in outputs]
            sides.append([*results, *torch.autograd.grad(outputs, leaves, weights)])
        for got, wanted in zip(*sides, strict=True):
            self.check(got, wanted)


@dataclass(frozen=True)
class _Recorded:
    metadata: Any
    launch: Launch

    def compiled(self) -> Compiled:
        ir, peer = (stage_file(self.metadata.hash, stage) for stage in ("llir", "hsaco"))
        return Compiled.of(self.metadata, ir.read_text(), peer.read_bytes())


def _recording(launches: list[_Recorded], run: Callable[..., None]) -> Callable[..., None]:
    def run_and_record(device: Emulation, launch: Any) -> None:
        inputs = launch.inputs
        before = {id(each.array): each.array.copy() for each in inputs.reachable}
        arguments = [
            Pointer(before[id(each.array)], each.offset) if isinstance(each, Pointer) else each
            for each in inputs.arguments
        ]
        run(device, launch)
        pairs = [(before[id(each.array)], each.array) for each in inputs.reachable]
        answers = [(old, new.copy()) for old, new in pairs if old.tobytes() != new.tobytes()]
        kinds = [new.dtype.name.partition("_")[0] for _, new in answers]
        tolerance = max((_TOLERANCES.get(kind, 0) for kind in kinds), default=0)
        groups = tuple(np.floor_divide(inputs.global_size, inputs.local_size).tolist())
        kept = Launch(arguments, groups, inputs.local_size, answers, tolerance, inputs.dynamic_lds)
        launches.append(_Recorded(launch.metadata, kept))

    return run_and_record


def _choosing(target: Target, prune: Callable[..., list[Config]]) -> Callable[..., list[Config]]:
    """Tuning with no clock. Of the few most usual configurations that fit in LDS, the first that
    LLVM compiles without scratch, or else the one with least."""

    def rank(config: Config) -> tuple[int, ...]:
        sizes = [each for each in config.kwargs.values() if isinstance(each, int) and each]
        items = config.num_warps * target.wave_size
        return abs(items - ITEMS), abs(config.num_stages - _STAGES), -math.prod(sizes)

    def choose(tuner: Autotuner, named: dict[str, Any]) -> list[Config]:
        scratch: dict[Config, int] = {}
        for config in sorted(prune(tuner, named), key=rank):
            kernel = tuner.fn.run(**{**tuner.nargs, **named, **config.all_kwargs(), "warmup": True})
            if kernel.metadata.shared <= target.lds_bytes:
                scratch[config] = load(kernel.kernel).kernels[kernel.name].scratch_bytes
                if not scratch[config] or len(scratch) == _MOST_CONFIGS:
                    break
        return [min(scratch, key=scratch.__getitem__)]

    return choose


@contextmanager
def _one_unit(target: str) -> Iterator[None]:
    """The library sees a device of one compute unit, and sizes its persistent grids for that."""
    properties = Emulation.get_device_properties

    def alone(*arguments: Any) -> dict[str, Any]:
        return {**properties(*arguments), "multiprocessor_count": 1}

    with (
        patch.object(Emulation, "get_device_properties", alone),
        emulate(target, cuda=True) as device,
        wrapped(Autotuner, "prune_configs", partial(_choosing, device.target)),
    ):
        disable()
        yield


def _cases(operation: Operation) -> Iterator[Case]:
    @cache
    def launches(count: int) -> list[_Recorded]:
        found: list[_Recorded] = []
        with patch.object(Emulation, "run", _recording(found, Emulation.run)):
            operation.run(Tensors(), count)
        return found

    def launch_of(name: str, count: int) -> _Recorded:
        kernel, names = operation.kernels[name], [each.metadata.name for each in launches(count)]
        found = [each for each in launches(count) if each.metadata.name.startswith(kernel)]
        if not found:
            sys.exit(f"{name}: the library did not launch {kernel}, but {', '.join(names)}")
        return found[0]

    for name in operation.kernels:
        first = launch_of(name, _FIRST_COUNT)
        share = first.compiled().groups_to_fill() / math.prod(first.launch.groups)
        chosen = launch_of(name, math.ceil(_FIRST_COUNT * share))
        if not chosen.launch.mismatch():
            sys.exit(f"{name}: a kernel that did nothing would pass")
        yield chosen.compiled().case(chosen.launch)


def main(module: str, target: str, path: str, *names: str) -> None:
    source = importlib.import_module(module)
    torch.use_deterministic_algorithms(True)  # so `empty` gives NaNs, and never an earlier answer
    with _one_unit(target):
        source.load()
        operations = [each for each in source.OPERATIONS if each.kernels.keys() & names]
        cases = [case for each in operations for case in _cases(each)]
    Path(path).write_bytes(pickle.dumps(cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
