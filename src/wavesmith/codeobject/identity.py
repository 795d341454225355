"""Which processor a file is for: the ELF header's flags, and the target id as text."""

from wavesmith.codeobject.descriptor import decode_descriptor, descriptor_bytes, descriptor_symbols
from wavesmith.codeobject.elf import ABI_VERSION_BIAS, OS_ABI_HSA, ObjectFile
from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.target.catalog import PROCESSORS
from wavesmith.target.features import Feature
from wavesmith.target.processors import ANY, ENABLED, Target, get_target
from wavesmith.typed import Final

TRIPLE: Final = "amdgcn-amd-amdhsa"
# The operating systems, as a triple names them, and their numbers in an ELF header.
HSA: Final = "amdhsa"
PAL: Final = "amdpal"
MESA: Final = "mesa3d"
BARE: Final = "unknown"
OS_ABIS: Final = {HSA: OS_ABI_HSA, PAL: 65, MESA: 66, BARE: 0}
DEFAULT_VERSION: Final = 6
OLDEST_VERSION: Final = 4
MACHINE_MASK: Final = 0xFF
SETTING_SHIFTS: Final = {"xnack": 8, "sramecc": 10}
_GENERIC_VERSION: Final = 1 << 24
_TRIPLE_PARTS: Final = ("", "amd", "mesa", *OS_ABIS, "opencl", "hip", "llvm", "amdgiz")


def check_version(version: int, target: Target) -> None:
    if not OLDEST_VERSION <= version <= DEFAULT_VERSION:
        raise Error(f"code object version {version} is not supported; 4, 5 and 6 are")
    if target.processor.is_generic and version < 6:
        raise Error(f"{target.name} needs code object version 6")


def check_triple(triple: str) -> None:
    architecture, *rest = triple.split("-")
    if architecture != "amdgcn" and not architecture.startswith("amdgpu"):
        raise Error(f"the architecture '{architecture}' is not supported; amdgcn is")
    for part in rest:
        if part.rstrip("0123456789.") not in _TRIPLE_PARTS:  # Zig adds a version
            raise Error(f"'{part}' in the triple '{triple}' is not supported; use {TRIPLE}")


def named_system(triple: str) -> str:
    return next((system for system in (HSA, PAL, MESA) if f"-{system}" in triple), BARE)


def file_system(file: ObjectFile) -> str:
    for system, number in OS_ABIS.items():
        if number == file.os_abi:
            return system
    raise Error(f"the file is for an unknown operating system, number {file.os_abi}", file.name)


def processor_of(spelling: str) -> str:
    """The processor and its settings, from a target id with or without a triple before it.

    That is empty if it is a triple alone, unless its architecture names one, as `amdgpu9.42` does.
    """
    if not spelling.startswith(("amdgcn", "amdgpu")):
        return spelling
    parts = re.fullmatch(r"([^-]*(?:-[^-]*){0,3}?)(?:-(gfx.*)|(?<=-)-?)?", spelling, re.DOTALL)
    if parts is None:  # the processor has a name such as fiji
        *components, processor = spelling.split("-", 4)
        triple = "-".join(components)
    else:
        triple, processor = parts[1], parts[2] or ""
    check_triple(triple)
    # Before code object version 4, a setting that was on was written `+xnack`.
    processor = re.sub(r"\+(xnack|sram-?ecc)", lambda on: f":{on[1].replace('-', '')}+", processor)
    major, _, minor = triple.partition("-")[0][len("amdgpu") :].partition(".")
    if not processor:
        return f"gfx{major}{minor}" if len(minor) == 2 else ""
    if major and major != str(get_target(processor).version[0]):
        raise Error(f"the triple '{triple}' is not for {processor}")
    return processor


def full_id(target: Target, system: str = HSA) -> str:
    """As in `.amdgcn_target` and in the metadata."""
    return f"amdgcn-amd-{system}--{target.id}"


def elf_flags(target: Target) -> int:
    flags = target.processor.elf_machine | (_GENERIC_VERSION if target.processor.is_generic else 0)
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


def file_target(file: ObjectFile) -> Target:
    """The header does not say the wave size or the CU mode, so the first kernel's are taken."""
    target = target_from_flags(file.flags, [])
    if file_system(file) != HSA:
        return target
    check_version(file.abi_version + ABI_VERSION_BIAS, target)
    symbols = descriptor_symbols(file)
    if symbols and target.has(Feature.WAVE32 | Feature.TG_SPLIT):
        return kernel_target(file, decode_descriptor(descriptor_bytes(symbols[0]), target))
    return target


def kernel_target(file: ObjectFile, settings: dict[str, int]) -> Target:
    """In the modes that the settings of a kernel's descriptor choose."""
    modes = {
        "+wavefrontsize64": settings.get("wavefront_size32") == 0,
        "+cumode": settings.get("workgroup_processor_mode") == 0,
        "+tgsplit": settings.get("tg_split") == 1,
    }
    return target_from_flags(file.flags, [switch for switch, chosen in modes.items() if chosen])
