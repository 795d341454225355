"""An `ObjectFile` as bytes. The string, symbol, relocation and group tables are made here."""

import struct

from wavesmith.codeobject.elf import (
    FORMULAS,
    MACHINE_AMDGPU,
    OS_ABI_HSA,
    Binding,
    ObjectFile,
    Relocation,
    Section,
    SectionFlag,
    SectionType,
    Symbol,
    align_up,
    name_bytes,
    patch,
)
from wavesmith.errors import Error
from wavesmith.typed import Final, final

FILE_HEADER: Final = struct.Struct("<4s5B7xHHIQQQIHHHHHH")
SEGMENT_HEADER: Final = struct.Struct("<IIQQQQQQ")
SECTION_HEADER: Final = struct.Struct("<IIQQQQIIQQ")
SYMBOL_ENTRY: Final = struct.Struct("<IBBHQQ")
RELOCATION_ENTRY: Final = struct.Struct("<QIIQ")
BARE_RELOCATION_SIZE: Final = 16
MAGIC: Final = b"\x7fELF"
_WORD64: Final = (1 << 64) - 1
_COMDAT: Final = 1
_MOST_SECTIONS: Final = 0xFEFE  # higher numbers have meanings of their own


@final
class StringTable:
    def __init__(self, section: Section) -> None:
        self.section = section
        self._offsets = {"": 0}
        section.data.append(0)

    def add(self, name: str) -> int:
        if name not in self._offsets:
            self._offsets[name] = len(self.section.data)
            self.section.data += name_bytes(name) + b"\0"
        return self._offsets[name]


def table(name: str, section_type: int, flags: int, entry_size: int, link: Section) -> Section:
    section = Section(name, section_type, flags, min(entry_size, 8))
    section.entry_size = entry_size
    section.link = link
    return section


def numbered(sections: list[Section]) -> dict[Section, int]:
    if len(sections) > _MOST_SECTIONS:
        raise Error(f"more than {_MOST_SECTIONS:,} sections in one file are not supported")
    return {section: index + 1 for index, section in enumerate(sections)}


def pack_symbols(symbols: list[Symbol], names: StringTable, indices: dict[Section, int]) -> bytes:
    """A symbol table, with the null entry first."""
    entries = [bytes(SYMBOL_ENTRY.size)]
    for symbol in symbols:
        info = symbol.binding << 4 | symbol.type
        home = symbol.home if symbol.section is None else indices[symbol.section]
        place = (home, symbol.address & _WORD64, symbol.size & _WORD64)
        entries.append(SYMBOL_ENTRY.pack(names.add(symbol.name), info, symbol.visibility, *place))
    return b"".join(entries)


def pack_relocation(relocation: Relocation, base: int, numbers: dict[Symbol, int]) -> bytes:
    number = 0 if relocation.symbol is None else numbers[relocation.symbol]
    addend = relocation.addend & _WORD64
    return RELOCATION_ENTRY.pack(base + relocation.offset, relocation.type, number, addend)


def write_elf(file: ObjectFile) -> bytes:
    """In a linked file, the linker has placed the sections and made the dynamic tables."""
    names = StringTable(Section(".strtab", SectionType.STRTAB, 0))
    symbol_table = table(".symtab", SectionType.SYMTAB, 0, SYMBOL_ENTRY.size, names.section)
    local = [symbol for symbol in file.symbols if symbol.binding == Binding.LOCAL]
    symbols = local + [symbol for symbol in file.symbols if symbol.binding != Binding.LOCAL]
    symbol_table.info = len(local) + 1
    numbers = {symbol: index + 1 for index, symbol in enumerate(symbols)}

    groups = _group_sections(file, symbol_table, numbers)
    relocations = {} if file.linked else _relocation_sections(file, symbol_table, numbers)
    sections = [*groups.values(), *file.sections, *relocations.values()]
    sections += [symbol_table, names.section]
    indices = numbered(sections)
    for section, relocation_table in relocations.items():
        relocation_table.info = indices[section]
    for section in sections:
        if section.group:
            groups[section.group].data += indices[section].to_bytes(4, "little")
        names.add(section.name)
    symbol_table.data += pack_symbols(symbols, names, indices)
    return _pack_file(file, sections, names)


def _group_sections(
    file: ObjectFile, symbol_table: Section, numbers: dict[Symbol, int]
) -> dict[str, Section]:
    signatures = {section.group for section in file.sections if section.group}
    groups = {}
    for symbol in file.symbols:
        if symbol.name in signatures:
            group = groups[symbol.name] = table(".group", SectionType.GROUP, 0, 4, symbol_table)
            group.info = numbers[symbol]
            group.data += _COMDAT.to_bytes(4, "little")
    return groups


def _relocation_sections(
    file: ObjectFile, symbol_table: Section, numbers: dict[Symbol, int]
) -> dict[Section, Section]:
    tables = {}
    for section in file.sections:
        if section.relocations:
            flags = SectionFlag.INFO_LINK | section.flags & SectionFlag.GROUP
            name, kind, size = ".rela", SectionType.RELA, RELOCATION_ENTRY.size
            if file.os_abi != OS_ABI_HSA:  # other drivers look for an addend in the field itself
                name, kind, size = ".rel", SectionType.REL, BARE_RELOCATION_SIZE
            entries = table(name + section.name, kind, flags, size, symbol_table)
            entries.group = section.group
            for relocation in section.relocations:
                entries.data += pack_relocation(relocation, 0, numbers)[:size]
                if kind == SectionType.REL and relocation.type in FORMULAS:
                    width = FORMULAS[relocation.type].size
                    patch(section.data, relocation.offset, width, relocation.addend)
            tables[section] = entries
    return tables


def _pack_file(file: ObjectFile, sections: list[Section], names: StringTable) -> bytes:
    indices = numbered(sections)
    image = bytearray(FILE_HEADER.size)
    for segment in file.segments:
        place = (segment.file_offset, segment.address, segment.address)
        sizes = (segment.file_size, segment.size, segment.alignment)
        image += SEGMENT_HEADER.pack(segment.type, segment.flags, *place, *sizes)

    headers = bytearray(SECTION_HEADER.size)
    for section in sections:
        offset = section.file_offset or align_up(len(image), section.alignment)
        image += bytes(max(0, offset - len(image))) + section.data
        link = 0 if section.link is None else indices[section.link]
        headers += SECTION_HEADER.pack(
            *(names.add(section.name), section.type, section.flags),
            *(section.address, offset, section.size),
            *(link, section.info, section.alignment, section.entry_size),
        )
    image += bytes(-len(image) % 8)

    image[: FILE_HEADER.size] = FILE_HEADER.pack(
        *(MAGIC, 2, 1, 1, file.os_abi, file.abi_version),  # 64-bit, little-endian, version 1
        *(3 if file.linked else 1, MACHINE_AMDGPU, 1, 0),  # shared or relocatable; no entry point
        *(FILE_HEADER.size if file.segments else 0, len(image), file.flags, FILE_HEADER.size),
        *(SEGMENT_HEADER.size if file.segments else 0, len(file.segments)),
        *(SECTION_HEADER.size, len(sections) + 1, indices[names.section]),
    )
    return bytes(image + headers)
