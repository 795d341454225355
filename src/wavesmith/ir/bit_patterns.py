"""Integers as bit patterns."""


def ones(bits: int) -> int:
    """A number whose low `bits` bits are set."""
    if bits == 32:
        return 0xFFFFFFFF
    return 0xFFFFFFFFFFFFFFFF if bits == 64 else (1 << bits) - 1


def signed(number: int, width: int) -> int:
    return number - (1 << width) if number >> (width - 1) else number


def trailing_zeros(number: int, width: int) -> int:
    return (number & -number).bit_length() - 1 if number else width
