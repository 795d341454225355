"""The wait counters: which memory operations a wave cannot yet know to be complete.

The emulator moves data when an instruction issues. What it keeps here is what the program has
*proved* by waiting. Operations of one order complete in the order of issue, so after a wait for a
count of n, one is certainly complete only if n later ones of its order were issued. An unordered
operation is complete only after a wait for zero.
"""

from functools import cache
from typing import NamedTuple

from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import LDS_DIRECT, OPERAND_COUNT

# Counters. Where a processor has fewer, `CounterNames` maps several to one.
LOADS, STORES, LDS, SCALAR, EXPORTS, SAMPLES, ASYNC, TENSORS = range(8)
# Orders.
UNORDERED, MEMORY_ORDER, LDS_ORDER, PARAMETER_ORDER = range(4)
ASYNC_STORE_ORDER = LDS_ORDER  # any other than that of the loads on the same counter
EXPORT_ORDERS = {"mrt": 4, "pos": 5, "pri": 5, "par": 6}  # by the start of the target's name
_ORDERS = 7
# Among an operation's registers, this stands for the LDS that it fills.
FILLS_LDS = 1 << LDS_DIRECT


def register_set(first: int, count: int) -> int:
    return (1 << count) - 1 << first


def writes_to(registers: int) -> int:
    """The bits that only a write to these registers touches. They lie above the usual ones."""
    return registers << OPERAND_COUNT


class Outstanding(NamedTuple):
    """An operation that may not have completed."""

    registers: int  # a bit set of operand numbers; see also `writes_to`
    order: int
    address: int  # of its instruction
    fill: int = 0  # of a load direct to LDS: its number in `Residents.lds_fills`
    is_sample: bool = False  # it is counted in order with loads, but may write in any


class CounterNames:
    """A processor's counters: which one each kind of operation uses, its name and its capacity."""

    def __init__(self, target: Target) -> None:
        split = target.has(Feature.SPLIT_COUNTERS)
        self.stores = STORES if target.has(Feature.STORE_COUNTER) else LOADS
        self.scalar = SCALAR if split else LDS
        names = "loadcnt storecnt dscnt kmcnt expcnt" if split else "vmcnt vscnt lgkmcnt - expcnt"
        self.samples = SAMPLES if split else LOADS
        self.names = [*names.split(), "samplecnt", "asynccnt", "tensorcnt"]
        waits = target.waits
        self.capacities = [waits.max_vm, 63, waits.max_lgkm, 31, waits.max_exp, 63, 63, 63]


counter_names = cache(CounterNames)


class Counters:
    """The queue of outstanding operations on each counter, oldest first."""

    __slots__ = ("capacities", "pending", "queues")

    def __init__(self, capacities: list[int]) -> None:
        self.capacities = capacities
        self.queues: list[list[Outstanding]] = [[] for _ in capacities]
        self.pending = 0  # the registers of them all

    def copy(self) -> "Counters":
        twin = Counters(self.capacities)
        twin.queues = [list(queue) for queue in self.queues]
        twin.pending = self.pending
        return twin

    def issue(self, counter: int, operation: Outstanding) -> None:
        queue, capacity = self.queues[counter], self.capacities[counter]
        queue.append(operation)
        self.pending |= operation.registers
        if len(queue) > capacity:  # the hardware stalls rather than let a counter overflow
            if queue[0].registers:
                self.wait(counter, capacity)
            else:
                del queue[0]

    def fills_lds(self, counter: int, fill: int) -> None:
        """The load that was issued last goes to LDS, and has this number."""
        queue = self.queues[counter]
        queue[-1] = queue[-1]._replace(registers=FILLS_LDS, fill=fill)
        self.pending |= FILLS_LDS

    def forget_fills(self, counter: int) -> None:
        self.queues[counter] = [each._replace(fill=0) for each in self.queues[counter]]

    def wait(self, counter: int, allowed: int) -> None:
        """Retire what this count proves complete."""
        queue = self.queues[counter]
        if len(queue) <= allowed:
            return
        kept, later = [], [0] * _ORDERS
        for operation in reversed(queue if allowed else ()):
            if later[operation.order] < allowed:
                kept.append(operation)
                later[operation.order] += operation.order != UNORDERED
        self.queues[counter] = kept[::-1]
        pending = 0
        for queue in self.queues:
            for operation in queue:
                pending |= operation.registers
        self.pending = pending

    def signature(self) -> list[list[tuple[int, int]]]:
        """Equal for two waves that any run of waits would treat alike."""
        signature = []
        for queue in self.queues:
            first = next((n for n, each in enumerate(queue) if each.registers), len(queue))
            signature.append([(each.registers, each.order) for each in queue[first:]])
        return signature
