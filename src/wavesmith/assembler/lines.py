"""`.file` and `.loc`, which the object's line table is made from."""

from wavesmith.assembler.state import Directive, State, read_bytes
from wavesmith.codeobject.dwarf.line_table import MARKS, Loc, SourceFile
from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.mc.scanner import END, Scanner
from wavesmith.typed import Final

_MD5: Final = re.compile(r"0[xX]([0-9a-fA-F]{1,32})\b")
_MOST_FILES: Final = 0xFFFF
_MOST: Final = 0xFFFFFFFF
_OPTIONS: Final = [*MARKS, "is_stmt", "isa", "discriminator"]


def _text(scanner: Scanner) -> bytes:
    start = scanner.start()
    text = read_bytes(scanner)
    if 0 in text:
        raise scanner.error("a line table cannot hold a zero byte in a string", start)
    return text


def _file(state: State, scanner: Scanner, _: str) -> None:
    if scanner.peek() == '"':  # with no number, it only says what the assembly was made from
        read_bytes(scanner)
        return
    number = state.count(scanner, "the file's number", _MOST_FILES)
    first = _text(scanner)
    file = SourceFile(first, _text(scanner)) if scanner.peek() == '"' else SourceFile(b"", first)
    while scanner.peek() != END:
        if scanner.choice("what follows the name", ["md5", "source"]):
            file.source = _text(scanner)
        elif digits := _MD5.match(scanner.text, scanner.start()):
            file.md5, scanner.position = bytes.fromhex(digits[1].zfill(32)), digits.end()
        else:
            raise scanner.error("expected a checksum of 128 bits, in hexadecimal")
    known = state.builder.lines.files.get(number, file)
    if (known.directory, known.name) != (file.directory, file.name):
        raise Error(f"file {number} already has another name")
    for output in state.outputs:
        output.source_file(number, file)


def _loc(state: State, scanner: Scanner, _: str) -> None:
    loc = Loc(state.count(scanner, "the file's number", _MOST_FILES), 0, 0)
    if scanner.peek().isdigit():
        loc.line = state.count(scanner, "the line", _MOST)
    if scanner.peek().isdigit():
        loc.column = state.count(scanner, "the column", _MOST)
    while scanner.peek() != END:
        word = _OPTIONS[scanner.choice("an option of .loc", _OPTIONS)]
        if word in MARKS:
            loc.marks.append(word)
        elif word == "is_stmt":
            state.is_stmt = state.count(scanner, word, 1) == 1
        elif word == "isa":
            loc.isa = state.count(scanner, word, _MOST)
        else:
            loc.discriminator = state.count(scanner, word, _MOST)
    loc.is_stmt = state.is_stmt
    if loc.file not in state.builder.lines.files:
        problem = Error(
            f"no .file has the number {loc.file}, so this is left out of the line table"
        )
        state.report(problem, state.statement, "warning")
        return
    for output in state.outputs:
        output.locate(loc)


DIRECTIVES: Final[dict[str, Directive]] = {".file": _file, ".loc": _loc}
