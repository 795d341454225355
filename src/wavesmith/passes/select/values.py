"""Where the selector keeps each value of the function."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1
from wavesmith.ir.values import Function, Value
from wavesmith.machine.code import SCALAR
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.emitter import Emitter
from wavesmith.typed import Callable, Final, final

_NOT_YET: Final[list[int]] = []


@final
class Values:
    def __init__(
        self,
        function: Function,
        emitter: Emitter,
        banks: list[int],
        address: Callable[[Value], list[int]],
    ) -> None:
        self.function = function
        self.emitter = emitter
        self.address = address  # makes that of a symbol
        self.banks = banks
        self.has_whole_wave = False
        self.fused: set[Value] = set()  # their instruction does an operand's work too
        self.dwords = [_NOT_YET] * len(banks)

    def add(self, value: Value, bank: int, dwords: list[int]) -> Value:
        """Take in a value that is not the function's."""
        value.id = len(self.banks)
        self.banks.append(bank)
        self.dwords.append(dwords)
        return value

    def of(self, value: Value) -> list[int]:
        if value.id >= 0:
            return self.dwords[value.id]
        count = self.size_of(value)
        if value.op == op.CONST:
            return dw.constant(-value.imm if value.type is I1 else value.imm, count)
        if value.op == op.ADDRESS:
            return self.address(value)
        return [dw.ANYTHING] * count

    def size_of(self, value: Value) -> int:
        return self.emitter.mask_dwords if value.type is I1 else value.type.dwords

    def is_in_vgpr(self, value: Value) -> bool:
        """A value of the vector bank may still turn out to be a constant, or to be in an SGPR."""
        return value.id >= 0 and self.emitter.bank_of(self.dwords[value.id][0]) != SCALAR

    def is_vector(self, value: Value) -> bool:
        return value.id >= 0 and self.banks[value.id] != SCALAR
