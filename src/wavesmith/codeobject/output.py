"""What can be put in a module. `TextOutput` says it as assembly and `ObjectBuilder` as an object.

The compiler, the assembler and the disassembler all speak this, so text and bytes cannot drift.
"""

from abc import ABC, abstractmethod

from wavesmith.codeobject.dwarf.line_table import Loc, SourceFile
from wavesmith.codeobject.elf import Section
from wavesmith.codeobject.identity import HSA
from wavesmith.codeobject.metadata import Document
from wavesmith.errors import Error
from wavesmith.mc.expressions import Expression, reference
from wavesmith.mc.inst import Inst
from wavesmith.target.processors import Target
from wavesmith.typed import Mapping


class Output(ABC):
    def __init__(self, target: Target, version: int) -> None:
        self.target = target
        self.version = version  # of the code object
        self.system = HSA

    @abstractmethod
    def switch(self, section: Section) -> None:
        """Go on in the section of this one's name; if that is new, it gets this one's kind."""

    @abstractmethod
    def declare(self, name: str, symbol_type: int, binding: int, visibility: int) -> None:
        """An attribute that is 0 stays as it was."""

    @abstractmethod
    def reserve(self, name: str, home: int, size: int, alignment: int) -> None:
        """Define a symbol that a later step places. `home` is COMMON or LDS."""

    @abstractmethod
    def label(self, name: str) -> None: ...

    @abstractmethod
    def assign(self, name: str, value: int | Expression) -> None: ...

    @abstractmethod
    def set_size(self, name: str, size: int | Expression) -> None: ...

    @abstractmethod
    def instruction(self, inst: Inst) -> None: ...

    def encoded(self, inst: Inst, code: bytes) -> None:
        """An instruction whose bytes are at hand."""
        self.instruction(inst)

    @abstractmethod
    def data(self, data: bytes) -> None: ...

    @abstractmethod
    def value(self, value: int | Expression, size: int) -> None: ...

    def distance(self, start: str, end: str, size: int) -> None:
        """Between two labels of one section that have been put down."""
        self.value(Expression("-", [reference(end), reference(start)]), size)

    def relocate(self, place: int | Expression, kind: int, value: int | Expression) -> None:
        """Leave a relocation at a label, or at an offset into the section in hand."""
        raise Error(".reloc is not supported here")

    @abstractmethod
    def fill(self, count: int, size: int, value: int) -> None: ...

    @abstractmethod
    def align(self, alignment: int, value: int = 0, size: int = 0, limit: int = 0) -> None:
        """Pad with `value`, in fields of `size` bytes, unless that takes more than a given `limit`.

        With no size, code gets `s_nop` and data gets zeros.
        """

    @abstractmethod
    def descriptor(self, kernel: str, settings: Mapping[str, int | Expression]) -> None:
        """Put down `kernel`'s descriptor, and its `.kd` symbol."""

    @abstractmethod
    def metadata(self, document: Document) -> None: ...

    def isa_name(self, name: str) -> None:
        """The target id, as a note for a graphics driver."""
        raise Error(".amd_amdgpu_isa is not supported here")

    def pal_metadata(self, document: Document) -> None:
        raise Error("PAL's metadata is not supported here")

    def pal_registers(self, values: dict[int, int]) -> None:
        """The oldest form of PAL's metadata."""
        raise Error("PAL's metadata is not supported here")

    def kernel_code(self, fields: Mapping[str, int | Expression]) -> None:
        """Put down an `amd_kernel_code_t`."""
        raise Error(".amd_kernel_code_t is not supported here")

    @abstractmethod
    def source_file(self, number: int, file: SourceFile) -> None:
        """List a file in the line table."""

    @abstractmethod
    def locate(self, loc: Loc) -> None:
        """Give the next instruction or data a row in the line table."""

    @abstractmethod
    def comment(self, text: str) -> None: ...
