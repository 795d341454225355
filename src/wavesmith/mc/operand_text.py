"""Reads a register or a constant, with the modifiers written around it, as in `-|v[2:3]|`."""

from wavesmith.lazy import re
from wavesmith.mc.characters import (
    BLANK,
    DIGIT,
    LETTER,
    NAME,
    code_at,
    end_of,
    is_at,
    number_in,
    usual_number_end,
)
from wavesmith.mc.expressions import Expression
from wavesmith.mc.scanner import Scanner
from wavesmith.target.registers import (
    BANK_OF,
    FILES,
    LOW_VGPRS,
    NO_CODE,
    PAIR_NAMES,
    SINGLE_NAMES,
    Bank,
)
from wavesmith.typed import Final, final, mypyc_attr

WHOLE: Final = 0
LOW_HALF: Final = 1
HIGH_HALF: Final = 2
ANY_WIDTH: Final = 0

_FLOAT: Final = re.compile(
    r"(?a)(-[ \t]*)?(?:(0[xX][0-9a-fA-F]*\.?[0-9a-fA-F]*[pP][-+]?\d{1,5})"
    r"|((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+))(?![\w.$])"
)
_FILES: Final = {prefix: (first, count) for prefix, first, count in FILES.values()}
_FILES["acc"] = _FILES["a"]


@final
@mypyc_attr(acyclic=True)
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
@mypyc_attr(acyclic=True)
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
        self.literal_bits = 0  # 32 after `lit`, and 64 after `lit64`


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
    operand.literal_bits = 32 if scanner.accept_call("lit") else 64 * scanner.accept_call("lit64")
    if operand.literal_bits:
        closers.append(")")
    if operand.literal_bits or not _accept_register(scanner, operand):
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
    text, start = scanner.text, scanner.start()
    digits = end_of(text, start + 1, BLANK) if code_at(text, start) == ord("-") else start
    end = usual_number_end(text, digits)
    is_integer = is_at(text, digits, LETTER) or (end > digits and not is_at(text, end, NAME))
    match = None if is_integer else _FLOAT.match(text, start)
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
    digits = end_of(word, 0, LETTER)
    prefix = word[:digits]
    file = _FILES.get(prefix)
    if file is None:
        return None
    if digits < len(word):
        end = end_of(word, digits, DIGIT)
        half = _half_at(word, end)
        if not 0 < end - digits < 10 or len(word) != end + (2 if half else 0):
            return None
        low = high = number_in(word, digits, end, 10)
    elif scanner.accept("["):
        low = scanner.integer("a register's index", 0, 1 << 32)
        high = scanner.integer("the last index", low, 1 << 32) if scanner.accept(":") else low
        scanner.expect("]")
        half = _half_at(scanner.text, scanner.position)
        scanner.position += 2 if half else 0
    else:
        return None
    first, count = file
    named = count if scanner.scope.has_high_vgprs else min(count, LOW_VGPRS)
    if low >= named or high >= count:
        raise scanner.error(f"the last register of its kind is {prefix}{named - 1}", start)
    return Register(first + low, high - low + 1, half)


def _half_at(text: str, at: int) -> int:
    if code_at(text, at) != ord(".") or is_at(text, at + 2, LETTER | DIGIT):
        return WHOLE
    letter = code_at(text, at + 1)
    return LOW_HALF if letter == ord("l") else HIGH_HALF if letter == ord("h") else WHOLE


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
