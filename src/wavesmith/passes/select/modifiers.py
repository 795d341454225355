"""Fold what makes a source into the instruction that reads it.

That is a sign or a magnitude; a byte or a half of a register (op_sel, SDWA); another lane's value
(DPP); or a half that is widened to a float (the mixed-precision multiply-add).
"""

from wavesmith.analysis.dpp import is_foldable_move
from wavesmith.ir import opcodes as op
from wavesmith.ir.switches import has_denormal_mode
from wavesmith.ir.types import FLOAT, HALF, I32, VECTOR, Type
from wavesmith.ir.values import Value, constant
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.rules import FIELDS
from wavesmith.passes.select.values import Values
from wavesmith.rewrite.builder import element_source, is_upper_half
from wavesmith.rewrite.matcher import Match, RuleSet
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Form, Slot, Variant
from wavesmith.target.registers import NO_CODE, Bank
from wavesmith.typed import Final

_FIELDS: Final = RuleSet(FIELDS)
_WORD_0: Final = 4  # SDWA numbers the bytes 0 to 3, and the halves 4 and 5
_ONE: Final = constant(HALF, 0x3C00)
_ZERO: Final = constant(HALF, 0)
_FOLDABLE: Final = (op.LSHR, op.ASHR, op.AND, op.SEXT_IN, op.MACHINE)
_MIXABLE: Final = ("v_fma_f32", "v_mul_f32", "v_add_f32", "v_sub_f32")


def fold_sources(
    values: Values, root: Value, form: Form, args: list[Value], modifiers: dict[str, int]
) -> tuple[Form, list[list[int]]]:
    """The form to use and the dwords for its slots, with `modifiers` changed to suit."""
    flags = form.instruction.flags
    is_packed = flags & Flag.PACKED != 0
    if not flags & Flag.VALU or (is_packed and not form.instruction.name.startswith("v_pk_")):
        return form, [values.of(arg) for arg in args]
    slots = form.slots[form.result_count :]
    if is_packed:
        return form, [
            _packed_source(values, form, slot, arg, modifiers)
            if slot.type.packed
            else values.of(arg)
            for slot, arg in zip(slots, args)  # noqa: B905
        ]
    is_plain = not modifiers and len(args) == len(slots)
    may_fold = False
    for index in range(min(len(args), len(slots))):
        if _changes_sign(args[index]):
            args[index] = _fold_signs(slots[index], args[index], modifiers)
        may_fold = may_fold or (args[index].op in _FOLDABLE and values.is_vector(args[index]))
    if may_fold:
        better = None
        if is_plain:
            better = (
                _mixed(values, form, args, modifiers)
                or _across_lanes(values, root, form, args, modifiers)
                or _sub_dword(values, form, args, modifiers)
            )
        if better is not None:
            form = better
        elif "op_sel" in form.modifiers:
            for index, slot in enumerate(slots[: len(args)]):
                if slot.type.bits == 16 and not slot.type.packed:
                    args[index] = _fold_half(values, slot.source, args[index], modifiers)
    return form, [values.of(arg) for arg in args]


def _set(modifiers: dict[str, int], name: str, source: int) -> None:
    modifiers[name] = modifiers.get(name, 0) | 1 << source


def _fold_signs(slot: Slot, value: Value, modifiers: dict[str, int]) -> Value:
    bit = 1 << max(slot.source, 0)
    while _changes_sign(value) and slot.allows_neg and _is_element(value.type, slot):
        if value.op == op.FABS:
            if not slot.allows_abs:
                break
            _set(modifiers, "abs", slot.source)
        elif not modifiers.get("abs", 0) & bit:
            modifiers["neg"] = modifiers.get("neg", 0) ^ bit
        value = value.args[0]
    return value


def _fold_half(values: Values, source: int, value: Value, modifiers: dict[str, int]) -> Value:
    if is_upper_half(value) and values.is_in_vgpr(value.args[0]):
        if not modifiers.get("op_sel", 0) >> source & 1:
            _set(modifiers, "op_sel", source)
            return value.args[0]
    return value


def _is_widened(value: Value) -> bool:
    return value.op == op.MACHINE and value.symbol == "v_cvt_f32_f16" and not value.modifiers


def _mixed(values: Values, form: Form, args: list[Value], modifiers: dict[str, int]) -> Form | None:
    """a * b is a * b + -0, and a + b is a * 1 + b, with no change in rounding. A mode that flushes
    f32 denormals would flush the halves too."""
    name = form.instruction.name
    if name not in _MIXABLE or not any(_is_widened(arg) for arg in args):
        return None
    if not has_denormal_mode(values.function, "ieee"):
        return None
    mixed = values.emitter.target.instruction("v_fma_mix_f32")
    saves = name == "v_fma_f32" or any(_is_widened(arg) and arg.uses == 1 for arg in args)
    if mixed is None or not saves or any(values.of(arg)[0] < 0 for arg in args):
        return None
    negated, magnitudes = modifiers.pop("neg", 0), modifiers.pop("abs", 0)
    if name == "v_mul_f32":
        args.append(_ZERO)
        negated |= 4
    elif name != "v_fma_f32":
        args.insert(1, _ONE)
        negated = (negated & 1 | (negated & 2) << 1) ^ (4 if name == "v_sub_f32" else 0)
        magnitudes = magnitudes & 1 | (magnitudes & 2) << 1
    modifiers["op_sel_hi"] = 0
    for index, arg in enumerate(args):
        if arg is _ONE:
            _set(modifiers, "op_sel_hi", index)
        elif _is_widened(arg):
            _set(modifiers, "op_sel_hi", index)
            args[index] = _fold_half(values, index, arg.args[0], modifiers)
    if negated:
        modifiers["neg"] = negated
    if magnitudes:
        modifiers["abs" if "abs" in mixed.general.modifiers else "neg_hi"] = magnitudes
    return mixed.general


def _across_lanes(
    values: Values, root: Value, form: Form, args: list[Value], modifiers: dict[str, int]
) -> Form | None:
    shuffled = form.instruction.form(Variant.DPP)
    if shuffled is None or modifiers or len(args) > 2 or not _is_simple(shuffled):
        return None
    last = len(args) - 1 if form.instruction.flags & Flag.COMMUTATIVE else 0
    for index in range(last + 1):
        move = args[index]
        if is_foldable_move(move) and move.block is root.block and not values.has_whole_wave:
            modifiers.update(move.modifiers or {})
            args[index] = args[0]
            args[0] = move.args[0]
            return shuffled
    return None


def _is_simple(form: Form) -> bool:
    """One dword everywhere, and nothing implied."""
    for slot in form.slots:
        if (
            slot.tied
            or slot.fixed != NO_CODE
            or (slot.type.dwords > 1 and slot.type.banks & Bank.VGPR)
        ):
            return False
    return True


def _sub_dword(
    values: Values, form: Form, args: list[Value], modifiers: dict[str, int]
) -> Form | None:
    narrow = form.instruction.form(Variant.SDWA)
    target = values.emitter.target
    if narrow is None or not _is_simple(narrow) or not target.has(Feature.SDWA_SCALAR):
        return None
    slots = narrow.slots[narrow.result_count :]
    for slot, arg in zip(slots, args):  # noqa: B905
        if arg.op == op.CONST and target.inline_code(arg.imm, slot.type) == NO_CODE:
            return None
    found = False
    for index, slot in enumerate(slots):
        whole, choice, is_signed = _field_of(args[index])
        is_signed = is_signed and (choice < _WORD_0 or slot.type.bits > 16)
        if choice >= 0 and values.is_in_vgpr(whole) and (slot.allows_sext or not is_signed):
            found = True
            args[index] = whole
            modifiers[f"src{index}_sel"] = choice
            if is_signed:
                _set(modifiers, "sext", index)
    if found and "dst_unused" in narrow.modifiers:
        modifiers["dst_unused"] = 0
    return narrow if found else None


def _field_of(value: Value) -> tuple[Value, int, bool]:
    """The dword of which `value` is a byte or a half, which one (or -1), and whether signed."""
    if value.type.bits == 32 and value.op in _FOLDABLE and value.op != op.MACHINE:
        match = Match(I32)
        rule = match.find(_FIELDS, value)
        if rule is not None:
            whole, start, bits = rule.result.args
            choice = match.evaluate(start) // bits.imm + (_WORD_0 if bits.imm == 16 else 0)
            return match.bound[whole.imm], choice, rule.result.name == "v_bfe_i32"
    return value, -1, False


def _changes_sign(value: Value) -> bool:
    return value.op == op.FNEG or value.op == op.FABS


def _is_element(type: Type, slot: Slot) -> bool:
    return type.kind != VECTOR and type.bits == slot.type.bits and not slot.type.packed


def _packed_source(
    values: Values, form: Form, slot: Slot, value: Value, modifiers: dict[str, int]
) -> list[int]:
    """Each half of a packed operation picks either half of the source, and may negate it."""
    bit = 1 << slot.source
    everything = form.modifiers["op_sel_hi"].default
    if modifiers.get("op_sel", 0) & bit or not modifiers.get("op_sel_hi", everything) & bit:
        return values.of(value)
    element = HALF if slot.type.bits == 16 else FLOAT
    may_negate = slot.type.is_float
    negated = [False, False]
    if may_negate and value.op == op.FNEG and value.type.kind == VECTOR:
        negated = [True, True]
        value = value.args[0]
    dwords = values.of(value)
    upper = [False, True]
    bits = dw.bits_of(dwords)
    if bits >= 0 and bits >> element.bits == bits & (1 << element.bits) - 1:
        dwords = dw.constant(bits >> element.bits) * len(dwords)
        upper = [False, False]
    elif value.op == (op.PACK if element is HALF else op.CONCAT):
        parts = list(value.args)
        flips = [may_negate and part.op == op.FNEG and part.type is element for part in parts]
        parts = [part.args[0] if flip else part for part, flip in zip(parts, flips, strict=True)]
        operands = [_packed_operand(values, part, element) for part in parts]
        if (
            operands[0][1]
            and element is FLOAT
            and values.emitter.target.has(Feature.PACKED_SELECT_BUG)
        ):
            operands = [([values.of(part)[0], dw.ANYTHING], False) for part in parts]
        if operands[0][0] == operands[1][0]:
            dwords = operands[0][0]
            upper = [operands[0][1], operands[1][1]]
            negated = [negated[0] != flips[0], negated[1] != flips[1]]
        elif element is FLOAT and value.uses > 1 and _is_gathered(values, value):
            dwords = values.emitter.shared_copy(dwords, values.emitter.vector_bank)
    if len(dwords) == 2 and dwords[0] >= 0 and dwords[1] == dw.ANYTHING:
        dwords = values.emitter.as_pair(dwords[0])
    if upper[0]:
        _set(modifiers, "op_sel", slot.source)
    if not upper[1]:
        modifiers["op_sel_hi"] = modifiers.get("op_sel_hi", everything) & ~bit
    if negated[0]:
        modifiers["neg"] = modifiers.get("neg", 0) ^ bit
    if negated[1]:
        modifiers["neg_hi"] = modifiers.get("neg_hi", 0) ^ bit
    return dwords


def _is_gathered(values: Values, pair: Value) -> bool:
    """Whether its floats come from two tuples of VGPRs, and so must be moved to be side by side."""
    emitter = values.emitter
    in_vgprs = all(emitter.bank_of(dword) == emitter.vector_bank for dword in values.of(pair))
    return in_vgprs and all(part.op == op.EXTRACT for part in pair.args)


def _packed_operand(values: Values, part: Value, element: Type) -> tuple[list[int], bool]:
    """A packed operand that holds this element already, and whether as its upper half."""
    source, index = element_source(part, element)
    dwords = values.of(source)
    if element is HALF:
        return dwords, index == 1
    if source is not part and index | 1 < len(dwords):
        return dwords[index & ~1 :][:2], index & 1 == 1
    return [values.of(part)[0], dw.ANYTHING], False
