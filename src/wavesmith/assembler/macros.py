"""Macros: their parameters, how a use's text is split into arguments, and substitution."""

import re
from typing import Final, final

from wavesmith.assembler.source import MAX_EXPANDED_LINE, Source
from wavesmith.codeobject.builder import Origin
from wavesmith.errors import Error

_TOKEN: Final = re.compile(
    r'"(?:[^"\\]|\\.)*+"|(?P<operator>[ \t]*+[-+*/%<>=&|^~!]+[ \t]*)'
    r"|(?P<gap>[ \t]*+,[ \t]*|[ \t]+)|."
)
_PARAMETER: Final = re.compile(r"([A-Za-z_.$][\w.$]*)(?::(req|vararg))?(?:=(.*))?")
_KEYWORD: Final = re.compile(r"([A-Za-z_.$][\w.$]*)=(?!=)(.*)")
_REFERENCE: Final = re.compile(r"\\([\w.$]+|@|\+|\(\))")


def split_arguments(text: str) -> list[tuple[str, int]]:
    """Each argument, and where it starts.

    Commas and blanks both separate, except inside brackets and, for blanks, beside an operator.
    """
    arguments = []
    pieces: list[str] = []
    start = depth = 0
    for token in _TOKEN.finditer(text):
        if depth <= 0 and token.lastgroup == "gap":
            arguments.append(("".join(pieces), start))
            pieces, start = [], token.end()
        else:
            depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
            pieces.append(token[0].strip() if token.lastgroup == "operator" else token[0])
    return [*arguments, ("".join(pieces), start)] if text else []


def without_quotes(argument: str) -> str:
    quoted = len(argument) > 1 and argument[0] == argument[-1] == '"'
    return argument[1:-1] if quoted else argument


@final
class Macro:
    def __init__(self, name: str, parameters: str, body: list[Origin]) -> None:
        self.name = name
        self.body = body
        self.uses = 0
        self.defaults: dict[str, str] = {}
        self.required: list[str] = []
        self.rest = ""  # the parameter that takes all remaining arguments
        for text, _ in split_arguments(parameters):
            match = _PARAMETER.fullmatch(text)
            if match is None or match[1] in self.defaults or self.rest:
                raise Error(f"`{text}` cannot be a parameter here")
            self.defaults[match[1]] = without_quotes(match[3] or "")
            if match[2] == "req":
                self.required.append(match[1])
            elif match[2] == "vararg":
                self.rest = match[1]

    def bind(self, text: str) -> dict[str, str]:
        """Each parameter's value in a use whose arguments are `text`."""
        names, values = list(self.defaults), dict(self.defaults)
        for index, (argument, start) in enumerate(split_arguments(text)):
            keyword = _KEYWORD.fullmatch(argument)
            if keyword is not None and keyword[1] in values:
                values[keyword[1]] = without_quotes(keyword[2])
            elif index >= len(names):
                raise Error(f"too many arguments: macro `{self.name}` takes {len(names)}")
            elif names[index] == self.rest:
                values[self.rest] = text[start:]
                break
            elif argument:
                values[names[index]] = without_quotes(argument)
        for name in self.required:
            if not values[name]:
                raise Error(f"macro `{self.name}` needs a value for `{name}`")
        return values


def substitute(
    body: list[Origin], values: dict[str, str], use: Origin, source: Source
) -> list[Origin]:
    """A copy of `body` with each `\\name` replaced. `\\()` only ends a name."""
    expansion = []
    for statement in body:
        pieces = _REFERENCE.split(statement.text) if "\\" in statement.text else [statement.text]
        for index in range(1, len(pieces), 2):
            name = pieces[index]
            pieces[index] = "" if name == "()" else values.get(name, "\\" + name)
        length = sum([len(piece) for piece in pieces])
        if length > MAX_EXPANDED_LINE:
            raise source.abandon(f"a line expands to more than {MAX_EXPANDED_LINE:,} characters")
        source.spend(1, length)
        copy = Origin("".join(pieces).rstrip(), statement.file, statement.line)
        copy.expansion = use
        expansion.append(copy)
    return expansion
