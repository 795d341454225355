"""Finding a device's code object in what a program hands over."""

import struct
from collections.abc import Callable

from wavesmith.codeobject import bundles
from wavesmith.codeobject.code import CodeObject, load
from wavesmith.codeobject.elf_writer import MAGIC
from wavesmith.errors import Error
from wavesmith.target.processors import Target

_NO_BITS = 8  # a section's type
_MOST_BYTES = 1 << 32


class NoCode(Error):
    """The image is sound, but is for other processors."""


def read_image(read: Callable[[int, int], bytes]) -> bytes:
    """HIP is not told an image's size. `read` takes an offset into it, and a number of bytes."""
    size = _elf_size(read) if read(0, len(MAGIC)) == MAGIC else bundles.stated_size(read)
    if not 0 < size <= _MOST_BYTES:
        raise Error("this is no code object or offload bundle")
    return read(0, size)


def _elf_size(read: Callable[[int, int], bytes]) -> int:
    start, count = struct.unpack("<40xQ12xH2x", read(0, 64))
    sections = struct.iter_unpack("<4xI16xQQ24x", read(start, 64 * count))
    ends = [offset + size for kind, offset, size in sections if kind != _NO_BITS]
    return int(max(start + 64 * count, *ends, 0))


def _runs_on(code: str, device: Target) -> bool:
    name, colon, settings = code.partition(":")
    if name in device.processor.generic_names:
        name = device.name
    return bundles.matches(name + colon + settings, device.id)


def code_for(device: Target, data: bytes, file: str) -> CodeObject:
    """Code for the processor itself is best, and then code that does without XNACK."""
    if not bundles.is_container(data):
        code = load(data, file)
        offered = {code.target.id: data}
    else:
        offered = {each.target: each.data for each in bundles.images(data, file)}
    fitting = [each for each in offered if _runs_on(each, device)]
    if not fitting:
        raise NoCode(f"there is no code for {device.id}, only for: {', '.join(offered)}", file)
    return load(offered[min(fitting, key=lambda id: ("generic" in id, "xnack+" in id))], file)
