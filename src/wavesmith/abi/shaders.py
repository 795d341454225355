"""The conventions of graphics shaders: what a wave starts with, and what it leaves in registers.

The driver decides what the inputs mean. `inreg` arguments fill the SGPRs in order and the others
the VGPRs. A shader that has a result does not end: it runs on into code that the driver appends.
"""

from wavesmith.codeobject.identity import MESA
from wavesmith.ir.values import Function
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import VGPR0
from wavesmith.typed import Final, final

PIXEL: Final = "amdgpu_ps"
COMPUTE: Final = "amdgpu_cs"
MOST_SGPRS: Final = 44  # of the arguments, and of the results
MOST_VGPRS: Final = 136

# Attributes that passes leave: the pixel inputs that have registers, those that the hardware
# fills, and how many of a legal shader's results are scalar. Those come first.
INPUTS_PLACED: Final = "wavesmith-inputs-placed"
INPUTS_ENABLED: Final = "wavesmith-inputs-enabled"
SCALAR_RESULTS: Final = "wavesmith-scalar-results"

# Inputs: the lanes that are pixels and no helpers, and Mesa's pointer to the scratch memory.
LIVE_LANES: Final = "live.mask"
BUFFER_POINTER: Final = "implicit.buffer.ptr"

# What `whole-quads` leaves for the selector.
KILLED: Final = "killed"  # the symbol of the last block's return
LEAVE: Final = "llvm.amdgcn.leave"  # takes the shader's results
NARROW: Final = "llvm.amdgcn.narrow"  # switches off the lanes where its operand is false
NARROW_ON_LEAVING: Final = "llvm.amdgcn.narrow.on.leaving"  # once the results are in place

# A pixel shader's first vector arguments are the hardware's inputs, which can each be left out.
PIXEL_INPUTS: Final = 16
_PERSPECTIVE: Final = 0xF
_BARYCENTRICS: Final = 0x7F
_POSITION_W: Final = 1 << 11


def would_hang(inputs: int) -> bool:
    """The hardware needs one pair of barycentrics, and a perspective one to work out w."""
    return not inputs & _BARYCENTRICS or (inputs & _POSITION_W != 0 and not inputs & _PERSPECTIVE)


@final
class ShaderStart:
    """Of a legal shader."""

    def __init__(self, function: Function, target: Target, system: str) -> None:
        self.sgprs = 2 if system == MESA else 0
        self.vgprs = 0
        self.places: list[int] = []
        for parameter in function.legal_parameters:
            if "inreg" in parameter.words:
                self.places.append(self.sgprs)
                self.sgprs += 1
            else:
                self.places.append(VGPR0 + self.vgprs)
                self.vgprs += 1
        if self.sgprs > MOST_SGPRS or self.vgprs > MOST_VGPRS:
            raise function.error(
                f"'{function.name}' takes {self.sgprs} SGPRs and {self.vgprs} VGPRs, "
                f"and a shader can have {MOST_SGPRS} and {MOST_VGPRS}"
            )
        is_merged = function.convention in ("amdgpu_hs", "amdgpu_gs")
        is_merged = is_merged and target.has(Feature.MERGED_STAGES)
        self.wave_offset = 5 if is_merged else self.sgprs  # of its part of the scratch memory
        self.table = 8 if is_merged else 0  # the low half of the address of PAL's global table
