"""Covers vector logic with `v_bitop3_b32`, which computes any function of three inputs.

This is technology mapping by area flow. A *cut* of an operation is a set of at most three values
that determine it. Operations come in order, so each one's cuts are made from its operands'. A cut
costs one instruction, plus each leaf's own best cost shared among that leaf's users.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones, signed
from wavesmith.ir.types import I32, I64
from wavesmith.ir.values import Value
from wavesmith.passes.select.values import Values
from wavesmith.typed import Final, final

INSTRUCTION: Final = "v_bitop3_b32"
_COLUMNS: Final = (0xF0, 0xCC, 0xAA)  # each source, as a truth table
_ONE: Final = 60  # the cost of an instruction, which up to six users share evenly
_LITERAL: Final = 20  # it needs a scalar move, which others may share
_MOST_CUTS: Final = 4  # that are kept for an operation's users
_MOST_USERS: Final = 6  # with more, copying an operation into each saves little for its size
_LARGEST: Final = 8  # operations in a cut that grows further
_FIELD_MASKS: Final = (0xFF, 0xFFFF)  # SDWA applies these for free


@final
class Cut:
    def __init__(self, leaves: list[Value], size: int, cost: int) -> None:
        self.leaves = leaves
        self.size = size  # how many operations it covers
        self.cost = cost


def _order(cut: Cut) -> int:
    return 4 * cut.cost + len(cut.leaves)


def _is_logic(value: Value) -> bool:
    """But for those that do better as part of a shift or a field."""
    if value.op not in (op.AND, op.OR, op.XOR) or (value.type is not I32 and value.type is not I64):
        return False
    left, right = value.args
    if value.op == op.OR:
        return not any(arg.op == op.SHL and arg.uses == 1 for arg in value.args)
    if value.op == op.AND and right.op == op.CONST and not right.imm & right.imm + 1:
        return right.imm not in _FIELD_MASKS and not (left.op == op.LSHR and left.uses == 1)
    return True


def _is_all_ones(value: Value) -> bool:
    return value.op == op.CONST and value.imm == ones(value.type.bits)


def truth_table(value: Value, leaves: list[Value]) -> int:
    if value in leaves:
        return _COLUMNS[leaves.index(value)]
    if _is_all_ones(value):
        return 0xFF
    left, right = truth_table(value.args[0], leaves), truth_table(value.args[1], leaves)
    return (
        left & right if value.op == op.AND else left | right if value.op == op.OR else left ^ right
    )


@final
class Logic:
    def __init__(self, values: Values, users: list[list[Value]]) -> None:
        self.values = values
        self.users = users
        self.is_available = values.emitter.target.instruction(INSTRUCTION) is not None
        self.cuts: dict[Value, list[Cut]] = {}  # best first

    def select(self, value: Value) -> list[int]:
        """Nothing, where the operation is best left to the rules."""
        values = self.values
        if not self.is_available or not _is_logic(value) or not values.is_vector(value):
            return []
        cuts = self.cuts[value] = self._cuts(value)
        leaves = cuts[0].leaves
        if cuts[0].size == 1 or (cuts[0].size == 2 and len(leaves) < 3 and self._has_short(value)):
            return []
        values.fused.add(value)
        form, table = values.emitter.find(INSTRUCTION).general, truth_table(value, leaves)
        sources = [values.of(leaves[min(n, len(leaves) - 1)]) for n in range(3)]
        made = [
            values.emitter.emit(form, [[each[n]] for each in sources], {"bitop3": table})
            for n in range(value.type.dwords)
        ]
        return [operation.results[0].registers[0] for operation in made]

    def _has_short(self, value: Value) -> bool:
        """XNOR has an encoding of half the length."""
        inner = [arg for arg in value.args if arg in self.cuts]
        return value.op == op.XOR and all(arg.op == op.XOR and arg.uses == 1 for arg in inner)

    def _cuts(self, value: Value) -> list[Cut]:
        found: list[Cut] = []
        seconds = self._choices(value.args[1], value)
        for first in self._choices(value.args[0], value):
            for second in seconds:
                leaves = first.leaves + [each for each in second.leaves if each not in first.leaves]
                size = first.size + second.size + 1
                if 0 < len(leaves) <= len(_COLUMNS):
                    found.append(Cut(leaves, size, self._cost(leaves, size)))
        found.sort(key=_order)
        return found[:_MOST_CUTS] or [Cut(value.args, 1, _ONE)]

    def _choices(self, operand: Value, user: Value) -> list[Cut]:
        """The operand as a leaf, and as each of its own cuts if it may then go unmade."""
        if _is_all_ones(operand):
            return [Cut([], 0, 0)]
        found = [Cut([operand], 0, 0)]
        if operand in self.cuts and operand.block is user.block:
            users = self.users[operand.id]
            if len(users) <= _MOST_USERS and all(
                u.block is user.block and _is_logic(u) for u in users
            ):
                found += [cut for cut in self.cuts[operand] if cut.size <= _LARGEST]
        return found

    def _cost(self, leaves: list[Value], size: int) -> int:
        cost, scalars = _ONE, 0
        for leaf in leaves:
            if leaf in self.cuts:
                cost += self.cuts[leaf][0].cost // leaf.uses
            elif leaf.op != op.CONST:
                scalars += int(not self.values.is_vector(leaf))
            elif not -16 <= signed(leaf.imm, leaf.type.bits) <= 64:
                scalars += 1
                cost += _LITERAL if size > 1 else 0
        return cost + _ONE * max(scalars - self.values.emitter.target.constant_bus_limit, 0)
