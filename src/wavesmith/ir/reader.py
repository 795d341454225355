"""Reading LLVM IR text into a module.

The text is read once, from top to bottom, by the layers in `syntax/`. Whatever may be defined
after its use (globals, attribute groups, metadata) is settled at the end. Then each function is
verified, so later passes can rely on types, phis and dominance whatever the input was.

Constants, addresses and empty attributes are shared between their uses, and must not be changed.
"""

from __future__ import annotations

from typing import Final, final

from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.annotations import (
    HINT,
    MODULE_FLAG,
    NAMED,
    ON_FUNCTION,
    ON_VARIABLE,
    PROPERTY,
    REFUSED,
    names_in,
)
from wavesmith.ir.data_layout import DataLayout
from wavesmith.ir.syntax.body_reader import BodyReader
from wavesmith.ir.syntax.call_reader import settle_call
from wavesmith.ir.syntax.operand_reader import OPCODES
from wavesmith.ir.syntax.tokens import END, MAX_NESTING
from wavesmith.ir.syntax.type_reader import holds_data
from wavesmith.ir.syntax.upgrades import upgrade_unsafe_atomics
from wavesmith.ir.type_rules import value_type_fault
from wavesmith.ir.values import (
    REPLACEABLE,
    Alias,
    Attributes,
    Function,
    Global,
    Module,
    Value,
    displacement,
)
from wavesmith.ir.verifier import verify_function

_LINKAGES: Final = frozenset([
    "private", "internal", "available_externally", "linkonce", "weak", "common", "appending",
    "extern_weak", "linkonce_odr", "weak_odr", "external",
])  # fmt: skip
_VISIBILITIES: Final = frozenset(["default", "hidden", "protected"])
_IGNORED: Final = names_in(PROPERTY, HINT) - {"comdat", "personality"}  # those two say more
_UNSUPPORTED: Final = names_in(PROPERTY, REFUSED)
_VERSION_FLAGS: Final = {"amdgpu_code_object_version": "amdhsa_code_object_version"}  # by old name


def read_module(text: str, file: str = "") -> Module:
    """Every function of the result is verified, swept, and analysed by `cfg.analyse`."""
    return _ModuleReader(text, file).read()


@final
class _ModuleReader(BodyReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.module = Module(file)
        self.aliases: dict[str, Alias] = {}
        self.alias_ends: dict[str, int] = {}  # the index of the last token of each
        self.fixed_variables: list[tuple[Global, int]] = []  # with the index of the node's token
        self.has_types = False  # whether one has been read, and so laid out
        self.named_nodes: dict[str, int] = {}
        self.function_nodes: list[tuple[Function, int]] = []  # with the index of the kind's token

    def read(self) -> Module:
        if self.text.startswith("BC"):
            raise Error("this is bitcode, not IR text; convert it with llvm-dis", self.file)
        while self.peek() != END:
            poll()
            self._read_entity()
        self.apply_groups()
        self.settle_attachments()
        self.settle_metadata_operands()
        self._settle_metadata()
        self._settle_addresses()
        for call in self.unsettled_calls:
            settle_call(call, self.module.functions)
        for function in self.module.functions.values():
            if function.blocks:
                self._verify(function)
            if function.attributes.words.get("amdgpu-unsafe-fp-atomics") == "true":
                upgrade_unsafe_atomics(function)
        return self.module

    def _verify(self, function: Function) -> None:
        try:
            verify_function(function)
        except Error as error:
            raise self.error(error.message, self.line_starts[error.line - 1]) from None
        function.sweep()

    def _read_entity(self) -> None:
        start = self.at
        self._refuse_unsupported()
        token = self.take()
        self.has_types = self.has_types or token[0] in "d@%"
        if token == "define" or token == "declare":
            self._read_function(token == "define")
        elif token == "attributes":
            self.read_attribute_group()
        elif token == "source_filename" or token == "target":
            key = self.take() if token == "target" else token
            self.expect("=")
            text = self.read_string()
            if key == "triple":
                self.module.triple = text
                self.module.lines[key] = self.line_of(start)
            elif key == "datalayout":
                self._read_layout(text)
            elif token == "target":
                raise self.error("expected 'triple' or 'datalayout'", start + 1)
        elif token[0] in "!@%$" and self.accept("="):
            self._read_definition(token, start)
        else:
            self.at = start
            raise self.expected("a definition or a declaration")

    def _read_layout(self, text: str) -> None:
        try:
            layout = DataLayout(text)
        except Error as error:
            raise self.error(error.message, self.at - 1) from None
        if self.has_types and layout.moves_fields():
            raise self.error("the data layout must come before the types", self.at - 1)
        self.adopt_layout(layout)
        self.module.data_layout = text

    def _read_definition(self, token: str, start: int) -> None:
        if token.startswith("!"):
            (self.nodes if token[1:].isdecimal() else self.named_nodes)[token] = self.at
            self.skip_node()
        elif token.startswith("@"):
            self._read_global(self._new_name(start))
        elif token.startswith("%"):
            self.expect("type")
            self.read_type_definition(token)
        else:
            self.expect("comdat")
            self.take()

    def _refuse_unsupported(self) -> None:
        if self.peek() == "module":
            raise self.error("unsupported: module asm")
        if self.peek() in _UNSUPPORTED:
            self.allow(PROPERTY, self.peek(), self.at)

    def _new_name(self, at: int) -> str:
        token = self.tokens[at]
        name = self.name(token) if token.startswith("@") else ""
        if not name or "\0" in name:
            raise self.error(f"expected a global name, found {self.shown(token)}", at)
        if name in self.module.functions or name in self.module.globals or name in self.aliases:
            raise self.error(f"{self.shown(token)} is defined twice", at)
        return name

    def _read_linkage(self) -> tuple[str, str]:
        """The linkage and the visibility, empty where they are not written."""
        linkage = visibility = ""
        while True:
            token = self.peek()
            if token in _LINKAGES:
                linkage = token
            elif token in _VISIBILITIES:
                visibility = token
            elif token not in _IGNORED:
                self._refuse_unsupported()
                return linkage, visibility
            self.at += 1

    def _read_global(self, name: str) -> None:
        line = self.current_line()
        linkage, visibility = self._read_linkage()
        if self.accept("alias"):
            alias = self._read_alias(name)
            alias.linkage = "" if linkage == "external" else linkage
            alias.visibility, alias.line = visibility, line
            return
        space = self.read_address_space().space if self.peek() == "addrspace" else types.FLAT
        self._read_linkage()
        constant = self.accept("constant")
        if not constant:
            self.expect("global")
        declared = linkage == "external" or linkage == "extern_weak"
        variable = Global(name, self.read_type() if declared else self.read_data_type(), space)
        variable.linkage = "" if linkage == "external" else linkage
        variable.visibility, variable.constant, variable.line = visibility, constant, line
        if not declared:
            variable.initial = self.read_constant(variable.type)
        while self.accept(","):
            self._read_global_property(variable)
        while self.peek().startswith("#"):
            self.at += 1  # a group is checked where it is defined
        if self.alignment(variable.type) > variable.type.align:
            variable.align = variable.align or self.alignment(variable.type)
        self.module.globals[name] = variable

    def _read_global_property(self, variable: Global) -> None:
        if self.accept("align"):
            variable.align = self.read_alignment()
        elif self.accept("section"):
            variable.section = self.read_string()
        elif self.peek().startswith("!"):
            if self._read_kind(ON_VARIABLE) == "absolute_symbol":
                self.fixed_variables.append((variable, self.at))
            self.skip_node()
        elif self.peek() in _IGNORED:
            self.at += 1
        elif not self._skip_comdat():
            self._refuse_unsupported()
            raise self.expected("a property of a global")

    def _read_kind(self, place: str) -> str:
        kind = self.name(self.take())
        self.allow(place, kind, self.at - 1)
        return kind

    def _skip_comdat(self) -> bool:
        found = self.accept("comdat")
        if found and self.peek() == "(":
            self.skip_group()
        return found

    def _read_alias(self, name: str) -> Alias:
        size = self.read_type().size
        self.expect(",")
        untyped = self.peek() in OPCODES
        target = self.read_expression() if untyped else self.read_constant(self.read_type())
        self.alias_ends[name] = self.at - 1
        alias = self.aliases[name] = Alias(name, size, target)
        return alias

    def _read_function(self, defined: bool) -> None:
        self.start_function()
        line = self.current_line()
        while self.peek().startswith("!"):
            self._read_kind(ON_FUNCTION)
            self.skip_node()
        legal = self.accept("legal")
        linkage, visibility = self._read_linkage()
        convention = self.read_convention()
        result_attributes = self.read_parameter_attributes()
        result = self.read_type()
        if not holds_data(result) and result is not types.VOID and result is not types.TOKEN:
            raise self.error(f"a function cannot return {result.text}", self.at - 1)
        function = Function(self._new_name(self.at), result)
        self.at += 1
        function.file, function.line, function.legal = self.file, line, legal
        function.linkage = "" if linkage == "external" else linkage
        function.visibility, function.convention = visibility, convention
        function.result_attributes = result_attributes
        self._read_parameters(function, defined)
        self._read_function_properties(function, defined)
        if defined:
            self.read_body(function)
            self.locals = {}
        if defined or not function.name.startswith("llvm."):
            self.module.functions[function.name] = function

    def _read_parameters(self, function: Function, defined: bool) -> None:
        self.expect("(")
        while self.list_goes_on(")", not function.arguments):
            if self.accept("..."):
                function.variadic = True
                self.expect(")")
                return
            start = self.at
            argument = Value(op.ARGUMENT, self.read_type(), [], len(function.arguments))
            is_hint = argument.type in (types.METADATA, types.TOKEN) and not defined
            if value_type_fault(argument.type):
                raise self.error(value_type_fault(argument.type), start)
            if not (holds_data(argument.type) or is_hint):
                raise self.error(f"an argument cannot have type {argument.type.text}", start)
            argument.line = function.line
            function.arguments.append(argument)
            function.parameters.append(self.read_parameter_attributes())
            if function.parameters[-1].pointee and argument.type.kind != types.POINTER:
                raise self.error("only a pointer can have an attribute with a type", start)
            if function.is_kernel:
                self._check_kernel_argument(argument, function.parameters[-1], start)
            name = self.take() if self.peek().startswith("%") else self.implicit_name()
            self.define(name, argument, start)

    def _check_kernel_argument(self, argument: Value, attributes: Attributes, at: int) -> None:
        if "byval" in attributes.words:
            raise self.error("unsupported: a byval argument of a kernel; use byref", at)
        if self.alignment(argument.type) != argument.type.align:
            problem = f"a kernel's {argument.type.text} is aligned to {argument.type.align} bytes"
            raise self.error(f"unsupported data layout: {problem}", at)

    def _read_function_properties(self, function: Function, defined: bool) -> None:
        while True:
            self.read_function_attributes(function.attributes)
            token = self.peek()
            if token in _IGNORED:
                self.at += 1
            elif token == "addrspace":
                self.read_address_space()
            elif self.accept("align"):
                function.align = self.read_alignment()
            elif self.accept("section"):
                function.section = self.read_string()
            elif self.accept("personality"):
                self.read_constant(self.read_type())
            elif defined and token.startswith("!"):
                if self._read_kind(ON_FUNCTION) != "dbg":
                    self.function_nodes.append((function, self.at - 1))
                self.skip_node()
            elif not self._skip_comdat():
                self._refuse_unsupported()
                return

    def _settle_metadata(self) -> None:
        for function, at in self.function_nodes:
            function.metadata[self.name(self.tokens[at])] = self.node_texts(at + 1)
            if self.tokens[at] == "!vec_type_hint" and function.metadata["vec_type_hint"]:
                self.at = self.node_items(at + 1)[0]  # only this item's type means anything
                function.metadata["vec_type_hint"][0] = self.read_type().text
        for token, at in self.named_nodes.items():
            items = [item for item in self.node_items(at) if self.tokens[item] in self.nodes]
            nodes = [self.node_texts(item) for item in items]
            self.allow(NAMED, self.name(token), at - 2)
            if token == "!llvm.module.flags":
                for item, node in zip(items, nodes, strict=True):
                    if len(node) == 3:
                        self._settle_flag(node[1], node[2], self.nodes[self.tokens[item]])
            elif token != "!llvm.dbg.cu":
                self.module.metadata[self.name(token)] = nodes
        for variable, at in self.fixed_variables:
            bounds = [int(text[:12]) for text in self.node_texts(at) if text.isdecimal()]
            if variable.space != types.LOCAL or len(bounds) != 2 or bounds[1] != bounds[0] + 1:
                raise self.error("unsupported: !absolute_symbol, but for one address in LDS", at)
            variable.address = bounds[0]

    def _settle_flag(self, name: str, value: str, at: int) -> None:
        self.allow(MODULE_FLAG, name, at, value)
        name = _VERSION_FLAGS.get(name, name)
        if self.module.flags.setdefault(name, value) != value and name.startswith("amd"):
            raise self.error(f"the module flag {name[:80]!r} has two values", at)
        self.module.lines[name] = self.line_of(at)

    def _settle_addresses(self) -> None:
        """Check each address against its definition, and turn one of an alias into its target."""
        for address, at in self.addresses:
            variable = self.module.globals.get(address.symbol)
            if address.symbol in self.aliases:
                type = self.aliases[address.symbol].target.type
            elif variable is not None or address.symbol in self.module.functions:
                type = types.pointer(variable.space if variable else types.FLAT)
            else:
                raise self.error(f"{self.shown(self.tokens[at])} is not defined", at)
            if type is not address.type:
                message = f"has type {type.text}, not {address.type.text}"
                raise self.error(f"{self.shown(self.tokens[at])} {message}", at)
        for alias in self.aliases.values():
            self._export(alias)
        for address, at in self.addresses:
            if address.symbol not in self.module.aliases or not self._is_declared(address.symbol):
                self._follow_aliases(address, at, [MAX_NESTING])

    def _is_declared(self, name: str) -> bool:
        return name in self.module.functions or name in self.module.globals

    def _export(self, alias: Alias) -> None:
        at = self.alias_ends[alias.name]
        if alias.linkage in ("internal", "private") or alias.target.type.space == types.LOCAL:
            return
        alias.target = _copy_constant(alias.target)
        self._follow_aliases(alias.target, at, [MAX_NESTING])
        alias.symbol, alias.offset = _symbol_and_offset(alias.target)
        function = self.module.functions.get(alias.symbol)
        variable = self.module.globals.get(alias.symbol)
        if function and function.blocks and function.linkage != "available_externally":
            if alias.linkage in REPLACEABLE:
                declared = self.module.functions[alias.name] = Function(alias.name, function.result)
                declared.arguments, declared.parameters = function.arguments, function.parameters
                declared.convention, declared.variadic = function.convention, function.variadic
                declared.linkage, declared.visibility = alias.linkage, alias.visibility
        elif variable and variable.initial and variable.linkage != "available_externally":
            if alias.linkage in REPLACEABLE:
                other = Global(alias.name, variable.type, alias.target.type.space)
                other.linkage, other.visibility = alias.linkage, alias.visibility
                self.module.globals[alias.name] = other
        else:
            raise self.error("an alias must be a fixed distance from a definition", at)
        self.module.aliases[alias.name] = alias

    def _follow_aliases(self, value: Value, at: int, steps_left: list[int]) -> None:
        steps_left[0] -= 1
        if steps_left[0] < 0:
            raise self.error(f"the alias leads to itself, or takes over {MAX_NESTING} steps", at)
        if value.op == op.ADDRESS and value.symbol in self.aliases:
            target = self.aliases[value.symbol].target
            self._follow_aliases(target, at, steps_left)
            value.op, value.args, value.imm = target.op, target.args, target.imm
            value.aux, value.symbol, value.flags = target.aux, target.symbol, target.flags
        else:
            for arg in value.args:
                self._follow_aliases(arg, at, steps_left)


def _copy_constant(value: Value) -> Value:
    copy = Value(value.op, value.type, [_copy_constant(arg) for arg in value.args], value.imm)
    copy.aux, copy.symbol, copy.flags = value.aux, value.symbol, value.flags
    return copy


def _symbol_and_offset(value: Value) -> tuple[str, int]:
    """The symbol is empty if the constant is no such sum."""
    offset = 0
    while value.op in (op.GEP, op.BITCAST, op.ADDRSPACECAST):
        if any(index.op != op.CONST for index in value.args[1:]):
            return "", 0
        offset += displacement(value, [arg.imm for arg in value.args])
        value = value.args[0]
    return value.symbol if value.op == op.ADDRESS else "", offset
