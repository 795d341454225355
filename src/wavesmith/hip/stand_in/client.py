"""One thread of the program, as the stand-in sees it: the other side of forward.c."""

import os
import select
import socket
import struct
from typing import Any

import numpy as np

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.places import Place
from wavesmith.sim.semantics.table import Array

START, JOIN, CALLED_BACK = -1, -2, -3
_FRAME = struct.Struct("<q19Q")  # a function's number, six registers, the return address, the stack
_ORDER = struct.Struct("<6Q")
_RETURN, _READ, _READ_TEXT, _WRITE, _PRINT, _CALL_BACK, _BACKTRACE, _EXIT = range(8)
_CALLERS = 8


class Refusal(Exception):
    """The call returns this status."""

    def __init__(self, status: Status) -> None:
        super().__init__()
        self.status = status


def require(condition: object, status: Status = Status.INVALID_VALUE) -> None:
    if not condition:
        raise Refusal(status)


class Client:
    """Once the program has gone, its methods raise `ConnectionError`."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.process: int = struct.unpack("3i", credentials)[0]
        self.last_status = self.last_error = Status.SUCCESS
        self.configurations: list[Any] = []  # of launches that are being written
        self.own_stream: Any = None

    def _order(self, kind: int, *words: int) -> None:
        self.connection.sendall(_ORDER.pack(kind, *words, *[0] * (5 - len(words))))

    def _deliver(self, kind: int, where: int, data: bytes | Array) -> None:
        """And wait until that is done, since another thread may be about to look."""
        self._order(kind, where, len(data))
        self.connection.sendall(data if isinstance(data, bytes) else data.data)
        self.receive_word()

    def _receive_into(self, buffer: Any) -> None:
        left = memoryview(buffer)
        while left:
            if not (count := self.connection.recv_into(left)):
                raise ConnectionResetError
            left = left[count:]

    def _receive(self, size: int) -> bytes:
        self._receive_into(data := bytearray(size))
        return bytes(data)

    def receive_word(self) -> int:
        return int.from_bytes(self._receive(8), "little")

    def has_hung_up(self, seconds: float) -> bool:
        """Waits so long for that."""
        watcher = select.poll()
        if (descriptor := self.connection.fileno()) >= 0:
            watcher.register(descriptor, select.POLLRDHUP)
        return descriptor < 0 or bool(watcher.poll(1000 * seconds))

    def next_call(self) -> tuple[int, ...]:
        return _FRAME.unpack(self._receive(_FRAME.size))

    def finish_call(self, result: int) -> None:
        self._order(_RETURN, result % 2**64)

    # The program's memory. A null pointer makes the call fail.
    def read_into(self, address: int, array: Array) -> None:
        require(address)
        self._order(_READ, address, len(array))
        self._receive_into(array)

    def read(self, address: int, size: int) -> bytes:
        self.read_into(address, data := np.empty(size, np.uint8))
        return data.tobytes()

    def get(self, address: int, layout: str) -> tuple[Any, ...]:
        """`layout` is for the `struct` module, with C's alignment."""
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def text(self, address: int) -> str:
        require(address)
        self._order(_READ_TEXT, address)
        return os.fsdecode(self._receive(self.receive_word()))

    def write(self, address: int, data: bytes | Array) -> None:
        require(address)
        self._deliver(_WRITE, address, data)

    def put(self, address: int, layout: str, *values: object) -> None:
        self.write(address, struct.pack(layout, *values))

    def print(self, text: bytes, is_error: bool) -> None:
        """Through the program's own `stdout` or `stderr`, so that it keeps its place."""
        self._deliver(_PRINT, is_error, text)

    def call_back(self, function: int, arguments: tuple[int, int, int], ticket: int) -> None:
        """In a new thread, which then makes the call `CALLED_BACK` with the ticket."""
        self._order(_CALL_BACK, function, *arguments, ticket)

    def place(self) -> Place:
        """From where the program made this call."""
        self._order(_BACKTRACE)
        frames = [
            (self.receive_word(), self._receive(self.receive_word())) for _ in range(_CALLERS)
        ]
        program = os.path.realpath(f"/proc/{self.process}/exe")
        own = frames[0][1]
        return Place(
            *[(os.fsdecode(file) or program, at) for at, file in frames if at and file != own]
        )

    def exit(self, status: int) -> None:
        self._order(_EXIT, status)
