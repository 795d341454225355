"""The source position of each line of IR, from `!dbg`, and the text of those source lines.

The reader drops debug information unread, so that compiling does not pay for it.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from wavesmith.ir.syntax.tokens import unescaped
from wavesmith.reports.model import Position

NAME = re.compile(r'%(?:[-\w$.]+|"[^"]*")')  # of a local value
_NODE = re.compile(r"\s*!(\d+)\s*=\s*(?:distinct\s+)?!DI\w+\((.*)\)")
_FIELD = re.compile(r'(\w+):\s*(?:"([^"]*)"|!?(\d{1,9})\b)')
_ATTACHMENT = re.compile(r"!dbg\s+!(\d+)")
_DEEPEST = 64  # inlined calls or nested scopes; it also ends a cycle
_LARGEST_FILE = 1 << 24

Node = dict[str, str]


class Sources:
    def __init__(self, ir: list[str], ir_file: str, folders: Sequence[str]) -> None:
        self.positions: dict[int, Position] = {}
        self.texts: dict[str, dict[int, str]] = {}
        self._nodes = {
            node[1]: {name: text or number for name, text, number in _FIELD.findall(node[2])}
            for node in map(_NODE.match, ir)
            if node
        }
        files: dict[str, Node] = {}
        for line, text in enumerate(ir, 1):
            if attachment := _ATTACHMENT.search(text):
                place, file = self._frame(attachment[1])
                if _number(place, "line") and "filename" in file:
                    name = _unescaped(file["filename"])
                    position = Position(name, _number(place, "line"), _number(place, "column"))
                    self.positions[line] = position
                    files[name] = file
        self._place_phis(ir)
        for name, file in files.items():
            used = [place.line for place in self.positions.values() if place.file == name]
            lines = _text_of(name, file, ir_file, folders).split("\n")[min(used) - 1 : max(used)]
            self.texts[name] = dict(enumerate(lines, min(used))) if any(lines) else {}

    def _place_phis(self, ir: list[str]) -> None:
        """Front ends seldom give a phi a position. It takes that of its last incoming value, which
        is followed back through lines that have none."""
        placed: dict[str, int] = {}  # by name: the line that has its position
        phis: dict[int, list[str]] = {}
        for line, text in enumerate(ir if self.positions else [], 1):
            name, _, operation = text.strip().partition(" = ")
            if line in self.positions:
                placed[name] = line
            elif operation.startswith("phi "):
                phis[line] = NAME.findall(operation)
            elif name != "}":
                placed[name] = _latest(placed, NAME.findall(operation))
            else:
                for phi, names in phis.items():
                    if latest := _latest(placed, names):
                        self.positions[phi] = self.positions[latest]
                placed, phis = {}, {}

    def _frame(self, number: str) -> tuple[Node, Node]:
        """A place and its file. Code inlined from another file counts where it is called."""
        frames = [(place, self._file_of(place)) for place in self._follow(number, "inlinedAt")]
        outermost = frames[-1][1].get("filename") if frames else None
        return next((each for each in frames if each[1].get("filename") == outermost), ({}, {}))

    def _file_of(self, place: Node) -> Node:
        scopes = [place, *self._follow(place.get("scope", ""), "scope")]
        return next((self._nodes.get(each["file"], {}) for each in scopes if "file" in each), {})

    def _follow(self, number: str, field: str) -> list[Node]:
        chain: list[Node] = []
        while number in self._nodes and len(chain) < _DEEPEST:
            chain.append(self._nodes[number])
            number = chain[-1].get(field, "")
        return chain


def _number(node: Node, field: str) -> int:
    text = node.get(field, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _latest(placed: dict[str, int], names: list[str]) -> int:
    return max([placed.get(name, 0) for name in names], default=0)


def _unescaped(text: str) -> str:
    return unescaped(text).decode("utf-8", "replace")


def _text_of(name: str, file: Node, ir_file: str, folders: Sequence[str]) -> str:
    """Empty if it cannot be found."""
    if file.get("source"):
        return _unescaped(file["source"]).replace("\r\n", "\n")
    recorded = Path(_unescaped(file.get("directory", "")), name)
    others = [Path(folder, part) for folder in folders for part in (name, recorded.name)]
    for path in [*others, recorded, Path(ir_file).parent / recorded.name]:
        try:
            if path.is_file() and 0 < path.stat().st_size <= _LARGEST_FILE:
                return path.read_text("utf-8-sig", "replace")
        except OSError:
            continue
    return ""
