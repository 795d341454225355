"""Checking each address of a global against its definition, and resolving aliases."""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.tokens import MAX_NESTING, Cursor
from wavesmith.ir.values import REPLACEABLE, Alias, Function, Global, Module, Value, displacement
from wavesmith.typed import final


@final
class AliasResolver:
    def __init__(self, cursor: Cursor, module: Module) -> None:
        self.cursor = cursor
        self.module = module
        self.aliases: dict[str, Alias] = {}
        self.ends: dict[str, int] = {}  # the index of the last token of each

    def settle(self, addresses: list[tuple[Value, int]]) -> None:
        """Check each address against its definition, and turn one of an alias into its target."""
        cursor = self.cursor
        for address, at in addresses:
            variable = self.module.globals.get(address.symbol)
            if address.symbol in self.aliases:
                type = self.aliases[address.symbol].target.type
            elif variable is not None:
                type = types.pointer(variable.space)
            elif address.symbol in self.module.functions:
                space = self.module.functions[address.symbol].space
                type = types.pointer(space if address.type.space else types.FLAT)
            else:
                raise cursor.error(f"{cursor.shown(cursor.tokens[at])} is not defined", at)
            if type is not address.type:
                raise cursor.mistyped(at, type.text, address.type.text)
        for alias in self.aliases.values():
            self._export(alias)
        for address, at in addresses:
            name = address.symbol
            if name not in self.module.aliases or not self.module.declares(name):
                self._follow_aliases(address, at, [MAX_NESTING])

    def _export(self, alias: Alias) -> None:
        at = self.ends[alias.name]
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
                declared.space = alias.target.type.space
        elif variable and variable.initial and variable.linkage != "available_externally":
            if alias.linkage in REPLACEABLE:
                other = Global(alias.name, variable.type, alias.target.type.space)
                other.linkage, other.visibility = alias.linkage, alias.visibility
                self.module.globals[alias.name] = other
        else:
            raise self.cursor.error("an alias must be a fixed distance from a definition", at)
        self.module.aliases[alias.name] = alias

    def _follow_aliases(self, value: Value, at: int, steps_left: list[int]) -> None:
        steps_left[0] -= 1
        if steps_left[0] < 0:
            raise self.cursor.error(
                f"the alias leads to itself, or takes over {MAX_NESTING} steps", at
            )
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
