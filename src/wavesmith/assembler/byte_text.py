"""Disassembles bytes that are written as numbers, which is what `llvm-mc -disassemble` reads.

Instructions may run across lines. Bytes in square brackets are decoded on their own.
"""

from wavesmith.assembler.state import excerpt
from wavesmith.codeobject.builder import Origin
from wavesmith.codeobject.output import Output
from wavesmith.interrupts import poll
from wavesmith.lazy import re
from wavesmith.mc.decoder import decode
from wavesmith.typed import Final, final

_TOKEN: Final = re.compile(r"#.*|[][]|[^][\s,#]+")
_BYTE: Final = re.compile(r"0[xX]0*[0-9a-fA-F]{1,2}|0|[1-9][0-9]?|1[0-9][0-9]|2[0-4][0-9]|25[0-5]")


@final
class ByteText:
    def __init__(self, output: Output) -> None:
        self.output = output
        self.messages: list[str] = []
        self.failed = False
        self._data = bytearray()
        self._places: list[tuple[Origin, int]] = []  # of each byte
        self._in_brackets = False

    def run(self, text: str, file: str) -> None:
        for index, line in enumerate(text.split("\n")):
            poll()
            statement = Origin(line, file, index + 1)
            for token in _TOKEN.finditer(line):
                self._token(token[0], statement, token.start() + 1)
        self._decode()

    def _token(self, token: str, statement: Origin, column: int) -> None:
        if _BYTE.fullmatch(token):
            self._data.append(int(token, 0))
            self._places.append((statement, column))
        elif token == ("]" if self._in_brackets else "["):
            self._decode()
            self._in_brackets = not self._in_brackets
        elif token[0] != "#":
            self.messages.append(excerpt(statement, column, "error: expected a byte, such as 0x7f"))
            self.failed = True

    def _decode(self) -> None:
        data, offset = bytes(self._data), 0
        while offset < len(data):
            poll()
            inst = decode(data, offset, self.output.target)
            size = 4 if inst is None else inst.size()
            if inst is not None:
                self.output.encoded(inst, data[offset : offset + size])
            else:
                statement, column = self._places[offset]
                self.messages.append(
                    excerpt(statement, column, "warning: invalid instruction encoding")
                )
                if self._in_brackets:
                    self.failed = True
                    break
            offset += size
        self._data.clear()
        self._places.clear()
