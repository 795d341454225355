"""A line of text for each instruction that runs, with the values that it wrote."""

from typing import TextIO

from wavesmith.sim.emulator.memory import CODE_BASE
from wavesmith.sim.emulator.program import Step
from wavesmith.sim.emulator.waves import Waves
from wavesmith.target.registers import OPERAND_COUNT, VGPR0, register_name

_LANES_SHOWN = 4


def _value(waves: Waves, number: int) -> str:
    """In the first of the waves; for a vector register, in its first few active lanes."""
    if number < VGPR0:
        value = waves.scalars[number]
        return f"{value[0] if type(value) is list else value:x}"
    lanes = waves.vectors[number][: waves.wave_size]
    if waves.active is not None:
        lanes = lanes[waves.active[: waves.wave_size]]
    return "[" + " ".join(f"{value:x}" for value in lanes[:_LANES_SHOWN]) + "]"


def write_trace(output: TextIO, waves: Waves, step: Step) -> None:
    written = [number for number in range(OPERAND_COUNT) if step.site.writes >> number & 1]
    values = " ".join(f"{register_name(number)}={_value(waves, number)}" for number in written)
    who = f"w{waves.ids[0]}" + (f"+{waves.count - 1}" if waves.count > 1 else "")
    text = waves.residents.kernel.text(waves.at)
    output.write(f"{who:6} {waves.at - CODE_BASE:6x}  {text:56} {values}".rstrip() + "\n")
