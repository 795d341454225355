"""Reads assembly expressions. Whatever is constant is folded while it is parsed.

What names a label or a symbol that is not yet defined stays a tree, for the object builder.
"""

from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.mc.characters import (
    BLANK,
    DIGIT,
    DOT,
    LETTER,
    code_at,
    end_of,
    is_at,
    name_end,
    usual_number,
    usual_number_end,
)
from wavesmith.mc.expressions import PRECEDENCE, Expression, fold, fold_pair, reference, wrap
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

_SPECIFIER: Final = re.compile(r"@([A-Za-z0-9_@]*)")
_LOCAL_LABEL: Final = re.compile(r"\d+[bf]")
_CHARACTER: Final = re.compile(r"'(\\?)(.)'")
_INTEGER: Final = re.compile(
    r"(?i)(?:0x([0-9a-f]+)|([0-9][0-9a-f]*)h|0b([01]+)|(0[0-7]*)|([1-9][0-9]{0,30}))u?l{0,2}"
)
_BASES: Final = (0, 16, 16, 2, 8, 10)  # by the group of _INTEGER that matched
_NAME_ESCAPE: Final = re.compile(rb'\\(["\\]|(?!000)[0-3][0-7]{2})')
# By their first character, longest first.
_OPERATORS: Final[list[list[str]]] = [[] for _ in range(128)]
for _each in sorted(PRECEDENCE, key=len, reverse=True):
    _OPERATORS[ord(_each[0])].append(_each)
ESCAPES: Final = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def unquote(spelling: str) -> str:
    if code_at(spelling, 0) != ord('"'):
        return spelling
    data = _NAME_ESCAPE.sub(_escaped_byte, spelling[1:-1].encode("utf-8", "surrogateescape"))
    return data.decode("utf-8", "surrogateescape")


def _escaped_byte(found: "re.Match[bytes]") -> bytes:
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
        self.has_high_vgprs = False  # v256 and up: only where the compiler will set their mode
        # Gives the number that an expression has come to, now that its variables are defined.
        self.settle: Callable[[Expression], int | Expression] | None = None
        self._temporaries = 0

    def temporary(self) -> str:
        self._temporaries += 1
        return f"{self.prefix}{self._temporaries - 1}"

    def symbol(self, name: str) -> str:
        """The symbol that `name` stands for now. Whoever reads statements defines `.` and `1f`."""
        if name not in self.aliases and (
            name == "." or (is_at(name, 0, DIGIT) and _LOCAL_LABEL.fullmatch(name))
        ):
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

    def peek(self) -> int:
        self.start = self.position = end_of(self.text, self.position, BLANK)
        return code_at(self.text, self.position)

    def accept(self, character: str) -> bool:
        found = self.peek() == ord(character)
        self.position += found
        return found

    def binary(self, lowest: int, stop_at_bar: bool) -> int | Expression:
        left = self.unary()
        while True:
            at = end_of(self.text, self.position, BLANK)
            operator = _operator_at(self.text, at)
            if not operator or (stop_at_bar and operator[0] == "|"):
                return left
            precedence = PRECEDENCE[operator]
            if precedence < lowest:
                return left
            self.position = at + len(operator)
            right = self.binary(precedence + 1, stop_at_bar)
            if isinstance(left, int) and isinstance(right, int):
                left = fold_pair(operator, left, right)
            else:
                left = _combine(operator, [left, right])

    def unary(self) -> int | Expression:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Error(f"the expression is nested too deeply: over {MAX_DEPTH} levels")
        first = self.peek()
        if is_at(self.text, self.position, DIGIT):
            value = self.number()
        elif first == ord("("):
            self.position += 1
            value = self.binary(0, False)
            self.close()
        elif first in (ord("-"), ord("~"), ord("!"), ord("+")):
            self.position += 1
            value = self.unary() if first == ord("+") else _combine(chr(first), [self.unary()])
        elif first == ord("'") and (character := _CHARACTER.match(self.text, self.position)):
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
        text, start = self.text, self.position
        end = self.position = end_of(text, start, LETTER | DIGIT | DOT)
        if end == usual_number_end(text, start):
            return usual_number(text, start, end)
        word = text[start:end]
        if _LOCAL_LABEL.fullmatch(word):
            return reference(self.scope.symbol(word), self.specifier())
        digits = _INTEGER.fullmatch(word)
        if digits is None or digits.lastindex is None:
            raise Error(f"`{word[:40]}` is not an integer")
        value = int(digits[digits.lastindex], _BASES[digits.lastindex])
        if value >> 64:
            raise Error("the integer does not fit in 64 bits")
        return wrap(value)

    def named(self) -> int | Expression:
        start, self.position = self.position, name_end(self.text, self.position)
        if self.position == start:
            raise Error("expected an expression")
        name = unquote(self.text[start : self.position])
        is_call = code_at(self.text, end_of(self.text, self.position, BLANK)) == ord("(")
        if is_call and (name in PURE_FUNCTIONS or name in TARGET_FUNCTIONS) and self.accept("("):
            arguments = [self.binary(0, False)]
            while self.accept(","):
                arguments.append(self.binary(0, False))
            self.close()
            return _combine(name, arguments)
        specifier = self.specifier()
        constant = None if specifier else self.scope.constants.get(name)
        return reference(self.scope.symbol(name), specifier) if constant is None else constant

    def specifier(self) -> str:
        is_there = code_at(self.text, self.position) == ord("@")
        match = _SPECIFIER.match(self.text, self.position) if is_there else None
        if match is None:
            return ""
        self.start, self.position = match.span()
        if match[1].lower() not in SPECIFIERS:
            raise Error(f"`{match[0]}` is no relocation; these are: @{', @'.join(SPECIFIERS)}")
        return match[1].lower()


def _operator_at(text: str, at: int) -> str:
    """The binary operator, or the empty string."""
    first = code_at(text, at)
    for operator in _OPERATORS[first] if first < 128 else _OPERATORS[0]:
        if len(operator) == 1 or ord(operator[1]) == code_at(text, at + 1):
            return operator
    return ""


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
