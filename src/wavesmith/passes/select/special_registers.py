"""The registers with names of their own, as operands of inline assembly.

No value lives in one, but for `vcc`. An input is moved there by a line before the statement's text,
and stays there afterwards, as it does in LLVM's code.
"""

from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import (
    FLAT_SCRATCH,
    M0,
    NO_CODE,
    PAIR_NAMES,
    SCC,
    register_name,
)
from wavesmith.typed import Final

_NAMED: Final = {
    "m0": (M0, 1),
    "scc": (SCC, 1),
    **{name: (place, 2) for place, name in PAIR_NAMES.items()},
    **{f"{name}_lo": (place, 1) for place, name in PAIR_NAMES.items()},
    **{f"{name}_hi": (place + 1, 1) for place, name in PAIR_NAMES.items()},
}
_FLAT_SCRATCH_LOW: Final = 20  # the hardware register; the high half is next


def find_special(target: Target, name: str) -> tuple[int, int]:
    """The first place and the count; no count if it is no register that this processor has."""
    place, count = _NAMED.get(name, (0, 0))
    return place, count * (target.codes[place] != NO_CODE or is_indirect(target, place))


def is_indirect(target: Target, place: int) -> bool:
    """Whether `s_mov` cannot reach it."""
    is_hidden = place & ~1 == FLAT_SCRATCH and target.has(Feature.FLAT_SCRATCH_HWREG)
    return is_hidden or place == SCC


def move_in(target: Target, place: int, size: int, source: str) -> str:
    """`source` is SGPRs: one, if the register is indirect."""
    if place == SCC:
        return f"s_bitcmp1_b32 {source}, 0"
    if is_indirect(target, place):
        return f"s_setreg_b32 hwreg({_FLAT_SCRATCH_LOW + (place & 1)}), {source}"
    return f"s_mov_b{32 * size} {register_name(place, size)}, {source}"


def move_out(target: Target, place: int, is_mask: bool, result: str) -> str:
    """Of one indirect register. `scc` gives a lane mask, or 0 or 1."""
    if place != SCC:
        return f"s_getreg_b32 {result}, hwreg({_FLAT_SCRATCH_LOW + (place & 1)})"
    if is_mask:
        return f"s_cselect_b{target.wave_size} {result}, -1, 0"
    return f"s_cselect_b32 {result}, 1, 0"
