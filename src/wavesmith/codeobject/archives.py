"""Static libraries, in the format of GNU's `ar`."""

import os

from wavesmith.errors import Error
from wavesmith.typed import Iterator

MAGIC = b"!<arch>\n"
_THIN = b"!<thin>\n"  # its members are only named
_HEADER = 60
_LONG_NAMES = b"//"
_TABLES = (b"/", b"/SYM64/", _LONG_NAMES)


def is_archive(data: bytes) -> bool:
    return data.startswith((MAGIC, _THIN))


def members(data: bytes, file: str) -> Iterator[tuple[str, bytes]]:
    """Each one's name as messages give it, and its content."""
    at, long_names = len(MAGIC), b""
    while at < len(data):
        name, size = data[at : at + 16].rstrip(), data[at + 48 : at + 58].strip()
        at += _HEADER
        is_outside = data.startswith(_THIN) and name not in _TABLES
        if not size.isdigit() or at + int(size) * (not is_outside) > len(data):
            raise Error("the archive is truncated or corrupt", file)
        content = b"" if is_outside else data[at : at + int(size)]
        at += len(content) + len(content) % 2
        if name == _LONG_NAMES:
            long_names = content
        elif name not in _TABLES:
            if name.startswith(b"/") and name[1:].isdigit():
                name = long_names[int(name[1:]) :].partition(b"\n")[0]
            path = os.fsdecode(name.removesuffix(b"/"))
            yield f"{file}({path})", _beside(file, path) if is_outside else content


def _beside(archive: str, name: str) -> bytes:
    path = os.path.join(os.path.dirname(archive), name)
    if not os.path.isfile(path):
        raise Error(f"its member '{name}' is missing", archive)
    with open(path, "rb") as stream:
        return stream.read()
