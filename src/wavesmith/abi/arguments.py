"""Where a kernel's arguments lie in their segment."""

from wavesmith.codeobject.identity import BARE, HSA, TRIPLE, named_system
from wavesmith.ir.types import align_up
from wavesmith.ir.values import Function, Module
from wavesmith.options import Options
from wavesmith.typed import Final, final

PRELOADED_DWORD: Final = "kernarg.dword."  # an input, followed by its number
READS_HIDDEN: Final = "wavesmith-reads-hidden"  # the attribute of a legal kernel that does


@final
class ArgumentPlace:
    def __init__(self, offset: int, size: int, align: int) -> None:
        self.offset = offset
        self.size = size
        self.align = align


def kernel_argument_layout(function: Function) -> tuple[list[ArgumentPlace], int]:
    """The place of each explicit argument in the segment, and where the last one ends."""
    places: list[ArgumentPlace] = []
    end = 0
    for argument, attributes in zip(function.arguments, function.parameters, strict=True):
        type, align = argument.type, argument.type.align
        if "byref" in attributes.words and attributes.pointee is not None:
            type = attributes.pointee
            align = int(attributes.words.get("align", type.align))
        places.append(ArgumentPlace(align_up(end, align), type.size, align))
        end = places[-1].offset + type.size
    return places, end


def system_of(module: Module, options: Options) -> str:
    """A module with no triple is taken to be for HSA."""
    return named_system(options.triple or module.triple or TRIPLE)


def explicit_offset(system: str) -> int:
    """With no operating system, the launch's sizes come before the arguments."""
    return 36 if system == BARE else 0


def hidden_offset(function: Function, system: str) -> int:
    """Where a kernel's hidden arguments start in the segment."""
    end = kernel_argument_layout(function)[1]
    return explicit_offset(system) + align_up(end, 8 if system == HSA else 4)


# Where older processors find these among the hidden arguments: the offset and the dwords.
HIDDEN_INPUTS: Final = {"private.base": (192, 1), "shared.base": (196, 1), "trap.queue": (200, 2)}
