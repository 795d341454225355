"""The registers with which waves start, as the kernel descriptor asks. The rest hold garbage."""

import math
import struct
from functools import lru_cache

import numpy as np

from wavesmith.sim.emulator.buffers import scratch_descriptor
from wavesmith.sim.emulator.counters import Counters, counter_names
from wavesmith.sim.emulator.dispatch import Dispatch
from wavesmith.sim.emulator.memory import SCRATCH_BASE, SCRATCH_OFFSET, garbage
from wavesmith.sim.emulator.residents import Residents
from wavesmith.sim.emulator.segments import flat_scratch, global_scratch_bases, scratch_offsets
from wavesmith.sim.emulator.waves import DWORD, Scalar, Waves, collapse, combine
from wavesmith.sim.grid import coordinates
from wavesmith.sim.semantics.table import Array
from wavesmith.target import registers as reg
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, EXEC, FLAT_SCRATCH, OFF, SCC, TTMP0, VGPR0

_ID_BITS = 10
_GRID_YZ_VALID = 1 << 30


def _halves(value: Scalar) -> list[Scalar]:
    return [combine(DWORD.__and__, value), combine(int.__rshift__, value, 32)]


def _user_registers(dispatch: Dispatch) -> list[Scalar]:
    fields, target = dispatch.kernel.fields, dispatch.kernel.target
    scratch_start = [SCRATCH_OFFSET, dispatch.scratch_bytes]
    if target.has(Feature.FLAT_SCRATCH_POINTER):
        scratch_start = _halves(SCRATCH_BASE)
    offered = {
        "private_segment_buffer": scratch_descriptor(target, SCRATCH_BASE),
        "dispatch_ptr": _halves(dispatch.packet_address),
        "queue_ptr": _halves(dispatch.queue_address),
        "kernarg_segment_ptr": _halves(dispatch.kernarg_address),
        "dispatch_id": [0, 0],
        "flat_scratch_init": scratch_start,
        "private_segment_size": [dispatch.scratch_bytes],
    }
    values = [value for name in offered if fields[f"user_sgpr_{name}"] for value in offered[name]]
    first, count = (fields[f"user_sgpr_kernarg_preload_{part}"] for part in ("offset", "length"))
    preloaded = dispatch.arguments.data[4 * first : 4 * (first + count)]
    values += struct.unpack(f"<{len(preloaded) // 4}I", preloaded)
    return values[: fields["user_sgpr_count"]]


def _in_clusters(group_ids: Array, shape: list[int]) -> tuple[list[Scalar], Scalar]:
    """The clusters' ids; and, four bits each, the ids within them and the highest of those."""
    clusters, within = np.divmod(group_ids, np.array(shape)[:, None])
    fields = [*within, *[size - 1 for size in (*shape, math.prod(shape))]]
    packed = np.sum([np.broadcast_to(f, within[0].shape) << 4 * n for n, f in enumerate(fields)], 0)
    return [collapse(row) for row in clusters.tolist()], collapse(packed.tolist())


def _scalars(residents: Residents, ids: Array) -> list[Scalar]:
    fields, target = residents.kernel.fields, residents.target
    scalars: list[Scalar] = garbage(VGPR0).tolist()
    scalars[SCC] &= 1
    user = _user_registers(residents.dispatch)
    scalars[: len(user)] = user

    groups, numbers = divmod(ids, residents.waves_per_group)
    wanted = [fields[f"system_sgpr_workgroup_id_{axis}"] for axis in "xyz"]
    x, y, z = (collapse(row) for row in residents.group_ids[:, groups].tolist())
    system = []
    if shape := residents.kernel.cluster:
        (x, y, z), scalars[TTMP0 + 6] = _in_clusters(residents.group_ids[:, groups], shape)
    if target.has(Feature.GLOBAL_SCRATCH):
        scalars[reg.SCRATCH_BASE : reg.SCRATCH_BASE + 2] = _halves(global_scratch_bases(ids))
    if target.has(Feature.ARCHITECTED_SGPRS):
        scalars[TTMP0 + 9] = x
        scalars[TTMP0 + 8] = collapse((numbers << 25 | _GRID_YZ_VALID * any(wanted[1:])).tolist())
        if any(wanted[1:]):
            scalars[TTMP0 + 7] = combine(lambda y, z: y | z * wanted[2] << 16, y, z)
    else:
        system += [value for value, enabled in zip((x, y, z), wanted, strict=True) if enabled]
    if fields["system_sgpr_workgroup_info"]:
        index = numbers << 20 if target.has(Feature.WAVE_ID_IN_GROUP_INFO) else 0
        system.append(collapse(((numbers == 0) << 31 | index | residents.waves_per_group).tolist()))
    if fields["enable_private_segment"] and target.has(Feature.ARCHITECTED_FLAT_SCRATCH):
        scalars[FLAT_SCRATCH : FLAT_SCRATCH + 2] = _halves(flat_scratch(residents, ids))
    elif fields["enable_private_segment"]:
        system.append(scratch_offsets(residents, ids))
    first = fields["user_sgpr_count"]
    scalars[first : first + len(system)] = system

    lanes = collapse(np.minimum(residents.items[ids], target.wave_size).tolist())
    scalars[EXEC : EXEC + 2] = _halves(combine(lambda count: (1 << count) - 1, lanes))
    return scalars


@lru_cache(maxsize=16)
def _garbage_vectors(vgprs: int, agprs: int, size: int) -> dict[int, Array]:
    noise = garbage(size + OFF)
    numbers = [*range(VGPR0, VGPR0 + vgprs), *range(AGPR0, AGPR0 + agprs)]
    return {number: noise[number : number + size] for number in numbers}


@lru_cache(maxsize=16)
def _work_item_ids(target: Target, axes: int, shapes: bytes) -> list[Array]:
    """`shapes` has each wave's number in its group, and that group's width and height."""
    numbers, width, height = np.frombuffer(shapes, int).reshape(3, -1, 1)
    items = numbers * target.wave_size + np.arange(target.wave_size)
    ids = coordinates(items, width, height).astype(np.uint32).reshape(3, -1)[:axes]
    if target.has(Feature.PACKED_WORKITEM_IDS):
        return [np.bitwise_or.reduce([each << _ID_BITS * n for n, each in enumerate(ids)])]
    return list(ids)


def _vectors(residents: Residents, ids: Array) -> dict[int, Array]:
    kernel, target = residents.kernel, residents.target
    vectors = dict(_garbage_vectors(kernel.vgprs, kernel.agprs, len(ids) * target.wave_size))
    groups, numbers = divmod(ids, residents.waves_per_group)
    shapes = np.array([numbers, *residents.group_sizes[:2, groups]]).tobytes()
    axes = kernel.fields["system_vgpr_workitem_id"] + 1
    vectors.update(enumerate(_work_item_ids(target, axes, shapes), VGPR0))
    return vectors


def start(residents: Residents) -> Waves:
    """All the resident waves, at the kernel's first instruction."""
    kernel, ids = residents.kernel, np.flatnonzero(residents.barriers.existing)
    counters = Counters(counter_names(residents.target).capacities)
    waves = Waves(residents, ids, _scalars(residents, ids), _vectors(residents, ids), counters)
    waves.at = waves.pc = kernel.start
    waves.mode = kernel.mode
    if platform := residents.dispatch.platform:
        waves.clock = platform.clock
    return waves
