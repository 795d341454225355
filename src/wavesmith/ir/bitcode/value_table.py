"""The numbered values: globals, then constants, then the current function's own.

A constant is spelled when it is first used. So are the names of globals, and that is how a
library learns what the functions that are taken from it need.
"""

from wavesmith.ir.bitcode import type_table as types
from wavesmith.ir.bitcode import words
from wavesmith.ir.bitcode.attribute_table import after_range
from wavesmith.ir.bitcode.stream import Record, characters, damaged, unknown, zigzag
from wavesmith.ir.bitcode.type_table import Type, TypeTable, braced
from wavesmith.ir.quoting import quoted_bytes
from wavesmith.ir.syntax.tokens import MAX_NESTING
from wavesmith.typed import Final, final

_SET_TYPE: Final = 1
_NULL: Final = 2
_INTEGER: Final = 4
_WIDE_INTEGER: Final = 5
_FLOAT: Final = 6
_AGGREGATE: Final = 7
_STRING: Final = 8
_C_STRING: Final = 9
_BINARY: Final = 10
_CAST: Final = 11
_COMPARE: Final = 17
_DATA: Final = 22
_ASSEMBLY: Final = 30
# The forms of `getelementptr`.
_ADDRESS_PLAIN: Final = 12
_ADDRESS_IN_BOUNDS: Final = 20
_ADDRESS_WITH_INDEX: Final = 24
_ADDRESS_WITH_RANGE: Final = 31
_ADDRESS: Final = 32
_ADDRESSES: Final = (
    _ADDRESS_PLAIN, _ADDRESS_IN_BOUNDS, _ADDRESS_WITH_INDEX, _ADDRESS_WITH_RANGE, _ADDRESS,
)  # fmt: skip
# The reader names those that it refuses.
_WORDS: Final = {
    3: "undef", 21: "blockaddress", 26: "poison", 27: "dso_local_equivalent", 29: "no_cfi",
    33: "ptrauth", 34: "ptrauth",
}  # fmt: skip
# Other expressions of old releases: each one's opcode, and which fields are its operands.
_PLAIN: Final = {
    13: ("select", [0, 1, 2]), 14: ("extractelement", [1, 3]), 15: ("insertelement", [0, 1, 3]),
    16: ("shufflevector", [0, 1, 2]), 19: ("shufflevector", [1, 2, 3]), 25: ("fneg", [1]),
}  # fmt: skip
_ASSEMBLY_FLAGS: Final = words.Words("flag", "sideeffect alignstack inteldialect unwind")


@final
class Value:
    def __init__(self, type: int, record: Record | None, text: str = "") -> None:
        self.type_index = type
        self.type: Type | None = None
        self.record = record  # of a constant
        self.text = text


@final
class ValueTable:
    def __init__(self, type_table: TypeTable, room: int) -> None:
        self.types = type_table
        self.values: list[Value] = []
        self.global_names: list[str] = []
        self.reached: list[int] = []  # the globals that have been named, in that order
        self.room = room  # for text; constants that share their parts could fill any memory
        self.depth = 0

    def spend(self, characters: int) -> None:
        self.room -= characters
        if self.room < 0:
            raise unknown("a module whose text is so much larger than it")

    def add(self, type: Type, text: str) -> None:
        self.values.append(Value(-1, None, text))
        self.values[-1].type = type

    def add_constants(self, records: list[Record]) -> None:
        type = -1
        for record in records:
            if record.code == _SET_TYPE:
                type = record.fields[0]
            else:
                self.values.append(Value(type, record))

    def type(self, index: int) -> Type:
        value = self.values[index]
        if value.type is None:
            value.type = types.I32 if value.type_index < 0 else self.types.at(value.type_index)
        return value.type

    def text(self, index: int) -> str:
        value = self.values[index]
        if not value.text and value.record is None:
            value.text = self.global_names[index]
            self.reached.append(index)
        elif not value.text and value.record is not None:
            self.depth += 1
            if self.depth > MAX_NESTING:
                raise unknown(f"constants that nest over {MAX_NESTING} deep")
            value.text = self._constant(self.type(index), value.record.code, value.record.fields)
            self.depth -= 1
        self.spend(len(value.text))
        return value.text

    def typed(self, index: int) -> str:
        type = self.type(index).text
        self.spend(len(type))
        return f"{type} {self.text(index)}"

    def _list(self, indices: list[int]) -> str:
        return ", ".join([self.typed(index) for index in indices])

    def _constant(self, type: Type, code: int, fields: list[int]) -> str:
        if code == _INTEGER or code == _WIDE_INTEGER or code == _FLOAT:
            if len(fields) > 64:
                raise unknown("a number of over 4096 bits")
            bits = 0
            for field in reversed(fields):
                bits = bits << 64 | (field if code == _FLOAT else zigzag(field)) & (1 << 64) - 1
            text = _number(type.scalar, bits)
            return f"splat ({type.scalar.text} {text})" if type.kind == types.VECTOR else text
        if code == _NULL:
            if type.kind == types.INTEGER or type.kind == types.FLOATING:
                return _number(type, 0)
            is_pointer = type.kind == types.POINTER
            return "null" if is_pointer else "none" if type.text == "token" else "zeroinitializer"
        if code == _DATA:
            element = type.members[0]
            self.spend(len(fields) * len(element.text))
            return braced(
                type, ", ".join([f"{element.text} {_number(element, n)}" for n in fields])
            )
        if code == _AGGREGATE:
            return braced(type, self._list(fields))
        if code == _STRING or code == _C_STRING:
            data = characters(fields) + b"\0" * (code == _C_STRING)
            if type.kind == types.VECTOR:
                return self._constant(type, _DATA, list(data))
            return "c" + quoted_bytes(data)
        if code == _ASSEMBLY:
            end = 3 + fields[2]
            template, constraints = characters(fields[3:end]), characters(fields[end + 1 :])
            flags = _ASSEMBLY_FLAGS.flags(fields[1])
            return f"asm{flags} {quoted_bytes(template)}, {quoted_bytes(constraints)}"
        return _WORDS[code] if code in _WORDS else self._expression(type, code, fields)

    def _expression(self, type: Type, code: int, fields: list[int]) -> str:
        if code == _CAST:
            return f"{words.CASTS.at(fields[0])} ({self.typed(fields[2])} to {type.text})"
        if code == _BINARY:
            opcode = words.with_flags(binary_opcode(type, fields[0]), sum(fields[3:4]))
            return f"{opcode} ({self._list(fields[1:3])})"
        if code in _PLAIN:
            return f"{_PLAIN[code][0]} ({self._list([fields[n] for n in _PLAIN[code][1]])})"
        if code == _COMPARE:
            predicate = words.PREDICATES.at(fields[3])
            return f"{compare_opcode(fields[3])} {predicate} ({self._list(fields[1:3])})"
        if code not in _ADDRESSES:
            raise unknown(f"the constant with code {code}")
        if code == _ADDRESS_PLAIN or code == _ADDRESS_IN_BOUNDS:
            flags, start = int(code == _ADDRESS_IN_BOUNDS), 1
        else:
            flags = fields[1] & 1 if code == _ADDRESS_WITH_INDEX else fields[1]
            start = after_range(fields, 3, fields[2]) if code == _ADDRESS_WITH_RANGE else 2
        operands = self._list(fields[start + 1 :: 2])
        return f"{address_opcode(flags)} ({self.types.at(fields[0]).text}, {operands})"


def binary_opcode(type: Type, number: int) -> str:
    is_float = type.scalar.kind == types.FLOATING
    return (words.FLOAT_OPERATIONS if is_float else words.INTEGER_OPERATIONS).at(number)


def compare_opcode(predicate: int) -> str:
    return "fcmp" if predicate < words.FIRST_INTEGER_PREDICATE else "icmp"


def address_opcode(flags: int) -> str:
    """`inbounds` implies `nusw`, which is then not written."""
    return words.with_flags("getelementptr", flags & ~2 if flags & 1 else flags)


def _number(type: Type, bits: int) -> str:
    if type.kind == types.FLOATING:
        return f"f0x{bits:0{type.size // 4}X}"
    if type.kind != types.INTEGER or not type.size:
        raise damaged(f"a number has the type {type.text}")
    if type.size == 1:
        return "true" if bits & 1 else "false"
    width = min(type.size, 1 << 13)  # the reader refuses the type
    bits &= (1 << width) - 1
    return str(bits - (bits >> width - 1 << width))
