"""The one exception that input can cause, and the care that users' text needs in messages."""

from wavesmith.lazy import re

# C0 without tab and newline, C1, separators of lines, bidi controls, and bytes that are not UTF-8.
_CONTROL = r"[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\udc80-\udcff]"
_PLAIN = bytes([9, 10, *range(32, 127)])


class Error(Exception):
    """Something is wrong with the input. A `line` or `column` of 0 means that there is none."""

    def __init__(self, message: str, file: str = "", line: int = 0, column: int = 0) -> None:
        super().__init__(message, file, line, column)
        self.message = message
        self.file = file
        self.line = line
        self.column = column

    @property
    def position(self) -> str:
        """`file:line:column`, without the parts that are unknown."""
        parts = (printable(str(self.file)), self.line, self.column)
        return ":".join(str(part) for part in parts if part)

    def __str__(self) -> str:
        return escape_controls(f"{self.position}: " * bool(self.position) + self.message)

    def diagnostic(self, program: str) -> str:
        """The message as a compiler prints it."""
        return f"{self.position or program}: error: {self.message}"


class MissedBudget(Error):
    """The input is sound, but its code cannot meet `max_vgprs`, `min_occupancy` or `no_spill`."""


class Errors(Error):
    """All that is wrong with one input. It has the first error's message and position."""

    def __init__(self, errors: list[Error], report: str) -> None:
        first = errors[0]
        super().__init__(first.message, first.file, first.line, first.column)
        self.args = (errors, report)
        self.errors = errors
        self.report = report

    def __str__(self) -> str:
        return escape_controls(self.report)

    def diagnostic(self, program: str) -> str:
        return self.report


def require_unicode(text: str, file: str) -> None:
    """A str may hold lone surrogates, which no file can."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise Error("this is not Unicode text: it holds a lone surrogate", file, line) from None


def escape_controls(text: str) -> str:
    """With the bytes of each control character in octal, as a string or a name in assembly may."""
    if text.isascii() and not text.encode().translate(None, _PLAIN):
        return text
    return re.sub(_CONTROL, lambda found: _in_octal(found[0]), text)


def _in_octal(text: str) -> str:
    return "".join([f"\\{byte:03o}" for byte in text.encode("utf-8", "surrogateescape")])


def printable(text: str) -> str:
    """Without the characters that could move a terminal's cursor or reorder its text."""
    if text.isprintable():
        return text
    return "".join([letter if letter.isprintable() else "?" for letter in text.expandtabs(4)])
