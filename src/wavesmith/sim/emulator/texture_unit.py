"""Image instructions, and buffer accesses that convert a format."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np

from wavesmith.sim.emulator import transfer
from wavesmith.sim.emulator.atomic_unit import Atomic
from wavesmith.sim.emulator.buffers import buffer_locator
from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.memory import Piece, element_type
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.transfer import gather, in_turn, scatter
from wavesmith.sim.emulator.waves import Waves, uniform
from wavesmith.sim.semantics.table import Array
from wavesmith.sim.textures import formats, operations
from wavesmith.sim.textures.descriptors import View, sampler_of, view_of
from wavesmith.sim.textures.formats import Format, NotEmulated
from wavesmith.sim.textures.sampling import Address
from wavesmith.target.features import Feature
from wavesmith.target.images import DIMENSIONS, Dimension
from wavesmith.target.instructions import Flag

_CUBE = 3


def _descriptor(site: Site, slot: str, dwords: int) -> Callable[[Waves], int]:
    """Waves that disagree on it part."""
    first = site.operand(slot)
    site.note_read(first, dwords)
    return lambda waves: sum(uniform(waves.scalars[first + n]) << 32 * n for n in range(dwords))


def _checked(site: Site, run: Action) -> Action:
    """The counters come last, since waves may yet part."""

    def attempt(waves: Waves) -> None:
        try:
            run(waves)
        except NotEmulated as error:
            raise unsupported(str(error)) from None

    return in_turn([attempt, transfer.memory_issuer(site)])


def _are_paired(site: Site, is_short: bool) -> bool:
    return is_short and not site.target.has(Feature.UNPACKED_D16)


def _channel_writer(site: Site, count: int, is_short: bool) -> Callable[[Waves, list[Array]], None]:
    """With tfe, a dword follows that says that all was resident."""
    is_paired, first = _are_paired(site, is_short), site.inst.operands[0]
    dwords = (count + 1) // 2 if is_paired else count
    writers = [site.vector_result(first + n) for n in range(dwords + site.inst.modifier("tfe"))]

    def write(waves: Waves, channels: list[Array]) -> None:
        if is_paired:
            channels = [*channels, waves.vectors[first + dwords - 1] >> 16]
            channels = [channels[2 * n] | channels[2 * n + 1] << 16 for n in range(dwords)]
        for index, writer in enumerate(writers):
            writer(waves, np.ascontiguousarray([*channels, np.zeros_like(channels[0])][index]))

    return write


def _channel_reader(site: Site, count: int, is_short: bool) -> Callable[[Waves], list[Array]]:
    shift, first = int(_are_paired(site, is_short)), site.operand("vdata")
    readers = [site.vector_register(first + (n >> shift)) for n in range(count)]
    return lambda waves: [read(waves) >> 16 * (n & shift) for n, read in enumerate(readers)]


def _as_rows(data: Array) -> Array:
    return data.view(np.uint8).reshape(len(data), -1)


def _as_elements(rows: Array) -> Array:
    return np.ascontiguousarray(rows).view(element_type(rows.shape[1]))[:, 0]


def _pieces(waves: Waves, addresses: Array, wanted: Array, size: int) -> list[Piece]:
    lanes = np.flatnonzero(wanted)
    return waves.residents.memory.resolve(addresses[lanes], lanes, size)


class _Image:
    def __init__(self, site: Site) -> None:
        image = site.inst.form.instruction.image
        assert image is not None
        if image.ray:
            raise unsupported("ray tracing")
        self.site = site
        self.image = image
        self.resource = _descriptor(site, "srsrc", 4 if site.inst.modifier("r128") else 8)
        self.dmask = site.inst.modifier("dmask")
        self.is_short = bool(site.inst.modifier("d16"))
        self.address_reader = cache(self._address_reader)
        self.dimension = None
        if site.target.has(Feature.IMAGE_DIMENSION):
            self.dimension = DIMENSIONS[site.inst.modifier("dim")]
            site.reads |= self.address_reader(self.dimension)[0].reads

    def _address_reader(self, dimension: Dimension) -> tuple[Site, Callable[[Waves], Address]]:
        inst, image, own = self.site.inst, self.image, self.site.variant(self.site.inst)
        a16, *scattered = inst.modifier("a16"), *inst.operands[1 : 1 + inst.form.address_count]
        parts = []
        for index, names in enumerate(image.address(dimension, bool(a16))):
            position = min(index, len(scattered) - 1)
            read = own.vector_register(scattered[position] + index - position)
            parts += [
                (n, read, 16 * at, image.is_short(n, bool(a16))) for at, n in enumerate(names)
            ]
        return own, lambda waves: {
            name: operations.address_part(image, name, read(waves) >> shift, is_short)
            for name, read, shift, is_short in parts
        }

    def prepare(self, waves: Waves) -> tuple[View | None, Address]:
        """Before GFX10, the descriptor says how many registers the address has."""
        view, dimension = view_of(self.resource(waves), self.site.target), self.dimension
        if dimension is None:
            dimension = DIMENSIONS[0] if view is None else view.dimension
            if dimension.has_layers and dimension is not DIMENSIONS[_CUBE]:
                has_layer = self.site.inst.modifier("da")
                dimension = dimension if has_layer else DIMENSIONS[dimension.gradients - 1]
            own = self.address_reader(dimension)[0]
            waves.residents.budget.check(own.reads)
            own.check_waits(waves)
        return view, self.address_reader(dimension)[1](waves)

    def bind_read(self) -> Action:
        site, image = self.site, self.image
        count = 4 if image.gathers else max(self.dmask.bit_count(), 1)
        write = _channel_writer(site, count, self.is_short)
        sampler = _descriptor(site, "ssamp", 4) if image.has_sampler else lambda waves: 0
        modifiers = {name: site.inst.modifier(name) for name in ("dmask", "unorm", "d16")}

        def run(waves: Waves) -> None:
            def fetch(addresses: Array, wanted: Array, size: int) -> Array:
                return _as_rows(gather(waves, _pieces(waves, addresses, wanted, size), size))

            state, (view, address) = sampler_of(sampler(waves), site.target), self.prepare(waves)
            write(
                waves,
                operations.read(
                    image, view, state, address, modifiers, waves.active_flags(), fetch
                ),
            )

        return run

    def bind_store(self) -> Action:
        read = _channel_reader(self.site, max(self.dmask.bit_count(), 1), self.is_short)

        def run(waves: Waves) -> None:
            view, address = self.prepare(waves)
            if view is not None:
                rows = operations.texels_for(
                    self.image, view, read(waves), self.dmask, self.is_short
                )
                scatter(waves, self._located(waves, view, address), _as_elements(rows))

        return run

    def _located(self, waves: Waves, view: View, address: Address) -> list[Piece]:
        addresses, inside = operations.locate(view, address)
        return _pieces(waves, addresses, inside & waves.active_flags(), view.format.size)

    def bind_atomic(self) -> Action:
        site, first = self.site, self.site.inst.operands[0]
        action = site.name.removeprefix("image_atomic_")
        is_wide = self.dmask.bit_count() == (4 if "cmpswap" in action else 2)
        atomic = Atomic(site, f"image_atomic_{action.replace('_flt', '_f32')}{'_x2' * is_wide}")

        def locate(waves: Waves) -> list[Piece]:
            view, address = self.prepare(waves)
            if view is not None and view.format.size != atomic.width:
                raise Violation(f"a {atomic.width}-byte atomic meets texels of {view.format.size}")
            return [] if view is None else self._located(waves, view, address)

        data = [first, first + atomic.dwords] if atomic.compares else [first]
        return atomic.bind(data, first if site.inst.form.result_count else None, locate)


def _image(site: Site) -> Action:
    unit = _Image(site)
    if site.flags & Flag.ATOMIC:
        return _checked(site, unit.bind_atomic())
    return _checked(site, unit.bind_store() if site.flags & Flag.STORES else unit.bind_read())


def _formatted(site: Site) -> Action:
    """An element is in range whole, or not at all. A typed access brings its own format."""
    parts = re.fullmatch(r"(t?)buffer_(\w+)_format_(d16_)?(hi_)?(x\w*)", site.name)
    if parts is None or site.inst.form.loads_to_lds:
        raise unsupported()
    is_typed, is_short, is_high, count = *map(bool, parts.group(1, 3, 4)), len(parts[5])
    locator, last = cache(lambda size: buffer_locator(site, size, 0)), site.operand("srsrc") + 3
    locator(4)  # which notes the registers that any of them reads

    def describe(waves: Waves) -> tuple[Format | None, int]:
        dword = uniform(waves.scalars[last])
        if not is_typed:
            return formats.buffer_format(dword, site.target), dword & 0xFFF
        format = formats.numbered_format(site.inst.modifier("format"), site.target)
        return format, formats.IDENTITY

    if parts[2] == "store":
        read = _channel_reader(site, count, is_short)

        def store(waves: Waves) -> None:
            format, selects = describe(waves)
            if format is not None:
                data = [each >> 16 * is_high for each in read(waves)]
                data = [format.widened(each) for each in data] if is_short else data
                bits = formats.completed(data, (1 << count) - 1, site.target)
                rows = format.encode(formats.unselected(bits, selects))
                scatter(waves, locator(format.size)(waves), _as_elements(rows))

        return _checked(site, store)
    write, first = _channel_writer(site, count + is_high, is_short), site.inst.operands[0]

    def load(waves: Waves) -> None:
        format, selects = describe(waves)
        bits = np.zeros((waves.size, 4), np.uint32)
        if format is not None:
            texels = gather(waves, locator(format.size)(waves), format.size)
            bits = format.load(_as_rows(texels), selects)
            bits = format.narrowed(bits) if is_short else bits
        write(waves, [waves.vectors[first] & 0xFFFF] * is_high + list(bits.T[:count]))

    return _checked(site, load)


BINDERS: dict[str, Binder] = {r"image_\w+": _image, r"t?buffer_\w+_format_\w+": _formatted}
