"""Making copies of the body of a loop that is one block, in machine SSA."""

from wavesmith.machine import code
from wavesmith.machine.code import VECTOR, WHOLE, Block, MachineFunction, Operand, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final, final

_COPIABLE: Final = (code.REAL, code.COPY, code.UNDEFINED, code.FENCE, code.INDEXED)


def loops_with_room(function: MachineFunction, liveness: Liveness) -> list[Block]:
    """The simple loops that may be copied: one that is short of registers would only spill more."""
    pressure = liveness.pressure[VECTOR]
    blocks = [] if any(function.spill_slots) else function.blocks
    return [b for b in blocks if pressure[b.index] < function.max_vgprs and _is_simple_loop(b)]


def _is_simple_loop(block: Block) -> bool:
    """One block and its back edge, which all lanes leave together."""
    if len(block.preds) != 2 or len(block.succs) != 2 or block.preds[1] not in block.succs:
        return False
    if block.lane_preds != block.preds or set(block.lane_succs) != set(block.succs):
        return False
    latch = block.preds[1]
    after = block.succs[block.succs[0] is latch]
    if (
        latch.operations
        or after.phis
        or latch.index != block.index + 1 + (after.index < latch.index)
    ):
        return False
    for operation in block.operations:
        if operation.kind not in _COPIABLE or operation.flags & Flag.WRITES_EXEC:
            return False
    return all(r.bank != WHOLE for each in block.phis + block.operations for r in each.results)


def defined_by(operations: list[Operation]) -> list[int]:
    return [r for each in operations for result in each.results for r in result.registers]


def used_by(operations: list[Operation]) -> set[int]:
    return {r for each in operations for source in each.sources for r in source.registers}


@final
class SimpleLoop:
    """A copy of its operations has `names`: the register that stands for each of the old ones.

    The old ones are defined again where the exits meet, so nothing after the loop changes.
    """

    def __init__(self, liveness: Liveness, body: Block) -> None:
        self.function: MachineFunction = liveness.function
        self.body = body
        self.before, self.latch = body.preds
        self.stays = body.succs.index(self.latch)  # which way its branch goes for another round
        self.after = body.succs[1 - self.stays]
        self.phis, self.operations = body.phis, body.operations
        self.wanted = {r for by_block in liveness.live_in for r in by_block[self.after.index]}
        self.join = self.new_block(False)
        self.exits: list[dict[int, int]] = []  # the names on each edge to `join`

    def new_block(self, is_inside: bool) -> Block:
        return Block(0, self.body.depth - (not is_inside))

    def new_register(self, like: int) -> int:
        return self.function.new_registers(self.function.banks[like], 1)[0]

    def phi(self, result: int, sources: list[int]) -> Operation:
        bank = self.function.banks[result]
        operands = [code.virtual([source], bank) for source in sources]
        return Operation(code.PHI, [code.virtual([result], bank)], operands)

    def begin_round(self, edge: int, names: dict[int, int], block: Block) -> dict[int, int]:
        """The phis' values. Each has a register of its own, as a tuple cannot hold one twice."""
        values: dict[int, int] = {}
        taken = used_by(self.operations)
        for phi in self.phis:
            result, source = phi.results[0].registers[0], phi.sources[edge]
            value = names.get(source.registers[0], source.registers[0]) if source.registers else -1
            if value < 0 or value in taken:
                results = [code.virtual([self.new_register(result)], phi.results[0].bank)]
                sources = [code.virtual([value], source.bank)] if value >= 0 else []
                kind = code.COPY if sources else code.UNDEFINED
                block.operations.append(Operation(kind, results, sources))
                value = results[0].registers[0]
            values[result] = value
            taken.add(value)
        return values

    def copy(self, operations: list[Operation], names: dict[int, int], block: Block) -> None:
        for operation in operations:
            sources = [_renamed(source, names) for source in operation.sources]
            for register in defined_by([operation]):
                names[register] = self.new_register(register)
            results = [_renamed(result, names) for result in operation.results]
            block.operations.append(operation.with_operands(results, sources))

    def branch(self, block: Block, onwards: Block, names: dict[int, int]) -> Block:
        """Give a copy of the loop's branch its two ways. Returns the block on its way out."""
        leave = self.new_block(False)
        link(block, [leave, onwards] if self.stays else [onwards, leave])
        link(leave, [self.join])
        self.exits.append(names)
        return leave

    def finish(self, blocks: list[Block], kept: list[int]) -> None:
        """These take the place of the body and the latch. `kept` are defined where exits meet."""
        join, after, every = self.join, self.after, self.function.blocks
        join.phis = [self.phi(each, [names[each] for names in self.exits]) for each in kept]
        join.succs, join.lane_succs = [after], [after]
        for edges in (after.preds, after.lane_preds):
            edges[edges.index(self.body)] = join
        moved = [after] if after.index < self.latch.index else []
        every[self.body.index : self.latch.index + 1] = [*blocks, join, *moved]
        for index, block in enumerate(every):
            block.index = index


def link(block: Block, succs: list[Block]) -> None:
    block.succs, block.lane_succs = succs, succs.copy()
    for succ in succs:
        succ.preds.append(block)
        succ.lane_preds.append(block)


def _renamed(operand: Operand, names: dict[int, int]) -> Operand:
    return operand.with_registers([names.get(each, each) for each in operand.registers])
