"""What an operation asks of the machine, from the rows that the timing model reads."""

from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, Operation
from wavesmith.target.instructions import Flag, Form
from wavesmith.target.processors import Target
from wavesmith.target.timings import timings_of
from wavesmith.typed import Final, final

# Units. Those from LDS_UNIT to SMEM_UNIT are queues, whose results are waited for.
SALU_UNIT: Final = 0
VALU_UNIT: Final = 1
MATRIX_UNIT: Final = 2
LDS_UNIT: Final = 3
VMEM_UNIT: Final = 4
SMEM_UNIT: Final = 5
SYNC_UNIT: Final = 6  # fences and barriers
UNITS: Final = 7


@final
class Cost:
    """In cycles. An access takes its turn with those of the other SIMDs of the compute unit."""

    def __init__(self, unit: int, issue: int, busy: int, latency: int) -> None:
        self.unit = unit
        self.issue = issue  # until the wave can go on
        self.busy = busy  # until its unit can
        self.hold = issue if unit == VALU_UNIT else 0  # until a vector instruction can issue
        self.latency = [latency] * UNITS  # until its result can be used, by the user's unit
        self.duration = busy if unit == MATRIX_UNIT else issue  # with nothing beside it
        self.is_access = LDS_UNIT <= unit <= SMEM_UNIT
        self.casts_shadow = False  # vector instructions can run beside it
        self.is_transcendental = False  # it runs in a unit beside the vector unit
        self.is_packed = False  # beside a matrix instruction it is split, and takes twice as long


@final
class Costs:
    """For one function: a form keeps the cost of its first operation, which no other may set."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.timings = timings_of(target)
        self.by_form: dict[Form, Cost] = {}
        self.by_copy: dict[int, Cost] = {}  # by dwords; negative for scalars
        self.free = Cost(SALU_UNIT, 0, 0, 0)
        self.fence = Cost(SYNC_UNIT, 0, 0, 0)

    def of(self, operation: Operation) -> Cost:
        form = operation.form
        if form is None:
            return self._of_pseudo(operation)
        cost = self.by_form.get(form)
        if cost is None:
            cost = self._of_instruction(operation, form)
            if not form.instruction.name.endswith("_f8f6f4"):  # which goes by its factors' width
                self.by_form[form] = cost
        return cost

    def _of_pseudo(self, operation: Operation) -> Cost:
        if operation.kind == code.FENCE:
            return self.fence
        if (
            operation.kind != code.COPY and operation.kind != code.INDEXED
        ) or not operation.results:
            return self.free
        count = len(operation.results)
        key = -count if operation.results[0].bank == SCALAR else count
        cost = self.by_copy.get(key)
        if cost is None:
            cycles = count * self.timings.turn
            cost = self._scalar(cycles) if key < 0 else self._vector(cycles, cycles, 0)
            self.by_copy[key] = cost
        return cost

    def _of_instruction(self, operation: Operation, form: Form) -> Cost:
        timings, instruction = self.timings, form.instruction
        flags, turn = instruction.flags, timings.turn
        if flags & Flag.MATRIX:
            factor = max(operation.sources[0].size, operation.sources[1].size)
            busy = timings.matrix_cycles(instruction, factor)
            cost = Cost(MATRIX_UNIT, turn, busy, busy + timings.matrix_drain)
            cost.hold = timings.matrix_hold(instruction, factor)
            cost.casts_shadow = cost.hold < busy
            cost.latency[MATRIX_UNIT] = busy
            return cost
        if flags & Flag.VALU:
            return self._of_arithmetic(operation, form)
        if flags & (Flag.LDS | Flag.VMEM):
            return self._of_access(operation, flags & Flag.LDS != 0)
        if flags & Flag.SMEM:
            return Cost(SMEM_UNIT, turn, turn, timings.scalar_cache_latency * 2)  # some miss
        if instruction.name.startswith("s_barrier"):
            return Cost(SYNC_UNIT, timings.barrier, timings.barrier, 0)
        return self._scalar(turn)

    def _scalar(self, cycles: int) -> Cost:
        timings = self.timings
        last = cycles - timings.turn
        cost = Cost(SALU_UNIT, cycles, cycles, last + timings.scalar_to_other)
        cost.latency[SALU_UNIT] = last + timings.scalar_latency
        cost.latency[VMEM_UNIT] += timings.wait_state  # as m0 needs before a load to LDS
        return cost

    def _vector(self, issue: int, busy: int, latency: int) -> Cost:
        timings = self.timings
        latency = latency or issue - timings.turn + timings.vector_latency
        cost = Cost(VALU_UNIT, issue, busy, latency)
        cost.latency[SALU_UNIT] = cost.latency[SMEM_UNIT] = timings.vector_to_scalar
        cost.latency[MATRIX_UNIT] += 2 * timings.wait_state
        return cost

    def _of_arithmetic(self, operation: Operation, form: Form) -> Cost:
        timings, instruction = self.timings, form.instruction
        busy = timings.vector_cycles(instruction)
        is_apart = instruction.flags & Flag.TRANSCENDENTAL != 0 and timings.transcendental_units > 0
        issue = self.target.wave_size // timings.simd_lanes if is_apart else busy
        cost = self._vector(issue, busy, timings.result_latency(instruction))
        cost.is_transcendental = is_apart
        cost.is_packed = timings.needs_matrix_unit(instruction)
        if operation.results and operation.results[-1].bank == SCALAR:
            cost.latency[VALU_UNIT] += 2 * timings.forwarding_state
        elif instruction.flags & (Flag.TRANSCENDENTAL | Flag.PACKED):
            cost.latency[VALU_UNIT] += timings.forwarding_state
        return cost

    def _of_access(self, operation: Operation, is_lds: bool) -> Cost:
        timings = self.timings
        dwords = sum([result.size for result in operation.results])
        is_read = dwords > 0
        if is_lds:
            given = sum([each.size for each in operation.sources[1:]])
            busy = timings.lds_cycles(max(dwords, given, 1), is_read)
            return Cost(LDS_UNIT, timings.turn, busy, timings.lds_latency)
        if not is_read and operation.access is not None:
            dwords = operation.access.bits // 32
        busy = timings.memory_cycles(max(dwords, 1))
        # The worst case, as to expect a result too soon costs far more than the reverse.
        return Cost(VMEM_UNIT, timings.turn, busy, timings.first_latency)
