"""Spill and assign one bank after another, as each leaves less room for the next.

Scalars come first, because their spill slots are lanes of VGPRs. Those VGPRs and the WHOLE bank
are placed last, in registers that nothing else uses.
"""

from wavesmith.codeobject.occupancy import occupancy, total_vgprs, vgpr_budget
from wavesmith.errors import Error
from wavesmith.ir.types import align_up
from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, WHOLE, MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.machine.places import register_set, set_of, span
from wavesmith.passes.regalloc.assign import assign_bank
from wavesmith.passes.regalloc.files import File
from wavesmith.passes.regalloc.spill import spill_bank
from wavesmith.target.features import Feature
from wavesmith.target.registers import AGPR0, LOW_VGPRS, VCC, VGPR0, VGPR_COUNT
from wavesmith.typed import Final

# Registers that spilling leaves free, for the gaps that aligning one operation's tuples makes.
_SLACK: Final = (4, 2, 2)
_OCCUPANCY_SLACK: Final = 2


def would_spill(liveness: Liveness) -> bool:
    """Whether there are too few VGPRs, in code that moving operations among blocks may help."""
    function = liveness.function
    if len(function.blocks) == 1 or any(function.spill_slots):
        return False
    limit = function.max_vgprs
    if function.target.has(Feature.UNIFIED_VGPR_FILE):
        limit -= liveness.peak(ACCUMULATOR)
    return liveness.peak(VECTOR) + _SLACK[VECTOR] > min(limit, function.target.addressable_vgprs)


def _slack(function: MachineFunction, bank: int) -> int:
    return 0 if function.tight and bank == VECTOR else _SLACK[bank]


def allocate_registers(liveness: Liveness) -> None:
    function = liveness.function
    function.assigned = True
    target = function.target
    clobbers = function.clobbers()

    file, spare = _scalar_file(function)
    liveness = _fit(function, liveness, file, clobbers)
    taken = assign_bank(liveness, file)
    function.spare_sgpr = next((p for p in file.order if not taken[p] and p < file.limit), spare)

    whole = 0
    if liveness.peak(WHOLE):
        whole = align_up(_extent(assign_bank(liveness, File(function, WHOLE, LOW_VGPRS, 0))), 2)
    lanes = align_up(function.spill_slots[SCALAR], target.wave_size) // target.wave_size
    accumulators = 0
    if liveness.peak(ACCUMULATOR):
        file = File(function, ACCUMULATOR, _agpr_limit(function, liveness), function.reserved)
        liveness = _fit(function, liveness, file, clobbers)
        accumulators = _extent(assign_bank(liveness, file))

    limit = min(function.max_vgprs, target.addressable_vgprs)
    if accumulators and target.has(Feature.UNIFIED_VGPR_FILE):
        limit = min(limit, (function.max_vgprs - accumulators) // 4 * 4)
    wanted = liveness.peak(VECTOR) + whole + lanes + _slack(function, VECTOR)
    needs_spare = accumulators > 0 or wanted > limit or function.spill_slots[VECTOR] > 0
    is_top_named = (
        (needs_spare or whole + lanes > 0)
        and function.has_kind(code.ASSEMBLY)
        and _fixed_places(function) >> VGPR0 + limit - 1 & 1 == 1
    )
    if is_top_named and not accumulators and not clobbers >> VGPR0:
        needs_spare = False  # it may name them all, and only AGPRs cannot do without one
    extra = whole + lanes + needs_spare
    if lanes and extra >= limit:
        raise Error(f"unsupported: {function.spill_slots[SCALAR]} spilled SGPRs in {limit} VGPRs")
    aside: list[int] = []
    if (
        clobbers >> VGPR0 or is_top_named
    ):  # chosen now, while there is a choice of those that survive
        aside = _free_vgprs(function, clobbers | _fixed_places(function), whole, extra, limit)
    elif extra:  # leave that many at the top
        limit = File(function, VECTOR, limit, function.reserved).order[-extra - (whole > 0) :][0]
    file = File(function, VECTOR, limit, function.reserved | set_of(aside))
    liveness = _fit(function, liveness, file, clobbers)
    if not clobbers and not function.spill_slots[VECTOR]:
        file = _within_occupancy(function, liveness, file, extra, accumulators)
    used = [VGPR0 + place for place, busy in enumerate(assign_bank(liveness, file)) if busy]
    if not clobbers >> VGPR0:
        aside = _free_vgprs(function, set_of(used), whole, extra, target.addressable_vgprs)

    function.whole_places = aside[: whole + lanes]
    function.spill_lanes = aside[whole : whole + lanes]
    if needs_spare:
        function.spare_vgpr = aside[-1]
    if whole:
        _move_whole_bank(function, aside[0] - VGPR0)
    if function.spill_slots[VECTOR]:
        vgprs = max(used + aside) + 1 - VGPR0
        function.spare_agprs = _spare_agprs(function, vgprs, accumulators, clobbers)


def _scalar_file(function: MachineFunction) -> tuple[File, int]:
    """With an SGPR that is kept out of it: the last, unless inline assembly names that one."""
    count = function.target.addressable_sgprs
    if function.max_sgprs <= count:
        last = function.max_sgprs - 1
        return File(function, SCALAR, last, function.reserved), last
    named = function.reserved
    for operation in function.operations():
        named |= register_set([o for o in operation.results + operation.sources if o.place >= 0])
    for spare in [*reversed(range(count)), VCC + 1]:
        if not named >> spare & 1:
            return File(function, SCALAR, count, function.reserved | 1 << spare), spare
    raise Error("unsupported: inline assembly that names every SGPR and vcc; one must stay free")


def _fit(function: MachineFunction, liveness: Liveness, file: File, clobbers: int) -> Liveness:
    room = limit = len(file.order) - _slack(function, file.bank)
    if file.bank == ACCUMULATOR and not function.has_kind(code.ASSEMBLY):
        room = len(file.order) & ~1  # the tuples of matrix instructions are even, so leave no gaps
    survivors = len(file.order) - len(file.places_in(clobbers))
    if liveness.peak(file.bank) <= min(room, survivors):
        return liveness
    function.spill_slots[file.bank] = spill_bank(liveness, file, limit)
    liveness = Liveness(function)
    for copy in function.operations():  # constants that are now made again where they are needed
        if copy.kind == code.COPY:
            kept = [
                n
                for n, result in enumerate(copy.results)
                if not result.dead or copy.sources[n].size
            ]
            copy.results = [copy.results[n] for n in kept]
            copy.sources = [copy.sources[n] for n in kept]
    return liveness


def _agpr_limit(function: MachineFunction, liveness: Liveness) -> int:
    limit = function.max_vgprs
    if function.target.has(Feature.UNIFIED_VGPR_FILE):
        limit -= min(align_up(liveness.peak(VECTOR) + 8, 4), limit // 2)
    return min(limit, function.target.addressable_agprs)


def _within_occupancy(
    function: MachineFunction, liveness: Liveness, file: File, extra: int, accumulators: int
) -> File:
    """A few moves cost less than a wave, so offer no more than the occupancy in reach allows."""
    target = function.target
    needed = liveness.peak(VECTOR) + extra + _OCCUPANCY_SLACK
    waves = min(occupancy(target, total_vgprs(target, needed, accumulators)), function.max_waves)
    limit = vgpr_budget(target, waves)
    if target.has(Feature.UNIFIED_VGPR_FILE):
        limit = (limit - accumulators) // 4 * 4
    limit -= extra
    fixed = (_fixed_places(function) >> VGPR0 & (1 << VGPR_COUNT) - 1).bit_length()
    if not max(needed - extra, fixed) <= limit < file.limit or function.reserved >> VGPR0:
        return file
    return File(function, VECTOR, limit, 0)


def _fixed_places(function: MachineFunction) -> int:
    mask = 0
    for operation in function.operations():
        if operation.kind != code.REAL and operation.kind != code.COPY:
            for operand in operation.results + operation.sources:
                if operand.bank == VECTOR and operand.place >= 0:
                    mask |= span(operand.place, operand.size)
    return mask


def _free_vgprs(
    function: MachineFunction, taken: int, together: int, count: int, limit: int
) -> list[int]:
    """`count` places that are not taken, of which the first `together` are an aligned run."""
    if not count:
        return []
    taken |= function.reserved
    free = [place for place in range(VGPR0, VGPR0 + limit) if not taken >> place & 1]
    run: list[int] = []
    if together:
        starts = [p for p in free if p % 2 == 0 and not taken >> p & (1 << together) - 1]
        run = list(range(starts[0], starts[0] + together)) if starts else []
    chosen = (run + [place for place in free if place not in run])[:count]
    if len(chosen) < count or len(run) < together or (run and run[-1] not in free):
        raise Error(f"no room for {count} whole-wave registers among {limit} VGPRs")
    return chosen


def _move_whole_bank(function: MachineFunction, distance: int) -> None:
    for block in function.blocks:
        for operation in block.phis + block.operations:
            for operand in operation.results + operation.sources:
                if operand.bank == WHOLE:
                    operand.place += distance


def _spare_agprs(function: MachineFunction, vgprs: int, used: int, clobbers: int) -> list[int]:
    target = function.target
    limit = function.max_vgprs
    if target.has(Feature.UNIFIED_VGPR_FILE):
        limit -= align_up(vgprs, 4)
    taken = function.reserved | clobbers
    places = range(AGPR0 + used, AGPR0 + min(limit, target.addressable_agprs))
    return [place for place in places if not taken >> place & 1]


def _extent(used: list[bool]) -> int:
    return max([place + 1 for place, busy in enumerate(used) if busy], default=0)
