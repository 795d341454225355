"""Sentences and tables for a terminal. There is no colour, and the input's text is made inert."""

import textwrap
from collections.abc import Sequence
from typing import TypeVar

from rich.cells import cell_len, set_cell_size

from wavesmith.errors import printable
from wavesmith.interrupts import poll

Item = TypeVar("Item")

_SHOWN = 8  # entries of a list


class Writer:
    """Long lists are cut, unless `full`."""

    def __init__(self, full: bool, width: int) -> None:
        self.full = full
        self.width = max(width, 60)
        self.rows: list[str] = []

    def text(self) -> str:
        return "".join(f"{row}\n" for row in self.rows)

    def add(self, row: str) -> None:
        poll()
        row = printable(row).rstrip()
        is_long = cell_len(row) > self.width
        self.rows.append(set_cell_size(row, self.width - 1) + "…" if is_long else row)

    def say(self, sentence: str, indent: int = 2) -> None:
        for row in textwrap.wrap(sentence, self.width - indent, break_on_hyphens=False):
            self.add(" " * indent + row)

    def heading(self, words: str) -> None:
        self.add("")
        self.say(words, 0)

    def table(self, rows: list[list[str]], sides: str) -> None:
        """`sides` has l or r for each column that is padded."""
        widths = [max([len(row[n]) for row in rows], default=0) for n in range(len(sides))]
        for row in rows:
            cells = [
                cell.rjust(size) if side == "r" else cell.ljust(size)
                for cell, size, side in zip(row, widths, sides, strict=False)
            ]
            self.add("  " + "  ".join([*cells, *row[len(sides) :]]))

    def cut(self, items: Sequence[Item], most: int = _SHOWN) -> Sequence[Item]:
        return items if self.full else items[:most]

    def more(self, items: Sequence[object], most: int = _SHOWN) -> None:
        if len(items) > most and not self.full:
            self.add(f"  and {len(items) - most:,} more (--all shows them)")
