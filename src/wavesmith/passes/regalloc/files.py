"""The places that one bank may use."""

from wavesmith.codeobject.occupancy import occupancy, sgpr_budget, vgpr_budget
from wavesmith.machine.code import FIRST_PLACE, SCALAR, VECTOR, MachineFunction
from wavesmith.target.features import Feature
from wavesmith.target.registers import VCC, scalar_alignment
from wavesmith.typed import final


@final
class File:
    """Its first `limit` registers that are not reserved; for the scalar bank, vcc too."""

    def __init__(self, function: MachineFunction, bank: int, limit: int, reserved: int) -> None:
        self.bank = bank
        self.target = target = function.target
        self.is_kernel = function.is_kernel
        self.waves = max(function.max_waves, 1)
        self.pair_banks = 0  # where instructions issue in pairs: the banks that tell sources apart
        if bank == VECTOR and target.has(Feature.DUAL_ISSUE) and target.wave_size == 32:
            self.pair_banks = 2 if target.has(Feature.DUAL_PARITY_BUG) else 4
        self.has_wait_states = target.has(Feature.MFMA)
        self.first = FIRST_PLACE[bank]
        self.limit = limit
        reserved >>= self.first
        self.usable = [not reserved >> place & 1 for place in range(limit)]
        if bank == SCALAR:
            has_pair = function.target.wave_size == 64 and not reserved >> VCC + 1 & 1
            self.usable += [False] * (VCC - limit) + [True, has_pair]
        self.order = [place for place, usable in enumerate(self.usable) if usable]
        self._aligned = function.target.has(Feature.ALIGNED_VGPRS)

    def paid_for(self, count: int) -> int:
        """How many places cost no more than `count` do. A function's callers pay for each."""
        target = self.target
        if not self.is_kernel or (self.bank != SCALAR and self.bank != VECTOR):
            return count
        if self.bank == VECTOR:
            waves = min(occupancy(target, count), self.waves)
            return max(count, vgpr_budget(target, waves))
        if not target.has(Feature.ALLOCATED_SGPRS):
            return max(count, self.limit)
        budgets = [sgpr_budget(target, waves, True) for waves in range(self.waves, 0, -1)]
        return min([budget for budget in budgets if budget >= count], default=count)

    def alignment(self, size: int) -> int:
        if self.bank == SCALAR:
            return scalar_alignment(size)
        return 2 if size > 1 and self._aligned else 1

    def places_in(self, mask: int) -> list[int]:
        """The usable places among these operand numbers."""
        mask >>= self.first
        return [place for place in self.order if mask >> place & 1]
