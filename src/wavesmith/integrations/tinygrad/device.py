"""The emulator as a tinygrad device, named `WAVESMITH`."""

import sys
from typing import Any

import numpy as np
from tinygrad.device import Compiled, Program
from tinygrad.helpers import DEV
from tinygrad.runtime.ops_python import PythonAllocator

from wavesmith.codeobject.code import load
from wavesmith.integrations.tinygrad.renderer import WavesmithRenderer
from wavesmith.sim.launch import run
from wavesmith.target.description import describe

_CYCLES_PER_SECOND = 1e9  # tinygrad asks for a time, and its search only compares them


def emulate(mcpu: str) -> None:
    """From now on, new tensors are on an emulated `mcpu`, whose kernels Wavesmith compiles."""
    name = describe(mcpu).name
    sys.modules["tinygrad.runtime.ops_wavesmith"] = sys.modules[__name__]  # where it looks for one
    DEV.value = f"WAVESMITH::{name}"
    WavesmithDevice.latest_arch = name


class _EmulatedProgram(Program):
    def __init__(self, device: Any, binary: Any) -> None:
        self.code = load(binary.lib)
        self.name = binary.name
        self.types = [dtype for _, _, dtype, _ in binary.signature]

    def __call__(
        self,
        *buffers: memoryview,
        global_size: tuple[int, ...] = (1, 1, 1),
        local_size: tuple[int, ...] = (1, 1, 1),
        vals: tuple[int, ...] = (),
        **_: Any,
    ) -> float:
        arguments: list[Any] = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
        types = self.types[len(self.types) - len(vals) :]
        arguments += [np.dtype(kind.fmt).type(v) for kind, v in zip(types, vals, strict=True)]
        items = [groups * size for groups, size in zip(global_size, local_size, strict=True)]
        return run(self.code, self.name, arguments, items, local_size).cycles / _CYCLES_PER_SECOND


class WavesmithDevice(Compiled):
    latest_arch = ""

    def __init__(self, device: str) -> None:
        allocator = PythonAllocator(self)
        super().__init__(
            device, allocator, [WavesmithRenderer], _EmulatedProgram, arch=self.latest_arch
        )
