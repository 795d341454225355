"""How many waves fit on a SIMD at once, and the inverse: the registers that so many may have."""

from wavesmith.codeobject.elf import align_up
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

MAX_KERNARG_BYTES = 1 << 24  # ours: the hardware has none, and each runtime has its own


def total_vgprs(target: Target, vgprs: int, agprs: int) -> int:
    """What a wave is given. AGPRs follow the VGPRs in one file, or have a twin file."""
    if agprs and target.has(Feature.UNIFIED_VGPR_FILE):
        return align_up(vgprs, 4) + agprs
    return max(vgprs, agprs)


def extra_sgprs(target: Target, vcc: bool, flat_scratch: bool, xnack_mask: bool) -> int:
    """Before GFX10 these pairs sit on top of a wave's SGPRs, each in its fixed place."""
    if flat_scratch or target.has(Feature.ARCHITECTED_FLAT_SCRATCH):
        return max(2 * vcc, target.flat_scratch_sgprs)
    return max(2 * vcc, target.xnack_mask_sgprs * xnack_mask)


def occupancy(
    target: Target, vgprs: int, sgprs: int = 0, lds_bytes: int = 0, group_size: int = 256
) -> int:
    """Waves per SIMD. `vgprs` is as `total_vgprs` counts, and `sgprs` includes the extra ones."""
    waves = target.total_vgprs // align_up(max(vgprs, 1), target.vgpr_granule)
    if sgprs:
        waves = min(waves, target.total_sgprs // align_up(sgprs, target.sgpr_granule))
    if lds_bytes:
        groups = _lds_per_unit(target) // align_up(lds_bytes, target.lds_granule)
        waves = min(waves, _waves_per_simd(target, groups, group_size))
    return max(1, min(waves, target.max_waves))


def least_waves(target: Target, group_size: int) -> int:
    """The occupancy below which a work-group of this size cannot be launched."""
    return _waves_per_simd(target, 1, group_size)


def vgpr_budget(target: Target, waves: int) -> int:
    """The most, as `total_vgprs` counts them, that leave room for `waves`."""
    share = target.total_vgprs // waves // target.vgpr_granule * target.vgpr_granule
    return min(target.wave_vgprs, share)


def sgpr_budget(target: Target, waves: int, flat_scratch: bool = False) -> int:
    """The most numbered SGPRs that leave room for `waves`, with vcc and the like on top."""
    share = target.total_sgprs // waves // target.sgpr_granule * target.sgpr_granule
    if share > target.wave_sgprs or target.has(Feature.SGPR_INIT_BUG):
        share = target.wave_sgprs
    extra = extra_sgprs(target, True, flat_scratch, target.may_replay)
    return min(target.addressable_sgprs, share - extra)


def _lds_per_unit(target: Target) -> int:
    """A work-group runs on one compute unit or, outside CU mode, on a pair of them."""
    return max(target.lds_bytes, 65536) * (1 if target.cu_mode else 2)


def _waves_per_simd(target: Target, groups: int, group_size: int) -> int:
    simds = target.simds * (1 if target.cu_mode else 2)
    waves = groups * align_up(group_size, target.wave_size) // target.wave_size
    return align_up(waves, simds) // simds
