"""Which register banks let neighbouring vector instructions issue in pairs.

The pairs are chosen here as `dual-issue` is likely to choose them. Each register then takes the
bank that spoils the fewest, given those that have been placed before it.
"""

from wavesmith.machine import code
from wavesmith.machine.code import VECTOR, Operand, Operation
from wavesmith.passes.regalloc.ranges import Ranges
from wavesmith.target.instructions import FIRST_Y_ONLY, Flag
from wavesmith.target.registers import LITERAL, VCC
from wavesmith.typed import Final, final

_REACH: Final = 8  # operations
_NONE: Final = -1
_BANKS: Final = 4  # from here on, a number stands for a bank that is not yet known
_MULTIPLY_ADDS: Final = ("v_fma_f32", "v_dot2_f32_f16", "v_dot2_f32_bf16")


@final
class _Half:
    """The registers that an instruction writes, and reads through each port."""

    def __init__(self, operation: Operation, position: int) -> None:
        self.position = position
        self.result = operation.results[0].registers[0]
        sources = operation.sources
        self.first = _register(sources[0])
        self.second = _register(sources[1]) if len(sources) > 1 else _NONE
        self.third = _register(sources[2]) if len(sources) > 2 else _NONE
        self.literal = _NONE
        for source in sources:
            if source.place == LITERAL:
                self.literal = source.literal
        self.commutes = True
        self.is_second_only = False
        if operation.form is not None:
            instruction = operation.form.instruction
            self.is_second_only = instruction.dual_opcode >= FIRST_Y_ONLY
            self.commutes = bool(
                operation.flags & (Flag.COMMUTATIVE | Flag.DOT) or instruction.twin
            )
            self.commutes = self.commutes or len(sources) == 1 or instruction.name in _MULTIPLY_ADDS
        if len(sources) > 1 and (self.first == _NONE or self.second == _NONE):
            self.first, self.second, self.commutes = _NONE, max(self.first, self.second), False
            if self.third != _NONE and self.literal != _NONE:  # v_fmamk_f32
                self.first, self.second = self.second, self.third


def _register(operand: Operand) -> int:
    return operand.registers[0] if operand.bank == VECTOR else _NONE


@final
class _Pair:
    def __init__(self, one: _Half, other: _Half, weight: int) -> None:
        self.one = one
        self.other = other
        self.weight = weight


@final
class Pairs:
    """`banks` has each register's bank. Those that will share a place have the same `unknown`."""

    def __init__(self, ranges: Ranges, count: int, banks: list[int]) -> None:
        self.count = count
        self.banks = banks
        self.of: dict[int, list[_Pair]] = {}  # by unknown bank
        self.known: dict[int, int] = {}  # likewise
        made = [-1] * len(banks)  # by register: the positions of its definition and its last use
        read = [-1] * len(banks)
        position = 0
        for block, operations in zip(ranges.blocks, ranges.operations, strict=True):
            singles: list[_Half] = []
            for operation in operations:
                position += 1
                newest = -1
                for source in operation.sources:
                    if source.bank == VECTOR:
                        for register in source.registers:
                            read[register] = position
                            newest = max(newest, made[register])
                for result in operation.results:
                    if result.bank == VECTOR:
                        for register in result.registers:
                            made[register] = position
                if not self._may_pair(operation):
                    continue
                while singles and singles[0].position < position - _REACH:
                    del singles[0]
                half = _Half(operation, position)
                for other in singles:
                    is_free = newest < other.position or read[other.result] < other.position
                    if is_free and self._go_together(other, half):
                        singles.remove(other)
                        self._add(_Pair(other, half, block.frequency))
                        break
                else:
                    singles.append(half)

    def _may_pair(self, operation: Operation) -> bool:
        form, sources = operation.form, operation.sources
        if len(operation.results) != 1 or operation.results[0].bank != VECTOR:
            return False
        result = self.banks[operation.results[0].registers[0]]
        if form is None:
            return operation.kind == code.COPY and result != self._bank(_register(sources[0]))
        if operation.modifiers:
            return False
        if form.instruction.name in _MULTIPLY_ADDS:
            if self._bank(_register(sources[2])) == result:
                return True
            return len([source for source in sources if not source.size]) == 1
        if form.instruction.dual_opcode < 0:
            return False
        return len(sources) < 3 or sources[2].bank != code.SCALAR or sources[2].place == VCC

    def _go_together(self, one: _Half, other: _Half) -> bool:
        if one.is_second_only and other.is_second_only:
            return False
        if one.literal != other.literal and one.literal != _NONE and other.literal != _NONE:
            return False
        return self._banks_differ(one, other)

    def _add(self, pair: _Pair) -> None:
        for half in (pair.one, pair.other):
            for register in (half.result, half.first, half.second, half.third):
                if register != _NONE and self.banks[register] >= _BANKS:
                    pairs = self.of.setdefault(self.banks[register], [])
                    if not pairs or pairs[-1] is not pair:
                        pairs.append(pair)

    def _bank(self, register: int) -> int:
        if register == _NONE:
            return _NONE
        bank = self.banks[register]
        return bank if bank < _BANKS else self.known.get(bank, bank)

    def _differ(self, one: int, other: int, count: int) -> bool:
        one, other = self._bank(one), self._bank(other)
        if one == _NONE or other == _NONE:
            return True
        return one != other if max(one, other) >= _BANKS else (one - other) % count != 0

    def _banks_differ(self, one: _Half, other: _Half) -> bool:
        count = self.count
        if not self._differ(one.result, other.result, 2):
            return False
        if not self._differ(one.third, other.third, 2):
            return False
        if self._differ(one.first, other.first, count):
            if self._differ(one.second, other.second, count):
                return True
        return (
            (one.commutes or other.commutes)
            and self._differ(one.first, other.second, count)
            and self._differ(one.second, other.first, count)
        )

    def costs(self, register: int) -> list[int]:
        """For each bank: how much more it spoils than the best, as the register's."""
        unknown = self.banks[register]
        costs = [0] * self.count
        if unknown in self.of:
            for bank in range(self.count):
                self.known[unknown] = bank
                for pair in self.of[unknown]:
                    if not self._banks_differ(pair.one, pair.other):
                        costs[bank] += pair.weight
            del self.known[unknown]
            least = min(costs)
            costs = [cost - least for cost in costs]
        return costs

    def note(self, register: int, place: int) -> None:
        if self.banks[register] >= _BANKS:
            self.known[self.banks[register]] = place % _BANKS


def bank_of(place: int) -> int:
    return place % _BANKS


def unknown(number: int) -> int:
    return _BANKS + number
