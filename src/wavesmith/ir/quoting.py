"""Names and strings in IR text: when they need quotes, and the escapes between those."""

from wavesmith.lazy import re
from wavesmith.typed import Final

DIGITS: Final = "0123456789"
VERBATIM: Final = "\x01"  # before a global's name: the rest is its symbol, whatever it looks like
_NAME_LETTERS: Final = "-$._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_ESCAPE: Final = rb"\\(\\|[0-9a-fA-F]{2})"


def is_plain_name(name: str) -> bool:
    """Whether the name needs no quotes."""
    return bool(name) and not name[0].isdigit() and not name.strip(_NAME_LETTERS)


def quoted_bytes(data: bytes) -> str:
    parts = [chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data]
    return '"' + "".join(parts) + '"'


def quoted_name(name: bytes) -> str:
    """With quotes only if it needs them."""
    text = name.decode("latin-1")
    return text if is_plain_name(text) else quoted_bytes(name)


def _unescape(match: "re.Match[bytes]") -> bytes:
    return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])


def unescaped(spelling: str) -> bytes:
    """The bytes that the text between a string's quotes stands for."""
    data = spelling.encode()
    return re.sub(_ESCAPE, _unescape, data) if b"\\" in data else data


def digits_end(text: str, at: int) -> int:
    while at < len(text) and ord("0") <= ord(text[at]) <= ord("9"):
        at += 1
    return at
