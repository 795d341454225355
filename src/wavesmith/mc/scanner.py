"""A cursor over one statement, with the small steps that the operand parsers share."""

import re

from wavesmith.errors import Error
from wavesmith.mc.expression_parser import Scope, parse_expression
from wavesmith.mc.expressions import Expression
from wavesmith.typed import Final, final

END: Final = ""
_WORD: Final = re.compile(r"[A-Za-z_][\w.$]*", re.ASCII).match
# A number that no operator follows needs no expression parser.
_LONE_NUMBER: Final = re.compile(
    r"-?(?:0x[0-9a-fA-F]{1,15}|[1-9][0-9]{0,17}|0)(?=[,:)\]]|$| [a-z])"
).match


@final
class Scanner:
    def __init__(self, text: str, scope: Scope) -> None:
        self.text = text
        self.scope = scope
        self.position = 0
        self.saw_expression = False  # set by anything more than a lone number

    def error(self, message: str, position: int = -1) -> Error:
        """An error at `position`, or at the cursor."""
        return Error(message, column=1 + (self.position if position < 0 else position))

    def start(self) -> int:
        """Skip blanks, and give where the next token begins."""
        text, position = self.text, self.position
        while position < len(text) and ord(text[position]) <= ord(" "):
            position += 1
        self.position = position
        return position

    def peek(self) -> str:
        """The next character that is no blank, or END."""
        return self.text[self.position] if self.start() < len(self.text) else END

    def accept(self, character: str) -> bool:
        if self.peek() != character:
            return False
        self.position += 1
        return True

    def expect(self, character: str) -> None:
        if not self.accept(character):
            raise self.error(f"expected `{character}`")

    def peek_word(self) -> str:
        match = _WORD(self.text, self.start())
        return "" if match is None else match[0]

    def word(self) -> str:
        word = self.peek_word()
        self.position += len(word)
        return word

    def accept_call(self, name: str) -> bool:
        """Take `name(`, if that comes next."""
        start = self.start()
        if self.text.startswith(name, start):
            self.position += len(name)
            if self.accept("("):
                return True
            self.position = start
        return False

    def expression(self, stop_at_bar: bool = False) -> int | Expression:
        number = _LONE_NUMBER(self.text, self.start())
        if number is not None:
            self.position = number.end()
            return int(number[0], 0)
        self.saw_expression = True
        value, self.position = parse_expression(self.text, self.position, self.scope, stop_at_bar)
        return value

    def integer(self, what: str, lowest: int, highest: int) -> int:
        start = self.start()
        value = self.expression()
        if not isinstance(value, int):
            raise self.error(f"{what} must be a constant, and `{value}` is not known here", start)
        if not lowest <= value <= highest:
            raise self.error(f"{what} must be from {lowest} to {highest}", start)
        return value

    def choice(self, what: str, names: list[str]) -> int:
        """The index of the name that comes next."""
        start = self.start()
        word = self.word()
        if not word or word not in names:
            listed = ", ".join([name for name in names if name])
            raise self.error(f"{what} must be one of {listed}", start)
        return names.index(word)

    def integer_list(self, what: str, highest: int) -> list[int]:
        self.expect("[")
        values = [self.integer(what, 0, highest)]
        while self.accept(","):
            values.append(self.integer(what, 0, highest))
        self.expect("]")
        return values
