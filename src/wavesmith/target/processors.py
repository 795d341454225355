"""A target: one processor with its modes chosen, its limits, and the way to its instructions."""

from typing import Final, final

from wavesmith.errors import Error
from wavesmith.target.catalog import PROCESSORS, Processor
from wavesmith.target.features import Feature
from wavesmith.target.instruction_set import InstructionSet
from wavesmith.target.instructions import Form, Instruction
from wavesmith.target.operands import OperandType, inline_code
from wavesmith.target.waits import WaitCounts

# The settings of xnack and sramecc, numbered as in a code object's ELF flags.
UNSUPPORTED: Final = 0
ANY: Final = 1
DISABLED: Final = 2
ENABLED: Final = 3

_LATER_PROCESSORS: Final = ("gfx1250", "gfx1251")


@final
class Target:
    """Everything that depends on `-mcpu` and `-mattr`. Get one from `get_target`."""

    def __init__(self, processor: Processor, switches: dict[str, bool]) -> None:
        self.processor = processor
        self.name = processor.name
        self.generation = processor.generation
        self.elf_machine = processor.elf_machine
        self.switches = switches  # every `-mattr` entry, whether or not it means anything here
        self._bit = processor.bit

        self.wave_size = _wave_size(processor, switches)
        self.lane_mask_dwords = self.wave_size // 32
        self.xnack = self._setting(Feature.XNACK, "xnack")
        self.sramecc = self._setting(Feature.SRAMECC, "sramecc")
        self.cu_mode = not self.has(Feature.GFX10_INSTS) or switches.get("cumode", False)
        self.tg_split = self.has(Feature.TG_SPLIT) and switches.get("tgsplit", False)
        # Whether assembly may say v1.l and v1.h. Whole registers are always accepted.
        self.real_true16 = self.has(Feature.TRUE16) and switches.get(
            "real-true16", self.has(Feature.TRUE16_BY_DEFAULT)
        )

        self.addressable_sgprs = 106 if self.generation >= 10 else 102  # vcc comes on top
        if self.generation <= 7:
            self.addressable_sgprs = 104
        self.total_sgprs = 800 if self.generation >= 8 else 512  # per SIMD; no limit from GFX10
        self.sgpr_granule = 16 if self.generation >= 8 else 8
        self.addressable_vgprs = 256
        self.addressable_agprs = 256 if self.has(Feature.AGPRS) else 0
        self.total_vgprs, self.vgpr_granule = self._vgpr_file()  # per lane of a SIMD
        self.max_waves = self._max_waves()  # per SIMD
        self.lds_bytes, self.lds_granule = self._lds()  # the most that one work-group may have
        self.constant_bus_limit = 2 if self.has(Feature.TWO_CONSTANT_BUS_READS) else 1

        self.waits = WaitCounts(self.generation)
        self.instructions = InstructionSet(processor, self.wave_size)
        self.codes = self.instructions.chip.codes  # see `hardware_codes`

    def has(self, feature: int) -> bool:
        return feature & self._bit != 0

    def instruction(self, name: str) -> Instruction | None:
        """The instruction of this canonical name, or None if the processor lacks it."""
        return self.instructions.find(name)

    def dual(self, first: Instruction, second: Instruction) -> Form | None:
        """The form that issues these two together, or None if there is none."""
        return self.instructions.dual(first, second)

    def inline_code(self, bits: int, operand: OperandType) -> int:
        """The inline constant that gives `bits` in `operand`, or NO_CODE."""
        return inline_code(bits, operand, self.has(Feature.INV_2PI))

    @property
    def id(self) -> str:
        """The target id, such as `gfx942:sramecc+:xnack-`."""
        settings = (("sramecc", self.sramecc), ("xnack", self.xnack))
        return self.name + "".join(
            [
                f":{name}{'+' if value == ENABLED else '-'}"
                for name, value in settings
                if value > ANY
            ]
        )

    @property
    def version(self) -> tuple[int, int, int]:
        """Major, minor and stepping; of a generic target, those of its group."""
        if self.name.endswith("-generic"):
            return self.generation, int(self.processor.group.partition(".")[2] or "0"), 0
        return self.generation, int(self.name[-2]), int(self.name[-1], 16)

    def _setting(self, feature: int, name: str) -> int:
        if not self.has(feature):
            return UNSUPPORTED
        if name not in self.switches:
            return ANY
        return ENABLED if self.switches[name] else DISABLED

    def _vgpr_file(self) -> tuple[int, int]:
        if self.has(Feature.UNIFIED_VGPR_FILE):
            return 512, 8
        if not self.has(Feature.GFX10_INSTS):
            return 256, 4
        scale = 64 // self.wave_size
        if self.has(Feature.LARGE_VGPR_FILE):
            return 768 * scale, 12 * scale
        return 512 * scale, (8 if self.has(Feature.GFX10_3_INSTS) else 4) * scale

    def _max_waves(self) -> int:
        if self.has(Feature.GFX10_INSTS):
            return 16 if self.has(Feature.GFX10_3_INSTS) else 20
        return 8 if self.has(Feature.GFX90A_INSTS) else 10

    def _lds(self) -> tuple[int, int]:
        if self.has(Feature.GFX950_INSTS):
            return 163840, 1280
        return (65536, 512) if self.has(Feature.GFX7_INSTS) else (32768, 256)


def _wave_size(processor: Processor, switches: dict[str, bool]) -> int:
    wants_32 = switches.get("wavefrontsize32", False)
    wants_64 = switches.get("wavefrontsize64", False)
    if wants_32 and wants_64:
        raise Error("wavefrontsize32 and wavefrontsize64 cannot both be set")
    if processor.has(Feature.WAVE32):
        return 64 if wants_64 else 32
    if wants_32:
        raise Error(f"{processor.name} has no wavefrontsize32")
    return 64


def find_processor(name: str) -> Processor:
    """The processor that has this name, or this marketing name."""
    for processor in PROCESSORS:
        if name == processor.name or name in processor.aliases:
            return processor
    if name in _LATER_PROCESSORS:
        raise Error(f"processor '{name}' is not supported")
    raise Error(f"unknown processor '{name}'; `wavesmith targets` lists the known ones")


_TARGETS: Final[dict[tuple[str, str], Target]] = {}


def get_target(mcpu: str, mattr: str = "") -> Target:
    """The target for a processor or target id (`gfx942:xnack-`) and switches (`+cumode,-xnack`)."""
    key = (mcpu, mattr)
    if key not in _TARGETS:
        name, *settings = mcpu.split(":")
        switches = {}
        for setting in settings:
            if setting[:-1] not in ("xnack", "sramecc") or setting[-1] not in "+-":
                raise Error(f"unknown setting '{setting}' in the target id '{mcpu}'")
            switches[setting[:-1]] = setting[-1] == "+"
        for switch in mattr.replace(",", " ").split():
            switches[switch.lstrip("+-")] = switch[0] != "-"
        _TARGETS[key] = Target(find_processor(name), switches)
    return _TARGETS[key]
