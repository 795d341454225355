"""Reading operands: local names, literals, aggregates and constant expressions.

A name that is used before its definition gets a stand-in, which the definition replaces. Literals
and the addresses of globals are made once for a module, and shared.
"""

from __future__ import annotations

import re
from typing import Final

from wavesmith.errors import Error
from wavesmith.ir import floats, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.syntax.type_reader import TypeReader, holds_data
from wavesmith.ir.type_rules import type_fault
from wavesmith.ir.types import Type
from wavesmith.ir.values import Value, constant

OPCODES: Final = {
    name: code
    for code, name in enumerate(op.NAMES)
    if not op.is_leaf(code) and not op.is_legal_only(code)
}
del OPCODES["asm"], OPCODES["condbr"]
OPCODES["ptrtoaddr"] = op.PTRTOINT

FLAGS: Final = {
    "nuw": op.NUW, "nsw": op.NSW, "nusw": op.NSW, "exact": op.EXACT, "disjoint": op.DISJOINT,
    "nneg": op.NNEG, "inbounds": op.INBOUNDS, "samesign": op.SAMESIGN, "nnan": op.NNAN,
    "ninf": op.NINF, "nsz": op.NSZ, "arcp": op.ARCP, "contract": op.CONTRACT, "afn": op.AFN,
    "reassoc": op.REASSOC, "fast": op.FAST,
}  # fmt: skip

_CLOSERS: Final = {"<": ">", "[": "]", "{": "}"}
_AGGREGATE_KINDS: Final = {"<": types.VECTOR, "[": types.ARRAY, "{": types.STRUCT}
_UNSUPPORTED: Final = frozenset(["blockaddress", "dso_local_equivalent", "no_cfi", "ptrauth"])
_EXACT_PREFIXES: Final = {"half": "0xH", "bfloat": "0xR"}
_DECIMAL: Final = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?|inf)")
_NANS: Final = frozenset([sign + word for sign in ("", "+", "-") for word in ("nan", "snan")])


class OperandReader(TypeReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.locals: dict[str, Value] = {}
        self.stand_ins: dict[str, Value] = {}  # imm: the index of the token of the first use
        self.used_stand_in = False
        self.literals: dict[Type, dict[str, Value]] = {}
        self.addresses: list[tuple[Value, int]] = []  # each with the index of its first token

    def read_flags(self) -> int:
        flags = 0
        while self.tokens[self.at] in FLAGS:
            flags |= FLAGS[self.tokens[self.at]]
            self.at += 1
        return flags

    def read_typed(self) -> Value:
        return self.read_operand(self.read_type())

    def read_operand(self, type: Type) -> Value:
        token = self.tokens[self.at]
        value = self.locals.get(token)
        if value is None:
            if not token.startswith("%"):
                return self.read_constant(type)
            value = self.stand_in(token, type, self.at)
        if value.type is not type:
            raise self.error(f"{self.shown(token)} has type {value.type.text}, not {type.text}")
        self.at += 1
        return value

    def stand_in(self, token: str, type: Type, at: int) -> Value:
        self.used_stand_in = True
        value = self.stand_ins.get(token)
        if value is None:
            value = self.stand_ins[token] = Value(op.UNDEF, type, [], at)
        return value

    def read_constant(self, type: Type) -> Value:
        known = self.literals.get(type)
        if known is None:
            known = self.literals[type] = {}
        start = self.at
        token = self.tokens[start]
        value = known.get(token)
        if value is not None:
            self.at += 1
            return value
        self.enter()
        value = self._read_new_constant(type, token)
        self.depth -= 1
        if value.type is not type:
            raise self.error(f"the constant has type {value.type.text}, not {type.text}", start)
        if self.at == start + 1:
            known[token] = value
        return value

    def _read_new_constant(self, type: Type, token: str) -> Value:
        if token in _CLOSERS:
            return self._read_aggregate(type)
        if token == "splat" and type.kind == types.VECTOR:
            self.at += 1
            self.expect("(")
            element = self._read_member(type.element)
            self.expect(")")
            return Value(op.AGGREGATE, type, [element] * type.count)
        if token in OPCODES:
            return self.read_expression()
        if token in _UNSUPPORTED:
            raise self.error(f"unsupported constant: {token}")
        if token == "c" and self.tokens[self.at + 1].startswith('"'):
            self.at += 1
        elif not token.startswith('c"'):
            return self._read_literal(type, token)
        data = self.string_bytes(self.take())
        return Value(op.BYTES, types.array(types.I8, len(data)), [], int.from_bytes(data, "little"))

    def _read_literal(self, type: Type, token: str) -> Value:
        value = Value(op.CONST, type, [])
        if token == "undef" or token == "poison" or (token == "none" and type is types.TOKEN):
            value.op = op.UNDEF
            value.flags = op.POISON if token == "poison" else 0
        elif token.startswith("@") and type.kind == types.POINTER:
            value.op = op.ADDRESS
            value.symbol = self.name(token)
            self.addresses.append((value, self.at))
        elif token == "zeroinitializer" and holds_data(type):
            pass
        elif type.kind == types.INTEGER:
            value = constant(type, self._integer_bits(type, token))
        elif type.kind == types.FLOATING:
            value.imm = self._float_bits(type, token)
        elif token != "null" or type.kind != types.POINTER:
            raise self._no_constant(type)
        self.at += 1
        return value

    def _no_constant(self, type: Type) -> Error:
        return self.expected(f"a value of type {type.text}")

    def _integer_bits(self, type: Type, token: str) -> int:
        if type is types.I1 and (token == "true" or token == "false"):
            return int(token == "true")
        try:
            return int(token[3:], 16) if token.startswith("u0x") else int(token)
        except ValueError:
            raise self._no_constant(type) from None

    def _hexadecimal(self, digits: str, type: Type, bits: int) -> int:
        if re.fullmatch("[0-9a-fA-F]+", digits) is None or int(digits, 16) >> bits:
            raise self._no_constant(type)
        return int(digits, 16)

    def _float_bits(self, type: Type, token: str) -> int:
        if _DECIMAL.fullmatch(token):
            return floats.from_number(type, float(token))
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
        self.at += 1
        self.expect("(")
        bits |= self._hexadecimal(self.peek().removeprefix("0x"), type, quiet_bit + 1)
        self.at += 1
        if self.peek() != ")":
            raise self.expected("')'")
        return bits if token.endswith("snan") else bits | 1 << quiet_bit

    def _read_member(self, type: Type) -> Value:
        start = self.at
        if self.read_type() is not type:
            raise self.error(f"expected a member of type {type.text}", start)
        return self.read_constant(type)

    def _read_aggregate(self, type: Type) -> Value:
        start = self.at
        packed = type.kind == types.STRUCT and type.text.startswith("<") and self.accept("<")
        opener = self.peek()
        if _AGGREGATE_KINDS.get(opener) != type.kind:
            raise self._no_constant(type)
        self.at += 1
        members: list[Value] = []
        closer = _CLOSERS[opener]
        while self.list_goes_on(closer, not members):
            if len(members) == type.count:
                raise self.error(f"too many members for {type.text}")
            members.append(self._read_member(type.member(len(members))))
        if len(members) < type.count:
            raise self.error(f"too few members for {type.text}", start)
        if packed:
            self.expect(">")
        return Value(op.AGGREGATE, type, members)

    def read_expression(self) -> Value:
        start = self.at
        value = Value(OPCODES[self.take()], types.VOID, [])
        value.flags = self.read_flags()
        if self.accept("inrange"):
            self.skip_group()
        self.expect("(")
        if value.op == op.GEP:
            value.aux = self.read_data_type()
            self.expect(",")
        value.args.append(self.read_constant(self.read_type()))
        while self.accept(","):
            value.args.append(self.read_constant(self.read_type()))
        if op.is_cast(value.op):
            self.expect("to")
            value.type = self.read_type()
        elif value.op == op.GEP:
            value.type = self.address_type(value.args)
        elif op.is_integer_binary(value.op):
            value.type = value.args[0].type
        else:
            raise self.error(f"unsupported constant expression: {self.tokens[start]}", start)
        self.expect(")")
        fault = type_fault(value)
        if fault:
            raise self.error(fault, start)
        return value

    def address_type(self, args: list[Value]) -> Type:
        """The type of a getelementptr, which is a vector if any of its operands is."""
        for arg in args:
            if arg.type.kind == types.VECTOR:
                return self.vector_type(args[0].type.scalar, arg.type.count)
        return args[0].type
