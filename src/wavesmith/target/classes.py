"""Register classes, from `tables/classes.txt`, and the table of each register's base class.

A physical register here is a tuple or a half: its first register's number and its shape, packed
into one index. Indices from FIRST_VIRTUAL up are left for virtual registers.
"""

from wavesmith.errors import Error
from wavesmith.lazy import cache
from wavesmith.target.registers import (
    BANK_OF,
    FILES,
    MODE,
    OFF,
    PC,
    SCC,
    Bank,
    register_name,
    scalar_alignment,
)
from wavesmith.target.table import by_name, read_table
from wavesmith.typed import Final, final

# A shape is a count of dwords, or one of these.
LOW_HALF: Final = 0
HIGH_HALF: Final = 33
_SHAPE_BITS: Final = 6
FIRST_VIRTUAL: Final = OFF << _SHAPE_BITS
NO_ORDER: Final = -1

_WIDE: Final = [*range(3, 13), 16, 32]
_SHAPES: Final = {"low": [LOW_HALF], "high": [HIGH_HALF], "tuples": [2, *_WIDE], "wide": _WIDE}
_HALF_SUFFIXES: Final = {LOW_HALF: ".l", HIGH_HALF: ".h"}
_LONE_REGISTERS: Final = {"scc": SCC, "mode": MODE, "pc": PC}
_BANKS: Final = by_name(Bank)


def physical_register(number: int, shape: int = 1) -> int:
    return number << _SHAPE_BITS | shape


def register_parts(register: int) -> tuple[int, int]:
    """The first register's number, and the shape."""
    return register >> _SHAPE_BITS, register & (1 << _SHAPE_BITS) - 1


def physical_register_name(register: int) -> str:
    number, shape = register_parts(register)
    for name, lone in _LONE_REGISTERS.items():
        if number == lone:
            return name
    if shape in _HALF_SUFFIXES:
        return register_name(number) + _HALF_SUFFIXES[shape]
    return register_name(number, shape)


def banks_with_width(banks: int, dwords: int) -> int:
    """Those of `banks` in which there is a register this wide."""
    if dwords > 2:
        return banks & (Bank.SGPR | Bank.TTMP | Bank.VECTOR | Bank.NULL)
    return banks & ~(Bank.OFF | (Bank.M0 | Bank.LDS_DIRECT if dwords == 2 else 0))


@final
class RegisterClass:
    def __init__(self, name: str, order: int, shapes: list[int], members: list[str]) -> None:
        self.name = name
        self.order = order
        self.shapes = shapes
        self.dwords = 1 if shapes[0] in _HALF_SUFFIXES else shapes[0]
        self.bits = 16 if shapes[0] in _HALF_SUFFIXES else 32 * self.dwords
        self.alignment = 2 if "even" in members else 1  # of its vector tuples
        self.banks = banks_with_width(sum([_BANKS.get(word, 0) for word in members]), self.dwords)
        self._lone = [_LONE_REGISTERS[word] for word in members if word in _LONE_REGISTERS]

    def holds(self, register: int) -> bool:
        number, shape = register_parts(register)
        return shape in self.shapes and (number in self._lone or self._starts_at(number))

    def registers(self) -> list[int]:
        starts = self._lone + [number for number in range(OFF) if self._starts_at(number)]
        return [physical_register(number, shape) for number in starts for shape in self.shapes]

    def _starts_at(self, number: int) -> bool:
        bank = BANK_OF[number] & self.banks
        if bank not in FILES:
            # null and the status values read the same at any width; the others are pairs.
            is_pair = bank & (Bank.SPECIAL | Bank.EXEC) != 0 and self.dwords == 2
            return bank != 0 and not (is_pair and number & 1)
        _, first, count = FILES[bank]
        alignment = self.alignment if bank & Bank.VECTOR else scalar_alignment(self.dwords)
        return (number - first) % alignment == 0 and number + self.dwords <= first + count


@cache
def register_classes() -> list[RegisterClass]:
    classes = []
    for line in read_table("classes"):
        name, order, sizes, *members = line.split()
        shapes = [
            shape for size in sizes.split(",") for shape in _SHAPES.get(size) or [int(size) // 32]
        ]
        rank = NO_ORDER if order == "-" else int(order)
        for group in [[shape] for shape in shapes] if "{" in name else [shapes]:
            classes.append(RegisterClass(name.format(bits=32 * group[0]), rank, group, members))
    return classes


def ordered_classes() -> list[RegisterClass]:
    """The classes that state an order, lowest first."""
    classes = [each for each in register_classes() if each.order != NO_ORDER]
    return sorted(classes, key=lambda each: each.order)


def class_of_banks(banks: int, dwords: int, alignment: int) -> RegisterClass | None:
    """The class of an operand that takes these banks, or None if it takes no register."""
    key = (banks_with_width(banks, dwords), 32 * dwords, alignment)
    for each in register_classes():
        if each.banks and (each.banks, each.bits, each.alignment) == key:
            return each
    return None


@final
class BaseClasses:
    """The base class of every physical register, worked out once and then read by index."""

    def __init__(self) -> None:
        self._table: list[RegisterClass | None] = [None] * FIRST_VIRTUAL
        for each in reversed(ordered_classes()):
            for register in each.registers():
                self._table[register] = each

    def of(self, register: int) -> RegisterClass:
        if register >= FIRST_VIRTUAL:
            raise Error("a virtual register has no base class")
        found = self._table[register] if register >= 0 else None
        if found is None:
            raise Error(f"{register} is no register")
        return found

    def registers(self) -> list[int]:
        return [register for register, found in enumerate(self._table) if found is not None]


@cache
def base_classes() -> BaseClasses:
    return BaseClasses()
