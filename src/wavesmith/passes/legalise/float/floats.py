"""Float arithmetic: the basic operations, their packed forms, and fusing products into sums.

A type that the processor cannot compute in (bfloat, and half before 16-bit instructions) is
computed in `float`. That has over twice the precision, so rounding twice is as good as once.
"""

import math

from wavesmith.analysis.known_bits import declare
from wavesmith.ir import floats as formats
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.types import BFLOAT, DOUBLE, FLOAT, HALF, I32, I64, VECTOR, Type
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.target.features import Feature


def suffix(type: Type) -> str:
    return f"f{type.bits}"


def is_promoted(context: Context, type: Type) -> bool:
    return type is BFLOAT or (type is HALF and not context.has_halves)


def instruction(context: Context, stem: str, type: Type, args: list[Value]) -> Value:
    """`v_<stem>` for this type, which is also the result's."""
    return context.machine(f"v_{stem}_{suffix(type)}", args, I64 if type is DOUBLE else I32)


def widen(context: Context, type: Type, value: Value) -> Value:
    """A half or a bfloat as a float."""
    if type is BFLOAT:
        return context.build.shl(value, 16)
    if value.op == op.CONST:
        return context.single(formats.to_number(HALF, value.imm & 0xFFFF))
    return context.machine("v_cvt_f32_f16", [value])


def narrow(context: Context, type: Type, value: Value) -> Value:
    """A float, rounded to the nearest half or bfloat."""
    build = context.build
    if value.op == op.CONST:
        return context.number(type, formats.to_number(FLOAT, value.imm))
    if type is HALF:
        made = context.machine("v_cvt_f16_f32", [value])
        return made if context.has_halves else declare(made, 0xFFFF)
    if context.has("v_cvt_pk_bf16_f32"):
        return context.machine("v_cvt_pk_bf16_f32", [value, value])
    rounded = build.add(build.add(value, build.and_(build.lshr(value, 16), 1)), 0x7FFF)
    is_nan = compare(context, op.UNORDERED, FLOAT, value, value)
    return build.lshr(build.select(is_nan, context.single(math.nan), rounded), 16)


def narrow_double(context: Context, value: Value) -> Value:
    """A double as a float rounded to odd, which can be rounded again without harm."""
    build = context.build
    nearest = context.machine("v_cvt_f32_f64", [value])
    back = absolute(context, DOUBLE, context.machine("v_cvt_f64_f32", [nearest], I64))
    size = absolute(context, DOUBLE, value)
    went_up = compare(context, op.GREATER, DOUBLE, back, size)
    inexact = compare(context, op.NE, DOUBLE, back, size)
    truncated = build.sub(nearest, build.select(went_up, 1, 0))
    return build.or_(truncated, build.select(inexact, 1, 0))


def _sign_bits(type: Type) -> int:
    bits = type.scalar.bits
    return sum([1 << (bits * index + bits - 1) for index in range(type.count)])


def negate(context: Context, type: Type, value: Value) -> Value:
    if value.op == op.FNEG and value.type is type:
        return value.args[0]
    if op.is_literal(value.op) or is_promoted(context, type):
        return context.build.xor(value, _sign_bits(type))
    return context.build.pure(op.FNEG, type, [value])


def absolute(context: Context, type: Type, value: Value) -> Value:
    while (value.op == op.FNEG or value.op == op.FABS) and value.type is type:
        value = value.args[0]
    if op.is_literal(value.op) or is_promoted(context, type) or type.kind == VECTOR:
        return context.build.and_(value, ~_sign_bits(type))
    return context.build.pure(op.FABS, type, [value])


def copy_sign(context: Context, type: Type, size: Value, sign: Value) -> Value:
    build = context.build
    mask = 1 << ((type.bits - 1) & 31)
    dwords = build.dwords(size)
    signs = build.and_(build.extract(sign, len(dwords) - 1), mask)
    dwords[-1] = build.or_(build.and_(dwords[-1], ~mask), signs)
    return build.concat(dwords)


def compare(context: Context, predicate: int, type: Type, left: Value, right: Value) -> Value:
    if predicate == 0 or predicate == 15:
        return context.build.const(predicate, 1)
    if is_promoted(context, type):
        left, right, type = widen(context, type, left), widen(context, type, right), FLOAT
    if left.op == op.CONST:
        left, right, predicate = right, left, op.swapped_predicate(predicate)
    return context.build.comparison(op.FCMP, predicate, type, left, right)


def arithmetic(
    context: Context, opcode: int, type: Type, args: list[Value], flags: int = 0
) -> Value:
    """FADD, FSUB, FMUL, FMA, FMIN or FMAX, exactly as asked."""
    if type.bits == 16 and is_promoted(context, type):
        return _promoted(context, opcode, type, args, flags)
    if args[0].op == op.CONST and opcode != op.FSUB:
        args = [args[1], args[0], *args[2:]]
    if opcode == op.FSUB and type.kind == VECTOR:
        opcode, args = op.FADD, [args[0], negate(context, type, args[1])]
    elif opcode == op.FADD and type.kind != VECTOR:  # a subtraction has short and dual forms
        for kept, other in ((args[0], args[1]), (args[1], args[0])):
            if other.op == op.FNEG and other.type is type:
                return context.build.pure(op.FSUB, type, [kept, other.args[0]], 0, flags)
    return context.build.pure(opcode, type, args, 0, flags)


def _promoted(context: Context, opcode: int, type: Type, args: list[Value], flags: int) -> Value:
    singles = [widen(context, type, arg) for arg in args]
    if opcode != op.FMA:
        return narrow(context, type, arithmetic(context, opcode, FLOAT, singles, flags))
    # In a float the sum could land on a false tie. A double holds any sum of halves closely enough.
    left, right, addend = [context.machine("v_cvt_f64_f32", [single], I64) for single in singles]
    product = multiply(context, left, right, DOUBLE)
    if type is BFLOAT:
        addend = _kept_visible(context, addend, product)
    return narrow(context, type, narrow_double(context, add(context, product, addend, DOUBLE)))


def _kept_visible(context: Context, addend: Value, product: Value) -> Value:
    """An addend too small to change a double is raised until it does, as it may break a tie."""
    size = absolute(context, DOUBLE, addend)
    whole = absolute(context, DOUBLE, product)
    least = multiply(context, whole, context.number(DOUBLE, 2.0**-40), DOUBLE)
    unless_zero = multiply(context, size, context.number(DOUBLE, 2.0**600), DOUBLE)
    least = arithmetic(context, op.FMIN, DOUBLE, [least, unless_zero])
    size = context.build.select(compare(context, op.LESS, DOUBLE, size, least), least, size)
    return copy_sign(context, DOUBLE, size, addend)


def add(context: Context, left: Value, right: Value, type: Type = FLOAT) -> Value:
    return arithmetic(context, op.FADD, type, [left, right])


def subtract(context: Context, left: Value, right: Value, type: Type = FLOAT) -> Value:
    return arithmetic(context, op.FSUB, type, [left, right])


def multiply(context: Context, left: Value, right: Value, type: Type = FLOAT) -> Value:
    return arithmetic(context, op.FMUL, type, [left, right])


def fma(context: Context, left: Value, right: Value, addend: Value, type: Type = FLOAT) -> Value:
    return arithmetic(context, op.FMA, type, [left, right, addend])


def residual(context: Context, left: Value, right: Value, of: Value, type: Type = FLOAT) -> Value:
    """`of - left * right`, rounded once."""
    return fma(context, negate(context, type, left), right, of, type)


def _fuses(context: Context, type: Type) -> bool:
    """Whether one fused operation is allowed, and quicker than two."""
    if context.options.fp_contract == "off" or is_promoted(context, type):
        return False
    return type is not FLOAT or context.target.has(Feature.FAST_FMA_F32)


def multiply_add(context: Context, type: Type, args: list[Value], flags: int) -> Value:
    """Fused or not, whichever is quicker."""
    if _fuses(context, type):
        return arithmetic(context, op.FMA, type, args, flags)
    may_flush = type is FLOAT and context.flushes_denormals
    if may_flush and context.options.fp_contract != "off" and context.has("v_mad_f32"):
        return context.machine("v_mad_f32", args)
    product = arithmetic(context, op.FMUL, type, args[:2], flags)
    return arithmetic(context, op.FADD, type, [product, args[2]], flags)


def _product_in(context: Context, type: Type, value: Value) -> Value | None:
    """The multiplication that this value is, or is the negation of, if it may be fused here."""
    if value.op == op.FNEG and value.type is type:
        value = value.args[0]
    if value.op != op.FMUL or value.type is not type or not value.flags & op.CONTRACT:
        return None
    assert value.block is not None
    return value if value.block.loop is context.build.block.loop else None


def contracted_sum(
    context: Context, opcode: int, type: Type, args: list[Value], flags: int
) -> Value:
    """FADD or FSUB, fused with a product if the flags allow. A product's `uses` is its source's."""
    if not flags & op.CONTRACT or not _fuses(context, type):
        return arithmetic(context, opcode, type, args, flags)
    left, right = args
    first, second = _product_in(context, type, left), _product_in(context, type, right)
    subtracts = opcode == op.FSUB
    if first is not None and (second is None or first.uses <= second.uses):
        product, negated = first, first is not left
        addend = negate(context, type, right) if subtracts else right
    elif second is not None:
        product, negated, addend = second, (second is not right) != subtracts, left
    else:
        return arithmetic(context, opcode, type, args, flags)
    factor, other = product.args
    if negated and other.op == op.CONST:
        other = negate(context, type, other)
    elif negated:
        factor = negate(context, type, factor)
    return arithmetic(context, op.FMA, type, [factor, other, addend], flags)


def pair_type(context: Context, element: Type, opcode: int) -> Type | None:
    """The type in which two elements go through this operation at once, if there is one."""
    if element is HALF and context.target.has(Feature.PACKED_MATH):
        return types.HALF_PAIR
    if element is FLOAT and opcode != op.FMIN and opcode != op.FMAX:
        return types.FLOAT_PAIR if context.target.packs_fp32 else None
    return None
