"""Whether the accumulators of matrix instructions live in AGPRs.

Where AGPRs share a file with the VGPRs, they do so only if they must, as every other instruction
has to copy them out.
"""

from typing import Final

from wavesmith.ir.values import Function
from wavesmith.machine.code import VECTOR
from wavesmith.machine.liveness import Liveness
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target

_IN_AGPRS: Final = "wavesmith-agprs"  # an attribute of the function


def needs_agprs(liveness: Liveness) -> bool:
    function = liveness.function
    if min(function.max_vgprs, liveness.peak(VECTOR)) <= function.target.addressable_vgprs:
        return False
    return any(each.flags & Flag.MATRIX for block in function.blocks for each in block.operations)


def use_agprs(function: Function) -> None:
    function.attributes.words[_IN_AGPRS] = ""


def accumulates_in_agprs(function: Function, target: Target) -> bool:
    if target.has(Feature.UNIFIED_VGPR_FILE):
        return _IN_AGPRS in function.attributes.words
    return target.has(Feature.AGPRS)
