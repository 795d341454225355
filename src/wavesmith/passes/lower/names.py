"""Symbols for the globals whose names in IR cannot serve."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import NO_INTRINSICS
from wavesmith.ir.quoting import VERBATIM
from wavesmith.ir.values import LOCAL_LINKAGES, Module, Value
from wavesmith.passes.link.merge import Symbol, redirect


def name_symbols(module: Module) -> None:
    """Those with no name become LLVM's `__unnamed_1` and so on, if others must find any of them."""
    symbols: list[Symbol] = [*module.functions.values(), *module.globals.values()]
    symbols += module.aliases.values()
    names = {name: VERBATIM + name for name in module.functions if name.startswith(NO_INTRINSICS)}
    shared = [each.name for each in symbols if each.linkage not in LOCAL_LINKAGES]
    shared += [each.name for each in module.functions.values() if each.is_kernel]
    if any(name.isdecimal() for name in shared):
        taken = {each.name for each in symbols}
        for number, old in enumerate([name for name in _in_order(module) if name.isdecimal()]):
            names[old] = f"__unnamed_{number + 1}"
            while names[old] in taken:
                names[old] += "."
    redirect(module, names)
    for symbol in symbols:
        symbol.name = names.get(symbol.name, symbol.name)
    module.functions = {each.name: each for each in module.functions.values()}
    module.globals = {each.name: each for each in module.globals.values()}
    module.aliases = {each.name: each for each in module.aliases.values()}


def _in_order(module: Module) -> list[str]:
    """As the assembly first mentions them."""
    names: list[str] = []
    for function in module.definitions():
        names.append(function.name)
        for value in function.operations():
            _mention(value, names)
    return list(dict.fromkeys([*names, *module.globals, *module.functions, *module.aliases]))


def _mention(value: Value, names: list[str]) -> None:
    if value.op == op.CALL or value.op == op.ADDRESS:
        names.append(value.symbol)
    for arg in value.args:
        if arg.block is None:
            _mention(arg, names)
