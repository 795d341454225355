"""Reading LLVM IR text into a module.

The text is read once, from top to bottom, by the parts in `syntax/`. Whatever may be defined
after its use (globals, attribute groups, metadata) is settled at the end. Then each function is
verified, so later passes can rely on types, phis and dominance whatever the input was.

Constants, addresses and empty attributes are shared between their uses, and must not be changed.
"""

from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.annotations import HINT, PROPERTY, REFUSED, names_in
from wavesmith.ir.data_layout import DataLayout
from wavesmith.ir.excerpts import quote_line
from wavesmith.ir.intrinsics import NO_INTRINSICS
from wavesmith.ir.quoting import VERBATIM
from wavesmith.ir.syntax.aliases import AliasResolver
from wavesmith.ir.syntax.attribute_reader import AttributeReader
from wavesmith.ir.syntax.body_reader import read_body
from wavesmith.ir.syntax.call_reader import CallReader, settle_call
from wavesmith.ir.syntax.constant_reader import ConstantReader
from wavesmith.ir.syntax.instruction_reader import InstructionReader
from wavesmith.ir.syntax.keywords import OPCODES
from wavesmith.ir.syntax.legal_reader import LegalReader, read_known_bits
from wavesmith.ir.syntax.metadata_reader import MetadataReader
from wavesmith.ir.syntax.operand_reader import OperandReader
from wavesmith.ir.syntax.tokens import END, Cursor
from wavesmith.ir.syntax.type_reader import TypeReader, holds_data
from wavesmith.ir.syntax.upgrades import upgrade_unsafe_atomics, upgrade_version_flag
from wavesmith.ir.type_rules import value_type_fault
from wavesmith.ir.values import Alias, Attributes, Function, Global, Module, Value
from wavesmith.ir.verifier import verify_function
from wavesmith.typed import Final, final

_LINKAGES: Final = frozenset([
    "private", "internal", "available_externally", "linkonce", "weak", "common", "appending",
    "extern_weak", "linkonce_odr", "weak_odr", "external",
])  # fmt: skip
_VISIBILITIES: Final = frozenset(["default", "hidden", "protected"])
_IGNORED: Final = names_in(PROPERTY, HINT) - {"comdat", "personality"}  # those two say more
_UNSUPPORTED: Final = names_in(PROPERTY, REFUSED)


def read_module(text: str, file: str = "") -> Module:
    """Every function of the result is verified, swept, and analysed by `cfg.analyse`."""
    try:
        return _ModuleReader(Cursor(text, file)).read()
    except Error as error:
        quote_line(error, text.split("\n")[: error.line])
        raise


@final
class _ModuleReader:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.module = Module(cursor.file, cursor.text)
        self.types = TypeReader(cursor)
        self.constants = ConstantReader(self.types)
        self.attributes = AttributeReader(self.types)
        self.metadata = MetadataReader(self.constants)
        self.calls = CallReader(self.attributes, self.metadata)
        self.resolver = AliasResolver(cursor, self.module)
        self.has_types = False  # whether one has been read, and so laid out

    def read(self) -> Module:
        if self.cursor.text.startswith("BC"):
            raise Error("this is bitcode, which must be given as bytes", self.cursor.file)
        while self.cursor.peek() != END:
            poll()
            self._read_entity()
        self.attributes.settle()
        self.metadata.settle(self.module)
        self.resolver.settle(self.constants.addresses)
        for call in self.calls.unsettled:
            settle_call(call, self.module.functions)
        self.module.has_varargs = self.calls.has_varargs
        for function in self.module.functions.values():
            if function.blocks:
                self._verify(function)
            if function.attributes.words.get("amdgpu-unsafe-fp-atomics") == "true":
                upgrade_unsafe_atomics(function)
        upgrade_version_flag(self.module)
        return self.module

    def _verify(self, function: Function) -> None:
        try:
            verify_function(function)
        except Error as error:
            at = self.cursor.line_starts[error.line - 1]
            raise self.cursor.error(error.message, at) from None
        function.sweep()

    def _read_entity(self) -> None:
        cursor = self.cursor
        start = cursor.at
        self._refuse_unsupported()
        token = cursor.take()
        self.has_types = self.has_types or token[0] in "d@%"
        if token == "define" or token == "declare":
            self._read_function(token == "define")
        elif token == "module":
            cursor.expect("asm")
            self.module.assembly.append((cursor.line_of(start), cursor.read_string()))
        elif token == "attributes":
            self.attributes.read_attribute_group()
        elif token == "source_filename" or token == "target":
            key = cursor.take() if token == "target" else token
            cursor.expect("=")
            text = cursor.read_string()
            if key == "triple":
                self.module.triple = text
                self.module.lines[key] = cursor.line_of(start)
            elif key == "datalayout":
                self._read_layout(text)
            elif token == "target":
                raise cursor.error("expected 'triple' or 'datalayout'", start + 1)
        elif token[0] in "!@%$" and cursor.accept("="):
            self._read_definition(token, start)
        else:
            cursor.at = start
            raise cursor.expected("a definition or a declaration")

    def _read_layout(self, text: str) -> None:
        at = self.cursor.at - 1
        try:
            layout = DataLayout(text)
        except Error as error:
            raise self.cursor.error(error.message, at) from None
        if self.has_types and layout.moves_fields():
            raise self.cursor.error("the data layout must come before the types", at)
        self.types.adopt_layout(layout)
        self.module.data_layout = text

    def _read_definition(self, token: str, start: int) -> None:
        if token.startswith("!"):
            self.metadata.read_definition(token)
        elif token.startswith("@"):
            self._read_global(self._new_name(start, True))
        elif token.startswith("%"):
            self.cursor.expect("type")
            self.types.read_type_definition(token)
        else:
            self.cursor.expect("comdat")
            self.cursor.take()

    def _refuse_unsupported(self) -> None:
        cursor = self.cursor
        if cursor.peek() in _UNSUPPORTED:
            cursor.allow(PROPERTY, cursor.peek(), cursor.at)

    def _new_name(self, at: int, takes_room: bool) -> str:
        cursor = self.cursor
        token = cursor.tokens[at]
        name = cursor.name(token) if token.startswith("@") else ""
        if not name or "\0" in name:
            raise cursor.error(f"expected a global name, found {cursor.shown(token)}", at)
        if takes_room and name.startswith((VERBATIM, NO_INTRINSICS)):
            raise cursor.error(f"the name {cursor.shown(token)} is reserved", at)
        if self.module.declares(name) or name in self.resolver.aliases:
            raise cursor.error(f"{cursor.shown(token)} is defined twice", at)
        return name

    def _read_linkage(self) -> tuple[str, str]:
        """The linkage and the visibility, empty where they are not written."""
        linkage = visibility = ""
        while True:
            token = self.cursor.peek()
            if token in _LINKAGES:
                linkage = token
            elif token in _VISIBILITIES:
                visibility = token
            elif token not in _IGNORED:
                self._refuse_unsupported()
                return linkage, visibility
            self.cursor.at += 1

    def _read_global(self, name: str) -> None:
        cursor = self.cursor
        line = cursor.current_line()
        linkage, visibility = self._read_linkage()
        if cursor.accept("alias"):
            alias = self._read_alias(name)
            alias.linkage = "" if linkage == "external" else linkage
            alias.visibility, alias.line = visibility, line
            return
        space = self.types.read_optional_space()
        self._read_linkage()
        constant = cursor.accept("constant")
        if not constant:
            cursor.expect("global")
        declared = linkage == "external" or linkage == "extern_weak"
        type = self.types.read_type() if declared else self.types.read_data_type()
        variable = Global(name, type, space)
        variable.linkage = "" if linkage == "external" else linkage
        variable.visibility, variable.constant, variable.line = visibility, constant, line
        if linkage == "appending":  # a link joins the items
            variable.initial = self.constants.read_constant(type)
        elif not declared:
            variable.initial = self.constants.read_initialiser(type)
        while cursor.accept(","):
            if cursor.peek().startswith("!"):
                self.metadata.read_global_attachment(variable)
            elif not self._read_property(variable):
                raise cursor.expected("a property of a global")
        while cursor.peek().startswith("#"):
            cursor.at += 1  # a group is checked where it is defined
        if self.types.alignment(type) > type.align:
            variable.align = variable.align or self.types.alignment(type)
        self.module.globals[name] = variable

    def _read_property(self, owner: Function | Global) -> bool:
        """Whether one came next, of those that both variables and functions have."""
        cursor = self.cursor
        if cursor.accept("align"):
            owner.align = cursor.read_alignment()
        elif cursor.accept("section"):
            owner.section = cursor.read_string()
        elif cursor.accept("comdat"):
            if cursor.peek() == "(":
                cursor.skip_group()
        elif cursor.peek() in _IGNORED:
            cursor.at += 1
        else:
            self._refuse_unsupported()
            return False
        return True

    def _read_alias(self, name: str) -> Alias:
        size = self.types.read_type().size
        self.cursor.expect(",")
        constants, untyped = self.constants, self.cursor.peek() in OPCODES
        target = constants.read_expression() if untyped else constants.read_typed_constant()
        self.resolver.ends[name] = self.cursor.at - 1
        alias = self.resolver.aliases[name] = Alias(name, size, target)
        return alias

    def _read_function(self, defined: bool) -> None:
        cursor = self.cursor
        line = cursor.current_line()
        while cursor.peek().startswith("!"):
            self.metadata.read_global_attachment(None)
        legal = cursor.accept("legal")
        linkage, visibility = self._read_linkage()
        convention = self.attributes.read_convention()
        result_attributes = self.attributes.read_parameter_attributes()
        result = self.types.read_type()
        if not holds_data(result) and result is not types.VOID and result is not types.TOKEN:
            raise cursor.error(f"a function cannot return {result.text}", cursor.at - 1)
        function = Function(self._new_name(cursor.at, defined), result)
        cursor.at += 1
        function.file, function.line, function.legal = cursor.file, line, legal
        function.linkage = "" if linkage == "external" else linkage
        function.visibility, function.convention = visibility, convention
        function.result_attributes = result_attributes
        operands = OperandReader(self.constants)
        self._read_parameters(function, operands, defined)
        self._read_function_properties(function, defined)
        if defined and legal:
            function.legal_parameters = function.parameters
            read_body(function, LegalReader(operands, self.attributes), self.metadata)
        elif defined:
            read_body(function, InstructionReader(operands, self.calls), self.metadata)
        is_intrinsic = function.name.startswith("llvm.")
        if defined or not is_intrinsic or function.name.startswith(NO_INTRINSICS):
            self.calls.has_varargs = self.calls.has_varargs or function.variadic
            self.module.functions[function.name] = function

    def _read_parameters(self, function: Function, operands: OperandReader, defined: bool) -> None:
        cursor = self.cursor
        cursor.expect("(")
        while cursor.list_goes_on(")", not function.arguments):
            if cursor.accept("..."):
                function.variadic = True
                cursor.expect(")")
                return
            start = cursor.at
            argument = Value(op.ARGUMENT, self.types.read_type(), [], len(function.arguments))
            is_hint = argument.type in (types.METADATA, types.TOKEN) and not defined
            if value_type_fault(argument.type):
                raise cursor.error(value_type_fault(argument.type), start)
            if not (holds_data(argument.type) or is_hint):
                raise cursor.error(f"an argument cannot have type {argument.type.text}", start)
            argument.line = function.line
            function.arguments.append(argument)
            function.parameters.append(self.attributes.read_parameter_attributes())
            is_pointer = argument.type.kind == types.POINTER or function.legal
            if function.parameters[-1].pointee and not is_pointer:
                raise cursor.error("only a pointer can have an attribute with a type", start)
            if function.is_kernel:
                self._check_kernel_argument(argument, function.parameters[-1], start)
            name = cursor.take() if cursor.peek().startswith("%") else operands.implicit_name()
            operands.define(name, argument, start)
            if function.legal:
                is_scalar = "inreg" in function.parameters[-1].words and not function.is_kernel
                argument.flags = op.UNIFORM if is_scalar else 0
                read_known_bits(cursor, argument)

    def _check_kernel_argument(self, argument: Value, attributes: Attributes, at: int) -> None:
        if "byval" in attributes.words:
            raise self.cursor.error("unsupported: a byval argument of a kernel; use byref", at)
        if self.types.alignment(argument.type) != argument.type.align:
            problem = f"a kernel's {argument.type.text} is aligned to {argument.type.align} bytes"
            raise self.cursor.error(f"unsupported data layout: {problem}", at)

    def _read_function_properties(self, function: Function, defined: bool) -> None:
        while True:
            self.attributes.read_function_attributes(function.attributes)
            if self.cursor.peek() == "addrspace":
                function.space = self.types.read_address_space().space
                if function.space not in (types.FLAT, types.GLOBAL, types.CONSTANT):
                    problem = f"unsupported: a function in address space {function.space}"
                    raise self.cursor.error(problem, self.cursor.at - 2)
            elif self.cursor.accept("personality"):
                self.constants.read_typed_constant()
            elif defined and self.cursor.peek().startswith("!"):
                self.metadata.read_global_attachment(function)
            elif not self._read_property(function):
                return
