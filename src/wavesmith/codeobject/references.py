"""Finds what in an object file refers to a place, and gives each such place a name.

Linking leaves no record of the distances that it fills in. Code takes an address by adding two
literals to the result of `s_getpc_b64`, so that sequence is looked for. With these references as
symbols again, the text assembles to the same program wherever a linker puts its sections.
"""

from bisect import bisect_right

from wavesmith.codeobject import elf
from wavesmith.codeobject.elf import Binding, Relocation, RelocationType, Section, Symbol
from wavesmith.codeobject.linker import GOT
from wavesmith.mc.expressions import wrap
from wavesmith.mc.inst import Inst
from wavesmith.target.registers import LITERAL

_SEQUENCE_LENGTH = 8  # waits and a sign extension may come between the three instructions


class Names:
    """The symbols of a file by place, with unique names, and labels for the other places."""

    def __init__(self, file: elf.ObjectFile) -> None:
        self.file = file
        self.by_place: dict[Section, dict[int, list[Symbol]]] = {each: {} for each in file.sections}
        self.names: dict[Symbol, str] = {}
        self._taken = {symbol.name for symbol in file.symbols if symbol.binding != Binding.LOCAL}
        self._anchors: dict[Section, list[Symbol]] = {each: [] for each in file.sections}
        for symbol in sorted(file.symbols, key=lambda symbol: symbol.offset):
            section = symbol.section
            if symbol.binding != Binding.LOCAL:
                self.names[symbol] = symbol.name
            if section is None or not symbol.name or symbol.type == elf.SymbolType.SECTION:
                continue
            if 0 <= symbol.offset <= section.size:
                self._add(symbol, section)
                # A linker refuses a fixed distance to a symbol that another file could replace.
                if symbol.binding == Binding.LOCAL or symbol.visibility != elf.Visibility.DEFAULT:
                    self._anchors[section].append(symbol)

    def _add(self, symbol: Symbol, section: Section) -> None:
        if symbol not in self.names:
            name = symbol.name
            while name in self._taken:
                name = f"{symbol.name}.{len(self._taken)}" + "_" * (len(name) - len(symbol.name))
            self._taken.add(name)
            self.names[symbol] = name
        self.by_place[section].setdefault(symbol.offset, []).append(symbol)

    def name(self, symbol: Symbol) -> str:
        return self.names.get(symbol, symbol.name)

    def label(self, section: Section, offset: int) -> Symbol:
        """A private label at this place."""
        for symbol in self.by_place[section].get(offset, []):
            if symbol.name.startswith(elf.PRIVATE_PREFIX):
                return symbol
        stem = "" if section.name == ".text" else section.name.lstrip(".") + "_"
        symbol = Symbol(f"{elf.PRIVATE_PREFIX}{stem}{section.address + offset:x}", section, offset)
        self._add(symbol, section)
        return symbol

    def near(self, section: Section, offset: int) -> tuple[Symbol, int]:
        """A symbol at or before this place, and the distance from it."""
        anchors = self._anchors[section]
        index = bisect_right(anchors, offset, key=lambda symbol: symbol.offset)
        if index and offset - anchors[index - 1].offset < max(anchors[index - 1].size, 1):
            return anchors[index - 1], offset - anchors[index - 1].offset
        return self.label(section, 0), offset

    def section_at(self, address: int) -> Section | None:
        """The one that holds the address, or else the nearest before it."""
        before = [each for each in self.file.sections if each.size and 0 < each.address <= address]
        return max(before, key=lambda section: section.address, default=None)

    def spelled(self, relocation: Relocation) -> Relocation:
        """The same reference as a relocatable object would have it, to a symbol with a name."""
        symbol, addend, kind = relocation.symbol, relocation.addend, relocation.type
        section = None if symbol is None else symbol.section
        if kind == RelocationType.RELATIVE64 and (section := self.section_at(addend)):
            kind, addend = RelocationType.ABS64, addend - section.address
            exact = self.by_place[section].get(addend)
            symbol, addend = (exact[0], 0) if exact else self.near(section, addend)
        elif symbol is not None and section is not None and symbol.type == elf.SymbolType.SECTION:
            symbol = self.label(section, 0)
        return Relocation(relocation.offset, kind, symbol, addend)


def taken_addresses(section: Section, code: dict[int, Inst], names: Names) -> list[Relocation]:
    """The relocations that linking resolved in `code`, which holds instructions by offset."""
    found: list[Relocation] = []
    listed = list(code.items())
    for index, (offset, inst) in enumerate(listed):
        if inst.form.instruction.name != "s_getpc_b64":
            continue
        following = listed[index + 1 : index + _SEQUENCE_LENGTH]
        low = _addition(following, "s_add_u32", inst.operands[0])
        high = _addition(following, "s_addc_u32", inst.operands[0] + 1)
        if low is not None and high is not None:
            base = offset + inst.size()
            distance = wrap(code[high].literal << 32 | code[low].literal)
            found += _pair(names, section.address + base + distance, base, low + 4, high + 4)
    return found


def _addition(following: list[tuple[int, Inst]], name: str, register: int) -> int | None:
    """Where a literal is added to the register."""
    for offset, inst in following:
        if inst.form.instruction.name == name and register in inst.operands[1:]:
            return offset if LITERAL in inst.operands[1:] else None
    return None


def _pair(names: Names, address: int, base: int, low: int, high: int) -> list[Relocation]:
    section = names.section_at(address)
    if section is None:
        return []
    offset = address - section.address
    kinds = RelocationType.REL32_LO, RelocationType.REL32_HI
    symbol, addend = _got_entry(names, section, offset) if section.name == GOT else None, 0
    if symbol is None:
        symbol, addend = names.near(section, offset)
    else:
        kinds = RelocationType.GOTPCREL32_LO, RelocationType.GOTPCREL32_HI
    return [
        Relocation(place, kind, symbol, addend + place - base)
        for place, kind in zip((low, high), kinds, strict=True)
    ]


def _got_entry(names: Names, got: Section, offset: int) -> Symbol | None:
    for relocation in got.relocations:
        if relocation.offset == offset:
            entry = names.spelled(relocation)
            return None if entry.addend or entry.type not in elf.FORMULAS else entry.symbol
    return None
