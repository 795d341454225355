"""Splitting IR text into tokens, and a cursor over them.

A token is a plain string. In place of its text, a string has its number in a table. Debug
information is stepped over. Only the index of each line's first token is kept, and a column is
worked out when an error needs one.
"""

from wavesmith.errors import Error, require_unicode
from wavesmith.ir.annotations import refusal
from wavesmith.ir.quoting import VERBATIM, digits_end, is_plain_name, unescaped
from wavesmith.lazy import re
from wavesmith.ordered import bisect_right
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

END: Final = "<end>"  # no real token looks like this, since "<" always stands alone
MAX_CHARACTERS: Final = 1 << 28
MAX_NESTING: Final = 64

_LOOKAHEAD: Final = 8
_RECENT: Final = 1 << 11
_OPENERS: Final = frozenset("([{")
_CLOSERS: Final = frozenset(")]}")
_STRING_OR_COMMENT: Final = r'("[^"]*"|;[^\n]*)|/\*[\s\S]*?(\*/|\Z)'
_TOKEN: Final = r'[%@!$c]?"[^"]*"?:?|[][,(){}<>=*]|[%@]?[^][,(){}<>=*\s%@:"]+:?|\S'

# The kinds of character.
_LETTER: Final = 0
_BLANK: Final = 1
_MARK: Final = 2  # a token by itself
_SIGIL: Final = 3  # starts a word
_COLON: Final = 4  # ends one
_QUOTE: Final = 5
_COMMENT: Final = 6
_NEWLINE: Final = 7
_MEMBERS: Final = ("", " \t\r\v\f\x1c\x1d\x1e\x1f", ",()[]{}<>=*", "%@", ":", '"', ";", "\n")
_KIND_OF: Final = {ord(each): kind for kind, members in enumerate(_MEMBERS) for each in members}
_KINDS: Final = bytes([_KIND_OF.get(code, _LETTER) for code in range(128)])


def _word(text: str, start: int, end: int, recent: list[str]) -> str:
    """Most words have been seen lately. One string for all saves memory, and is hashed once."""
    mix = ord(text[start]) + 7 * ord(text[start + end >> 1]) + 71 * ord(text[end - 1])
    slot = mix + 613 * (end - start) & _RECENT - 1
    word = recent[slot]
    if len(word) == end - start:
        for at in range(start, end):
            if ord(text[at]) != ord(word[at - start]):
                break
        else:
            return word
    word = recent[slot] = text[start:end]
    return word


def _attachment_end(text: str, comma: int) -> int:
    """The last digit of a `!dbg` or `!tbaa` that the comma brings, or else the comma."""
    if ord(text[comma + 1]) != ord(" ") or ord(text[comma + 2]) != ord("!"):
        return comma
    name = text[comma + 3 : comma + 8]
    digits = comma + 8 if name == "dbg !" else comma + 9
    if name != "dbg !" and (name != "tbaa " or text[comma + 8] != "!"):
        return comma
    end = digits_end(text, digits)
    return end - 1 if end > digits and text[end] in ", \t\r\n" else comma


def _debug_node_end(text: str, start: int) -> int:
    """The end of a line that is just a node of debug information, or else its start."""
    if start == len(text) or ord(text[start]) != ord("!"):
        return start
    at = digits_end(text, start + 1)
    if at == start + 1 or not text[at : at + 15].startswith((" = !DI", " = distinct !DI")):
        return start
    end = text.find("\n", at)
    return end if text[end - 2 : end].endswith((")", ")\r")) else start


def _blank_block_comment(match: "re.Match[str]") -> str:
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
        text, tokens, kinds = self.text + "\n", self.tokens, _KINDS
        recent = [""] * _RECENT
        at = start = 0  # the word so far is from `start` up to `at`
        self.line_starts.append(0)
        while at < len(text):
            code = ord(text[at])
            kind = kinds[code] if code < 128 else _BLANK if text[at].isspace() else _LETTER
            if kind == _LETTER:
                at += 1
                continue
            if kind == _QUOTE:
                at = start = self._take_string(text, start, at)
                continue
            if kind == _COLON:
                tokens.append(text[start : at + 1])
            elif start < at:
                tokens.append(_word(text, start, at, recent))
            if kind == _SIGIL:
                at, start = at + 1, at
                continue
            if kind == _MARK:
                end = _attachment_end(text, at) if code == ord(",") else at
                if end == at:
                    tokens.append(text[at])
                at = end
            elif kind == _COMMENT:
                at = text.find("\n", at) - 1
            elif kind == _NEWLINE:
                tick()
                self.line_starts.append(len(tokens))
                at = _debug_node_end(text, at + 1) - 1
            at = start = at + 1
        tokens.extend([END] * _LOOKAHEAD)
        self.line_starts[-1] = len(tokens)

    def _take_string(self, text: str, start: int, quote: int) -> int:
        """`start` is that of the word which the quote ends. Gives the place after the string."""
        end = text.find('"', quote + 1) + 1
        if not end:
            line, column = text.count("\n", 0, quote) + 1, quote - text.rfind("\n", 0, quote)
            raise Error("the string never ends", self.file, line, column)
        before, content = text[start:quote], text[quote + 1 : end - 1]
        colon = ":" if text[end] == ":" else ""
        if before and before[-1] not in "%@!$c":
            self.tokens.append(before)
            before = ""
        if (colon or before == "%" or before == "@") and is_plain_name(content):
            self.tokens.append(before + content + colon)
            return end + len(colon)
        number = self.string_numbers.setdefault(content, len(self.strings))
        if number == len(self.strings):
            self.strings.append(content)
        self.tokens.append(f'{before}"{number}{colon}')
        self.line_starts += [len(self.tokens)] * content.count("\n")
        return end + len(colon)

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
