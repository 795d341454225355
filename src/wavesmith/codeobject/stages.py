"""The hardware's shader stages, and the registers by which a graphics driver sets each up."""

from wavesmith.codeobject.descriptor import encode_descriptor
from wavesmith.codeobject.elf import align_up
from wavesmith.codeobject.unit import Launch, Resources
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

# Registers are numbered in dwords.
INPUTS_ENABLED: Final = 0xA1B3
INPUTS_PLACED: Final = 0xA1B4
_IN_DESCRIPTOR: Final = 48  # where a descriptor has a compute stage's two words
_COUNTS_AND_MODES: Final = 0xFFFFFF  # the bits of the first that every stage has
_EXTRA_LDS: Final = 8
_COMPUTE_LDS: Final = 15


@final
class Stage:
    """`resources` is the first of its two program registers. The rest place its flags, if any."""

    def __init__(self, resources: int, ordered: int, wgp: int, wave32: tuple[int, int]) -> None:
        self.resources = resources
        self.ordered = ordered
        self.wgp = wgp
        self.wave32 = wave32  # a register and a mask


# In the order of PAL's oldest metadata.
STAGES: Final = {
    "ls": Stage(0x2D4A, 0, 0, (0, 0)),
    "hs": Stage(0x2D0A, 1 << 24, 1 << 26, (0xA2D5, 1 << 21)),
    "es": Stage(0x2CCA, 0, 0, (0, 0)),
    "gs": Stage(0x2C8A, 1 << 25, 1 << 27, (0xA2D5, 1 << 22)),
    "vs": Stage(0x2C4A, 1 << 27, 0, (0xA2D5, 1 << 23)),
    "ps": Stage(0x2C0A, 1 << 25, 0, (0xA1B6, 1 << 15)),
    "cs": Stage(0x2E12, 1 << 30, 1 << 29, (0x2E00, 1 << 15)),
}


@final
class Program:
    """A function as its stage runs it. `settings` are those of a whole kernel descriptor."""

    def __init__(
        self, name: str, launch: Launch, used: Resources, settings: dict[str, int], target: Target
    ) -> None:
        self.name = name
        self.launch = launch
        self.used = used
        self.settings = settings
        self.stage = STAGES[launch.stage]
        self.lds_blocks = align_up(used.lds_bytes, target.lds_granule) // target.lds_granule
        self.extra_lds_unit = target.lds_granule << target.has(Feature.WIDE_EXTRA_LDS)
        self.extra_lds = align_up(used.lds_bytes, self.extra_lds_unit) // self.extra_lds_unit
        words = int.from_bytes(encode_descriptor(settings, target)[_IN_DESCRIPTOR:][:8], "little")
        self.first, self.second = words & 0xFFFFFFFF, words >> 32 | self.lds_blocks << _COMPUTE_LDS
        if launch.stage != "cs":
            self.first &= _COUNTS_AND_MODES
            self.first |= self.stage.ordered * settings.get("memory_ordered", 0)
            self.first |= self.stage.wgp * settings.get("workgroup_processor_mode", 0)
            self.second &= 1  # whether it has a stack
        if launch.stage == "ps":
            self.second |= self.extra_lds << _EXTRA_LDS

    def input_registers(self) -> dict[int, int]:
        launch = self.launch
        inputs = {INPUTS_ENABLED: launch.inputs_enabled, INPUTS_PLACED: launch.inputs_placed}
        return inputs if launch.stage == "ps" else {}
