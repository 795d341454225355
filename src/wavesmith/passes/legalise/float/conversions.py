"""Conversions between floats, and between floats and integers. Each rounds once."""

from wavesmith.analysis.known_bits import is_non_negative, possible, width_of
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import BFLOAT, DOUBLE, FLOAT, HALF, I64, Type
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import floats, rounding
from wavesmith.passes.legalise.integer import bit_counts, integers
from wavesmith.typed import Final

# By rounding mode: how a result must not compare with the exact number.
_WRONG_SIDES: Final = {
    "round.tonearest": 0,
    "round.upward": op.LESS,
    "round.downward": op.GREATER,
    "round.towardzero": op.GREATER,  # in magnitude
}


def between_floats(context: Context, value: Value, given: Type, wanted: Type) -> Value:
    if given is wanted:
        return value
    if given.bits == 16:
        return between_floats(context, floats.widen(context, given, value), FLOAT, wanted)
    if wanted is DOUBLE:
        return context.machine("v_cvt_f64_f32", [value], I64)
    if wanted is FLOAT:
        return context.machine("v_cvt_f32_f64", [value])
    single = floats.narrow_double(context, value) if given is DOUBLE else value
    return floats.narrow(context, wanted, single)


def lower_float_cast(context: Context, source: Value, args: list[Value]) -> Value:
    return between_floats(context, args[0], source.args[0].type.scalar, source.type.scalar)


def lower_directed_truncation(context: Context, source: Value, args: list[Value]) -> Value:
    """Round to the nearest, and step to its neighbour if that went the wrong way."""
    build, value, way = context.build, args[0], source.args[1].symbol
    given, wanted = source.args[0].type.scalar, source.type.scalar
    if wanted.bits >= given.bits or way not in _WRONG_SIDES:
        raise context.unsupported(f"{source.symbol} of {given.text} to {wanted.text} by '{way}'")
    nearest = between_floats(context, value, given, wanted)
    back = between_floats(context, nearest, wanted, given)
    sizes = [floats.absolute(context, given, number) for number in (back, value)]
    left, right = sizes if way == "round.towardzero" else [back, value]
    is_wrong = floats.compare(context, _WRONG_SIDES[way], given, left, right)
    step = build.select(floats.compare(context, op.GREATER, given, sizes[0], sizes[1]), -1, 1)
    return build.add(nearest, build.select(is_wrong, step, 0))


def lower_to_float(context: Context, source: Value, args: list[Value]) -> Value:
    build, type, bits = context.build, source.type.scalar, source.args[0].type.scalar.bits
    signed = source.op == op.SITOFP
    if bits == 1:
        return build.select(args[0], context.number(type, -1.0 if signed else 1.0), 0)
    return to_float(context, integers.extend(build, args[0], bits, signed), type, signed)


def to_float(context: Context, value: Value, type: Type, signed: bool) -> Value:
    """The value fills whole dwords."""
    build, width = context.build, width_of(value)
    signed = signed and not is_non_negative(value)
    bits = width - value.sign_bits + 1 if signed else possible(value).bit_length()
    if width > 32 and bits <= 32:
        value, width = build.extract(value, 0), 32
    stem = "i32" if signed else "u32"
    if type is DOUBLE and width == 32:
        return context.machine(f"v_cvt_f64_{stem}", [value], I64)
    if type is DOUBLE and width == 64:
        low = context.machine("v_cvt_f64_u32", [build.extract(value, 0)], I64)
        high = context.machine(f"v_cvt_f64_{stem}", [build.extract(value, 1)], I64)
        return floats.fma(context, high, context.number(DOUBLE, 2.0**32), low, DOUBLE)
    if type is HALF and context.has_halves and bits <= 16:
        return context.machine(f"v_cvt_f16_{stem[0]}16", [value])
    # Whatever a float would round is beyond the range of a half.
    if width == 32 and (type is not BFLOAT or bits <= 24):
        return between_floats(context, _dword_to_single(context, value, stem), FLOAT, type)
    if not signed:
        return _normalised_to_float(context, value, type)
    size = _normalised_to_float(context, integers.magnitude(build, value), type)
    dwords = build.dwords(size)
    sign = build.and_(build.extract(value, value.type.dwords - 1), 1 << 31)
    dwords[-1] = build.or_(dwords[-1], build.lshr(sign, -type.bits & 31))
    return build.concat(dwords)


def _dword_to_single(context: Context, value: Value, stem: str) -> Value:
    """A byte is converted where it lies."""
    field = value.args[0] if value.op == op.AND and value.args[1].imm == 0xFF else value
    if possible(value) > 0xFF or (field is not value and value.args[1].op != op.CONST):
        return context.machine(f"v_cvt_f32_{stem}", [value])
    count = field.args[1] if field.op == op.LSHR else field
    if field.op == op.LSHR and count.op == op.CONST and count.imm % 8 == 0:
        return context.machine(f"v_cvt_f32_ubyte{count.imm // 8}", [field.args[0]])
    return context.machine("v_cvt_f32_ubyte0", [field])


def _normalised_to_float(context: Context, value: Value, type: Type) -> Value:
    """Convert the leading bits, with the rest as one sticky bit, and scale the result."""
    build, width = context.build, width_of(value)
    kept = 64 if type is DOUBLE else 32
    zeros = bit_counts.leading_zeros(build, width, value, width - kept or 31)
    dwords = build.dwords(integers.binary(build, op.SHL, width, value, zeros))
    rest = build.const(0)
    for dword in dwords[: -kept // 32]:
        rest = build.or_(rest, dword)
    top = dwords[-kept // 32 :]
    top[0] = build.or_(top[0], build.binary(op.UMIN, rest, 1))
    scale = build.sub(build.const(width - kept), zeros)
    if type is BFLOAT:
        wide = to_float(context, top[0], DOUBLE, False)
        scaled = floats.instruction(context, "ldexp", DOUBLE, [wide, scale])
        return between_floats(context, scaled, DOUBLE, type)
    work = DOUBLE if type is DOUBLE else FLOAT
    leading = to_float(context, build.concat(top), work, False)
    scaled = floats.instruction(context, "ldexp", work, [leading, scale])
    return between_floats(context, scaled, work, type)


def lower_to_integer(context: Context, source: Value, args: list[Value]) -> Value:
    """A number that does not fit is poison, but kernels rely on getting what LLVM's code gives.

    At most widths that no register has, it converts to a signed number, so a negative one wraps.
    Every unsigned result is still right, as the signed number has more bits or goes by magnitude.
    """
    type, bits = source.args[0].type.scalar, source.type.scalar.bits
    signed = source.op == op.FPTOSI
    if bits == 1:
        number = to_integer(context, args[0], type, 32, True)
        return context.build.compare(op.EQ, number, -1 if signed else 1)
    if bits == 16 and source.type.count > 1 and (type is FLOAT or type is BFLOAT):
        saturating = "v_cvt_pk_i16_f32" if signed else "v_cvt_pk_u16_f32"
        if context.has(saturating):
            single = between_floats(context, args[0], type, FLOAT)
            return context.machine(saturating, [single, context.build.const(0)])
    is_native = bits == 32 or bits == 64 or (bits == 16 if context.has_halves else bits < 32)
    return to_integer(context, args[0], type, bits, signed or not is_native)


def to_integer(context: Context, value: Value, type: Type, bits: int, signed: bool) -> Value:
    """Rounds towards zero. A number that does not fit gives anything."""
    build = context.build
    stem = "i" if signed else "u"
    if type is HALF and context.has_halves and 1 < bits <= 16:
        return context.machine(f"v_cvt_{stem}16_f16", [value])
    fits_dword = bits <= 32 or type is HALF
    if type.bits == 16:
        value, type = floats.widen(context, type, value), FLOAT
    if fits_dword:
        dword = context.machine(f"v_cvt_{stem}32_{floats.suffix(type)}", [value])
        return integers.resize(build, dword, 32, bits, signed)
    count = (bits + 31) >> 5
    if not signed or (type is DOUBLE and count == 2):
        whole = rounding.to_integral(context, "trunc", type, value)
        return build.concat(split_into_dwords(context, type, whole, count, signed))
    whole = rounding.to_integral(context, "trunc", type, floats.absolute(context, type, value))
    unsigned = build.concat(split_into_dwords(context, type, whole, count))
    sign = build.ashr(build.extract(value, type.dwords - 1), 31)
    return integers.negate_by_mask(build, unsigned, build.concat([sign] * count))


def split_into_dwords(
    context: Context, type: Type, value: Value, count: int, signed: bool = False
) -> list[Value]:
    """The digits in base 2^32 of a float, lowest first. Each step is exact.

    With `signed`, two digits of a double may be negative as a whole. No other number may be.
    """
    convert = f"v_cvt_u32_{floats.suffix(type)}"
    reach = 4 if type is FLOAT else 32  # the dwords that a finite number can have
    dwords = [context.build.const(0)] * max(count - reach, 0)
    for place in range(min(count, reach) - 1, 0, -1):
        scaled = floats.multiply(context, value, context.number(type, 2.0 ** (-32 * place)), type)
        digit = rounding.to_integral(context, "floor", type, scaled)
        weight = context.number(type, -(2.0 ** (32 * place)))
        value = floats.fma(context, digit, weight, value, type)
        dwords.append(context.machine("v_cvt_i32_f64" if signed else convert, [digit]))
    dwords.append(context.machine(convert, [value]))
    return dwords[::-1]


def lower_saturating(context: Context, source: Value, args: list[Value]) -> Value:
    """The hardware saturates at 32 bits, and turns a NaN into 0."""
    build, type, bits = context.build, source.args[0].type.scalar, source.type.scalar.bits
    signed = source.symbol == "llvm.fptosi.sat"
    value, most = args[0], ones(bits - signed)
    least = ~most if signed else 0
    if bits <= 32:
        dword = to_integer(context, value, type, 32, signed)
        if signed:
            dword = build.binary(op.SMAX, dword, least)
        dword = build.binary(op.SMIN if signed else op.UMIN, dword, most)
        return integers.resize(build, dword, 32, bits, signed)
    if type.bits == 16:
        value, type = floats.widen(context, type, value), FLOAT
    power = bits - signed
    limit = context.number(type, 2.0**power if power < 1024 else float("inf"))
    floor = floats.negate(context, type, limit) if signed else context.number(type, 0.0)
    made = to_integer(context, value, type, bits, signed)
    for predicate, bound, answer in (
        (op.GREATER | op.EQUAL, limit, most),
        (op.LESS | op.EQUAL, floor, least),
        (op.UNORDERED, value, 0),
    ):
        made = build.select(floats.compare(context, predicate, type, value, bound), answer, made)
    return made


def lower_rounded_integer(context: Context, source: Value, args: list[Value]) -> Value:
    """lrint, lround and their long long kin."""
    type = source.args[0].type.scalar
    way = "round" if source.symbol.endswith("round") else "rndne"
    whole = rounding.to_integral(context, way, type, args[0])
    return to_integer(context, whole, type, source.type.scalar.bits, True)


def lower_from_half_bits(context: Context, source: Value, args: list[Value]) -> Value:
    return between_floats(context, args[0], HALF, source.type.scalar)


def lower_to_half_bits(context: Context, source: Value, args: list[Value]) -> Value:
    return between_floats(context, args[0], source.args[0].type.scalar, HALF)
