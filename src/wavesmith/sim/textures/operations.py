"""What each image instruction does, given its descriptors and the bits of its address."""

import numpy as np

from wavesmith.sim.semantics.table import Array
from wavesmith.sim.textures.descriptors import View
from wavesmith.sim.textures.formats import Format, NotEmulated, completed, format_of, unselected
from wavesmith.sim.textures.sampling import Address, Fetch, Sample
from wavesmith.target.images import ImageOperation

_SINGLES = format_of(4, 7)


def address_part(image: ImageOperation, name: str, bits: Array, is_short: bool) -> Array:
    """The number in the low 16 bits, or in all 32."""
    bits = bits.astype(np.uint16 if is_short else np.uint32)
    if not image.has_sampler or name == "offset":
        return bits.astype(np.int64)
    return bits.view(np.float16 if is_short else np.float32).astype(np.float64)


def locate(view: View, address: Address) -> tuple[Array, Array]:
    """With no sampler: each lane's address, and whether the image has that texel."""
    zeros = np.zeros_like(address["x"])
    y = address.get("y", zeros) if view.dimension.gradients > 1 else zeros
    has_slices = view.is_volume or view.dimension.has_layers
    z = address.get("z", address.get("layer", zeros)) if has_slices else zeros
    return view.locate([address["x"], y, z], address.get("mip", zeros) + view.base_level)


def read(
    image: ImageOperation,
    view: View | None,
    sampler: dict[str, int],
    address: Address,
    modifiers: dict[str, int],
    active: Array,
    fetch: Fetch,
) -> list[Array]:
    """The channels that `dmask` asks for. With `d16` each has 16 bits."""
    dmask = modifiers["dmask"] or 1
    format = view.format if view is not None and image.action != "lod" else _SINGLES
    assert format is not None
    if view is None:
        bits = np.zeros((len(active), 4), np.uint32)
    elif image.action == "resinfo":
        bits = _sizes(view, address["mip"])
    elif image.action == "msaa":
        raise NotEmulated("an image that is multisampled")
    elif not image.has_sampler:
        bits = _loaded(image, view, address, active, fetch)
    else:
        sample = Sample(view, sampler, address, not modifiers["unorm"], active, fetch)
        bits = format.bits(_sampled(image, sample, dmask))
    bits = format.narrowed(bits) if modifiers["d16"] else bits
    return [bits[:, n] for n in range(4) if image.gathers or dmask >> n & 1]


def _sizes(view: View, mip: Array) -> Array:
    """A row of images has its layers second."""
    count = view.last_level - view.base_level + 1
    width, height, depth = view.extents(np.minimum(mip, count) + view.base_level)
    height = depth if view.dimension.gradients == 1 else height
    sizes = np.stack([width, height, depth, np.full_like(mip, count)], axis=1)
    sizes[mip >= count, :3] = 0
    return sizes.astype(np.uint32)


def _loaded(
    image: ImageOperation, view: View, address: Address, active: Array, fetch: Fetch
) -> Array:
    addresses, inside = locate(view, address)
    texels = fetch(addresses, active & inside, view.format.size)
    if not image.is_raw:
        return view.format.load(texels, view.selects)
    is_negative = image.extends_sign & (texels[:, -1:] > 127)
    rest = np.where(is_negative, 255, 0).astype(np.uint8).repeat(16 - view.format.size, axis=1)
    return np.concatenate([texels, rest], axis=1).view(np.uint32)


def _sampled(image: ImageOperation, sample: Sample, dmask: int) -> Array:
    detail = sample.detail(image.takes_derivatives)
    if image.action == "lod":
        return np.stack([sample.clamped(detail), detail, sample.zeros, sample.zeros], axis=1)
    if image.gathers:
        return sample.gathered(detail, (dmask & -dmask).bit_length() - 1, image.action != "gather4")
    return sample.filtered(detail)


def texels_for(
    image: ImageOperation, view: View, data: list[Array], dmask: int, d16: bool
) -> Array:
    """The bytes that a store writes, from a column for each bit of `dmask`."""
    format: Format = view.format
    bits = completed([format.widened(each) if d16 else each for each in data], dmask, view.target)
    if image.is_raw:
        return bits.view(np.uint8)[:, : format.size]
    return format.encode(unselected(bits, view.selects))
