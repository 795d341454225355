"""Operations and shapes of code that the common expressions and statements leave out.

Each function writes one, defined for every input, and mixes its result into a variable.
"""

from wavesmith.checking.generator.expressions import Term, literal, shaped, suffix
from wavesmith.checking.generator.statements import Rarity, Statements
from wavesmith.ir import types
from wavesmith.ir.types import DOUBLE, FLOAT, HALF, I1, I8, I16, I32, I64, Type


def _any(code: Statements, type: Type) -> Term:
    return code.expression(type, code.chance(code.uniformity), code.random.randint(0, 1))


def _float(code: Statements) -> Term:
    """Not a NaN, as an operation may tell the two kinds apart."""
    type = code.random.choice([HALF, FLOAT, FLOAT, DOUBLE, types.vector(HALF, 2)])
    return code.scrub(_any(code, type), "uno")


def float_edges(code: Statements) -> None:
    """Operations that are exact even on zeros of either sign, infinities and denormals."""
    value = _float(code)
    type, flag = value.type, shaped(I1, value.type)
    name = code.random.choice(["minimum", "maximum", "minimumnum", "ldexp", "is.fpclass", "select"])
    if name == "ldexp":
        power = code.binary("ashr", _any(code, shaped(I32, type)), code.random.choice([0, 22, 27]))
        code.mix(code.call(type, f"@llvm.ldexp.{suffix(type)}.{suffix(power.type)}", value, power))
    elif name == "is.fpclass":
        classes = literal(I32, code.random.randrange(1024))
        code.mix(code.call(flag, f"@llvm.is.fpclass.{suffix(type)}", value, classes))
    elif name == "select":  # nearly a minimum or a maximum
        other = _any(code, type)
        test = "fcmp " + code.random.choice(["olt", "ole", "ugt", "uge", "ogt"])
        code.mix(code.select(code.binary(test, value, other), value, other))
    else:
        code.mix(code.intrinsic(name, value, code.scrub(_any(code, type), "uno")))


def mixed_precision(code: Statements) -> None:
    """Signs, magnitudes and widened halves, which instructions take as modifiers."""
    sources = []
    for _ in range(3):
        value = _any(code, code.random.choice([HALF, FLOAT]))
        for change in code.random.choices(["fneg", "fabs", "fpext"], k=2):
            if change == "fneg":
                value = code.emit(value.type, f"fneg {value}")
            elif change == "fabs":
                value = code.intrinsic(change, value)
            else:
                value = code.cast(change, value, FLOAT)
        sources.append(code.cast("fpext", value, FLOAT))
    name = code.random.choice(["fma", "fadd", "fsub", "fmul"])
    made = code.intrinsic(name, *sources) if name == "fma" else code.binary(name, *sources[:2])
    code.mix(code.cast("fptrunc", made, code.random.choice([HALF, FLOAT])))


def narrow_arithmetic(code: Statements) -> None:
    """Operands of few bits, which cheaper instructions can take if they are few enough."""
    type = code.random.choice([I32, I32, I64])
    left, right = [
        code.binary(
            code.random.choice(["lshr", "ashr"]),
            _any(code, type),
            type.bits - code.random.choice([8, 16, 21, 22, 23, 24, 25, 31, 32]),
        )
        for _ in range(2)
    ]
    name = code.random.choice(["mul", "mul", "add", "udiv", "sdiv", "urem", "srem", "shl"])
    if name == "shl":
        right = literal(type, code.random.randrange(1, 12))
    elif name not in ("mul", "add"):
        unsafe = code.binary("icmp ule", code.binary("add", right, 1), 1)
        right = code.select(unsafe, literal(type, 3), right)
        right = literal(type, code.random.randrange(2, 999)) if code.chance(0.4) else right
    made = code.binary(name, left, right)
    code.mix(code.cast(code.random.choice(["zext", "sext"]), made, I64))


def reduction(code: Statements) -> None:
    value = _any(code, types.vector(code.random.choice([I8, I16, I32]), code.random.randint(2, 5)))
    name = code.random.choice(["add", "mul", "and", "xor", "smin", "umax"])
    code.mix(
        code.call(value.type.scalar, f"@llvm.vector.reduce.{name}.{suffix(value.type)}", value)
    )


def unrolled_indexing(code: Statements) -> None:
    """`input[(i + k) * stride + j + c]` for several k, with every promise that holds."""
    random = code.random
    row, stride, column = [code.binary("and", _any(code, I32), mask) for mask in (7, 15, 31)]
    stride = literal(I32, random.randint(1, 15)) if code.chance(0.4) else stride
    flags, bias = random.choice(["", " nsw"]), random.choice([0, 0, -40, 1 << 31])
    element, widen = random.choice([I8, I16, I32, I64]), random.choice(["", "sext", "zext"])
    column = code.binary("add", column, bias)
    for step in random.sample(range(5), random.randint(2, 4)):
        index = code.binary("mul" + flags, code.binary("add" + flags, row, step), stride)
        index = code.binary("add" + flags, index, column)
        index = code.binary("sub" if bias > 0 else "sub" + flags, index, bias)
        index = code.cast(widen, index, I64) if widen else index
        pointer = code.emit(code.input.type, f"getelementptr {element}, {code.input}, {index}")
        code.mix(code.emit(element, f"load {element}, {pointer}"))


def neighbours(code: Statements) -> None:
    """A run of loads and stores close to each other, some through a pointer that may be equal."""
    if not code.slots:
        return
    slot = code.slot()
    bases = [code.offset(slot, code.binary("and", _any(code, I32), mask)) for mask in (48, 16)]
    for _ in range(code.random.randint(3, 7)):
        type = code.random.choice([I8, I16, I32, I32, I32, I64])
        distance = literal(I32, type.size * code.random.randrange(4))
        pointer = code.offset(bases[code.chance(0.2)], distance)
        volatile = "volatile " * code.chance(0.1)
        if code.chance(0.5):
            code.do(f"store {volatile}{code.expression(type, False, 0)}, {pointer}")
        else:
            code.mix(code.emit(type, f"load {volatile}{type}, {pointer}"))


def bulk(code: Statements) -> None:
    """A fill, or an access of some of a vector's elements."""
    if not code.slots:
        return
    slot, type = code.slot(), types.vector(I32, code.random.randint(2, 3))
    pointer = code.offset(slot, code.binary("and", _any(code, I32), 60))
    space, roll = f"p{pointer.type.space}", code.random.random()
    if roll < 0.4:
        length = code.binary("and", _any(code, I32), code.random.choice([3, 63]))
        code.do(f"call void @llvm.memset.{space}.i32({pointer}, {_any(code, I8)}, {length}, i1 0)")
        return
    mask, data, name = _any(code, shaped(I1, type)), _any(code, type), f"{suffix(type)}.{space}"
    if roll < 0.7:
        code.mix(code.call(type, f"@llvm.masked.load.{name}", pointer, mask, data))
    else:
        code.do(f"call void @llvm.masked.store.{name}({data}, {pointer}, {mask})")


def lane_ranks(code: Statements) -> None:
    """Each active lane's place among those that vote, and a value from the first lane."""
    if not code.convergent:
        return
    votes = code.call(I64, "@llvm.amdgcn.ballot.i64", code.expression(I1, False, 1))
    low, high = [code.cast("trunc", code.binary("lshr", votes, n), I32) for n in (0, 32)]
    below = code.call(I32, "@llvm.amdgcn.mbcnt.lo", low, literal(I32, 0))
    code.mix(code.call(I32, "@llvm.amdgcn.mbcnt.hi", high, below))
    active = code.call(I64, "@llvm.amdgcn.ballot.i64", literal(I1, 1))
    lane = code.cast("trunc", code.intrinsic("cttz", active, literal(I1, 0)), I32)
    value = code.expression(code.random.choice([I32, I64]), False, 1)
    code.mix(code.intrinsic("amdgcn.readlane", value, lane))


RARITIES: tuple[Rarity, ...] = (
    float_edges, mixed_precision, narrow_arithmetic, reduction, unrolled_indexing, neighbours, bulk,
    lane_ranks,
)  # fmt: skip
