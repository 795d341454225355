"""Resolving symbols across modules.

Of several symbols with one name the strongest wins, and of equals the first. A library only
supplies what no module defines, and what it supplies becomes internal.

The result's text is that of all the modules in a row, and lines count through it.
"""

from wavesmith.abi.runtime import FORMATS, STRUCTORS
from wavesmith.analysis.call_graph import closure, symbols_named
from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.call_reader import call_fits
from wavesmith.ir.values import (
    HANDLE,
    LOCAL_LINKAGES,
    REPLACEABLE,
    Alias,
    Function,
    Global,
    Module,
    Value,
)
from wavesmith.typed import Final, final

_DECLARED: Final = 0
_COPY: Final = 1  # of a definition that is elsewhere
_FROM_LIBRARY: Final = 2
_STRONG: Final = 6
_WEAKER: Final = {
    "appending": 3,
    "linkonce": 3,
    "linkonce_odr": 3,
    "weak": 4,
    "weak_odr": 4,
    "common": 5,
}
_VISIBILITIES: Final = ("", "default", "protected", "hidden")  # the last that any states holds
_UNSHARED: Final = ["appending", *LOCAL_LINKAGES]

Symbol = Function | Global | Alias


@final
class _Entry:
    """A symbol, and the module that has it."""

    def __init__(self, symbol: Symbol, module: Module, is_library: bool) -> None:
        self.symbol = symbol
        self.module = module
        self.is_library = is_library
        if isinstance(symbol, Function):
            is_defined, self.kind = bool(symbol.blocks), "a function"
        elif isinstance(symbol, Global):
            is_defined = symbol.initial is not None
            self.kind = f"a variable in address space {symbol.space}"
        else:
            is_defined, self.kind = True, ""
        if not is_defined:
            self.strength = _DECLARED
        elif symbol.linkage == "available_externally":
            self.strength = _COPY
        else:
            self.strength = _FROM_LIBRARY if is_library else _WEAKER.get(symbol.linkage, _STRONG)

    def error(self, message: str) -> Error:
        return Error(message, self.module.file, self.symbol.line, 1)


def merge(modules: list[Module], libraries: list[Module], required: set[str]) -> Module:
    """What is `required` is named by objects, and stays there for them."""
    parts = modules + libraries
    merged = Module(parts[0].file)
    _merge_settings(merged, modules, libraries)
    _keep_local_names_apart(parts)
    chosen: dict[str, _Entry] = {}
    _drop_repeated_structors(parts)
    for module in parts:
        for symbol in _symbols(module):
            entry = _Entry(symbol, module, module in libraries)
            chosen[symbol.name] = (
                _resolve(chosen[symbol.name], entry) if symbol.name in chosen else entry
            )
    for module in parts:
        _move_lines(module, merged.add_text(module.file, module.text))
        merged.assembly += module.assembly
        merged.has_varargs = merged.has_varargs or module.has_varargs
    for entry in chosen.values():
        _enter(merged, entry, entry.symbol.name in required)
    internal = {name for name, entry in chosen.items() if entry.is_library} - required
    _follow_aliases(merged, internal)
    _drop_unused(merged, [name for name in chosen if name not in internal])
    for function in merged.definitions():
        _check_calls(merged, function)
    for name, module in [(name, each) for each in reversed(modules) for name in each.lines]:
        merged.lines[name] = module.lines[name]
    return merged


def shared_names(module: Module) -> tuple[list[str], list[str]]:
    """Those that it defines for other modules, and those that it requires of them."""
    entries = [_Entry(symbol, module, False) for symbol in _symbols(module)]
    entries = [
        e
        for e in entries
        if e.symbol.linkage not in _UNSHARED and e.symbol.linkage != "extern_weak"
    ]
    defined = [each.symbol.name for each in entries if each.strength > _COPY]
    return defined, [each.symbol.name for each in entries if each.strength <= _COPY]


def _symbols(module: Module) -> list[Symbol]:
    """An alias that may be replaced is declared too, and is listed only once."""
    by_name: dict[str, Symbol] = {**module.globals, **module.functions, **module.aliases}
    return list(by_name.values())


def _merge_settings(merged: Module, modules: list[Module], libraries: list[Module]) -> None:
    """A library serves any processor and code object version, so its flags do not count."""
    for module in modules + libraries:
        if merged.triple and module.triple and merged.triple[:4] != module.triple[:4]:
            problem = f"this is for {module.triple[:40]!r}, and the rest for {merged.triple[:40]!r}"
            raise module.error(problem, "triple")
        merged.triple = merged.triple or module.triple
        merged.data_layout = merged.data_layout or module.data_layout
        if module.metadata.get(FORMATS):
            if (
                merged.metadata.setdefault(FORMATS, module.metadata[FORMATS])
                is not module.metadata[FORMATS]
            ):
                raise Error(
                    "unsupported: two modules that have numbered printf's formats", module.file
                )
    for module in modules:
        merged.metadata = module.metadata | merged.metadata
        for name, value in module.flags.items():
            if merged.flags.setdefault(name, value) != value and name.startswith("amd"):
                raise module.error(f"the module flag {name!r} differs from another module's", name)


def _keep_local_names_apart(parts: list[Module]) -> None:
    every = [symbol for module in parts for symbol in _symbols(module)]
    taken = {symbol.name for symbol in every if symbol.linkage not in LOCAL_LINKAGES}
    existing = {symbol.name for symbol in every}
    for number, module in enumerate(parts):
        names: dict[str, str] = {}
        for symbol in [each for each in _symbols(module) if each.linkage in LOCAL_LINKAGES]:
            if symbol.name in taken:
                name = f"{symbol.name}.{number}"
                while name in existing:
                    name += "."
                names[symbol.name] = name
                existing.add(name)
                symbol.name = name
            taken.add(symbol.name)
        redirect(module, names)
        module.functions = {each.name: each for each in module.functions.values()}
        module.globals = {each.name: each for each in module.globals.values()}


def redirect(module: Module, names: dict[str, str]) -> None:
    """Make each use of one of these names a use of its new one."""
    if not names:
        return
    work = [each.initial for each in module.globals.values() if each.initial is not None]
    for alias in module.aliases.values():
        alias.symbol = names.get(alias.symbol, alias.symbol)
        work.append(alias.target)
    for function in module.definitions():
        work += function.operations()
        if function.attributes.words.get(HANDLE, "") in names:
            function.attributes.words[HANDLE] = names[function.attributes.words[HANDLE]]
    seen: set[Value] = set()  # constants are shared
    while work:
        value = work.pop()
        if value not in seen:
            seen.add(value)
            if value.op == op.CALL or value.op == op.ADDRESS:
                value.symbol = names.get(value.symbol, value.symbol)
            work += [arg for arg in value.args if arg.block is None]


def _drop_repeated_structors(parts: list[Module]) -> None:
    """One that names a variable is for that variable, of which only one definition is kept."""
    for name in STRUCTORS:
        earlier: set[str] = set()
        for variable in [module.globals[name] for module in parts if name in module.globals]:
            items = variable.initial.args if variable.initial is not None else []
            kept = [item for item in items if not symbols_named(item.args[2:]) & earlier]
            earlier |= symbols_named([key for item in items for key in item.args[2:]])
            if len(kept) < len(items):
                variable.type = types.array(variable.type.element, len(kept))
                variable.initial = Value(op.AGGREGATE, variable.type, kept)


def _resolve(old: _Entry, new: _Entry) -> _Entry:
    first, second, name = old.symbol, new.symbol, repr(old.symbol.name[:200])
    if old.kind and new.kind and old.kind != new.kind:
        raise new.error(f"{name} is {new.kind} here, and {old.kind} in {old.module.file}")
    if old.strength == new.strength == _STRONG:
        raise new.error(f"{name} is defined in {old.module.file} too")
    winner = new if new.strength > old.strength else old
    if isinstance(first, Global) and isinstance(second, Global):
        if "appending" in (first.linkage, second.linkage):
            _append(first, second, new)
            return old
        if first.linkage == second.linkage == "common" and second.type.size > first.type.size:
            winner = new
        first.align = second.align = max(first.align, second.align)
    if new.strength == old.strength == _DECLARED and first.linkage == "extern_weak":
        winner = new  # which may require it
    if not new.is_library:
        winner.symbol.visibility = max(first.visibility, second.visibility, key=_VISIBILITIES.index)
    return winner


def _append(first: Global, second: Global, entry: _Entry) -> None:
    is_alike = (
        first.linkage == second.linkage and first.type.kind == second.type.kind == types.ARRAY
    )
    if not is_alike or first.type.element is not second.type.element:
        raise entry.error(f"{first.name[:200]!r} cannot be appended to that of another module")
    items = [item for each in (first.initial, second.initial) if each for item in each.args]
    if len(items) != first.type.count + second.type.count:
        raise entry.error(f"unsupported: appending {first.name[:200]!r}, which lists no items")
    first.type = types.array(first.type.element, len(items))
    first.initial = Value(op.AGGREGATE, first.type, items)


def _move_lines(module: Module, distance: int) -> None:
    module.lines = {name: line + distance for name, line in module.lines.items()}
    module.assembly = [(line + distance, text) for line, text in module.assembly]
    for symbol in _symbols(module):
        symbol.line += distance
    for function in module.definitions():
        for value in function.arguments + function.operations():
            value.line += distance


def _enter(merged: Module, entry: _Entry, is_required: bool) -> None:
    symbol = entry.symbol
    if entry.strength == _FROM_LIBRARY and not is_required and symbol.linkage not in _UNSHARED:
        if not (isinstance(symbol, Function) and symbol.is_kernel):
            symbol.linkage, symbol.visibility = "internal", ""
    if isinstance(symbol, Function):
        merged.functions[symbol.name], symbol.file = symbol, merged.file
        if entry.is_library and "target-cpu" not in symbol.attributes.words:
            symbol.attributes.words.pop("target-features", "")  # it is called only where they are
    elif isinstance(symbol, Global):
        merged.globals[symbol.name] = symbol
    else:
        merged.aliases[symbol.name] = symbol
        if symbol.linkage in REPLACEABLE and symbol.name in entry.module.functions:
            merged.functions[symbol.name] = entry.module.functions[symbol.name]
        elif symbol.linkage in REPLACEABLE:
            merged.globals[symbol.name] = entry.module.globals[symbol.name]


def _follow_aliases(module: Module, internal: set[str]) -> None:
    """Each module's own uses were resolved as it was read. These are the other modules'."""
    fixed = [each for each in module.aliases.values() if not module.declares(each.name)]
    work = [each.initial for each in module.globals.values() if each.initial is not None]
    work += [value for function in module.definitions() for value in function.operations()]
    used = symbols_named(work) if fixed else set()
    for alias in fixed:
        if alias.offset and alias.name in used:
            problem = f"unsupported: another module's use of the alias {alias.name[:200]!r}"
            raise module.place(Error(f"{problem}, which has an offset", module.file, alias.line, 1))
    redirect(module, {alias.name: alias.symbol for alias in fixed})
    module.aliases = {name: each for name, each in module.aliases.items() if name not in internal}


def _drop_unused(module: Module, roots: list[str]) -> None:
    def named_by(name: str) -> set[str]:
        if name in module.aliases:
            return {module.aliases[name].symbol}
        if name in module.functions:
            return symbols_named(module.functions[name].operations())
        initial = module.globals[name].initial if name in module.globals else None
        return symbols_named([] if initial is None else [initial])

    used = set(closure([*roots, *STRUCTORS], named_by))
    module.functions = {name: each for name, each in module.functions.items() if name in used}
    module.globals = {name: each for name, each in module.globals.items() if name in used}


def _check_calls(module: Module, function: Function) -> None:
    for value in function.operations():
        callee = module.functions.get(value.symbol) if value.op == op.CALL else None
        if callee is not None and not call_fits(value.type, value.args, callee):
            problem = f"the call does not fit {callee.name[:200]!r} as it is defined"
            home = module.place(callee.error("")).position
            raise module.place(function.error(f"{problem} at {home}", value))
