"""What the integer operations of generic SSA compute, as z3 terms. Every proof rests on this.

A boolean is one bit.
"""

import operator

import z3

from wavesmith.analysis import known_bits
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32
from wavesmith.ir.values import Value, constant


def resized(vector, width, signed=False):
    if vector.size() >= width:
        return vector if vector.size() == width else z3.Extract(width - 1, 0, vector)
    return (z3.SignExt if signed else z3.ZeroExt)(width - vector.size(), vector)


def bit(condition):
    return z3.If(condition, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


def upper(vector):
    return z3.Extract(vector.size() - 1, vector.size() // 2, vector)


def lower(vector):
    return resized(vector, vector.size() // 2)


def amount(vector, count):
    """Modulo the width."""
    width, count = vector.size(), resized(count, vector.size())
    return count & (width - 1) if width.bit_count() == 1 else z3.URem(count, width)


def shl(vector, count):
    return vector << amount(vector, count)


def lshr(vector, count):
    return z3.LShR(vector, amount(vector, count))


def ashr(vector, count):
    return vector >> amount(vector, count)


def product(left, right, signed):
    return resized(left, 2 * left.size(), signed) * resized(right, 2 * left.size(), signed)


def extreme(name, sign):
    less = operator.lt if sign == "i" else z3.ULT
    return lambda a, b: z3.If(less(a, b), *((a, b) if name == "min" else (b, a)))


def bits_of(vector):
    return [z3.Extract(n, n, vector) for n in range(vector.size())]


def count_ones(vector):
    return sum(resized(each, 32) for each in bits_of(vector))


def first_one(bits):
    found = z3.BitVecVal(-1, 32)
    for position in reversed(range(32)):
        found = z3.If(bits[position] == 1, position, found)
    return found


def compares(predicate, left, right):
    less = left < right if predicate & op.SIGNED else z3.ULT(left, right)
    outcomes = {op.LESS: less, op.EQUAL: left == right, op.GREATER: z3.And(~less, left != right)}
    return z3.Or([outcome for flag, outcome in outcomes.items() if predicate & flag])


MEANINGS = {
    op.ADD: operator.add,
    op.SUB: operator.sub,
    op.MUL: operator.mul,
    op.UDIV: z3.UDiv,
    op.SDIV: operator.truediv,
    op.UREM: z3.URem,
    op.SREM: z3.SRem,
    op.AND: operator.and_,
    op.OR: operator.or_,
    op.XOR: operator.xor,
    op.SHL: shl,
    op.LSHR: lshr,
    op.ASHR: ashr,
    op.SELECT: lambda c, a, b: z3.If(c == 1, a, b),
    op.SMIN: extreme("min", "i"),
    op.SMAX: extreme("max", "i"),
    op.UMIN: extreme("min", "u"),
    op.UMAX: extreme("max", "u"),
    op.UMULWIDE: lambda a, b: product(a, b, False),
    op.SMULWIDE: lambda a, b: product(a, b, True),
    op.UMULHI: lambda a, b: upper(product(a, b, False)),
    op.SMULHI: lambda a, b: upper(product(a, b, True)),
    op.CONCAT: lambda a, b: z3.Concat(b, a),
    op.PACK: lambda a, b: z3.Concat(lower(b), lower(a)),
    op.FSHR: lambda a, b, c: lower(lshr(z3.Concat(a, b), c & 31)),
    op.CTPOP: count_ones,
    op.FFBH: lambda a: first_one(bits_of(a)[::-1]),
    op.FFBL: lambda a: first_one(bits_of(a)),
    op.BITREVERSE: lambda a: z3.Concat(*bits_of(a)),
    op.PREFER_SCALAR: lambda a: a,
}


def apply(opcode, args, imm=0):
    if opcode == op.ICMP:
        return bit(compares(imm, *args))
    if opcode == op.EXTRACT:
        return z3.Extract(32 * imm + 31, 32 * imm, args[0])
    if opcode == op.SEXT_IN:
        return resized(resized(args[0], imm), 32, True)
    return MEANINGS[opcode](*args)


def vector_of(value):
    """An expression of legal form, with an unknown for each argument."""
    if value.op == op.CONST:
        return z3.BitVecVal(value.imm, value.type.bits)
    if value.op == op.ARGUMENT:
        return z3.BitVec(f"argument{value.imm}", value.type.bits)
    return apply(value.op, [vector_of(arg) for arg in value.args], value.imm)


def unknown_expressions(generator, opcodes, numbers, count):
    """Trees over two dwords. The last operand of a shift or an AND is one of `numbers`."""
    leaves = [Value(op.ARGUMENT, I32, [], position) for position in range(2)]

    def tree(depth):
        if not depth:
            return generator.choice(leaves)
        opcode = generator.choice(opcodes)
        args = [
            tree(generator.randrange(depth // 2, depth)) for _ in range(2 + (opcode == op.FSHR))
        ]
        if opcode in (op.AND, op.SHL, op.LSHR, op.ASHR, op.FSHR):
            args[-1] = constant(I32, generator.choice(numbers))
        made = Value(opcode, I32, args)
        made.uses = 1
        known_bits.infer(made)
        return made

    return [tree(3) for _ in range(count)]


def holds_always(claim):
    solver = z3.SolverFor("QF_BV")
    solver.set(rlimit=200_000_000)  # unlike a timeout, the same on any machine
    solver.add(z3.simplify(z3.Not(claim)))
    answer = solver.check()
    assert answer != z3.unknown, solver.reason_unknown()
    return answer == z3.unsat
