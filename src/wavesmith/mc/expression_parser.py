"""Reads assembly expressions. Whatever is constant is folded while it is parsed.

What names a label or a symbol that is not yet defined stays a tree, for the object builder.
"""

import re

from wavesmith.errors import Error
from wavesmith.mc.expressions import PRECEDENCE, Expression, fold, reference, wrap
from wavesmith.typed import Callable, Final, final

MAX_DEPTH: Final = 100

# What may follow a symbol's name after an `@`, to choose the relocation.
SPECIFIERS: Final = (
    *("rel32@lo", "rel32@hi", "gotpcrel32@lo", "gotpcrel32@hi", "abs32@lo", "abs32@hi"),
    *("gotpcrel", "rel64", "abs64"),
)
# The functions that need no knowledge of the processor, and those that do.
PURE_FUNCTIONS: Final = ("max", "min", "or", "alignto")
TARGET_FUNCTIONS: Final = ("extrasgprs", "instprefsize", "occupancy", "totalnumvgprs")

NAME_PATTERN: Final = r'[A-Za-z_.$][A-Za-z0-9_.$]*|"(?:[^"\\]|\\.)*"'
_NAME: Final = re.compile(NAME_PATTERN)
_WORD: Final = re.compile(r"[0-9A-Za-z_.]+")
_SPECIFIER: Final = re.compile(r"@([A-Za-z0-9_@]*)")
_OPERATOR: Final = re.compile(r"[ \t]*(\|\||&&|<<|>>|[=!<>]=|<>|[-+*/%|^&!<>])")
_LOCAL_LABEL: Final = re.compile(r"\d+[bf]")
_CHARACTER: Final = re.compile(r"'(\\?)(.)'")
_INTEGER: Final = re.compile(
    r"(?:0x([0-9a-f]+)|([0-9][0-9a-f]*)h|0b([01]+)|(0[0-7]*)|([1-9][0-9]{0,30}))u?l{0,2}", re.I
)
_BASES: Final = (0, 16, 16, 2, 8, 10)  # by the group of _INTEGER that matched
_NAME_ESCAPE: Final = re.compile(rb'\\(["\\]|(?!000)[0-3][0-7]{2})')
ESCAPES: Final = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def unquote(spelling: str) -> str:
    if not spelling.startswith('"'):
        return spelling
    data = _NAME_ESCAPE.sub(_escaped_byte, spelling[1:-1].encode("utf-8", "surrogateescape"))
    return data.decode("utf-8", "surrogateescape")


def _escaped_byte(found: re.Match[bytes]) -> bytes:
    return found[1] if len(found[1]) == 1 else bytes([int(found[1], 8)])


@final
class Scope:
    """What names mean at the statement being read."""

    def __init__(self) -> None:
        self.constants: dict[str, int] = {}
        # A name that is defined again (a variable, a numbered label, `.`) is a new symbol each
        # time, so that the expressions that are still waiting keep the meaning they had.
        self.aliases: dict[str, str] = {}
        self.referenced: set[str] = set()
        self.prefix = ".Ltmp"
        # Gives the number that an expression has come to, now that its variables are defined.
        self.settle: Callable[[Expression], int | Expression] | None = None
        self._temporaries = 0

    def temporary(self) -> str:
        self._temporaries += 1
        return f"{self.prefix}{self._temporaries - 1}"

    def symbol(self, name: str) -> str:
        """The symbol that `name` stands for now. Whoever reads statements defines `.` and `1f`."""
        if name not in self.aliases and (name == "." or _LOCAL_LABEL.fullmatch(name)):
            if name.endswith("b"):
                raise Error(f"no label `{name[:-1]}:` comes before `{name}`")
            self.aliases[name] = self.temporary()
        symbol = self.aliases.get(name, name)
        self.referenced.add(symbol)
        return symbol


@final
class _Parser:
    def __init__(self, text: str, position: int, scope: Scope) -> None:
        self.text = text
        self.position = position
        self.scope = scope
        self.start = position  # of the token that an error is about
        self.depth = 0

    def peek(self) -> str:
        while self.text[self.position : self.position + 1] in (" ", "\t"):
            self.position += 1
        self.start = self.position
        return self.text[self.position : self.position + 1]

    def accept(self, character: str) -> bool:
        found = self.peek() == character
        self.position += found
        return found

    def binary(self, lowest: int, stop_at_bar: bool) -> int | Expression:
        left = self.unary()
        while match := _OPERATOR.match(self.text, self.position):
            operator = match[1]
            if PRECEDENCE[operator] < lowest or (stop_at_bar and operator[0] == "|"):
                break
            self.position = match.end()
            left = _combine(operator, [left, self.binary(PRECEDENCE[operator] + 1, stop_at_bar)])
        return left

    def unary(self) -> int | Expression:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Error(f"the expression is nested too deeply: over {MAX_DEPTH} levels")
        first = self.peek()
        if first in ("-", "~", "!", "+"):
            self.position += 1
            value = self.unary() if first == "+" else _combine(first, [self.unary()])
        elif self.accept("("):
            value = self.binary(0, False)
            self.close()
        elif first.isdigit():
            value = self.number()
        elif character := _CHARACTER.match(self.text, self.position):
            self.position = character.end()
            value = ord(ESCAPES.get(character[2], character[2]) if character[1] else character[2])
        else:
            value = self.named()
        self.depth -= 1
        return value

    def close(self) -> None:
        if not self.accept(")"):
            raise Error("expected `)`")

    def number(self) -> int | Expression:
        word = _WORD.match(self.text, self.position)
        if word is None:
            raise Error("expected an expression")
        self.position = word.end()
        if _LOCAL_LABEL.fullmatch(word[0]):
            return reference(self.scope.symbol(word[0]), self.specifier())
        digits = _INTEGER.fullmatch(word[0])
        if digits is None or digits.lastindex is None:
            raise Error(f"`{word[0][:40]}` is not an integer")
        value = int(digits[digits.lastindex], _BASES[digits.lastindex])
        if value >> 64:
            raise Error("the integer does not fit in 64 bits")
        return wrap(value)

    def named(self) -> int | Expression:
        spelling = _NAME.match(self.text, self.position)
        if spelling is None:
            raise Error("expected an expression")
        self.position = spelling.end()
        name = unquote(spelling[0])
        if (name in PURE_FUNCTIONS or name in TARGET_FUNCTIONS) and self.accept("("):
            arguments = [self.binary(0, False)]
            while self.accept(","):
                arguments.append(self.binary(0, False))
            self.close()
            return _combine(name, arguments)
        specifier = self.specifier()
        if name in self.scope.constants and not specifier:
            return self.scope.constants[name]
        return reference(self.scope.symbol(name), specifier)

    def specifier(self) -> str:
        match = _SPECIFIER.match(self.text, self.position)
        if match is None:
            return ""
        self.start, self.position = match.span()
        if match[1].lower() not in SPECIFIERS:
            raise Error(f"`{match[0]}` is no relocation; these are: @{', @'.join(SPECIFIERS)}")
        return match[1].lower()


def _combine(operator: str, operands: list[int | Expression]) -> int | Expression:
    constants = [operand for operand in operands if isinstance(operand, int)]
    if len(constants) == len(operands) and operator not in TARGET_FUNCTIONS:
        return fold(operator, constants)
    expression = Expression(operator, operands)
    if expression.depth > MAX_DEPTH:
        raise Error(f"the expression is nested too deeply: over {MAX_DEPTH} levels")
    return expression


def parse_expression(
    text: str, position: int, scope: Scope, stop_at_bar: bool = False
) -> tuple[int | Expression, int]:
    """Read the expression at `position`; give its value and where it ends.

    With `stop_at_bar`, a `|` outside brackets ends it, as in the operand `|x+1|`.
    """
    parser = _Parser(text, position, scope)
    try:
        value = parser.binary(0, stop_at_bar)
        if scope.settle is not None and isinstance(value, Expression):
            value = scope.settle(value)
        return value, parser.position
    except Error as error:
        raise Error(error.message, column=parser.start + 1) from None
