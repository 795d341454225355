"""Small pieces of English that the explanations share."""

from wavesmith.target.registers import BANK_OF, register_name


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short_place(file: str, line: int) -> str:
    return f"{file.rpartition('/')[2]}:{line}"


def first_run(registers: int) -> str:
    """The name of the lowest run of registers in a set of them."""
    first = (registers & -registers).bit_length() - 1
    count = 1
    while registers >> first + count & 1 and BANK_OF[first + count] == BANK_OF[first]:
        count += 1
    return register_name(first, count)
