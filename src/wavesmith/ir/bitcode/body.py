"""A function's instructions, as lines of text.

An operand is a distance back from the next value's number. One that lies ahead is followed by its
type, unless another operand implies that.
"""

from wavesmith.interrupts import poll
from wavesmith.ir.bitcode import type_table as types
from wavesmith.ir.bitcode import words
from wavesmith.ir.bitcode.attribute_table import RESULT, AttributeTable
from wavesmith.ir.bitcode.metadata_table import MetadataTable
from wavesmith.ir.bitcode.stream import Record, characters, damaged, unknown, zigzag
from wavesmith.ir.bitcode.type_table import VOID, Type
from wavesmith.ir.bitcode.value_table import address_opcode, binary_opcode, compare_opcode
from wavesmith.ir.bitcode.words import with_flags
from wavesmith.ir.quoting import quoted_bytes, quoted_name
from wavesmith.typed import Final, final

_BINARY: Final = 2
_CAST: Final = 3
_EXTRACT_ELEMENT: Final = 6
_INSERT_ELEMENT: Final = 7
_SHUFFLE: Final = 8
_RETURN: Final = 10
_BRANCH: Final = 11
_SWITCH: Final = 12
_INVOKE: Final = 13
_UNREACHABLE: Final = 15
_PHI: Final = 16
_ALLOCA: Final = 19
_LOAD: Final = 20
_NEXT_ARGUMENT: Final = 23
_EXTRACT_VALUE: Final = 26
_INSERT_VALUE: Final = 27
_COMPARE: Final = 28
_SELECT: Final = 29
_SAME_LOCATION: Final = 33
_CALL: Final = 34
_LOCATION: Final = 35
_FENCE: Final = 36
_RESUME: Final = 39
_ATOMIC_LOAD: Final = 41
_ADDRESS: Final = 43
_STORE: Final = 44
_ATOMIC_STORE: Final = 45
_EXCHANGE: Final = 46
_LANDING_PAD: Final = 47
_BUNDLE: Final = 55
_UNARY: Final = 56
_FREEZE: Final = 58
_READ_MODIFY_WRITE: Final = 59
_TERMINATORS: Final = (_RETURN, _BRANCH, _SWITCH, _UNREACHABLE, _INVOKE, _RESUME)
_ACCESSES: Final = (_LOAD, _ATOMIC_LOAD, _STORE, _ATOMIC_STORE, _EXCHANGE, _READ_MODIFY_WRITE)
_UNREAD: Final = (1, 60, 61, 62, 63, 64, 65, 66)  # counts of blocks, and the places of variables
_REFUSED: Final = {
    31: "indirectbr", 48: "cleanupret", 49: "catchret", 50: "catchpad", 51: "cleanuppad",
    52: "catchswitch", 57: "callbr",
}  # fmt: skip
_VALUE_NAME: Final = 1
_TAILS: Final = ((14, "musttail "), (16, "notail "), (0, "tail "))  # by bit, the strongest first


@final
class Context:
    """What the bodies of one module share."""

    def __init__(self, attributes: AttributeTable, metadata: MetadataTable) -> None:
        self.attributes = attributes
        self.metadata = metadata
        self.bundles: list[bytes] = []
        self.scopes = [b"singlethread", b""]
        self.stack_space = 0


@final
class Body:
    def __init__(self, context: Context, names: list[Record]) -> None:
        self.context = context
        self.metadata = context.metadata
        self.values = context.metadata.values
        self.types = self.values.types
        self.first = len(self.values.values)
        self.value_names: dict[int, str] = {}
        self.block_names: dict[int, str] = {}
        for record in names:
            named = self.value_names if record.code == _VALUE_NAME else self.block_names
            named[record.fields[0]] = quoted_name(characters(record.fields[1:]))
        self.fields: list[int] = []
        self.at = 0
        self.result = VOID
        self.last = VOID  # the type of the operand that was read last
        self.bundles: list[str] = []

    def _name(self, index: int) -> str:
        return "%" + (self.value_names.get(index) or str(index - self.first))

    def define(self, type: Type) -> str:
        name = self._name(len(self.values.values))
        self.values.add(type, name)
        return name

    def _label(self, index: int) -> str:
        """Among named blocks it is a bare number, which no name can be."""
        return self.block_names.get(index, str(index)) if self.block_names else f"bb{index}"

    def lines(self, records: list[Record], attached: dict[int, list[int]]) -> list[str]:
        lines: list[str] = []
        count = blocks = 0
        is_open, location = False, ""
        for record in records:
            poll()
            code, self.fields, self.at = record.code, record.fields, 0
            if code == _LOCATION or code == _SAME_LOCATION:
                location = self.metadata.location(self.fields) if code == _LOCATION else location
                lines[-1] += f", !dbg {location}"
            elif code == _BUNDLE:
                self.bundles.append(f"{quoted_bytes(self.context.bundles[self._field()])}()")
            elif code not in _UNREAD:
                if not is_open:
                    lines.append(f"{self._label(blocks)}:")
                    blocks += 1
                is_open = code not in _TERMINATORS
                lines.append(self._line(code, attached.get(count)))
                count += 1
        return lines

    def _line(self, code: int, attached: list[int] | None) -> str:
        self.result = VOID
        text = self._instruction(code)
        if self.at < len(self.fields) and any(self.fields[self.at :]):
            raise unknown(f"a field that is new in `{text[:80]}`")
        if attached is not None:
            text = ", ".join([text, *self.metadata.attachments(attached)])
        self.values.spend(len(text))
        return f"  {text}" if self.result is VOID else f"  {self.define(self.result)} = {text}"

    def _field(self) -> int:
        self.at += 1
        return self.fields[self.at - 1]

    def _optional(self) -> int:
        return self._field() if self.at < len(self.fields) else 0

    def _type(self) -> Type:
        return self.types.at(self._field())

    def _index(self, distance: int) -> int:
        return len(self.values.values) - distance & 0xFFFFFFFF

    def _text(self, index: int) -> str:
        return self.values.text(index) if index < len(self.values.values) else self._name(index)

    def _operand(self) -> str:
        return self._text(self._index(self._field()))

    def _operand_and_type(self) -> str:
        """The type is left in `last`."""
        index = self._index(self._field())
        self.last = self.values.type(index) if index < len(self.values.values) else self._type()
        return self._text(index)

    def _typed(self) -> str:
        text = self._operand_and_type()
        self.values.spend(len(self.last.text))
        return f"{self.last.text} {text}"

    def _target(self) -> str:
        return f"label %{self._label(self._field())}"

    def _instruction(self, code: int) -> str:
        if code == _CALL:
            return self._call()
        if code in _ACCESSES:
            return self._access(code)
        if code in _TERMINATORS:
            return self._terminator(code)
        if code == _ADDRESS:
            return self._address()
        if code == _PHI:
            return self._phi()
        if code == _ALLOCA:
            return self._alloca()
        if code == _FENCE:
            return f"fence{self._ordering()}"
        if code == _NEXT_ARGUMENT:
            cursor = f"{self._type().text} {self._operand()}"
            self.result = self._type()
            return f"va_arg {cursor}, {self.result.text}"
        if code == _LANDING_PAD:
            self.result, self.at = self._type(), len(self.fields)  # no clause can ever match
            return f"landingpad {self.result.text} cleanup"
        if code in _REFUSED:
            raise unknown(f"the instruction {_REFUSED[code]}")
        return self._arithmetic(code)

    def _arithmetic(self, code: int) -> str:
        operands = self._typed()
        type = self.result = self.last
        if code == _BINARY:
            operands += f", {self._operand()}"
            opcode = binary_opcode(type, self._field())
        elif code == _CAST:
            self.result = self._type()
            opcode, operands = words.CASTS.at(self._field()), f"{operands} to {self.result.text}"
        elif code == _COMPARE:
            second, predicate = self._operand(), self._field()
            self.result, opcode = type.with_scalar(types.I1), compare_opcode(predicate)
            operands = f"{words.PREDICATES.at(predicate)} {operands}, {second}"
        elif code == _SELECT:
            second = self._operand()
            opcode, operands = "select", f"{self._typed()}, {operands}, {type.text} {second}"
        elif code == _UNARY or code == _FREEZE:
            opcode = "freeze" if code == _FREEZE else words.UNARY_OPERATIONS.at(self._field())
        else:
            return self._on_members(code, type, operands)
        return f"{with_flags(opcode, self._optional())} {operands}"

    def _on_members(self, code: int, type: Type, whole: str) -> str:
        if code == _EXTRACT_ELEMENT:
            self.result = type.scalar
            return f"extractelement {whole}, {self._typed()}"
        if code == _INSERT_ELEMENT:
            return f"insertelement {whole}, {type.scalar.text} {self._operand()}, {self._typed()}"
        if code == _SHUFFLE:
            text = f"shufflevector {whole}, {type.text} {self._operand()}, {self._typed()}"
            self.result = self.last.with_scalar(type.scalar)
            return text
        if code != _EXTRACT_VALUE and code != _INSERT_VALUE:
            raise unknown(f"the instruction with code {code}")
        is_insert = code == _INSERT_VALUE
        parts = [f"insertvalue {whole}", self._typed()] if is_insert else [f"extractvalue {whole}"]
        while self.at < len(self.fields):
            index = self._field()
            parts.append(str(index))
            self.result = self.result if is_insert else self.result.member(index)
        return ", ".join(parts)

    def _address(self) -> str:
        parts = [f"{address_opcode(self._field())} {self._type().text}", self._typed()]
        self.result = self.last
        while self.at < len(self.fields):
            parts.append(self._typed())
            if self.last.kind == types.VECTOR:
                self.result = self.last.with_scalar(self.result.scalar)
        return ", ".join(parts)

    def _phi(self) -> str:
        self.result = self._type()
        pairs: list[str] = []
        while self.at + 1 < len(self.fields):
            value = self._text(self._index(zigzag(self._field())))
            pairs.append(f"[ {value}, %{self._label(self._field())} ]")
        return f"{with_flags('phi', self._optional())} {self.result.text} {', '.join(pairs)}"

    def _alloca(self) -> str:
        type, _, count, bits = self._type(), self._field(), self._field(), self._field()
        space = self._field() if self.at < len(self.fields) else self.context.stack_space
        self.result = types.pointer(space)
        size = self.values.typed(count)
        words = " inalloca" * (bits >> 5 & 1) + " swifterror" * (bits >> 7 & 1)
        text = f"alloca{words} {type.text}" + f", {size}" * (size != "i32 1")
        return (
            text
            + alignment(bits & 31 | bits >> 8 << 5, ",")
            + f", addrspace({space})" * bool(space)
        )

    def _ordering(self) -> str:
        ordering, scope = words.ORDERINGS.at(self._field()), self.context.scopes[self._field()]
        return f" syncscope({quoted_bytes(scope)}) {ordering}" if scope else f" {ordering}"

    def _volatile(self) -> str:
        return " volatile" if self._field() else ""

    def _access(self, code: int) -> str:
        address = self._typed()
        if code == _EXCHANGE:
            operands = f"{address}, {self._typed()}, {self.last.text} {self._operand()}"
            members = [self.last, types.I1]
            self.result = Type(types.STRUCT, f"{{ {self.last.text}, i1 }}", 0, members)
            text = f"{self._volatile()} {operands}{self._ordering()}"
            text += f" {words.ORDERINGS.at(self._field())}"
            return f"cmpxchg{' weak' * bool(self._field())}{text}{alignment(self._optional(), ',')}"
        if code == _READ_MODIFY_WRITE:
            operands = f"{address}, {self._typed()}"
            self.result, operation = self.last, words.ATOMIC_OPERATIONS.at(self._field())
            text = f"atomicrmw{self._volatile()} {operation} {operands}{self._ordering()}"
            return text + alignment(self._optional(), ",")
        if code == _LOAD or code == _ATOMIC_LOAD:
            self.result = self._type()
            opcode, data = "load", self.result.text
        else:
            opcode, data = "store", self._typed()
        align, volatile = alignment(self._field(), ","), self._volatile()
        if code == _LOAD or code == _STORE:
            return f"{opcode}{volatile} {data}, {address}{align}"
        return f"{opcode} atomic{volatile} {data}, {address}{self._ordering()}{align}"

    def _terminator(self, code: int) -> str:
        if code == _RETURN:
            return f"ret {self._typed()}" if self.fields else "ret void"
        if code == _BRANCH:
            targets = self._target()
            if len(self.fields) == 1:
                return f"br {targets}"
            targets += f", {self._target()}"
            return f"br i1 {self._operand()}, {targets}"
        if code == _INVOKE:
            return self._invoke()
        if code == _RESUME:
            return f"resume {self._typed()}"
        if code == _UNREACHABLE:
            return "unreachable"
        parts = [f"switch {self._type().text} {self._operand()}, {self._target()} ["]
        while self.at < len(self.fields):
            parts.append(f"{self.values.typed(self._field())}, {self._target()}")
        return " ".join([*parts, "]"])

    def _call(self) -> str:
        attributes, bits = self._field(), self._field()
        opcode = with_flags("call", self._field() if bits >> 17 & 1 else 0)
        if not bits >> 15 & 1:
            raise damaged("a call does not state its type")
        tails = [word for bit, word in _TAILS if bits >> bit & 1]
        return "".join(tails[:1]) + opcode + self._called(attributes, bits >> 1 & 1023)

    def _invoke(self) -> str:
        attributes, bits = self._field(), self._field()
        targets = f" to {self._target()} unwind {self._target()}"
        if not bits >> 13 & 1:
            raise damaged("a call does not state its type")
        return "invoke" + self._called(attributes, bits & 1023) + targets

    def _called(self, attribute_list: int, convention_number: int) -> str:
        attributes = self.context.attributes.at(attribute_list)
        type = self.types.function_at(self._field())
        callee = self._operand_and_type()
        space = f" addrspace({self.last.size})" * bool(self.last.size)
        arguments: list[str] = []
        while len(arguments) + 1 < len(type.members) or self.at < len(self.fields):
            position = len(arguments) + 1
            if position >= len(type.members):
                text, parameter = self._operand_and_type(), self.last
            elif (parameter := type.members[position]).text != "metadata":
                text = self._operand()
            else:  # the intrinsics for debug information name values, which may lie ahead
                index = self._index(self._field())
                text = "!{}" if callee.startswith("@llvm.dbg.") else self.metadata.operand(index)
            self.values.spend(len(parameter.text) + len(attributes.of(position)))
            arguments.append(f"{parameter.text}{attributes.of(position)} {text}")
        self.result = type.members[0]
        convention = f" {words.convention(convention_number)}".rstrip()
        bundles = f" [ {', '.join(self.bundles)} ]" if self.bundles else ""
        self.bundles = []
        return (
            f"{convention}{attributes.of(RESULT)}{space} "
            f"{type.text if type.is_variadic else self.result.text} {callee}"
            f"({', '.join(arguments)}){attributes.function}{bundles}"
        )


def alignment(field: int, comma: str) -> str:
    """A field is 0, or one more than the exponent."""
    return f"{comma} align {1 << min(field, 64) - 1}" if field else ""
