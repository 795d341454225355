"""The fields of the 64-byte kernel descriptor, named like the `.amdhsa_*` directives."""

from wavesmith.target.catalog import EVERY_PROCESSOR, on
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

DIRECTIVE_PREFIX: Final = ".amdhsa_"

# Where the words start, in bits.
RSRC3: Final = 352
RSRC1: Final = 384
RSRC2: Final = 416
_PROPERTIES: Final = 448
_PRELOAD: Final = 464
COUNTED: Final = -1  # no bits of its own: it goes into the register counts
REQUIRED: Final = -1

_FLAT: Final = Feature.ARCHITECTED_FLAT_SCRATCH


@final
class Field:
    def __init__(
        self, name: str, bit: int, width: int = 1, default: int = 0, only: int = EVERY_PROCESSOR
    ) -> None:
        self.directive = DIRECTIVE_PREFIX + name
        # One bit has two directives, by generation. The setting always has the newer name.
        self.name = "enable_private_segment" if bit == RSRC2 else name
        self.bit = bit
        self.width = width
        self.default = default
        self.processors = only


FIELDS: Final = [
    Field("group_segment_fixed_size", 0, 32),
    Field("private_segment_fixed_size", 32, 32),
    Field("kernarg_size", 64, 32),
    Field("user_sgpr_count", RSRC2 + 1, 5, only=on("gfx6..gfx12.0")),
    Field("user_sgpr_count", RSRC2 + 1, 6, only=on("gfx12.5")),
    Field("user_sgpr_private_segment_buffer", _PROPERTIES, only=~_FLAT),
    Field("user_sgpr_dispatch_ptr", _PROPERTIES + 1),
    Field("user_sgpr_queue_ptr", _PROPERTIES + 2),
    Field("user_sgpr_kernarg_segment_ptr", _PROPERTIES + 3),
    Field("user_sgpr_dispatch_id", _PROPERTIES + 4),
    Field("user_sgpr_flat_scratch_init", _PROPERTIES + 5, only=~_FLAT),
    Field("user_sgpr_kernarg_preload_length", _PRELOAD, 7, only=Feature.KERNARG_PRELOAD),
    Field("user_sgpr_kernarg_preload_offset", _PRELOAD + 7, 9, only=Feature.KERNARG_PRELOAD),
    Field("user_sgpr_private_segment_size", _PROPERTIES + 6),
    Field("wavefront_size32", _PROPERTIES + 10, only=Feature.WAVE32),
    Field("uses_dynamic_stack", _PROPERTIES + 11),
    Field("system_sgpr_private_segment_wavefront_offset", RSRC2, only=~_FLAT),
    Field("enable_private_segment", RSRC2, only=_FLAT),
    Field("system_sgpr_workgroup_id_x", RSRC2 + 7, default=1),
    Field("system_sgpr_workgroup_id_y", RSRC2 + 8),
    Field("system_sgpr_workgroup_id_z", RSRC2 + 9),
    Field("system_sgpr_workgroup_info", RSRC2 + 10),
    Field("system_vgpr_workitem_id", RSRC2 + 11, 2),
    Field("next_free_vgpr", COUNTED, 11, REQUIRED),
    Field("next_free_sgpr", COUNTED, 7, REQUIRED),
    Field("accum_offset", COUNTED, 9, REQUIRED, only=Feature.UNIFIED_VGPR_FILE),
    Field("named_barrier_count", RSRC3 + 14, 3, only=Feature.CLUSTERS),  # in fours
    Field("reserve_vcc", COUNTED, default=1),
    Field("reserve_flat_scratch", COUNTED, default=1, only=Feature.FLAT & ~_FLAT),
    Field("reserve_xnack_mask", COUNTED, only=on("gfx8+")),
    Field("float_round_mode_32", RSRC1 + 12, 2),
    Field("float_round_mode_16_64", RSRC1 + 14, 2),
    Field("float_denorm_mode_32", RSRC1 + 16, 2),
    Field("float_denorm_mode_16_64", RSRC1 + 18, 2, 3),
    Field("dx10_clamp", RSRC1 + 21, default=1, only=Feature.DX10_CLAMP_MODE),
    Field("ieee_mode", RSRC1 + 23, default=1, only=on("gfx6..gfx11")),
    Field("fp16_overflow", RSRC1 + 26, only=Feature.FP16_OVERFLOW),
    Field("tg_split", RSRC3 + 16, only=Feature.TG_SPLIT),
    Field("workgroup_processor_mode", RSRC1 + 29, only=Feature.WGP_MODE),
    Field("memory_ordered", RSRC1 + 30, default=1, only=on("gfx10+")),
    Field("forward_progress", RSRC1 + 31, default=1, only=on("gfx10+")),
    Field("shared_vgpr_count", RSRC3, 4, only=on("gfx10..gfx11")),
    Field("inst_pref_size", RSRC3 + 4, 6, only=on("gfx11")),
    Field("inst_pref_size", RSRC3 + 4, 8, only=on("gfx12+")),
    Field("round_robin_scheduling", RSRC1 + 21, only=on("gfx12+")),
    Field("exception_fp_ieee_invalid_op", RSRC2 + 24),
    Field("exception_fp_denorm_src", RSRC2 + 25),
    Field("exception_fp_ieee_div_zero", RSRC2 + 26),
    Field("exception_fp_ieee_overflow", RSRC2 + 27),
    Field("exception_fp_ieee_underflow", RSRC2 + 28),
    Field("exception_fp_ieee_inexact", RSRC2 + 29),
    Field("exception_int_div_zero", RSRC2 + 30),
]


def fields_of(target: Target) -> dict[str, Field]:
    """By the name of its setting, each field that the processor has."""
    return {field.name: field for field in FIELDS if target.has(field.processors)}
