"""Regroups global addresses as a uniform base plus a 32-bit offset for each lane. On shaped form.

The instruction adds those two itself, so what is left of the 64-bit arithmetic is scalar. That
takes every divergent term of the sum to be unsigned, and their total to fit in a dword. A pointer
that a loop advances by a uniform step becomes a scalar induction variable, which pointers with one
base and step share.
"""

from wavesmith.analysis.affine import split_constant
from wavesmith.analysis.known_bits import possible
from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import CONSTANT, GLOBAL, I32, I64
from wavesmith.ir.values import Function, Value
from wavesmith.rewrite.builder import Builder
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_DEEPEST: Final = 6  # additions
_MOST_BASES: Final = 16  # more are the rows of a tile, which would each take two SGPRs


def use_scalar_bases(function: Function, uniformity: Uniformity, target: Target) -> bool:
    if not target.has(Feature.GLOBAL_INSTS):
        return False
    splitter = _Splitter(function, uniformity, target)
    accesses = {value for b in function.blocks for value in b.body if splitter.gains(value)}
    bases = {split_constant(access.args[0])[0] for access in accesses}
    if not 0 < len(bases) <= _MOST_BASES:
        return False
    for base in bases:
        splitter.want(base)
    splitter.regroup(accesses)
    function.sweep()
    return True


def _recurrence(value: Value) -> tuple[Value, Value] | None:
    """The start and the step, if it is a 64-bit induction variable."""
    if value.op != op.CONCAT or value.args[0].op != op.PHI or value.args[1].op != op.PHI:
        return None
    low, high = value.args
    header = low.block
    if header is None or high.block is not header or header.loop is None:
        return None
    following = _whole(low.args[-1], high.args[-1])
    if header.loop.header is not header or following is None or following.op != op.ADD:
        return None
    if following.args[0] is not value or not header.loop.is_invariant(following.args[1]):
        return None
    start = _whole(low.args[0], high.args[0])
    return None if start is None else (start, following.args[1])


def _whole(low: Value, high: Value) -> Value | None:
    if low.op != op.EXTRACT or high.op != op.EXTRACT or (low.imm, high.imm) != (0, 1):
        return None
    return low.args[0] if low.args[0] is high.args[0] and low.args[0].type is I64 else None


@final
class _Splitter:
    def __init__(self, function: Function, uniformity: Uniformity, target: Target) -> None:
        self.function = function
        self.is_divergent = uniformity.is_divergent
        # One vector instruction that advances a pointer is no worse than two scalar ones.
        self.splits_variables = target.instruction("v_lshl_add_u64") is None
        self.largest = (1 << 32 - target.has(Feature.SIGNED_GLOBAL_OFFSETS)) - 1
        self.build = Builder(function.blocks[0])
        self.wanted: set[Value] = set()
        self.halves: dict[Value, tuple[Value, Value]] = {}  # of each of those: base and offset
        self.variables: dict[object, tuple[list[Value], Value]] = {}  # new phis, and their step

    def gains(self, value: Value) -> bool:
        if not op.is_memory_access(value.op) or value.access is None:
            return False
        base = split_constant(value.args[0])[0]
        if value.access.space not in (GLOBAL, CONSTANT) or not self._is_wide(base):
            return False
        if base.op == op.ADD and not any(map(self._is_wide, base.args)):
            return False  # it has the form already
        return self._most_offset(base, _DEEPEST) <= self.largest

    def _is_wide(self, value: Value) -> bool:
        return self.is_divergent(value) and possible(value) > self.largest

    def _most_offset(self, value: Value, depth: int) -> int:
        if not self.is_divergent(value):
            return 0
        if depth and self._is_wide(value):
            if value.op == op.ADD:
                return sum([self._most_offset(arg, depth - 1) for arg in value.args])
            found = _recurrence(value) if self.splits_variables else None
            if found is not None and not self.is_divergent(found[1]):
                return self._most_offset(found[0], depth - 1)
        return possible(value)

    def want(self, value: Value) -> None:
        if self._is_wide(value) and value not in self.wanted:
            self.wanted.add(value)
            found = _recurrence(value)
            for part in value.args if found is None else [found[0]]:
                self.want(part)

    def regroup(self, accesses: set[Value]) -> None:
        build = self.build
        for block in self.function.blocks:
            for value in build.start(block):
                build.line = value.line
                if value in self.wanted:
                    self.halves[value] = self._split(value)
                elif value in accesses:
                    old, constant = split_constant(value.args[0])
                    base, offset = self.halves[old]
                    value.args[0] = build.add(build.add(base, build.pair(offset, 0)), constant)
                block.body.append(value)
        for phis, step in self.variables.values():
            assert phis[0].block is not None
            build.block = phis[0].block.preds[-1]
            terminator = build.block.body.pop()
            for phi, dword in zip(
                phis, build.dwords(build.add(build.concat(phis), step)), strict=True
            ):
                phi.args[-1] = dword
            build.block.body.append(terminator)

    def _halves_of(self, value: Value) -> tuple[Value, Value]:
        if not self.is_divergent(value):
            return value, self.build.const(0)
        return self.halves.get(value) or (self.build.const(0, 64), self.build.extract(value, 0))

    def _split(self, value: Value) -> tuple[Value, Value]:
        build, found = self.build, _recurrence(value)
        if found is None:
            left, right = self._halves_of(value.args[0]), self._halves_of(value.args[1])
            return build.add(left[0], right[0]), build.add(left[1], right[1])
        header, here, step = value.args[0].block, build.block, found[1]
        assert header is not None
        build.block = header.preds[0]
        terminator = build.block.body.pop()
        start, offset = self._halves_of(found[0])
        dwords = build.dwords(start)
        build.block.body.append(terminator)
        build.block = here
        key = (header, start, step.imm if step.op == op.CONST else step)
        if key not in self.variables:
            phis = [header.append(Value(op.PHI, I32, [dword, dword])) for dword in dwords]
            self.variables[key] = phis, step
        return build.concat(self.variables[key][0]), offset
