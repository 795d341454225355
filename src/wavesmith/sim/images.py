"""Images and samplers as arguments. Each becomes what ROCm's runtime would pass: a pointer to its
descriptor. An image's texels are copied to where that says, in the layout that it says."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wavesmith.errors import Error
from wavesmith.sim.grid import Pointer
from wavesmith.sim.semantics.table import Array
from wavesmith.sim.textures import formats, sampling
from wavesmith.sim.textures.descriptors import LOD_UNIT, View, sampler_bits
from wavesmith.sim.textures.formats import Format, NotEmulated
from wavesmith.target.features import Feature
from wavesmith.target.images import DIMENSIONS
from wavesmith.target.processors import Target
from wavesmith.target.texels import DATA_FORMATS, NUMBER_FORMATS

IMAGE_DWORDS = 12  # the descriptor, HSA's numbers for the type and the order, and the width
_SAMPLER_DWORDS = 8
_FIRST_ADDRESS = 0x3000_0000_0000
_SPACING = 1 << 36
_KINDS = {each.spelling: each for each in DIMENSIONS if not each.has_samples}
_BUFFER = "buffer"  # a row of texels that is reached through a buffer's descriptor
# By the order of the channels in memory: their selects, and HSA's number.
_ORDERS = {
    "R": ("R001", 1), "RG": ("RG01", 3), "RGBA": ("RGBA", 8), "BGRA": ("BGRA", 9), "A": ("000R", 0),
    "sRGBA": ("RGBA", 14), "sBGRA": ("BGRA", 15), "intensity": ("RRRR", 16),
    "luminance": ("RRR1", 17),
}  # fmt: skip
_HSA_TYPES = {
    "SNORM8": 0, "SNORM16": 1, "UNORM8": 2, "SRGB8": 2, "UNORM16": 3, "SINT8": 8, "SINT16": 9,
    "SINT32": 10, "UINT8": 11, "UINT16": 12, "UINT32": 13, "FLOAT16": 14, "FLOAT32": 15,
}  # fmt: skip
_ADDRESSING = {
    "repeat": sampling.WRAP,
    "mirrored_repeat": sampling.MIRROR,
    "clamp_to_edge": sampling.CLAMP,
    "clamp": sampling.BORDER,
    "none": sampling.BORDER,
}
_FILTERS = ("nearest", "linear")
_COMPARISONS = ("never", "<", "==", "<=", ">", "!=", ">=", "always")
_LAST_LOD = 15


def _choice(name: str, given: object, choices: Sequence[str]) -> int:
    if not isinstance(given, str) or given not in choices:
        raise Error(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")
    return choices.index(given)


@dataclass(frozen=True)
class Sampler:
    """`addressing` is as OpenCL names it, for all axes or for each. `clamp` gives a border."""

    normalised: bool = False
    addressing: str | Sequence[str] = "clamp_to_edge"
    filter: str = "nearest"
    mip_filter: str = "nearest"
    comparison: str = "never"

    def descriptor(self, target: Target) -> Array:
        modes = self.addressing if isinstance(self.addressing, list | tuple) else [self.addressing]
        is_linear = _choice("a sampler's filter", self.filter, _FILTERS)
        values = {
            "unnormalised": int(not self.normalised),
            "truncates": 1 - is_linear,
            "max_lod": _LAST_LOD * LOD_UNIT,
            "magnify": is_linear,
            "minify": is_linear,
            "level_filter": 1 + _choice("a sampler's mip_filter", self.mip_filter, _FILTERS),
            "comparison": _choice("a sampler's comparison", self.comparison, _COMPARISONS),
        }
        for axis, mode in zip("xyz", [*modes, *modes[-1:] * 2], strict=False):
            _choice("a sampler's addressing", mode, list(_ADDRESSING))
            values[f"mode_{axis}"] = _ADDRESSING[str(mode)]
        return np.frombuffer(sampler_bits(values, target).to_bytes(16, "little"), np.uint32)


@dataclass(frozen=True, eq=False)
class Image:
    """`array` is indexed by z or layer, y, x, and channel, leaving out those that it lacks.

    `kind` is 1d, 2d, 3d, cube, 1darray, 2darray or buffer. With `normalised`, integers stand for
    fractions. `mipmaps` are the smaller levels. With a `sampler` it is a texture object of HIP.
    """

    array: Array
    kind: str = "2d"
    normalised: bool = False
    order: str = ""  # of the channels in memory; R, RG or RGBA unless it is given
    mipmaps: Sequence[Array] = field(default=(), repr=False)
    sampler: Sampler | None = None


def describe(
    image: Image, shape: Sequence[int], dtype: np.dtype[Any], target: Target, base: int
) -> View:
    """For texels of this type, in an array of this shape, which need not be the image's own."""
    _choice("an image's kind", image.kind, [*_KINDS, _BUFFER])
    dimension = _KINDS.get(image.kind, DIMENSIONS[0])
    rank = len(dimension.coordinates)
    if len(shape) not in (rank, rank + 1) or 0 in shape:
        raise Error(f"a {image.kind} image takes {rank} axes and maybe channels, not {shape}")
    channels = shape[rank] if len(shape) > rank else 1
    order = image.order or "RGBA"[:channels]
    if order not in _ORDERS or len(set(_ORDERS[order][0]) - {"0", "1"}) != channels:
        raise Error(f"an image has 1, 2 or 4 channels, in one of the orders {', '.join(_ORDERS)}")
    selects = sum("01  RGBA".index(name) << 3 * n for n, name in enumerate(_ORDERS[order][0]))
    width, *others = reversed(shape[:rank])
    height, depth = (1, others[0]) if image.kind == "1darray" else (*others, 1, 1)[:2]
    if image.kind == "cube" and depth % 6:
        raise Error(f"a cube has six faces, so its image cannot have {depth} layers")
    format, levels = _format(image, dtype, channels, order), 1 + len(image.mipmaps)
    view = (target, base, format, selects, dimension, width, height, depth)
    return View(*view, levels=levels, last_level=levels - 1)


def _format(image: Image, dtype: np.dtype[Any], channels: int, order: str) -> Format:
    number = {"f": "FLOAT", "u": "UINT", "i": "SINT"}.get(dtype.kind, "")
    if image.normalised or order[0] == "s":
        number = "SRGB" if order[0] == "s" and number == "UINT" else number.replace("INT", "NORM")
    if f"{number}{8 * dtype.itemsize}" not in _HSA_TYPES or not dtype.isnative:
        raise Error(f"an image cannot have {'normalised ' * image.normalised}texels of {dtype}")
    data = DATA_FORMATS.index("_".join([str(8 * dtype.itemsize)] * channels))
    return Format(data, NUMBER_FORMATS.index(number))


def record(image: Image, view: View) -> Array:
    """What a kernel gets the address of."""
    target, format = view.target, view.format
    if not target.has(Feature.IMAGES) and image.kind != _BUFFER:
        raise Error(f"{target.name} has no images")
    try:
        bits = _buffer_bits(view) if image.kind == _BUFFER else view.bits()
    except NotEmulated as error:
        raise Error(f"the image is too large for {target.name}: it needs {error}") from None
    words = np.zeros(IMAGE_DWORDS + _SAMPLER_DWORDS, np.uint32)
    words[:8] = np.frombuffer(bits.to_bytes(32, "little"), np.uint32)
    order = _ORDERS[image.order or "RGBA"[: len(format.widths)]][1]
    words[8:11] = _HSA_TYPES[f"{format.number}{format.widths[0]}"], order, view.width
    if image.sampler is not None:
        words[IMAGE_DWORDS:][:4] = image.sampler.descriptor(target)
    return words


def _buffer_bits(view: View) -> int:
    target, (data, number) = view.target, view.format.pair
    if number > 7:
        raise Error("a buffer cannot hold sRGB")
    last, records = view.selects | number << 12 | data << 15, view.width
    if target.has(Feature.UNIFIED_FORMATS):
        last = view.selects | formats.format_number(view.format, target) << 12
    return view.base | view.format.size << 48 | records << 64 | last << 96


class Record(Pointer):
    """To the descriptor of an image or of a sampler."""


class Images:
    """Those of one launch."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.storage: list[Pointer] = []
        self._records: dict[Image, Record] = {}
        self._levels: list[tuple[Array, Array]] = []  # an array, and its texels in the storage

    def resolved(self, argument: Any) -> Any:
        """An argument, or a list or a tuple of them, with a pointer for each image and sampler."""
        if isinstance(argument, list | tuple):
            parts = [self.resolved(each) for each in argument]
            return parts if isinstance(argument, list) else tuple(parts)
        if isinstance(argument, Sampler):
            return Record(np.pad(argument.descriptor(self.target), (0, _SAMPLER_DWORDS - 4)))
        if isinstance(argument, Image) and argument not in self._records:
            self._records[argument] = Record(self._store(argument))
        return self._records[argument] if isinstance(argument, Image) else argument

    def _store(self, image: Image) -> Array:
        arrays = [image.array, *image.mipmaps]
        if not all(isinstance(each, np.ndarray) for each in arrays):
            raise Error("an image and its mipmaps are NumPy arrays")
        base = _FIRST_ADDRESS + _SPACING * len(self.storage)
        view = describe(image, image.array.shape, image.array.dtype, self.target, base)
        words, memory = record(image, view), np.zeros(view.size, np.uint8)
        for level, array in enumerate(arrays):
            texels = texels_in(memory, view, level, image.array.dtype)
            if array.dtype != texels.dtype or array.squeeze().shape != texels.squeeze().shape:
                wanted = f"{texels.squeeze().shape} texels of {texels.dtype}"
                raise Error(f"level {level} of the image must have {wanted}")
            texels[:] = array.reshape(texels.shape)
            self._levels.append((array, texels))
        memory.flags.writeable = all(each.flags.writeable for each in arrays)
        self.storage.append(Pointer(memory, 0, f"image {len(self.storage)}", base))
        return words

    def copy_back(self) -> None:
        for array, texels in self._levels:
            if array.flags.writeable:
                array[:] = texels.reshape(array.shape)


def texels_in(memory: Array, view: View, level: int, dtype: np.dtype[Any]) -> Array:
    """A window on a level of the image whose bytes these are, by z, y, x and channel."""
    start, row, area = view.layout[:, level].tolist()
    width, height, depth = [int(each[0]) for each in view.extents(np.array([level]))]
    shape = (depth, height, width, len(view.format.widths))
    return np.ndarray(shape, dtype, memory, start, (area, row, view.format.size, dtype.itemsize))
