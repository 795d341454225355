"""A cursor over one statement, with the small steps that the operand parsers share."""

from wavesmith.errors import Error
from wavesmith.mc.characters import (
    LETTER,
    NAME,
    code_at,
    end_of,
    is_at,
    usual_number,
    usual_number_end,
)
from wavesmith.mc.expression_parser import Scope, parse_expression
from wavesmith.mc.expressions import Expression
from wavesmith.typed import Final, final

END: Final = ""


def _is_closed(text: str, at: int) -> bool:
    """Whether no operator can come here, so that a number needs no expression parser."""
    code = code_at(text, at)
    if code == ord(" "):
        return ord("a") <= code_at(text, at + 1) <= ord("z")
    return at == len(text) or code in (ord(","), ord(":"), ord(")"), ord("]"))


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
        if code_at(self.text, self.start()) != ord(character):
            return False
        self.position += 1
        return True

    def expect(self, character: str) -> None:
        if not self.accept(character):
            raise self.error(f"expected `{character}`")

    def peek_word(self) -> str:
        text, start = self.text, self.start()
        return text[start : end_of(text, start, NAME)] if is_at(text, start, LETTER) else ""

    def word(self) -> str:
        word = self.peek_word()
        self.position += len(word)
        return word

    def accept_call(self, name: str) -> bool:
        """Take `name(`, if that comes next."""
        start = self.start()
        if code_at(self.text, start) == ord(name[0]) and self.text.startswith(name, start):
            self.position += len(name)
            if self.accept("("):
                return True
            self.position = start
        return False

    def expression(self, stop_at_bar: bool = False) -> int | Expression:
        text, is_negative = self.text, code_at(self.text, self.start()) == ord("-")
        digits = self.position + is_negative
        end = usual_number_end(text, digits)
        if end > digits and _is_closed(text, end):
            self.position, number = end, usual_number(text, digits, end)
            return -number if is_negative else number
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
