"""The sections that functions and variables ask for by name."""

from wavesmith.abi.runtime import DEFAULT_PRIORITY
from wavesmith.codeobject import elf
from wavesmith.codeobject.elf import Section, SectionFlag, SectionType
from wavesmith.codeobject.unit import Function, Unit, Variable
from wavesmith.errors import Error
from wavesmith.typed import Final, final

# A linker or a loader takes the contents of these for something else.
_RESERVED: Final = (
    ".AMDGPU.", ".amdgpu.", ".ctors", ".dtors", ".dynamic", ".dynstr", ".dynsym", ".fini_array",
    ".gnu.hash", ".got", ".hash", ".init_array", ".note", ".preinit_array", ".rel.", ".rela.",
    ".shstrtab", ".strtab", ".symtab", ".tbss", ".tdata",
)  # fmt: skip
_ENQUEUE_HANDLES: Final = ".amdgpu.kernel.runtime.handle"
_FOR_LLVM: Final = "llvm.metadata"  # marks what only passes read


@final
class SectionChooser:
    def __init__(self, unit: Unit, file: str) -> None:
        self.sections = unit.sections
        self.file = file

    def place_function(self, function: Function, name: str, line: int) -> None:
        if name:
            self._join(name, SectionFlag.EXECUTE, True, line)
            function.section = name

    def place_variable(self, variable: Variable, name: str, line: int) -> None:
        if name and name != _FOR_LLVM:
            is_written = not variable.constant or bool(variable.pointers)  # perhaps by the loader
            has_bytes = bool(variable.data or variable.pointers)
            self._join(name, SectionFlag.WRITE if is_written else 0, has_bytes, line)
            variable.section = name

    def place_structor(self, variable: Variable, kind: str, priority: int) -> None:
        """The linker orders these sections by the priority in their names."""
        name = f".{kind}_array" + ("" if priority == DEFAULT_PRIORITY else f".{priority}")
        type = SectionType.INIT_ARRAY if kind == "init" else SectionType.FINI_ARRAY
        self.sections[name] = Section(name, type, SectionFlag.ALLOC | SectionFlag.WRITE)
        variable.section = name

    def _join(self, name: str, flags: int, has_bytes: bool, line: int) -> None:
        if (name.startswith(_RESERVED) and name != _ENQUEUE_HANDLES) or not name.isprintable():
            raise Error(f"unsupported section: {name[:80]!r}", self.file, line, 1)
        is_standard = elf.standard_name(name) in elf.STANDARD_SECTIONS
        if name not in self.sections:
            own = Section(name, SectionType.PROGBITS, SectionFlag.ALLOC | flags)
            self.sections[name] = elf.standard_section(name) if is_standard else own
        section = self.sections[name]
        if not is_standard:
            section.flags |= flags & SectionFlag.WRITE
        holds_code = section.flags & SectionFlag.EXECUTE != 0
        if flags & ~section.flags or (holds_code and flags != SectionFlag.EXECUTE):
            what = "code" if flags & SectionFlag.EXECUTE else "writable data" if flags else "data"
            raise Error(f"the section {name[:80]!r} cannot hold {what}", self.file, line, 1)
        if has_bytes and section.type == SectionType.NOBITS:
            raise Error(f"the section {name[:80]!r} can hold only zeros", self.file, line, 1)
