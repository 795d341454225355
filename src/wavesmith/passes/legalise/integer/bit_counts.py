"""Counting bits and reversing them, at any width.

FFBH and FFBL give -1 for a dword of zeros. That stays the largest number when the dword's place is
ORed in, so the least of all the dwords' answers is the answer.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.rewrite.builder import Builder


def _first_one(build: Builder, opcode: int, dwords: list[Value], most: int) -> Value:
    found = build.unary(opcode, dwords[0])
    for index in range(1, len(dwords)):
        if 32 * index < most or most < 0:
            further = build.or_(build.unary(opcode, dwords[index]), 32 * index)
            found = build.binary(op.UMIN, found, further)
    return build.binary(op.UMIN, found, most)


def leading_zeros(build: Builder, bits: int, value: Value, most: int) -> Value:
    """A dword that is never above `most`. With a `most` of -1, zero gives -1."""
    value = integers.as_number(build, value)
    raised = integers.binary(build, op.SHL, 32 * value.type.dwords, value, -bits & 31)
    return _first_one(build, op.FFBH, build.dwords(raised)[::-1], most)


def lower_zero_count(context: Context, source: Value, args: list[Value]) -> Value:
    build, bits = context.build, source.type.scalar.bits
    most = -1 if args[1].imm else bits
    if source.symbol == "llvm.ctlz":
        count = leading_zeros(build, bits, args[0], most)
    else:
        count = _first_one(build, op.FFBL, build.dwords(integers.as_number(build, args[0])), most)
    return integers.resize(build, count, 32, bits, False)


def lower_population(context: Context, source: Value, args: list[Value]) -> Value:
    build, bits = context.build, source.type.scalar.bits
    count = build.const(0)
    for dword in build.dwords(integers.extend(build, args[0], bits, False)):
        count = build.add(build.unary(op.CTPOP, dword), count)
    return integers.resize(build, count, 32, bits, False)


def lower_reversal(context: Context, source: Value, args: list[Value]) -> Value:
    """bitreverse and bswap."""
    build, bits = context.build, source.type.scalar.bits
    if bits == 1:
        return args[0]
    dwords = build.dwords(args[0])[::-1]
    if source.symbol == "llvm.bitreverse":
        dwords = [build.unary(op.BITREVERSE, dword) for dword in dwords]
    elif bits == 16 and context.has("v_perm_b32"):
        return context.machine("v_perm_b32", [build.const(0), args[0], build.const(0x0C0C0001)])
    else:
        dwords = [_swap_bytes(context, dword) for dword in dwords]
    return integers.binary(build, op.LSHR, 32 * len(dwords), build.concat(dwords), -bits & 31)


def _swap_bytes(context: Context, dword: Value) -> Value:
    build = context.build
    if context.has("v_perm_b32") and dword.op != op.CONST:
        return context.machine("v_perm_b32", [build.const(0), dword, build.const(0x00010203)])
    odd = build.and_(build.funnel(dword, dword, 8), 0xFF00FF00)
    return build.or_(build.and_(build.funnel(dword, dword, 24), 0x00FF00FF), odd)
