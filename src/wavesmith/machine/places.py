"""Places are the numbers of physical registers. A set of them is an integer with a bit for each."""

from wavesmith.machine.code import ACCUMULATOR, SCALAR, UNASSIGNED, VECTOR, Operand
from wavesmith.target.registers import AGPR0, VGPR0


def bank_at(place: int) -> int:
    return ACCUMULATOR if place >= AGPR0 else VECTOR if place >= VGPR0 else SCALAR


def span(first: int, count: int) -> int:
    """The set of `count` places from `first` on."""
    return ((1 << count) - 1) << first if count > 0 else 0


def set_of(places: list[int]) -> int:
    """Those that are UNASSIGNED are left out."""
    return sum({1 << place for place in places if place != UNASSIGNED})


def register_set(operands: list[Operand]) -> int:
    """The places that these operands take."""
    found = 0
    for operand in operands:
        if operand.size:
            found |= (1 << operand.size) - 1 << operand.place
    return found


def places_in(places: int) -> list[int]:
    found = []
    while places:
        lowest = places & -places
        found.append(lowest.bit_length() - 1)
        places ^= lowest
    return found
