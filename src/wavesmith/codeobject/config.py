"""`.AMDGPU.config`, for Mesa and for no operating system: a register's address, then its value."""

from wavesmith.codeobject.elf import align_up, standard_section
from wavesmith.codeobject.output import Output
from wavesmith.codeobject.stages import STAGES, Program
from wavesmith.typed import Final

CONFIG: Final = ".AMDGPU.config"
COMPUTE_SCRATCH: Final = 0x2E18
GRAPHICS_SCRATCH: Final = 0xA1BA
SCRATCH_SHIFT: Final = 12
SPILLED_SGPRS: Final = 1  # this and the next are no registers: the driver only reports them
SPILLED_VGPRS: Final = 2
_COUNTS: Final = 0x3FF  # the driver sets a graphics stage's modes


def emit_config(program: Program | None, output: Output) -> None:
    """A function that is no program gets zeros."""
    first = STAGES["cs"].resources
    values = dict.fromkeys([first, first + 1, COMPUTE_SCRATCH, SPILLED_SGPRS, SPILLED_VGPRS], 0)
    if program is not None:
        values = _registers(program, output)
    output.switch(standard_section(CONFIG))
    for number, value in values.items():
        output.value(4 * number, 4)
        output.value(value, 4)


def _registers(program: Program, output: Output) -> dict[int, int]:
    used, launch, first = program.used, program.launch, program.stage.resources
    unit = output.target.scratch_granule
    scratch = align_up(used.scratch_bytes * output.target.wave_size, unit) // unit << SCRATCH_SHIFT
    spills = {SPILLED_SGPRS: used.sgpr_spills, SPILLED_VGPRS: used.vgpr_spills}
    if launch.is_called:
        return {first: 0, GRAPHICS_SCRATCH: 0, SPILLED_SGPRS: 0, SPILLED_VGPRS: 0}
    if launch.stage == "cs":
        return {first: program.first, first + 1: program.second, COMPUTE_SCRATCH: scratch} | spills
    values = {first: program.first & _COUNTS, GRAPHICS_SCRATCH: scratch}
    if launch.stage == "ps":
        values[first + 1] = program.second & ~1
    return values | program.input_registers() | spills
