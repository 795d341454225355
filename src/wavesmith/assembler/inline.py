"""Inline assembly, as the lines of a function's body, so that later passes see its instructions."""

from wavesmith.assembler.assemble import Assembler
from wavesmith.assembler.source import Source
from wavesmith.codeobject.builder import field_bytes
from wavesmith.codeobject.dwarf.line_table import Loc, SourceFile
from wavesmith.codeobject.elf import Section
from wavesmith.codeobject.identity import DEFAULT_VERSION
from wavesmith.codeobject.metadata import Document
from wavesmith.codeobject.output import Output
from wavesmith.codeobject.unit import Align, Comment, Label, Line
from wavesmith.errors import Error
from wavesmith.mc.expressions import Expression
from wavesmith.mc.inst import Inst
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Mapping, final


def parse_inline(text: str, target: Target, label_prefix: str) -> list[Line]:
    """Numbered labels get names that start with `label_prefix`, which is unique in the module.

    The `Error` has no position: the caller knows where the text is in the IR.
    """
    body = _Body(target)
    source = Source(text, "<inline asm>", None)  # caches know a compile by its IR alone
    assembler = Assembler(source, target, listing=body)
    assembler.state.scope.prefix = label_prefix
    assembler.state.scope.has_high_vgprs = target.has(Feature.HIGH_VGPRS)
    assembler.run()
    for error in assembler.state.errors:
        line = text.splitlines()[error.line - 1].strip()
        raise Error(f"in the inline assembly `{line}`: {error.message}")
    return body.lines


def _refusal(what: str) -> Error:
    return Error(f"{what} are not supported in inline assembly")


@final
class _Body(Output):
    def __init__(self, target: Target) -> None:
        super().__init__(target, DEFAULT_VERSION)
        self.lines: list[Line] = []

    def label(self, name: str) -> None:
        self.lines.append(Label(name))

    def instruction(self, inst: Inst) -> None:
        self.lines.append(inst)

    def comment(self, text: str) -> None:
        self.lines.append(Comment(text))

    def source_file(self, number: int, file: SourceFile) -> None:
        """All of the text has the location of its call."""

    def locate(self, loc: Loc) -> None:
        """As `source_file`."""

    def data(self, data: bytes) -> None:
        self.lines.append(data)

    def value(self, value: int | Expression, size: int) -> None:
        if not isinstance(value, int):
            raise _refusal("symbols in data")
        self.data(field_bytes(value, size))

    def fill(self, count: int, size: int, value: int) -> None:
        self.data(field_bytes(value, size) * count)

    def align(self, alignment: int, value: int = 0, size: int = 0, limit: int = 0) -> None:
        if size or limit:
            raise _refusal("alignments with a value or a limit")
        self.lines.append(Align(alignment))

    def assign(self, name: str, value: int | Expression) -> None:
        if not isinstance(value, int):
            raise _refusal("variables that are not constant")

    def switch(self, section: Section) -> None:
        raise _refusal("section directives")

    def declare(self, name: str, symbol_type: int, binding: int, visibility: int) -> None:
        raise _refusal("symbol directives")

    def reserve(self, name: str, home: int, size: int, alignment: int) -> None:
        raise _refusal("symbol directives")

    def set_size(self, name: str, size: int | Expression) -> None:
        raise _refusal("symbol directives")

    def descriptor(self, kernel: str, settings: Mapping[str, int | Expression]) -> None:
        raise _refusal("kernel descriptors")

    def metadata(self, document: Document) -> None:
        raise _refusal("metadata blocks")
