"""Register pressure instruction by instruction, and where the limit on it comes from."""

from collections import Counter

from wavesmith.abi.budget import Budget, launched_size, numbers_of
from wavesmith.codeobject.occupancy import least_waves, sgpr_budget, vgpr_budget
from wavesmith.machine import pressure as measured
from wavesmith.machine.code import SCALAR, Block, Operation
from wavesmith.reports.model import Live, Pressure
from wavesmith.reports.recording import Recording
from wavesmith.target.features import Feature


def anchors(recording: Recording) -> dict[Operation | Block, int]:
    """The instruction at which each scheduled operation, and each block's start, is shown.

    One that left no instruction, such as a copy between equal places, goes with a neighbour.
    """
    found: dict[Operation | Block, int] = {}
    waiting: list[Operation | Block] = []
    index = 0
    for block, operations in recording.scheduled.items():
        waiting.append(block)
        for operation in operations:
            waiting.append(operation)
            if operation in recording.index:
                index = recording.index[operation]
                found |= dict.fromkeys(waiting, index)
                waiting = []
        if block in found:
            found |= dict.fromkeys(waiting, index)
            waiting = []
    return found | dict.fromkeys(waiting, index)


def find_pressure(recording: Recording, bank: int, length: int) -> Pressure:
    pressure = recording.pressures[bank]
    counts = pressure.counts
    places = {place: at for place, at in anchors(recording).items() if place in pressure.points}
    # An instruction that came later sees what is live before the next one that was scheduled.
    own = {at: pressure.points[each] for each, at in recording.index.items() if each in places}
    points, following = [0] * length, len(counts) - 1
    for index in reversed(range(length)):
        points[index] = following = own.get(index, following)
    for place, index in places.items():
        point = pressure.points[place]
        points[index] = max(points[index], point, point + 1, key=counts.__getitem__)
    peak_at = max(sorted(places.values()), key=lambda index: counts[points[index]], default=0)
    return Pressure(
        measured.BANK_NAMES[bank],
        pressure.limit,
        _limit_reason(recording, bank, pressure.limit),
        pressure.peak,
        peak_at,
        [Live(*entry) for entry in pressure.live_at(points[peak_at])],
        [counts[point] for point in points],
        points,
        _ranges(pressure),
    )


def _ranges(pressure: measured.Pressure) -> list[tuple[int, int, int, int]]:
    ranges: Counter[tuple[int, int, int]] = Counter()
    for register, spans in pressure.spans.items():
        joined: list[tuple[int, int]] = []
        for first, last in sorted(spans):
            touches = joined and joined[-1][1] + 1 == first
            joined.append((joined.pop()[0] if touches else first, last))
        ranges.update((pressure.origins.get(register, 0), *span) for span in joined)
    return [(*key, count) for key, count in sorted(ranges.items())]


def _limit_reason(recording: Recording, bank: int, limit: int) -> str:
    job = recording.job
    options, target = recording.options, recording.options.target
    addressable = (target.addressable_sgprs, target.addressable_vgprs, target.addressable_agprs)
    if limit == addressable[bank]:
        return "all that an instruction can name"

    def share(budget: Budget) -> int:
        return budget.sgprs if bank == SCALAR else budget.vgprs

    size = launched_size(job.function)
    waves = least_waves(target, size)
    if bank == SCALAR:
        by_group, count = sgpr_budget(target, waves, target.has(Feature.FLAT)), "amdgpu-num-sgpr"
    else:
        by_group, count = vgpr_budget(target, waves), "amdgpu-num-vgpr"
    attributes = ("amdgpu-waves-per-eu", count)
    named = " and ".join(f'"{name}"' for name in attributes if numbers_of(job.function, name))
    causes = [
        (by_group, f"so that a work-group of {size} fits"),
        (share(Budget(target, job.function, 0, 0)), f"from {named}"),
        (share(Budget(target, job.function, 0, options.min_occupancy)), "from --min-occupancy"),
        (share(Budget(target, job.function, options.max_vgprs, 0)), "from --max-vgprs"),
    ]
    reasons = [reason for registers, reason in causes if registers == limit]
    return [*reasons, "from the calling convention"][0]
