"""Finding ROCm's headers and device libraries, and a clang to go with them."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from wavesmith.cli import tool
from wavesmith.errors import Error
from wavesmith.target.processors import Target

_USUAL_ROOTS = ("/opt/rocm", "/usr")
_LIBRARY_FOLDERS = (
    "amdgcn/bitcode", "lib/amdgcn/bitcode", "lib/*/amdgcn/bitcode", "lib64/*/amdgcn/bitcode",
    "lib*/llvm*/lib/clang/*/lib/amdgcn/bitcode", "lib*/llvm*/lib/clang/*/amdgcn/bitcode",
    "lib", ".",
)  # fmt: skip
_CLANG_FOLDERS = ("llvm/bin", "lib/llvm/bin")
_CLANG_VERSIONS = range(24, 14, -1)
_HEADER = "include/hip/hip_runtime.h"
LIBRARIES = ("opencl.bc", "hip.bc", "ocml.bc", "ockl.bc")
_NO_LONGER_LINKED = ("hip.bc", "oclc_daz_opt_off.bc", "oclc_correctly_rounded_sqrt_on.bc")
# What clang looks for beside those, with each one's variable, type and value.
_SWITCHES = {
    "correctly_rounded_sqrt": "correctly_rounded_sqrt32", "daz_opt": "daz_opt",
    "finite_only": "finite_only_opt", "unsafe_math": "unsafe_math_opt",
    "wavefrontsize64": "wavefrontsize64",
}  # fmt: skip


def newest_tool(name: str) -> str | None:
    """Debian installs LLVM's under names such as clang-22."""
    names = [*(f"{name}-{version}" for version in _CLANG_VERSIONS), name]
    return next(filter(None, map(shutil.which, names)), None)


def newest_clang(name: str = "clang") -> str:
    if found := newest_tool(name):
        return found
    raise Error(f"this needs {name} on the PATH; install the package clang")


class Rocm:
    """An installation. It may have only headers, or only libraries."""

    def __init__(self, root: str, libraries: str = "") -> None:
        self.root = Path(root).absolute()
        found = (
            each for folder in _LIBRARY_FOLDERS for each in self.root.glob(f"{folder}/ocml.bc")
        )
        self.libraries = Path(libraries) if libraries else next((f.parent for f in found), None)

    def version(self) -> tuple[int, ...]:
        header = self.root / "include/hip/hip_version.h"
        text = tool.read_text(str(header)) if header.is_file() else ""
        return tuple(map(int, re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text)))

    def library_files(self) -> list[str]:
        if self.libraries is None:
            raise Error(f"there are no device libraries, such as ocml.bc, in '{self.root}'")
        return [
            str(self.libraries / name) for name in LIBRARIES if (self.libraries / name).is_file()
        ]

    def knows(self, target: Target) -> bool:
        return self.libraries is not None and (self.libraries / _isa_library(target)).is_file()

    def clang(self, targets: Sequence[Target], name: str = "clang") -> str:
        """Its own, or the one that wrote its libraries; but the newest for a later processor."""
        if chosen := os.environ.get("WAVESMITH_CLANG"):
            return chosen
        candidates = [str(self.root / folder / name) for folder in _CLANG_FOLDERS]
        if folder := os.environ.get("HIP_CLANG_PATH"):
            candidates.insert(0, os.path.join(folder, name))
        if self.libraries is not None and all(map(self.knows, targets)):
            from wavesmith.ir.bitcode.module import producer

            made_by = producer(tool.read_bytes(str(self.libraries / "ocml.bc")))
            candidates += [f"{name}-{each}" for each in re.findall(r"^LLVM(\d+)", made_by)]
        return next(filter(None, map(shutil.which, candidates)), "") or newest_clang(name)

    def code_object_version(self) -> int:
        """The one that the runtime of that release expects, or 0 if that is clang's default."""
        release = self.version()[:2] or (7,)
        return 4 if release < (6,) else 5 if release < (6, 3) else 0

    def clang_flags(self, clang: str, targets: Sequence[Target], scratch: str) -> list[str]:
        flags = [f"--rocm-path={self.root}"]
        if self.root != Path("/usr"):  # clang would look in /usr/include first, for another release
            flags.append(f"-isystem{self.root / 'include'}")
        if version := self.version():
            flags.append(f"--hip-version={'.'.join(map(str, version))}")
        if self.libraries is not None:
            is_whole = all(map(self.knows, targets))
            folder = self.libraries if is_whole else self._completed(clang, targets, Path(scratch))
            flags.append(f"--rocm-device-lib-path={folder}")
        return flags

    def _completed(self, clang: str, targets: Sequence[Target], scratch: Path) -> Path:
        """A folder with the libraries, and with those of one constant each that they lack."""
        assert self.libraries is not None
        folder = scratch / "bitcode"
        folder.mkdir()
        for library in self.libraries.glob("*.bc"):
            (folder / library.name).symlink_to(library.absolute())
        constants = {
            _isa_library(each): ("ISA_version", f"i32 {each.isa_version}") for each in targets
        }
        constants |= {
            f"oclc_abi_version_{n}.bc": ("ABI_version", f"i32 {n}") for n in (400, 500, 600)
        }
        for file, name in _SWITCHES.items():
            constants |= {
                f"oclc_{file}_on.bc": (name, "i8 1"),
                f"oclc_{file}_off.bc": (name, "i8 0"),
            }
        lacking = [folder / file for file in constants if not (folder / file).exists()]
        for path in lacking:
            name, value = constants[path.name]
            text = f"@__oclc_{name} = linkonce_odr hidden addrspace(4) constant {value}\n"
            path.with_suffix(".ll").write_text(text)
        sources = [path.with_suffix(".ll").name for path in lacking]
        flags = ["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-w", "-emit-llvm", "-c"]
        tool.output_of([clang, *flags, *sources], "ROCm's control libraries", folder=str(folder))
        return folder


def _isa_library(target: Target) -> str:
    return f"oclc_isa_version_{target.name.removeprefix('gfx')}.bc"


def find_rocm(root: str = "", libraries: str = "") -> Rocm | None:
    """The one that is named, or else the first that has HIP's headers."""
    libraries = libraries or os.environ.get("HIP_DEVICE_LIB_PATH", "")
    if root:
        if not os.path.isdir(root):
            raise Error(f"--rocm-path names '{root}', which is no folder")
        return Rocm(root, libraries)
    roots = [*filter(None, map(os.environ.get, ("ROCM_PATH", "HIP_PATH"))), *_USUAL_ROOTS]
    return next((Rocm(each, libraries) for each in roots if Path(each, _HEADER).is_file()), None)


def for_older_rocm(wave_size: int, libraries: str) -> list[str]:
    """Flags of `clang -cc1` for what clang 22 no longer supplies, and ROCm before 7 still uses."""
    flags = [f"-D__AMDGCN_WAVEFRONT_SIZE{end}={wave_size}" for end in ("", "__")]
    for name in _NO_LONGER_LINKED if libraries else ():
        path = os.path.join(libraries, name)
        flags += ["-mlink-builtin-bitcode", path] * os.path.isfile(path)
    return flags
