"""Keep the addresses of a run of scalar loads alive to its end, where XNACK may replay the run.

Otherwise a later load tends to be given the registers of an earlier one's address, and the run
has to be broken with a nop.
"""

from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, Block, Operation
from wavesmith.target.instructions import Flag


def hold_addresses(block: Block) -> bool:
    """Add them to the sources of each run's last load. Returns whether that changed anything."""
    changed = False
    run: list[Operation] = []
    for operation in block.operations:
        if operation.flags & Flag.SMEM:
            run.append(operation)
        elif run:
            changed |= _hold(run)
            run = []
    return _hold(run) or changed


def _hold(run: list[Operation]) -> bool:
    if len(run) < 2:
        return False
    last = run[-1]
    count = len(last.sources)
    held = {register for source in last.sources for register in source.registers}
    for load in run[:-1]:
        for source in load.sources:
            last.sources += [code.virtual([r], SCALAR) for r in source.registers if r not in held]
            held.update(source.registers)
    return len(last.sources) > count
