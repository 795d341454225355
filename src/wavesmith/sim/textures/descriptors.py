"""Descriptors of images and samplers, to and from their bits; and where texels lie."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from wavesmith.ir.types import align_up
from wavesmith.sim.semantics.table import Array
from wavesmith.sim.textures import formats
from wavesmith.sim.textures.formats import Format, NotEmulated
from wavesmith.target.features import Feature
from wavesmith.target.images import DIMENSIONS, Dimension
from wavesmith.target.processors import Target
from wavesmith.target.resources import Fields, image_fields, sampler_fields

FIRST_TYPE = 8  # of an image; the rest follow in the order of `DIMENSIONS`
LOD_UNIT = 256
_LINEAR_ROW = 8  # of the table of tilings, where there is one
_LEVEL_ALIGNMENT = 256


def _unpacked(bits: int, fields: Fields) -> dict[str, int]:
    values = {name: bits >> first & (1 << width) - 1 for name, (first, width) in fields.items()}
    return defaultdict(int, values)


def _packed(values: dict[str, int], fields: Fields) -> int:
    """Values for fields that the processor lacks are left out."""
    for name, (_, width) in fields.items():
        if values.get(name, 0) >> width:
            raise NotEmulated(f"{values[name]} in a descriptor's field `{name}` of {width} bits")
    return sum(values.get(name, 0) << first for name, (first, _) in fields.items())


@dataclass(frozen=True)
class View:
    """An image with a linear layout. `depth` counts its layers if it has no third axis."""

    target: Target
    base: int
    format: Format
    selects: int
    dimension: Dimension
    width: int
    height: int = 1
    depth: int = 1
    pitch: int = 0  # in texels, if the descriptor states one
    base_layer: int = 0
    levels: int = 1  # that are in memory
    base_level: int = 0
    last_level: int = 0
    min_lod: float = 0.0

    @property
    def is_volume(self) -> bool:
        return self.dimension.gradients == 3

    def extents(self, level: Array) -> list[Array]:
        """Along x, y and z, at each of these levels. Layers do not shrink."""
        sizes = [np.maximum(size >> level, 1) for size in (self.width, self.height, self.depth)]
        layers = np.full_like(level, self.depth - self.base_layer)
        return sizes if self.is_volume else [*sizes[:2], layers]

    @cached_property
    def layout(self) -> Array:
        """By level, in bytes: where it starts, and how far apart its rows and its slices are."""
        target, size = self.target, self.format.size
        is_old = target.has(Feature.TILING_TABLE)
        unit = max(target.image_row_bytes // math.gcd(size, target.image_row_bytes), 8 * is_old)
        numbers = np.arange(self.levels)
        widths, heights, depths = self.extents(numbers)
        rows = np.array([align_up(width, unit) * size for width in widths.tolist()])
        rows[0] = self.pitch * size or rows[0]
        if not is_old and not target.has(Feature.UNIFIED_FORMATS):
            rows[1:] = rows[0]
        areas = rows * heights
        if is_old:  # one level after another
            counts = depths if self.is_volume else self.depth
            sizes = -(-areas * counts // _LEVEL_ALIGNMENT) * _LEVEL_ALIGNMENT
            return np.array([np.cumsum(sizes) - sizes, rows, areas])
        starts = np.cumsum(areas) - areas
        if target.has(Feature.UNIFIED_FORMATS):  # each slice has its smallest level first
            starts = areas.sum() - np.cumsum(areas)
        return np.array([starts, rows, np.full_like(rows, areas.sum())])

    @property
    def size(self) -> int:
        starts, rows, slices = self.layout
        _, heights, depths = self.extents(np.arange(self.levels))
        last = depths - 1 if self.is_volume else self.depth - 1
        return int((starts + slices * last + rows * heights).max())

    def locate(self, place: list[Array], level: Array) -> tuple[Array, Array]:
        """The addresses of the texels at these x, y and z, and whether the image has them."""
        inside = (level >= 0) & (level <= min(self.last_level, self.levels - 1))
        level = np.where(inside, level, 0)
        for coordinate, extent in zip(place, self.extents(level), strict=True):
            inside &= (coordinate >= 0) & (coordinate < extent)
        starts, rows, slices = self.layout[:, level]
        x, y, z = place
        z = z if self.is_volume else z + self.base_layer
        return self.base + starts + z * slices + y * rows + x * self.format.size, inside

    def bits(self) -> int:
        target, is_flat = self.target, not self.is_volume and not self.dimension.has_layers
        pitch = int(self.layout[1, 0]) // self.format.size
        has_one_field = target.has(Feature.UNIFIED_FORMATS)
        states_pitch = is_flat and self.pitch and target.has(Feature.PITCH_IN_DEPTH)
        values = {
            "base": self.base >> 8,
            "format": formats.format_number(self.format, target) if has_one_field else 0,
            "data_format": self.format.pair[0],
            "number_format": self.format.pair[1],
            "selects": self.selects,
            "type": FIRST_TYPE + DIMENSIONS.index(self.dimension),
            "tiling": _LINEAR_ROW * target.has(Feature.TILING_TABLE),
            "is_resource": 1,
            "width": self.width - 1,
            "height": self.height - 1,
            "depth": (pitch if states_pitch else self.depth) - 1,
            "last_layer": self.depth - 1,
            "pitch": pitch - 1,
            "base_layer": self.base_layer,
            "max_level": self.levels - 1,
            "base_level": self.base_level,
            "last_level": self.last_level,
            "min_lod": int(self.min_lod * LOD_UNIT),
        }
        return _packed(values, image_fields(target))


@lru_cache(maxsize=256)
def view_of(bits: int, target: Target) -> View | None:
    """None for one that is bound to nothing, from which all reads give 0."""
    fields = image_fields(target)
    values = _unpacked(bits, fields)
    if values["type"] < FIRST_TYPE:
        return None
    dimension = DIMENSIONS[values["type"] - FIRST_TYPE]
    if "format" in fields:
        format = formats.numbered_format(values["format"], target)
    else:
        format = formats.format_of(values["data_format"], values["number_format"])
    if format is None:
        return None
    is_linear = values["tiling"] == _LINEAR_ROW * target.has(Feature.TILING_TABLE)
    if not is_linear or values["compressed"] or dimension.has_samples:
        raise NotEmulated("an image that is tiled, compressed or multisampled")
    depth, pitch = values["depth"] + 1, values["pitch"] + ("pitch" in fields)
    if dimension.has_layers and "last_layer" in fields:
        depth = values["last_layer"] + 1
    elif dimension.gradients < 3 and not dimension.has_layers:
        is_stated = target.has(Feature.PITCH_IN_DEPTH) and depth > values["width"] + 1
        depth, pitch = 1, depth if is_stated else pitch
    return View(
        target,
        values["base"] << 8,
        format,
        values["selects"],
        dimension,
        values["width"] + 1,
        values["height"] + 1 if dimension.gradients > 1 else 1,
        depth,
        pitch,
        values["base_layer"] * dimension.has_layers,
        values["max_level" if "max_level" in fields else "last_level"] + 1,
        values["base_level"],
        values["last_level"],
        values["min_lod"] / LOD_UNIT,
    )


@lru_cache(maxsize=256)
def sampler_of(bits: int, target: Target) -> dict[str, int]:
    """Its fields by name."""
    values = _unpacked(bits, sampler_fields(target))
    if values["anisotropy"] and max(values["magnify"], values["minify"]) > 1:
        raise NotEmulated("anisotropic filtering")
    return values


def sampler_bits(values: dict[str, int], target: Target) -> int:
    return _packed(values, sampler_fields(target))
