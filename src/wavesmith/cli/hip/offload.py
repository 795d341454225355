"""Putting device code into the host's files and taking it out, as clang-offload-bundler would."""

import os
import re

from wavesmith.cli import tool
from wavesmith.cli.flags import Flags, Table
from wavesmith.codeobject import archives, bundles
from wavesmith.codeobject.elf_writer import MAGIC
from wavesmith.codeobject.host_elf import is_host_elf, with_sections
from wavesmith.linking import Input

_FLAGS: Table = {
    **dict.fromkeys(["type", "targets", "input", "output"], ("WORD", "")),
    **dict.fromkeys(["unbundle", "compress"], ("", "")),
    "bundle-align": ("N", ""),
}
_NO_EFFECT = "allow-missing-bundles compression-level hip-openmp-compatible verbose"
# By these names the host's code finds the linked device code. Since clang 19 each file has its own.
_FAT_BINARY = re.compile(rb"(__hip_fatbin_[0-9a-f]+)\0")
_HANDLE = re.compile(rb"(__hip_gpubin_handle_[0-9a-f]+)\0")


def is_binary_bundling(job: list[str]) -> bool:
    return "-type=o" in job or "-type=a" in job or "-type=bc" in job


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
    if hosts:
        sections = [(bundles.MAGIC.decode() + e, b"\0" if d is hosts[0] else d) for e, d in listed]
        content = with_sections(hosts[0], outputs[0], sections)
    else:
        alignment = int(flags.get("bundle-align", "1"))
        content = bundles.write_bundle(listed, alignment, flags.is_set("compress"))
    tool.write_output(outputs[0], content)
    return outputs[0]


def _taken(data: bytes, file: str, wanted: str) -> bytes:
    """What a file has for one entry: perhaps nothing. `device_members` sees to archives."""
    if wanted.startswith("host-") and not data.startswith(bundles.MAGIC):
        return data
    return _unlinked_code(data, file, bundles.target_of(wanted))


def _unlinked_code(data: bytes, file: str, target: str) -> bytes:
    """A file that was compiled without -fgpu-rdc has code objects, and keeps them to itself."""
    for entry, content in bundles.entries(data, file):
        if not content.startswith(MAGIC) and bundles.matches(bundles.target_of(entry), target):
            return content
    return b""


def linked_files(job: list[str]) -> list[str]:
    """The objects and archives of the host's link, each once."""
    folders = [word[2:] for word in job if word.startswith("-L")]
    paths = [word for word in job if word.endswith((".o", ".a"))]
    for name in (word[2:] for word in job if word.startswith("-l")):
        endings = [".a"] if "-static" in job or "-Bstatic" in job else [".so", ".a"]
        names = [name[1:]] if name.startswith(":") else [f"lib{name}{end}" for end in endings]
        found = filter(os.path.isfile, (os.path.join(f, each) for f in folders for each in names))
        paths += [each for each in [next(found, "")] if each.endswith(".a")]
    return list({os.path.realpath(path): path for path in paths if os.path.isfile(path)}.values())


def device_members(paths: list[str], target: str) -> list[Input]:
    """Of every member of the archives, as a kernel that only the host names must be there."""
    found = []
    for path in (each for each in paths if each.endswith(".a")):
        data = tool.read_bytes(path)
        for name, member in archives.members(data, path) if archives.is_archive(data) else []:
            if bundles.MAGIC in member:
                found.append(Input(name, _unlinked_code(member, name, target)))
    return found


def embed_fat_binary(bundle: str, paths: list[str]) -> str:
    """Host assembly that holds the bundle, under every name that the objects among `paths` use."""
    files = list(map(tool.read_bytes, paths))
    quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(bundle))
    names = ["__hip_fatbin", *_names(_FAT_BINARY, files)]
    lines = [f'.section {bundles.FAT_BINARY},"a",@progbits', ".p2align 12"]
    lines += [*map(_label, names), f'.incbin "{quoted}"']
    lines += [".data", ".p2align 3", *map(_label, _names(_HANDLE, files)), ".zero 8"]
    return "\n".join([*lines, '.section .note.GNU-stack,"",@progbits', ""])


def _names(pattern: re.Pattern[bytes], files: list[bytes]) -> list[str]:
    return sorted({name.decode() for data in files for name in pattern.findall(data)})


def _label(name: str) -> str:
    return f".globl {name}\n.hidden {name}\n.type {name},@object\n{name}:"
