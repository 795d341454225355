"""Address arithmetic.

An address comes out as `base + constant`, with the constant gathered from the indices too. Accesses
that differ only by a constant then share one base, and the constant fits in the instruction.
"""

from wavesmith.analysis import affine
from wavesmith.analysis.affine import NOT_AFFINE, WRAPPING, affine_opcode, split_constant
from wavesmith.analysis.known_bits import is_non_negative, width_of
from wavesmith.ir import bit_patterns, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32
from wavesmith.ir.values import Value, gep_steps
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.rewrite.builder import Builder
from wavesmith.typed import Final

_DEPTH: Final = 6
_IN_OBJECT: Final = op.INBOUNDS | op.NUW


def displaced(build: Builder, address: Value, offset: int) -> Value:
    """The address of a later byte of the same object."""
    if offset == 0:
        return address
    base, constant = split_constant(address)
    flags = _IN_OBJECT if base is address else address.flags & _IN_OBJECT
    return build.binary(op.ADD, base, constant + offset, flags)


def lower_address(context: Context, source: Value, args: list[Value]) -> Value:
    """GEP. A buffer's fat pointer is an offset, which alone moves, and then a resource."""
    pointer = source.type.scalar
    if pointer.space == types.BUFFER_FAT:
        offset, *resource = context.build.dwords(args[0])
        return context.build.concat([_advance(context, source, [offset, *args[1:]], 32), *resource])
    if pointer.bits > 64:
        raise context.unsupported(f"getelementptr in address space {pointer.space}")
    return _advance(context, source, args, pointer.bits)


def _advance(context: Context, source: Value, args: list[Value], width: int) -> Value:
    build = context.build
    base, constant = split_constant(args[0])
    flags = source.flags & _IN_OBJECT & (-1 if base is args[0] else args[0].flags)
    if base.op == op.CONST:
        base, constant = build.const(0, width), base.imm
    variable: Value | None = None
    for position, scale in gep_steps(source):
        if position == 0:
            constant += scale
            continue
        index, peeled = _index(context, source.args[position], args[position], width)
        if index.op != op.CONST:
            scaled = integers.binary(build, op.MUL, width, index, scale)
            variable = scaled if variable is None else build.add(variable, scaled)
            # With a constant moved past this index, the base may lie outside the object.
            flags = 0 if constant or peeled else flags
        constant += peeled * scale
    if constant < 0:
        flags &= ~op.NUW
    elif flags & op.INBOUNDS:
        flags |= op.NUW
    base = base if variable is None else build.add(base, variable)
    return build.binary(op.ADD, base, constant, flags) if constant else base


def _index(context: Context, source: Value, legal: Value, width: int) -> tuple[Value, int]:
    """An index at the address's width, as a value and a constant that add up to it."""
    build, bits = context.build, source.type.scalar.bits
    peeled = 0
    if source.type.kind == types.INTEGER and (bits == 32 or bits == 64):
        extension, bits = op.NSW if bits < width else WRAPPING, min(bits, width)
        legal = build.extract(legal, 0) if bits == 32 else legal
        legal, peeled = _peel(context, source, legal, extension, _DEPTH)
    index = integers.resize(build, legal, bits, width, True)
    if index.op == op.CONST:
        return build.const(0, width), peeled + affine.number(index, WRAPPING)
    return index, peeled


def _legal(context: Context, source: Value, width: int) -> Value:
    if source.op == op.CONST:
        return context.build.const(source.imm, width)
    value = context.parts[source.id][0]
    return context.build.extract(value, 0) if width == 32 else value


def _peel(
    context: Context, source: Value, value: Value, extension: int, depth: int
) -> tuple[Value, int]:
    """A rest and a constant that add up, under an extension, to `value`: `source` as lowered.

    This follows the source's operations, since folding has merged their flags.
    """
    build, width, args = context.build, width_of(value), source.args
    if value.op == op.CONST:
        return build.const(0, width), affine.number(value, extension)
    if depth == 0 or source.block is None or any(a.id < 0 and a.op != op.CONST for a in args):
        return value, 0
    if extension == WRAPPING and affine.extension_of(source) and args[0].type is I32:
        for inner in [op.NUW, op.NSW] if width == 64 else [WRAPPING]:
            if inner & affine.extension_of(source) == inner:
                narrow = _legal(context, args[0], 32)
                rest, constant = _peel(context, args[0], narrow, inner, depth - 1)
                if constant:
                    return integers.resize(build, rest, 32, width, inner == op.NSW), constant
    if not op.is_binary(source.op):
        return value, 0
    left, right = _legal(context, args[0], width), _legal(context, args[1], width)
    opcode = affine_opcode(source, left, right, extension)
    if opcode == NOT_AFFINE and (source.op == op.OR or source.op == op.XOR):
        # The bits of a constant that meet known zeros are still added.
        added = right.imm & left.zeros & bit_patterns.ones(width - 1) if right.op == op.CONST else 0
        return (build.binary(source.op, left, right.imm ^ added), added) if added else (value, 0)
    if opcode == NOT_AFFINE or (opcode == op.MUL and right.op != op.CONST):
        return value, 0
    first, constant = _peel(context, args[0], left, extension, depth - 1)
    if opcode == op.MUL or opcode == op.SHL:
        factor = affine.number(right, extension) if opcode == op.MUL else 1 << right.imm
        is_smaller = constant > 0 and is_non_negative(first)
        if constant and (is_smaller or affine.fits(opcode, first, right, extension, width)):
            product = integers.binary(build, op.MUL, width, first, factor, extension)
            return product, constant * factor
        return value, 0
    second, other = _peel(context, args[1], right, extension, depth - 1)
    constant += other if opcode == op.ADD else -other
    if right.op == op.CONST:
        return first, constant
    if constant == 0 or (opcode == op.SUB and extension != WRAPPING):
        return value, 0
    # The new sum is below the old one, and with a part that is not negative it is above the other.
    has_floor = extension == op.NUW or is_non_negative(first) or is_non_negative(second)
    if (constant > 0 and has_floor) or affine.fits(opcode, first, second, extension, width):
        return build.binary(opcode, first, second, extension), constant
    return value, 0
