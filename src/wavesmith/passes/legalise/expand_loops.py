"""Expands, in source form, the operations that need control flow of their own.

These are atomics that the hardware lacks, copies and fills of memory, masked accesses, division of
64 bits or more, the exact float remainder, reductions over a wave, and old atomics of bfloats.
"""

from wavesmith.ir import floats
from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import COPIES_AND_FILLS
from wavesmith.ir.syntax.upgrades import old_atomic
from wavesmith.ir.types import (
    BFLOAT,
    FLOAT,
    FLOATING,
    I1,
    I16,
    I32,
    I64,
    INTEGER,
    POINTER,
    PRIVATE,
    QUAD,
    VECTOR,
    integer,
    struct,
    vector,
)
from wavesmith.ir.values import Block, Function, Value, constant, undefined
from wavesmith.passes.legalise.memory import atomic_loops, masked_accesses, memory_loops
from wavesmith.passes.legalise.memory.memory import may_miss_scratch
from wavesmith.passes.legalise.splice import Splice
from wavesmith.rewrite.edit import finish
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_DEPTH: Final = 8
_REDUCE: Final = "llvm.amdgcn.wave.reduce."
# The operation, and the value that it starts from. For min and max, its sign bit is flipped first.
_REDUCTIONS: Final = {
    "umin": ("umin", -1), "min": ("smin", -1), "umax": ("umax", 0), "max": ("smax", 0),
    "add": ("add", 0), "sub": ("sub", 0), "and": ("and", -1), "or": ("or", 0), "xor": ("xor", 0),
}  # fmt: skip
_FLOAT_REDUCTIONS: Final = {
    "fadd": ("fadd", "-0"), "fsub": ("fsub", "0"), "fmin": ("minnum", "nan"),
    "fmax": ("maxnum", "nan"),
}  # fmt: skip
# The reader has made an `atomicrmw` of each call of these that has floats.
_OLD_FLOAT_SUMS: Final = frozenset(
    ["llvm.amdgcn.ds.fadd", "llvm.amdgcn.flat.atomic.fadd", "llvm.amdgcn.global.atomic.fadd"]
)


def expand_loops(function: Function, target: Target) -> bool:
    changed = False
    for block in function.blocks.copy():
        if any(_has_expansion(function, target, value) for value in block.body):
            _rewrite_block(function, target, block)
            changed = True
    if changed:
        finish(function)
    return changed


def _has_expansion(function: Function, target: Target, value: Value) -> bool:
    return needs_expanding(function, target, value) or _may_be_short(value)


def needs_expanding(function: Function, target: Target, value: Value) -> bool:
    """Whether `legalise` could not lower it."""
    opcode = value.op
    if opcode == op.CALL:
        name = value.symbol
        is_access = name in COPIES_AND_FILLS or name in masked_accesses.INTRINSICS
        return is_access or name.startswith(_REDUCE) or name in _OLD_FLOAT_SUMS
    if opcode == op.ATOMICRMW or opcode == op.CMPXCHG:
        return atomic_loops.needs_expanding(function, target, value)
    if (opcode == op.LOAD or opcode == op.STORE) and value.access is not None:
        access = value.access
        if access.ordering and access.space == PRIVATE and target.has(Feature.GLOBAL_SCRATCH):
            return access.bits <= 32
        return access.bits == 64 and access.ordering != 0 and may_miss_scratch(target, access)
    if opcode == op.FREM:
        return not value.flags & op.AFN and value.type.scalar is not QUAD
    return op.is_division(opcode) and value.type.scalar.bits > 64


def _may_be_short(division: Value) -> bool:
    """Whether a 64-bit division should look for operands that fit dwords when it runs."""
    if division.type is not I64 or not op.is_division(division.op):
        return False
    if division.args[1].op in (op.CONST, op.SHL):
        return False
    if division.op == op.UDIV or division.op == op.UREM:
        return not _is_a_dword(division.args[0], _DEPTH)
    return not all(arg.op in (op.ZEXT, op.SEXT, op.CONST) for arg in division.args)


def _is_a_dword(value: Value, depth: int) -> bool:
    """Whether it plainly has no high half. Known bits will then narrow the division anyway."""
    if value.op == op.CONST or value.op == op.ZEXT:
        return value.imm >> 32 == 0
    if value.op == op.SELECT and depth:
        return _is_a_dword(value.args[1], depth - 1) and _is_a_dword(value.args[2], depth - 1)
    return value.op == op.AND and depth > 0 and _is_a_dword(value.args[1], 0)


def _rewrite_block(function: Function, target: Target, block: Block) -> None:
    code, succs = Splice(function, block), block.succs
    divided: dict[tuple[Value, Value, bool], list[Value]] = {}
    for value in code.old:
        if value.replacement is not None or not _has_expansion(function, target, value):
            code.block.append(value)
            continue
        code.line = value.line
        if value.symbol.startswith(_REDUCE):
            value.replacement = _wave_reduction(code, target, value)
        elif value.symbol in masked_accesses.INTRINSICS:
            value.replacement = masked_accesses.expand(code, value)
        elif value.symbol in _OLD_FLOAT_SUMS:
            value.replacement = _bfloat_atomic(code, target, value)
        elif value.op == op.CALL:
            memory_loops.expand(code, value)
        elif value.access is not None:
            value.replacement = atomic_loops.expand(code, target, value)
        elif value.type is I64:
            key = (value.args[0], value.args[1], value.op == op.SDIV or value.op == op.SREM)
            divided[key] = divided.get(key) or _short_or_long_division(code, key[0], key[1], key[2])
            value.replacement = divided[key][value.op in (op.UREM, op.SREM)]
        else:
            value.replacement = _each_element(code, value)
    code.block.succs = succs
    for succ in succs:
        succ.preds[succ.preds.index(block)] = code.block


def _bfloat_atomic(code: Splice, target: Target, call: Value) -> Value:
    """Before LLVM had a type for them, a pair of bfloats was passed as `<2 x i16>`."""
    if call.type is not vector(I16, 2) or [arg.type for arg in call.args[1:2]] != [call.type]:
        raise code.function.error(f"unsupported {call.symbol} of {call.type.text}", call)
    if call.args[0].type.kind != POINTER:
        raise code.function.error(f"operand 1 of {call.symbol} must be a pointer", call)
    atomic = old_atomic(call, "fadd")
    atomic.type, atomic.line, atomic.uses = vector(BFLOAT, 2), call.line, call.uses
    atomic.args[1] = code.cast(op.BITCAST, call.args[1], atomic.type)
    if atomic_loops.needs_expanding(code.function, target, atomic):
        old = atomic_loops.expand(code, target, atomic)
    else:
        old = code.block.append(atomic)
    assert old is not None
    return code.cast(op.BITCAST, old, call.type)


def _each_element(code: Splice, value: Value) -> Value:
    expand = _float_remainder if value.op == op.FREM else _long_division
    if value.type.kind != VECTOR:
        return expand(code, value.op, value.args[0], value.args[1])
    made = undefined(value.type)
    for index in range(value.type.count):
        left, right = [code.element(arg, index) for arg in value.args]
        element = expand(code, value.op, left, right)
        made = code.emit(op.INSERTELEMENT, value.type, [made, element, constant(I32, index)])
    return made


def _wave_reduction(code: Splice, target: Target, call: Value) -> Value:
    """Read the active lanes one by one."""
    name, type = call.symbol.removeprefix(_REDUCE), call.type
    if name in _FLOAT_REDUCTIONS and type.kind == FLOATING:
        combine, number = _FLOAT_REDUCTIONS[name]
        start = floats.from_number(type, float(number))
    elif name in _REDUCTIONS and type.kind == INTEGER:
        combine, start = _REDUCTIONS[name]
    else:
        raise code.function.error(f"unsupported {call.symbol} of {type.text}", call)
    if name == "min" or name == "max":
        start ^= 1 << (type.bits - 1)
    lanes = code.intrinsic("amdgcn.ballot", integer(target.wave_size), [constant(I1, 1)])
    phis = code.begin_loop([constant(type, start), lanes])
    total, lanes = phis
    lane = code.intrinsic("cttz", lanes.type, [lanes, constant(I1, 1)])
    given = code.intrinsic("amdgcn.readlane", type, [call.args[0], code.cast(op.TRUNC, lane, I32)])
    if combine in op.NAMES and op.is_binary(op.NAMES.index(combine)):
        total = code.binary(op.NAMES.index(combine), total, given)
    else:
        total = code.intrinsic(combine, type, [total, given])
    lanes = code.binary(op.AND, lanes, code.binary(op.SUB, lanes, 1))
    code.end_loop(phis, [total, lanes], code.compare(op.NE, lanes, 0))
    return total


def _short_or_long_division(code: Splice, left: Value, right: Value, signed: bool) -> list[Value]:
    """The quotient and the remainder. Most 64-bit divisions are of small numbers."""
    is_short = code.compare(op.ULT, code.binary(op.OR, left, right), 1 << 32)
    otherwise = code.begin_if(is_short)
    unsigned = [op.UDIV, op.UREM]
    lows = [code.cast(op.TRUNC, value, I32) for value in (left, right)]
    short = [code.cast(op.ZEXT, code.binary(each, lows[0], lows[1]), I64) for each in unsigned]
    join = code.begin_else(otherwise)
    long = [code.binary(each, left, right) for each in ([op.SDIV, op.SREM] if signed else unsigned)]
    code.end_if(join)
    return [code.emit(op.PHI, I64, [short[index], long[index]]) for index in range(2)]


def _long_division(code: Splice, opcode: int, dividend: Value, divisor: Value) -> Value:
    """One bit a round. The quotient's bits enter the dividend as its own leave."""
    type = dividend.type
    if opcode == op.SDIV or opcode == op.SREM:
        signs = [code.binary(op.ASHR, value, type.bits - 1) for value in (dividend, divisor)]
        sign = signs[0] if opcode == op.SREM else code.binary(op.XOR, signs[0], signs[1])
        sizes = [_negated(code, dividend, signs[0]), _negated(code, divisor, signs[1])]
        unsigned = op.UREM if opcode == op.SREM else op.UDIV
        return _negated(code, _long_division(code, unsigned, sizes[0], sizes[1]), sign)
    phis = code.begin_loop([dividend, constant(type, 0), constant(I32, type.bits)])
    bits, rest, rounds = phis
    doubled = code.intrinsic("fshl", type, [rest, bits, constant(type, 1)])
    fits = code.binary(op.OR, code.compare(op.SLT, rest, 0), code.compare(op.UGE, doubled, divisor))
    rest = code.select(fits, code.binary(op.SUB, doubled, divisor), doubled)
    bits = code.binary(op.OR, code.binary(op.SHL, bits, 1), code.cast(op.ZEXT, fits, type))
    rounds = code.binary(op.SUB, rounds, 1)
    code.end_loop(phis, [bits, rest, rounds], code.compare(op.NE, rounds, 0))
    return rest if opcode == op.UREM else bits


def _negated(code: Splice, value: Value, mask: Value) -> Value:
    return code.binary(op.SUB, code.binary(op.XOR, value, mask), mask)


def _float_remainder(code: Splice, opcode: int, dividend: Value, divisor: Value) -> Value:
    """Each round takes off the largest divisor * 2^n that fits, which is an exact subtraction."""
    type = dividend.type
    if type.bits == 16:
        left, right = code.cast(op.FPEXT, dividend, FLOAT), code.cast(op.FPEXT, divisor, FLOAT)
        return code.cast(op.FPTRUNC, _float_remainder(code, opcode, left, right), type)
    size, unit = code.intrinsic("fabs", type, [dividend]), code.intrinsic("fabs", type, [divisor])
    is_finite = code.compare(op.LESS, size, floats.infinity(type), op.FCMP)
    is_defined = code.binary(op.AND, is_finite, code.compare(op.GREATER, unit, 0, op.FCMP))
    size = code.select(is_defined, size, constant(type, floats.from_number(type, float("nan"))))
    split = code.intrinsic("frexp", struct([type, I32]), [unit])
    mantissa = code.member(split, 0)
    join = code.begin_if(code.compare(op.UGE, size, unit, op.FCMP))
    phis = code.begin_loop([size])
    fields = code.intrinsic("frexp", split.type, phis.copy())
    is_short = code.compare(op.LESS, code.member(fields, 0), mantissa, op.FCMP)
    power = code.binary(op.SUB, code.member(fields, 1), code.cast(op.ZEXT, is_short, I32))
    rest = code.binary(op.FSUB, phis[0], code.intrinsic("ldexp", type, [mantissa, power]))
    code.end_loop(phis, [rest], code.compare(op.UGE, rest, unit, op.FCMP))
    code.end_if(join)
    return code.intrinsic("copysign", type, [code.emit(op.PHI, type, [size, rest]), dividend])
