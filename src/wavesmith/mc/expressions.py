"""Assembly expressions: folding and printing.

Arithmetic is on signed 64-bit integers, with the GNU assembler's precedence: `|`, `^` and `&` bind
tighter than `+`, and a true comparison is -1.
"""

from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.typed import Final, final, mypyc_attr

SYMBOL: Final = "symbol"
PRECEDENCE: Final = {
    operator: level
    for level, operators in enumerate(
        ("||", "&&", "== != <> < <= > >=", "+ -", "| ^ & !", "* / % << >>"), 1
    )
    for operator in operators.split()
}
_PLAIN_NAME: Final = r"[A-Za-z_$][A-Za-z0-9_.$]*|\.[A-Za-z_.$][A-Za-z0-9_.$]*"
_REGISTER_NAME: Final = (
    r"(?:[vsa]|acc|ttmp)\d+(?:\.[lh])?|(?:vcc|exec|flat_scratch|xnack_mask|tba|tma)(?:_lo|_hi)?"
    r"|(?:src_)?(?:vccz|execz|scc|lds_direct|pops_exiting_wave_id|(?:shared|private)_(?:base|limit))"
    r"|m0|null|off|pc"
)


@final
@mypyc_attr(serializable=True)
class Expression:
    """An operator or function on operands, or (`operator` is SYMBOL) a reference to `name`."""

    def __init__(
        self, operator: str, operands: "list[int | Expression]", name: str = "", specifier: str = ""
    ) -> None:
        self.operator = operator
        self.operands = operands
        self.name = name
        self.specifier = specifier
        depth = 0
        for operand in operands:
            if isinstance(operand, Expression):
                depth = max(depth, operand.depth)
        self.depth: int = depth + 1

    def __str__(self) -> str:
        if self.operator == SYMBOL:
            return quote(self.name) + (f"@{self.specifier}" if self.specifier else "")
        if self.operator.isalpha():
            return f"{self.operator}({', '.join([str(operand) for operand in self.operands])})"
        left, right = self.operands[0], self.operands[-1]
        if len(self.operands) == 1:
            return self.operator + _bracketed(left)
        if self.operator == "+" and isinstance(right, int) and right < 0:
            return f"{_bracketed(left)}{right}"
        return f"{_bracketed(left)}{self.operator}{_bracketed(right)}"


def _bracketed(operand: int | Expression) -> str:
    simple = isinstance(operand, int) or operand.operator == SYMBOL
    return str(operand) if simple else f"({operand})"


def reference(name: str, specifier: str = "", addend: int = 0) -> Expression:
    """`name@specifier+addend`."""
    symbol = Expression(SYMBOL, [], name, specifier)
    return Expression("+", [symbol, addend]) if addend else symbol


def quote(name: str) -> str:
    """A symbol's name as assembly must spell it, so that it cannot be read as anything else."""
    if re.fullmatch(_PLAIN_NAME, name) and not re.fullmatch(_REGISTER_NAME, name):
        return name
    if "\n" in name or "\r" in name or "\0" in name:
        raise Error(f"assembly cannot spell the symbol name {name!r}")
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def wrap(value: int) -> int:
    """The signed value of the low 64 bits."""
    if -(1 << 60) <= value <= 1 << 60:
        return value
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def fold(operator: str, values: list[int]) -> int:
    """Apply an operator, or `max`, `min`, `or` or `alignto`, to constants."""
    if operator in ("max", "min"):
        return max(values) if operator == "max" else min(values)
    if operator == "or":
        result = 0
        for value in values:
            result |= value
        return result
    if operator == "alignto" and (len(values) != 2 or values[1] <= 0):
        raise Error("alignto takes a value and a positive alignment")
    if len(values) == 1:
        value = values[0]
        return wrap(-value if operator == "-" else ~value if operator == "~" else int(not value))
    return fold_pair(operator, values[0], values[1])


def fold_pair(operator: str, a: int, b: int) -> int:
    return wrap(_binary(operator, a, b))


def _binary(operator: str, a: int, b: int) -> int:
    sign = ord(operator[0]) if len(operator) == 1 else 0  # numbers compare sooner than strings
    if sign in (ord("+"), ord("-")):
        return a + b if sign == ord("+") else a - b
    if sign == ord("*"):
        return a * b
    if sign in (ord("&"), ord("|"), ord("^"), ord("!")):
        b = ~b if sign == ord("!") else b
        return a & b if sign == ord("&") else a ^ b if sign == ord("^") else a | b
    if sign in (ord("/"), ord("%")):
        if b == 0:
            raise Error("division by zero")
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return quotient if sign == ord("/") else a - quotient * b
    if operator in ("<<", ">>"):
        return a << (b & 63) if operator == "<<" else (a if a >= 0 else a + (1 << 64)) >> (b & 63)
    if operator in ("&&", "||"):
        return int(bool(a and b if operator == "&&" else a or b))
    return -(-a // b) * b if operator == "alignto" else _compare(operator, a, b)


def _compare(operator: str, a: int, b: int) -> int:
    """A comparison holds if it contains the sign of the relation that does."""
    relation = "<" if a < b else ">" if a > b else "="
    return -int(relation in ("<>" if operator == "!=" else operator))
