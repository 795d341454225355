"""Which processor a file is for: the ELF header's flags, and the target id as text."""

from typing import Final

from wavesmith.errors import Error
from wavesmith.target.catalog import PROCESSORS
from wavesmith.target.processors import ANY, ENABLED, Target, get_target

TRIPLE: Final = "amdgcn-amd-amdhsa"
DEFAULT_VERSION: Final = 6
OLDEST_VERSION: Final = 4
MACHINE_MASK: Final = 0xFF
SETTING_SHIFTS: Final = {"xnack": 8, "sramecc": 10}
_GENERIC_VERSION: Final = 1 << 24


def check_version(version: int, target: Target) -> None:
    if not OLDEST_VERSION <= version <= DEFAULT_VERSION:
        raise Error(f"code object version {version} is not supported; 4, 5 and 6 are")
    if _is_generic(target) and version < 6:
        raise Error(f"{target.name} needs code object version 6")


def check_triple(triple: str) -> None:
    """The operating system must be amdhsa, or none."""
    architecture, *rest = triple.split("-")
    if architecture != "amdgcn" and not architecture.startswith("amdgpu"):
        raise Error(f"the architecture '{architecture}' is not supported; amdgcn is")
    for part in rest:
        if part not in ("", "unknown", "amd", "amdhsa", "opencl", "hip", "llvm", "amdgiz"):
            raise Error(f"'{part}' in the triple '{triple}' is not supported; use {TRIPLE}")


def full_id(target: Target) -> str:
    """As in `.amdgcn_target` and in the metadata."""
    return f"{TRIPLE}--{target.id}"


def elf_flags(target: Target) -> int:
    flags = target.elf_machine | (_GENERIC_VERSION if _is_generic(target) else 0)
    flags |= target.xnack << SETTING_SHIFTS["xnack"]
    return flags | target.sramecc << SETTING_SHIFTS["sramecc"]


def target_from_flags(flags: int, switches: list[str]) -> Target:
    """`switches` are the modes that the flags do not record, such as `+wavefrontsize64`."""
    names = [row.name for row in PROCESSORS if row.elf_machine == flags & MACHINE_MASK]
    if not names:
        raise Error(f"the file is for an unknown processor, number {flags & MACHINE_MASK:#x}")
    settings = [
        ("+" if flags >> shift & 3 == ENABLED else "-") + name
        for name, shift in SETTING_SHIFTS.items()
        if flags >> shift & 3 > ANY
    ]
    return get_target(names[0], ",".join(settings + switches))


def _is_generic(target: Target) -> bool:
    return target.name.endswith("-generic")
