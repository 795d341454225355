"""Damaging text and ELF files in ways that often get past the first check."""

import json
import re
import struct
from collections.abc import Sequence
from random import Random
from typing import Any

_PIECES = re.compile(r'"[^"\n]*"|[-\w.%@!#$]+|\s+|.', re.DOTALL)
_AWKWARD = (
    "0", "-1", "65536", "4294967296", "18446744073709551616", "9" * 5000, "0x7FF", "1.0e999", '"',
    '""', ";", "\0", "\u0663", "\u00b2", "\u2028", "\r", "%", "@", "!", "#", ":", "(", ")", "{",
    "}", "<", ">", "[", "]", ",", "=", "*", "\\", "(" * 300, "[" * 300,
)  # fmt: skip
_NUMBERS = (
    0,
    1,
    2,
    3,
    4,
    8,
    24,
    64,
    0x7F,
    0x80,
    0xFF,
    0xFF00,
    0xFFF1,
    0xFFFF,
    2**31,
    2**63,
    -1,
    -4,
)
# Where the header says a table is: the offsets of its place, and of its entries' size and count.
_TABLES = ((32, 54), (40, 58))
_HEADER_BYTES = 64


def mutate_text(text: str, random: Random, words: Sequence[str]) -> str:
    """Swaps or replaces whole tokens, mostly. `words` are awkward ones of this language."""
    pieces = _PIECES.findall(text)
    tokens = [position for position, piece in enumerate(pieces) if not piece.isspace()]
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        position, roll = random.choice(tokens), random.random()
        old = pieces[position]
        others = [pieces[at] for at in random.choices(tokens, k=20)]
        if roll < 0.45:
            new = next((other for other in others if other[:1] == old[:1] and other != old), "")
        elif roll < 0.8:
            awkward = random.choice(random.choice([_AWKWARD, words]))
            new = random.choice([awkward, awkward, others[0], f"{old} {others[0]}"])
        elif roll < 0.9:
            new = old[: random.randrange(len(old) + 1)] + chr(random.randrange(32, 127))
        else:
            return _mutate_lines("".join(pieces), random)
        pieces[position] = new
    return "".join(pieces)


def _mutate_lines(text: str, random: Random) -> str:
    if random.random() < 0.2:
        return text[: random.randrange(len(text) + 1)]
    lines = text.split("\n")
    line = lines.pop(random.randrange(len(lines)))
    for _ in range(random.randrange(3)):
        lines.insert(random.randrange(len(lines) + 1), line)
    return "\n".join(lines)


def _parts(elf: bytes) -> list[range]:
    """The header, its two tables, and what each section holds."""
    parts = [range(_HEADER_BYTES)]
    for place, shape in _TABLES:
        (start,) = struct.unpack_from("<Q", elf, place)
        size, count = struct.unpack_from("<HH", elf, shape)
        parts.append(range(start, start + size * count))
    sections = parts[-1]
    for entry in sections[::size]:
        start, length = struct.unpack_from("<QQ", elf, entry + 24)
        parts.append(range(start, min(start + length, len(elf))))
    return [part for part in [*parts, sections, sections] if part]


def mutate_elf(elf: bytes, random: Random) -> bytes:
    """Picks a part first, so that padding gets no more than its share."""
    data, parts = bytearray(elf), _parts(elf)
    for _ in range(random.choice([1, 1, 2, 4, 8])):
        part, width, roll = random.choice(parts), random.choice([1, 1, 2, 4, 8]), random.random()
        at, other = (random.choice(part) & -width for _ in range(2))
        old = int.from_bytes(data[at : at + width], "little")
        if roll < 0.35:
            new = random.choice([*_NUMBERS, len(elf)])
        elif roll < 0.6:
            new = old ^ 1 << random.randrange(8 * width)
        elif roll < 0.75:
            new = old + random.randint(-8, 8)
        elif roll < 0.85:
            new = int.from_bytes(data[other : other + width], "little")
        else:
            new = random.getrandbits(64)
        data[at : at + width] = (new % 256**width).to_bytes(width, "little")
    return bytes(data[: random.randrange(len(data))] if random.random() < 0.03 else data)


def mutate_bits(original: bytes, random: Random) -> bytes:
    """Mostly a few bits in one field, since a longer change soon loses the way in a bitstream."""
    number, size = int.from_bytes(original, "little"), len(original)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        at, width = random.randrange(8 * size - 64), random.choice([1, 1, 1, 2, 3, 5, 8, 32, 64])
        roll, field = random.random(), (1 << width) - 1
        if roll < 0.75:
            number ^= (random.getrandbits(width) or 1) << at
        elif roll < 0.95:
            number = number & ~(field << at) | (random.choice(_NUMBERS) & field) << at
        else:  # what follows moves up
            number = number >> at + width << at | number & (1 << at) - 1
    data = number.to_bytes(size, "little")
    return data[: random.randrange(size)] if random.random() < 0.02 else data


def mutate_json(text: str, random: Random, words: Sequence[str]) -> str:
    """Mostly replaces one value, which leaves the syntax whole."""
    if random.random() < 0.2:
        return mutate_text(text, random, words)
    document = json.loads(text)
    holder: Any = document
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not isinstance(holder[key], dict | list) or random.random() < 0.2:
            break
        holder = holder[key]
    holder[key] = random.choice([random.choice(_NUMBERS), json.loads(random.choice(words))])
    return json.dumps(document)
