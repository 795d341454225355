"""Keep other objects away from the functions that use LDS.

Their variables have addresses in this module's kernels, and no room in any other's. So such a
function is not exported, and an inline one is each object's own. Every exported name that leads to
one is also marked, so that the linker can refuse a use of it and say why.
"""

from wavesmith.abi.needs import is_replaceable
from wavesmith.analysis.call_graph import closure, symbols_named
from wavesmith.ir.values import Module
from wavesmith.typed import Final

_NOT_EXPORTED: Final = ("internal", "private", "available_externally")


def withhold_lds_users(module: Module, users: list[str]) -> None:
    """`users` are the functions, other than kernels, that name a variable which was placed here."""
    leading_to: dict[str, list[str]] = {}
    for function in module.functions.values():
        if not function.is_entry:
            for name in symbols_named(function.operations()):
                leading_to.setdefault(name, []).append(function.name)
    for variable in module.globals.values():
        if variable.initial is not None and not variable.name.startswith("llvm."):
            for name in symbols_named([variable.initial]):
                leading_to.setdefault(name, []).append(variable.name)
    for alias in module.aliases.values():
        leading_to.setdefault(alias.symbol, []).append(alias.name)
    for name in closure(users, lambda name: leading_to.get(name, [])):
        _withhold(module, name)


def _withhold(module: Module, name: str) -> None:
    """The host may look a variable up, and another object may replace a weak function."""
    alias, function = module.aliases.get(name), module.functions.get(name)
    if alias is not None:
        linkage = alias.linkage
        if alias.symbol in module.functions and not is_replaceable(linkage):
            alias.linkage, alias.visibility = "internal", ""
    elif function is not None:
        linkage = function.linkage
        if linkage not in _NOT_EXPORTED and not is_replaceable(linkage):
            function.linkage, function.visibility = "internal", ""
    else:
        linkage = module.globals[name].linkage
    if linkage not in _NOT_EXPORTED:
        module.lds_users.append(name)
