"""LLVM's calling conventions for AMDGPU functions: which register holds what, and who saves it.

There is C's, and one for the functions that shaders call, which get no inputs from the hardware.
Sets of registers are those of `machine.places`.
"""

from wavesmith.ir.types import align_up
from wavesmith.ir.values import Attributes
from wavesmith.machine.places import places_in, span
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import (
    AGPR0,
    AGPR_COUNT,
    LOW_VGPRS,
    SGPR_COUNT,
    VCC,
    VGPR0,
    VGPR_COUNT,
)
from wavesmith.typed import Final, final

SCRATCH_RESOURCE: Final = 0  # s[0:3], where private memory is reached through a buffer
RETURN_ADDRESS: Final = 30
STACK_POINTER: Final = 32
FRAME_POINTER: Final = 33
WORKITEM_IDS: Final = VGPR0 + 31  # x, y and z, ten bits each
STACK_ALIGNMENT: Final = 16
RESULT_REGISTERS: Final = 32
MAX_BYVAL_BYTES: Final = 1 << 16
GRAPHICS: Final = "amdgpu_gfx"
CONVENTIONS: Final = ("", "ccc", "fastcc", "coldcc", "spir_func", GRAPHICS)  # the others are C's

# What a function gets from its kernel in SGPRs: the input, its place, its dwords, and the attribute
# that gives the place up to `inreg` arguments.
SCALAR_INPUTS: Final = (
    ("dispatch.ptr", 4, 2, "amdgpu-no-dispatch-ptr"),
    ("queue.ptr", 6, 2, "amdgpu-no-queue-ptr"),
    ("implicitarg.ptr", 8, 2, "amdgpu-no-implicitarg-ptr"),
    ("dispatch.id", 10, 2, "amdgpu-no-dispatch-id"),
    ("workgroup.id.x", 12, 1, "amdgpu-no-workgroup-id-x"),
    ("workgroup.id.y", 13, 1, "amdgpu-no-workgroup-id-y"),
    ("workgroup.id.z", 14, 1, "amdgpu-no-workgroup-id-z"),
    ("lds.kernel.id", 15, 1, "amdgpu-no-lds-kernel-id"),
)
WORKITEM_INPUTS: Final = ("workitem.id.x", "workitem.id.y", "workitem.id.z")

IN_MEMORY: Final = -1


def _stripes(first: int, end: int) -> int:
    """Eight registers out of every sixteen."""
    return sum([span(start, 8) for start in range(first, end, 16)])


ALL_SGPRS: Final = span(0, SGPR_COUNT)
ALL_VGPRS: Final = span(VGPR0, VGPR_COUNT)
ALL_AGPRS: Final = span(AGPR0, AGPR_COUNT)
_SAVED_SGPRS: Final = _stripes(32, 96) | span(96, SGPR_COUNT - 96)
_GRAPHICS_SGPRS: Final = span(4, 26)  # for arguments, and yet saved
_SAVED_FOR_GRAPHICS: Final = _GRAPHICS_SGPRS | span(STACK_POINTER, 2) | span(64, SGPR_COUNT - 64)
_SAVED_VGPRS: Final = _stripes(VGPR0 + 40, VGPR0 + LOW_VGPRS)
_SAVED_AGPRS: Final = span(AGPR0 + 32, AGPR_COUNT - 32)


def uses_scratch_buffer(target: Target) -> bool:
    return not target.has(Feature.ARCHITECTED_FLAT_SCRATCH)


def stack_scale(target: Target) -> int:
    """A buffer interleaves the lanes' dwords, and the stack pointer counts the bytes of all."""
    return target.wave_size if uses_scratch_buffer(target) else 1


def callee_saved(target: Target, is_graphics: bool) -> int:
    """What a call leaves as it was. The inactive lanes of every VGPR are kept too."""
    saved = (_SAVED_FOR_GRAPHICS if is_graphics else _SAVED_SGPRS) | _SAVED_VGPRS
    if target.has(Feature.UNIFIED_VGPR_FILE):
        saved |= _SAVED_AGPRS
    return saved


def call_clobbers(target: Target, is_graphics: bool) -> int:
    places = ALL_SGPRS | span(VCC, 2) | span(VGPR0, target.addressable_vgprs)
    if target.has(Feature.AGPRS):
        places |= ALL_AGPRS
    if uses_scratch_buffer(target):
        places &= ~span(SCRATCH_RESOURCE, 4)
    return places & ~callee_saved(target, is_graphics)


@final
class Location:
    """Where an argument is: a register, or `size` bytes at `offset` from the stack pointer."""

    def __init__(self, place: int, offset: int = 0, size: int = 4, by_value: bool = False) -> None:
        self.place = place
        self.offset = offset
        self.size = size
        self.by_value = by_value  # the argument is the address of these bytes


@final
class Signature:
    """The locations of flattened arguments. `words` are the callee's attributes."""

    def __init__(
        self, target: Target, parameters: list[Attributes], words: dict[str, str], is_graphics: bool
    ) -> None:
        self.locations: list[Location] = []
        self.stack_bytes = 0
        self.places = 0  # the registers that hold arguments
        sgprs = places_in(_GRAPHICS_SGPRS)[::-1] if is_graphics else _argument_sgprs(target, words)
        vgprs = list(range(WORKITEM_IDS - (not is_graphics), VGPR0 - 1, -1))
        for parameter in parameters:
            words = parameter.words
            if "byval" in words:
                assert parameter.pointee is not None
                align = int(words.get("align") or parameter.pointee.align)
                self._push(max(parameter.pointee.size, 4), max(align, 4), True)
            elif "inreg" in words and sgprs:
                self._pass_in(sgprs.pop())
            elif vgprs and not (is_graphics and "inreg" in words):
                self._pass_in(vgprs.pop())
            else:
                self._push(4, 4, False)

    def _pass_in(self, place: int) -> None:
        self.locations.append(Location(place))
        self.places |= 1 << place

    def _push(self, size: int, align: int, by_value: bool) -> None:
        offset = align_up(self.stack_bytes, align)
        self.locations.append(Location(IN_MEMORY, offset, size, by_value))
        self.stack_bytes = offset + align_up(size, 4)


def _argument_sgprs(target: Target, words: dict[str, str]) -> list[int]:
    """The SGPRs that `inreg` arguments may have, the first one last."""
    free = span(0, RETURN_ADDRESS)
    if uses_scratch_buffer(target):
        free &= ~span(SCRATCH_RESOURCE, 4)
    for _, place, dwords, opt_out in SCALAR_INPUTS:
        if opt_out not in words:
            free &= ~span(place, dwords)
    return places_in(free)[::-1]


NO_BASE: Final = -1
