"""Draws random legal instructions of a given form."""

from itertools import product

from wavesmith.mc import rules
from wavesmith.mc.inst import Inst
from wavesmith.mc.lane_patterns import format_dpp_control
from wavesmith.target.images import ADDRESS_DWORDS
from wavesmith.target.instructions import Addressing, Variant
from wavesmith.target.modifiers import Syntax
from wavesmith.target.names import names_of
from wavesmith.target.operands import Immediates, Kind
from wavesmith.target.registers import BANK_OF, LITERAL, LOW_VGPRS, NO_CODE, OFF, VGPR0, Bank

PROCESSORS = [
    *("gfx600", "gfx704", "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"),
    *("gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1200", "gfx1201", "gfx1250"),
]
BY_BANK = {}
for _operand, _bank in enumerate(BANK_OF):
    BY_BANK.setdefault(_bank, []).append(_operand)
del BY_BANK[Bank.VGPR][LOW_VGPRS:]
INLINE_CONSTANTS = [*range(128, 209), *range(240, 249)]
DUAL = (Variant.DUAL, Variant.LONG_DUAL)
ATTEMPTS = 500
HIGHEST = {Kind.GPR_INDEX: 15, Kind.ATTRIBUTE: 131, Kind.PARAMETER: 2}


def every_form(target):
    instructions = target.instructions.usable()
    halves = [each for each in instructions if max(each.dual_opcode, each.long_dual_opcode) >= 0]
    pairs = [target.dual(*pair, variant) for variant in DUAL for pair in product(halves, halves)]
    forms = [form for each in instructions for form in each.forms if form.variant not in DUAL]
    return forms + [pair for pair in pairs if pair is not None]


def draw(form, target, random):
    for _ in range(ATTEMPTS):
        inst = Inst(form, [0] * len(form.slots), {}, random.randrange(0x4500, 0x7000))
        inst.names_halves = target.real_true16
        _draw_modifiers(inst, target, random)
        # An address's width depends on the operands after it.
        for index in reversed(range(len(form.slots))):
            inst.operands[index] = _draw_operand(inst, index, target, random)
        _settle(inst, target)
        if rules.check(inst, target) is None:
            return inst
    raise AssertionError(f"found no legal operands for {form}")


def _draw_modifiers(inst, target, random):
    for name, modifier in inst.form.modifiers.items():
        if not modifier.required and random.random() < 0.5:
            continue
        if modifier.syntax == Syntax.HIDDEN and name == "op_sel" and not target.real_true16:
            continue
        if modifier.needs_halves and not target.real_true16:
            continue
        if name == ADDRESS_DWORDS:
            continue
        highest = modifier.maximum
        if name == "th" and inst.form.addressing == Addressing.IMAGE:
            highest = 2  # the other formats draw them all
        if name in ("cbsz", "blgp") and inst.form.slots[1].variable:
            highest = 4
        value = random.randint(modifier.minimum, highest)
        while not _is_usable(modifier, value, target):
            value = random.randint(modifier.minimum, highest)
        inst.modifiers[name] = value
    image = inst.form.instruction.image
    if image is not None and (image.gathers or image.action == "atomic"):
        inst.modifiers["dmask"] = random.choice([1, 2, 3, 15])


def _is_usable(modifier, value, target):
    if modifier.syntax == Syntax.DPP_CONTROL:
        return bool(format_dpp_control(value, target))
    if modifier.syntax == Syntax.SWIZZLE and value < 0x8000:
        # Many masks do the same thing; take those in which or and xor touch no wasted bit.
        return (value & value >> 5 | ~value & value >> 10) & 31 == 0
    return modifier.holds(value)


def _draw_operand(inst, index, target, random):
    slot = inst.form.slots[index]
    allowed = slot.type
    if not allowed.is_register:
        if allowed.kind in (Kind.PC_RELATIVE, Kind.SIGNED_HEX):
            return random.randint(~(slot.field.mask >> 1), slot.field.mask >> 1)
        if allowed.kind == Kind.TARGET:
            return random.choice(list(names_of("export", target.processor).names))
        return random.randint(0, HIGHEST.get(allowed.kind, slot.field.mask))
    if slot.fixed != NO_CODE:
        return slot.fixed
    banks = allowed.banks
    if allowed.kind == Kind.MEMORY:
        # In an address null is another way to write off, and a 7-bit field has no status codes.
        banks &= ~(Bank.NULL | Bank.STATUS | (Bank.EXEC if slot.name == "saddr" else 0))
    pools = [operands for bank, operands in BY_BANK.items() if bank & banks]
    pools += [BY_BANK[Bank.VGPR]] * 3 if banks & Bank.VGPR else []
    pools += [INLINE_CONSTANTS] if allowed.immediates & Immediates.INLINE else []
    pools += [[LITERAL]] if allowed.immediates & Immediates.ONLY_LITERAL else []
    for _ in range(ATTEMPTS):
        operand = random.choice(random.choice(pools))
        if not rules.operand_problem(slot, operand, inst.dwords(index), target):
            return operand
    return NO_CODE


def _settle(inst, target):
    """Drop what the operands that were drawn leave no room for."""
    if inst.form.addressing == Addressing.SCALAR:
        if inst.operands[-1] == OFF:
            inst.modifiers["offset"] = inst.modifiers.get("offset") or 4
        elif target.processor.generation <= 8 or not inst.modifiers.get("offset"):
            inst.modifiers.pop("offset", None)
    if inst.modifier("compr"):
        inst.operands[2], inst.operands[4] = inst.operands[1], inst.operands[3]
    for slot, operand in zip(inst.form.slots, inst.operands, strict=True):
        if slot.is_half and operand < VGPR0 and "op_sel" in inst.modifiers:
            inst.modifiers["op_sel"] &= ~(1 << slot.source)
