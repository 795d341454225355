"""Pair vector instructions for dual issue, in wave32 code from GFX11 on.

Pairing brings instructions closer to what they depend on, so this is a list scheduler over a short
window, with a clock. It takes the first instruction that stalls least. One that could still be
paired counts as stalling a little, so others go first while its partner gets ready.

Waits, accesses and matrix instructions are *anchors*. They keep their order, and nothing rises
above one, so no result is wanted any sooner and no load starts any later. An instruction may sink
below an anchor, to its partner.
"""

from wavesmith.interrupts import poll
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.passes.finish.build import highest_vgpr, is_boundary, is_own_wait
from wavesmith.passes.finish.polish.halves import Half, Pairing
from wavesmith.passes.finish.polish.twins import add_twins
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import M0, OPERAND_COUNT, VGPR0
from wavesmith.target.timings import timings_of
from wavesmith.typed import Final, final

_WINDOW: Final = 20
_IN_WINDOW: Final = (1 << _WINDOW) - 1
_SCC: Final = OPERAND_COUNT  # a place for it
_ANCHORS: Final = Flag.VMEM | Flag.LDS | Flag.SMEM | Flag.MATRIX
_NEVER: Final = 1 << 30
# GFX11.0 must drain its vector unit to read a transcendental result, until so many more have run.
_SETTLING_VECTOR: Final = 6
_SETTLING_TRANSCENDENTAL: Final = 2
_NO_HALVES: Final[list[Half]] = []


def pair_instructions(function: MachineFunction) -> None:
    target = function.target
    if target.has(Feature.DUAL_ISSUE) and target.wave_size == 32:
        if target.has(Feature.DUAL_PARITY_BUG):
            add_twins(function)
        scheduler = _Scheduler(function)
        for block in function.blocks:
            poll()
            if len(block.operations) > 1:
                block.operations = scheduler.run(block.operations)


@final
class _Node:
    def __init__(self, operation: Operation, position: int) -> None:
        self.operation = operation
        self.position = position
        self.is_anchor = False
        self.is_boundary = False  # nothing sinks below it either
        self.region = 0  # how many anchors precede it
        self.halves = _NO_HALVES
        self.mates: list[_Node] = []  # those that it could be paired with
        self.followers: list[_Node] = []
        self.latencies: list[int] = []  # by follower; 0 if that needs no result of this
        self.ancestors = 0  # bit n: it must follow the instruction n before it
        self.blockers = 0  # how many that it follows directly are not yet issued
        self.ready = 0
        self.is_issued = False
        self.settled_vector = 0  # the counts from which its transcendental sources can be read
        self.settled_transcendental = 0


@final
class _Scheduler:
    def __init__(self, function: MachineFunction) -> None:
        target = function.target
        self.pairing = Pairing(target)
        self.timings = timings_of(target)
        self.drains_transcendentals = target.has(Feature.TRANS_USE_HAZARD)
        self.drains_masks = target.has(Feature.SGPR_READ_HAZARD)
        # The stall that a pair is worth. It saves one cycle, but other waves fill a stall.
        waves = min(target.total_vgprs // (highest_vgpr(function) - VGPR0 + 1), function.max_waves)
        self.patience = max(1, min(waves // 2, self.timings.vector_latency - 1))
        self.nodes: list[_Node] = []
        self.first = 0  # the position of the block's first node; they count on through the function
        self.writers = [-1] * (_SCC + 1)  # by place: positions
        self.readers: list[list[int]] = [[] for _ in self.writers]
        self.clock = 0
        self.drained = 0  # the cycle at which the vector unit is empty
        self.transcendental_free = 0
        self.vector_count = 0
        self.transcendental_count = 0
        self.region = 0
        self.partner: _Node | None = None  # of the node just chosen

    def run(self, operations: list[Operation]) -> list[Operation]:
        self._build(operations)
        nodes, output = self.nodes, []
        window: list[_Node] = []
        taken = 0
        self.region = 0
        while window or taken < len(nodes):
            while taken < len(nodes) and len(window) < _WINDOW:
                if not nodes[taken].is_issued:
                    window.append(nodes[taken])
                taken += 1
            if not window:
                break
            node = self._choose(window)
            output.append(self._issue(node, self.partner))
            window.remove(node)
            if self.partner is not None and self.partner.position - self.first < taken:
                window.remove(self.partner)
        self.first += len(nodes)
        return output

    def _build(self, operations: list[Operation]) -> None:
        self.nodes = []
        singles: list[_Node] = []
        region = 0
        for operation in operations:
            node = _Node(operation, self.first + len(self.nodes))
            self.nodes.append(node)
            node.region = region
            if is_boundary(operation):
                node.is_anchor = True
                node.is_boundary = not is_own_wait(operation)
            else:
                node.is_anchor = operation.flags & _ANCHORS != 0
            needed = self._add_dependences(node)
            if node.is_anchor:
                region += 1
                if node.is_boundary:
                    singles = []
            elif operation.flags & Flag.VALU:
                node.halves = self.pairing.halves(operation)
                if node.halves:
                    while singles and singles[0].position <= node.position - _WINDOW:
                        del singles[0]
                    self._find_mates(node, singles, needed)
                    singles.append(node)

    def _add_dependences(self, node: _Node) -> int:
        """Returns its ancestors, less those that only read what it overwrites."""
        operation = node.operation
        for source in operation.sources:
            for place in range(source.place, source.place + source.size):
                self._read(node, place)
        flags = operation.flags
        if flags & Flag.READS_SCC:
            self._read(node, _SCC)
        if flags & Flag.READS_M0:
            self._read(node, M0)
        needed = node.ancestors
        for result in operation.results:
            for place in range(result.place, result.place + result.size):
                needed |= self._write(node, place)
        if flags & Flag.WRITES_SCC:
            needed |= self._write(node, _SCC)
        if flags & Flag.WRITES_M0:
            needed |= self._write(node, M0)
        return needed

    def _read(self, node: _Node, place: int) -> None:
        self.readers[place].append(node.position)
        if self.writers[place] >= self.first:
            writer = self.nodes[self.writers[place] - self.first]
            _follow(writer, node, self._latency(writer.operation, node.operation, place))

    def _write(self, node: _Node, place: int) -> int:
        needed = 0
        readers = self.readers[place]
        if not readers or readers[-1] < self.first:
            readers = [self.writers[place]]
        for position in readers:
            if self.first <= position < node.position:
                needed |= _follow(self.nodes[position - self.first], node, 0)
        self.readers[place] = []
        self.writers[place] = node.position
        return needed

    def _latency(self, writer: Operation, reader: Operation, place: int) -> int:
        timings, is_vector = self.timings, reader.flags & Flag.VALU != 0
        if writer.flags & Flag.SALU:
            is_scalar = reader.flags & (Flag.SALU | Flag.BRANCH) == Flag.SALU
            return timings.scalar_latency if is_scalar else timings.scalar_to_other
        if writer.form is None or writer.flags & _ANCHORS:
            return 0
        if place < VGPR0 and (self.drains_masks or not is_vector):
            return timings.vector_to_scalar
        return timings.result_latency(writer.form.instruction)

    def _find_mates(self, node: _Node, singles: list[_Node], needed: int) -> None:
        for other in singles:
            bit = 1 << node.position - other.position
            if needed & bit:
                continue
            followers = other.followers
            if other.region != node.region and followers and followers[0] is not node:
                continue  # sinking it would hold up another
            if self.pairing.fit(other.halves, node.halves, node.ancestors & bit != 0) >= 0:
                other.mates.append(node)
                node.mates.append(other)

    def _choose(self, window: list[_Node]) -> _Node:
        best, least = window[0], _NEVER
        self.partner = None
        all_may_sink = True
        for node in window:
            if node.is_anchor:
                if node is window[0] or (
                    all_may_sink and not node.is_boundary and not node.blockers
                ):
                    self.partner = None
                    return node
                break
            if node.blockers:
                all_may_sink = False
                continue
            start = self._start(node)
            partner: _Node | None = None
            together, has_hope, may_sink = _NEVER, False, False
            for mate in node.mates:
                if mate.is_issued:
                    continue
                has_hope = True
                if mate.region > self.region:
                    may_sink = may_sink or self._is_free_after_anchors(mate)
                elif not mate.blockers or (mate.blockers == 1 and mate in node.followers):
                    if max(start, self._start(mate)) < together:
                        partner, together = mate, max(start, self._start(mate))
                        if together == start:
                            break
            cost = 2 * (start - self.clock) + (2 * self.patience + 1 if has_hope else 0)
            if 2 * (together - self.clock) < cost:
                cost, may_sink = 2 * (together - self.clock), False
            else:
                partner = None
            all_may_sink = all_may_sink and may_sink
            if cost < least:
                best, least, self.partner = node, cost, partner
                if not cost:
                    break
        return best

    def _is_free_after_anchors(self, mate: _Node) -> bool:
        """Whether it is worth sinking to: it would not be paired where it is anyway."""
        return mate.mates[-1].region < mate.region or len(mate.mates) <= 2

    def _start(self, node: _Node) -> int:
        start = max(node.ready, self.clock)
        if node.operation.flags & Flag.TRANSCENDENTAL:
            start = max(start, self.transcendental_free)
        return max(start, self.drained) if self._must_drain(node) else start

    def _must_drain(self, node: _Node) -> bool:
        return (
            self.vector_count < node.settled_vector
            and self.transcendental_count < node.settled_transcendental
        )

    def _issue(self, node: _Node, partner: _Node | None) -> Operation:
        operation, timings = node.operation, self.timings
        flags, form = operation.flags, operation.form
        start, drains = self._start(node), self._must_drain(node)
        if partner is not None:
            start, drains = max(start, self._start(partner)), drains or self._must_drain(partner)
        if flags & (Flag.VMEM | Flag.LDS):
            start, drains = max(start, self.drained), True
        self.vector_count += _SETTLING_VECTOR if drains else 0
        self.clock = start + 1
        if flags & Flag.VALU and form is not None:
            self.vector_count += 1
            if flags & Flag.MATRIX:
                self.clock = start + timings.matrix_cycles(form.instruction, 0)
            elif flags & Flag.TRANSCENDENTAL:
                self.transcendental_count += 1
                self.transcendental_free = start + timings.vector_cycles(form.instruction)
            else:
                self.clock = start + timings.vector_cycles(form.instruction)
            self.drained = self.clock - 1 + timings.vector_drain
        self.region += node.is_anchor
        self._release(node, start)
        if partner is None:
            return operation
        self._release(partner, start)
        first, second = (node, partner) if node.position < partner.position else (partner, node)
        return self.pairing.pair(first.operation, first.halves, second.operation, second.halves)

    def _release(self, node: _Node, start: int) -> None:
        node.is_issued = True
        is_unsettled = self.drains_transcendentals and node.operation.flags & Flag.TRANSCENDENTAL
        for index, follower in enumerate(node.followers):
            follower.blockers -= 1
            follower.ready = max(follower.ready, start + node.latencies[index])
            if is_unsettled and node.latencies[index]:
                follower.settled_vector = self.vector_count + _SETTLING_VECTOR
                follower.settled_transcendental = (
                    self.transcendental_count + _SETTLING_TRANSCENDENTAL
                )


def _follow(earlier: _Node, later: _Node, latency: int) -> int:
    """Returns the ancestors that `later` gains besides `earlier` itself."""
    if earlier.followers and earlier.followers[-1] is later:
        earlier.latencies[-1] = max(earlier.latencies[-1], latency)
    else:
        earlier.followers.append(later)
        earlier.latencies.append(latency)
        later.blockers += 1
    distance = later.position - earlier.position
    if distance >= _WINDOW:
        return 0
    gained = earlier.ancestors << distance & _IN_WINDOW
    later.ancestors |= gained | 1 << distance
    return gained
