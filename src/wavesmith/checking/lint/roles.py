"""The parts that an instruction can play in a hazard, each as the registers concerned."""

from wavesmith.checking.lint.hazards import ANY, Registers
from wavesmith.checking.lint.steps import Step, span
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, AGPR_COUNT, EXEC, M0, VCC, VGPR0, VGPR_COUNT

SCALARS = span(0, VGPR0)
VGPRS = span(VGPR0, VGPR_COUNT)
VECTORS = VGPRS | span(AGPR0, AGPR_COUNT)
VCC_PAIR = span(VCC, 2)
EXEC_PAIR = span(EXEC, 2)
M0_ALONE = span(M0, 1)


def writes(units: int, registers: int = ANY, unless: int = 0) -> Registers:
    return lambda step: step.writes & registers if step.has(units) and not step.has(unless) else 0


def reads(units: int, registers: int = ANY, unless: int = 0) -> Registers:
    return lambda step: (
        (step.reads | step.kept) & registers if step.has(units) and not step.has(unless) else 0
    )


def touches(units: int, unless: int = 0) -> Registers:
    return lambda step: step.reads | step.writes if step.has(units) and not step.has(unless) else 0


def drains_lgkm(step: Step, target: Target) -> bool:
    return step.name == "s_waitcnt" and target.waits.unpack(step.immediate)[2] == 0


def of_unit(units: int) -> Registers:
    return lambda step: ANY if step.has(units) else 0


def named(*prefixes: str, role: Registers = lambda step: ANY) -> Registers:
    return lambda step: role(step) if step.name.startswith(prefixes) else 0


def slot(name: str) -> Registers:
    return lambda step: step.slots.get(name, 0)


def addend(step: Step) -> int:
    """A sparse matrix instruction adds to its result, and has an index in place of the addend."""
    return (step.kept or step.slots.get("src2", 0)) if step.has(Flag.MATRIX) else 0


def factors(step: Step) -> int:
    if not step.has(Flag.MATRIX):
        return 0
    a, b, a_scale, b_scale = (step.slots.get(f"src{n}", 0) for n in (0, 1, 3, 4))
    return step.reads if step.kept else a | b | a_scale | b_scale
