"""The source location of each instruction of a finished function."""

from wavesmith.codeobject.unit import Label, Line
from wavesmith.ir.locations import Location, Locations, Position, Subprogram
from wavesmith.machine.code import Operation
from wavesmith.mc.inst import Inst
from wavesmith.ticks import tick


def locate(
    body: list[Line], operations: list[Operation], table: Locations, heading: int
) -> tuple[Subprogram | None, dict[int, Location]]:
    """The function of the source, and each change of location by its index in the body.

    `operations` are those of the body's last instructions, and `heading` is the function's line.
    An instruction without a location goes with the one before it. That would mislead for a memory
    access, or after a label, so those get line 0, which says that there is no source.
    """
    indices = [index for index, line in enumerate(body) if isinstance(line, Inst)]
    found = [table.at(operation.line) for operation in operations]
    known = [each for each in [table.at(heading), *found] if each]
    if not known or not indices:
        return None, {}
    own = known[0][-1]
    nowhere: Location = (Position(own.file, 0, 0, own.directory),)
    current = table.at(heading) or nowhere
    changes = {indices[0]: current}
    for number, index in enumerate(indices[len(indices) - len(operations) :]):
        tick()
        location = found[number]
        if not location:
            stands_out = operations[number].access is not None or isinstance(body[index - 1], Label)
            location = nowhere if stands_out and index else current
        if location is not current and location != current:
            changes[index] = current = location
    return own.function, changes
