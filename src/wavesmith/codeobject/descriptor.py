"""The 64-byte kernel descriptor. One table drives its encoding, decoding, printing and parsing.

A descriptor is a dictionary of settings, named like the `.amdhsa_*` directives without that
prefix. The distance to the kernel's code is not a setting: a relocation fills it in.
"""

from typing import Final, final

from wavesmith.codeobject.elf import ObjectFile, Symbol, align_up
from wavesmith.codeobject.occupancy import SGPRS_WITH_INIT_BUG, extra_sgprs, may_replay
from wavesmith.errors import Error
from wavesmith.target.catalog import EVERY_PROCESSOR
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

DESCRIPTOR_SIZE: Final = 64
DESCRIPTOR_SUFFIX: Final = ".kd"  # its symbol is the kernel's with this added
ENTRY_OFFSET: Final = 16  # of the signed distance from the descriptor to the code
KERNEL_ALIGNMENT: Final = 256
DIRECTIVE_PREFIX: Final = ".amdhsa_"
MAX_USER_SGPRS: Final = 16

# The user SGPRs, in the order in which the hardware fills them, and their sizes.
USER_SGPRS: Final = {
    "user_sgpr_private_segment_buffer": 4,
    "user_sgpr_dispatch_ptr": 2,
    "user_sgpr_queue_ptr": 2,
    "user_sgpr_kernarg_segment_ptr": 2,
    "user_sgpr_dispatch_id": 2,
    "user_sgpr_flat_scratch_init": 2,
    "user_sgpr_private_segment_size": 1,
    "user_sgpr_kernarg_preload_length": 1,
}

# Where the words start, in bits.
_RSRC3: Final = 352
_RSRC1: Final = 384
_RSRC2: Final = 416
_PROPERTIES: Final = 448
_PRELOAD: Final = 464
_COUNTED: Final = -1  # no bits of its own: it goes into the register counts below
_VGPR_BLOCKS: Final = _RSRC1
_SGPR_BLOCKS: Final = _RSRC1 + 6
_SGPR_BLOCK: Final = 8
_REQUIRED: Final = -1

_FLAT: Final = Feature.ARCHITECTED_FLAT_SCRATCH
_GFX10: Final = Feature.GFX10_INSTS
_GFX12: Final = Feature.GFX12_INSTS


@final
class Field:
    def __init__(
        self, name: str, bit: int, width: int = 1, default: int = 0, on: int = EVERY_PROCESSOR
    ) -> None:
        self.directive = DIRECTIVE_PREFIX + name
        # One bit has two directives, by generation. The setting always has the newer name.
        self.name = "enable_private_segment" if bit == _RSRC2 else name
        self.bit = bit
        self.width = width
        self.default = default
        self.processors = on


FIELDS: Final = [
    Field("group_segment_fixed_size", 0, 32),
    Field("private_segment_fixed_size", 32, 32),
    Field("kernarg_size", 64, 32),
    Field("user_sgpr_count", _RSRC2 + 1, 5),
    Field("user_sgpr_private_segment_buffer", _PROPERTIES, on=~_FLAT),
    Field("user_sgpr_dispatch_ptr", _PROPERTIES + 1),
    Field("user_sgpr_queue_ptr", _PROPERTIES + 2),
    Field("user_sgpr_kernarg_segment_ptr", _PROPERTIES + 3),
    Field("user_sgpr_dispatch_id", _PROPERTIES + 4),
    Field("user_sgpr_flat_scratch_init", _PROPERTIES + 5, on=~_FLAT),
    Field("user_sgpr_kernarg_preload_length", _PRELOAD, 7, on=Feature.KERNARG_PRELOAD),
    Field("user_sgpr_kernarg_preload_offset", _PRELOAD + 7, 9, on=Feature.KERNARG_PRELOAD),
    Field("user_sgpr_private_segment_size", _PROPERTIES + 6),
    Field("wavefront_size32", _PROPERTIES + 10, on=Feature.WAVE32),
    Field("uses_dynamic_stack", _PROPERTIES + 11),
    Field("system_sgpr_private_segment_wavefront_offset", _RSRC2, on=~_FLAT),
    Field("enable_private_segment", _RSRC2, on=_FLAT),
    Field("system_sgpr_workgroup_id_x", _RSRC2 + 7, default=1),
    Field("system_sgpr_workgroup_id_y", _RSRC2 + 8),
    Field("system_sgpr_workgroup_id_z", _RSRC2 + 9),
    Field("system_sgpr_workgroup_info", _RSRC2 + 10),
    Field("system_vgpr_workitem_id", _RSRC2 + 11, 2),
    Field("next_free_vgpr", _COUNTED, 10, _REQUIRED),
    Field("next_free_sgpr", _COUNTED, 7, _REQUIRED),
    Field("accum_offset", _COUNTED, 9, _REQUIRED, on=Feature.UNIFIED_VGPR_FILE),
    Field("reserve_vcc", _COUNTED, default=1),
    Field("reserve_flat_scratch", _COUNTED, default=1, on=Feature.FLAT & ~_FLAT),
    Field("reserve_xnack_mask", _COUNTED, on=Feature.GFX8_INSTS),
    Field("float_round_mode_32", _RSRC1 + 12, 2),
    Field("float_round_mode_16_64", _RSRC1 + 14, 2),
    Field("float_denorm_mode_32", _RSRC1 + 16, 2),
    Field("float_denorm_mode_16_64", _RSRC1 + 18, 2, 3),
    Field("dx10_clamp", _RSRC1 + 21, default=1, on=~_GFX12),
    Field("ieee_mode", _RSRC1 + 23, default=1, on=~_GFX12),
    Field("fp16_overflow", _RSRC1 + 26, on=Feature.GFX9_INSTS),
    Field("tg_split", _RSRC3 + 16, on=Feature.TG_SPLIT),
    Field("workgroup_processor_mode", _RSRC1 + 29, on=_GFX10),
    Field("memory_ordered", _RSRC1 + 30, default=1, on=_GFX10),
    Field("forward_progress", _RSRC1 + 31, default=1, on=_GFX10),
    Field("shared_vgpr_count", _RSRC3, 4, on=_GFX10 & ~_GFX12),
    Field("inst_pref_size", _RSRC3 + 4, 6, on=Feature.GFX11_INSTS & ~_GFX12),
    Field("inst_pref_size", _RSRC3 + 4, 8, on=_GFX12),
    Field("round_robin_scheduling", _RSRC1 + 21, on=_GFX12),
    Field("exception_fp_ieee_invalid_op", _RSRC2 + 24),
    Field("exception_fp_denorm_src", _RSRC2 + 25),
    Field("exception_fp_ieee_div_zero", _RSRC2 + 26),
    Field("exception_fp_ieee_overflow", _RSRC2 + 27),
    Field("exception_fp_ieee_underflow", _RSRC2 + 28),
    Field("exception_fp_ieee_inexact", _RSRC2 + 29),
    Field("exception_int_div_zero", _RSRC2 + 30),
]


def fields_of(target: Target) -> dict[str, Field]:
    """By the name of its setting, each field that the processor has."""
    return {field.name: field for field in FIELDS if target.has(field.processors)}


def user_sgprs(settings: dict[str, int]) -> int:
    """How many SGPRs the settings ask the hardware to fill."""
    return sum([size * settings.get(name, 0) for name, size in USER_SGPRS.items()])


def complete(settings: dict[str, int], target: Target) -> dict[str, int]:
    """Check the settings, and give all that the processor has, with defaults for the rest."""
    fields = fields_of(target)
    for name in settings:
        if name not in fields:
            raise Error(f"{target.name} has no {DIRECTIVE_PREFIX}{name}")
    implied = _modes(target) | {"user_sgpr_count": user_sgprs(settings)}
    whole = {}
    for name, field in fields.items():
        if field.default == _REQUIRED and name not in settings:
            raise Error(f"{field.directive} is required")
        whole[name] = settings.get(name, implied.get(name, field.default))
        check_range(field, whole[name])
    _check_user_sgprs(whole)
    _check_register_counts(whole, target)
    return whole


def check_range(field: Field, value: int) -> None:
    if not 0 <= value < 1 << field.width:
        raise Error(f"{field.directive} is {value}, but takes 0 to {(1 << field.width) - 1}")


def _modes(target: Target) -> dict[str, int]:
    return {
        "wavefront_size32": int(target.wave_size == 32),
        "workgroup_processor_mode": int(not target.cu_mode),
        "tg_split": int(target.tg_split),
        "reserve_xnack_mask": int(may_replay(target)),
    }


def _check_user_sgprs(settings: dict[str, int]) -> None:
    enabled, count = user_sgprs(settings), settings["user_sgpr_count"]
    if count < enabled:
        raise Error(f".amdhsa_user_sgpr_count is {count}, but {enabled} user SGPRs are enabled")
    if count > MAX_USER_SGPRS:
        raise Error(f"{count} user SGPRs are enabled, but there are only {MAX_USER_SGPRS}")
    length = settings.get("user_sgpr_kernarg_preload_length", 0)
    end = 4 * (length + settings.get("user_sgpr_kernarg_preload_offset", 0))
    if length and 0 < settings["kernarg_size"] < end:
        raise Error("the preloaded arguments reach past .amdhsa_kernarg_size")


def _check_register_counts(settings: dict[str, int], target: Target) -> None:
    vgprs = settings["next_free_vgpr"]
    most_vgprs = 512 if target.has(Feature.UNIFIED_VGPR_FILE) else 256
    if vgprs > most_vgprs:
        raise Error(f".amdhsa_next_free_vgpr is {vgprs}, but {target.name} has {most_vgprs}")
    offset = settings.get("accum_offset", 4)
    if offset % 4 or not 4 <= offset <= min(256, align_up(max(vgprs, 1), 4)):
        raise Error(".amdhsa_accum_offset must be a multiple of 4, up to 256, within the VGPRs")
    if settings.get("shared_vgpr_count", 0) and settings["wavefront_size32"]:
        raise Error(".amdhsa_shared_vgpr_count needs a wave size of 64")
    if settings["next_free_sgpr"] > _most_sgprs(settings, target):
        raise Error(f".amdhsa_next_free_sgpr may be at most {_most_sgprs(settings, target)}")


def _extra(settings: dict[str, int], target: Target) -> int:
    reserved = [settings.get(f"reserve_{name}") for name in ("vcc", "flat_scratch", "xnack_mask")]
    return extra_sgprs(target, bool(reserved[0]), bool(reserved[1]), bool(reserved[2]))


def _most_sgprs(settings: dict[str, int], target: Target) -> int:
    if target.has(Feature.GFX10_INSTS):
        return 127  # the count is not recorded
    if target.has(Feature.SGPR_INIT_BUG):
        return SGPRS_WITH_INIT_BUG - _extra(settings, target)
    shares_numbers = not target.has(Feature.GFX8_INSTS)
    return target.addressable_sgprs - (_extra(settings, target) if shares_numbers else 0)


def total_sgprs(settings: dict[str, int], target: Target) -> int:
    if target.has(Feature.SGPR_INIT_BUG):
        return SGPRS_WITH_INIT_BUG
    # Preloaded arguments land in SGPRs, whether or not the code reads them.
    filled = user_sgprs(settings) if settings.get("user_sgpr_kernarg_preload_length") else 0
    return max(settings["next_free_sgpr"], filled) + _extra(settings, target)


def _vgpr_block(settings: dict[str, int]) -> int:
    return 8 if settings.get("wavefront_size32") or "accum_offset" in settings else 4


def encode_descriptor(settings: dict[str, int], target: Target) -> bytes:
    """`settings` must be complete."""
    bits = (max(settings["next_free_vgpr"], 1) - 1) // _vgpr_block(settings) << _VGPR_BLOCKS
    if not target.has(Feature.GFX10_INSTS):
        bits |= (max(total_sgprs(settings, target), 1) - 1) // _SGPR_BLOCK << _SGPR_BLOCKS
    bits |= settings.get("accum_offset", 4) // 4 - 1 << _RSRC3
    for name, field in fields_of(target).items():
        if field.bit != _COUNTED:
            bits |= settings[name] << field.bit
    return bits.to_bytes(DESCRIPTOR_SIZE, "little")


def decode_descriptor(data: bytes, target: Target) -> dict[str, int]:
    """Counts are recorded in blocks, so each `next_free_*` is the most that the wave may use."""
    bits = int.from_bytes(data, "little")
    settings = {
        name: 0 if field.bit == _COUNTED else bits >> field.bit & (1 << field.width) - 1
        for name, field in fields_of(target).items()
    }
    if "accum_offset" in settings:
        settings["accum_offset"] = ((bits >> _RSRC3 & 63) + 1) * 4
    if "reserve_xnack_mask" in settings:
        settings["reserve_xnack_mask"] = int(may_replay(target))
    settings["next_free_vgpr"] = ((bits >> _VGPR_BLOCKS & 63) + 1) * _vgpr_block(settings)
    settings["next_free_sgpr"] = target.addressable_sgprs
    if not target.has(Feature.GFX10_INSTS):
        allocated = ((bits >> _SGPR_BLOCKS & 15) + 1) * _SGPR_BLOCK
        if (
            allocated > target.addressable_sgprs + _SGPR_BLOCK
            and "reserve_flat_scratch" in settings
        ):
            settings["reserve_flat_scratch"] = 1  # numbered SGPRs alone cannot reach the last block
        numbered = allocated - _extra(settings, target)
        settings["next_free_sgpr"] = min(numbered, _most_sgprs(settings, target))
    return settings


def entry_distance(data: bytes) -> int:
    return int.from_bytes(data[ENTRY_OFFSET : ENTRY_OFFSET + 8], "little", signed=True)


def descriptor_symbols(file: ObjectFile) -> list[Symbol]:
    found = [
        symbol
        for symbol in file.symbols
        if symbol.name.endswith(DESCRIPTOR_SUFFIX)
        and len(descriptor_bytes(symbol)) == DESCRIPTOR_SIZE
    ]
    return sorted(found, key=lambda symbol: symbol.address)


def descriptor_bytes(symbol: Symbol) -> bytes:
    if symbol.section is None or symbol.offset < 0:
        return b""
    return bytes(symbol.section.data[symbol.offset : symbol.offset + DESCRIPTOR_SIZE])
