"""Directives that decide what is read next: conditions, repeats, macros and includes."""

from wavesmith.assembler.macros import Macro, read_argument, substitute
from wavesmith.assembler.source import directive_of, statements
from wavesmith.assembler.state import (
    Directive,
    State,
    expect_end,
    read_bytes,
    read_name,
    read_rest,
    read_string,
)
from wavesmith.codeobject.builder import Origin
from wavesmith.errors import Error
from wavesmith.mc.expressions import fold_pair
from wavesmith.mc.scanner import END, Scanner
from wavesmith.typed import Final

_COMPARISONS: Final = {
    **dict.fromkeys((".if", ".elseif", ".ifne"), "!="),
    ".ifeq": "==",
    ".ifge": ">=",
    ".ifgt": ">",
    ".ifle": "<=",
    ".iflt": "<",
}
_OPPOSITES: Final = {
    ".ifndef": ".ifdef",
    ".ifnotdef": ".ifdef",
    ".ifnb": ".ifb",
    ".ifnc": ".ifc",
    ".ifnes": ".ifeqs",
}
_SEVERITIES: Final = {".err": "error", ".error": "error", ".warning": "warning", ".print": "note"}
_REPEATS: Final = (".rept", ".rep", ".irp", ".irpc")
_COUNTERS: Final = ("vmcnt", "expcnt", "lgkmcnt")
_MACRO_ENDS: Final = (".endm", ".endmacro")


def _holds(state: State, scanner: Scanner, name: str) -> bool:
    if name in _COMPARISONS:
        return fold_pair(_COMPARISONS[name], state.constant(scanner), 0) != 0
    if name in _OPPOSITES:
        return not _holds(state, scanner, _OPPOSITES[name])
    if name == ".ifdef":
        symbol = read_name(scanner)
        is_label = symbol in state.builder.symbols and state.builder.symbols[symbol].is_defined
        return is_label or symbol in state.builder.variables or symbol in state.scope.constants
    if name == ".ifeqs":
        first = read_bytes(scanner)
        scanner.expect(",")
        return first == read_bytes(scanner)
    if name == ".ifc":
        left, _, right = read_rest(scanner).partition(",")
        return left.strip() == right.strip()
    return not read_rest(scanner)


def _condition(state: State, scanner: Scanner, name: str) -> None:
    state.source.frames[-1].conditions.append(state.statement)
    try:
        holds = _holds(state, scanner, name)
        expect_end(scanner)
    except Error:
        _skip(state, (".endif",))
        raise
    if holds:
        return
    # The branch is taken here, so a later `.else` or `.elseif` can only mean that one was.
    while (branch := _skip(state, (".else", ".elseif", ".endif"))) is not None:
        state.source.frames[-1].index += 1
        state.builder.origin = branch
        rest = Scanner(branch.text, state.scope)
        rest.position = branch.text.lower().index(".else") + len(directive_of(branch))
        holds = directive_of(branch) == ".else" or _holds(state, rest, ".elseif")
        expect_end(rest)
        if holds:
            return


def _skip(state: State, stops: tuple[str, ...]) -> Origin | None:
    """Move up to this condition's next stop, and give it unless it is the `.endif`."""
    frame = state.source.frames[-1]
    depth = 0
    while frame.index < len(frame.body):
        directive = directive_of(frame.body[frame.index])
        if depth == 0 and directive in stops:
            return None if directive == ".endif" else frame.body[frame.index]
        depth += directive.startswith(".if") - (directive == ".endif")
        frame.index += 1
    return None


def _end_branch(state: State, scanner: Scanner, name: str) -> None:
    conditions = state.source.frames[-1].conditions
    if not conditions:
        raise Error(f"no .if comes before this {name}")
    if name == ".endif":
        conditions.pop()
    else:
        read_rest(scanner)
        _skip(state, (".endif",))


def _repeat(state: State, scanner: Scanner, name: str) -> None:
    body = state.source.block(_REPEATS, (".endr",))
    expansion: list[Origin] = []
    if name in (".rept", ".rep"):
        count = state.count(scanner, "the count")
        state.source.afford(count * len(body))
        for index in range(count if body else 0):
            expansion += _expanded(state, body, {"+": str(index)})
    else:
        parameter = read_name(scanner)
        scanner.expect(",")
        arguments = []
        while scanner.peek() != END:
            arguments.append(read_argument(scanner, state.calculator))
        items = arguments if name == ".irp" else list("".join(arguments))
        state.source.afford(len(items) * len(body))
        for index, value in enumerate(items):
            values = {parameter: value, "@": str(state.expansions), "+": str(index)}
            expansion += _expanded(state, body, values)
    state.source.push(expansion)


def _expanded(state: State, body: list[Origin], values: dict[str, str]) -> list[Origin]:
    return substitute(body, values, state.statement, state.source, state.has_bare_parameters)


def _macro_syntax(state: State, _: Scanner, name: str) -> None:
    state.calculator = state.constant if name == ".altmacro" else None


def _define_macro(state: State, scanner: Scanner, _: str) -> None:
    body = state.source.block((".macro",), _MACRO_ENDS)
    name = read_name(scanner)
    scanner.accept(",")
    if name in state.macros:
        raise Error(f"macro `{name}` is already defined")
    state.macros[name] = Macro(name, scanner, body)


def expand_macro(state: State, scanner: Scanner, macro: Macro) -> None:
    values = macro.bind(scanner, state.calculator)
    values["@"], values["+"] = str(state.expansions), str(macro.uses)
    body = macro.body
    if state.has_bare_parameters:
        _check_counters(macro, values)
        body = body[macro.local_statements :]
        for name in macro.locals:
            values[name] = state.scope.temporary()
    state.expansions += 1
    macro.uses += 1
    state.source.push(_expanded(state, body, values), is_macro=True)


def _check_counters(macro: Macro, values: dict[str, str]) -> None:
    """Source for older LLVMs names parameters after the counters, and so fails obscurely."""
    for name in _COUNTERS:
        is_replaced = name in values and values[name] not in _COUNTERS
        if is_replaced and any(f" {name}(" in each.text.expandtabs() for each in macro.body):
            raise Error(
                f"after .altmacro, the parameter `{name}` of `{macro.name}` replaces the counter "
                "of that name; --backslash-parameters reads macros as LLVM 15 does"
            )


def _exit_macro(state: State, _: Scanner, name: str) -> None:
    frames = state.source.frames
    if not any(frame.is_macro for frame in frames):
        raise Error(f"{name} is outside any macro")
    while not frames.pop().is_macro:
        pass


def _purge_macro(state: State, scanner: Scanner, _: str) -> None:
    name = read_name(scanner)
    if state.macros.pop(name, None) is None:
        raise Error(f"macro `{name}` is not defined")


def _include(state: State, scanner: Scanner, _: str) -> None:
    path, data = state.source.read(read_string(scanner), state.statement.file)
    try:
        body = statements(data.decode(), path)
    except UnicodeDecodeError:
        raise Error(f"'{path}' is not UTF-8 text") from None
    state.source.credit(path, len(body))
    state.source.spend(len(body), len(data))
    state.source.push(body)


def _message(state: State, scanner: Scanner, name: str) -> None:
    error = Error(f"{name} was reached" if scanner.peek() == END else read_string(scanner))
    state.report(error, state.statement, _SEVERITIES[name])


def _end(state: State, _: Scanner, __: str) -> None:
    state.source.frames.clear()


def _stray(_: State, __: Scanner, name: str) -> None:
    raise Error(f"there is nothing for {name} to close")


DIRECTIVES: Final[dict[str, Directive]] = {
    **dict.fromkeys([*_COMPARISONS, *_OPPOSITES, *_OPPOSITES.values()], _condition),
    **dict.fromkeys((".else", ".elseif", ".endif"), _end_branch),
    **dict.fromkeys(_REPEATS, _repeat),
    **dict.fromkeys(_SEVERITIES, _message),
    **dict.fromkeys((*_MACRO_ENDS, ".endr", ".end_amdhsa_kernel", ".end_amdgpu_metadata"), _stray),
    **dict.fromkeys((".altmacro", ".noaltmacro"), _macro_syntax),
    ".macro": _define_macro,
    ".exitm": _exit_macro,
    ".purgem": _purge_macro,
    ".include": _include,
    ".end": _end,
}
