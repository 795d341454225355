"""Checks of neighbouring indices against one bound share a subtraction. On legal form.

A tile's mask is `x + c < n` for dozens of constants. With `room` as `n - x`, or 0 if that is
negative, each is `c < room` and needs no addition. A mask that all of them are ANDed with goes into
`room` as well. The sums must be exact: by their bits, or by a flag on the last step alone, so that
`x` is never poison where a sum is not.
"""

from wavesmith.analysis.known_bits import possible, width_of
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1
from wavesmith.ir.values import Block, Function, Value, resolve
from wavesmith.rewrite.builder import Builder
from wavesmith.typed import Final, final

_DEEPEST: Final = 4  # additions; an index sums the offsets of group, wave, lane and element
_LARGEST: Final = 1 << 30  # well below the constants that a signed sum takes as negative
_FEWEST: Final = {32: 4, 64: 10}  # by width: saved additions that pay for working out `room`


@final
class _Check:
    """`sum(terms) + constant < bound`, or the opposite."""

    def __init__(self, test: Value, side: int) -> None:
        predicate = op.swapped_predicate(test.imm) if side else test.imm
        self.index, self.bound = test.args[side], test.args[1 - side]
        self.less = op.LESS | predicate & op.SIGNED
        self.is_opposite = predicate & op.GREATER != 0
        self.terms: list[Value] = []
        self.high: Value | None = None  # of a pair, whose terms are those of its low dword
        if self.index.op == op.CONCAT:
            self.high = self.index.args[1]
            self.constant = self._gather(self.index.args[0], _DEEPEST - 1)
        else:
            self.constant = self._gather(self.index, _DEEPEST)
        if (predicate & op.EQUAL != 0) != self.is_opposite:
            self.constant -= 1

    def _gather(self, value: Value, depth: int) -> int:
        if value.op == op.CONST:
            return value.imm
        if depth and value.op in (op.ADD, op.OR):
            left, right = value.args
            if not possible(left) & possible(right):
                return self._gather(left, depth - 1) + self._gather(right, depth - 1)
            exact = op.DISJOINT | (op.NSW if self.less & op.SIGNED else op.NUW)
            if depth == _DEEPEST and right.op == op.CONST and value.flags & exact:
                self.terms.append(left)
                return right.imm
        self.terms.append(value)
        return 0

    def key(self) -> object:
        bound = self.bound.imm if self.bound.op == op.CONST else self.bound
        return frozenset(self.terms), self.high, bound, self.less, width_of(self.index)


def share_bound_checks(function: Function) -> bool:
    """Says whether anything changed. The function must then be swept."""
    changed = False
    for block in function.blocks:
        tests = [v for v in block.body if v.op == op.ICMP and v.imm != op.EQ and v.imm != op.NE]
        checks = _worth_sharing(tests) if len(tests) >= _FEWEST[32] else {}
        if checks:
            _rewrite(block, checks)
            changed = True
    return changed


def _worth_sharing(tests: list[Value]) -> dict[Value, _Check]:
    groups: dict[object, dict[Value, _Check]] = {}
    for test in tests:
        for side in range(2):
            check = _Check(test, side)
            if check.terms and 0 <= check.constant < _LARGEST:
                groups.setdefault(check.key(), {})[test] = check
    found: dict[Value, _Check] = {}
    for group in groups.values():
        saved = {each.index for each in group.values() if each.constant and each.index.uses <= 2}
        if len(saved) >= _FEWEST[next(iter(group)).aux.bits]:
            found.update(group)
    return found


def _rewrite(block: Block, checks: dict[Value, _Check]) -> None:
    masked: dict[object, list[tuple[Value, Value]]] = {}  # each AND, and its check
    for value in block.body:
        for side in range(2 if value.op == op.AND and value.type is I1 else 0):
            test = value.args[side]
            if test in checks and test.uses == 1 and not checks[test].is_opposite:
                masked.setdefault((checks[test].key(), value.args[1 - side]), []).append(
                    (value, test)
                )
    tests = {both: test for group in masked.values() if len(group) > 2 for both, test in group}
    build = Builder(block)
    rooms: dict[object, Value] = {}
    for value in build.start(block):
        check = checks.get(tests.get(value, value))
        if check is None:
            build.carry(value)
            continue
        build.line = value.line
        room = rooms.get(check.key()) or rooms.setdefault(check.key(), _room(build, check))
        if value in tests:
            room = build.select(resolve(value.args[int(value.args[0] is tests[value])]), room, 0)
        predicate = op.ULE if check.is_opposite else op.UGT
        value.replacement = build.compare(predicate, room, check.constant)


def _room(build: Builder, check: _Check) -> Value:
    """As an unsigned dword, or the largest one."""
    bound = resolve(check.bound)
    start = resolve(check.terms[0])
    for term in check.terms[1:]:
        start = build.or_(start, resolve(term))
    if check.high is not None:
        start = build.pair(start, resolve(check.high))
    if width_of(start) == 32:
        most = op.SMAX if check.less & op.SIGNED else op.UMAX
        return build.sub(build.binary(most, bound, start), start)
    low, high = build.dwords(build.sub(bound, start))
    room = build.select(build.compare(op.EQ, high, 0), low, -1)
    return build.select(build.compare(check.less, start, bound), room, 0)
