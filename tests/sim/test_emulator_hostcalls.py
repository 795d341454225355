"""The host's side alone. tests/integrations runs it against ROCm's own library, through Triton."""

import ctypes
import struct

import numpy as np
import pytest

from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.hostcalls import Hostcalls
from wavesmith.sim.emulator.memory import AddressSpace


def call(memory, host, words, service=2):
    """Lane 0 sends these in packet 1. Returns the answer."""

    def at(address):
        return memory.region_at(int(address), None).data.view(np.uint64)

    buffer = at(host.address)
    at(buffer[0])[3:6] = [0, 1, service | 1 << 32]
    payload = at(buffer[1])[512:]
    payload[: len(words)] = words
    buffer[4] = 1
    host.serve()
    assert (buffer[4], at(buffer[0])[5] >> 32) == (0, 0)
    return int(payload[0])


def test_a_message_in_two_packets():
    memory = AddressSpace()
    host = Hostcalls(memory)
    text = b"%s|%3d|%lld|%#x|%.2f|%c|100%%\n\0\0" + b"eight ch" + bytes(8)
    words = [0, *struct.unpack("<6Q", text)]
    descriptor = call(memory, host, [1 | 7 << 5, *words])
    assert host.printed == []
    arguments = [2**32 - 5, 2**40, 255, int(np.float64(1.5).view(np.uint64)), 65]
    length = call(memory, host, [descriptor | 2 | 5 << 5, *arguments])
    assert host.printed == [(b"eight ch| -5|1099511627776|0xff|1.50|A|100%\n", False)]
    assert length == len(host.printed[0].text)
    with pytest.raises(Violation, match="never began"):
        call(memory, host, [9 << 8])
    with pytest.raises(Violation, match="service 3"):
        call(memory, host, [0], service=3)


def printed(text, *arguments):
    """The format must take two words."""
    memory = AddressSpace()
    host = Hostcalls(memory)
    words = [
        0,
        *struct.unpack("<2Q", text.ljust(16, b"\0")),
        *[n % 2**32 if n < 0 else n for n in arguments],
    ]
    call(memory, host, [3 | len(words) << 5, *words])
    return host.printed[0].text.decode()


def test_conversions_are_those_of_c():
    assert printed(b"%*d|%*d|", 4, 7, -3, 8) == "   7|8  |"
    assert printed(b"%.*d|%.*d|", 3, 7, -1, 8) == "007|8|"
    assert printed(b"%#o %#o %#x", 15, 0, 0) == "017 0 0"
    assert printed(b"at %6p here", 255) == "at   0xff here"
    assert printed(b"at %6p here", 0) == "at  (nil) here"


@pytest.mark.parametrize(
    "style", [b"%a", b"%A", b"%.0a", b"%#.0a", b"%+.3a", b"%020.15a", b"%-12a|"]
)
def test_floats_in_hexadecimal_are_as_the_c_library_writes_them(style):
    style = style.rjust(8)
    for number in (0.0, -0.0, 1.0, 1.5, -123.456, 1.99999, 5e-324, float("inf")):
        room = ctypes.create_string_buffer(64)
        ctypes.CDLL(None).snprintf(room, 64, style, ctypes.c_double(number))
        assert printed(style, int(np.float64(number).view(np.uint64))) == room.value.decode()
