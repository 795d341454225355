"""Which DPP moves the selector can fold into their users."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Value
from wavesmith.typed import Final

_ALL_ROWS: Final = 15


def reads_every_lane(modifiers: dict[str, int]) -> bool:
    """Whether a DPP move writes all active lanes, so that its old value does not matter."""
    return (
        "dpp_ctrl" in modifiers
        and modifiers.get("bound_ctrl", 0) == 1
        and modifiers.get("row_mask", _ALL_ROWS) & modifiers.get("bank_mask", _ALL_ROWS)
        == _ALL_ROWS
    )


def is_foldable_move(value: Value) -> bool:
    """Whether it is a DPP move that its only user could do for itself."""
    is_move = value.op == op.MACHINE and value.symbol == "v_mov_b32" and value.uses == 1
    return is_move and value.modifiers is not None and reads_every_lane(value.modifiers)


def interpolates_in_quad(value: Value) -> bool:
    return value.modifiers is not None and "wait_exp" in value.modifiers
