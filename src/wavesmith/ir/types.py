"""IR types and their layout in memory. Types are interned, so `is` compares them."""

from __future__ import annotations

from wavesmith.typed import Final, final

# Kinds of type. LABEL, METADATA and TOKEN hold no data.
VOID_KIND: Final = 0
INTEGER: Final = 1
FLOATING: Final = 2
POINTER: Final = 3
VECTOR: Final = 4
ARRAY: Final = 5
STRUCT: Final = 6
OPAQUE: Final = 7

# Address spaces.
FLAT: Final = 0
GLOBAL: Final = 1
REGION: Final = 2
LOCAL: Final = 3
CONSTANT: Final = 4
PRIVATE: Final = 5
CONSTANT_32: Final = 6
BUFFER_FAT: Final = 7
BUFFER_RESOURCE: Final = 8
BUFFER_STRIDED: Final = 9

_POINTER_BITS: Final = {
    REGION: 32,
    LOCAL: 32,
    PRIVATE: 32,
    CONSTANT_32: 32,
    BUFFER_FAT: 160,
    BUFFER_RESOURCE: 128,
    BUFFER_STRIDED: 192,
}


@final
class Type:
    """`members` holds a struct's fields, or the one element type of a vector or array."""

    def __init__(self, kind: int, text: str, bits: int, align: int) -> None:
        self.kind = kind
        self.text = text
        self.layout = ""  # tells it from the type of the same text under another data layout
        self.bits = bits
        self.align = align
        self.size = align_up((bits + 7) >> 3, align)  # the stride in an array, in bytes
        self.count = 1
        self.space = 0
        self.members: list[Type] = []
        self.offsets: list[int] = []

    @property
    def element(self) -> Type:
        return self.members[0]

    def member(self, index: int) -> Type:
        return self.members[index if self.kind == STRUCT else 0]

    def member_offset(self, index: int) -> int:
        """In bytes, for a struct or an array."""
        return self.offsets[index] if self.kind == STRUCT else index * self.members[0].size

    @property
    def scalar(self) -> Type:
        """A vector's element type; any other type itself."""
        return self.members[0] if self.kind == VECTOR else self

    @property
    def stored_bytes(self) -> int:
        return (self.bits + 7) >> 3

    @property
    def dwords(self) -> int:
        return (self.bits + 31) >> 5

    def __repr__(self) -> str:
        return self.text


_types: Final[dict[str, Type]] = {}
_integers: Final[dict[int, Type]] = {}


def align_up(number: int, alignment: int) -> int:
    return -(-number // alignment) * alignment


def align_at(align: int, offset: int) -> int:
    """The alignment of the byte at this offset from an aligned address."""
    return min(align, offset & -offset) if offset else align


def _natural_alignment(bits: int) -> int:
    return 1 << max((bits - 1).bit_length() - 3, 0)


def _intern(made: Type) -> Type:
    return _types.setdefault(made.text + made.layout, made)


def integer(bits: int) -> Type:
    found = _integers.get(bits)
    if found is None:
        made = Type(INTEGER, f"i{bits}", bits, min(_natural_alignment(bits), 8))
        found = _integers.setdefault(bits, made)
    return found


def pointer(space: int) -> Type:
    bits = _POINTER_BITS.get(space, 64)
    text = f"ptr addrspace({space})" if space else "ptr"
    made = Type(POINTER, text, bits, _natural_alignment(bits))
    made.space = space
    return _intern(made)


def vector(element: Type, count: int) -> Type:
    bits = element.bits * count
    made = Type(VECTOR, f"<{count} x {element.text}>", bits, _natural_alignment(bits))
    made.count = count
    made.members = [element]
    return _intern(made)


def array(element: Type, count: int, align: int = 0) -> Type:
    """`align` is the element's, if a data layout gives it another."""
    align = align or element.align
    made = Type(ARRAY, f"[{count} x {element.text}]", 8 * element.size * count, align)
    if element.layout or align != element.align:
        made.layout = f"({element.layout} {align})"
    made.count = count
    made.members = [element]
    return _intern(made)


def struct(members: list[Type], packed: bool = False, aligns: list[int] | None = None) -> Type:
    """Named structs are not kept apart from literal ones: only their layout matters here.

    `aligns` are the members', as a data layout gives them.
    """
    own = [member.align for member in members]
    aligns = aligns or own
    offsets: list[int] = []
    end = 0
    align = 1
    for index, member in enumerate(members):
        if not packed:
            end = align_up(end, aligns[index])
            align = max(align, aligns[index])
        offsets.append(end)
        end += member.size
    text = "{ " + ", ".join([member.text for member in members]) + " }" if members else "{}"
    made = Type(STRUCT, f"<{text}>" if packed else text, 8 * align_up(end, align), align)
    made.count = len(members)
    made.members = members
    made.offsets = offsets
    layouts = [member.layout for member in members]
    if aligns != own or any(layouts):
        made.layout = f"({','.join(layouts)} {aligns})"
    return _intern(made)


VOID: Final = Type(VOID_KIND, "void", 0, 1)
LABEL: Final = Type(OPAQUE, "label", 0, 1)
METADATA: Final = Type(OPAQUE, "metadata", 0, 1)
TOKEN: Final = Type(OPAQUE, "token", 0, 1)
I1: Final = integer(1)
I8: Final = integer(8)
I16: Final = integer(16)
I32: Final = integer(32)
I64: Final = integer(64)
HALF: Final = Type(FLOATING, "half", 16, 2)
BFLOAT: Final = Type(FLOATING, "bfloat", 16, 2)
FLOAT: Final = Type(FLOATING, "float", 32, 4)
DOUBLE: Final = Type(FLOATING, "double", 64, 8)
QUAD: Final = Type(FLOATING, "fp128", 128, 16)
HALF_PAIR: Final = vector(HALF, 2)
FLOAT_PAIR: Final = vector(FLOAT, 2)
