"""What the selector knows a value as: a list of dwords, each one integer.

A dword is a virtual register (0 and up), a constant, a physical register, or undefined.
"""

from wavesmith.typed import Final

_LAST_CONSTANT: Final = -(1 << 32)
ANYTHING: Final = _LAST_CONSTANT - 1  # an undefined dword
_PHYSICAL: Final = _LAST_CONSTANT - 2


def constant(bits: int, count: int = 1) -> list[int]:
    if count == 1:
        return [~(bits & 0xFFFFFFFF)]
    return [~(bits >> 32 * index & 0xFFFFFFFF) for index in range(count)]


def registers_at(place: int, count: int = 1) -> list[int]:
    return [_PHYSICAL - place - index for index in range(count)]


def is_constant(dword: int) -> bool:
    """An undefined dword counts as the constant 0."""
    return ANYTHING <= dword < 0


def is_physical(dword: int) -> bool:
    return dword <= _PHYSICAL


def place_of(dword: int) -> int:
    return _PHYSICAL - dword


def bits_of(dwords: list[int]) -> int:
    """The value of constant dwords, or -1 if some are registers."""
    bits = 0
    for index, dword in enumerate(dwords):
        if not is_constant(dword):
            return -1
        if dword != ANYTHING:
            bits |= ~dword << 32 * index
    return bits
