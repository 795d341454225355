"""The runtime's side of OpenCL's `printf`, and of HIP's under `-mprintf-kind=buffered`: a buffer of
records, and the formats in the metadata."""

import re
import struct
from collections.abc import Iterator

import numpy as np

from wavesmith.sim.emulator.hostcalls import Printed, formatted
from wavesmith.sim.emulator.memory import AddressSpace

_BYTES = 1 << 20
_HEADER = 8  # how many bytes after it are taken, and the size of the buffer
_FORMAT = re.compile(rb"(\d{1,9}):(\d{1,4}):(.*)", re.DOTALL)
_HASHED_FORMAT = re.compile(rb"0:0:([0-9a-f]{1,16}),(.*)", re.DOTALL)  # HIP's
_TO_ERRORS, _IS_HASHED = 1, 2  # the flags of HIP's records; their size in bytes is above
_CONVERSION = re.compile(
    rb"%%|%([-+ #0]*\d{0,4}(?:\.\d{0,4})?)(?:v(2|3|4|8|16))?(hh|hl|h|ll|l|)([diouxXeEfFgGaAcsp])"
)
_ESCAPES = {
    b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"v": b"\v", b"72": b":",
}  # fmt: skip
_FLOATS = {2: "<e", 4: "<f", 8: "<d"}


class PrintfBuffer:
    def __init__(self, memory: AddressSpace, formats: object) -> None:
        self._dwords = np.zeros(_BYTES // 4, np.uint32)
        self._dwords[1] = _BYTES
        self.address = memory.allocate("the printf buffer", self._dwords)
        self._formats: dict[int, tuple[list[int], bytes]] = {}
        self._hashed: dict[int, bytes] = {}
        for entry in formats if isinstance(formats, list) else []:
            if match := _HASHED_FORMAT.fullmatch(str(entry).encode(errors="replace")):
                self._hashed[int(match[1], 16)] = match[2]
            elif match := _FORMAT.fullmatch(str(entry).encode(errors="replace")):
                *sizes, text = match[3].split(b":", int(match[2]))
                text = re.sub(rb"\\([abfnrv]|72)", lambda found: _ESCAPES[found[1]], text)
                self._formats[int(match[1])] = [int(n[:9]) for n in sizes if n.isdigit()], text

    def printed(self) -> list[Printed]:
        data = self._dwords.tobytes()[_HEADER : _HEADER + self._dwords.item(0)]
        return [*self._of_hip(data)] if self._hashed else [Printed(self._of_opencl(data), False)]

    def _of_hip(self, data: bytes) -> Iterator[Printed]:
        at = 0
        while (control := int.from_bytes(data[at : at + 4], "little")) >> 2 > 4:
            message, at = data[at + 4 : at + (control >> 2)], at + (control >> 2)
            if control & _IS_HASHED:
                text = self._hashed.get(int.from_bytes(message[:8], "little"), b"")
                message = text + bytes(8 - len(text) % 8) + message[8:]
            yield Printed(formatted(message), bool(control & _TO_ERRORS))

    def _of_opencl(self, data: bytes) -> bytes:
        """Up to the first record that has no format."""
        printed, at = b"", 0
        while at < len(data):
            number, at = int.from_bytes(data[at : at + 4], "little"), at + 4
            if number not in self._formats:
                break
            sizes, text = self._formats[number]
            items = []
            for size in sizes:
                items.append(data[at : at + size])
                at += size
            printed += _record(text, items)
        return printed


def _record(text: bytes, items: list[bytes]) -> bytes:
    def convert(match: re.Match[bytes]) -> bytes:
        style, count, size, letter = match.groups()
        if letter is None or not items:
            return b"%" if letter is None else match[0]
        data, lanes = items.pop(0), int(count or 1)
        step = len(data) // (4 if lanes == 3 else lanes)
        conversion = b"%" + style + (b"" if size == b"hl" else size) + letter
        elements = [data[lane * step : (lane + 1) * step] for lane in range(lanes)]
        if letter in b"eEfFgGaA" and step in _FLOATS:
            elements = [struct.pack("<d", *struct.unpack(_FLOATS[step], e)) for e in elements]
        head = conversion + bytes(8 - len(conversion) % 8)
        return b",".join([formatted(head + element) for element in elements])

    return _CONVERSION.sub(convert, text)
