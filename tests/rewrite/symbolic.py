"""Symbolic execution of the compiler's own integer code, so that proofs restate none of it.

`Int` is an unknown Python integer: a signed bit vector that each operation widens enough never to
wrap. `explore` runs a function once for each way that its tests of unknowns can go. The modules
here are run from their source, since compiled code takes nothing but real integers.
"""

import operator
from functools import reduce
from pathlib import Path
from types import ModuleType, SimpleNamespace

import z3
from semantics import resized

import wavesmith
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import integer

LONGEST_SHIFT = 128


class Run:
    """One path. `goals` must hold on it, or Python would raise, or a shift would lose bits."""

    current = None

    def __init__(self, choices):
        self.choices = choices
        self.taken = {}
        self.conditions = []
        self.goals = []
        self.result = None

    def decide(self, condition):
        if condition.get_id() not in self.taken:
            if len(self.taken) == len(self.choices):
                self.choices.append(True)
            choice = self.taken[condition.get_id()] = self.choices[len(self.taken)]
            self.conditions.append(condition if choice else z3.Not(condition))
        return self.taken[condition.get_id()]

    def implies(self, *claims):
        return z3.Implies(z3.And(self.conditions), z3.And(*self.goals, *claims))


def explore(function):
    runs, choices = [], []
    while True:
        run = Run.current = Run(choices)
        run.result = function()
        runs.append(run)
        while choices and not choices[-1]:
            choices.pop()
        if not choices:
            return runs
        choices[-1] = False


def lift(number):
    if isinstance(number, Int):
        return number
    return Int(z3.BitVecVal(int(number), number.bit_length() + 1))


def _operator(apply, size, reflected=False):
    def method(self, other):
        left, right = (lift(other), self) if reflected else (self, lift(other))
        width = size(left.vector.size(), right.vector.size())
        made = apply(left.cut(width), right.cut(width))
        return Int.of_condition(made) if z3.is_bool(made) else Int(made)

    return method


def _with_carry(left, right):
    return max(left, right) + 1


class Int:
    def __init__(self, vector, truth=None):
        self.vector = vector
        self.truth = truth

    @staticmethod
    def unsigned(vector):
        return Int(z3.ZeroExt(1, vector))

    @staticmethod
    def of_condition(condition):
        return Int(z3.If(condition, z3.BitVecVal(1, 2), z3.BitVecVal(0, 2)), condition)

    def cut(self, width):
        return resized(self.vector, width, True)

    def is_true(self):
        return self.vector != 0 if self.truth is None else self.truth

    def __bool__(self):
        return Run.current.decide(self.is_true())

    __add__ = __radd__ = _operator(operator.add, _with_carry)
    __sub__ = _operator(operator.sub, _with_carry)
    __rsub__ = _operator(operator.sub, _with_carry, reflected=True)
    __mul__ = __rmul__ = _operator(operator.mul, operator.add)
    __and__ = __rand__ = _operator(operator.and_, max)
    __or__ = __ror__ = _operator(operator.or_, max)
    __xor__ = __rxor__ = _operator(operator.xor, max)
    __eq__ = _operator(operator.eq, max)
    __ne__ = _operator(operator.ne, max)
    __lt__ = _operator(operator.lt, max)
    __le__ = _operator(operator.le, max)
    __gt__ = _operator(operator.gt, max)
    __ge__ = _operator(operator.ge, max)

    def __invert__(self):
        return Int(~self.vector)

    def __neg__(self):
        return 0 - self

    def __lshift__(self, count):
        room = count
        if isinstance(count, Int):
            room = LONGEST_SHIFT
            Run.current.goals += [(count >= 0).truth, (count <= room).truth]
        width = self.vector.size() + room
        return Int(self.cut(width) << lift(count).cut(width))

    def __rshift__(self, count):
        Run.current.goals.append((lift(count) >= 0).truth)
        return _operator(operator.rshift, max)(self, count)

    def __rlshift__(self, number):
        return lift(number) << self

    def __rrshift__(self, number):
        return lift(number) >> self

    def _magnitude_bits(self):
        size = z3.If(self.vector < 0, -self.vector, self.vector)
        return [z3.Extract(n, n, size) for n in range(size.size())]

    def bit_length(self):
        length = z3.BitVecVal(0, 10)
        for position, bit in enumerate(self._magnitude_bits()):
            length = z3.If(bit == 1, position + 1, length)
        return Int(length)

    def bit_count(self):
        return Int(sum(resized(bit, 10) for bit in self._magnitude_bits()))


def _extreme(prefers):
    """`min` or `max`, without a new path."""
    choose = _operator(lambda a, b: z3.If(prefers(a, b), a, b), max)

    def better(a, b):
        if isinstance(a, Int) or isinstance(b, Int):
            return choose(lift(a), b)
        return a if prefers(a, b) else b

    return lambda *numbers: reduce(better, numbers)


def _from_source(file, **imported):
    path = Path(wavesmith.__file__).parent / file
    module = ModuleType(path.stem)
    exec(compile(path.read_text(), path, "exec"), vars(module))
    vars(module).update(imported, min=_extreme(operator.lt), max=_extreme(operator.gt))
    vars(module)["int"] = lambda number: number if isinstance(number, Int) else int(number)
    return module


_bits = _from_source("ir/bit_patterns.py")
_helpers = {name: getattr(_bits, name) for name in ("ones", "signed", "trailing_zeros")}
# Widths need not be whole dwords here, so that products can be proved at a small one.
known_bits = _from_source("analysis/known_bits.py", width_of=lambda v: v.type.bits, **_helpers)
values = _from_source("ir/values.py", ones=_bits.ones)
_folder = _from_source("rewrite/evaluate.py", **_helpers)
matcher = _from_source("rewrite/matcher.py", known_bits=known_bits, binary=_folder.binary)


def is_true_of(vector, zeros, sign_bits):
    """What `Value.zeros` and `Value.sign_bits` mean."""
    width, zeros, sign_bits = vector.size(), lift(zeros), lift(sign_bits)
    unlike_sign = vector ^ vector >> (width - 1)
    return z3.And(
        (zeros >= 0).truth,
        (zeros < 1 << width).truth,
        vector & zeros.cut(width) == 0,
        (sign_bits >= 1).truth,
        (sign_bits <= width).truth,
        z3.LShR(unlike_sign, (width - sign_bits).cut(width)) == 0,
    )


def unknown(name, width, is_constant=False):
    """A stand-in for any `Value`. Under `facts`, its known bits are anything that is true of it."""
    vector = z3.BitVec(name, width)
    zeros = Int.unsigned(~z3.BitVec(f"{name}.possible", width))
    sign_bits = Int.unsigned(z3.BitVec(f"{name}.sign_bits", 8))
    return SimpleNamespace(
        op=op.CONST if is_constant else op.ARGUMENT,
        type=integer(width),
        imm=Int.unsigned(vector) if is_constant else 0,
        zeros=zeros,
        sign_bits=sign_bits,
        vector=vector,
        facts=is_true_of(vector, zeros, sign_bits),
        uniform=z3.Bool(f"{name}.uniform"),
    )
