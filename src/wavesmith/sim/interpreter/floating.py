"""What float operations do, and how far the IR lets each result be off.

An operation is a function on doubles. Its operands' slack is carried through by trying the ends of
their ranges. To that it adds its own: for fusing with a product, for fast-math flags, for
`!fpmath`, for flushed denormals, and for functions that are only approximate.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, reduce

import numpy as np

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.types import Type
from wavesmith.ir.values import Function, Value
from wavesmith.sim.interpreter import formats, ranges
from wavesmith.sim.interpreter.formats import ulp
from wavesmith.sim.interpreter.integers import clamped, compare, outside
from wavesmith.sim.interpreter.lanes import (
    CERTAIN,
    OPEN,
    POISON,
    Array,
    Lanes,
    aggregate,
    choose,
    concatenate,
    wrapped,
)
from wavesmith.sim.interpreter.narrowing import outcomes
from wavesmith.sim.interpreter.reals import Reals
from wavesmith.sim.interpreter.steps import Step, key_of, meaning

Rule = Callable[..., Array]


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _ordering_zeros(extreme: np.ufunc, negative: np.ufunc) -> Rule:
    def rule(x: Array, y: Array) -> Array:
        zero = np.where(negative(np.signbit(x), np.signbit(y)), -0.0, 0.0)
        return np.where((x == 0) & (y == 0), zero, extreme(x, y))

    return rule


_EXTREMES: dict[int | str, Rule] = {
    "minnum": np.fmin,
    "maxnum": np.fmax,
    "minimum": _ordering_zeros(np.minimum, np.logical_or),
    "maximum": _ordering_zeros(np.maximum, np.logical_and),
    "minimumnum": _ordering_zeros(np.fmin, np.logical_or),
    "maximumnum": _ordering_zeros(np.fmax, np.logical_and),
}
_EXACT: dict[int | str, Rule] = {
    op.FADD: np.add, op.FSUB: np.subtract, op.FMUL: np.multiply, op.FDIV: np.divide,
    op.FREM: np.fmod, op.FPEXT: np.positive, op.FPTRUNC: np.positive, "sqrt": np.sqrt,
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint, "nearbyint": np.rint,
    "roundeven": np.rint, "round": _round_away, "canonicalize": np.positive,
    "amdgcn.fmul.legacy": lambda x, y: np.where((x == 0) | (y == 0), 0.0, x * y),
    "amdgcn.fmed3": lambda x, y, z: np.median([x, y, z], axis=0),
    **_EXTREMES,
}  # fmt: skip
# With the error that each may have, in units in the last place.
_APPROXIMATE: dict[int | str, tuple[Rule, float]] = {
    "exp": (np.exp, 3), "exp2": (np.exp2, 2), "exp10": (lambda x: 10.0**x, 3),
    "log": (np.log, 3), "log2": (np.log2, 2), "log10": (np.log10, 3), "pow": (np.power, 512),
    "sin": (np.sin, 4), "cos": (np.cos, 4), "amdgcn.exp2": (np.exp2, 2), "amdgcn.log": (np.log2, 2),
    "amdgcn.sin": (lambda x: np.sin(2 * np.pi * x), 4), "amdgcn.rcp": (np.reciprocal, 2),
    "amdgcn.cos": (lambda x: np.cos(2 * np.pi * x), 4), "amdgcn.sqrt": (np.sqrt, 2),
    "amdgcn.rsq": (lambda x: 1 / np.sqrt(x), 2), "amdgcn.fdiv.fast": (np.divide, 3),
    "amdgcn.tanh": (np.tanh, 2),
}  # fmt: skip
_REDUCTIONS: dict[str, int | str] = {
    "vector.reduce.fadd": op.FADD, "vector.reduce.fmul": op.FMUL, "vector.reduce.fmin": "minnum",
    "vector.reduce.fmax": "maxnum", "vector.reduce.fminimum": "minimum",
    "vector.reduce.fmaximum": "maximum",
}  # fmt: skip
_PERIODIC = ("sin", "cos", "amdgcn.sin", "amdgcn.cos")
_FINITE_CLASSES = 0x1F8
_ROUGH_ULPS = 4  # of a division or a root with `afn` or `arcp`
_ROUGH_DOUBLE_ULPS = 2**30  # the hardware's estimates for doubles have a float's precision


def _flushes(step: Step, type: Type) -> bool:
    return _either_flushes(step.function, step.group.launch.kernel, type)


@lru_cache(maxsize=16)
def _either_flushes(running: Function, kernel: Function, type: Type) -> bool:
    for function in (running, kernel):
        words = function.attributes.words
        mode = words.get("denormal-fp-math", "ieee")
        if type.size == 4 or type is types.BFLOAT:
            mode = words.get("denormal-fp-math-f32", mode)
        if set(mode.split(",")) != {"ieee"}:
            return True
    return False


def operands(step: Step, count: int, rough: bool = False) -> list[Reals]:
    found = [Reals.of(arg) for arg in step.args[:count]]
    for operand, arg in zip(found, step.args, strict=False):
        if rough or _flushes(step, arg.type.scalar):
            operand.allow_flush(arg.type.scalar)
        _apply_flags(step, operand)
    return found


def _apply_flags(step: Step, value: Reals) -> None:
    flags = step.value.flags
    if not flags & (op.NNAN | op.NINF | op.NSZ):
        return
    for flag, breaks in ((op.NNAN, np.isnan), (op.NINF, np.isinf)):
        if flags & flag:
            value.taint = np.where(breaks(value.numbers), POISON, value.taint)
    if flags & op.NSZ:
        value.loose = value.loose | (value.numbers == 0)


def apply(rule: Rule, given: list[Reals]) -> Reals:
    numbers = [operand.numbers for operand in given]
    exact = rule(*numbers)
    taint = reduce(np.maximum, [operand.taint for operand in given])
    if rule in _SPREADS and np.count_nonzero(np.isfinite(exact)) == exact.size:
        loose = reduce(np.logical_or, [operand.loose for operand in given])
        return Reals(exact, _SPREADS[rule](*given), loose, taint)
    result = Reals(exact, np.zeros(exact.shape), np.zeros(exact.shape, bool), taint)
    for position, operand in enumerate(given):
        if operand.loose.any():
            ends = [rule(*numbers[:position], x, *numbers[position + 1 :]) for x in operand.ends()]
            moves = np.maximum(abs(ends[0] - exact), abs(ends[1] - exact))
            if np.isnan(moves).any():
                same = [(end == exact) | (np.isnan(end) & np.isnan(exact)) for end in ends]
                moves[same[0] & same[1]] = 0
            result.widen(moves, operand.loose)
    # The operands were moved one at a time, which leaves out the products of their slacks.
    if len(given) > 1 and rule in (np.multiply, _fuse, _fuse_exactly):
        result.slack = result.slack + given[0].slack * given[1].slack
    return result


def finish(step: Step, result: Reals, rough: bool = False, type: Type | None = None) -> Lanes:
    """`type` is for a result that the intrinsic gives as integers."""
    type = type or step.type
    if rough or _flushes(step, type.scalar):
        result.allow_flush(type.scalar)
    _apply_flags(step, result)
    if type.scalar.bits == 16 and step.group.saturates.any():
        size = abs(result.numbers)
        result.leave_open(np.isfinite(size) & (size > formats.largest(type.scalar)))
    return result.to_lanes(type)


def _product_error(type: Type, x: Array, y: Array) -> Array:
    """A bound on what rounding x * y changes, which is infinite if it overflows."""
    product = x * y
    if type is types.DOUBLE:
        narrow = (x.astype(np.float16) == x) & (y.astype(np.float16) == y)
        error = np.where(narrow, 0, np.where(np.isinf(product), np.inf, ulp(type, product)))
    else:
        error = abs(formats.nearest(type, product) - product)
        error[abs(product) > formats.largest(type)] = np.inf
    return np.where(np.isfinite(x) & np.isfinite(y), error, 0)


@meaning(*_EXACT)
def _exact(step: Step) -> Lanes:
    return _operate(step, step.value in step.group.launch.summable_in(step.function))


def _operate(step: Step, summable: bool) -> Lanes:
    key, flags, type = key_of(step.value), step.value.flags, step.type.scalar
    ulps = 0.0
    if key in (op.FDIV, op.FREM, "sqrt"):
        ulps = _ROUGH_ULPS if flags & (op.AFN | op.ARCP | op.CONTRACT) else step.value.ulps
    given = operands(step, 3, ulps > 0)
    result = apply(_EXACT[key], given)
    if key == op.FMUL and (flags & op.CONTRACT or step.group.launch.fp_contract == "fast"):
        if summable:
            # A sum that uses it may see the product before it was rounded.
            result.widen(_product_error(type, given[0].numbers, given[1].numbers))
    elif key in (op.FDIV, op.FREM):
        divisor = abs(given[1].numbers)
        result.leave_open((given[1].slack > 0) & (given[1].slack >= divisor))
        result.leave_open((divisor * formats.least_normal(type) > 1) & (ulps > 0))
        result.leave_open((key == op.FREM) & (given[0].loose | given[1].loose | (ulps > 0)))
    elif key in ("minnum", "maxnum", "amdgcn.fmed3"):
        tied = (given[1].numbers == 0) | (key == "amdgcn.fmed3")
        result.loose = result.loose | ((result.numbers == 0) & tied)
        for source, operand in zip(step.args, given, strict=True):
            ignored = formats.is_quiet(type, source.raw) & (key != "amdgcn.fmed3")
            result.leave_open(np.isnan(operand.numbers) & ~ignored)
    if ulps or (flags & op.REASSOC and key in (op.FADD, op.FSUB, op.FMUL)):
        error = ulps if ulps and type is not types.DOUBLE else _ROUGH_ULPS
        error = _ROUGH_DOUBLE_ULPS if type is types.DOUBLE and ulps and flags & op.AFN else error
        result.widen(error * ulp(type, result.numbers))
    return finish(step, result, ulps > 0)


@meaning(*_REDUCTIONS)
def _reduce(step: Step) -> Lanes:
    """From the first element to the last, unless `reassoc` allows any order."""
    vector, key = step.args[-1], _REDUCTIONS[str(key_of(step.value))]
    value = Value(op.CALL if isinstance(key, str) else key, step.type, [])
    value.symbol, value.flags, value.line = f"llvm.{key}", step.value.flags, step.value.line
    elements = [
        vector.take(step.type, slice(None), slice(n, n + 1)) for n in range(vector.type.count)
    ]
    terms = [*step.args[:-1], *elements]
    total = reduce(lambda x, y: _operate(replace(step, value=value, args=[x, y]), True), terms)
    if key != op.FADD or not step.value.flags & op.REASSOC:
        return total
    result = Reals.of(total)
    size = reduce(np.add, [abs(Reals.of(term).numbers) for term in terms])
    result.widen(len(terms) * ulp(step.type, size))
    result.leave_open(~(size <= formats.largest(step.type)))
    return finish(step, result)


@meaning(*_APPROXIMATE)
def _approximate(step: Step) -> Lanes:
    key, type = str(key_of(step.value)), step.type.scalar
    rule, ulps = _APPROXIMATE[key]
    afn = step.value.flags & op.AFN != 0
    rough = afn or key.startswith("amdgcn.") or key == "pow"
    given = operands(step, 2, rough)
    result = apply(rule, given)
    size = abs(given[0].numbers)
    if type is types.DOUBLE and key.startswith("amdgcn."):
        ulps = _ROUGH_DOUBLE_ULPS
    scaled = size if afn and key in ("exp", "exp10") else 0  # the argument's product is rounded
    error = np.nan_to_num((ulps + 4 * scaled) * ulp(type, result.numbers), posinf=0)
    if rule in (np.exp2, np.log2) and type is types.FLOAT:
        # Between whole numbers and powers of two these are exact, which block scales rely on.
        exponent = given[0].numbers if rule is np.exp2 else result.numbers
        power = result.numbers if rule is np.exp2 else given[0].numbers
        whole = (exponent == np.rint(exponent)) & (np.frexp(power)[0] == 0.5)
        error = np.where(whole & (given[0].slack == 0) & (abs(exponent) <= 126), 0, error)
    result.widen(error)
    if key in _PERIODIC:
        result.widen(np.nan_to_num(8 * (given[0].slack + ulp(type, 1 + size)) + 2.0**-18))
        result.leave_open(size > 256)
    elif key == "pow":
        result.leave_open(~(given[0].numbers > 0) | ~np.isfinite(size + given[1].numbers))
    elif key in ("amdgcn.rcp", "amdgcn.fdiv.fast"):
        result.leave_open((given[-1].slack > 0) & (given[-1].slack >= abs(given[-1].numbers)))
    return finish(step, result, rough)


def _sum_and_error(x: Array, y: Array) -> tuple[Array, Array]:
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def _odd_sum(x: Array, y: Array) -> Array:
    """Rounded to odd, so that rounding it again is exact."""
    total, error = _sum_and_error(x, y)
    inexact = abs(error) > 0
    if not np.count_nonzero(inexact):
        return total
    cut = total.view(np.int64) - (inexact & (np.signbit(error) != np.signbit(total)))
    return np.asarray(cut | inexact).view(np.float64)


def _fuse(x: Array, y: Array, z: Array) -> Array:
    """For types up to float."""
    return _odd_sum(x * y, z)


def _fuse_doubles(x: float, y: float, z: float) -> float:
    if not (math.isfinite(x) and math.isfinite(y)) or x == 0 or y == 0:
        return x * y + z
    return _nearest_double(Fraction(x) * Fraction(y) + Fraction(z)) if math.isfinite(z) else z


def _nearest_double(number: Fraction | int) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _fuse_exactly(x: Array, y: Array, z: Array) -> Array:
    """After Boldo and Melquiond: the exact product's two parts, with the low sum rounded to odd."""
    (x_high, x_low), (y_high, y_low), product = _halves(x), _halves(y), x * y
    rest = x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low
    total, error = _sum_and_error(product, z)
    fused: Array = total + _odd_sum(error, rest)
    fused = np.where((x == 0) | (y == 0), product + z, fused)
    # That holds only well away from overflow and underflow.
    sizes = abs(np.array([x, y, z]))
    extreme = ~((sizes == 0) | (sizes > 2.0**-400) & (sizes < 2.0**400)).all(axis=0)
    fused[extreme] = np.frompyfunc(_fuse_doubles, 3, 1)(x[extreme], y[extreme], z[extreme])
    return fused


def _halves(x: Array) -> tuple[Array, Array]:
    """Each has at most 26 bits, so their products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _product_slack(x: Reals, y: Reals) -> Array:
    return np.asarray((abs(x.numbers) + x.slack) * y.slack + x.slack * abs(y.numbers))


# The slack of a finite result, for the commonest rules: it is quicker than trying the ends.
_SPREADS: dict[Rule, Rule] = {
    np.add: lambda x, y: x.slack + y.slack,
    np.subtract: lambda x, y: x.slack + y.slack,
    np.positive: lambda x: x.slack,
    np.multiply: _product_slack,
    _fuse: lambda x, y, z: _product_slack(x, y) + z.slack,
    _fuse_exactly: lambda x, y, z: _product_slack(x, y) + z.slack,
}


@meaning("fma", "fmuladd")
def _multiply_add(step: Step) -> Lanes:
    type = step.type.scalar
    given = operands(step, 3)
    result = apply(_fuse_exactly if type is types.DOUBLE else _fuse, given)
    if key_of(step.value) == "fmuladd" or step.value.flags & op.REASSOC:
        result.widen(_product_error(type, given[0].numbers, given[1].numbers))
        if _flushes(step, type):
            product = abs(given[0].numbers * given[1].numbers)
            result.widen(product, product < formats.least_normal(type))
    return finish(step, result)


@meaning(op.FNEG, "fabs", "copysign")
def _set_sign(step: Step) -> Lanes:
    source, key = step.args[0], key_of(step.value)
    sign = 1 << (step.type.scalar.bits - 1)
    if step.type.scalar is types.QUAD:
        wanted = step.args[-1].bits if key == "copysign" else ~source.bits * (key == op.FNEG)
        return step.result(source.bits & sign - 1 | wanted & sign)
    bits = source.raw ^ sign if key == op.FNEG else source.raw & (sign - 1)
    if key == "copysign":
        bits = bits | step.args[1].raw & sign
    if not any(arg.in_doubt for arg in step.args) and not step.value.flags:
        return Lanes(step.type, bits)
    value, *signs = [Reals.of(arg) for arg in step.args]
    for operand in (value, *signs):
        _apply_flags(step, operand)
    for other in signs:
        value.taint = np.maximum(value.taint, other.taint)
        unsure = other.loose & ~(abs(other.numbers) > other.slack)
        value.leave_open(unsure & np.isinf(value.numbers))
        value.widen(2 * np.nan_to_num(abs(value.numbers)), unsure)
    # Nothing is rounded, so the slack stays as it is.
    return Lanes(step.type, bits, marks=value.marks(step.type.scalar)).tainted(value.taint)


def _decided(step: Step, given: list[Reals], rule: Rule) -> Lanes:
    """A discrete result, which is open unless the ends of the operands' ranges agree on it."""
    answer = rule(*[operand.numbers for operand in given])
    made = wrapped(step.type, answer)
    for operand in given:
        made = made.tainted(operand.taint)
    if any(operand.loose.any() for operand in given):
        for side in range(2):
            ends = [operand.ends()[side ^ position] for position, operand in enumerate(given)]
            made = made.tainted(np.where(rule(*ends) != answer, OPEN, CERTAIN))
    return made


@meaning(op.FCMP)
def _compare(step: Step) -> Lanes:
    predicate = step.value.imm
    first, second = operands(step, 2)
    unordered = np.isnan(first.numbers) | np.isnan(second.numbers)
    holds = compare(first.numbers, second.numbers, predicate)
    made = wrapped(step.type, holds | unordered & (predicate & op.UNORDERED != 0))
    if first.slack.any() or second.slack.any():
        must, may = outcomes(first.ends(), second.ends(), predicate)
        tied = (must != may) & ~unordered
        step.group.has_near_tie |= bool(tied[step.active].any())
        made = made.tainted(np.where(tied, ranges.ANY_BYTE, CERTAIN))
    return made.tainted(np.maximum(first.taint, second.taint))


@meaning("is.fpclass", "amdgcn.class")
def _classify(step: Step) -> Lanes:
    source = step.args[0]
    given, type = Reals.of(source), source.type.scalar
    mask = step.args[1].bits
    given.leave_open(given.loose & np.isnan(given.numbers) & ((mask ^ mask >> 1) & 1 == 1))
    some_finite = (mask & _FINITE_CLASSES != 0) & (~mask & _FINITE_CLASSES != 0)
    given.leave_open((given.slack > 0) & (given.slack >= abs(given.numbers)) & some_finite)

    def is_member(x: Array) -> Array:
        rank = (x != 0).astype(int) + (abs(x) >= formats.least_normal(type)) + np.isinf(x)
        number = np.where(np.signbit(x), 5 - rank, 6 + rank)
        kind = np.where(np.isnan(x), formats.is_quiet(type, source.bits), number)
        return np.asarray(mask >> kind.astype(object) & 1)

    return _decided(step, [given], is_member).tainted(step.args[1].taint())


@meaning(op.FPTOUI, op.FPTOSI, "fptoui.sat", "fptosi.sat")
def _to_integer(step: Step) -> Lanes:
    signed, width = key_of(step.value) in (op.FPTOSI, "fptosi.sat"), step.type.scalar.bits
    given = Reals.of(step.args[0])

    def truncated(x: Array) -> Array:
        whole: Array = np.frompyfunc(int, 1, 1)(np.nan_to_num(x))
        return whole

    def saturated(x: Array) -> Array:
        return clamped(truncated(x), width, signed)

    saturates = step.value.op == op.CALL
    made = _decided(step, [given], saturated if saturates else truncated)
    if made.doubt is not None and width > 1 and ranges.fits(step.type):
        ends = np.array(given.ends())
        known = (given.taint == CERTAIN) & (
            saturates | ~outside(np.trunc(ends), width, signed).any(axis=0)
        )
        bounds = ranges.joined(saturated(ends).astype(np.int64)[None], width)
        made = choose(known, ranges.within(made, bounds), made)
    if saturates:
        return made
    poison = outside(truncated(given.numbers), width, signed) | ~np.isfinite(given.numbers)
    return made.tainted(np.where(poison, POISON, CERTAIN))


def _odd_double(number: int) -> float:
    """Rounded to odd, so that rounding it to a narrower type is exact."""
    extra = max(abs(number).bit_length() - 53, 0)
    return _nearest_double((number >> extra | (number % (1 << extra) != 0)) << extra)


@meaning(op.UITOFP, op.SITOFP)
def _from_integer(step: Step) -> Lanes:
    source, type = step.args[0], step.type.scalar
    convert = np.frompyfunc(_nearest_double if type is types.DOUBLE else _odd_double, 1, 1)
    numbers = convert(source.signed if step.value.op == op.SITOFP else source.bits)
    poison = source.signed < 0 if step.value.flags & op.NNEG else None
    numbers = np.array(numbers, np.float64)
    made = step.result(formats.encode(type, numbers), poison)
    if source.doubt is None or made.doubt is None or not ranges.fits(source.type):
        return made
    ends = ranges.intervals_of(source, step.value.op == op.SITOFP)
    known = (source.doubt < OPEN).all(axis=2)
    known &= made.taint() == OPEN
    loose = Reals(numbers, abs(ends - numbers).max(axis=(0, 1)), known, np.zeros_like(made.taint()))
    return choose(known, loose.to_lanes(step.type), made)


@meaning("amdgcn.cvt.pkrtz", "fptrunc.round")
def _round_towards_zero(step: Step) -> Lanes:
    type, sources = step.type.scalar, step.args
    if key_of(step.value) == "fptrunc.round":
        if "round.towardzero" not in step.value.args[1].symbol:
            raise step.unsupported(f"this rounding of {step.value.symbol}")
        sources = sources[:1]
    both = concatenate(types.vector(sources[0].type.scalar, step.type.count), sources)
    value = operands(replace(step, args=[both]), 1)[0]
    unit, limit = ulp(type, value.numbers), formats.largest(type)
    cut = np.clip(np.trunc(value.numbers / unit) * unit, -limit, limit)
    value.widen(unit, value.slack > 0)
    value.numbers = np.where(np.isfinite(value.numbers), cut, value.numbers)
    return finish(step, value)


@meaning("ldexp", "amdgcn.ldexp")
def _scale(step: Step) -> Lanes:
    exponent = clamped(step.args[1].signed, 16, True).astype(np.int32)
    result = apply(lambda x: np.ldexp(x, exponent), operands(step, 1))
    return finish(step, result).tainted(step.args[1].taint())


@meaning("frexp", "amdgcn.frexp.mant", "amdgcn.frexp.exp")
def _split(step: Step) -> Lanes:
    given = operands(step, 1)[0]
    given.leave_open(given.slack > 0)
    mantissa = apply(lambda x: np.frexp(x)[0], [given]).to_lanes(step.args[0].type)
    key = key_of(step.value)
    if key == "amdgcn.frexp.mant":
        return mantissa
    given.leave_open(~np.isfinite(given.numbers))
    type = step.type.members[1] if key == "frexp" else step.type
    exponent = wrapped(type, np.frexp(given.numbers)[1]).tainted(given.taint)
    return aggregate(step.type, [mantissa, exponent]) if key == "frexp" else exponent
