"""Reads what follows a mnemonic: its operands and modifiers, and where each of them stands.

Assembly repeats the same few tokens, such as `v1,` and `row_mask:0xf`. A token that names no
symbol means the same wherever it stands, so each is parsed once and then looked up.
"""

from wavesmith.mc.characters import (
    BLANK,
    code_at,
    end_of,
)
from wavesmith.mc.immediates import parse_immediate
from wavesmith.mc.modifier_text import (
    GRAPHICS_FLAGS,
    SYNTAX_OF_WORD,
    WrittenModifier,
    parse_modifier,
    stands_alone,
)
from wavesmith.mc.operand_text import WrittenOperand, parse_operand
from wavesmith.mc.scanner import Scanner
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Form, Slot
from wavesmith.target.modifiers import Syntax
from wavesmith.target.operands import Kind
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

Argument = WrittenOperand | WrittenModifier
_MOST_TOKENS_KEPT: Final = 1 << 16


@final
class Arguments:
    def __init__(self, scanner: Scanner, target: Target, known: dict[str, Argument]) -> None:
        self.scanner = scanner
        self.target = target
        self.known = known  # by token; the values are shared, so never changed
        self.start = scanner.start()  # of the statement
        self.operands: list[WrittenOperand] = []
        self.operand_positions: list[int] = []
        self.address_count = 1  # of an image: how many of those are its address
        self.modifiers: list[WrittenModifier] = []
        self.modifier_positions: list[int] = []

    def read(self, form: Form) -> None:
        """Read up to the end or a `::`. Every form has its immediates where `form` has."""
        scanner = self.scanner
        text = scanner.text
        while (start := scanner.start()) < len(text) and ord(text[start]) != ord(":"):
            index = len(self.operands)
            if index < len(form.slots) and not form.slots[index].type.is_register:
                argument: Argument = self._read_immediate(form.slots[index])
                scanner.accept(",")
            elif index == 1 and form.address_count and self._read_address_list():
                continue
            else:
                argument = self._recall_or_read(form, start)
            if isinstance(argument, WrittenModifier):
                self.modifiers.append(argument)
                self.modifier_positions.append(start)
            elif self.modifiers and self.modifiers[-1].name != "format":
                raise scanner.error("expected a modifier: operands come before modifiers", start)
            else:
                self.operands.append(argument)
                self.operand_positions.append(start)

    def _read_address_list(self) -> bool:
        """An image's address as `[v4, v1]`. Before NSA that is a tuple like any other."""
        scanner = self.scanner
        if not (self.target.has(Feature.NSA) and scanner.accept("[")):
            return False
        while len(self.operands) == 1 or scanner.accept(","):
            self.operand_positions.append(scanner.start())
            self.operands.append(parse_operand(scanner))
        scanner.expect("]")
        scanner.accept(",")
        self.address_count = len(self.operands) - 1
        return True

    def _recall_or_read(self, form: Form, start: int) -> Argument:
        scanner = self.scanner
        end = _token_end(scanner.text, start)
        token = scanner.text[start:end]
        argument = self.known.get(token)
        if argument is not None:
            scanner.position = end
            return argument
        scanner.saw_expression = False
        if self._at_modifier(form):
            modifier = parse_modifier(scanner, form.instruction.flags, self.target)
            stands_anywhere = modifier.syntax not in (Syntax.FORMAT, Syntax.TEMPORAL_HINT)
            argument = modifier
        else:
            stands_anywhere = True
            argument = parse_operand(scanner)
        scanner.accept(",")
        is_constant = stands_anywhere and not scanner.saw_expression and not token.startswith("scc")
        is_constant = is_constant and token.removeprefix("no").rstrip(",") not in GRAPHICS_FLAGS
        if is_constant and token == scanner.text[start : scanner.position].rstrip():
            if len(self.known) >= _MOST_TOKENS_KEPT:
                self.known.clear()
            self.known[token] = argument
        return argument

    def _at_modifier(self, form: Form) -> bool:
        scanner = self.scanner
        word = scanner.peek_word()
        if word == "scc":  # also a register
            after_comma = scanner.text[: scanner.position].rstrip().endswith(",")
            return not after_comma and "scc" in form.modifiers
        text = scanner.text
        after = end_of(text, scanner.position + len(word), BLANK)
        has_value = code_at(text, after) == ord(":") and code_at(text, after + 1) != ord(":")
        if word in SYNTAX_OF_WORD:
            return has_value or (stands_alone(word) and self._may_be_flag(word, form))
        if word and has_value:
            raise scanner.error(f"unknown modifier {word}")
        return False

    def _may_be_flag(self, word: str, form: Form) -> bool:
        """Elsewhere `done` may be a symbol, and `a16` an AGPR."""
        if word.removeprefix("no") not in GRAPHICS_FLAGS:
            return True
        is_graphics = form.instruction.name.startswith(("image", "exp", "v_interp"))
        return is_graphics and len(self.operands) > 2

    def _read_immediate(self, slot: Slot) -> WrittenOperand:
        scanner = self.scanner
        if slot.type.kind != Kind.PC_RELATIVE:
            operand = WrittenOperand()
            operand.value = parse_immediate(scanner, slot, self.target)
            return operand
        start = scanner.start()
        operand = parse_operand(scanner)
        offset = operand.value
        if operand.number >= 0 or operand.neg or operand.abs or isinstance(offset, float):
            raise scanner.error("expected a label or an offset", start)
        if isinstance(offset, int):
            if not -0x8000 <= offset <= 0xFFFF:
                raise scanner.error("a branch's offset must fit in 16 bits", start)
            operand.value = (offset + 0x8000 & 0xFFFF) - 0x8000
        return operand


def _token_end(text: str, start: int) -> int:
    """The first blank that an argument cannot go on after, as `1` could with `+ 2`."""
    blank = text.find(" ", start)
    if blank < 0 or blank + 1 == len(text):
        return len(text)
    is_closed = ord(text[blank - 1]) == ord(",") or ord("a") <= ord(text[blank + 1]) <= ord("z")
    return blank if is_closed else len(text)
