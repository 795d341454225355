"""How many waves fit on a SIMD at once, and the inverse: the registers that so many may have."""

from wavesmith.codeobject.elf import align_up
from wavesmith.errors import Error
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Any, Mapping

MAX_KERNARG_BYTES = 1 << 24  # ours: the hardware has none, and each runtime has its own
# From each of LLVM's generation numbers on, the SGPR counts above which one more wave is lost.
_SGPR_STEPS: list[tuple[int, list[int]]] = [(9, []), (7, [80, 88, 100]), (0, [48, 56, 64, 72, 80])]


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
    target: Target, vgprs: int, sgprs: int = 0, lds_bytes: int = 0, group_size: int = 1
) -> int:
    """Waves per SIMD, of whole work-groups.

    `vgprs` is as `total_vgprs` counts, and `sgprs` includes the extra ones.
    """
    room = target.total_vgprs // align_up(max(vgprs, 1), target.vgpr_granule)
    if sgprs:
        room = min(room, target.total_sgprs // align_up(sgprs, target.sgpr_granule))
    room = min(room, waves_by_lds(target, lds_bytes, group_size))
    return max(1, _in_whole_groups(target, room, group_size))


def stated_occupancy(arguments: list[int]) -> int:
    """Assembly's `occupancy()`, whose arguments describe the processor as well as the kernel."""
    if len(arguments) not in (7, 9) or min(arguments) < 0:
        raise Error("occupancy takes 7 or 9 arguments, none of them negative")
    most, granule, file_size = arguments[:3]
    sgprs, vgprs = arguments[-2:]
    if len(arguments) == 7:
        generation, waves = arguments[3:5]
        steps = next(steps for first, steps in _SGPR_STEPS if generation >= first)
        by_sgprs = 10 - sum([sgprs > step for step in steps]) if steps else most
    else:
        waves, sgpr_file_size, sgpr_granule, for_traps = arguments[3:7]
        needed = align_up(sgprs, max(sgpr_granule, 1)) + for_traps
        by_sgprs = min(most, max(1, sgpr_file_size // max(needed, 1)))
    if sgprs:
        waves = min(waves, by_sgprs)
    if vgprs:
        by_vgprs = most if vgprs < granule else file_size // align_up(vgprs, max(granule, 1))
        waves = min(waves, most, max(by_vgprs, 1))
    return waves


def waves_by_lds(target: Target, lds_bytes: int, group_size: int) -> int:
    """The waves per SIMD beyond which LDS has no room for another group."""
    if not lds_bytes:
        return target.max_waves
    groups = _lds_per_unit(target) // align_up(lds_bytes, target.lds_granule)
    return max(1, min(_waves_per_simd(target, groups, group_size), target.max_waves))


def room_for(target: Target, waves: int, group_size: int) -> int:
    """The waves that a SIMD's registers must hold, for whole groups to reach this occupancy."""
    room = waves
    while room < target.max_waves and _in_whole_groups(target, room, group_size) < waves:
        room += 1
    return room


def largest_group(kernel: Mapping[str, Any]) -> int:
    """The most work-items in a group, by a kernel's entry in the metadata."""
    most: int = max(kernel.get(".max_flat_workgroup_size", 1024), 1)
    required = 1
    for size in kernel.get(".reqd_workgroup_size") or [most]:
        required *= size if isinstance(size, int) and size > 0 else most
    return min(most, required)


def groups_per_unit(target: Target, vgprs: int, sgprs: int, lds_bytes: int, group_size: int) -> int:
    """How many work-groups a compute unit holds or, outside CU mode, a pair of them."""
    waves = occupancy(target, vgprs, sgprs) * _simds_per_unit(target)
    groups = waves // _waves_per_group(target, group_size)
    if lds_bytes:
        groups = min(groups, _lds_per_unit(target) // align_up(lds_bytes, target.lds_granule))
    return max(groups, 1)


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


def _simds_per_unit(target: Target) -> int:
    return target.simds * (1 if target.cu_mode else 2)


def _waves_per_group(target: Target, group_size: int) -> int:
    return align_up(max(group_size, 1), target.wave_size) // target.wave_size


def _waves_per_simd(target: Target, groups: int, group_size: int) -> int:
    """On the fullest SIMD."""
    simds = _simds_per_unit(target)
    return align_up(groups * _waves_per_group(target, group_size), simds) // simds


def _in_whole_groups(target: Target, room: int, group_size: int) -> int:
    """A group starts only when all its waves fit, so some of each SIMD's room may stay empty."""
    groups = room * _simds_per_unit(target) // _waves_per_group(target, group_size)
    return _waves_per_simd(target, groups, group_size)
