"""A kernel's settings for a driver with no HSA: pairs of a register's address and its value."""

from wavesmith.codeobject.descriptor import encode_descriptor
from wavesmith.codeobject.elf import align_up, standard_section
from wavesmith.codeobject.output import Output
from wavesmith.codeobject.unit import Resources
from wavesmith.typed import Final

_PROGRAM_RESOURCES: Final = (0xB848, 0xB84C)
_SCRATCH_SIZE: Final = 0xB860
_SPILLED: Final = (4, 8)  # no registers: the driver only reports these
_IN_DESCRIPTOR: Final = 48  # where a descriptor has the same two words


def emit_registers(settings: dict[str, int], used: Resources, output: Output) -> None:
    """`settings` are those of a whole descriptor, or none for a function that is no kernel."""
    target = output.target
    values = [0] * 5
    if settings:
        words = encode_descriptor(settings, target)[_IN_DESCRIPTOR:]
        lds = align_up(used.lds_bytes, target.lds_granule) // target.lds_granule
        unit = target.scratch_granule
        scratch = align_up(used.scratch_bytes * target.wave_size, unit) // unit
        first, second = int.from_bytes(words[:4], "little"), int.from_bytes(words[4:8], "little")
        values = [first, second | lds << 15, scratch << 12, used.sgpr_spills, used.vgpr_spills]
    output.switch(standard_section(".AMDGPU.config"))
    for address, value in zip((*_PROGRAM_RESOURCES, _SCRATCH_SIZE, *_SPILLED), values, strict=True):
        output.value(address, 4)
        output.value(value, 4)
    output.switch(standard_section(".text"))
