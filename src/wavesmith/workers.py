"""Processes that each do one item at a time, and that can be stopped in the middle of one.

`ProcessPoolExecutor` cannot stop a running item, and hangs if a worker dies while it answers.
"""

import multiprocessing
import signal
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from wavesmith.errors import Error
from wavesmith.interrupts import Immediate, Postponed

Item = TypeVar("Item")
Result = TypeVar("Result")

_GRACE_SECONDS = 1.0  # for a worker to remove its drafts and end its own children
_ATTEMPTS = 2  # one that is killed for lack of memory may not be the one that took it


def in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], count: int
) -> Generator[tuple[int, Result | Error], None, None]:
    """Each item's index and result, as it is finished. Closing this stops the processes."""
    queue = deque(range(len(items)))
    attempts = [0] * len(items)
    workers: dict[Connection, multiprocessing.Process] = {}
    idle: list[Connection] = []
    busy: dict[Connection, int] = {}
    try:
        while queue or busy:
            while queue and len(busy) < count:
                connection = idle.pop() if idle else _start(work, workers)
                index = busy[connection] = queue.popleft()
                attempts[index] += 1
                with suppress(OSError), Immediate():  # a dead worker is found out below
                    connection.send(items[index])
            with Immediate():
                connection = cast(Connection, wait(busy)[0])
            index = busy.pop(connection)
            try:
                result = connection.recv()
                idle.append(connection)
            except (EOFError, OSError):
                if attempts[index] < _ATTEMPTS:
                    queue.append(index)
                    continue
                result = Error("the worker was lost")
            yield index, result
    finally:
        with Postponed():
            _stop(workers)


def _start(
    work: Callable[[Any], object], workers: dict[Connection, multiprocessing.Process]
) -> Connection:
    with Postponed():  # in a forked child too, until it has its own handlers
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.Process(target=_serve, args=(work, theirs, ours), daemon=True)
        with theirs:
            process.start()
        workers[ours] = process
    return ours


def _stop(workers: dict[Connection, multiprocessing.Process]) -> None:
    for process in workers.values():
        process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for connection, process in workers.items():
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        connection.close()


def _serve(work: Callable[[Any], object], connection: Connection, parents_end: Connection) -> None:
    """Ctrl-C reaches every process, but what it means is for the parent to say."""
    parents_end.close()  # so that the parent's death ends the input
    signal.signal(signal.SIGINT, lambda number, frame: None)  # clang would inherit SIG_IGN
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError, OSError), Immediate():
        while True:
            item = connection.recv()
            with Postponed():
                result = work(item)
            connection.send(result)
