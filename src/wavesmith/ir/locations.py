"""Source locations, from `!dbg`.

An operation of either IR keeps the `line` of the text that it came from, and the module's table
gives that line's location. So a pass copies one integer. The tokeniser drops debug information
unread, and only the nodes that a location leads to are decoded, when it is asked for.

An inlined copy of an operation has another location than the original. Its `line` says which in
its high bits, and `text_line` takes those off.
"""

from wavesmith.ir.quoting import digits_end, unescaped
from wavesmith.typed import Final, final

_DEEPEST: Final = 64  # inlined calls or nested scopes; it also ends a cycle
_MOST_PARAMETERS: Final = 1 << 12
_LINE_BITS: Final = 32

Node = dict[str, str]


@final
class Subprogram:
    """A function of the source, and where it is declared."""

    def __init__(self, name: str, linkage_name: str, file: str, directory: str, line: int) -> None:
        self.name = name
        self.linkage_name = linkage_name
        self.file = file
        self.directory = directory
        self.line = line
        self.parameters: list[str] = []


UNKNOWN: Final = Subprogram("", "", "", "", 0)


@final
class Position:
    def __init__(
        self,
        file: str,
        line: int,
        column: int,
        directory: str = "",
        source: str = "",  # the whole file, if the module embeds it
        function: Subprogram = UNKNOWN,
    ) -> None:
        self.file = file
        self.line = line
        self.column = column
        self.directory = directory
        self.source = source
        self.function = function

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Position) or self.function is not other.function:
            return False
        if self.line != other.line or self.column != other.column or self.file != other.file:
            return False
        return self.directory == other.directory and self.source == other.source

    def __hash__(self) -> int:
        return self.line << 8 ^ self.column


Location = tuple[Position, ...]  # where the code stands, then each call that it was inlined into


def users_position(frames: Location) -> Position:
    """Code that was inlined from another file counts where it is called."""
    return next(each for each in frames if each.file == frames[-1].file)


def text_line(line: int) -> int:
    """The line of the input, for an operation's `line`."""
    return line & (1 << _LINE_BITS) - 1 if line > 0 else line


@final
class Locations:
    def __init__(self, text: str = "") -> None:
        self._texts: dict[int, str] = {}  # by the number of lines before each
        self._decoders: dict[int, _Decoder] = {}
        self._known: dict[int, Location] = {}
        self._by_line: dict[int, Location] | None = None
        self._copies: dict[tuple[int, int], int] = {}
        self.add_text(0, text)

    def add_text(self, before: int, text: str) -> None:
        """Each of the modules that are linked numbers its nodes for itself."""
        if "!dbg" in text:
            self._texts[before] = text

    @property
    def is_empty(self) -> bool:
        return not self._texts and not self._known

    @property
    def by_line(self) -> dict[int, Location]:
        """Those of all the lines of the text that have one."""
        if self._by_line is None:
            ends = [before + text.count("\n") for before, text in self._texts.items()]
            lines = range(1, max(ends, default=0) + 2)
            self._by_line = {line: self.at(line) for line in lines if self.at(line)}
        return self._by_line

    def at(self, line: int) -> Location:
        """Empty if there is none."""
        found = self._known.get(line)
        if found is not None or not self._texts:
            return found or ()
        before = -1
        for each in self._texts:  # which ascend
            before = each if each < line or before < 0 else before
        if before not in self._decoders:
            self._decoders[before] = _Decoder(self._texts[before])
        found = self._known[line] = self._decoders[before].of_line(line - before)
        return found

    def add(self, line: int, position: Position) -> None:
        self._known[line] = (*self.at(line), position)

    def inlined(self, line: int, call: int) -> int:
        """The `line` for a copy of an operation, in place of a call that has a location."""
        copy = self._copies.get((line, call))
        if copy is None:
            copy = self._copies[line, call] = len(self._copies) + 1 << _LINE_BITS | text_line(line)
            self._known[copy] = (self.at(line) + self.at(call))[-_DEEPEST:]
        return copy


@final
class _Decoder:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.texts: dict[str, str] = {}  # of each node: its kind, and its fields in brackets
        self.nodes: dict[str, Node] = {}
        self.locations: dict[str, Location] = {}
        self.scopes: dict[str, Position] = {}
        self.subprograms: dict[str, Subprogram] = {}
        self.parameters: dict[str, dict[int, str]] = {}  # by subprogram, and by number from 1
        for line in self.lines:
            if not line.lstrip().startswith("!"):
                continue
            head, found, rest = line.partition("!DI")
            name, _, between = head.partition("=")
            number = name.strip()[1:]
            if not found or not number.isdecimal() or between.strip() not in ("", "distinct"):
                continue
            self.texts[number] = rest
            if rest.startswith("LocalVariable(") and "arg:" in rest:
                node = self._node(number)
                names = self.parameters.setdefault(node.get("scope", ""), {})
                names[_number(node, "arg")] = _string(node, "name")

    def of_line(self, line: int) -> Location:
        number = _attachment(self.lines[line - 1]) if 0 < line <= len(self.lines) else ""
        if number not in self.locations:
            positions = [self._position(each) for each in self._follow(number, "inlinedAt")]
            has_file = any(position.file for position in positions)
            self.locations[number] = tuple(positions) if has_file else ()
        return self.locations[number]

    def _node(self, number: str) -> Node:
        if number not in self.nodes:
            self.nodes[number] = _fields(self.texts.get(number, "").partition("(")[2])
        return self.nodes[number]

    def _follow(self, number: str, field: str) -> list[str]:
        chain: list[str] = []
        while number in self.texts and len(chain) < _DEEPEST:
            chain.append(number)
            number = self._node(number).get(field, "")
        return chain

    def _position(self, number: str) -> Position:
        node = self._node(number)
        is_location = self.texts[number].startswith("Location(")
        scope = self._scope(node.get("scope", "") if is_location else number)
        line, column = _number(node, "line"), _number(node, "column")
        return Position(scope.file, line, column, scope.directory, scope.source, scope.function)

    def _scope(self, number: str) -> Position:
        """The file and the function of all that lies in it."""
        if number not in self.scopes:
            chain = self._follow(number, "scope")
            file = self._file(chain)
            functions = [each for each in chain if self.texts[each].startswith("Subprogram(")]
            function = self._subprogram(functions[0]) if functions else UNKNOWN
            name, folder = _string(file, "filename"), _string(file, "directory")
            self.scopes[number] = Position(name, 0, 0, folder, _string(file, "source"), function)
        return self.scopes[number]

    def _file(self, scopes: list[str]) -> Node:
        files = [self._node(each)["file"] for each in scopes if "file" in self._node(each)]
        return self._node(files[0]) if files else {}

    def _subprogram(self, number: str) -> Subprogram:
        if number not in self.subprograms:
            node, file = self._node(number), self._file([number])
            made = self.subprograms[number] = Subprogram(
                _string(node, "name"),
                _string(node, "linkageName"),
                _string(file, "filename"),
                _string(file, "directory"),
                _number(node, "line"),
            )
            names = self.parameters.get(number, {})
            count = min(max(names, default=0), _MOST_PARAMETERS)
            made.parameters = [names.get(position + 1, "") for position in range(count)]
        return self.subprograms[number]


def _attachment(line: str) -> str:
    """The number after a line's `!dbg`, unless that is in a string or a comment."""
    if '"' in line:
        line = " ".join(line.split('"')[::2])
    start = line.find("!dbg")
    if start < 0 or 0 <= line.find(";") < start:
        return ""
    return _digits(line[start + 4 :].lstrip())


def _fields(text: str) -> Node:
    """Those that are strings, numbers or references. Every other piece between quotes is one."""
    node: Node = {}
    name = ""
    for index, piece in enumerate(text.split('"')):
        if index & 1:
            node[name] = piece
            continue
        for field in piece.split(","):
            name, _, value = field.partition(":")
            name, number = name.strip(), _digits(value.lstrip())
            if number:
                node[name] = number
    return node


def _digits(text: str) -> str:
    """Those that it starts with, after any `!`."""
    start = int(text.startswith("!"))
    return text[start : digits_end(text, start)]


def _string(node: Node, field: str) -> str:
    return unescaped(node.get(field, "")).decode("utf-8", "replace")


def _number(node: Node, field: str) -> int:
    text = node.get(field, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0
