"""Integer arithmetic at any width.

An integer of `bits` bits has anything above them. Sums, products, logic and left shifts do not
care. The other operations extend their operands first, which known bits often make free.
"""

from wavesmith.analysis.known_bits import width_of
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import I1
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.integer import wide_integers
from wavesmith.rewrite.builder import Builder


def constant(build: Builder, number: int, bits: int) -> Value:
    return build.const(number, 1 if bits == 1 else (bits + 31) & ~31)


def as_number(build: Builder, value: Value) -> Value:
    """A boolean as the dword 0 or 1; anything else as it is."""
    if value.type is not I1:
        return value
    return build.undef() if value.op == op.UNDEF else build.select(value, 1, 0)


def extend(build: Builder, value: Value, bits: int, signed: bool) -> Value:
    """Fill the rest of the value's last dword with zeros or with its sign."""
    used = bits & 31
    if used == 0:
        return value
    if value.type is I1:
        return build.select(value, -1 if signed else 1, 0)
    if bits > 32:
        dwords = build.dwords(value)
        dwords[-1] = extend(build, dwords[-1], used, signed)
        return build.concat(dwords)
    if not signed:
        return build.and_(value, ones(bits))
    return value if value.sign_bits > 32 - bits else build.unary(op.SEXT_IN, value, bits)


def resize(build: Builder, value: Value, bits: int, wanted: int, signed: bool) -> Value:
    """Truncate or extend. An extension fills the last dword too."""
    count = (wanted + 31) >> 5
    if wanted == bits:
        return value
    if wanted == 1:
        return build.compare(op.NE, build.and_(build.extract(value, 0), 1), 0)
    if wanted < bits:
        return build.concat([build.extract(value, index) for index in range(count)])
    value = extend(build, value, bits, signed)
    dwords = build.dwords(value)
    if len(dwords) == count:
        return value
    fill = build.ashr(dwords[-1], 31) if signed else build.const(0)
    return build.concat(dwords + [fill] * (count - len(dwords)))


def binary(
    build: Builder, opcode: int, bits: int, left: Value, right: Value | int, flags: int = 0
) -> Value:
    """Any of LLVM's binary operations but division."""
    if op.is_shift(opcode):
        return _shift(build, opcode, bits, left, build.operand(right))
    other = build.operand(right, width_of(left))
    if bits == 1 and opcode in (op.ADD, op.SUB, op.MUL):
        opcode = op.AND if opcode == op.MUL else op.XOR
    if bits > 64 or (bits > 32 and opcode == op.MUL):
        return wide_integers.binary(build, opcode, left, other)
    if bits & 31:
        flags = 0
        if 1 < bits < 32 and other.op == op.CONST and opcode != op.AND:
            other = extend(build, other, bits, True)  # small negative numbers are inline
    return build.binary(opcode, left, other, flags)


def _shift(build: Builder, opcode: int, bits: int, value: Value, count: Value) -> Value:
    if bits == 1:
        return value
    count = extend(build, count, bits, False) if bits < 5 else build.extract(count, 0)
    if opcode != op.SHL:
        value = extend(build, value, bits, opcode == op.ASHR)
    if bits > 64:
        return wide_integers.shift(build, opcode, value, count)
    return build.binary(opcode, value, count)


def compare(build: Builder, predicate: int, bits: int, left: Value, right: Value | int) -> Value:
    other = build.operand(right, width_of(left))
    is_equality = predicate == op.EQ or predicate == op.NE
    if bits == 1 and is_equality:
        differ = build.xor(left, other)
        return differ if predicate == op.NE else build.not_(differ)
    if bits & 31:
        signed = predicate & op.SIGNED != 0
        if is_equality:
            signed = left.sign_bits > width_of(left) - bits and left.zeros >> bits == 0
        left, other = extend(build, left, bits, signed), extend(build, other, bits, signed)
    if bits > 64:
        return wide_integers.compare(build, predicate, left, other)
    return build.compare(predicate, left, other)


def is_negative(build: Builder, bits: int, value: Value) -> Value:
    top = build.extract(value, (bits - 1) >> 5)
    return build.compare(op.SLT, extend(build, top, (bits - 1) % 32 + 1, True), 0)


def sign_mask(build: Builder, value: Value) -> Value:
    """All ones if a sign-extended value is negative, and otherwise zero."""
    count = value.type.dwords
    return build.concat([build.ashr(build.extract(value, count - 1), 31)] * count)


def negate_by_mask(build: Builder, value: Value, mask: Value) -> Value:
    """The negation where `mask` is all ones; the value itself where it is zero."""
    width = width_of(value)
    return binary(build, op.SUB, width, binary(build, op.XOR, width, value, mask), mask)


def magnitude(build: Builder, value: Value) -> Value:
    """The absolute value of a sign-extended value."""
    if value.type.bits > 32 or value.zeros >> 31:
        return negate_by_mask(build, value, sign_mask(build, value))
    return build.binary(op.SMAX, value, build.sub(build.const(0), value))


def extremum(build: Builder, opcode: int, bits: int, left: Value, right: Value) -> Value:
    """SMIN, SMAX, UMIN or UMAX."""
    signed = opcode == op.SMIN or opcode == op.SMAX
    if 1 < bits <= 32:
        left, right = extend(build, left, bits, signed), extend(build, right, bits, signed)
        return build.binary(opcode, left, right)
    predicate = op.LESS if opcode == op.SMIN or opcode == op.UMIN else op.GREATER
    first = compare(build, predicate | (op.SIGNED if signed else 0), bits, left, right)
    return build.select(first, left, right)
