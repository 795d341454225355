"""Directives that put bytes down: numbers, strings, padding, alignment and relocations."""

import struct

from wavesmith.assembler.state import Directive, State, read_bytes, read_string
from wavesmith.codeobject.builder import field_bytes
from wavesmith.codeobject.dwarf.numbers import leb128
from wavesmith.codeobject.elf import MAX_ALIGNMENT, RelocationType
from wavesmith.codeobject.text import ALIGN_SUFFIXES, RELOCATION_TYPES
from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.mc.scanner import END, Scanner
from wavesmith.typed import Final

_INTEGER_SIZES: Final = {
    ".byte": 1,
    **dict.fromkeys((".short", ".2byte", ".hword", ".value"), 2),
    **dict.fromkeys((".long", ".4byte", ".int"), 4),
    **dict.fromkeys((".quad", ".8byte"), 8),
}
_FLOAT_FORMATS: Final = {".float": "<f", ".single": "<f", ".double": "<d"}
_FLOAT: Final = re.compile(r"(?i)[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|infinity|inf|nan)")
# By directive, the size of the value that it pads with.
_ALIGNMENTS: Final = {".align": 1} | {
    stem + suffix: size
    for stem in (".balign", ".p2align")
    for size, suffix in ALIGN_SUFFIXES.items()
}
_RELOCATIONS: Final = {name: kind for kind, name in RELOCATION_TYPES.items()} | {
    "BFD_RELOC_NONE": RelocationType.NONE,
    "BFD_RELOC_32": RelocationType.ABS32,
    "BFD_RELOC_64": RelocationType.ABS64,
}


def _put(state: State, data: bytes) -> None:
    for output in state.outputs:
        output.data(data)


def _pad(state: State, count: int, size: int, value: int) -> None:
    for output in state.outputs:
        output.fill(count, size, value)


def _integers(state: State, scanner: Scanner, name: str) -> None:
    more = scanner.peek() != END
    while more:
        start = scanner.start()
        value = state.expression(scanner)
        try:
            for output in state.outputs:
                output.value(value, _INTEGER_SIZES[name])
        except Error as error:
            raise scanner.error(error.message, start) from None
        more = scanner.accept(",")


def _floats(state: State, scanner: Scanner, name: str) -> None:
    more = True
    while more:
        match = _FLOAT.match(scanner.text, scanner.start())
        if match is None:
            raise scanner.error("expected a decimal number")
        try:
            _put(state, struct.pack(_FLOAT_FORMATS[name], float(match[0])))
        except OverflowError:
            raise scanner.error(f"the number is too large for {name}") from None
        scanner.position = match.end()
        more = scanner.accept(",")


def _strings(state: State, scanner: Scanner, name: str) -> None:
    more = True
    while more:
        _put(state, read_bytes(scanner) + (b"" if name == ".ascii" else b"\0"))
        more = scanner.accept(",") or scanner.peek() == '"'


def _variable_length(state: State, scanner: Scanner, name: str) -> None:
    more = True
    while more:
        value = state.constant(scanner)
        if name == ".uleb128":
            value %= 1 << 64
        _put(state, leb128(value, name == ".sleb128"))
        more = scanner.accept(",")


def _space(state: State, scanner: Scanner, _: str) -> None:
    count = state.count(scanner, "the size")
    _pad(state, count, 1, state.constant(scanner) if scanner.accept(",") else 0)


def _fill(state: State, scanner: Scanner, _: str) -> None:
    count = state.count(scanner, "the count")
    size = state.count(scanner, "the size", 8) if scanner.accept(",") else 1
    value = state.constant(scanner) if scanner.accept(",") else 0
    field_bytes(value, min(size, 4))  # a wider field has zeros above its low dword
    _pad(state, count, size, value & (1 << 8 * min(size, 4)) - 1)


def _origin(state: State, scanner: Scanner, _: str) -> None:
    section = state.builder.section
    place = state.builder.evaluator().value(state.expression(scanner))
    if place.minus is not None or (place.plus is not None and place.plus.section is not section):
        raise Error(".org takes an offset or a place in this section")
    count = place.constant + (0 if place.plus is None else place.plus.offset) - section.size
    if count < 0:
        raise Error(".org cannot move backwards")
    _pad(state, count, 1, state.constant(scanner) if scanner.accept(",") else 0)


def read_alignment(state: State, scanner: Scanner) -> int:
    start = scanner.start()
    alignment = max(1, state.count(scanner, "the alignment", MAX_ALIGNMENT))
    if alignment & alignment - 1:
        raise scanner.error("the alignment must be a power of two", start)
    return alignment


def _align(state: State, scanner: Scanner, name: str) -> None:
    if name.startswith(".p2"):
        alignment = 1 << state.count(scanner, "the power", MAX_ALIGNMENT.bit_length() - 1)
    else:
        alignment = read_alignment(state, scanner)
    value = size = 0
    if scanner.accept(",") and scanner.peek() != ",":
        value, size = state.constant(scanner), _ALIGNMENTS[name]
    limit = state.count(scanner, "the limit") if scanner.accept(",") else 0
    for output in state.outputs:
        output.align(alignment, value, size, limit)


def _relocation(state: State, scanner: Scanner, _: str) -> None:
    place = state.expression(scanner)
    scanner.expect(",")
    names = list(_RELOCATIONS)
    kind = _RELOCATIONS[names[scanner.choice("the relocation's type", names)]]
    value = state.expression(scanner) if scanner.accept(",") else 0
    for output in state.outputs:
        output.relocate(place, kind, value)


def _include_bytes(state: State, scanner: Scanner, _: str) -> None:
    data = state.source.read(read_string(scanner), state.statement.file)[1]
    if scanner.accept(","):
        data = data[state.count(scanner, "the number of bytes to skip", len(data)) :]
    if scanner.accept(","):
        data = data[: state.count(scanner, "the count")]
    state.source.spend(0, len(data))
    _put(state, data)


DIRECTIVES: Final[dict[str, Directive]] = {
    **dict.fromkeys(_INTEGER_SIZES, _integers),
    **dict.fromkeys(_FLOAT_FORMATS, _floats),
    **dict.fromkeys(_ALIGNMENTS, _align),
    **dict.fromkeys((".ascii", ".asciz", ".string"), _strings),
    **dict.fromkeys((".uleb128", ".sleb128"), _variable_length),
    **dict.fromkeys((".zero", ".space", ".skip"), _space),
    ".fill": _fill,
    ".org": _origin,
    ".reloc": _relocation,
    ".incbin": _include_bytes,
}
