"""The emulator as a Triton driver, so that Triton's own JIT, heuristics and autotuner drive it."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from wavesmith.checking.inputs import Inputs
from wavesmith.codeobject.code import CodeObject, load
from wavesmith.errors import Error
from wavesmith.integrations.triton.arguments import for_emulator
from wavesmith.integrations.triton.stages import stage_file
from wavesmith.lazy import IMPORTING
from wavesmith.sim.launch import STEP_LIMIT, Report, run
from wavesmith.target.processors import get_target

MOST_ITEMS = 1024
_KILOHERTZ = 1_000_000  # modelled cycles in a millisecond
_FLUSH_MILLISECONDS = 10_000
_SEES_ADDRESSES = re.compile(r"tt\.(int_to_ptr|ptr_to_int)|!tt\.ptr<!tt\.ptr")
load_once = lru_cache(maxsize=64)(load)


class Launch(NamedTuple):
    metadata: Any  # Triton's, for the compiled kernel
    code: CodeObject
    inputs: Inputs


@lru_cache(maxsize=1024)
def _sees_addresses(digest: str) -> bool:
    path = stage_file(digest, "ttgir")
    return path is None or bool(_SEES_ADDRESSES.search(path.read_text()))


class _Ordinal(int):
    """Device 0. Triton keeps compiled kernels by device, so each processor's must hash apart."""

    mcpu = ""

    def __hash__(self) -> int:
        return hash(self.mcpu)


class Event:
    """A reading of the device's clock."""

    def __init__(self, enable_timing: bool = False, *_: Any, **__: Any) -> None:
        self.time = 0.0

    def record(self, stream: Any = None) -> None:
        self.time = driver.active.milliseconds

    def elapsed_time(self, end: "Event") -> float:
        return end.time - self.time

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """Each launch has ended when it returns."""

    def wait(self, stream: Any = None) -> None:
        """Likewise."""


class Device:
    """What Triton asks of a driver and of its `utils`."""

    report: Report  # of the last launch

    def __init__(self, mcpu: str, find_races: bool = False, step_limit: int = STEP_LIMIT) -> None:
        if not mcpu or not isinstance(mcpu, str):
            raise Error('name the processor to compile for, as in mcpu="gfx942"')
        self.target = get_target(mcpu)
        self.find_races = find_races
        self.step_limit = step_limit
        self.milliseconds = 0.0
        self.progress: Callable[[float], None] | None = None  # as for `run`
        self.profile = self.steady = False  # likewise
        self.utils = self
        self._ordinal = _Ordinal()
        self._ordinal.mcpu = self.target.name

    @staticmethod
    def is_active() -> bool:
        """Triton never picks it unasked."""
        return False

    def get_current_device(self) -> int:
        return self._ordinal

    def set_current_device(self, device: Any) -> None:
        """There is only one."""

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_current_target(self) -> Any:
        return GPUTarget("hip", self.target.name, self.target.wave_size)

    def get_active_torch_device(self) -> Any:
        with IMPORTING:
            import torch

        return torch.device("cpu")

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        """As HIP reads them from the name: the last digit is the stepping."""
        digits = re.match(r"gfx(\d+?)(\w)\w$|gfx(\d+)-(\d)?", self.target.name)
        assert digits
        return int(digits[1] or digits[3]), int(digits[2] or digits[4] or "0", 16)

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        """Rates are those of the cycle model."""
        target = self.target
        simds = target.simds * target.compute_units // target.multiprocessors
        return {
            "arch": target.name,
            "cooperativeLaunch": 1,
            "max_num_regs": 65536,
            "max_shared_mem": target.lds_bytes,
            "max_threads_per_sm": simds * target.max_waves * target.wave_size,
            "mem_bus_width": 256,
            "mem_clock_rate": _KILOHERTZ,
            "multiprocessor_count": target.multiprocessors,
            "sm_clock_rate": _KILOHERTZ,
            "warpSize": target.wave_size,
        }

    def get_device_interface(self) -> Any:
        return SimpleNamespace(Event=Event, synchronize=lambda device=None: None)

    def get_empty_cache_for_benchmark(self) -> None:
        """The model has no caches."""

    def clear_cache(self, cache: None) -> None:
        """`do_bench` counts this only in choosing its number of runs, and one run will do."""
        self.milliseconds += _FLUSH_MILLISECONDS

    def get_benchmarker(self) -> Callable[..., Any]:
        return modelled_time

    def load_binary(self, name: str, elf: bytes, *_: Any) -> tuple[None, CodeObject, int, int, int]:
        """There is no module, so Triton will not try to unload one when this driver has gone."""
        code = load_once(elf)
        kernel = code.kernels[name]
        return None, code, kernel.vgprs, kernel.scratch_bytes // 4, MOST_ITEMS

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        return partial(_launcher, source, metadata)

    def execute(
        self, source: Any, metadata: Any, code: CodeObject, grid: Any, arguments: Sequence[Any]
    ) -> None:
        sizes = _programs(grid)
        pinned = _sees_addresses(metadata.hash)
        values, buffers = for_emulator(source.signature, arguments, pinned, metadata)
        sizes[0] *= getattr(metadata, "num_ctas", 1)  # a program is a cluster
        programs = math.prod(sizes)
        if programs == 0:
            self.report = Report(0, 0, 0, {}, ())
            return
        for name in ("global_scratch_size", "profile_scratch_size"):
            size = programs * (getattr(metadata, name, 0) or 0)
            values.append(np.zeros(size, np.uint8) if size else None)
        items = metadata.num_warps * metadata.warp_size
        shape = (sizes[0] * items, *sizes[1:]), (items, 1, 1)[: len(sizes)]
        inputs = Inputs(values, *shape, dynamic_lds=metadata.shared, reachable=buffers)
        self.run(Launch(metadata, code, inputs))

    def run(self, launch: Launch) -> None:
        inputs = launch.inputs
        self.report = run(
            launch.code,
            launch.metadata.name,
            inputs.arguments,
            inputs.global_size,
            inputs.local_size,
            dynamic_lds=inputs.dynamic_lds,
            reachable=inputs.reachable,
            find_races=self.find_races,
            profile=self.profile,
            steady=self.steady,
            step_limit=self.step_limit,
            progress=self.progress,
        )
        self.milliseconds += self.report.cycles / _KILOHERTZ


def _programs(grid: Any) -> list[int]:
    counted = isinstance(grid, tuple | list) and all(hasattr(n, "__index__") for n in grid)
    sizes = list(map(operator.index, grid)) if counted else []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise Error(f"the grid must be one to three numbers of programs, not {grid!r}")
    return sizes


def _launcher(source: Any, metadata: Any, *arguments: Any) -> None:
    """Triton keeps this with the kernel, so it must find the device of the launch at hand."""
    grid, code, (about, enter, leave) = arguments[:3], arguments[4], arguments[6:9]
    if enter:
        enter(about)
    driver.active.execute(source, metadata, code, grid, arguments[9:])
    if leave:
        leave(about)


def modelled_time(call: Callable[[], Any], quantiles: Sequence[float] = (), **_: Any) -> Any:
    """Milliseconds, for an autotuner to compare. The model gives the same figure every time."""
    device = driver.active
    start = device.milliseconds
    call()
    time = round(device.milliseconds - start, 6)
    return [time] * len(quantiles) if quantiles else time
