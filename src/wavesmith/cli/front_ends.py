"""Gets the IR text of an input file, through clang if it is OpenCL C or HIP."""

import os

from wavesmith.cli import tool
from wavesmith.ir.bitcode import is_bitcode
from wavesmith.options import Source
from wavesmith.target.processors import Target
from wavesmith.typed import Sequence


def _read(path: str) -> Source:
    data = tool.read_bytes(path)
    return Source(tool.shown_name(path), data if is_bitcode(data) else tool.decode(data, path))


def read_module(path: str) -> str:
    """A module as text or as bitcode."""
    source = _read(path)
    if isinstance(source.content, str):
        return source.content
    from wavesmith.ir.bitcode.module import as_text

    return as_text(source.content, source.file)


def read_libraries(paths: Sequence[str], rocm_path: str) -> tuple[Source, ...]:
    if rocm_path:
        from wavesmith.cli.rocm import Rocm

        paths = [*paths, *Rocm(rocm_path).library_files()]
    return tuple(map(_read, paths))


def is_for_clang(path: str) -> bool:
    return os.path.splitext(path)[1] in (".cl", ".hip")


def read_source(
    path: str, target: Target, version: int = 0, flags: Sequence[str] = (), rocm_path: str = ""
) -> str:
    """A module, or OpenCL C (.cl), or HIP (.hip). `version` is that of the code object."""
    if not is_for_clang(path):
        return read_module(path)
    from wavesmith.cli.clang import ir_of

    return ir_of(path, target, version, flags, rocm_path)
