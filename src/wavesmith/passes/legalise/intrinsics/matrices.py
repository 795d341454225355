"""Matrix multiplies, and reads that feed them. An intrinsic's name spells its instruction's."""

from wavesmith.analysis.affine import split_constant
from wavesmith.ir import opcodes as op
from wavesmith.ir.matrix_intrinsics import wmma_positions
from wavesmith.ir.types import GLOBAL, I32, LOCAL, integer
from wavesmith.ir.values import Access, Value
from wavesmith.mc.inst import MATRIX_FORMAT_DWORDS
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.intrinsics.amdgpu import emit_for, short_name, whole_operands
from wavesmith.target.instructions import Instruction


def _instruction(context: Context, source: Value, without: str = ".tied") -> Instruction:
    """Newer mnemonics have an underscore between the shape and the type; intrinsics may not."""
    words = short_name(source).replace(without, "").split(".")
    joined = "_".join(words)
    shape = words[2] if len(words) > 2 else ""
    letters = shape.lstrip("0123456789x")
    parted = (
        joined.replace(shape, f"{shape.removesuffix(letters)}_{letters}") if letters else joined
    )
    # The likeliest row needs no index of every spelling.
    found = context.target.instruction(f"v_{parted.removesuffix('_1k')}")
    if found is not None and {found.mnemonic, *found.aliases} & {f"v_{joined}", f"v_{parted}"}:
        return found
    for name in (joined, parted):
        found = context.target.instructions.spelled(f"v_{name}")
        if found is not None:
            return found
    raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")


def _emit(
    context: Context,
    source: Value,
    instruction: Instruction,
    operands: list[Value],
    modifiers: dict[str, int],
) -> list[Value]:
    modifiers = {name: number for name, number in modifiers.items() if number}
    for name, number in modifiers.items():
        field = instruction.general.modifiers.get(name)
        if field is None or number > field.maximum:
            raise context.unsupported(f"{name}:{number} for {source.symbol}")
    return emit_for(context, source, instruction.name, operands, modifiers, op.DIVERGENT)


def _in_vgpr(context: Context, dword: Value) -> Value:
    return context.machine("v_mov_b32", [dword], I32, None, op.DIVERGENT)


def _in_format(context: Context, source: Value, factor: Value, number: int, blocks: int) -> Value:
    """The dwords that so many blocks of 32 elements fill."""
    size = blocks * MATRIX_FORMAT_DWORDS[min(number, 7)]
    if not 0 < size <= factor.type.dwords:
        raise context.error(f"format {number} does not fit its operand of {source.symbol}")
    return context.build.concat(context.build.dwords(factor)[:size])


def _are_constants(values: list[Value]) -> bool:
    return all(value.op == op.CONST for value in values)


def lower_mfma(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A, B and C, then three constants; or, if sparse, an index and two constants."""
    instruction, operands = _instruction(context, source), whole_operands(context, source, args)
    if instruction.general.slots[1].variable:
        return _scaled(context, source, instruction, operands)
    is_sparse = instruction.general.slots[0].tied
    first_constant = 4 if is_sparse else 3
    if len(operands) != 6 or not _are_constants(operands[first_constant:]):
        raise context.error(f"wrong operands for {source.symbol}")
    numbers = [operand.imm for operand in operands[first_constant:]]
    modifiers = dict(zip(["cbsz", "abid", "blgp"], numbers, strict=False))
    if "blgp" not in instruction.general.modifiers:  # of doubles, it holds the signs
        modifiers["neg"] = modifiers.pop("blgp", 0)
    sources = [*operands[:2], operands[3], operands[2]] if is_sparse else operands[:3]
    return _emit(context, source, instruction, sources, modifiers)


def _scaled(
    context: Context, source: Value, instruction: Instruction, operands: list[Value]
) -> list[Value]:
    """A, B and C; the formats of A and B; then for each, which byte scales it and of what dword."""
    data, scales = operands[:3], operands[6::2]
    choices = operands[3:5] + operands[5::2]
    if len(operands) != 9 or not _are_constants(choices) or ".scale." not in source.symbol:
        raise context.error(f"wrong operands for {source.symbol}")
    a_format, b_format, a_byte, b_byte = [choice.imm for choice in choices]
    for index, number in enumerate([a_format, b_format]):
        data[index] = _in_format(context, source, data[index], number, 1)
    modifiers = {"cbsz": a_format, "blgp": b_format}
    if _are_constants(scales) and scales[0].imm == 0 and scales[1].imm == 0:  # it asks for none
        return _emit(context, source, _instruction(context, source, ".scale"), data, modifiers)
    modifiers["op_sel"] = a_byte & 1 | (b_byte & 1) << 1
    modifiers["op_sel_hi"] = a_byte >> 1 & 1 | b_byte & 2
    # Only of a VGPR is the byte taken. An inline constant would give its exponent as a float.
    data += [_in_vgpr(context, scale) for scale in scales]
    return _emit(context, source, instruction, data, modifiers)


def lower_transposing_read(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Each lane gives an LDS address, and gets one element from each of several lanes' reads."""
    element, size = short_name(source).partition(".tr")[2].split(".b")
    if source.args[0].type.space != LOCAL or source.type.bits != int(size):
        raise context.unsupported(f"types for {source.symbol}")
    base, offset = split_constant(args[0][0])
    if not 0 <= offset < 1 << 16:
        base, offset = args[0][0], 0
    name, access = f"ds_read_b{size}_tr_b{element}", Access(LOCAL, int(size), 8)
    if ".load." in source.symbol:
        name = f"ds_load_tr{element}_b{size}"
    access.take_scopes(source.site)
    flags = op.READS | op.CONVERGENT | op.DIVERGENT
    made = context.machine(name, [base], integer(int(size)), {"offset": offset}, flags, access)
    return parts.from_whole(context.build, source.type, made)


def lower_transposing_load(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Likewise from global memory."""
    bits, name = source.type.bits, short_name(source).replace(".", "_")
    if source.args[0].type.space != GLOBAL or bits != int(name.rpartition("_b")[2]):
        raise context.unsupported(f"types for {source.symbol} on {context.target.name}")
    flags, operands = op.READS | op.CONVERGENT | op.DIVERGENT, [args[0][0], context.build.absent]
    if context.target.wave_size != 32:
        raise context.unsupported(f"{source.symbol} in wave64")
    access = Access(GLOBAL, bits, 1)
    made = context.machine(name, operands, integer(bits), {"offset": 0}, flags, access)
    return parts.from_whole(context.build, source.type, made)


def lower_wmma(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A promise that a factor is used again is dropped, as products may change their order."""
    instruction, positions = _instruction(context, source), wmma_positions(source)
    form = instruction.general
    is_whole = ("a_scale" in positions) == (len(form.slots) == 6)
    if not positions or not is_whole or ("a_format" in positions) != form.slots[1].variable:
        raise context.error(f"wrong operands for {source.symbol}")
    operands = whole_operands(context, source, args)
    numbers = {name: source.args[position].imm for name, position in positions.items()}
    order = ["a", "b", "index", "c", "a_scale", "b_scale"]
    sources = [operands[positions[name]] for name in order if name in positions]
    signs, c_signs = (
        numbers.get("a_sign", 0) | numbers.get("b_sign", 0) << 1,
        numbers.get("c_signs", 0),
    )
    modifiers = {
        "op_sel": numbers.get("half", 0) << 2,
        "neg": signs | (c_signs & 1) << 2,
        "neg_hi": signs * form.slots[0].type.is_float | (c_signs & 2) << 1,
        "clamp": numbers.get("clamp", 0),
    }
    for index, side in enumerate("ab"):
        if f"{side}_format" in positions:
            number = modifiers[f"matrix_{side}_fmt"] = numbers[f"{side}_format"]
            sources[index] = _in_format(context, source, sources[index], number, 2)
        if f"{side}_scale" in positions:
            modifiers[f"matrix_{side}_scale"] = numbers[f"{side}_row"]
            modifiers[f"matrix_{side}_scale_fmt"] = numbers[f"{side}_scale_format"]
            sources[3 + index] = _scale_operand(context, sources[3 + index])
    made = _emit(context, source, instruction, sources, modifiers)
    if source.symbol.endswith(".tied"):
        # Results go to one half of each dword, and the other halves keep the accumulator's.
        kept = 1 - numbers.get("half", 0)
        made[kept::2] = args[2][kept::2]
    return made


def _scale_operand(context: Context, scales: Value) -> Value:
    """Of a scalar only one byte is read. The constant 0 asks for no scaling."""
    if scales.op == op.CONST and scales.imm == 0:
        return scales
    return context.build.concat([_in_vgpr(context, each) for each in context.build.dwords(scales)])
