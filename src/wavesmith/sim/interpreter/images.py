"""The image intrinsics, and buffer accesses that convert a format.

Their operands are picked apart here. What a texture unit makes of them is shared with the emulator.
"""

from collections.abc import Callable

import numpy as np

from wavesmith.ir import types
from wavesmith.ir.image_intrinsics import ImageIntrinsic, find_image_intrinsic
from wavesmith.ir.types import Type
from wavesmith.sim.interpreter import atomics
from wavesmith.sim.interpreter.accesses import gather, scatter
from wavesmith.sim.interpreter.lanes import (
    CERTAIN,
    OPEN,
    Array,
    Lanes,
    aggregate,
    choose,
    filled,
    to_bytes,
    wrapped,
)
from wavesmith.sim.interpreter.memory import Place
from wavesmith.sim.interpreter.steps import Step, meaning
from wavesmith.sim.textures import formats, operations
from wavesmith.sim.textures.descriptors import View, sampler_of, view_of
from wavesmith.sim.textures.formats import Format, NotEmulated
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

_SWIZZLES = 1 << 63 | 1 << 62 | 1 << 119


def _target(step: Step) -> Target:
    if step.group.launch.target is None:
        raise step.unsupported("a descriptor, without a processor to say what it means")
    return step.group.launch.target


def _by_descriptors(
    step: Step, descriptors: list[Lanes], access: Callable[[Step, list[int]], Lanes | None]
) -> Lanes | None:
    """`access` is given the lanes that have the same descriptors, with their bits."""
    for each in descriptors:
        step.require_certain(each, "takes a descriptor from")
    rows = [to_bytes(each)[0] for each in descriptors]
    whole, left, result = np.concatenate(rows, axis=1), step.active.copy(), None
    while left.any():
        first = left.argmax()
        same = (whole == whole[first]).all(axis=1)
        left &= ~same
        part = step.only(same)
        try:
            made = access(part, [int.from_bytes(each[first].tobytes(), "little") for each in rows])
        except NotEmulated as error:
            raise step.unsupported(str(error)) from None
        result = (
            made if result is None or made is None else choose(part.active[:, None], made, result)
        )
    return result


def _places(step: Step, addresses: Array, wanted: Array, size: int) -> list[Place]:
    lanes = np.flatnonzero(wanted & step.active)
    return step.group.memory.locate(lanes, addresses[lanes], size)


def _columns(data: Lanes) -> list[Array]:
    return list(data.raw.astype(np.uint32).T)


class _Reader:
    """A result is open where a texel, or any part of the address, is in doubt."""

    def __init__(self, step: Step, operands: list[Lanes]) -> None:
        self.step = step
        self.is_open = np.zeros(len(step.active), bool)
        for operand in operands:
            self.is_open |= operand.taint().any(axis=1)
        step.group.launch.has_open_address |= bool((self.is_open & step.active).any())
        self.active = step.active & ~self.is_open

    def fetch(self, addresses: Array, wanted: Array, size: int) -> Array:
        data, doubt = gather(self.step, _places(self.step, addresses, wanted, size), size)
        self.is_open |= doubt.any(axis=1)
        return data

    def result(self, channels: list[Array]) -> Lanes:
        step, count = self.step, len(self.is_open)
        type: Type = step.type.members[0] if step.type.kind == types.STRUCT else step.type
        bits = np.stack([*channels, *[channels[0]] * type.count][: type.count], axis=1)
        is_open = self.is_open[:, None] | (np.arange(type.count) >= len(channels))
        made = wrapped(type, bits).tainted(np.where(is_open, OPEN, CERTAIN))
        return made if type is step.type else aggregate(step.type, [made, filled(types.I32, count)])


def _store(step: Step, places: list[Place], texels: Array, is_verbatim: bool) -> None:
    """Only channels that are stored as they are keep a doubt that says how inexact they are."""
    doubt = to_bytes(step.args[0])[1]
    if doubt is not None and (not is_verbatim or doubt.shape[1] < texels.shape[1]):
        doubt = np.broadcast_to(np.where(doubt.any(axis=1), OPEN, CERTAIN)[:, None], texels.shape)
    scatter(step, places, texels, None if doubt is None else doubt[:, : texels.shape[1]])


def _is_verbatim(format: Format, selects: int, data: Lanes) -> bool:
    is_in_order = (selects ^ formats.IDENTITY) & (1 << 3 * len(format.widths)) - 1 == 0
    return format.is_whole and is_in_order and data.type.scalar.bits == 32


def access_image(step: Step) -> Lanes | None:
    intrinsic = find_image_intrinsic(step.value.symbol)
    if intrinsic is None:
        raise step.unsupported(step.value.symbol)
    target, count = _target(step), 2 if intrinsic.image.has_sampler else 1

    def access(part: Step, bits: list[int]) -> Lanes | None:
        sampler = sampler_of(bits[-1], target) if count > 1 else {}
        return _access(part, intrinsic, view_of(bits[0], target), sampler)

    return _by_descriptors(step, step.args[intrinsic.resource :][:count], access)


def _access(
    step: Step, intrinsic: ImageIntrinsic, view: View | None, sampler: dict[str, int]
) -> Lanes | None:
    image, operands = intrinsic.image, step.args[intrinsic.first_part : intrinsic.resource]
    address = {
        name: operations.address_part(image, name, each.raw[:, 0], each.type.bits == 16)
        for name, each in zip(intrinsic.parts, operands, strict=True)
    }
    dmask = step.constant(intrinsic.data_count) & 15
    if not intrinsic.data_count:
        if step.type is types.VOID:
            return None
        if image.takes_derivatives:
            quads = step.active.reshape(-1, 4).all(axis=1).repeat(4)
            step.forbid(~quads, "takes a derivative in a quad with lanes inactive")
        reader = _Reader(step, operands)
        channel = (step.type.members or [step.type])[0].scalar
        unorm = step.constant(intrinsic.resource + 2) if image.has_sampler else 1
        modifiers = {"dmask": dmask, "unorm": unorm, "d16": channel.bits == 16}
        channels = operations.read(
            image, view, sampler, address, modifiers, reader.active, reader.fetch
        )
        reader.is_open |= not dmask
        return reader.result(channels)
    for operand in operands:
        step.require_certain(operand, "takes its address from")
    if view is None:
        return filled(step.type, len(step.active)) if intrinsic.is_atomic else None
    places, data = _places(step, *operations.locate(view, address), view.format.size), step.args[0]
    if intrinsic.is_atomic:
        step.forbid(
            np.full(len(step.active), data.type.size != view.format.size),
            "has an atomic of another size than the texels'",
        )
        return atomics.update(step, places, step.args[: intrinsic.data_count][::-1])
    if dmask.bit_count() > data.type.count or not dmask:
        raise step.unsupported("a store whose dmask does not match its data")
    texels = operations.texels_for(image, view, _columns(data), dmask, data.type.scalar.bits == 16)
    _store(
        step,
        places,
        texels,
        _is_verbatim(view.format, view.selects, data) and dmask & dmask + 1 == 0,
    )
    return None


@meaning(
    *[
        f"amdgcn.{kind}{pointer}.{access}"
        for kind in ("raw", "struct")
        for pointer in ("", ".ptr")
        for way in ("load", "store")
        for access in (f"buffer.{way}.format", f"tbuffer.{way}")
    ]
)
def _access_formatted(step: Step) -> Lanes | None:
    resource, *rest = step.args[step.type is types.VOID :]
    operands = rest[: 2 + (".struct." in step.value.symbol)]
    return _by_descriptors(step, [resource], lambda part, bits: _formatted(part, bits[0], operands))


def _formatted(step: Step, bits: int, operands: list[Lanes]) -> Lanes | None:
    target, is_load = _target(step), step.type is not types.VOID
    format, selects = formats.buffer_format(bits >> 96, target), bits >> 96 & 0xFFF
    if ".tbuffer." in step.value.symbol:
        format = formats.numbered_format(step.constant(-2) & 127, target)
        selects = formats.IDENTITY
    reader = _Reader(step, [])
    if format is None:
        return reader.result([np.zeros(len(step.active), np.uint32)] * 4) if is_load else None
    addresses, inside = _in_buffer(step, bits, [*map(step.addresses, operands)], format.size)
    if is_load:
        loaded = format.load(reader.fetch(addresses, inside, format.size), selects)
        is_short = (step.type.members or [step.type])[0].scalar.bits == 16
        return reader.result(list((format.narrowed(loaded) if is_short else loaded).T))
    data, is_short = _columns(step.args[0]), step.args[0].type.scalar.bits == 16
    data = [format.widened(each) for each in data] if is_short else data
    given = formats.completed(data, (1 << len(data)) - 1, target)
    texels = format.encode(formats.unselected(given, selects))
    places = _places(step, addresses, inside, format.size)
    _store(step, places, texels, _is_verbatim(format, selects, step.args[0]))
    return None


def _in_buffer(step: Step, bits: int, operands: list[Array], size: int) -> tuple[Array, Array]:
    """Of the range checks, only those for rows of elements and for plain bytes."""
    *index, offset, scalar_offset = operands
    stride, records = bits >> 48 & 0x3FFF, bits >> 64 & 0xFFFFFFFF
    check = bits >> 124 & 3 if _target(step).has(Feature.BUFFER_CHECK_MODES) else -1
    is_row = bool(index and stride) and check < 2
    if bits & _SWIZZLES or (not is_row and (stride or check not in (-1, 3))):
        raise step.unsupported("a buffer resource that is swizzled, or checked in another way")
    addresses = bits % 2**48 + scalar_offset + offset + sum(index) * stride
    if is_row:
        return addresses, (index[0] < records) & ((check != 0) | (offset + size <= stride))
    return addresses, offset + size + scalar_offset * (check == 3) <= records
