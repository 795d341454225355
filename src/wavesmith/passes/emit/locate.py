"""The source location of each instruction of a finished function."""

from wavesmith.codeobject.unit import Function, Label, Line
from wavesmith.ir.locations import Location, Locations, Position
from wavesmith.machine.code import Operation
from wavesmith.mc.inst import Inst
from wavesmith.ticks import tick
from wavesmith.typed import Final

_NOWHERE: Final = 0


def find_changes(
    body: list[Line], operations: list[Operation], table: Locations, heading: int
) -> dict[int, int]:
    """By index in the body: the line of IR whose location holds from there on.

    `operations` are those of the body's last instructions, and `heading` is the function's line.
    An instruction without a location goes with the one before it. That would mislead for a memory
    access, or after a label, so those get line 0, which says that there is no source.
    """
    indices = [index for index, line in enumerate(body) if isinstance(line, Inst)]
    found = [table.at(operation.line) for operation in operations]
    current = table.at(heading)
    known = [each for each in [current, *found] if each]
    if not known or not indices:
        return {}
    nowhere = _nowhere(known[0])
    changes = {indices[0]: heading if current else _NOWHERE}
    current = current or nowhere
    for number, index in enumerate(indices[len(indices) - len(operations) :]):
        tick()
        location, line = found[number], operations[number].line
        if not location:
            stands_out = operations[number].access is not None or isinstance(body[index - 1], Label)
            location, line = nowhere if stands_out and index else current, _NOWHERE
        if location is not current and location != current:
            changes[index], current = line, location
    return changes


def locate(function: Function, changes: dict[int, int], table: Locations, heading: int) -> None:
    """Give it the locations that `find_changes` has found, and the function of the source."""
    if changes:
        first = table.at(heading) or next(table.at(n) for n in changes.values() if n != _NOWHERE)
        nowhere = _nowhere(first)
        function.subprogram = first[-1].function
        function.locations = {
            index: nowhere if line == _NOWHERE else table.at(line)
            for index, line in changes.items()
        }


def _nowhere(first: Location) -> Location:
    return (Position(first[-1].file, 0, 0, first[-1].directory),)
