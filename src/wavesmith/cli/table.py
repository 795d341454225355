"""Rows of text, in columns on standard output."""


def show_table(headings: list[str], rows: list[list[str]], numeric: bool = False) -> None:
    """With `numeric`, every column but the first is set to the right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if numeric and index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 100
    console.print(table)
