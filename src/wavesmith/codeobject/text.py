"""A module as assembly text, laid out as LLVM lays it out."""

from wavesmith.codeobject import elf
from wavesmith.codeobject.builder import is_branch
from wavesmith.codeobject.dwarf.line_table import Loc, SourceFile
from wavesmith.codeobject.elf import RelocationType, Section, SectionFlag, SectionType
from wavesmith.codeobject.identity import HSA, PAL, full_id
from wavesmith.codeobject.metadata import Document
from wavesmith.codeobject.metadata_text import format_metadata
from wavesmith.codeobject.output import Output
from wavesmith.lazy import IMPORTING, re
from wavesmith.mc.expressions import Expression, quote
from wavesmith.mc.inst import Inst
from wavesmith.mc.printer import format_instruction
from wavesmith.target.descriptor_fields import fields_of
from wavesmith.target.processors import Target
from wavesmith.typed import Final, Mapping, final

# How assembly spells ELF's numbers. The assembler reads these tables backwards.
FLAG_LETTERS: Final = {
    SectionFlag.ALLOC: "a",
    SectionFlag.EXCLUDE: "e",
    SectionFlag.EXECUTE: "x",
    SectionFlag.WRITE: "w",
    SectionFlag.MERGE: "M",
    SectionFlag.STRINGS: "S",
    SectionFlag.TLS: "T",
    SectionFlag.GROUP: "G",
    SectionFlag.RETAIN: "R",
}
SECTION_TYPES: Final = {
    SectionType.PROGBITS: "progbits",
    SectionType.NOBITS: "nobits",
    SectionType.NOTE: "note",
    SectionType.INIT_ARRAY: "init_array",
    SectionType.FINI_ARRAY: "fini_array",
}
SYMBOL_TYPES: Final = {elf.SymbolType.FUNCTION: "function", elf.SymbolType.OBJECT: "object"}
BINDINGS: Final = {elf.Binding.GLOBAL: ".globl", elf.Binding.WEAK: ".weak"}
VISIBILITIES: Final = {
    elf.Visibility.INTERNAL: ".internal",
    elf.Visibility.HIDDEN: ".hidden",
    elf.Visibility.PROTECTED: ".protected",
}
RELOCATION_TYPES: Final = {
    RelocationType.NONE: "R_AMDGPU_NONE",
    RelocationType.ABS32_LO: "R_AMDGPU_ABS32_LO",
    RelocationType.ABS32_HI: "R_AMDGPU_ABS32_HI",
    RelocationType.ABS64: "R_AMDGPU_ABS64",
    RelocationType.REL32: "R_AMDGPU_REL32",
    RelocationType.REL64: "R_AMDGPU_REL64",
    RelocationType.ABS32: "R_AMDGPU_ABS32",
    RelocationType.GOTPCREL: "R_AMDGPU_GOTPCREL",
    RelocationType.GOTPCREL32_LO: "R_AMDGPU_GOTPCREL32_LO",
    RelocationType.GOTPCREL32_HI: "R_AMDGPU_GOTPCREL32_HI",
    RelocationType.REL32_LO: "R_AMDGPU_REL32_LO",
    RelocationType.REL32_HI: "R_AMDGPU_REL32_HI",
    RelocationType.RELATIVE64: "R_AMDGPU_RELATIVE64",
    RelocationType.REL16: "R_AMDGPU_REL16",
}
VALUE_DIRECTIVES: Final = {1: ".byte", 2: ".short", 4: ".long", 8: ".quad"}
ALIGN_SUFFIXES: Final = {1: "", 2: "w", 4: "l"}

_COMMENT_COLUMN: Final = 40
_TAB_WIDTH: Final = 8
_ROW: Final = 16  # bytes of data on a line
_BYTES: Final = [f"0x{byte:02x}" for byte in range(256)]
_ZERO_RUN: Final = re.compile(rb"(?:\0{4}){4,}")
# What a string gives in octal. Tools search assembly for the target's directives, quoted or not.
_ESCAPED: Final = rb"[^ !#-\[\]-~]|\.(?=amd(?:hsa|gcn|gpu)_)"


def with_comment(statement: str, comment: str) -> str:
    padding = max(1, _COMMENT_COLUMN - _TAB_WIDTH - len(statement))
    return f"\t{statement}{' ' * padding}; {comment}"


def _string(text: bytes) -> str:
    return '"' + re.sub(_ESCAPED, lambda found: b"\\%03o" % found[0][0], text).decode() + '"'


def instruction_text(inst: Inst, target: Target) -> str:
    return format_instruction(inst, target, "" if inst.expression is None else str(inst.expression))


@final
class TextOutput(Output):
    def __init__(self, target: Target, version: int, show_encoding: bool = False) -> None:
        super().__init__(target, version)
        self.show_encoding = show_encoding
        self.lines: list[str] = []
        self._section = ""
        self._is_stmt = True

    def text(self) -> str:
        target = f'\t.amdgcn_target "{full_id(self.target, self.system)}"'
        version = f"\t.amdhsa_code_object_version {self.version}"
        heading = {HSA: [target, version], PAL: [target]}.get(self.system, [])
        return "\n".join([*heading, *self.lines, ""])

    def switch(self, section: Section) -> None:
        directive = section.name
        if section.name not in (".text", ".data") or section.group:
            letters = "".join([FLAG_LETTERS[flag] for flag in FLAG_LETTERS if section.flags & flag])
            directive = (
                f'.section\t{quote(section.name)},"{letters}",@{SECTION_TYPES[section.type]}'
            )
            if section.flags & SectionFlag.MERGE:
                directive += f",{section.entry_size}"
            if section.group:
                directive += f",{quote(section.group)},comdat"
        if directive != self._section:
            self.lines.append("\t" + directive)
            self._section = directive

    def declare(self, name: str, symbol_type: int, binding: int, visibility: int) -> None:
        for directive in (VISIBILITIES.get(visibility), BINDINGS.get(binding)):
            if directive:
                self.lines.append(f"\t{directive}\t{quote(name)}")
        if symbol_type in SYMBOL_TYPES:
            self.lines.append(f"\t.type\t{quote(name)},@{SYMBOL_TYPES[symbol_type]}")
        elif symbol_type == elf.SymbolType.HSA_KERNEL:
            self.lines.append(f"\t.amdgpu_hsa_kernel {quote(name)}")

    def reserve(self, name: str, home: int, size: int, alignment: int) -> None:
        directive = ".comm" if home == elf.Home.COMMON else ".amdgpu_lds"
        self.lines.append(f"\t{directive} {quote(name)}, {size}, {alignment}")

    def label(self, name: str) -> None:
        self.lines.append(f"{quote(name)}:")

    def assign(self, name: str, value: int | Expression) -> None:
        self.lines.append(f"\t.set {quote(name)}, {value}")

    def set_size(self, name: str, size: int | Expression) -> None:
        self.lines.append(f"\t.size\t{quote(name)}, {size}")

    def instruction(self, inst: Inst) -> None:
        self.lines.append("\t" + instruction_text(inst, self.target))

    def encoded(self, inst: Inst, code: bytes) -> None:
        if not self.show_encoding:
            self.instruction(inst)
            return
        encoding = ",".join([_BYTES[byte] for byte in code])
        if inst.expression is not None:  # the bytes that wait for a symbol are shown as A
            fields = encoding.split(",")
            fields = [*"AA", *fields[2:]] if is_branch(inst) else [*fields[:-4], *"AAAA"]
            encoding = ",".join(fields)
        text = instruction_text(inst, self.target)
        self.lines.append(with_comment(text, f"encoding: [{encoding}]"))

    def data(self, data: bytes) -> None:
        if len(data) > 2 and data[-1] == 0 and not re.search(_ESCAPED, data[:-1]):
            self.lines.append(f'\t.asciz\t"{data[:-1].decode()}"')
            return
        offset = 0
        while offset < len(data):
            if zeros := _ZERO_RUN.match(data, offset):
                self.fill(zeros.end() - offset, 1, 0)
                offset = zeros.end()
                continue
            row = data[offset : offset + _ROW]
            size = 1 if len(row) % 4 else 4
            values = [row[start : start + size][::-1].hex() for start in range(0, len(row), size)]
            self.lines.append(f"\t{VALUE_DIRECTIVES[size]}\t0x{', 0x'.join(values)}")
            offset += _ROW

    def value(self, value: int | Expression, size: int) -> None:
        self.lines.append(f"\t{VALUE_DIRECTIVES[size]}\t{value}")

    def relocate(self, place: int | Expression, kind: int, value: int | Expression) -> None:
        self.lines.append(f"\t.reloc {place}, {RELOCATION_TYPES[kind]}, {value}")

    def fill(self, count: int, size: int, value: int) -> None:
        if count:
            line = f"\t.fill {count}, {size}, {value}" if value else f"\t.zero\t{count * size}"
            self.lines.append(line)

    def align(self, alignment: int, value: int = 0, size: int = 0, limit: int = 0) -> None:
        line = f"\t.p2align{ALIGN_SUFFIXES.get(size, '')}\t{alignment.bit_length() - 1}"
        line += f", {value if size else ''}, {limit or ''}"
        self.lines.append(line.rstrip(", "))

    def descriptor(self, kernel: str, settings: Mapping[str, int | Expression]) -> None:
        self.lines.append(f"\t.amdhsa_kernel {quote(kernel)}")
        for name, field in fields_of(self.target).items():
            if name in settings and name != "reserve_xnack_mask":  # the target id decides it
                self.lines.append(f"\t\t{field.directive} {settings[name]}")
        self.lines.append("\t.end_amdhsa_kernel")

    def metadata(self, document: Document) -> None:
        self.lines += ["\t.amdgpu_metadata", *format_metadata(document), "\t.end_amdgpu_metadata"]

    def isa_name(self, name: str) -> None:
        self.lines.append(f"\t.amd_amdgpu_isa {_string(name.encode())}")

    def pal_metadata(self, document: Document) -> None:
        with IMPORTING:
            from wavesmith.codeobject.pal import with_register_names

        lines = format_metadata(with_register_names(document), True)
        self.lines += ["\t.amdgpu_pal_metadata", *lines, "\t.end_amdgpu_pal_metadata"]

    def pal_registers(self, values: dict[int, int]) -> None:
        pairs = [f"{number:#x},{value:#x}" for number, value in values.items()]
        self.lines += [f"\t.amd_amdgpu_pal_metadata {','.join(pairs)}"] if pairs else []

    def kernel_code(self, fields: Mapping[str, int | Expression]) -> None:
        lines = [f"\t\t{name} = {value}" for name, value in fields.items()]
        self.lines += ["\t.amd_kernel_code_t", *lines, "\t.end_amd_kernel_code_t"]

    def source_file(self, number: int, file: SourceFile) -> None:
        words = [_string(each) for each in (file.directory, file.name) if each]
        if file.md5:
            words.append(f"md5 0x{file.md5.hex()}")
        if file.source is not None:
            words.append(f"source {_string(file.source)}")
        self.lines.append(f"\t.file\t{number} {' '.join(words)}")

    def locate(self, loc: Loc) -> None:
        words = [f"\t.loc\t{loc.file} {loc.line} {loc.column}", *loc.marks]
        if loc.is_stmt != self._is_stmt:
            words.append(f"is_stmt {int(loc.is_stmt)}")
            self._is_stmt = loc.is_stmt
        if loc.isa:
            words.append(f"isa {loc.isa}")
        if loc.discriminator:
            words.append(f"discriminator {loc.discriminator}")
        self.lines.append(" ".join(words))

    def comment(self, text: str) -> None:
        self.lines += [f"; {line}" for line in text.splitlines()]
