"""The places that one bank may use."""

from typing import final

from wavesmith.machine.code import FIRST_PLACE, SCALAR, VECTOR, MachineFunction
from wavesmith.target.features import Feature
from wavesmith.target.registers import VCC, scalar_alignment


@final
class File:
    """Its first `limit` registers that are not reserved; for the scalar bank, vcc too."""

    def __init__(self, function: MachineFunction, bank: int, limit: int, reserved: int) -> None:
        self.bank = bank
        has_pairs = function.target.has(Feature.DUAL_ISSUE) and function.target.wave_size == 32
        self.issues_in_pairs = bank == VECTOR and has_pairs
        self.first = FIRST_PLACE[bank]
        self.limit = limit
        reserved >>= self.first
        self.usable = [not reserved >> place & 1 for place in range(limit)]
        if bank == SCALAR:
            has_pair = function.target.wave_size == 64 and not reserved >> VCC + 1 & 1
            self.usable += [False] * (VCC - limit) + [True, has_pair]
        self.order = [place for place, usable in enumerate(self.usable) if usable]
        self._aligned = function.target.has(Feature.ALIGNED_VGPRS)

    def alignment(self, size: int) -> int:
        if self.bank == SCALAR:
            return scalar_alignment(size)
        return 2 if size > 1 and self._aligned else 1

    def places_in(self, mask: int) -> list[int]:
        """The usable places among these operand numbers."""
        mask >>= self.first
        return [place for place in self.order if mask >> place & 1]
