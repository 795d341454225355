"""Rows of text, in columns on standard output."""

import sys

from wavesmith.cli.terminal import unfiltered
from wavesmith.errors import printable
from wavesmith.interrupts import Immediate


def show_table(headings: list[str], rows: list[list[str]], numeric: bool = False) -> None:
    """With `numeric`, every column but the first is set to the right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if numeric and index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(file=unfiltered(sys.stdout), markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 100
    with Immediate():
        console.print(table)
