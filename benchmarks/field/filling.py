"""The size of a grid that fills one compute unit."""

from wavesmith.codeobject.code import load
from wavesmith.codeobject.occupancy import groups_per_unit


def groups_to_fill(peer: bytes, group_size: int, dynamic_lds: int = 0) -> int:
    """The work-groups of this code that a compute unit, or a work-group processor, holds.

    That is at least two, if LDS has room: another compiler's code may need fewer registers.
    """
    (kernel,) = load(peer).kernels.values()
    held, most = (
        groups_per_unit(kernel.target, *registers, kernel.lds_bytes + dynamic_lds, group_size)
        for registers in ((kernel.vgprs, kernel.sgprs), (1, 1))
    )
    return max(held, min(most, 2))
