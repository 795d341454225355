"""Bytes to an `ObjectFile`. pyelftools parses; what it gives is checked before it is trusted."""

import io
import zlib
from contextlib import suppress

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_ST_INFO_BIND, ENUM_ST_INFO_TYPE, ENUM_ST_VISIBILITY

from wavesmith.codeobject.elf import (
    FORMULAS,
    MAX_ALIGNMENT,
    Home,
    ObjectFile,
    Relocation,
    Section,
    SectionFlag,
    SectionType,
    Segment,
    SegmentType,
    Symbol,
)
from wavesmith.codeobject.elf_writer import (
    BARE_RELOCATION_SIZE,
    MAGIC,
    RELOCATION_ENTRY,
    SYMBOL_ENTRY,
)
from wavesmith.errors import Error
from wavesmith.typed import Any

_OS_ABI_BYTE = 7
_MOST_EXPANDED = 1 << 28  # bytes of debug sections that were compressed
_CONTENT_TYPES = {
    "SHT_PROGBITS": SectionType.PROGBITS,
    "SHT_NOTE": SectionType.NOTE,
    "SHT_NOBITS": SectionType.NOBITS,
    "SHT_INIT_ARRAY": SectionType.INIT_ARRAY,
    "SHT_FINI_ARRAY": SectionType.FINI_ARRAY,
}
_ENTRY_SIZES = {
    "SHT_SYMTAB": SYMBOL_ENTRY.size,
    "SHT_DYNSYM": SYMBOL_ENTRY.size,
    "SHT_RELA": RELOCATION_ENTRY.size,
    "SHT_REL": BARE_RELOCATION_SIZE,
}
_HOMES = {"SHN_UNDEF": Home.UNDEFINED, "SHN_ABS": Home.ABSOLUTE, "SHN_COMMON": Home.COMMON}


def read_elf(data: bytes, name: str = "") -> ObjectFile:
    """Only sections with content of their own are listed; the tables become records."""
    if not data.startswith(MAGIC):
        raise Error("this is not an ELF file", name)
    try:
        return _Reader(data, name).read()
    except Error as error:
        raise Error(error.message, name) from None
    except Exception as error:  # pyelftools lets many kinds through on damaged input
        raise Error(f"the ELF file is truncated or corrupt ({error})", name) from None


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise Error(f"the ELF file is truncated or corrupt ({fault})")


class _Reader:
    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self.unclaimed = len(data)  # or a small file could ask for any amount of memory
        self.expansion = _MOST_EXPANDED
        self.elf: Any = ELFFile(io.BytesIO(data))
        version = self.elf["e_ident"]["EI_ABIVERSION"]
        self.file = ObjectFile(data[_OS_ABI_BYTE], version, self.elf["e_flags"], name)
        self.sections: dict[int, Section] = {}
        self.symbol_tables: dict[int, list[Symbol]] = {}

    def read(self) -> ObjectFile:
        if self.elf["e_machine"] != "EM_AMDGPU" or self.elf.elfclass != 64:
            raise Error("the ELF file is not for an AMD GPU")
        if self.elf["e_type"] not in ("ET_REL", "ET_DYN"):
            raise Error("the ELF file is neither a relocatable object nor a code object")
        self.file.linked = self.elf["e_type"] == "ET_DYN"
        headers = self.elf["e_shoff"], self.elf["e_shnum"] * self.elf["e_shentsize"]
        _require(headers[1] > 0 and sum(headers) <= len(self.data), "no whole section table")

        parsed = list(self.elf.iter_sections())
        for step in (self.read_content, self.read_symbols, self.read_references):
            for index, section in enumerate(parsed):
                step(index, section)
        self.file.sections = list(self.sections.values())
        # The full table includes the dynamic one, unless the file is stripped.
        tables = sorted(self.symbol_tables.values(), key=len)
        self.file.symbols = tables[-1][1:] if tables else []
        self.file.segments = [self.segment(each) for each in self.elf.iter_segments("PT_LOAD")]
        return self.file

    def content(self, offset: int, size: int) -> bytes:
        _require(offset + size <= len(self.data), "a part of it lies past the end")
        return self.data[offset : offset + size]

    def read_content(self, index: int, parsed: Any) -> None:
        kind, size, alignment = parsed["sh_type"], parsed["sh_size"], parsed["sh_addralign"]
        data = b"" if kind == "SHT_NOBITS" else self.content(parsed["sh_offset"], size)
        self.unclaimed -= len(data)
        _require(self.unclaimed >= 0, "its sections overlap")
        entry_size = parsed["sh_entsize"]
        _require(_ENTRY_SIZES.get(kind, entry_size) == entry_size, "a table has odd entries")
        if kind not in _CONTENT_TYPES:
            return
        _require(alignment.bit_count() <= 1 and alignment <= MAX_ALIGNMENT, "an odd alignment")
        section = Section(parsed.name, _CONTENT_TYPES[kind], parsed["sh_flags"], alignment or 1)
        section.data += data
        section.zeros = size - len(data)
        if section.is_debug and section.flags & SectionFlag.COMPRESSED:
            self.expand(section, parsed)
        section.entry_size = entry_size
        section.address = parsed["sh_addr"]
        self.sections[index] = section

    def expand(self, section: Section, parsed: Any) -> None:
        """One that is too large, damaged, or not compressed by zlib stays as it is."""
        if 0 < parsed.data_size <= self.expansion:
            self.expansion -= parsed.data_size
            with suppress(ELFError, zlib.error):
                section.data[:] = parsed.data()
                section.flags &= ~SectionFlag.COMPRESSED

    def read_symbols(self, index: int, parsed: Any) -> None:
        if parsed["sh_type"] in ("SHT_SYMTAB", "SHT_DYNSYM"):
            self.symbol_tables[index] = [self.symbol(entry) for entry in parsed.iter_symbols()]

    def symbol(self, entry: Any) -> Symbol:
        home = _HOMES.get(entry["st_shndx"], entry["st_shndx"])
        symbol = Symbol(entry.name, self.sections.get(home), entry["st_value"])
        if symbol.section is not None:
            symbol.offset -= symbol.section.address
        else:  # the linker's own symbols, such as _DYNAMIC, lie in tables
            known = home in (Home.UNDEFINED, Home.LDS, Home.COMMON)
            symbol.home = home if known else Home.ABSOLUTE
        symbol.size = entry["st_size"]
        symbol.type = ENUM_ST_INFO_TYPE.get(entry["st_info"]["type"], 0)
        symbol.binding = min(ENUM_ST_INFO_BIND[entry["st_info"]["bind"]], 2)
        symbol.visibility = ENUM_ST_VISIBILITY[entry["st_other"]["visibility"]] & 3
        return symbol

    def read_references(self, _: int, parsed: Any) -> None:
        if parsed["sh_type"] in ("SHT_REL", "SHT_RELA"):
            for entry in parsed.iter_relocations():
                self.add_relocation(parsed, entry)
        elif parsed["sh_type"] == "SHT_GROUP":
            signature = self.symbol_tables[parsed["sh_link"]][parsed["sh_info"]].name
            for member in memoryview(parsed.data()).cast("I")[1:]:
                if member in self.sections:
                    self.sections[member].group = signature

    def add_relocation(self, parsed: Any, entry: Any) -> None:
        place, number = entry["r_offset"], entry["r_info_sym"]
        if parsed["sh_info"]:
            candidates = [self.sections[parsed["sh_info"]]]
        else:
            candidates = [each for each in self.sections.values() if each.flags & SectionFlag.ALLOC]
        holders = [each for each in candidates if 0 <= place - each.address < len(each.data)]
        if not holders and parsed["sh_info"] and candidates[0].flags & SectionFlag.COMPRESSED:
            return
        _require(bool(holders), "a relocation lies outside every section")
        symbol = self.symbol_tables[parsed["sh_link"]][number] if number else None
        offset = place - holders[0].address
        relocation = Relocation(offset, entry["r_info_type"], symbol, 0)
        if entry.is_RELA():
            relocation.addend = entry["r_addend"]
        elif relocation.type in FORMULAS:
            field = memoryview(holders[0].data)[offset:][: FORMULAS[relocation.type].size]
            relocation.addend = int.from_bytes(field, "little", signed=True)
            field[:] = bytes(len(field))
        holders[0].relocations.append(relocation)

    def segment(self, parsed: Any) -> Segment:
        place = parsed["p_offset"], parsed["p_vaddr"]
        segment = Segment(SegmentType.LOAD, parsed["p_flags"], *place)
        segment.file_size = len(self.content(parsed["p_offset"], parsed["p_filesz"]))
        segment.size = parsed["p_memsz"]
        segment.alignment = parsed["p_align"]
        _require(segment.file_size <= segment.size, "a segment is smaller than its content")
        return segment
