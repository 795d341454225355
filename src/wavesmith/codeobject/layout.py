"""The shape of a linked code object: its segments, and the tables that a dynamic loader reads.

There is a read-only, an executable and a writable segment, in that order, each on pages of its own.
"""

import struct

from wavesmith.codeobject.elf import (
    ObjectFile,
    Section,
    SectionFlag,
    SectionType,
    Segment,
    SegmentFlag,
    SegmentType,
    Symbol,
    align_up,
    name_bytes,
)
from wavesmith.codeobject.elf_writer import (
    FILE_HEADER,
    RELOCATION_ENTRY,
    SEGMENT_HEADER,
    SYMBOL_ENTRY,
    StringTable,
    numbered,
    pack_relocation,
    pack_symbols,
    table,
)
from wavesmith.errors import Error
from wavesmith.typed import Final, final

_PAGE: Final = 0x1000
_MAX_ADDRESS: Final = 1 << 48
_DYNAMIC_ENTRY: Final = struct.Struct("<QQ")


@final
class _Tag:
    """Of the entries of `.dynamic`."""

    END: Final = 0
    HASH: Final = 4
    STRINGS: Final = 5
    SYMBOLS: Final = 6
    RELOCATIONS: Final = 7
    RELOCATIONS_SIZE: Final = 8
    RELOCATION_SIZE: Final = 9
    STRINGS_SIZE: Final = 10
    SYMBOL_SIZE: Final = 11


@final
class Layout:
    """Making one gives every section its address; `fill_tables` comes once they are relocated."""

    def __init__(self, file: ObjectFile, content: list[Section], exported: list[Symbol]) -> None:
        self.file = file
        self.content = content
        self.exported = exported
        loaded, writable = SectionFlag.ALLOC, SectionFlag.ALLOC | SectionFlag.WRITE
        strings = Section(".dynstr", SectionType.STRTAB, loaded)
        self.names = StringTable(strings)
        self.symbols = table(".dynsym", SectionType.DYNSYM, loaded, SYMBOL_ENTRY.size, strings)
        self.symbols.info = 1
        self.hash = table(".hash", SectionType.HASH, loaded, 4, self.symbols)
        self.hash.data += _hash_table(exported)
        entry_size = RELOCATION_ENTRY.size
        self.relocations = table(".rela.dyn", SectionType.RELA, loaded, entry_size, self.symbols)
        self.dynamic = table(
            ".dynamic", SectionType.DYNAMIC, writable, _DYNAMIC_ENTRY.size, strings
        )

        tables = [self.symbols, self.hash, strings]
        if any(section.relocations for section in content):
            tables.append(self.relocations)
        file.linked = True
        file.sections = sorted([*tables, self.dynamic, *content], key=_rank)
        self.fill_tables()  # for their sizes, which do not depend on addresses
        self._place_sections()

    def fill_tables(self) -> None:
        self.symbols.data[:] = pack_symbols(self.exported, self.names, numbered(self.file.sections))
        numbers = {symbol: index + 1 for index, symbol in enumerate(self.exported)}
        self.relocations.data.clear()
        for section in self.content:
            for relocation in section.relocations:
                if relocation.symbol is not None:
                    numbers.setdefault(relocation.symbol, 0)  # it is yet to be made relative
                self.relocations.data += pack_relocation(relocation, section.address, numbers)
        entries = {
            _Tag.SYMBOLS: self.symbols.address,
            _Tag.SYMBOL_SIZE: SYMBOL_ENTRY.size,
            _Tag.STRINGS: self.names.section.address,
            _Tag.STRINGS_SIZE: self.names.section.size,
            _Tag.HASH: self.hash.address,
        }
        if self.relocations.data:
            entries[_Tag.RELOCATIONS] = self.relocations.address
            entries[_Tag.RELOCATIONS_SIZE] = self.relocations.size
            entries[_Tag.RELOCATION_SIZE] = RELOCATION_ENTRY.size
        entries[_Tag.END] = 0
        self.dynamic.data[:] = b"".join([_DYNAMIC_ENTRY.pack(*entry) for entry in entries.items()])

    def _place_sections(self) -> None:
        sections = self.file.sections
        notes = [section for section in sections if section.type == SectionType.NOTE]
        count = len({_permissions(section) for section in sections}) + len(notes) + 2
        page = max([_PAGE, *[section.alignment for section in sections]])
        headers = Segment(SegmentType.HEADERS, SegmentFlag.READ, FILE_HEADER.size, FILE_HEADER.size)
        headers.size = headers.file_size = count * SEGMENT_HEADER.size

        load = Segment(SegmentType.LOAD, SegmentFlag.READ, 0, 0)
        load.size = load.file_size = headers.file_offset + headers.size
        loads = [load]
        for section in sections:
            if _permissions(section) != load.flags:
                offset = align_up(load.file_offset + load.file_size, section.alignment)
                address = align_up(load.address + load.size, page) + offset % page
                load = Segment(SegmentType.LOAD, _permissions(section), offset, address)
                loads.append(load)
            load.alignment = page
            section.address = align_up(load.address + load.size, section.alignment)
            load.size = section.address + section.size - load.address
            if section.type != SectionType.NOBITS:
                load.file_size = load.size
            section.file_offset = load.file_offset + load.file_size - len(section.data)
        if load.address + load.size > _MAX_ADDRESS:
            raise Error("the code object is too large for the address space")
        self.file.segments = [headers, *loads, _segment_of(self.dynamic, SegmentType.DYNAMIC)]
        self.file.segments += [_segment_of(note, SegmentType.NOTE) for note in notes]


def _permissions(section: Section) -> int:
    write = SegmentFlag.WRITE if section.flags & SectionFlag.WRITE else 0
    execute = SegmentFlag.EXECUTE if section.flags & SectionFlag.EXECUTE else 0
    return SegmentFlag.READ | write | execute


def _rank(section: Section) -> tuple[int, bool, bool]:
    """Within a segment notes come first, and what has no bytes in the file comes last."""
    kind = section.type
    return _permissions(section), kind == SectionType.NOBITS, kind != SectionType.NOTE


def _segment_of(section: Section, segment_type: int) -> Segment:
    segment = Segment(segment_type, _permissions(section), section.file_offset, section.address)
    segment.size = segment.file_size = section.size
    segment.alignment = section.alignment
    return segment


def _hash_table(symbols: list[Symbol]) -> bytes:
    """The System V table, with a bucket for each symbol."""
    count = len(symbols) + 1
    buckets, chains = [0] * count, [0] * count
    for index, symbol in enumerate(symbols):
        value = 0
        for byte in name_bytes(symbol.name):
            value = (value << 4) + byte
            value = (value ^ value >> 24 & 0xF0) & 0xFFFFFFF
        chains[index + 1] = buckets[value % count]
        buckets[value % count] = index + 1
    return struct.pack(f"<{2 + 2 * count}I", count, count, *buckets, *chains)
