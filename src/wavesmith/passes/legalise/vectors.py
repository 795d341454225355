"""Operations that pick, place and combine the parts of vectors and aggregates."""

from wavesmith.abi.budget import longest_array
from wavesmith.ir import opcodes as op
from wavesmith.ir import vector_moves
from wavesmith.ir.types import HALF, I1, I32, STRUCT, VECTOR, Type
from wavesmith.ir.values import Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import floats, rounding
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.intrinsics import integer_intrinsics
from wavesmith.rewrite.builder import Builder, is_upper_half
from wavesmith.typed import Final

_MOST_SELECTS: Final = 8
_LONGEST_TUPLE: Final = 32

REDUCTIONS: Final = {
    "add": op.ADD, "mul": op.MUL, "and": op.AND, "or": op.OR, "xor": op.XOR,
    "fadd": op.FADD, "fmul": op.FMUL, "fmin": op.FMIN, "fmax": op.FMAX,
    "fminimum": op.FMIN, "fmaximum": op.FMAX, **integer_intrinsics.EXTREMA,
}  # fmt: skip


def _index(build: Builder, source: Value, args: list[list[Value]]) -> Value:
    return integers.resize(build, args[-1][0], source.args[-1].type.bits, 32, False)


def _is_long(context: Context, elements: list[Value]) -> bool:
    """Whether an indexed move beats selects. Constants are better left in the selects."""
    if not _MOST_SELECTS < len(elements) <= _LONGEST_TUPLE or elements[0].type.bits != 32:
        return False
    if len(elements) > longest_array(context.function, context.options):
        return False  # they must all be in registers at once, while selects let some be spilled
    return sum([element.block is None for element in elements]) < len(elements) // 2


def _choose(context: Context, choices: list[Value], index: Value) -> Value:
    """An indexed move; or a tree of selects, with one test for each bit of the index."""
    build = context.build
    if _is_long(context, choices):
        return build.append(Value(op.PICK, I32, [build.concat(choices), index]))
    bit = 1
    while len(choices) > 1:
        is_odd = build.compare(op.NE, build.and_(index, bit), 0)
        last = len(choices) - 1
        choices = [
            build.select(is_odd, choices[min(at + 1, last)], choices[at])
            for at in range(0, len(choices), 2)
        ]
        bit *= 2
    return choices[0]


def lower_extract_element(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    build, elements, bits = context.build, args[0], source.type.bits
    index = _index(build, source, args)
    if index.op == op.CONST:
        return [elements[min(index.imm, len(elements) - 1)]]
    if bits != 8 and bits != 16:
        return [_choose(context, elements, index)]
    place = build.mul(index, bits)
    dwords = parts.to_dwords(build, source.args[0].type, elements)
    return [build.lshr(_choose(context, dwords, build.lshr(place, 5)), place)]


def lower_insert_element(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    build, new, bits = context.build, args[1][0], source.type.element.bits
    index = _index(build, source, args)
    if index.op == op.CONST:
        elements = args[0].copy()
        elements[min(index.imm, len(elements) - 1)] = new
        return elements
    if bits == 32 and _is_long(context, args[0]):
        whole = build.concat(args[0])
        return build.dwords(build.append(Value(op.PLACE, whole.type, [whole, index, new])))
    if bits != 8 and bits != 16:
        return [
            build.select(build.compare(op.EQ, index, at), new, old)
            for at, old in enumerate(args[0])
        ]
    place = build.mul(index, bits)
    field = build.shl(build.const((1 << bits) - 1), place)
    placed = build.and_(build.shl(new, place), field)
    dwords = parts.to_dwords(build, source.type, args[0])
    for at, dword in enumerate(dwords):
        changed = build.or_(placed, build.and_(dword, build.not_(field)))
        is_here = build.compare(op.EQ, build.lshr(place, 5), at)
        dwords[at] = changed if len(dwords) == 1 else build.select(is_here, changed, dword)
    return parts.from_dwords(build, source.type, dwords)


def lower_shuffle(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    elements = args[0] + args[1]
    unset = context.build.undef(parts.part_width(source.type.element))
    return [
        elements[pick.imm] if pick.op == op.CONST and pick.imm < len(elements) else unset
        for pick in args[2]
    ]


def lower_move(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    elements = [element for arg in args for element in arg]
    return [elements[pick] for pick in vector_moves.picks(source)]


def lower_steps(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    bits = source.type.scalar.bits
    return [integers.constant(context.build, step, bits) for step in range(source.type.count)]


def lower_partial_sum(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The IR leaves open which total an element goes to. These go round, as LLVM's do."""
    totals, type = args[0].copy(), source.type.scalar
    if source.args[1].type.scalar is not type:
        raise context.unsupported(f"{source.symbol} of {source.args[1].type.text}")
    for index, element in enumerate(args[1]):
        at = index % len(totals)
        totals[at] = integers.binary(context.build, op.ADD, type.bits, totals[at], element)
    return totals


def _member_span(type: Type, indices: list[Value]) -> tuple[int, int]:
    start = 0
    for index in indices:
        if type.kind == STRUCT:
            start += sum([parts.part_count(member) for member in type.members[: index.imm]])
        else:
            start += index.imm * parts.part_count(type.element)
        type = type.member(index.imm)
    return start, start + parts.part_count(type)


def lower_extract_value(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    start, end = _member_span(source.args[0].type, source.args[1:])
    return args[0][start:end]


def lower_insert_value(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    start, end = _member_span(source.type, source.args[2:])
    return args[0][:start] + args[1] + args[0][end:]


def lower_bit_cast(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    given, wanted = source.args[0].type, source.type
    if given.count == wanted.count:
        return args[0]
    return parts.from_dwords(context.build, wanted, parts.to_dwords(context.build, given, args[0]))


def lower_select(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    build, type = context.build, source.type
    conditions, firsts, seconds = args
    if type is HALF and context.target.real_true16 and conditions[0].op == op.FCMP:
        if is_upper_half(firsts[0]) or is_upper_half(seconds[0]):  # which this reads in place
            return [context.machine("v_cndmask_b16", [*seconds, *firsts, *conditions], HALF)]
    packed = type.kind == VECTOR and type.element.bits < 32 and len(conditions) == 1
    if packed:
        firsts = parts.to_registers(build, type, firsts)
        seconds = parts.to_registers(build, type, seconds)
    chosen = [
        build.select(conditions[at % len(conditions)], firsts[at], seconds[at])
        for at in range(len(firsts))
    ]
    return parts.from_registers(build, type, chosen) if packed else chosen


def lower_freeze(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A register holds one value, poison or not. Only a part with no register needs one."""
    context.has_frozen |= any(
        part.type is not I1 and not op.is_leaf(part.op) and part.op != op.LOAD for part in args[0]
    )
    return [_frozen(context.build, part) for part in args[0]]


def _frozen(build: Builder, part: Value) -> Value:
    if part.op == op.CONCAT:
        return build.concat([_frozen(build, dword) for dword in part.args])
    return build.const(0, part.type.bits) if part.op == op.UNDEF else part


def lower_reduction(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """In order, as a float sum must be unless it may be reassociated."""
    build, type, flags = context.build, source.type, source.flags
    name = source.symbol.removeprefix("llvm.vector.reduce.")
    opcode = REDUCTIONS[name]
    elements = [element for arg in args for element in arg]
    total = elements[0]
    for element in elements[1:]:
        if name.endswith("imum"):
            total = rounding.propagating_extremum(context, opcode, type, [total, element], flags)
        elif name.startswith("f"):
            total = floats.arithmetic(context, opcode, type, [total, element])
        elif name in integer_intrinsics.EXTREMA:
            total = integers.extremum(build, opcode, type.bits, total, element)
        else:
            total = integers.binary(build, opcode, type.bits, total, element)
    return [total]
