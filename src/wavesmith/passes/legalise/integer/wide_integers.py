"""Arithmetic that the hardware lacks because of its width: beyond 64 bits, and 64-bit products.

Operands fill whole dwords. Sums and comparisons go by 64-bit limbs; the rest goes by dwords.
"""

from wavesmith.analysis.known_bits import possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Value
from wavesmith.rewrite.builder import Builder


def binary(build: Builder, opcode: int, left: Value, right: Value) -> Value:
    if opcode == op.MUL:
        return _multiply(build, left, right)
    firsts, seconds = _limbs(build, left), _limbs(build, right)
    dwords: list[Value] = []
    carry = build.const(0, 1)
    for first, second in zip(firsts, seconds, strict=True):
        limb = build.binary(opcode, first, second)
        if opcode == op.ADD or opcode == op.SUB:
            amount = build.select(carry, build.const(1, 32 * first.type.dwords), 0)
            total = build.binary(opcode, limb, amount)
            wrapped = op.ULT if opcode == op.ADD else op.UGT
            carry = build.or_(
                build.compare(wrapped, limb, first), build.compare(wrapped, total, limb)
            )
            limb = total
        dwords.extend(build.dwords(limb))
    return build.concat(dwords)


def _limbs(build: Builder, value: Value) -> list[Value]:
    dwords = build.dwords(value)
    return [build.concat(dwords[index : index + 2]) for index in range(0, len(dwords), 2)]


def compare(build: Builder, predicate: int, left: Value, right: Value) -> Value:
    firsts, seconds = _limbs(build, left), _limbs(build, right)
    if predicate == op.EQ or predicate == op.NE:
        same = build.const(1, 1)
        for first, second in zip(firsts, seconds, strict=True):
            same = build.and_(same, build.compare(op.EQ, first, second))
        return same if predicate == op.EQ else build.not_(same)
    answer = build.compare(predicate & ~op.SIGNED, firsts[0], seconds[0])
    for index in range(1, len(firsts)):
        first, second = firsts[index], seconds[index]
        strict = predicate & (op.NE | (op.SIGNED if index == len(firsts) - 1 else 0))
        tied = build.and_(build.compare(op.EQ, first, second), answer)
        answer = build.or_(build.compare(strict, first, second), tied)
    return answer


def _multiply(build: Builder, left: Value, right: Value) -> Value:
    if left.op == op.CONST:
        left, right = right, left
    count = left.type.dwords
    if count == 2:
        if right.op == op.CONST and right.imm.bit_count() == 1:
            return build.shl(left, right.imm.bit_length() - 1)
        unsigned = (possible(left) | possible(right)) >> 32 == 0
        if not unsigned and left.sign_bits > 32 and right.sign_bits > 32:
            return build.binary(op.SMULWIDE, build.extract(left, 0), build.extract(right, 0))
    return build.concat(product(build, build.dwords(left), build.dwords(right), count))


def product(build: Builder, left: list[Value], right: list[Value], count: int) -> list[Value]:
    """The low `count` dwords of an unsigned product, by long multiplication.

    A dword product plus two dwords always fits 64 bits, so no carry is lost.
    """
    zero = build.const(0)
    total = [zero] * count
    for row, factor in enumerate(right[:count]):
        carry = zero
        for place in range(row, min(row + len(left), count)):
            dword = left[place - row]
            if place == count - 1:
                total[place] = build.add(build.add(total[place], carry), build.mul(dword, factor))
                continue
            wide = build.add(build.binary(op.UMULWIDE, dword, factor), build.pair(total[place], 0))
            wide = build.add(wide, build.pair(carry, 0))
            total[place], carry = build.extract(wide, 0), build.extract(wide, 1)
        if row + len(left) < count:
            total[row + len(left)] = carry
    return total


def high_product(build: Builder, left: Value, right: Value) -> Value:
    """The upper half of the unsigned product of two values of one width."""
    count = left.type.dwords
    if count == 1:
        return build.binary(op.UMULHI, left, right)
    return build.concat(product(build, build.dwords(left), build.dwords(right), 2 * count)[count:])


def shift(build: Builder, opcode: int, value: Value, count: Value) -> Value:
    """Move whole dwords for each high bit of the count, and then bits across neighbours."""
    dwords = build.dwords(value)
    fill = build.ashr(dwords[-1], 31) if opcode == op.ASHR else build.const(0)
    if opcode == op.SHL:
        dwords.reverse()
    step = 1
    while step < len(dwords):
        if step == 2 and len(dwords) <= 4:  # as in LLVM's code, for a count beyond the width
            moves = build.compare(op.UGE, count, 64)
        else:
            moves = build.compare(op.NE, build.and_(count, 32 * step), 0)
        moved = dwords[step:] + [fill] * step
        dwords = [build.select(moves, moved[n], dwords[n]) for n in range(len(dwords))]
        step *= 2
    following = [*dwords[1:], fill]
    places = range(len(dwords))
    if opcode != op.SHL:
        return build.concat([build.funnel(following[n], dwords[n], count) for n in places])
    return build.concat([funnel_left(build, dwords[n], following[n], count) for n in places][::-1])


def funnel_left(build: Builder, high: Value, low: Value, count: Value) -> Value:
    """The high dword of `high:low`, shifted left by a count modulo 32."""
    if count.op == op.CONST and count.imm & 31 == 0:
        return high
    if count.op == op.CONST or high is low:
        return build.funnel(high, low, build.sub(build.const(0), count))
    # A right shift by 32 - count would wrap for a count of 0, so one place is shifted first.
    return build.funnel(build.lshr(high, 1), build.funnel(high, low, 1), build.not_(count))
