"""`poll`, for loops whose rounds are so short that calling it in each would slow them."""

from wavesmith.interrupts import poll
from wavesmith.typed import Final

_ROUNDS: Final = 32
_COUNT: Final = [0]  # threads may miscount, which does no harm


def tick() -> None:
    _COUNT[0] += 1
    if _COUNT[0] >= _ROUNDS:
        _COUNT[0] = 0
        poll()
