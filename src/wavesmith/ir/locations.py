"""Source locations, from `!dbg`.

An operation of either IR keeps the `line` of the text that it came from, and the module's table
gives that line's location. So a pass copies one integer. The tokeniser drops debug information
unread, and only the nodes that a location leads to are decoded, when it is asked for.

An inlined copy of an operation has another location than the original. Its `line` says which in
its high bits, and `text_line` takes those off.
"""

import re
from typing import Final, NamedTuple, final

from wavesmith.ir.quoting import unescaped

_NODE: Final = r"(?m)^[ \t]*!(\d+)\s*=\s*(?:distinct\s+)?!DI(\w+)\((.*)\)"
_FIELD: Final = r'(\w+):\s*(?:"([^"]*)"|!?(\d{1,9})\b)'
_ATTACHMENT: Final = r'(?:[^";!]++|"[^"]*+"|!(?!dbg\s))*+!dbg\s+!(\d+)'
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


class Position(NamedTuple):
    file: str
    line: int
    column: int
    directory: str = ""
    source: str = ""  # the whole file, if the module embeds it
    function: Subprogram = UNKNOWN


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
        before = max([each for each in self._texts if each < line], default=min(self._texts))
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
        self.attachment = re.compile(_ATTACHMENT)
        self.field = re.compile(_FIELD)
        self.texts: dict[str, tuple[str, str]] = {}  # each node's kind, and its fields
        self.nodes: dict[str, Node] = {}
        self.locations: dict[str, Location] = {}
        self.scopes: dict[str, Position] = {}
        self.subprograms: dict[str, Subprogram] = {}
        self.parameters: dict[str, dict[int, str]] = {}  # by subprogram, and by number from 1
        for number, kind, fields in re.findall(_NODE, text):
            self.texts[number] = kind, fields
            if kind == "LocalVariable" and "arg:" in fields:
                node = self._node(number)
                names = self.parameters.setdefault(node.get("scope", ""), {})
                names[_number(node, "arg")] = _string(node, "name")

    def of_line(self, line: int) -> Location:
        found = self.attachment.match(self.lines[line - 1]) if 0 < line <= len(self.lines) else None
        if found is None:
            return ()
        number: str = found[1]
        if number not in self.locations:
            positions = [self._position(each) for each in self._follow(number, "inlinedAt")]
            has_file = any(position.file for position in positions)
            self.locations[number] = tuple(positions) if has_file else ()
        return self.locations[number]

    def _node(self, number: str) -> Node:
        if number not in self.nodes:
            fields = self.field.findall(self.texts.get(number, ("", ""))[1])
            self.nodes[number] = {name: string or digits for name, string, digits in fields}
        return self.nodes[number]

    def _follow(self, number: str, field: str) -> list[str]:
        chain: list[str] = []
        while number in self.texts and len(chain) < _DEEPEST:
            chain.append(number)
            number = self._node(number).get(field, "")
        return chain

    def _position(self, number: str) -> Position:
        node = self._node(number)
        scope = self._scope(
            node.get("scope", "") if self.texts[number][0] == "Location" else number
        )
        line, column = _number(node, "line"), _number(node, "column")
        return Position(scope.file, line, column, scope.directory, scope.source, scope.function)

    def _scope(self, number: str) -> Position:
        """The file and the function of all that lies in it."""
        if number not in self.scopes:
            chain = self._follow(number, "scope")
            file = self._file(chain)
            functions = [each for each in chain if self.texts[each][0] == "Subprogram"]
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


def _string(node: Node, field: str) -> str:
    return unescaped(node.get(field, "")).decode("utf-8", "replace")


def _number(node: Node, field: str) -> int:
    text = node.get(field, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0
