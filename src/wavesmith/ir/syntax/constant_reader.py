"""Reading constants: literals, addresses, aggregates and constant expressions.

Literals and the addresses of globals are made once for a module, and shared.
"""

from wavesmith.errors import Error
from wavesmith.ir import floats, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.quoting import DIGITS
from wavesmith.ir.syntax.keywords import OPCODES, read_flags, read_predicate
from wavesmith.ir.syntax.type_reader import TypeReader, holds_data
from wavesmith.ir.type_rules import type_fault
from wavesmith.ir.types import Type
from wavesmith.ir.values import Value, constant
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

_CLOSERS: Final = {"<": ">", "[": "]", "{": "}"}
_AGGREGATE_KINDS: Final = {"<": types.VECTOR, "[": types.ARRAY, "{": types.STRUCT}
_UNSUPPORTED: Final = frozenset(["blockaddress", "dso_local_equivalent", "no_cfi", "ptrauth"])
_EXACT_PREFIXES: Final = {"half": "0xH", "bfloat": "0xR"}
_TABLE: Final = 256  # elements, from which a variable's array is held as bytes
_NANS: Final = frozenset([sign + word for sign in ("", "+", "-") for word in ("nan", "snan")])


def _is_decimal(token: str) -> bool:
    """Whether it starts as a float in decimal, which has a point after its first digits."""
    number = token[1:] if token.startswith(("+", "-")) else token
    whole, point, rest = number.partition(".")
    is_started = bool(whole and point) and not whole.strip(DIGITS)
    return number == "inf" or (is_started and not rest.strip(DIGITS + "eE+-"))


@final
class ConstantReader:
    def __init__(self, type_reader: TypeReader) -> None:
        self.cursor = type_reader.cursor
        self.types = type_reader
        self.literals: dict[Type, dict[str, Value]] = {}
        self.addresses: list[tuple[Value, int]] = []  # each with the index of its first token
        self.makes_tables = False

    def read_typed_constant(self) -> Value:
        return self.read_constant(self.types.read_type())

    def read_constant(self, type: Type) -> Value:
        cursor = self.cursor
        known = self.literals.get(type)
        if known is None:
            known = self.literals[type] = {}
        start = cursor.at
        token = cursor.tokens[start]
        value = known.get(token)
        if value is not None:
            cursor.at += 1
            return value
        cursor.enter()
        value = self._read_new_constant(type, token)
        cursor.depth -= 1
        if value.type is not type:
            raise cursor.error(f"the constant has type {value.type.text}, not {type.text}", start)
        if cursor.at == start + 1:
            known[token] = value
        return value

    def _read_new_constant(self, type: Type, token: str) -> Value:
        cursor = self.cursor
        if token in _CLOSERS:
            return self._read_aggregate(type)
        if token == "splat" and type.kind == types.VECTOR:
            cursor.at += 1
            cursor.expect("(")
            element = self._read_member(type.element)
            cursor.expect(")")
            return Value(op.AGGREGATE, type, [element] * type.count)
        if token in OPCODES:
            return self.read_expression()
        if token in _UNSUPPORTED:
            raise cursor.error(f"unsupported constant: {token}")
        if token == "c" and cursor.tokens[cursor.at + 1].startswith('"'):
            cursor.at += 1
        elif not token.startswith('c"'):
            return self._read_literal(type, token)
        data = cursor.string_bytes(cursor.take())
        return Value(op.BYTES, types.array(types.I8, len(data)), [], int.from_bytes(data, "little"))

    def _read_literal(self, type: Type, token: str) -> Value:
        value = Value(op.CONST, type, [])
        if token == "undef" or token == "poison" or (token == "none" and type is types.TOKEN):
            value.op = op.UNDEF
            value.flags = op.POISON if token == "poison" else 0
        elif token.startswith("@") and type.kind == types.POINTER:
            value.op = op.ADDRESS
            value.symbol = self.cursor.name(token)
            self.addresses.append((value, self.cursor.at))
        elif token == "zeroinitializer" and holds_data(type):
            pass
        elif type.kind == types.INTEGER:
            value = constant(type, self._integer_bits(type, token))
        elif type.kind == types.FLOATING:
            value.imm = self._float_bits(type, token)
        elif token != "null" or type.kind != types.POINTER:
            raise self._no_constant(type)
        self.cursor.at += 1
        return value

    def _no_constant(self, type: Type) -> Error:
        return self.cursor.expected(f"a value of type {type.text}")

    def _integer_bits(self, type: Type, token: str) -> int:
        if type is types.I1 and (token == "true" or token == "false"):
            return int(token == "true")
        try:
            return int(token[3:], 16) if token.startswith("u0x") else int(token)
        except ValueError:
            raise self._no_constant(type) from None

    def _hexadecimal(self, digits: str, type: Type, bits: int) -> int:
        if not digits or digits.strip(DIGITS + "abcdefABCDEF") or int(digits, 16) >> bits:
            raise self._no_constant(type)
        return int(digits, 16)

    def _float_bits(self, type: Type, token: str) -> int:
        cursor = self.cursor
        if _is_decimal(token):
            try:
                return floats.from_decimal(type, token)
            except ValueError:
                raise self._no_constant(type) from None
        if token.startswith("0xL") and type is types.QUAD:  # the low half comes first
            low, high = (token[3:19], token[19:] or "0") if len(token) >= 19 else ("0", token[3:])
            return self._hexadecimal(high, type, 64) << 64 | self._hexadecimal(low, type, 64)
        if token[:3] in ("f0x", _EXACT_PREFIXES.get(type.text)):
            return self._hexadecimal(token[3:], type, type.bits)
        if token.startswith("0x"):
            return floats.from_double(type, self._hexadecimal(token[2:], type, 64))
        quiet_bit = floats.fraction_bits(type) - 1
        bits = floats.infinity(type) | token.startswith("-") << (type.bits - 1)
        if token.lstrip("+-") == "qnan":
            return bits | 1 << quiet_bit
        if token not in _NANS:
            raise self._no_constant(type)
        cursor.at += 1
        cursor.expect("(")
        bits |= self._hexadecimal(cursor.peek().removeprefix("0x"), type, quiet_bit + 1)
        cursor.at += 1
        if cursor.peek() != ")":
            raise cursor.expected("')'")
        return bits if token.endswith("snan") else bits | 1 << quiet_bit

    def _read_member(self, type: Type) -> Value:
        start = self.cursor.at
        if self.types.read_type() is not type:
            raise self.cursor.error(f"expected a member of type {type.text}", start)
        return self.read_constant(type)

    def _read_aggregate(self, type: Type) -> Value:
        cursor = self.cursor
        start = cursor.at
        packed = type.kind == types.STRUCT and type.text.startswith("<") and cursor.accept("<")
        opener = cursor.peek()
        if _AGGREGATE_KINDS.get(opener) != type.kind:
            raise self._no_constant(type)
        cursor.at += 1
        table = self._read_table(type) if self.makes_tables and type.count >= _TABLE else None
        if table is not None:
            return table
        members: list[Value] = []
        closer = _CLOSERS[opener]
        while cursor.list_goes_on(closer, not members):
            if len(members) == type.count:
                raise cursor.error(f"too many members for {type.text}")
            members.append(self._read_member(type.member(len(members))))
        if len(members) < type.count:
            raise cursor.error(f"too few members for {type.text}", start)
        if packed:
            cursor.expect(">")
        return Value(op.AGGREGATE, type, members)

    def _read_table(self, type: Type) -> Value | None:
        """A long array of plain numbers, as its bytes. If it is anything else, nothing is read."""
        cursor, element = self.cursor, type.member(0)
        is_number = element.kind == types.INTEGER or element.kind == types.FLOATING
        if type.kind != types.ARRAY or not is_number or element.bits != 8 * element.size:
            return None
        tokens, first, mask = cursor.tokens, cursor.at, (1 << element.bits) - 1
        end = first + 3 * type.count
        if end > len(tokens) or tokens[end - 1] != "]":
            return None
        data = bytearray()
        for at in range(first, end, 3):
            tick()
            token = tokens[at + 1]
            is_plain = token[0].isdigit() or (token[0] == "-" and token[1:2].isdigit())
            if tokens[at] != element.text or not is_plain or (at > first and tokens[at - 1] != ","):
                cursor.at = first
                return None
            cursor.at = at + 1
            if element.kind == types.INTEGER:
                bits = self._integer_bits(element, token) & mask
            else:
                bits = self._float_bits(element, token)
            data += bits.to_bytes(element.size, "little")
        cursor.at = end
        return Value(op.BYTES, type, [], int.from_bytes(data, "little"))

    def read_initialiser(self, type: Type) -> Value:
        self.makes_tables = True
        value = self.read_constant(type)
        self.makes_tables = False
        return value

    def read_expression(self) -> Value:
        cursor = self.cursor
        start = cursor.at
        value = Value(OPCODES[cursor.take()], types.VOID, [])
        value.flags = read_flags(cursor)
        if cursor.accept("inrange"):
            cursor.skip_group()
        if value.op == op.ICMP or value.op == op.FCMP:
            value.imm = read_predicate(cursor, value.op)
        cursor.expect("(")
        if value.op == op.GEP:
            value.aux = self.types.read_data_type()
            cursor.expect(",")
        while not value.args or cursor.accept(","):
            cursor.accept("inrange")  # before LLVM 19, it stood at an index
            value.args.append(self.read_typed_constant())
        first = value.args[0].type
        if op.is_cast(value.op):
            cursor.expect("to")
            value.type = self.types.read_type()
        elif value.op == op.GEP:
            value.type = self.types.address_type(value.args)
        elif op.is_binary(value.op) or value.op in (op.FNEG, op.INSERTELEMENT):
            value.type = first
        elif value.op == op.SELECT or value.op == op.EXTRACTELEMENT:
            value.type = value.args[-1].type if value.op == op.SELECT else first.scalar
        elif (
            value.op == op.SHUFFLEVECTOR and first.kind == value.args[-1].type.kind == types.VECTOR
        ):
            value.type = self.types.vector_type(first.scalar, value.args[-1].type.count)
        elif (value.op == op.ICMP or value.op == op.FCMP) and len(value.args) == 2:
            is_vector, value.aux = first.kind == types.VECTOR, first
            value.type = self.types.vector_type(types.I1, first.count) if is_vector else types.I1
        else:
            raise cursor.error(f"unsupported constant expression: {cursor.tokens[start]}", start)
        cursor.expect(")")
        fault = type_fault(value)
        if fault:
            raise cursor.error(fault, start)
        return value
