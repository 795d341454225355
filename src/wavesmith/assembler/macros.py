"""Macros: their parameters, how a use's text is split into arguments, and substitution.

After `.altmacro`, an argument may be `%expression` or `<text>`, and a parameter needs no backslash.
"""

import re

from wavesmith.assembler.source import MAX_EXPANDED_LINE, Source
from wavesmith.codeobject.builder import Origin
from wavesmith.errors import Error
from wavesmith.mc.scanner import END, Scanner
from wavesmith.typed import Callable, Final, final

_TOKENS: Final = (
    r'"((?:[^"\\]|\\.)*+)"|(?P<operator>[ \t]*+[-+*/<>=&|^~!{}]+[ \t]*)'
    r"|(?P<gap>[ \t]*+,[ \t]*|[ \t]+)|[\w.$]+|."
)
_TOKEN: Final = re.compile(_TOKENS.format("%"))
_ALTERNATE_TOKEN: Final = re.compile(_TOKENS.format(""))  # a `%` after a blank starts an argument
_BRACKETED: Final = re.compile(r"<(?![<=>])((?:[^>!]|!.)*+)>")
_ESCAPED: Final = re.compile(r"!(.)")
_PARAMETER: Final = re.compile(r"([A-Za-z_.$][\w.$]*)(?:[ \t]*:[ \t]*(req|vararg)\b)?")
_KEYWORD: Final = re.compile(r"([A-Za-z_.$][\w.$]*)[ \t]*=(?!=)[ \t]*")
_REFERENCE: Final = re.compile(r"\\([\w.$]+|@|\+|\(\))")
_ALTERNATE_REFERENCE: Final = re.compile(r"(\\(?:@|\+|\(\))|\\?[\w.$]+&?)")
_LOCAL: Final = re.compile(r"[ \t]*local[ \t]+([\w.$]+(?:[ \t,]+[\w.$]+)*)", re.I)

# Reads the expression after a `%`. There is one only while the alternate syntax is on.
Calculator = Callable[[Scanner], int]


def read_argument(scanner: Scanner, calculator: Calculator | None) -> str:
    """Take one argument and what separates it from the next. Strings lose their quotes.

    Commas and blanks both separate, except inside brackets and, for blanks, beside an operator.
    """
    text = scanner.text
    if calculator is not None and (value := _read_alternate(scanner, calculator)) is not None:
        return value
    pattern = _TOKEN if calculator is None else _ALTERNATE_TOKEN
    pieces: list[str] = []
    depth = 0
    start, scanner.position = scanner.start(), len(text)
    for token in pattern.finditer(text, start):
        piece, kind = token[0], token.lastgroup
        if depth <= 0 and kind == "gap":
            scanner.position = token.end()
            break
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if token[1] is not None:
            piece = token[1]
        pieces.append(piece.strip() if kind == "operator" and depth <= 0 else piece)
    return "".join(pieces)


def _read_alternate(scanner: Scanner, calculator: Calculator) -> str | None:
    if scanner.accept("%"):
        value = str(calculator(scanner))
    elif bracketed := _BRACKETED.match(scanner.text, scanner.position):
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
            match = _PARAMETER.match(scanner.text, scanner.position)
            if match is None or match[1] in self.defaults or self.rest:
                raise scanner.error(f"`{read_argument(scanner, None)}` cannot be a parameter here")
            scanner.position = match.end()
            if scanner.accept("="):
                self.defaults[match[1]] = read_argument(scanner, None)
            else:
                self.defaults[match[1]] = ""
                scanner.accept(",")
            if match[2] == "req":
                self.required.append(match[1])
            elif match[2] == "vararg":
                self.rest = match[1]
        self.locals: list[str] = []  # what the LOCAL statements at its start name
        self.local_statements = 0
        for statement in body:
            declared = _LOCAL.fullmatch(statement.text)
            if declared is None:
                break
            self.locals += declared[1].replace(",", " ").split()
            self.local_statements += 1

    def bind(self, scanner: Scanner, calculator: Calculator | None) -> dict[str, str]:
        """Each parameter's value in the use whose arguments come next."""
        names, values = list(self.defaults), dict(self.defaults)
        index = 0
        while scanner.peek() != END:
            keyword = _KEYWORD.match(scanner.text, scanner.position)
            if keyword is not None and keyword[1] in values:
                name, scanner.position = keyword[1], keyword.end()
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
    spellings = _alternate_spellings(values) if is_alternate else values
    expansion = []
    for statement in body:
        text = statement.text
        if is_alternate:
            pieces = _ALTERNATE_REFERENCE.split(text)
        else:
            pieces = _REFERENCE.split(text) if "\\" in text else [text]
        for index in range(1, len(pieces), 2):
            name = pieces[index]
            if is_alternate:
                pieces[index] = spellings.get(name, name)
            else:
                pieces[index] = "" if name == "()" else values.get(name, "\\" + name)
        length = sum([len(piece) for piece in pieces])
        if length > MAX_EXPANDED_LINE:
            raise source.abandon(f"a line expands to more than {MAX_EXPANDED_LINE:,} characters")
        source.spend(1, length)
        copy = Origin("".join(pieces).rstrip(), statement.file, statement.line)
        copy.expansion = use
        expansion.append(copy)
    return expansion


def _alternate_spellings(values: dict[str, str]) -> dict[str, str]:
    spellings = {"\\()": ""}
    for name, value in values.items():
        for spelling in (name, name + "&", "\\" + name, f"\\{name}&"):
            spellings[spelling] = value
    return spellings
