"""Offload bundles, which hold device code for several processors, and the files that hold those.

A host executable or library has one bundle for each translation unit, one after the other in a
section. A host object with relocatable device code has a section for each processor instead.
Source: clang's ClangOffloadBundler.rst.
"""

import hashlib
import io
import re
import struct
import zlib
from typing import NamedTuple

import zstandard

from wavesmith.codeobject import archives
from wavesmith.codeobject.host_elf import host_sections, is_host_elf
from wavesmith.errors import Error
from wavesmith.typed import Callable, Iterator

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"  # also the start of such a section's name
FAT_BINARY = ".hip_fatbin"
_COMPRESSED = b"CCOB"
# By version: after the magic, the version and the method come the compressed size with this header
# (but not in version 1), the size, and a checksum.
_HEADERS = {1: struct.Struct("<8xI8s"), 2: struct.Struct("<8xII8s"), 3: struct.Struct("<8xQQ8s")}
_ZLIB, _ZSTD = 0, 1
_MOST_EXPANDED = 1 << 32
_ENTRY = struct.Struct("<QQQ")  # offset, size, and the length of the id that follows
_NEXT = re.compile(MAGIC + b"|" + _COMPRESSED)


class Image(NamedTuple):
    """A code object, or bitcode that is yet to be linked."""

    name: str  # for messages
    target: str  # the id, such as gfx90a:xnack-; empty if the file was no container
    data: bytes


def is_container(data: bytes) -> bool:
    return data.startswith((MAGIC, _COMPRESSED)) or is_host_elf(data) or archives.is_archive(data)


def target_of(entry: str) -> str:
    """The target id at the end of an entry's id. It is empty for the host's entry."""
    found = re.fullmatch(r"[^-]*-amdg[^:]*?-(gfx.*)", entry, re.DOTALL)
    return found[1] if found else ""


def images(data: bytes, file: str) -> Iterator[Image]:
    """All the device code in a container."""
    for name, content in (
        archives.members(data, file) if archives.is_archive(data) else [(file, data)]
    ):
        if not is_container(content):
            yield Image(name, "", content)
        for entry, image in entries(content, name):
            if target_of(entry) and image:
                yield Image(name, target_of(entry), image)


def entries(data: bytes, file: str) -> Iterator[tuple[str, bytes]]:
    """Those of a bundle or of a host file, each with its whole id."""
    try:
        if data.startswith((MAGIC, _COMPRESSED)):
            yield from _in_bundles(data)
        for name, content in host_sections(data, file) if is_host_elf(data) else []:
            if name == FAT_BINARY:
                yield from _in_bundles(bytes(content))
            elif name.startswith(MAGIC.decode()):
                yield name[len(MAGIC) :], bytes(content)
    except (struct.error, zlib.error, zstandard.ZstdError, ValueError, OverflowError) as error:
        raise Error(f"the offload bundle is truncated or corrupt ({error})", file) from None


def stated_size(read: Callable[[int, int], bytes]) -> int:
    """Of a bundle in memory, or 0 if it states none. `read` takes an offset and a size."""
    magic, version = struct.unpack("<4sH", read(0, 6))
    if magic == _COMPRESSED and version in (2, 3):
        return int(_HEADERS[version].unpack(read(0, _HEADERS[version].size))[0])
    if not MAGIC.startswith(magic) or read(0, len(MAGIC)) != MAGIC:
        return 0
    at = end = len(MAGIC) + 8
    for _ in range(int.from_bytes(read(len(MAGIC), 8), "little")):
        offset, size, length = _ENTRY.unpack(read(at, _ENTRY.size))
        at += _ENTRY.size + length
        if (end := max(end, at, offset + size)) > _MOST_EXPANDED:
            break
    return end


def _in_bundles(data: bytes) -> Iterator[tuple[str, bytes]]:
    end = 0
    while found := _NEXT.search(data, end):
        if found[0] == MAGIC:
            listed, end = _listed(data, found.start())
        else:
            expanded, end = _expanded(data, found.start())
            listed, _ = _listed(expanded, 0)
        yield from listed


def _listed(data: bytes, start: int) -> tuple[list[tuple[str, bytes]], int]:
    """The entries of the bundle that starts there, and where it ends."""
    if not data.startswith(MAGIC, start):
        raise ValueError("it holds no bundle")
    (count,) = struct.unpack_from("<Q", data, start + len(MAGIC))
    at = end = start + len(MAGIC) + 8
    listed, room = [], len(data)
    for _ in range(count):
        offset, size, length = _ENTRY.unpack_from(data, at)
        at += _ENTRY.size + length
        end, room = max(end, at, start + offset + size), room - size
        if end > len(data) or room < 0:
            raise ValueError("an entry lies past the end")
        entry = data[at - length : at].decode("utf-8", "replace")
        listed.append((entry, data[start + offset : start + offset + size]))
    return listed, end


def _expanded(data: bytes, start: int) -> tuple[bytes, int]:
    version, method = struct.unpack_from("<4xHH", data, start)
    if version not in _HEADERS or method not in (_ZLIB, _ZSTD):
        raise ValueError(f"version {version} or method {method} of compression is unknown")
    *stated, size, checksum = _HEADERS[version].unpack_from(data, start)
    if not 0 < size <= _MOST_EXPANDED:
        raise ValueError(f"it would expand to {size} bytes")
    first = start + _HEADERS[version].size
    packed = data[first : start + stated[0]] if stated else data[first:]
    if method == _ZLIB:
        expanded = zlib.decompressobj().decompress(packed, size)
    else:
        chunks = zstandard.ZstdDecompressor().read_to_iter(io.BytesIO(packed))
        whole = bytearray()
        while len(whole) < size and (chunk := next(chunks, b"")):
            whole += chunk
        expanded = bytes(whole)
    if _checksum(expanded) != checksum:
        raise ValueError("its checksum is wrong")
    return expanded, first + len(packed) * bool(stated)


def _checksum(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()[:8]


def write_bundle(listed: list[tuple[str, bytes]], alignment: int, compress: bool) -> bytes:
    head = MAGIC + struct.pack("<Q", len(listed))
    start = len(head) + sum(_ENTRY.size + len(entry.encode()) for entry, _ in listed)
    body = b""
    for entry, content in listed:
        body += bytes(-(start + len(body)) % alignment)
        head += _ENTRY.pack(start + len(body), len(content), len(entry.encode())) + entry.encode()
        body += content
    if not compress:
        return head + body
    packed = zstandard.compress(head + body)
    sizes = _HEADERS[2].size + len(packed), len(head + body)
    return _COMPRESSED + struct.pack("<HHII", 2, _ZSTD, *sizes) + _checksum(head + body) + packed


def matches(image: str, wanted: str) -> bool:
    """Whether two target ids name one processor, and no setting that both state differs."""
    (processor, *settings), (other, *others) = image.split(":"), wanted.split(":")
    stated = {each[:-1]: each for each in others}
    return processor == other and all(stated.get(each[:-1], each) == each for each in settings)
