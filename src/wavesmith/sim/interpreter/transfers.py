"""What gfx1250's copies between memory and LDS do, and its other loads. A copy is done at once."""

import numpy as np

from wavesmith.ir import types
from wavesmith.sim.interpreter.accesses import gather, load, locate, scatter
from wavesmith.sim.interpreter.lanes import Array, Lanes, from_bytes, to_bytes
from wavesmith.sim.interpreter.memory import APERTURES, Place
from wavesmith.sim.interpreter.steps import Step, meaning

_SIZES = (8, 32, 64, 128)
_BEYOND_LDS = 2**31 - 1  # the address by which Triton leaves a lane out


@meaning(
    *[
        f"amdgcn.{who}.load.async.to.lds.b{bits}"
        for who in ("global", "cluster")
        for bits in _SIZES
    ],
    *[f"amdgcn.global.store.async.from.lds.b{bits}" for bits in _SIZES],
)
def _copy(step: Step) -> None:
    size, offset = int(step.value.symbol.rpartition(".b")[2]) // 8, step.args[2].signed.item(0)
    source, destination = step.args[:2]
    if ".store." in step.value.symbol:
        source, destination = destination, source
    else:
        step = step.only(
            (step.addresses(destination).astype(np.int64) + offset) % 2**32 < _BEYOND_LDS
        )
    data = gather(step, locate(step, source, size, offset), size)
    scatter(step, locate(step, destination, size, offset), *data)


@meaning(
    *[f"amdgcn.cluster.load.b{bits}" for bits in _SIZES[1:]],
    *[
        f"amdgcn.{space}.load.monitor.b{bits}"
        for space in ("global", "flat")
        for bits in _SIZES[1:]
    ],
)
def _load(step: Step) -> Lanes:
    return load(step, step.args[0], step.type)


@meaning("amdgcn.ds.load.tr16.b128", "amdgcn.ds.load.tr8.b64")
def _load_transposed(step: Step) -> Lanes:
    """Eight lanes read the rows of a square and get its columns. Of bytes, a square's rows are read
    by four lanes of one eight and the same four of the next."""
    size = int(step.value.symbol.rpartition(".b")[2]) // 8
    if step.type.stored_bytes != size:
        raise step.unsupported(f"this type of {step.value.symbol}")
    step.require_whole_waves("reads a transposed matrix")
    lane, row = np.indices((len(step.active), 8))
    readers = lane & ~7 | row
    if size == 8:
        readers = lane & ~15 | (lane & 8) >> 1 | (row & 4) << 1 | row & 3
    parts = gather(step, locate(step, step.args[0], size), size)
    data, doubt = [each.reshape(len(lane), 8, -1)[readers, lane & 7] for each in parts]
    return from_bytes(step.type, data.reshape(-1, size), doubt.reshape(-1, size))


def _tile(step: Step, groups: list[int], loads: bool) -> tuple[int, Array, Array, Array] | None:
    """An element's size; and for each its address in memory and in LDS, and whether it exists."""

    def field(group: int, first: int, width: int) -> int:
        return groups[group] >> first & (1 << width) - 1

    if not field(0, 0, 2):
        return None
    if field(0, 31, 1) or field(1, 18, 2):
        raise step.unsupported("a tensor descriptor that gathers, iterates or names a barrier")
    size = 1 << field(1, 16, 2)
    dimensions = [  # the extent, the tile's side, and the stride
        (field(1, 48, 32), field(1, 112, 16), 1),
        (field(1, 80, 32), field(1, 128, 16), field(1, 160, 48)),
        (field(2, 0, 32), field(1, 144, 16), field(1, 208, 48)),
        (field(2, 32, 32), field(2, 112, 16), field(2, 64, 48)),
        (field(3, 48, 32), field(3, 80, 16), field(3, 0, 48)),
    ]
    elements, exists = np.zeros(min(dimensions[0][1], 1), np.int64), np.ones(1, bool)
    for extent, side, stride in dimensions:
        if side:
            if side * len(elements) > 1 << 20:
                raise step.undefined("copies a tile that is larger than LDS", 0)
            elements = np.add.outer(np.arange(side) * stride, elements).ravel()
            exists = np.logical_and.outer(np.arange(side) < extent, exists).ravel()
    places = np.arange(len(elements)) * size
    if loads and field(1, 20, 1):
        places += places // (8 << field(1, 22, 3)) * (4 + 4 * field(1, 25, 7))
    lds = APERTURES[types.LOCAL] + field(0, 32, 32) + places
    return size, field(0, 64, 57) + elements * size, lds, exists[: len(elements)]


@meaning(*[f"amdgcn.tensor.{way}.lds{d}" for way in ("load.to", "store.from") for d in ("", ".d2")])
def _move_tiles(step: Step) -> None:
    """Each wave moves one, as its first active lane describes it. What does not exist reads 0."""
    memory, loads = step.group.memory, ".load." in step.value.symbol
    for group in step.args[:-1]:
        step.require_certain(group, "takes a tensor descriptor from")
    descriptors = [to_bytes(group)[0] for group in step.args[:-1]]
    lanes = np.flatnonzero(step.active)
    for lane in lanes[np.unique(lanes // step.group.launch.wave_size, return_index=True)[1]]:
        groups = [int.from_bytes(each[lane].tobytes(), "little") for each in descriptors]
        if (tile := _tile(step, [*groups, 0, 0], loads)) is None:
            continue
        size, addresses, lds, exists = tile
        sources, destinations = (addresses, lds) if loads else (lds, addresses)
        data, doubt = np.zeros((len(lds), size), np.uint8), np.zeros((len(lds), size), np.uint64)
        for place in memory.locate(np.flatnonzero(exists), sources[exists], size):
            own = Place(place.region, np.full(len(place.lanes), lane), place.cells)
            data[place.lanes], doubt[place.lanes] = memory.get(own)
        written = np.flatnonzero(exists | loads)
        for place in memory.locate(written, destinations[written], size):
            own = Place(place.region, np.full(len(place.lanes), lane), place.cells)
            memory.put(step.writer, own, data[place.lanes], doubt[place.lanes])
