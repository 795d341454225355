"""The 64-byte kernel descriptor: checking, encoding and decoding `target/descriptor_fields.py`.

A descriptor is a dictionary of settings, named like the `.amdhsa_*` directives without that
prefix. The distance to the kernel's code is not a setting: a relocation fills it in.
"""

from wavesmith.codeobject.elf import ObjectFile, Symbol, align_up
from wavesmith.codeobject.occupancy import extra_sgprs
from wavesmith.errors import Error
from wavesmith.target import descriptor_fields
from wavesmith.target.descriptor_fields import COUNTED, RSRC1, RSRC3, Field, fields_of
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

DESCRIPTOR_SIZE: Final = 64
DESCRIPTOR_SUFFIX: Final = ".kd"  # its symbol is the kernel's with this added
ENTRY_OFFSET: Final = 16  # of the signed distance from the descriptor to the code
KERNEL_ALIGNMENT: Final = 256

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

_VGPR_BLOCKS: Final = RSRC1
_SGPR_BLOCKS: Final = RSRC1 + 6
_PREFETCH_UNIT: Final = 128
SGPR_BLOCK: Final = 8  # the unit in which a descriptor counts them


def user_sgprs(settings: dict[str, int]) -> int:
    """How many SGPRs the settings ask the hardware to fill."""
    return sum([size * settings.get(name, 0) for name, size in USER_SGPRS.items()])


def complete(settings: dict[str, int], target: Target) -> dict[str, int]:
    """Check the settings, and give all that the processor has, with defaults for the rest."""
    fields = fields_of(target)
    for name in settings:
        if name not in fields:
            raise Error(f"{target.name} has no {descriptor_fields.DIRECTIVE_PREFIX}{name}")
    implied = _modes(target) | {"user_sgpr_count": user_sgprs(settings)}
    whole = {}
    for name, field in fields.items():
        if field.default == descriptor_fields.REQUIRED and name not in settings:
            raise Error(f"{field.directive} is required")
        whole[name] = settings.get(name, implied.get(name, field.default))
        check_range(field, whole[name])
    _check_user_sgprs(whole, target)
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
        "reserve_xnack_mask": int(target.may_replay),
    }


def _check_user_sgprs(settings: dict[str, int], target: Target) -> None:
    enabled, count = user_sgprs(settings), settings["user_sgpr_count"]
    if count < enabled:
        raise Error(f".amdhsa_user_sgpr_count is {count}, but {enabled} user SGPRs are enabled")
    if count > target.max_user_sgprs:
        raise Error(f"{count} user SGPRs are enabled, but there are only {target.max_user_sgprs}")
    length = settings.get("user_sgpr_kernarg_preload_length", 0)
    end = 4 * (length + settings.get("user_sgpr_kernarg_preload_offset", 0))
    if length and 0 < settings["kernarg_size"] < end:
        raise Error("the preloaded arguments reach past .amdhsa_kernarg_size")


def _check_register_counts(settings: dict[str, int], target: Target) -> None:
    vgprs = settings["next_free_vgpr"]
    if vgprs > target.wave_vgprs:
        raise Error(f".amdhsa_next_free_vgpr is {vgprs}, but {target.name} has {target.wave_vgprs}")
    offset = settings.get("accum_offset", 4)
    if offset % 4 or not 4 <= offset <= min(target.addressable_vgprs, align_up(max(vgprs, 1), 4)):
        raise Error(".amdhsa_accum_offset must be a multiple of 4, up to 256, within the VGPRs")
    if settings.get("shared_vgpr_count", 0) and settings["wavefront_size32"]:
        raise Error(".amdhsa_shared_vgpr_count needs a wave size of 64")
    if settings["next_free_sgpr"] > _most_sgprs(settings, target):
        raise Error(f".amdhsa_next_free_sgpr may be at most {_most_sgprs(settings, target)}")


def _extra(settings: dict[str, int], target: Target) -> int:
    reserved = [settings.get(f"reserve_{name}") for name in ("vcc", "flat_scratch", "xnack_mask")]
    return extra_sgprs(target, bool(reserved[0]), bool(reserved[1]), bool(reserved[2]))


def _most_sgprs(settings: dict[str, int], target: Target) -> int:
    if not target.has(Feature.ALLOCATED_SGPRS):
        return 127  # the count is not recorded
    return min(target.addressable_sgprs, target.wave_sgprs - _extra(settings, target))


def prefetch_size(target: Target, code_bytes: int) -> int:
    """The `inst_pref_size` that covers as much of the code as it can."""
    field = fields_of(target).get("inst_pref_size")
    units = -(-code_bytes // _PREFETCH_UNIT)
    return 0 if field is None else min(units, (1 << field.width) - 1)


def total_sgprs(settings: dict[str, int], target: Target) -> int:
    if target.has(Feature.SGPR_INIT_BUG):
        return target.wave_sgprs
    # Preloaded arguments land in SGPRs, whether or not the code reads them.
    filled = user_sgprs(settings) if settings.get("user_sgpr_kernarg_preload_length") else 0
    return max(settings["next_free_sgpr"], filled) + _extra(settings, target)


def vgpr_block(target: Target, is_wave32: int) -> int:
    """How many VGPRs one unit of the count in RSRC1 stands for."""
    if target.has(Feature.HIGH_VGPRS):
        return 16
    return 8 if is_wave32 or target.has(Feature.UNIFIED_VGPR_FILE) else 4


def _vgpr_block(settings: dict[str, int], target: Target) -> int:
    return vgpr_block(target, settings.get("wavefront_size32", 0))


def encode_descriptor(settings: dict[str, int], target: Target) -> bytes:
    """`settings` must be complete."""
    blocks = (max(settings["next_free_vgpr"], 1) - 1) // _vgpr_block(settings, target)
    bits = blocks << _VGPR_BLOCKS
    if target.has(Feature.ALLOCATED_SGPRS):
        bits |= (max(total_sgprs(settings, target), 1) - 1) // SGPR_BLOCK << _SGPR_BLOCKS
    bits |= settings.get("accum_offset", 4) // 4 - 1 << RSRC3
    for name, field in fields_of(target).items():
        if field.bit != COUNTED:
            bits |= settings[name] << field.bit
    return bits.to_bytes(DESCRIPTOR_SIZE, "little")


def decode_descriptor(data: bytes, target: Target) -> dict[str, int]:
    """Counts are recorded in blocks, so each `next_free_*` is the most that the wave may use."""
    bits = int.from_bytes(data, "little")
    settings = {
        name: 0 if field.bit == COUNTED else bits >> field.bit & (1 << field.width) - 1
        for name, field in fields_of(target).items()
    }
    if "accum_offset" in settings:
        settings["accum_offset"] = ((bits >> RSRC3 & 63) + 1) * 4
    if "reserve_xnack_mask" in settings:
        settings["reserve_xnack_mask"] = int(target.may_replay)
    settings["next_free_vgpr"] = ((bits >> _VGPR_BLOCKS & 63) + 1) * _vgpr_block(settings, target)
    settings["next_free_sgpr"] = target.addressable_sgprs
    if target.has(Feature.ALLOCATED_SGPRS):
        allocated = ((bits >> _SGPR_BLOCKS & 15) + 1) * SGPR_BLOCK
        if allocated > target.addressable_sgprs + SGPR_BLOCK and "reserve_flat_scratch" in settings:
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
