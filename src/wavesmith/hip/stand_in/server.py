"""Runs a program and answers its calls. Each thread gets a thread, and each process a device."""

import os
import resource
import socket
import struct
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wavesmith.errors import Error
from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in import api, library  # noqa: F401 (`api` fills the table)
from wavesmith.hip.stand_in.allocations import ARENA_BYTES, Allocations
from wavesmith.hip.stand_in.calls import CALLS, call_named, perform
from wavesmith.hip.stand_in.client import CALLED_BACK, START, Client
from wavesmith.hip.stand_in.device import POLL_SECONDS, Device
from wavesmith.hip.stand_in.log import Log, Options
from wavesmith.hip.stand_in.memcheck import report_leaks
from wavesmith.interrupts import Immediate

_LACKING_STATUS = 127  # as the dynamic linker's, for a function that it cannot find


class _Server:
    def __init__(self, options: Options, log: Log) -> None:
        self.options = options
        self.log = log
        self.names = [*CALLS, *[f"{name}_spt" for name in CALLS], *library.lacking()]
        self.devices: dict[int, Device] = {}
        self.keepers: dict[threading.Thread, Client] = {}

    def listen(self, listener: socket.socket) -> None:
        with suppress(OSError):  # the program has ended
            while True:
                connection = listener.accept()[0]
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, self.log.of_thread():
            client = Client(connection)
            number, device, *words = client.next_call()
            if number == START:
                self.keepers[threading.current_thread()] = client
                self._keep(client, self.devices.get(device), *words[:2])
            else:
                self._answer(client, self.devices[device])

    def _keep(self, client: Client, parent: Device | None, major: int, functions: int) -> None:
        """Make a process's device, and keep it for as long as the process lives."""
        with open(os.memfd_create("arena"), "rb") as arena:
            os.ftruncate(arena.fileno(), ARENA_BYTES)
            socket.send_fds(client.connection, [struct.pack("Q", ARENA_BYTES)], [arena.fileno()])
            memory = Allocations(arena.fileno(), client.receive_word())
        hip = Device(self.options, self.log, client, memory, major)
        hip.addresses = {
            name: functions + library.FUNCTION_BYTES * number
            for number, name in enumerate(self.names)
        }
        if parent:
            hip.inherit(parent)
        self.devices[id(hip)] = hip
        client.finish_call(id(hip))
        while not client.has_hung_up(POLL_SECONDS):
            if not hip.queues.is_idle and hip.lock.acquire(blocking=False):
                with suppress(ConnectionError):  # the host may wait without any call
                    hip.client = client
                    hip.queues.advance()
                hip.lock.release()
        hip.has_ended = True
        with hip.lock:
            if self.options.memcheck and not hip.fault:
                report_leaks(self.log, memory)
            memory.regions.clear()  # the rest is for a child that has yet to start

    def _answer(self, client: Client, hip: Device) -> None:
        while True:
            number, *words = client.next_call()
            with hip.lock:
                hip.client, result = client, 0
                if number == CALLED_BACK:
                    hip.callbacks.remove(words[0])
                hip.queues.advance()
                if number != CALLED_BACK:
                    result = self._perform(hip, self.names[number], words)
                hip.lock.notify_all()
            client.finish_call(result)

    def _perform(self, hip: Device, name: str, words: list[int]) -> int:
        try:
            if call := call_named(name):
                return perform(hip, name, call, words)
            problem = "the emulator's HIP runtime does not have this call"
        except Error as error:
            problem = str(error)
        except MemoryError:
            problem = "out of memory"
        self.log.say(f"{hip.client.place()}: {name}: {problem}")
        hip.fault = Status.NOT_SUPPORTED
        hip.client.exit(_LACKING_STATUS)
        raise ConnectionResetError

    def await_ended_processes(self) -> None:
        for thread, client in [*self.keepers.items()]:
            if client.has_hung_up(0):
                thread.join()


def emulate(command: Sequence[str], options: Options, log: Log) -> int:
    """The program's exit status, or the negative of the signal that ended it."""
    server = _Server(options, log)
    with (
        tempfile.TemporaryDirectory(prefix="wavesmith-") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        audit = library.build(Path(folder), server.names)
        listener.bind(f"{folder}/socket")
        listener.listen(socket.SOMAXCONN)
        threading.Thread(target=server.listen, args=[listener], daemon=True).start()
        modules = ":".join(filter(None, [os.environ.get("LD_AUDIT"), str(audit)]))
        try:
            program = subprocess.Popen(
                command, env=os.environ | {"LD_AUDIT": modules}, close_fds=False
            )
        except OSError as error:
            raise Error(f"cannot run '{command[0]}': {error.strerror}") from None
        try:
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # each thread takes a socket
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
            with Immediate():
                program.wait()
                server.await_ended_processes()
        finally:
            program.kill()
            listener.shutdown(socket.SHUT_RDWR)
        return program.wait()
