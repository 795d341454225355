"""Insert the waits for memory operations, nearly as late and as weak as they can be.

An outstanding operation is in a *queue*, and each queue is counted by one hardware counter. Most
queues finish in order. If a register's operation has n later ones behind it in such a queue, it is
done once the counter is down to n, whatever else that counter counts. An operation in an unordered
queue is known to be done only at zero.

A forward dataflow over the linear CFG finds, for each queue and register, the least n on any path.
Functions follow LLVM's convention: the callee waits on entry and before it returns, for everything
but the stores that have a counter of their own.
"""

from wavesmith.ir.types import GLOBAL, PRIVATE
from wavesmith.ir.values import ASYNC, ASYNC_MARK, ASYNC_WAIT, LDS_VARIABLE
from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operand, Operation
from wavesmith.passes.finish import counters
from wavesmith.passes.finish.build import is_declared, may_reach_lds
from wavesmith.passes.finish.counters import NO_WAIT, Counters
from wavesmith.passes.finish.dataflow import rewrite_forwards
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import EXEC, OPERAND_COUNT, VGPR0
from wavesmith.target.timings import timings_of
from wavesmith.typed import Final, final

# Stand-ins for registers: every operation writes the first, and a load to LDS the second. A scalar
# load of global memory holds the third, as a later store goes another way and could overtake it.
_ANYTHING: Final = OPERAND_COUNT
_LDS_MEMORY: Final = OPERAND_COUNT + 1
_GLOBAL_MEMORY: Final = OPERAND_COUNT + 2
# An asynchronous load to LDS holds the next one instead. Each after that stands for the last such
# load before a mark, the newest mark first. Older marks than these are waited for as the oldest.
_ASYNC_LOAD: Final = OPERAND_COUNT + 3
_MARKS: Final = 16
# Any other load to LDS also holds one of these: for its variable, or the first if that is unknown.
_VARIABLE: Final = _ASYNC_LOAD + _MARKS + 1
_VARIABLES: Final = 8  # further variables share these, which only adds waits
_KEY_BITS: Final = 11  # a state maps (queue << _KEY_BITS | register) to n

_MEMORY: Final = Flag.VMEM | Flag.LDS | Flag.SMEM
_GRAPHICS: Final = Flag.EXPORT | Flag.LDS_DIRECT
_COPIES: Final = Flag.ASYNCHRONOUS | Flag.TENSOR
_EXEC: Final = [code.physical(EXEC, 2)]
_EVERY_COUNTER: Final = (1 << counters.COUNT) - 1
# Joining waits delays the instructions between them: so many for each wait saved, and in all.
_JOIN_STEP: Final = 4
_JOIN_SPAN: Final = 12
_JOIN_GAP: Final = 8  # instructions; a result that is due later than this is not joined
_BUSY: Final = 3  # after so many times its latency, a result is there even if the memory is busy
_UNKNOWN: Final = -(1 << 30)  # the time of an operation in another block
_NOT_DELAYED: Final = (
    Flag.VMEM | Flag.SMEM | Flag.LOADS | Flag.MATRIX | Flag.SIDE_EFFECTS | Flag.BRANCH
)
_LOOP_LOOKAHEAD: Final = 2000  # operations; it keeps deep nests linear


def insert_waits(function: MachineFunction) -> None:
    tracker = _Tracker(function)
    start = {} if function.is_kernel else tracker.state_after_call()
    rewrite_forwards(function.blocks, start, tracker.rewrite)
    if not function.is_kernel:
        function.blocks[0].operations[:0] = tracker.entry_waits()


@final
class _Queue:
    """Operations are numbered as they are issued, and those up to `done` have finished."""

    def __init__(
        self, counter: int, in_order: bool, latency: int, blocks_reads: bool = True
    ) -> None:
        self.counter = counter
        self.latency = latency
        self.times: list[int] = []  # when each of this block's operations is served
        self.in_order = in_order
        self.blocks_reads = blocks_reads  # else its operations read their registers late
        self.issued = 0
        self.done = 0
        self.numbers: dict[int, int] = {}  # by register: the last operation that holds it

    def issue(self, operands: list[Operand], time: int, cycles: int = 0) -> None:
        self.times.append(max(time, self.times[-1] if self.times else 0) + cycles)
        self.issued += 1
        self.numbers[_ANYTHING] = self.issued
        for operand in operands:
            for place in range(operand.place, operand.place + operand.size):
                self.numbers[place] = self.issued

    def time_of(self, number: int) -> int:
        back = self.issued - number if self.in_order else 0
        return self.times[-1 - back] if back < len(self.times) else _UNKNOWN

    def newest(self, operands: list[Operand]) -> int:
        found = 0
        for operand in operands:
            for place in range(operand.place, operand.place + operand.size):
                found = max(found, self.numbers.get(place, 0))
        return found

    def wait(self, count: int, issued: int) -> None:
        """The counter was down to `count` when so many operations had been issued."""
        if count == 0 or (self.in_order and count != NO_WAIT):
            self.done = max(self.done, issued - count)
        if self.done == self.issued and self.numbers:
            self.numbers = {}


@final
class _Wait:
    """One that has been placed. It may still grow stronger, in place of a later one."""

    def __init__(self, counts: list[int], issued: list[int], position: int, time: int) -> None:
        self.counts = counts
        self.issued = issued  # by queue, at that point
        self.position = position  # of the operation that it precedes
        self.time = time
        self.ends = time  # when it is likely to be over
        self.joined = 1  # how many it stands for


@final
class _Tracker:
    def __init__(self, function: MachineFunction) -> None:
        self.blocks = function.blocks
        self.target = function.target
        self.counters = Counters(self.target)
        self.timings = timings = timings_of(self.target)
        far, near = timings.memory_latency, timings.lds_latency
        self.loads = _Queue(counters.LOAD, True, far)
        self.stores = self.loads
        self.lds = _Queue(counters.LDS, True, near)
        self.scalar = _Queue(self.counters.actual[counters.SCALAR], False, far)
        # A flat access goes both ways, and the way that has nothing to do may answer early.
        self.flat_memory = _Queue(counters.LOAD, False, far)
        self.flat_lds = _Queue(counters.LDS, False, far)
        self.store_data = _Queue(counters.EXPORT, True, near, False)
        self.queues = [self.loads, self.lds, self.scalar, self.flat_memory, self.flat_lds]
        if self.target.has(Feature.STORE_COUNTER):
            self.stores = _Queue(counters.STORE, True, far)
            self.queues.append(self.stores)
        self.stores_read_late = self.target.has(Feature.LATE_STORE_DATA)
        if self.stores_read_late:
            self.queues.append(self.store_data)
        units = 0
        for operation in function.operations():
            units |= operation.flags
        # Loads, samples and rays are counted in order, but may write their registers in any.
        self.writes_in_order = not (
            units & Flag.IMAGE or self.target.has(Feature.UNORDERED_LOAD_WRITES)
        )
        self.samples = self.rays = self.loads
        if units & Flag.IMAGE and self.counters.is_split:
            self.samples = _Queue(counters.SAMPLE, True, far)
            self.rays = _Queue(counters.RAY, True, far)
            self.queues += [self.samples, self.rays]
        # An export reads its data and `exec` once it has room. Kinds of export pass each other.
        self.exports = _Queue(counters.EXPORT, False, near, False)
        self.parameters = _Queue(counters.EXPORT, True, near)
        if units & _GRAPHICS:
            self.queues += [self.exports, self.parameters]
        # What marks stand for. Copies to LDS and copies from it pass each other.
        self.marked = [self.loads]
        if units & _COPIES:
            kinds = (counters.ASYNCHRONOUS, counters.ASYNCHRONOUS, counters.TENSOR)
            self.marked = [_Queue(counter, True, far) for counter in kinds]
            self.queues += self.marked
        self.wait = [NO_WAIT] * counters.COUNT  # what the next instruction needs
        self.needs: list[tuple[_Queue, int]] = []  # and for which operations
        self.output: list[Operation] = []
        self.waits: list[_Wait] = []  # those of the block so far
        self.clock = 0
        # Since which position in the output a wait may: still grow; delay what follows it.
        self.open_since = 0
        self.delayable_since = 0
        self.loop_ends = [-1] * len(self.blocks)  # by a loop's first block
        self.loop_inputs: dict[int, list[Operand]] = {}  # likewise
        for block in self.blocks:
            for successor in block.succs:
                if successor.index <= block.index:
                    self.loop_ends[successor.index] = block.index

    def state(self) -> dict[int, int]:
        state: dict[int, int] = {}
        for index, queue in enumerate(self.queues):
            for place, number in queue.numbers.items():
                if number > queue.done:
                    later = min(queue.issued - number, NO_WAIT - 1) if queue.in_order else 0
                    state[index << _KEY_BITS | place] = later
        return state

    def _load(self, state: dict[int, int]) -> None:
        for queue in self.queues:
            queue.numbers = {}
            queue.times = []
            queue.done = 0
            queue.issued = NO_WAIT
        for key, later in state.items():
            self.queues[key >> _KEY_BITS].numbers[key & (1 << _KEY_BITS) - 1] = NO_WAIT - later

    def state_after_call(self) -> dict[int, int]:
        if self.stores is self.loads:
            return {}
        return {self.queues.index(self.stores) << _KEY_BITS | _ANYTHING: 0}

    def entry_waits(self) -> list[Operation]:
        return self.counters.instructions([0, NO_WAIT, 0, 0, 0, 0, 0, NO_WAIT, NO_WAIT])

    def rewrite(
        self, block: Block, state: dict[int, int]
    ) -> tuple[list[Operation], dict[int, int]]:
        self._load(state)
        self.output = []
        self.waits = []
        self.clock = self.open_since = self.delayable_since = 0
        enters_loop = self._enters_loop(block)
        for operation in block.operations:
            if operation.kind == code.FENCE:
                self._need_drained(operation.number)
                if operation.access is not None:
                    for queue in self.marked:
                        self._async_fence(queue, operation.access.notes[0])
                continue
            if enters_loop and operation.target is not None:
                self._need_loop_inputs(block.index + 1)
            flags = operation.flags
            self._need_registers(operation)
            if flags & _COPIES:
                self._copy(operation)
            elif flags & _MEMORY:
                self._memory(operation)
                if self.target.precise_memory:
                    self._need_drained(_EVERY_COUNTER)
                    self._flush()
            elif flags & _GRAPHICS:
                self._emit(operation)
                if flags & Flag.EXPORT:
                    self.exports.issue(operation.sources + _EXEC, self.clock)
                else:
                    self.parameters.issue(operation.results, self.clock)
            elif flags & Flag.SALU and flags & (Flag.SIDE_EFFECTS | Flag.BRANCH):
                self._control(operation)
            else:
                self._emit(operation)
        if enters_loop:
            self._need_loop_inputs(block.index + 1)
        self._flush()
        return self._with_waits(), self.state()

    def _with_waits(self) -> list[Operation]:
        operations: list[Operation] = []
        start = 0
        for wait in self.waits:
            operations += self.output[start : wait.position]
            operations += self.counters.instructions(wait.counts)
            start = wait.position
        return operations + self.output[start:]

    def _need(self, queue: _Queue, number: int) -> None:
        if number > queue.done:
            counter = queue.counter
            later = queue.issued - number if queue.in_order else 0
            self.wait[counter] = min(
                min(self.wait[counter], later), self.counters.maximum[counter] - 1
            )
            self.needs.append((queue, number))

    def _need_registers(self, operation: Operation) -> None:
        for queue in self.queues:
            if not queue.numbers:
                continue
            if operation.ties and self._keeps_other_half(operation, queue):
                self._need(queue, queue.newest(operation.sources[: operation.ties[0]]))
                continue
            if queue.blocks_reads:
                self._need(queue, queue.newest(operation.sources))
            if not (queue is self.loads and self._overwrites_in_order(operation)):
                self._need(queue, queue.newest(operation.results))
            if queue is self.exports and operation.flags & Flag.WRITES_EXEC:
                self._need(queue, queue.newest(_EXEC))

    def _keeps_other_half(self, operation: Operation, queue: _Queue) -> bool:
        """Whether it loads half a register, and writes after all that is in this queue.

        For LDS, llc 22 waits all the same. Mesa never does, nor LLVM on GFX11 since 194477.
        """
        if operation.name.startswith("ds_read_u16_d16"):
            return queue is self.lds
        is_half_load = operation.name.startswith(("global_load_short_d16", "buffer_load_short_d16"))
        return is_half_load and queue is self.loads and self.target.has(Feature.ORDERED_HALF_LOADS)

    def _overwrites_in_order(self, operation: Operation) -> bool:
        """Until GFX12, loads write their registers in the order in which they were issued."""
        is_load = operation.flags & Flag.VMEM != 0 and not may_reach_lds(operation)
        return is_load and self.writes_in_order

    def _need_drained(self, counter_set: int) -> None:
        if counter_set >> counters.LOAD & 1:
            counter_set |= 1 << counters.SAMPLE | 1 << counters.RAY
        for counter in range(counters.COUNT):
            if counter_set >> counter & 1:
                for queue in self.queues:
                    if queue.counter == self.counters.actual[counter]:
                        self._need(queue, queue.numbers.get(_ANYTHING, 0))
        if counter_set >> counters.LDS & 1:
            self._need(self.loads, self.loads.numbers.get(_LDS_MEMORY, 0))

    def _async_fence(self, queue: _Queue, note: str) -> None:
        numbers = queue.numbers
        if note != ASYNC_MARK:
            age = min(int(note[len(ASYNC_WAIT) :]) + 1, _MARKS)
            self._need(queue, numbers.get(_ASYNC_LOAD + age, 0))
            return
        for place in range(_ASYNC_LOAD + _MARKS, _ASYNC_LOAD, -1):
            if place - 1 in numbers:
                numbers[place] = numbers[place - 1]

    def _flush(self) -> None:
        """A wait takes an issue slot, so the one before does its work if that holds nothing up."""
        if not self.needs:
            return
        due = max([queue.time_of(number) + queue.latency for queue, number in self.needs])
        if self.waits and self._may_join(self.waits[-1], due):
            wait = self.waits[-1]
            wait.joined += 1
            for queue, number in self.needs:
                later = wait.issued[self.queues.index(queue)] - number if queue.in_order else 0
                counter = queue.counter
                wait.counts[counter] = min(wait.counts[counter], later, self.wait[counter])
        else:
            wait = _Wait(
                self.wait, [each.issued for each in self.queues], len(self.output), self.clock
            )
            wait.ends = max(due, self.clock)
            self.waits.append(wait)
        for index, queue in enumerate(self.queues):
            queue.wait(wait.counts[queue.counter], wait.issued[index])
        self.wait = [NO_WAIT] * counters.COUNT
        self.needs = []

    def _may_join(self, wait: _Wait, due: int) -> bool:
        """If the results have long been there, or come right after its own and are wanted soon."""
        if wait.position < self.open_since:
            return False
        are_there = True
        for queue, number in self.needs:
            issued = wait.issued[self.queues.index(queue)]
            if (number if queue.in_order else queue.issued) > issued:
                return False
            time = queue.time_of(number)
            are_there = are_there and _UNKNOWN < time <= wait.time - _BUSY * queue.latency
        between = len(self.output) - wait.position
        if are_there or not between:
            return True
        return (
            wait.position >= self.delayable_since
            and between <= min(_JOIN_STEP * wait.joined, _JOIN_SPAN)
            and due <= wait.ends + _JOIN_GAP * self.timings.turn
        )

    def _apply(self, wait: list[int]) -> None:
        for queue in self.queues:
            queue.wait(wait[queue.counter], queue.issued)

    def _emit(self, operation: Operation) -> None:
        self._flush()
        self.output.append(operation)
        form = operation.form
        if operation.flags & _NOT_DELAYED or form is None:
            self.delayable_since = len(self.output)
        if form is not None and operation.flags & Flag.MATRIX:
            self.clock += self.timings.matrix_cycles(form.instruction, 0)
        else:
            self.clock += self.timings.turn

    def _copy(self, operation: Operation) -> None:
        """Between memory and LDS. An arrival at a barrier in LDS is counted too, and only makes
        waits longer."""
        assert operation.form is not None
        flags = operation.form.instruction.flags
        if flags & Flag.STORES:
            self._need(self.scalar, self.scalar.numbers.get(_GLOBAL_MEMORY, 0))
        self._emit(operation)
        if not flags & Flag.LDS:
            queue = self.marked[2 if flags & Flag.TENSOR else int(flags & Flag.STORES != 0)]
            queue.issue([code.physical(_ASYNC_LOAD)], self.clock)

    def _memory(self, operation: Operation) -> None:
        flags = operation.flags
        is_flat = may_reach_lds(operation)
        if is_flat or (flags & Flag.LDS and flags & (Flag.LOADS | Flag.STORES)):
            if _LDS_MEMORY in self.loads.numbers:
                own = _variable(operation)
                for place in [_LDS_MEMORY] if own == _VARIABLE else [_VARIABLE, own]:
                    self._need(self.loads, self.loads.numbers.get(place, 0))
        space = PRIVATE if operation.access is None else operation.access.space
        if flags & Flag.VMEM and flags & Flag.STORES and space != PRIVATE:
            self._need(self.scalar, self.scalar.numbers.get(_GLOBAL_MEMORY, 0))
        self._emit(operation)
        results = operation.results
        dwords = results[0].size if results else 1
        if flags & Flag.SMEM:
            held = [*results, code.physical(_GLOBAL_MEMORY)] if space == GLOBAL else results
            self.scalar.issue(held, self.clock)
        elif flags & Flag.LDS:
            self.lds.issue(results, self.clock, self.timings.lds_cycles(dwords, bool(results)))
        elif operation.name.endswith("_prefetch_b8"):
            return
        elif is_flat:
            self.flat_lds.issue(results, self.clock)
            has_own_counter = not results and self.stores is not self.loads
            (self.stores if has_own_counter else self.flat_memory).issue(results, self.clock)
        elif not results and operation.loads_to_lds:
            is_async = operation.access is not None and ASYNC in operation.access.notes
            places = [_ASYNC_LOAD] if is_async else [_LDS_MEMORY, _variable(operation)]
            self.loads.issue([code.physical(place) for place in places], self.clock)
        elif results:
            queue = self.samples if flags & Flag.SAMPLES else self.loads
            queue = self.rays if operation.name.endswith("_ray") else queue
            queue.issue(results, self.clock, self.timings.memory_cycles(dwords))
        elif operation.sources:
            self.stores.issue(results, self.clock)
            if self.stores_read_late:
                self.store_data.issue(_stored_data(operation), self.clock)
        elif not is_declared(operation, "invalidates"):
            # A write-back must be waited for, but may not keep its place among the accesses.
            (self.flat_memory if self.stores is self.loads else self.stores).issue(
                results, self.clock
            )
        if self.stores_read_late and results and flags & Flag.VMEM and flags & Flag.ATOMIC:
            self.store_data.issue(_stored_data(operation), self.clock)

    def _control(self, operation: Operation) -> None:
        name = operation.name
        if name == "s_setpc_b64":
            self._need_drained(_EVERY_COUNTER & ~(1 << counters.STORE))
        elif name == "s_barrier" and not self.target.has(Feature.BACK_OFF_BARRIER):
            self._need_drained(_EVERY_COUNTER)
        elif is_declared(operation, "call"):  # a callee waits for the rest
            self._need_drained(1 << counters.ASYNCHRONOUS | 1 << counters.TENSOR)
        self._emit(operation)
        if is_declared(operation, "call"):
            self._load(self.state_after_call())
            self.open_since = len(self.output)
        elif is_declared(operation, "wait"):
            self._apply(self.counters.read(operation))
        elif is_declared(operation, "message"):
            self.scalar.issue(operation.results, self.clock)

    def _enters_loop(self, block: Block) -> bool:
        first = block.index + 1
        last = self.loop_ends[first] if first < len(self.blocks) else -1
        return any(first <= successor.index <= last for successor in block.succs)

    def _need_loop_inputs(self, first: int) -> None:
        """Wait once before a loop for what it would otherwise wait for in every round."""
        for queue in self.queues:
            if queue.blocks_reads and len(queue.numbers) > 1:
                if first not in self.loop_inputs:
                    self.loop_inputs[first] = _inputs(self.blocks, first, self.loop_ends[first])
                self._need(queue, queue.newest(self.loop_inputs[first]))


def _variable(operation: Operation) -> int:
    """The stand-in for the part of LDS that it reaches."""
    for note in [] if operation.access is None else operation.access.notes:
        number = note[len(LDS_VARIABLE) :]
        if note.startswith(LDS_VARIABLE) and number.isdecimal():
            return _VARIABLE + 1 + int(number[-4:]) % _VARIABLES
    return _VARIABLE


def _stored_data(operation: Operation) -> list[Operand]:
    """The data of a buffer store or atomic: its first source, or the result that it is tied to."""
    data = operation.results or operation.sources
    return data[:1] if data[0].place >= VGPR0 else []


def _inputs(blocks: list[Block], first: int, last: int) -> list[Operand]:
    """The registers that a loop uses and does not load itself."""
    used = [False] * OPERAND_COUNT
    loaded = [False] * OPERAND_COUNT
    budget = _LOOP_LOOKAHEAD
    for index in range(first, last + 1):
        operations = blocks[index].operations
        for operation in operations[:budget]:
            _mark(used, operation.sources)
            _mark(loaded if operation.flags & _MEMORY else used, operation.results)
        budget -= len(operations) + 1
        if budget <= 0:
            break
    return [code.physical(at) for at in range(OPERAND_COUNT) if used[at] and not loaded[at]]


def _mark(marks: list[bool], operands: list[Operand]) -> None:
    for operand in operands:
        for place in range(operand.place, operand.place + operand.size):
            marks[place] = True
