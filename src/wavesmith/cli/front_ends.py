"""Gets the IR text of an input file, through LLVM's front ends if it is not text already."""

import os
import sys
from collections.abc import Sequence

from wavesmith.cli import tool
from wavesmith.errors import Error
from wavesmith.interrupts import Immediate
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_LLVM_VERSIONS = range(23, 16, -1)
_INCLUDE = os.path.join(os.path.dirname(__file__), "include")
_LIBCLC = "amdgcn-amd-amdhsa.bc"


def read_module(path: str) -> str:
    """A module as text or as bitcode."""
    data = tool.read_bytes(path)
    if data.startswith(_BITCODE_MAGIC):
        data = _output([_find("llvm-dis", "llvm", path), "-", "-o", "-"], path, data)
    return tool.decode(data, path)


def read_source(
    path: str, target: Target, version: int = 0, clang_flags: Sequence[str] = ()
) -> str:
    """A module, or OpenCL C (.cl), or HIP (.hip). `version` is that of the code object."""
    suffix = os.path.splitext(path)[1]
    if suffix not in (".cl", ".hip"):
        return read_module(path)
    tool.read_bytes(path)  # so that a missing file gets the usual message
    clang = _find("clang", "clang", path)
    command = [clang, "-O2", "-S", "-emit-llvm", "-nogpulib", "-isystem", _INCLUDE]
    if suffix == ".cl":
        command += ["-x", "cl", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target.id}"]
        command += ["-include", "work_items.h", *_link_libclc(clang)]
    else:
        command += ["-x", "hip", "--cuda-device-only", f"--offload-arch={target.id}", "-nogpuinc"]
        command += ["-include", "hip/hip_runtime.h"]
    if target.has(Feature.WAVE32):
        command += ["-mwavefrontsize64"] * (target.wave_size == 64) + ["-mcumode"] * target.cu_mode
    if version:
        command += [f"-mcode-object-version={version}", f"-D__CODE_OBJECT_VERSION={version}"]
    command += [*clang_flags, "-o", "-", os.path.join(os.curdir, path)]
    return tool.decode(_output(command, path, b""), path)


def _find(program: str, package: str, path: str) -> str:
    """Debian installs LLVM's tools under names such as clang-22. The newest is taken."""
    import shutil

    for name in [*(f"{program}-{version}" for version in _LLVM_VERSIONS), program]:
        if found := shutil.which(name):
            return found
    raise Error(f"reading this needs {program} on the PATH; install the package {package}", path)


def _link_libclc(clang: str) -> list[str]:
    """OpenCL's library of built-in functions, if it is installed beside this clang."""
    from pathlib import Path

    root = Path(clang).resolve().parents[1]
    folders = [
        base / part / "clc" for base in (root, *root.parents[1:2]) for part in ("lib", "share")
    ]
    for library in (folder / _LIBCLC for folder in folders):
        if library.is_file():
            return ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library)]
    return []


def _output(command: list[str], path: str, data: bytes) -> bytes:
    """The program's own messages quote the source, so they too go through the filter."""
    import subprocess

    with Immediate():
        done = subprocess.run(command, input=data, capture_output=True, check=False)
    sys.stderr.write(done.stderr.decode("utf-8", "surrogateescape"))
    if done.returncode:
        raise Error(f"{os.path.basename(command[0])} could not read this", tool.shown_name(path))
    return done.stdout
