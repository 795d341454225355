"""Splitting IR text into tokens, and a cursor over them.

A token is a plain string, and the whole text is split by a few calls that run in C: strings are
lifted out and replaced by their number in a table, punctuation is padded with blanks, and each
line is split at blanks. Only the index of each line's first token is kept. A column is worked out
when an error needs one.
"""

import re
from bisect import bisect_right
from typing import Final, final

from wavesmith.errors import Error, require_unicode
from wavesmith.ir.annotations import refusal
from wavesmith.ir.quoting import VERBATIM, is_plain_name, unescaped

END: Final = "<end>"  # no real token looks like this, since "<" always stands alone
MAX_CHARACTERS: Final = 1 << 28
MAX_NESTING: Final = 64

_LOOKAHEAD: Final = 8
_PUNCTUATION: Final = ",()[]{}<>=*"
_OPENERS: Final = frozenset("([{")
_CLOSERS: Final = frozenset(")]}")
_DEBUG_NODE: Final = re.compile(r"\n![0-9]+ = (?:distinct )?!DI[^\n]*\)\r?(?=\n)")
_UNUSED_ATTACHMENT: Final = re.compile(r", !(?:dbg|tbaa) ![0-9]+(?=[,\s])")
_STRING_OR_COMMENT: Final = r'("[^"]*"|;[^\n]*)|/\*[\s\S]*?(\*/|\Z)'
_TOKEN: Final = r'[%@!$c]?"[^"]*"?:?|[][,(){}<>=*]|[%@]?[^][,(){}<>=*\s%@:"]+:?|\S'


def _blank_block_comment(match: re.Match[str]) -> str:
    """Lines and columns stay as they were. One that never ends is left to be an error."""
    return re.sub(r"[^\n]", " ", match[0]) if match[2] else match[0]


@final
class Cursor:
    def __init__(self, text: str, file: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise Error(f"the input is over the limit of {MAX_CHARACTERS} characters", file)
        require_unicode(text, file)
        self.text = text.removeprefix("\ufeff")
        if "/*" in text:
            self.text = re.sub(_STRING_OR_COMMENT, _blank_block_comment, self.text)
        self.file = file
        self.strings: list[str] = []
        self.string_numbers: dict[str, int] = {}
        self.tokens: list[str] = []
        self.line_starts: list[int] = []
        self.at = 0
        self.line = 0
        self.depth = 0
        self.allowed: set[tuple[str, str, str]] = set()
        self._split()

    def _split(self) -> None:
        text = _UNUSED_ATTACHMENT.sub("", self._lift_strings(_DEBUG_NODE.sub("\n", self.text)))
        for mark in _PUNCTUATION:
            text = text.replace(mark, f" {mark} ")
        text = text.replace("%", " %").replace("@", " @").replace(":", ": ")
        tokens = self.tokens
        for line in text.split("\n"):
            self.line_starts.append(len(tokens))
            tokens.extend(line.split())
        tokens.extend([END] * _LOOKAHEAD)
        self.line_starts.append(len(tokens))

    def _lift_strings(self, text: str) -> str:
        """Also drops comments. `find` skips the text between them faster than a pattern can."""
        text += '\n;"'  # so that every search succeeds
        limit = len(text) - 2
        pieces: list[str] = []
        done, comment, quote = 0, -1, -1
        while done < limit:
            if comment < done:
                comment = text.find(";", done)
            if quote < done:
                quote = text.find('"', done)
            pieces.append(text[done : min(comment, quote)])
            if comment < quote:
                done = limit if comment == limit else text.find("\n", comment)
                continue
            done = text.find('"', quote + 1) + 1
            if done > limit:
                line, column = text.count("\n", 0, quote) + 1, quote - text.rfind("\n", 0, quote)
                raise Error("the string never ends", self.file, line, column)
            pieces.append(self._string_token(text, quote, done))
        return "".join(pieces)

    def _string_token(self, text: str, start: int, end: int) -> str:
        content = text[start + 1 : end - 1]
        label = text.startswith(":", end)
        if (label or (start > 0 and text[start - 1] in "%@")) and is_plain_name(content):
            return content
        number = self.string_numbers.setdefault(content, len(self.strings))
        if number == len(self.strings):
            self.strings.append(content)
        before = "" if text[start - 1] in "%@!$c" else " "
        return f'{before}"{number}' + ("" if label else " ") + "\n" * content.count("\n")

    def string_bytes(self, token: str) -> bytes:
        """The contents of a token such as `"text"`, `c"text"` or `@"text"`."""
        return unescaped(self._spelling(token))

    def _spelling(self, token: str) -> str:
        return self.strings[int(token[token.index('"') + 1 :].rstrip(":"))]

    def string(self, token: str) -> str:
        return self.string_bytes(token).decode("utf-8", "replace")

    def name(self, token: str) -> str:
        """A name without its sigil and quotes."""
        if '"' not in token:
            return token[1:]
        name = self.string(token)
        is_symbol = token.startswith("@") and not name.startswith("llvm.", 1)
        return name.removeprefix(VERBATIM) if is_symbol else name

    def shown(self, token: str) -> str:
        """A token as an error message quotes it."""
        if token == END:
            return "the end of the input"
        if '"' in token:
            token = token[: token.index('"')] + f'"{self._spelling(token)}"'
        return repr(token if len(token) <= 60 else token[:57] + "...")

    def current_line(self) -> int:
        """The line of the next token, for a cursor that only moves forwards."""
        while self.line_starts[self.line] <= self.at:
            self.line += 1
        return self.line

    def line_of(self, at: int) -> int:
        return min(bisect_right(self.line_starts, at), len(self.line_starts) - 1)

    def error(self, message: str, at: int = -1) -> Error:
        """An error at the token with index `at`, or at the next one."""
        at = max(min(self.at if at < 0 else at, len(self.tokens) - _LOOKAHEAD - 1), 0)
        line = self.line_of(at)
        source = (self.text + "\n").split("\n", line)[line - 1]
        columns = [match.start() + 1 for match in re.finditer(_TOKEN, source)] or [1]
        column = columns[min(at - self.line_starts[line - 1], len(columns) - 1)]
        return Error(message, self.file, line, column)

    def expected(self, what: str) -> Error:
        return self.error(f"expected {what}, found {self.shown(self.tokens[self.at])}")

    def mistyped(self, at: int, actual: str, wanted: str) -> Error:
        return self.error(f"{self.shown(self.tokens[at])} has type {actual}, not {wanted}", at)

    def allow(self, place: str, name: str, at: int, value: str = "") -> None:
        """Refuse what `annotations` refuses, at this token."""
        key = (place, name, value)
        if key not in self.allowed:
            message = refusal(place, name, value)
            if message:
                raise self.error(message, at)
            self.allowed.add(key)

    def peek(self) -> str:
        return self.tokens[self.at]

    def take(self) -> str:
        token = self.tokens[self.at]
        if token == END:
            raise self.error("the input ends too soon")
        self.at += 1
        return token

    def accept(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, token: str) -> None:
        if self.tokens[self.at] != token:
            raise self.expected(repr(token))
        self.at += 1

    def list_goes_on(self, closer: str, first: bool) -> bool:
        """Step over the closer of a list, or over the comma before its next item."""
        token = self.tokens[self.at]
        if token == closer:
            self.at += 1
            return False
        if not first:
            if token != ",":
                raise self.expected(f"',' or {closer!r}")
            self.at += 1
        return True

    def another_operand(self) -> bool:
        """Step over a comma, unless it is the one before metadata."""
        if self.tokens[self.at] != "," or self.tokens[self.at + 1].startswith("!"):
            return False
        self.at += 1
        return True

    def read_integer(self) -> int:
        try:
            number = int(self.tokens[self.at])
        except ValueError:
            raise self.expected("an integer") from None
        self.at += 1
        return number

    def read_bounded(self, what: str, lowest: int, highest: int) -> int:
        number = self.read_integer()
        if not lowest <= number <= highest:
            raise self.error(f"{what} must be from {lowest} to {highest}", self.at - 1)
        return number

    def read_alignment(self) -> int:
        align = self.read_bounded("an alignment", 1, 1 << 32)
        if align & (align - 1):
            raise self.error("an alignment must be a power of two", self.at - 1)
        return align

    def read_string(self) -> str:
        if not self.tokens[self.at].startswith('"'):
            raise self.expected("a string")
        return self.string(self.take())

    def skip_group(self) -> None:
        """Step over an opening bracket and everything up to its closer."""
        if self.tokens[self.at] not in _OPENERS:
            raise self.expected("a bracket")
        start = self.at
        depth = 0
        while True:
            token = self.tokens[self.at]
            if token in _OPENERS:
                depth += 1
            elif token in _CLOSERS:
                depth -= 1
            elif token == END:
                raise self.error("the bracket is never closed", start)
            self.at += 1
            if depth == 0:
                return

    def enter(self) -> None:
        """Count one more level of a nested type or constant. The caller takes it off `depth`."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"types and constants may nest only {MAX_NESTING} deep")
