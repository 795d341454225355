"""A kernel's occupancy: what limits it, and what must go to gain a wave."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

from wavesmith.codeobject.code import Kernel
from wavesmith.codeobject.descriptor import total_sgprs
from wavesmith.codeobject.occupancy import occupancy
from wavesmith.reports.model import Limit, Resources

_DYNAMIC_LDS = "Each launch adds LDS, which is not counted here: give its size as --dynamic-lds."


def find_resources(kernel: Kernel, dynamic_lds: int, has_lds_of_no_size: bool) -> Resources:
    target, metadata = kernel.target, kernel.metadata
    group_size = metadata.get(".max_flat_workgroup_size", 1024)
    lds_bytes = kernel.lds_bytes + dynamic_lds
    # The descriptor decides. It counts whole blocks, and may ask for more than the code uses.
    vgprs, sgprs = kernel.descriptor["next_free_vgpr"], total_sgprs(kernel.descriptor, target)
    by_vgprs, by_sgprs = partial(occupancy, target), partial(occupancy, target, 1)
    vgprs = kernel.vgprs if by_vgprs(kernel.vgprs) == by_vgprs(vgprs) else vgprs
    sgprs = kernel.sgprs if by_sgprs(kernel.sgprs) == by_sgprs(sgprs) else sgprs
    waves = occupancy(target, vgprs, sgprs, lds_bytes, group_size)

    def limit(resource: str, used: int, allows: Callable[[int], int]) -> Limit:
        enough = bisect_left(range(used + 1), True, key=lambda amount: allows(amount) <= waves)
        return Limit(resource, used, allows(used), used - enough + 1 if enough else None)

    limits = [
        limit("VGPRs", vgprs, by_vgprs),
        limit("SGPRs", sgprs, by_sgprs),
        limit("LDS bytes", lds_bytes, lambda amount: occupancy(target, 1, 0, amount, group_size)),
    ]
    advice = [_next_wave(limits, waves)]
    kinds = [argument.get(".value_kind") for argument in metadata.get(".args", [])]
    if not dynamic_lds and (has_lds_of_no_size or "dynamic_shared_pointer" in kinds):
        advice.append(_DYNAMIC_LDS)
    if lds_bytes > target.lds_bytes:
        advice = [f"It cannot be launched: a work-group has {target.lds_bytes:,} bytes of LDS."]
    return Resources(
        kernel.vgprs,
        kernel.agprs,
        kernel.sgprs,
        kernel.scratch_bytes,
        lds_bytes,
        metadata.get(".vgpr_spill_count", 0),
        metadata.get(".sgpr_spill_count", 0),
        group_size,
        waves,
        target.max_waves,
        limits,
        advice,
    )


def _next_wave(limits: list[Limit], waves: int) -> str:
    binding = [limit for limit in limits if limit.waves == waves]
    cuts = [
        f"{limit.excess:,} of {limit.used:,} {limit.resource}" for limit in binding if limit.excess
    ]
    if not cuts:
        return "That is the most that the processor holds."
    names = " and ".join(limit.resource.removesuffix(" bytes") for limit in binding)
    return f"Limited by {names}. To gain a wave, {' and '.join(cuts)} must go."
