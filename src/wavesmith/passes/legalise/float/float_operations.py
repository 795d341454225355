"""Lowers the float operations that have packed forms, taking a vector's elements two at a time."""

from wavesmith.ir import floats as formats
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import FLOAT, Type
from wavesmith.ir.values import Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import elementary, floats
from wavesmith.typed import Final

# Operations beyond the opcodes.
_MULTIPLY_ADD: Final = op.COUNT
_CANONICALISE: Final = op.COUNT + 1

INTRINSICS: Final = {
    "llvm.fma": op.FMA,
    "llvm.fmuladd": _MULTIPLY_ADD,
    "llvm.fabs": op.FABS,
    "llvm.minnum": op.FMIN,
    "llvm.maxnum": op.FMAX,
    "llvm.minimumnum": op.FMIN,
    "llvm.maximumnum": op.FMAX,
    "llvm.canonicalize": _CANONICALISE,
}
_SWAPS: Final = ("v_permlane16_swap_b32", "v_permlane32_swap_b32")
_NEVER_SIGNALLING: Final = (op.FADD, op.FSUB, op.FMUL, op.FMA, op.FMIN, op.FMAX)


def lower_arithmetic(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    opcode = INTRINSICS[source.symbol] if source.op == op.CALL else source.op
    element, count = source.type.scalar, source.type.count
    if (opcode == op.FADD or opcode == op.FSUB) and element is FLOAT and context.powers_of_two:
        args = [_addends(context, source, args, side) for side in range(2)]
    if count == 1:
        if opcode in op.COMMUTATIVE and element is FLOAT:
            args[0], args[1] = _both_rows(args[0][0], args[1][0])
        return [_counted(context, source, opcode, element, [arg[0] for arg in args])]
    build = context.build
    pair = floats.pair_type(context, element, opcode)
    if element is FLOAT and (opcode == op.FNEG or opcode == op.FABS or opcode == _CANONICALISE):
        pair = None
    made: list[Value] = []
    while pair is not None and len(made) + 1 < count:
        at = len(made)
        if element is FLOAT and _has_idle_half(context, opcode, args, at):
            made += [
                _counted(context, source, opcode, element, [arg[n] for arg in args])
                for n in (at, at + 1)
            ]
            continue
        pairs = [parts.to_whole(build, pair, arg[at : at + 2]) for arg in args]
        made += parts.from_whole(build, pair, _counted(context, source, opcode, pair, pairs))
    for at in range(len(made), count):
        made.append(_apply(context, source, opcode, element, [arg[at] for arg in args]))
    return made


def _has_idle_half(context: Context, opcode: int, args: list[list[Value]], at: int) -> bool:
    """LLVM's vectoriser fills a pair up by multiplying by 1, or by adding -0."""
    if opcode != op.FMUL and opcode != op.FADD:
        return False
    identity = context.single(1.0 if opcode == op.FMUL else -0.0)
    return any(arg[at] is identity or arg[at + 1] is identity for arg in args)


def _both_rows(left: Value, right: Value) -> tuple[list[Value], list[Value]]:
    """The operands of a commutative operation, which may be a step of a reduction across lanes.

    After a value's rows are swapped with its own, one result is the lane's own and one the other's.
    A shuffle compares and selects to find the other's, but such an operation takes both anyway.
    """
    for own, other in ((left, right), (right, left)):
        if other.op == op.SELECT and other.args[0].op == op.ICMP and other.args[0].imm == op.EQ:
            test, second, first = other.args
            if first.op == op.RESULT and second.op == op.RESULT and first.imm != second.imm:
                swap = first.args[0]
                is_swap = swap.symbol in _SWAPS and swap is second.args[0]
                if is_swap and swap.args == [own, own] and test.args == [first, own]:
                    return [first], [second]
    return [left], [right]


def _addends(context: Context, source: Value, args: list[list[Value]], side: int) -> list[Value]:
    if source.args[side].uses != 1:
        return args[side]
    pairs = zip(args[side], args[1 - side], strict=True)
    return [elementary.as_addend(context, value, other) for value, other in pairs]


def _counted(context: Context, source: Value, opcode: int, type: Type, args: list[Value]) -> Value:
    """Until the function is swept, `uses` tells whether an operation is worth absorbing."""
    made = _apply(context, source, opcode, type, args)
    made.uses = source.uses
    return made


def _apply(context: Context, source: Value, opcode: int, type: Type, args: list[Value]) -> Value:
    flags = source.flags & op.FAST
    if context.options.fp_contract == "fast":
        flags |= op.CONTRACT
    simpler = _without_identity(context, opcode, type, args, flags)
    if simpler is not None:
        return simpler
    if opcode == _MULTIPLY_ADD:
        return floats.multiply_add(context, type, args, flags)
    if opcode == op.FADD or opcode == op.FSUB:
        return floats.contracted_sum(context, opcode, type, args, flags)
    if opcode == op.FNEG:
        return floats.negate(context, type, args[0])
    if opcode == op.FABS:
        return floats.absolute(context, type, args[0])
    if opcode == _CANONICALISE:
        return canonicalise(context, type, args[0])
    if source.symbol.endswith("imumnum") and not flags & op.NNAN:
        # The hardware answers a signalling NaN with a NaN, as minnum does and these must not.
        args = [_quieted(context, type, arg) for arg in args]
    return floats.arithmetic(context, opcode, type, args, flags)


def _without_identity(
    context: Context, opcode: int, type: Type, args: list[Value], flags: int
) -> Value | None:
    """Adding zero, or multiplying by 1 or -1. LLVM does not ask that these flush or quiet."""
    if (opcode != op.FADD and opcode != op.FMUL) or type.count > 1:
        return None
    value, other = (args[1], args[0]) if args[0].op == op.CONST else (args[0], args[1])
    if other.op != op.CONST:
        return None
    size, is_negative = other.imm & ones(type.bits - 1), other.imm >> (type.bits - 1) & 1
    if opcode == op.FADD:
        return value if size == 0 and (is_negative or flags & op.NSZ) else None
    if size != context.number(type, 1.0).imm:
        return None
    return floats.negate(context, type, value) if is_negative else value


def canonicalise(context: Context, type: Type, value: Value) -> Value:
    """Quiet a NaN, and flush a denormal if the mode says so."""
    if type.count > 1:
        return floats.arithmetic(context, op.FMAX, type, [value, value])
    return floats.multiply(context, value, context.number(type, 1.0), type)


def _quieted(context: Context, type: Type, value: Value) -> Value:
    inner = value
    while (inner.op == op.FNEG or inner.op == op.FABS) and inner.type is type:
        inner = inner.args[0]
    if inner.op in _NEVER_SIGNALLING and inner.type is type:
        return value
    if value.op == op.CONST and type.count == 1:
        if value.imm & ones(type.bits - 1) <= formats.infinity(type):
            return value
    return canonicalise(context, type, value)
