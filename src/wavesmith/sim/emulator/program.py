"""A kernel's code as steps: each instruction is decoded and bound once, when it first runs."""

from collections import defaultdict
from functools import lru_cache

from wavesmith.mc.decoder import decode
from wavesmith.mc.high_vgprs import from_mode_register, under_mode
from wavesmith.mc.parser import parse_instruction
from wavesmith.sim.emulator.binding import bind
from wavesmith.sim.emulator.budget import Budget
from wavesmith.sim.emulator.counters import register_set, writes_to
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.emulator.site import Action, Site
from wavesmith.sim.emulator.waves import Waves
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import OFF

ACCESSES = Flag.LDS | Flag.VMEM | Flag.SMEM
_SIZES = (4, 8, 12, 16, 20)
_MOST_SHARED_STEPS = 20_000
_LONGEST_STRETCH = 64


class Step:
    """One instruction, ready to run."""

    __slots__ = ("is_recorded", "run", "site", "size", "touches")

    def __init__(self, site: Site) -> None:
        self.site = site
        self.size = site.inst.size()
        self.is_recorded = bool(site.flags & (Flag.BRANCH | ACCESSES))  # for the timing model
        self.run = bind(site)
        self.touches = site.reads | site.writes | writes_to(site.writes)


class Stretch:
    """Arithmetic steps in a row. They neither fault nor branch, so one check serves them all."""

    __slots__ = ("actions", "addresses", "end", "length", "touches")

    def __init__(self, steps: dict[int, Step], address: int) -> None:
        self.actions: list[Action] = []
        self.addresses: list[int] = []
        self.touches = 0
        while len(self.actions) < _LONGEST_STRETCH and (step := steps.get(address)):
            if not step.site.is_arithmetic:
                break
            self.actions.append(step.run)
            self.addresses.append(address)
            self.touches |= step.touches
            address += step.size
        self.length, self.end = len(self.actions), address


@lru_cache(maxsize=64)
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
    if target.has(Feature.HIGH_VGPRS):
        inst = under_mode(inst, from_mode_register(mode))
    if len(shared) >= _MOST_SHARED_STEPS:
        shared.clear()
    step = shared[code[: inst.size()]] = Step(Site(target, inst, mode))
    return step


class Program:
    """Steps depend on the MODE register, so there is a table of them for each mode that occurs."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self.kernel = kernel
        self.budget = Budget(kernel)
        self.reached: dict[int, Step] = {}  # by address, in whichever mode
        self.steps: dict[int, dict[int, Step]] = defaultdict(dict)  # by mode and address
        self.stretches: dict[int, dict[int, Stretch]] = defaultdict(dict)  # likewise

    def decode(self, waves: Waves) -> Step:
        """The step at the waves' program counter."""
        if waves.pc == self.kernel.end:
            return self._hand_over(waves)
        if not self._is_code(waves.pc):
            raise Violation(f"execution goes on at {waves.pc:#x}, where there is no code")
        waves.at = waves.pc
        return self.step_at(waves.pc, waves.mode)

    def _hand_over(self, waves: Waves) -> Step:
        """A shader that runs off its end must leave its registers ready for the next part."""
        target = self.kernel.target
        site = Site(target, parse_instruction("s_endpgm", target), waves.mode)
        site.reads = site.writes = register_set(0, OFF)
        site.check_waits(waves)
        return Step(site)

    def step_at(self, address: int, mode: int) -> Step:
        kernel, offset = self.kernel, address - self.kernel.base
        step = _step_for(kernel.image[offset : offset + _SIZES[-1]], kernel.target, mode)
        self.budget.check(step.site.reads | step.site.writes)
        self.reached[address] = self.steps[mode][address] = step
        return step

    def _is_code(self, address: int) -> bool:
        for span in self.kernel.code_spans:
            if address in span:
                return address % 4 == 0
        return False
