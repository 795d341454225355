"""The source position to show for each line of IR, and the text of those source lines."""

import re
from collections.abc import Sequence
from pathlib import Path

from wavesmith.ir import locations
from wavesmith.reports.model import Position

NAME = re.compile(r'%(?:[-\w$.]+|"[^"]*")')  # of a local value
_LARGEST_FILE = 1 << 24


class Sources:
    def __init__(
        self, table: locations.Locations, ir: list[str], ir_file: str, folders: Sequence[str]
    ) -> None:
        self.positions: dict[int, Position] = {}
        self.texts: dict[str, dict[int, str]] = {}
        files: dict[str, locations.Position] = {}
        for line, frames in table.by_line.items():
            place = locations.users_position(frames)
            if place.line and place.file:
                self.positions[line] = Position(place.file, place.line, place.column)
                files[place.file] = place
        self._place_phis(ir)
        for name, file in files.items():
            used = [place.line for place in self.positions.values() if place.file == name]
            self.texts[name] = excerpt(file, used, ir_file, folders)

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


def _latest(placed: dict[str, int], names: list[str]) -> int:
    return max([placed.get(name, 0) for name in names], default=0)


def excerpt(
    file: locations.Position, used: list[int], beside: str, folders: Sequence[str]
) -> dict[int, str]:
    """By number, a source file's lines from the first that is used to the last."""
    lines = _text_of(file, beside, folders).split("\n")[min(used) - 1 : max(used)]
    return dict(enumerate(lines, min(used))) if any(lines) else {}


def _text_of(file: locations.Position, ir_file: str, folders: Sequence[str]) -> str:
    """Empty if it cannot be found."""
    if file.source:
        return file.source.replace("\r\n", "\n")
    recorded = Path(file.directory, file.file)
    others = [Path(folder, part) for folder in folders for part in (file.file, recorded.name)]
    for path in [*others, recorded, Path(ir_file).parent / recorded.name]:
        try:
            if path.is_file() and 0 < path.stat().st_size <= _LARGEST_FILE:
                return path.read_text("utf-8-sig", "replace")
        except OSError:
            continue
    return ""
