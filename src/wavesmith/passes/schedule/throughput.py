"""How many waves share a SIMD, and how much they get done together."""

from wavesmith.codeobject.occupancy import occupancy, total_vgprs
from wavesmith.machine.code import ACCUMULATOR, VECTOR, MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.typed import Final

_SPARE: Final = 2  # VGPRs that assignment needs beyond the peak of pressure


def waves_with(function: MachineFunction, vgprs: int) -> int:
    return min(occupancy(function.target, vgprs, 0, 0, function.group_size), function.max_waves)


def waves_of(liveness: Liveness) -> int:
    """With the function's operations in their present order."""
    function, vgprs = liveness.function, liveness.peak(VECTOR) + _SPARE
    return waves_with(function, total_vgprs(function.target, vgprs, liveness.peak(ACCUMULATOR)))


def cycles_per_wave(function: MachineFunction, alone: int, bound: int, waves: int) -> float:
    """If one takes `alone` cycles by itself, of which its busiest unit works for `bound`."""
    sure = min(waves, max(function.max_waves - function.doubtful_waves, 1))
    return (_queueing(alone, bound, waves) + _queueing(alone, bound, sure)) / 2


def _queueing(alone: int, bound: int, waves: int) -> float:
    """Mean value analysis: the waves come to that unit at random, and queue for it."""
    away, queue, time = max(alone - bound, 0), 0.0, 0.0
    for count in range(1, waves + 1):
        response = max(bound, 1) * (1 + queue)
        time = (response + away) / count
        queue = response / time
    return time
