"""Reading types. Typed pointers become opaque ones, and named structs become their layouts."""

from wavesmith.ir import types
from wavesmith.ir.data_layout import DataLayout
from wavesmith.ir.syntax.tokens import MAX_NESTING, Cursor
from wavesmith.ir.types import Type
from wavesmith.ir.values import Value
from wavesmith.typed import Final, final

MAX_INTEGER_BITS: Final = 4096
MAX_VECTOR_LENGTH: Final = 4096
MAX_TYPE_BYTES: Final = 1 << 48
MAX_TYPE_TEXT: Final = 1 << 20  # named structs could otherwise double in size on every line

FUNCTION_TEXT: Final = "function"
_OPAQUE: Final = Type(types.OPAQUE, "opaque", 0, 1)
_UNSUPPORTED: Final = frozenset(["x86_fp80", "ppc_fp128", "x86_amx", "target", "vscale"])
_WORDS: Final = (
    types.VOID, types.LABEL, types.METADATA, types.TOKEN, types.I1, types.I8, types.I16, types.I32,
    types.I64, types.HALF, types.BFLOAT, types.FLOAT, types.DOUBLE, types.QUAD,
    types.pointer(types.FLAT),
)  # fmt: skip


def holds_data(type: Type) -> bool:
    return type.kind != types.VOID_KIND and type.kind != types.OPAQUE


def _nesting(type: Type) -> int:
    deepest = depth = 0
    for character in type.text:
        depth += (character in "[{") - (character in "]}")
        deepest = max(deepest, depth)
    return deepest


@final
class TypeReader:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.known = {type.text: type for type in _WORDS}  # by a token, or by a vector's parts
        self.vectors: dict[str, dict[str, Type]] = {}  # by the tokens of length and element
        self.pointers: dict[str, Type] = {}  # by the token of the address space
        self.type_definitions: dict[str, int] = {}  # where each named type's body starts
        self.layout: DataLayout | None = None

    def adopt_layout(self, layout: DataLayout) -> None:
        self.layout = layout
        self.vectors = {}
        for type in _WORDS:
            if holds_data(type):
                self._as_laid_out(type)

    def alignment(self, type: Type) -> int:
        """As the module's data layout has it."""
        return type.align if self.layout is None else self.layout.alignment(type)

    def _as_laid_out(self, type: Type) -> Type:
        fault = "" if self.layout is None else self.layout.fault(type)
        if fault:
            raise self.cursor.error(fault, self.cursor.at - 1)
        return type

    def struct_type(self, members: list[Type], packed: bool = False) -> Type:
        return types.struct(members, packed, [self.alignment(member) for member in members])

    def vector_type(self, element: Type, count: int) -> Type:
        key = f"{count} {element.text}"
        found = self.known.get(key)
        if found is None:
            found = self.known[key] = self._as_laid_out(types.vector(element, count))
        return found

    def address_type(self, args: list[Value]) -> Type:
        """The type of a getelementptr, which is a vector if any of its operands is."""
        for arg in args:
            if arg.type.kind == types.VECTOR:
                return self.vector_type(args[0].type.scalar, arg.type.count)
        return args[0].type

    def read_type(self) -> Type:
        cursor = self.cursor
        found = self.known.get(cursor.tokens[cursor.at])
        if found is None:
            found = self._read_compound()
        else:
            cursor.at += 1
        while cursor.tokens[cursor.at] in ("*", "addrspace", "("):
            found = self._read_suffix(found)
        return found

    def read_plain_type(self) -> Type:
        """A type after which a bracket starts something else, and not a function type."""
        is_known = self.cursor.peek() in self.known
        found = self.known[self.cursor.take()] if is_known else self._read_compound()
        return self.read_address_space() if self.cursor.peek() == "addrspace" else found

    def read_data_type(self) -> Type:
        start = self.cursor.at
        found = self.read_type()
        if not holds_data(found):
            raise self.cursor.error(f"the type {found.text} has no size", start)
        return found

    def read_address_space(self) -> Type:
        """`addrspace(n)`, as the type of a pointer into that space."""
        cursor = self.cursor
        at = cursor.at
        found = self.pointers.get(cursor.tokens[at + 2])
        if found is not None and cursor.tokens[at + 1] == "(" and cursor.tokens[at + 3] == ")":
            cursor.at += 4
            return found
        cursor.at += 1
        cursor.expect("(")
        found = types.pointer(cursor.read_bounded("an address space", 0, (1 << 24) - 1))
        cursor.expect(")")
        self.pointers[cursor.tokens[at + 2]] = self._as_laid_out(found)
        return found

    def read_optional_space(self) -> int:
        return self.read_address_space().space if self.cursor.peek() == "addrspace" else types.FLAT

    def _read_suffix(self, base: Type) -> Type:
        token = self.cursor.peek()
        if token == "addrspace":
            found = self.read_address_space()
            if not self.cursor.accept("*") and base.kind != types.POINTER:
                raise self.cursor.expected("'*'")
            return found
        if token == "*":
            self.cursor.at += 1
            return self.known["ptr"]
        # A call takes its parameter types from its arguments, so only the result is kept.
        self.cursor.skip_group()
        function = Type(types.OPAQUE, FUNCTION_TEXT, 0, 1)
        function.members = [base]
        return function

    def _read_compound(self) -> Type:
        cursor = self.cursor
        start = cursor.at
        token = cursor.tokens[start]
        cursor.enter()
        if token == "<" and cursor.tokens[start + 1] != "{":
            found = self._read_vector()
        elif token == "[":
            found = self._read_array()
        elif token == "{" or token == "<":
            found = self._read_struct()
        elif token.startswith("%"):
            found = self._read_named()
        elif token.startswith("i") and token[1:].isdecimal():
            if len(token) > 6 or not 1 <= int(token[1:]) <= MAX_INTEGER_BITS:
                raise cursor.error(f"an integer type must have from 1 to {MAX_INTEGER_BITS} bits")
            found = self.known[cursor.take()] = types.integer(int(token[1:]))
            self._as_laid_out(found)
        elif token in _UNSUPPORTED:
            raise cursor.error(f"unsupported type: {token}")
        else:
            raise cursor.expected("a type")
        if found.size > MAX_TYPE_BYTES:
            raise cursor.error(f"the type is over the limit of {MAX_TYPE_BYTES} bytes", start)
        cursor.depth -= 1
        return found

    def _read_vector(self) -> Type:
        cursor = self.cursor
        tokens, at = cursor.tokens, cursor.at
        if at + 4 >= len(tokens) or tokens[at + 2] != "x" or tokens[at + 4] != ">":
            return self._read_new_vector()
        alike = self.vectors.get(tokens[at + 1])
        found = None if alike is None else alike.get(tokens[at + 3])
        if found is None:
            found = self._read_new_vector()
            self.vectors.setdefault(tokens[at + 1], {})[tokens[at + 3]] = found
        cursor.at = at + 5
        return found

    def _read_new_vector(self) -> Type:
        cursor = self.cursor
        cursor.at += 1
        if cursor.peek() in _UNSUPPORTED:
            raise cursor.error("unsupported type: a scalable vector")
        count = cursor.read_bounded("a vector's length", 1, MAX_VECTOR_LENGTH)
        cursor.expect("x")
        start = cursor.at
        element = self.read_type()
        if not types.INTEGER <= element.kind <= types.POINTER:
            raise cursor.error(f"a vector cannot hold {element.text}", start)
        cursor.expect(">")
        return self.vector_type(element, count)

    def _read_array(self) -> Type:
        self.cursor.at += 1
        count = self.cursor.read_bounded("an array's length", 0, MAX_TYPE_BYTES)
        self.cursor.expect("x")
        element = self.read_data_type()
        self.cursor.expect("]")
        return types.array(element, count, self.alignment(element))

    def _read_struct(self) -> Type:
        packed = self.cursor.accept("<")
        self.cursor.expect("{")
        members: list[Type] = []
        length = 0
        while self.cursor.list_goes_on("}", not members):
            members.append(self.read_data_type())
            length += len(members[-1].text)
            if length > MAX_TYPE_TEXT:
                raise self.cursor.error(
                    f"the type is over {MAX_TYPE_TEXT} characters when written out"
                )
        if packed:
            self.cursor.expect(">")
        return self.struct_type(members, packed)

    def _read_named(self) -> Type:
        cursor = self.cursor
        token = cursor.take()
        if cursor.peek() in ("*", "addrspace"):
            return _OPAQUE  # only pointed to, perhaps from within its own definition
        if not self.type_definitions:
            for at in range(2, len(cursor.tokens)):
                if cursor.tokens[at] == "type" and cursor.tokens[at - 1] == "=":
                    self.type_definitions[cursor.tokens[at - 2]] = at + 1
        resume = cursor.at
        if token not in self.type_definitions:
            raise cursor.error(f"expected a type, found {cursor.shown(token)}", resume - 1)
        cursor.at = self.type_definitions[token]
        found = self.read_type_definition(token)
        cursor.at = resume
        return found

    def read_type_definition(self, name: str) -> Type:
        start = self.cursor.at
        found = _OPAQUE if self.cursor.accept("opaque") else self.read_type()
        if _nesting(found) > MAX_NESTING:
            raise self.cursor.error(f"types and constants may nest only {MAX_NESTING} deep", start)
        self.known[name] = found
        return found
