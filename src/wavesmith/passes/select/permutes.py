"""Finds dwords that are only bytes of two others, so that one `v_perm_b32` can make them.

Each byte is traced back through packs, masks, shifts by whole bytes and ORs, for as long as the
operation is needed for nothing but such tracing.
"""

from wavesmith.analysis.known_bits import possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32
from wavesmith.ir.values import Value
from wavesmith.typed import Final, final

_ZERO: Final = 0x0C  # selectors for constant bytes
_ONES: Final = 0x0D
_DEEPEST: Final = 6
_FEWEST_SAVED: Final = 2  # operations; rules already absorb one


@final
class Permutation:
    """`sources` has the operand whose bytes are numbered 0 to 3, and then perhaps 4 to 7."""

    def __init__(self, root: Value, fused_loads: set[Value]) -> None:
        """A fused load has done its user's work, so that user cannot be seen through."""
        self._fused_loads = fused_loads
        self.sources: list[Value] = []
        self.selector = 0
        self._root = root
        self._absorbed: set[Value] = set()
        for byte in range(4):
            self.selector |= self._trace(root, byte, _DEEPEST) << 8 * byte

    def pays(self) -> bool:
        is_whole = len(self.sources) == 1 or len(self.sources) == 2
        return is_whole and self._root not in self.sources and len(self._absorbed) > _FEWEST_SAVED

    def _trace(self, value: Value, byte: int, depth: int) -> int:
        if not 0 <= byte < 4 or _is_zero(value, byte):
            return _ZERO
        if value.op == op.CONST and value.imm >> 8 * byte & 0xFF == 0xFF:
            return _ONES
        is_own = value is self._root or (value.uses == 1 and value.block is self._root.block)
        step = _step(value, byte) if depth and is_own and value.type is I32 else None
        if step is not None and self._fused_loads.isdisjoint(value.args):
            self._absorbed.add(value)
            return self._trace(step[0], step[1], depth - 1)
        if value not in self.sources:
            self.sources.append(value)
        return 4 * (self.sources.index(value) & 1) + byte


def _is_zero(value: Value, byte: int) -> bool:
    return possible(value) >> 8 * byte & 0xFF == 0


def _step(value: Value, byte: int) -> tuple[Value, int] | None:
    """The operand and the byte of it that this byte is, if it is one."""
    opcode = value.op
    if opcode == op.PACK:
        return value.args[byte >> 1], byte & 1
    if opcode == op.OR:
        left, right = value.args
        if _is_zero(left, byte):
            return right, byte
        return (left, byte) if _is_zero(right, byte) else None
    if opcode not in (op.AND, op.SHL, op.LSHR, op.FSHR) or value.args[-1].op != op.CONST:
        return None
    number = value.args[-1].imm
    if opcode == op.AND:
        return (value.args[0], byte) if number >> 8 * byte & 0xFF == 0xFF else None
    if number & 7 or number >= 32:
        return None
    moved = byte - (number >> 3) if opcode == op.SHL else byte + (number >> 3)
    if opcode == op.FSHR:
        return value.args[moved < 4], moved & 3
    return value.args[0], moved
