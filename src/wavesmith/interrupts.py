"""Signal handlers, such as Ctrl-C's, run only at points where the library can take an exception.

Python runs a handler wherever it next looks for signals, and it looks inside the multiplication of
big integers. mypyc's runtime takes any failure there for a lack of memory, and aborts the process.
Elsewhere the exception could leave a module half imported or a lazy table half filled.

So every way into the library has `Postponed` signals, and whatever may take long calls `poll`. That
must not be done during an import or while a shared table is being filled. This file is not for
mypyc: compiled code never looks for signals, and it is the call of a Python function that does.
"""

from __future__ import annotations

import os
from _thread import get_ident

from wavesmith.lazy import IMPORTING, partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as signal
    from collections.abc import Callable
    from types import FrameType
    from typing import ParamSpec, TypeVar

    Arguments = ParamSpec("Arguments")
    Result = TypeVar("Result")
else:
    import _signal as signal  # the module around it only adds enums, which are slow to import

# Those that programs use to stop work or to limit its time. Looking at all would slow each call.
_NAMES = ("INT", "TERM", "HUP", "QUIT", "BREAK", "ALRM", "VTALRM", "PROF", "XCPU", "USR1", "USR2")
_SIGNALS = [getattr(signal, f"SIG{name}") for name in _NAMES if hasattr(signal, f"SIG{name}")]

_postponing = 0  # the main thread's id, while its handlers must wait
_waiting: dict[int, Callable[[], object]] = {}  # by signal


class _Relay:
    """Stands in for a handler. One that an exception leaves in place does no harm."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _postponing:
            _waiting[number] = partial(self.handler, number, frame)
        else:
            self.handler(number, frame)


def poll() -> None:
    """Run the handlers of the signals that have come."""
    if _waiting and _postponing == get_ident():
        _run_handlers()


def _run_handlers() -> None:
    if _waiting:
        try:
            _waiting.popitem()[1]()
        finally:
            _run_handlers()


class Postponed:
    """In this `with` block, handlers wait for `poll` or for its end. Such blocks may nest."""

    def __enter__(self) -> None:
        global _postponing
        self._relays: dict[int, _Relay] = {}
        if _postponing:
            return
        try:
            for number in _SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    self._relays[number] = _Relay(handler)
                    signal.signal(number, self._relays[number])
                    _postponing = get_ident()
        except BaseException as error:
            if isinstance(error, ValueError) and not self._is_in_place(next(iter(self._relays), 0)):
                self._relays = {}  # only the main thread runs handlers, and it is not this one
                return
            self.__exit__()  # a handler ran before it was replaced
            raise

    def __exit__(self, *exception: object) -> None:
        global _postponing
        if not self._relays:
            return
        try:
            for number in reversed(self._relays):  # Ctrl-C's last, since it may run at once
                if self._is_in_place(number):  # unless a handler has chosen its successor
                    signal.signal(number, self._relays[number].handler)
        finally:
            _postponing = 0
            _run_handlers()

    def _is_in_place(self, number: int) -> bool:
        return number in self._relays and signal.getsignal(number) == self._relays[number]


class Immediate:
    """In this `with` block, handlers run at once again. It is for waiting, as on a pipe."""

    def __enter__(self) -> None:
        global _postponing
        self._is_inside = _postponing == get_ident()
        if self._is_inside:
            _postponing = 0
            _run_handlers()

    def __exit__(self, *exception: object) -> None:
        global _postponing
        if self._is_inside:
            _postponing = get_ident()


def interruptible(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For each public function."""
    with IMPORTING:
        from functools import wraps

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with Postponed():
            return function(*arguments, **keywords)

    return guarded


def forget_handlers() -> None:
    """For a forked child, which must not run the program's handlers a second time."""
    for number in _SIGNALS:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)


def _start_afresh() -> None:
    """A child that another thread forked has no main thread to end the block."""
    global _postponing
    if _postponing != get_ident():
        _postponing = 0
    _waiting.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
