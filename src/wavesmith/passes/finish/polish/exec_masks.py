"""Shorten the `exec` sequences that masking leaves, once it is known which edges have copies."""

from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operation
from wavesmith.passes.finish.build import touches
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXEC, EXEC_HI


def tidy_exec_masks(function: MachineFunction) -> None:
    if len(function.blocks) == 1:
        return
    _drop_dead_writes(function.blocks)
    for block in function.blocks:
        _fuse_save(function.target, block)


def _drop_dead_writes(blocks: list[Block]) -> None:
    """Such as the first of two joins in a row, or the mask for an edge that has no copies."""
    wanted = [True] * len(blocks)  # whether a block reads the `exec` that it starts with
    for block in reversed(blocks):
        needed = not block.succs or any(wanted[succ.index] for succ in block.succs)
        for position in range(len(block.operations) - 1, -1, -1):
            operation = block.operations[position]
            if _sets_exec(operation):
                if needed:
                    needed = _reads_exec(operation)
                else:
                    del block.operations[position]
            elif not needed:
                needed = _reads_exec(operation)
        wanted[block.index] = needed


def _sets_exec(operation: Operation) -> bool:
    return (
        operation.flags & Flag.WRITES_EXEC != 0
        and not operation.verbatim
        and len(operation.results) == 1
        and operation.results[0].place == EXEC
    )


def _reads_exec(operation: Operation) -> bool:
    flags = operation.flags
    if not flags & Flag.SALU or flags & (Flag.READS_EXEC | Flag.BRANCH | Flag.SIDE_EFFECTS):
        return True
    return any(source.size > 0 and EXEC <= source.place <= EXEC_HI for source in operation.sources)


def _next_use(block: Block, position: int) -> tuple[Block, int]:
    """Where a copy of `exec`, or `exec` itself, may next be touched in straight code."""
    saved = block.operations[position].results[0]
    while True:
        for index in range(position + 1, len(block.operations)):
            operation = block.operations[index]
            is_named = touches(operation.results + operation.sources, saved.place, saved.size)
            if is_named or operation.flags & (Flag.WRITES_EXEC | Flag.BRANCH) or operation.verbatim:
                return block, index
            if touches(operation.results, EXEC, 2):
                return block, index
        if len(block.succs) != 1 or len(block.succs[0].preds) != 1:
            return block, len(block.operations)
        block, position = block.succs[0], -1


def _fuse_save(target: Target, block: Block) -> None:
    """`saved = exec`, and then `exec = saved & mask`, become one instruction."""
    operations = block.operations
    for position, save in enumerate(operations):
        if not save.flags & Flag.SALU or len(save.sources) != 1 or save.verbatim:
            continue
        if save.sources[0].place != EXEC or save.name != f"s_mov_b{target.wave_size}":
            continue
        home, index = _next_use(block, position)
        if index == len(home.operations):
            continue
        narrow = home.operations[index]
        stem = narrow.name.rpartition("_")[0]
        if stem not in ("s_and", "s_andn2") or not _sets_exec(narrow):
            continue
        saved, mask = narrow.sources
        if saved.place != save.results[0].place or mask.place == saved.place:
            continue
        fused = target.instruction(f"{stem.replace('2', '1')}_saveexec_b{target.wave_size}")
        if saved.dead:
            narrow.sources[0] = save.sources[0]
        elif fused is not None:
            home.operations[index] = code.instruction(fused.general, save.results, [mask])
            home.operations[index].line = narrow.line
        else:
            continue
        del operations[position]
        return
