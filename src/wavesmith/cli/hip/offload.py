"""Putting device code into the host's files and taking it out, as clang-offload-bundler would."""

import os
import re

from wavesmith.cli import tool
from wavesmith.cli.flags import Flags, Table
from wavesmith.codeobject import archives, bundles
from wavesmith.codeobject.host_elf import is_host_elf, with_sections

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
    """What a file has for one target: perhaps nothing. An archive gives an archive."""
    if archives.is_archive(data):
        found = [_taken(member, name, wanted) for name, member in archives.members(data, file)]
        return archives.write_archive([each for each in found if each])
    if wanted.startswith("host-") and not data.startswith(bundles.MAGIC):
        return data
    for entry, content in bundles.entries(data, file):
        is_linked = is_host_elf(data) and content.startswith(
            b"\x7fELF"
        )  # of a file without -fgpu-rdc
        if not is_linked and bundles.matches(bundles.target_of(entry), bundles.target_of(wanted)):
            return content
    return b""


def embed_fat_binary(bundle: str, paths: list[str]) -> str:
    """Host assembly that holds the bundle, under every name that the objects among `paths` use."""
    files = [
        tool.read_bytes(path)
        for path in paths
        if path.endswith((".o", ".a", ".obj")) and os.path.isfile(path)
    ]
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
