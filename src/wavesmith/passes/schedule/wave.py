"""One wave's way through time, as the scheduler expects it: alone on its SIMD, while the other
SIMDs of the compute unit do the same."""

from wavesmith.ir.values import ASYNC, ASYNC_MARK, ASYNC_WAIT, RELEASE, WORKGROUP
from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operation
from wavesmith.passes.schedule.costs import (
    LDS_UNIT,
    MATRIX_UNIT,
    SALU_UNIT,
    SMEM_UNIT,
    SYNC_UNIT,
    UNITS,
    VALU_UNIT,
    VMEM_UNIT,
    Cost,
)
from wavesmith.target.features import Feature
from wavesmith.target.timings import timings_of
from wavesmith.typed import Final, final

_MARKS_KEPT: Final = 16  # as many as the waits tell apart


@final
class Wave:
    """Lists are by unit."""

    def __init__(self, function: MachineFunction) -> None:
        target = function.target
        timings = timings_of(target)
        self.turn = timings.turn
        self.drain = timings.vector_drain
        self.release_waits_for_loads = target.has(Feature.STORE_COUNTER)
        depths = [0] * UNITS  # of the queues
        depths[LDS_UNIT] = timings.lds_queue
        depths[VMEM_UNIT] = timings.memory_queue // target.simds
        depths[SMEM_UNIT] = 1
        self.now = 0
        self.free = [0] * UNITS  # when each takes another instruction
        self.work = [0] * UNITS  # for how long each has been busy
        self.served: list[list[int]] = [[0] * depth for depth in depths]  # oldest first
        self.done = [0] * UNITS  # when the latest access is complete
        self.awaited = [0] * UNITS  # and the latest that has been waited for
        self.transcendental_free = 0
        self.drained = 0  # when the vector unit has finished, which an access waits for on RDNA
        self.marks = [0]  # when the asynchronous loads before each mark are complete, oldest first
        self.filled = 0  # the same, of all so far
        self.least_latency = timings.l1_latency
        self.far: set[int] = set()  # the registers that are loaded from vector memory
        self.arrivals = [0] * len(function.banks)  # by register that a load writes

    def is_loading(self) -> bool:
        return any(done > self.now for done in self.done)

    def settle(self) -> None:
        self.now = max(self.now, max(self.done))

    def enter(self, block: Block) -> None:
        """A load from memory that a phi carries may be late, so others start before its use."""
        for phi in block.phis if self.is_loading() else []:
            arrival, result = self.arrival(phi), phi.results[0].registers[0]
            if any(not self.far.isdisjoint(source.registers) for source in phi.sources):
                arrival = max(arrival, self.now + self.least_latency)
                self.far.add(result)
            self.arrivals[result] = arrival

    def arrival(self, operation: Operation) -> int:
        """When the last load that it reads is complete."""
        latest = 0
        for source in operation.sources:
            for register in source.registers:
                latest = max(latest, self.arrivals[register])
        return latest

    def start(self, operation: Operation, cost: Cost) -> int:
        """When it could issue, if its operands were ready."""
        unit = cost.unit
        if unit == SALU_UNIT:
            return self.now
        if unit == SYNC_UNIT:
            return max(self.now, self._fence_end(operation))
        start = max(self.now, self.free[unit])
        if unit == MATRIX_UNIT:
            return max(start, self.free[VALU_UNIT])
        return max(start, self.transcendental_free) if cost.is_transcendental else start

    def _fence_end(self, operation: Operation) -> int:
        access = operation.access
        if operation.kind != code.FENCE or access is None or not access.ordering:
            return 0
        note = access.notes[0] if access.notes else ""
        if note.startswith(ASYNC_WAIT):
            return self.marks[-1 - min(int(note[len(ASYNC_WAIT) :]), len(self.marks) - 1)]
        if access.scope < WORKGROUP:
            return 0
        releases = self.release_waits_for_loads and access.ordering & RELEASE != 0
        if not note and (releases or access.scope > WORKGROUP):
            return max(self.done)
        return self.done[LDS_UNIT]

    def issue(self, operation: Operation, cost: Cost, start: int) -> int:
        """Returns the time that the latencies of its results count from."""
        unit = cost.unit
        self.work[unit] += cost.busy
        if cost.is_packed and start < self.free[MATRIX_UNIT]:
            start += cost.issue
            self.work[unit] += cost.busy
        if unit == VALU_UNIT or unit == MATRIX_UNIT:
            self.free[VALU_UNIT] = start + cost.hold
            if self.drain:
                self.drained = start + cost.hold + self.drain - self.turn
            if unit == MATRIX_UNIT:
                self.free[MATRIX_UNIT] = start + cost.busy
                self.work[VALU_UNIT] += cost.hold
            elif cost.is_transcendental:
                self.transcendental_free = start + cost.busy
                self.work[unit] -= cost.busy - cost.hold
        elif unit == SYNC_UNIT:
            if operation.access is not None and operation.access.notes == [ASYNC_MARK]:
                self.marks = [*self.marks[-_MARKS_KEPT:], self.filled]
        elif unit != SALU_UNIT:
            start = start if unit == SMEM_UNIT else max(start, self.drained)
            self.now = start + cost.issue
            return self._access(operation, cost, start)
        self.now = start + cost.issue
        return start

    def replay(self, operation: Operation, cost: Cost) -> int:
        """Issue it as soon as its unit and its loads allow."""
        return self.issue(
            operation, cost, max(self.start(operation, cost), self.arrival(operation))
        )

    def _access(self, operation: Operation, cost: Cost, start: int) -> int:
        unit = cost.unit
        queue = self.served[unit]
        served = max(start, queue[-1]) + cost.busy
        queue.append(served)
        del queue[0]
        self.free[unit] = queue[0]
        done = self.done[unit] = served + cost.latency[VALU_UNIT]
        for result in operation.results:
            for register in result.registers:
                self.arrivals[register] = done
            if unit == VMEM_UNIT:
                self.far.update(result.registers)
        if operation.access is not None and ASYNC in operation.access.notes:
            self.filled = done
        return served

    def await_load(self, unit: int, done: int) -> None:
        """A wait takes a turn, even if the load is complete."""
        if done > self.awaited[unit]:
            self.awaited[unit] = done
            self.now += self.turn
