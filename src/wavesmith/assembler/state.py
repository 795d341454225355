"""What the assembler knows part-way through a file, and the steps that directives share."""

from wavesmith.assembler.macros import Calculator, Macro
from wavesmith.assembler.source import Source
from wavesmith.codeobject.builder import ObjectBuilder, Origin
from wavesmith.codeobject.elf import Section
from wavesmith.codeobject.output import Output
from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.mc.characters import (
    name_end,
)
from wavesmith.mc.expression_parser import ESCAPES, Scope, parse_expression, unquote
from wavesmith.mc.expressions import Expression
from wavesmith.mc.scanner import END, Scanner
from wavesmith.typed import Callable, Final, final

_STRING: Final = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_ESCAPE: Final = re.compile(rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]+)|(.))")
_MAX_NOTES: Final = 3  # about the uses of macros that led to one error
_MAX_SHOWN: Final = 500  # characters of a faulty line


@final
class State:
    def __init__(self, source: Source, builder: ObjectBuilder, listing: Output | None) -> None:
        self.source = source
        self.builder = builder
        self.target = builder.target
        self.outputs: list[Output] = [builder] if listing is None else [builder, listing]
        self.scope = Scope()
        if source.names_temporaries:
            self.scope.prefix = ".L.tmp"
        self.scope.settle = builder.settled
        self.macros: dict[str, Macro] = {}
        self.expansions = 0
        self.calculator: Calculator | None = None
        self.needs_backslash = False  # even after `.altmacro`, as older LLVMs have it
        self.is_stmt = True  # it holds from one `.loc` to the next
        self.previous_section = builder.section
        self.section_stack: list[Section] = []
        self.errors: list[Error] = []
        self.messages: dict[str, None] = {}  # errors and warnings, in order and without repeats

    @property
    def statement(self) -> Origin:
        return self.builder.origin

    @property
    def has_bare_parameters(self) -> bool:
        return self.calculator is not None and not self.needs_backslash

    def expression(self, scanner: Scanner) -> int | Expression:
        value, scanner.position = parse_expression(scanner.text, scanner.position, self.scope)
        self.place_dot()
        return value

    def constant(self, scanner: Scanner) -> int:
        """An expression whose value must be known here."""
        start = scanner.start()
        value = self.expression(scanner)
        try:
            return value if isinstance(value, int) else self.builder.evaluator().constant(value)
        except Error as error:
            raise scanner.error(error.message, start) from None

    def count(self, scanner: Scanner, what: str, most: int = 1 << 48) -> int:
        start = scanner.start()
        value = self.constant(scanner)
        if not 0 <= value <= most:
            raise scanner.error(f"{what} must be from 0 to {most}, not {value}", start)
        return value

    def place_dot(self) -> None:
        """If what was just parsed said `.`, put a label here for it."""
        if self.scope.aliases and "." in self.scope.aliases:
            self.label(self.scope.aliases.pop("."))

    def label(self, name: str) -> None:
        for output in self.outputs:
            output.label(name)

    def assign(self, name: str, value: int | Expression) -> None:
        symbol = self.scope.aliases.get(name, name)
        if symbol in self.builder.variables and symbol in self.scope.referenced:
            symbol = self.scope.aliases[name] = self.scope.temporary()
        for output in self.outputs:
            output.assign(symbol, value)
        if isinstance(value, int):
            self.scope.constants[name] = value
        else:
            self.scope.constants.pop(name, 0)

    def switch(self, section: Section) -> None:
        self.previous_section = self.builder.section
        for output in self.outputs:
            output.switch(section)

    def report(self, error: Error, statement: Origin, severity: str = "error") -> None:
        """Record a diagnostic with its line and a caret, and the macro uses that led there."""
        column = error.column or _first_column(statement)
        lines = [excerpt(statement, column, f"{severity}: {error.message}")]
        use = statement.expansion
        while use is not None and len(lines) <= _MAX_NOTES:
            lines.append(excerpt(use, _first_column(use), "note: in the expansion of this"))
            use = use.expansion
        message = "\n".join(lines)
        if severity == "error" and message not in self.messages:
            self.errors.append(Error(error.message, statement.file, statement.line, column))
        self.messages[message] = None


# A directive reads its operands. Its name is given because one function may serve several.
Directive = Callable[[State, Scanner, str], None]


def _first_column(statement: Origin) -> int:
    return len(statement.text) - len(statement.text.lstrip()) + 1


def excerpt(statement: Origin, column: int, message: str) -> str:
    text = statement.text[:_MAX_SHOWN]
    caret = " " * len(text[: column - 1].expandtabs()) + "^"
    return f"{statement.file}:{statement.line}:{column}: {message}\n{text.expandtabs()}\n{caret}"


def read_name(scanner: Scanner) -> str:
    spelling = scanner.text[scanner.start() : name_end(scanner.text, scanner.position)]
    if not spelling or spelling == '""' or "\0" in spelling:
        raise scanner.error("expected a name")
    scanner.position += len(spelling)
    return unquote(spelling)


def read_bytes(scanner: Scanner) -> bytes:
    """A string in quotes, with C's escapes."""
    match = _STRING.match(scanner.text, scanner.start())
    if match is None:
        raise scanner.error("expected a string in double quotes")
    scanner.position = match.end()
    return _ESCAPE.sub(_unescape, match[1].encode("utf-8", "replace"))


def _unescape(match: "re.Match[bytes]") -> bytes:
    if match[3] is None:
        return bytes([(int(match[1], 8) if match[1] else int(match[2], 16)) & 0xFF])
    letter = match[3].decode("latin-1")
    if letter not in ESCAPES and letter not in '"\\':
        raise Error(f"`\\{letter}` is not an escape")
    return ESCAPES.get(letter, letter).encode()


def read_string(scanner: Scanner) -> str:
    return read_bytes(scanner).decode("utf-8", "replace")


def read_rest(scanner: Scanner) -> str:
    rest = scanner.text[scanner.start() :]
    scanner.position = len(scanner.text)
    return rest


def expect_end(scanner: Scanner) -> None:
    if scanner.peek() != END:
        raise scanner.error("expected the end of the line")
