"""Describes compiled functions in DWARF 4: their lines, and the calls that were inlined in them.

Places in the code are given by labels, so the text stays right when it is edited and assembled.
"""

import struct

from wavesmith.codeobject.dwarf.line_table import NO_NAME, Loc, SourceFile
from wavesmith.codeobject.dwarf.numbers import ADDRESS_SIZE, Attribute, Form, Tag, leb128
from wavesmith.codeobject.elf import name_bytes, standard_section
from wavesmith.codeobject.output import Output
from wavesmith.ir.locations import Location, Position, Subprogram
from wavesmith.mc.expressions import Expression, reference
from wavesmith.typed import Final, final

_VERSION: Final = 4
_HEADER_SIZE: Final = 11  # of a unit
_WAS_INLINED: Final = 1
_NEW_BASE: Final = -1  # in a list of ranges: those that follow count from the next address
_MOST_COLUMN: Final = 0xFFFF  # as LLVM has it

_DECLARATION: Final = [
    *(Attribute.NAME, Form.STRING, Attribute.LINKAGE_NAME, Form.STRING),
    *(Attribute.DECL_FILE, Form.UDATA, Attribute.DECL_LINE, Form.UDATA),
]
_CALL: Final = [
    *(Attribute.ABSTRACT_ORIGIN, Form.REF4, Attribute.CALL_FILE, Form.UDATA),
    *(Attribute.CALL_LINE, Form.UDATA, Attribute.CALL_COLUMN, Form.UDATA),
    *(Attribute.RANGES, Form.SEC_OFFSET),
]
_UNIT: Final = 1
_ABSTRACT: Final = 2
_PARAMETER: Final = 3
# Each of these is followed by its twin for an entry that has children.
_FUNCTION: Final = 4
_INLINED: Final = 6
_CODE: Final = [Attribute.LOW_PC, Form.ADDR, Attribute.HIGH_PC, Form.DATA4]
# By abbreviation: the tag, whether it has children, and each attribute with its form.
_ABBREVIATIONS: Final = {
    _UNIT: [
        *(Tag.COMPILE_UNIT, 1, Attribute.PRODUCER, Form.STRING, Attribute.NAME, Form.STRING),
        *(Attribute.COMP_DIR, Form.STRING, Attribute.LOW_PC, Form.ADDR),
        *(Attribute.STMT_LIST, Form.SEC_OFFSET, Attribute.RANGES, Form.SEC_OFFSET),
    ],
    _ABSTRACT: [Tag.SUBPROGRAM, 0, *_DECLARATION, Attribute.INLINE, Form.DATA1],
    _PARAMETER: [Tag.FORMAL_PARAMETER, 0, Attribute.NAME, Form.STRING],
    _FUNCTION: [Tag.SUBPROGRAM, 0, *_DECLARATION, *_CODE],
    _FUNCTION + 1: [Tag.SUBPROGRAM, 1, *_DECLARATION, *_CODE],
    _INLINED: [Tag.INLINED_SUBROUTINE, 0, *_CALL],
    _INLINED + 1: [Tag.INLINED_SUBROUTINE, 1, *_CALL],
}


@final
class _Scope:
    """The code of a function, or of a call that was inlined."""

    def __init__(self, function: Subprogram) -> None:
        self.function = function
        self.bounds: list[str] = []  # the labels where each of its ranges starts and ends
        self.calls: dict[tuple[Position, Subprogram], _Scope] = {}


@final
class DebugInfo:
    """It is told of each function's locations as the code is put down. `finish` comes last."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self.files: dict[tuple[str, str], int] = {}
        self.functions: list[tuple[str, _Scope]] = []  # each with its symbol
        self.callees: dict[Subprogram, int] = {}  # where each one's entry is in the unit
        self.range_lists: list[list[list[str]]] = []  # of runs of bounds, each after its base
        self.open: list[_Scope] = []  # the function, and the calls that the code is now in
        self.labels = 0

    def begin(self, symbol: str, function: Subprogram | None) -> None:
        if function is not None:
            self.open = [_Scope(function)]
            self.open[0].bounds.append(self._label())
            self.functions.append((symbol, self.open[0]))
            self._file(function.directory, function.file)
        elif self.files:  # or it would seem to go on with the last line of the one before
            self.output.locate(Loc(1, 0, 0))

    def locate(self, location: Location) -> None:
        scopes = [self.open[0]]
        for depth in range(len(location) - 1, 0, -1):
            call, callee = location[depth], location[depth - 1].function
            scope = scopes[-1].calls.get((call, callee))
            if scope is None:
                scope = scopes[-1].calls[call, callee] = _Scope(callee)
                self.callees[callee] = 0
                self._file(call.directory, call.file)
                self._file(callee.directory, callee.file)
            scopes.append(scope)
        if scopes[-1] is not self.open[-1]:
            label = self._label()
            for scope in scopes + self.open:
                if (scope in scopes) != (scope in self.open):
                    scope.bounds.append(label)
            self.open = scopes
        place = location[0]
        column = place.column if place.column <= _MOST_COLUMN else 0
        self.output.locate(Loc(self._file(place.directory, place.file), place.line, column))

    def end(self, label: str) -> None:
        for scope in self.open:
            scope.bounds.append(label)
        self.open = []

    def finish(self) -> None:
        if not self.functions:
            return
        output = self.output
        self._start(".debug_abbrev")
        for number, fields in _ABBREVIATIONS.items():
            output.data(_numbers([number, *fields, 0, 0]))
        output.value(0, 1)
        self._start(".debug_info")
        self._unit()
        output.switch(standard_section(".debug_ranges"))
        for number, runs in enumerate(self.range_lists):
            output.label(f".Ldebug_ranges{number}")
            for run in runs:
                output.value(_NEW_BASE, ADDRESS_SIZE)
                output.value(reference(run[0]), ADDRESS_SIZE)
                for label in run[1:]:
                    output.distance(run[0], label, ADDRESS_SIZE)
            output.fill(2, ADDRESS_SIZE, 0)
        self._start(".debug_line")

    def _label(self) -> str:
        self.labels += 1
        name = f".Ldebug{self.labels}"
        self.output.label(name)
        return name

    def _file(self, directory: str, name: str) -> int:
        number = self.files.get((directory, name))
        if number is None:
            number = self.files[directory, name] = len(self.files) + 1
            self.output.source_file(number, SourceFile(_bytes(directory), _bytes(name)))
        return number

    def _start(self, section: str) -> None:
        self.output.switch(standard_section(section))
        self.output.label(f".L{section[1:]}")

    def _unit(self) -> None:
        output, first = self.output, self.functions[0][1].function
        whole = Expression("-", [reference(".Ldebug_info_end"), reference(".Ldebug_info")])
        output.value(Expression("-", [whole, 4]), 4)
        output.value(_VERSION, 2)
        output.value(reference(".Ldebug_abbrev"), 4)
        output.value(ADDRESS_SIZE, 1)
        # A relative directory is in the line table too, and readers would join the two.
        directory = first.directory if first.directory.startswith("/") else ""
        names = [b"Wavesmith", _bytes(first.file) or NO_NAME, _bytes(directory)]
        offset = _HEADER_SIZE + self._entry(_UNIT, names, bytes(ADDRESS_SIZE)) + 8
        output.value(reference(".Ldebug_line"), 4)
        self._ranges([[scope.bounds[0], *scope.bounds] for _, scope in self.functions])
        for callee in self.callees:
            self.callees[callee] = offset
            offset += self._declare(_ABSTRACT, callee, "", bytes([_WAS_INLINED]))
        for symbol, scope in self.functions:
            start, end, parameters = scope.bounds[0], scope.bounds[1], scope.function.parameters
            has_children = bool(parameters or scope.calls)
            self._declare(_FUNCTION + has_children, scope.function, symbol, b"")
            output.value(reference(start), ADDRESS_SIZE)
            output.distance(start, end, 4)
            for name in parameters:
                self._entry(_PARAMETER, [_bytes(name)], b"")
            self._calls(scope, start)
            output.fill(int(has_children), 1, 0)
        output.value(0, 1)
        output.label(".Ldebug_info_end")

    def _entry(self, abbreviation: int, strings: list[bytes], rest: bytes) -> int:
        """Gives its size so far."""
        self.output.value(abbreviation, 1)
        for string in strings:
            self.output.data(string + b"\0")
        self.output.data(rest)
        return 1 + sum([len(string) + 1 for string in strings]) + len(rest)

    def _declare(self, abbreviation: int, function: Subprogram, symbol: str, rest: bytes) -> int:
        name = _bytes(function.name or symbol or function.linkage_name) or NO_NAME
        linkage_name = _bytes(symbol or function.linkage_name) or name
        place = _numbers([self.files[function.directory, function.file], function.line])
        return self._entry(abbreviation, [name, linkage_name], place + rest)

    def _calls(self, caller: _Scope, base: str) -> None:
        for (call, callee), scope in caller.calls.items():
            place = _numbers([self.files[call.directory, call.file], call.line, call.column])
            origin = struct.pack("<I", self.callees[callee])
            self._entry(_INLINED + bool(scope.calls), [], origin + place)
            self._ranges([[base, *scope.bounds]])
            self._calls(scope, base)
            self.output.fill(int(bool(scope.calls)), 1, 0)

    def _ranges(self, runs: list[list[str]]) -> None:
        self.output.value(reference(f".Ldebug_ranges{len(self.range_lists)}"), 4)
        self.range_lists.append(runs)


def _numbers(values: list[int]) -> bytes:
    return b"".join([leb128(value) for value in values])


def _bytes(text: str) -> bytes:
    return name_bytes(text.replace("\0", "?"))
