"""Keep other objects away from the functions that use LDS.

Their variables have addresses in this module's kernels, and no room in any other's. So such a
function is not exported, and an inline one is each object's own. Every exported name that leads to
one is also marked, so that the linker can refuse a use of it and say why.
"""

from typing import Final

from wavesmith.abi.needs import is_replaceable
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Module, Value

_NOT_EXPORTED: Final = ("internal", "private", "available_externally")


def _named(roots: list[Value]) -> set[str]:
    """The symbols that these operations or constants call or point to."""
    names: set[str] = set()
    while roots:
        value = roots.pop()
        if value.op == op.CALL or value.op == op.ADDRESS:
            names.add(value.symbol)
        roots += [arg for arg in value.args if arg.block is None and not op.is_literal(arg.op)]
    return names


def withhold_lds_users(module: Module, users: list[str]) -> None:
    """`users` are the functions, other than kernels, that name a variable which was placed here."""
    leading_to: dict[str, list[str]] = {}
    for function in module.functions.values():
        if not function.is_kernel:
            code = [value for block in function.blocks for value in block.phis + block.body]
            for name in _named(code):
                leading_to.setdefault(name, []).append(function.name)
    for variable in module.globals.values():
        if variable.initial is not None and not variable.name.startswith("llvm."):
            for name in _named([variable.initial]):
                leading_to.setdefault(name, []).append(variable.name)
    for alias in module.aliases.values():
        leading_to.setdefault(alias.symbol, []).append(alias.name)
    found, seen = list(users), set(users)
    for name in found:
        new = [each for each in leading_to.get(name, []) if each not in seen]
        seen.update(new)
        found += new
    for name in found:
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
