"""Whether an operation may go early, without the region ever needing too many registers.

This is the banker's algorithm. What is not yet scheduled can always be finished in its given order.
An operation may jump that queue only if the registers that it takes are free all the way from here
to its own place. So a scheduler can be as greedy as it likes, and never gets stuck.
"""

from wavesmith.machine.code import Operation
from wavesmith.machine.liveness import is_written_early
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final, final

FITS: Final = -1
_UNUSED: Final[list[int]] = []
_RUN_BITS: Final = 5
_RUN: Final = 1 << _RUN_BITS


@final
class _Run:
    """Sums up the unscheduled operations among `_RUN` positions, so that a search can skip them."""

    def __init__(self, need: int) -> None:
        self.need = need  # the room, as they start, with which all would fit
        self.growth = 0
        self.last = 0


@final
class Headroom:
    """For one bank in one region. Lists are by position."""

    def __init__(
        self, operations: list[Operation], bank: int, live: int, limit: int, kept_free: int = 0
    ) -> None:
        """If the function spills anyway, it is made to spill enough to leave `kept_free`."""
        count = len(operations)
        self.live = live
        self.limit = limit
        self.growth = [0] * count  # of pressure, in the given order
        self.taken = [0] * count  # the same, were it to go next
        self.surge = [0] * count  # what it needs while it runs, if that is more
        # Each value that dies here has the positions of its users, and its dwords. Dwords that
        # have the same users so far are one value.
        self.users: list[list[int]] = []
        self.sizes: list[int] = []
        self.left: list[int] = []  # how many of its users are not yet scheduled
        self.reads = [_UNUSED] * count
        self.runs: list[_Run | None] = [None] * (count // _RUN + 1)  # those still true
        self._find_lives(operations, bank)
        self.peak = self.end = live
        self.spilled = [0] * count  # what must be in memory there, in any order
        for position in range(count):
            needed = self.end + max(self.growth[position], self.surge[position])
            if kept_free and needed > limit - kept_free:
                self.spilled[position] = needed - limit + kept_free
            self.peak = max(self.peak, needed - self.spilled[position])
            self.end += self.growth[position]

    def _find_lives(self, operations: list[Operation], bank: int) -> None:
        uses: dict[int, list[int]] = {}
        for position, operation in enumerate(operations):
            for source in operation.sources:
                if source.bank == bank:
                    self._read(position, source.registers, source.dead, uses)
            constrained = bool(operation.ties) or operation.flags & Flag.EARLY_CLOBBER != 0
            for index, result in enumerate(operation.results):
                if result.bank == bank:
                    kept = result.size - (result.dead.bit_count() if result.dead else 0)
                    self.growth[position] += kept
                    self.taken[position] += kept
                    if constrained and is_written_early(operation, index):
                        self.surge[position] += result.size
                    else:
                        self.surge[position] += result.size - kept

    def _read(
        self, position: int, registers: list[int], dead: int, uses: dict[int, list[int]]
    ) -> None:
        for register in registers:
            users = uses.get(register)
            if users is None:
                users = uses[register] = [position]
            elif users[-1] != position:
                users.append(position)
            elif dead & 1:
                users = _UNUSED  # it is read twice here
            if dead & 1 and users:
                self._ends(users)
            dead >>= 1

    def _ends(self, users: list[int]) -> None:
        self.growth[users[-1]] -= 1
        if len(users) == 1:
            self.taken[users[0]] -= 1
        if self.users and self.users[-1] == users:
            self.sizes[-1] += 1
            return
        for position in users:
            if self.reads[position] is _UNUSED:
                self.reads[position] = []
            self.reads[position].append(len(self.users))
        self.users.append(users)
        self.sizes.append(1)
        self.left.append(len(users))

    def obstacle(self, position: int, following: list[int], head: int, reserve: int) -> int:
        """The last of the unscheduled operations at which there would be no room for this one.

        `following` links those operations, from `head` on.
        """
        taken = self.taken[position]
        room = self.limit - reserve - self.live
        found = head if self.surge[position] > max(room + reserve + self.spilled[head], 0) else FITS
        if taken <= 0:
            return found
        room -= taken
        at, tightest, room_there = head, FITS, 0
        while at >> _RUN_BITS < position >> _RUN_BITS:
            run = self.runs[at >> _RUN_BITS] or self._summarise(at, following)
            if room < run.need:
                tightest, room_there = at, room
            room, at = room - run.growth, following[run.last]
        last = self._last_obstacle(at, position, room, following)
        if last == FITS and tightest != FITS:
            end = (tightest | _RUN - 1) + 1
            last = self._last_obstacle(tightest, end, room_there, following)
        return found if last == FITS else last

    def _need(self, position: int) -> int:
        return max(self.surge[position], self.growth[position]) - self.spilled[position]

    def _last_obstacle(self, at: int, end: int, room: int, following: list[int]) -> int:
        found = FITS
        while at < end:
            if room < self._need(at):
                found = at
            room, at = room - self.growth[at], following[at]
        return found

    def _summarise(self, first: int, following: list[int]) -> _Run:
        run = self.runs[first >> _RUN_BITS] = _Run(self._need(first))
        at = first
        while at <= first | _RUN - 1:
            run.need = max(run.need, run.growth + self._need(at))
            run.growth += self.growth[at]
            run.last, at = at, following[at]
        return run

    def take(self, position: int, is_done: list[bool]) -> list[int]:
        """Returns the operations that are now the last to need some value."""
        enders = _UNUSED
        self.live += self.taken[position]
        self.runs[position >> _RUN_BITS] = None
        for value in self.reads[position]:
            self.left[value] -= 1
            users, size = self.users[value], self.sizes[value]
            if not self.left[value]:
                continue
            was_last = users[-1] == position
            while is_done[users[-1]]:
                users.pop()
            if was_last:
                self.growth[users[-1]] -= size
                self.runs[users[-1] >> _RUN_BITS] = None
            if self.left[value] == 1:
                self.taken[users[-1]] -= size
                enders = [*enders, users[-1]]
        return enders
