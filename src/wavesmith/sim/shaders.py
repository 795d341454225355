"""`wavesmith.run_shader`: one wave of a shader, started as its driver would start it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, TextIO

import numpy as np

from wavesmith.codeobject.code import CodeObject, Kernel
from wavesmith.codeobject.elf import align_up
from wavesmith.codeobject.identity import MESA, PAL, file_system
from wavesmith.codeobject.shaders import Shader
from wavesmith.errors import Error
from wavesmith.interrupts import interruptible
from wavesmith.sim.emulator.buffers import scratch_descriptor
from wavesmith.sim.emulator.dispatch import Dispatch, Export
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.emulator.memory import SCRATCH_BASE, AddressSpace, Region
from wavesmith.sim.emulator.program import Program
from wavesmith.sim.emulator.residents import Residents
from wavesmith.sim.emulator.scheduler import ENDLESS, Scheduler
from wavesmith.sim.emulator.startup import start
from wavesmith.sim.emulator.trace import write_trace
from wavesmith.sim.emulator.waves import DWORD, Waves
from wavesmith.sim.grid import Grid, Pointer
from wavesmith.sim.images import Image, Images, Sampler
from wavesmith.sim.semantics.table import Array
from wavesmith.target.features import Feature
from wavesmith.target.registers import EXEC, VGPR0

STEP_LIMIT = 4_000_000
_TABLE_BYTES = 32  # PAL's scratch buffers for graphics and for compute
_MERGED_OFFSET, _MERGED_TABLE = 5, 8


@dataclass(frozen=True)
class ShaderReport:
    """What a wave did, and how it left its registers: a shader's results are there."""

    exports: list[Export]
    messages: list[tuple[int, int]]  # the operand of each `s_sendmsg`, and `m0`
    sgprs: Array
    vgprs: Array  # by register and lane
    lanes: Array  # whether each is active
    lds: Array
    runs_on: bool  # into the code that a driver would append, rather than ending
    instructions: int


class DriverMemory(AddressSpace):
    """PAL's global table is found by the low half of its address, which the shader is given."""

    table: Region | None = None

    def region_at(self, address: int, lane: int | None) -> Region:
        if self.table is None or not 0 <= (address & DWORD) - self.table.base < _TABLE_BYTES:
            return super().region_at(address, lane)
        return Region(self.table.name, self.table.data, address & ~DWORD | self.table.base)


@interruptible
def run_shader(
    code: CodeObject,
    shader: str,
    sgprs: Sequence[Any] = (),
    vgprs: Sequence[Any] = (),
    *,
    lanes: int = -1,
    lds: Array | bytes = b"",
    reachable: Sequence[Pointer] = (),
    step_limit: int = STEP_LIMIT,
    trace: TextIO | None = None,
) -> ShaderReport:
    """Run one wave of a shader from an object for PAL or Mesa.

    `sgprs` are its `inreg` arguments: integers, NumPy scalars or bytes; an array, for its address;
    an `Image` or a `Sampler`, for its descriptor. `vgprs` has an entry for each register that the
    other arguments fill: one number, or an array with one for each lane. `lanes` is the mask of
    those that start. LDS starts with the bytes of `lds`. Arrays and images are updated in place.
    """
    if not isinstance(code, CodeObject) or not isinstance(shader, str):
        raise Error("run_shader takes an object for PAL or Mesa, then a shader's name")
    if shader not in code.shaders:
        known = ", ".join(code.shaders) or "none"
        raise Error(f"there is no shader '{shader}'; the object describes: {known}", code.name)
    if not isinstance(lanes, Integral) or not isinstance(step_limit, int) or step_limit < 1:
        raise Error("lanes must be a mask, and step_limit a positive integer")
    wave = Wave(code, code.shaders[shader], DriverMemory(), reachable)
    wave.receive(sgprs, vgprs, int(lanes), lds)
    return wave.run(step_limit, trace)


class Wave:
    def __init__(
        self, code: CodeObject, shader: Shader, memory: DriverMemory, reachable: Sequence[Pointer]
    ) -> None:
        self.shader = shader
        self.target = target = shader.target
        self.memory = memory
        self.system = file_system(code.file)
        self.images = Images(target)
        kernel = LoadedKernel(code, shader.name, described=_as_kernel(shader))
        kernel.end = kernel.start + shader.size
        self.program = Program(kernel)
        grid = Grid([target.wave_size], [target.wave_size], None)
        self.dispatch = Dispatch(kernel, [], grid, 0, reachable, space=memory)
        self.waves = start(Residents(self.dispatch, self.program.budget, range(1), False, None))

    def receive(self, sgprs: Sequence[Any], vgprs: Sequence[Any], lanes: int, lds: Any) -> None:
        waves, size = self.waves, self.target.wave_size
        if not isinstance(sgprs, list | tuple) or not isinstance(vgprs, list | tuple | np.ndarray):
            raise Error("sgprs and vgprs must be lists")
        scalars = [dword for each in sgprs for dword in self._scalar_dwords(each)]
        if len(scalars) > self.target.addressable_sgprs - 3:
            raise Error(f"{len(scalars)} SGPRs are more than a wave can be given")
        scalars = self._with_scratch(scalars)
        waves.scalars[: len(scalars)] = scalars
        waves.scalars[EXEC : EXEC + 2] = lanes & DWORD, lanes >> 32 & DWORD * (size > 32)
        waves.exec_changed()
        for number, given in enumerate(vgprs[: self.program.kernel.vgprs], VGPR0):
            waves.vectors[number] = _lane_dwords(given, size)
        data, room = np.frombuffer(_bytes_of("lds", lds), np.uint8), waves.residents.lds.region.data
        if len(data) > len(room):
            raise Error(f"lds has {len(data)} bytes, and {self.target.name} has {len(room)}")
        room[: len(data)] = data

    def _scalar_dwords(self, given: Any) -> list[int]:
        arguments = self.dispatch.arguments
        if isinstance(given, Image | Sampler):
            words = self.images.resolved(given).array
            for pointer in self.images.storage:
                arguments.buffer("an image", pointer)
            is_long = isinstance(given, Image) and given.kind != "buffer"
            return list(words[: 8 if is_long else 4].tolist())
        if isinstance(given, np.ndarray | Pointer):
            given = np.uint64(arguments.buffer("a scalar argument", given))
        elif isinstance(given, int | float):
            given = np.float32(given) if isinstance(given, float) else np.uint32(given & DWORD)
        data = _bytes_of("a scalar argument", given)
        return list(np.frombuffer(data + bytes(-len(data) % 4), np.uint32).tolist())

    def _with_scratch(self, scalars: list[int]) -> list[int]:
        """The driver's own inputs. The wave's part of the scratch memory is the first."""
        descriptor = scratch_descriptor(self.target, SCRATCH_BASE)
        table = np.array(descriptor * 2, np.uint32).view(np.uint8)
        if self.system == MESA:
            address = self.memory.allocate("the scratch memory's address", table)
            is_direct = self.shader.stage == "cs"
            scalars = (descriptor[:2] if is_direct else [address & DWORD, address >> 32]) + scalars
        if not self.shader.scratch_bytes or self.target.has(Feature.ARCHITECTED_FLAT_SCRATCH):
            return scalars
        is_merged = self.shader.stage in ("hs", "gs") and self.target.has(Feature.MERGED_STAGES)
        scalars = scalars + [0] * (_MERGED_TABLE + 1 - len(scalars) if is_merged else 1)
        scalars[_MERGED_OFFSET if is_merged else -1] = 0
        if self.system == PAL:
            low = scalars[_MERGED_TABLE if is_merged else 0] & -4
            self.memory.table = Region("PAL's global table", table, low)
        return scalars

    def run(self, step_limit: int, trace: TextIO | None = None) -> ShaderReport:
        waves, counts = self.waves, defaultdict[int, int](int)
        observer = partial(write_trace, trace) if trace else None
        scheduler = Scheduler(self.program, waves, counts, step_limit, _forget, observer)
        with np.errstate(all="ignore"):
            while scheduler.run() and scheduler.sets:
                if scheduler.is_stuck:
                    raise scheduler.fault(ENDLESS)
        self.images.copy_back()
        runs_on = waves.at == self.program.kernel.end
        return ShaderReport(
            self.dispatch.exports,
            self.dispatch.messages,
            np.array(waves.scalars[: self.target.addressable_sgprs], np.uint32),
            np.array([waves.vectors[VGPR0 + n] for n in range(self.program.kernel.vgprs)]),
            waves.to_lanes(waves.lane_mask(EXEC)),
            waves.residents.lds.region.data,
            runs_on,
            sum(counts.values()) - runs_on,
        )


def _forget(waves: Waves, _: object) -> None:
    waves.touched.clear()


def _as_kernel(shader: Shader) -> Kernel:
    """A driver may give a shader LDS that its object says nothing of, so it gets all."""
    target, unit = shader.target, shader.target.vgpr_granule
    vgprs = min(align_up(max(shader.vgprs, 1), unit), target.wave_vgprs)
    settings = shader.descriptor | {
        "next_free_vgpr": vgprs,
        "next_free_sgpr": target.addressable_sgprs,
        "group_segment_fixed_size": target.lds_bytes,
        "private_segment_fixed_size": shader.scratch_bytes,
        "enable_private_segment": int(shader.scratch_bytes > 0),
    }
    if "accum_offset" in settings:
        settings["accum_offset"] = min(vgprs, target.addressable_vgprs)
    return Kernel(shader.name, vgprs, 0, 0, 0, 0, 1, target, shader.entry, 0, settings, {})


def _bytes_of(name: str, given: Any) -> bytes:
    if not isinstance(given, np.generic | np.ndarray | bytes):
        raise Error(f"{name} cannot be a {type(given).__name__}")
    return given if isinstance(given, bytes) else given.tobytes()


def _lane_dwords(given: Any, size: int) -> Array:
    """Python's numbers become 32 bits wide, and narrower ones fill the low bits."""
    array = np.asarray(given)
    if array.dtype.kind not in "fiub" or array.shape not in ((), (size,)):
        raise Error(f"an entry of vgprs is a number, or an array of {size}: one for each lane")
    if array.itemsize > 4:
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.uint32)
    return np.broadcast_to(array.view(f"u{array.itemsize}"), size).astype(np.uint32)
