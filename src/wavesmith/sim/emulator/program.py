"""A kernel's code as steps: each instruction is decoded and bound once, when it first runs."""

from functools import lru_cache

from wavesmith.mc.decoder import decode
from wavesmith.mc.printer import format_instruction
from wavesmith.sim.emulator import timing
from wavesmith.sim.emulator.binding import bind
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.emulator.memory import CODE_BASE
from wavesmith.sim.emulator.site import Site, register_set, writes_to
from wavesmith.sim.emulator.waves import Waves
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, FLAT_SCRATCH, OFF, VCC, VGPR0, register_name

_SIZES = (4, 8, 12, 16)
_MOST_SHARED_STEPS = 20_000


class Step:
    """One instruction, ready to run."""

    __slots__ = ("cost", "cycles", "run", "site", "size", "touches")

    def __init__(self, site: Site) -> None:
        self.site = site
        self.size = site.inst.size()
        self.cost = timing.cost(site.inst, site.target)
        self.cycles = self.cost.issue
        self.run = bind(site)
        self.touches = site.reads | site.writes | writes_to(site.writes)


@lru_cache(maxsize=8)
def _shared_steps(target: Target, mode: int) -> dict[bytes, Step]:
    return {}


def _step_for(code: bytes, target: Target, mode: int) -> Step:
    """The step for the instruction that `code` starts with. Binding costs as much as fifty runs."""
    shared = _shared_steps(target, mode)
    for size in _SIZES:
        if step := shared.get(code[:size]):
            return step
    inst = decode(code, 0, target)
    if inst is None:
        raise Violation(f"these bytes are no {target.name} instruction")
    if len(shared) >= _MOST_SHARED_STEPS:
        shared.clear()
    step = shared[code[: inst.size()]] = Step(Site(target, inst, mode))
    return step


class Budget:
    """The registers that the kernel descriptor asks for. Any other is another wave's."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self.kernel = kernel
        self.vector_numbers = [
            *range(VGPR0, VGPR0 + kernel.vgprs),
            *range(AGPR0, AGPR0 + kernel.agprs),
        ]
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
            special = 6 if self.kernel.target.has(Feature.GFX8_INSTS) else 4
        elif used & register_set(VCC, 2):
            special = 2
        if numbered + special > owned:
            note = f", of which special registers take {special}" if special else ""
            raise Violation(f"s{numbered - 1} is beyond the descriptor's {owned} SGPRs{note}")


class Program:
    """Steps depend on the float mode, so there is a table of them for each mode that occurs."""

    base = CODE_BASE

    def __init__(self, kernel: LoadedKernel) -> None:
        self.kernel = kernel
        self.target = kernel.target
        self.budget = Budget(kernel)
        self.reached: dict[int, Step] = {}  # by address, in whichever mode
        self._steps: dict[int, dict[int, Step]] = {}

    def steps_in(self, mode: int) -> dict[int, Step]:
        return self._steps.setdefault(mode, {})

    def decode(self, waves: Waves) -> Step:
        """The step at the waves' program counter."""
        if not self._is_code(waves.pc):
            raise Violation(f"execution goes on at {waves.pc:#x}, where there is no code")
        waves.at = waves.pc
        offset = waves.pc - self.base
        step = _step_for(self.kernel.image[offset : offset + _SIZES[-1]], self.target, waves.mode)
        self.budget.check(step.site.reads | step.site.writes)
        self.reached[waves.pc] = self.steps_in(waves.mode)[waves.pc] = step
        return step

    def _is_code(self, address: int) -> bool:
        for span in self.kernel.code_spans:
            if address - self.base in span:
                return address % 4 == 0
        return False

    def text(self, address: int) -> str:
        offset = address - self.base
        inst = decode(self.kernel.image, offset, self.target)
        if inst is None:
            return f".long {int.from_bytes(self.kernel.image[offset : offset + 4], 'little'):#010x}"
        return format_instruction(inst, self.target)

    def describe(self, address: int) -> str:
        """The instruction, and its address as a disassembly of the code object shows it."""
        return f"'{self.text(address)}' at {address - self.base:#x}"
