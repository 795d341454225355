"""Sampling: the level of detail, address modes, comparison and filters. Every array is by lane.

As on the hardware, a filter's weights have eight bits of fraction. Faces of a cube are not joined.
"""

import operator
from collections.abc import Callable
from itertools import product

import numpy as np

from wavesmith.sim.semantics.table import Array
from wavesmith.sim.textures.descriptors import LOD_UNIT, View
from wavesmith.sim.textures.formats import NotEmulated, selected

# Takes an address for each lane, the lanes that want theirs, and a size. Gives rows of bytes.
Fetch = Callable[[Array, Array, int], Array]
Address = dict[str, Array]  # by the names of its parts

WRAP, MIRROR, CLAMP, MIRROR_ONCE, HALF_BORDER, _MIRRORED_HALF, BORDER, _MIRRORED_BORDER = range(8)
BORDERS = [(0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), (1.0, 1.0, 1.0, 1.0)]
_FRACTION = 256
_FAR = 2.0**40
_COMPARISONS: list[Callable[[Array, Array], Array]] = [
    lambda given, _: np.zeros(len(given), bool),
    operator.lt,
    operator.eq,
    operator.le,
    operator.gt,
    operator.ne,
    operator.ge,
    lambda given, _: np.ones(len(given), bool),
]
_GATHERED = [(0, 1), (1, 1), (1, 0), (0, 0)]


def _finite(numbers: Array) -> Array:
    clipped: Array = np.nan_to_num(numbers).clip(-_FAR, _FAR)
    return clipped


def _folded(index: Array, size: Array, mode: int) -> Array:
    """The texel that an index comes to. One beyond the image stands for the border."""
    if mode == WRAP or mode == MIRROR:
        index = index % (size << mode)
        return np.asarray(np.where(index < size, index, 2 * size - 1 - index))
    if mode & 1:
        index = np.where(index < 0, ~index, index)
    return np.asarray(index.clip(0, size - 1)) if mode < HALF_BORDER else index


class Sample:
    """One instruction's worth. `is_scaled` says that coordinates run from 0 to 1."""

    def __init__(
        self,
        view: View,
        sampler: dict[str, int],
        address: Address,
        is_scaled: bool,
        active: Array,
        fetch: Fetch,
    ) -> None:
        self.view = view
        self.sampler = sampler
        self.address = address
        self.is_scaled = is_scaled and not sampler["unnormalised"]
        self.active = active
        self.fetch = fetch
        self.zeros = np.zeros(len(active))
        self.is_cube = view.dimension.name == "CUBE"
        self.axes = "xyz"[: view.dimension.gradients]
        self.modes = [CLAMP if self.is_cube else sampler[f"mode_{axis}"] for axis in self.axes]
        # A cube's coordinates run from 1 to 2, and each cube of an array takes eight numbers.
        self.point = [_finite(self._part(axis)) - self.is_cube for axis in self.axes]
        layer = np.rint(_finite(self._part("layer"))).astype(np.int64)
        layer = (layer >> 3) * 6 + (layer & 7) if self.is_cube else layer
        self.layer = layer.clip(0, max(view.depth - view.base_layer - 1, 0))

    def _part(self, name: str) -> Array:
        return self.address.get(name, self.zeros)

    def detail(self, takes_derivatives: bool) -> Array:
        """The level that is wanted, from the view's first, before any clamp."""
        if not takes_derivatives and "dxdh" not in self.address:
            return _finite(self._part("lod")) + self._bias() * ("lod" in self.address)
        sizes = self.view.extents(np.array([self.view.base_level]))
        squares = []
        for way, neighbour in (("h", 1), ("v", 2)):
            total = self.zeros
            for index, axis in enumerate(self.axes):
                quads = self.point[index].reshape(-1, 4)
                across = (quads[:, neighbour] - quads[:, 0]).repeat(4)
                slope = across if takes_derivatives else _finite(self._part(f"d{axis}d{way}"))
                total = total + (slope * (sizes[index] if self.is_scaled else 1)) ** 2
            squares.append(total)
        level = np.log2(np.maximum(np.maximum(*squares), 1 / _FAR)) / 2
        return np.asarray(level + _finite(self._part("bias")) + self._bias())

    def _bias(self) -> float:
        return ((self.sampler["bias"] ^ 0x2000) - 0x2000) / LOD_UNIT

    def clamped(self, detail: Array) -> Array:
        view, sampler = self.view, self.sampler
        least = max(sampler["min_lod"] / LOD_UNIT, view.min_lod - view.base_level)
        detail = np.maximum(np.minimum(detail, sampler["max_lod"] / LOD_UNIT), least)
        detail = np.maximum(detail, _finite(self._part("clamp")))
        most = max(min(view.last_level, view.levels - 1) - view.base_level, 0)
        return np.asarray(np.rint(detail.clip(0, most) * _FRACTION) / _FRACTION)

    def filtered(self, detail: Array) -> Array:
        """Four channels for each lane."""
        sampler, level = self.sampler, self.clamped(detail)
        is_linear = np.where(detail > 0, sampler["minify"], sampler["magnify"]) & 1 == 1
        is_linear &= not self.view.format.is_integer
        if sampler["level_filter"] != 2 or self.view.format.is_integer:
            level = np.floor(level + 0.5) * (sampler["level_filter"] != 0)
        lower = np.floor(level).astype(np.int64)
        taps = []
        for number, share in ((lower, 1 - (level - lower)), (lower + 1, level - lower)):
            if share[self.active].any():
                taps += self._taps(number + self.view.base_level, is_linear, share)
        return self._reduced(taps) if taps else np.zeros((len(level), 4))

    def _taps(self, level: Array, is_linear: Array, share: Array) -> list[tuple[Array, Array]]:
        """The texels around the point, each with its weight."""
        sides = []
        for index in range(len(self.axes)):
            blends = is_linear
            if index == 2 and self.sampler["depth_filter"]:
                blends = np.full_like(is_linear, self.sampler["depth_filter"] == 2)
            first, fraction = self._split(index, level, blends)
            sides.append([(first, 1 - fraction), (first + 1, fraction)])
        taps = []
        for corner in product(*sides):
            weight = np.prod([share, *[each for _, each in corner]], axis=0)
            if (wanted := self.active & (weight > 0)).any():
                taps.append((self._texel([index for index, _ in corner], level, wanted), weight))
        return taps

    def _split(self, axis: int, level: Array, is_linear: Array) -> tuple[Array, Array]:
        """The first texel along an axis, and how far the point is towards the next."""
        size = self.view.extents(level)[axis]
        place = self.point[axis] * (size if self.is_scaled else 1)
        if "offset" in self.address:
            place = place + ((self.address["offset"] >> 8 * axis & 63 ^ 32) - 32)
        if self.modes[axis] & 6 == HALF_BORDER:
            place = (abs(place) if self.modes[axis] & 1 else place).clip(0, size)
        rounded = np.floor(place * _FRACTION + 0.5) / _FRACTION
        nearest = np.floor(place if self.sampler["truncates"] else rounded)
        place = np.where(is_linear, rounded - 0.5, nearest)
        first = np.floor(place)
        return first.astype(np.int64), place - first

    def _texel(self, indices: list[Array], level: Array, wanted: Array) -> Array:
        view, sizes = self.view, self.view.extents(level)
        place = [_folded(each, sizes[n], self.modes[n]) for n, each in enumerate(indices)]
        place += [np.zeros_like(level), self.layer][len(place) - 1 :]
        addresses, inside = view.locate(place, level)
        channels = view.format.decode(self.fetch(addresses, wanted & inside, view.format.size))
        if (wanted & ~inside).any():
            if self.sampler["border"] >= len(BORDERS):
                raise NotEmulated("a border colour from the driver's table")
            channels[~inside] = BORDERS[self.sampler["border"]]
        if "compare" in self.address:
            holds = _COMPARISONS[self.sampler["comparison"]]
            channels[:] = holds(self.address["compare"], channels[:, 0])[:, None]
            return channels
        return selected(channels, view.selects)

    def _reduced(self, taps: list[tuple[Array, Array]]) -> Array:
        """A blend, or the least or the greatest. A texel of no weight counts for nothing."""
        texels = np.array([texel for texel, _ in taps])
        weights = np.array([weight for _, weight in taps])[:, :, None]
        way = self.sampler["reduction"] % 3
        reduce = (np.add, np.minimum, np.maximum)[way]
        terms = np.where(
            weights > 0, texels if way else texels * weights, (-0.0, np.inf, -np.inf)[way]
        )
        return np.asarray(reduce.reduce(terms, initial=(-0.0, np.inf, -np.inf)[way]))

    def gathered(self, detail: Array, channel: int, in_row: bool) -> Array:
        """One channel of the four texels that a linear filter would take, or of four in a row."""
        level = np.floor(self.clamped(detail) + 0.5).astype(np.int64)
        level = level * (self.sampler["level_filter"] != 0) + self.view.base_level
        blends = [np.full(len(level), not (in_row and axis)) for axis in range(len(self.axes))]
        firsts = [self._split(axis, level, each)[0] for axis, each in enumerate(blends)]
        columns = []
        for steps in [(n - 1, 0) for n in range(4)] if in_row else _GATHERED:
            indices = [first + (*steps, 0)[axis] for axis, first in enumerate(firsts)]
            columns.append(self._texel(indices, level, self.active)[:, channel])
        return np.stack(columns, axis=1)
