"""From an address in anyone's object file to the source that it was compiled from.

Debug information never changes a result, so what is damaged or unknown in it is passed over, and
the code that it describes has no source.
"""

import inspect
import io
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from wavesmith.codeobject.dwarf.line_reader import LineProgram, Row
from wavesmith.codeobject.dwarf.numbers import ADDRESS_SIZE
from wavesmith.codeobject.elf import FORMULAS, ObjectFile, Section, SectionFlag, patch
from wavesmith.errors import printable
from wavesmith.interrupts import poll
from wavesmith.lazy import cached_property
from wavesmith.typed import Iterator

_SPACING = 1 << 40  # between the addresses that a relocatable object's code sections are given
_FUNCTION, _INLINED = "DW_TAG_subprogram", "DW_TAG_inlined_subroutine"
_PARAMETER_LISTS = (_FUNCTION, "DW_TAG_GNU_formal_parameter_pack")
_ORIGINS = ("DW_AT_abstract_origin", "DW_AT_specification")
_LONGEST_CHAIN = 8  # of those; it also ends a cycle


class Frame(NamedTuple):
    """A place in the source. A `line` or `column` of 0 means that there is none."""

    file: str
    line: int
    column: int
    function: str


def describe_frames(frames: list[Frame]) -> str:
    """`a.h:4, inlined at k.hip:12`, or nothing if no frame has a line."""
    places = [f"{printable(each.file)}:{each.line}" for each in frames if each.line and each.file]
    return ", inlined at ".join(dict.fromkeys(places))


@dataclass
class _Scope:
    """The code of a function, or of one call that was inlined."""

    name: str
    ranges: list[range]
    call: list[int]  # the file, line and column that it was inlined at
    calls: list["_Scope"] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)


class _Sequence(NamedTuple):
    rows: list[Row]
    paths: dict[int, str]


class SourceMap:
    def __init__(self, file: ObjectFile) -> None:
        self._file = file
        code = [section for section in file.sections if section.flags & SectionFlag.EXECUTE]
        self._starts = {
            section: section.address if file.linked else number * _SPACING
            for number, section in enumerate(code, 1)
        }

    def address(self, section: Section, offset: int) -> int:
        """Of a place in code, whether the file is linked or not."""
        return self._starts[section] + offset

    def frames(self, address: int) -> list[Frame]:
        """Where the code stands, then each call that it was inlined into."""
        for rows, paths in self._sequences:
            if rows[0].address <= address < rows[-1].address:
                row = rows[bisect_right(rows, address, key=lambda row: row.address) - 1]
                place = Frame(paths.get(row.file, ""), max(row.line, 0), row.column, "")
                return list(self._unwind(place, paths, address)) or [place]
        return []

    def parameters(self, address: int) -> list[str]:
        """The names of those of the function at this address."""
        scopes = self._scopes_at(address)
        return scopes[0].parameters if scopes else []

    def _unwind(self, place: Frame, paths: dict[int, str], address: int) -> Iterator[Frame]:
        for scope in reversed(self._scopes_at(address)):
            yield place._replace(function=scope.name)
            file, line, column = scope.call
            place = Frame(paths.get(file, ""), line, column, "")

    def _scopes_at(self, address: int) -> list[_Scope]:
        """The outermost first."""
        chain, inner = [], self._functions
        while found := [each for each in inner if any(address in r for r in each.ranges)]:
            chain.append(found[0])
            inner = found[0].calls
        return chain

    def _is_code(self, address: int) -> bool:
        """A linker leaves what it has discarded at an address where there is none."""
        return any(0 <= address - start < each.size for each, start in self._starts.items())

    @cached_property
    def _sections(self) -> dict[str, bytes]:
        """With their relocations applied."""
        sections: dict[str, bytes] = {}
        for section in self._file.sections:
            if section.is_debug and not section.group:
                data = section.data.copy()
                for each in section.relocations:
                    if each.symbol is not None and each.symbol.section and each.type in FORMULAS:
                        start = self._starts.get(each.symbol.section, 0)
                        value = start + each.symbol.offset + each.addend
                        patch(data, each.offset, FORMULAS[each.type].size, value)
                sections[section.name] = bytes(data)
        return sections

    def _units(self) -> list[Any]:
        """Fresh ones, since threads cannot share pyelftools' streams."""
        given: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
        for name, data in self._sections.items():
            if (key := f"{name[1:]}_sec") in given:
                given[key] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
        given["config"] = DwarfConfig(True, "AMDGPU", ADDRESS_SIZE)
        units = []
        with suppress(Exception):  # pyelftools lets many kinds through on damaged input
            for unit in DWARFInfo(**given).iter_CUs():
                units.append(unit)
        return units

    @cached_property
    def _sequences(self) -> list[_Sequence]:
        directories = {}
        for unit in self._units():
            with suppress(Exception):
                top = unit.get_top_DIE()
                directories[_value(top, "DW_AT_stmt_list", -1)] = _text(top, "DW_AT_comp_dir")
        found, offset = [], 0
        with suppress(ValueError, LookupError, ZeroDivisionError):
            while offset < len(self._sections[".debug_line"]):
                program = LineProgram(self._sections, offset, directories.get(offset, ""))
                for rows in program.sequences():
                    if self._is_code(rows[0].address):
                        found.append(_Sequence(rows, program.paths))
                offset = program.end
        return found

    @cached_property
    def _functions(self) -> list[_Scope]:
        found: list[_Scope] = []
        for unit in self._units():
            with suppress(Exception):
                found += _functions_of(unit)
        return [each for each in found if each.ranges and self._is_code(each.ranges[0].start)]


def _functions_of(unit: Any) -> list[_Scope]:
    """Entries are read in order, as a damaged link to a sibling could lead round in a circle."""
    functions: list[_Scope] = []
    parents: list[tuple[str, _Scope]] = [("", _Scope("", [], []))]  # each one's tag, and its scope
    offset, end = unit.cu_die_offset, unit.cu_offset + unit.size
    while offset < end:
        poll()
        entry = unit.get_DIE_from_refaddr(offset)
        offset += entry.size
        parent, scope = parents[-1]
        if entry.is_null():
            parents.pop()
        elif entry.tag in (_FUNCTION, _INLINED):
            call = [int(_value(entry, f"DW_AT_call_{x}", 0)) for x in ("file", "line", "column")]
            siblings = functions if entry.tag == _FUNCTION else scope.calls
            ranges = _ranges(entry)
            scope = _Scope(_name(entry) if ranges else "", ranges, call)
            siblings.append(scope)
        elif entry.tag == "DW_TAG_formal_parameter" and parent in _PARAMETER_LISTS and scope.ranges:
            scope.parameters.append(_name(entry))
        if entry.has_children:
            parents.append((entry.tag, scope))
    return functions


def _ranges(entry: Any) -> list[range]:
    if "DW_AT_high_pc" in entry.attributes:
        low, high = _value(entry, "DW_AT_low_pc", 0), entry.attributes["DW_AT_high_pc"]
        return [range(low, high.value + (0 if high.form.startswith("DW_FORM_addr") else low))]
    if "DW_AT_ranges" not in entry.attributes:
        return []
    ranges, base = [], _value(entry.cu.get_top_DIE(), "DW_AT_low_pc", 0)
    lists = entry.dwarfinfo.range_lists()
    for each in lists.get_range_list_at_offset(_value(entry, "DW_AT_ranges", 0), entry.cu):
        if hasattr(each, "base_address"):
            base = each.base_address
        else:
            start = 0 if each.is_absolute else base
            ranges.append(range(start + each.begin_offset, start + each.end_offset))
    return ranges


def _value(entry: Any, attribute: str, default: Any) -> Any:
    return entry.attributes[attribute].value if attribute in entry.attributes else default


def _text(entry: Any, attribute: str) -> str:
    return str(_value(entry, attribute, b""), "utf-8", "replace")


def _name(entry: Any) -> str:
    for _ in range(_LONGEST_CHAIN):
        links = [link for link in _ORIGINS if link in entry.attributes]
        if "DW_AT_name" in entry.attributes or not links:
            break
        entry = entry.get_DIE_from_attribute(links[0])
    return _text(entry, "DW_AT_name")
