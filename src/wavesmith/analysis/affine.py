"""Affine analysis: an integer or an address as a constant plus a sum of scaled terms.

It serves source and legal form. A form equals its value modulo the value's width. To see through
an extension, the narrow arithmetic must be exact, so each question names an `extension`: NSW for
the value as a signed number, NUW as an unsigned one, or WRAPPING if its own bits are all that
matter. An operation that may wrap under that extension is a term, and is not looked into.

Flags and ranges are believed, so a form says nothing of a value that is poison. An address that
is accessed never is.
"""

from __future__ import annotations

from wavesmith.analysis.known_bits import is_non_negative, is_sum, possible, width_of
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones, signed
from wavesmith.ir.types import INTEGER, POINTER
from wavesmith.ir.values import Loop, Value, gep_steps, resolve
from wavesmith.typed import Final, final

WRAPPING: Final = 0
NOT_AFFINE: Final = -1

_DEEPEST: Final = 10
_MOST_TERMS: Final = 12
_LARGE: Final = 1 << 61  # a larger scale is reduced modulo 2^64


def number(constant: Value, extension: int) -> int:
    return constant.imm if extension == op.NUW else signed(constant.imm, constant.type.bits)


def _limits(bits: int, extension: int) -> tuple[int, int]:
    """The least and the most that this many bits can hold."""
    return (0, ones(bits)) if extension == op.NUW else (-1 << bits - 1, ones(bits - 1))


def bounds(value: Value, extension: int) -> tuple[int, int]:
    """The least and the most that a value can be."""
    if value.op == op.CONST:
        return number(value, extension), number(value, extension)
    if value.range is not None:
        return value.range
    if extension == op.NUW or is_non_negative(value):
        return 0, possible(value)
    return _limits(width_of(value) - value.sign_bits + 1, extension)


def _times(left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
    corners = [left[0] * right[0], left[0] * right[1], left[1] * right[0], left[1] * right[1]]
    return min(corners), max(corners)


def fits(opcode: int, left: Value, right: Value, extension: int, bits: int) -> bool:
    """Whether the operands of an ADD, SUB, MUL or SHL by a constant are too small to wrap."""
    if extension == WRAPPING:
        return True
    first, second = bounds(left, extension), bounds(right, extension)
    if opcode == op.ADD:
        low, high = first[0] + second[0], first[1] + second[1]
    elif opcode == op.SUB:
        low, high = first[0] - second[1], first[1] - second[0]
    else:
        low, high = _times(first, second if opcode == op.MUL else (1 << right.imm, 1 << right.imm))
    least, most = _limits(bits, extension)
    return least <= low and high <= most


def affine_opcode(value: Value, left: Value, right: Value, extension: int) -> int:
    """ADD, SUB, MUL or SHL if that is what an operation does, exactly; or else NOT_AFFINE.

    `left` and `right` are its operands, or values with the same bits of which more is known.
    """
    opcode = value.op
    if opcode == op.OR or opcode == op.XOR:
        adds = value.flags & op.DISJOINT or not possible(left) & possible(right)
        return op.ADD if adds else NOT_AFFINE
    if opcode == op.SHL:
        if right.op != op.CONST or right.imm >= min(value.type.bits, width_of(left)):
            return NOT_AFFINE
    elif opcode != op.ADD and opcode != op.SUB and opcode != op.MUL:
        return NOT_AFFINE
    is_exact = value.flags & extension or fits(opcode, left, right, extension, value.type.bits)
    return opcode if is_exact else NOT_AFFINE


def extension_of(value: Value) -> int:
    """NSW for a sign extension, NUW for a zero extension, both if they agree, or else 0."""
    if value.op == op.ZEXT:
        return op.NO_WRAP if value.flags & op.NNEG else op.NUW
    if value.op != op.CONCAT or len(value.args) != 2:
        return op.NSW if value.op == op.SEXT else 0
    low, high = value.args
    if high.op == op.CONST and high.imm == 0:
        return op.NO_WRAP if is_non_negative(low) else op.NUW
    is_sign = high.op == op.ASHR and high.args[0] is low and high.args[1].op == op.CONST
    return op.NSW if is_sign and high.args[1].imm == 31 else 0


def split_constant(address: Value) -> tuple[Value, int]:
    """The base and the signed constant of a legal address, which has its constant outermost."""
    if address.op == op.ADD and address.args[1].op == op.CONST:
        return address.args[0], number(address.args[1], WRAPPING)
    return address, 0


@final
class Term:
    """A value that is not looked into, extended; or with `factors`, the product of two forms."""

    def __init__(self, value: Value, extension: int) -> None:
        self.value = value
        self.extension = extension
        self.factors: tuple[Form, Form] | None = None
        self.stride: Term | None = None  # of a product: what a constant in one factor adds


@final
class Form:
    """`constant`, plus each term times its scale. It is never changed."""

    def __init__(self, terms: dict[Term, int], constant: int) -> None:
        self.terms = terms
        self.constant = constant
        self._shape: object = None

    def moved(self, distance: int) -> Form:
        made = Form(self.terms, _reduced(self.constant + distance))
        made._shape = self.shape()
        return made

    def plus(self, other: Form, factor: int) -> Form:
        if not other.terms:
            return self.moved(factor * other.constant)
        terms = self.terms.copy()
        for term, scale in other.terms.items():
            total = terms[term] = _reduced(terms.get(term, 0) + factor * scale)
            if total == 0:
                del terms[term]
        return Form(terms, _reduced(self.constant + factor * other.constant))

    def shape(self) -> object:
        """A key that is equal for forms that are a constant apart."""
        if self._shape is None:
            self._shape = frozenset(self.terms.items())
        return self._shape

    def bounds(self) -> tuple[int, int]:
        low = high = self.constant
        for term, scale in self.terms.items():
            if term.factors:
                return -1 << 64, 1 << 64
            least, most = _times(bounds(term.value, term.extension), (scale, scale))
            low, high = low + least, high + most
        return low, high


ZERO: Final = Form({}, 0)


def _reduced(scale: int) -> int:
    return scale if -_LARGE < scale < _LARGE else signed(scale & ones(64), 64)


@final
class Affine:
    """Finds forms on demand. Given a loop, it does not look into what is made outside it."""

    def __init__(self, is_legal: bool, loop: Loop | None = None) -> None:
        self.is_legal = is_legal
        self.believes_disjoint = True  # without, a dword's form holds even if it is poison
        self.loop = loop
        self.forms: list[dict[Value, Form]] = [{}, {}, {}]  # by extension
        self.terms: dict[object, Term] = {}

    def form(self, value: Value, extension: int = WRAPPING, depth: int = _DEEPEST) -> Form:
        known = self.forms[extension]
        found = known.get(value)
        if found is None:
            found = known[value] = self._find(resolve(value), extension, depth - 1)
        return found

    def _find(self, value: Value, extension: int, depth: int) -> Form:
        if value.op == op.CONST:
            return Form({}, number(value, extension) if value.imm else 0)
        kind, is_outside = value.type.kind, self.loop is not None and self.loop.is_invariant(value)
        found = None
        if depth > 0 and value.args and not is_outside and (kind == INTEGER or kind == POINTER):
            found = self._from_operands(value, extension, depth)
        if found is None or len(found.terms) > _MOST_TERMS:
            return Form({self._term(value, extension, depth): 1}, 0)
        return found

    def _term(self, value: Value, extension: int, depth: int) -> Term:
        """Source form may compute one thing twice, so its terms are value-numbered."""
        extension = op.NSW if extension and is_non_negative(value) else extension
        key: object = (value, extension)
        is_pure = not value.flags & op.EFFECTS and value.op not in (op.PHI, op.ASM, op.FREEZE)
        if is_pure and not self.is_legal and depth > 0:
            forms = [(arg.type, self.form(arg, WRAPPING, depth)) for arg in value.args]
            args = [(type, form.shape(), form.constant) for type, form in forms]
            fields = (value.op, value.type, value.aux, value.imm, value.symbol, value.range)
            key = (extension, fields, *args)
        found = self.terms.get(key)
        if found is None:
            found = self.terms[key] = Term(value, extension)
        return found

    def _from_operands(self, value: Value, extension: int, depth: int) -> Form | None:
        left, right = value.args[0], value.args[-1]
        if value.op == op.GEP:
            return self._address(value, depth)
        if value.op == op.SMULWIDE or value.op == op.UMULWIDE:
            return self._product(value, op.NSW if value.op == op.SMULWIDE else op.NUW, depth)
        inner = extension_of(value)
        if inner:
            inner = op.NUW if extension == op.NUW else inner & op.NSW or inner
            return self.form(left, inner, depth) if inner & extension_of(value) else None
        opcode = affine_opcode(value, left, right, extension)
        if opcode == NOT_AFFINE or (
            value.op == op.OR and not is_sum(value, self.believes_disjoint)
        ):
            return None
        if opcode == op.MUL:
            return self._product(value, extension, depth)
        first = self.form(left, extension, depth)
        if opcode == op.SHL:
            return ZERO.plus(first, 1 << right.imm)
        return first.plus(self.form(right, extension, depth), 1 if opcode == op.ADD else -1)

    def _address(self, gep: Value, depth: int) -> Form:
        total, offset = self.form(gep.args[0], WRAPPING, depth), 0
        for position, scale in gep_steps(gep):
            index = gep.args[position]
            if position == 0 or index.op == op.CONST:
                offset += scale * (number(index, WRAPPING) if position else 1)
            else:
                extension = op.NSW if index.type.bits < gep.type.bits else WRAPPING
                total = total.plus(self.form(index, extension, depth), scale)
        return total.moved(offset)

    def _product(self, value: Value, extension: int, depth: int) -> Form:
        """`(x + c) * stride` is the term `x * stride`, plus `c` strides."""
        left, right = value.args
        first, second = self.form(left, extension, depth), self.form(right, extension, depth)
        if not first.terms or not second.terms:
            return self.times(first, second, value)
        # The stride is the factor without a constant, or failing that the one made first.
        if first.constant == 0 and (second.constant or left.id < right.id):
            first, second, right = second, first, left
        product = self.times(Form(first.terms, 0), second, value)
        stride = next(iter(product.terms)).stride = self._term(resolve(right), extension, depth)
        return product.plus(Form({stride: 1}, 0), first.constant)

    def times(self, first: Form, second: Form, origin: Value) -> Form:
        if not first.terms or not second.terms:
            scaled, factor = (first, second) if first.terms else (second, first)
            return ZERO.plus(scaled, factor.constant)
        key = frozenset([(first.shape(), first.constant), (second.shape(), second.constant)])
        product = self.terms.setdefault(key, Term(origin, WRAPPING))
        product.factors = product.factors or (first, second)
        return Form({product: 1}, 0)
