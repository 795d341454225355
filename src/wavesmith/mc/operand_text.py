"""Reads a register or a constant, with the modifiers written around it, as in `-|v[2:3]|`."""

import re

from wavesmith.mc.expressions import Expression
from wavesmith.mc.scanner import Scanner
from wavesmith.target.registers import BANK_OF, FILES, NO_CODE, PAIR_NAMES, SINGLE_NAMES, Bank
from wavesmith.typed import Final, final

WHOLE: Final = 0
LOW_HALF: Final = 1
HIGH_HALF: Final = 2
ANY_WIDTH: Final = 0

_NUMBERED: Final = re.compile(r"([vsa]|acc|ttmp)(\d{1,9})(?:\.([lh]))?", re.ASCII).fullmatch
_HALF_SUFFIX: Final = re.compile(r"\.[lh]\b").match
_FLOAT: Final = re.compile(
    r"(-[ \t]*)?(?:(0[xX][0-9a-fA-F]*\.?[0-9a-fA-F]*[pP][-+]?\d{1,5})"
    r"|((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+))(?![\w.$])",
    re.ASCII,
).match
_FILES: Final = {prefix: (first, count) for prefix, first, count in FILES.values()}
_FILES["acc"] = _FILES["a"]


@final
class Register:
    def __init__(self, number: int, dwords: int, half: int = WHOLE) -> None:
        self.number = number
        self.dwords = dwords
        self.half = half


def _named_registers() -> dict[str, Register]:
    registers = {}
    for number, name in PAIR_NAMES.items():
        registers[name] = Register(number, 2)
        registers[name + "_lo"] = Register(number, 1)
        registers[name + "_hi"] = Register(number + 1, 1)
    for number, name in SINGLE_NAMES.items():
        dwords = 1 if BANK_OF[number] & (Bank.M0 | Bank.LDS_DIRECT) else ANY_WIDTH
        registers[name] = registers[name.removeprefix("src_")] = Register(number, dwords)
    return registers


_NAMED_REGISTERS: Final = _named_registers()


@final
class WrittenOperand:
    """An operand as the text gave it: a register, or else a `value`."""

    def __init__(self) -> None:
        self.number = NO_CODE  # of a register
        self.dwords = ANY_WIDTH
        self.half = WHOLE
        self.value: int | float | Expression = 0
        self.neg = False
        self.abs = False
        self.sext = False
        self.forces_literal = False


def parse_operand(scanner: Scanner) -> WrittenOperand:
    operand = WrittenOperand()
    if _accept_register(scanner, operand):
        return operand
    closers = []
    operand.neg = _accept_minus(scanner)
    for name in ("sext", "neg", "abs"):
        if not (operand.neg and name != "abs") and scanner.accept_call(name):
            closers.append(")")
            operand.sext = operand.sext or name == "sext"
            operand.neg = operand.neg or name == "neg"
            operand.abs = name == "abs"
    if not operand.abs and scanner.accept("|"):
        closers.append("|")
        operand.abs = True
    if scanner.accept_call("lit"):
        closers.append(")")
        operand.forces_literal = True
    if operand.forces_literal or not _accept_register(scanner, operand):
        operand.value = _parse_constant(scanner, stop_at_bar=closers[-1:] == ["|"])
    for closer in reversed(closers):
        scanner.expect(closer)
    return operand


def _accept_minus(scanner: Scanner) -> bool:
    """A minus is a modifier before a register or an absolute value, and else part of a constant."""
    start = scanner.start()
    if not scanner.accept("-"):
        return False
    after = scanner.position
    if scanner.peek() == "-":
        raise scanner.error("write neg(...) for a modifier on a negative constant", start)
    is_modifier = scanner.peek() == "|" or scanner.accept_call("abs")
    is_modifier = is_modifier or _register(scanner) is not None
    scanner.position = after if is_modifier else start
    return is_modifier


def _parse_constant(scanner: Scanner, stop_at_bar: bool) -> int | float | Expression:
    match = _FLOAT(scanner.text, scanner.start())
    if match is None:
        return scanner.expression(stop_at_bar)
    try:
        value = float.fromhex(match[2]) if match[2] else float(match[3])
    except OverflowError:
        raise scanner.error("the number is too large for a double") from None
    scanner.position = match.end()
    return -value if match[1] else value


def _accept_register(scanner: Scanner, operand: WrittenOperand) -> bool:
    register = _register(scanner)
    if register is None:
        return False
    operand.number, operand.dwords, operand.half = register.number, register.dwords, register.half
    return True


def _register(scanner: Scanner) -> Register | None:
    start = scanner.start()
    word = scanner.word()
    if not word:
        return _register_list(scanner) if scanner.accept("[") else None
    register = _NAMED_REGISTERS.get(word) or _numbered_register(scanner, word, start)
    if register is None:
        scanner.position = start
    return register


def _numbered_register(scanner: Scanner, word: str, start: int) -> Register | None:
    numbered = _NUMBERED(word)
    if numbered is not None:
        prefix, half = numbered[1], numbered[3] or ""
        low = high = int(numbered[2])
    elif word in _FILES and scanner.accept("["):
        prefix = word
        low = scanner.integer("a register's index", 0, 1 << 32)
        high = scanner.integer("the last index", low, 1 << 32) if scanner.accept(":") else low
        scanner.expect("]")
        suffix = _HALF_SUFFIX(scanner.text, scanner.position)
        half = "" if suffix is None else scanner.text[suffix.end() - 1]
        scanner.position += 2 * len(half)
    else:
        return None
    first, count = _FILES[prefix]
    if high >= count:
        raise scanner.error(f"the last register of its kind is {prefix}{count - 1}", start)
    return Register(first + low, high - low + 1, ["", "l", "h"].index(half))


def _register_list(scanner: Scanner) -> Register:
    """What follows the bracket of `[s0,s1]`."""
    numbers: list[int] = []
    while not numbers or scanner.accept(","):
        start = scanner.start()
        register = None if scanner.peek() == "[" else _register(scanner)
        if register is None or register.dwords > 1 or register.half:
            raise scanner.error("a list must hold single 32-bit registers", start)
        number = register.number
        if numbers and (number != numbers[-1] + 1 or BANK_OF[number] != BANK_OF[numbers[0]]):
            raise scanner.error("the registers in a list must follow one another", start)
        numbers.append(number)
    scanner.expect("]")
    return Register(numbers[0], len(numbers))
