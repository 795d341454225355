"""HIP source to device IR, and one kernel of that IR as each compiler takes it.

Debian 12's HIP is older than these processors. Triton's wheel has ROCm 6.2's headers and device
libraries; 3.5.1 is the last with the headers for half, bfloat16 and cooperative groups.
"""

import hashlib
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.packages import CACHE, from_pypi
from benchmarks.tools import compiled_by_llc, output
from wavesmith.target.processors import get_target

_TRIPLE = "amdgcn-amd-amdhsa"


def _controls(target: str) -> bytes:
    """The constants that configure the device libraries, as clang's driver sets them by default."""
    wave_size = get_target(target).wave_size
    major, minor, stepping = int(target[3:-2]), int(target[-2], 16), int(target[-1], 16)
    constants = {
        "ABI_version": "i32 600",
        "ISA_version": f"i32 {major * 1000 + minor * 100 + stepping}",
        "correctly_rounded_sqrt32": "i8 1",
        "finite_only_opt": "i8 0",
        "unsafe_math_opt": "i8 0",
        "wavefrontsize64": f"i8 {int(wave_size == 64)}",
        "wavefrontsize_log2": f"i32 {wave_size.bit_length() - 1}",
    }
    lines = [f'target triple = "{_TRIPLE}"']
    for name, value in constants.items():
        lines.append(f"@__oclc_{name} = linkonce_odr hidden addrspace(4) constant {value}")
    return output(["opt-22", "-f"], "\n".join(lines).encode())


def rocm() -> Path:
    """The folder that holds include/hip and the device libraries."""
    if not all(map(shutil.which, ("clang-22", "llc-22", "ld.lld-22"))):
        sys.exit("this needs Debian's packages llvm-22, clang-22 and lld-22")
    return from_pypi("triton", "3.5.1") / "triton/backends/amd"


def clang_flags(target: str) -> list[str]:
    """What clang needs to read HIP, for the host or the device."""
    return [
        *("-x", "hip", "-std=c++17", "-w", f"--offload-arch={target}", "-nogpulib"),
        *(f"--rocm-path={rocm()}", "--hip-version=6.2.41134", "-D__HIP_PLATFORM_AMD__"),
        f"-isystem{rocm() / 'include'}",  # before Debian's own, if its HIP is installed
        # ROCm 6.2's headers read this, and clang no longer defines it.
        f"-D__AMDGCN_WAVEFRONT_SIZE={get_target(target).wave_size}",
    ]


def device_ir(source: str, target: str, flags: Sequence[str] = ()) -> str:
    """The module after `-O3`, with the device libraries linked in.

    It is kept in the cache, by its source, processor and flags: headers are taken not to change.
    """
    key = hashlib.sha256(repr((source, list(flags))).encode()).hexdigest()[:20]
    kept = CACHE / "hip" / target / f"{key}.ll"
    if kept.exists():
        return kept.read_text()
    kept.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        controls, module = Path(scratch, "controls.bc"), Path(scratch, "module.ll")
        controls.write_bytes(_controls(target))
        command = ["clang-22", *clang_flags(target), "-O3", "--offload-device-only"]
        command += ["-fuse-cuid=none", "-S", "-emit-llvm"]
        for library in (rocm() / "lib/ocml.bc", rocm() / "lib/ockl.bc", controls):
            command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library)]
        output([*command, *flags, "-", "-o", str(module)], source.encode())
        module.rename(kept)
    return kept.read_text()


def kernels(module: str) -> dict[str, str]:
    """Each kernel's symbol, by its demangled name."""
    symbols = re.findall(r"^define [^@]*amdgpu_kernel [^@]*@([\w.$]+)", module, re.MULTILINE)
    names = output(["llvm-cxxfilt-22"], "\n".join(symbols).encode()).decode().splitlines()
    return dict(zip(names, symbols, strict=True))


def ir_and_peer(module: str, target: str, name: str = "") -> tuple[str, bytes]:
    """A `Case`'s first two fields, for the one kernel whose demangled name contains `name`."""
    known = kernels(module)
    symbols = [symbol for each, symbol in known.items() if name in each]
    if len(symbols) != 1:
        raise LookupError(f"{len(symbols)} kernels match {name!r} among:\n" + "\n".join(known))
    alone = ["-passes=internalize,globaldce", f"-internalize-public-api-list={symbols[0]}"]
    ir = output(["opt-22", "-S", *alone], module.encode())
    return ir.decode(), compiled_by_llc(ir, f"-mcpu={target}")
