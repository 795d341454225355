"""Choose which values live in AGPRs, where those share a file with the VGPRs.

Matrix instructions and accesses take either kind, and all else only VGPRs. Registers that must be
of one kind form a *web*: a tuple, a phi with its sources, a matrix result with its addend. Moving a
web costs a copy at each instruction that cannot take AGPRs, and saves those that inline assembly
has asked for. So an accumulator that a loop rescales stays in VGPRs, and its factors go instead.
"""

from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, VECTOR, MachineFunction, Operand, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.regalloc.ranges import Ranges
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import VGPR0, Bank
from wavesmith.typed import Final, final

_STRIDE: Final = 8  # pressure is sampled at every so many points
_SLACK: Final = 8  # registers for what the samples miss, and for the gaps between tuples
_AHEAD: Final = 48  # and for loads in flight: a round of a large tile has about so many


@final
class _Web:
    def __init__(self) -> None:
        self.registers: list[int] = []
        self.cost = 0  # copies, each by the frequency of its block
        self.copied_at = 0  # the highest frequency of those
        self.multiplied_at = 0  # and of its matrix instructions
        self.samples: dict[int, int] = {}  # how many of its registers are live at each
        self.is_moved = False


def use_agprs(function: MachineFunction, liveness: Liveness) -> bool:
    target = function.target
    if not target.has(Feature.UNIFIED_VGPR_FILE) or any(function.spill_slots):
        return False
    size, peak = target.addressable_vgprs, liveness.peak(VECTOR)
    # AGPRs add registers only to a wave that has its SIMD to itself.
    is_alone = peak + _SLACK // 2 > size or (function.max_waves == 1 and peak + 2 * _AHEAD > size)
    is_alone = is_alone and function.max_vgprs > size and not function.reserved >> VGPR0
    if not liveness.peak(ACCUMULATOR) and not (is_alone and _multiplies(function)):
        return False
    webs = _find_webs(function)
    chooser = _Chooser(liveness, webs)
    chooser.move([web for web in webs if web.cost < 0], 0, chooser.agprs_allowed)
    if is_alone:
        chooser.make_room(webs)
    moved = [register for web in webs if web.is_moved for register in web.registers]
    if moved:
        _move(function, moved)
    return bool(moved)


def _multiplies(function: MachineFunction) -> bool:
    return any(operation.flags & Flag.MATRIX != 0 for operation in function.operations())


def _takes_agprs(operation: Operation, index: int) -> bool:
    """Of its results and then its sources."""
    form = operation.form
    if form is None:
        return operation.kind in (code.COPY, code.PHI, code.UNDEFINED)
    position = index - len(operation.results)
    if position in operation.ties and position >= 0:
        index = operation.ties.index(position)
    elif position >= 0:
        index = form.result_count + position
    return index < len(form.slots) and form.slots[index].type.banks & Bank.AGPR != 0


def _find_webs(function: MachineFunction) -> list[_Web]:
    count = len(function.banks)
    leaders = list(range(count))
    costs, copied_at, multiplied_at = [0] * count, [0] * count, [0] * count
    copied_in = [-1] * count  # the latest block
    for block in function.blocks:
        poll()
        for operation in block.phis + block.operations:
            if operation.kind == code.COPY:
                for pair in zip(operation.results, operation.sources, strict=True):
                    for mine, other in (pair, (pair[1], pair[0])):
                        if mine.bank == VECTOR and other.bank == ACCUMULATOR:
                            costs[mine.registers[0]] -= block.frequency
                continue
            first_source = len(operation.results)
            is_matrix = operation.flags & Flag.MATRIX != 0
            together = -1
            for index, operand in enumerate(operation.results + operation.sources):
                if operand.bank != VECTOR:
                    continue
                if not _takes_agprs(operation, index):
                    for register in operand.registers:
                        if copied_in[register] != block.index:
                            costs[register] += block.frequency
                            copied_at[register] = max(copied_at[register], block.frequency)
                            copied_in[register] = block.index
                    continue
                first = operand.registers[0]
                if is_matrix:
                    multiplied_at[first] = max(multiplied_at[first], block.frequency)
                if not (is_matrix and 0 <= index - first_source < 2):  # each factor is on its own
                    first = together = first if together < 0 else together
                for register in operand.registers:
                    leaders[_leader(leaders, register)] = _leader(leaders, first)
    webs: dict[int, _Web] = {}
    for register, bank in enumerate(function.banks):
        if bank == VECTOR:
            leader = _leader(leaders, register)
            web = webs.get(leader)
            if web is None:
                web = webs[leader] = _Web()
            web.registers.append(register)
            web.cost += costs[register]
            web.copied_at = max(web.copied_at, copied_at[register])
            web.multiplied_at = max(web.multiplied_at, multiplied_at[register])
    return [web for web in webs.values() if web.cost <= 0 or web.multiplied_at]


def _leader(leaders: list[int], register: int) -> int:
    while leaders[register] != register:
        leaders[register] = leaders[leaders[register]]
        register = leaders[register]
    return register


def _cost_of_room(web: _Web) -> float:
    return web.cost / max(sum(web.samples.values()), 1)


@final
class _Chooser:
    def __init__(self, liveness: Liveness, webs: list[_Web]) -> None:
        function, ranges = liveness.function, Ranges(liveness, VECTOR)
        self.size = function.target.addressable_vgprs
        shared = function.max_vgprs - min(liveness.peak(VECTOR), self.size, function.max_vgprs // 2)
        self.agprs_allowed = min(shared, function.target.addressable_agprs)
        count = (ranges.starts[-1] + 2 * len(ranges.operations[-1]) + 2) // _STRIDE + 1
        self.vgprs = [0] * count
        self.agprs = [liveness.peak(ACCUMULATOR)] * count
        for register in ranges.registers:
            for sample in _samples(ranges.of[register]):
                self.vgprs[sample] += 1
        for web in webs:
            for register in web.registers:
                for sample in _samples(ranges.of[register]):
                    web.samples[sample] = web.samples.get(sample, 0) + 1

    def make_room(self, webs: list[_Web]) -> None:
        """Loads in flight need room in their own bank. So if accumulators must go, enough of them
        go to leave that room among the VGPRs."""
        fits = self.size - _SLACK
        webs = sorted([web for web in webs if web.samples], key=_cost_of_room)
        free = [web for web in webs if not web.cost and len(web.registers) > 1]
        left = self.vgprs.copy()
        for web in free:
            for sample, count in web.samples.items():
                left[sample] -= count
        if max(left) > fits - _SLACK:
            cheap = [web for web in webs if 0 < web.copied_at < web.multiplied_at]
            self.move(cheap, self.size - 2 * _AHEAD, self.agprs_allowed)
        self.move(free, 0, self.agprs_allowed - _AHEAD)
        self.move([web for web in webs if web.multiplied_at], fits, self.agprs_allowed)

    def move(self, webs: list[_Web], aim: int, most: int) -> None:
        """Each that is live where more than `aim` VGPRs are, if there are AGPRs for it."""
        for web in webs:
            poll()
            if web.is_moved or (aim and all(self.vgprs[n] <= aim for n in web.samples)):
                continue
            if all(self.agprs[n] + count <= most for n, count in web.samples.items()):
                web.is_moved = True
                for sample, count in web.samples.items():
                    self.vgprs[sample] -= count
                    self.agprs[sample] += count


def _samples(boundaries: list[int]) -> list[int]:
    samples: list[int] = []
    for index in range(0, len(boundaries), 2):
        samples += range(-(-boundaries[index] // _STRIDE), -(-boundaries[index + 1] // _STRIDE))
    return samples


def _move(function: MachineFunction, registers: list[int]) -> None:
    banks = function.banks
    for register in registers:
        banks[register] = ACCUMULATOR
    needless: list[tuple[Operation, Operand, Operand]] = []  # copies that were between banks
    for block in function.blocks:
        for phi in block.phis:
            _follow_banks(phi, banks)
        copies: dict[int, int] = {}  # of AGPRs, in VGPRs
        operations, block.operations = block.operations, []
        for operation in operations:
            if operation.kind == code.COPY:
                for result, source in zip(operation.results, operation.sources, strict=True):
                    if source.registers and result.bank != source.bank:
                        if banks[result.registers[0]] == banks[source.registers[0]]:
                            needless.append((operation, result, source))
            after = _copy_around(function, operation, copies, block.operations)
            _follow_banks(operation, banks)
            block.operations += [operation, *after]
    if needless:
        _propagate(function, needless)


def _follow_banks(operation: Operation, banks: list[int]) -> None:
    for operand in operation.results + operation.sources:
        if operand.bank == VECTOR:
            operand.bank = banks[operand.registers[0]]


def _copy_around(
    function: MachineFunction, operation: Operation, copies: dict[int, int], before: list[Operation]
) -> list[Operation]:
    """Give it VGPRs where it takes no AGPRs. Returns the copies that must follow it."""
    banks = function.banks
    after: list[Operation] = []
    for index, operand in enumerate(operation.results + operation.sources):
        if operand.bank != VECTOR or all(banks[each] == VECTOR for each in operand.registers):
            continue
        if _takes_agprs(operation, index):
            continue
        for register in operand.registers:
            if banks[register] == ACCUMULATOR and register not in copies:
                copies[register] = function.new_registers(VECTOR, 1)[0]
                agpr = code.virtual([register], ACCUMULATOR)
                vgpr = code.virtual([copies[register]], VECTOR)
                is_result = index < len(operation.results)
                copy = Operation(
                    code.COPY, [agpr if is_result else vgpr], [vgpr if is_result else agpr]
                )
                copy.line = operation.line
                (after if is_result else before).append(copy)
        operand.registers = [copies.get(each, each) for each in operand.registers]
    if operation.flags & Flag.WRITES_EXEC:
        copies.clear()
    return after


def _propagate(function: MachineFunction, copies: list[tuple[Operation, Operand, Operand]]) -> None:
    """Take out those whose source has no other use, as no tuple can then have it twice."""
    operations = [each for block in function.blocks for each in block.phis + block.operations]
    uses = [0] * len(function.banks)
    for operation in operations:
        for source in operation.sources:
            for register in source.registers:
                uses[register] += 1
    names: dict[int, int] = {}
    for copy, result, source in copies:
        if uses[source.registers[0]] == 1:
            names[result.registers[0]] = names.get(source.registers[0], source.registers[0])
            copy.results.remove(result)
            copy.sources.remove(source)
    for operation in operations:
        for source in operation.sources:
            source.registers = [names.get(each, each) for each in source.registers]
    for block in function.blocks:
        block.operations = [o for o in block.operations if o.kind != code.COPY or o.results]
