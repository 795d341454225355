"""The host's side of ROCm's hostcalls, as far as `printf` and `malloc` need it.

A wave takes a packet from a stack of free ones, fills it, pushes it on a stack of ready ones, rings
a doorbell that ends in `s_sendmsg`, and spins until the host clears the packet's flag. Each lane
has eight words in a packet: a descriptor, and up to seven more words of its message.
"""

import math
import re
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.memory import AddressSpace
from wavesmith.sim.semantics.table import Array

_PACKETS = 1024  # more than there are resident waves
_HEADER = np.dtype([("next", "u8"), ("lanes", "u8"), ("service", "u4"), ("control", "u4")])
_READY_STACK = 4  # a word of the buffer
_PRINTF, _MEMORY = 2, 3
_BEGINS, _ENDS = 1, 2  # a descriptor's flags; its length is in bits 5 to 7, and an id above them
_CONVERSION = re.compile(
    rb"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?([hljzt]*)([diouxXaAeEfFgGcsp%])"
)
_WIDEST = 9999  # of a field


# It frees the address or, if that is 0, allocates the size and gives the address.
MemoryService = Callable[[int, int], int]


class Printed(NamedTuple):
    text: bytes
    is_error: bool  # for standard error


def _share(memory: AddressSpace, name: str, array: Array) -> int:
    """The host orders the uses of this buffer, so they are no races."""
    address = memory.allocate(name, array)
    memory.region_at(address, None).may_race = False
    return address


class Hostcalls:
    def __init__(self, memory: AddressSpace, serve_memory: MemoryService | None = None) -> None:
        self.printed: list[Printed] = []
        self._services: dict[int, Callable[[list[int]], int]] = {_PRINTF: self._append}
        if serve_memory:
            self._services[_MEMORY] = lambda words: serve_memory(words[0], words[1])
        self._messages: list[bytes] = []
        self._headers = np.zeros(_PACKETS, _HEADER)
        self._headers["next"][1:-1] = np.arange(2, _PACKETS)  # 0 is no packet
        self._payloads = np.zeros((_PACKETS, 64, 8), np.uint64)
        doorbell = np.zeros(8, np.uint64)
        doorbell[2] = _share(memory, "the doorbell's mailbox", np.zeros(8, np.uint8))
        parts = [
            _share(memory, "the hostcall packets", part)
            for part in (self._headers, self._payloads, doorbell)
        ]
        self._buffer = np.array([*parts, 1, 0, _PACKETS - 1], np.uint64)
        self.address = _share(memory, "the hostcall buffer", self._buffer)

    def serve(self) -> None:
        """Answer the packets that are ready, oldest first."""
        ready: list[int] = []
        pointer = self._buffer.item(_READY_STACK)
        while pointer and len(ready) < _PACKETS:
            ready.append(pointer % _PACKETS)
            pointer = self._headers["next"].item(ready[-1])
        self._buffer[_READY_STACK] = 0
        for packet in reversed(ready):
            _, lanes, service, _ = self._headers.item(packet)
            if service not in self._services:
                raise unsupported(f"hostcall service {service} in this launch")
            for lane, words in enumerate(self._payloads[packet]):
                if lanes >> lane & 1:
                    words[0] = self._services[service](words.tolist())
            self._headers["control"][packet] = 0

    def _append(self, words: list[int]) -> int:
        """The answer is the descriptor to go on with, or at the end what printf returns."""
        descriptor, number, count = words[0], words[0] >> 8, words[0] >> 5 & 7
        if descriptor & _BEGINS:
            number = len(self._messages)
            self._messages.append(b"")
        if number >= len(self._messages):
            raise Violation("this hostcall continues a message that never began")
        self._messages[number] += struct.pack(f"<{count}Q", *words[1 : 1 + count])
        if not descriptor & _ENDS:
            return number << 8
        message = self._messages[number]
        text = formatted(message[8:])  # the first word chooses the stream
        self.printed.append(Printed(text, message[:1] == b"\1"))
        return len(text)


def _hexadecimal(number: float, flags: bytes, columns: int, digits: int) -> bytes:
    """C's %a, which Python's `%` lacks. With no `digits`, it has as many as it needs."""
    sign = (b"%" + flags.translate(None, b"-#0") + b".0f") % math.copysign(1, number)
    if not math.isfinite(number):
        return sign[:-1] + b"%f" % abs(number)
    significand, _, power = abs(number).hex()[2:].encode().partition(b"p")
    whole, _, fraction = significand.partition(b".")
    if digits >= 0:
        scaled = round(Fraction(int(whole + fraction, 16) * 16**digits, 16 ** len(fraction)))
        whole, fraction = (text := b"%0*x" % (digits + 1, scaled))[:1], text[1:]
    else:
        fraction = fraction.rstrip(b"0")
    body = whole + b"." * bool(fraction or b"#" in flags) + fraction + b"p" + power
    pads = b"0" in flags and b"-" not in flags
    return sign[:-1] + b"0x" + body.rjust((columns - len(sign) - 1) * pads, b"0")


def formatted(message: bytes) -> bytes:
    """A format and its arguments. Each takes whole words, and a string is there in full."""

    def take(is_string: bool) -> bytes:
        nonlocal message
        taken = message.partition(b"\0")[0] if is_string else message[:8].ljust(8, b"\0")
        message = message[len(taken) + 8 & -8 if is_string else 8 :]
        return taken

    def count(digits: bytes) -> int:
        if digits != b"*":
            return int(digits or b"0")
        given = int.from_bytes(take(False)[:4], "little", signed=True)
        return max(-_WIDEST, min(given, _WIDEST))

    def convert(match: re.Match[bytes]) -> bytes:
        flags, width, precision, size, letter = match.groups()
        if letter == b"%":
            return letter
        columns, digits = count(width), -1 if precision is None else count(precision)
        data = take(letter == b"s")
        value: bytes | float = data
        if letter in b"aA":
            text = _hexadecimal(struct.unpack("<d", data)[0], flags, columns, digits)
            value, letter, digits = text.upper() if letter == b"A" else text, b"s", -1
        elif letter == b"p" and not any(data):
            value, letter, digits = b"(nil)", b"s", -1
        elif letter == b"p":
            value, letter, flags = int.from_bytes(data, "little"), b"x", flags + b"#"
        elif letter in b"eEfFgG":
            (value,) = struct.unpack("<d", data)
        elif letter != b"s":
            length = 1 if letter == b"c" else {b"": 4, b"h": 2, b"hh": 1}.get(size, 8)
            value = number = int.from_bytes(data[:length], "little", signed=letter in b"di")
            if b"#" in flags and (letter == b"o" or not number):  # Python would write 0o17 and 0x0
                flags = flags.replace(b"#", b"")
                digits = max(digits, len(b"%o" % number) + 1) if number else digits
        point = b".%d" % digits if digits >= 0 else b""
        return (b"%" + flags + b"*" + point + letter) % (columns, value)

    return _CONVERSION.sub(convert, take(True))
