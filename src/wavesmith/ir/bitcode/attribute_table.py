"""A module's attributes. A group is for one function, result or parameter; a list joins groups."""

from wavesmith.ir.bitcode.stream import Record, characters, unknown
from wavesmith.ir.bitcode.type_table import TypeTable
from wavesmith.ir.bitcode.words import ATTRIBUTES
from wavesmith.ir.quoting import quoted_bytes
from wavesmith.typed import Final, final

RESULT: Final = 0  # parameters follow it
_FUNCTION: Final = 0xFFFFFFFF
# What an attribute carries.
_NOTHING: Final = 0
_NUMBER: Final = 1
_KEY: Final = 3
_KEY_AND_VALUE: Final = 4
_TYPE: Final = 6
_RANGE: Final = 7
_RANGES: Final = 8

_EFFECTS: Final = ("none", "read", "write", "readwrite")
_DENORMALS: Final = ("ieee", "preservesign", "positivezero", "dynamic")
_IN_BYTES: Final = ("alignstack", "dereferenceable", "dereferenceable_or_null")


@final
class AttributeList:
    """Each text is empty or starts with a blank."""

    def __init__(self) -> None:
        self.function = ""
        self.others: dict[int, str] = {}

    def of(self, position: int) -> str:
        return self.others.get(position, "")


@final
class AttributeTable:
    def __init__(self, groups: list[Record], lists: list[Record], types: TypeTable) -> None:
        self.types = types
        self.groups = {record.fields[0]: record.fields for record in groups}
        self.lists = lists
        self.made = {0: AttributeList()}
        self.texts: dict[int, str] = {}  # by group
        self.definitions: list[str] = []  # of the functions' groups so far

    def at(self, number: int) -> AttributeList:
        if number not in self.made:
            made = self.made[number] = AttributeList()
            for group in self.lists[number - 1].fields:
                if self.groups[group][1] == _FUNCTION:
                    made.function += self._text(group)
                else:
                    made.others[self.groups[group][1]] = self._text(group)
        return self.made[number]

    def _text(self, group: int) -> str:
        if group not in self.texts:
            fields, at, text = self.groups[group], 2, ""
            while at < len(fields):
                word, at = self._attribute(fields, at)
                text += f" {word}" if word else ""
            if fields[1] == _FUNCTION:
                self.definitions.append(f"attributes #{group} = {{{text} }}")
                text = f" #{group}"
            self.texts[group] = text
        return self.texts[group]

    def _attribute(self, fields: list[int], at: int) -> tuple[str, int]:
        """Its text, and where the next starts. Promises about ranges are left out."""
        form = fields[at]
        if form == _KEY or form == _KEY_AND_VALUE:
            key, at = _string(fields, at + 1)
            value, at = _string(fields, at) if form == _KEY_AND_VALUE else ("", at)
            return f"{key}={value}" if value else key, at
        word = ATTRIBUTES.at(fields[at + 1])
        at += 2
        if form == _NOTHING:
            return word, at
        if form == _NUMBER:
            return _with_number(word, fields[at]), at + 1
        if form == _TYPE:
            return f"{word}({self.types.at(fields[at]).text})", at + 1
        if form == _RANGE:
            return "", after_range(fields, at + 1, fields[at])
        if form != _RANGES:
            raise unknown(f"the attribute {word} in form {form}")
        count, bits, at = fields[at], fields[at + 1], at + 2
        for _ in range(min(count, len(fields))):
            at = after_range(fields, at, bits)
        return "", at


def after_range(fields: list[int], at: int, bits: int) -> int:
    """Wide bounds come after a field with the number of words in each."""
    return at + 2 if bits <= 64 else at + 1 + (fields[at] & 0xFFFFFFFF) + (fields[at] >> 32)


def _string(fields: list[int], start: int) -> tuple[str, int]:
    end = start
    while fields[end]:
        end += 1
    return quoted_bytes(characters(fields[start:end])), end + 1


def _with_number(word: str, number: int) -> str:
    """The other attributes that have one are promises, and are left out."""
    if word == "memory":  # two bits for each kind of memory, below a byte for the version
        effects = 0
        for shift in range(0, 56, 2):
            effects |= number >> shift & 3
        return f"memory({_EFFECTS[effects]})"
    if word == "denormal_fpenv":
        modes = [_DENORMALS[number >> shift & 3] for shift in range(0, 8, 2)]
        single = "" if modes[:2] == modes[2:] else f", float: {modes[2]}|{modes[3]}"
        return f"{word}({modes[0]}|{modes[1]}{single})"
    return f"align {number}" if word == "align" else f"{word}({number})" * (word in _IN_BYTES)
