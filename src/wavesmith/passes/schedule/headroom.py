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
        at = head
        while at != position:
            if room + self.spilled[at] < max(self.surge[at], self.growth[at]):
                found = at
            room -= self.growth[at]
            at = following[at]
        return found

    def take(self, position: int, is_done: list[bool]) -> list[int]:
        """Returns the operations that are now the last to need some value."""
        enders = _UNUSED
        self.live += self.taken[position]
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
            if self.left[value] == 1:
                self.taken[users[-1]] -= size
                enders = [*enders, users[-1]]
        return enders
