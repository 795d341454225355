"""Runs the programs of `.debug_line`, of DWARF 2 to 5.

pyelftools finds a table only through a unit of `.debug_info`, which assembly with nothing but
`.loc` lacks. Every step here takes a byte of input, so a damaged table ends in an exception.
"""

import posixpath
from typing import NamedTuple

from wavesmith.codeobject.dwarf.numbers import Content, Extended, Form, Standard
from wavesmith.interrupts import poll
from wavesmith.typed import Iterator, Mapping

_LONG_FORMAT = 0xFFFFFFFF  # in place of a length: offsets have 64 bits
_SIZES = {Form.DATA1: 1, Form.DATA2: 2, Form.DATA4: 4, Form.DATA8: 8, Form.DATA16: 16}
_STRING_SECTIONS = {Form.STRP: ".debug_str", Form.LINE_STRP: ".debug_line_str"}


class Row(NamedTuple):
    address: int
    file: int
    line: int
    column: int


class _Cursor:
    def __init__(self, data: bytes, position: int) -> None:
        self.data = data
        self.position = position

    def fixed(self, size: int, signed: bool = False) -> int:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise ValueError("the table is cut short")
        return int.from_bytes(self.data[start : self.position], "little", signed=signed)

    def variable(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift if signed and byte & 0x40 else 0)
        raise ValueError("a number is too long")

    def string(self) -> str:
        start, self.position = self.position, self.data.index(0, self.position) + 1
        return self.data[start : self.position - 1].decode("utf-8", "replace")


class LineProgram:
    """The table at `offset`. `directory` is its unit's, which only DWARF 5 repeats here."""

    def __init__(self, sections: Mapping[str, bytes], offset: int, directory: str) -> None:
        self._sections = sections
        self._cursor = cursor = _Cursor(sections[".debug_line"], offset)
        length, self._offset_size = cursor.fixed(4), 4
        if length == _LONG_FORMAT:
            length, self._offset_size = cursor.fixed(8), 8
        self.end = cursor.position + length
        version = cursor.fixed(2)
        if not 2 <= version <= 5:
            raise ValueError("the version is unknown")
        cursor.fixed(2 if version == 5 else 0)  # the sizes of an address and of a segment
        self._start = cursor.fixed(self._offset_size) + cursor.position
        self._step = cursor.fixed(1)
        cursor.fixed(2 if version >= 4 else 1)  # operations to an instruction, and is_stmt
        self._line_base, self._line_range = cursor.fixed(1, True), cursor.fixed(1)
        self._operand_counts = [0, *[cursor.fixed(1) for _ in range(cursor.fixed(1) - 1)]]
        if version == 5:
            directory, *folders = [name for name, _ in self._entries()]
            files = dict(enumerate(self._entries()))
        else:
            folders = list(iter(cursor.string, ""))
            files = {}
            while name := cursor.string():
                files[len(files) + 1] = name, cursor.variable()
                _ = cursor.variable(), cursor.variable()  # its time and size
        self.paths = {
            number: posixpath.join(directory, ["", *folders][folder], name)
            for number, (name, folder) in files.items()
        }

    def _entries(self) -> Iterator[tuple[str, int]]:
        """Each one's name, and the number of its directory."""
        cursor = self._cursor
        layout = [(cursor.variable(), cursor.variable()) for _ in range(cursor.fixed(1))]
        for _ in range(cursor.variable()):
            fields = {content: self._field(form) for content, form in layout}
            yield str(fields[Content.PATH]), int(fields.get(Content.DIRECTORY, 0))

    def _field(self, form: int) -> int | str:
        cursor = self._cursor
        if form in _STRING_SECTIONS:
            strings = self._sections[_STRING_SECTIONS[form]]
            return _Cursor(strings, cursor.fixed(self._offset_size)).string()
        if form == Form.STRING:
            return cursor.string()
        return cursor.variable() if form == Form.UDATA else cursor.fixed(_SIZES[form])

    def sequences(self) -> Iterator[list[Row]]:
        """Runs of rows. The last of each only gives the address where the run ends."""
        cursor = _Cursor(self._cursor.data, self._start)
        first_special = len(self._operand_counts)
        rows: list[Row] = []
        address, file, line, column = 0, 1, 1, 0
        while cursor.position < self.end:
            poll()
            opcode = cursor.fixed(1)
            if opcode >= first_special:
                steps, lines = divmod(opcode - first_special, self._line_range)
                address, line = address + steps * self._step, line + self._line_base + lines
                rows.append(Row(address, file, line, column))
            elif opcode == Standard.EXTENDED:
                size, opcode = cursor.variable(), cursor.fixed(1)
                operand = cursor.fixed(max(size - 1, 0))
                if opcode == Extended.SET_ADDRESS:
                    address = operand
                elif opcode == Extended.END_SEQUENCE:
                    yield [*rows, Row(address, file, line, column)]
                    rows, address, file, line, column = [], 0, 1, 1, 0
            elif opcode == Standard.COPY:
                rows.append(Row(address, file, line, column))
            elif opcode == Standard.ADVANCE_PC:
                address += cursor.variable() * self._step
            elif opcode == Standard.CONST_ADD_PC:
                address += (255 - first_special) // self._line_range * self._step
            elif opcode == Standard.FIXED_ADVANCE_PC:
                address += cursor.fixed(2)
            elif opcode == Standard.ADVANCE_LINE:
                line += cursor.variable(True)
            elif opcode == Standard.SET_FILE:
                file = cursor.variable()
            elif opcode == Standard.SET_COLUMN:
                column = cursor.variable()
            else:
                for _ in range(self._operand_counts[opcode]):
                    cursor.variable()
