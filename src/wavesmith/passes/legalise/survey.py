"""What is done with values later on, where that decides how they are best lowered."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import HALF, VECTOR
from wavesmith.ir.values import Function, Value
from wavesmith.typed import Final, final

_MOVES: Final = (op.INSERTELEMENT, op.EXTRACTELEMENT, op.SHUFFLEVECTOR)
_BY_ELEMENT: Final = frozenset(
    [op.TRUNC, op.ZEXT, op.SEXT, op.UITOFP, op.SITOFP, op.EXTRACTELEMENT, op.ICMP]
)


@final
class Survey:
    """Of a function in source form."""

    def __init__(self, function: Function) -> None:
        self.taken_apart: set[Value] = set()  # vectors of 16 bits whose elements are needed singly
        self._quotients: dict[Value, int] = {}  # for each element of each divisor
        for block in function.blocks:
            for value in block.body:
                if value.op == op.FDIV:
                    divisor = _divisor_of(value)
                    count = value.type.count // divisor.type.count
                    self._quotients[divisor] = self._quotients.get(divisor, 0) + count
                elif value.args and value.args[0].type.kind == VECTOR and value.op in _BY_ELEMENT:
                    if value.args[0].type.element.bits == 16:
                        self.taken_apart.add(value.args[0])

        self._whole = _needed_whole(function) if self._quotients else set()

    def quotients(self, division: Value) -> int:
        """How many numbers are divided by the same one."""
        return self._quotients.get(_divisor_of(division), 0)

    def only_becomes_half(self, division: Value) -> bool:
        return division.block is not None and division not in self._whole


def _needed_whole(function: Function) -> set[Value]:
    """The values that have some other use than to be rounded to halves."""
    needed = {arg for block in function.blocks for phi in block.phis for arg in phi.args}
    for block in reversed(function.blocks):
        for value in reversed(block.body):
            is_moved = value.op in _MOVES and value not in needed
            if not is_moved and not (value.op == op.FPTRUNC and value.type.scalar is HALF):
                needed.update(value.args)
    return needed


def _divisor_of(division: Value) -> Value:
    """The divisor, or the scalar that all its elements are."""
    divisor = division.args[1]
    if divisor.op == op.SHUFFLEVECTOR and divisor.args[2].op == op.CONST:  # a mask of zeros
        vector = divisor.args[0]
        if vector.op == op.INSERTELEMENT and vector.args[2].op == op.CONST:
            return divisor if vector.args[2].imm else vector.args[1]
    return divisor
