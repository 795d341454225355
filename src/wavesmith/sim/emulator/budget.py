"""The registers that a kernel's descriptor asks for. Any other is another wave's."""

from wavesmith.sim.emulator.counters import register_set
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.target.registers import AGPR0, FLAT_SCRATCH, OFF, VCC, VGPR0, register_name


class Budget:
    def __init__(self, kernel: LoadedKernel) -> None:
        self.kernel = kernel
        owned = register_set(VGPR0, kernel.vgprs) | register_set(AGPR0, kernel.agprs)
        self.foreign = register_set(VGPR0, OFF - VGPR0) & ~owned
        self.used = 0

    def check(self, registers: int) -> None:
        if not registers & ~self.used:
            return
        kernel = self.kernel
        if registers & self.foreign:
            number = (registers & self.foreign).bit_length() - 1
            owned = f"{kernel.vgprs} VGPRs" if number < AGPR0 else f"{kernel.agprs} AGPRs"
            raise Violation(f"{register_name(number)} is beyond the descriptor's {owned}")
        if kernel.sgprs is not None:
            self._check_scalars(self.used | registers, kernel.sgprs)
        self.used |= registers

    def _check_scalars(self, used: int, owned: int) -> None:
        """Before GFX10, vcc and flat_scratch take up the last of a wave's SGPRs."""
        numbered, special = (used & register_set(0, VCC)).bit_length(), 0
        if used & register_set(FLAT_SCRATCH, 2):
            special = self.kernel.target.flat_scratch_sgprs
        elif used & register_set(VCC, 2):
            special = 2
        if numbered + special > owned:
            note = f", of which special registers take {special}" if special else ""
            raise Violation(f"s{numbered - 1} is beyond the descriptor's {owned} SGPRs{note}")
