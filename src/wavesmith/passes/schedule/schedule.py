"""Order each block to keep the machine's units busy, within the registers of a chosen occupancy.

The first attempt has the registers of the best occupancy in reach. If the wave stalled for want of
more, lower occupancies are tried for as long as the SIMD would get more done. This runs before
spilling, and never raises pressure past the budget.
"""

from wavesmith.codeobject.occupancy import vgpr_budget
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, WHOLE, MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.attempt import BANKS, Attempt, set_orders
from wavesmith.passes.schedule.dependences import Dependences
from wavesmith.passes.schedule.pressure import SCALAR_MARGIN
from wavesmith.passes.schedule.replay import hold_addresses
from wavesmith.passes.schedule.throughput import waves_of, waves_with
from wavesmith.target.features import Feature
from wavesmith.target.registers import VGPR0
from wavesmith.typed import Final

_MARGIN: Final = 4  # VGPRs left to assignment for the gaps between tuples,
_GAPS: Final = 64  # and one more in so many
_GAIN: Final = 0.97  # of the time, at most, to give up a wave for: less is within the model's error
_STEP: Final = 1.15  # times the registers, at least, to be worth the time of another attempt
_FOR_CALLEES: Final = 24  # the most VGPRs to add to a callee, which all its kernels pay for


def schedule(function: MachineFunction, liveness: Liveness) -> None:
    if any(function.spill_slots):  # it is vast, and no longer in SSA form
        return
    dependences = Dependences(function, is_final=True)
    given = [block.operations for block in function.blocks]
    needs = [liveness.peak(bank) for bank in BANKS]
    waves = waves_of(liveness)
    best = Attempt(liveness, dependences, _limits(function, needs, waves))
    while waves > 1 and best.time(waves - 1, best.starved) < best.time(waves) * _GAIN:
        limits = best.limits
        while waves > 1 and limits[VECTOR] < best.limits[VECTOR] * _STEP:
            waves = min(waves_with(function, vgpr_budget(function.target, waves) + 1), waves - 1)
            limits = _limits(function, needs, waves)
        if limits == best.limits:
            break
        set_orders(liveness, given)
        attempt = Attempt(liveness, dependences, limits)
        if attempt.time(attempt.waves) >= best.time(best.waves) * _GAIN:
            set_orders(liveness, best.orders)
            break
        best = attempt
    for block in function.blocks if function.target.may_replay else []:
        has_room = liveness.pressure[SCALAR][block.index] < best.limits[SCALAR]
        if has_room and hold_addresses(block):
            liveness.measure(block)


def _limits(function: MachineFunction, needs: list[int], waves: int) -> list[int]:
    """By bank. Where AGPRs share a file with the VGPRs, each gets half of what is spare."""
    target = function.target
    total = min(vgpr_budget(target, waves), function.max_vgprs)
    vgprs, agprs = min(total, target.addressable_vgprs), min(total, target.addressable_agprs)
    if target.has(Feature.UNIFIED_VGPR_FILE) and needs[ACCUMULATOR]:
        spare = max(total - needs[VECTOR] - needs[ACCUMULATOR], 0)
        agprs = min(agprs, needs[ACCUMULATOR] + max(spare // 2, needs[VECTOR] + spare - vgprs))
        vgprs = min(vgprs, (total - agprs) // 4 * 4)
    vgprs -= needs[WHOLE]  # which no other value can share
    vgprs -= (function.reserved >> VGPR0 & (1 << vgprs) - 1).bit_count()
    if not function.is_kernel:
        vgprs = min(vgprs, needs[VECTOR] + _FOR_CALLEES)
    scalars = function.max_sgprs - SCALAR_MARGIN
    return [scalars, vgprs - _MARGIN - vgprs // _GAPS, agprs - agprs // _GAPS, needs[WHOLE]]
