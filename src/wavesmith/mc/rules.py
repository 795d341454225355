"""The hardware's rules for an instruction's operands and modifiers, each with its message.

The assembler refuses what breaks one, and a compiler can hold its own output against them.
"""

from wavesmith.mc.inst import Inst
from wavesmith.mc.lane_patterns import DPP_CONTROLS, format_dpp_control
from wavesmith.target import registers
from wavesmith.target.features import Feature
from wavesmith.target.images import ADDRESS_DWORDS, DIMENSIONS, ImageOperation
from wavesmith.target.instructions import Addressing, Flag, Form, Slot, Variant
from wavesmith.target.operands import Immediates
from wavesmith.target.processors import Target
from wavesmith.target.registers import (
    AGPR0,
    BANK_OF,
    LITERAL,
    LOW_VGPRS,
    M0,
    NO_CODE,
    NULL,
    OFF,
    SHORT_HALF_COUNT,
    VGPR0,
    Bank,
)
from wavesmith.typed import Final, final

WHOLE_INSTRUCTION: Final = -1
_ANY_WIDTH: Final = Bank.NULL | Bank.STATUS | Bank.OFF
_BANK_WORDS: Final = {
    Bank.SGPR: "a scalar register",
    Bank.VGPR: "a VGPR",
    Bank.AGPR: "an AGPR",
    Bank.OFF: "off",
}


@final
class Violation:
    def __init__(self, message: str, operand: int = WHOLE_INSTRUCTION) -> None:
        self.message = message
        self.operand = operand  # the index of the slot at fault


def check(inst: Inst, target: Target) -> Violation | None:
    """The first rule that the instruction breaks."""
    for index, slot in enumerate(inst.form.slots):
        if slot.type.is_register:
            message = operand_problem(slot, inst.operands[index], inst.dwords(index), target)
            if message:
                return Violation(message, index)
    return check_combination(inst, target)


def operand_problem(slot: Slot, operand: int, dwords: int, target: Target) -> str:
    """Why `operand` cannot fill `slot`, or nothing."""
    if operand < 0 or (operand != OFF and target.codes[operand] == NO_CODE):
        return f"{target.name} has no such register or constant"
    bank = BANK_OF[operand]
    allowed = slot.type
    if slot.fixed != NO_CODE:
        return "" if operand == slot.fixed else _expectation(slot)
    if operand == LITERAL and allowed.immediates == Immediates.INLINE:
        return "a literal does not fit here: only a register or an inline constant does"
    if bank == 0:
        needed = Immediates.ONLY_LITERAL if operand == LITERAL else Immediates.INLINE
        return "" if allowed.immediates & needed else _expectation(slot)
    if not bank & allowed.banks:
        return _expectation(slot)
    if bank == Bank.OFF:
        return "offen, idxen and addr64 need a VGPR here" if slot.variable and dwords else ""
    return "" if dwords == 1 or bank & _ANY_WIDTH else _tuple_problem(slot, operand, dwords, target)


def has_wide_constant(form: Form) -> bool:
    """Whether it has a K of 64 bits, which makes its literal wide whatever the value."""
    index = form.slot_index("literal")
    return index >= 0 and form.slots[index].type.bits == 64


def _expectation(slot: Slot) -> str:
    if slot.fixed != NO_CODE:
        return f"this form's {slot.name} must be {'vcc' if slot.type.dwords == 2 else 'vcc_lo'}"
    banks, immediates = slot.type.banks, slot.type.immediates
    choices = [word for bank, word in _BANK_WORDS.items() if banks & bank]
    if banks & Bank.SGPR:
        barred = [name for bank, name in ((Bank.M0, "m0"), (Bank.EXEC, "exec")) if not banks & bank]
        choices[0] += " other than " + " and ".join(barred) if barred else ""
    elif banks & (Bank.M0 | Bank.NULL):
        choices.append("m0" if banks & Bank.M0 else "null")
    if immediates:
        choices.append("an inline constant" if immediates == Immediates.INLINE else "a constant")
    return f"{slot.name} must be {' or '.join(choices)}"


def _tuple_problem(slot: Slot, operand: int, dwords: int, target: Target) -> str:
    bank = BANK_OF[operand]
    last = operand + dwords - 1
    if dwords == 0:
        return f"{slot.name} must be off, since no modifier asks for it"
    if bank not in registers.FILES:
        is_pair = dwords == 2 and operand & 1 == 0 and BANK_OF[last] == bank
        return "" if is_pair else f"{slot.name} must be {dwords} registers"
    if last >= OFF or BANK_OF[last] != bank or target.codes[last] == NO_CODE:
        return "the tuple goes past the last register"
    if bank & Bank.VECTOR:
        is_aligned = target.has(Feature.ALIGNED_VGPRS) if slot.variable else slot.type.alignment > 1
        is_misaligned = is_aligned and operand & 1
        return "misaligned tuple: it must start at an even register" if is_misaligned else ""
    alignment = registers.scalar_alignment(dwords)
    if (operand - registers.FILES[bank][1]) % alignment:
        return f"misaligned tuple: it must start at a multiple of {alignment}"
    return ""


def check_combination(inst: Inst, target: Target) -> Violation | None:
    """The first rule broken by operands that each fit their own slot."""
    flags = inst.form.instruction.flags
    if flags & Flag.VALU:
        return _check_vector(inst, target, flags)
    if flags & Flag.IMAGE:
        problem = image_problem(inst, target)
        return Violation(problem) if problem else None
    if flags & Flag.EXPORT:
        return _check_export(inst)
    if flags & (Flag.VMEM | Flag.LDS):
        return _check_data_banks(inst) or _check_address(inst, target)
    if inst.form.addressing == Addressing.SCALAR:
        has_both = inst.operands[-1] != OFF and "offset" in inst.modifiers
        if has_both and not target.has(Feature.SCALAR_OFFSET_AND_SGPR):
            return Violation(f"{target.name} cannot add both an SGPR and an offset")
    return None


def _check_vector(inst: Inst, target: Target, flags: int) -> Violation | None:
    variant = inst.form.variant
    found = _check_constant_bus(inst, target)
    if found is None and registers.LDS_DIRECT in inst.operands and _is_reversed(inst):
        found = Violation("a reversed instruction cannot read lds_direct")
    if (
        found is None
        and target.has(Feature.TRUE16)
        and inst.form.encoding not in ("vop3", "vinterp")
    ):
        found = _check_halves(inst)
    if found is None and variant in (Variant.DPP, Variant.E64_DPP):
        found = _check_dpp_control(inst, target)
    if found is None and flags & Flag.PACKED and target.has(Feature.PACKED_SCALAR_REPEATS):
        found = _check_packed_scalars(inst)
    if found is None and variant >= Variant.DUAL:
        found = _check_dual(inst, target)
    if found is None and flags & Flag.MATRIX and target.has(Feature.MFMA):
        found = _check_accumulator(inst)
    return found


def _is_reversed(inst: Inst) -> bool:
    return "rev_" in inst.form.instruction.name and len(inst.operands) > 2


def _check_constant_bus(inst: Inst, target: Target) -> Violation | None:
    """Scalar registers and literals reach a vector instruction over a narrow bus."""
    instruction = inst.form.instruction
    limit = 1 if instruction.flags & Flag.ONE_CONSTANT else target.constant_bus_limit
    read: list[int] = []
    if instruction.flags & Flag.READS_VCC:
        read.append(registers.VCC << 6 | target.lane_mask_dwords)
    if instruction.flags & Flag.READS_M0:
        read.append(M0 << 6 | 1)
    for index, slot in enumerate(inst.form.slots):
        operand = inst.operands[index]
        if slot.is_result or not (operand == LITERAL or BANK_OF[operand] & Bank.SCALAR):
            continue
        if not slot.type.is_register:
            continue
        # The lane number of v_writelane has its own way in from m0.
        is_lane_number = slot.source == 1 and instruction.flags & Flag.CROSS_LANE != 0
        is_free = operand == NULL or (operand == M0 and is_lane_number)
        key = operand << 6 | (1 if BANK_OF[operand] == Bank.STATUS else slot.type.dwords)
        if not is_free and key not in read:
            read.append(key)
            if len(read) > limit:
                values = "one scalar register or literal" if limit == 1 else "two scalar values"
                return Violation(f"over the constant-bus limit: it may read only {values}", index)
    return None


def has_short_halves(operand: int) -> bool:
    """Whether a short form, which spends a register's top bit on the half, can name it."""
    return operand < VGPR0 or (operand - VGPR0) % LOW_VGPRS < SHORT_HALF_COUNT


def _check_packed_scalars(inst: Inst) -> Violation | None:
    high = inst.modifier("op_sel") | inst.modifier("op_sel_hi")
    for index, slot in enumerate(inst.form.slots):
        is_scalar_pair = slot.type.dwords == 2 and BANK_OF[inst.operands[index]] & Bank.SCALAR
        if is_scalar_pair and slot.source >= 0 and high >> slot.source & 1:
            return Violation("only the low SGPR is read, so op_sel and op_sel_hi must be 0", index)
    return None


def _check_halves(inst: Inst) -> Violation | None:
    for index, slot in enumerate(inst.form.slots):
        if slot.is_half and not has_short_halves(inst.operands[index]):
            return Violation("in this form a 16-bit operand must be below v128", index)
    return None


def _check_dpp_control(inst: Inst, target: Target) -> Violation | None:
    control = inst.modifier("dpp_ctrl")
    if not format_dpp_control(control, target):
        return Violation(f"{target.name} has no DPP control {control:#x}")
    is_wide = any(slot.type.bits == 64 and slot.source >= 0 for slot in inst.form.slots)
    if is_wide and control & ~0xF != DPP_CONTROLS["row_newbcast"][0]:
        return Violation("a 64-bit DPP instruction takes only row_newbcast")
    return None


def _check_dual(inst: Inst, target: Target) -> Violation | None:
    """The halves run at once, so their VGPRs must be in different banks of the register file."""
    first, second = inst.form.halves
    split = len(first.slots)
    is_long = inst.form.variant == Variant.LONG_DUAL
    if is_long and _overlap(inst, 0, split):
        return Violation("the two results must be in different VGPRs", split)
    if not is_long and (inst.operands[0] ^ inst.operands[split]) & 1 == 0:
        return Violation("one result must be an even VGPR and the other an odd one", split)
    both_move = first.instruction.name == second.instruction.name == "v_mov_b32"
    if both_move and target.has(Feature.DUAL_MOVES_SHARE_BANKS):
        return None
    # A VGPR after the K of v_fmamk is the addend, which comes in as a third source does.
    for port, banks in ((1, 4), (2, 4), (3, 4 if is_long else 2)):
        x = _dual_source(first.slots, inst.operands[:split], port)
        y = _dual_source(second.slots, inst.operands[split:], port)
        dwords = first.slots[1].type.dwords
        is_shared = x == y and dwords == 1 and target.has(Feature.LONG_DUAL_ISSUE)
        if min(x, y) >= VGPR0 and (y - x) % banks < dwords and not is_shared:
            message = f"the src{port - 1} operands must be in different VGPR banks"
            return Violation(message, split + min(port, len(second.slots) - 1))
    return None


def _dual_source(slots: list[Slot], operands: list[int], port: int) -> int:
    if port == 3 and slots[0].tied:
        return operands[0]
    return operands[port] if port < len(operands) else NO_CODE


def _overlap(inst: Inst, first: int, second: int) -> bool:
    a, b = inst.operands[first], inst.operands[second]
    return a < b + inst.dwords(second) and b < a + inst.dwords(first)


def _check_accumulator(inst: Inst) -> Violation | None:
    result, addend = inst.operands[0], inst.operands[3]
    if inst.form.slots[0].tied or addend < VGPR0:
        return None
    if BANK_OF[result] != BANK_OF[addend]:
        return Violation("the result and src2 must both be VGPRs or both be AGPRs", 3)
    if result != addend and inst.dwords(0) > 4 and _overlap(inst, 0, 3):
        return Violation("src2 must be the result's own registers, or none of them", 3)
    return None


def image_problem(inst: Inst, target: Target) -> str:
    """Why the modifiers do not suit the instruction or its operands, or nothing."""
    image, dmask = inst.form.instruction.image, inst.modifier("dmask")
    assert image is not None
    if image.gathers and dmask.bit_count() != 1:
        return "the dmask of a gather must have one bit set"
    if image.action == "atomic":
        narrow, wide = (3, 15) if "cmpswap" in inst.form.mnemonic else (1, 3)
        if dmask != narrow and dmask != wide:
            return f"the dmask of this atomic must be {narrow:#x} or {wide:#x}"
    if image.action == "msaa" and not DIMENSIONS[inst.modifier("dim")].has_samples:
        return "dim must be one of the two with MSAA"
    return _address_problem(inst, image, target)


def _address_problem(inst: Inst, image: ImageOperation, target: Target) -> str:
    form, given = inst.form, inst.modifier(ADDRESS_DWORDS)
    count, dim, a16 = form.address_count, inst.modifier("dim"), inst.modifier("a16") != 0
    fewest = most = image.address_widths(dim, a16, 1)[0]
    if not target.has(Feature.IMAGE_DIMENSION):
        fewest, most = image.address_range()
    if given and not fewest <= given <= most and not (given == 8 and 4 < most < 8):
        return f"the address must be {fewest}{f' to {most}' * (most > fewest)} registers"
    if count == image.operand_count(dim, a16) or (count == 1 and not target.has(Feature.ONLY_NSA)):
        return ""
    return f"the address has {most} registers, which cannot be given in {count} operands"


def _check_export(inst: Inst) -> Violation | None:
    for index in (2, 4) if inst.modifier("compr") else ():
        pair = inst.operands[index - 1 : index + 1]
        if OFF not in pair and pair[0] != pair[1]:
            return Violation("with compr, each pair of channels is in one register", index)
    return None


def _check_data_banks(inst: Inst) -> Violation | None:
    """One bit says for all of a memory instruction's data whether it is in AGPRs."""
    banks = 0
    for index, slot in enumerate(inst.form.slots):
        if slot.type.banks & Bank.AGPR:
            banks |= Bank.AGPR if inst.operands[index] >= AGPR0 else Bank.VGPR
            if banks == Bank.VECTOR:
                return Violation("data and result must all be VGPRs or all be AGPRs", index)
    return None


def _check_address(inst: Inst, target: Target) -> Violation | None:
    form = inst.form
    if form.addressing == Addressing.SCRATCH:
        vaddr = form.slot_index("vaddr")
        present = int(inst.operands[vaddr] != OFF) + int(inst.operands[-1] != OFF)
        if present == 2 and not target.has(Feature.SCRATCH_BOTH_ADDRESSES):
            return Violation(f"on {target.name} either vaddr or saddr must be off", vaddr)
        if present == 0 and not target.has(Feature.SCRATCH_OFFSET_ONLY):
            return Violation(f"on {target.name} vaddr and saddr cannot both be off", vaddr)
    if inst.modifier("scale_offset") and OFF in inst.operands:
        scaled = "vaddr" if form.addressing == Addressing.SCRATCH else "saddr"
        if inst.operands[form.slot_index(scaled)] == OFF:
            return Violation(f"scale_offset needs {scaled}")
    is_odd_value = form.slot_index("value") == 0 and inst.operands[0] & 1
    if is_odd_value and target.has(Feature.ALIGNED_VGPRS):
        return Violation("a global wave sync's value must be in an even register", 0)
    if inst.modifier("addr64") and (inst.modifier("offen") or inst.modifier("idxen")):
        return Violation("addr64 cannot go with offen or idxen")
    return None
