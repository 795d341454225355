"""Turns an object file, linked or not, into text that assembles back to the same code.

Each loaded section is cut into pieces at its symbols, and each piece is shown as instructions or
as data. An instruction whose text would assemble to other bytes is given as numbers instead.
"""

import re

from wavesmith.codeobject import descriptor
from wavesmith.codeobject.builder import is_branch
from wavesmith.codeobject.descriptor import descriptor_bytes, descriptor_symbols
from wavesmith.codeobject.elf import (
    ABI_VERSION_BIAS,
    FORMULAS,
    Binding,
    Home,
    ObjectFile,
    Relocation,
    RelocationType,
    Section,
    SectionFlag,
    SectionType,
    Symbol,
    SymbolType,
    Visibility,
)
from wavesmith.codeobject.identity import HSA, file_system, file_target
from wavesmith.codeobject.link_checks import is_mark
from wavesmith.codeobject.linker import GOT
from wavesmith.codeobject.metadata import ISA_NOTE, PAL_REGISTERS, notes_in, read_metadata
from wavesmith.codeobject.references import Names, taken_addresses
from wavesmith.codeobject.text import TextOutput, instruction_text, with_comment
from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.mc.decoder import decode
from wavesmith.mc.encoder import encode
from wavesmith.mc.expressions import Expression, reference
from wavesmith.mc.high_vgprs import mode_after, under_mode
from wavesmith.mc.inst import Inst
from wavesmith.mc.parser import parse_instruction
from wavesmith.target.features import Feature

_PADDING = re.compile(rb"(\x00\x00[\x80\x9f]\xbf)\1{7,}")  # a run of s_nop 0 or of s_code_end
_LINKER_PADDING = ".relro_padding"


def disassemble(file: ObjectFile, show_encoding: bool = False) -> str:
    try:
        return _Disassembler(file, show_encoding).run()
    except Error as error:
        raise Error(error.message, file.name) from None


class _Disassembler:
    def __init__(self, file: ObjectFile, show_encoding: bool) -> None:
        self.file = file
        self.target = file_target(file)
        self.output = TextOutput(self.target, file.abi_version + ABI_VERSION_BIAS, show_encoding)
        self.output.system = file_system(file)
        self.names = Names(file)
        self.code: dict[Section, dict[int, Inst]] = {}
        self.references: dict[Section, dict[int, Relocation]] = {}
        self.absolute: dict[Section, list[Relocation]] = {}  # those that name no symbol
        self.descriptors: dict[Symbol, tuple[Symbol, dict[str, int]]] = {}  # its kernel, settings
        self.mode = 0  # of `s_set_vgpr_msb`, going down the code; comments give whole numbers
        self._faithful: dict[tuple[str, bytes], bool] = {}

    def run(self) -> str:
        sections = [section for section in self.file.sections if _is_content(section)]
        sections.sort(key=lambda section: not section.flags & SectionFlag.EXECUTE)
        for section in sections:
            self._survey(section)
        for symbol in descriptor_symbols(self.file):
            self._survey_descriptor(symbol)
        for section in sections:
            # A linker makes its own table, so this one is shown only if code still points into it.
            if section.name != GOT or self.names.by_place[section]:
                self._show_section(section)
        for symbol in self.file.symbols:
            if symbol.section is None and (symbol.binding != Binding.LOCAL or is_mark(symbol.name)):
                self._show_homeless(symbol)
        for name in notes_in(self.file, ISA_NOTE) if self.output.system != HSA else []:
            self.output.isa_name(name.decode(errors="replace"))
        document = read_metadata(self.file)
        if self.output.system != HSA and PAL_REGISTERS in document:
            self.output.pal_registers(document[PAL_REGISTERS])
        elif document:
            (self.output.metadata if self.output.system == HSA else self.output.pal_metadata)(
                document
            )
        return self.output.text()

    def _survey(self, section: Section) -> None:
        """Decode the code, and name all that the section refers to."""
        code = self.code[section] = self._decode(section)
        found = [self.names.spelled(each) for each in section.relocations if each.type]
        self.absolute[section] = [each for each in found if each.symbol is None]
        found = [each for each in found if each.symbol is not None]
        if self.file.linked:
            found += taken_addresses(section, code, self.names)
        references = self.references[section] = {each.offset: each for each in found}
        for offset, inst in code.items():
            if is_branch(inst) and offset not in references:
                distance = int.from_bytes(section.data[offset : offset + 2], "little", signed=True)
                goal = offset + 4 + 4 * distance
                if goal in code or goal in self.names.by_place[section]:
                    label = self.names.label(section, goal)
                    references[offset] = Relocation(offset, RelocationType.REL16, label, 0)

    def _decode(self, section: Section) -> dict[int, Inst]:
        code: dict[int, Inst] = {}
        data, symbols = bytes(section.data), self.names.by_place[section]
        starts = sorted({0, *symbols}) if section.flags & SectionFlag.EXECUTE else []
        for offset, end in zip(starts, [*starts[1:], len(data)], strict=False):
            if any(symbol.type == SymbolType.OBJECT for symbol in symbols.get(offset, [])):
                continue
            if any(symbol.type == SymbolType.HSA_KERNEL for symbol in symbols.get(offset, [])):
                offset += descriptor.KERNEL_ALIGNMENT  # its header is shown as data
            while offset + 4 <= end:
                poll()
                inst = decode(data, offset, self.target)
                if inst is not None and offset + inst.size() <= end:
                    code[offset] = inst
                offset += code[offset].size() if offset in code else 4
        return code

    def _survey_descriptor(self, symbol: Symbol) -> None:
        """A descriptor that `.amdhsa_kernel` cannot give exactly is left to be shown as data."""
        section, data = symbol.section, descriptor_bytes(symbol)
        if section not in self.references:
            return
        references, place = self.references[section], symbol.offset + descriptor.ENTRY_OFFSET
        entry = symbol.address + descriptor.entry_distance(data)
        if self.file.linked and (home := self.names.section_at(entry)):
            code, addend = self.names.near(home, entry - home.address)
            addend += descriptor.ENTRY_OFFSET
            references[place] = Relocation(place, RelocationType.REL64, code, addend)
        kernel = self._kernel_of(symbol, references.get(place))
        settings = descriptor.decode_descriptor(data, self.target)
        try:
            whole = descriptor.complete(settings, self.target)
            again = descriptor.encode_descriptor(whole, self.target)
        except Error:
            return
        start, end = descriptor.ENTRY_OFFSET, descriptor.ENTRY_OFFSET + 8
        if kernel is not None and again == data[:start] + bytes(8) + data[end:]:
            self.descriptors[symbol] = kernel, settings

    def _kernel_of(self, symbol: Symbol, entry: Relocation | None) -> Symbol | None:
        if entry is None or entry.symbol is None or entry.symbol.section is None:
            return None
        offset = entry.symbol.offset + entry.addend - descriptor.ENTRY_OFFSET
        for kernel in self.names.by_place[entry.symbol.section].get(offset, []):
            name = self.names.name(kernel) + descriptor.DESCRIPTOR_SUFFIX
            if name == self.names.name(symbol) and kernel.binding == symbol.binding:
                if kernel.visibility == (symbol.visibility or Visibility.PROTECTED):
                    return kernel
        return None

    def _show_section(self, section: Section) -> None:
        header = Section(section.name, section.type, section.flags)
        header.group, header.entry_size = section.group, section.entry_size
        if self.file.linked:
            header.flags &= ~(SectionFlag.MERGE | SectionFlag.STRINGS)
        self.output.switch(header)
        self.output.align(section.alignment)
        for relocation in self.absolute[section]:
            if relocation.type not in FORMULAS:
                raise Error(f"relocations of type {relocation.type} are not supported")
            self.output.relocate(relocation.offset, relocation.type, relocation.addend)
        symbols = self.names.by_place[section]
        starts = sorted({0, *symbols})
        position = 0
        for start, end in zip(starts, [*starts[1:], section.size], strict=True):
            if position > start:
                raise Error(f"`{symbols[start][0].name}` lies inside a descriptor or an address")
            for symbol in sorted(symbols.get(start, []), key=self.descriptors.__contains__):
                position = max(position, start + self._show_symbol(symbol))
            while position < end:
                poll()
                position += self._show_item(section, position, end)

    def _show_symbol(self, symbol: Symbol) -> int:
        """Say how many bytes came with it."""
        if symbol in self.descriptors:
            kernel, settings = self.descriptors[symbol]
            self.output.descriptor(self.names.name(kernel), settings)
            return descriptor.DESCRIPTOR_SIZE
        # A descriptor takes its kernel's visibility, and then makes the kernel protected.
        twins = [each for each, (kernel, _) in self.descriptors.items() if kernel is symbol]
        name = self.names.name(symbol)
        self.output.declare(name, symbol.type, symbol.binding, [*twins, symbol][0].visibility)
        if symbol.size:
            self.output.set_size(name, symbol.size)
        self.output.label(name)
        return 0

    def _show_homeless(self, symbol: Symbol) -> None:
        self.output.declare(symbol.name, symbol.type, symbol.binding, symbol.visibility)
        if symbol.home == Home.ABSOLUTE:
            self.output.assign(symbol.name, symbol.offset)
        elif symbol.is_defined:
            self.output.reserve(symbol.name, symbol.home, symbol.size, symbol.offset)

    def _show_item(self, section: Section, offset: int, end: int) -> int:
        """Show what starts at `offset`, and say how long it is."""
        if section.type == SectionType.NOBITS:
            self.output.fill(end - offset, 1, 0)
            return end - offset
        code, references = self.code[section], self.references[section]
        if offset in code:
            if padding := _PADDING.match(section.data, offset, end):
                self.output.fill(len(padding[0]) // 4, 4, int.from_bytes(padding[1], "little"))
                return len(padding[0])
            if self._show_instruction(section, offset, code[offset]):
                return code[offset].size()
        if offset in references:
            return self._show_address(references[offset])
        stop = next((at for at in range(offset + 1, end) if at in code or at in references), end)
        data = bytes(section.data[offset:stop])
        self.output.data(data)
        if code and offset not in code and len(data) % 4 == 0 and any(data):
            self.output.lines[-1] = with_comment(self.output.lines[-1][1:], "no instruction")
        return stop - offset

    def _show_instruction(self, section: Section, offset: int, inst: Inst) -> bool:
        data = bytes(section.data[offset : offset + inst.size()])
        references = self.references[section]
        inside = [references[at] for at in range(offset, offset + len(data)) if at in references]
        blank = data
        if inside:
            relocation, *others = inside
            is_literal = inst.has_literal() and relocation.offset == offset + len(data) - 4
            fits = is_literal and relocation.type != RelocationType.ABS32
            if relocation.type == RelocationType.REL16:
                fits = is_branch(inst)
            if others or not fits:
                return False
            inst.expression = self._expression(relocation)
            blank = data[:-4] + bytes(4) if is_literal else bytes(2) + data[2:]
        text = instruction_text(inst, self.target)
        if not self._assembles_to(text, blank):
            self.output.comment(f"{text}, in an encoding that the assembler would not choose:")
            if inside and inside[0].type == RelocationType.REL16:
                del references[offset]
            return False
        self.output.encoded(under_mode(inst, self.mode), data)
        self.mode = mode_after(inst, self.mode) if self.target.has(Feature.HIGH_VGPRS) else 0
        return True

    def _assembles_to(self, text: str, data: bytes) -> bool:
        if (text, data) not in self._faithful:
            try:
                again = encode(parse_instruction(text, self.target), self.target)
            except Error:
                again = b""
            self._faithful[text, data] = again == data
        return self._faithful[text, data]

    def _expression(self, relocation: Relocation) -> Expression:
        if relocation.type not in FORMULAS or relocation.symbol is None:
            raise Error(f"relocations of type {relocation.type} are not supported")
        specifier = FORMULAS[relocation.type].specifier.replace("abs64", "")
        return reference(self.names.name(relocation.symbol), specifier, relocation.addend)

    def _show_address(self, relocation: Relocation) -> int:
        value = self._expression(relocation)
        formula = FORMULAS[relocation.type]
        if formula.relative and not formula.specifier:
            value = Expression("-", [value, reference(".")])
        self.output.value(value, formula.size)
        return formula.size


def _is_content(section: Section) -> bool:
    is_loaded = section.flags & SectionFlag.ALLOC != 0
    return is_loaded and section.type != SectionType.NOTE and section.name != _LINKER_PADDING
