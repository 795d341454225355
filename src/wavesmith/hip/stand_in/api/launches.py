"""The ways to launch a kernel, and what can be asked about one."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from wavesmith.codeobject.occupancy import groups_per_unit
from wavesmith.hip import abi
from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.api.devices import MOST_ITEMS, filled, properties
from wavesmith.hip.stand_in.api.modules import function
from wavesmith.hip.stand_in.api.streams import record
from wavesmith.hip.stand_in.calls import Dim3, Int, Unsigned, exported, stream_of
from wavesmith.hip.stand_in.client import require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.kernels import Launch
from wavesmith.hip.stand_in.modules import Function
from wavesmith.hip.stand_in.queues import Event, Operation, Stream
from wavesmith.sim.emulator.arguments import Packed
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.grid import Grid

_MOST_DYNAMIC_LDS = 8  # a function's attribute
_COOPERATIVE = 2  # a launch's attribute
_ATTRIBUTE_BYTES, _MOST_ATTRIBUTES = 72, 64


class Shape(NamedTuple):
    items: tuple[int, ...]  # of the whole grid
    block: Dim3
    lds: int
    cooperates: bool = False


def in_blocks(grid: Dim3, block: Dim3, lds: int, cooperates: bool = False) -> Shape:
    return Shape(tuple(map(operator.mul, grid, block)), block, lds, cooperates)


def _groups_held(hip: Device, kernel: LoadedKernel, items: int, lds: int) -> int:
    """By one multiprocessor."""
    target, total = kernel.target, kernel.lds_bytes + lds
    if items > kernel.most_items or total > target.lds_bytes:
        return 0
    held = groups_per_unit(target, kernel.fields["next_free_vgpr"], kernel.sgprs or 0, total, items)
    return held * (target.compute_units // target.multiprocessors if target.cu_mode else 1)


def _arguments(hip: Device, kernel: LoadedKernel, pointers: int, extra: int) -> Packed:
    """As in HIP, the metadata says how much of `extra`'s buffer is taken."""
    parameters = kernel.explicit_parameters
    require(not (pointers and extra) and (pointers or extra or not parameters))
    end = max([each.offset + each.size for each in parameters], default=0)
    if extra:
        first, buffer, second, size, last = hip.client.get(extra, "5P")
        require((first, second, last) == (abi.EXTRA_BUFFER, abi.EXTRA_SIZE, abi.EXTRA_END))
        if not kernel.has_metadata:
            end = min(hip.client.get(size, "N")[0], kernel.kernarg_bytes)
        return Packed(hip.client.read(buffer, end) if end else b"")
    data = bytearray(end)
    addresses = hip.client.get(pointers, f"{len(parameters)}P") if parameters else ()
    for each, address in zip(parameters, addresses, strict=True):
        data[each.offset : each.offset + each.size] = hip.client.read(address, each.size)
    return Packed(data)


def launching(
    hip: Device, chosen: Function, shape: Shape, pointers: int, extra: int = 0
) -> Operation:
    """Checks the launch as HIP does, and takes its arguments."""
    kernel, items = chosen.program.kernel, math.prod(shape.block)
    is_possible = 0 < items <= MOST_ITEMS and all(0 < each < 2**32 for each in shape.items)
    require(is_possible, Status.INVALID_CONFIGURATION)
    require(kernel.lds_bytes + shape.lds <= kernel.target.lds_bytes)
    require(items <= kernel.most_items, Status.LAUNCH_FAILURE)
    block = list(map(min, shape.block, shape.items))
    require(not (kernel.uniform_groups and any(map(operator.mod, shape.items, block))))
    grid = Grid(shape.items, block, None)
    if shape.cooperates:
        held = _groups_held(hip, kernel, items, shape.lds) * hip.target.multiprocessors
        require(grid.groups <= held, Status.COOPERATIVE_LAUNCH_TOO_LARGE)
    arguments = _arguments(hip, kernel, pointers, extra)
    return Launch(hip, chosen, arguments, grid, shape.lds, shape.cooperates).start


def _between_events(hip: Device, work: Operation, stream: Stream, start: int, stop: int) -> None:
    first, last = ([hip.find(Event, n, Status.INVALID_VALUE)] if n else [] for n in (start, stop))
    for event in first:
        record(hip, event, stream)
    hip.queues.enqueue(stream, work)
    for event in last:
        record(hip, event, stream)


@exported("__hipPushCallConfiguration", is_plain=True)
def _push(hip: Device, grid: Dim3, block: Dim3, lds: int, stream: int) -> None:
    hip.client.configurations.append((grid, block, [lds], [stream]))


@exported("__hipPopCallConfiguration", is_plain=True)
def _pop(hip: Device, grid: int, block: int, lds: int, stream: int) -> None:
    require(hip.client.configurations, Status.MISSING_CONFIGURATION)
    pushed = hip.client.configurations.pop()
    for out, layout, values in zip(
        (grid, block, lds, stream), ("3I", "3I", "N", "P"), pushed, strict=True
    ):
        hip.client.put(out, layout, *values)


@exported("hipLaunchKernel/6 hipExtLaunchKernel")
def _launch(
    hip: Device,
    kernel: int,
    grid: Dim3,
    block: Dim3,
    pointers: int,
    lds: int,
    stream: Stream,
    start: int = 0,
    stop: int = 0,
) -> None:
    work = launching(hip, function(hip, kernel), in_blocks(grid, block, lds), pointers)
    _between_events(hip, work, stream, start, stop)


@exported("hipLaunchCooperativeKernel")
def _launch_cooperative(
    hip: Device, kernel: int, grid: Dim3, block: Dim3, pointers: int, lds: Unsigned, stream: Stream
) -> None:
    shape = in_blocks(grid, block, lds, True)
    hip.queues.enqueue(stream, launching(hip, function(hip, kernel), shape, pointers))


@exported("hipLaunchKernelExC")
def _launch_configured(hip: Device, configuration: int, kernel: int, pointers: int) -> None:
    *sizes, lds, stream, listed, count = hip.client.get(configuration, "6INPPI")
    require(count <= _MOST_ATTRIBUTES)
    attributes = dict(hip.client.get(listed + _ATTRIBUTE_BYTES * n, "i4xi") for n in range(count))
    shape = in_blocks(
        Dim3(*sizes[:3]), Dim3(*sizes[3:]), lds, bool(attributes.pop(_COOPERATIVE, 0))
    )
    require(not attributes)
    hip.queues.enqueue(
        stream_of(hip, stream), launching(hip, function(hip, kernel), shape, pointers)
    )


def _export_module_launch(names: str, shaped: Callable[[Dim3, Dim3, int], Shape]) -> None:
    @exported(names)
    def launch(
        hip: Device,
        kernel: Function,
        x: Unsigned,
        y: Unsigned,
        z: Unsigned,
        width: Unsigned,
        height: Unsigned,
        depth: Unsigned,
        lds: Unsigned,
        stream: Stream,
        pointers: int,
        extra: int = 0,
        start: int = 0,
        stop: int = 0,
    ) -> None:
        shape = shaped(Dim3(x, y, z), Dim3(width, height, depth), lds)
        _between_events(hip, launching(hip, kernel, shape, pointers, extra), stream, start, stop)


_export_module_launch("hipModuleLaunchKernel/11", in_blocks)
_export_module_launch("hipModuleLaunchCooperativeKernel/10", partial(in_blocks, cooperates=True))
_export_module_launch(
    f"hipExtModuleLaunchKernel {abi.EXT_MODULE_LAUNCH} hipHccModuleLaunchKernel "
    + abi.EXT_MODULE_LAUNCH.replace("Ext", "Hcc").removesuffix("j"),
    Shape,  # these count work-items
)


def _attributes(kernel: LoadedKernel) -> dict[str, Any]:
    device = properties(kernel.target)
    major, minor = device["major"], device["minor"]
    return {
        "binaryVersion": 10 * major + minor,
        "ptxVersion": 10 * major + minor,
        "localSizeBytes": kernel.scratch_bytes,
        "sharedSizeBytes": kernel.lds_bytes,
        "maxDynamicSharedSizeBytes": kernel.target.lds_bytes - kernel.lds_bytes,
        "maxThreadsPerBlock": kernel.most_items,
        "numRegs": kernel.fields["next_free_vgpr"],
    }


@exported("hipFuncGetAttributes")
def _put_attributes(hip: Device, out: int, kernel: int) -> None:
    values = _attributes(function(hip, kernel).program.kernel)
    hip.client.write(out, filled(abi.FUNCTION_ATTRIBUTES, values))


@exported("hipFuncGetAttribute")
def _put_attribute(hip: Device, out: int, attribute: Unsigned, chosen: Function) -> None:
    require(attribute < len(abi.FUNCTION_ATTRIBUTE_ORDER))
    values = _attributes(chosen.program.kernel)
    hip.client.put(out, "i", values.get(abi.FUNCTION_ATTRIBUTE_ORDER[attribute], 0))


@exported("hipFuncSetAttribute hipFuncSetCacheConfig/1 hipFuncSetSharedMemConfig/1")
def _set_attribute(hip: Device, kernel: int, attribute: Int = Int(0), value: Int = Int(0)) -> None:
    """A kernel may always have all the LDS, and there is nothing else to set."""
    most = _attributes(function(hip, kernel).program.kernel)["maxDynamicSharedSizeBytes"]
    require(attribute != _MOST_DYNAMIC_LDS or 0 <= value <= most)


def _occupancy_names(name: str) -> str:
    return " ".join(f"hip{a}Occupancy{name}{b}" for a in ("", "Module") for b in ("", "WithFlags"))


@exported(_occupancy_names("MaxActiveBlocksPerMultiprocessor"))
def _active_blocks(hip: Device, out: int, kernel: int, items: Int, lds: int) -> None:
    require(items > 0)
    hip.client.put(out, "i", _groups_held(hip, function(hip, kernel).program.kernel, items, lds))


@exported(_occupancy_names("MaxPotentialBlockSize"))
def _best_block(hip: Device, grid: int, block: int, handle: int, lds: int, limit: Int) -> None:
    require(handle)
    kernel = function(hip, handle).program.kernel
    most, step = min(limit if limit > 0 else MOST_ITEMS, kernel.most_items), kernel.target.wave_size
    sizes = range(most - most % step, 0, -step) or [most]
    best = max(sizes, key=lambda items: items * _groups_held(hip, kernel, items, lds))
    hip.client.put(grid, "i", _groups_held(hip, kernel, best, lds) * hip.target.multiprocessors)
    hip.client.put(block, "i", best)
