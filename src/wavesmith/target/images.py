"""What an image instruction does, by the words of its name, and the operands that this gives it."""

from wavesmith.target.catalog import Processor
from wavesmith.target.features import Feature
from wavesmith.typed import Final, final

# The size of an address that no field of the instruction tells. It is held like a modifier.
ADDRESS_DWORDS: Final = "vaddr_dwords"


@final
class Dimension:
    """`spelling` is its name in intrinsics. `gradients` counts those in one screen direction."""

    def __init__(self, name: str, spelling: str, coordinates: str, gradients: int) -> None:
        self.name = name
        self.spelling = spelling
        self.coordinates = coordinates.split()
        self.gradients = gradients
        self.has_layers = "layer" in self.coordinates
        self.has_samples = "sample" in self.coordinates


# By the value of `dim`. A cube's faces are its layers.
DIMENSIONS: Final = [
    Dimension("1D", "1d", "x", 1),
    Dimension("2D", "2d", "x y", 2),
    Dimension("3D", "3d", "x y z", 3),
    Dimension("CUBE", "cube", "x y layer", 2),
    Dimension("1D_ARRAY", "1darray", "x layer", 1),
    Dimension("2D_ARRAY", "2darray", "x y layer", 2),
    Dimension("2D_MSAA", "2dmsaa", "x y sample", 2),
    Dimension("2D_MSAA_ARRAY", "2darraymsaa", "x y layer sample", 2),
]
_LEADING: Final = (("o", "offset"), ("b", "bias"), ("c", "compare"))
_TRAILING: Final = (("l", "lod"), ("cl", "clamp"), ("mip", "mip"), ("resinfo", "mip"))
# The dwords of each part of a ray query: the node, the extent, the origin, the direction, and its
# inverse; or, in the last two, the nodes in place of the inverse.
_RAYS: Final = {
    "bvh": [1, 1, 3, 3, 3],
    "bvh64": [2, 1, 3, 3, 3],
    "dual": [2, 2, 3, 3, 2],
    "bvh8": [2, 2, 3, 3, 1],
}


@final
class ImageOperation:
    def __init__(self, name: str, processor: Processor) -> None:
        words = name.split("_")
        self.action = words[2] if words[1] == "get" else words[1]  # load, sample, atomic, lod...
        self.ray = _RAYS.get(words[2] if "dual" in words else self.action, [])
        self.has_sampler = self.action in ("sample", "gather4", "gather4h", "lod")
        self.gathers = self.action.startswith("gather4") or (
            self.action == "msaa" and processor.has(Feature.MSAA_LOAD_GATHERS)
        )
        self.is_raw = "pck" in words  # the bits of a texel, whatever its format
        self.extends_sign = "sgn" in words
        self.has_d16 = not (self.ray or self.is_raw or self.action in ("resinfo", "lod", "atomic"))
        self.leading = [part for word, part in _LEADING if word in words]
        self.trailing = [part for word, part in _TRAILING if word in words]
        self.has_gradients = "d" in words or "cd" in words
        self.at_level_zero = "lz" in words
        self._has_short_gradients = "g16" in words
        self._processor = processor

    @property
    def takes_derivatives(self) -> bool:
        """Whether its level of detail comes from the other lanes of a quad."""
        states_level = self.has_gradients or self.at_level_zero or "lod" in self.trailing
        return self.has_sampler and not states_level

    def address(self, dimension: Dimension, a16: bool) -> list[list[str]]:
        """For each dword, the part of the address that fills it, or the parts in its halves."""
        dwords = [[part] for part in self.leading]
        if self.has_gradients:
            follows = a16 and not self._processor.has(Feature.G16)
            for way in "hv":
                parts = [f"d{axis}d{way}" for axis in "xyz"[: dimension.gradients]]
                dwords += _packed(parts, self._has_short_gradients or follows)
        coordinates = [] if self.action == "resinfo" else dimension.coordinates
        return dwords + _packed(coordinates + self.trailing, a16)

    def is_short(self, part: str, a16: bool) -> bool:
        """Whether this part of the address has 16 bits."""
        if part[0] == "d" and self._processor.has(Feature.G16):
            return self._has_short_gradients
        return a16 and part != "offset" and part != "compare"

    def operand_count(self, dim: int, a16: bool) -> int:
        """In how many the address comes, if it is as scattered as it may be. 0 if it cannot."""
        if self.action == "msaa" and not DIMENSIONS[dim].has_samples:
            return 0
        if self.ray and self._processor.has(Feature.PARTIAL_NSA):
            return len(self.address_widths(dim, a16, 2))
        is_narrower = self.has_sampler or self.action == "msaa"
        most = self._processor.since(gfx6=1, gfx10=12, gfx11=5, gfx12=4 if is_narrower else 5)
        return min(self.address_widths(dim, a16, 1)[0], most)

    def address_widths(self, dim: int, a16: bool, operands: int) -> list[int]:
        """The dwords of each operand, if the address is given in so many. The last has the rest."""
        ray = self.ray[:4] if a16 and self.ray[-1:] == [3] else self.ray
        if ray and operands > 1 and self._processor.has(Feature.PARTIAL_NSA):
            return ray
        total = sum(ray) if ray else len(self.address(DIMENSIONS[dim], a16))
        return [1] * (operands - 1) + [total - operands + 1]

    def address_range(self) -> tuple[int, int]:
        """The fewest and the most dwords that assembly may give an address, if no `dim` says."""
        fewest = len(self.leading) + 1 + self.has_gradients
        return fewest, max(len(self.address(DIMENSIONS[2], False)), 4)

    def data_dwords(self, dmask: int, d16: bool, tfe: bool) -> int:
        channels = 4 if self.gathers else max(dmask.bit_count(), 1)
        if d16 and not self._processor.has(Feature.UNPACKED_D16):
            channels = (channels + 1) >> 1
        return channels + int(tfe)


def _packed(parts: list[str], in_halves: bool) -> list[list[str]]:
    step = 2 if in_halves else 1
    return [parts[start : start + step] for start in range(0, len(parts), step)]
