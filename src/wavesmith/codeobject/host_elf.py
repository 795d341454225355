"""The sections of a host's 64-bit ELF file, as far as device code is kept in them."""

import struct

from wavesmith.codeobject.elf_writer import MAGIC
from wavesmith.errors import Error

_AMDGPU = b"\xe0\x00"
_MACHINE = slice(18, 20)
_TABLE = struct.Struct("<40xQ12xHH")  # its offset, its length, and which section holds the names
_SECTION = struct.Struct("<IIQQQQIIQQ")
_NAME, _TYPE, _OFFSET, _SIZE, _LINK = 0, 1, 4, 5, 6  # its fields
_SYMBOL = struct.Struct("<IBxH16x")
_PROGRAM_BITS, _SYMBOLS = 1, 2
_EXCLUDE = 1 << 31
_RESERVED = 0xFF00  # from this number on, the first section's header holds the count and the index


def is_host_elf(data: bytes) -> bool:
    return data.startswith(MAGIC + b"\2\1") and len(data) >= 64 and data[_MACHINE] != _AMDGPU


def _headers(data: bytes, file: str) -> tuple[list[list[int]], int]:
    offset, count, names = _TABLE.unpack_from(data)
    try:
        first = _SECTION.unpack_from(data, offset)
        count, names = count or first[_SIZE], first[_LINK] if names >= _RESERVED else names
        headers = [[*_SECTION.unpack_from(data, offset + n * _SECTION.size)] for n in range(count)]
        if offset and names < count:
            return headers, names
    except (struct.error, OverflowError):
        pass
    raise Error("the ELF file is truncated or corrupt (no whole section table)", file)


def _content(data: bytes, header: list[int]) -> memoryview:
    return memoryview(data)[header[_OFFSET] : header[_OFFSET] + header[_SIZE]]


def host_sections(data: bytes, file: str) -> list[tuple[str, memoryview]]:
    headers, index = _headers(data, file)
    names = _content(data, headers[index])
    return [
        (
            _name(names, each[_NAME]).decode("latin-1"),
            _content(data, each),
        )
        for each in headers
        if each[_TYPE] == _PROGRAM_BITS
    ]


def host_symbols(data: bytes, file: str) -> list[tuple[bytes, bool]]:
    """Those that are not local, and whether each is defined."""
    headers, _ = _headers(data, file)
    found = []
    for header in [
        each for each in headers if each[_TYPE] == _SYMBOLS and each[_LINK] < len(headers)
    ]:
        table, names = _content(data, header), _content(data, headers[header[_LINK]])
        for name, kind, section in _SYMBOL.iter_unpack(
            table[: len(table) - len(table) % _SYMBOL.size]
        ):
            if kind >> 4:
                found.append((_name(names, name), section != 0))
    return found


def _name(names: memoryview, start: int) -> bytes:
    """As much as tells ours from the others."""
    return bytes(names[start : start + 256]).partition(b"\0")[0]


def with_sections(data: bytes, file: str, added: list[tuple[str, bytes]]) -> bytes:
    """A relocatable object with more sections, which a linker leaves out. The old bytes stay."""
    headers, index = _headers(data, file)
    result, names = bytearray(data), bytes(_content(data, headers[index]))
    for name, content in added:
        headers.append(
            [len(names), _PROGRAM_BITS, _EXCLUDE, 0, len(result), len(content), 0, 0, 1, 0]
        )
        names += name.encode() + b"\0"
        result += content
    headers[index][_OFFSET], headers[index][_SIZE] = len(result), len(names)
    result += names + bytes(-(len(result) + len(names)) % 8)
    is_long = len(headers) >= _RESERVED
    headers[0][_SIZE] = len(headers) * is_long
    struct.pack_into("<Q", result, 40, len(result))
    struct.pack_into("<H", result, 60, len(headers) * (not is_long))
    return bytes(result) + b"".join(_SECTION.pack(*header) for header in headers)
