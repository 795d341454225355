"""Add straight into m0, in place of copying a sum there. Each load to LDS sets it anew."""

from wavesmith.machine.code import CONDITION, Block, MachineFunction, Operation
from wavesmith.target.instructions import Flag


def add_into_m0(function: MachineFunction) -> None:
    """The sums that are then unused are left for dead code elimination."""
    if not any(operation.flags & Flag.WRITES_M0 for operation in function.operations()):
        return
    sums: dict[int, tuple[Block, Operation]] = {}
    for block in function.blocks:
        for operation in block.operations:
            if operation.name in ("s_add_i32", "s_add_u32") and len(operation.results) == 1:
                if operation.results[0].size and not all(each.size for each in operation.sources):
                    for register in operation.results[0].registers:
                        sums[register] = block, operation
        needs_scc = False
        for move in reversed(block.operations):
            if move.flags & Flag.WRITES_M0 and move.name == "s_mov_b32" and not needs_scc:
                registers = move.sources[0].registers
                if registers and registers[0] in sums:
                    home, add = sums[registers[0]]
                    if home is block or not home.depth:
                        move.form, move.flags = add.form, move.flags | add.flags
                        move.sources = [s.with_registers(s.registers.copy()) for s in add.sources]
            if any(result.bank == CONDITION for result in move.results):
                needs_scc = False
            needs_scc = needs_scc or any(source.bank == CONDITION for source in move.sources)
