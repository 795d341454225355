"""What `.file` and `.loc` say, and the `.debug_line` that is made of it."""

import struct

from wavesmith.codeobject.dwarf.numbers import (
    ADDRESS_SIZE,
    Content,
    Extended,
    Form,
    Standard,
    leb128,
)
from wavesmith.codeobject.elf import Relocation, RelocationType, Section, Symbol, patch
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

# The words of `.loc` that mark one row, with the opcode of each.
MARKS: Final = {
    "basic_block": Standard.SET_BASIC_BLOCK,
    "prologue_end": Standard.SET_PROLOGUE_END,
    "epilogue_begin": Standard.SET_EPILOGUE_BEGIN,
}
NO_NAME: Final = b"<unknown>"  # an empty one would end the list of files
_OPERAND_COUNTS: Final = bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])  # of the standard opcodes
# A special opcode adds a row, and moves the line by one of _LINE_RANGE steps from _LINE_BASE.
_FIRST_SPECIAL: Final = 13
_LINE_BASE: Final = -5
_LINE_RANGE: Final = 14


@final
class SourceFile:
    def __init__(self, directory: bytes, name: bytes) -> None:
        self.directory = directory
        self.name = name or NO_NAME
        self.md5 = b""
        self.source: bytes | None = None


@final
class Loc:
    """The place in the source of the code that comes next."""

    def __init__(self, file: int, line: int, column: int) -> None:
        self.file = file
        self.line = line
        self.column = column
        self.is_stmt = True
        self.marks: list[str] = []
        self.isa = 0
        self.discriminator = 0


@final
class LineTable:
    """It is in the form of DWARF 5 if there is a file 0, and else of DWARF 4."""

    def __init__(self) -> None:
        self.files: dict[int, SourceFile] = {}
        self.rows: dict[Section, list[tuple[int, Loc]]] = {}  # each with its offset

    def add(self, section: Section, loc: Loc) -> None:
        self.rows.setdefault(section, []).append((section.size, loc))

    def write(self, output: Section) -> None:
        """A sequence for each section, from its first row to its end."""
        offsets = [offset for rows in self.rows.values() for offset, _ in rows]
        offsets += [section.size for section in self.rows]
        step = 1 if any(offset % 4 for offset in offsets) else 4
        header = struct.pack("<3BbBB", step, 1, 1, _LINE_BASE, _LINE_RANGE, _FIRST_SPECIAL)
        header += _OPERAND_COUNTS + self._file_lists()
        data, start = bytearray(4), output.size
        data += struct.pack("<HBB", 5, ADDRESS_SIZE, 0) if 0 in self.files else struct.pack("<H", 4)
        data += struct.pack("<I", len(header)) + header
        for section, rows in self.rows.items():
            data += _extended(Extended.SET_ADDRESS, bytes(ADDRESS_SIZE))
            field, first = start + len(data) - ADDRESS_SIZE, Symbol("", section, rows[0][0])
            output.relocations.append(Relocation(field, RelocationType.ABS64, first, 0))
            data += _sequence(rows, section.size, step)
        patch(data, 0, 4, len(data) - 4)
        output.data.extend(data)

    def _file_lists(self) -> bytes:
        first = 0 if 0 in self.files else 1
        gap = SourceFile(b"", b"")
        files = [self.files.get(number, gap) for number in range(first, max(self.files) + 1)]
        folders = {b"" if first else files[0].directory: 0}
        for file in files:
            if file.directory:
                folders.setdefault(file.directory, len(folders))
        entries = [file.name + b"\0" + leb128(folders.get(file.directory, 0)) for file in files]
        paths = [folder + b"\0" for folder in folders]
        if first:  # the unit has directory 0, and no file has a time or a size
            return b"".join([*paths[1:], b"\0", *[entry + b"\0\0" for entry in entries], b"\0"])
        layout = [Content.PATH, Form.STRING, Content.DIRECTORY, Form.UDATA]
        if all(file.md5 for file in files):
            layout += [Content.MD5, Form.DATA16]
            entries = [entries[number] + file.md5 for number, file in enumerate(files)]
        if any(file.source is not None for file in files):
            layout += [Content.SOURCE, Form.STRING]
            entries = [entries[n] + (file.source or b"") + b"\0" for n, file in enumerate(files)]
        return _counted(layout[:2], paths) + _counted(layout, entries)


def _counted(layout: list[int], entries: list[bytes]) -> bytes:
    numbers = [len(layout) // 2, *layout, len(entries)]
    return b"".join([leb128(number) for number in numbers] + entries)


def _extended(opcode: int, operand: bytes) -> bytes:
    return bytes([Standard.EXTENDED, len(operand) + 1, opcode]) + operand


def _standard(opcode: int, operand: int) -> bytes:
    return bytes([opcode]) + leb128(operand, opcode == Standard.ADVANCE_LINE)


def _sequence(rows: list[tuple[int, Loc]], end: int, step: int) -> bytearray:
    data = bytearray()
    address, last = rows[0][0], Loc(1, 1, 0)
    for offset, loc in rows:
        tick()
        if loc.file != last.file:
            data += _standard(Standard.SET_FILE, loc.file)
        if loc.column != last.column:
            data += _standard(Standard.SET_COLUMN, loc.column)
        if loc.isa != last.isa:
            data += _standard(Standard.SET_ISA, loc.isa)
        if loc.discriminator:
            data += _extended(Extended.SET_DISCRIMINATOR, leb128(loc.discriminator))
        if loc.is_stmt != last.is_stmt:
            data.append(Standard.NEGATE_STMT)
        for mark in loc.marks:
            data.append(MARKS[mark])
        lines, steps = loc.line - last.line, (offset - address) // step
        if not 0 <= lines - _LINE_BASE < _LINE_RANGE:
            data += _standard(Standard.ADVANCE_LINE, lines)
            lines = 0
        special = _FIRST_SPECIAL + lines - _LINE_BASE
        if special + steps * _LINE_RANGE > 255:
            data += _standard(Standard.ADVANCE_PC, steps)
            steps = 0
        data.append(special + steps * _LINE_RANGE)
        address, last = offset, loc
    data += _standard(Standard.ADVANCE_PC, (end - address) // step)
    return data + _extended(Extended.END_SEQUENCE, b"")
