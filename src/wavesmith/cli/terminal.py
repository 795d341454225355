"""Standard output and standard error, through which no control character gets to a terminal.

They are filtered whether or not they are a terminal, since a pipe or a log often ends at one.
"""

import io
import sys

from wavesmith.errors import escape_controls
from wavesmith.interrupts import Immediate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO


class Filter(io.TextIOBase):
    def __init__(self, stream: "TextIO") -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        with Immediate():  # the reader may be a pager
            self.stream.write(escape_controls(text))
        return len(text)

    def flush(self) -> None:
        with Immediate():
            self.stream.flush()

    def close(self) -> None:
        """The stream is only borrowed."""

    def isatty(self) -> bool:
        return self.stream.isatty()


class Filtered:
    """In this `with` block, `sys.stdout` and `sys.stderr` are filtered."""

    def __enter__(self) -> None:
        self._streams = sys.stdout, sys.stderr
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a name may be beyond its encoding
        sys.stdout, sys.stderr = Filter(sys.stdout), Filter(sys.stderr)

    def __exit__(self, *exception: object) -> None:
        sys.stdout, sys.stderr = self._streams


def unfiltered(stream: "TextIO") -> "TextIO":
    """For bytes, and for styles and progress bars whose text is safe already."""
    given: object = stream
    return unfiltered(given.stream) if isinstance(given, Filter) else stream
