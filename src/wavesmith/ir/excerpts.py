"""Quoting the faulty line of a text that was spelled from bitcode, which the user has not seen."""

from wavesmith.errors import Error, printable
from wavesmith.lazy import re
from wavesmith.typed import Final

FROM_BITCODE: Final = "; Spelled from bitcode."  # the first line of such a text
_MOST_SHOWN: Final = 200


def quote_line(error: Error, lines: list[str]) -> None:
    """`lines` are those of the error's file, up to its own."""
    if len(lines) < 2 or lines[0] != FROM_BITCODE:
        return
    start = next(line for line in reversed(lines) if not line.startswith("  ") and line[-1:] != ":")
    function = re.match(r'define [^@]*@("[^"]*"|[^(]*)', start)
    within = "" if function is None else f"in {function[1][:_MOST_SHOWN]}: "
    error.message += "\n  " + printable(within + lines[-1].strip()[:_MOST_SHOWN])
    error.args = (error.message, error.file, error.line, error.column)
