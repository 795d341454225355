"""Keeps liveness small in a vast function, by spilling its far-reaching values beforehand.

Live sets cost blocks times values. Where far more values span many blocks than there are
registers, most must live in memory anyway. Each then gets a slot for its whole life, is stored
after its definition, and is reloaded in every other block that uses it. A constant is made again
instead. None of this needs live sets.
"""

from itertools import accumulate

from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operand, Operation, Spill
from wavesmith.machine.dead_code import remove_dead_code
from wavesmith.passes.regalloc.slots import share_slots
from wavesmith.typed import Final, final

_FAR: Final = 128  # blocks
_TOO_MANY: Final = ((code.SCALAR, 256), (code.VECTOR, 512))  # far-reaching values at once


def _far_reaching(
    function: MachineFunction, starts: list[int], ends: list[int]
) -> dict[int, Block]:
    """The registers to spill, with the blocks that define them. Nearly always there are none."""
    blocks = function.blocks
    chosen: dict[int, Block] = {}
    for bank, most in _TOO_MANY:
        far = [
            register
            for register, start in enumerate(starts)
            if ends[register] - start > _FAR and function.banks[register] == bank
        ]
        changes = [0] * (len(blocks) + 1)
        for register in far:
            changes[starts[register]] += 1
            changes[ends[register]] -= 1
        if max(accumulate(changes)) > most:
            chosen.update({register: blocks[starts[register]] for register in far})
    return chosen


def _spans(function: MachineFunction) -> tuple[list[int], list[int]]:
    """By register: its block, and the last one in which it may be live; 0 if it must stay."""
    starts, ends = [0] * len(function.banks), [0] * len(function.banks)
    pinned: list[int] = []
    loops = _Loops(function.blocks)
    for block in function.blocks:
        for operation in block.phis + block.operations:
            for result in operation.results:
                for register in result.registers:
                    starts[register] = block.index
                if result.bank == code.WHOLE:
                    pinned += [r for source in operation.sources for r in source.registers]

    for block in function.blocks:
        for phi in block.phis:
            for pred, source in zip(block.preds_for(phi.results[0].bank), phi.sources):  # noqa: B905
                loops.note_use(source, pred, starts, ends)
        for operation in block.operations:
            for source in operation.sources:
                loops.note_use(source, block, starts, ends)
    for register in pinned:
        ends[register] = 0
    return starts, ends


@final
class _Loops:
    def __init__(self, blocks: list[Block]) -> None:
        self.inner: list[Block | None] = []  # by block: the header of the loop that it is in
        self.outer: dict[Block, Block | None] = {}  # by header: that of the loop around its own
        header: Block | None = None
        for block in blocks:
            while header is not None and header.preds[-1].index < block.index:
                header = self.outer[header]
            if block.preds and block.preds[-1].index >= block.index:
                self.outer[block], header = header, block
            self.inner.append(header)

    def note_use(self, source: Operand, block: Block, starts: list[int], ends: list[int]) -> None:
        for register in source.registers:
            if ends[register] <= block.index:
                ends[register] = self._last_block(block, starts[register])

    def _last_block(self, use: Block, start: int) -> int:
        """A value from before a loop lives through all of it."""
        last, header = use.index, self.inner[use.index]
        while header is not None and header.index > start:
            last, header = header.preds[-1].index, self.outer[header]
        return last


def _give_slots(
    function: MachineFunction, homes: dict[int, Block], starts: list[int], ends: list[int]
) -> dict[int, int]:
    """Values whose blocks do not overlap share a slot. A phi's may be written in its preds."""
    for block in function.blocks:
        for phi in block.phis:
            register = phi.results[0].registers[0]
            for pred in block.preds_for(phi.results[0].bank):
                starts[register] = min(starts[register], pred.index)
                ends[register] = max(ends[register], pred.index)
    given: dict[int, int] = {}
    for bank, _ in _TOO_MANY:
        spans = {r: (starts[r], ends[r]) for r in homes if function.banks[r] == bank}
        slots, function.spill_slots[bank] = share_slots(spans, function.spill_slots[bank])
        given.update(slots)
    return given


def _remake_constants(function: MachineFunction, homes: dict[int, Block]) -> bool:
    """A constant among them needs no slot: each of its users gets a copy of its own."""
    constants: dict[int, Operand] = {}
    for copy in function.operations():
        if copy.kind == code.COPY:
            pairs = list(zip(copy.results, copy.sources, strict=True))
            constants.update(
                {r.registers[0]: s for r, s in pairs if not s.size and r.registers[0] in homes}
            )
    if not constants:
        return False

    def remake(sources: list[Operand], operations: list[Operation]) -> None:
        wanted = [r for source in sources for r in source.registers if r in constants]
        names: dict[int, int] = {}
        for register in dict.fromkeys(wanted):
            bank = function.banks[register]
            made = function.new_registers(bank, 1)
            names[register] = made[0]
            constant = constants[register].with_registers(code.NO_REGISTERS)
            operations.append(Operation(code.COPY, [code.virtual(made, bank)], [constant]))
        for source in sources if names else []:
            source.registers = [names.get(each, each) for each in source.registers]

    for block in function.blocks:
        operations, block.operations = block.operations, []
        for operation in operations:
            remake(operation.sources, block.operations)
            block.operations.append(operation)
    for block in function.blocks:
        for phi in block.phis:
            for pred, source in zip(block.preds_for(phi.results[0].bank), phi.sources, strict=True):
                remake([source], pred.operations)
    remove_dead_code(function)
    return True


def spill_everywhere(function: MachineFunction) -> bool:
    if len(function.blocks) <= _FAR:
        return False
    starts, ends = _spans(function)
    homes = _far_reaching(function, starts, ends)
    if not homes:
        return False
    if _remake_constants(function, homes):
        starts, ends = _spans(function)
        homes = _far_reaching(function, starts, ends)
    slots = _give_slots(function, homes, starts, ends)
    spills: dict[int, Spill] = {}
    for register, home in homes.items():
        bank = function.banks[register]
        room = function.max_sgprs if bank == code.SCALAR else function.max_vgprs
        spills[register] = Spill(register, [], home, room)

    def access(kind: int, register: int) -> Operation:
        operand = [code.virtual([register], function.banks[register])]
        made = Operation(kind, operand, []) if kind == code.RELOAD else Operation(kind, [], operand)
        made.number = slots[register]
        spills[register].accesses.append(made)
        return made

    for block in function.blocks:
        made = [phi.results[0].registers[0] for phi in block.phis]
        operations = [access(code.SPILL, register) for register in made if register in homes]
        present = set(made)
        for operation in block.operations:
            for source in operation.sources:
                for register in source.registers:
                    if register in homes and register not in present:
                        present.add(register)
                        operations.append(access(code.RELOAD, register))
            made = [register for result in operation.results for register in result.registers]
            present.update(made)
            operations.append(operation)
            operations += [access(code.SPILL, register) for register in made if register in homes]
        block.operations = operations
    for block in function.blocks:
        for phi in block.phis:
            for pred, source in zip(block.preds_for(phi.results[0].bank), phi.sources, strict=True):
                for register in source.registers:
                    if homes.get(register, pred) is not pred:
                        pred.operations.append(access(code.RELOAD, register))
    function.spills += spills.values()
    return True
