"""Running clang on one file of OpenCL C or HIP, for its IR."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from wavesmith.cli import tool
from wavesmith.cli.rocm import Rocm, find_rocm, for_older_rocm, newest_clang
from wavesmith.errors import Error
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

_INCLUDE = os.path.join(os.path.dirname(__file__), "include")
_LIBCLC = "amdgcn-amd-amdhsa.bc"
# Under its own name, clang may inline the `printf` of ROCm's library, which prints nothing.
_PRINTF = "__wavesmith_printf"
_FLAGS = "\n!llvm.module.flags = !{"


def ir_of(path: str, target: Target, version: int, flags: Sequence[str], rocm_path: str) -> str:
    """A HIP file that includes nothing may define HIP's names itself, so it gets only the few."""
    is_hip = path.endswith(".hip")
    source = tool.read_bytes(path)
    has_includes = re.search(rb"#\s*include", source) is not None
    rocm = find_rocm(rocm_path) if rocm_path or (is_hip and has_includes) else None
    try:
        clang = newest_clang() if rocm is None else rocm.clang([target])
    except Error as error:
        raise Error(error.message, path) from None
    command = [clang, "-O2", "-S", "-emit-llvm"]
    if is_hip:
        command += ["-x", "hip", "--cuda-device-only", f"--offload-arch={target.id}"]
        command += ["-include", "hip/hip_runtime.h"]
    else:
        command += ["-x", "cl", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target.id}"]
        command += ["-cl-std=CL2.0"] * (re.search(rb"\benqueue_kernel\s*\(", source) is not None)
        command += [f"-Dprintf(...)={_PRINTF}(__VA_ARGS__)"] * (rocm is not None)
    if target.has(Feature.WAVE32):
        command += ["-mwavefrontsize64"] * (target.wave_size == 64) + ["-mcumode"] * target.cu_mode
    version = version or (0 if rocm is None else rocm.code_object_version())
    if version:
        command += [f"-mcode-object-version={version}", f"-D__CODE_OBJECT_VERSION={version}"]
    with tempfile.TemporaryDirectory() as scratch:
        command += (
            _without_rocm(clang, is_hip) if rocm is None else _with(rocm, clang, target, scratch)
        )
        command += [*flags, "-o", "-", os.path.join(os.curdir, path)]
        text = tool.decode(tool.output_of(command, path), path)
    return _stating(version, text.replace(f"@{_PRINTF}(", "@printf("))


def _stating(version: int, text: str) -> str:
    """clang 15 lays out OpenCL's hidden arguments for the version, and does not say which it is."""
    if not version or '_code_object_version", i32' in text:
        return text
    number = text.count("\n")  # more than there are nodes
    flag = f'!{number} = !{{i32 1, !"amdhsa_code_object_version", i32 {100 * version}}}\n'
    return text.replace(_FLAGS, f"{_FLAGS}!{number}, ") + flag


def _with(rocm: Rocm, clang: str, target: Target, scratch: str) -> list[str]:
    flags = rocm.clang_flags(clang, [target], scratch)
    for flag in for_older_rocm(target.wave_size, flags[-1].partition("-lib-path=")[2]):
        flags += ["-Xclang", flag]
    return [*flags, "-Wno-unused-command-line-argument"]


def _without_rocm(clang: str, is_hip: bool) -> list[str]:
    flags = ["-nogpulib", "-isystem", _INCLUDE]
    return (
        [*flags, "-nogpuinc"] if is_hip else [*flags, "-include", "work_items.h", *_libclc(clang)]
    )


def _libclc(clang: str) -> list[str]:
    """OpenCL's library of built-in functions, if it is installed beside this clang."""
    root = Path(clang).resolve().parents[1]
    folders = [
        base / part / "clc" for base in (root, *root.parents[1:2]) for part in ("lib", "share")
    ]
    for library in (folder / _LIBCLC for folder in folders):
        if library.is_file():
            return ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library)]
    return []
