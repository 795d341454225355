"""Macros: their parameters, how a use's text is split into arguments, and substitution.

After `.altmacro`, an argument may be `%expression` or `<text>`, and a parameter needs no backslash.
"""

from wavesmith.assembler.source import MAX_EXPANDED_LINE, Source
from wavesmith.codeobject.builder import Origin
from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.mc.characters import (
    BLANK,
    DIGIT,
    LETTER,
    NAME,
    NAME_START,
    code_at,
    end_of,
    is_at,
    string_end,
)
from wavesmith.mc.scanner import END, Scanner
from wavesmith.typed import Callable, Final, final

_OPERATORS: Final = bytes([chr(code) in "-+*/<>=&|^~!" for code in range(128)])
_BRACKETED: Final = re.compile(r"<(?![<=>])((?:[^>!]|!.)*+)>")
_ESCAPED: Final = re.compile(r"!(.)")
_LOCAL: Final = re.compile(r"(?i)[ \t]*local[ \t]+([\w.$]+(?:[ \t,]+[\w.$]+)*)")

# Reads the expression after a `%`. There is one only while the alternate syntax is on.
Calculator = Callable[[Scanner], int]


def read_argument(scanner: Scanner, calculator: Calculator | None) -> str:
    """Take one argument and what separates it from the next. Strings lose their quotes.

    Commas and blanks both separate, except inside brackets and, for blanks, beside an operator.
    """
    text = scanner.text
    if calculator is not None and (value := _read_alternate(scanner, calculator)) is not None:
        return value
    has_percent = calculator is None  # otherwise a `%` after a blank starts an argument
    value, depth = "", 0
    at = kept = scanner.start()  # the text from `kept` up to `at` is yet to be added
    scanner.position = len(text)
    while at < len(text):
        code, mark = ord(text[at]), end_of(text, at, BLANK)
        end = _operator_end(text, mark, has_percent)
        if end > mark:
            after = end_of(text, end, BLANK)
            if depth <= 0 and (mark > at or after > end):
                value, kept = value + text[kept:at] + text[mark:end], after
            at = after
        elif mark > at or code == ord(","):
            after = end_of(text, mark + 1, BLANK) if code_at(text, mark) == ord(",") else mark
            if depth <= 0:
                scanner.position = after
                break
            at = after
        elif code == ord('"') and (end := string_end(text, at)):
            value, at, kept = value + text[kept:at] + text[at + 1 : end - 1], end, end
        else:
            depth += (code in (ord("("), ord("["))) - (code in (ord(")"), ord("]")))
            at += 1
    return value + text[kept:at]


def _operator_end(text: str, at: int, has_percent: bool) -> int:
    while (code := code_at(text, at)) < 128 and (
        _OPERATORS[code] or (has_percent and code == ord("%"))
    ):
        at += 1
    return at


def _read_alternate(scanner: Scanner, calculator: Calculator) -> str | None:
    if scanner.accept("%"):
        value = str(calculator(scanner))
    elif scanner.peek() == "<" and (bracketed := _BRACKETED.match(scanner.text, scanner.position)):
        scanner.position = bracketed.end()
        value = _ESCAPED.sub(r"\1", bracketed[1])
    else:
        return None
    scanner.accept(",")
    return value


@final
class Macro:
    """It reads its parameters from `scanner`."""

    def __init__(self, name: str, scanner: Scanner, body: list[Origin]) -> None:
        self.name = name
        self.body = body
        self.uses = 0
        self.defaults: dict[str, str] = {}
        self.required: list[str] = []
        self.rest = ""  # the parameter that takes all remaining arguments
        while scanner.peek() != END:
            self._read_parameter(scanner)
        self.names = list(self.defaults)
        self.locals: list[str] = []  # what the LOCAL statements at its start name
        self.local_statements = 0
        for statement in body:
            may_declare = statement.text.lstrip()[:5].lower() == "local"
            declared = _LOCAL.fullmatch(statement.text) if may_declare else None
            if declared is None:
                break
            self.locals += declared[1].replace(",", " ").split()
            self.local_statements += 1

    def _read_parameter(self, scanner: Scanner) -> None:
        text, start = scanner.text, scanner.position
        end = end_of(text, start, NAME) if is_at(text, start, NAME_START) else start
        name = text[start:end]
        if not name or name in self.defaults or self.rest:
            raise scanner.error(f"`{read_argument(scanner, None)}` cannot be a parameter here")
        colon = end_of(text, end, BLANK)
        after = end_of(text, colon + 1, BLANK) if code_at(text, colon) == ord(":") else len(text)
        qualifier = text[after : end_of(text, after, LETTER | DIGIT)]
        if qualifier == "req":
            self.required.append(name)
        elif qualifier == "vararg":
            self.rest = name
        scanner.position = after + len(qualifier) if qualifier in ("req", "vararg") else end
        if scanner.accept("="):
            self.defaults[name] = read_argument(scanner, None)
        else:
            self.defaults[name] = ""
            scanner.accept(",")

    def bind(self, scanner: Scanner, calculator: Calculator | None) -> dict[str, str]:
        """Each parameter's value in the use whose arguments come next."""
        text, names, values = scanner.text, self.names, self.defaults.copy()
        index = 0
        while scanner.peek() != END:
            end = end_of(text, scanner.position, NAME)
            mark = end_of(text, end, BLANK)
            is_keyword = code_at(text, mark) == ord("=") and code_at(text, mark + 1) != ord("=")
            if is_keyword and text[scanner.position : end] in values:
                name, scanner.position = text[scanner.position : end], mark + 1
            elif index < len(names):
                name = names[index]
            else:
                raise Error(f"too many arguments: macro `{self.name}` takes {len(names)}")
            if name != self.rest:
                value = read_argument(scanner, calculator)
            else:
                value = _read_remaining(scanner, calculator)
            values[name] = value or values[name]
            index += 1
        for name in self.required:
            if not values[name]:
                raise Error(f"macro `{self.name}` needs a value for `{name}`")
        return values


def _read_remaining(scanner: Scanner, calculator: Calculator | None) -> str:
    value = None if calculator is None else _read_alternate(scanner, calculator)
    if value is not None and scanner.peek() != END:
        raise scanner.error("a :vararg parameter takes nothing more after a `%` or `<>` argument")
    if value is None:
        value, scanner.position = scanner.text[scanner.start() :], len(scanner.text)
    return value


def substitute(
    body: list[Origin], values: dict[str, str], use: Origin, source: Source, is_alternate: bool
) -> list[Origin]:
    """A copy of `body` with each `\\name` replaced. `\\()` only ends a name.

    With the alternate syntax a bare name is replaced too, and a `&` after a name only ends it.
    """
    expansion = []
    for statement in body:
        text = _substituted(statement.text, values, is_alternate)
        if text is None:
            raise source.abandon(f"a line expands to more than {MAX_EXPANDED_LINE:,} characters")
        source.spend(1, len(text))
        copy = Origin(text.rstrip(), statement.file, statement.line)
        copy.expansion = use
        expansion.append(copy)
    return expansion


def _substituted(text: str, values: dict[str, str], is_alternate: bool) -> str | None:
    """None if it is too long."""
    pieces: list[str] = []
    at = kept = 0
    length = len(text)
    while (at := _next_name(text, at, is_alternate)) >= 0:
        start = at + (ord(text[at]) == ord("\\"))
        end = end_of(text, start, NAME)
        if end > start:
            value = values.get(text[start:end])
            end += is_alternate and code_at(text, end) == ord("&")
        elif text[start : start + 2] == "()":
            value, end = "", start + 2
        elif code_at(text, start) in (ord("@"), ord("+")):
            value, end = values.get(text[start]), start + 1
        else:
            value = None
        if value is not None:
            pieces.append(text[kept:at])
            pieces.append(value)
            kept, length = end, length + len(value) - (end - at)
        at = end
    if length > MAX_EXPANDED_LINE:
        return None
    if not pieces:
        return text
    pieces.append(text[kept:])
    return "".join(pieces)


def _next_name(text: str, at: int, is_alternate: bool) -> int:
    """Where the next begins that may be a parameter's, with its backslash; or -1."""
    if not is_alternate:
        return text.find("\\", at)
    while at < len(text) and ord(text[at]) != ord("\\") and not is_at(text, at, NAME):
        at += 1
    return at if at < len(text) else -1
