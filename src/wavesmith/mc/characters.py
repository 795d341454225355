"""Where a run of characters of one kind ends. Compiled, this is far quicker than a pattern."""

from wavesmith.typed import Final

BLANK: Final = 1
DIGIT: Final = 2
HEX_DIGIT: Final = 4
LETTER: Final = 8  # with the underscore
DOT: Final = 16
DOLLAR: Final = 32
NAME_START: Final = LETTER | DOT | DOLLAR
NAME: Final = NAME_START | DIGIT

_MEMBERS: Final = {
    BLANK: " \t",
    DIGIT: "0123456789",
    HEX_DIGIT: "0123456789abcdefABCDEF",
    LETTER: "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    DOT: ".",
    DOLLAR: "$",
}
_KINDS: Final = bytes(
    [sum([kind for kind, each in _MEMBERS.items() if chr(code) in each]) for code in range(128)]
)


def code_at(text: str, at: int) -> int:
    """0 beyond the end."""
    return ord(text[at]) if at < len(text) else 0


def is_at(text: str, at: int, kinds: int) -> bool:
    code = code_at(text, at)
    return code < 128 and _KINDS[code] & kinds != 0


def end_of(text: str, at: int, kinds: int) -> int:
    table, length = _KINDS, len(text)
    while at < length and (code := ord(text[at])) < 128 and table[code] & kinds:
        at += 1
    return at


def string_end(text: str, quote: int) -> int:
    """After the quote that closes this one, or 0 if its line has none."""
    at = quote + 1
    while at < len(text) and ord(text[at]) != ord("\n"):
        if ord(text[at]) == ord('"'):
            return at + 1
        at += 2 if ord(text[at]) == ord("\\") and code_at(text, at + 1) != ord("\n") else 1
    return 0


def name_end(text: str, at: int) -> int:
    """Of a symbol's name, bare or in quotes; `at` if there is none."""
    if is_at(text, at, NAME_START):
        return end_of(text, at, NAME)
    return (string_end(text, at) or at) if code_at(text, at) == ord('"') else at


def number_in(text: str, start: int, end: int, base: int) -> int:
    """They must be digits of that base, which is at most 16."""
    number = 0
    for at in range(start, end):
        code = ord(text[at])
        number = number * base + (code & 15) + (9 if code > ord("9") else 0)
    return number


def usual_number_end(text: str, start: int) -> int:
    """Of a decimal or hexadecimal number that is far within 64 bits; `start` if there is none."""
    if code_at(text, start) != ord("0"):
        end = end_of(text, start, DIGIT)
        return end if end - start <= 18 else start
    end = end_of(text, start + 2, HEX_DIGIT) if code_at(text, start + 1) == ord("x") else 0
    return end if start + 2 < end <= start + 17 else start + 1


def usual_number(text: str, start: int, end: int) -> int:
    is_hexadecimal = end - start > 2 and ord(text[start + 1]) == ord("x")
    return (
        number_in(text, start + 2, end, 16) if is_hexadecimal else number_in(text, start, end, 10)
    )
