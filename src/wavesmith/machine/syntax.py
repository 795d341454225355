"""The words of machine IR's text, which the printer and the reader share.

docs/machine-ir.md describes the format.
"""

from wavesmith.target.instructions import Flag
from wavesmith.typed import Final

VERSION: Final = 1
HEADER: Final = "machine-ir"
BANK_LETTERS: Final = "svawc"
VARIANT_SUFFIXES: Final = (
    "", ".e32", ".sdwa", ".dpp", ".dpp8", ".e64_dpp", ".e64_dpp8", ".returning", ".lds",
)  # fmt: skip
NSA_SUFFIX: Final = ".nsa"  # and how many operands an image's address has
FLOAT_CONSTANTS: Final = ("0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "inv2pi")

# The flags that an operation may have beyond those of its instruction.
FLAGS: Final = {
    "loads": Flag.LOADS,
    "stores": Flag.STORES,
    "side_effects": Flag.SIDE_EFFECTS,
    "early_clobber": Flag.EARLY_CLOBBER,
    "reads_exec": Flag.READS_EXEC,
    "writes_exec": Flag.WRITES_EXEC,
    "reads_m0": Flag.READS_M0,
    "writes_m0": Flag.WRITES_M0,
}
ACCESS_NUMBERS: Final = ("space", "bits", "align", "ordering", "scope")
ACCESS_SWITCHES: Final = ("one_space", "volatile", "nontemporal", "invariant")

# The fields of a function, by how they are written. One that has its default is left out.
NUMBERS: Final = (
    "max_sgprs", "max_vgprs", "max_waves", "frame_bytes", "frame_align", "frame_start",
    "preloaded_dwords", "group_size", "doubtful_waves",
)  # fmt: skip
SWITCHES: Final = ("dynamic_frame", "noreturn", "tight", "assigned", "is_graphics")
PLACES: Final = ("spare_sgpr", "spare_vgpr", "scratch_resource")
PLACE_LISTS: Final = ("spill_lanes", "whole_places", "spare_agprs")
PLACE_SETS: Final = ("reserved", "overwritten")
