"""A real GPU. HIP runs in a process of its own, since a kernel may abort that or hang it."""

import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.hip.runtime import Identity, Runtime
from wavesmith.interrupts import Immediate
from wavesmith.sim.emulator.arguments import Arguments
from wavesmith.sim.emulator.dispatch import check_launch
from wavesmith.sim.emulator.faults import Fault
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.grid import Grid
from wavesmith.sim.semantics.table import Array
from wavesmith.target.processors import get_target


class CannotLaunch(Error):
    """HIP has no way to make this launch."""


def _serve(connection: Connection, parents_end: Connection) -> None:
    parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C means is for the parent to say
    runtime = None
    with suppress(EOFError, OSError):
        while True:
            name, arguments = connection.recv()
            try:
                runtime = runtime or Runtime()
                connection.send(getattr(runtime, name)(*arguments))
            except Error as error:
                connection.send(error)


class Gpu:
    """For a `with` block. A call that takes more than `patience` seconds counts as a hang."""

    def __init__(self, patience: float | None = None) -> None:
        self.patience = patience
        self._worker: tuple[multiprocessing.process.BaseProcess, Connection] | None = None
        self.identity: Identity = self._call("identity")
        self.target = get_target(self.identity.target)
        self.code_object_version = 4 if self.identity.major < 6 else 5  # which every such HIP loads

    def __str__(self) -> str:
        name, target, _, major, minor = self.identity
        return f"{name} ({target}, HIP {major}.{minor})"

    def __enter__(self) -> "Gpu":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._worker:
            (process, connection), self._worker = self._worker, None
            connection.close()
            process.kill()
            process.join(5)  # one that is stuck in the driver cannot end

    def _call(self, name: str, *arguments: Any) -> Any:
        """After an error HIP may refuse all else, so the next call gets a new process."""
        if self._worker is None:
            ours, theirs = multiprocessing.Pipe()
            started = multiprocessing.Process(target=_serve, args=(theirs, ours), daemon=True)
            with theirs:
                started.start()
            self._worker = started, ours
        process, connection = self._worker
        try:
            with Immediate():
                connection.send((name, arguments))
                has_answered = connection.poll(self.patience)
                result = (
                    connection.recv() if has_answered else Error(f"no end in {self.patience} s")
                )
        except (EOFError, OSError):
            process.join(5)
            result = Error(f"HIP ended its process, with status {process.exitcode}")
        if isinstance(result, Error):
            self.__exit__()
            raise result
        return result

    def run(
        self,
        code: CodeObject,
        name: str,
        arguments: Sequence[Any],
        grid: Grid,
        dynamic_lds: int = 0,
        times: int = 1,
    ) -> float:
        """As `wavesmith.run`, but so many times over. Returns the least milliseconds."""
        kernel, buffers = LoadedKernel(code, name), dict[int, Array]()
        if any(grid.offset) or any(p.kind == "dynamic_shared_pointer" for p in kernel.parameters):
            raise CannotLaunch("HIP has no global offsets, and cannot pass `local` pointers")

        def allocate(label: str, array: Array, wanted_address: int) -> int:
            if wanted_address:
                raise CannotLaunch(f"HIP cannot put {label} at a given address")
            address: int = self._call("upload", array.tobytes())
            buffers[address] = array
            return address

        self._call("release")
        packed = Arguments(kernel, arguments, dynamic_lds, (), allocate)
        check_launch(kernel, grid, packed.lds_bytes)
        shape = grid.global_size, grid.local_size, dynamic_lds
        try:
            took: float = self._call("launch", code.elf, name, bytes(packed.data), *shape, times)
        except Error as error:
            raise Fault(f"kernel '{name}', on the device: {error.message}") from None
        for address, array in buffers.items():
            if array.flags.writeable and array.nbytes:
                data = self._call("download", address, array.nbytes)
                array.reshape(-1).view(np.uint8)[:] = np.frombuffer(data, np.uint8)
        return took
