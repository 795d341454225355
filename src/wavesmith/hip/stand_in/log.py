"""What the stand-in was asked to do, and what it has to say."""

import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from wavesmith.codeobject.code import CodeObject
from wavesmith.sim.launch import Report, Settings
from wavesmith.target.processors import Target


@dataclass(frozen=True)
class Options:
    target: Target
    settings: Settings
    memcheck: bool = False  # leaks and reads of unwritten memory are findings


@dataclass
class KernelTimes:
    """Under `profile`."""

    code: CodeObject
    longest: Report
    launches: int = 0
    cycles: int = 0


@dataclass
class Log:
    """It serves all the program's processes, and says each thing once."""

    errors: int = 0
    launches: int = 0
    kernels: dict[str, KernelTimes] = field(default_factory=dict)
    _said: set[Hashable] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def has_said(self, key: Hashable) -> bool:
        return key in self._said

    def say(self, message: str, key: Hashable = None, is_error: bool = True) -> None:
        with self._lock:
            if (key or message) not in self._said:
                self._said.add(key or message)
                self.errors += is_error
                kind = "error" if is_error else "warning"
                print(f"wavesmith: {kind}: {message}", file=sys.stderr, flush=True)

    @contextmanager
    def of_thread(self) -> Iterator[None]:
        """A thread ends quietly with its program. Any other end must fail the run."""
        try:
            yield
        except ConnectionError:
            pass
        except BaseException:
            self.errors += 1
            raise

    def note_launch(self, name: str, code: CodeObject, report: Report, cycles: int) -> None:
        with self._lock:
            self.launches += 1
            if report.profile:
                times = self.kernels.setdefault(name, KernelTimes(code, report))
                times.launches += 1
                times.cycles += cycles
                times.longest = max(times.longest, report, key=lambda each: each.cycles)
