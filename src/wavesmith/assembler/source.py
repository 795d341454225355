"""The stream of statements: files without their comments, and expansions stacked on top."""

import os

from wavesmith.codeobject.builder import Origin
from wavesmith.errors import Error
from wavesmith.mc.characters import (
    BLANK,
    DIGIT,
    DOT,
    LETTER,
    NAME,
    code_at,
    end_of,
    is_at,
    string_end,
)
from wavesmith.typed import Final, Sequence, final

MAX_NESTING: Final = 64
MAX_EXPANDED_STATEMENTS: Final = 1_000_000  # at once, and in all for the smallest of files
# A kernel that is a few thousand lines of macros may rightly expand to millions of statements,
# so each statement that is written adds to what the whole may come to.
EXPANDED_PER_WRITTEN: Final = 5_000
MAX_EXPANDED_IN_ALL: Final = 10_000_000
CHARACTERS_PER_STATEMENT: Final = 64
MAX_EXPANDED_LINE: Final = 100_000


def statements(text: str, file: str) -> list[Origin]:
    """One for each line that is not blank. Columns stay as they are in the file."""
    lines = [line.rstrip() for line in without_comments(text).split("\n")]
    return [Origin(line, file, index + 1) for index, line in enumerate(lines) if line]


def without_comments(text: str) -> str:
    """Also without a byte order mark, and with plain line ends."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    pieces: list[str] = []
    at = kept = line_start = 0
    while at < len(text):
        code, end = ord(text[at]), at + 1
        if code == ord("\n"):
            line_start = end
        elif code == ord('"'):
            end = string_end(text, at) or end
        elif code == ord("'"):
            end = _character_end(text, at)
        elif code == ord("/") and code_at(text, end) == ord("*"):
            end = text.find("*/", at + 2) + 2
            if end < at + 2:  # one that never ends is left for its line to be refused
                return "".join([*pieces, text[kept : at + 2]])
            blanks = [" " * len(line) for line in text[at:end].split("\n")]
            pieces += [text[kept:at], "\n".join(blanks)]
            kept, line_start = end, end - len(blanks[-1]) if len(blanks) > 1 else line_start
        elif code in (ord(";"), ord("#")) or (code == ord("/") and code_at(text, end) == code):
            end = _line_end(text, at)
            if code != ord("#") or not text[line_start:at].strip():
                pieces.append(text[kept:at])
                kept = end
        at = end
    return "".join([*pieces, text[kept:]])


def _line_end(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end


def _character_end(text: str, quote: int) -> int:
    if text[quote + 1 : quote + 4] == "\\''":
        return quote + 4
    return text.find("'", quote + 1, _line_end(text, quote)) + 1 or quote + 1


def directive_of(statement: Origin) -> str:
    """In lower case, after any labels, whose names may still hold a macro's parameters."""
    text, end = statement.text, 0
    while True:
        start = end = end_of(text, end, BLANK)
        while is_at(text, end, NAME) or code_at(text, end) in (ord("\\"), ord("@")):
            end += 1
        if end == start or code_at(text, end) != ord(":"):
            break
        end += 1
    if code_at(text, start) != ord("."):
        return ""
    end = end_of(text, start, LETTER | DIGIT | DOT)
    is_label = code_at(text, end_of(text, end_of(text, end, NAME), BLANK)) == ord(":")
    return "" if is_label else text[start:end].lower()


@final
class Frame:
    """A file or an expansion that is being read."""

    def __init__(self, body: list[Origin], is_macro: bool = False) -> None:
        self.body = body
        self.is_macro = is_macro
        self.index = 0
        self.conditions: list[Origin] = []  # each `.if` that is still open


@final
class Source:
    """With None for `include_dirs`, it may read no file at all."""

    def __init__(self, text: str, file: str, include_dirs: Sequence[str] | None) -> None:
        self.file = file
        self.frames = [Frame(statements(text, file))]
        self.include_dirs = include_dirs
        self.names_temporaries = ".Ltmp" in text  # as compilers do, with debug information
        self.unclosed: list[Origin] = []  # each `.if` whose file or macro ended first
        self._statements = self._characters = 0  # that expansion has made
        self._most = MAX_EXPANDED_STATEMENTS
        self._written: set[str] = set()
        self.credit(file, len(self.frames[0].body))

    def next(self) -> Origin | None:
        while self.frames:
            frame = self.frames[-1]
            if frame.index < len(frame.body):
                frame.index += 1
                return frame.body[frame.index - 1]
            self.unclosed += self.frames.pop().conditions
        return None

    def push(self, body: list[Origin], is_macro: bool = False) -> None:
        if len(self.frames) > MAX_NESTING:
            raise self.abandon(f"macros and includes are nested more than {MAX_NESTING} deep")
        self.frames.append(Frame(body, is_macro))

    def credit(self, file: str, count: int) -> None:
        """Allow for the expansion of a file of `count` statements, the first time it is read."""
        if file not in self._written:
            self._written.add(file)
            self._most = min(self._most + count * EXPANDED_PER_WRITTEN, MAX_EXPANDED_IN_ALL)

    def afford(self, count: int) -> None:
        """Refuse one expansion of so many statements, if they are too many to hold."""
        if count > MAX_EXPANDED_STATEMENTS:
            raise self.abandon(f"this expands to more than {MAX_EXPANDED_STATEMENTS:,} statements")

    def spend(self, count: int, characters: int) -> None:
        """Account for statements that are about to be made, so that a runaway stops early."""
        self._statements += count
        self._characters += characters
        if self._statements > self._most:
            raise self.abandon(f"this expands to more than {self._most:,} statements")
        if self._characters > self._most * CHARACTERS_PER_STATEMENT:
            most = self._most * CHARACTERS_PER_STATEMENT
            raise self.abandon(f"this expands to more than {most:,} characters")

    def abandon(self, reason: str) -> Error:
        self.frames.clear()
        return Error(reason)

    def block(self, openers: tuple[str, ...], closers: tuple[str, ...]) -> list[Origin]:
        """Take the statements up to the closer that matches, and the closer."""
        frame = self.frames[-1]
        start, depth = frame.index, 1
        while frame.index < len(frame.body):
            directive = directive_of(frame.body[frame.index])
            frame.index += 1
            if directive:
                depth += (directive in openers) - (directive in closers)
            if depth == 0:
                return frame.body[start : frame.index - 1]
        raise Error(f"no {closers[0]} closes this")

    def read(self, name: str, beside: str) -> tuple[str, bytes]:
        """The path and content of the file that `.include` or `.incbin` names."""
        if self.include_dirs is None:
            raise Error(".include and .incbin are not supported here")
        for folder in ("", os.path.dirname(beside), *self.include_dirs):
            path = os.path.join(folder, name)
            if os.path.isfile(path):
                try:
                    with open(path, "rb") as stream:
                        return path, stream.read()
                except OSError as error:
                    raise Error(f"cannot read '{path}': {error.strerror}") from None
        raise Error(f"cannot find the file '{name}'")
