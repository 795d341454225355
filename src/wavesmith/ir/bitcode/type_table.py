"""A module's types. Typed pointers become opaque ones, and every struct gets a name."""

from wavesmith.ir.bitcode.stream import Record, characters, damaged, unknown
from wavesmith.ir.quoting import quoted_name
from wavesmith.ir.syntax.tokens import MAX_NESTING
from wavesmith.typed import Final, final

OTHER: Final = 0
INTEGER: Final = 7  # the kinds are the codes of their records
ARRAY: Final = 11
VECTOR: Final = 12
STRUCT: Final = 18
FUNCTION: Final = 21
POINTER: Final = 25
FLOATING: Final = 3

_COUNT: Final = 1
_OPAQUE: Final = 6
_TYPED_POINTER: Final = 8
_STRUCT_NAME: Final = 19
_NAMED_STRUCT: Final = 20
_FLOATS: Final = {
    3: ("float", 32), 4: ("double", 64), 10: ("half", 16), 13: ("x86_fp80", 80),
    14: ("fp128", 128), 15: ("ppc_fp128", 128), 23: ("bfloat", 16),
}  # fmt: skip
_WORDS: Final = {2: "void", 5: "label", 16: "metadata", 22: "token", 24: "x86_amx", 26: "target"}
_LONGEST_TEXT: Final = 1 << 16


@final
class Type:
    """`size` is the bits of a number, the length of a sequence or the space of a pointer.

    A function's members are its result and its parameters.
    """

    def __init__(
        self, kind: int, text: str, size: int = 0, members: list["Type"] | None = None
    ) -> None:
        if len(text) > _LONGEST_TEXT:
            raise unknown(f"a type of over {_LONGEST_TEXT} characters")
        self.kind = kind
        self.text = text
        self.size = size
        self.members = members or []
        self.is_variadic = False
        self.is_packed = False

    @property
    def scalar(self) -> "Type":
        return self.members[0] if self.kind == VECTOR else self

    def member(self, index: int) -> "Type":
        return self.members[index if self.kind == STRUCT else 0]

    def with_scalar(self, scalar: "Type") -> "Type":
        return vector(self.size, scalar) if self.kind == VECTOR else scalar


VOID: Final = Type(OTHER, "void")
I1: Final = Type(INTEGER, "i1", 1)
I32: Final = Type(INTEGER, "i32", 32)


def pointer(space: int) -> Type:
    return Type(POINTER, f"ptr addrspace({space})" if space else "ptr", space)


def vector(count: int, element: Type) -> Type:
    return Type(VECTOR, f"<{count} x {element.text}>", count, [element])


@final
class TypeTable:
    """A type is made when it is first used, so one that is not supported matters only then."""

    def __init__(self, records: list[Record]) -> None:
        self.records: list[Record] = []
        self.names: dict[int, bytes] = {}
        for record in records:
            if record.code == _STRUCT_NAME:
                self.names[len(self.records)] = characters(record.fields)
            elif record.code != _COUNT:
                self.records.append(record)
        self.made: list[Type | None] = [None] * len(self.records)
        self.definitions: list[str] = []  # of the structs so far
        self.depth = 0

    def at(self, index: int) -> Type:
        type = self.made[index]
        if type is None:
            self.depth += 1
            if self.depth > MAX_NESTING:
                raise unknown(f"types that nest over {MAX_NESTING} deep")
            type = self.made[index] = self._make(index, self.records[index])
            self.depth -= 1
        return type

    def function_at(self, index: int) -> Type:
        type = self.at(index)
        if type.kind != FUNCTION:
            raise damaged("a function has another kind of type")
        return type

    def _make(self, index: int, record: Record) -> Type:
        code, fields = record.code, record.fields
        if code in _FLOATS:
            return Type(FLOATING, _FLOATS[code][0], _FLOATS[code][1])
        if code in _WORDS:
            return VOID if _WORDS[code] == "void" else Type(OTHER, _WORDS[code])
        if code == INTEGER:
            return Type(INTEGER, f"i{fields[0]}", fields[0])
        if code == POINTER or code == _TYPED_POINTER:
            return pointer(fields[0] if code == POINTER else sum(fields[1:2]))
        if code == ARRAY:
            element = self.at(fields[1])
            return Type(ARRAY, f"[{fields[0]} x {element.text}]", fields[0], [element])
        if code == VECTOR:
            if any(fields[2:]):
                raise unknown("a scalable vector")
            return vector(fields[0], self.at(fields[1]))
        if code == FUNCTION:
            return self._function(fields)
        if code in (STRUCT, _NAMED_STRUCT, _OPAQUE):
            return self._struct(index, code, fields)
        raise unknown(f"the type with code {code}")

    def _function(self, fields: list[int]) -> Type:
        members = [self.at(each) for each in fields[1:]]
        parameters = [each.text for each in members[1:]] + ["..."] * bool(fields[0])
        type = Type(FUNCTION, f"{members[0].text} ({', '.join(parameters)})", 0, members)
        type.is_variadic = bool(fields[0])
        return type

    def _struct(self, index: int, code: int, fields: list[int]) -> Type:
        """The number keeps names apart, and a name keeps nested types from doubling the text."""
        name = quoted_name(self.names.get(index, b"struct")[:200] + b".%d" % index)
        type = Type(STRUCT, f"%{name}", 0, [self.at(each) for each in fields[1:]])
        type.is_packed = any(fields[:1])
        body = braced(type, ", ".join([member.text for member in type.members]))
        self.definitions.append(f"{type.text} = type {'opaque' if code == _OPAQUE else body}")
        return type


def braced(type: Type, members: str) -> str:
    """As the members of an aggregate are written."""
    if type.kind != STRUCT:
        return f"<{members}>" if type.kind == VECTOR else f"[{members}]"
    return f"<{{ {members} }}>" if type.is_packed else f"{{ {members} }}"
