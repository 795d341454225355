"""Rounding to integral values, and the other operations on a float's fields."""

from wavesmith.ir import floats as formats
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import BFLOAT, DOUBLE, FLOAT, HALF, I1, Type
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import floats
from wavesmith.passes.legalise.integer import integers
from wavesmith.target.features import Feature
from wavesmith.typed import Final

WAYS: Final = {
    "llvm.floor": "floor",
    "llvm.ceil": "ceil",
    "llvm.trunc": "trunc",
    "llvm.rint": "rndne",
    "llvm.nearbyint": "rndne",
    "llvm.roundeven": "rndne",
    "llvm.round": "round",
}

# The bits of a class mask, which LLVM and the hardware number alike.
ZEROS: Final = 0x60
POSITIVE_INFINITY: Final = 0x200
FINITE: Final = 0x1F8
NEGATIVE_FINITE: Final = 0x18  # and not zero


def lower_rounding(context: Context, source: Value, args: list[Value]) -> Value:
    return to_integral(context, WAYS[source.symbol], source.type.scalar, args[0])


def to_integral(context: Context, way: str, type: Type, value: Value) -> Value:
    if floats.is_promoted(context, type):
        whole = to_integral(context, way, FLOAT, floats.widen(context, type, value))
        return floats.narrow(context, type, whole)
    if way == "round":
        return _round_away(context, type, value)
    if type is DOUBLE and not context.has("v_trunc_f64"):
        return _round_by_adding(context, way, value)
    return floats.instruction(context, way, type, [value])


def _round_away(context: Context, type: Type, value: Value) -> Value:
    whole = to_integral(context, "trunc", type, value)
    fraction = floats.absolute(context, type, floats.subtract(context, value, whole, type))
    is_far = floats.compare(context, op.UGE, type, fraction, context.number(type, 0.5))
    step = context.build.select(is_far, context.number(type, 1.0), 0)
    return floats.add(context, whole, floats.copy_sign(context, type, step, value), type)


def _round_by_adding(context: Context, way: str, value: Value) -> Value:
    """Adding 2^52 to a smaller double leaves no room for its fraction."""
    build = context.build
    big = context.number(DOUBLE, 2.0**52)
    size = floats.absolute(context, DOUBLE, value)
    whole = floats.subtract(context, floats.add(context, size, big, DOUBLE), big, DOUBLE)
    if way != "rndne":
        exact = size if way == "trunc" else value
        whole = whole if way == "trunc" else floats.copy_sign(context, DOUBLE, whole, value)
        beyond, back = (op.LESS, 1.0) if way == "ceil" else (op.GREATER, -1.0)
        overshot = floats.compare(context, beyond, DOUBLE, whole, exact)
        step = build.select(overshot, context.number(DOUBLE, back), 0)
        whole = floats.add(context, whole, step, DOUBLE)
    is_small = floats.compare(context, op.LESS, DOUBLE, size, big)
    return build.select(is_small, floats.copy_sign(context, DOUBLE, whole, value), value)


def lower_copy_sign(context: Context, source: Value, args: list[Value]) -> Value:
    return floats.copy_sign(context, source.type.scalar, args[0], args[1])


def in_class(context: Context, type: Type, value: Value, mask: Value) -> Value:
    if floats.is_promoted(context, type):
        value, type = _same_class_single(context, type, value), FLOAT
    return context.machine(f"v_cmp_class_{floats.suffix(type)}", [value, mask], I1)


def _same_class_single(context: Context, type: Type, value: Value) -> Value:
    """Some float in the class of a 16-bit number. Converting would quiet it or make it normal."""
    build = context.build
    if type is BFLOAT:
        return build.shl(value, 16)
    moved = build.shl(build.and_(value, 0x7FFF), 13)
    is_special = build.compare(op.UGE, moved, formats.infinity(HALF) << 13)
    size = build.or_(moved, build.select(is_special, formats.infinity(FLOAT), 0))
    return floats.copy_sign(context, FLOAT, size, build.shl(value, 16))


def lower_class_test(context: Context, source: Value, args: list[Value]) -> Value:
    return in_class(context, source.args[0].type.scalar, args[0], args[1])


def ldexp_power(context: Context, source: Value, power: Value) -> Value:
    build, type, bits = context.build, source.type.scalar, source.args[1].type.scalar.bits
    power = integers.extend(build, power, bits, True)
    # The instruction for halves reads a 16-bit power.
    room = 16 if type is HALF else 32
    if bits > room and power.sign_bits <= 32 * power.type.dwords - room:
        for opcode, bound in ((op.SMIN, ones(room - 1)), (op.SMAX, ~ones(room - 1))):
            limit = integers.constant(build, bound, bits)
            power = integers.extremum(build, opcode, bits, power, limit)
    return build.extract(power, 0)


def lower_ldexp(context: Context, source: Value, args: list[Value]) -> Value:
    type, power = source.type.scalar, ldexp_power(context, source, args[1])
    if not floats.is_promoted(context, type):
        return floats.instruction(context, "ldexp", type, [args[0], power])
    scaled = context.machine("v_ldexp_f32", [floats.widen(context, type, args[0]), power])
    return floats.narrow(context, type, scaled)


def exponent(context: Context, type: Type, value: Value) -> Value:
    """The power that goes with the hardware's mantissa, as a dword."""
    if type is HALF:
        return context.build.unary(op.SEXT_IN, context.machine("v_frexp_exp_i16_f16", [value]), 16)
    return context.machine(f"v_frexp_exp_i32_{floats.suffix(type)}", [value])


def frexp(context: Context, type: Type, value: Value) -> tuple[Value, Value]:
    build = context.build
    if floats.is_promoted(context, type):
        mantissa, power = frexp(context, FLOAT, floats.widen(context, type, value))
        return floats.narrow(context, type, mantissa), power
    mantissa = floats.instruction(context, "frexp_mant", type, [value])
    power = exponent(context, type, value)
    if not context.target.has(Feature.FREXP_BUG):
        return mantissa, power
    is_finite = in_class(context, type, value, build.const(FINITE))
    return build.select(is_finite, mantissa, value), build.select(is_finite, power, 0)


def lower_frexp(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    type, bits = source.args[0].type.scalar, source.type.members[1].scalar.bits
    pairs = [frexp(context, type, value) for value in args[0]]
    powers = [integers.resize(context.build, power, 32, bits, True) for _, power in pairs]
    return [mantissa for mantissa, _ in pairs] + powers


def lower_modf(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    type = source.args[0].type.scalar
    wholes = [to_integral(context, "trunc", type, value) for value in args[0]]
    fractions: list[Value] = []
    for value, whole in zip(args[0], wholes, strict=True):
        is_whole = floats.compare(context, op.EQUAL, type, value, whole)
        size = context.build.select(is_whole, 0, floats.subtract(context, value, whole, type))
        fractions.append(floats.copy_sign(context, type, size, value))
    return fractions + wholes


def propagating_extremum(
    context: Context, opcode: int, type: Type, args: list[Value], flags: int
) -> Value:
    """`minimum` or `maximum`, which give a NaN if either operand is one."""
    stem = "minimum" if opcode == op.FMIN else "maximum"
    two, three = [f"v_{stem}{count}_{floats.suffix(type)}" for count in ("", "3")]
    if type is not BFLOAT and context.has(three):
        for inner, other in (args, args[::-1]):
            is_binary = inner.symbol == two or (inner.symbol == three and len(set(inner.args)) < 3)
            if is_binary and inner.uses <= 1 and inner.block is context.build.block:
                operands = list(dict.fromkeys([*inner.args, other]))
                return context.machine(three, (operands * 3)[:3])
    if type is not BFLOAT and context.has(two):
        return floats.instruction(context, stem, type, args)
    if flags & op.NNAN:
        return floats.arithmetic(context, opcode, type, args)
    if type is not BFLOAT and context.has(three):
        return context.machine(three, [*args, args[1]])
    made = floats.arithmetic(context, opcode, type, args)
    has_nan = floats.compare(context, op.UNORDERED, type, args[0], args[1])
    return context.build.select(has_nan, context.number(type, float("nan")), made)


def lower_extremum(context: Context, source: Value, args: list[Value]) -> Value:
    opcode = op.FMIN if source.symbol == "llvm.minimum" else op.FMAX
    made = propagating_extremum(context, opcode, source.type.scalar, args, source.flags)
    made.uses = source.uses  # until the function is swept, this tells whether to absorb it
    return made
