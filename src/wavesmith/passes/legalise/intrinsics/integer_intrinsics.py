"""LLVM's integer intrinsics: extrema, funnel shifts, overflow checks and saturation."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.values import Value
from wavesmith.passes.legalise import division
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers, wide_integers
from wavesmith.rewrite.builder import Builder
from wavesmith.target.features import Feature
from wavesmith.typed import Final

EXTREMA: Final = {"smin": op.SMIN, "smax": op.SMAX, "umin": op.UMIN, "umax": op.UMAX}
_OPERATIONS: Final = {"add": op.ADD, "sub": op.SUB, "mul": op.MUL, "shl": op.SHL}


def lower_extremum(context: Context, source: Value, args: list[Value]) -> Value:
    opcode = EXTREMA[source.symbol.removeprefix("llvm.")]
    return integers.extremum(context.build, opcode, source.type.scalar.bits, args[0], args[1])


def lower_absolute(context: Context, source: Value, args: list[Value]) -> Value:
    build, bits = context.build, source.type.scalar.bits
    if bits == 1:
        return args[0]
    return integers.magnitude(build, integers.extend(build, args[0], bits, True))


def lower_three_way(context: Context, source: Value, args: list[Value]) -> Value:
    build, bits = context.build, source.args[0].type.scalar.bits
    signed = op.SIGNED if source.symbol == "llvm.scmp" else 0
    above = integers.compare(build, op.GREATER | signed, bits, args[0], args[1])
    below = integers.compare(build, op.LESS | signed, bits, args[0], args[1])
    order = build.select(below, -1, build.select(above, 1, 0))
    return integers.resize(build, order, 32, source.type.scalar.bits, True)


def lower_funnel_shift(context: Context, source: Value, args: list[Value]) -> Value:
    build, bits = context.build, source.type.scalar.bits
    high, low, count = args
    leftwards = source.symbol == "llvm.fshl"
    if bits == 1:
        return high if leftwards else low
    if bits == 32:
        return _funnel(build, high, low, count, leftwards)
    if bits == 64:
        return _funnel_pairs(build, high, low, build.extract(count, 0), leftwards)
    count = _count_modulo(context, bits, count)
    # The other operand goes one place first, so that no count reaches the width.
    rest = build.sub(build.const(bits - 1), count)
    if leftwards:
        low = integers.binary(build, op.LSHR, bits, low, 1)
    else:
        high = integers.binary(build, op.SHL, bits, high, 1)
    upper = integers.binary(build, op.SHL, bits, high, count if leftwards else rest)
    lower = integers.binary(build, op.LSHR, bits, low, rest if leftwards else count)
    return integers.binary(build, op.OR, bits, upper, lower)


def _funnel(build: Builder, high: Value, low: Value, count: Value, leftwards: bool) -> Value:
    if leftwards:
        return wide_integers.funnel_left(build, high, low, count)
    return build.funnel(high, low, count)


def _funnel_pairs(build: Builder, high: Value, low: Value, count: Value, leftwards: bool) -> Value:
    """Bit 5 of the count picks three of the four dwords, and the rest shifts across them."""
    dwords = build.dwords(low) + build.dwords(high)
    is_upper = build.compare(op.EQ if leftwards else op.NE, build.and_(count, 32), 0)
    three = [build.select(is_upper, dwords[n + 1], dwords[n]) for n in range(3)]
    return build.concat([_funnel(build, three[n + 1], three[n], count, leftwards) for n in (0, 1)])


def _count_modulo(context: Context, bits: int, count: Value) -> Value:
    """The count modulo the width, as a dword, by Horner's rule."""
    build = context.build
    if bits.bit_count() == 1:
        return build.and_(build.extract(count, 0), bits - 1)
    modulus, rest = build.const(bits, 64), build.const(0)
    for dword in reversed(build.dwords(integers.extend(build, count, bits, False))):
        whole = build.pair(dword, rest)
        used = 32 if rest.op == op.CONST and rest.imm == 0 else 64
        rest = build.extract(division.divide(context, whole, modulus, used, True), 0)
    return rest


def _checked(
    build: Builder, opcode: int, bits: int, signed: bool, left: Value, right: Value
) -> tuple[Value, Value]:
    """The wrapped result, and whether it overflowed."""
    if opcode == op.MUL:
        return _checked_product(build, bits, signed, left, right)
    made = integers.binary(build, opcode, bits, left, right)
    if opcode == op.SHL:
        back = integers.binary(build, op.ASHR if signed else op.LSHR, bits, made, right)
        return made, integers.compare(build, op.NE, bits, back, left)
    if not signed:
        if opcode == op.ADD:
            return made, integers.compare(build, op.ULT, bits, made, left)
        return made, integers.compare(build, op.ULT, bits, left, right)
    # Without overflow, the result moves from the left operand the way that the right one says.
    moved = integers.compare(build, op.SLT if opcode == op.ADD else op.SGT, bits, made, left)
    return made, build.xor(moved, integers.is_negative(build, bits, right))


def _checked_product(
    build: Builder, bits: int, signed: bool, left: Value, right: Value
) -> tuple[Value, Value]:
    double = (2 * bits + 31) & ~31
    left = integers.resize(build, left, bits, double, signed)
    right = integers.resize(build, right, bits, double, signed)
    product = integers.binary(build, op.MUL, double, left, right)
    made = integers.resize(build, product, double, bits, signed)
    again = integers.resize(build, made, bits, double, signed)
    differences = build.const(0)
    for index in range(bits >> 5, double >> 5):
        difference = build.xor(build.extract(product, index), build.extract(again, index))
        differences = build.or_(differences, difference)
    return made, build.compare(op.NE, differences, 0)


def lower_with_overflow(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    bits, signed = source.args[0].type.scalar.bits, source.symbol[5] == "s"
    opcode = _OPERATIONS[source.symbol[6:9]]
    pairs = [
        _checked(context.build, opcode, bits, signed, left, right)
        for left, right in zip(args[0], args[1], strict=True)
    ]
    return [made for made, _ in pairs] + [overflowed for _, overflowed in pairs]


def lower_saturating(context: Context, source: Value, args: list[Value]) -> Value:
    bits, signed, name = source.type.scalar.bits, source.symbol[5] == "s", source.symbol[6:9]
    left, right = args
    build, opcode, most = context.build, _OPERATIONS[name], ones(bits - signed)
    if opcode != op.SHL and 1 < bits <= 32:
        clamping = f"v_{name}_{'i' if signed else 'u'}{bits}"
        if context.has(clamping) and context.target.has(Feature.INTEGER_CLAMP):
            return context.machine(clamping, [left, right], modifiers={"clamp": 1})
        left = integers.extend(build, left, bits, signed)
        right = integers.extend(build, right, bits, signed)
        if not signed and opcode == op.SUB:
            return build.sub(build.binary(op.UMAX, left, right), right)
        if not signed and bits == 32:
            return build.add(build.binary(op.UMIN, left, build.not_(right)), right)
        if bits < 32:
            made = build.binary(op.SMIN, build.binary(opcode, left, right), most)
            return build.binary(op.SMAX, made, ~most) if signed else made
    made, overflowed = _checked(build, opcode, bits, signed, left, right)
    limit = integers.constant(build, 0 if opcode == op.SUB and not signed else most, bits)
    if signed:
        limit = build.select(integers.is_negative(build, bits, left), ~most, limit)
    return build.select(overflowed, limit, made)
