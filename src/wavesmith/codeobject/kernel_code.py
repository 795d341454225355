"""`amd_kernel_code_t`: the header in front of a kernel for Mesa, in place of a descriptor."""

from wavesmith.errors import Error
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

HEADER_SIZE: Final = 256
_RESOURCES: Final = 384
_PROPERTIES: Final = 448
INPUTS: Final = (
    "private_segment_buffer", "dispatch_ptr", "queue_ptr", "kernarg_segment_ptr", "dispatch_id",
    "flat_scratch_init", "private_segment_size",
)  # fmt: skip
# The fields in order, each with its bits and any other name. One with no name is reserved.
_LAYOUT: Final = f"""
    amd_code_version_major:32:kernel_code_version_major
    amd_code_version_minor:32:kernel_code_version_minor amd_machine_kind:16:machine_kind
    amd_machine_version_major:16:machine_version_major
    amd_machine_version_minor:16:machine_version_minor
    amd_machine_version_stepping:16:machine_version_stepping kernel_code_entry_byte_offset:64 :64
    kernel_code_prefetch_byte_size:64 :64
    granulated_workitem_vgpr_count:6:compute_pgm_rsrc1_vgprs
    granulated_wavefront_sgpr_count:4:compute_pgm_rsrc1_sgprs priority:2:compute_pgm_rsrc1_priority
    float_mode:8:compute_pgm_rsrc1_float_mode priv:1:compute_pgm_rsrc1_priv
    enable_dx10_clamp:1:compute_pgm_rsrc1_dx10_clamp debug_mode:1:compute_pgm_rsrc1_debug_mode
    enable_ieee_mode:1:compute_pgm_rsrc1_ieee_mode :5 enable_wgp_mode:1:compute_pgm_rsrc1_wgp_mode
    enable_mem_ordered:1:compute_pgm_rsrc1_mem_ordered
    enable_fwd_progress:1:compute_pgm_rsrc1_fwd_progress
    enable_sgpr_private_segment_wave_byte_offset:1:compute_pgm_rsrc2_scratch_en
    user_sgpr_count:5:compute_pgm_rsrc2_user_sgpr
    enable_trap_handler:1:compute_pgm_rsrc2_trap_handler
    enable_sgpr_workgroup_id_x:1:compute_pgm_rsrc2_tgid_x_en
    enable_sgpr_workgroup_id_y:1:compute_pgm_rsrc2_tgid_y_en
    enable_sgpr_workgroup_id_z:1:compute_pgm_rsrc2_tgid_z_en
    enable_sgpr_workgroup_info:1:compute_pgm_rsrc2_tg_size_en
    enable_vgpr_workitem_id:2:compute_pgm_rsrc2_tidig_comp_cnt
    enable_exception_msb:2:compute_pgm_rsrc2_excp_en_msb
    granulated_lds_size:9:compute_pgm_rsrc2_lds_size enable_exception:7:compute_pgm_rsrc2_excp_en :1
    {" ".join([f"enable_sgpr_{name}:1" for name in INPUTS])}
    enable_sgpr_grid_workgroup_count_x:1 enable_sgpr_grid_workgroup_count_y:1
    enable_sgpr_grid_workgroup_count_z:1 enable_wavefront_size32:1 :5 enable_ordered_append_gds:1
    private_element_size:2 is_ptr64:1 is_dynamic_callstack:1 is_debug_enabled:1
    is_xnack_enabled:1 :9
    workitem_private_segment_byte_size:32 workgroup_group_segment_byte_size:32
    gds_segment_byte_size:32 kernarg_segment_byte_size:64 workgroup_fbarrier_count:32
    wavefront_sgpr_count:16 workitem_vgpr_count:16 reserved_vgpr_first:16 reserved_vgpr_count:16
    reserved_sgpr_first:16 reserved_sgpr_count:16 debug_wavefront_private_segment_offset_sgpr:16
    debug_private_segment_buffer_sgpr:16 kernarg_segment_alignment:8 group_segment_alignment:8
    private_segment_alignment:8 wavefront_size:8 call_convention:32 :96
    runtime_loader_kernel_symbol:64
"""


def _read_layout() -> tuple[dict[str, tuple[int, int]], dict[str, str]]:
    fields, names, bit = {}, {}, 0
    for name, width, *others in [word.split(":") for word in _LAYOUT.split()]:
        if name:
            fields[name] = (bit, int(width))
            names.update(dict.fromkeys([name, *others], name))
        bit += int(width)
    return fields, names


FIELDS, NAMES = _read_layout()  # each field's first bit and width; and the field of each name


def usual_fields(target: Target) -> dict[str, int]:
    has_modes = int(target.has(Feature.WGP_MODE))
    fields = dict.fromkeys(FIELDS, 0)
    for part, number in zip(("major", "minor", "stepping"), target.version, strict=True):
        fields[f"amd_machine_version_{part}"] = number
    for segment in ("kernarg", "group", "private"):
        fields[f"{segment}_segment_alignment"] = 4
    return fields | {
        "amd_code_version_major": 1,
        "amd_code_version_minor": 2,
        "amd_machine_kind": 1,
        "kernel_code_entry_byte_offset": HEADER_SIZE,
        "enable_wgp_mode": has_modes * (not target.cu_mode),
        "enable_mem_ordered": has_modes,
        "enable_fwd_progress": has_modes,
        "enable_wavefront_size32": int(target.wave_size == 32),
        "wavefront_size": target.wave_size.bit_length() - 1,
        "call_convention": -1,
    }


def resource_fields(words: int) -> dict[str, int]:
    """Those of the two program registers, given as one number."""
    return {
        name: words >> bit - _RESOURCES & (1 << width) - 1
        for name, (bit, width) in FIELDS.items()
        if _RESOURCES <= bit < _PROPERTIES
    }


def encode_header(fields: dict[str, int]) -> bytes:
    bits = 0
    for name, value in fields.items():
        bit, width = FIELDS[name]
        if not -1 << width - 1 <= value < 1 << width:
            raise Error(f"{name} is {value}, which does not fit in {width} bits")
        bits |= (value & (1 << width) - 1) << bit
    return bits.to_bytes(HEADER_SIZE, "little")
