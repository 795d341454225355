"""Choose the shortest encoding that each instruction's registers allow.

A short vector form takes no modifiers, a VGPR as its second source, and vcc as its only lane mask.
Exchanging two sources, or writing over the addend, often brings an instruction within reach of one.
"""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.mc.rules import has_short_halves
from wavesmith.passes.finish.build import change_form
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Form, Instruction, Slot, Variant
from wavesmith.target.operands import Immediates
from wavesmith.target.processors import Target
from wavesmith.target.registers import BANK_OF, LITERAL, NO_CODE, VGPR0
from wavesmith.typed import Final

# a * b + c has short relatives: c is the result too; c is a literal; b is a literal.
_MULTIPLY_ADDS: Final = {
    "v_fma_f32": ("v_fmac_f32", "v_fmaak_f32", "v_fmamk_f32"),
    "v_fma_f16": ("v_fmac_f16", "v_fmaak_f16", "v_fmamk_f16"),
    "v_fma_f64": ("v_fmac_f64", "", ""),
    "v_mad_f32": ("v_mac_f32", "v_madak_f32", "v_madmk_f32"),
    "v_dot2_f32_f16": ("v_dot2c_f32_f16", "", ""),
    "v_dot4_i32_i8": ("v_dot4c_i32_i8", "", ""),
}
# These update their result with a signed 16-bit constant. Additions differ only in scc.
_SCALAR_UPDATES: Final = {
    "s_add_i32": "s_addk_i32",
    "s_add_u32": "s_addk_i32",
    "s_mul_i32": "s_mulk_i32",
}
_DOT_STATES: Final = 3  # the wait states before another opcode may read a dot product


def shorten(function: MachineFunction) -> None:
    target = function.target
    operations = function.operations()
    kept = _long_dots(operations) if target.has(Feature.UNIFIED_VGPR_FILE) else set()
    for operation in operations:
        form = operation.form
        if form is not None and form.address_count > 1 and not operation.verbatim:
            _join_address(target, operation, form)
        if form is None or form.variant != Variant.GENERAL or operation.verbatim:
            continue
        if operation.flags & Flag.DOT and operation in kept:
            continue
        if operation.flags & Flag.VALU:
            _shorten_vector(target, operation, form.instruction)
        elif operation.flags & Flag.SALU and _has_literal(operation):
            _shorten_scalar(target, operation, form.instruction.name)


def _join_address(target: Target, operation: Operation, form: Form) -> None:
    """An image's address whose registers turn out to be side by side needs no extra dwords."""
    first = 1 - form.result_count
    address = operation.sources[first : first + form.address_count]
    joined, end = form.instruction.form(form.variant, 1), address[0].place
    if joined is None or target.has(Feature.ONLY_NSA):
        return
    for operand in address:
        if operand.place != end:
            return
        end += operand.size
    whole = code.physical(address[0].place, end - address[0].place)
    operation.sources[first : first + len(address)] = [whole]
    operation.ties = [tie + 1 - len(address) for tie in operation.ties]
    change_form(operation, joined)


def _long_dots(operations: list[Operation]) -> set[Operation]:
    """On CDNA a sum passes at once only to the same opcode, so a chain is all short or all long."""
    links: list[tuple[Operation, Operation]] = []
    kept: set[Operation] = set()
    for position, dot in enumerate(operations):
        if dot.flags & Flag.DOT and len(dot.sources) == 3:
            first, second, addend = dot.sources
            if (
                dot.modifiers
                or addend.place != dot.results[0].place
                or max(first.place, second.place) < VGPR0
            ):
                kept.add(dot)
            for other in operations[max(position - _DOT_STATES, 0) : position]:
                if other.flags & Flag.DOT and other.results[0].place == addend.place:
                    links.append((other, dot))
    for earlier, later in links + links[::-1]:
        if earlier in kept or later in kept:
            kept.update((earlier, later))
    return kept


def _has_literal(operation: Operation) -> bool:
    return not operation.symbol and any(source.place == LITERAL for source in operation.sources)


def _shorten_vector(target: Target, operation: Operation, instruction: Instruction) -> None:
    if operation.modifiers and not _has_only_defaults(operation, instruction.general):
        return
    sources = operation.sources
    short = instruction.form(Variant.E32)
    if short is None:
        if len(sources) == 3 and instruction.name in _MULTIPLY_ADDS:
            _shorten_multiply_add(target, operation, instruction.name)
    elif not _try_form(operation, short, sources) and len(sources) > 1:
        if not instruction.flags & Flag.COMMUTATIVE:
            short = _short_form(target, instruction.twin)
        _try_form(operation, short, [sources[1], sources[0], *sources[2:]])


def _has_only_defaults(operation: Operation, form: Form) -> bool:
    for name, value in operation.modifiers.items():
        modifier = form.modifiers.get(name)
        if value != (0 if modifier is None else modifier.default):
            return False
    return True


def _short_form(target: Target, name: str) -> Form | None:
    instruction = target.instruction(name) if name else None
    if instruction is None:
        return None
    return instruction.general if instruction.general.size == 4 else instruction.form(Variant.E32)


def _shorten_multiply_add(target: Target, operation: Operation, name: str) -> None:
    accumulating, literal_addend, literal_factor = _MULTIPLY_ADDS[name]
    first, second, addend = operation.sources
    if second.place < VGPR0 and (first.place >= VGPR0 or first.place == LITERAL):
        first, second = second, first
    if addend.place == LITERAL:
        _try_form(operation, _short_form(target, literal_addend), [first, second, addend])
    elif addend.place == operation.results[0].place and second.place >= VGPR0:
        if _try_form(operation, _short_form(target, accumulating), [first, second, addend]):
            operation.ties = [2]
    else:
        if first.place == LITERAL:
            first, second = second, first
        if second.place == LITERAL:
            _try_form(operation, _short_form(target, literal_factor), [first, second, addend])


def _try_form(operation: Operation, form: Form | None, sources: list[Operand]) -> bool:
    if form is None:
        return False
    first = form.result_count
    for index, slot in enumerate(form.slots):
        if not _fits(slot, operation.results[index] if index < first else sources[index - first]):
            return False
    change_form(operation, form)
    operation.sources = sources
    operation.modifiers = code.NO_MODIFIERS
    return True


def _fits(slot: Slot, operand: Operand) -> bool:
    place = operand.place
    if slot.fixed != NO_CODE:
        return place == slot.fixed
    if place == LITERAL:
        return slot.type.immediates & Immediates.ONLY_LITERAL != 0
    if BANK_OF[place] == 0:
        return slot.type.immediates & Immediates.INLINE != 0
    return BANK_OF[place] & slot.type.banks != 0 and (not slot.is_half or has_short_halves(place))


def _shorten_scalar(target: Target, operation: Operation, name: str) -> None:
    sources = operation.sources
    if name == "s_mov_b32":
        _try_16_bits(target, operation, "s_movk_i32", [], sources[0])
    elif name in _SCALAR_UPDATES:
        register, constant = sources[0], sources[1]
        if register.place == LITERAL:
            register, constant = constant, register
        carry_is_read = name == "s_add_u32" and len(operation.results) > 1
        if register.place != operation.results[0].place or carry_is_read:
            return
        if _try_16_bits(target, operation, _SCALAR_UPDATES[name], [], constant):
            operation.sources.append(register)
            operation.ties = [1]
    elif name.startswith("s_cmp_") and name.endswith(("_i32", "_u32")) and sources[0].size:
        short = "s_cmpk_" + name[6:]
        done = _try_16_bits(target, operation, short, sources[:1], sources[1])
        if not done and name[6:8] in ("eq", "lg"):  # equality does not care about signs
            short = short[:-3] + ("u32" if name.endswith("i32") else "i32")
            _try_16_bits(target, operation, short, sources[:1], sources[1])


def _try_16_bits(
    target: Target, operation: Operation, name: str, others: list[Operand], constant: Operand
) -> bool:
    instruction = target.instruction(name)
    bias = 0 if name.endswith("u32") else 0x8000
    if instruction is None or constant.place != LITERAL:
        return False
    if (constant.literal + bias) & 0xFFFFFFFF > 0xFFFF:
        return False
    if others and not _fits(instruction.general.slots[0], others[0]):
        return False
    change_form(operation, instruction.general)
    operation.sources = [*others, code.immediate(constant.literal & 0xFFFF)]
    return True
