"""Where a kernel's arguments lie in their segment."""

from wavesmith.ir.types import align_up
from wavesmith.ir.values import Function, Module
from wavesmith.options import Options
from wavesmith.typed import Final, final

PRELOADED_DWORD: Final = "kernarg.dword."  # an input, followed by its number
READS_HIDDEN: Final = "wavesmith-reads-hidden"  # the attribute of a legal kernel that does
BARE_HEADER: Final = 36  # with no HSA, the launch's sizes come before the arguments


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


def is_hsa(module: Module, options: Options) -> bool:
    """A module with no triple is taken to be for HSA."""
    triple = options.triple or module.triple
    return not triple or "-amdhsa" in triple


def hidden_offset(function: Function, for_hsa: bool) -> int:
    """Where a kernel's hidden arguments start in the segment."""
    end = kernel_argument_layout(function)[1]
    return align_up(end, 8) if for_hsa else BARE_HEADER + align_up(end, 4)


# Where older processors find these among the hidden arguments: the offset and the dwords.
HIDDEN_INPUTS: Final = {"private.base": (192, 1), "shared.base": (196, 1), "trap.queue": (200, 2)}
