"""A target: one processor with its modes chosen, its limits, and the way to its instructions."""

from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.target.catalog import PROCESSORS, Processor
from wavesmith.target.features import Feature
from wavesmith.target.instruction_set import InstructionSet
from wavesmith.target.instructions import Form, Instruction, Variant
from wavesmith.target.operands import OperandType, inline_code
from wavesmith.target.parameters import Parameters
from wavesmith.target.switches import effective_switches, parse_switches, withheld_patterns
from wavesmith.target.waits import WaitCounts
from wavesmith.typed import Final, final

# The settings of xnack and sramecc, numbered as in a code object's ELF flags.
UNSUPPORTED: Final = 0
ANY: Final = 1
DISABLED: Final = 2
ENABLED: Final = 3

_LATER_PROCESSORS: Final = ("gfx1251",)


@final
class Target(Parameters):
    """Everything that depends on `-mcpu` and `-mattr`. Get one from `get_target`."""

    def __init__(self, processor: Processor, switches: dict[str, bool]) -> None:
        self.processor = processor
        self.name = processor.name
        self.switches = switches  # the modes, and the optional features that are off
        self._bit = processor.bit

        self.wave_size = _wave_size(processor, switches)
        super().__init__(processor, self.wave_size)
        self.lane_mask_dwords = self.wave_size // 32
        self.xnack = self._setting(Feature.XNACK, "xnack")
        if self.xnack == ANY and not switches.get("xnack-support", True):
            self.xnack = DISABLED
        self.may_replay = self.xnack in (ANY, ENABLED)  # memory instructions, after a page fault
        self.sramecc = self._setting(Feature.SRAMECC, "sramecc")
        self.cu_mode = not self.has(Feature.WGP_MODE) or switches.get("cumode", False)
        self.tg_split = self.has(Feature.TG_SPLIT) and switches.get("tgsplit", False)
        self.splits_groups = self.tg_split or not self.cu_mode  # over several compute units
        self.lds_misaligned_bug = self.has(Feature.LDS_MISALIGNED_BUG) and not self.cu_mode
        self.precise_memory = switches.get("precise-memory", False)  # a wait after each access
        self.trap_handler = switches.get("trap-handler", True)  # without one, a trap ends the wave
        self.preloads = self._unless_off(Feature.KERNARG_PRELOAD, "kernarg-preload")
        self.packs_fp32 = self._unless_off(Feature.PACKED_FP32, "packed-fp32-ops")
        self.unaligned_global = self._unless_off(
            Feature.UNALIGNED_GLOBAL, "unaligned-access-mode", "unaligned-buffer-access"
        )
        self.unaligned_lds = self._unless_off(
            Feature.UNALIGNED_LDS, "unaligned-access-mode", "unaligned-ds-access"
        )
        self.unaligned_scratch = self._unless_off(
            Feature.UNALIGNED_SCRATCH, "unaligned-access-mode", "unaligned-scratch-access"
        )
        # Whether assembly may say v1.l and v1.h. Whole registers are always accepted.
        self.real_true16 = self.has(Feature.TRUE16) and switches.get(
            "real-true16", self.has(Feature.TRUE16_BY_DEFAULT)
        )

        self.instructions = InstructionSet(processor, self.wave_size, withheld_patterns(switches))
        self.codes = self.instructions.chip.codes  # see `hardware_codes`
        self.waits = WaitCounts(self.instructions.chip.layouts.get("waitcnt"))

    def has(self, feature: int) -> bool:
        return feature & self._bit != 0

    def instruction(self, name: str) -> Instruction | None:
        """The instruction of this canonical name, or None if the processor lacks it."""
        return self.instructions.find(name)

    def lacks(self, name: str) -> str:
        """The message for code that needs an instruction, or a `name:form`, that is not here."""
        feature = self.instructions.withholder(name)
        if feature:
            return f"unsupported operation with '{feature}' turned off: {name.replace(':', ' ')}"
        return f"unsupported operation on {self.name}, which has no {name}"

    def dual(
        self, first: Instruction, second: Instruction, variant: int = Variant.DUAL
    ) -> Form | None:
        """The form that issues these two together, or None if there is none."""
        return self.instructions.dual(first, second, variant)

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
    def isa_version(self) -> int:
        """As ROCm's device libraries number it."""
        major, minor, stepping = self.version
        return 1000 * major + 100 * minor + stepping

    @property
    def version(self) -> tuple[int, int, int]:
        """Major, minor and stepping; of a generic target, those of its group."""
        if self.processor.is_generic:
            return self.processor.generation, int(self.processor.group.partition(".")[2] or "0"), 0
        return self.processor.generation, int(self.name[-2]), int(self.name[-1], 16)

    def _unless_off(self, feature: int, *names: str) -> bool:
        return self.has(feature) and all(self.switches.get(name, True) for name in names)

    def _setting(self, feature: int, name: str) -> int:
        if not self.has(feature):
            return UNSUPPORTED
        if name not in self.switches:
            return ANY
        return ENABLED if self.switches[name] else DISABLED


def asked_wave_size(switches: dict[str, bool]) -> int:
    """0 if they do not say. Turning one size off asks for the other."""
    narrow, wide = switches.get("wavefrontsize32"), switches.get("wavefrontsize64")
    if narrow is None:
        return 0 if wide is None else 64 if wide else 32
    if wide is not None and narrow == wide:
        state = "set" if wide else "off"
        raise Error(f"wavefrontsize32 and wavefrontsize64 cannot both be {state}")
    return 32 if narrow else 64


def _wave_size(processor: Processor, switches: dict[str, bool]) -> int:
    asked = asked_wave_size(switches)
    size = asked or (32 if processor.has(Feature.WAVE32) else 64)
    if not processor.has(Feature.WAVE32 if size == 32 else Feature.WAVE64):
        raise Error(f"{processor.name} has no wavefrontsize{size}")
    return size


def find_processor(name: str) -> Processor:
    """The processor that has this name, or this marketing name."""
    for processor in PROCESSORS:
        if name == processor.name or name in processor.aliases:
            return processor
    if name in _LATER_PROCESSORS:
        raise Error(f"processor '{name}' is not supported")
    raise Error(f"unknown processor '{name}'; `wavesmith targets` lists the known ones")


_TARGETS: Final[dict[tuple[str, str], Target]] = {}


def stated_processor(ir: str) -> str:
    """The first that a function names, or else a triple such as amdgpu9.42, or nothing."""
    found = re.search(r'"target-cpu"\s*=\s*"(?!generic)([\w:+-]+)"', ir)
    if found is not None:
        return found[1]
    found = re.search(r'triple\s*=\s*"amdgpu(\d+)\.(\w\w)\b', ir)
    return "" if found is None else f"gfx{found[1]}{found[2]}"


def get_target(mcpu: str, mattr: str = "") -> Target:
    """The target for a processor or target id (`gfx942:xnack-`) and switches (`+cumode,-xnack`)."""
    key = (mcpu, mattr)
    if key not in _TARGETS:
        name, *settings = mcpu.split(":")
        processor = find_processor(name)
        switches = effective_switches(processor, parse_switches(mattr))
        for setting in settings:
            if setting[:-1] not in ("xnack", "sramecc") or setting[-1] not in "+-":
                raise Error(f"unknown setting '{setting}' in the target id '{mcpu}'")
            wanted = setting[-1] == "+"
            if switches.setdefault(setting[:-1], wanted) != wanted:
                raise Error(f"{setting[:-1]} is both on and off, in '{mcpu}' and its features")
        _TARGETS.setdefault(key, Target(processor, switches))
    return _TARGETS[key]
