"""VGPRs beyond v255. A field holds a register's low eight bits, and the wave's mode the other two.

The mode has two bits for each of three sources and then for the result, as `s_set_vgpr_msb` takes
them. An `Inst` names whole registers once `under_mode` has been applied to it.
"""

from wavesmith.mc.inst import Inst
from wavesmith.target.instructions import Flag, Form, Slot
from wavesmith.target.registers import AGPR0, LOW_VGPRS, VGPR0, Bank
from wavesmith.typed import Final

SET_MODE: Final = "s_set_vgpr_msb"
MODE_BITS: Final = 0xFF  # of its immediate; the rest tell a trap handler what the mode was
MODE_REGISTER_SHIFT: Final = 12
NO_FIELD: Final = -1  # the operand must be a low register

FIRST: Final = 0
SECOND: Final = 2
THIRD: Final = 4
RESULT: Final = 6
_BY_NAME: Final = {
    "src0": FIRST, "addr": FIRST, "vaddr": FIRST, "src1": SECOND, "data0": SECOND,
    "vdata": SECOND, "src2": THIRD, "data1": THIRD, "vdst": RESULT,
}  # fmt: skip
_SHIFTS: Final[dict[Form, list[int]]] = {}


def shifts_of(form: Form) -> list[int]:
    """For each slot, where in the mode its top bits are."""
    shifts = _SHIFTS.get(form)
    if shifts is None:
        parts = form.halves or [form]
        shifts = _SHIFTS[form] = [_shift(part, slot) for part in parts for slot in part.slots]
    return shifts


def _shift(form: Form, slot: Slot) -> int:
    flags, name = form.instruction.flags, slot.name
    only_loads_scales = "matrix_a_scale" in form.modifiers and not form.result_count
    if not slot.type.banks & Bank.VGPR or only_loads_scales:
        return NO_FIELD
    if name == "vdata" and flags & Flag.BUFFER:
        return RESULT
    if name == "addr" and flags & Flag.VMEM:
        return RESULT if flags & Flag.LOADS else SECOND
    if name == "src1" and 0 <= form.slot_index("literal") < form.slot_index(name):
        return THIRD
    return _BY_NAME.get(name, NO_FIELD)


def top_bits(operand: int) -> int:
    return (operand - VGPR0) // LOW_VGPRS if VGPR0 <= operand < AGPR0 else 0


def under_mode(inst: Inst, mode: int) -> Inst:
    """A decoded or parsed instruction, with the registers that it names in this mode."""
    if not mode:
        return inst
    made = inst.copy()
    for index, shift in enumerate(shifts_of(inst.form)):
        if shift != NO_FIELD and VGPR0 <= made.operands[index] < AGPR0:
            made.operands[index] += (mode >> shift & 3) * LOW_VGPRS
    return made


def mode_after(inst: Inst, mode: int) -> int:
    """As far as the instruction alone tells."""
    name = inst.form.instruction.name
    if name == SET_MODE:
        return inst.operands[0] & MODE_BITS
    if name == "s_setreg_imm32_b32" and inst.operands[0] & 63 == 1:
        return from_mode_register(inst.literal)
    return mode


def from_mode_register(bits: int) -> int:
    """The MODE register has the result's two bits first."""
    field = bits >> MODE_REGISTER_SHIFT & MODE_BITS
    return field >> 2 | (field & 3) << RESULT


def to_mode_register(mode: int) -> int:
    return (mode << 2 & MODE_BITS | mode >> RESULT) << MODE_REGISTER_SHIFT
