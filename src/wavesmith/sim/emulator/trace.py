"""Observers of each instruction that runs: one writes a line for it, and one spoils its result."""

from collections.abc import Callable
from typing import TextIO

from wavesmith.errors import Error
from wavesmith.sim.emulator.memory import code_offset
from wavesmith.sim.emulator.program import Step
from wavesmith.sim.emulator.waves import Waves
from wavesmith.target.processors import Target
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
    output.write(f"{who:6} {code_offset(waves.at):6x}  {text:56} {values}".rstrip() + "\n")


def flip_bit(target: Target, name: str) -> Callable[[Waves, Step], None]:
    """As faulty hardware might: the lowest bit that this instruction gives a wave's first lane."""
    if (instruction := target.instruction(name)) is None:
        raise Error(f"{target.name} has no instruction '{name}'")

    def flip(waves: Waves, step: Step) -> None:
        written = step.site.writes >> VGPR0
        if written and step.site.inst.form.instruction is instruction:
            number = VGPR0 + (written & -written).bit_length() - 1
            waves.write(number, waves.vectors[number] ^ (waves.lane_numbers == 0))

    return flip
