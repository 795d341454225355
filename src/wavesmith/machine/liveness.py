"""Which virtual registers are live where, each along the CFG of its bank."""

from wavesmith.machine.code import CONDITION, PHI, Block, MachineFunction, Operand, Operation
from wavesmith.target.instructions import Flag
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

BANKS: Final = CONDITION  # the banks below this one have places to assign
_MANY_PER_OPERATION: Final = 16
_NOTHING: Final[set[int]] = set()  # shared, so never changed


@final
class Liveness:
    """Lists are by bank and then by block. Making one also sets `dead` on every operand.

    A phi's result is not live into its block, and its sources are live out of the preds.
    """

    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        count = len(function.blocks)
        self.live_in = [[_NOTHING] * count for _ in range(BANKS)]
        self.live_out = [[_NOTHING] * count for _ in range(BANKS)]
        self.pressure = [[0] * count for _ in range(BANKS)]  # the most needed at once
        self._live = [0] * len(function.banks)  # equal to `_stamp` while a register is live
        self._stamp = 0
        if count > 1:
            self._solve()
        for block in function.blocks:
            tick()
            self.measure(block)

    def peak(self, bank: int) -> int:
        most = 0
        for pressure in self.pressure[bank]:
            most = max(most, pressure)
        return most

    def measure(self, block: Block) -> None:
        """Work out a block's pressure and last uses again, after its operations were reordered."""
        self._stamp += 1
        stamp, live = self._stamp, self._live
        counts = [len(by_block[block.index]) for by_block in self.live_out]
        for bank in range(BANKS):
            if counts[bank]:
                for register in self._seen_at_end(block, bank):
                    live[register] = stamp
        peaks = counts[:]
        for operation in reversed(block.operations):
            for result in operation.results:
                if result.bank < BANKS:
                    unused = self._mark_dead(result)
                    if unused:
                        counts[result.bank] += unused
                    if counts[result.bank] > peaks[result.bank]:
                        peaks[result.bank] = counts[result.bank]
            for result in operation.results:
                if result.bank < BANKS:
                    counts[result.bank] -= result.size
                    for register in result.registers:
                        live[register] = 0
            for source in operation.sources:
                if source.bank < BANKS:
                    self._mark_dead(source)
            for source in operation.sources:
                if source.dead:
                    count = counts[source.bank]
                    for register in source.registers:
                        if live[register] != stamp:
                            live[register] = stamp
                            count += 1
                    counts[source.bank] = count
                    if count > peaks[source.bank]:
                        peaks[source.bank] = count
            if operation.ties or operation.flags & Flag.EARLY_CLOBBER:
                for index, result in enumerate(operation.results):
                    if result.bank < BANKS and is_written_early(operation, index):
                        extra = sum([r.size for r in operation.results if r.bank == result.bank])
                        peaks[result.bank] = max(peaks[result.bank], counts[result.bank] + extra)
        for phi in block.phis:
            bank = phi.results[0].bank
            counts[bank] += self._mark_dead(phi.results[0])
            peaks[bank] = max(peaks[bank], counts[bank])
        for bank in range(BANKS):
            self.pressure[bank][block.index] = peaks[bank]

    def _seen_at_end(self, block: Block, bank: int) -> set[int]:
        """What is live out of it, or at least the part that it mentions."""
        out = self.live_out[bank][block.index]
        if len(out) <= _MANY_PER_OPERATION * len(block.operations) + len(block.phis):
            return out
        mentioned = {phi.results[0].registers[0] for phi in block.phis}
        for operation in block.operations:
            for operand in operation.results + operation.sources:
                mentioned.update(operand.registers)
        return mentioned & out

    def _mark_dead(self, operand: Operand) -> int:
        """Returns how many of its registers are not live."""
        dead = count = 0
        bit = 1
        for register in operand.registers:
            if self._live[register] != self._stamp:
                dead |= bit
                count += 1
            bit += bit
        operand.dead = dead
        return count

    def _solve(self) -> None:
        blocks, banks = self.function.blocks, self.function.banks
        defined = [[_NOTHING] * len(blocks) for _ in range(BANKS)]
        is_met = [False] * BANKS
        for block in blocks:
            self._stamp += 1
            made: list[list[int]] = [[], [], [], [], []]
            used: list[list[int]] = [[], [], [], [], []]
            for operation in block.phis + block.operations:
                if operation.kind != PHI:
                    for source in operation.sources:
                        for register in source.registers:
                            if self._live[register] != self._stamp:
                                used[banks[register]].append(register)
                for result in operation.results:
                    for register in result.registers:
                        self._live[register] = self._stamp
                        made[result.bank].append(register)
            for bank in range(BANKS):
                is_met[bank] = is_met[bank] or bool(made[bank]) or bool(used[bank])
                if made[bank]:
                    defined[bank][block.index] = set(made[bank])
                if used[bank]:
                    self.live_in[bank][block.index] = set(used[bank])
        for bank in range(BANKS):
            if is_met[bank]:
                self._propagate(bank, defined[bank])

    def _propagate(self, bank: int, defined: list[set[int]]) -> None:
        """One backward pass is enough, except for what is live around a loop."""
        blocks = self.function.blocks
        live_in, live_out = self.live_in[bank], self.live_out[bank]
        stale = [True] * len(blocks)
        for block in blocks:
            for position, pred in enumerate(block.preds_for(bank) if block.phis else []):
                live_out[pred.index] = {
                    register
                    for phi in block.phis
                    if phi.results[0].bank == bank
                    for register in phi.sources[position].registers
                }
        first_pass = True
        while True in stale:
            for block in reversed(blocks):
                index = block.index
                if not stale[index]:
                    continue
                stale[index] = False
                out = live_out[index]
                for succ in block.succs_for(bank):
                    out = _union(out, live_in[succ.index])
                live_out[index] = out
                before = live_in[index]
                through = out if out.isdisjoint(defined[index]) else out - defined[index]
                live_in[index] = _union(through, before)
                if len(live_in[index]) > len(before) or first_pass:
                    for pred in block.preds_for(bank):
                        stale[pred.index] = True
            first_pass = False


def _union(first: set[int], second: set[int]) -> set[int]:
    """One of the two if it holds the other, so that a long run of blocks shares one set."""
    if len(first) < len(second):
        first, second = second, first
    return first if first is second or not second or second <= first else first | second


def tied_source(operation: Operation, index: int) -> Operand | None:
    """The source that result `index` overwrites.

    A matrix instruction may overlap its accumulator exactly or not at all, so it overwrites one
    that is no longer needed.
    """
    if index < len(operation.ties) and operation.ties[index] >= 0:
        return operation.sources[operation.ties[index]]
    if index == 0 and operation.flags & Flag.MATRIX and operation.partner >= 0:
        source = operation.sources[operation.partner]
        result = operation.results[0]
        if source.bank == result.bank and source.dead == (1 << result.size) - 1:
            shared = [other for other in operation.sources if other.registers == source.registers]
            return source if len(shared) == 1 else None
    return None


def is_written_early(operation: Operation, index: int) -> bool:
    """Whether result `index` needs its place while the sources still need theirs."""
    source = tied_source(operation, index)
    if source is None:
        return operation.flags & Flag.EARLY_CLOBBER != 0
    return source.dead != (1 << source.size) - 1
