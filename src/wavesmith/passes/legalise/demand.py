"""Finds the 64-bit operations of which only the low dword is ever needed.

Front ends do index arithmetic in `size_t` and then cut it down, often around a loop. The low dword
of a sum or a product needs only the low dwords of its operands, so the need for a high dword is
traced back from the operations that really look at one.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I64
from wavesmith.ir.values import Function, Value


def _constant_operand(value: Value) -> int:
    return value.args[1].imm if value.args[1].op == op.CONST else -1


def works_upwards(value: Value) -> bool:
    """Whether the low dword of this `i64` comes from the low dwords of its operands alone."""
    opcode = value.op
    if value.type is not I64:
        return False
    if opcode == op.SHL:
        return 0 <= _constant_operand(value) < 32
    return opcode in (op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR, op.SELECT, op.PHI)


def _ignores_high_dword(user: Value, position: int) -> bool:
    opcode = user.op
    if opcode == op.TRUNC or opcode == op.INTTOPTR or opcode == op.GEP:
        return user.type.scalar.bits <= 32
    if op.is_shift(opcode) and position == 1:
        return True
    if opcode == op.SHL:
        return 32 <= _constant_operand(user) < 64
    return opcode == op.AND and _constant_operand(user) >> 32 == 0


def find_high_needs(function: Function) -> list[bool]:
    """By id, for each `i64`: whether anything needs its high dword."""
    needed = [False] * function.value_count
    work: list[Value] = []
    for user in function.operations():
        for position, arg in enumerate(user.args):
            if arg.type is I64 and not (works_upwards(user) or _ignores_high_dword(user, position)):
                work.append(arg)
    while work:
        value = work.pop()
        if value.id < 0 or needed[value.id]:
            continue
        needed[value.id] = True
        if works_upwards(value):
            for position, arg in enumerate(value.args):
                if arg.type is I64 and not _ignores_high_dword(value, position):
                    work.append(arg)
    return needed
