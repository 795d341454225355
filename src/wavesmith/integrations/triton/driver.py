"""Making the emulator Triton's driver: for one launch, or until further notice."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, wraps
from importlib.util import find_spec
from typing import Any, Self
from unittest.mock import patch

from triton import testing
from triton.backends.amd.compiler import HIPBackend
from triton.compiler import CompiledKernel
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction, KernelInterface

from wavesmith.checking.differential import Checker, KernelCheck, Verdict
from wavesmith.errors import Error
from wavesmith.integrations.triton import stages
from wavesmith.integrations.triton.arguments import DeviceArray, for_triton
from wavesmith.integrations.triton.device import Device, Launch, load_once
from wavesmith.integrations.triton.tuning import trying_at_most
from wavesmith.integrations.triton.wrapping import wrapped
from wavesmith.ir.reader import read_module
from wavesmith.ir.values import Module
from wavesmith.lazy import IMPORTING
from wavesmith.sim.launch import STEP_LIMIT, Fault, Report

CHECK_SECONDS = 10.0
# To check "once" is to stop at the first verdict, for which a few work-groups are enough.
_FIRST_SHARE, _MOST_ATTEMPTS = 0.05, 3
_DECISIVE = (Verdict.AGREES, Verdict.DIFFERS)


class Emulation(Device):
    """What `emulate` gives. Closing it brings the earlier driver back."""

    def __init__(
        self, mcpu: str, find_races: bool, step_limit: int, check: bool | str, seconds: float
    ) -> None:
        super().__init__(mcpu, find_races, step_limit)
        self.check = check
        self.check_seconds = seconds
        self.launches = 0
        self.checks: list[tuple[str, KernelCheck]] = []  # each after its compiled kernel's hash
        self.cuda = False
        self.undo = ExitStack()
        self._attempts: Counter[str] = Counter()  # at checking, by compiled kernel

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.undo.close()

    def get_active_torch_device(self) -> Any:
        device = super().get_active_torch_device()
        return type(device)("cuda", 0) if self.cuda else device

    def run(self, launch: Launch) -> None:
        self.launches += 1
        checked = self._checked(launch)
        super().run(launch)
        print(self.report.output, end="")
        messages = [f"kernel '{launch.metadata.name}': {f.message}" for f in self.report.findings]
        if messages and self.find_races:
            raise Fault("\n".join(messages))
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        if checked and checked.verdict is Verdict.DIFFERS:
            raise Error(str(checked))

    def _checked(self, launch: Launch) -> KernelCheck | None:
        metadata = launch.metadata
        once = self.check == "once"
        if not self.check or (once and self._attempts[metadata.hash] >= _MOST_ATTEMPTS):
            return None
        module, fusion = _module(metadata.hash), "fast" if metadata.enable_fp_fusion else "on"
        for share in (_FIRST_SHARE, 1) if once else (1,):
            checker = Checker(module, launch.code, fusion, share * self.check_seconds)
            checked = checker.check_launch(module.functions[metadata.name], launch.inputs)
            if checked.verdict not in (Verdict.TIMED_OUT, Verdict.NOTHING_COMPARED):
                break
        self.checks.append((metadata.hash, replace(checked, inputs=None)))
        self._attempts[metadata.hash] += _MOST_ATTEMPTS if checked.verdict in _DECISIVE else 1
        return checked


@lru_cache(maxsize=16)
def _module(digest: str) -> Module:
    path = stages.stage_file(digest, "llir")
    if path is None:
        raise Error("check needs the kernel's LLVM IR, and Triton has not kept it in its cache")
    return read_module(path.read_text(), str(path))


def emulate(
    mcpu: str,
    *,
    cuda: bool = False,
    memory: int = 0,
    configs: int = 0,
    find_races: bool = False,
    check: bool | str = False,
    check_seconds: float = CHECK_SECONDS,
    step_limit: int = STEP_LIMIT,
) -> Emulation:
    """From now on, `kernel[grid](...)` runs on the emulator, with CPU tensors or NumPy arrays.

    Wavesmith compiles, unless `disable` is called afterwards. `cuda` has PyTorch show the emulator
    as the device "cuda", with `memory` bytes. An autotuner stops after `configs` configurations.
    With `find_races` a finding is a `Fault`. `check` compares each launch with the IR, or if it is
    "once" each compiled kernel.
    """
    for name, number in (("memory", memory), ("configs", configs)):
        if not isinstance(number, int) or number < 0:
            raise Error(f"{name} must be a whole number, not {number!r}")
    if check not in (False, True, "once"):
        raise Error(f"check must be True, False or 'once', not {check!r}")
    if not isinstance(check_seconds, int | float) or not check_seconds > 0:
        raise Error(f"check_seconds must be a positive number, not {check_seconds!r}")
    if cuda and not find_spec("torch"):
        raise Error("cuda=True needs PyTorch, which is not installed")
    device = Emulation(mcpu, find_races, step_limit, check, check_seconds)
    if isinstance(driver._active, Emulation):
        driver._active.close()
    with ExitStack() as undo:
        undo.enter_context(_active(device))
        if not stages.is_enabled():
            stages.enable()
            undo.callback(stages.disable)
        undo.enter_context(patch.object(testing, "do_bench_cudagraph", _bench_without_a_graph))
        if configs:
            undo.enter_context(trying_at_most(configs))
        if find_spec("torch"):
            with IMPORTING:
                from wavesmith.integrations.triton import pytorch

            undo.enter_context(pytorch.compiling_for(device, configs))
            if cuda:
                undo.enter_context(pytorch.shown_as_cuda(device, memory))
        device.cuda, device.undo = cuda, undo.pop_all()
    return device


def _bench_without_a_graph(call: Any, rep: float = 0, *rest: Any, **named: Any) -> Any:
    """A graph hides the host's time, which the model never counts, by thousands of replays."""
    return testing.do_bench(call, 0, 0, *rest, **named)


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
    """As `kernel[grid](*arguments, **keywords)`, on the emulator, giving its report.

    `kernel` is a `@triton.jit` function, to be compiled for `mcpu`, or an already compiled one.
    The keywords `profile` and `steady` are those of `wavesmith.run`, unless the kernel takes them.
    """
    profile, steady = (
        name not in getattr(kernel, "arg_names", ()) and keywords.pop(name, False)
        for name in ("profile", "steady")
    )
    if isinstance(kernel, CompiledKernel):
        target = kernel.metadata.target
        if target.backend != "hip" or mcpu not in ("", target.arch):
            raise Error(f"this kernel was compiled for {target.backend} {target.arch}")
        if keywords:
            raise Error("a compiled kernel takes its arguments by position, and no options")
        mcpu = target.arch
    device = Device(mcpu or _emulated(), find_races, step_limit)
    device.profile, device.steady = profile, steady
    if isinstance(kernel, CompiledKernel):
        device.execute(kernel.src, kernel.metadata, load_once(kernel.kernel), grid, arguments)
    else:
        _call(kernel, "run", device, arguments, {**keywords, "grid": grid, "warmup": False})
    print(device.report.output, end="")
    return device.report


def compile_for(kernel: Any, /, *arguments: Any, mcpu: str = "", **keywords: Any) -> Any:
    """The `CompiledKernel` that `launch` would run for these arguments. Nothing runs.

    For an autotuned kernel, a list with one for each configuration that meets its budgets.
    """
    device = Device(mcpu or _emulated())
    return _call(kernel, "warmup", device, arguments, {**keywords, "grid": (1,)})


def _emulated() -> str:
    return driver._active.target.name if isinstance(driver._active, Device) else ""


def _call(kernel: Any, method: str, device: Device, arguments: Any, keywords: Any) -> Any:
    if not isinstance(kernel, KernelInterface):
        raise Error(f"expected a @triton.jit function, not {type(kernel).__name__}")
    with _active(device):
        return _taking_arrays(getattr(kernel, method))(*arguments, **keywords)


def _taking_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        named = {name: for_triton(value) for name, value in keywords.items()}
        return function(*for_triton(arguments), **named)

    return call


@contextmanager
def _active(device: Device) -> Iterator[None]:
    is_small = HIPBackend.is_within_2gb

    def is_within_2gb(tensor: Any) -> Any:
        """Triton 3.7 imports PyTorch to answer this, whatever the argument."""
        return tensor.ptr_range() < 1 << 31 if isinstance(tensor, DeviceArray) else is_small(tensor)

    with ExitStack() as undo:
        undo.callback(driver.set_active, driver._active)  # `driver.active` would look for a GPU
        driver.set_active(device)
        undo.enter_context(patch.object(HIPBackend, "is_within_2gb", staticmethod(is_within_2gb)))
        for kind in (JITFunction, Autotuner, Heuristics):
            undo.enter_context(wrapped(kind, "run", _taking_arrays))
        yield
