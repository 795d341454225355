"""Random expressions, written as IR text.

No expression gives poison or a value that the IR leaves open: shift counts are reduced, divisors
are kept from zero, and a float is scrubbed of NaNs wherever its bits would show.
"""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from wavesmith.ir import floats, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.spelling import constant_text
from wavesmith.ir.types import I1, I8, I16, I32, I64, Type
from wavesmith.ir.values import Value, constant

INPUT_BYTES = 2048

_NUMBERS = (0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -4.0, 0.15915494, 3.0, 255.0, 1e-6, 6e4, math.inf)
_EXTREMES = ("smin", "smax", "umin", "umax")
_SATURATING = ("uadd.sat", "usub.sat", "sadd.sat", "ssub.sat")


class Term(NamedTuple):
    """An operand. As a string it has its type in front."""

    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type.text} {self.name}"


class Variable(NamedTuple):
    """An alloca. A uniform one is only given uniform values, though perhaps in divergent code."""

    type: Type
    pointer: Term
    uniform: bool


def shaped(element: Type, like: Type) -> Type:
    return types.vector(element, like.count) if like.kind == types.VECTOR else element


def literal(type: Type, *bits: int) -> Term:
    """One number fills a whole vector."""
    elements = [constant(type.scalar, bits[index % len(bits)]) for index in range(type.count)]
    value = Value(op.AGGREGATE, type, elements) if type.kind == types.VECTOR else elements[0]
    return Term(type, constant_text(value))


def suffix(type: Type) -> str:
    name = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
    scalar = name.get(type.scalar.text, type.scalar.text)
    return f"v{type.count}{scalar}" if type.kind == types.VECTOR else scalar


class Expressions:
    def __init__(self, random: Random, palette: list[Type]) -> None:
        self.random = random
        self.palette = palette  # the types that this module computes with
        self.lines: list[str] = []
        self.variables: list[Variable] = []
        self.input = Term(types.VOID, "")
        self.names = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def fresh(self, stem: str) -> str:
        self.names += 1
        return f"%{stem}{self.names}"

    def do(self, text: str) -> None:
        self.lines.append("  " + text)

    def emit(self, type: Type, text: str) -> Term:
        name = self.fresh("t")
        self.do(f"{name} = {text}")
        return Term(type, name)

    def binary(self, name: str, left: Term, right: Term | int) -> Term:
        other = literal(left.type, right) if isinstance(right, int) else right
        result = shaped(I1, left.type) if "cmp" in name else left.type
        return self.emit(result, f"{name} {left}, {other.name}")

    def cast(self, name: str, value: Term, type: Type) -> Term:
        return value if value.type is type else self.emit(type, f"{name} {value} to {type}")

    def select(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        return self.emit(if_true.type, f"select {condition}, {if_true}, {if_false}")

    def call(self, type: Type, name: str, *args: Term) -> Term:
        return self.emit(type, f"call {type} {name}({', '.join(map(str, args))})")

    def intrinsic(self, name: str, *args: Term) -> Term:
        return self.call(args[0].type, f"@llvm.{name}.{suffix(args[0].type)}", *args)

    def read(self, variable: Variable) -> Term:
        return self.emit(variable.type, f"load {variable.type}, {variable.pointer}")

    def offset(self, pointer: Term, distance: Term) -> Term:
        if pointer.type.bits == 64 and self.chance(0.5):
            distance = self.cast(self.random.choice(["zext", "sext"]), distance, I64)
        flags = self.random.choice(["", "inbounds ", "inbounds nuw "])
        return self.emit(pointer.type, f"getelementptr {flags}i8, {pointer}, {distance}")

    def place(self, base: Term, room: int, type: Type, index: Term) -> str:
        """An address within `room` bytes of `base`, and its alignment, to end a load or a store."""
        align = min(type.align, self.random.choice([1, 2, 4, 4, 4, 16, 16, 16, 16, 16]))
        half = 1 << ((room - type.size).bit_length() - 1)
        pointer = self.offset(base, self.binary("and", index, half - align))
        spare = (room - type.size - half + align) // align
        if spare > 0 and self.chance(0.5):
            pointer = self.offset(pointer, literal(I32, align * self.random.randint(0, spare)))
        return f"{pointer}, align {align}"

    def load(self, base: Term, room: int, type: Type, index: Term) -> Term:
        stored = memory_type(type)
        loaded = self.emit(stored, f"load {stored}, {self.place(base, room, stored, index)}")
        return self.convert(loaded, type)

    def storable(self, value: Term) -> Term:
        """With every bit certain."""
        if value.type.scalar.kind == types.FLOATING:
            return self.scrub(value, "uno")
        return self.convert(value, memory_type(value.type))

    def scrub(self, value: Term, predicate: str = "ueq") -> Term:
        """NaNs, and by default zeros, become 1.5."""
        stand_in = literal(value.type, floats.from_number(value.type.scalar, 1.5))
        return self.select(self.binary(f"fcmp {predicate}", value, 0), stand_in, value)

    def constant(self, type: Type) -> Term:
        count = type.count if self.chance(0.5) else 1
        return literal(type, *[self._constant_bits(type.scalar) for _ in range(count)])

    def _constant_bits(self, type: Type) -> int:
        random = self.random
        if type.kind == types.FLOATING:
            return floats.from_number(type, random.choice([*_NUMBERS, random.uniform(-99, 99)]))
        power = 1 << random.randrange(type.bits)
        byte_mask = 0xFF << 8 * random.randrange(4)
        small, any_bits = random.randint(-17, 65), random.getrandbits(type.bits)
        return random.choice(
            [small, small, any_bits, power, power - 1, -power, byte_mask, 0xFFFFFF]
        )

    def convert(self, value: Term, type: Type) -> Term:
        """To any type, keeping as much as it conveniently can."""
        source = value.type
        if source is type:
            return value
        if source.bits == type.bits and self.chance(0.7):
            clean = self.scrub(value, "uno") if source.scalar.kind == types.FLOATING else value
            return self.cast("bitcast", clean, type)
        if shaped(I1, source) is not shaped(I1, type):
            return self.convert(self._reshape(value, shaped(source.scalar, type)), type)
        sign = self.random.choice("su")
        grows = source.bits < type.bits
        if source.scalar.kind == types.INTEGER:
            if type.scalar.kind == types.FLOATING:
                if source.scalar.bits > 64:
                    value = self.cast("trunc", value, shaped(I64, source))
                return self.cast(f"{sign}itofp", value, type)
            return self.cast({"s": "sext", "u": "zext"}[sign] if grows else "trunc", value, type)
        if type.scalar.kind == types.INTEGER:
            whole = shaped(self.random.choice([I8, I16, I32, I32, I64]), type)
            name = f"@llvm.fpto{sign}i.sat.{suffix(whole)}.{suffix(source)}"
            return self.convert(self.call(whole, name, value), type)
        if source.bits == type.bits:
            return self.convert(self.cast("fpext", value, shaped(types.FLOAT, type)), type)
        return self.cast("fpext" if grows else "fptrunc", value, type)

    def _reshape(self, value: Term, type: Type) -> Term:
        if type.kind != types.VECTOR:
            index = literal(I32, self.random.randrange(value.type.count))
            return self.emit(type, f"extractelement {value}, {index}")
        if value.type.kind != types.VECTOR:
            index = literal(I32, self.random.randrange(type.count))
            return self.emit(type, f"insertelement {self.constant(type)}, {value}, {index}")
        return self._shuffle(value, self.constant(value.type), type)

    def _shuffle(self, first: Term, second: Term, type: Type) -> Term:
        picks = [self.random.randrange(2 * first.type.count) for _ in range(type.count)]
        return self.emit(
            type, f"shufflevector {first}, {second}, {literal(shaped(I32, type), *picks)}"
        )

    def expression(self, type: Type, uniform: bool, depth: int = 2) -> Term:
        if depth <= 0:
            return self._leaf(type, uniform)

        def operand(of: Type = type) -> Term:
            return self.expression(
                of, uniform or self.chance(0.15), depth - self.random.randint(1, 2)
            )

        roll = self.random.random()
        if type.scalar is I1 and roll < 0.7:
            return self._comparison(type, operand)
        if roll < 0.08:
            return self.select(
                operand(self.random.choice([I1, shaped(I1, type)])), operand(), operand()
            )
        if roll < 0.18:
            return self.convert(operand(self.random.choice(self.palette)), type)
        if roll < 0.24:
            return self.load(self.input, INPUT_BYTES, type, operand(I32))
        if roll < 0.45 and type.kind == types.VECTOR:
            return self._vector_operation(type, operand)
        if type.scalar.kind == types.FLOATING:
            return self._float_operation(type, operand)
        return self._integer_operation(type, operand)

    def _leaf(self, type: Type, uniform: bool) -> Term:
        usable = [variable for variable in self.variables if variable.uniform or not uniform]
        fitting = [variable for variable in usable if variable.type is type]
        if not usable or self.chance(0.1):
            return self.constant(type)
        chosen = self.random.choice(fitting if fitting and self.chance(0.9) else usable)
        return self.convert(self.read(chosen), type)

    def _second(self, type: Type, operand: Callable[..., Term]) -> Term:
        return self.constant(type) if self.chance(0.35) else operand(type)

    def _comparison(self, type: Type, operand: Callable[..., Term]) -> Term:
        compared = shaped(self.random.choice(self.palette).scalar, type)
        left = operand(compared)
        if compared.scalar.kind == types.FLOATING:
            name = "fcmp " + self.random.choice(list(op.FLOAT_PREDICATES)[1:-1])
        elif self.chance(0.4):  # other equalities would hardly ever hold
            masked = self.binary("and", left, 3 << self.random.randrange(compared.scalar.bits))
            return self.binary("icmp " + self.random.choice(["eq", "ne"]), masked, 0)
        else:
            name = "icmp " + self.random.choice(list(op.INTEGER_PREDICATES))
        return self.binary(name, left, self._second(compared, operand))

    def _vector_operation(self, type: Type, operand: Callable[..., Term]) -> Term:
        if self.chance(0.4):
            return self._shuffle(operand(), operand(), type)
        source, target = [
            self.binary("urem", self._second(I32, operand), type.count) for _ in range(2)
        ]
        element = self.emit(type.element, f"extractelement {operand()}, {source}")
        return self.emit(type, f"insertelement {operand()}, {element}, {target}")

    def _float_operation(self, type: Type, operand: Callable[..., Term]) -> Term:
        name = self.random.choice([
            "fadd", "fadd", "fsub", "fmul", "fmul", "fdiv", "fneg", "fma", "fma", "fabs", "sqrt",
            "floor", "ceil", "trunc", "rint", "round", "minnum", "maxnum", "copysign",
        ])  # fmt: skip
        if name in ("fadd", "fsub", "fmul", "fdiv"):
            return self.binary(name, operand(), self._second(type, operand))
        if name in ("minnum", "maxnum", "copysign"):
            return self.intrinsic(
                name, self.scrub(operand()), self.scrub(self._second(type, operand))
            )
        if name == "fma" and type.scalar is not types.BFLOAT:
            return self.intrinsic(name, operand(), self._second(type, operand), operand())
        if name in ("fneg", "fma"):
            return self.emit(type, f"fneg {operand()}")
        return self.intrinsic(name, operand())

    def _integer_operation(self, type: Type, operand: Callable[..., Term]) -> Term:
        roll, choice, width = self.random.random(), self.random.choice, type.scalar.bits
        left = operand()
        if roll < 0.55 or width < 4:
            name = choice(["add", "add", "sub", "mul", "and", "or", "xor", "xor"])
            return self.binary(name, left, self._second(type, operand))
        if roll < 0.72:
            count = literal(type, self.random.randrange(width))
            if self.chance(0.4):
                count = self.binary("urem", operand(), width)
            return self.binary(choice(["shl", "lshr", "ashr"]), left, count)
        if roll < 0.77 and width <= 64:
            divisor = self._second(type, operand)
            unsafe = self.binary("icmp ule", self.binary("add", divisor, 1), 1)
            divisor = self.select(unsafe, literal(type, 3), divisor)
            return self.binary(choice(["udiv", "sdiv", "urem", "srem"]), left, divisor)
        if roll < 0.82:
            return self._without_wrapping(left, operand())
        return self._integer_intrinsic(left, operand)

    def _without_wrapping(self, left: Term, right: Term) -> Term:
        """Operands so narrow that the promise of a flag holds."""
        width = left.type.scalar.bits
        bits = self.random.randint(1, width - 2)
        low = self.binary("and", left, (1 << bits) - 1)
        rest = self.binary("lshr", right, bits + 1)
        name = self.random.choice(["add nuw nsw", "mul nuw nsw", "sub nsw", "or disjoint"])
        return self.binary(name, low, self.binary("shl nuw", rest, bits) if "or" in name else rest)

    def _integer_intrinsic(self, left: Term, operand: Callable[..., Term]) -> Term:
        type = left.type
        name = self.random.choice([
            *_EXTREMES, *_SATURATING, "abs", "ctlz", "cttz", "ctpop", "bitreverse", "bswap", "fshl",
            "fshr", "uadd.with.overflow", "ssub.with.overflow", "umul.with.overflow",
        ])  # fmt: skip
        if name in _EXTREMES + _SATURATING:
            return self.intrinsic(name, left, self._second(type, operand))
        if name in ("abs", "ctlz", "cttz"):
            return self.intrinsic(name, left, literal(I1, 0))
        if name in ("fshl", "fshr"):
            return self.intrinsic(name, left, operand(), self._second(type, operand))
        if "overflow" not in name:
            return self.intrinsic(
                "ctpop" if name == "bswap" and type.scalar.bits % 16 else name, left
            )
        flag = shaped(I1, type)
        pair = self.call(
            types.struct([type, flag]), f"@llvm.{name}.{suffix(type)}", left, operand()
        )
        overflow = self.cast("zext", self.emit(flag, f"extractvalue {pair}, 1"), type)
        return self.binary("add", self.emit(type, f"extractvalue {pair}, 0"), overflow)


def memory_type(type: Type) -> Type:
    """With no padding bits, whose contents in memory would be open."""
    if type.scalar.kind != types.INTEGER:
        return type
    return shaped(types.integer(types.align_up(type.scalar.bits, 8)), type)
