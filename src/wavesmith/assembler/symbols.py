"""Directives about sections and symbols."""

from wavesmith.assembler.data import read_alignment
from wavesmith.assembler.state import (
    Directive,
    State,
    read_bytes,
    read_name,
    read_rest,
    read_string,
)
from wavesmith.codeobject import elf, text
from wavesmith.codeobject.elf import Binding, Section, SymbolType, standard_section
from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.mc.scanner import Scanner
from wavesmith.typed import Final


def _backwards(table: dict[int, str]) -> dict[str, int]:
    return {spelling: number for number, spelling in table.items()}


_FLAGS: Final = _backwards(text.FLAG_LETTERS)
_FOLLOWS: Final = "o"  # it ties a section to a symbol's, for linkers that reorder or drop sections
_FLAG_WORDS: Final = {
    "alloc": elf.SectionFlag.ALLOC,
    "write": elf.SectionFlag.WRITE,
    "execinstr": elf.SectionFlag.EXECUTE,
    "tls": elf.SectionFlag.TLS,
}
_SECTION_TYPES: Final = _backwards(text.SECTION_TYPES)
_SYMBOL_TYPES: Final = _backwards(text.SYMBOL_TYPES) | {
    "notype": SymbolType.NONE,
    "STT_FUNC": SymbolType.FUNCTION,
    "STT_OBJECT": SymbolType.OBJECT,
}
_BINDINGS: Final = _backwards(text.BINDINGS) | {".global": Binding.GLOBAL}
_VISIBILITIES: Final = _backwards(text.VISIBILITIES)
_SECTION_NAME: Final = re.compile(r'[^\s,"\0]+')
# They give a linker hints that it does not need.
_IGNORED: Final = (".addrsig", ".addrsig_sym", ".extern", ".no_dead_strip")


def _read_type(scanner: Scanner, types: dict[str, int]) -> int:
    start = scanner.start()
    scanner.position += scanner.peek() in ("@", "%")
    word = read_name(scanner)
    if word not in types:
        raise scanner.error(f"expected one of: {', '.join(types)}", start)
    return types[word]


def _read_section(state: State, scanner: Scanner) -> Section:
    bare = _SECTION_NAME.match(scanner.text, scanner.start())
    section = standard_section(read_name(scanner) if bare is None else bare[0])
    scanner.position = scanner.position if bare is None else bare.end()
    if section.name == ".note.GNU-stack":
        section = Section(section.name, elf.SectionType.NOTE, 0)
    if not scanner.accept(","):
        return section
    if scanner.peek() == "#":
        section.flags |= _read_flag_words(scanner)
        return section
    start = scanner.start()
    letters = read_string(scanner)
    for letter in letters.replace(_FOLLOWS, ""):
        if letter not in _FLAGS:
            raise scanner.error(f"`{letter}` is not among the flags {''.join(_FLAGS)}", start)
        section.flags |= _FLAGS[letter]
    if scanner.accept(","):
        section.type = _read_type(scanner, _SECTION_TYPES)
    if section.flags & elf.SectionFlag.MERGE:
        scanner.expect(",")
        section.entry_size = state.count(scanner, "the entry size")
    if _FOLLOWS in letters:
        scanner.expect(",")
        state.expression(scanner)
    if section.flags & elf.SectionFlag.GROUP:
        scanner.expect(",")
        section.group = read_name(scanner)
        scanner.expect(",")
        _read_type(scanner, {"comdat": 0})
    if scanner.accept(","):  # sections of one name are joined here, as a linker would join them
        _read_type(scanner, {"unique": 0})
        scanner.expect(",")
        state.count(scanner, "the section's number")
    return section


def _read_flag_words(scanner: Scanner) -> int:
    """Flags in Sun's style: `#alloc, #write`."""
    flags = 0
    while not flags or scanner.accept(","):
        scanner.expect("#")
        flags |= _read_type(scanner, _FLAG_WORDS)
    return flags


def _section(state: State, scanner: Scanner, name: str) -> None:
    named = name in (".section", ".pushsection")
    section = _read_section(state, scanner) if named else standard_section(name)
    if name == ".pushsection":
        state.section_stack.append(state.builder.section)
    state.switch(section)


def _resume_section(state: State, _: Scanner, name: str) -> None:
    if name == ".popsection" and not state.section_stack:
        raise Error("no .pushsection comes before this")
    state.switch(state.previous_section if name == ".previous" else state.section_stack.pop())


def _linkage(state: State, scanner: Scanner, name: str) -> None:
    more = True
    while more:
        symbol = read_name(scanner)
        if name == ".local":
            state.builder.symbol(symbol).binding = Binding.LOCAL
        for output in state.outputs:
            output.declare(symbol, 0, _BINDINGS.get(name, 0), _VISIBILITIES.get(name, 0))
        more = scanner.accept(",")


def _type(state: State, scanner: Scanner, _: str) -> None:
    symbol = read_name(scanner)
    scanner.accept(",")
    symbol_type = _read_type(scanner, _SYMBOL_TYPES)
    for output in state.outputs:
        output.declare(symbol, symbol_type, 0, 0)


def _size(state: State, scanner: Scanner, _: str) -> None:
    symbol = read_name(scanner)
    scanner.expect(",")
    size = state.expression(scanner)
    for output in state.outputs:
        output.set_size(symbol, size)


def _set(state: State, scanner: Scanner, name: str) -> None:
    symbol = read_name(scanner)
    scanner.expect(",")
    if name == ".equiv":
        state.builder.fresh(symbol)
    state.assign(symbol, state.expression(scanner))


def _reserve(state: State, scanner: Scanner, name: str) -> None:
    symbol = read_name(scanner)
    scanner.expect(",")
    in_lds = name == ".amdgpu_lds"
    size = state.count(scanner, "the size", state.target.lds_bytes if in_lds else 1 << 48)
    alignment = read_alignment(state, scanner) if scanner.accept(",") else 4 if in_lds else 1
    resumed = state.builder.section
    for output in state.outputs:
        if name != ".lcomm":
            output.reserve(symbol, elf.Home.LDS if in_lds else elf.Home.COMMON, size, alignment)
            continue
        output.switch(standard_section(".bss"))
        output.align(alignment)
        output.label(symbol)
        output.fill(size, 1, 0)
        output.set_size(symbol, size)
        output.switch(resumed)


def _identify(state: State, scanner: Scanner, _: str) -> None:
    """The name of the tool that wrote the assembly goes into the object's `.comment`."""
    name, builder = read_bytes(scanner), state.builder
    flags = elf.SectionFlag.MERGE | elf.SectionFlag.STRINGS
    comment = Section(".comment", elf.SectionType.PROGBITS, flags)
    comment.entry_size = 1
    comment = builder.sections.setdefault((comment.name, ""), comment)
    comment.data += (b"" if comment.data else b"\0") + name + b"\0"


def _ignore(_: State, scanner: Scanner, __: str) -> None:
    read_rest(scanner)


DIRECTIVES: Final[dict[str, Directive]] = {
    **dict.fromkeys((".section", ".pushsection", ".text", ".rodata", ".data", ".bss"), _section),
    **dict.fromkeys((".previous", ".popsection"), _resume_section),
    **dict.fromkeys([*_BINDINGS, *_VISIBILITIES, ".local"], _linkage),
    **dict.fromkeys((".set", ".equ", ".equiv"), _set),
    **dict.fromkeys((".comm", ".lcomm", ".amdgpu_lds"), _reserve),
    **dict.fromkeys(_IGNORED, _ignore),
    ".ident": _identify,
    ".type": _type,
    ".size": _size,
}
