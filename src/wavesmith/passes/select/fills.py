"""Carry over what alias scopes say of loads to LDS, as machine IR has no scopes."""

from wavesmith.analysis.alias import footprint, footprints_overlap
from wavesmith.ir.types import LOCAL
from wavesmith.ir.values import UNFILLED
from wavesmith.machine.code import MachineFunction
from wavesmith.target.instructions import Flag


def note_unfilled_reads(function: MachineFunction) -> None:
    operations = function.operations()
    fills = {
        footprint(each.access)
        for each in operations
        if each.loads_to_lds and each.access is not None
    }
    for operation in operations if fills else []:
        access = operation.access
        if access is not None and access.space == LOCAL and not operation.flags & Flag.STORES:
            if not any(footprints_overlap(footprint(access), each) for each in fills):
                operation.access = access.copy()
                operation.access.notes = [*access.notes, UNFILLED]
