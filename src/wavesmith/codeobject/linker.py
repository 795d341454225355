"""Links relocatable objects into a code object.

Sections of one kind are joined, each name is given one definition, `layout` assigns addresses, and
then every relocation is applied. An absolute address is known only at load time, so each becomes
a dynamic relocation. Debug sections are joined too, and get the addresses that the file itself
uses. Other sections that are not loaded are dropped.
"""

from wavesmith.codeobject import elf
from wavesmith.codeobject.builder import NOP, branch_field
from wavesmith.codeobject.elf import Binding, ObjectFile, Relocation, Section, SectionFlag, Symbol
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.identity import MACHINE_MASK, SETTING_SHIFTS, target_from_flags
from wavesmith.codeobject.layout import Layout
from wavesmith.codeobject.link_checks import check_agreement, is_mark, missing_library
from wavesmith.errors import Error
from wavesmith.target.processors import ANY
from wavesmith.typed import Callable, Final, final

GOT: Final = ".got"
_KEPT_FLAGS: Final = SectionFlag.ALLOC | SectionFlag.WRITE | SectionFlag.EXECUTE
_ADDRESS_SIZE: Final = 8
_ARRAYS: Final[dict[int, str]] = {
    elf.SectionType.INIT_ARRAY: ".init_array",
    elf.SectionType.FINI_ARRAY: ".fini_array",
}
_IN_DEBUG: Final = [kind for kind, formula in elf.FORMULAS.items() if not formula.relative]


def link(files: list[ObjectFile]) -> bytes:
    """The inputs are left as they were."""
    if not files:
        raise Error("there is nothing to link")
    linker = _Linker(ObjectFile(elf.OS_ABI_HSA, files[0].abi_version, _common_flags(files)))
    if len(files) > 1:
        check_agreement(files)
    linker.order_arrays(files)
    for file in files:
        linker.add(file)
    return linker.finish()


def _common_flags(files: list[ObjectFile]) -> int:
    """Code for any setting of xnack or sramecc goes with code for one setting."""
    flags = files[0].flags
    for file in files:
        if file.linked or file.os_abi != elf.OS_ABI_HSA:
            raise Error("only relocatable objects for amdhsa can be linked", file.name)
        if file.abi_version != files[0].abi_version:
            raise Error("the objects have different code object versions", file.name)
        agrees = (flags ^ file.flags) & MACHINE_MASK == 0
        for shift in SETTING_SHIFTS.values():
            ours, theirs = flags >> shift & 3, file.flags >> shift & 3
            agrees = agrees and (ours == theirs or ANY in (ours, theirs))
            flags += max(theirs - ours, 0) << shift
        if not agrees:
            first, other = [target_from_flags(each.flags, []).id for each in (files[0], file)]
            raise Error(f"code for {other} cannot be linked with code for {first}", file.name)
    return flags


@final
class _Linker:
    def __init__(self, output: ObjectFile) -> None:
        self.output = output
        self.sections: dict[tuple[str, int, int], Section] = {}
        self.globals: dict[str, Symbol] = {}
        self.groups: set[str] = set()
        self.arrays: dict[Section, tuple[Section, int]] = {}  # as `_append` has placed them
        self.pending: list[tuple[Section, Relocation, str]] = []
        self.debug_pending: list[tuple[Section, Relocation]] = []
        self.got = Section(GOT, elf.SectionType.PROGBITS, SectionFlag.ALLOC | SectionFlag.WRITE, 8)
        self.got_offsets: dict[Symbol, int] = {}

    def order_arrays(self, files: list[ObjectFile]) -> None:
        """Lists of constructors and destructors are joined by priority, whatever their file."""
        arrays: list[Section] = []
        groups: set[str] = set()
        for file in files:
            arrays += [s for s in file.sections if s.type in _ARRAYS and s.group not in groups]
            groups |= {section.group for section in file.sections if section.group}
        self.arrays = {section: self._append(section) for section in sorted(arrays, key=_priority)}

    def add(self, file: ObjectFile) -> None:
        debug = _debug_sections(file)
        places = {
            section: self.arrays.get(section) or self._append(section)
            for section in file.sections
            if (section.flags & SectionFlag.ALLOC or section in debug)
            and section.group not in self.groups
        }
        self.groups |= {section.group for section in file.sections if section.group}
        symbols = {symbol: self._add_symbol(symbol, places, file.name) for symbol in file.symbols}
        for section, (joined, start) in places.items():
            for old in section.relocations:
                if old.type == elf.RelocationType.NONE:
                    continue
                symbol = _address_zero() if old.symbol is None else symbols.get(old.symbol)
                if old.type not in elf.FORMULAS or symbol is None:
                    raise Error(f"this relocation of type {old.type} is not supported", file.name)
                if old.offset + elf.FORMULAS[old.type].size > len(section.data):
                    raise Error(f"a relocation reaches past the end of {section.name}", file.name)
                relocation = Relocation(start + old.offset, old.type, symbol, old.addend)
                if section in debug:
                    self.debug_pending.append((joined, relocation))
                else:
                    self.pending.append((joined, relocation, file.name))

    def _append(self, section: Section) -> tuple[Section, int]:
        """Add an input section to its output section; say which that is, and where it starts."""
        name = _ARRAYS.get(section.type) or elf.standard_name(section.name)
        key = (name, section.type, section.flags & _KEPT_FLAGS)
        joined = self.sections.setdefault(key, Section(key[0], key[1], key[2]))
        alignment = 1 if section.is_debug else section.alignment  # units lie end to end
        joined.alignment = max(joined.alignment, alignment)
        start = elf.align_up(joined.size, alignment)
        if section.type == elf.SectionType.NOBITS:
            joined.zeros = start + section.size
        else:
            padding = start - joined.size
            word = NOP if section.flags & SectionFlag.EXECUTE else 0
            joined.data += bytes(padding % 4) + word.to_bytes(4, "little") * (padding // 4)
            joined.data += section.data
        return joined, start

    def _add_symbol(
        self, old: Symbol, places: dict[Section, tuple[Section, int]], file: str
    ) -> Symbol:
        symbol = Symbol(old.name) if old.binding == Binding.LOCAL else self._global(old)
        home = old.section
        if not old.is_defined or (home is not None and home not in places):
            return symbol
        if symbol.is_defined and not (symbol.binding == Binding.WEAK and _is_strong(old)):
            if _is_strong(old) and symbol.binding == Binding.GLOBAL:
                raise Error(f"`{old.name}` is defined twice", file)
            return symbol
        symbol.section, symbol.home, symbol.offset = None, old.home, old.offset
        symbol.size, symbol.type, symbol.binding = old.size, old.type, old.binding
        if home is not None:
            symbol.section, start = places[home]
            symbol.offset += start
        elif old.home == elf.Home.COMMON:
            symbol.binding = Binding.WEAK  # a real definition takes its place
            room = elf.standard_section(".bss")
            room.zeros, room.alignment = old.size, max(old.offset, 1)
            symbol.section, symbol.offset = self._append(room)
        if old.binding == Binding.LOCAL and _is_worth_listing(old):
            self.output.symbols.append(symbol)
        return symbol

    def _global(self, old: Symbol) -> Symbol:
        if old.name not in self.globals:
            self.globals[old.name] = Symbol(old.name)
            self.globals[old.name].binding = old.binding
        symbol = self.globals[old.name]
        if not symbol.is_defined:
            symbol.binding = min(symbol.binding, old.binding)
        # The strictest visibility wins, and the lower numbers are the stricter ones.
        chosen = [each for each in (symbol.visibility, old.visibility) if each]
        symbol.visibility = min(chosen, default=elf.Visibility.DEFAULT)
        return symbol

    def _define_bounds(self) -> None:
        """`__start_x` and `__stop_x` are the ends of the section `x`, if nothing else is."""
        for section in self.sections.values():
            for prefix, offset in (("__start_", 0), ("__stop_", section.size)):
                symbol = self.globals.get(prefix + section.name)
                if symbol is not None and not symbol.is_defined:
                    symbol.section, symbol.offset = section, offset
        for type, name in _ARRAYS.items():
            for end in ("start", "end"):
                symbol = self.globals.get(f"__{name[1:]}_{end}")
                if symbol is not None and not symbol.is_defined:
                    empty = Section(name, type, SectionFlag.ALLOC | SectionFlag.WRITE)
                    symbol.section, size = self._append(empty)
                    symbol.offset = size if end == "end" else 0
                    symbol.visibility = elf.Visibility.HIDDEN

    def finish(self) -> bytes:
        self._define_bounds()
        self._for_each_relocation(self._plan)
        exported = []
        for symbol in self.globals.values():
            if _is_visible(symbol):
                exported.append(symbol)
            else:
                symbol.binding = Binding.LOCAL
        self.output.symbols += self.globals.values()
        sections = [*self.sections.values(), self.got] if self.got.data else self.sections.values()
        layout = Layout(self.output, [each for each in sections if not each.is_debug], exported)
        self.output.sections += [each for each in sections if each.is_debug]
        for section, relocation in self.debug_pending:
            _apply_to_debug(section, relocation)

        self._for_each_relocation(self._apply)
        for section in sections:
            for relocation in section.relocations:
                _make_relative(relocation)
        layout.fill_tables()
        return write_elf(self.output)

    def _for_each_relocation(self, step: Callable[[Section, Relocation], None]) -> None:
        for section, relocation, file in self.pending:
            try:
                step(section, relocation)
            except Error as error:
                raise Error(error.message, file) from None

    def _plan(self, section: Section, relocation: Relocation) -> None:
        """Check that the relocation can be done, and make room for what it needs."""
        symbol, formula = relocation.symbol, elf.FORMULAS[relocation.type]
        assert symbol is not None
        by_loader = formula.through_got or relocation.type == elf.RelocationType.ABS64
        if symbol.home == elf.Home.LDS:
            raise Error(f"`{symbol.name}` is an LDS symbol, which only a compiler can place")
        if symbol.section is not None and symbol.section.is_debug:
            raise Error(f"`{symbol.name}` is in {symbol.section.name}, which is not loaded")
        if not symbol.is_defined and symbol.binding != Binding.WEAK:
            if message := missing_library(symbol.name):
                raise Error(message)
        may_be_absent = by_loader and (_is_visible(symbol) or symbol.binding == Binding.WEAK)
        if not symbol.is_defined and not may_be_absent:
            raise Error(f"`{symbol.name}` is not defined")
        if formula.through_got:
            self._add_got_entry(symbol)
        elif not formula.relative and _moves(symbol):
            if not by_loader or not section.flags & SectionFlag.WRITE:
                raise Error(
                    f"the address of `{symbol.name}` is known only at load time, so it can be "
                    "stored only as 64 bits of writable data; use @rel32 or @gotpcrel32 in code"
                )
            section.relocations.append(relocation)

    def _add_got_entry(self, symbol: Symbol) -> None:
        if symbol not in self.got_offsets:
            offset = self.got_offsets[symbol] = self.got.size
            elf.patch(self.got.data, offset, _ADDRESS_SIZE, 0 if _moves(symbol) else symbol.offset)
            if _moves(symbol):
                self.got.relocations.append(Relocation(offset, elf.RelocationType.ABS64, symbol, 0))

    def _apply(self, section: Section, relocation: Relocation) -> None:
        symbol, formula = relocation.symbol, elf.FORMULAS[relocation.type]
        assert symbol is not None
        if not formula.relative and _moves(symbol):
            return
        value = symbol.address + relocation.addend
        if formula.through_got:
            value = self.got.address + self.got_offsets[symbol] + relocation.addend
        if formula.relative:
            value -= section.address + relocation.offset
        if relocation.type == elf.RelocationType.REL16:
            value = branch_field(value)
        elif formula.size == 4 and not formula.is_half and not -1 << 31 <= value < 1 << 32:
            raise Error(f"`{symbol.name}` is out of a 32-bit relocation's reach")
        elf.patch(section.data, relocation.offset, formula.size, value >> formula.shift)


def _priority(array: Section) -> int:
    """Those whose names state none come last."""
    digits = array.name.rpartition(".")[2]
    return int(digits) if digits.isdecimal() and len(digits) < 10 else 1 << 16


def _address_zero() -> Symbol:
    """What a relocation that names no symbol is relative to."""
    symbol = Symbol("")
    symbol.home = elf.Home.ABSOLUTE
    return symbol


def _debug_sections(file: ObjectFile) -> set[Section]:
    """They refer to each other, so none is kept unless all can be relocated. Code runs the same
    without them, so that is no error."""
    sections = {section for section in file.sections if section.is_debug}
    for section in sections:
        if section.type != elf.SectionType.PROGBITS or section.flags & SectionFlag.COMPRESSED:
            return set()
        for each in section.relocations:
            size = elf.FORMULAS[each.type].size if each.type in _IN_DEBUG else 0
            fits = size and each.symbol is not None and each.offset + size <= section.size
            if not fits and each.type != elf.RelocationType.NONE:
                return set()
    return sections


def _apply_to_debug(section: Section, relocation: Relocation) -> None:
    """What is not in the code object is put at 0, or at 1 where two zeros would end a list."""
    symbol, formula = relocation.symbol, elf.FORMULAS[relocation.type]
    assert symbol is not None
    value = symbol.address + relocation.addend
    if symbol.section is None and symbol.home != elf.Home.ABSOLUTE:
        value = int(section.name in (".debug_ranges", ".debug_loc"))
    elf.patch(section.data, relocation.offset, formula.size, value >> formula.shift)


def _is_strong(symbol: Symbol) -> bool:
    return symbol.binding == Binding.GLOBAL and symbol.home != elf.Home.COMMON


def _is_visible(symbol: Symbol) -> bool:
    """Whether the loader is told of it."""
    shown = symbol.visibility in (elf.Visibility.DEFAULT, elf.Visibility.PROTECTED)
    return shown and symbol.binding != Binding.LOCAL


def _is_worth_listing(symbol: Symbol) -> bool:
    plain = symbol.type not in (elf.SymbolType.SECTION, elf.SymbolType.FILE)
    return plain and not symbol.name.startswith(elf.PRIVATE_PREFIX) and not is_mark(symbol.name)


def _moves(symbol: Symbol) -> bool:
    """Whether its address depends on where code objects are loaded."""
    return symbol.section is not None or (not symbol.is_defined and _is_visible(symbol))


def _make_relative(relocation: Relocation) -> None:
    """The loader has to look up only the symbols that this code object does not define."""
    symbol = relocation.symbol
    if symbol is not None and symbol.is_defined:
        relocation.type, relocation.symbol = elf.RelocationType.RELATIVE64, None
        relocation.addend += symbol.address
