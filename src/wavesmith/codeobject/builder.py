"""Builds a relocatable object. The compiler and the assembler both end here.

Bytes go straight into their section. A field that depends on a symbol is left as zeros with a
fixup, which `finish` either fills in or turns into a relocation.
"""

from wavesmith.codeobject import descriptor, elf
from wavesmith.codeobject.dwarf.line_table import LineTable, Loc, SourceFile
from wavesmith.codeobject.elf import Binding, ObjectFile, Section, SectionType, Symbol
from wavesmith.codeobject.evaluate import Evaluator, Value
from wavesmith.codeobject.identity import HSA, OS_ABIS, elf_flags
from wavesmith.codeobject.metadata import ISA_NOTE, PAL_REGISTERS_NOTE, Document, note, pack_note
from wavesmith.codeobject.output import Output
from wavesmith.errors import Error
from wavesmith.lazy import IMPORTING, partial
from wavesmith.mc.encoder import encode
from wavesmith.mc.expressions import SYMBOL, Expression, reference
from wavesmith.mc.inst import Inst
from wavesmith.target.operands import Kind
from wavesmith.target.processors import Target
from wavesmith.typed import Callable, Final, Mapping, final

NOP: Final = 0xBF800000
MAX_SECTION_BYTES: Final = 1 << 30
_MOST_FAULTY_DEFINITIONS: Final = 50  # each may have followed a long chain of others
_BRANCH_SIZE: Final = 2
_BY_SPECIFIER: Final = {formula.specifier: kind for kind, formula in elf.FORMULAS.items()}
# Without a specifier: by the field's size, and by whether it is relative.
_PLAIN_TYPES: Final = {
    (formula.size, formula.relative): kind
    for kind, formula in elf.FORMULAS.items()
    if not formula.is_half and not formula.through_got
}


@final
class Origin:
    """A statement of assembly, with what a message about it needs."""

    def __init__(self, text: str, file: str, line: int) -> None:
        self.text = text
        self.file = file
        self.line = line
        self.expansion: Origin | None = None  # the use of the macro that it came from


@final
class _Fixup:
    def __init__(
        self, section: Section, size: int, value: Expression, relative: bool, origin: Origin
    ) -> None:
        self.section = section
        self.offset = section.size
        self.size = size
        self.value = value
        self.relative = relative
        self.origin = origin


@final
class ObjectBuilder(Output):
    def __init__(self, target: Target, version: int) -> None:
        super().__init__(target, version)
        self.origin = Origin("", "", 0)  # the assembler keeps this at the statement in hand
        self.origins: dict[tuple[Section, int], Origin] | None = None  # of instructions, if wanted
        self.section = elf.standard_section(".text")
        self.section.alignment = 4
        self.sections = {(".text", ""): self.section}
        self.symbols: dict[str, Symbol] = {}
        self.variables: dict[str, int | Expression] = {}
        self.errors: list[tuple[Error, Origin]] = []  # those that `finish` found
        self.lines = LineTable()
        self._loc: Loc | None = None  # until there is something for it to describe
        self._definitions: dict[str, Origin] = {}
        self._deferred: list[tuple[Callable[[Evaluator], None], Origin]] = []  # until `finish`
        self._fixups: list[_Fixup] = []

    def symbol(self, name: str) -> Symbol:
        if name not in self.symbols:
            self.symbols[name] = Symbol(name)
        return self.symbols[name]

    def evaluator(self) -> Evaluator:
        return Evaluator(self.symbols, self.variables, self.target)

    def settled(self, expression: Expression) -> int | Expression:
        """Its value, if that depends on no label and on nothing that is yet to be defined."""
        evaluator = self.evaluator()
        is_known = evaluator.is_absolute(expression, set())
        return evaluator.constant(expression) if is_known else expression

    def switch(self, section: Section) -> None:
        self.section = self.sections.setdefault((section.name, section.group), section)
        if section.group:
            self.symbol(section.group)

    def declare(self, name: str, symbol_type: int, binding: int, visibility: int) -> None:
        symbol = self.symbol(name)
        if symbol.type != elf.SymbolType.HSA_KERNEL:
            symbol.type = symbol_type or symbol.type
        symbol.binding = binding or symbol.binding
        symbol.visibility = visibility or symbol.visibility

    def reserve(self, name: str, home: int, size: int, alignment: int) -> None:
        symbol = self.fresh(name)
        symbol.home, symbol.size, symbol.offset = home, size, alignment
        self.declare(name, elf.SymbolType.OBJECT, symbol.binding or Binding.GLOBAL, 0)

    def fresh(self, name: str) -> Symbol:
        """The symbol of this name, which must not have been defined."""
        symbol = self.symbol(name)
        if symbol.is_defined or name in self.variables:
            raise Error(f"`{name}` is already defined")
        return symbol

    def label(self, name: str) -> None:
        symbol = self.fresh(name)
        symbol.section, symbol.offset = self.section, self.section.size

    def assign(self, name: str, value: int | Expression) -> None:
        if name not in self.variables:
            self.fresh(name)
        self.variables[name] = value
        self._definitions[name] = self.origin

    def set_size(self, name: str, size: int | Expression) -> None:
        if isinstance(size, int):
            self.symbol(name).size = size
        else:
            self._deferred.append((partial(_set_size, self.symbol(name), size), self.origin))

    def instruction(self, inst: Inst) -> None:
        self.encoded(inst, encode(inst, self.target))

    def encoded(self, inst: Inst, code: bytes) -> None:
        expression = inst.expression
        if self.origins is not None:
            self.origins[self.section, self.section.size] = self.origin
        if expression is not None and is_branch(inst):
            self._add_fixup(_BRANCH_SIZE, expression, True)
        elif expression is not None:
            self._add_fixup(4, expression, _is_relative(expression)).offset += len(code) - 4
        self.data(code)

    def data(self, data: bytes) -> None:
        if self._loc is not None and data:
            self._add_row()
        if self.section.type != SectionType.NOBITS:
            self.section.data += data
        elif any(data):
            raise Error(f"section {self.section.name} can hold only zeros")
        else:
            self.section.zeros += len(data)

    def value(self, value: int | Expression, size: int) -> None:
        if isinstance(value, int):
            self.data(field_bytes(value, size))
        else:
            self._add_fixup(size, value, False)
            self.data(bytes(size))

    def distance(self, start: str, end: str, size: int) -> None:
        self.value(self.symbols[end].offset - self.symbols[start].offset, size)

    def relocate(self, place: int | Expression, kind: int, value: int | Expression) -> None:
        self._deferred.append((partial(_relocate, self.section, place, kind, value), self.origin))

    def fill(self, count: int, size: int, value: int) -> None:
        if value == 0 and self.section.type == SectionType.NOBITS:
            if self.section.zeros + count * size >= 1 << 63:
                raise Error(f"section {self.section.name} would be too large for any address space")
            self.section.zeros += count * size
        elif self.section.size + count * size > MAX_SECTION_BYTES:
            raise Error(f"section {self.section.name} would be larger than 1 GiB")
        else:
            self.data(field_bytes(value, size) * count)

    def align(self, alignment: int, value: int = 0, size: int = 0, limit: int = 0) -> None:
        if not size:
            value, size = NOP if self.section.flags & elf.SectionFlag.EXECUTE else 0, 4
        self.section.alignment = max(self.section.alignment, alignment)
        padding = -self.section.size % alignment
        if padding <= (limit or alignment):
            waiting, self._loc = self._loc, None  # it is not for the padding
            self.fill(padding % size, 1, 0)
            self.fill(padding // size, size, value)
            self._loc = waiting

    def descriptor(self, kernel: str, settings: Mapping[str, int | Expression]) -> None:
        name = kernel + descriptor.DESCRIPTOR_SUFFIX
        self.label(name)
        code, symbol = self.symbol(kernel), self.symbol(name)
        self.declare(name, elf.SymbolType.OBJECT, code.binding, code.visibility)
        symbol.size = descriptor.DESCRIPTOR_SIZE
        if code.visibility == elf.Visibility.DEFAULT:
            code.visibility = elf.Visibility.PROTECTED  # the distance to it is fixed at link time
        self.data(bytes(descriptor.ENTRY_OFFSET))
        self.value(reference(kernel, "rel64", descriptor.ENTRY_OFFSET), 8)
        self.data(bytes(descriptor.DESCRIPTOR_SIZE - descriptor.ENTRY_OFFSET - 8))
        self._deferred.append((partial(_encode_descriptor, symbol, settings), self.origin))

    def metadata(self, document: Document) -> None:
        self._add_note(pack_note(document))

    def isa_name(self, name: str) -> None:
        self._add_note(note(ISA_NOTE, name.encode()))

    def pal_metadata(self, document: Document) -> None:
        self._add_note(pack_note(document))

    def pal_registers(self, values: dict[int, int]) -> None:
        pairs = [field_bytes(number, 4) + field_bytes(value, 4) for number, value in values.items()]
        self._add_note(note(PAL_REGISTERS_NOTE, b"".join(pairs)))

    def _add_note(self, data: bytes) -> None:
        resumed = self.section
        self.switch(
            Section(".note", SectionType.NOTE, elf.SectionFlag.ALLOC * (self.system == HSA))
        )
        self.align(4)
        self.data(data)
        self.section = resumed

    def kernel_code(self, fields: Mapping[str, int | Expression]) -> None:
        step = partial(_encode_header, self.section, self.section.size, fields)
        self._deferred.append((step, self.origin))
        self.data(bytes(descriptor.KERNEL_ALIGNMENT))

    def source_file(self, number: int, file: SourceFile) -> None:
        self.lines.files[number] = file

    def locate(self, loc: Loc) -> None:
        self._add_row()
        self._loc = loc

    def _add_row(self) -> None:
        if self._loc is not None and self.section.flags & elf.SectionFlag.EXECUTE:
            self.lines.add(self.section, self._loc)
        self._loc = None

    def comment(self, text: str) -> None:
        """An object file keeps no comments."""

    def finish(self) -> ObjectFile:
        """The result is of use only if `errors` is empty afterwards."""
        if self.lines.files:
            self.switch(elf.standard_section(".debug_line"))
            self.lines.write(self.section)
        self._define_section_names()
        evaluator = self.evaluator()
        for name, origin in self._definitions.items():
            try:
                _settle(self.symbols[name], evaluator.value(reference(name)))
            except Error as error:
                self.errors.append((error, origin))
                if len(self.errors) >= _MOST_FAULTY_DEFINITIONS:
                    break
        # Fixups come last, since a descriptor has one inside it.
        self._deferred += [(partial(_resolve, fixup), fixup.origin) for fixup in self._fixups]
        for step, origin in self._deferred:
            try:
                step(evaluator)
            except Error as error:
                self.errors.append((error, origin))
        version = self.version - elf.ABI_VERSION_BIAS if self.system == HSA else 0
        file = ObjectFile(OS_ABIS[self.system], version, elf_flags(self.target))
        file.sections = list(self.sections.values())
        file.symbols = _refer_to_sections(file.sections) + self._kept_symbols()
        return file

    def _define_section_names(self) -> None:
        """The name of a section stands for its start."""
        for section in self.sections.values():
            if section.name not in self.variables:
                symbol = self.symbol(section.name)
                if not symbol.is_defined and symbol.binding == Binding.LOCAL:
                    symbol.section, symbol.type = section, elf.SymbolType.SECTION

    def _add_fixup(self, size: int, value: Expression, relative: bool) -> _Fixup:
        if self.section.type == SectionType.NOBITS:
            raise Error(f"section {self.section.name} can hold only zeros")
        self._fixups.append(_Fixup(self.section, size, value, relative, self.origin))
        return self._fixups[-1]

    def _kept_symbols(self) -> list[Symbol]:
        needed = {section.group for section in self.sections.values()}
        for section in self.sections.values():
            needed |= {each.symbol.name for each in section.relocations if each.symbol is not None}
        kept = []
        for name, symbol in self.symbols.items():
            listed = symbol.is_defined and not name.startswith(elf.PRIVATE_PREFIX)
            listed = listed and symbol.type != elf.SymbolType.SECTION
            if name in needed or listed or symbol.binding != Binding.LOCAL:
                if not symbol.is_defined and symbol.binding == Binding.LOCAL:
                    symbol.binding = Binding.GLOBAL
                kept.append(symbol)
        return kept


def _refer_to_sections(sections: list[Section]) -> list[Symbol]:
    """Debug sections name a local place by its section's symbol, which this gives. The many
    labels that they use would otherwise hide the functions' names from tools."""
    starts: dict[Section, Symbol] = {}
    for section in sections:
        for relocation in section.relocations if section.is_debug else []:
            place = relocation.symbol
            if place is not None and place.section is not None and place.binding == Binding.LOCAL:
                if place.section not in starts:
                    starts[place.section] = Symbol("", place.section)
                    starts[place.section].type = elf.SymbolType.SECTION
                relocation.symbol = starts[place.section]
                relocation.addend += place.offset
    return list(starts.values())


def is_branch(inst: Inst) -> bool:
    return any(slot.type.kind == Kind.PC_RELATIVE for slot in inst.form.slots)


def field_bytes(value: int, size: int) -> bytes:
    """`value` may be signed or not."""
    bits = 8 * size
    if size and not -1 << bits - 1 <= value < 1 << bits:
        raise Error(f"{value} does not fit in {bits} bits")
    return (value & (1 << bits) - 1).to_bytes(size, "little")


def branch_field(distance: int) -> int:
    """From the distance in bytes between a branch and its target."""
    dwords = (distance - 4) // 4
    if distance % 4 or not -0x8000 <= dwords <= 0x7FFF:
        raise Error(f"a branch cannot reach {distance} bytes: its limit is 128 KiB, in dwords")
    return dwords


def _is_relative(expression: int | Expression) -> bool:
    """LLVM's rule: a symbol in a literal means its distance, unless it is in a difference."""
    if isinstance(expression, int) or (expression.operator == "-" and expression.operands[1:]):
        return False
    if expression.operator == SYMBOL:
        return not expression.specifier.startswith("abs")
    return any(_is_relative(operand) for operand in expression.operands)


def _settle(symbol: Symbol, value: Value) -> None:
    """Make a variable an ordinary symbol, if it came to a number or to a place."""
    if value.plus is None and value.minus is None:
        symbol.home, symbol.offset = elf.Home.ABSOLUTE, value.constant
    elif value.plus is not None and value.minus is None and not value.specifier:
        symbol.section = value.plus.section
        symbol.offset = 0 if symbol.section is None else value.plus.offset + value.constant
        symbol.type = symbol.type or value.plus.type
        symbol.size = symbol.size or (0 if value.constant else value.plus.size)


def _set_size(symbol: Symbol, size: Expression, evaluator: Evaluator) -> None:
    symbol.size = evaluator.constant(size)


def _encode_descriptor(
    symbol: Symbol, settings: Mapping[str, int | Expression], evaluator: Evaluator
) -> None:
    given = {name: evaluator.constant(value) for name, value in settings.items()}
    target = evaluator.target
    data = descriptor.encode_descriptor(descriptor.complete(given, target), target)
    assert symbol.section is not None
    symbol.section.data[symbol.offset : symbol.offset + len(data)] = data


def _encode_header(
    section: Section, offset: int, fields: Mapping[str, int | Expression], evaluator: Evaluator
) -> None:
    with IMPORTING:
        from wavesmith.codeobject.kernel_code import encode_header

    data = encode_header({name: evaluator.constant(value) for name, value in fields.items()})
    section.data[offset : offset + len(data)] = data


def _relocate(
    section: Section,
    place: int | Expression,
    kind: int,
    value: int | Expression,
    evaluator: Evaluator,
) -> None:
    where, what = evaluator.value(place), evaluator.value(value)
    offset = where.constant
    if where.minus is not None or where.specifier:
        raise Error(".reloc takes an offset or a label as its place")
    if where.plus is not None:
        if where.plus.section is None:
            raise Error(f"the label `{where.plus.name}` is not defined")
        section, offset = where.plus.section, offset + where.plus.offset
    size = elf.FORMULAS[kind].size if kind in elf.FORMULAS else 0
    if not 0 <= offset <= len(section.data) - size:
        raise Error(f"the relocation lies outside the contents of {section.name}")
    symbol = what.plus
    if what.minus is not None or what.specifier:
        raise Error(".reloc takes a number, or a symbol plus a number, as its value")
    if symbol is not None and not symbol.is_defined and symbol.name.startswith(elf.PRIVATE_PREFIX):
        raise Error(f"the label `{symbol.name}` is not defined")
    section.relocations.append(elf.Relocation(offset, kind, symbol, what.constant))


def _resolve(fixup: _Fixup, evaluator: Evaluator) -> None:
    value = evaluator.value(fixup.value)
    symbol, addend, relative = value.plus, value.constant, fixup.relative
    for each in (symbol, value.minus):
        if each is not None and not each.is_defined and each.binding == Binding.LOCAL:
            is_label = fixup.size == _BRANCH_SIZE or each.name.startswith(elf.PRIVATE_PREFIX)
            if is_label or each is value.minus:
                raise Error(f"the label `{each.name}` is not defined")
    if value.minus is not None:
        if value.minus.section is not fixup.section or symbol is None or relative:
            raise Error(f"`{value.minus.name}` cannot be subtracted: it is in another section")
        addend += fixup.offset - value.minus.offset
        relative = True

    if symbol is None:
        _store(fixup, addend)
    elif relative and not value.specifier and _is_fixed_beside(symbol, fixup):
        distance = symbol.offset + addend - fixup.offset
        _store(fixup, branch_field(distance) if fixup.size == _BRANCH_SIZE else distance)
    elif symbol.home == elf.Home.ABSOLUTE and value.specifier.startswith("abs"):
        shift = elf.FORMULAS[_BY_SPECIFIER[value.specifier]].shift
        elf.patch(fixup.section.data, fixup.offset, fixup.size, symbol.offset + addend >> shift)
    else:
        kind = _relocation_type(fixup, value.specifier, relative)
        fixup.section.relocations.append(elf.Relocation(fixup.offset, kind, symbol, addend))


def _store(fixup: _Fixup, value: int) -> None:
    fixup.section.data[fixup.offset : fixup.offset + fixup.size] = field_bytes(value, fixup.size)


def _is_fixed_beside(symbol: Symbol, fixup: _Fixup) -> bool:
    """Whether no linker can change the distance from the field to the symbol."""
    replaceable = Binding.WEAK if fixup.size == _BRANCH_SIZE else Binding.GLOBAL
    return symbol.section is fixup.section and symbol.binding < replaceable


def _relocation_type(fixup: _Fixup, specifier: str, relative: bool) -> int:
    kind = _BY_SPECIFIER[specifier] if specifier else _PLAIN_TYPES.get((fixup.size, relative))
    is_data = kind == elf.RelocationType.REL16 and not fixup.relative
    if kind is None or elf.FORMULAS[kind].size != fixup.size or is_data:
        raise Error(f"no relocation puts `{fixup.value}` in a field of {8 * fixup.size} bits")
    return kind
