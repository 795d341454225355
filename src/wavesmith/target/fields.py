"""Bit fields: where a value lies in an instruction's dwords, possibly in several pieces."""

from wavesmith.typed import Final, final


@final
class Piece:
    """`mask` selects bits of the value shifted down by `low`; they lie at `shift` in a dword."""

    def __init__(self, position: int, width: int, low: int) -> None:
        self.word = position >> 5
        self.shift = position & 31
        self.mask = (1 << width) - 1
        self.low = low


@final
class Field:
    """A value's place in an encoding. The value is XORed with `flip` on the way in and out."""

    def __init__(self, pieces: list[Piece], flip: int = 0) -> None:
        self.pieces = pieces
        self.flip = flip
        self.mask = 0  # the bits of the value that are stored
        for piece in pieces:
            self.mask |= piece.mask << piece.low

    def insert(self, words: list[int], value: int) -> None:
        value ^= self.flip
        for piece in self.pieces:
            kept = words[piece.word] & ~(piece.mask << piece.shift)
            words[piece.word] = kept | (value >> piece.low & piece.mask) << piece.shift

    def extract(self, words: list[int]) -> int:
        value = 0
        for piece in self.pieces:
            value |= (words[piece.word] >> piece.shift & piece.mask) << piece.low
        return value ^ self.flip

    def only(self, mask: int, others: int = 0) -> "Field":
        """The field that stores just the value's bits in `mask`, and reads the rest as `others`."""
        pieces = []
        for piece in self.pieces:
            for bit in range(piece.mask.bit_length()):
                if mask >> piece.low + bit & 1:
                    pieces.append(Piece(32 * piece.word + piece.shift + bit, 1, piece.low + bit))
        return Field(pieces, others)


NO_FIELD: Final = Field([])


def parse_field(text: str) -> Field:
    """Read `59-60,14`: bit ranges from the value's low end up. `_` skips a bit; `^N` flips."""
    ranges, _, flip = text.partition("^")
    pieces = []
    low = 0
    for part in ranges.split(","):
        if part.startswith("_"):
            low += len(part)
            continue
        first, _, last = part.partition("-")
        width = int(last or first) - int(first) + 1
        pieces.append(Piece(int(first), width, low))
        low += width
    return Field(pieces, int(flip or "0", 0))
