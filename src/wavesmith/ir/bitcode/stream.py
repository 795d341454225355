"""The bitstream container: blocks of records, each a code and a list of numbers.

A block states its length, so the blocks within it are only stepped over until they are asked for.
That is what makes it cheap to take a few functions from a library.
"""

import struct
from bisect import bisect_right

from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.typed import Final, final

# What an abbreviation's number means. 0 ends the block.
_ENTER: Final = 1
_DEFINE: Final = 2
_PLAIN: Final = 3
_FIRST_DEFINED: Final = 4
# How a field is encoded.
_LITERAL: Final = 0
_FIXED: Final = 1
_VBR: Final = 2
_ARRAY: Final = 3
_CHAR6: Final = 4
_BLOB: Final = 5

_BLOCK_INFO: Final = 0
_SET_SUBJECT: Final = 1
_CHARACTERS: Final = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
_LONGEST_ABBREVIATION: Final = 128  # literals take no bits, so this bounds the work for each bit

Abbreviation = list[tuple[int, int]]  # each field's encoding, and its width or its value


def damaged(problem: str) -> Error:
    return Error(f"the bitcode is damaged: {problem}")


def unknown(what: str) -> Error:
    return Error(f"unsupported in bitcode: {what}")


@final
class Record:
    def __init__(self, code: int, fields: list[int], blob: bytes = b"") -> None:
        self.code = code
        self.fields = fields
        self.blob = blob


@final
class Block:
    """Where one is. `Stream.read` fills in the rest."""

    def __init__(self, kind: int, start: int, width: int) -> None:
        self.kind = kind
        self.start = start  # in words
        self.width = width  # of an abbreviation's number
        self.records: list[Record] = []
        self.blocks: list[Block] = []


@final
class Stream:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.words: list[int] = list(struct.unpack_from(f"<{len(data) // 4}I", data))
        self.next = 0  # the first word that is not in `held`
        self.held = 0
        self.held_bits = 0
        # Each block of common abbreviations holds until the next. Its own are by the kind of block.
        self.common_starts = [0]
        self.common: list[dict[int, list[Abbreviation]]] = [{}]

    def fixed(self, width: int) -> int:
        if self.held_bits < width:
            self.held |= self.words[self.next] << self.held_bits
            self.next += 1
            self.held_bits += 32
        number = self.held & (1 << width) - 1
        self.held >>= width
        self.held_bits -= width
        return number

    def variable(self, width: int) -> int:
        """The top bit of each chunk says that another follows."""
        more = 1 << width - 1
        chunk = self.fixed(width)
        if chunk < more:
            return chunk
        number, shift = chunk - more, 0
        while chunk >= more:
            shift += width - 1
            if shift > 64:
                raise damaged("a number has over 64 bits")
            chunk = self.fixed(width)
            number |= (chunk & more - 1) << shift
        return number

    def _seek(self, word: int) -> None:
        if word > len(self.words):
            raise damaged("it ends too soon")
        self.next, self.held, self.held_bits = word, 0, 0

    def _count(self) -> int:
        count = self.variable(6)
        if count > 32 * (len(self.words) - self.next + 1):
            raise damaged("it ends too soon")
        return count

    def top_blocks(self) -> list[Block]:
        """After the magic number. Whatever follows the last of them is padding."""
        blocks: list[Block] = []
        self._seek(1)
        while self.next + 2 < len(self.words) and self.fixed(2) == _ENTER:
            blocks.append(self._step_over_block())
        if self.data.find(self.data[:4], 4 * self.next - 4) > 0:
            raise unknown("several modules in a file, as `ld -r` or `cat` makes")
        return blocks

    def _step_over_block(self) -> Block:
        kind, width = self.variable(8), self.variable(4)
        if not 2 <= width <= 32:
            raise damaged("a block's abbreviations have no valid width")
        start = self.next + 1
        self._seek(start + self.words[self.next])
        return Block(kind, start, width)

    def read(self, place: Block) -> Block:
        block = Block(place.kind, place.start, place.width)
        self._seek(place.start)
        common = self.common[bisect_right(self.common_starts, block.start) - 1]
        abbreviations = common.get(block.kind, []).copy()
        subject = -1  # the kind of block that common abbreviations are being defined for
        while True:
            poll()
            number = self.fixed(block.width)
            if number >= _FIRST_DEFINED:
                block.records.append(self._abbreviated(abbreviations[number - _FIRST_DEFINED]))
            elif number == _PLAIN:
                code = self.variable(6)
                block.records.append(Record(code, [self.variable(6) for _ in range(self._count())]))
                if block.kind == _BLOCK_INFO and code == _SET_SUBJECT:
                    subject = block.records[-1].fields[0]
            elif number == _DEFINE and block.kind == _BLOCK_INFO:
                common.setdefault(subject, []).append(self._abbreviation())
            elif number == _DEFINE:
                abbreviations.append(self._abbreviation())
            elif number == _ENTER:
                block.blocks.append(self._step_over_block())
            else:
                return block

    def read_common_abbreviations(self, owner: Block) -> None:
        for block in [each for each in owner.blocks if each.kind == _BLOCK_INFO]:
            self.common_starts.append(block.start)
            self.common.append({})
            self.read(block)

    def records(self, owner: Block, kind: int) -> list[Record]:
        """Those of all the blocks of one kind within a block that has been read."""
        blocks = [each for each in owner.blocks if each.kind == kind]
        return [record for block in blocks for record in self.read(block).records]

    def _abbreviation(self) -> Abbreviation:
        count = self.variable(5)
        if not 1 <= count <= _LONGEST_ABBREVIATION:
            raise damaged(f"an abbreviation has {count} fields")
        fields: Abbreviation = []
        for _ in range(count):
            if self.fixed(1):
                fields.append((_LITERAL, self.variable(8)))
                continue
            encoding = self.fixed(3)
            width = self.variable(5) if encoding in (_FIXED, _VBR) else 6
            if not _FIXED <= encoding <= _BLOB or width > 32 or (encoding, width) == (_VBR, 1):
                raise damaged("an abbreviation has no valid encoding")
            fields.append((encoding, width) if width else (_LITERAL, 0))
        return fields

    def _abbreviated(self, abbreviation: Abbreviation) -> Record:
        code = self._scalar(abbreviation[0][0], abbreviation[0][1])
        record = Record(code, [])
        for position in range(1, len(abbreviation)):
            encoding, width = abbreviation[position]
            if encoding == _ARRAY:
                encoding, width = abbreviation[position + 1]
                count = self._count()
                if encoding == _LITERAL and count > _LONGEST_ABBREVIATION:
                    raise damaged("an array takes no bits")
                record.fields += [self._scalar(encoding, width) for _ in range(count)]
                break
            if encoding == _BLOB:
                size = self.variable(6)
                start = self.next
                self._seek(start + (size + 3) // 4)
                record.blob = self.data[4 * start : 4 * start + size]
            else:
                record.fields.append(self._scalar(encoding, width))
        return record

    def _scalar(self, encoding: int, width: int) -> int:
        if encoding == _VBR:
            return self.variable(width)
        if encoding == _FIXED:
            return self.fixed(width)
        return _CHARACTERS[self.fixed(6)] if encoding == _CHAR6 else width


def characters(fields: list[int]) -> bytes:
    return bytes([field & 255 for field in fields])


def zigzag(field: int) -> int:
    """A signed number has its sign in the lowest bit. Minus zero stands for the least of all."""
    return field >> 1 if not field & 1 else -(field >> 1) if field != 1 else -1 << 63
