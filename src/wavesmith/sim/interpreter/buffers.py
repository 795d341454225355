"""What accesses through buffer resources do, and the loads that feed matrices through LDS."""

import numpy as np

from wavesmith.sim.interpreter.accesses import gather, locate, scatter
from wavesmith.sim.interpreter.lanes import (
    CERTAIN,
    OPEN,
    Array,
    Lanes,
    filled,
    from_bytes,
    to_bytes,
    wrapped,
)
from wavesmith.sim.interpreter.memory import Place
from wavesmith.sim.interpreter.steps import Step, meaning
from wavesmith.sim.interpreter.waves import first_lane, lane_numbers
from wavesmith.target.features import Feature

_ROW = 16


def _is_wide(step: Step) -> bool:
    target = step.group.launch.target
    return target is not None and target.has(Feature.WIDE_BUFFER_RANGE)


@meaning("amdgcn.make.buffer.rsrc")
def _make_resource(step: Step) -> Lanes:
    base, stride, records, flags = [arg.bits for arg in step.args]
    if _is_wide(step):
        fields = records % 2**45 << 57 | stride << 108 | flags % 16 << 124
        return step.result(base % 2**57 | fields)
    return step.result(base % 2**48 | stride << 48 | records % 2**32 << 64 | flags << 96)


def _base_and_size(step: Step, resource: Lanes) -> tuple[Array, Array]:
    bits = step.certain(resource, "takes its address from")[:, 0]
    used = bits[step.active]
    bits = used[:1] if (used == used[0]).all() else np.where(step.active, bits, 0)
    if _is_wide(step):
        if (bits >> 108 & 0x3FFFF).any():
            raise step.unsupported("a buffer resource with a stride")
        return (bits % 2**57).astype(np.int64), ((bits >> 57) % 2**45).astype(np.int64)
    # Up to GFX9, a raw access ignores the stride, which may ask the cache to swizzle.
    target = step.group.launch.target
    plain = target is not None and not target.has(Feature.BUFFER_CHECK_MODES)
    if (bits >> 48 & (0x8000 if plain else 0xFFFF)).any() or (bits >> 119 & 1).any():
        raise step.unsupported("a buffer resource with a stride")
    return (bits % 2**48).astype(np.int64), (bits >> 64 & 0xFFFFFFFF).astype(np.int64)


def locate_in_buffer(
    step: Step, resource: Lanes, offsets: list[Lanes], size: int, skip: int = 0, unit: int = 4
) -> list[tuple[slice, list[Place]]]:
    """The places of each part of a raw access, with its bytes. Lanes past the end have none.

    Each `unit` bytes have their own range check, so an access across the end comes in parts.
    """
    base, records = _base_and_size(step, resource)
    offset, scalar_offset = map(step.addresses, offsets)
    room = np.where(step.active, records - offset - skip, 0)
    width = unit if np.count_nonzero((room > 0) & (room < size)) else size
    parts = []
    for start in range(0, size, width):
        end = min(start + width, size)
        lanes = np.flatnonzero(room >= end)
        if ((room - scalar_offset)[lanes] < end).any():
            raise step.unsupported("a scalar offset past a buffer's end, where processors differ")
        addresses = (base + offset + scalar_offset + skip + start)[lanes]
        parts.append((slice(start, end), step.group.memory.locate(lanes, addresses, end - start)))
    return parts


def _read(step: Step, parts: list[tuple[slice, list[Place]]]) -> tuple[Array, Array]:
    found = [gather(step, places, span.stop - span.start) for span, places in parts]
    data, doubt = [np.concatenate(columns, axis=1) for columns in zip(*found, strict=True)]
    return data, doubt


@meaning("amdgcn.raw.ptr.buffer.load")
def _load(step: Step) -> Lanes:
    """As for any load, what is at an open address is open."""
    resource, offset, scalar_offset = step.args[:3]
    vague = offset.taint() == OPEN
    step.group.launch.has_open_address |= bool((vague[:, 0] & step.active).any())
    sure = step.only(~vague[:, 0])
    if not sure.active.any():
        return filled(step.type, len(vague), 0, OPEN)
    parts = locate_in_buffer(sure, resource, [offset, scalar_offset], step.type.stored_bytes)
    return from_bytes(step.type, *_read(step, parts)).tainted(np.where(vague, OPEN, CERTAIN))


@meaning("amdgcn.raw.ptr.buffer.store")
def _store(step: Step) -> None:
    data, doubt = to_bytes(step.args[0])
    for span, places in locate_in_buffer(step, step.args[1], step.args[2:4], data.shape[1]):
        scatter(step, places, data[:, span], None if doubt is None else doubt[:, span])


@meaning(
    *[f"amdgcn.{name}.lds" for name in ("global.load", "load.to", "raw.ptr.buffer.load")],
    *[f"amdgcn.{name}.lds" for name in ("global.load.async", "load.async.to")],
    "amdgcn.raw.ptr.buffer.load.async.lds",
)
def _load_to_lds(step: Step) -> None:
    """A wave's lanes fill consecutive slots. The data is taken to be there at once."""
    size, offset = step.constant(2), step.constant(-2)
    if size not in (1, 2, 4, 12, 16):
        raise step.unsupported(f"a load of {size} bytes to LDS")
    if ".buffer." in step.value.symbol:
        data, doubt = _read(
            step, locate_in_buffer(step, step.args[0], step.args[3:5], size, offset)
        )
    else:
        offset = step.args[3].signed.item(0)
        data, doubt = gather(step, locate(step, step.args[0], size, offset), size)
    data, doubt = [np.pad(each, ((0, 0), (0, -size % 4))) for each in (data, doubt)]
    # The pointer is that of the wave's first active lane.
    slots = first_lane(step, step.args[1], "takes its address from") + lane_numbers(step) * (
        4 if size <= 4 else 16
    )
    pointer = wrapped(step.args[1].type, slots + offset)
    scatter(step, locate(step, pointer, data.shape[1]), data, doubt)


@meaning(*[f"amdgcn.ds.read.tr{width}.b64" for width in (4, 8, 16)])
def _read_transposed(step: Step) -> Lanes:
    """What 16 lanes read, end to end, is a matrix with 16 columns. Each of them gets a column."""
    if step.type.bits != 64:
        raise step.unsupported(f"this type of {step.value.symbol}")
    step.require_whole_waves("reads a transposed matrix")
    step.forbid(
        step.addresses(step.args[0]) & 7 != 0, "uses an address that is not aligned to 8 bytes"
    )
    width = int(step.value.symbol.split(".")[4].removeprefix("tr"))
    data, doubt = gather(step, locate(step, step.args[0], 8), 8)

    def transposed(parts: Array) -> Array:
        """They are bytes, or halves of bytes."""
        return (
            parts.reshape(-1, 64 // width, _ROW, max(width // 8, 1))
            .swapaxes(1, 2)
            .reshape(len(data), -1)
        )

    if width > 4:
        return from_bytes(step.type, transposed(data), transposed(doubt))
    halves = transposed(np.stack([data & 15, data >> 4], axis=2))
    doubt = transposed(
        np.where(doubt == CERTAIN, CERTAIN, np.maximum(doubt, OPEN)).repeat(2, axis=1)
    )
    data = halves[:, ::2] | halves[:, 1::2] << 4
    return from_bytes(step.type, data, np.maximum(doubt[:, ::2], doubt[:, 1::2]))
