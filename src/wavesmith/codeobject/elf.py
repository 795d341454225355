"""An ELF file as plain records, the same for relocatable objects and for linked code objects.

Symbols and relocations are kept relative to their section, so linking only has to give each
section an address. The string, symbol and relocation tables exist only in the bytes.
"""

from wavesmith.typed import Final, final

MACHINE_AMDGPU: Final = 224
OS_ABI_HSA: Final = 64
ABI_VERSION_BIAS: Final = 2  # the header holds the code object version less this
MAX_ALIGNMENT: Final = 1 << 20
DEBUG_PREFIX: Final = ".debug_"
PRIVATE_PREFIX: Final = ".L"  # such a symbol is left out of the file unless a relocation names it


@final
class SectionType:
    PROGBITS: Final = 1
    SYMTAB: Final = 2
    STRTAB: Final = 3
    RELA: Final = 4
    HASH: Final = 5
    DYNAMIC: Final = 6
    NOTE: Final = 7
    NOBITS: Final = 8
    REL: Final = 9
    DYNSYM: Final = 11
    INIT_ARRAY: Final = 14
    FINI_ARRAY: Final = 15
    GROUP: Final = 17


@final
class SectionFlag:
    WRITE: Final = 0x1
    ALLOC: Final = 0x2
    EXECUTE: Final = 0x4
    MERGE: Final = 0x10
    STRINGS: Final = 0x20
    INFO_LINK: Final = 0x40
    GROUP: Final = 0x200
    TLS: Final = 0x400
    COMPRESSED: Final = 0x800
    RETAIN: Final = 0x200000
    EXCLUDE: Final = 0x80000000


@final
class SegmentType:
    LOAD: Final = 1
    DYNAMIC: Final = 2
    NOTE: Final = 4
    HEADERS: Final = 6


@final
class SegmentFlag:
    EXECUTE: Final = 1
    WRITE: Final = 2
    READ: Final = 4


@final
class SymbolType:
    NONE: Final = 0
    OBJECT: Final = 1
    FUNCTION: Final = 2
    SECTION: Final = 3
    FILE: Final = 4
    HSA_KERNEL: Final = 10  # its code comes after an `amd_kernel_code_t`


@final
class Binding:
    LOCAL: Final = 0
    GLOBAL: Final = 1
    WEAK: Final = 2


@final
class Visibility:
    DEFAULT: Final = 0
    INTERNAL: Final = 1
    HIDDEN: Final = 2
    PROTECTED: Final = 3


@final
class Home:
    """Where a symbol is that has no section."""

    UNDEFINED: Final = 0
    LDS: Final = 0xFF00
    ABSOLUTE: Final = 0xFFF1
    COMMON: Final = 0xFFF2


@final
class RelocationType:
    NONE: Final = 0
    ABS32_LO: Final = 1
    ABS32_HI: Final = 2
    ABS64: Final = 3
    REL32: Final = 4
    REL64: Final = 5
    ABS32: Final = 6
    GOTPCREL: Final = 7
    GOTPCREL32_LO: Final = 8
    GOTPCREL32_HI: Final = 9
    REL32_LO: Final = 10
    REL32_HI: Final = 11
    RELATIVE64: Final = 13
    REL16: Final = 14


@final
class Formula:
    """How a relocation's field follows from the symbol's address."""

    def __init__(self, specifier: str, size: int, relative: bool, shift: int = 0) -> None:
        self.specifier = specifier  # as assembly asks for it, after an `@`
        self.size = size
        self.relative = relative  # to the field's own address
        self.shift = shift
        self.through_got = specifier.startswith("got")
        self.is_half = specifier.endswith(("@lo", "@hi"))


FORMULAS: Final = {
    RelocationType.ABS32_LO: Formula("abs32@lo", 4, False),
    RelocationType.ABS32_HI: Formula("abs32@hi", 4, False, 32),
    RelocationType.ABS64: Formula("abs64", 8, False),
    RelocationType.REL32: Formula("", 4, True),
    RelocationType.REL64: Formula("rel64", 8, True),
    RelocationType.ABS32: Formula("", 4, False),
    RelocationType.GOTPCREL: Formula("gotpcrel", 4, True),
    RelocationType.GOTPCREL32_LO: Formula("gotpcrel32@lo", 4, True),
    RelocationType.GOTPCREL32_HI: Formula("gotpcrel32@hi", 4, True, 32),
    RelocationType.REL32_LO: Formula("rel32@lo", 4, True),
    RelocationType.REL32_HI: Formula("rel32@hi", 4, True, 32),
    RelocationType.REL16: Formula("", 2, True),
}

# The type and flags that a section has because of its name, or of the start of its name.
STANDARD_SECTIONS: Final = {
    ".text": (SectionType.PROGBITS, SectionFlag.ALLOC | SectionFlag.EXECUTE),
    ".rodata": (SectionType.PROGBITS, SectionFlag.ALLOC),
    ".data": (SectionType.PROGBITS, SectionFlag.ALLOC | SectionFlag.WRITE),
    ".bss": (SectionType.NOBITS, SectionFlag.ALLOC | SectionFlag.WRITE),
    ".note": (SectionType.NOTE, SectionFlag.ALLOC),
}


@final
class Section:
    def __init__(self, name: str, section_type: int, flags: int, alignment: int = 1) -> None:
        self.name = name
        self.type = section_type
        self.flags = flags
        self.alignment = alignment
        self.data = bytearray()
        self.zeros = 0  # the size of a NOBITS section, which has no data
        self.relocations: list[Relocation] = []  # in a linked file, those left for the loader
        self.entry_size = 0
        self.group = ""  # the signature of its COMDAT group
        self.link: Section | None = None
        self.info = 0
        self.address = 0
        self.file_offset = 0

    @property
    def size(self) -> int:
        return len(self.data) + self.zeros

    @property
    def is_debug(self) -> bool:
        return self.name.startswith(DEBUG_PREFIX) and not self.flags & SectionFlag.ALLOC


@final
class Symbol:
    def __init__(self, name: str, section: Section | None = None, offset: int = 0) -> None:
        self.name = name
        self.section = section
        self.home: int = Home.UNDEFINED  # if it has no section
        self.offset = offset  # or an absolute value, or the alignment that COMMON and LDS ask for
        self.size = 0
        self.type: int = SymbolType.NONE
        self.binding: int = Binding.LOCAL
        self.visibility: int = Visibility.DEFAULT

    @property
    def is_defined(self) -> bool:
        return self.section is not None or self.home != Home.UNDEFINED

    @property
    def address(self) -> int:
        return self.offset if self.section is None else self.section.address + self.offset


@final
class Relocation:
    def __init__(self, offset: int, kind: int, symbol: Symbol | None, addend: int) -> None:
        self.offset = offset
        self.type = kind
        self.symbol = symbol
        self.addend = addend


@final
class Segment:
    def __init__(self, segment_type: int, flags: int, file_offset: int, address: int) -> None:
        self.type = segment_type
        self.flags = flags
        self.file_offset = file_offset
        self.address = address
        self.file_size = 0
        self.size = 0
        self.alignment = 8


@final
class ObjectFile:
    def __init__(self, os_abi: int, abi_version: int, flags: int, name: str = "") -> None:
        self.name = name  # for messages
        self.os_abi = os_abi
        self.abi_version = abi_version
        self.flags = flags
        self.linked = False
        self.sections: list[Section] = []
        self.symbols: list[Symbol] = []
        self.segments: list[Segment] = []


def standard_name(name: str) -> str:
    """`.text` for `.text.cold`, and so on. Any other name is its own."""
    stem = "." + name[1:].partition(".")[0]
    return stem if stem in STANDARD_SECTIONS and name.startswith(stem) else name


def standard_section(name: str) -> Section:
    """An empty section with the type and flags that its name implies."""
    section_type, flags = STANDARD_SECTIONS.get(standard_name(name), (SectionType.PROGBITS, 0))
    return Section(name, section_type, flags)


def align_up(value: int, alignment: int) -> int:
    return (value + alignment - 1) // alignment * alignment


def patch(data: bytearray, offset: int, size: int, value: int) -> None:
    """Store the low `size` bytes of `value`."""
    data[offset : offset + size] = (value & (1 << 8 * size) - 1).to_bytes(size, "little")


def name_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")
