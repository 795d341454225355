"""Give each value its bank, once: scalar, vector or accumulator.

A boolean is a lane mask either way. "Scalar" then means that it is all ones or all zeros and can
be had in scc; "vector" that a vector compare made it, and its inactive lanes mean nothing.

A value is in the vector bank if it is divergent, if the scalar unit cannot compute it, or if an
operand is there already: bringing uniform values back would cost more than it saves.
"""

from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1
from wavesmith.ir.values import Function, Value
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR
from wavesmith.passes.select.matcher import covers, rules_for
from wavesmith.passes.select.memory import is_scalar_load
from wavesmith.rewrite.matcher import RuleSet
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import Bank

# These have no instruction of their own, or choose one by bank.
_ANY_BANK = frozenset(
    [op.PHI, op.CONCAT, op.EXTRACT, op.RESULT, op.INPUT, op.ALLOCA, op.ADDRESS, op.PREFER_SCALAR]
)


def choose_banks(function: Function, uniformity: Uniformity, target: Target) -> list[int]:
    """By value id. Accumulators count as vector here."""
    banks = [SCALAR] * function.value_count
    rules = rules_for(target)[SCALAR]
    work: list[Value] = []
    for argument in function.arguments:
        if uniformity.is_divergent(argument):
            banks[argument.id] = VECTOR
    for block in function.blocks:
        for values in (block.phis, block.body):
            for value in values:
                if uniformity.is_divergent(value):
                    banks[value.id] = VECTOR
                elif not _has_scalar_form(value, target, rules):
                    banks[value.id] = VECTOR
                    work.append(value)
    while work:
        value = work.pop()
        for user in uniformity.users[value.id]:
            if banks[user.id] == SCALAR and _follows(user, value):
                banks[user.id] = VECTOR
                work.append(user)
    return banks


def move_to_accumulators(function: Function, target: Target, banks: list[int]) -> None:
    """Put the results of matrix instructions in AGPRs, and the phis that carry them onwards."""
    for block in function.blocks:
        for value in block.body:
            instruction = target.instruction(value.symbol) if value.op == op.MACHINE else None
            if instruction is not None and instruction.flags & Flag.MATRIX:
                banks[value.id] = ACCUMULATOR
    changed = True
    while changed:
        changed = False
        for block in function.blocks:
            for value in block.phis + block.body:
                if banks[value.id] == VECTOR and value.op in (op.PHI, op.EXTRACT, op.CONCAT):
                    if any(arg.id >= 0 and banks[arg.id] == ACCUMULATOR for arg in value.args):
                        banks[value.id] = ACCUMULATOR
                        changed = True


def _has_scalar_form(value: Value, target: Target, rules: RuleSet) -> bool:
    if value.op in _ANY_BANK or value.flags & op.UNIFORM:
        return value.type is not I1 or value.op != op.RESULT
    if value.op == op.LOAD:
        return is_scalar_load(value, target)
    if value.op == op.MACHINE:
        instruction = target.instruction(value.symbol)
        if instruction is None or not instruction.general.result_count:
            return True
        if value.type is I1 and instruction.flags & Flag.VALU:
            return False
        return not instruction.general.slots[0].type.banks & Bank.VECTOR
    if value.op == op.CALL:
        return value.symbol == "llvm.stacksave"
    return covers(rules, value)


def _follows(user: Value, operand: Value) -> bool:
    """Whether a uniform value goes to the vector bank because this operand is there."""
    if user.op == op.SELECT and operand is user.args[0] and user.type is not I1:
        return operand is user.args[1] or operand is user.args[2]
    return not (user.flags & op.UNIFORM or user.op in (op.PREFER_SCALAR, op.MACHINE, op.ALLOCA))
