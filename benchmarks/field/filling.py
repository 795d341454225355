"""The size of a grid that fills one compute unit."""

from wavesmith.codeobject.code import load
from wavesmith.codeobject.occupancy import groups_at_once


def groups_per_unit(peer: bytes, group_size: int, dynamic_lds: int = 0) -> int:
    """The work-groups of this code that a compute unit, or a work-group processor, holds.

    That is at least two, if LDS has room: another compiler's code may need fewer registers.
    """
    (kernel,) = load(peer).kernels.values()
    target = kernel.target
    units = target.compute_units if target.cu_mode else target.multiprocessors
    held, most = (
        groups_at_once(target, *registers, kernel.lds_bytes + dynamic_lds, group_size) // units
        for registers in ((kernel.vgprs, kernel.sgprs), (1, 1))
    )
    return max(held, min(most, 2))
