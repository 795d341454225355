"""Putting device code into the host's files and taking it out, as clang-offload-bundler would."""

import os
import re
from collections.abc import Iterable
from itertools import pairwise

from wavesmith.cli import tool
from wavesmith.cli.flags import Flags, Table
from wavesmith.codeobject import archives, bundles
from wavesmith.codeobject.elf_writer import MAGIC
from wavesmith.codeobject.host_elf import host_symbols, is_host_elf, with_sections
from wavesmith.errors import Error
from wavesmith.ir.bitcode import is_bitcode
from wavesmith.ir.bitcode.module import Bitcode
from wavesmith.linking import Input

_FLAGS: Table = {
    **dict.fromkeys(["type", "targets", "input", "output"], ("WORD", "")),
    **dict.fromkeys(["unbundle", "compress"], ("", "")),
    "bundle-align": ("N", ""),
}
_NO_EFFECT = "allow-missing-bundles compression-level hip-openmp-compatible verbose"
# By these names the host's code finds the linked device code. Since clang 19 each file has its own.
_FAT_BINARY = re.compile(r"__hip_fatbin(_[0-9a-f]+)?")
_HANDLE = re.compile(r"__hip_gpubin_handle_[0-9a-f]+")
_COMMENTS = {
    "hipi": "//",
    "cui": "//",
    "ii": "//",
    "i": "//",
    "d": "#",
    "s": "#",
    "ll": ";",
}  # by type
_RELOCATABLE = b"\1\0"  # the type of an ELF file, from its byte 16


def is_bundling(job: list[str]) -> bool:
    """Taking text apart again is left to clang's own tool."""
    is_text = any(word.removeprefix("-type=") in _COMMENTS for word in job if "=" in word)
    return os.path.basename(job[0]).startswith("clang-offload-bundler") and not (
        is_text and "-unbundle" in job
    )


def run_bundler(job: list[str]) -> str:
    """Gives the bundle's path, if it made one."""
    flags = Flags(job[1:], _FLAGS, _NO_EFFECT)
    ids, inputs, outputs = (
        flags.get("targets").split(","),
        flags.every("input"),
        flags.every("output"),
    )
    if flags.is_set("unbundle"):
        data = tool.read_bytes(inputs[0])
        for entry, output in zip(ids, outputs, strict=True):
            tool.write_output(output, _taken(data, inputs[0], entry))
        return ""
    listed = [(entry, tool.read_bytes(path)) for entry, path in zip(ids, inputs, strict=True)]
    hosts = [data for entry, data in listed if entry.startswith("host-") and is_host_elf(data)]
    if flags.get("type") in _COMMENTS:
        mark = f"\n{_COMMENTS[flags.get('type')]} {bundles.MAGIC.decode()}__%s__ %s\n".encode()
        parts = [(b"START", e.encode(), d, b"END") for e, d in listed]
        content = b"".join(mark % (start, e) + d + mark % (end, e) for start, e, d, end in parts)
    elif hosts:
        sections = [(bundles.MAGIC.decode() + e, b"\0" if d is hosts[0] else d) for e, d in listed]
        content = with_sections(hosts[0], outputs[0], sections)
    else:
        alignment = int(flags.get("bundle-align", "1"))
        content = bundles.write_bundle(listed, alignment, flags.is_set("compress"))
    is_text = flags.get("type") in _COMMENTS
    tool.write_output(outputs[0], os.fsdecode(content) if is_text else content)
    return outputs[0]


def _taken(data: bytes, file: str, wanted: str) -> bytes:
    """What a file has for one entry: perhaps nothing. `device_members` sees to archives."""
    if wanted.startswith("host-") and not data.startswith(bundles.MAGIC):
        return data
    target, found = bundles.target_of(wanted), _unlinked_code(data, file)
    if found and not _code_for(found, target):
        raise Error(f"this has device code for {', '.join(found)}, and none for {target}", file)
    return _code_for(found, target)


def _unlinked_code(data: bytes, file: str) -> dict[str, bytes]:
    """By target. A file that was compiled without -fgpu-rdc keeps its code objects to itself."""
    found = {bundles.target_of(entry): content for entry, content in bundles.entries(data, file)}
    return {name: code for name, code in found.items() if name and not code.startswith(MAGIC)}


def _code_for(found: dict[str, bytes], target: str) -> bytes:
    """The link must state each setting that the code does."""
    fitting = [name for name in found if {*name.split(":")} <= {*target.split(":")}]
    return found[max(fitting, key=len)] if fitting else b""


def linked_files(job: list[str]) -> dict[str, bytes]:
    """The objects and archives of the host's link, each once."""
    folders = [word[2:] for word in job if word.startswith("-L")]
    paths = [word for before, word in pairwise(job) if before != "-o"]
    for name in (word[2:] for word in job if word.startswith("-l")):
        endings = [".a"] if "-static" in job or "-Bstatic" in job else [".so", ".a"]
        names = [name[1:]] if name.startswith(":") else [f"lib{name}{end}" for end in endings]
        found = filter(os.path.isfile, (os.path.join(f, each) for f in folders for each in names))
        paths.append(next(found, ""))
    distinct = {os.path.realpath(path): path for path in paths if os.path.isfile(path)}
    return {path: tool.read_bytes(path) for path in distinct.values() if _is_static(path)}


def _is_static(path: str) -> bool:
    with open(path, "rb") as stream:
        start = stream.read(64)
    return (
        archives.is_archive(start)
        or is_bitcode(start)
        or start[:4] + start[16:18] == MAGIC + _RELOCATABLE
    )


def _members(path: str, data: bytes) -> Iterable[tuple[str, bytes]]:
    return archives.members(data, path) if archives.is_archive(data) else []


def device_members(files: dict[str, bytes], target: str) -> list[Input]:
    """Of every member of the archives, as a kernel that only the host names must be there."""
    return [
        Input(name, _code_for(_unlinked_code(member, name), target))
        for path, data in files.items()
        for name, member in _members(path, data)
        if bundles.MAGIC in member
    ]


def embed_fat_binary(bundle: str, files: dict[str, bytes]) -> str:
    """Host assembly that holds the bundle, under every name that these files lack it by."""
    lacking = _undefined(files)
    quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(bundle))
    names = filter(_FAT_BINARY.fullmatch, lacking)
    lines = [f'.section {bundles.FAT_BINARY},"a",@progbits', ".p2align 12"]
    lines += [*map(_label, names), f'.incbin "{quoted}"']
    lines += [".data", ".p2align 3", *map(_label, filter(_HANDLE.fullmatch, lacking)), ".zero 8"]
    return "\n".join([*lines, '.section .note.GNU-stack,"",@progbits', ""])


def _undefined(files: dict[str, bytes]) -> list[str]:
    symbols: list[tuple[bytes, bool]] = []
    for path, whole in files.items():
        for name, data in _members(path, whole) if archives.is_archive(whole) else [(path, whole)]:
            if b"__hip_fatbin" not in data:
                continue
            if data.startswith(bundles.MAGIC):  # the host's part is bitcode too, under -flto
                data = next(
                    (d for e, d in bundles.entries(data, name) if e.startswith("host-")), b""
                )
            if is_bitcode(data):
                symbols += Bitcode(data, name).symbols().items()
            elif is_host_elf(data):
                symbols += host_symbols(data, name)
    defined = {name for name, is_defined in symbols if is_defined}
    return sorted({name.decode("latin-1") for name, _ in symbols if name not in defined})


def _label(name: str) -> str:
    return f".globl {name}\n.hidden {name}\n.type {name},@object\n{name}:"
