"""Reading types. Typed pointers become opaque ones, and named structs become their layouts."""

from __future__ import annotations

from typing import Final

from wavesmith.ir import types
from wavesmith.ir.data_layout import DataLayout
from wavesmith.ir.syntax.tokens import MAX_NESTING, Tokens
from wavesmith.ir.types import Type

MAX_INTEGER_BITS: Final = 4096
MAX_VECTOR_LENGTH: Final = 4096
MAX_TYPE_BYTES: Final = 1 << 48
MAX_TYPE_TEXT: Final = 1 << 20  # named structs could otherwise double in size on every line

FUNCTION_TEXT: Final = "function"
_OPAQUE: Final = Type(types.OPAQUE, "opaque", 0, 1)
_SUFFIXES: Final = frozenset(["*", "addrspace", "("])
_UNSUPPORTED: Final = frozenset(["fp128", "x86_fp80", "ppc_fp128", "x86_amx", "target", "vscale"])
_WORDS: Final = (
    types.VOID, types.LABEL, types.METADATA, types.TOKEN, types.I1, types.I8, types.I16, types.I32,
    types.I64, types.HALF, types.BFLOAT, types.FLOAT, types.DOUBLE, types.pointer(types.FLAT),
)  # fmt: skip


def holds_data(type: Type) -> bool:
    return type.kind != types.VOID_KIND and type.kind != types.OPAQUE


def _nesting(type: Type) -> int:
    deepest = depth = 0
    for character in type.text:
        depth += (character in "[{") - (character in "]}")
        deepest = max(deepest, depth)
    return deepest


class TypeReader(Tokens):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.types = {type.text: type for type in _WORDS}  # by a token, or by a vector's parts
        self.pointers: dict[str, Type] = {}  # by the token of the address space
        self.type_definitions: dict[str, int] = {}  # where each named type's body starts
        self.layout: DataLayout | None = None

    def adopt_layout(self, layout: DataLayout) -> None:
        self.layout = layout
        for type in _WORDS:
            if holds_data(type):
                self._as_laid_out(type)

    def alignment(self, type: Type) -> int:
        """As the module's data layout has it."""
        return type.align if self.layout is None else self.layout.alignment(type)

    def _as_laid_out(self, type: Type) -> Type:
        fault = "" if self.layout is None else self.layout.fault(type)
        if fault:
            raise self.error(fault, self.at - 1)
        return type

    def struct_type(self, members: list[Type], packed: bool = False) -> Type:
        return types.struct(members, packed, [self.alignment(member) for member in members])

    def read_type(self) -> Type:
        found = self.types.get(self.tokens[self.at])
        if found is None:
            found = self._read_compound()
        else:
            self.at += 1
        while self.tokens[self.at] in _SUFFIXES:
            found = self._read_suffix(found)
        return found

    def read_plain_type(self) -> Type:
        """A type after which a bracket starts something else, and not a function type."""
        found = self._read_compound() if self.peek() not in self.types else self.types[self.take()]
        return self.read_address_space() if self.peek() == "addrspace" else found

    def read_data_type(self) -> Type:
        start = self.at
        found = self.read_type()
        if not holds_data(found):
            raise self.error(f"the type {found.text} has no size", start)
        return found

    def read_address_space(self) -> Type:
        """`addrspace(n)`, as the type of a pointer into that space."""
        at = self.at
        found = self.pointers.get(self.tokens[at + 2])
        if found is not None and self.tokens[at + 1] == "(" and self.tokens[at + 3] == ")":
            self.at += 4
            return found
        self.at += 1
        self.expect("(")
        found = types.pointer(self.read_bounded("an address space", 0, (1 << 24) - 1))
        self.expect(")")
        self.pointers[self.tokens[at + 2]] = self._as_laid_out(found)
        return found

    def vector_type(self, element: Type, count: int) -> Type:
        key = str(count) + " " + element.text
        found = self.types.get(key)
        if found is None:
            found = self.types[key] = self._as_laid_out(types.vector(element, count))
        return found

    def _read_suffix(self, base: Type) -> Type:
        token = self.tokens[self.at]
        if token == "addrspace":
            found = self.read_address_space()
            if not self.accept("*") and base.kind != types.POINTER:
                raise self.expected("'*'")
            return found
        if token == "*":
            self.at += 1
            return self.types["ptr"]
        # A call takes its parameter types from its arguments, so only the result is kept.
        self.skip_group()
        function = Type(types.OPAQUE, FUNCTION_TEXT, 0, 1)
        function.members = [base]
        return function

    def _read_compound(self) -> Type:
        start = self.at
        token = self.tokens[start]
        self.enter()
        if token == "<" and self.tokens[start + 1] != "{":
            found = self._read_vector()
        elif token == "[":
            found = self._check_size(self._read_array(), start)
        elif token == "{" or token == "<":
            found = self._check_size(self._read_struct(), start)
        elif token.startswith("%"):
            found = self._read_named()
        elif token.startswith("i") and token[1:].isdecimal():
            if len(token) > 6 or not 1 <= int(token[1:]) <= MAX_INTEGER_BITS:
                raise self.error(f"an integer type must have from 1 to {MAX_INTEGER_BITS} bits")
            found = self.types[self.take()] = types.integer(int(token[1:]))
            self._as_laid_out(found)
        elif token in _UNSUPPORTED:
            raise self.error(f"unsupported type: {token}")
        else:
            raise self.expected("a type")
        self.depth -= 1
        return found

    def _check_size(self, type: Type, start: int) -> Type:
        if type.size > MAX_TYPE_BYTES:
            raise self.error(f"the type is over the limit of {MAX_TYPE_BYTES} bytes", start)
        return type

    def _read_vector(self) -> Type:
        self.at += 1
        if self.peek() in _UNSUPPORTED:
            raise self.error("unsupported type: a scalable vector")
        count = self.read_bounded("a vector's length", 1, MAX_VECTOR_LENGTH)
        self.expect("x")
        start = self.at
        element = self.read_type()
        if not types.INTEGER <= element.kind <= types.POINTER:
            raise self.error(f"a vector cannot hold {element.text}", start)
        self.expect(">")
        return self.vector_type(element, count)

    def _read_array(self) -> Type:
        self.at += 1
        count = self.read_bounded("an array's length", 0, MAX_TYPE_BYTES)
        self.expect("x")
        element = self.read_data_type()
        self.expect("]")
        return types.array(element, count, self.alignment(element))

    def _read_struct(self) -> Type:
        packed = self.accept("<")
        self.expect("{")
        members: list[Type] = []
        length = 0
        while self.list_goes_on("}", not members):
            members.append(self.read_data_type())
            length += len(members[-1].text)
            if length > MAX_TYPE_TEXT:
                raise self.error(f"the type is over {MAX_TYPE_TEXT} characters when written out")
        if packed:
            self.expect(">")
        return self.struct_type(members, packed)

    def _read_named(self) -> Type:
        token = self.take()
        if self.peek() in _SUFFIXES and self.peek() != "(":
            return _OPAQUE  # only pointed to, perhaps from within its own definition
        if not self.type_definitions:
            for at in range(2, len(self.tokens)):
                if self.tokens[at] == "type" and self.tokens[at - 1] == "=":
                    self.type_definitions[self.tokens[at - 2]] = at + 1
        resume = self.at
        if token not in self.type_definitions:
            raise self.error(f"expected a type, found {self.shown(token)}", resume - 1)
        self.at = self.type_definitions[token]
        found = self.read_type_definition(token)
        self.at = resume
        return found

    def read_type_definition(self, name: str) -> Type:
        start = self.at
        found = _OPAQUE if self.accept("opaque") else self.read_type()
        if _nesting(found) > MAX_NESTING:
            raise self.error(f"types and constants may nest only {MAX_NESTING} deep", start)
        self.types[name] = found
        return found
