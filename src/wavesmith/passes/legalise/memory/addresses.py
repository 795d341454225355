"""Address arithmetic.

An address comes out as `base + constant`, with the constant gathered from the indices too. Accesses
that differ only by a constant then share one base, and the constant fits in the instruction.
"""

from typing import Final

from wavesmith.analysis.known_bits import is_non_negative, leading_zeros, width_of
from wavesmith.ir import bit_patterns, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32, STRUCT
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.rewrite.builder import Builder

# How an index reaches the address's width. A constant may only be taken out from under an extension
# if nothing wraps on the way; the flag that promises so stands for the mode.
_WRAPPING: Final = 0
_SIGN_EXTENDED: Final = op.NSW
_ZERO_EXTENDED: Final = op.NUW
_DEPTH: Final = 6

_IN_OBJECT: Final = op.INBOUNDS | op.NUW


def split_constant(address: Value) -> tuple[Value, int]:
    """The base and the signed constant that add up to an address."""
    if address.op == op.ADD and address.args[1].op == op.CONST:
        return address.args[0], bit_patterns.signed(address.args[1].imm, address.type.bits)
    return address, 0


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
    type = source.aux
    for position in range(1, len(args)):
        if position > 1 and type.kind == STRUCT:
            constant += type.offsets[args[position].imm]
            type = type.members[args[position].imm]
            continue
        type = type.element if position > 1 else type
        index, peeled = _index(context, source.args[position], args[position], width)
        if index.op != op.CONST:
            scaled = integers.binary(build, op.MUL, width, index, type.size)
            variable = scaled if variable is None else build.add(variable, scaled)
            # With a constant moved past this index, the base may lie outside the object.
            flags = 0 if constant or peeled else flags
        constant += peeled * type.size
    if constant < 0:
        flags &= ~op.NUW
    elif flags & op.INBOUNDS:
        flags |= op.NUW
    base = base if variable is None else build.add(base, variable)
    return build.binary(op.ADD, base, constant, flags) if constant else base


def _index(context: Context, source: Value, legal: Value, width: int) -> tuple[Value, int]:
    """An index at the address's width, as a value and a constant that add up to it."""
    build, bits = context.build, source.type.scalar.bits
    found = None
    if source.type.kind == types.INTEGER and (bits == 32 or bits == 64):
        mode = _SIGN_EXTENDED if bits < width else _WRAPPING
        found = _peel(context, source, mode, min(bits, width), _DEPTH)
    peeled = 0
    if found is not None:
        (legal, peeled), bits = found, min(bits, width)
    index = integers.resize(build, legal, bits, width, True)
    if index.op == op.CONST:
        return build.const(0, width), peeled + bit_patterns.signed(index.imm, width)
    return index, peeled


def _legal(context: Context, source: Value, width: int) -> Value | None:
    if source.op == op.CONST:
        return context.build.const(source.imm, width)
    if source.id < 0:
        return None
    value = context.parts[source.id][0]
    return context.build.extract(value, 0) if width == 32 else value


def _room(value: Value, mode: int) -> int:
    """How many times the value can be doubled without wrapping."""
    if mode == _WRAPPING:
        return 128
    return value.sign_bits - 1 if mode == _SIGN_EXTENDED else leading_zeros(value)


def _number(constant: Value, mode: int) -> int:
    if mode == _ZERO_EXTENDED:
        return constant.imm
    return bit_patterns.signed(constant.imm, constant.type.bits)


def _peel(
    context: Context, source: Value, mode: int, width: int, depth: int
) -> tuple[Value, int] | None:
    """The low `width` bits of `source`, less a constant that is not zero; and that constant."""
    opcode = source.op
    if source.block is None or depth == 0:
        return None
    if opcode == op.ZEXT or opcode == op.SEXT:
        return _peel_extension(context, source, width, depth) if mode == _WRAPPING else None
    if opcode not in (op.ADD, op.SUB, op.MUL, op.SHL, op.OR, op.XOR):
        return None
    left, right = _legal(context, source.args[0], width), _legal(context, source.args[1], width)
    if left is None or right is None:
        return None
    if opcode == op.MUL or opcode == op.SHL:
        return _peel_product(context, source, mode, left, right, depth)
    if opcode == op.ADD or opcode == op.SUB:
        room = min(_room(left, mode), _room(right, mode))
        by_size = room > 0 and (opcode == op.ADD or mode != _ZERO_EXTENDED)
        if not by_size and not source.flags & mode:
            return None
    elif not source.flags & op.DISJOINT and ~(left.zeros | right.zeros) & bit_patterns.ones(width):
        # The bits of a constant that meet known zeros are still added.
        added = right.imm & left.zeros & bit_patterns.ones(width - 1) if right.op == op.CONST else 0
        return (context.build.binary(opcode, left, right.imm ^ added), added) if added else None
    return _peel_sum(context, source, mode, left, right, depth)


def _peel_extension(
    context: Context, source: Value, width: int, depth: int
) -> tuple[Value, int] | None:
    inner = source.args[0]
    if inner.type is not I32:
        return None
    if width == 32:
        return _peel(context, inner, _WRAPPING, 32, depth - 1)
    signed = source.op == op.SEXT
    found = _peel(context, inner, _SIGN_EXTENDED if signed else _ZERO_EXTENDED, 32, depth - 1)
    if found is None and source.flags & op.NNEG:
        found, signed = _peel(context, inner, _SIGN_EXTENDED, 32, depth - 1), True
    if found is None:
        return None
    return integers.resize(context.build, found[0], 32, 64, signed), found[1]


def _peel_sum(
    context: Context, source: Value, mode: int, left: Value, right: Value, depth: int
) -> tuple[Value, int] | None:
    width, sign = width_of(left), -1 if source.op == op.SUB else 1
    first = _peel(context, source.args[0], mode, width, depth - 1) or (left, 0)
    if right.op == op.CONST:
        return first[0], first[1] + sign * _number(right, mode)
    if left.op == op.CONST:
        first = (context.build.const(0, width), _number(left, mode))
    second = _peel(context, source.args[1], mode, width, depth - 1) or (right, 0)
    constant = first[1] + sign * second[1]
    if constant == 0 or (sign < 0 and mode != _WRAPPING):
        return None
    # The new sum is below the old one, and with a part that is not negative it is above the other.
    is_between = constant > 0 and (
        mode == _ZERO_EXTENDED or is_non_negative(first[0]) or is_non_negative(second[0])
    )
    if (
        not is_between
        and left.op != op.CONST
        and min(_room(first[0], mode), _room(second[0], mode)) == 0
    ):
        return None
    opcode = op.SUB if sign < 0 else op.ADD
    return context.build.binary(opcode, first[0], second[0], mode), constant


def _peel_product(
    context: Context, source: Value, mode: int, left: Value, right: Value, depth: int
) -> tuple[Value, int] | None:
    width = width_of(left)
    if right.op != op.CONST or (source.op == op.SHL and right.imm >= width):
        return None
    factor = _number(right, mode) if source.op == op.MUL else 1 << right.imm
    growth = (factor - 1).bit_length() if factor > 0 else (-factor).bit_length()
    if _room(left, mode) < growth and not source.flags & mode:
        return None
    found = _peel(context, source.args[0], mode, width, depth - 1)
    if found is None:
        return None
    is_smaller = found[1] > 0 and is_non_negative(found[0])
    if not is_smaller and _room(found[0], mode) < growth:
        return None
    made = integers.binary(context.build, op.MUL, width, found[0], factor, mode)
    return made, found[1] * factor
